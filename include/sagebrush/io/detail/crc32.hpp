#pragma once

// The CRC-32 of zip and gzip, for the headers that must not need zlib.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

/// Takes 8 bytes at a time, with a table for each.
class Crc32 {
 public:
  /// The CRC of the bytes that gave `crc`, followed by `more`. That of no bytes is 0.
  static std::uint32_t extended(std::uint32_t crc, std::span<const std::byte> more) {
    static const Crc32 tables;
    return ~tables.extend(~crc, reinterpret_cast<const std::uint8_t*>(more.data()), more.size());
  }

  static std::uint32_t of(const Blob& blob) {
    std::uint32_t crc = 0;
    std::vector<std::byte> buffer;
    for (std::size_t at = 0; at < blob.size(); at += buffer.size()) {
      buffer.resize(std::min(blob.size() - at, KiB(64)));
      blob.read(at, buffer);
      crc = extended(crc, buffer);
    }
    return crc;
  }

 private:
  Crc32() {
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t crc = byte;
      for (auto& table : tables_) {
        for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) * 0xEDB88320U);
        table[byte] = crc;
      }
    }
  }

  std::uint32_t extend(std::uint32_t crc, const std::uint8_t* bytes, std::size_t size) const {
    for (; size >= 8; size -= 8, bytes += 8) {
      std::uint64_t word = 0;
      std::memcpy(&word, bytes, 8);
      word ^= crc;
      const auto term = [&](std::size_t i) { return tables_[7 - i][(word >> (8 * i)) & 0xFFU]; };
      crc = term(0) ^ term(1) ^ term(2) ^ term(3) ^ term(4) ^ term(5) ^ term(6) ^ term(7);
    }
    for (; size != 0; --size, ++bytes) crc = (crc >> 8U) ^ tables_[0][(crc ^ *bytes) & 0xFFU];
    return crc;
  }

  /// Table i has the CRC of each byte with i zero bytes after it.
  std::array<std::array<std::uint32_t, 256>, 8> tables_{};
};

}  // namespace sagebrush::detail
