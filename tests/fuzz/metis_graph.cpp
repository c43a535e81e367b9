#include <cstdlib>
#include <sagebrush/import/edges/metis_graph.hpp>

#include "fuzz/fuzz.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::accepts([&] {
    sb::detail::MetisGraph graph({fuzz::blob_of(data, size)});
    graph.scan([&](std::size_t from, std::size_t to, double) {
      if (from >= graph.nodes() || to >= graph.nodes()) std::abort();
    });
  });
  return 0;
}
