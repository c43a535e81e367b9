#pragma once

// Collects the rows of inference in one array.

#include <algorithm>
#include <cstddef>
#include <span>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/infer/detail/stored_shape.hpp"
#include "sagebrush/io/weights.hpp"
#include "sagebrush/model/spec.hpp"

namespace sagebrush::detail {

/// Takes the outputs for `nodes[index]`, channels first. Rows come in any order.
using OutputSink = FunctionRef<void(std::size_t index, const Layout& row, std::span<const float>)>;

inline void check_row_width(std::size_t width, std::span<const float> values) {
  if (values.size() == width) return;
  fail("infer: the model gave rows of ", width, " and of ", values.size(),
       " values; give every node's output the same shape");
}

/// The shape of a row after that many layers, where 0 is all. Empty if the spec does not tell.
inline Extents output_shape(const ModelSpec& spec, std::size_t layers) {
  const bool is_all = layers == spec.layers.size() && spec.head.readout == Readout::none;
  return layers == 0 || is_all ? Extents{spec.outputs()} : Extents();
}

/// The array is charged before `run` starts, so that the pass plans with what is left. If `shape`,
/// that of one row, is empty, a pass for one node finds it. `rank` is that of the input's rows.
inline FloatArray collect_rows(Budget& budget, const Ranks& ranks, std::span<const NodeId> nodes,
                               Extents shape, std::size_t rank,
                               FunctionRef<void(std::span<const NodeId>, OutputSink)> run) {
  if (shape.empty()) {
    run(nodes.first(nodes.empty() ? 0 : 1),
        [&](std::size_t, const Layout& row, std::span<const float>) {
          shape = stored_shape(row, rank);
        });
  }
  const std::size_t width = element_count(shape);
  const std::size_t bytes = saturating_mul(nodes.size(), width * sizeof(float));
  Reservation held(budget, "the outputs in memory");
  FloatArray rows{shape};
  together(ranks, [&] {
    if (const std::size_t left = budget.limit() - budget.used(); bytes > left) {
      fail<BudgetError>("infer: the outputs of ", nodes.size(), " nodes take ", format_bytes(bytes),
                        ", but the memory budget has ", format_bytes(left),
                        " left; write them to a file, or ask for fewer nodes at a time");
    }
    held.resize(bytes);
    rows.values.resize(nodes.size() * width);
  });
  rows.shape.insert(rows.shape.begin(), nodes.size());
  run(nodes, [&](std::size_t index, const Layout&, std::span<const float> values) {
    check_row_width(width, values);
    std::copy(values.begin(), values.end(), rows.values.data() + (index * width));
  });
  return rows;
}

}  // namespace sagebrush::detail
