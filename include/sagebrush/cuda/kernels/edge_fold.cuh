#pragma once

// Reduces each row's edges, with a thread for each pack of each row, so that wide rows spread over
// the whole GPU.
//
// For hubs, the list of edges is cut into equal tiles. A first pass reduces each tile that lies
// within one row, and the row's own thread then takes that result in place of the tile's edges.

#include <cmath>
#include <cstddef>

#include "sagebrush/core/block.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/kernels/packs.cuh"

namespace sagebrush::detail::gpu {

/// The row that has `edge`, or the last. There must be a row.
__device__ inline std::size_t row_of_edge(const Adjacency& edges, EdgeId edge) {
  return count_below(edges.offsets.data() + 1, edges.offsets.size() - 2, edge + 1);
}

__device__ inline float weight_of_edge(const Adjacency& edges, EdgeId edge) {
  return edges.weights.empty() ? 1 : edges.weights[edge];
}

/// `total += weight * values`, or their maximum.
template <unsigned N>
__device__ void combine(Floats<N>& total, const Floats<N>& values, float weight, bool is_max) {
  if (is_max) {
#pragma unroll
    for (unsigned i = 0; i < N; ++i) total[i] = larger(total[i], weight * values[i]);
  } else {
#pragma unroll
    for (unsigned i = 0; i < N; ++i) total[i] += weight * values[i];
  }
}

struct EdgeTiles {
  unsigned shift = 7;  ///< A tile has 2^shift edges.
  float* results = nullptr;
};

/// A Fold has `pack_size`, `is_max()`, `place(pack)`, `add(total, edges, first, end, row, place)`
/// and `finish(total, degree, row, place)`.
template <class Fold>
__global__ void edge_fold_kernel(Fold fold, Adjacency edges, std::size_t packs, std::size_t items,
                                 EdgeTiles tiles, bool is_first_pass) {
  constexpr unsigned size = Fold::pack_size;
  for (std::size_t item = grid_index(); item < items; item += grid_size()) {
    const std::size_t pack = item % packs;
    std::size_t row = item / packs;
    EdgeId first = EdgeId{row} << tiles.shift;
    EdgeId end = EdgeId{row + 1} << tiles.shift;
    if (is_first_pass) {
      row = row_of_edge(edges, first);
      if (edges.offsets[row + 1] < end) continue;
    } else {
      first = edges.offsets[row];
      end = edges.offsets[row + 1];
    }
    const EdgeId degree = end - first;
    const auto place = fold.place(pack);
    Floats<size> total = filled<size>(fold.is_max() ? -INFINITY : 0);

    // At most two turns: the edges before the row's whole tiles, and those after.
    for (;;) {
      EdgeId tile = (first + (EdgeId{1} << tiles.shift) - 1) >> tiles.shift;
      const EdgeId end_tile = end >> tiles.shift;
      const bool has_tiles = !is_first_pass && tile < end_tile;
      fold.add(total, edges, first, has_tiles ? tile << tiles.shift : end, row, place);
      if (!has_tiles) break;
      for (; tile < end_tile; ++tile) {
        combine(total, load<size>(tiles.results + (((tile * packs) + pack) * size)), 1,
                fold.is_max());
      }
      first = end_tile << tiles.shift;
    }

    if (is_first_pass) {
      store(tiles.results + (item * size), total);
    } else {
      fold.finish(total, degree, row, place);
    }
  }
}

/// `edges` are on the device. Tiles grow until their results fit Engine::work_bytes().
template <class Fold>
void fold_edges(Engine& engine, const char* name, const Fold& fold, const Adjacency& edges,
                std::size_t width) {
  EdgeTiles tiles;
  // No edges fill a tile this large, so there is no first pass.
  if (edges.usual_degree != 0 && edges.usual_degree <= 256) tiles.shift = 63;
  const std::size_t most = engine.work_bytes() / sizeof(float) / width;
  while ((edges.sources.size() >> tiles.shift) > most) ++tiles.shift;
  const std::size_t count = edges.sources.size() >> tiles.shift;
  tiles.results = engine.temporary<float>(count * width).data();
  const std::size_t packs = width / Fold::pack_size;
  for (const bool is_first_pass : {true, false}) {
    const std::size_t items = (is_first_pass ? count : edges.rows()) * packs;
    launch(name, edge_fold_kernel<Fold>, grid_for(items), engine.stream, fold, edges, packs, items,
           tiles, is_first_pass);
  }
}

}  // namespace sagebrush::detail::gpu
