#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/core/stored_rows.hpp"
#include "sagebrush/store/any_source.hpp"

namespace sagebrush::detail {

/// A model's input scaling, split for code that sums stored rows before the model sees them. That
/// code subtracts the centers from each row, and the model's kernels multiply the sums by the
/// scales.
class Centering {
 public:
  Centering(const AnySource& source, const ChannelScaling& scaling) {
    if (scaling.empty()) return;
    const std::span<const float> stored = source.scales();
    const Layout row = Layout::of(1, source.row_shape());
    if (scaling.size() != row.channels) {
      fail(source.name(), ": the rows have ", row.channels,
           " channels, but the model was trained on ", scaling.size(),
           "; give it data like its own, and give each model a context of its own");
    }
    centers_.reserve(row.row_size());
    scales_.reserve(row.channels);
    for (std::size_t c = 0; c < row.channels; ++c) {
      const auto [center, scale] = scaling.in_stored_units(c, stored.empty() ? 1 : stored[c]);
      centers_.insert(centers_.end(), row.positions(), center);
      scales_.push_back(scale);
    }
  }

  /// One for each element of a row, or null if the model does not scale its inputs.
  const float* centers() const { return centers_.empty() ? nullptr : centers_.data(); }

  /// How to read the sums, which are floats, when the source's own rows would be read as `rows`.
  StoredRows describe(StoredRows rows) const {
    rows.dtype = DType::float32;
    if (!scales_.empty()) {
      rows.scales = scales_.data();
      rows.standardized = true;
    }
    return rows;
  }

 private:
  std::vector<float> centers_;
  std::vector<float> scales_;  // For each channel.
};

}  // namespace sagebrush::detail
