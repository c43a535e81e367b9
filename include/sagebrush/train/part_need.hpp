#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <vector>

#include "sagebrush/sample/seed_bound.hpp"
#include "sagebrush/train/job.hpp"

namespace sagebrush::detail {

/// What one part of a batch takes.
struct PartNeed {
  /// Addresses, hash tables and the lists that lending a row passes through.
  static constexpr std::size_t bytes_per_row = 96;
  // A candidate's id and score, and its share of a hash table, with room to grow.
  static constexpr std::size_t bytes_per_candidate = 24;
  static constexpr std::size_t bytes_per_hashed_node = 32;

  std::size_t rows = 0;
  std::size_t activations = 0;
  std::size_t edges = 0;
  std::size_t candidates = 0;  ///< See SampleLimits.
  std::size_t lists = 0;       ///< A sampler's own, which may follow the batch and not the part.
  std::size_t rare_lists = 0;  ///< What those may grow by in a batch that no trial met.
  std::size_t sampling = 0;    ///< On a device.
  std::size_t seeds = 0;

  bool covers(const PartNeed& other) const {
    return rows >= other.rows && activations >= other.activations && edges >= other.edges;
  }

  PartNeed at_least(const PartNeed& other) const {
    return {std::max(rows, other.rows),         std::max(activations, other.activations),
            std::max(edges, other.edges),       std::max(candidates, other.candidates),
            std::max(lists, other.lists),       std::max(rare_lists, other.rare_lists),
            std::max(sampling, other.sampling), seeds};
  }

  PartNeed scaled(std::size_t percent) const {
    PartNeed need = *this;
    for (std::size_t* const size :
         {&need.rows, &need.activations, &need.edges, &need.candidates, &need.sampling})
      *size = ceil_div(*size * percent, 100);
    return need;
  }

  /// The host memory of one sample, under a budget of `limit`.
  std::size_t sample_bytes(const Job& job, std::size_t limit) const {
    std::size_t per_edge = 24;  // A source, a weight and a correction, with room to grow.
    if (const auto& store = job.loader.edge_features)
      per_edge += 64 + (edges_fit(limit, *store) ? 0 : store->row_bytes() * 9 / 8);
    return (rows * bytes_per_row) + (edges * per_edge) + candidate_bytes(job.store.size()) + lists +
           rare_lists + job.slot_bytes + KiB(32);
  }

  /// Of a single seed within `bound`.
  static PartNeed of_seed(const Job& job, const Expansion& expansion, const SeedBound& bound) {
    const std::vector<std::size_t> rows(bound.rows.rbegin(), bound.rows.rend());
    const std::vector<std::size_t> edges(bound.edges.rbegin(), bound.edges.rend());
    PartNeed need{rows.front(), job.footprint.bytes(rows, edges), bound.total_edges()};
    const std::size_t batch_rows = expansion.most_rows.empty() ? 0 : expansion.most_rows.back();
    if (expansion.lists_candidates) need.candidates = batch_rows;
    need.rare_lists = (bound.degree * expansion.bytes_per_neighbor) + (batch_rows * 40);
    if (expansion.copies_sample) need.rare_lists += (need.rows * 56) + (need.edges * 40);
    return need;
  }

