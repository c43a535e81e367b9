// train --task links, and what the other commands do with its models.

#include <cstddef>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

#include "run_program.hpp"
#include "same_run.hpp"
#include "support/toy_dataset.hpp"

namespace {

constexpr const char* train_toy_links =
    "train . --json --task links --hidden 8 --fanouts 3,3 --lr 0.03 --threads 1 ";

/// ToyDataset's edges stay within a class. Returns how often a node's embedding has a larger dot
/// product with another of its class than with one of another class.
double share_closer_to_own_class(const test::fs::path& embeddings_file, std::size_t width) {
  const std::vector<float> rows = sb::load_npy<float>(embeddings_file);
  REQUIRE(rows.size() == test::ToyDataset::nodes * width);
  const auto dot = [&](std::size_t a, std::size_t b) {
    return std::inner_product(&rows[a * width], &rows[a * width] + width, &rows[b * width], 0.0);
  };
  double share = 0;
  for (std::size_t node = 0; node < 200; ++node)
    share += dot(node, node + 3) > dot(node, node + 4) ? 1.0 / 200 : 0;
  return share;
}

}  // namespace

TEST_CASE("train --task links needs no labels, reports AUCs, and predict writes embeddings") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  for (const char* file : {"labels.npy", "train_idx.npy", "val_idx.npy", "test_idx.npy"})
    test::fs::remove(folder / file);
  const test::Ran ran =
      run_program(folder, std::string(train_toy_links) +
                              "--outputs 4 --epochs 3 --save run --report page --metrics lines");
  CHECK(ran.err == test::nothing);
  const nlohmann::json result = ran.last_json();
  CHECK(result.at("task") == "links");
  CHECK(result.at("select") == "recall");
  CHECK(result.at("test_auc") > 0.7);  // Knowing the classes gives 5/6.
  CHECK(result.at("test_roc_auc") == result.at("test_auc"));
  CHECK(result.at("test_accuracy").is_null());
  CHECK(test::lacking(test::read_file(folder / "page"), {"ROC AUC"}) == test::nothing);
  const nlohmann::json end = test::Ran{0, test::read_file(folder / "lines"), ""}.last_json();
  CHECK(end.at("test").at("roc_auc") == result.at("test_auc"));

  const nlohmann::json predicted =
      run_program(folder, "predict . --model run --out out.npy --json").last_json();
  CHECK(predicted.at("task") == "links");
  CHECK(predicted.at("outputs") == 4);
  CHECK(share_closer_to_own_class(folder / "out.npy", 4) > 0.9);
  run_program(folder, "predict . --model run --out out.csv");
  CHECK(test::read_file(folder / "out.csv")
            .starts_with("id,embedding_0,embedding_1,embedding_2,embedding_3\n0,"));

  // The exported weights remember their task.
  run_program(folder, "export run --as pyg --out pyg");
  run_program(folder, "predict . --model pyg --out pyg.csv");
  CHECK((test::read_file(folder / "pyg.csv") == test::read_file(folder / "out.csv")));
}

TEST_CASE("The flag --walks trains unsupervised, also with no link held out") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const test::Ran ran =
      run_program(folder, std::string(train_toy_links) +
                              "--walks 5 --val-links 0 --test-links 0 --epochs 5 --save run");
  CHECK(ran.err == test::nothing);
  CHECK(ran.last_json().at("test_auc").is_null());
  run_program(folder, "predict . --model run --out out.npy");
  CHECK(share_closer_to_own_class(folder / "out.npy", 8) > 0.9);
}

TEST_CASE("A saved run of links resumes to the same bits, and keeps its split") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const std::string train = std::string(train_toy_links) +
                            "--arch gcn --embedding 3 --negatives 2 --test-links 0.3 --seed 4 ";
  const nlohmann::json whole = run_program(folder, train + "--epochs 2 --save whole").last_json();
  run_program(folder, train + "--epochs 1 --save run");
  CHECK(run_program(folder, "train . --resume run --epochs 2").err == test::nothing);
  test::check_same_saved_run(folder / "run", folder / "whole");

  // With another seed, a new split would put training links among the test's.
  CHECK(run_program(folder, "train . --json --init run --seed 9 --lr 0 --steps 1")
            .last_json()
            .at("test_auc") == whole.at("test_auc"));
  const test::Ran leaky = run_program(folder, "train . --init run --test-links 0.4");
  CHECK(leaky.status == 1);
  CHECK(test::lacking(leaky.err, {"would test it on links that it has seen"}) == test::nothing);
}

TEST_CASE("The program trains on given negatives, with times and fanouts for a relation") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  std::string ratings = "user,item,when\n";
  std::string skipped = "user,item\n";
  for (std::size_t i = 0; i < 400; ++i) {
    const std::string user = "u" + std::to_string(i % 21);
    ratings += user + ",i" + std::to_string(i * i % 31) + "," + std::to_string(i) + "\n";
    if (i < 30) skipped += user + ",i" + std::to_string((i + 5) * (i + 5) % 31) + "\n";
  }
  test::write_file(folder / "ratings.csv", ratings);
  test::write_file(folder / "skipped.csv", skipped);
  run_program(folder,
              "import --edges user:rates:item=ratings.csv --edges-time when --undirected shop");
  const std::string plain =
      "train shop --json --task links --hidden 4 --fanouts 2 --batch-size 128 --threads 1 "
      "--relation-fanouts item:rev_rates:user=4 --epochs ";
  const std::string given = " --train-negatives skipped.csv --negatives 0 --save ";
  const nlohmann::json whole = run_program(folder, plain + "2" + given + "whole").last_json();
  CHECK(whole.at("loss") != run_program(folder, plain + "2").last_json().at("loss"));
  CHECK(run_program(folder, "evaluate shop --model whole --json").last_json().at("loss") ==
        whole.at("test_loss"));
  run_program(folder, plain + "1" + given + "run");
  CHECK(run_program(folder, "train shop --resume run --epochs 2").status == 0);
  test::check_same_saved_run(folder / "run", folder / "whole");

  test::write_file(folder / "skipped.csv", skipped + "u1,nothing\n");
  CHECK(test::lacking(run_program(folder, plain + "1" + given + "bad").err,
                      {"skipped.csv", "nothing"}) == test::nothing);
  test::write_file(folder / "skipped.csv", "u99,i99\nu1,i4\nu2,i9\n");  // No header.
  CHECK(test::lacking(run_program(folder, plain + "1" + given + "bad").err,
                      {"skipped.csv", "u99"}) == test::nothing);
  CHECK(run_program(folder, plain + "1 --negatives 0").status == 2);
}

