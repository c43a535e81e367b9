#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/csr.hpp"
#include "sagebrush/io/npy.hpp"

namespace sagebrush::detail {

/// Builds a graph from a `[2, E]` .npy file, whose row 0 holds the sources.
inline Csr read_edge_index(const std::filesystem::path& path,
                           std::optional<std::size_t> num_nodes) {
  const NpyReader reader(path);
  const NpyHeader& header = reader.header();
  if (header.shape.size() != 2 || header.shape[0] != 2) {
    fail(path, ": an edge list has the shape [2, edges], but this is ", shape_text(header.shape),
         header.shape.size() == 2 && header.shape[1] == 2 ? "; save its transpose"
                                                          : "; check that this is the right file");
  }
  if (header.type.kind == NpyType::Kind::boolean) {
    fail(path, ": an edge list holds node ids, but this holds booleans; save the ids instead");
  }

  constexpr std::size_t chunk = 1U << 15U;
  const std::size_t edges = header.shape[1];
  std::vector<NodeId> buffer(4 * std::min(chunk, edges));
  return CsrBuilder(path.native(), num_nodes).build([&](EdgeChunkVisitor visit) {
    for (std::size_t first = 0; first < edges; first += chunk) {
      const std::size_t count = std::min(chunk, edges - first);
      const auto from = std::span(buffer).first(count);
      const auto to = std::span(buffer).subspan(count, count);
      if (header.fortran_order) {
        const auto pairs = std::span(buffer).last(2 * count);
        reader.read(2 * first, pairs);
        for (std::size_t i = 0; i < count; ++i) {
          from[i] = pairs[2 * i];
          to[i] = pairs[(2 * i) + 1];
        }
      } else {
        reader.read(first, from);
        reader.read(edges + first, to);
      }
      visit(from, to);
    }
  });
}

}  // namespace sagebrush::detail
