#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/csr.hpp"
#include "sagebrush/io/npy.hpp"

namespace sagebrush::detail {

/// A `[2, E]` .npy file, whose row 0 holds the sources.
class EdgeIndex {
 public:
  explicit EdgeIndex(const std::filesystem::path& path) : reader_(path) {
    const NpyHeader& header = reader_.header();
    if (header.shape.size() != 2 || header.shape[0] != 2) {
      fail(path, ": an edge list has the shape [2, edges], but this is ", shape_text(header.shape),
           header.shape.size() == 2 && header.shape[1] == 2
               ? "; save its transpose"
               : "; check that this is the right file");
    }
    if (header.type.kind == NpyType::Kind::boolean) {
      fail(path, ": an edge list holds node ids, but this holds booleans; save the ids instead");
    }
  }

  const std::filesystem::path& path() const { return reader_.path(); }
  std::size_t size() const { return reader_.header().shape[1]; }

  void scan(EdgeChunkVisitor visit) const {
    constexpr std::size_t chunk = 1U << 13U;
    const std::size_t edges = size();
    std::vector<NodeId> buffer(4 * std::min(chunk, edges));
    for (std::size_t first = 0; first < edges; first += chunk) {
      const std::size_t count = std::min(chunk, edges - first);
      const auto from = std::span(buffer).first(count);
      const auto to = std::span(buffer).subspan(count, count);
      if (reader_.header().fortran_order) {
        const auto pairs = std::span(buffer).last(2 * count);
        reader_.read(2 * first, pairs);
        for (std::size_t i = 0; i < count; ++i) {
          from[i] = pairs[2 * i];
          to[i] = pairs[(2 * i) + 1];
        }
      } else {
        reader_.read(first, from);
        reader_.read(edges + first, to);
      }
      visit(from, to);
    }
  }

 private:
  NpyReader reader_;
};

}  // namespace sagebrush::detail