TEST_CASE("A batch of links that passes the budget goes in parts") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  SKIP_IF_SANITIZED("a sanitizer's own memory passes the budget");
  const test::ToyDataset folder;
  const std::string train =
      "train . --json --task links --arch gat --hidden 2048 --outputs 4 --fanouts 2,2 --steps 2 "
      "--no-eval --optimizer sgd --threads 1 --memory ";
  const nlohmann::json tight = run_program(folder, train + "24MiB").last_json();
  const nlohmann::json roomy = run_program(folder, train + "1GiB").last_json();
  CHECK(tight.at("split_steps") == 2);
  CHECK(roomy.at("split_steps") == 0);
  CHECK(tight.at("peak_rss_bytes") <= tight.at("memory_bytes"));
  CHECK(test::relative_error(std::vector<double>{tight.at("loss")},
                             std::vector<double>{roomy.at("loss")}) < 1e-5);
}

TEST_CASE("A flag that is for another task is refused") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const auto check = [&](const std::string& flags, int status, std::string_view message) {
    const test::Ran ran = run_program(folder, "train . " + flags);
    CAPTURE(flags);
    CHECK(ran.status == status);
    CHECK(test::lacking(ran.err, {message}) == test::nothing);
  };
  for (const char* flag : {"--outputs 4", "--negatives 2", "--noise degree", "--val-links 0.1",
                           "--test-links 0.1", "--walks 1", "--walk-steps 1"})
    check(flag, 2, "it is for --task links");
  const std::string links = "--task links ";
  for (const char* flag : {"--class-weights balanced", "--no-auto-balance", "--allow-overlap"})
    check(links + flag, 2, "it is for labelled nodes");
  for (const char* sampler : {"cluster", "saint-walk", "full", "control-variates"})
    check(std::string("--task links --sampler ") + sampler, 2,
          "--task links needs neighbor|labor|ladies|fastgcn");
  check(links + "--select accuracy", 2, "goes by recall, ndcg, mrr, roc_auc or loss");
  check(links + "--walk-steps 2", 2, "--walk-steps requires --walks");
  check(links + "--val-links 0.5 --test-links 0.5", 2, "leave no link to train on");
  check(links + "--val-links 0 --patience 2", 2, "--patience: it needs validation links");
  check(links + "--val-links 0 --select loss", 2, "--select: it needs validation links");

  run_program(folder, "train . --steps 1 --no-eval --hidden 3 --save nodes");
  run_program(folder, "train . --steps 1 --no-eval --hidden 3 --task links --save links");
  check("--init nodes --task links", 1, "its model's task is multiclass");
  check("--resume links --task multiclass", 1, "its model's task is links");
}

TEST_CASE("Under mpirun, links and an embedding follow one process, however the work is divided") {
  SKIP_IF(!test::can_launch(), "the program or MPI is missing");
  const test::ToyDataset folder;
  const std::string train =
      std::string(train_toy_links) + "--arch gatv2 --embedding 3 --batch-size 64 --steps 4 ";
  const std::vector<double> alone = {run_program(folder, train).last_json().at("test_loss")};
  for (const char* division : {"", "--stages 2", "--shard hash --mirrors 0.1"}) {
    CAPTURE(division);
    const nlohmann::json shared = run_on_ranks(folder, 2, train + division).last_json();
    CHECK(shared.at("ranks") == 2);
    CHECK(test::relative_error(std::vector<double>{shared.at("test_loss")}, alone) < 1e-4);
  }
}

TEST_CASE("Two ranks predict Cora's links with GAT and an embedding, and resume to the same bits",
          "[accuracy]") {
  SKIP_IF(*test::data_folder == '\0', "SAGEBRUSH_TEST_DATA is not set");
  SKIP_IF(!test::can_launch(), "the program or MPI is missing");
  const test::TempDir folder;
  test::fs::create_directory_symlink(test::fs::absolute(test::data_folder) / "cora",
                                     folder / "cora");
  const std::string train = "train cora --task links --arch gat --embedding 16 --json ";
  const nlohmann::json whole =
      run_on_ranks(folder, 2, train + "--save whole --report page").last_json();
  std::printf("cora: test AUC %.4f\n", whole.at("test_auc").get<double>());
  CHECK(whole.at("test_auc") > 0.8);
  CHECK(test::lacking(test::read_file(folder / "page"), {"on 2 ranks", "ROC AUC"}) ==
        test::nothing);

  run_on_ranks(folder, 2, train + "--save run --epochs 4");
  const nlohmann::json resumed =
      run_on_ranks(folder, 2, "train cora --json --resume run --epochs 10").last_json();
  CHECK(resumed.at("steps") < whole.at("steps"));
  CHECK(resumed.at("test_auc") == whole.at("test_auc"));
  test::check_same_saved_run(folder / "run", folder / "whole");
}
