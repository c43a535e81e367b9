#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/train/layer_pass.hpp"
#include "sagebrush/train/model.hpp"
#include "sagebrush/train/stored_shape.hpp"

namespace sagebrush {

struct InferOptions {
  std::size_t layers = 0;         ///< How many to run. Fewer than all give embeddings. 0: all.
  std::size_t batch_size = 1024;  ///< The most nodes at a time; the budget may allow fewer.
  Transform transform{};
  StorageOptions storage{};
};

namespace detail {

/// The nodes within some hops of the targets, as one byte for each node of the graph.
class Reach {
 public:
  Reach(Budget& budget, const Graph& graph, std::size_t nodes, std::span<const NodeId> targets,
        std::size_t hops)
      : held_(budget, "the nodes' distances", nodes), distance_(nodes, far) {
    if (hops >= far) fail("inference: a model of ", hops + 1, " layers; give it at most ", far);
    for (const NodeId node : targets) {
      if (node >= nodes)
        fail("inference: there is no node ", id_text(node), " among the dataset's ", nodes,
             "; ids count from 0");
      distance_[node] = 0;
    }
    std::vector<NodeId> buffer;
    for (std::size_t hop = 0; hop < hops; ++hop) {
      for (NodeId node = 0; node < nodes; ++node) {
        if (distance_[node] != hop) continue;
        for (const NodeId u : graph.neighbors(node, buffer)) {
          if (distance_[u] == far) distance_[u] = static_cast<std::uint8_t>(hop + 1);
        }
      }
    }
  }

  /// Up to `most` of those within `hops`, ascending, from node `from` on.
  std::vector<NodeId> within(std::size_t hops, std::size_t from, std::size_t most) const {
    std::vector<NodeId> nodes;
    nodes.reserve(most);
    for (; from < distance_.size() && nodes.size() < most; ++from) {
      if (distance_[from] <= hops) nodes.push_back(static_cast<NodeId>(from));
    }
    return nodes;
  }

 private:
  static constexpr std::uint8_t far = 255;

  Reservation held_;
  std::vector<std::uint8_t> distance_;
};

/// A model's encoder, if it has one, and its first `layers` layers.
template <LayerwiseModel M>
std::vector<Stage<ContextOf<M>>> stages_of(const M& model, std::size_t layers) {
  if (layers > model.depth())
    fail("inference: ", layers, " layers of a model of ", model.depth(), "; ask for fewer");
  std::vector<Stage<ContextOf<M>>> stages;
  if (has_encoder(model)) {
    stages.push_back(
        {.apply = [&model](const TensorOf<M>& x, const Block&) { return encode(model, x); },
         .reads_edges = false});
  }
  for (std::size_t i = 0; i < layers; ++i) {
    stages.push_back({[&model, i](const TensorOf<M>& x, const Block& block) {
                        return model.apply_layer(i, x, block);
                      },
                      model.neighbor_reduce(i)});
  }
  return stages;
}

/// Takes a stage's output row. `id` is its node; but for the last stage, its place in the list.
template <class T>
using StageSink = FunctionRef<void(std::size_t stage, std::size_t id, const Layout& row,
                                   std::span<const T> values)>;

/// Runs stages one after another, each on the rows that the last one kept.
template <class Ctx, class T = typename Ctx::Scalar>
class StageChain {
 public:
  StageChain(Ctx& ctx, Graph graph, AnyFeatureStore features,
             std::optional<AnyFeatureStore> edge_features, const InferOptions& options)
      : ctx_(&ctx),
        graph_(std::move(graph)),
        rows_(std::move(features)),
        loader_{.batch_size = options.batch_size,
                .shuffle = false,
                .workers = 2,
                .transform = options.transform,
                .training = false,
                .edge_features = std::move(edge_features)},
        storage_(options.storage),
        stint_(std::max<std::size_t>(
            (ctx.budget().limit() - std::min(ctx.budget().limit(), ctx.budget().nominal_used())) /
                640,
            1)) {}

  /// The features, or the last rows that were kept.
  const AnyFeatureStore& rows() const { return rows_; }

