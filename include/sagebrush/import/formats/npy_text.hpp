#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "sagebrush/import/text/decoder.hpp"
#include "sagebrush/io/npy.hpp"

namespace sagebrush::detail {

/// The strings of an .npy file with one axis. Unicode becomes UTF-8, and bytes stay as they are.
inline std::vector<std::string> read_npy_text(const Blob& file) {
  const NpyHeader header = read_npy_header(file, NpyContents::text);
  if (header.shape.size() != 2)
    fail(file.path(), ": the array is not a list of strings; save array.ravel() instead");
  const auto points = npy_array(file, header).read_all<std::uint32_t>();
  std::vector<std::string> strings(header.shape[0]);
  for (std::size_t i = 0; i < points.size(); ++i) {
    if (points[i] > 0x10FFFF) fail(file.path(), ": its text is not Unicode; save it again");
    std::string& string = strings[i / header.shape[1]];
    header.type.size == 1 ? string.push_back(static_cast<char>(points[i]))
                          : append_utf8(points[i], string);
  }
  for (std::string& string : strings) string.erase(string.find_last_not_of('\0') + 1);
  return strings;
}

}  // namespace sagebrush::detail
