#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <vector>

#include "sagebrush/sample/detail/seed_bound.hpp"
#include "sagebrush/train/plan/plan_request.hpp"

namespace sagebrush::detail {

/// What one part of a batch takes.
struct PartNeed {
  std::size_t rows = 0;
  std::size_t activations = 0;
  std::size_t edges = 0;
  std::size_t candidates = 0;  ///< See SampleLimits.
  std::size_t lists = 0;       ///< A sampler's own, which may follow the batch and not the part.
  std::size_t rare_lists = 0;  ///< What those may grow by in a batch that no trial met.
  std::size_t seeds = 0;

  bool covers(const PartNeed& other) const {
    return rows >= other.rows && activations >= other.activations && edges >= other.edges;
  }

  PartNeed at_least(const PartNeed& other) const {
    return {std::max(rows, other.rows),
            std::max(activations, other.activations),
            std::max(edges, other.edges),
            std::max(candidates, other.candidates),
            std::max(lists, other.lists),
            std::max(rare_lists, other.rare_lists),
            seeds};
  }

  PartNeed scaled(std::size_t percent) const {
    PartNeed need = *this;
    for (std::size_t* const size : {&need.rows, &need.activations, &need.edges, &need.candidates})
      *size = ceil_div(*size * percent, 100);
    return need;
  }

  /// The host memory of one sample, under a budget of `limit`.
  std::size_t sample_bytes(const PlanRequest& request, std::size_t limit) const {
    const TypedRows* const typed = request.features.typed();
    return BatchSlot::bytes_for(rows, edges) +
           (typed != nullptr ? TypedSplit::bytes_for(*typed, request.sampler.layers(), rows, edges)
                             : 0) +
           (edges * EdgeSource(request.loader.edge_features, limit).bytes_per_edge()) +
           SamplerScratch::candidate_bytes(candidates, rows, request.features.size()) +
           request.sampler.working_bytes(rows, edges) + lists + rare_lists + request.slot_bytes;
  }

