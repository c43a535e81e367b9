#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/graph/links.hpp"
#include "sagebrush/infer/detail/timed_pass.hpp"
#include "sagebrush/sample/detail/item_sampler.hpp"
#include "sagebrush/sample/graph_sampler.hpp"
#include "sagebrush/task/detail/any_task.hpp"
#include "sagebrush/task/detail/timed_task.hpp"
#include "sagebrush/train/plan/plan_request.hpp"

namespace sagebrush::detail {

/// An ItemSampler as the planner sees it. Each "seed" is a place in the epoch, and brings all the
/// seeds of the item there, so the plan's batch and part sizes count items.
struct ItemsByPlace {
  ItemSampler items;

  std::size_t layers() const { return items.layers(); }
  std::span<const NodeId> graph_offsets() const { return items.graph_offsets(); }
  const DeviceSampler* device_sampler() const { return items.device_sampler(); }
  std::size_t resident_bytes() const { return items.resident_bytes(); }
  std::size_t working_bytes(std::size_t rows, std::size_t edges) const {
    return items.working_bytes(rows, edges);
  }

  std::vector<std::size_t> most_rows_per_seed() const {
    std::vector<std::size_t> rows = items.most_rows_per_seed();
    for (std::size_t& count : rows) count *= items.group();
    return rows;
  }

  std::optional<Expansion> expansion(std::size_t batch_items) const {
    return items.expansion(batch_items * items.group());
  }

  void sample(SampleRequest request, Sample& out) const {
    std::vector<NodeId> batch;
    items.choose(request, batch);
    const std::size_t first = request.seeds.front() - request.batch.front();
    request.seeds =
        std::span(batch).subspan(first * items.group(), request.seeds.size() * items.group());
    request.batch = batch;
    items.sample(request, out);
  }
};

/// The default sampler's, for a model of that many layers.
inline std::vector<int> default_fanouts(const Dataset& dataset, const FitOptions& options,
                                        std::size_t layers) {
  std::vector<int> fanouts = options.fanouts;
  if (dataset.num_graphs() != 0 && fanouts == FitOptions().fanouts)
    fanouts.assign(layers, all_neighbors);
  return fanouts;
}

/// The sampler that draws a task's batches as `given` would. For a set of graphs, that is a
/// GraphSampler, and for a graph with times a TemporalSampler. `trained` is the model's.
inline AnySampler sampler_for(const AnyTask& task, const AnySampler& given,
                              const std::optional<Schema>& trained) {
  const Dataset& dataset = task.dataset();
  check_time(dataset, {});
  if (dataset.graph().has_times())
    return temporal_sampler_for(dataset, given, trained, task.unread_relations());
  if (given.temporal() != nullptr) {
    fail(dataset.name(), ": its graph has no times, so its evaluation would read the future; ",
         "make the dataset from the sampler's graph");
  }
  if (std::ranges::equal(given.graph_offsets(), dataset.graph_offsets())) return given;
  if (!given.graph_offsets().empty()) {
    fail(dataset.name(), ": the sampler is of another set of graphs; make it from this dataset");
  }
  const std::optional<Expansion> draws = given.expansion(1);
  if (!draws || !given.is_uniform()) {
    fail(dataset.name(), ": it is a set of graphs, whose batches are whole graphs; ",
         "use a GraphSampler, or a NeighborSampler that draws uniformly");
  }
  return GraphSampler(draws->graph, dataset.graph_offsets(), {draws->fanouts, draws->replace});
}

/// Turns a task's training items into what the planner and the loader take: a sampler and seeds.
class TaskBatches {
 public:
  /// `task` must outlive it.
  TaskBatches(const AnyTask& task, const AnySampler& given, std::size_t batch_size,
              const std::optional<Schema>& trained)
      : neighbors_(sampler_for(task, given, trained)),
        sampler_(neighbors_),
        batch_size_(batch_size) {
    const AnySampler& sampler = neighbors_;
    if (const auto nodes = task.nodes(Split::train)) {
      seeds_ = *nodes;
      return;
    }
    if (batch_size == 0) fail("fit: a batch size of 0; give at least 1");
    if (task.items(Split::train) == 0) fail("fit: the task has no training items; give it some");
    if (sampler.forms_batches()) {
      fail("fit: this sampler picks its own subgraphs, which need not hold an item's nodes ",
           "together; choose one that starts from seeds, such as NeighborSampler or LaborSampler");
    }
    if (sampler.temporal() != nullptr) check_timed_task(task);
    if (sampler.graph_offsets().empty()) check_sees_no_more(sampler, task);
    const ItemSampler& items =
        items_.emplace(task.dataset().graph(), items_of(task), batch_size, sampler);
    sampler_ = items;
    batch_size_ = items.batch_size();
    constexpr std::size_t trial_batches = 4;
    places_.resize(std::min(task.items(Split::train), trial_batches * batch_size_));
    std::iota(places_.begin(), places_.end(), NodeId{0});
  }

