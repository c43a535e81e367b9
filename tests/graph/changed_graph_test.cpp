#include <sagebrush/graph/graph.hpp>

#include "support/check.hpp"
#include "support/files.hpp"

TEST_CASE("A graph notices that its file was rewritten or cut, mapped or not") {
  const std::size_t memory = GENERATE(0U, 1U);
  const test::TempDir dir;
  const std::vector<sb::NodeId> ends{0, 4000};
  sb::Graph::from_edges(ends, ends).save(dir / "g");
  const auto graph = sb::Graph::open(dir / "g", {.memory = memory});
  REQUIRE(graph.is_in_memory() == (memory == 0));
  graph.check_file();

  test::patch_file(dir / "g", test::fs::file_size(dir / "g") - 4, "\1");
  CHECK_FAILS(graph.check_file(), "/g: ", "modified");
  CHECK_FAILS(graph.save(dir / "copy"), "/g: ", "modified");
  test::fs::resize_file(dir / "g", 4096);
  CHECK_FAILS(graph.degree(4000), "/g: ", memory == 0 ? "shrank" : "ends after 4096 bytes");
}
