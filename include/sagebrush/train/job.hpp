#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/data_record.hpp"
#include "sagebrush/data/loader.hpp"
#include "sagebrush/train/footprint.hpp"
#include "sagebrush/train/storage.hpp"

namespace sagebrush::detail {

/// A pass of a model over some seeds: all that its plan depends on.
struct Job {
  AnyFeatureStore store;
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
  /// If set, rows come from here in place of `store`, with no cache. It is already charged.
  std::optional<AnySource> source{};
  std::size_t least_parts = 1;  ///< Of a batch.
  /// Set if a Sweep may sum the first layer's neighbours for the model, which runs on these.
  const cpu::Microkernels* sums_with = nullptr;
  ChannelScaling input_scaling{};  ///< The model's. A Sweep must center rows before it sums them.
  std::size_t thread_bytes = 0;    ///< The part of `later_bytes` that one thread would not need.
  std::size_t slot_bytes = 0;      ///< What each batch in flight holds that the trials cannot see.
  NodeId largest_seed = no_node;   ///< The node that `least_rows` is for, to name in a refusal.
  /// For a pass that does not train, and has no other way to go if a hub stops it.
  bool bounds_seeds = false;

  std::size_t batch_size() const { return sampler.batch_size(seeds.size(), loader.batch_size); }

  /// The seeds of a batch that are this loader's.
  std::size_t share_size() const {
    if (loader.share.count == 1 && least_parts == 1) return batch_size();
    return ceil_div(std::clamp<std::size_t>(seeds.size(), 1, batch_size()), loader.share.count);
  }

  /// The rows as the model sees them.
  static Layout row_layout(const AnyFeatureStore& store, const Transform& transform) {
    return Layout::of(1, transformed_shape(transform, store.row_shape()));
  }

  /// One edge's features. With none, it has no channels.
  static Layout edge_layout(const std::optional<AnyFeatureStore>& edges) {
    return edges ? Layout::of(1, edges->row_shape()) : Layout{};
  }

  /// The staging memory of one row that is transformed.
  static std::size_t transformed_bytes(const AnyFeatureStore& store, const Transform& transform) {
    return transform.apply ? row_layout(store, transform).row_size() * sizeof(float) : 0;
  }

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
    return CacheSizes::with_slots(slots, policy(), store.row_bytes(), store.size());
  }

  /// The places to try for its features, the best first.
  std::vector<FeaturePlace> places() const {
    using enum FeaturePlace;
    const FeaturePlace named = storage.place;
    if (source) return {host};
    if (accelerator == nullptr || loader.transform.apply) {
      if (named == automatic || named == host) return {host};
      fail(store.path(), ": its place is to be '", name_of(named), "', but ",
           accelerator == nullptr ? "the backend has no device" : "a transform runs on the host",
           "; choose 'auto' or 'host'");
    }
    if (named != automatic) return {named};
    if (storage.cache != Caching::automatic) return {cached};
    if (const std::optional<FeaturePlace> held = accelerator->place_of(store)) return {*held};
    // A single pass may read few rows, and a cache loads no others.
    if (!loader.training) return {cached, pinned};
    return {device, cached, pinned};
  }

  FileReaderOptions reader(std::size_t budget) const {
    return {storage.reader, queue_depth_within(budget)};
  }
};

/// For Job::thread_bytes: how much smaller `ctx.scratch_bytes()` would be with one thread.
template <class Ctx>
std::size_t thread_scratch_bytes([[maybe_unused]] Ctx& ctx) {
  using B = typename Ctx::BackendType;
  if constexpr (requires { B::scratch_bytes(1, 1, 1); }) {
    std::size_t alone = 0;
    for (const auto& matrix : ctx.parameter_groups().entries())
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
