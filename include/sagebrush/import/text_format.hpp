#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace sagebrush {

/// How a text file is laid out. What is not given is detected, and refused if it is ambiguous.
struct TextFormat {
  std::optional<bool> header{};       ///< Whether a line names the columns.
  std::optional<char> delimiter{};    ///< A space stands for any run of spaces and tabs.
  std::optional<char> decimal{};      ///< A point or a comma.
  std::optional<std::size_t> skip{};  ///< Lines before the table, such as titles.
  std::optional<bool> comments{};     ///< Whether `#`, `%` and `//` start comments.

  /// What parts several labels or categories in one cell, as in `red;blue`. 0 if nothing does.
  std::optional<char> separator{};

  /// A name that iconv knows, such as "utf-16" or "windows-1252". It is never detected: by default
  /// it is ImportSources::encoding.
  std::string encoding{};
};

}  // namespace sagebrush
