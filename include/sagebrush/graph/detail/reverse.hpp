#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>

#include "sagebrush/graph/build.hpp"
#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/graph/graph.hpp"

namespace sagebrush::detail {

/// Whether every edge has its reverse, by a 64-bit checksum. A collision would only cost locality.
inline bool is_symmetric(const Graph& graph) {
  const auto hash = [](std::uint64_t a, std::uint64_t b) {
    std::uint64_t word = ((a << 32U) | b) * 0x9E3779B97F4A7C15U;
    word = (word ^ (word >> 30U)) * 0xBF58476D1CE4E5B9U;
    return word ^ (word >> 27U);
  };
  std::uint64_t sum = 0;
  for_each_edge(graph, [&](NodeId from, NodeId to) { sum += hash(from, to) - hash(to, from); });
  return sum == 0;
}

/// The graph with its edges turned around, in a scratch file. Sorting takes `memory`, and the
/// result keeps at most `resident`.
inline Graph reversed(const Graph& graph, std::size_t memory, std::size_t resident,
                      const std::filesystem::path& scratch) {
  return scratch_graph(scratch, resident, [&](WriteAt write) {
    EdgeSorter sorter(graph.num_edges(), memory, scratch);
    for_each_edge(graph, [&](NodeId from, NodeId to) { sorter.add(to, from); });
    GraphWriter writer(write, graph_header(graph.num_nodes(), graph.num_edges(), false, false));
    sorter.drain([&](NodeId from, NodeId to) { writer.add(from, to); });
    return writer.finish();
  });
}

}  // namespace sagebrush::detail
