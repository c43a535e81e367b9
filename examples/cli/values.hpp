#pragma once

// Parsers for the values of flags. Each throws std::invalid_argument with the cure.

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstddef>
#include <cstdlib>
#include <limits>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace cli {

inline std::string joined(const std::vector<std::string>& names, const char* between) {
  std::string out;
  for (const std::string& name : names) out += (out.empty() ? "" : between) + name;
  return out;
}

[[noreturn]] inline void refuse(std::string_view value, const std::string& wanted) {
  throw std::invalid_argument("'" + std::string(value) + "' is not " + wanted);
}

/// Decimal digits only: a minus sign must not wrap around, nor a leading zero mean octal.
template <class Integer>
Integer parse_integer(std::string_view text, Integer least) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < least) {
    refuse(text, "a whole number of at least " + std::to_string(least));
  }
  return value;
}

/// At least 0, and below `limit`.
inline float parse_real(const std::string& text, float limit = std::numeric_limits<float>::max()) {
  char* end = nullptr;
  const float value = std::strtof(text.c_str(), &end);
  const bool valid = !text.empty() && *end == '\0' && value >= 0 && value < limit;
  if (!valid) refuse(text, limit == 1 ? "a number from 0 to below 1" : "a number of at least 0");
  return value;
}

/// Any number, with or without a sign.
inline float parse_signed_real(const std::string& text) {
  char* end = nullptr;
  const float value = std::strtof(text.c_str(), &end);
  if (text.empty() || *end != '\0') refuse(text, "a number");
  return value;
}

/// Items between commas. `example` completes "a list such as".
template <class Parse>
auto parse_list(const std::string& text, const std::string& example, Parse parse) {
  std::vector<decltype(parse(text))> items;
  try {
    for (std::size_t start = 0; start <= text.size();) {
      const std::size_t end = std::min(text.find(',', start), text.size());
      items.push_back(parse(text.substr(start, end - start)));
      start = end + 1;
    }
  } catch (const std::invalid_argument&) {
    refuse(text, "a list such as " + example);
  }
  return items;
}

inline std::vector<int> parse_fanouts(const std::string& text) {
  return parse_list(text, "10,10: one count for each layer, or -1 for every neighbour",
                    [](const std::string& item) { return parse_integer(item, -1); });
}

/// Such as "1.7GiB", "500MB", "2G" (binary, as Docker reads it) or a number of bytes.
inline std::size_t parse_size(const std::string& text) {
  char* end = nullptr;
  double bytes = std::strtod(text.c_str(), &end);
  std::string unit;
  for (const char c : std::string_view(end)) {
    if (c != ' ') unit += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  const std::size_t power = unit.empty() ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  const std::string rest = unit.substr(power == 0 ? 0 : 1);
  for (std::size_t i = 0; i < power; ++i) bytes *= rest == "b" ? 1000 : 1024;
  const bool known = rest.empty() || rest == "b" || (power != 0 && rest == "ib");
  const bool valid = known && bytes >= 1 && bytes < 0x1p62;
  if (!valid) refuse(text, "a size such as 512MiB or 1.7GiB");
  return static_cast<std::size_t>(bytes);
}

}  // namespace cli
