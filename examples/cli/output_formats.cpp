#include "output_formats.hpp"

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

#include "message.hpp"
#include "values.hpp"

namespace cli {
namespace {

std::string in_capitals(std::string word) {
  for (char& c : word) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return word;
}

bool names_known_format(Text extension) {
  constexpr std::string_view known =
      " .ARROW .BZ2 .CSV .FEATHER .GRAPHML .GZ .H5 .HDF5 .HTML .JPEG .JPG .JSON .JSONL .MAT .MTX"
      " .NII .NPY .NPZ .ONNX .PARQUET .PB .PDF .PICKLE .PKL .PNG .PT .PTH .PY .TAR .TIF .TIFF .TSV"
      " .TXT .XLS .XLSX .XML .XZ .YAML .ZIP .ZST ";
  return known.find(" " + in_capitals(extension) + " ") != std::string_view::npos;
}

}  // namespace

void check_extension(Text flag, const std::filesystem::path& path, const OutputFormat& format) {
  const std::string extension = path.extension();
  // The end of `lr0.01` is no extension.
  if (extension.size() < 2 || std::isalpha(static_cast<unsigned char>(extension[1])) == 0) return;
  const auto has_ending = [&](Text ending) {
    return path.native().ends_with(ending) || path.native().ends_with(in_capitals(ending));
  };
  if (format.endings.empty() ? !names_known_format(extension)
                             : std::ranges::any_of(format.endings, has_ending))
    return;
  const std::string cure =
      format.endings.empty() ? text("leave out ", extension)
                             : text(format.endings.size() == 1 ? "end it in " : "end it in one of ",
                                    joined(format.endings, " "));
  throw UsageError(text(flag, ": ", path, " would be ", format.contents, ", and not a ", extension,
                        " file; ", cure));
}

}  // namespace cli
