#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace sagebrush::detail {

/// 64-bit FNV-1a. For headers and names: it is too slow for rows.
inline std::uint64_t fnv1a(std::span<const std::byte> bytes) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  for (const std::byte byte : bytes)
    hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001B3U;
  return hash;
}

/// Fields as they lie in a file, followed by their checksum.
template <class Fields>
struct Checksummed {
  static_assert(std::has_unique_object_representations_v<Fields> && sizeof(Fields) % 8 == 0);

  static Checksummed of(const Fields& fields) {
    return {fields, fnv1a(std::as_bytes(std::span(&fields, 1)))};
  }

  bool intact() const { return checksum == of(fields).checksum; }
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(this, 1)); }
  std::span<std::byte> writable_bytes() { return std::as_writable_bytes(std::span(this, 1)); }

  Fields fields{};
  std::uint64_t checksum = 0;
};

}  // namespace sagebrush::detail
