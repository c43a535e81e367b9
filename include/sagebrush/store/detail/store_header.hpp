#pragma once

// The header that ragged and live stores share.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/io/detail/checksum.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/store/detail/row_format.hpp"

namespace sagebrush::detail {

struct StoreKind {
  std::string_view magic;
  std::uint32_t version;
  std::string_view name;  ///< For messages.
};

struct StoreHeader {
  static constexpr std::size_t most_axes = 16;

  std::array<char, 8> magic{};
  std::uint32_t version = 0;
  std::uint32_t rank = 0;
  std::array<char, 8> dtype{};
  std::array<std::uint64_t, most_axes> shape{};  ///< The rows come first.
};

inline Checksummed<StoreHeader> make_store_header(const std::filesystem::path& path,
                                                  const StoreKind& kind, const RowFormat& format) {
  if (format.row_shape.size() >= StoreHeader::most_axes) {
    fail(path, ": a row cannot have ", format.row_shape.size(), " axes; merge some");
  }
  StoreHeader header{.version = kind.version,
                     .rank = static_cast<std::uint32_t>(format.row_shape.size() + 1),
                     .shape = {format.rows}};
  kind.magic.copy(header.magic.data(), header.magic.size());
  name_of(format.dtype).copy(header.dtype.data(), header.dtype.size());
  std::copy(format.row_shape.begin(), format.row_shape.end(), header.shape.begin() + 1);
  return Checksummed<StoreHeader>::of(header);
}

inline RowFormat read_store_header(const File& file, const StoreKind& kind) {
  if (!file.starts_with(kind.magic)) {
    fail(file.path(), ": this is not a ", kind.name, "; ",
         file.starts_with(npy_magic) ? "open an .npy file as a FeatureStore" : "check the path");
  }
  Checksummed<StoreHeader> stored;
  file.read(0, stored.writable_bytes());
  const StoreHeader& header = stored.fields;
  if (header.version != kind.version) {
    fail(file.path(), ": this ", kind.name, " has version ", header.version, ", and only version ",
         kind.version, " is known; use a newer Sagebrush");
  }
  const std::string_view name(header.dtype.data(), header.dtype.size());
  const std::optional<DType> dtype = dtype_named(name.substr(0, name.find('\0')));
  if (!stored.intact() || !dtype || header.rank > StoreHeader::most_axes) {
    fail(file.path(), ": the header is damaged; copy the file again");
  }
  return RowFormat::of(file.path(), *dtype,
                       Extents(header.shape.begin(), header.shape.begin() + header.rank));
}

}  // namespace sagebrush::detail
