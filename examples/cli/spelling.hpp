#pragma once

// Finds the command, flag or value that a mistyped word was meant to be.

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cli {

/// In lower case, and without dashes and underscores.
inline std::string plain_spelling(std::string_view word) {
  std::string plain;
  for (const char c : word) {
    if (c != '-' && c != '_')
      plain += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return plain;
}

/// The fewest letters to add, drop, replace or swap with a neighbour, to turn `a` into `b`.
inline std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> table((a.size() + 1) * (b.size() + 1));
  const auto at = [&](std::size_t i, std::size_t j) -> std::size_t& {
    return table[(i * (b.size() + 1)) + j];
  };
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      at(i, j) = i + j;
      if (i == 0 || j == 0) continue;
      at(i, j) = std::min({at(i - 1, j) + 1, at(i, j - 1) + 1,
                           at(i - 1, j - 1) + (a[i - 1] == b[j - 1] ? 0U : 1U)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        at(i, j) = std::min(at(i, j), at(i - 2, j - 2) + 1);
    }
  }
  return table.back();
}

/// Such as "; did you mean --epochs?", or nothing if no name is near. A name is near if few of its
/// letters differ, or if one word starts or ends the other, as with `--batch` and `--num-layers`.
inline std::string suggestion(std::string_view typed, const std::vector<std::string>& names) {
  const std::string word = plain_spelling(typed);
  const auto frames = [](std::string_view whole, std::string_view part) {
    return part.size() >= 3 && (whole.starts_with(part) || whole.ends_with(part));
  };
  std::string best;
  std::size_t least = SIZE_MAX;
  for (const std::string& name : names) {
    const std::string plain = plain_spelling(name);
    const std::size_t distance = edit_distance(word, plain);
    const bool is_near = 3 * distance <= word.size() || frames(plain, word) || frames(word, plain);
    if (!is_near || distance >= least) continue;
    best = name;
    least = distance;
  }
  return best.empty() ? "" : "; did you mean " + best + "?";
}

}  // namespace cli
