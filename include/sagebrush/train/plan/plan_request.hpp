#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/data/detail/typed_caches.hpp"
#include "sagebrush/data/loader.hpp"
#include "sagebrush/data/stages/device_batches.hpp"
#include "sagebrush/train/plan/footprint.hpp"
#include "sagebrush/train/storage.hpp"

namespace sagebrush::detail {

/// A SubgraphSampler whose seeds come in groups, such as a link's two ends and its negatives.
struct GroupedSampler {
  AnySampler sampler;
  std::size_t group;
};

/// A pass of a model over some seeds: all that its plan depends on.
struct PlanRequest {
  AnySource features;
  AnySampler sampler;
  std::span<const NodeId> seeds;
  LoaderOptions loader;
  StorageOptions storage;
  Footprint footprint;
  std::size_t later_bytes = 0;  ///< What the backend and the optimizer have yet to take.
  std::size_t least_rows = 0;   ///< A part of one seed and this many rows must fit.
  Accelerator* accelerator = nullptr;
  std::size_t later_host_bytes = 0;  ///< What the caller has yet to take.
  std::size_t output_bytes = 0;      ///< What it reads back from a device for each seed.
  /// If set, rows come from here in place of `features`, with no cache. It is already charged.
  std::optional<AnySource> source{};
  std::size_t least_parts = 1;  ///< Of a batch.
  /// Kernels on the host, if a NeighborSweep may sum its first layer's neighbours.
  cpu::Executor* sums_with = nullptr;
  /// The model's scaling of each table's rows. A NeighborSweep must center them before it sums.
  std::vector<ChannelScaling> input_scaling{};
  std::size_t thread_bytes = 0;   ///< The part of `later_bytes` that one thread would not need.
  std::size_t slot_bytes = 0;     ///< What each batch in flight holds that the trials cannot see.
  NodeId largest_seed = no_node;  ///< The node that `least_rows` is for, to name in a refusal.
  /// Whether to plan for the largest possible seed although the pass does not train. It is for a
  /// pass that has no fallback if a hub does not fit.
  bool bounds_seeds = false;
  PhaseObserver* observer = nullptr;  ///< It is told of the loader's phases.
  /// Set if the pass is over items of several seeds. `sampler` and `seeds` then stand for its first
  /// few batches, with one "seed" for each item, so that the plan's sizes count items.
  std::optional<GroupedSampler> items{};
  /// Set if the model and the loss read nothing of a batch's blocks on the host.
  std::optional<ResidentNeeds> resident{};

  /// The request that a loader carries out, which covers the whole epoch.
  PlanRequest for_loader() const {
    PlanRequest request = *this;
    if (!items) return request;
    request.sampler = items->sampler;
    request.seeds = {};
    request.loader.group = items->group;
    request.items.reset();
    return request;
  }

  /// In seeds, or in groups if the loader has those.
  std::size_t batch_size() const {
    return loader.group != 0 ? std::max<std::size_t>(loader.batch_size, 1)
                             : sampler.batch_size(seeds.size(), loader.batch_size);
  }

  /// The most seeds in a part of `part_size` seeds or groups.
  std::size_t seeds_in_part(std::size_t part_size) const {
    const std::size_t group = items ? items->group : loader.group;
    return group != 0 ? std::min(part_size, batch_size()) * group
                      : std::min(part_size, seeds.size());
  }

  /// The first epoch of a schedule like the loader's, for trial samples. This must outlive it.
  Schedule trial_schedule(RandomKey key, std::size_t part_size, bool shuffle) const {
    Schedule schedule(sampler, seeds, key,
                      {.batch_size = batch_size(),
                       .part_size = part_size,
                       .shuffle = shuffle,
                       .group = loader.group});
    schedule.set_epoch(0);
    return schedule;
  }

  /// The seeds, or groups, of a batch that are this loader's.
  std::size_t share_size() const {
    if (loader.group != 0) return ceil_div(batch_size(), loader.share.count);
    if (loader.share.count == 1 && least_parts == 1) return batch_size();
    return ceil_div(std::clamp<std::size_t>(seeds.size(), 1, batch_size()), loader.share.count);
  }

  /// The device memory that one slot takes to sample a part of `count` seeds or items with `with`.
  std::size_t bytes_to_draw(const AnySampler& with, std::size_t count, std::size_t rows,
                            std::size_t edges) const {
    const DeviceSampler* const device = with.device_sampler();
    return device != nullptr
               ? device->bytes_to_draw(count * (items ? items->group : 1), rows, edges)
               : 0;
  }

  /// The rows as the model sees them.
  static Layout row_layout(const AnySource& store, const Transform& transform) {
    return Layout::of(1, transformed_shape(transform, store.row_shape()));
  }

  /// One edge's features. With none, it has no channels.
  static Layout edge_layout(const std::optional<AnyFeatureStore>& edges) {
    return edges ? Layout::of(1, edges->row_shape()) : Layout{};
  }

