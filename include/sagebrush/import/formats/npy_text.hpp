#pragma once

#include <utf8proc.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "sagebrush/import/text/unicode.hpp"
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
    std::array<utf8proc_uint8_t, 4> bytes{static_cast<utf8proc_uint8_t>(points[i])};
    const auto point = static_cast<utf8proc_int32_t>(points[i]);
    const auto size = header.type.size == 1 ? 1 : utf8proc_encode_char(point, bytes.data());
    string.append(bytes.begin(), bytes.begin() + size);
  }
  for (std::string& string : strings) {
    string.erase(string.find_last_not_of('\0') + 1);
    string = normalised(string).value_or(string);
  }
  return strings;
}

}  // namespace sagebrush::detail
