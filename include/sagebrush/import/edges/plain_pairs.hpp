#pragma once

// The quick way through the lines of most large edge lists.

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>
#include <system_error>
#include <vector>

#include "sagebrush/import/text/fields.hpp"
#include "sagebrush/import/text/lines.hpp"

namespace sagebrush::detail {

/// Reads the digits at `at`, the first eight at once, and moves past them. False if there are none,
/// or too many, or a zero leads them. Eight bytes must be readable, and the digits must end.
[[gnu::always_inline]] inline bool take_plain_id(const char*& at, std::int64_t& id) {
  std::uint64_t word = 0;
  std::memcpy(&word, at, sizeof(word));
  word ^= 0x3030303030303030U;
  const std::uint64_t others = ((word + 0x7676767676767676U) | word) & 0x8080808080808080U;
  auto length = static_cast<unsigned>(std::countr_zero(others)) / 8;
  if (length == 0 || (at[0] == '0' && length > 1)) return false;
  word <<= 64 - (8 * length);
  word = ((word * 10) + (word >> 8U)) & 0x00FF00FF00FF00FFU;
  word = ((word * 100) + (word >> 16U)) & 0x0000FFFF0000FFFFU;
  word = ((word * 10'000) + (word >> 32U)) & 0xFFFFFFFFU;
  if (others == 0) {
    for (; is_digit(at[length]); ++length)
      word = (word * 10) + static_cast<unsigned>(at[length] - '0');
  }
  at += length;
  id = static_cast<std::int64_t>(word);
  return length <= 19 && id >= 0;
}

/// A batch of lines that have two plain ids, perhaps a plain number, and nothing else.
class PlainPairs {
 public:
  PlainPairs(char delimiter, bool has_values)
      : delimiter_(delimiter), has_values_(has_values), values_(has_values ? most : 0) {}

  std::size_t first_line() const { return first_line_; }
  std::span<const std::int64_t> ids() const { return std::span(ids_).first(2 * count_); }
  std::span<const double> values() const {
    return std::span(values_).first(has_values_ ? count_ : 0);
  }

  /// Of all the ids that it has ever held.
  std::int64_t largest() const { return largest_; }

  /// Takes the next such lines. False if another kind of line follows them, or the end.
  bool take(Lines& lines) {
    first_line_ = lines.number() + 1;
    count_ = 0;
    while (count_ < most) {
      const std::string_view block = lines.buffered();
      const std::size_t before = count_;
      const std::size_t used = take_from(block);
      lines.advance(used, count_ - before);
      if (count_ < most && (block.empty() || used < block.size())) return false;
    }
    return true;
  }

 private:
  static constexpr std::size_t most = 1U << 13U;

  /// Returns the number of bytes.
  std::size_t take_from(std::string_view block) {
    const char* const end = block.data() + block.size();
    const char delimiter = delimiter_;
    const char other = delimiter == ' ' ? '\t' : delimiter;
    const auto take_delimiter = [&](const char*& at) {
      if (*at != delimiter && *at != other) return false;
      if (*++at == ' ') ++at;
      return true;
    };
    const char* start = block.data();
    std::size_t count = count_;
    std::int64_t largest = largest_;
    for (; start != end && count < most; ++count) {
      const char* at = start;
      std::int64_t first = 0;
      std::int64_t second = 0;
      if (!take_plain_id(at, first) || !take_delimiter(at) || !take_plain_id(at, second)) break;
      if (has_values_ && (!take_delimiter(at) || !take_value(at, end, values_[count]))) break;
      if (*at == '\r') ++at;
      if (*at != '\n') break;
      start = at + 1;
      ids_[2 * count] = first;
      ids_[(2 * count) + 1] = second;
      largest = std::max({largest, first, second});
    }
    count_ = count;
    largest_ = largest;
    return static_cast<std::size_t>(start - block.data());
  }

  static bool take_value(const char*& at, const char* end, double& value) {
    if (!is_digit(at[*at == '-' ? 1 : 0])) return false;
    const auto [after, error] = std::from_chars(at, end, value);
    at = after;
    return error == std::errc();
  }

  char delimiter_;
  bool has_values_;
  std::vector<std::int64_t> ids_ = std::vector<std::int64_t>(2 * most);
  std::vector<double> values_;
  std::size_t first_line_ = 0;
  std::size_t count_ = 0;
  std::int64_t largest_ = 0;
};

}  // namespace sagebrush::detail
