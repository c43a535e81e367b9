#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/detail/typed_batch.hpp"
#include "sagebrush/data/detail/typed_rows.hpp"

namespace sagebrush::detail {

/// The activation memory of a step on a batch with types. It is linear in each type's rows at each
/// layer, and is measured as a Footprint is.
class TypedCosts {
 public:
  /// What an edge takes when it is listed by its source, for the backward pass.
  static constexpr std::size_t per_edge = sizeof(NodeId) + sizeof(float);

  /// Runs a step, and returns the bytes that it took in the backend's memory and beside it.
  using Step = FunctionRef<std::pair<std::size_t, std::size_t>(const Batch&)>;

  TypedCosts(TypedRows source, std::size_t layers, Step step) : source_(std::move(source)) {
    const std::size_t types = source_.sources().size();
    Counts least;
    for (std::size_t i = 0; i <= layers; ++i) least.emplace_back(types, layers + 1 - i);
    const auto base = run(least, step);
    // Each of a relation's tensors is padded.
    fixed = base.first + (8 * Arena::alignment * layers * source_.types().relations().size());
    per_row.assign(layers + 1, std::vector<std::size_t>(types));
    for (std::size_t type = 0; type < types; ++type) {
      const bool is_small = source_.sources()[type].row_size() < 2048;
      const std::size_t unit = is_small ? Arena::alignment / size_of(DType::float16) : 1;
      const auto growth = [&](std::size_t from, std::size_t to) {
        return ceil_div(to - std::min(from, to), unit);
      };
      Counts counts = least;
      auto before = base;
      for (std::size_t i = 0; i <= layers; ++i) {
        counts[i][type] += unit;
        const auto after = run(counts, step);
        per_row[i][type] =
            growth(before.first, after.first) + (is_small ? 0 : 8 * Arena::alignment);
        before = after;
      }
      host_per_row = std::max(host_per_row, growth(base.second, before.second));
    }
  }

  /// All but `fixed`. The blocks must know their nodes.
  std::size_t bytes(std::span<const Block> blocks) const {
    std::size_t total = 0;
    const auto add = [&](std::size_t level, std::span<const NodeId> nodes) {
      const std::vector<std::size_t> counts = count_by_type(source_.types(), nodes);
      total = std::inner_product(counts.begin(), counts.end(), per_row[level].begin(), total);
    };
    add(0, blocks.front().nodes());
    for (std::size_t i = 0; i < blocks.size(); ++i) {
      add(i + 1, blocks[i].nodes().first(blocks[i].num_destinations()));
      total += blocks[i].num_edges() * per_edge;
    }
    return total;
  }

  std::size_t fixed = 0;
  std::size_t host_per_row = 0;
  /// For the input and each layer's output, and then for each type.
  std::vector<std::vector<std::size_t>> per_row;

 private:
  using Counts = std::vector<std::vector<std::size_t>>;

  /// One step on rows of zeros, with one edge of each relation in each layer.
  std::pair<std::size_t, std::size_t> run(const Counts& counts, Step step) const {
    const GraphTypes& types = source_.types();
    const auto total = [&](std::size_t level) {
      return std::accumulate(counts[level].begin(), counts[level].end(), std::size_t{0});
    };
    std::size_t widest = 0;
    for (const AnySource& rows : source_.sources()) widest = std::max(widest, rows.row_size());
    const std::vector<std::byte> values(widest);
    const std::vector<const std::byte*> addresses(total(0), values.data());
    const std::vector<NodeId> zeros(total(0));
    // A tape reverses each list of edges once, so no two relations may share one.
    std::deque<std::vector<EdgeId>> offsets;
    std::deque<NodeId> sources;
    const auto one_edge = [&](std::size_t rows) {
      offsets.emplace_back(rows + 1, EdgeId{1}).front() = 0;
      return Adjacency{offsets.back(), {&sources.emplace_back(), 1}};
    };

    TypedBatch typed;
    typed.types = &types;
    std::vector<std::vector<NodeId>> nodes(counts[0].size());
    for (std::size_t type = 0; type < nodes.size(); ++type) {
      nodes[type].assign(counts[0][type], types.first(type));
      typed.nodes.emplace_back(nodes[type]);
      const AnySource& rows = source_.sources()[type];
      typed.features.push_back(
          {addresses.data(), DType::uint8,
           Layout::of(rows.is_blank() ? 0 : counts[0][type], rows.row_shape())});
    }
    std::vector<Block> blocks;
    for (std::size_t level = 1; level < counts.size(); ++level) {
      TypedBlock& block = typed.blocks.emplace_back(TypedBlock{counts[level], {}});
      for (const Relation& relation : types.relations())
        block.edges.push_back(one_edge(counts[level][relation.to]));
      blocks.emplace_back(total(level - 1), one_edge(total(level)), BlockDetails{.typed = &typed});
    }
    const std::span<const NodeId> seeds = std::span(zeros).first(total(counts.size() - 1));
    std::vector<EdgeId> each(seeds.size() + 1);
    std::iota(each.begin(), each.end(), EdgeId{0});
    if (nodes.size() > 1) typed.seed_order = {each, seeds};
    const std::vector<Label> labels(seeds.size());
    return step({.seeds = seeds,
                 .nodes = zeros,
                 .blocks = blocks,
                 .features = no_plain_rows,
                 .labels = labels});
  }

  TypedRows source_;
};

}  // namespace sagebrush::detail
