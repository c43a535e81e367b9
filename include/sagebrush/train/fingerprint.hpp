#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/row_sample.hpp"
#include "sagebrush/graph/edge_scan.hpp"
#include "sagebrush/io/crc32.hpp"

namespace sagebrush::detail {

/// A checksum for each part of a dataset. The names are part of the format of a checkpoint.
using Fingerprint = std::map<std::string, std::uint64_t>;

/// It covers all labels and splits, and an even sample of the rows and of the edges, so it takes a
/// moment at any size. It goes by values, so a plain folder and its import have the same one.
inline Fingerprint fingerprint_of(const Dataset& dataset) {
  Fingerprint sums;
  const auto add = [&]<class T>(const char* part, std::span<const T> values) {
    std::uint64_t& sum = sums[part];
    const std::uint64_t count = values.size();
    for (const auto bytes : {std::as_bytes(std::span(&count, 1)), std::as_bytes(values)})
      sum = Crc32::extended(static_cast<std::uint32_t>(sum), bytes);
  };
  const auto add_rows = [&](const char* part, const AnyFeatureStore& store) {
    RowProbe probe(store);
    for (const std::size_t id : evenly_spaced(store.size(), rows_to_sample(store)))
      add(part, probe(id));
  };

  add_rows("features", dataset.features());
  add("labels", dataset.labels());
  add("labels", dataset.targets().flat());
  for (const std::span<const NodeId> split : {dataset.train(), dataset.val(), dataset.test()})
    add("splits", split);

  const Graph& graph = dataset.graph();
  std::vector<std::uint64_t> sample = {graph.num_edges()};
  for (const std::size_t edge : evenly_spaced(graph.num_edges(), 2048))
    sample.push_back(graph.source(edge));
  for (const std::size_t node : evenly_spaced(graph.num_nodes(), 2048))
    sample.push_back(graph.in_edges(static_cast<NodeId>(node)).first);
  add("edges", std::span<const std::uint64_t>(sample));
  add("edge weights", graph.weights());
  sums["edge features"] = 0;
  if (const auto& edges = dataset.edge_features()) add_rows("edge features", *edges);
  return sums;
}

/// Throws if the dataset is not the one that a run had. A run with no fingerprint passes.
inline void check_same_data(const Fingerprint& saved, const Fingerprint& found,
                            const Dataset& dataset) {
  std::string parts;
  for (const auto& [part, sum] : saved) {
    if (const auto now = found.find(part); now != found.end() && now->second != sum)
      parts += text(parts.empty() ? "" : ", ", part);
  }
  if (parts.empty()) return;
  fail(dataset.folder(), ": this is not the data of the run to resume, whose ", parts,
       " differ; resume on the same data, or start a new run from its weights (--init)");
}

}  // namespace sagebrush::detail
