#pragma once

// Measures a model's stages and a context's memory for a PassPlan.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/infer/detail/copied_rows.hpp"
#include "sagebrush/infer/detail/layer_pass.hpp"
#include "sagebrush/infer/detail/pass_plan.hpp"
#include "sagebrush/train/infer_options.hpp"

namespace sagebrush::detail {

template <class Ctx>
inline constexpr bool has_executor =
    std::derived_from<typename Ctx::BackendType, cpu::ExecutorOwner>;

/// Streaming combines rows on the host: with the backend's own threads, or beside a device.
template <class Ctx>
inline constexpr bool backend_streams =
    has_executor<Ctx> || requires(Ctx& ctx) { ctx.backend().accelerator(); };

/// Whether the caller's choices let the features be read where they are mapped.
inline bool may_map(const StorageOptions& storage) {
  return storage.cache == Caching::automatic &&
         (storage.reader == ReadMethod::automatic || storage.reader == ReadMethod::mmap);
}

/// Whether a pass that streams must copy the features, since it cannot read them where they lie.
inline bool must_copy(const AnySource& features, const Transform& transform) {
  return transform.apply || features.memory().staging_per_row != 0;
}

/// Runs a stage on a few rows of zeros, to see its shapes and its memory.
template <class Ctx>
StageFacts measure_stage(Ctx& ctx, const Dataset& dataset, const Stage<Ctx>& stage,
                         const Layout& row) {
  ctx.trim();
  StageFacts facts{.reads_edges = stage.reads_edges, .input = row};
  const Footprint footprint(
      1, row, PlanRequest::edge_layout(dataset.edge_features()), [&](const Batch& batch) {
        if (stage.split && stage.split->project && facts.message.channels == 0) {
          Tape tape(ctx, Mode::evaluate);
          const auto projected = stage.split->project(tape.input(batch));
          facts.message = projected.messages.layout().with_rows(1);
          if (projected.own) facts.own = projected.own->layout().with_rows(1);
        }
        Tape tape(ctx, Mode::evaluate);
        facts.output = stage.apply(tape.input(batch), batch.blocks.front()).layout().with_rows(1);
        return Footprint::Peaks(tape.bytes(), tape.host_bytes());
      });
  if constexpr (has_executor<Ctx>) facts.scratch_bytes = executor_of(ctx.backend()).scratch.bytes();
  // A layer of one's own might work on its sources or its edges, whatever it declares.
  const bool sees_a_reduction =
      stage.reduce &&
      (stage.is_built_in || (!footprint.copies_input() && !dataset.edge_features()));
  facts.can_stream =
      backend_streams<Ctx> && (sees_a_reduction || stage.split || !stage.reads_edges);
  facts.must_project = stage.split && !stage.split->weigh_and_finish;
  if (stage.split && stage.split->edges.has_edge_features)
    facts.edge = PlanRequest::edge_layout(dataset.edge_features());
  // Beside the tape: the row as it is stored, twice as floats, and its projections.
  const std::size_t floats = (8 * (row.row_size() + facts.edge.row_size())) +
                             (facts.must_project ? 3 * facts.message.row_size() : 0);
  facts.bytes_per_row = footprint.per_destination() + (floats * sizeof(float)) + 256;
  return facts;
}

template <class Ctx>
std::vector<StageFacts> measure_stages(Ctx& ctx, const Dataset& dataset,
                                       std::span<const Stage<Ctx>> stages,
                                       const InferOptions& options) {
  std::vector<StageFacts> all;
  const AnySource& features = dataset.source();
  Layout row = PlanRequest::row_layout(features, options.transform);
  for (const Stage<Ctx>& stage : stages) {
    const ScopedFlag scales(ctx.data_record().reads_features, all.empty());
    const ScopedFlag restores(ctx.data_record().restores_targets, false);
    row = all.emplace_back(measure_stage(ctx, dataset, stage, row)).output;
  }
  ctx.trim();

  if (must_copy(features, options.transform))
    all.front().bytes_per_row += CopiedRows::bytes_per_row(features, options.transform);
  const Accelerator* const device = accelerator_of(ctx);
  const FeaturePlace place = options.storage.place;
  const bool is_placed =
      device != nullptr && (device->place_of(features) ||
                            (place != FeaturePlace::automatic && place != FeaturePlace::host));
  if (features.is_blank() || features.on_device() || is_placed) all.front().can_stream = false;
  return all;
}

/// The plan goes by nominal sizes, so that the number of threads does not change the rounding. It
/// leaves a margin for what the real sizes add, and gives way only if they pass that. `lists` are
/// bytes that will be taken later.
template <class Ctx>
PassPlan::Room room_for_passes(Ctx& ctx, std::span<const StageFacts> stages, std::size_t lists) {
  const Budget& budget = ctx.budget();
  const auto left = [&](std::size_t used) {
    return budget.limit() - std::min(budget.limit(), used + lists);
  };
  std::size_t scratch = has_executor<Ctx> ? ctx.scratch_bytes() : 0;
  std::size_t for_threads = std::min(scratch, thread_scratch_bytes(ctx));
  // Most of that is for gradients. On vectors, a forward pass takes as much for any number of rows.
  if (std::ranges::all_of(stages, [](const StageFacts& stage) {
        return stage.can_stream && stage.input.positions() == 1;
      })) {
    scratch = std::ranges::max(stages, {}, &StageFacts::scratch_bytes).scratch_bytes;
    for_threads = 0;
  }
  const std::size_t nominal = left(budget.nominal_used() + scratch - for_threads);
  PassPlan::Room room{std::min(nominal - std::max(nominal / 8, std::min(nominal / 3, MiB(4))),
                               left(budget.used() + scratch))};
  if (const Budget& device = ctx.device_budget(); &device != &budget)
    room.device = device.limit() - std::min(device.limit(), device.used() + ctx.scratch_bytes());
  return room;
}

/// Whether each node has a row of its own, and they are not in the nodes' order.
inline bool is_shuffled(const AnyFeatureStore& store) {
  const std::span<const NodeId> positions = StoreAccess::encoding(store).positions;
  return !positions.empty() && is_permutation(positions, store.size());
}

inline PassPlan::Features features_to_plan(const Dataset& dataset, const InferOptions& options) {
  const AnySource& features = dataset.source();
  const std::size_t copy = options.transform.apply
                               ? PlanRequest::transformed_bytes(features, options.transform)
                               : features.row_bytes();
  const std::optional<AnyFeatureStore>& edges = dataset.edge_features();
  return {.mapped = features.memory().mapped,
          .may_map = may_map(options.storage),
          .is_shuffled = features.file() != nullptr && features.row_bytes() < request_cost &&
                         is_shuffled(*features.file()),
          .copied = must_copy(features, options.transform) ? features.size() * copy : 0,
          .edge_bytes = edges ? edges->memory().mapped : 0};
}

}  // namespace sagebrush::detail
