#include <sagebrush/graph/graph.hpp>

#include "cli/run_program.hpp"
#include "support/inputs.hpp"

TEST_CASE("An id far beyond the edges is refused before its nodes take memory") {
  const test::TempDir folder;
  sb::save_npy(folder / "e.npy", std::vector{0, 1, 2, 1, 2, 200'000'000}, {2, 3});
  CHECK_FAILS(sb::Graph::open(folder / "e.npy", {.memory = sb::MiB(64)}), "e.npy",
              "200000001 nodes", "may take 64");
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  for (const char* method : {"fennel", "ldg --one-pass", "hash"}) {
    const test::Ran ran = run_program(
        folder, sb::detail::text("partition e.npy --parts 2 --memory 64MiB --method ", method));
    CHECK(ran.status == 1);
    CHECK(test::lacking(ran.err, {"e.npy", "200000001 nodes", "--memory", "gaps"}) ==
          test::nothing);
  }
}

TEST_CASE("partition keeps to its budget for an edge list, and beside large labels and weights") {
  SKIP_IF_SANITIZED("a sanitizer's own memory would count");
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  constexpr std::size_t nodes = 20'000;
  constexpr std::size_t edges = 1'200'000;
  const test::TempDir folder;
  test::Random random(1);
  sb::save_npy(folder / "features.npy", random.reals(nodes));
  sb::save_npy(folder / "edge_index.npy", random.ids(2 * edges, nodes), {2, edges});
  sb::save_npy(folder / "edge_weight.npy", std::vector<float>(edges, 1));
  sb::save_npy(folder / "labels.npy", std::vector<float>(200 * nodes, 0.5), {nodes, 200});
  sb::save_npy(folder / "train_idx.npy", std::vector{0});
  const std::string flags = " --parts 8 --one-pass --json --out ";
  REQUIRE(run_program(folder, "partition ." + flags + "roomy").status == 0);
  for (const char* input : {".", "edge_index.npy"}) {
    const test::Ran ran =
        run_program(folder, sb::detail::text("partition ", input, flags, "tight --memory 16MiB"));
    REQUIRE(ran.err == test::nothing);
    CHECK(ran.last_json().at("peak_rss_bytes") <= sb::MiB(16));
    CHECK((test::read_file(folder / "tight") == test::read_file(folder / "roomy")));
  }
}
