#pragma once

#include <filesystem>
#include <utility>

#include "sagebrush/io/formats/metadata.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush {

/// Opens a file with no header, which `<stem>_metadata.json` or `metadata.json` beside it
/// describes.
[[gnu::cold]] inline AnyFeatureStore open_with_metadata(const std::filesystem::path& path) {
  detail::File file = detail::open_finished(path);
  const detail::RawMetadata metadata = detail::read_metadata_of(path, file.size());
  detail::RowFormat format = detail::raw_row_format(file, metadata.dtype, metadata.shape,
                                                    detail::text("in ", metadata.path));
  return detail::StoreAccess::open(std::move(file), std::move(format));
}

}  // namespace sagebrush
