#pragma once

// What a prepared folder has if it is a set of graphs.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <sagebrush/data/manifest.hpp>
#include <sagebrush/import/detail/job.hpp>
#include <sagebrush/io/npy.hpp>
#include <vector>

namespace sagebrush::detail {

inline void check_order_of_set(const ImportJob& job) {
  if (job.options.order == NodeOrder::original) return;
  fail(job.out, ": this is a set of graphs, whose rows lie graph by graph, and not in the order '",
       name_of(job.options.order), "'; leave out --order");
}

inline void write_graph_offsets(ImportJob& job, const std::vector<NodeId>& offsets,
                                const std::filesystem::path& draft) {
  save_npy(draft / graph_offsets_name, offsets);
  ImportSummary& summary = job.summary;
  summary.graphs = offsets.size() - 1;
  summary.smallest_graph = offsets.back();
  for (std::size_t graph = 0; graph < summary.graphs; ++graph) {
    const std::size_t nodes = offsets[graph + 1] - offsets[graph];
    summary.smallest_graph = std::min(summary.smallest_graph, nodes);
    summary.largest_graph = std::max(summary.largest_graph, nodes);
  }
}

}  // namespace sagebrush::detail
