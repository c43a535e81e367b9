#pragma once

// A node-property dataset of the Open Graph Benchmark, as its zip file unpacks.

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/import/folders/bare_csv.hpp"
#include "sagebrush/import/formats/array_file.hpp"
#include "sagebrush/import/formats/input.hpp"
#include "sagebrush/import/sources.hpp"

namespace sagebrush::detail {

/// The table `<stem>.csv.gz`, gzipped or not; or else no file.
inline SourceFile ogb_table(const std::filesystem::path& stem) {
  for (const char* extension : {".csv.gz", ".csv"}) {
    if (is_present(text(stem, extension))) return bare_csv(text(stem, extension));
  }
  return {};
}

inline bool has_ogb_types(const std::filesystem::path& folder) {
  return !ogb_table(folder / "raw/num-node-dict").path.empty() ||
         is_present(folder / "raw/num_nodes_dict.npz");
}

inline bool is_ogb_folder(const std::filesystem::path& folder) {
  return !ogb_table(folder / "raw/num-node-list").path.empty() ||
         is_present(folder / "raw/data.npz") || has_ogb_types(folder);
}

[[noreturn]] inline void fail_many_graphs(const std::filesystem::path& counts) {
  fail(counts, ": it should hold one graph's number of nodes; import an ogbn dataset, ",
       "not a set of graphs");
}

inline ImportSources ogb_text_sources(const std::filesystem::path& raw) {
  InputStream counts(ogb_table(raw / "num-node-list").path);
  std::string line(64, '\0');
  line.resize(counts.read(line));
  line.erase(line.find_last_not_of("\r\n") + 1);
  std::size_t nodes = 0;
  const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), nodes);
  if (error != std::errc() || *end != '\0') fail_many_graphs(counts.path());

  ImportSources sources{.edges = ogb_table(raw / "edge"),
                        .features = ogb_table(raw / "node-feat"),
                        .labels = ogb_table(raw / "node-label"),
                        .nodes = nodes};
  if (sources.edges.path.empty())
    fail(raw / "edge.csv.gz", ": it is missing; unpack the dataset again");
  sources.features.id_column = sources.labels.id_column = "none";
  return sources;
}

inline ImportSources ogb_binary_sources(const std::filesystem::path& raw) {
  const ArrayFile data(raw / "data.npz");
  const Array counts = data.open("num_nodes_list");
  if (counts.size() != 1) fail_many_graphs(counts.path());
  ImportSources sources{.edges = {data.path(), "edge_index"},
                        .nodes = counts.read_all<std::uint64_t>()[0]};
  if (data.has("node_feat")) sources.features = {data.path(), "node_feat"};
  if (is_present(raw / "node-label.npz")) sources.labels = {raw / "node-label.npz", "node_label"};
  return sources;
}

inline FoundSources describe_ogb_folder(const std::filesystem::path& folder) {
  if (has_ogb_types(folder)) {
    fail(folder, ": this OGB dataset has several types of node; name one type's files with ",
         "--edges, --features and --labels");
  }
  const std::filesystem::path raw = folder / "raw";
  FoundSources found{is_present(raw / "data.npz") ? ogb_binary_sources(raw)
                                                  : ogb_text_sources(raw)};
  ImportSources& sources = found.sources;

  std::vector<std::filesystem::path> kinds;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder / "split", absent)) {
    if (!ogb_table(entry.path() / "train").path.empty()) kinds.push_back(entry.path());
  }
  if (kinds.size() != 1) {
    fail(folder / "split", ": it has ", kinds.size(), " folders with a train.csv.gz, and an ogbn ",
         "dataset has one; keep one, or name the files with --edges, --features and --labels");
  }
  sources.train = ogb_table(kinds[0] / "train");
  sources.val = ogb_table(kinds[0] / "valid");
  sources.test = ogb_table(kinds[0] / "test");

  // ogbn-products and ogbn-proteins list each edge one way. Only their splits' names tell them.
  const std::string kind = kinds[0].filename();
  sources.undirected = kind == "sales_ranking" || kind == "species";
  found.notes.push_back(text("read as an OGB dataset, with the split '", printable(kind), "'",
                             sources.undirected ? " and, as OGB does, the edges both ways" : ""));
  if (!ogb_table(raw / "edge-feat").path.empty())
    found.notes.emplace_back("left out raw/edge-feat");
  return found;
}

}  // namespace sagebrush::detail
