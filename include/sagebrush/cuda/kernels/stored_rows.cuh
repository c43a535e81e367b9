#pragma once

// Reading rows of any stored type and order, and writing them channels-last.

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "sagebrush/core/stored_rows.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/kernels/packs.cuh"

namespace sagebrush::detail::gpu {

/// Rows at a list of addresses or, without one, in a table: those that `ids` name, or all.
struct RowAddresses {
  template <class S>
  __device__ const S* row(std::size_t index) const {
    if (list != nullptr) return reinterpret_cast<const S*>(list[index]);
    return reinterpret_cast<const S*>(first + ((ids != nullptr ? ids[index] : index) * step));
  }

  const std::byte* const* list = nullptr;
  const std::byte* first = nullptr;
  std::size_t step = 0;
  const NodeId* ids = nullptr;
};

inline RowAddresses rows_of(In x, std::size_t width) {
  return {.first = static_cast<const std::byte*>(x.data), .step = width * size_of(x.dtype)};
}

/// The first `count` of `rows`, for a kernel. Those that it could not read are copied to scratch.
inline RowAddresses mirror_rows(Engine& engine, const StoredRows& rows, std::size_t count) {
  const std::size_t step = saturating_mul(rows.layout.row_size(), size_of(rows.dtype));
  if (rows.ids != nullptr) return {.first = rows.addresses[0], .step = step, .ids = rows.ids};
  if (rows.on_device) return {.list = engine.mirror(std::span(rows.addresses, count)).data()};
  const std::span<std::byte> copy = engine.temporary<std::byte>(saturating_mul(count, step));
  engine.upload_ring.upload_rows(copy.data(), {rows.addresses, count}, step);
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

template <unsigned N, class S>
__device__ Pack<S, N> load_anywhere(const S* from) {
  if (!holds_packs<S, N>(reinterpret_cast<std::uintptr_t>(from))) return load_singly<N>(from);
  return *reinterpret_cast<const Pack<S, N>*>(from);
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
        centers(channel_centers),
        stride(layout.channels) {}

  /// Where a pack starts.
  struct Place {
    std::size_t channel;
    std::size_t position;
  };

  /// Whether a pack has several positions of one channel, and not the reverse.
  constexpr bool runs_along_positions() const { return positions != 1 && !is_channels_last; }
  constexpr bool transposes() const { return runs_along_positions() && stride != 1; }
  constexpr std::size_t width() const { return channels * positions; }
  /// What the size of a pack must divide.
  constexpr std::size_t run() const { return runs_along_positions() ? positions : channels; }
  constexpr std::size_t stored_index(Place place) const {
    return is_channels_last ? (place.position * channels) + place.channel
                            : (place.channel * positions) + place.position;
  }
  constexpr std::size_t transposed_index(Place place) const {
    return (place.position * stride) + place.channel;
  }

  template <unsigned N>
  __device__ Place place(std::size_t pack) const {
    if (positions == 1) return {pack * N, 0};
    if (is_channels_last) return {pack * N % channels, pack * N / channels};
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

  /// `shift` channels further on.
  template <unsigned N>
  __device__ void write(Out out, std::size_t row, Place place, Floats<N> values,
                        std::size_t shift = 0) const {
    if (scales != nullptr) {
#pragma unroll
      for (unsigned i = 0; i < N; ++i) values[i] *= scale(place, i);
    }
    const std::size_t index = (row * positions * stride) + transposed_index(place) + shift;
    if (N == 1 || !transposes()) {
      store(out, index, values);
    } else if (out.dtype == DType::bfloat16) {
      write_apart(static_cast<bf16*>(out.data) + index, values, out.accumulate);
    } else if (out.dtype == DType::float16) {
      write_apart(static_cast<fp16*>(out.data) + index, values, out.accumulate);
    } else {
      write_apart(static_cast<float*>(out.data) + index, values, out.accumulate);
    }
  }

  std::size_t channels;
  std::size_t positions;
  const float* scales;
  const float* centers;           ///< Aligned for packs.
  std::size_t stride;             ///< The channels of the output.
  bool is_channels_last = false;  ///< The input, which then has no scales.

 private:
  template <class T, unsigned N>
  __device__ void write_apart(T* to, const Floats<N>& values, bool accumulate) const {
#pragma unroll
    for (unsigned i = 0; i < N; ++i) store(to + (i * stride), Floats<1>{{values[i]}}, accumulate);
  }
};

inline RowTransposer mirror_transposer(Engine& engine, const StoredRows& rows) {
  const std::size_t channels = rows.layout.channels;
  if (rows.centers == nullptr)
    return {rows.layout,
            engine.mirror(std::span(rows.scales, rows.scales != nullptr ? channels : 0)).data()};
  const float* const copy = on_device_budget([&] {
    return engine.scalings.find(engine.budget, engine.upload_ring, {rows.centers, channels},
                                {rows.scales, channels});
  });
  return {rows.layout, copy + channels, copy};
}

/// As visit_dtype(), for kernels. Every thread takes the same branch.
template <class Body>
__device__ void visit_stored(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::float32: return body(float{});
    case DType::float64: return body(double{});
    case DType::float16: return body(fp16{});
    case DType::bfloat16: return body(bf16{});
    case DType::int8: return body(std::int8_t{});
    case DType::uint8: return body(std::uint8_t{});
    case DType::int16: return body(std::int16_t{});
    case DType::uint16: return body(std::uint16_t{});
  }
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
