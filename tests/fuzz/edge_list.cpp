// Edges as text: lists, adjacency lists and matrices, JSON and GraphML.

#include <sagebrush/import/edges/edge_list.hpp>
#include <span>
#include <utility>
#include <vector>

#include "fuzz/importing.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::Import import(size);
  sb::detail::Nodes& nodes = import.intake.nodes;
  if (size % 11 == 0) import.sources.edge_format = sb::EdgeFormat::adjlist;
  if (size % 11 == 1) import.sources.edge_format = sb::EdgeFormat::matrix;
  if (size % 13 == 0) import.sources.bipartite = true;
  if (size % 17 == 0) import.sources.encoding = "utf-16";
  fuzz::accepts([&] {
    std::vector<sb::NodeId> codes;
    const auto keep = [&](std::span<const sb::NodeId> ends, std::span<const float> weights) {
      fuzz::require(weights.empty() || 2 * weights.size() == ends.size());
      codes.insert(codes.end(), ends.begin(), ends.end());
    };
    sb::detail::TableText text = import.open(fuzz::blob_of(data, size), "--edges");
    if (const auto count = text.conversion.value_or(sb::detail::Conversion()).unnamed_nodes)
      import.intake.count_nodes("edges", *count);
    sb::detail::EdgeList(import.intake, std::move(text)).read(keep, sb::detail::no_progress);
    if (nodes.is_open()) nodes.close("edges");
    for (const sb::NodeId code : codes) {
      const sb::NodeId node = nodes.node(code);
      fuzz::require(node < nodes.size() && nodes.code(nodes.id(node)) == code);
    }
  });
  import.check_notes();
  return 0;
}
