#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/core/shape.hpp"

namespace sagebrush {

enum class Init : std::uint8_t {
  zeros,
  /// Uniform within 1 / sqrt(columns) of zero, as in PyTorch's Linear. Xavier's wider range loses
  /// five points of accuracy on Amazon Photo, whose features are not normalised.
  fan_in,
  ones,
};

/// A handle to a trainable matrix in its context's flat buffers. Copies share it.
template <class Ctx>
class Parameter {
 public:
  using Value = Real<typename Ctx::Scalar>;

  /// Initial values depend on the context's seed and on the parameters made before this one.
  Parameter(Ctx& ctx, std::size_t rows, std::size_t columns, Init init = Init::fan_in)
      : ctx_(&ctx), offset_(ctx.parameters().size()), rows_(rows), columns_(columns) {
    const std::size_t size = detail::saturating_mul(rows, columns);
    if (size == 0) {
      detail::fail("Parameter: a matrix of ", rows, " by ", columns,
                   "; give every layer at least one input and one output channel");
    }
    ctx.gradients_.grow(detail::saturating_add(offset_, size));
    ctx.parameters_.grow(offset_ + size);
    index_ = ctx.parameter_groups_.add(offset_, rows, columns);
    ctx.scratch_bytes_ = std::max(ctx.scratch_bytes_, ctx.backend().scratch_bytes(rows, columns));
    if (init == Init::zeros || ctx.parameters_.is_shared()) return;
    const RandomKey key = detail::stream(ctx.key(), detail::Stream::parameters).derive(offset_);
    const float bound = 1 / std::sqrt(static_cast<float>(columns));
    std::vector<Value> initial(size, 1);
    for (std::size_t i = 0; init == Init::fan_in && i < size; ++i)
      initial[i] = ((2 * key.uniform(i)) - 1) * bound;
    assign(initial);
  }

  /// For the library: a row of values that are saved with the model, but that get no gradient and
  /// that no optimizer changes, such as running statistics.
  static Parameter untrained(Ctx& ctx, std::size_t columns, Init init) {
    const Parameter made(ctx, 1, columns, init);
    ctx.parameter_groups_.set_untrained(made.index_);
    return made;
  }
  bool is_trained() const { return ctx_->parameter_groups_.entries()[index_].is_trained; }

  Ctx& context() const { return *ctx_; }
  std::size_t rows() const { return rows_; }
  std::size_t columns() const { return columns_; }

  /// Views of the backend's memory, valid until the context's next parameter is made.
  Rows<Value> values() const { return {ctx_->parameters().data() + use(), rows_, columns_}; }
  Rows<Value> gradient() const { return {ctx_->gradients().data() + use(), rows_, columns_}; }

  /// Copies row-major values from the host.
  void assign(std::span<const Value> from) const {
    if (from.size() != rows_ * columns_) {
      detail::fail("Parameter::assign: ", from.size(), " values for a matrix of ", rows_, " by ",
                   columns_, "; give ", rows_ * columns_);
    }
    ctx_->backend().copy(values().data, from.data(), from.size_bytes());
  }

 private:
  /// Its offset. A tape learns from this which gradients its operations can change.
  [[gnu::noinline]] std::size_t use() const {
    ctx_->parameters_used_ = std::max(ctx_->parameters_used_, offset_ + (rows_ * columns_));
    if (ctx_->tape_is_open_) ctx_->parameter_groups_.note_use(index_, ctx_->generation_);
    return offset_;
  }

  Ctx* ctx_;
  std::size_t offset_;
  std::size_t rows_;
  std::size_t columns_;
  std::size_t index_ = 0;  // Among the context's parameters.
};

/// A parameter as a saved model lists it. `shape` is PyTorch's for the same values in the same
/// order.
template <class Ctx>
struct NamedParameter {
  std::string name;
  Parameter<Ctx> parameter;
  Extents shape;
};

template <class Ctx>
using NamedParameters = std::vector<NamedParameter<Ctx>>;

/// Adds a layer's named_parameters() to its model's, each name after `prefix`.
template <class Ctx>
void append_parameters(NamedParameters<Ctx>& to, const std::string& prefix,
                       NamedParameters<Ctx> layer) {
  for (NamedParameter<Ctx>& entry : layer) {
    entry.name.insert(0, prefix);
    to.push_back(std::move(entry));
  }
}

}  // namespace sagebrush