 private:
  std::size_t candidate_bytes(std::size_t nodes) const {
    if (candidates == 0) return 0;
    const std::size_t count = std::min(candidates, nodes + rows) + SampleLimits::candidate_chunk;
    return (count * bytes_per_candidate) +
           std::min(count * bytes_per_hashed_node, nodes * sizeof(NodeId));
  }
};

/// Finds what a job's parts take by sampling some. A trial's memory is not charged to the budget,
/// so a trial stops as soon as it is too large for `room`.
class PartTrials {
 public:
  /// `room` is what is free of a budget of `limit`. `job` must outlive it.
  PartTrials(const Job& job, std::size_t limit, std::size_t room)
      : job_(job), limit_(limit), room_(room) {
    // A plan holds several samples, so one sample's candidates get an eighth of the room.
    const std::size_t table = std::min(room / 8, job.store.size() * sizeof(NodeId));
    limits_ = {
        std::max<std::size_t>(room / 64, 16'384),
        std::max({((room / 8) - table) / PartNeed::bytes_per_candidate,
                  room / 8 / (PartNeed::bytes_per_candidate + PartNeed::bytes_per_hashed_node),
                  std::size_t{1}})};
  }

  std::size_t room() const { return room_; }

  /// The batch size, halved until its sample may fit. The sizes that it tries rise from below.
  std::size_t most_seeds_worth_trying() const {
    std::size_t most = std::clamp<std::size_t>(job_.seeds.size(), 1,
                                               ceil_div(job_.share_size(), job_.least_parts));
    for (std::size_t size = 1; size < most;) {
      std::size_t samples_that_fit = 0;
      try {
        samples_that_fit = room_ / largest(size, 1).sample_bytes(job_, limit_);
      } catch (const BudgetError&) {  // NOLINT(bugprone-empty-catch): a device has no room for one
      }
      while (samples_that_fit == 0 && most > size) most = ceil_div(most, 2);
      size *= std::clamp<std::size_t>(samples_that_fit, 2, 16);
    }
    return most;
  }

  /// For parts of `size` seeds, with a margin. The loader halves a part that turns out larger.
  PartNeed need(std::size_t size) {
    if (!known_.contains(size)) known_.emplace(size, largest(size, 512));
    return known_.at(size);
  }

  /// A trial's need with a wider margin.
  PartNeed widened(const PartNeed& need, std::size_t percent) const {
    PartNeed wider = need.scaled(percent);
    wider.candidates = std::min(wider.candidates, limits_.candidates);
    if (job_.loader.training) wider.rows = std::min(wider.rows, job_.store.size() + need.rows);
    return wider;
  }

 private:
  PartNeed largest(std::size_t size, std::size_t most_trials) const {
    Schedule schedule(job_.sampler, job_.seeds, RandomKey(size),
                      {job_.batch_size(), size, job_.loader.shuffle, false});
    schedule.set_epoch(0);
    const std::size_t trials =
        std::min({schedule.parts(), most_trials, std::max<std::size_t>(512 / size, 2)});
    Sample sample;
    std::vector<NodeId> seeds;
    PartNeed need{.seeds = size};
    const auto draw = [&](std::size_t number) {
      const Part part = schedule.part(number, seeds);
      const bool fits = sample_within(job_.sampler, part.request(), limits_, sample);
      // Three times the limit is more than the room.
      need = need.at_least(fits ? measure(sample, capacity_bytes(seeds) + part.batch.size_bytes())
                                : PartNeed{.rows = size, .edges = 3 * limits_.edges});
      return fits;
    };
    // Where even a small part is costly to draw, a few trials must do.
    for (std::size_t trial = 0;
         trial < trials && (trial < 2 || trial * need.sample_bytes(job_, limit_) < MiB(256));
         ++trial) {
      if (!draw(trial * (schedule.parts() - 1) / trials)) break;
    }
    // Few of a subgraph sampler's batches may have a seed, and the others have no rows.
    for (std::size_t i = 0; need.rows == 0 && i / 16 < schedule.parts(); ++i) {
      schedule.set_epoch(i / schedule.parts());
      draw(i % schedule.parts());
    }
    need = widened(need, 115);
    need.activations +=
        (job_.least_rows - std::min(job_.least_rows, need.rows)) * job_.footprint.per_input_row();
    need.rows = std::max(need.rows, job_.least_rows);
    need.edges = std::max(need.edges, job_.least_rows);
    return need;
  }

  PartNeed measure(Sample& sample, std::size_t seed_bytes) const {
    const SamplerScratch& scratch = sample.scratch();
    std::size_t lists = scratch.bytes() + seed_bytes;
    if (scratch.candidates != 0) lists -= scratch.index.bytes() + capacity_bytes(scratch.scores);
    return {.rows = sample.nodes().size(),
            .activations = job_.footprint.bytes(sample.blocks()),
            .edges = count_edges(sample),
            .candidates = scratch.candidates,
            .lists = (lists * 2) + scratch.device_bytes,  // Some of the last returns to the host.
            .sampling = scratch.device_bytes};
  }

  const Job& job_;
  std::size_t limit_;
  std::size_t room_;
  SampleLimits limits_;
  std::map<std::size_t, PartNeed> known_;
};

}  // namespace sagebrush::detail
