#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/infer/detail/hub_total.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/tape.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/train/plan/feed.hpp"

namespace sagebrush::detail {

/// Takes the output row, channels-last, of the node at `index` in the list that was asked for.
template <class T>
using RowSink = FunctionRef<void(std::size_t index, const Layout& row, std::span<const T> values)>;

/// A layer, or an encoder.
template <class Ctx>
struct Stage {
  std::function<Tensor<Ctx>(const Tensor<Ctx>&, const Block&)> apply;
  std::optional<Reduce> reduce{};  ///< See LayerwiseModel.
  bool reads_edges = true;
  bool is_built_in = false;
  std::shared_ptr<const SplitLayer<Ctx>> split{};
};

/// Runs one layer, with every neighbour, for a list of nodes, within the context's budget.
template <class Ctx>
class LayerPass {
  using T = typename Ctx::Scalar;

 public:
  LayerPass(Ctx& ctx, const Graph& graph, const Stage<Ctx>& stage, const LoaderOptions& loader,
            const StorageOptions& storage)
      : ctx_(ctx), graph_(graph), stage_(stage), loader_(loader), storage_(storage) {}

  void run(const AnySource& input, std::span<const NodeId> nodes, RowSink<T> sink) const {
    const Layout row = PlanRequest::row_layout(input, loader_.transform);
    Accelerator* const accelerator = accelerator_of(ctx_);
    std::size_t output_bytes = 0;
    const Footprint footprint(
        1, row, PlanRequest::edge_layout(loader_.edge_features), [&](const Batch& batch) {
          Tape tape(ctx_, Mode::evaluate);
          const Layout output = stage_.apply(tape.input(batch), batch.blocks.front()).layout();
          output_bytes = 2 * output.row_size() * sizeof(T);  // The sink's copies.
          return Footprint::Peaks(
              tape.bytes() + (accelerator == nullptr ? output.rows * output_bytes : 0),
              tape.host_bytes());
        });
    ctx_.trim();

    // A hub is a node whose neighbours' rows would crowd the budget. Hubs go last, in pieces.
    const std::size_t buffers = row.row_size() * 24;
    // Pieces round differently, so their size must not follow the threads.
    const std::size_t scratch = ctx_.scratch_bytes() - thread_scratch_bytes(ctx_);
    const auto room = [&](const Budget& budget) {
      const std::size_t taken =
          budget.nominal_used() + buffers + (&budget == &ctx_.device_budget() ? scratch : 0);
      return budget.limit() - std::min(budget.limit(), taken);
    };
    const std::size_t free = std::min(room(ctx_.budget()), room(ctx_.device_budget()));
    const std::size_t row_cost = input.row_bytes() +
                                 PlanRequest::transformed_bytes(input, loader_.transform) +
                                 footprint.per_input_row() + (3 * BatchSlot::bytes_per_row);
    const std::size_t most_rows = std::max<std::size_t>(2, free / 8 / row_cost);
    const Reservation held(ctx_.budget(), "the lists of nodes", nodes.size_bytes());
    std::vector<NodeId> ordinary;
    ordinary.reserve(nodes.size());
    std::vector<std::size_t> hubs;
    std::size_t least_rows = 0;
    NodeId largest = no_node;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      const std::size_t rows = stage_.reads_edges ? graph_.degree(nodes[i]) + 1 : 1;
      const bool is_hub = rows > most_rows && stage_.reduce;
      if (!is_hub && rows > least_rows) largest = nodes[i];
      least_rows = std::max(least_rows, is_hub ? most_rows : rows);
      if (is_hub) {
        hubs.push_back(i);
      } else {
        ordinary.push_back(nodes[i]);
      }
    }

