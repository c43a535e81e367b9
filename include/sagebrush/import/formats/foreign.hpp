#pragma once

// Formats that import knows of and does not read. Each is refused by its name, with the line that
// converts it, before it can pass for a broken table.

#include <array>
#include <filesystem>
#include <string>
#include <string_view>

#include "sagebrush/core/error.hpp"
#include "sagebrush/import/text/fields.hpp"
#include "sagebrush/io/detail/blob.hpp"
#include "sagebrush/io/formats/torch_file.hpp"
#include "sagebrush/io/formats/zip.hpp"

namespace sagebrush::detail {

/// Such as ".csv", for "edges.CSV.gz".
inline std::string kind_of_file(const std::filesystem::path& path) {
  return "." + folded((path.extension() == ".gz" ? path.stem() : path).extension().native());
}

[[noreturn]] inline void refuse_format(const std::filesystem::path& path, std::string_view format,
                                       std::string_view cure) {
  fail(path, ": this is ", format, ", which import does not read; convert it ", cure);
}

inline void refuse_foreign_binary(const Blob& file) {
  using namespace std::string_view_literals;
  constexpr std::string_view sheet =
      "in Python: pandas.read_excel(path).to_csv(new_path, index=False), or save it as CSV";
  constexpr std::string_view feather =
      "in Python: pandas.read_feather(path).to_csv(new_path, index=False)";
  constexpr std::array<std::array<std::string_view, 3>, 9> formats = {{
      {"\xD0\xCF\x11\xE0", "an Excel workbook (xls)", sheet},
      {"ARROW1\0"sv, "a Feather file", feather},
      {"FEA1\0"sv, "a Feather file", feather},
      {"ORC\n", "an ORC file", "in Python: pandas.read_orc(path).to_csv(new_path, index=False)"},
      {"Obj\1", "an Avro file", "in Python: polars.read_avro(path).write_csv(new_path)"},
      {"SQLite format 3", "an SQLite database",
       "in a shell: sqlite3 -csv -header PATH 'select * from TABLE' > NEW_PATH"},
      {"\x3F\xA1\xB4\x96\xF0\x4F\x2E\xDD", "a file of DGL's save_graphs",
       "in Python: g = dgl.load_graphs(path)[0][0]; "
       "torch.save({'edge_index': torch.stack(g.edges()), **g.ndata}, new_path)"},
      {"7z\xBC\xAF", "a 7z archive", "in a shell: 7z x PATH"},
      {"\x89PNG", "a PNG image",
       "in Python: numpy.save(new_path, imageio.imread(path)), or cut it into patches with "
       "--image"},
  }};
  for (const auto& [magic, format, cure] : formats) {
    if (file.starts_with(magic)) refuse_format(file.path(), format, cure);
  }
  if (is_zip(file)) {
    const ZipArchive archive(file);
    if (archive.entries().contains("xl/workbook.xml"))
      refuse_format(file.path(), "an Excel workbook (xlsx)", sheet);
    if (archive.entries().contains("content.xml"))
      refuse_format(file.path(), "an OpenDocument spreadsheet", sheet);
  }
  // A safetensors file may start with a pickle's first bytes, which are then its header's length.
  const std::string start = file.size() > 8 ? file.read_text(0, 9) : "none";
  if (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5 && !start.ends_with("\0\0\0\0{"sv)) {
    refuse_bare_pickle(file);
    refuse_format(
        file.path(), "a Python pickle",
        "in Python, if you trust it: x = pandas.read_pickle(path); then "
        "numpy.save(new_path, x), x.to_csv(new_path) or scipy.sparse.save_npz(new_path, x)");
  }
}

/// `start` is from start_of(), and is not GraphML.
inline void refuse_foreign_text(const std::filesystem::path& path, std::string_view start) {
  const auto graph = [&](std::string_view format, std::string_view reader) {
    refuse_format(path, format,
                  text("in Python: networkx.write_graphml(networkx.", reader, "(path), new_path)"));
  };
  const auto has = [&](std::string_view part) {
    return start.find(part) != std::string_view::npos;
  };
  const std::string extension = kind_of_file(path);
  std::string_view line = start.substr(0, start.find_first_of("\r\n"));
  const std::string first = folded(take_word(line));
  if (start.starts_with('<') && has("<gexf")) graph("GEXF", "read_gexf");
  if (extension == ".gml" || start.starts_with("graph [") || has("\ngraph\n[") ||
      has("\ngraph [") || start.starts_with("graph\n["))
    graph("GML", "read_gml");
  if ((start.starts_with('*') && is_among(first, {"vertices", "network"})) || has("\n*Vertices") ||
      has("\n*vertices"))
    graph("Pajek's format", "read_pajek");
  if (is_among(first, {"digraph", "graph", "strict"}) && line.find('{') != std::string_view::npos)
    graph("Graphviz's DOT", "nx_pydot.read_dot");
  if (start.starts_with("<?xml"))
    refuse_format(path, "XML, but not GraphML",
                  "in Python: pandas.read_xml(path).to_csv(new_path, index=False)");
  if (start.starts_with('<') && is_among(first, {"doctype", "html"}))
    fail(path, ": this is a web page, not the data; download the file itself");
  if (start.starts_with("version https://git-lfs"))
    fail(path, ": this is a Git LFS pointer, not the data; run git lfs pull");
  if (start.starts_with("RDX") && start.find('\n') == 4)
    refuse_format(path, "R's RData", "in R: load(path); write.csv(x, new_path)");
  if (start.starts_with(std::string_view("X\n\0\0", 4)))
    refuse_format(path, "R's RDS", "in R: write.csv(readRDS(path), new_path)");
  if (start.size() > 262 && start.substr(257, 5) == "ustar" && has({"\0", 1}))
    refuse_format(path, "a tar archive", "in a shell: tar xf PATH");
}

}  // namespace sagebrush::detail
