#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sagebrush/core/shape.hpp>
#include <sstream>
#include <string>
#include <system_error>
#include <vector>

namespace cli {

using Json = nlohmann::ordered_json;
using sagebrush::shape_text;

/// Prints one line at once, so that a pipe's reader sees it. Throws if nobody can.
template <class... Parts>
void print_line(const Parts&... parts) {
  (std::cout << ... << parts) << '\n' << std::flush;
  if (!std::cout)
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
}

/// Names need not be UTF-8, so a byte that is not becomes U+FFFD.
inline void print_json(const Json& json) {
  print_line(json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

/// The user's text in any script, with a `?` for each character that a terminal would obey.
inline std::string without_controls(const std::string& words) {
  const auto byte = [&](std::size_t i) { return static_cast<unsigned char>(words[i]); };
  std::string shown;
  for (std::size_t i = 0; i < words.size(); ++i) {
    const bool is_c1 = byte(i) == 0xC2 && byte(i + 1) >= 0x80 && byte(i + 1) < 0xA0;
    shown += is_c1 || byte(i) < ' ' || byte(i) == 0x7F ? '?' : words[i];
    if (is_c1) ++i;
  }
  return shown;
}

/// The first few of a list of names, on one line.
inline void print_names(const char* title, const std::vector<std::string>& names) {
  constexpr std::size_t most = 12;
  if (names.empty()) return;
  std::string line;
  for (std::size_t i = 0; i < std::min(names.size(), most); ++i)
    line += (i == 0 ? "" : ", ") + without_controls(names[i]);
  if (names.size() > most) line += " and " + std::to_string(names.size() - most) + " more";
  print_line(title, line);
}

inline std::string fixed(double value, int decimals) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(decimals) << value;
  return out.str();
}

/// Reads the peak resident memory from /proc, because getrusage's figure starts at the peak of the
/// process that launched this one.
inline std::size_t peak_rss_bytes() {
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

}  // namespace cli
