#pragma once

#include <cstdint>
#include <numeric>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/io/npy.hpp>
#include <span>
#include <vector>

#include "support/files.hpp"
#include "support/inputs.hpp"

namespace test {

/// Nearly normal, with a deviation of 1.
inline float bell(Random& random) { return random.real() + random.real() + random.real(); }

/// A folder of the given arrays, with three random in-edges for all but the last node, and the
/// nodes split 60/20/20 in order.
class ArrayFolder : public TempDir {
 public:
  template <class T, class U>
  ArrayFolder(const std::vector<T>& features, sb::Extents row_shape, const std::vector<U>& labels) {
    const std::size_t nodes = features.size() / sb::detail::element_count(row_shape);
    row_shape.insert(row_shape.begin(), nodes);
    sb::save_npy(*this / "features.npy", features, row_shape);
    sb::save_npy(*this / "labels.npy", labels, {nodes, labels.size() / nodes});
    const std::size_t edges = 3 * (nodes - 1);
    std::vector<sb::NodeId> ends = Random(3).ids(2 * edges, nodes);
    for (std::size_t e = 0; e < edges; ++e) ends[edges + e] = static_cast<sb::NodeId>(e / 3);
    sb::save_npy(*this / "edge_index.npy", ends, {2, edges});
    std::vector<std::int64_t> ids(nodes);
    std::iota(ids.begin(), ids.end(), 0);
    sb::save_npy(*this / "train_idx.npy", std::span(ids).first(nodes / 5 * 3));
    sb::save_npy(*this / "val_idx.npy", std::span(ids).subspan(nodes / 5 * 3, nodes / 5));
    sb::save_npy(*this / "test_idx.npy", std::span(ids).subspan(nodes / 5 * 4));
  }

  sb::Dataset open() const { return sb::Dataset::open(path()); }
};

}  // namespace test
