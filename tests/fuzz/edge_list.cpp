#include <sagebrush/import/edges/edge_list.hpp>
#include <span>
#include <vector>

#include "fuzz/importing.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::Import import(size);
  sb::detail::Nodes& nodes = import.intake.nodes;
  fuzz::accepts([&] {
    std::vector<sb::NodeId> codes;
    const auto keep = [&](std::span<const sb::NodeId> ends, std::span<const float> weights) {
      fuzz::require(weights.empty() || 2 * weights.size() == ends.size());
      codes.insert(codes.end(), ends.begin(), ends.end());
    };
    sb::detail::EdgeList(import.intake, fuzz::blob_of(data, size))
        .read(keep, sb::detail::no_progress);
    if (nodes.is_open()) nodes.close("edges");
    for (const sb::NodeId code : codes) {
      const sb::NodeId node = nodes.node(code);
      fuzz::require(node < nodes.size() && nodes.code(nodes.id(node)) == code);
    }
  });
  import.check_notes();
  return 0;
}
