#pragma once

#include <cstdint>
#include <numeric>
#include <sagebrush/io/npy.hpp>
#include <span>
#include <vector>

#include "support/files.hpp"
#include "support/inputs.hpp"

namespace test {

/// A dataset folder that only a model that follows the edges can learn: a node's own features show
/// its class faintly, and its neighbours share that class. The last two nodes are isolated.
class ToyDataset : public TempDir {
 public:
  static constexpr std::size_t nodes = 300;
  static constexpr std::size_t classes = 3;
  static constexpr std::size_t degree = 12;

  explicit ToyDataset(sb::Extents row_shape = {6}) {
    Random random(5);
    const std::size_t width = sb::detail::element_count(row_shape);
    const std::size_t positions = width / row_shape[0];
    std::vector<float> features = random.reals(nodes * width);
    std::vector<std::int64_t> labels(nodes);
    for (std::size_t v = 0; v < nodes; ++v) {
      labels[v] = static_cast<std::int64_t>(v % classes);
      for (std::size_t c = 0; c < row_shape[0]; ++c) {
        const float level = random.real() + (c == v % classes ? 0.7F : 0);
        for (std::size_t p = 0; p < positions; ++p)
          features[(v * width) + (c * positions) + p] += level;
      }
    }
    row_shape.insert(row_shape.begin(), nodes);
    sb::save_npy(*this / "features.npy", features, row_shape);
    sb::save_npy(*this / "labels.npy", labels);

    const std::size_t edges = (nodes - 2) * degree;
    std::vector<std::uint64_t> ends(2 * edges);
    for (std::size_t e = 0; e < edges; ++e) {
      ends[edges + e] = e / degree;
      ends[e] = (classes * random.below((nodes / classes) - 1)) + (e / degree % classes);
    }
    sb::save_npy(*this / "edge_index.npy", ends, {2, edges});

    std::vector<std::int64_t> ids(nodes);
    std::iota(ids.begin(), ids.end(), 0);
    sb::save_npy(*this / "test_idx.npy", std::span(ids).first(80));
    sb::save_npy(*this / "val_idx.npy", std::span(ids).subspan(80, 70));
    sb::save_npy(*this / "train_idx.npy", std::span(ids).last(150));
  }
};

}  // namespace test
