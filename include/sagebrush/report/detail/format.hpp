#pragma once

// Numbers and words as they go into markup and JSON, whatever the locale.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

namespace sagebrush::detail::report {

inline void append(std::string& out, std::initializer_list<std::string_view> pieces) {
  for (const std::string_view piece : pieces) out += piece;
}

/// With at most so many decimals, and no zeros at the end of them.
inline std::string decimal(double value, int decimals) {
  std::array<char, 32> digits{};
  char* const first = digits.data();
  const bool is_plain = std::abs(value) < 1e15 && decimals <= 12;
  const auto format = is_plain ? std::chars_format::fixed : std::chars_format::general;
  std::string out(
      first,
      std::to_chars(first, first + digits.size(), value, format, is_plain ? decimals : 6).ptr);
  if (is_plain && decimals > 0) {
    out.erase(out.find_last_not_of('0') + 1);
    if (out.back() == '.') out.pop_back();
  }
  return out == "-0" ? "0" : out;
}

/// To three significant digits, or to a whole number if that has more.
inline std::string rounded(double value) {
  if (value == 0 || !std::isfinite(value)) return decimal(value, 0);
  return decimal(value, std::max(0, 2 - static_cast<int>(std::floor(std::log10(std::abs(value))))));
}

/// The length of the UTF-8 character that `text` starts with. 0 if it is malformed.
inline std::size_t character_length(std::string_view text) {
  const auto byte = [&](std::size_t i) -> unsigned { return static_cast<unsigned char>(text[i]); };
  if (byte(0) < 0x80) return 1;
  std::size_t length = 0;
  while (length < 5 && (byte(0) & (0x80U >> length)) != 0) ++length;
  if (length < 2 || length > 4 || length > text.size()) return 0;
  unsigned code = byte(0) & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xC0U) != 0x80) return 0;
    code = (code << 6U) | (byte(i) & 0x3FU);
  }
  constexpr std::array least = {0x80U, 0x800U, 0x10000U};
  const bool is_reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF;
  return code < least.at(length - 2) || code > 0x10FFFF || is_reserved ? 0 : length;
}

/// Any bytes as the text of an element or a quoted attribute, in HTML or XML. Control characters
/// and malformed UTF-8 become the replacement character.
inline std::string escaped(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    if (length == 0 || static_cast<unsigned char>(text[0]) < ' ') {
      out += "&#65533;";
    } else if (std::string_view("&<>\"'").find(text[0]) != std::string_view::npos) {
      append(out, {"&#", std::to_string(int{text[0]}), ";"});
    } else {
      out += text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return out;
}

}  // namespace sagebrush::detail::report
