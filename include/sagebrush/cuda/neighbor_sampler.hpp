#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/cuda/detail/device_graph.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/detail/resident_batches.hpp"
#include "sagebrush/cuda/detail/sampling_stream.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/expansion.hpp"
#include "sagebrush/sample/detail/hop_writer.hpp"
#include "sagebrush/sample/fanouts.hpp"
#include "sagebrush/sample/sampler.hpp"

namespace sagebrush {

struct DeviceNeighborSamplerOptions {
  /// The most in-edges that a node keeps, for each layer; the first is next to the seeds.
  std::vector<int> fanouts{10, 10};
  /// Whether each draw is from all of a node's in-edges. It then gets its whole fanout.
  bool replace = false;
};

/// Uniform neighbour sampling and relabelling on the GPU. For the same request, its blocks are
/// exactly a NeighborSampler's, and like those they end in host memory. fit() makes one by itself,
/// and keeps the blocks on the GPU where the model allows.
class DeviceNeighborSampler {
 public:
  /// Copies the graph to the GPU, and blocks. `ctx` must outlive the sampler and its copies.
  template <std::derived_from<detail::gpu::EngineOwner> B, class T>
  DeviceNeighborSampler(Context<B, T>& ctx, Graph graph, DeviceNeighborSamplerOptions options = {})
      : DeviceNeighborSampler(ctx.backend().engine(),
                              {std::move(graph), std::move(options.fanouts), options.replace}) {
    state_->load(ctx.budget());
  }

  /// For the library, which then calls DeviceSampler::load().
  DeviceNeighborSampler(detail::gpu::Engine& engine, const detail::Expansion& draws) {
    detail::without_types("DeviceNeighborSampler", draws.graph);
    detail::check_fanouts("DeviceNeighborSampler", draws.fanouts);
    state_ = std::make_shared<State>(engine, draws);
  }
  const detail::DeviceSampler* device_sampler() const { return state_.get(); }

  std::size_t layers() const { return state_->graph.hops(); }

  std::vector<std::size_t> most_rows_per_seed() const {
    return detail::most_rows_per_seed(state_->graph.draws().fanouts, state_->graph.nodes());
  }

  detail::Expansion expansion(std::size_t /*batch_seeds*/) const { return state_->graph.draws(); }

  /// Blocks. Thread-safe: calls at the same time each have a stream of their own.
  void sample(const SampleRequest& request, Sample& out) const {
    const Graph& graph = state_->graph.draws().graph;
    for (const NodeId seed : request.seeds) {
      if (seed >= graph.num_nodes()) graph.in_edges(seed);  // Throws, unless it is isolated.
    }
    out.start(request.seeds);
    state_->engine.make_current();
    const std::shared_ptr<detail::gpu::SamplingStream> stream = state_->idle_stream();
    detail::gpu::on_device_budget([&] { stream->sample(state_->graph, request, out); });
  }

 private:
  struct State final : detail::DeviceSampler {
    State(detail::gpu::Engine& gpu, const detail::Expansion& draws) : engine(gpu), graph(draws) {}

    void load(Budget& host) const override {
      const std::size_t bytes = detail::gpu::DeviceGraph::bytes_for(graph.draws().graph);
      if (const std::size_t free = engine.budget.limit() - engine.budget.used(); bytes > free) {
        detail::fail<BudgetError>(
            "DeviceNeighborSampler: the graph takes ", format_bytes(bytes),
            ", but the GPU's budget has ", format_bytes(free),
            " free; raise it, or sample on the host, which draws the same edges");
      }
      graph.load(host, engine);
    }

    /// While an arena grows, it may take twice what it holds, and 64 KiB for each array.
    std::size_t bytes_to_draw(std::size_t seeds, std::size_t rows,
                              std::size_t edges) const override {
      std::size_t bytes = 0;
      for (const detail::gpu::HopSize& most : graph.largest_hops(seeds, true)) {
        const std::size_t known = std::min(most.destinations, rows);
        const std::size_t picks = std::min(most.edges, edges);
        bytes +=
            2 * hop_bytes(
                    detail::gpu::HopSize{known, picks, known + std::min(picks, graph.nodes())}, 0);
      }
      return bytes + KiB(256);
    }

    void trim() const override {
      const std::scoped_lock lock(mutex);
      if (idle.size() != streams.size()) return;
      idle.clear();
      streams.clear();
    }

    Padded padded(const detail::ResidentNeeds& needs) const override {
      return detail::gpu::ResidentBatches::padded(graph, needs);
    }

    std::unique_ptr<detail::LoaderStage> resident_stage(
        const detail::StageContext& loader, const detail::ResidentNeeds& needs) const override {
      return std::make_unique<detail::gpu::ResidentBatches>(loader, engine, graph, needs);
    }

    /// It is idle again once the result has gone.
    std::shared_ptr<detail::gpu::SamplingStream> idle_stream() {
      const std::scoped_lock lock(mutex);
      if (idle.empty()) idle.push_back(&streams.emplace_back(engine));
      idle.reserve(streams.size());
      detail::gpu::SamplingStream* const stream = idle.back();
      idle.pop_back();
      return {stream, [this](detail::gpu::SamplingStream* done) {
                const std::scoped_lock again(mutex);
                idle.push_back(done);
              }};
    }

    detail::gpu::Engine& engine;
    mutable detail::gpu::DeviceGraph graph;
    mutable std::recursive_mutex mutex;
    mutable std::list<detail::gpu::SamplingStream> streams;
    mutable std::vector<detail::gpu::SamplingStream*> idle;
  };

  std::shared_ptr<State> state_;
};

}  // namespace sagebrush
