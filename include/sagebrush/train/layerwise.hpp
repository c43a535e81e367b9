#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/infer/detail/stage_chain.hpp"
#include "sagebrush/infer/detail/typed_pass.hpp"
#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/train/infer_options.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush::detail {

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
    // A class that derives from a built-in model may compute anything.
    if constexpr (is_built_in_model<M> && requires { model.split(i); })
      stages.back().split = model.split(i);
    stages.back().is_built_in = is_built_in_model<M>;
  }
  return stages;
}

/// Throws if the graph has times, with which a node has no one row for all seeds.
inline void check_untimed(const Dataset& dataset) {
  if (!dataset.graph().has_times()) return;
  fail(dataset.name(), ": its graph has times, and control variates average over every neighbour, ",
       "later ones too; train without them");
}

/// Runs one stage at a time, each for just the nodes that the next one reads.
template <class Ctx, class T = typename Ctx::Scalar>
void run_stages(
    Ctx& ctx, const Dataset& dataset, std::span<const Stage<Ctx>> stages,
    std::span<const NodeId> nodes, const InferOptions& options,
    std::type_identity_t<StageSink<T>> sink, FunctionRef<void(double)> poll = [](double) {}) {
  if (nodes.empty() || stages.empty()) return;
  check_untimed(dataset);
  std::unique_ptr<StageChain<Ctx>> chain;
  together(options.ranks, [&] {
    chain = std::make_unique<StageChain<Ctx>>(ctx, dataset, stages, nodes, options);
  });
  chain->run(sink, poll);
}

/// The model's outputs for `nodes`, with every neighbour, within its context's budget.
/// `poll` takes the share of the work that is done, now and then, and may throw.
template <LayerwiseModel M, class T = typename ContextOf<M>::Scalar>
void run_layerwise(
    const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
    const InferOptions& options, std::type_identity_t<RowSink<T>> sink,
    FunctionRef<void(double)> poll = [](double) {}) {
  if constexpr (requires { model.typed(); }) {
    if (has_types(model)) {  // Each rank computes all of the rows.
      together(options.ranks, [&] {
        if (!nodes.empty()) TypedPass<M>(model, dataset, nodes, options, poll).run(sink);
      });
      return;
    }
  }
  const auto stages = stages_of(model, options.layers != 0 ? options.layers : model.depth());
  run_stages<ContextOf<M>>(
      model.context(), dataset, stages, nodes, options,
      [&](std::size_t stage, std::size_t index, const Layout& row, std::span<const T> values) {
        if (stage + 1 == stages.size()) sink(index, row, values);
      },
      poll);
}

}  // namespace sagebrush::detail
