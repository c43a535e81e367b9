#pragma once

// How an embedding's rows get onto a tape, and their gradient off it.

#include <algorithm>
#include <cstddef>
#include <limits>
#include <span>
#include <type_traits>

#include "sagebrush/core/detail/convert.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush::detail {

/// The result of a lookup, while it is being filled. A table lies in the host's memory, so a device
/// gets a copy of the rows, and sends their gradient back.
template <class Ctx>
class LookupTensor {
 public:
  using T = typename Ctx::Scalar;

  LookupTensor() = default;

  /// Allocates it. The channels of `layout` are the table's width.
  LookupTensor(Tape<Ctx>& tape, const Layout& layout)
      : tape_(&tape),
        values_(tape.allocate(layout)),
        host_(on_host ? values_.data : tape.template allocate_on_host<T>(layout.size()).data()) {}

  /// Fills row `i` with a row of the table, repeated at each position.
  void set(std::size_t i, const float* row) const {
    const std::size_t width = values_.layout.channels;
    const std::size_t row_size = values_.layout.row_size();
    for (std::size_t at = i * row_size; at < (i + 1) * row_size; at += width) {
      if constexpr (is_half<T>) {
        std::transform(row, row + width, host_ + at, [](float value) { return T(value); });
      } else {
        std::copy_n(row, width, host_ + at);
      }
    }
  }

  /// Puts it on the tape, once every row is set. The backward pass, if there is one, gives `take`
  /// the gradient in the host's memory, still multiplied by the loss scale.
  template <class Take>
  Tensor<Ctx> record(Take take) const {
    if (!on_host) tape_->backend().copy(values_.data, host_, values_.flat().size_bytes());
    return tape_->record(values_, true, [tape = tape_, host = host_, take](TensorView<T> dy) {
      if (!on_host) tape->backend().copy(host, dy.data, dy.flat().size_bytes());
      take(std::span<const T>(on_host ? dy.data : host, dy.layout.size()));
    });
  }

 private:
  static constexpr bool on_host = std::is_same_v<typename Ctx::BackendType::Arena, Arena>;

  Tape<Ctx>* tape_ = nullptr;
  TensorView<T> values_{};
  T* host_ = nullptr;
};

/// Tells a context that scales its loss that an embedding's gradient has overflowed.
///
/// The context's optimizer skips its step and lowers the scale when it finds an infinite gradient.
/// The first gradient is the last to be sent, so that mark also reaches the other ranks. A context
/// with no parameters has no such optimizer, and its scale is lowered here.
template <class Ctx>
void report_overflow(Ctx& ctx) {
  if (!ctx.gradients().empty()) {
    const float infinite = std::numeric_limits<float>::infinity();
    ctx.backend().copy(ctx.gradients().data(), &infinite, sizeof(infinite));
    return;
  }
  kernel::LossScaler scaler;
  ctx.backend().copy(&scaler, ctx.loss_scaler(), sizeof(scaler));
  scaler.update(false);
  ctx.backend().copy(ctx.loss_scaler(), &scaler, sizeof(scaler));
}

}  // namespace sagebrush::detail
