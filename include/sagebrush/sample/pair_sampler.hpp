#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/sample/detail/item_sampler.hpp"
#include "sagebrush/sample/detail/link_filter.hpp"
#include "sagebrush/sample/detail/pair_draws.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "sagebrush/sample/pair_options.hpp"

namespace sagebrush {

struct PairSamplerOptions {
  std::size_t batch_size = 512;  ///< Positive pairs.
  std::size_t negatives = 1;     ///< For each of them.
  Noise noise = Noise::uniform;
  std::optional<Walks> walks{};  ///< With none, an epoch's positives are the links, each once.
  /// Whether a batch's positives are left out of its messages. A held-out link is never among
  /// those, so a model must not learn to rely on it.
  bool hide_positives = true;

  std::vector<int> fanouts{10, 10};  ///< For the default sampler, NeighborSampler.
  /// Makes another sampler for the graph that it is given. It must not be a SubgraphSampler.
  std::function<AnySampler(const Graph&)> sampler{};
  std::filesystem::path scratch = detail::default_scratch_folder;  ///< For the list of links.
};

/// Batches of node pairs, for a PairLoader. Positives, negatives and messages all come from its one
/// graph, so given LinkSplit::train() it can leak nothing.
///
/// A batch's seeds are groups of `2 + negatives`: an anchor, its positive, then its negatives. A
/// negative is not the anchor and has no link with it, unless 32 draws find no such node.
class PairSampler : public detail::ItemSampler {
 public:
  /// Reads every edge.
  explicit PairSampler(const Graph& graph, const PairSamplerOptions& options = {})
      : PairSampler(graph, options,
                    {graph, {options.negatives, options.noise, options.walks}, options.scratch}) {}

  const PairSamplerOptions& options() const { return options_; }

  /// The positives in an epoch.
  std::size_t pairs() const { return pairs_; }

 private:
  PairSampler(const Graph& graph, const PairSamplerOptions& options, const detail::PairDraws& draws)
      : ItemSampler(graph, items_of(graph, draws, options.hide_positives), options.batch_size,
                    neighbor_sampler(graph, options)),
        options_(options),
        pairs_(draws.size()) {
    if (options.batch_size == 0) detail::fail("PairSampler: a batch size of 0; give at least 1");
    if (graph.has_times())
      detail::fail("PairSampler: it would not keep to the graph's times; call fit() on a LinkTask");
    if (pairs_ == 0)
      detail::fail("PairSampler: no edge joins two different nodes; leave some to train on");
  }

  static AnySampler neighbor_sampler(const Graph& graph, const PairSamplerOptions& options) {
    if (!options.sampler) return NeighborSampler(graph, {.fanouts = options.fanouts});
    AnySampler sampler = options.sampler(graph);
    if (sampler.forms_batches()) {
      detail::fail("PairSampler: its sampler forms batches of its own; give one that starts from ",
                   "seeds, such as NeighborSampler, LaborSampler or LadiesSampler");
    }
    return sampler;
  }

  static detail::Items items_of(const Graph& graph, const detail::PairDraws& draws, bool hides) {
    detail::Items items{.count = draws.size(),
                        .group = draws.group(),
                        .seeds = [draws](std::size_t item, RandomKey key,
                                         std::span<NodeId> out) { draws.draw(item, key, out); },
                        .resident_bytes = draws.resident_bytes()};
    if (hides) {
      items.hide_edges = [graph, group = draws.group()](const SampleRequest& request, Sample& out) {
        detail::LinkFilter::apply(graph, request, group, out);
      };
    }
    return items;
  }

  PairSamplerOptions options_;
  std::size_t pairs_;
};

}  // namespace sagebrush
