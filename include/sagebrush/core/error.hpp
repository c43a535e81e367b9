#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

// These options let the compiler assume that no number is NaN or infinite. It then removes the
// library's tests for bad data, missing targets and overflowed gradients.
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error \
    "Sagebrush: -ffast-math, -Ofast and -ffinite-math-only remove its tests for NaN; leave them out for the files that include it, or add -fno-fast-math after them"
#endif

#include "sagebrush/core/detail/out_of_line.hpp"

namespace sagebrush {

/// What the library throws. The message says what went wrong, where, and how to mend it.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// Refers to words, a number or a path. Erasing the type keeps the code for each message small.
class MessagePart {
 public:
  MessagePart(const char* words) : value_(words), append_(&append_literal) {}

  template <class T>
  MessagePart(const T& value) : value_(&value), append_(&append<T>) {}

  void append_to(std::string& out) const { append_(out, value_); }

 private:
  static void append_literal(std::string& out, const void* words) {
    out += static_cast<const char*>(words);
  }

  template <class Widest>
  [[gnu::noinline]] static void append_integer(std::string& out, Widest value) {
    out += std::to_string(value);
  }

  template <class T>
  static void append(std::string& out, const void* erased) {
    const T& value = *static_cast<const T*>(erased);
    if constexpr (std::integral<T>) {
      using Widest = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
      append_integer(out, Widest{value});
    } else if constexpr (std::floating_point<T>) {
      std::array<char, 32> digits{};
      std::snprintf(digits.data(), digits.size(), "%g", static_cast<double>(value));
      out += digits.data();
    } else if constexpr (requires { value.native(); }) {
      out += value.native();
    } else {
      out += value;
    }
  }

  const void* value_;
  void (*append_)(std::string&, const void*);
};

SAGEBRUSH_OUT_OF_LINE std::string join(std::initializer_list<MessagePart> parts) {
  std::string out;
  for (const MessagePart& part : parts) part.append_to(out);
  return out;
}

template <class Exception>
[[noreturn, gnu::cold, gnu::noinline]] void raise(std::initializer_list<MessagePart> parts) {
  throw Exception(join(parts));
}

/// Joins words, numbers and paths. std::format would do, but GCC 12 lacks it.
template <class... Parts>
[[gnu::always_inline]] inline std::string text(const Parts&... parts) {
  return join({parts...});
}

/// Throws the parts, joined. The compiler moves a call out of the way of the code around it.
template <class Exception = Error, class... Parts>
[[noreturn, gnu::always_inline]] inline void fail(const Parts&... parts) {
  raise<Exception>({parts...});
}

}  // namespace detail

/// Makes text from a file safe to show on a terminal. It keeps the first 160 bytes, and replaces
/// those that are not printable ASCII by question marks.
SAGEBRUSH_OUT_OF_LINE std::string printable(std::string_view words) {
  constexpr std::size_t longest = 160;
  std::string out(words.substr(0, longest));
  for (char& c : out) {
    if (c < ' ' || c > '~') c = '?';
  }
  return words.size() > longest ? out + "..." : out;
}

}  // namespace sagebrush
