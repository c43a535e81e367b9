#pragma once

#include <cstddef>
#include <numeric>
#include <utility>
#include <vector>

#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/detail/induce.hpp"

namespace sagebrush {

struct FullSamplerOptions {
  std::size_t layers = 2;
};

/// No sampling: one batch an epoch, with every seed and every edge that the seeds depend on. Under
/// a small budget it goes through the model in parts, for the same gradient.
class FullSampler {
 public:
  explicit FullSampler(Graph graph, const FullSamplerOptions& options = {})
      : graph_(std::move(graph)), layers_(detail::checked_layers("FullSampler", options.layers)) {}

  std::size_t layers() const { return layers_; }
  static std::size_t batches() { return 1; }

  detail::Expansion expansion(std::size_t /*batch_seeds*/) const {
    return {graph_, std::vector<int>(layers_, all_neighbors)};
  }

  void choose(const SampleRequest& /*request*/, std::vector<NodeId>& out) const {
    out.resize(graph_.num_nodes());
    std::iota(out.begin(), out.end(), NodeId{0});
  }

  void sample(const SampleRequest& request, Sample& out) const {
    detail::induce(graph_, request, layers_, out, [](NodeId) { return true; });
  }

 private:
  Graph graph_;
  std::size_t layers_;
};

}  // namespace sagebrush
