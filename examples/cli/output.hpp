#pragma once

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

namespace cli {

using Json = nlohmann::ordered_json;
using sagebrush::detail::shape_text;

/// Prints one line at once, so that a pipe's reader sees it. Throws if nobody can.
template <class... Parts>
void print_line(const Parts&... parts) {
  (std::cout << ... << parts) << '\n' << std::flush;
  if (!std::cout)
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
}

inline std::string fixed(double value, int decimals) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(decimals) << value;
  return out.str();
}

/// From /proc, because getrusage's figure starts at that of the process that launched this one.
inline std::size_t peak_rss_bytes() {
  std::ifstream status("/proc/self/status");
  std::size_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kibibytes;
  }
  return kibibytes * 1024;
}

}  // namespace cli
