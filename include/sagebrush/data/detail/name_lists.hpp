#pragma once

// A prepared dataset's lists of names: of its nodes, its classes and its feature columns.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/io/detail/file.hpp"

namespace sagebrush::detail {

/// Visits each line of a list, and returns how many there were. An absent list has none.
inline std::size_t for_each_name(const std::filesystem::path& list,
                                 FunctionRef<void(std::string_view)> visit) {
  if (!is_present(list)) return 0;
  const File file(list);
  std::size_t count = 0;
  for (std::size_t at = 0, size = file.size(); at < size;) {
    const std::string piece = file.read_text(at, std::min(KiB(64), size - at));
    std::size_t start = 0;
    for (std::size_t end = 0; (end = piece.find('\n', start)) != std::string::npos; ++count) {
      visit(std::string_view(piece).substr(start, end - start));
      start = end + 1;
    }
    if (start == 0) fail(file.path(), ": a line does not end; copy or import the dataset again");
    at += start;
  }
  return count;
}

inline std::vector<std::string> read_names(const std::filesystem::path& list) {
  std::vector<std::string> names;
  for_each_name(list, [&](std::string_view name) { names.emplace_back(name); });
  return names;
}

inline std::size_t resident_bytes_of(const std::vector<std::string>& names) {
  std::size_t bytes = names.capacity() * sizeof(std::string);
  for (const std::string& name : names) bytes += name.size();
  return bytes;
}

}  // namespace sagebrush::detail