  /// Keeps the stage's outputs for the nodes within `hops`, in a sparse scratch file with a place
  /// for every node. `sink` sees each, with its node.
  void keep(const Stage<Ctx>& stage, const Reach& reach, std::size_t hops, RowSink<T> sink) {
    const ScopedFlag scales(ctx_->data_record().reads_features, reads_features_);
    const ScopedFlag restores(ctx_->data_record().restores_targets, false);
    const LayerPass<Ctx> pass(*ctx_, graph_, stage, loader_, storage_);
    const std::size_t stint = std::min(stint_, rows_.size());
    const Reservation held(ctx_->budget(), "the lists of nodes", stint * sizeof(NodeId));
    File output = scratch_file(storage_.scratch);
    RowFormat format{.dtype = dtype_of<T>, .rows = rows_.size()};
    std::vector<T> stored;
    for (std::vector<NodeId> nodes = reach.within(hops, 0, stint); !nodes.empty();
         nodes = reach.within(hops, std::size_t{nodes.back()} + 1, stint)) {
      pass.run(rows_, nodes, [&](std::size_t index, const Layout& row, std::span<const T> values) {
        if (format.row_shape.empty()) format.row_shape = stored_shape(row, 4);
        to_channels_first(row, values, stored);
        output.write(nodes[index] * values.size_bytes(), std::as_bytes(std::span(stored)));
        sink(nodes[index], row, values);
      });
    }
    if (::ftruncate(output.descriptor(), static_cast<off_t>(format.bytes())) != 0)
      fail_io(output.path(), "extend it");
    rows_ = StoreAccess::open(std::move(output), std::move(format));
    reads_features_ = false;
    loader_.transform = {};
    storage_.place = FeaturePlace::automatic;  // A place is named for the features.
  }

  /// Gives `sink` the stage's output for each of `nodes`, with its place among them.
  void emit(const Stage<Ctx>& stage, std::span<const NodeId> nodes, RowSink<T> sink) const {
    const ScopedFlag scales(ctx_->data_record().reads_features, reads_features_);
    const ScopedFlag restores(ctx_->data_record().restores_targets, false);
    const LayerPass<Ctx> pass(*ctx_, graph_, stage, loader_, storage_);
    for (std::size_t first = 0; first < nodes.size(); first += stint_) {
      pass.run(rows_, nodes.subspan(first, std::min(stint_, nodes.size() - first)),
               [&](std::size_t index, const Layout& row, std::span<const T> values) {
                 sink(first + index, row, values);
               });
    }
  }

 private:
  Ctx* ctx_;
  Graph graph_;
  AnyFeatureStore rows_;
  LoaderOptions loader_;
  StorageOptions storage_;
  bool reads_features_ = true;
  std::size_t stint_;  ///< Nodes at a time, whose three lists take a fiftieth of the free budget.
};

/// Runs one stage at a time, each for just the nodes that the next one reads.
template <class Ctx, class T = typename Ctx::Scalar>
void run_stages(Ctx& ctx, const Dataset& dataset, std::span<const Stage<Ctx>> stages,
                std::span<const NodeId> nodes, const InferOptions& options,
                std::type_identity_t<StageSink<T>> sink) {
  if (nodes.empty() || stages.empty()) return;
  const std::size_t last = stages.size() - 1;
  const Reach reach(ctx.budget(), dataset.graph(), dataset.features().size(), nodes, last);
  StageChain<Ctx> chain(ctx, dataset.graph(), dataset.features(), dataset.edge_features(), options);
  std::size_t stage = 0;
  const auto pass_on = [&](std::size_t id, const Layout& row, std::span<const T> values) {
    sink(stage, id, row, values);
  };
  for (; stage < last; ++stage) chain.keep(stages[stage], reach, last - stage, pass_on);
  chain.emit(stages[last], nodes, pass_on);
}

/// The model's outputs for `nodes`, with every neighbour, within its context's budget.
/// `on_row` is called for each row of each layer.
template <LayerwiseModel M, class T = typename ContextOf<M>::Scalar>
void run_layerwise(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                   const InferOptions& options, std::type_identity_t<RowSink<T>> sink,
                   const std::function<void()>& on_row = {}) {
  const auto stages = stages_of(model, options.layers != 0 ? options.layers : model.depth());
  run_stages<ContextOf<M>>(
      model.context(), dataset, stages, nodes, options,
      [&](std::size_t stage, std::size_t index, const Layout& row, std::span<const T> values) {
        if (on_row) on_row();
        if (stage + 1 == stages.size()) sink(index, row, values);
      });
}

}  // namespace detail
}  // namespace sagebrush
