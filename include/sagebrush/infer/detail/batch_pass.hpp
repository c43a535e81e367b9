#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/batch_rounds.hpp"
#include "sagebrush/infer/detail/stage_chain.hpp"
#include "sagebrush/nn/tape.hpp"
#include "sagebrush/train/evaluate_options.hpp"
#include "sagebrush/train/model.hpp"
#include "sagebrush/train/plan/feed.hpp"

namespace sagebrush::detail {

inline void check_reads_out(const Dataset& dataset, bool has_readout) {
  if (dataset.num_graphs() == 0 || has_readout) return;
  fail(dataset.name(), ": it is a set of graphs, but the model has no readout; end it with ",
       "readout(x, blocks.back()), or make a Network with spec_for()");
}

/// Runs a whole model, without training it, on one batch of seeds after another.
template <Model M>
class BatchPass {
  using T = typename ContextOf<M>::Scalar;

 public:
  /// `usual_batch` is the batch size unless the options have one. Unless `layers` is 0, only so
  /// many of a LayerwiseModel's run.
  BatchPass(const M& model, const Dataset& dataset, const AnySampler& sampler,
            std::span<const NodeId> seeds, const EvaluateOptions& options, std::size_t usual_batch,
            std::size_t layers = 0)
      : layers_(layers),
        request_{dataset.source(),
                 sampler,
                 seeds,
                 {.batch_size = options.batch_size != 0 ? options.batch_size : usual_batch,
                  .shuffle = false,
                  .transform = options.transform,
                  .training = false,
                  .edge_features = dataset.edge_features()},
                 options.storage,
                 measure(model, dataset, sampler.layers(), options.transform)},
        model_(model),
        dataset_(dataset) {
    auto& ctx = model.context();
    ctx.trim();
    request_.later_bytes = ctx.scratch_bytes();
    request_.accelerator = accelerator_of(ctx);
    request_.output_bytes = output_bytes_;
  }

  PlanRequest& request() { return request_; }

  /// Gives `sink` the output for each of the request's seeds, by its place among them.
  void run(const MemoryPlan& plan, RowSink<T> sink) const {
    auto& ctx = model_.context();
    Feed feed(ctx.budget(), ctx.key(), dataset_.graph(), dataset_.labels(), request_, plan);
    const auto score = [&](const Batch& batch) {
      if (batch.seeds.empty()) return;
      Tape tape(ctx, Mode::evaluate);
      const auto outputs = forward(model_, tape.input(batch), batch.blocks);
      if (outputs.rows() != batch.seeds.size()) {
        fail("evaluate: ", outputs.rows(), " rows of outputs for ", batch.seeds.size(), " ",
             items_of(dataset_).word(),
             "s; give the model one layer for each of the batch's blocks");
      }
      if (!batch.piece.is_last()) return;
      const std::vector<T> values = outputs.to_vector();
      const Rows<const T> rows{values.data(), outputs.rows(), outputs.layout().row_size()};
      const std::size_t first = (batch.index * request_.loader.batch_size) + batch.first_seed;
      for (std::size_t i = 0; i < rows.count; ++i)
        sink(first + i, outputs.layout().with_rows(1), rows[i]);
    };
    BatchSums sums;
    run_in_rounds(feed.loader(), {}, sums, score, [](std::size_t) { return true; });
    ctx.trim();
  }

 private:
  TensorOf<M> forward(const M& model, TensorOf<M> x, std::span<const Block> blocks) const {
    if constexpr (LayerwiseModel<M>) {
      if (layers_ != 0) {
        x = encode(model, x);
        for (std::size_t i = 0; i < layers_; ++i) x = model.apply_layer(i, x, blocks[i]);
        return x;
      }
    }
    return scaled_outputs(model, x, blocks);
  }

  Footprint measure(const M& model, const Dataset& dataset, std::size_t blocks,
                    const Transform& transform) {
    auto& ctx = model.context();
    BatchSums trials = BatchSums::for_trials();
    Footprint footprint(
        dataset.source(), blocks, PlanRequest::row_layout(dataset.source(), transform),
        PlanRequest::edge_layout(dataset.edge_features()), [&](Batch batch) {
          batch.sums = &trials;
          Tape tape(ctx, Mode::evaluate);
          const Layout output = forward(model, tape.input(batch), batch.blocks).layout();
          output_bytes_ = output.row_size() * sizeof(T);  // The copy that the sink reads.
          const bool is_on_host = accelerator_of(ctx) == nullptr;
          return Footprint::Peaks(tape.bytes() + (is_on_host ? output.rows * output_bytes_ : 0),
                                  tape.host_bytes());
        });
    check_reads_out(dataset, trials.needs().readout);
    return footprint;
  }

  std::size_t layers_;
  std::size_t output_bytes_ = 0;
  PlanRequest request_;
  const M& model_;
  const Dataset& dataset_;
};

}  // namespace sagebrush::detail
