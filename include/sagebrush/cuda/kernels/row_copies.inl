#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <type_traits>

#include "sagebrush/cuda/detail/row_kernels.hpp"
#include "sagebrush/cuda/kernels/stored_rows.cuh"

namespace sagebrush::detail::gpu {
namespace {

template <class Word>
__global__ void copy_rows_kernel(std::span<const std::byte* const> listed, std::size_t width,
                                 const std::byte* packed, bool packs) {
  for (std::size_t i = grid_index(); i < listed.size() * width; i += grid_size()) {
    const Word* const apart = reinterpret_cast<const Word*>(listed[i / width]) + (i % width);
    const Word* const together = reinterpret_cast<const Word*>(packed) + i;
    *const_cast<Word*>(packs ? together : apart) = *(packs ? apart : together);
  }
}

/// In the longest words that the rows' alignment allows.
void copy_rows(const Stream& stream, std::span<const std::byte* const> listed,
               std::size_t row_bytes, const std::byte* packed, const void* base, bool packs) {
  const std::uintptr_t bits =
      row_bytes | reinterpret_cast<std::uintptr_t>(packed) | reinterpret_cast<std::uintptr_t>(base);
  const auto by = [&]<class Word>(Word) {
    if (bits % sizeof(Word) != 0) return false;
    const std::size_t width = row_bytes / sizeof(Word);
    launch("copying rows", copy_rows_kernel<Word>, grid_for(listed.size() * width), stream, listed,
           width, packed, packs);
    return true;
  };
  if (!by(uint4{}) && !by(std::uint32_t{})) by(std::uint8_t{});
}

template <class T>
__device__ double exactly(const std::byte* row, std::size_t index) {
  const T value = reinterpret_cast<const T*>(row)[index];
  if constexpr (std::is_same_v<T, double>) {
    return value;
  } else {
    return widen(value);
  }
}

/// An integer must be exact, and a finite number must stay finite.
template <class S>
__device__ bool fits(double value, S& out) {
  if constexpr (std::is_integral_v<S>) {
    constexpr double least = std::numeric_limits<S>::min();
    constexpr double most = std::numeric_limits<S>::max();
    out = value >= least && value <= most ? static_cast<S>(value) : S{};
    return static_cast<double>(out) == value;
  } else if constexpr (std::is_same_v<S, double>) {
    out = value;
    return true;
  } else {
    auto narrow = static_cast<float>(value);
    if (sizeof(S) < sizeof(float) && isfinite(narrow) && narrow != value) {
      // To odd, so that the second rounding gives what one would have.
      const unsigned away = fabs(double{narrow}) > fabs(value) ? 1 : 0;
      narrow = __uint_as_float((__float_as_uint(narrow) - away) | 1U);
    }
    out = round_to<S>(narrow);
    return isfinite(widen(out)) || !isfinite(value);
  }
}

/// A warp for each row. A lane keeps to its own elements, so one write needs no barrier after it.
template <class S>
__global__ void update_rows_kernel(RowUpdates updates) {
  const unsigned lane = threadIdx.x % warp_size;
  for (std::size_t i = grid_index() / warp_size; i < updates.rows.size();
       i += grid_size() / warp_size) {
    std::byte* const row = updates.rows[i];
    for (std::size_t k = updates.starts[i]; k < updates.starts[i + 1]; ++k) {
      const auto result = [&](std::size_t at) {
        double value = 0;
        visit_stored(updates.given,
                     [&](auto zero) { value = exactly<decltype(zero)>(updates.values[k], at); });
        return updates.add ? exactly<S>(row, at) + value : value;
      };
      bool fit = true;
      S element{};
      for (std::size_t at = lane; at < updates.width; at += warp_size)
        fit = fits(result(at), element) && fit;
      if (__all_sync(whole_warp, fit ? 1 : 0) == 0) {
        if (lane == 0) atomicMin(updates.first_misfit, static_cast<std::uint32_t>(i));
        continue;
      }
      for (std::size_t at = lane; at < updates.width; at += warp_size) {
        fits(result(at), element);
        reinterpret_cast<S*>(row)[at] = element;
      }
    }
  }
}

}  // namespace

void pack_rows(const Stream& stream, std::span<const std::byte* const> from, std::size_t row_bytes,
               std::byte* to, const void* base) {
  copy_rows(stream, from, row_bytes, to, base, true);
}

void scatter_rows(const Stream& stream, const std::byte* from, std::size_t row_bytes,
                  std::span<std::byte* const> to) {
  copy_rows(stream, to, row_bytes, from, nullptr, false);
}

void update_rows(const Stream& stream, const RowUpdates& updates) {
  visit_dtype(updates.stored, [&]<class S>(S) {
    launch("update_rows", update_rows_kernel<S>, grid_for(updates.rows.size() * warp_size, 64),
           stream, updates);
  });
}

}  // namespace sagebrush::detail::gpu
