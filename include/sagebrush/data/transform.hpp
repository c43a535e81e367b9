#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/store/feature_source.hpp"

namespace sagebrush {

/// One row on its way into a batch.
struct LoadedRow {
  NodeId node = 0;
  RowView<float> values;  ///< Channels first, as stored; converted and scaled.
  RandomKey key;         ///< This node's. It is new in each batch of training, and otherwise fixed.
  bool training = true;  ///< False in evaluation and inference.
  /// A Standardization's transform sets it, so that the model does not scale the row again.
  bool* standardized = nullptr;
};

/// Normalises, crops or augments rows as they load. The source and its cache keep the originals.
struct Transform {
  /// Fills `out` with the new row, channels first. A loader's workers call it at the same time.
  /// Inference that streams calls it from one thread at a time.
  std::function<void(const LoadedRow& row, std::span<float> out)> apply{};
  Extents shape{};  ///< The new rows'. Empty: as stored.
};

namespace detail {

/// The shape of the rows that a model gets.
inline std::span<const std::size_t> transformed_shape(const Transform& transform,
                                                      std::span<const std::size_t> stored) {
  return transform.apply && !transform.shape.empty() ? transform.shape : stored;
}

/// Transforms the rows of `nodes` into `lease`. `scratch` holds one converted row. Returns whether
/// the transform standardised them.
inline bool transform_rows(const Transform& transform, const StoredRows& rows,
                           std::span<const std::size_t> shape, std::span<const NodeId> nodes,
                           RandomKey key, bool training, std::vector<float>& scratch,
                           RowLease& lease) {
  const std::size_t width =
      transform.shape.empty() ? rows.layout.row_size() : element_count(transform.shape);
  const std::span<const std::byte*> addresses = lease.start(nodes.size());
  auto* const out =
      reinterpret_cast<float*>(lease.staging(nodes.size() * width * sizeof(float)).data());
  scratch.resize(rows.layout.row_size());
  const std::size_t positions = rows.layout.positions();
  bool standardized = false;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    visit_dtype(rows.dtype, [&]<class T>(T) {
      const auto* const stored = reinterpret_cast<const T*>(rows.addresses[i]);
      for (std::size_t k = 0; k < scratch.size(); ++k) scratch[k] = static_cast<float>(stored[k]);
    });
    for (std::size_t k = 0; rows.scales != nullptr && k < scratch.size(); ++k)
      scratch[k] *= rows.scales[k / positions];
    transform.apply(
        {nodes[i], {scratch.data(), shape}, key.derive(nodes[i]), training, &standardized},
        {out + (i * width), width});
    addresses[i] = reinterpret_cast<const std::byte*>(out + (i * width));
  }
  return standardized;
}

}  // namespace detail
}  // namespace sagebrush