    PlanRequest request{
        input,
        NeighborSampler(graph_, {.fanouts = {stage_.reads_edges ? all_neighbors : 0}}),
        ordinary,
        loader_,
        storage_,
        footprint,
        ctx_.scratch_bytes(),
        least_rows,
        accelerator,
        buffers,
        output_bytes};
    request.largest_seed = largest;
    Feed feed(ctx_.budget(), ctx_.key(), graph_, {}, request,
              Planner(ctx_.budget(), request).plan());
    std::size_t index = 0;
    auto hub = hubs.begin();
    for (const Batch& batch : feed.loader().epoch(0)) {
      Tape tape(ctx_, Mode::evaluate);
      const Tensor<Ctx> y = stage_.apply(tape.input(batch), batch.blocks.front());
      const std::vector<T> values = y.to_vector();
      const Rows<const T> rows{values.data(), y.rows(), y.layout().row_size()};
      for (std::size_t i = 0; i < rows.count; ++i, ++index) {
        for (; hub != hubs.end() && *hub == index; ++hub) ++index;
        sink(index, y.layout().with_rows(1), rows[i]);
      }
    }
    for (const std::size_t i : hubs) run_hub(feed, row, most_rows, nodes[i], i, sink);
    ctx_.trim();
  }

 private:
  /// Reduces the hub's neighbours to one row, and gives the layer that as its only neighbour.
  void run_hub(Feed& feed, const Layout& row, std::size_t piece, NodeId node, std::size_t index,
               RowSink<T> sink) const {
    std::vector<T> input(2 * row.row_size());
    std::vector<NodeId> buffer;
    reduce_rows(feed, std::span(&node, 1), {}, piece, std::span(input).first(row.row_size()));
    const EdgeRange edges = graph_.in_edges(node);
    reduce_rows(feed, graph_.sources(edges, buffer),
                slice(graph_.weights(), edges.first, edges.count), piece,
                std::span(input).last(row.row_size()));
    const std::array<EdgeId, 2> offsets = {0, 1};
    const NodeId neighbor = 1;
    Tape tape(ctx_, Mode::evaluate);
    const Tensor<Ctx> y = stage_.apply(tape.constant(row.with_rows(2), input),
                                       Block(2, {offsets, std::span(&neighbor, 1)}));
    sink(index, y.layout(), y.to_vector());
  }

  static std::span<const float> slice(std::span<const float> weights, std::size_t first,
                                      std::size_t count) {
    return weights.empty() ? weights : weights.subspan(first, count);
  }

  void reduce_rows(Feed& feed, std::span<const NodeId> nodes, std::span<const float> weights,
                   std::size_t piece, std::span<T> out) const {
    const bool is_max = stage_.reduce == Reduce::max;
    HubTotal total(stage_.reduce.value_or(Reduce::mean), out.size());
    std::vector<NodeId> all(std::min(piece, nodes.size()));
    std::iota(all.begin(), all.end(), 0);
    Feed::PlannedLoader loader(feed, NeighborSampler(graph_, {.fanouts = {0}}), {}, nodes,
                               {.batch_size = piece,
                                .shuffle = false,
                                .workers = 0,
                                .transform = loader_.transform,
                                .training = false});
    for (const Batch& batch : loader.epoch(0)) {
      const std::array<EdgeId, 2> offsets = {0, batch.nodes.size()};
      const Block block(batch.nodes.size(),
                        {offsets, std::span(all).first(batch.nodes.size()),
                         slice(weights, batch.index * piece, batch.nodes.size())});
      Tape tape(ctx_, Mode::evaluate);
      // A piece's mean, since its sum may be too large for a half.
      const auto part =
          aggregate(tape.input(batch), block, is_max ? Reduce::max : Reduce::mean).to_vector();
      total.add<T>(part, static_cast<double>(batch.nodes.size()));
    }
    total.finish(nodes.size(), out);
  }

  Ctx& ctx_;
  const Graph& graph_;
  const Stage<Ctx>& stage_;
  const LoaderOptions& loader_;
  const StorageOptions& storage_;
};

}  // namespace sagebrush::detail
