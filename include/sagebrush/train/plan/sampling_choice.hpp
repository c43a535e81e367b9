#pragma once

// Moves sampling to a device once a plan is made. It uses only the memory that the plan has left
// over, so it never changes how batches are split or where the features lie.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/data/stages/device_batches.hpp"
#include "sagebrush/model/spec.hpp"
#include "sagebrush/nn/self_loops.hpp"
#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/train/model.hpp"
#include "sagebrush/train/plan/budget_divider.hpp"
#include "sagebrush/train/plan/plan_request.hpp"

namespace sagebrush::detail {

/// Empty if the host must read the blocks: it holds embeddings, histories and edge features, and a
/// model of the user's own may read anything. A batch hides at most `links`.
template <Model M>
std::optional<ResidentNeeds> resident_needs([[maybe_unused]] const M& model,
                                            [[maybe_unused]] const PlanRequest& request,
                                            [[maybe_unused]] std::size_t links) {
  if constexpr (is_built_in_model<M> && requires { model.spec(); }) {
    const ModelSpec& spec = model.spec();
    if (request.accelerator == nullptr || keeps_history(model) || spec.has_types() ||
        spec.input(InputKind::embedding) != nullptr || request.loader.edge_features)
      return std::nullopt;
    ResidentNeeds needs{.copies_input = request.footprint.copies_input(), .links = links};
    for (std::size_t i = 0; i < model.depth(); ++i) {
      // The other architectures reverse their own blocks, which have self-loops.
      const bool reverses = spec.layers[i].arch == Arch::sage && (i != 0 || has_encoder(model));
      needs.reversals.push_back(reverses ? model.neighbor_reduce(i) : std::nullopt);
    }
    if constexpr (requires { model.graph_degrees(); }) {
      if (auto* const degrees = model.graph_degrees()) {
        needs.degrees = std::as_bytes(degrees->attached().value_or(Degrees()).by_node());
        needs.degrees_owner = degrees->lend();
      }
    }
    return needs;
  } else {
    return std::nullopt;
  }
}

/// Whether a layer's backward pass reverses a block that the sampler has not.
inline bool reverses_blocks(const ResidentNeeds& needs, std::size_t layer) {
  return !needs.reversals[layer] && (layer != 0 || needs.copies_input);
}

/// Whether batches that are padded to their largest size would waste too much. A small batch may
/// waste most of its rows, since sending it through the host would still take longer.
inline bool is_mostly_padding(const PlanRequest& request, const MemoryPlan& plan,
                              std::size_t padded_bytes) {
  if (padded_bytes <= MiB(64)) return false;
  const Schedule schedule = request.trial_schedule(RandomKey(), plan.part_size, true);
  Sample sample;
  std::vector<NodeId> seeds;
  return !sample_within(request.sampler, schedule.part(0, seeds).request(), sample_limits(plan),
                        sample) ||
         padded_bytes > 2 * request.footprint.bytes(sample.blocks());
}

/// Changes the plan to one whose batches stay on the device, if they can.
inline bool keep_blocks_on_device(const PlanRequest& request, const DeviceSampler& sampler,
                                  MemoryPlan& plan) {
  // Unified memory is prefetched by the host, which must know the rows for that.
  if (!request.resident || request.seeds.empty() || plan.place == FeaturePlace::unified)
    return false;
  MemoryPlan padded = plan;
  padded.part_size = std::min(plan.part_size, request.seeds.size());
  // The choice assumes two workers, so that their number decides nothing. For nodes, they only
  // queue kernels.
  constexpr std::size_t workers = 2;
  padded.workers = std::min(plan.workers, workers);
  ResidentNeeds needs = *request.resident;
  needs.seeds = request.seeds_in_part(plan.part_size);
  const DeviceSampler::Padded batch = sampler.padded(needs);
  // The loss of links sorts both ends of its pairs, as a layer does its edges.
  BatchSize reversed{.edges = request.items ? 2 * needs.seeds : 0};
  for (std::size_t i = 0; i < batch.edges.size(); ++i) {
    const std::size_t with_loops = batch.edges[i] + batch.rows[i + 1];
    if (with_loops >= no_node) return false;
    if (reverses_blocks(needs, i)) reversed.edges = std::max(reversed.edges, with_loops);
  }
  const std::size_t activations = request.footprint.bytes(batch.rows, batch.edges);
  padded.part_rows = batch.rows.front();
  padded.device.activations = Arena::footprint(activations);
  padded.device.batches = ((workers + 1) * batch.slot_bytes) +
                          (request.features.size() * sizeof(Label)) + needs.degrees.size() +
                          request.accelerator->backward_bytes(reversed);
  padded.device.keeps_blocks = true;
  if (excess(padded) != 0 || is_mostly_padding(request, plan, activations)) return false;
  // For items, they also draw negatives and sort hidden links. More may take half of the spare
  // room.
  MemoryPlan doubled = padded;
  while (request.items && padded.workers < plan.workers) {
    doubled.device.batches += 2 * batch.slot_bytes;
    if (excess(doubled) != 0) break;
    padded.device.batches += batch.slot_bytes;
    ++padded.workers;
  }
  padded.part_size = plan.part_size;
  plan = padded;
  return true;
}

/// The sampler on the device that is to stand in for `neighbors`, if there is one and it fits.
/// Features that are not in a table need the host to know their rows, and the memory for a cache.
[[gnu::noinline]] inline std::optional<AnySampler> plan_device_sampling(Budget& host,
                                                                        const PlanRequest& request,
                                                                        const AnySampler& neighbors,
                                                                        bool may_move,
                                                                        MemoryPlan& plan) {
  plan.device.samples = neighbors.device_sampler() != nullptr;
  if (request.accelerator == nullptr || !is_table(plan.place) || !neighbors.is_uniform())
    return std::nullopt;
  const std::optional<Expansion> draws = neighbors.expansion(1);
  if (!draws || draws->graph.num_nodes() > request.features.size()) return std::nullopt;
  if (plan.device.samples) {
    keep_blocks_on_device(request, *neighbors.device_sampler(), plan);
    return std::nullopt;
  }
  if (!may_move) return std::nullopt;

  // The graph stays through evaluation, which should keep most of its room.
  const std::size_t graph = request.accelerator->graph_bytes(draws->graph);
  if (graph > (plan.device.budget - plan.device.fixed - plan.device.features) / 4)
    return std::nullopt;
  AnySampler sampler = request.accelerator->sampler(*draws);
  MemoryPlan moved = plan;
  moved.device.fixed += graph;
  moved.device.samples = true;
  if (!keep_blocks_on_device(request, *sampler.device_sampler(), moved)) {
    moved.device.batches +=
        (plan.workers + 1) *
        request.bytes_to_draw(sampler, plan.part_size, plan.part_rows, sample_limits(plan).edges);
  }
  if (excess(moved) != 0) return std::nullopt;
  sampler.device_sampler()->load(host);
  plan = moved;
  return sampler;
}

}  // namespace sagebrush::detail
