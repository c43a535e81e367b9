#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/detail/row_sample.hpp"
#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/io/detail/crc32.hpp"
#include "sagebrush/task/detail/any_task.hpp"

namespace sagebrush::detail {

/// A checksum for each part of a dataset. The names are part of the format of a checkpoint.
using Fingerprint = std::map<std::string, std::uint64_t>;

/// It covers all labels and splits, and an even sample of the rows and of the edges, so it takes a
/// moment at any size. It goes by values, so a plain folder and its import have the same one.
SAGEBRUSH_OUT_OF_LINE Fingerprint fingerprint_of(const Dataset& dataset) {
  Fingerprint sums;
  const auto add = [&]<class T>(const char* part, std::span<const T> values) {
    std::uint64_t& sum = sums[part];
    const std::uint64_t count = values.size();
    for (const auto bytes : {std::as_bytes(std::span(&count, 1)), std::as_bytes(values)})
      sum = Crc32::extended(static_cast<std::uint32_t>(sum), bytes);
  };
  const auto add_rows = [&](const char* part, const AnySource& store) {
    for (const std::size_t id : evenly_spaced(store.size(), rows_to_sample(store)))
      add(part, std::span<const float>(row_of(store, id)));
  };

  const Schema& schema = dataset.schema();
  if (!dataset.has_types()) add_rows("features", dataset.source());
  for (std::size_t type = 0; type < schema.node_types.size(); ++type)
    add_rows("features", dataset.source(static_cast<TypeId>(type)));
  for (const std::string& name : schema.relations) add("edges", std::span<const char>(name));
  if (const auto relations = dataset.graph().edge_relations(); !relations.empty())
    add("edges", relations);
  add("labels", dataset.labels());
  add("labels", dataset.targets().flat());
  for (const std::span<const NodeId> split : {dataset.train(), dataset.val(), dataset.test()})
    add("splits", split);

  if (dataset.num_graphs() != 0) add("graphs", dataset.graph_offsets());

  const Graph& graph = dataset.graph();
  std::vector<std::uint64_t> sample = {graph.num_edges()};
  for (const std::size_t edge : evenly_spaced(graph.num_edges(), 2048))
    sample.push_back(graph.source(edge));
  for (const std::size_t node : evenly_spaced(graph.num_nodes(), 2048))
    sample.push_back(graph.in_edges(static_cast<NodeId>(node)).first);
  add("edges", std::span<const std::uint64_t>(sample));
  if (graph.has_times()) {
    add("edges", graph.edge_times());
    add("edges", graph.node_times());
  }
  add("edge weights", graph.weights());
  sums["edge features"] = 0;
  if (const auto& edges = dataset.edge_features()) add_rows("edge features", *edges);
  return sums;
}

/// Adds a checksum of a task's items, from the seeds of a sample of them. Labelled nodes need none,
/// since the dataset's covers them.
inline void add_items(Fingerprint& sums, const AnyTask& task) {
  if (task.nodes(Split::train)) return;
  std::uint32_t sum = 0;
  for (const Split split : {Split::train, Split::val, Split::test}) {
    if (task.items(split) == 0) continue;
    std::vector<NodeId> seeds(task.seeds_per_item(split));
    const std::array<std::uint64_t, 3> sizes = {task.items(split), seeds.size(),
                                                task.hides_links() ? 1U : 0U};
    sum = Crc32::extended(sum, std::as_bytes(std::span(sizes)));
    for (const std::size_t item : evenly_spaced(task.items(split), 256)) {
      task.seeds(split, item, RandomKey().derive(item), seeds);
      sum = Crc32::extended(sum, std::as_bytes(std::span(seeds)));
      if (!task.dataset().graph().has_times()) continue;
      const Time time = task.time(split, item);
      sum = Crc32::extended(sum, std::as_bytes(std::span(&time, 1)));
    }
  }
  sums["task's items"] = sum;
}

/// Throws if the dataset is not the one that a run had. A run with no fingerprint passes.
inline void check_same_data(const Fingerprint& saved, const Fingerprint& found,
                            const Dataset& dataset) {
  std::string parts;
  if (!saved.empty() && saved.size() != found.size()) parts = "task's items";
  for (const auto& [part, sum] : saved) {
    if (const auto now = found.find(part); now != found.end() && now->second != sum)
      parts += text(parts.empty() ? "" : ", ", part);
  }
  if (parts.empty()) return;
  fail(dataset.name(), ": this is not the data of the run to resume, whose ", parts,
       " differ; resume on the same data and task, or start a new run from its weights (--init)");
}

}  // namespace sagebrush::detail
