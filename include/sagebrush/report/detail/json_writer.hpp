#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "sagebrush/report/detail/buffered_file.hpp"
#include "sagebrush/report/detail/format.hpp"

namespace sagebrush::detail::report {

/// Streams one JSON value into a file, and never allocates. Within an array, keys are empty.
class JsonWriter {
 public:
  explicit JsonWriter(BufferedFile& file) : file_(file) {}

  /// `bracket` is "{" or "[".
  JsonWriter& open(std::string_view key = "", std::string_view bracket = "{") {
    raw(key, bracket);
    is_first_ = true;
    return *this;
  }

  /// `brackets` may close several, and end the line.
  JsonWriter& close(std::string_view brackets = "}") {
    file_.write(brackets);
    is_first_ = false;
    return *this;
  }

  [[gnu::noinline]] JsonWriter& add(std::string_view key, std::string_view words) {
    raw(key, "");
    quote(words);
    return *this;
  }

  /// In the fewest digits that read back the same. One that is not finite is null.
  [[gnu::noinline]] JsonWriter& add(std::string_view key, double value) {
    if (value >= 0 && value < 1e15 && value == std::floor(value))
      return number(key, static_cast<std::uint64_t>(value));
    return std::isfinite(value) ? number(key, value) : raw(key, "null");
  }

  JsonWriter& add(std::string_view key, std::integral auto count) {
    return add(key, static_cast<double>(count));
  }

 private:
  template <class Number>
  JsonWriter& number(std::string_view key, Number value) {
    std::array<char, 32> digits{};
    char* const first = digits.data();
    return raw(key, {first, std::to_chars(first, first + digits.size(), value).ptr});
  }

  [[gnu::noinline]] JsonWriter& raw(std::string_view key, std::string_view text) {
    if (!std::exchange(is_first_, false)) file_.write(",");
    if (!key.empty()) {
      quote(key);
      file_.write(":");
    }
    file_.write(text);
    return *this;
  }

  void quote(std::string_view words) {
    file_.write("\"");
    for (std::size_t plain = 0; !words.empty(); plain = 0) {
      while (plain < words.size() && is_plain(words[plain])) ++plain;
      file_.write(words.substr(0, plain));
      words.remove_prefix(plain);
      if (words.empty()) break;
      const std::size_t length = character_length(words);
      if (words[0] == '"' || words[0] == '\\') file_.write("\\");
      const bool is_bad = length == 0 || static_cast<unsigned char>(words[0]) < ' ';
      file_.write(is_bad ? "\\ufffd" : words.substr(0, length));
      words.remove_prefix(std::max<std::size_t>(length, 1));
    }
    file_.write("\"");
  }

  static bool is_plain(char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; }

  BufferedFile& file_;
  bool is_first_ = true;
};

}  // namespace sagebrush::detail::report
