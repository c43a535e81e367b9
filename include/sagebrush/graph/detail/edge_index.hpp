#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/detail/csr.hpp"
#include "sagebrush/io/npy.hpp"

namespace sagebrush::detail {

/// A `[2, E]` array, whose row 0 holds the sources.
class EdgeIndex {
 public:
  explicit EdgeIndex(const std::filesystem::path& npy) : EdgeIndex(open_npy_file(npy)) {}

  explicit EdgeIndex(Array array) : array_(std::move(array)) {
    const Extents& shape = array_.shape();
    if (shape.size() != 2 || shape[0] != 2) {
      fail(path(), ": an edge list has the shape [2, edges], but this is ", shape_text(shape),
           shape.size() == 2 && shape[1] == 2 ? "; save its transpose"
                                              : "; check that this is the right file");
    }
    if (array_.type().kind == NpyType::Kind::boolean) {
      fail(path(), ": an edge list holds node ids, but this holds booleans; save the ids instead");
    }
  }

  const std::filesystem::path& path() const { return array_.path(); }
  std::size_t size() const { return array_.shape()[1]; }

  void scan(EdgeChunkVisitor visit) const {
    constexpr std::size_t chunk = 1U << 13U;
    const std::size_t edges = size();
    std::vector<NodeId> buffer(2 * std::min(chunk, edges));
    for (std::size_t first = 0; first < edges; first += chunk) {
      const std::size_t count = std::min(chunk, edges - first);
      const auto from = std::span(buffer).first(count);
      const auto to = std::span(buffer).subspan(count, count);
      array_.read(first, from);
      array_.read(edges + first, to);
      visit(from, to);
    }
  }

  /// The largest id plus one. Reads every edge.
  std::size_t count_nodes() const {
    std::size_t nodes = 0;
    std::size_t edge = 0;
    scan([&](auto from, auto to) {
      for (std::size_t i = 0; i < from.size(); ++i, ++edge) {
        const NodeId largest = std::max(from[i], to[i]);
        if (largest == no_node) fail_no_such_end(path().native(), edge, largest, nodes);
        nodes = std::max(nodes, std::size_t{largest} + 1);
      }
    });
    return nodes;
  }

 private:
  Array array_;
};

}  // namespace sagebrush::detail
