#pragma once

// Reading rows of any stored type and order, and writing them channels-last.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

#include "sagebrush/core/stored_rows.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/kernels/packs.cuh"

namespace sagebrush::detail::gpu {

/// Rows at a list of addresses or, without one, at even steps.
struct RowAddresses {
  template <class S>
  __device__ const S* row(std::size_t index) const {
    return reinterpret_cast<const S*>(list != nullptr ? list[index] : first + (index * step));
  }

  const std::byte* const* list = nullptr;
  const std::byte* first = nullptr;
  std::size_t step = 0;
};

/// The first `count` of `rows`, for a kernel. Those that it could not read are copied to scratch.
inline RowAddresses mirror_rows(Engine& engine, const StoredRows& rows, std::size_t count) {
  if (rows.on_device) return {.list = engine.mirror(std::span(rows.addresses, count)).data()};
  const std::size_t step = saturating_mul(rows.layout.row_size(), size_of(rows.dtype));
  const std::span<std::byte> copy = engine.temporary<std::byte>(saturating_mul(count, step));
  engine.upload_ring.upload(
      copy.data(), copy.size(), [&](std::size_t at, std::span<std::byte> piece) {
        while (!piece.empty()) {
          const std::size_t length = std::min(piece.size(), step - (at % step));
          std::memcpy(piece.data(), rows.addresses[at / step] + (at % step), length);
          piece = piece.subspan(length);
          at += length;
        }
      });
  return {.first = copy.data(), .step = step};
}

template <class S, unsigned N>
__device__ bool holds_packs(std::uintptr_t address) {
  return N == 1 || address % alignof(Pack<S, N>) == 0;
}

/// From any address.
template <unsigned N, class S>
__device__ Pack<S, N> load_singly(const S* from) {
  Pack<S, N> pack{};
#pragma unroll
  for (unsigned i = 0; i < N; ++i) pack[i] = from[i];
  return pack;
}

/// `pack - centers`. Doubles are centered before they are rounded.
template <class S, unsigned N>
__device__ Floats<N> centered(const Pack<S, N>& pack, const Floats<N>& centers) {
  Floats<N> values;
#pragma unroll
  for (unsigned i = 0; i < N; ++i) {
    if constexpr (std::is_same_v<S, double>) {
      values[i] = static_cast<float>(pack[i] - centers[i]);
    } else {
      values[i] = widen(pack[i]) - centers[i];
    }
  }
  return values;
}

/// Transposes a row of `[channels, positions]` to channels-last. Each thread takes one pack.
///
/// A warp takes a few packs from each of 8 channels, so that both its loads and its stores cover
/// whole sectors with no pass through shared memory.
struct RowTransposer {
  RowTransposer(const Layout& layout, const float* channel_scales,
                const float* channel_centers = nullptr)
      : channels(layout.channels),
        positions(layout.positions()),
        scales(channel_scales),
        centers(channel_centers) {}

  /// Where a pack starts.
  struct Place {
    std::size_t channel;
    std::size_t position;
  };

  constexpr bool transposes() const { return channels != 1 && positions != 1; }
  constexpr std::size_t width() const { return channels * positions; }
  /// What the size of a pack must divide.
  constexpr std::size_t run() const { return positions != 1 ? positions : channels; }
  constexpr std::size_t stored_index(Place place) const {
    return (place.channel * positions) + place.position;
  }
  constexpr std::size_t transposed_index(Place place) const {
    return (place.position * channels) + place.channel;
  }

  template <unsigned N>
  __device__ Place place(std::size_t pack) const {
    if (positions == 1) return {pack * N, 0};
    constexpr std::size_t band = 8;
    const std::size_t first = pack / (band * (positions / N)) * band;
    const std::size_t within = pack - (first * (positions / N));
    const std::size_t count = channels - first < band ? channels - first : band;
    return {first + (within % count), within / count * N};
  }

  /// Of element `i` of a pack.
  __device__ float scale(Place place, unsigned i) const {
    return scales[positions == 1 ? place.channel + i : place.channel];
  }

  /// Of a whole pack. There must be centers.
  template <unsigned N>
  __device__ Floats<N> centers_at(Place place) const {
    return positions == 1 ? load<N>(centers + place.channel) : filled<N>(centers[place.channel]);
  }

  template <unsigned N>
  __device__ void write(Out out, std::size_t row, Place place, Floats<N> values) const {
    if (scales != nullptr) {
#pragma unroll
      for (unsigned i = 0; i < N; ++i) values[i] *= scale(place, i);
    }
    const std::size_t index = (row * width()) + transposed_index(place);
    if (N == 1 || !transposes()) {
      store(out, index, values);
    } else if (out.dtype == DType::bfloat16) {
      write_apart(static_cast<bf16*>(out.data) + index, values);
    } else if (out.dtype == DType::float16) {
      write_apart(static_cast<fp16*>(out.data) + index, values);
    } else {
      write_apart(static_cast<float*>(out.data) + index, values);
    }
  }

  std::size_t channels;
  std::size_t positions;
  const float* scales;
  const float* centers;  ///< Aligned for packs.

 private:
  /// This never accumulates: only stored rows are transposed, and nothing adds those to an output.
  template <class T, unsigned N>
  __device__ void write_apart(T* to, const Floats<N>& values) const {
#pragma unroll
    for (unsigned i = 0; i < N; ++i) to[i * channels] = round_to<T>(values[i]);
  }
};

inline RowTransposer mirror_transposer(Engine& engine, const Layout& layout, const float* scales) {
  return {layout, engine.mirror(std::span(scales, scales != nullptr ? layout.channels : 0)).data()};
}

inline RowTransposer mirror_transposer(Engine& engine, const StoredRows& rows) {
  if (rows.centers == nullptr) return mirror_transposer(engine, rows.layout, rows.scales);
  const std::size_t channels = rows.layout.channels;
  const float* const copy = on_device_budget([&] {
    return engine.scalings.find(engine.budget, engine.upload_ring, {rows.centers, channels},
                                {rows.scales, channels});
  });
  return {rows.layout, copy + channels, copy};
}

/// Calls `body(S, PackSize)` with the stored type, and the longest pack that the rows allow: 16
/// bytes, four elements, or one.
template <class Body>
void visit_packs(DType dtype, const RowTransposer& transposer, Out out, const Body& body) {
  const std::size_t run = are_aligned(out.data) ? transposer.run() : 1;
  visit_dtype(dtype, [&]<class S>(S zero) {
    constexpr unsigned longest = 16 / sizeof(S);
    if (run % longest == 0) return body(zero, PackSize<longest>());
    if constexpr (longest > 4) {
      if (run % 4 == 0) return body(zero, PackSize<4>());
    }
    return body(zero, PackSize<1>());
  });
}

}  // namespace sagebrush::detail::gpu
