#pragma once

// What the tests of graph layers share.

#include <cstddef>
#include <sagebrush/backend/reference.hpp>
#include <sagebrush/nn/gat_layer.hpp>
#include <sagebrush/nn/gatv2_layer.hpp>
#include <sagebrush/nn/gcn_layer.hpp>
#include <sagebrush/nn/tensor_sage_layer.hpp>
#include <sagebrush/sagebrush.hpp>
#include <vector>

#include "support/inputs.hpp"

namespace test {

/// Float rows, channels first, as a store lends them.
class LentRows {
 public:
  LentRows(const sb::Layout& layout, std::vector<float> values)
      : layout_(layout), values_(std::move(values)) {
    for (std::size_t v = 0; v < layout.rows; ++v)
      addresses_.push_back(reinterpret_cast<const std::byte*>(&values_[v * layout.row_size()]));
  }
  LentRows(const LentRows&) = delete;
  LentRows& operator=(const LentRows&) = delete;
  ~LentRows() = default;

  sb::StoredRows rows() const { return {addresses_.data(), sb::DType::float32, layout_}; }

 private:
  sb::Layout layout_;
  std::vector<float> values_;
  std::vector<const std::byte*> addresses_;
};

/// Each way that TensorSageLayer can take, for 3 channels in, on volumes.
inline std::vector<sb::TensorSageLayerOptions> tensor_sage_variants() {
  std::vector<sb::TensorSageLayerOptions> all;
  for (std::size_t order = 0; order < 4; ++order) {
    for (std::size_t edges = 0; edges < 3; ++edges) {
      const std::size_t turn = order + edges;
      all.push_back(
          {.in = 3,
           .out = turn % 4 == 1 ? 3U : 5U,
           .reduce =
               std::array{sb::Reduce::mean, sb::Reduce::sum, sb::Reduce::max, sb::Reduce::max}.at(
                   order),
           .max_after_weights = order == 3,
           .normalize = turn % 3 == 1,
           .residual = turn % 2 == 1,
           .bias = turn != 2,
           .kernel = turn % 4 == 3 ? 3U : 1U,
           .axes = turn % 4 == 3 ? 1U : 3U,
           .edge_channels = edges == 0 ? 0U : 2U,
           .edge_features = edges == 1 ? sb::EdgeFeatures::vector : sb::EdgeFeatures::spatial});
    }
  }
  return all;
}

inline sb::Layout edge_layout(const sb::TensorSageLayerOptions& options, const sb::Block& block,
                              const sb::Grid& grid) {
  return {block.num_edges(), options.edge_channels,
          options.edge_features == sb::EdgeFeatures::spatial ? grid : sb::Grid{}};
}

}  // namespace test