  const AnySampler& sampler() const { return sampler_; }
  /// Empty unless the items are nodes.
  std::span<const NodeId> seeds() const { return seeds_; }
  std::size_t batch_size() const { return batch_size_; }
  std::size_t batches() const { return sampler_.batches(seeds_.size(), batch_size_); }
  bool are_nodes() const { return !items_; }
  /// The most links that a batch leaves out of its messages.
  std::size_t hidden_links() const { return items_ && items_->hides_edges() ? batch_size_ : 0; }

  /// Fills in what the planner is to try.
  void describe(PlanRequest& request) const {
    request.loader.batch_size = batch_size_;
    if (!items_) return;
    request.sampler = ItemsByPlace{*items_};
    request.seeds = places_;
    request.loader.shuffle = false;
    request.items = GroupedSampler{sampler_, items_->group()};
    request.slot_bytes = BatchSlot::bytes_for_seeds(saturating_mul(batch_size_, items_->group()));
    request.later_host_bytes += schedule_bytes(sampler_, {}, request.features.size(), false) -
                                items_->resident_bytes() + (batch_size_ * sizeof(std::size_t));
  }

  /// The sampler that it was given.
  const AnySampler& neighbors() const { return neighbors_; }

  /// How that samples by time, if it does.
  std::optional<TemporalSamplerOptions> temporal() const {
    if (neighbors_.temporal() == nullptr) return std::nullopt;
    return *neighbors_.temporal();
  }

  /// Puts another that draws the same in its place, in a request that describe() filled in.
  void draw_with(const AnySampler& neighbors, PlanRequest& request) const {
    if (!items_ || !request.items) {
      request.sampler = neighbors;
      return;
    }
    ItemSampler items = *items_;
    items.draw_with(neighbors);
    request.items->sampler = items;
  }

  /// The items of a batch from the loader. Valid until the next call. Empty if they are nodes.
  std::span<const std::size_t> items_in(const Batch& batch) {
    if (!items_) return {};
    const std::size_t first = (batch.index * batch_size_) + (batch.first_seed / items_->group());
    listed_.resize(batch.seeds.size() / items_->group());
    for (std::size_t i = 0; i < listed_.size(); ++i)
      listed_[i] = items_->item_at(batch.epoch_key, first + i);
    return listed_;
  }

 private:
  /// A sampler on the whole graph, or on another split of it, would pass messages along held-out
  /// links. This looks for the first few hundred of them.
  static void check_sees_no_more(const AnySampler& sampler, const AnyTask& task) {
    const std::optional<Expansion> expansion = sampler.expansion(1);
    const Graph& own = task.dataset().graph();
    if (!expansion || expansion->graph.num_nodes() != own.num_nodes()) return;
    for (const Split split : {Split::val, Split::test}) {
      for (std::size_t item = 0; item < std::min<std::size_t>(task.items(split), 512); ++item) {
        std::vector<NodeId> ends(task.seeds_per_item(split));
        task.seeds(split, item, RandomKey().derive(item), ends);
        if (ends.size() < 2 || !are_linked(expansion->graph, ends[0], ends[1]) ||
            are_linked(own, ends[0], ends[1]))
          continue;
        fail("fit: the sampler's graph has the held-out link of nodes ", ends[0], " and ", ends[1],
             ", which would leak; make the sampler on task.dataset().graph()");
      }
    }
  }

  static Items items_of(const AnyTask& task) {
    Items items{task.items(Split::train), task.seeds_per_item(Split::train),
                [&task](std::size_t item, RandomKey key, std::span<NodeId> out) {
                  task.seeds(Split::train, item, key, out);
                }};
    if (task.hides_links() && items.group > 1 && task.dataset().num_graphs() == 0) {
      items.hide_edges = [&task](const SampleRequest& request, Sample& sample) {
        task.hide_links(request, sample);
      };
    }
    if (task.dataset().graph().has_times())
      items.time = [&task](std::size_t item) { return task.time(Split::train, item); };
    return items;
  }

  AnySampler neighbors_;
  AnySampler sampler_;
  std::span<const NodeId> seeds_;
  std::size_t batch_size_;
  std::optional<ItemSampler> items_;
  std::vector<NodeId> places_;  // The first few batches', which stand for all in the plan.
  std::vector<std::size_t> listed_;
};

}  // namespace sagebrush::detail
