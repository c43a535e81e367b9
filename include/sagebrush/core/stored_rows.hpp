#pragma once

#include <cstddef>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/layout.hpp"

namespace sagebrush {

/// Feature rows where they lie, in a map, a cache or a staging buffer: one address for each.
/// They keep their stored type and their stored order, `[channels, positions]`.
struct StoredRows {
  const std::byte* const* addresses = nullptr;
  DType dtype = DType::float32;
  Layout layout{};
  const float* scales = nullptr;  ///< If any, a positive factor for each channel.
  /// Whether the addresses are a device's, and not for the host to read. The list of them and the
  /// scales are in host memory either way.
  bool on_device = false;
  /// If any, a number for each channel, in host memory. A kernel then reads each value as
  /// `(stored - center) * scale`, so there must be scales too.
  const float* centers = nullptr;
  /// Whether these rows already have their input scaling, from a Standardization's transform or a
  /// sweep. A model then leaves out its own.
  bool standardized = false;
  /// If any, there is one address, that of a table, and row i is the table's row `ids[i]`. The ids
  /// are in a device's memory.
  const NodeId* ids = nullptr;
};

}  // namespace sagebrush
