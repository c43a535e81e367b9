#pragma once

#include <cstddef>
#include <optional>

namespace sagebrush {

/// How a text file is laid out. What is not given is detected, and refused if it is ambiguous.
struct TextFormat {
  std::optional<bool> header{};       ///< Whether a line names the columns.
  std::optional<char> delimiter{};    ///< A space stands for any run of spaces and tabs.
  std::optional<char> decimal{};      ///< A point or a comma.
  std::optional<std::size_t> skip{};  ///< Lines before the table, such as titles.
  std::optional<bool> comments{};     ///< Whether `#`, `%` and `//` start comments.
};

}  // namespace sagebrush
