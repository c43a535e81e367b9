#pragma once

// Kernels compute in float, whatever their arrays hold.

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <type_traits>

#include "sagebrush/cuda/detail/arrays.hpp"
#include "sagebrush/cuda/kernels/launch.cuh"

namespace sagebrush::detail::gpu {

template <class T>
__device__ float widen(T value) {
  if constexpr (std::is_same_v<T, fp16>) {
    __half_raw raw;
    raw.x = value.bits;
    return __half2float(raw);
  } else if constexpr (std::is_same_v<T, bf16>) {
    return __uint_as_float(unsigned{value.bits} << 16U);
  } else {
    return static_cast<float>(value);
  }
}

/// The nearest T, with ties to even.
template <class T>
__device__ T round_to(float value) {
  T result;
  if constexpr (std::is_same_v<T, fp16>) {
    result.bits = __half_raw(__float2half_rn(value)).x;
  } else if constexpr (std::is_same_v<T, bf16>) {
    result.bits = __nv_bfloat16_raw(__float2bfloat16_rn(value)).x;
  } else {
    result = value;
  }
  return result;
}

/// N neighbouring elements, which move together, up to 16 bytes at a time. N is a power of two.
template <class T, unsigned N>
struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Pack {
  __device__ T& operator[](unsigned i) { return at[i]; }
  __device__ const T& operator[](unsigned i) const { return at[i]; }

  T at[N];  // NOLINT(*-avoid-c-arrays)
};

template <unsigned N>
using Floats = Pack<float, N>;

template <class T, unsigned N>
__device__ Floats<N> widen(const Pack<T, N>& pack) {
  Floats<N> values;
#pragma unroll
  for (unsigned i = 0; i < N; ++i) values[i] = widen(pack[i]);
  return values;
}

/// `from` must be aligned as a Pack<T, N> is.
template <unsigned N, class T>
__device__ Floats<N> load(const T* from) {
  const Pack<T, N> pack = *reinterpret_cast<const Pack<T, N>*>(from);
  return widen(pack);
}

template <unsigned N, class T>
__device__ void store(T* to, Floats<N> values, bool accumulate = false) {
  if (accumulate) {
    const Floats<N> before = load<N>(to);
#pragma unroll
    for (unsigned i = 0; i < N; ++i) values[i] += before[i];
  }
  Pack<T, N> pack{};
#pragma unroll
  for (unsigned i = 0; i < N; ++i) pack[i] = round_to<T>(values[i]);
  *reinterpret_cast<Pack<T, N>*>(to) = pack;
}

// The same by a type that is known only at run time. Every thread takes the same branch.

template <unsigned N>
__device__ Floats<N> load(In from, std::size_t index) {
  if (from.dtype == DType::bfloat16) return load<N>(static_cast<const bf16*>(from.data) + index);
  if (from.dtype == DType::float16) return load<N>(static_cast<const fp16*>(from.data) + index);
  return load<N>(static_cast<const float*>(from.data) + index);
}

/// Adds, if `to` says so.
template <unsigned N>
__device__ void store(Out to, std::size_t index, const Floats<N>& values) {
  if (to.dtype == DType::bfloat16) {
    store(static_cast<bf16*>(to.data) + index, values, to.accumulate);
  } else if (to.dtype == DType::float16) {
    store(static_cast<fp16*>(to.data) + index, values, to.accumulate);
  } else {
    store(static_cast<float*>(to.data) + index, values, to.accumulate);
  }
}

__device__ inline float load(In from, std::size_t index) { return load<1>(from, index)[0]; }
__device__ inline void store(Out to, std::size_t index, float value) {
  store(to, index, Floats<1>{{value}});
}

/// `value` as an array of `dtype` would hold it.
__device__ inline float rounded(float value, DType dtype) {
  if (dtype == DType::bfloat16) return widen(round_to<bf16>(value));
  return dtype == DType::float16 ? widen(round_to<fp16>(value)) : value;
}

/// Unlike fmaxf, it keeps a NaN.
__device__ inline float larger(float a, float b) { return a > b || isnan(a) ? a : b; }

}  // namespace sagebrush::detail::gpu
