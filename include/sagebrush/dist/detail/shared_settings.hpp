#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/io/detail/checksum.hpp"

namespace sagebrush::detail {

/// Named values that must be the same on every rank. Each rank adds its own, in the same order, and
/// check() names the first that differs.
///
///     settings.add("learning rate", 0.01F);
///     settings.add_hash("class weights", weights);
///     settings.check(ranks, "fit");
class SharedSettings {
 public:
  /// Words, a number, a bool or an enum. A message shows the values, unless the enum has no names.
  template <class T>
  void add(std::string_view name, const T& value) {
    if constexpr (std::same_as<T, bool>) {
      add_line(name, value ? "on" : "off");
    } else if constexpr (std::is_arithmetic_v<T>) {
      std::array<char, 32> digits{};
      add_line(name, {digits.data(), std::to_chars(digits.data(), &digits.back(), value).ptr});
    } else if constexpr (!std::is_enum_v<T>) {
      add_line(name, printable(value));
    } else if constexpr (requires { name_of(value); }) {
      add_line(name, name_of(value));
    } else {
      add_hash(name, std::array{value});
    }
  }

  /// A contiguous range of numbers, of any length. A message gives only its name.
  template <class Range>
  void add_hash(std::string_view name, const Range& values) {
    add_line(name, text(hashed, fnv1a(std::as_bytes(std::span(values)))));
  }
  void add_hash(std::string_view name, const std::vector<std::string>& words) {
    std::vector<std::uint64_t> hashes;
    hashes.reserve(words.size());
    for (const std::string& word : words) hashes.push_back(fnv1a(std::as_bytes(std::span(word))));
    add_hash(name, hashes);
  }

  /// Collective. Throws the same Error on every rank, or on none. `who` starts the message.
  void check(const Ranks& ranks, std::string_view who) const {
    const std::vector<std::uint64_t> all =
        all_gather(ranks, fnv1a(std::as_bytes(std::span(lines_))));
    const auto odd =
        std::find_if(all.begin(), all.end(), [&](std::uint64_t hash) { return hash != all[0]; });
    if (odd == all.end()) return;
    const auto rank = static_cast<int>(odd - all.begin());
    const std::string firsts = lines_of(ranks, 0);
    const std::string others = lines_of(ranks, rank);
    const auto same = static_cast<std::size_t>(
        std::mismatch(firsts.begin(), firsts.end(), others.begin(), others.end()).first -
        firsts.begin());
    const Setting first = setting_at(firsts, same);
    const Setting other = setting_at(others, same);
    const bool shows_values = first.name == other.name && !first.value.starts_with(hashed);
    fail(who, ": rank ", rank, " differs from rank 0 in its ",
         first.name.empty() ? other.name : first.name,
         shows_values ? text(" (", other.value, " against ", first.value, ")") : "",
         "; give every rank the same");
  }

 private:
  static constexpr std::string_view hashed = "\t";

  struct Setting {
    std::string_view name;
    std::string_view value;
  };

  [[gnu::noinline]] void add_line(std::string_view name, std::string_view value) {
    lines_ += text(name, "\t", value, "\n");
  }

  /// Collective.
  std::string lines_of(const Ranks& ranks, int rank) const {
    std::string lines = lines_;
    lines.resize(all_gather(ranks, lines_.size())[static_cast<std::size_t>(rank)]);
    broadcast(ranks, std::span(lines), rank);
    return lines;
  }

  /// The line that holds the character `at`. Past the last line, it is empty.
  static Setting setting_at(std::string_view lines, std::size_t at) {
    std::string_view line = lines.substr(lines.substr(0, at).rfind('\n') + 1);
    line = line.substr(0, line.find('\n'));
    const std::size_t tab = line.find('\t');
    return {line.substr(0, tab), line.substr(tab + 1)};
  }

  std::string lines_;  // A name, a tab and a value on each.
};

}  // namespace sagebrush::detail
