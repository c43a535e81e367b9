#pragma once

// Pieces of ragged and live stores, laid out as the manual says and without the library's help.

#include <cstdint>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace test {

inline std::string words(const std::vector<std::uint64_t>& values) { return bytes_of(values); }

inline std::string zero_padded(std::string bytes, std::size_t size) {
  bytes.resize(size);
  return bytes;
}

inline std::string with_checksum(const std::string& bytes) {
  std::uint64_t hash = 14695981039346656037U;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 1099511628211U;
  return bytes + words({hash});
}

/// The first page.
inline std::string store_header(const std::string& magic, std::uint32_t version,
                                const std::string& dtype, const std::vector<std::uint64_t>& shape) {
  const std::string fields =
      magic + bytes_of(std::vector{version, static_cast<std::uint32_t>(shape.size())}) +
      zero_padded(dtype, 8) + zero_padded(words(shape), 128);
  return zero_padded(with_checksum(fields), 4096);
}

}  // namespace test
