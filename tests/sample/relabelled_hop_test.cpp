#include <sagebrush/sample/sample.hpp>
#include <vector>

#include "support/check.hpp"

TEST_CASE("A sample takes relabelled hops between ordinary ones") {
  using HopIds = std::vector<sb::NodeId>;
  const auto from = [](const HopIds& sources) {
    return [&sources](std::span<const sb::NodeId> destinations, sb::Hop& hop) {
      hop.sources = sources;
      hop.offsets.resize(destinations.size() + 1, sources.size());
    };
  };
  sb::Sample sample;
  sample.start(HopIds{7}, 100);
  sample.add_hop(from({40}));
  sample.add_relabelled_hop([](HopIds& nodes, sb::Hop& hop) {
    nodes.push_back(90);
    hop.offsets = {0, 1, 2};
    hop.sources = {2, 0};
  });
  sample.add_hop(from({90, 5, 40}));
  CHECK(test::vector_of(sample.nodes()) == HopIds{7, 40, 90, 5});
  CHECK(test::vector_of(sample.blocks()[0].edges().sources) == HopIds{2, 3, 1});
  CHECK(test::vector_of(sample.blocks()[1].nodes()) == HopIds{7, 40, 90});

  sample.start(HopIds{7});
  CHECK_FAILS(sample.add_relabelled_hop([](HopIds&, sb::Hop&) {}), "1 offsets for 1 destinations");
}
