#pragma once

#include <concepts>
#include <cstddef>
#include <forward_list>
#include <span>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/targets.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/nn/tensor.hpp"
#include "sagebrush/train/metrics.hpp"

namespace sagebrush {

/// A batch, or one part of it, with the task's training items that its seeds came from.
class TaskBatch : public Batch {
 public:
  TaskBatch(const Batch& batch, std::span<const std::size_t> items) : Batch(batch), items_(items) {}

  /// Each item's number. The seeds of `items()[0]` are the first output rows, and so on.
  std::span<const std::size_t> items() const { return items_; }

  /// Picks these items' rows out of `all`, which has `width` values for each training item. The
  /// result stays valid through the backward pass.
  Targets targets(std::span<const float> all, std::size_t width = 1) const {
    std::vector<float>& picked = targets_.emplace_front();
    picked.reserve(items_.size() * width);
    for (const std::size_t item : items_) {
      if ((item + 1) * width > all.size()) {
        detail::fail("TaskBatch::targets: ", all.size(), " values have no row for item ", item,
                     "; give ", width, " for each training item");
      }
      const std::span<const float> row = all.subspan(item * width, width);
      picked.insert(picked.end(), row.begin(), row.end());
    }
    return {picked, width};
  }

 private:
  std::span<const std::size_t> items_;
  mutable std::forward_list<std::vector<float>> targets_;
};

/// What fit() trains a model to do. A task has items, such as nodes or links. Each item needs the
/// model's outputs for a few nodes, its seeds. docs/tasks.md has a whole example.
///
/// fit() copies the task, and calls `seeds` from several threads at once. A task may also have:
///
/// - `classes()`: the number of values that it scores for each item;
/// - `resident_bytes()`: the memory that it holds beside its dataset's;
/// - `hides_links()`: true to leave the edges between the first two seeds of each item out of its
///   batch's messages. The default is true for Task::links, and otherwise false.
/// - `time(split, item)`: when the item happens, as a Time. A graph with times needs it, and the
///   item's seeds then see only what is strictly earlier. That takes the place of `hides_links()`.
template <class T, class Ctx>
concept TrainingTask =
    std::copy_constructible<T> &&
    requires(const T& task, Split split, std::size_t item, RandomKey key, std::span<NodeId> seeds,
             Tensor<Ctx> outputs, const TaskBatch& batch, Rows<const double> rows,
             MetricAccumulator& metrics) {
      // The graph that messages pass along, and the features.
      { task.dataset() } -> std::same_as<const Dataset&>;
      // Says which figures `score` adds up to, and so which one picks the best epoch.
      { task.kind() } -> std::convertible_to<Task>;
      { task.items(split) } -> std::convertible_to<std::size_t>;
      { task.seeds_per_item(split) } -> std::convertible_to<std::size_t>;
      // Fills `seeds`. Random choices, such as negatives, must come from `key` alone.
      task.seeds(split, item, key, seeds);
      // The mean of the items' own losses. `outputs` has a row for each of their seeds. An item's
      // loss must not depend on other items, since a budget or ranks may cut a batch anywhere.
      { task.loss(outputs, batch) } -> std::same_as<Loss<Ctx>>;
      // Adds one item to the figures. `rows` are the outputs for its seeds, on the host.
      task.score(rows, split, item, metrics);
    };

}  // namespace sagebrush
