// The program on a graph with times.

#include <numeric>
#include <sagebrush/io/npy.hpp>
#include <string>

#include "cli/run_program.hpp"
#include "support/array_folder.hpp"

TEST_CASE("The program samples a graph with times by them, and scores as it trained", "[cli]") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  test::Random random(1);
  const test::ArrayFolder folder(random.reals(400), {4}, random.ids(100, 2));
  const auto run = [&](const std::string& words) { return test::run_program(folder, words); };
  CHECK(run("train . --temporal last").err.find("no times") != std::string::npos);
  std::vector<double> times(100);
  std::iota(times.begin(), times.end(), 0);
  sb::save_npy(folder / "node_times.npy", times);

  const std::string train = "train . --fanouts 1,1 --epochs 1 --json ";
  const auto trained = run(train + "--temporal uniform --save m").last_json();
  CHECK(trained["unseen_test_nodes"] == 20);
  CHECK(trained["test_loss"] != run(train).last_json()["test_loss"]);
  const double loss = run("evaluate . --model m --json").last_json()["loss"];
  CHECK(std::abs(loss - trained["test_loss"].get<double>()) < 1e-5);
  CHECK(run("predict . --model m --embeddings --out e.npy").status == 0);
  for (const std::string flag : {"--sampler labor", "--replace"})
    CHECK(run(train + flag).err.find(flag + " would read the future") != std::string::npos);
}

TEST_CASE("Standardizing reads no node that is later than the training links", "[cli]") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const auto loss_with = [](float last_feature) {
    const test::TempDir folder;
    std::vector<float> features = test::Random(1).reals(40);
    features.back() = last_feature;
    std::vector<std::int64_t> ends(78);  // A path.
    std::iota(ends.begin(), ends.begin() + 39, 0);
    std::iota(ends.begin() + 39, ends.end(), 1);
    sb::save_npy(folder / "features.npy", features, {40, 1});
    sb::save_npy(folder / "edge_index.npy", ends, {2, 39});
    sb::save_npy(folder / "node_times.npy", test::first_nodes(40));
    return test::run_program(folder,
                             "train . --task links --standardize --hidden 4 --epochs 1 --json")
        .last_json()
        .at("val_loss");
  };
  CHECK(loss_with(0) == loss_with(1000));
}
