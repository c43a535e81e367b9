#pragma once

// A convolution is a product with a matrix of patches, which has a row for each position that is
// computed, and a column for each tap and channel. It exists only as tiles in shared memory.

#include <cstddef>

#include "sagebrush/cuda/kernels/values.cuh"
#include "sagebrush/cuda/layers/geometry.cuh"

namespace sagebrush::detail::gpu::layers {

inline constexpr unsigned tile_threads = 128;

/// A tile has this many output channels at most, and each thread takes four.
inline constexpr unsigned widest_tile = 64;

inline unsigned tile_width_for(unsigned channels) {
  if (channels <= 16) return 16;
  return channels <= 32 ? 32 : widest_tile;
}

/// The two halves of an element's place. A matrix row gives its window's corner and its tensor row,
/// and a column its tap's step from the corner and its channel.
struct alignas(16) Part {
  static constexpr unsigned none = ~0U;  ///< The `index` of what lies past the matrix.

  Box place;
  unsigned index;
};

/// The tensor that patches are cut from.
struct Patches {
  In values;
  Box grid;
  unsigned channels;
  unsigned pack;  ///< 4 if so many channels can be loaded at once, or else 1.

  /// Fills `count` rows of a tile, which lie `Pitch` packs apart. Rows of the tensor count from
  /// `first_row`.
  template <unsigned Columns, unsigned Pitch>
  __device__ void load_tile(std::size_t first_row, const Part* rows, unsigned count,
                            const Part* columns, Floats<4>* tile) const {
    // The choice is made outside the loop, so that its loads can be in flight together.
    visit_activation(values.dtype, [&](auto zero) {
      const auto* const from =
          static_cast<const decltype(zero)*>(values.data) + (first_row * grid.size() * channels);
      if (pack == 4) {
        copy<4, Columns, Pitch>(from, rows, count, columns, tile);
      } else {
        copy<1, Columns, Pitch>(from, rows, count, columns, tile);
      }
    });
  }

 private:
  template <unsigned N, unsigned Columns, unsigned Pitch, class T>
  __device__ void copy(const T* from, const Part* rows, unsigned count, const Part* columns,
                       Floats<4>* tile) const {
    constexpr unsigned across = Columns / N;
    const unsigned k = threadIdx.x % across * N;
    const Part column = columns[k];
#pragma unroll 4
    for (unsigned m = threadIdx.x / across; m < count; m += tile_threads / across) {
      const Part row = rows[m];
      const Box at = row.place + column.place;
      Floats<N> loaded{};
      if (row.index != Part::none && column.index != Part::none && grid.holds(at)) {
        const std::size_t position = (std::size_t{row.index} * grid.size()) + grid.index(at);
        loaded = load<N>(from + (position * channels) + column.index);
      }
      if constexpr (N == 4) {
        tile[(m * Pitch) + (k / 4)] = loaded;
      } else {
        tile[(m * Pitch) + (k / 4)][k % 4] = loaded[0];
      }
    }
  }
};

/// A few positions of a tensor, from `first` on, counting through its rows.
struct Run {
  __device__ Run(std::size_t first, unsigned positions_per_row)
      : first_row(first / positions_per_row),
        skipped(static_cast<unsigned>(first - (first_row * positions_per_row))),
        per_row(positions_per_row) {}

  /// Its position `m`'s row, counted from `first_row`, and index in that row.
  __device__ unsigned row(unsigned m) const { return (skipped + m) / per_row; }
  __device__ unsigned index(unsigned m) const { return (skipped + m) % per_row; }

  std::size_t first_row;
  unsigned skipped;
  unsigned per_row;
};

__device__ inline void add_scaled(Floats<4>& sum, float factor, const Floats<4>& values) {
#pragma unroll
  for (unsigned j = 0; j < 4; ++j) sum[j] += factor * values[j];
}

}  // namespace sagebrush::detail::gpu::layers
