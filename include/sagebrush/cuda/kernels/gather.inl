#include <array>
#include <cstdint>

#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/kernels/stored_rows.cuh"

namespace sagebrush::detail::gpu {
namespace {

constexpr std::size_t gather_threads = 256;
/// Packs that a thread has in flight. One would not cover the wait for a row's address.
constexpr unsigned gather_depth = 2;

template <class S, unsigned N>
__global__ void gather_kernel(RowAddresses rows, RowTransposer transposer, std::size_t items,
                              Out out) {
  const std::size_t packs = transposer.width() / N;
  const std::size_t start = (blockIdx.x * gather_threads * gather_depth) + threadIdx.x;
  for (std::size_t first = start; first < items; first += grid_size() * gather_depth) {
    std::array<std::size_t, gather_depth> row{};
    std::array<RowTransposer::Place, gather_depth> place{};
    std::array<const S*, gather_depth> from{};
    std::uintptr_t bits = 0;
#pragma unroll
    for (unsigned k = 0; k < gather_depth; ++k) {
      const std::size_t item = min(first + (k * gather_threads), items - 1);
      row[k] = item / packs;
      place[k] = transposer.place<N>(item % packs);
      from[k] = rows.row<S>(row[k]) + transposer.stored_index(place[k]);
      bits |= reinterpret_cast<std::uintptr_t>(from[k]);
    }
    std::array<Pack<S, N>, gather_depth> read{};
    if (holds_packs<S, N>(bits)) {
#pragma unroll
      for (unsigned k = 0; k < gather_depth; ++k)
        read[k] = *reinterpret_cast<const Pack<S, N>*>(from[k]);
    } else {
#pragma unroll
      for (unsigned k = 0; k < gather_depth; ++k) read[k] = load_singly<N>(from[k]);
    }
#pragma unroll
    for (unsigned k = 0; k < gather_depth; ++k) {
      if (first + (k * gather_threads) >= items) continue;
      transposer.write(out, row[k], place[k],
                       transposer.centers != nullptr
                           ? centered(read[k], transposer.centers_at<N>(place[k]))
                           : widen(read[k]));
    }
  }
}

void copy_transposed(Engine& engine, RowAddresses from, DType dtype,
                     const RowTransposer& transposer, std::size_t count, Out out) {
  visit_packs(dtype, transposer, out, [&]<class S, unsigned N>(S, PackSize<N>) {
    const std::size_t items = count * (transposer.width() / N);
    const std::size_t blocks = ceil_div(items, gather_threads * gather_depth);
    launch("gather", gather_kernel<S, N>, grid_for(blocks * gather_threads, gather_threads),
           engine.stream, from, transposer, items, out);
  });
}

}  // namespace

void gather(Engine& engine, const StoredRows& rows, std::size_t count, Out out) {
  const Engine::Call call(engine, "gather");
  const RowAddresses from = mirror_rows(engine, rows, count);
  copy_transposed(engine, from, rows.dtype, mirror_transposer(engine, rows), count, out);
}

void transpose_rows(Engine& engine, const Layout& layout, In x, Out out) {
  const Engine::Call call(engine, "transpose_rows");
  const RowTransposer swapped({1, layout.positions(), {.width = layout.channels}}, nullptr);
  copy_transposed(engine, rows_of(x, layout.row_size()), x.dtype, swapped, layout.rows, out);
}

}  // namespace sagebrush::detail::gpu
