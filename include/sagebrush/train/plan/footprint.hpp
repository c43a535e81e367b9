#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/train/plan/typed_costs.hpp"

namespace sagebrush::detail {

/// The activation memory of a step, as a function of its blocks.
///
/// Whatever the model, each of a tape's peaks is linear in each layer's rows and edges. So a few
/// steps on tiny batches of zeros give the coefficients, and no model has to declare them.
class Footprint {
 public:
  /// Tape::peaks(). Tape::bytes() will do for a tape that evaluates, since that has only one.
  struct Peaks {
    Peaks(std::size_t only, std::size_t on_host = 0) : bytes(1, only), host(on_host) {}
    Peaks(std::vector<std::size_t> all, std::size_t on_host = 0)
        : bytes(std::move(all)), host(on_host) {}
    std::vector<std::size_t> bytes;
    std::size_t host;  ///< Tape::host_bytes().
  };

  /// Runs a step, and returns the bytes that it took.
  using Step = FunctionRef<Peaks(const Batch&)>;

  /// `edge_row` is that of the edge features; with none, it has no channels.
  Footprint(std::size_t layers, const Layout& row, const Layout& edge_row, Step step)
      : layers_(layers), row_size_(row.row_size()), edge_row_(edge_row) {
    try {
      measure(row, step);
    } catch (const BudgetError& refusal) {
      // Even a tiny batch is too large. A corner of each row still shows what would be needed.
      const auto cut = [](std::size_t length) { return std::min<std::size_t>(length, 8); };
      Layout corner = row;
      corner.grid = {cut(row.grid.depth), cut(row.grid.height), cut(row.grid.width)};
      try {
        measure(corner, step);
      } catch (const Error&) {
        throw BudgetError(refusal);  // Such as a model that takes rows of one shape only.
      }
      for (std::size_t i = 0; i < costs_.size(); ++i) {
        if (i % width() <= layers_) costs_[i] *= ceil_div(row.positions(), corner.positions());
      }
    }
  }

  /// The same for rows that come from `source`, which may have node types.
  Footprint(const AnySource& source, std::size_t layers, const Layout& row, const Layout& edge_row,
            Step step)
      : Footprint(source.typed() != nullptr ? Footprint(*source.typed(), layers, step)
                                            : Footprint(layers, row, edge_row, step)) {}

  std::size_t per_input_row() const {
    return largest([&](std::size_t i) { return i == 0 || i == layers_ + 1 ? 1U : 0U; });
  }

  /// For one layer, whose destinations each have one edge, from a source of their own.
  std::size_t per_destination() const {
    return largest([](std::size_t i) { return i == 0 ? 2U : 1U; });
  }

  /// Whether the model works on every input row, as dropout on them does, before it aggregates.
  bool copies_input() const {
    return largest([](std::size_t i) { return i == 0 ? 1U : 0U; }) >= row_size_;
  }

  std::size_t bytes(std::span<const Block> blocks) const {
    if (typed_) return fixed_ + typed_->bytes(blocks);
    return fixed_ + largest([&](std::size_t i) {
             if (i > layers_) return blocks[i - layers_ - 1].num_edges();
             return i == 0 ? blocks[0].num_sources() : blocks[i - 1].num_destinations();
           });
  }

  /// The bytes for these rows at each layer, with an edge for each source.
  std::size_t bytes(std::span<const std::size_t> rows) const {
    return fixed_ + largest([&](std::size_t i) { return rows[i % (layers_ + 1)]; });
  }

  /// The bytes for these rows at each layer, and these edges in each block.
  std::size_t bytes(std::span<const std::size_t> rows, std::span<const std::size_t> edges) const {
    return fixed_ +
           largest([&](std::size_t i) { return i > layers_ ? edges[i - layers_ - 1] : rows[i]; });
  }

  /// What a step on a device takes from the host's budget, with at most these rows in any layer and
  /// these edges in all.
  std::size_t host_bytes(std::size_t rows, std::size_t edges) const {
    if (host_per_row_ + host_per_edge_ == 0) return 0;
    return Arena::footprint(fixed_ + (rows * host_per_row_) + (edges * host_per_edge_));
  }

 private:
  /// Where only a number of rows is known, each counts as one of the costliest type.
  [[gnu::cold]] Footprint(const TypedRows& source, std::size_t layers, Step step)
      : layers_(layers), row_size_(1), costs_(width(), TypedCosts::per_edge) {
    typed_ = std::make_shared<const TypedCosts>(source, layers, [&](const Batch& batch) {
      const Peaks peaks = step(batch);
      return std::pair(std::ranges::max(peaks.bytes), peaks.host);
    });
    fixed_ += typed_->fixed;
    host_per_row_ = typed_->host_per_row;
    for (std::size_t i = 0; i <= layers; ++i) costs_[i] = std::ranges::max(typed_->per_row[i]);
  }