  /// What a part of one seed takes, if its sample stays within `bound`.
  static PartNeed of_seed(const PlanRequest& request, const Expansion& expansion,
                          const SeedBound& bound) {
    const std::vector<std::size_t> rows(bound.rows.rbegin(), bound.rows.rend());
    const std::vector<std::size_t> edges(bound.edges.rbegin(), bound.edges.rend());
    PartNeed need{rows.front(), request.footprint.bytes(rows, edges), bound.total_edges()};
    const std::size_t batch_rows = expansion.most_rows.empty() ? 0 : expansion.most_rows.back();
    if (expansion.lists_candidates) need.candidates = batch_rows;
    need.rare_lists = (bound.degree * expansion.bytes_per_neighbor) +
                      (batch_rows * SamplerScratch::bytes_per_batch_node) +
                      (need.rows * expansion.bytes_per_row) +
                      (need.edges * expansion.bytes_per_edge);
    if (const TypedRows* typed = request.features.typed())
      need.rows = std::min(typed->most_planned_rows(need.rows), typed->size() + need.rows);
    return need;
  }
};

/// Finds what a request's parts take by sampling some. A trial's memory is not charged to the
/// budget, so a trial stops as soon as it is too large for `room`.
class PartTrials {
 public:
  /// `room` is what is free of a budget of `limit`. `request` must outlive it.
  PartTrials(const PlanRequest& request, std::size_t limit, std::size_t room)
      : request_(request), limit_(limit), room_(room) {
    // A plan holds several samples, so one sample's candidates get an eighth of the room.
    limits_ = {std::max<std::size_t>(room / bytes_per_trial_edge, 16'384),
               SamplerScratch::candidates_within(room / 8, request.features.size())};
  }

  std::size_t room() const { return room_; }

  /// The batch size, halved until its sample may fit. The sizes that it tries rise from below.
  std::size_t most_seeds_worth_trying() const {
    std::size_t most = std::clamp<std::size_t>(
        request_.seeds.size(), 1, ceil_div(request_.share_size(), request_.least_parts));
    for (std::size_t size = 1; size < most;) {
      std::size_t samples_that_fit = 0;
      try {
        samples_that_fit = room_ / largest(size, 1).sample_bytes(request_, limit_);
      } catch (const BudgetError&) {  // NOLINT(bugprone-empty-catch): a device has no room for one
      }
      while (samples_that_fit == 0 && most > size) most = ceil_div(most, 2);
      size *= std::clamp<std::size_t>(samples_that_fit, 2, 16);
    }
    return most;
  }

  /// What a part of `size` seeds takes, with a margin. The loader halves one that turns out larger.
  PartNeed need(std::size_t size) {
    if (!known_.contains(size)) known_.emplace(size, largest(size, 512));
    return known_.at(size);
  }

  /// A trial's need with a wider margin.
  PartNeed widened(const PartNeed& need, std::size_t percent) const {
    PartNeed wider = need.scaled(percent);
    wider.candidates = std::min(wider.candidates, limits_.candidates);
    if (request_.loader.training)
      wider.rows = std::min(wider.rows, request_.features.size() + need.rows);
    return wider;
  }

 private:
  /// At worst, each edge of a sample brings a new node.
  static constexpr std::size_t bytes_per_trial_edge =
      Hop::bytes_per_edge + NodeIndex::bytes_per_node;

  PartNeed largest(std::size_t size, std::size_t most_trials) const {
    Schedule schedule = request_.trial_schedule(RandomKey(size), size, request_.loader.shuffle);
    const std::size_t trials =
        std::min({schedule.parts(), most_trials, std::max<std::size_t>(512 / size, 2)});
    Sample sample;
    std::vector<NodeId> seeds;
    PartNeed need{.seeds = size};
    const auto draw = [&](std::size_t number) {
      const Part part = schedule.part(number, seeds);
      const bool fits = sample_within(request_.sampler, part.request(), limits_, sample);
      // A sample that passes the limit counts as one whose edges alone would overfill the room.
      const std::size_t too_many =
          ceil_div(bytes_per_trial_edge, Hop::bytes_per_edge) * limits_.edges;
      need = need.at_least(fits ? measure(sample, capacity_bytes(seeds) + part.batch.size_bytes())
                                : PartNeed{.rows = size, .edges = too_many});
      return fits;
    };
    // Where even a small part is costly to draw, a few trials must do.
    for (std::size_t trial = 0;
         trial < trials && (trial < 2 || trial * need.sample_bytes(request_, limit_) < MiB(256));
         ++trial) {
      if (!draw(trial * (schedule.parts() - 1) / trials)) break;
    }
    // Few of a subgraph sampler's batches may have a seed, and the others have no rows.
    for (std::size_t i = 0; need.rows == 0 && i / 16 < schedule.parts(); ++i) {
      schedule.set_epoch(i / schedule.parts());
      draw(i % schedule.parts());
    }
    need = widened(need, 115);
    need.activations += (request_.least_rows - std::min(request_.least_rows, need.rows)) *
                        request_.footprint.per_input_row();
    need.rows = std::max(need.rows, request_.least_rows);
    need.edges = std::max(need.edges, request_.least_rows);
    return need;
  }

  PartNeed measure(Sample& sample, std::size_t seed_bytes) const {
    const SamplerScratch& scratch = sample.scratch();
    const std::size_t lists = scratch.list_bytes() + seed_bytes;
    return {.rows = planned_rows(request_.features, sample.nodes()),
            .activations = request_.footprint.bytes(sample.blocks()),
            .edges = count_edges(sample),
            .candidates = scratch.candidates,
            .lists = lists * 2};
  }

  const PlanRequest& request_;
  std::size_t limit_;
  std::size_t room_;
  SampleLimits limits_;
  std::map<std::size_t, PartNeed> known_;
};

}  // namespace sagebrush::detail
