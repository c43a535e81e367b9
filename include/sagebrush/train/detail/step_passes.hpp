#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/batch_sums.hpp"
#include "sagebrush/dist/detail/pipeline.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/train/detail/rank_layout.hpp"
#include "sagebrush/train/detail/task_batches.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush::detail {

/// The forward and backward passes of one part of a batch, and the trials that measure them.
template <Model M>
class StepPasses {
  using Ctx = ContextOf<M>;
  using R = Real<typename Ctx::Scalar>;

 public:
  StepPasses(const M& model, const AnyTaskOn<Ctx>& task, const TaskBatches& batches,
             const RankLayout& layout)
      : model_(model), ctx_(model.context()), task_(task), batches_(batches), layout_(layout) {}

  /// The whole model, or one stage's layers. The first stages, whose layers have the most rows, get
  /// the fewest.
  Tensor<Ctx> forward(Tensor<Ctx> x, std::span<const Block> blocks,
                      [[maybe_unused]] std::size_t stage) {
    const Range range(accelerator_of(ctx_), "forward");
    const ScopedFlag restores(ctx_.data_record().restores_targets, false);
    if constexpr (LayerwiseModel<M>) {
      if (const std::size_t stages = layout_.stages(); stages > 1) {
        if (stage == 0) x = encode(model_, x);
        const std::size_t end = blocks.size() * (stage + 1) / stages;
        for (std::size_t i = blocks.size() * stage / stages; i < end; ++i)
          x = model_.apply_layer(i, x, blocks[i]);
        return x;
      }
    }
    return model_(x, blocks);
  }

  Loss<Ctx> take_gradients(const Tensor<Ctx>& output, TaskBatch batch, float share) {
    Loss<Ctx> loss = task_.loss(output, batch);
    if (share != 1) loss = loss * share;
    const Range range(accelerator_of(ctx_), "backward");
    // A rank that steps alone lets its seeds stand for the whole batch.
    const R factor = layout_.average_every() != 0 ? static_cast<R>(layout_.ranks().size()) : 1;
    output.tape().backward(loss, std::span(&factor, 1));
    return loss;
  }

  /// Every stage in turn, so that all of a pipeline's ranks agree on which parts fit.
  Footprint::Peaks measure(Batch batch) {
    batch.sums = &trials_;
    Footprint::Peaks all(std::vector<std::size_t>{});
    Layout input;
    Layout output;
    for (std::size_t stage = 0; stage < layout_.stages(); ++stage) {
      const std::size_t later = layout_.stages() - 1 - stage;
      Tape tape(ctx_);
      const std::vector<typename Ctx::Scalar> zeros(input.size());
      const Tensor<Ctx> y = forward(stage == 0 ? tape.input(batch) : tape.variable(input, zeros),
                                    batch.blocks, stage);
      output = y.layout();
      if (later == 0 && batches_.are_nodes()) {
        take_gradients(y, {batch, {}}, 1);
      } else {
        tape.backward(y, std::vector<R>(y.layout().size()));
      }
      input = later == 0 ? Layout() : y.layout();
      const std::size_t messages =
          PipelineStage<Ctx>::host_bytes(zeros.size() + input.size(), later);
      const bool has_device = accelerator_of(ctx_) != nullptr;
      for (const std::size_t peak : tape.peaks())
        all.bytes.push_back(peak + (has_device ? 0 : messages));
      all.host += tape.host_bytes() + (has_device ? messages : 0);
    }
    if (batches_.are_nodes()) return all;
    // A trial batch's rows need not make whole items, so the loss is measured apart.
    if (!loss_bytes_) loss_bytes_ = loss_bytes_per_row(output);
    for (std::size_t& peak : all.bytes) peak += output.rows * loss_bytes_->first;
    all.host += output.rows * loss_bytes_->second;
    return all;
  }

  /// What the trials have shown of the model.
  BatchSums::Needs needs() { return trials_.needs(); }

 private:
  /// What the task's loss takes for each output row, in the backend's memory and beside it.
  std::pair<std::size_t, std::size_t> loss_bytes_per_row(const Layout& row) {
    // Tensors are padded, so a single small item would overstate the cost.
    const std::size_t group = task_.seeds_per_item(Split::train);
    const std::vector<std::size_t> items(
        std::clamp<std::size_t>(256 / group, 1, batches_.batch_size()));
    const std::vector<NodeId> seeds(items.size() * group);
    const Layout layout = row.with_rows(seeds.size());
    Tape tape(ctx_);
    const Tensor<Ctx> outputs =
        tape.variable(layout, std::vector<typename Ctx::Scalar>(layout.size()));
    const std::size_t own = 2 * tape.bytes();  // The outputs and their gradient are the model's.
    const std::vector<Label> labels(seeds.size());
    take_gradients(outputs.of_nodes(seeds),
                   {{.seeds = seeds, .nodes = seeds, .labels = labels, .step_seeds = seeds}, items},
                   1);
    return {ceil_div(tape.bytes() - std::min(own, tape.bytes()), seeds.size()),
            ceil_div(tape.host_bytes(), seeds.size())};
  }

  const M& model_;
  Ctx& ctx_;
  const AnyTaskOn<Ctx>& task_;
  const TaskBatches& batches_;
  const RankLayout& layout_;
  BatchSums trials_ = BatchSums::for_trials();
  std::optional<std::pair<std::size_t, std::size_t>> loss_bytes_;
};

}  // namespace sagebrush::detail
