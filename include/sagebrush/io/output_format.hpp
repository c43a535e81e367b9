#pragma once

// Refuses an output whose extension promises a format that it will not have.

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/error.hpp"

namespace sagebrush {

/// What an output holds.
struct OutputFormat {
  std::string contents;  ///< Such as "an HTML page".
  /// The endings that it may have. Empty for a format of our own, which may have any but those of
  /// well-known formats.
  std::vector<std::string> endings{};
};

namespace detail {

inline std::string in_capitals(std::string word) {
  for (char& c : word) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return word;
}

inline bool names_known_format(const std::string& extension) {
  constexpr std::string_view known =
      " .ARROW .BZ2 .CSV .FEATHER .GRAPHML .GZ .H5 .HDF5 .HTML .JPEG .JPG .JSON .JSONL .MAT .MTX"
      " .NII .NPY .NPZ .ONNX .PARQUET .PB .PDF .PICKLE .PKL .PNG .PT .PTH .PY .TAR .TIF .TIFF .TSV"
      " .TXT .XLS .XLSX .XML .XZ .YAML .ZIP .ZST ";
  return known.find(" " + in_capitals(extension) + " ") != std::string_view::npos;
}

}  // namespace detail

/// Throws if `path` has an extension that does not suit `format`. A name without an extension suits
/// every format.
[[gnu::cold]] inline void check_extension(const std::filesystem::path& path,
                                          const OutputFormat& format) {
  const std::string extension = path.extension();
  // The end of `lr0.01` is no extension.
  if (extension.size() < 2 || std::isalpha(static_cast<unsigned char>(extension[1])) == 0) return;
  const auto has_ending = [&](const std::string& ending) {
    return path.native().ends_with(ending) || path.native().ends_with(detail::in_capitals(ending));
  };
  if (format.endings.empty() ? !detail::names_known_format(extension)
                             : std::ranges::any_of(format.endings, has_ending))
    return;
  std::string cure = format.endings.size() == 1 ? "end it in" : "end it in one of";
  for (const std::string& ending : format.endings) cure += " " + ending;
  detail::fail(path, " would be ", format.contents, ", and not a ", extension, " file; ",
               format.endings.empty() ? "leave out " + extension : cure);
}

}  // namespace sagebrush
