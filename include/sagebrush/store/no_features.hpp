#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "sagebrush/core/error.hpp"
#include "sagebrush/store/feature_source.hpp"

namespace sagebrush {

/// The FeatureSource of a graph that has none: each node's row is the one number 0, kept once.
class NoFeatures {
 public:
  explicit NoFeatures(std::size_t nodes) : nodes_(nodes) {}

  /// For the library: rows of 1, whose sums count a node's neighbours.
  static NoFeatures ones(std::size_t nodes) {
    NoFeatures source(nodes);
    source.value_ = &one;
    return source;
  }

  std::size_t size() const { return nodes_; }
  static DType dtype() { return DType::float32; }
  static std::span<const std::size_t> row_shape() { return shape; }
  static SourceMemory memory() { return {}; }
  static bool is_blank() { return true; }

  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    for (const NodeId id : ids) {
      if (id < nodes_) continue;
      detail::fail("NoFeatures: there is no node ", detail::id_text(id), " among ", nodes_,
                   "; give it the graph's number of nodes");
    }
    const auto addresses = lease.start(ids.size());
    std::fill(addresses.begin(), addresses.end(), reinterpret_cast<const std::byte*>(value_));
  }

 private:
  static constexpr std::array<std::size_t, 1> shape = {1};
  static constexpr float zero = 0;
  static constexpr float one = 1;

  std::size_t nodes_;
  const float* value_ = &zero;
};

}  // namespace sagebrush
