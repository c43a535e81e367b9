#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/sample/detail/expansion.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush {

class DeviceNeighborSampler;
class NeighborSampler;
class TemporalSampler;
struct TemporalSamplerOptions;

namespace detail {
class DeviceSampler;
}  // namespace detail

/// Any Sampler, for a program that picks one at run time. Copies share it.
class AnySampler {
 public:
  template <class S>
    requires(!std::same_as<S, AnySampler> && Sampler<S>)
  AnySampler(S sampler) : layers_(sampler.layers()) {
    const auto owned = std::make_shared<const S>(std::move(sampler));
    sampler_ = owned;
    sample_ = [](const void* s, const SampleRequest& request, Sample& out) {
      static_cast<const S*>(s)->sample(request, out);
    };
    if constexpr (SubgraphSampler<S>) {
      batches_ = std::max<std::size_t>(owned->batches(), 1);
      choose_ = [](const void* s, const SampleRequest& request, std::vector<NodeId>& out) {
        static_cast<const S*>(s)->choose(request, out);
      };
    }
    if constexpr (requires { owned->resident_bytes(); }) resident_bytes_ = owned->resident_bytes();
    if constexpr (requires(std::size_t count) { owned->working_bytes(count, count); }) {
      working_bytes_ = [](const void* s, std::size_t rows, std::size_t edges) -> std::size_t {
        return static_cast<const S*>(s)->working_bytes(rows, edges);
      };
    }
    // A class that derives from these may draw something else.
    if constexpr (std::same_as<S, NeighborSampler>) is_uniform_ = owned->is_uniform();
    if constexpr (std::same_as<S, NeighborSampler>) neighbor_sampler_ = owned.get();
    if constexpr (std::same_as<S, TemporalSampler>) temporal_ = &owned->options();
    if constexpr (std::same_as<S, DeviceNeighborSampler>) is_uniform_ = true;
    if constexpr (requires { owned->device_sampler(); }) device_ = owned->device_sampler();
    if constexpr (requires { owned->graph_offsets(); }) graph_offsets_ = owned->graph_offsets();
    if constexpr (requires { owned->most_rows_per_seed(); })
      most_rows_ = owned->most_rows_per_seed();
    if constexpr (requires { owned->expansion(std::size_t{1}); }) {
      expansion_ = [](const void* s, std::size_t batch_seeds) -> std::optional<detail::Expansion> {
        return static_cast<const S*>(s)->expansion(batch_seeds);
      };
    }
  }

  std::size_t layers() const { return layers_; }
  std::size_t resident_bytes() const { return resident_bytes_; }
  std::size_t working_bytes(std::size_t rows, std::size_t edges) const {
    return working_bytes_ != nullptr ? working_bytes_(sampler_.get(), rows, edges) : 0;
  }
  const std::vector<std::size_t>& most_rows_per_seed() const { return most_rows_; }
  void sample(const SampleRequest& request, Sample& out) const {
    sample_(sampler_.get(), request, out);
  }

  /// For the planner, with batches of at most `batch_seeds`. The library's samplers all have one.
  std::optional<detail::Expansion> expansion(std::size_t batch_seeds) const {
    if (expansion_ == nullptr) return std::nullopt;
    return expansion_(sampler_.get(), batch_seeds);
  }

  /// For the library: whether the graph and the fanouts of its expansion() say exactly what it
  /// draws.
  bool is_uniform() const { return is_uniform_; }
  /// For the library: each is null unless it holds such a sampler.
  const NeighborSampler* neighbor_sampler() const { return neighbor_sampler_; }
  const TemporalSamplerOptions* temporal() const { return temporal_; }
  /// For the library: null unless it samples on a device.
  const detail::DeviceSampler* device_sampler() const { return device_; }

  /// Empty unless its seeds are graphs, as a GraphSampler's are.
  std::span<const NodeId> graph_offsets() const { return graph_offsets_; }

  /// Whether it is a SubgraphSampler. Only then may choose() be called.
  bool forms_batches() const { return choose_ != nullptr; }
  void choose(const SampleRequest& request, std::vector<NodeId>& out) const {
    choose_(sampler_.get(), request, out);
  }

  /// The batches in an epoch, and the seeds in each, if there are `seeds` in all and a batch size
  /// of `asked`. A subgraph sampler ignores that, and its seeds are an average.
  std::size_t batches(std::size_t seeds, std::size_t asked) const {
    return forms_batches() ? batches_ : detail::ceil_div(seeds, std::max<std::size_t>(asked, 1));
  }
  std::size_t batch_size(std::size_t seeds, std::size_t asked) const {
    return std::max<std::size_t>(forms_batches() ? detail::ceil_div(seeds, batches_) : asked, 1);
  }

 private:
  std::shared_ptr<const void> sampler_;
  void (*sample_)(const void*, const SampleRequest&, Sample&) = nullptr;
  void (*choose_)(const void*, const SampleRequest&, std::vector<NodeId>&) = nullptr;
  std::optional<detail::Expansion> (*expansion_)(const void*, std::size_t) = nullptr;
  std::size_t (*working_bytes_)(const void*, std::size_t, std::size_t) = nullptr;
  const detail::DeviceSampler* device_ = nullptr;
  const NeighborSampler* neighbor_sampler_ = nullptr;
  const TemporalSamplerOptions* temporal_ = nullptr;
  std::span<const NodeId> graph_offsets_;
  bool is_uniform_ = false;
  std::size_t layers_;
  std::size_t batches_ = 0;
  std::size_t resident_bytes_ = 0;
  std::vector<std::size_t> most_rows_;
};

namespace detail {

/// False, with `out` emptied, if the sample has more edges than the limits allow.
inline bool sample_within(const AnySampler& sampler, const SampleRequest& request,
                          const SampleLimits& limits, Sample& out) {
  out.scratch().limits = limits;
  try {
    sampler.sample(request, out);
    return true;
  } catch (const SampleTooLarge&) {
    out = Sample();
    return false;
  }
}

}  // namespace detail
}  // namespace sagebrush
