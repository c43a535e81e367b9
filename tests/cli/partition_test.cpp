#include <nlohmann/json.hpp>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/graph/partitioners.hpp>

#include "cli/run_program.hpp"
#include "support/paths.hpp"
#include "support/toy_dataset.hpp"

namespace {

nlohmann::json partition_report(const test::TempDir& folder, const std::string& arguments) {
  const test::Ran ran = test::run_program(folder, arguments);
  REQUIRE(ran.err == test::nothing);
  return nlohmann::json::parse(ran.out);
}

}  // namespace

TEST_CASE("sagebrush partition reports and saves what import and info then use") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const sb::Graph graph = sb::Dataset::open(folder.path()).graph();
  const auto report =
      partition_report(folder, "partition . --parts 7 --method ldg --seed 4 --out saved --json");
  const auto saved = sb::Partition::open(folder / "saved", graph);
  CHECK(test::vector_of(saved.assignment()) ==
        test::vector_of(sb::partition(graph, {7, sb::Partitioner::ldg, 4}).assignment()));
  const auto quality = quality_of(saved, graph);
  const nlohmann::json expected = {{"parts", 7},
                                   {"cut_edges", quality.cut_edges},
                                   {"cut", quality.cut},
                                   {"smallest_part", quality.smallest},
                                   {"largest_part", quality.largest},
                                   {"imbalance", quality.imbalance}};
  const std::string import = "import . --order parts --json ";
  for (const auto& json :
       {report, partition_report(folder, import + "a --partition saved"),
        partition_report(folder, import + "b --parts 7 --partitioner ldg --seed 4"),
        partition_report(folder, "info b --json")}) {
    for (const auto& item : expected.items()) CHECK(json[item.key()] == item.value());
  }
  const test::Ran plain =
      test::run_program(folder, "partition a/edges.graph --parts 3 --imbalance 0 --one-pass");
  CHECK(test::lacking(plain.out, {"3 of 100 to 100 nodes", "% of all"}).empty());
}

TEST_CASE("Bad partition commands give one message and status 1 or 2") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const std::vector<std::tuple<std::string, int, std::string>> cases = {
      {"partition .", 2, "--parts"},
      {"partition . --parts 0", 2, "at least 1"},
      {"partition . --parts 2 --method best", 2, "fennel|ldg"},
      {"partition . --parts 2 --imbalance -1", 2, "from 0"},
      {"partition . --parts 301", 1, "300 nodes"},
      {"partition . --parts 2 --memory 1MiB", 1, "raise it"},
      {"partition . --parts 2 --out absent/file", 1, "absent/file"},
      {"import . x --order parts", 1, "--parts"},
      {"import . x --parts 2", 1, "the order 'parts'"},
      {"import . x --order parts --partitioner ldg", 2, "--parts"},
      {"import . x --order parts --partition labels.npy", 1, "not a partition"},
  };
  for (const auto& [arguments, status, words] : cases) {
    const test::Ran ran = test::run_program(folder, arguments);
    INFO(arguments << " gave " << ran.err);
    CHECK(ran.status == status);
    CHECK(test::lacking(ran.err, {"sagebrush: ", words}).empty());
    CHECK(std::count(ran.err.begin(), ran.err.end(), '\n') == 1);
  }
}

TEST_CASE("Partitioning stays within a budget that the edges do not fit") {
  SKIP_IF_SANITIZED("a sanitizer's own memory would count");
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  // Both directions of these edges take 7 MiB, and those between clusters over 10 MiB.
  constexpr std::size_t nodes = 30'000;
  constexpr std::size_t edges = 900'000;
  const test::TempDir folder;
  test::Random random(1);
  sb::save_npy(folder / "features.npy", random.reals(nodes));
  sb::save_npy(folder / "edge_index.npy", random.ids(2 * edges, nodes), {2, edges});
  sb::save_npy(folder / "labels.npy", random.ids(nodes, 3));
  sb::save_npy(folder / "train_idx.npy", random.ids(10, nodes));
  const auto [command, budget] =
      GENERATE(std::pair("partition .", 16), std::pair("import . out --order parts", 16),
               std::pair("import . out --order parts", 13));
  const auto report = partition_report(
      folder, sb::detail::text(command, " --parts 2000 --json --memory ", budget, "MiB"));
  CHECK(report["peak_rss_bytes"] <= budget << 20);
  CHECK(report["imbalance"] <= 0.1);
}
