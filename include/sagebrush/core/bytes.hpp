#pragma once

#include <array>
#include <cstddef>
#include <cstdio>
#include <string>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush {
namespace detail {

constexpr std::size_t to_bytes(double bytes) {
  const bool valid = bytes >= 0 && bytes < 0x1p63;
  if (!valid) fail(bytes, " bytes is not a size; give one from 0 to 2^63");
  return static_cast<std::size_t>(bytes);
}

}  // namespace detail

constexpr std::size_t KiB(double count) { return detail::to_bytes(count * 0x1p10); }
constexpr std::size_t MiB(double count) { return detail::to_bytes(count * 0x1p20); }
constexpr std::size_t GiB(double count) { return detail::to_bytes(count * 0x1p30); }

/// A size for people, such as "1.7 GiB".
SAGEBRUSH_OUT_OF_LINE std::string format_bytes(std::size_t bytes) {
  if (bytes < 1024) return detail::text(bytes, " bytes");
  auto amount = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; bytes >= std::size_t{1024} * 1024; bytes /= 1024, ++prefix) amount /= 1024;
  std::array<char, 32> out{};
  std::snprintf(out.data(), out.size(), "%.1f %ciB", amount, *prefix);
  return out.data();
}

}  // namespace sagebrush
