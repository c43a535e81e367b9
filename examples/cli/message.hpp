#pragma once

// Builds the program's messages, warnings and errors from words, numbers and paths.

#include <cstddef>
#include <cstdio>
#include <sagebrush/core/error.hpp>
#include <sstream>
#include <string>

namespace cli {

/// Joins the parts. A path appears without the quotes that a stream would give it.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  const auto put = [&out](const auto& part) {
    if constexpr (requires { part.native(); }) {
      out << part.native();
    } else {
      out << part;
    }
  };
  (put(parts), ...);
  return out.str();
}

/// Such as "1 edge" or "2 classes".
inline std::string count_of(std::size_t count, const std::string& noun) {
  const char* const plural = noun.ends_with('s') ? "es" : "s";
  return std::to_string(count) + " " + noun + (count == 1 ? "" : plural);
}

/// Ends the command with this message and the status for bad input.
template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw sagebrush::Error(text(parts...));
}

/// Prints one line on standard error, also with --json.
template <class... Parts>
void warn(const Parts&... parts) {
  std::fputs(text("sagebrush: warning: ", parts..., "\n").c_str(), stderr);
}

}  // namespace cli
