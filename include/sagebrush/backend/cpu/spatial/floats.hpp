#pragma once

// Activations of any type, seen as floats, so that each driver is compiled once.

#include <algorithm>
#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/precision.hpp"

namespace sagebrush::detail::cpu {

/// Where a tensor lies. It may be null.
class AnyTensor {
 public:
  template <class T>
  explicit AnyTensor(TensorView<T> view)
      : bytes_(reinterpret_cast<const std::byte*>(view.data)),
        layout_(view.layout),
        element_(sizeof(T)) {}

  explicit operator bool() const { return bytes_ != nullptr; }
  const Layout& layout() const { return layout_; }

  /// The memory of elements `[first, first + count)`.
  std::span<const std::byte> bytes(std::size_t first, std::size_t count) const {
    return {bytes_ + (first * element_), count * element_};
  }

 private:
  const std::byte* bytes_;
  Layout layout_;
  std::size_t element_;
};

class FloatReader : public AnyTensor {
 public:
  template <class T>
  FloatReader(const Microkernels& micro, TensorView<const T> view)
      : AnyTensor(view),
        micro_(&micro),
        data_(view.data),
        size_(view.layout.size()),
        widen_(is_float<T> ? nullptr : &widen_as<T>) {}

  /// Elements `[first, first + count)`: where they lie if they are floats, and otherwise in `room`.
  const float* read(std::size_t first, std::size_t count, float* room) const {
    if (widen_ == nullptr) return static_cast<const float*>(data_) + first;
    return widen_(*this, first, count, room);
  }

  /// How far to prefetch beyond elements that end at `end`: `distance`, or 0 if that would leave
  /// the tensor, or if read() converts.
  std::size_t lookahead(std::size_t end, std::size_t distance) const {
    return widen_ == nullptr && end + distance <= size_ ? distance : 0;
  }

  void copy(std::size_t first, std::size_t count, float* to) const {
    const float* const from = read(first, count, to);
    if (from != to) std::copy_n(from, count, to);
  }

 private:
  template <class T>
  static const float* widen_as(const FloatReader& self, std::size_t first, std::size_t count,
                               float* room) {
    return widen(*self.micro_, static_cast<const T*>(self.data_) + first, count, room);
  }

  const Microkernels* micro_;
  const void* data_;
  std::size_t size_;
  const float* (*widen_)(const FloatReader&, std::size_t, std::size_t, float*);
};

class FloatWriter : public AnyTensor {
 public:
  template <class T>
  FloatWriter(const Microkernels& micro, Sink<T> sink)
      : AnyTensor(sink.view),
        micro_(&micro),
        data_(sink.view.data),
        accumulates_(sink.accumulate),
        is_float_(is_float<T>),
        narrow_(&narrow_as<T>) {}

  bool accumulates() const { return accumulates_; }

  /// The elements themselves if they are floats. Otherwise null.
  float* floats() const { return is_float_ ? static_cast<float*>(data_) : nullptr; }

  /// Writes or adds to elements `[first, first + count)`.
  void write(const float* from, std::size_t first, std::size_t count) const {
    narrow_(*this, from, first, count);
  }

 private:
  template <class T>
  static void narrow_as(const FloatWriter& self, const float* from, std::size_t first,
                        std::size_t count) {
    narrow(*self.micro_, from, count, static_cast<T*>(self.data_) + first, self.accumulates_);
  }

  const Microkernels* micro_;
  void* data_;
  bool accumulates_;
  bool is_float_;
  void (*narrow_)(const FloatWriter&, const float*, std::size_t, std::size_t);
};

}  // namespace sagebrush::detail::cpu
