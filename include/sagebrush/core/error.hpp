#pragma once

#include <array>
#include <cstdio>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace sagebrush {

/// What the library throws. The message says what went wrong, where, and how to mend it.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

[[gnu::noinline]] inline void append(std::string& out, std::string_view words) { out += words; }

template <class Number>
  requires std::is_arithmetic_v<Number>
[[gnu::noinline]] void append(std::string& out, Number number) {
  if constexpr (std::is_integral_v<Number>) {
    out += std::to_string(number);
  } else {
    std::array<char, 32> digits{};
    std::snprintf(digits.data(), digits.size(), "%g", static_cast<double>(number));
    out += digits.data();
  }
}

template <class Path>
  requires requires(const Path& path) { path.native(); }
void append(std::string& out, const Path& path) {
  append(out, path.native());
}

/// Joins words, numbers and paths. std::format would do, but GCC 12 lacks it.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::string out;
  (append(out, parts), ...);
  return out;
}

/// Text from a user's file, made short and safe to show on a terminal.
inline std::string printable(std::string_view words) {
  constexpr std::size_t longest = 160;
  std::string out(words.substr(0, longest));
  for (char& c : out) {
    if (c < ' ' || c > '~') c = '?';
  }
  return words.size() > longest ? out + "..." : out;
}

/// Out of line, so that a check in a hot loop costs one branch.
template <class Exception = Error, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw Exception(text(parts...));
}

}  // namespace detail
}  // namespace sagebrush