  /// A batch's counts are the input's rows, each layer's output's, and then each block's edges.
  std::size_t width() const { return (2 * layers_) + 1; }

  std::size_t largest(FunctionRef<std::size_t(std::size_t)> count) const {
    std::size_t most = 0;
    for (std::size_t first = 0; first < costs_.size(); first += width()) {
      std::size_t total = 0;
      for (std::size_t i = 0; i < width(); ++i) total += costs_[first + i] * count(i);
      most = std::max(most, total);
    }
    return most;
  }

  void measure(const Layout& row, Step step) {
    // An arena pads each tensor. Small rows are added in numbers that need no padding, even as
    // halves. Large rows are added singly, and each gets an allowance for eight padded tensors.
    constexpr std::size_t many = Arena::alignment / size_of(DType::float16);
    constexpr std::size_t padding = 8 * Arena::alignment;

    // No block is square, since layers take shortcuts on those.
    std::vector<std::size_t> counts(width());
    for (std::size_t i = 0; i <= layers_; ++i) counts[i] = layers_ + 1 - i;

    Peaks before = run(row, counts, step);
    costs_.assign(before.bytes.size() * width(), 0);
    host_per_row_ = host_per_edge_ = 0;
    for (std::size_t i = 0; i < width(); ++i) {
      const std::size_t unit = (i > layers_ ? edge_row_ : row).row_size() < 2048 ? many : 1;
      counts[i] += unit;
      const Peaks after = run(row, counts, step);
      if (after.bytes.size() != before.bytes.size()) {
        fail("the model's checkpoints depend on the size of its batch, so its memory cannot be ",
             "planned; let it run the same operations on every batch");
      }
      for (std::size_t peak = 0; peak < after.bytes.size(); ++peak) {
        const std::size_t growth =
            after.bytes[peak] - std::min(before.bytes[peak], after.bytes[peak]);
        costs_[(peak * width()) + i] = ceil_div(growth, unit) + (unit == 1 ? padding : 0);
      }
      const std::size_t host = ceil_div(after.host - std::min(before.host, after.host), unit);
      if (i <= layers_) {
        host_per_row_ += host;
      } else {
        host_per_edge_ = std::max(host_per_edge_, host);
      }
      before = after;
    }
  }

  /// One step with these counts.
  Peaks run(const Layout& row, std::span<const std::size_t> counts, Step step) const {
    const std::span<const std::size_t> rows = counts.first(layers_ + 1);
    const std::vector<NodeId> zeros(*std::max_element(counts.begin(), counts.end()));
    const std::vector<std::byte> values(std::max(row.row_size(), edge_row_.row_size()));
    const std::vector<const std::byte*> addresses(zeros.size(), values.data());
    std::vector<EdgeId> room(layers_ * rows.front());
    std::vector<Block> blocks;
    for (std::size_t i = 0; i < layers_; ++i) {
      const std::size_t edges = counts[layers_ + 1 + i];
      const std::span<EdgeId> offsets = std::span(room).subspan(i * rows.front(), rows[i + 1] + 1);
      std::fill(offsets.begin() + 1, offsets.end(), edges);
      const StoredRows edge_rows{addresses.data(), DType::uint8,
                                 edge_row_.with_rows(edge_row_.channels == 0 ? 0 : edges)};
      blocks.emplace_back(rows[i], Adjacency{offsets, std::span(zeros).first(edges)},
                          BlockDetails{.edge_features = edge_rows});
    }
    const std::vector<Label> labels(rows.back());
    return step({.seeds = std::span(zeros).first(rows.back()),
                 .nodes = std::span(zeros).first(rows.front()),
                 .blocks = blocks,
                 .features = {addresses.data(), DType::uint8, row.with_rows(rows.front())},
                 .labels = labels});
  }

  std::size_t layers_;
  std::size_t row_size_;
  Layout edge_row_;
  std::vector<std::size_t> costs_;  // For each peak, the bytes for one more of each count.
  std::size_t host_per_row_ = 0;
  std::size_t host_per_edge_ = 0;
  std::size_t fixed_ = KiB(16);
  std::shared_ptr<const TypedCosts> typed_;
};

}  // namespace sagebrush::detail
