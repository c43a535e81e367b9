#pragma once

// Tensors as they cross from host code to the .cu units, with their element type as a value.

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/layout.hpp"

namespace sagebrush::detail::gpu {

template <class T>
concept Activation = is_one_of<T, float, bf16, fp16>;

/// As dtype_of, whose lambdas can crash nvcc 13.
template <Activation T>
constexpr DType activation_dtype() {
  if (std::is_same_v<T, float>) return DType::float32;
  return std::is_same_v<T, bf16> ? DType::bfloat16 : DType::float16;
}

/// Activations to read, in device memory. Null stands for none.
struct In {
  In() = default;
  constexpr In(const void* start, DType type) : data(start), dtype(type) {}
  template <Activation T>
  constexpr In(const T* start) : In(start, activation_dtype<T>()) {}
  template <class T>
  constexpr In(TensorView<T> view) : In(view.data) {}

  const void* data = nullptr;
  DType dtype = DType::float32;
};

/// Activations to write, or to add to.
struct Out {
  Out() = default;
  constexpr Out(void* start, DType type, bool adds = false)
      : data(start), dtype(type), accumulate(adds) {}
  template <Activation T>
  constexpr Out(T* start, bool adds = false) : Out(start, activation_dtype<T>(), adds) {}
  template <class T>
  constexpr Out(TensorView<T> view) : Out(view.data) {}
  template <class T>
  constexpr Out(Sink<T> sink) : Out(sink.view.data, sink.accumulate) {}

  constexpr operator In() const { return {data, dtype}; }

  void* data = nullptr;
  DType dtype = DType::float32;
  bool accumulate = false;
};

/// Calls `visitor` with a zero of the activation type that `dtype` stands for.
template <class Visitor>
constexpr decltype(auto) visit_activation(DType dtype, Visitor visitor) {
  if (dtype == DType::bfloat16) return visitor(bf16{});
  if (dtype == DType::float16) return visitor(fp16{});
  return visitor(float{});
}

/// Whether every one of these starts at a multiple of 16 bytes.
template <class... Pointers>
bool are_aligned(const Pointers*... pointers) {
  return ((reinterpret_cast<std::uintptr_t>(pointers) % 16 == 0) && ...);
}

}  // namespace sagebrush::detail::gpu
