#include <array>
#include <limits>
#include <type_traits>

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

/// Integers are rounded to nearest and saturate, and a NaN becomes zero.
template <class S>
__device__ S to_stored(float value) {
  if constexpr (std::is_integral_v<S>) {
    constexpr float least = std::numeric_limits<S>::min();
    constexpr float most = std::numeric_limits<S>::max();
    return static_cast<S>(isnan(value) ? 0 : fminf(fmaxf(rintf(value), least), most));
  } else {
    return round_to<S>(value);
  }
}

template <class S, unsigned N>
__device__ void put(std::byte* row, std::size_t index, const Floats<N>& values) {
  S* const to = reinterpret_cast<S*>(row) + index;
  Pack<S, N> pack{};
#pragma unroll
  for (unsigned i = 0; i < N; ++i) pack[i] = to_stored<S>(values[i]);
  if (holds_packs<S, N>(reinterpret_cast<std::uintptr_t>(to))) {
    *reinterpret_cast<Pack<S, N>*>(to) = pack;
  } else {
#pragma unroll
    for (unsigned i = 0; i < N; ++i) to[i] = pack[i];
  }
}

template <unsigned N>
__global__ void scatter_kernel(In x, RowTransposer transposer, std::size_t items,
                               std::byte* const* addresses, DType dtype) {
  const std::size_t packs = transposer.width() / N;
  for (std::size_t item = grid_index(); item < items; item += grid_size()) {
    const RowTransposer::Place place = transposer.place<N>(item % packs);
    const std::size_t from =
        (item / packs * transposer.width()) + transposer.transposed_index(place);
    Floats<N> values;
    if (transposer.transposes()) {
#pragma unroll
      for (unsigned i = 0; i < N; ++i) values[i] = load(x, from + (i * transposer.channels));
    } else {
      values = load<N>(x, from);
    }
    if (transposer.scales != nullptr) {
#pragma unroll
      for (unsigned i = 0; i < N; ++i) values[i] /= transposer.scale(place, i);
    }
    std::byte* const row = addresses[item / packs];
    const std::size_t index = transposer.stored_index(place);
    visit_stored(dtype, [&](auto zero) { put<decltype(zero)>(row, index, values); });
  }
}

}  // namespace

void gather(Engine& engine, const StoredRows& rows, std::size_t count, Out out) {
  const Engine::Call call(engine, "gather");
  const RowAddresses from = mirror_rows(engine, rows, count);
  const RowTransposer transposer = mirror_transposer(engine, rows);
  visit_packs(rows.dtype, transposer, out, [&]<class S, unsigned N>(S, PackSize<N>) {
    const std::size_t items = count * (transposer.width() / N);
    const std::size_t blocks = ceil_div(items, gather_threads * gather_depth);
    launch("gather", gather_kernel<S, N>, grid_for(blocks * gather_threads, gather_threads),
           engine.stream, from, transposer, items, out);
  });
}

void scatter(Engine& engine, In x, const Layout& layout, std::byte* const* addresses, DType dtype,
             const float* scales) {
  const Engine::Call call(engine, "scatter");
  const RowTransposer transposer = mirror_transposer(engine, layout, scales);
  const bool quads = fit_quads(transposer.run(), x.data);
  const std::size_t items = layout.size() / (quads ? 4 : 1);
  launch("scatter", quads ? scatter_kernel<4> : scatter_kernel<1>, grid_for(items), engine.stream,
         x, transposer, items, engine.mirror(std::span(addresses, layout.rows)).data(), dtype);
}

}  // namespace sagebrush::detail::gpu