  /// The staging memory of one row that is transformed.
  static std::size_t transformed_bytes(const AnySource& store, const Transform& transform) {
    return transform.apply ? row_layout(store, transform).row_size() * sizeof(float) : 0;
  }

  /// The source that lends the rows when no cache or table stands in between.
  const AnySource& lender() const { return source ? *source : features; }

  /// Whether the plan has no say in where the rows are kept.
  bool is_lent_as_it_is() const { return source || features.on_device(); }

  bool asks_to_sweep() const { return storage.cache == Caching::sweep && sums_with != nullptr; }

  CachePolicy policy() const {
    switch (storage.cache) {
      case Caching::sieve: return CachePolicy::sieve;
      case Caching::lru: return CachePolicy::lru;
      case Caching::degree:
      case Caching::presample: return CachePolicy::hot_set;
      default: return CachePolicy::look_ahead;
    }
  }

  CachePolicy host_policy(FeaturePlace place) const {
    return place == FeaturePlace::cached ? policy_below_a_cache : policy();
  }

  CacheSizes cache_sizes(std::size_t slots) const {
    return CacheSizes::with_slots(slots, policy(), features.row_bytes(), features.size());
  }

  void check_typed_storage() const {
    if (storage.place != FeaturePlace::automatic && storage.place != FeaturePlace::host) {
      fail("the place '", name_of(storage.place), "' cannot take node types, whose rows wait on ",
           "the host; choose 'auto' or 'host'");
    }
    if (policy() == CachePolicy::hot_set)
      fail("the caches 'degree' and 'presample' cannot take node types; choose 'auto'");
  }

  /// The places to try for its features, the best first.
  std::vector<FeaturePlace> places() const {
    using enum FeaturePlace;
    const FeaturePlace named = storage.place;
    if (is_lent_as_it_is()) return {host};
    if (features.typed() != nullptr) {
      check_typed_storage();
      return {host};
    }
    if (accelerator == nullptr || loader.transform.apply) {
      if (named == automatic || named == host) return {host};
      fail(features.name(), ": its place is to be '", name_of(named), "', but ",
           accelerator == nullptr ? "the backend has no device" : "a transform runs on the host",
           "; choose 'auto' or 'host'");
    }
    if (asks_to_sweep()) {
      if (named == automatic || named == host) return {host};
      fail(features.name(), ": its place is to be '", name_of(named),
           "', but a sweep runs on the host; choose 'auto' for one of the two");
    }
    if (named != automatic) return {named};
    if (storage.cache != Caching::automatic) return {cached};
    if (const std::optional<FeaturePlace> held = accelerator->place_of(features)) return {*held};
    // A single pass may read few rows, and a cache loads no others.
    if (!loader.training) return {cached, pinned};
    return {device, cached, pinned};
  }

  /// Each node type has its own.
  std::size_t count_readers() const {
    return features.typed() != nullptr ? TypedCaches::count_readers(*features.typed()) : 1;
  }

  FileReaderOptions reader(std::size_t budget) const {
    return {storage.reader, queue_depth_within(budget / count_readers())};
  }

  /// What reading `rows` at a time takes when they are not read in place. A plain file gets a
  /// FileReader, and any other source reads its own rows.
  std::size_t reader_bytes(const FileReaderOptions& options, std::size_t rows) const {
    if (features.typed() != nullptr) return count_readers() * FileReader::bytes_for(options);
    return features.file() != nullptr ? FileReader::bytes_for(options)
                                      : rows * features.memory().staging_per_row;
  }
};

/// For PlanRequest::thread_bytes: how much smaller `ctx.scratch_bytes()` would be with one thread.
template <class Ctx>
std::size_t thread_scratch_bytes([[maybe_unused]] Ctx& ctx) {
  using B = typename Ctx::BackendType;
  if constexpr (requires { B::scratch_bytes(1, 1, 1); }) {
    std::size_t alone = 0;
    for (const auto& matrix : ctx.parameter_groups().entries())
      alone = std::max(alone, B::scratch_bytes(matrix.rows, matrix.columns, 1));
    for (const auto& matrix : ctx.parameter_groups().products)
      alone = std::max(alone, B::scratch_bytes(matrix.rows, matrix.columns, 1));
    return ctx.scratch_bytes() - alone;
  } else {
    return 0;
  }
}

/// The limits at which a sampler gives up on one of a plan's parts. They leave room for the edges
/// that a PairSampler draws and then hides.
inline SampleLimits sample_limits(const MemoryPlan& plan) {
  return {plan.part_edges + (plan.part_edges / 4) + 1024,
          plan.part_candidates != 0 ? plan.part_candidates : too_large};
}

inline bool is_table(FeaturePlace place) {
  return place != FeaturePlace::host && place != FeaturePlace::cached;
}

inline std::size_t count_edges(const Sample& sample) {
  std::size_t edges = 0;
  for (const Block& block : sample.blocks()) edges += block.num_edges();
  return edges;
}

}  // namespace sagebrush::detail
