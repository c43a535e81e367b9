// The program on a set of graphs.

#include <sagebrush/io/npy.hpp>
#include <string>

#include "cli/run_program.hpp"
#include "support/graph_sets.hpp"

namespace {

/// A plain folder of 48 rings of 6 nodes.
void write_rings(const test::TempDir& folder) {
  const sb::Dataset rings = test::rings(std::vector<sb::NodeId>(48, 6));
  const std::filesystem::path to = folder / "rings";
  create_directory(to);
  sb::save_npy(to / "features.npy", rings.source().gather<float>(test::first_nodes(288)), {288, 4});
  std::vector<sb::NodeId> sources;
  std::vector<sb::NodeId> destinations;
  sb::detail::for_each_edge(rings.graph(), [&](sb::NodeId source, sb::NodeId destination) {
    sources.push_back(source);
    destinations.push_back(destination);
  });
  sources.insert(sources.end(), destinations.begin(), destinations.end());
  sb::save_npy(to / "edge_index.npy", sources, {2, destinations.size()});
  sb::save_npy(to / "graph_offsets.npy", rings.graph_offsets());
  sb::save_npy(to / "labels.npy", rings.labels());
  sb::save_npy(to / "train_idx.npy", rings.train());
  sb::save_npy(to / "val_idx.npy", rings.val());
  sb::save_npy(to / "test_idx.npy", rings.test());
}

}  // namespace

TEST_CASE("The program learns, scores and explains one label for each graph", "[cli]") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  write_rings(folder);
  CHECK(test::run_program(folder, "info rings --json").last_json()["graphs"] == 48);

  const auto trained =
      test::run_program(folder, "train rings --readout attention  --epochs 8 --save m --json")
          .last_json();
  CHECK(trained["chosen_flags"] == "--arch gin --layers 3 --batch-size 2 --lr 0.003");
  CHECK(trained["test_accuracy"] > 0.8);
  const auto scored = test::run_program(folder, "evaluate rings --model m --json").last_json();
  CHECK(scored["graphs"] == 8);
  CHECK(scored["accuracy"] == trained["test_accuracy"]);
  CHECK(
      test::run_program(folder, "train rings --resume m --epochs 9 --json").last_json()["steps"] ==
      16);

  test::write_file(folder / "some.txt", "7\n2\n");
  test::run_program(folder,
                    "predict rings --model m --nodes some.txt --out p.csv --attention a.csv");
  const std::string classes = test::read_file(folder / "p.csv");
  CHECK(classes.starts_with("id,class,probability\n7,1,"));
  CHECK(classes.find("\n2,0,") != std::string::npos);
  const std::string weights = test::read_file(folder / "a.csv");
  CHECK(weights.starts_with("graph,node,weight\n2,12,0."));
  CHECK(weights.find("\n7,47,0.") != std::string::npos);
  CHECK(std::ranges::count(weights, '\n') == 13);

  test::run_program(folder, "predict rings --model m --embeddings --out e.npy");
  CHECK(sb::load_npy<float>(folder / "e.npy").size() == std::size_t{48} * 64);

  CHECK(test::lacking(test::run_program(folder, "train rings --sampler cluster").err,
                      {"--sampler", "a set of graphs"}) == test::nothing);
  CHECK(test::lacking(test::run_program(folder, "train rings --task links --readout max").err,
                      {"--readout", "a set of graphs"}) == test::nothing);
}
