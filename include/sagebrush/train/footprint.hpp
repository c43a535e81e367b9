#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/function_ref.hpp"

namespace sagebrush::detail {

/// The activation memory of a step, as a function of its blocks.
///
/// Whatever the model, that is linear in each layer's rows and edges. So a few steps on tiny
/// batches of zeros give the coefficients, and no model has to declare them.
class Footprint {
 public:
  /// Runs a step, and returns the bytes that it took.
  using Step = FunctionRef<std::size_t(const Batch&)>;

  Footprint(std::size_t layers, const Layout& row, Step step) : per_row_(layers + 1) {
    try {
      measure(row, step);
    } catch (const BudgetError&) {
      // Even a tiny batch is too large. A corner of each row still shows what would be needed.
      const auto cut = [](std::size_t length) { return std::min<std::size_t>(length, 8); };
      Layout corner = row;
      corner.grid = {cut(row.grid.depth), cut(row.grid.height), cut(row.grid.width)};
      measure(corner, step);
      for (std::size_t& bytes : per_row_) bytes *= ceil_div(row.positions(), corner.positions());
    }
  }

  std::size_t per_input_row() const { return per_row_.front() + per_edge_; }

  std::size_t bytes(std::span<const Block> blocks) const {
    std::size_t total = fixed + (per_row_.front() * blocks.front().num_sources());
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      total +=
          (per_row_[i + 1] * blocks[i].num_destinations()) + (per_edge_ * blocks[i].num_edges());
    }
    return total;
  }

  /// For these rows at each layer, with an edge for each source.
  std::size_t bytes(std::span<const std::size_t> rows) const {
    std::size_t total = fixed;
    for (std::size_t i = 0; i < rows.size(); ++i) total += (per_row_[i] + per_edge_) * rows[i];
    return total;
  }

 private:
  static constexpr std::size_t fixed = KiB(16);

  void measure(const Layout& row, Step step) {
    // Tensors are padded to 16 floats. Small rows come 16 at a time; large ones get an allowance.
    const std::size_t unit = row.row_size() < 2048 ? 16 : 1;
    const std::size_t padding = unit == 1 ? 512 : 0;
    std::vector<std::size_t> rows(per_row_.size());
    for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = (rows.size() - i) * unit;

    std::size_t before = run(row, rows, 0, step);
    constexpr std::size_t edges = 16;
    per_edge_ = ceil_div(growth(before, run(row, rows, edges, step)), edges);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      rows[i] += unit;
      const std::size_t after = run(row, rows, 0, step);
      per_row_[i] = ceil_div(growth(before, after), unit) + padding;
      before = after;
    }
  }

  static std::size_t growth(std::size_t before, std::size_t after) {
    return after - std::min(before, after);
  }

  /// One step with these rows at each layer, and `edges` edges in each block.
  static std::size_t run(const Layout& row, std::span<const std::size_t> rows, std::size_t edges,
                         Step step) {
    std::vector<EdgeId> offsets(rows.front() + 1, edges);
    offsets.front() = 0;
    const std::vector<NodeId> zeros(std::max(rows.front(), edges));
    std::vector<Block> blocks;
    for (std::size_t i = 0; i + 1 < rows.size(); ++i) {
      blocks.emplace_back(rows[i], Adjacency{std::span(offsets).first(rows[i + 1] + 1),
                                             std::span(zeros).first(edges)});
    }
    const std::vector<std::byte> values(row.row_size());
    const std::vector<const std::byte*> addresses(rows.front(), values.data());
    const std::vector<Label> labels(rows.back());
    return step({.seeds = std::span(zeros).first(rows.back()),
                 .nodes = std::span(zeros).first(rows.front()),
                 .blocks = blocks,
                 .features = {addresses.data(), DType::uint8, row.with_rows(rows.front())},
                 .labels = labels});
  }

  std::vector<std::size_t> per_row_;  // The input's, then each layer's output's.
  std::size_t per_edge_ = 0;
};

}  // namespace sagebrush::detail
