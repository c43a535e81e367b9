#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/graph/graph.hpp"
#include "sagebrush/sample/any_sampler.hpp"
#include "sagebrush/sample/detail/link_filter.hpp"
#include "sagebrush/sample/detail/permutation.hpp"

namespace sagebrush::detail {

/// Things to train on that are not single nodes, such as links. Each has the same number of seeds.
struct Items {
  std::size_t count = 0;
  std::size_t group = 1;  ///< The seeds of each.
  std::function<void(std::size_t item, RandomKey key, std::span<NodeId> out)> seeds;
  /// If set, it removes edges from each sample.
  std::function<void(const SampleRequest&, Sample&)> hide_edges{};
  std::size_t resident_bytes = 0;
  std::function<Time(std::size_t item)> time{};  ///< If set, that of all of an item's seeds.
};

/// A SubgraphSampler whose batches are items, each once an epoch in a new order. Another sampler
/// draws the neighbours of their seeds.
class ItemSampler {
 public:
  ItemSampler(Graph graph, Items items, std::size_t batch_size, AnySampler neighbors)
      : graph_(std::move(graph)),
        items_(std::move(items)),
        batch_size_(std::min(batch_size, items_.count)),
        neighbors_(std::move(neighbors)) {}

  std::size_t batch_size() const { return batch_size_; }
  std::size_t batches() const { return ceil_div(items_.count, batch_size_); }
  /// The seeds of each item.
  std::size_t group() const { return items_.group; }
  bool hides_edges() const { return static_cast<bool>(items_.hide_edges); }

  void draw_with(AnySampler neighbors) { neighbors_ = std::move(neighbors); }
  const DeviceSampler* device_sampler() const { return neighbors_.device_sampler(); }

  std::span<const NodeId> graph_offsets() const { return neighbors_.graph_offsets(); }
  std::size_t layers() const { return neighbors_.layers(); }
  std::size_t resident_bytes() const { return neighbors_.resident_bytes() + items_.resident_bytes; }
  std::size_t working_bytes(std::size_t rows, std::size_t edges) const {
    return neighbors_.working_bytes(rows, edges);
  }
  std::vector<std::size_t> most_rows_per_seed() const { return neighbors_.most_rows_per_seed(); }

  std::optional<Expansion> expansion(std::size_t batch_seeds) const {
    std::optional<Expansion> most = neighbors_.expansion(batch_seeds);
    if (most) {
      if (items_.hide_edges) LinkFilter::add_cost(*most);
      most->group = group();
    }
    return most;
  }

  /// The item that comes at `place` in an epoch.
  std::size_t item_at(RandomKey epoch_key, std::size_t place) const {
    return permuted(keys_of(epoch_key).derive(0), place, items_.count);
  }

  /// An item's seeds depend only on the epoch's key and on the item's place in the epoch.
  void choose(const SampleRequest& request, std::vector<NodeId>& out) const {
    graph_.check_file();
    const std::size_t first = std::min(request.index * batch_size_, items_.count);
    const std::size_t count = std::min(batch_size_, items_.count - first);
    const RandomKey keys = keys_of(request.epoch_key);
    out.resize(count * group());
    for (std::size_t i = 0; i < count; ++i) {
      items_.seeds(item_at(request.epoch_key, first + i), keys.derive(1 + first + i),
                   std::span(out).subspan(i * group(), group()));
    }
  }

  void sample(SampleRequest request, Sample& out) const {
    if (items_.time) request.times = list_times(request, out.scratch().times);
    neighbors_.sample(request, out);
    if (items_.hide_edges) items_.hide_edges(request, out);
  }

 private:
  std::span<const Time> list_times(const SampleRequest& request, std::vector<Time>& times) const {
    const std::size_t first = (request.index * batch_size_ * group()) + first_in_batch(request);
    times.resize(request.seeds.size());
    for (std::size_t i = 0; i < times.size(); ++i) {
      const bool starts_item = i == 0 || (first + i) % group() == 0;
      times[i] = starts_item ? items_.time(item_at(request.epoch_key, (first + i) / group()))
                             : times[i - 1];
    }
    return times;
  }

  /// Samplers derive their keys by hop, so this one cannot collide with theirs.
  static RandomKey keys_of(RandomKey epoch_key) { return epoch_key.derive(~std::uint64_t{0}); }

  Graph graph_;
  Items items_;
  std::size_t batch_size_;
  AnySampler neighbors_;
};

}  // namespace sagebrush::detail
