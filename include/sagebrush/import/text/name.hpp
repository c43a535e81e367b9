#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sagebrush/import/text/fields.hpp"

namespace sagebrush::detail {

/// A node's id or a class's name: a whole number, or else words.
struct Name {
  std::int64_t number = 0;
  std::string_view words{};

  bool is_number() const { return words.empty(); }
  std::string spelling() const { return is_number() ? std::to_string(number) : std::string(words); }
  std::string shown() const { return is_number() ? std::to_string(number) : in_quotes(words); }
};

/// A name as node_ids.txt has it.
inline Name stored_name(std::string_view spelling) {
  const std::optional<std::int64_t> number = parse_whole(spelling);
  return number && std::to_string(*number) == spelling ? Name{*number} : Name{0, spelling};
}

inline constexpr std::size_t longest_name = 4096;

inline bool can_be_name(std::string_view words) {
  const auto is_control = [](char c) { return static_cast<unsigned char>(c) < ' ' && c != '\t'; };
  return !words.empty() && words.size() <= longest_name &&
         std::none_of(words.begin(), words.end(), is_control);
}

}  // namespace sagebrush::detail
