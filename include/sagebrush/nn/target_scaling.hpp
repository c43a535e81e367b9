#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {
namespace detail {

/// Whether M is Network or one of its presets, whose forward passes end with restore_targets().
template <class M>
inline constexpr bool is_built_in_model = false;

inline void check_target_count(const ChannelScaling& targets, const Layout& outputs) {
  if (outputs.channels == targets.size()) return;
  fail("restore_targets: the outputs are ", layout_text(outputs), ", but this context's model was ",
       "trained on ", targets.size(), " targets; give each model its own context");
}

/// restore_targets(), for one row on the host.
template <class T>
void restore_target_row(const ChannelScaling& targets, const Layout& layout, std::span<T> row) {
  if (targets.empty()) return;
  check_target_count(targets, layout);
  for (std::size_t k = 0; k < targets.size(); ++k)
    row[k] = (row[k] * targets.deviation()[k]) + targets.mean()[k];
}

}  // namespace detail

/// A regression model's outputs in the units of the dataset's targets.
///
/// When targets are badly scaled, fit() trains the model on standardised ones. evaluate(), infer()
/// and the built-in models undo that themselves. End a hand-written forward pass with this if you
/// also call it directly. It returns `outputs` unchanged wherever there is nothing to undo.
template <class Ctx>
Tensor<Ctx> restore_targets(const Tensor<Ctx>& outputs) {
  using T = typename Ctx::Scalar;
  Tape<Ctx>& tape = outputs.tape();
  const detail::DataRecord& record = tape.context().data_record();
  if (record.targets.empty() || !record.restores_targets) return outputs;
  detail::check_target_count(record.targets, outputs.layout());

  // A diagonal matrix of the deviations, then the means.
  const std::size_t width = outputs.channels();
  std::vector<Real<T>> values((width + 1) * width);
  for (std::size_t i = 0; i < width; ++i) {
    const float largest = std::abs(record.targets.mean()[i]) + (8 * record.targets.deviation()[i]);
    if (std::is_same_v<T, fp16> && largest > 65'504) {
      detail::fail("restore_targets: targets may reach ", largest, ", which fp16 cannot hold; ",
                   "use infer(), or load the model into a float context");
    }
    values[(i * width) + i] = record.targets.deviation()[i];
    values[(width * width) + i] = record.targets.mean()[i];
  }
  const std::span<Real<T>> copy = tape.template allocate<Real<T>>(values.size());
  tape.backend().copy(copy.data(), values.data(), copy.size_bytes());
  const Rows<const Real<T>> diagonal{copy.data(), width, width};
  const std::array<kernel::Term<T>, 1> terms = {{{outputs.values(), diagonal}}};
  const auto y = tape.allocate(outputs.layout());
  tape.backend().linear(terms, kernel::Epilogue<T>{.bias = copy.last(width)}, y);
  return tape.record(y, outputs.needs_gradient(), [&tape, outputs, diagonal](TensorView<T> dy) {
    tape.backend().linear_input_gradient(dy, diagonal, tape.gradient_of(outputs));
  });
}

}  // namespace sagebrush
