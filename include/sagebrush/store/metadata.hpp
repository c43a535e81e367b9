#pragma once

// Not in the umbrella header, because a JSON parser is slow to compile.

#include <cstddef>
#include <filesystem>
#include <utility>

#include "sagebrush/io/metadata.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush {
namespace detail {

inline RowFormat described_row_format(const File& file, const RawMetadata& metadata) {
  Extents shape = metadata.shape;
  if (metadata.num_nodes) {
    // With num_nodes beside it, a shape may be one row's. The file's size tells which.
    const std::size_t bytes = saturating_mul(element_count(shape), size_of(metadata.dtype));
    if (shape[0] != *metadata.num_nodes ||
        (bytes != file.size() && saturating_mul(bytes, *metadata.num_nodes) == file.size())) {
      shape.insert(shape.begin(), *metadata.num_nodes);
    }
  }
  return raw_row_format(file, metadata.dtype, shape, text("in ", metadata.path));
}

}  // namespace detail

/// Opens a file with no header, which `<stem>_metadata.json` or `metadata.json` beside it
/// describes.
inline AnyFeatureStore open_with_metadata(const std::filesystem::path& path) {
  detail::File file = detail::open_finished(path);
  detail::RowFormat format =
      detail::described_row_format(file, detail::read_metadata(detail::find_metadata(path)));
  return detail::StoreAccess::open(std::move(file), std::move(format));
}

}  // namespace sagebrush
