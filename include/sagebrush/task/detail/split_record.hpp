#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>

#include "sagebrush/graph/link_split.hpp"
#include "sagebrush/task/detail/any_task.hpp"

namespace sagebrush::detail {

/// Writes and checks Schema::link_split, by which a model remembers the links that it held out.
class SplitRecord {
 public:
  /// Both must outlive it.
  SplitRecord(const Dataset& dataset, const LinkSplit& split) : dataset_(dataset), split_(split) {}

  /// Throws if a model with this schema has learned from the held-out links of `which`.
  void check(Budget& budget, const Schema& schema, Split which) const {
    if (schema.link_split.empty()) return;
    const HeldOutLinks& links = which == Split::val ? split_.val() : split_.test();
    if (!has_trained_on(schema.link_split, graph_checksum(budget), links)) return;
    fail(dataset_.name(), ": the model was trained on another split of this graph, so it ",
         "has seen these held-out links; give it the dataset, in the same order, and the ",
         "split that it was trained with");
  }

  void write(TaskSetup& setup) const {
    const std::uint64_t graph = graph_checksum(setup.budget);
    setup.link_split = {graph, checksum(split_.val()), checksum(split_.test())};
    const std::optional<Schema>& before = setup.record.schema;
    if (before && (has_trained_on(before->link_split, graph, split_.val()) ||
                   has_trained_on(before->link_split, graph, split_.test()))) {
      setup.link_split.resize(1);  // No held-out links of this graph are fair any more.
      setup.warnings.emplace_back(
          "the model was trained on another split of this graph, so it has seen links that are now "
          "held out, and their figures are too good");
    }
  }

 private:
  /// Whether a model with this Schema::link_split learned from the graph whose checksum is `graph`,
  /// and held out other links than these.
  static bool has_trained_on(std::span<const std::uint64_t> trained, std::uint64_t graph,
                             const HeldOutLinks& links) {
    return !trained.empty() && trained.front() == graph && !links.positives.empty() &&
           std::find(trained.begin() + 1, trained.end(), checksum(links)) == trained.end();
  }

  std::uint64_t graph_checksum(Budget& budget) const {
    const Reservation held(budget, "the nodes' degrees", dataset_.num_nodes() * sizeof(NodeId));
    return LinkSplitAccess::checksum(split_, dataset_.num_nodes());
  }

  static std::uint64_t checksum(const HeldOutLinks& links) {
    std::uint64_t sum = 0;
    for (const Link link : links.positives) sum += RandomKey().bits(link_key(link.from, link.to));
    return sum;
  }

  const Dataset& dataset_;
  const LinkSplit& split_;
};

}  // namespace sagebrush::detail
