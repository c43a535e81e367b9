// The program under mpirun.

#include <cmath>
#include <cstddef>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "cli/run_program.hpp"
#include "support/toy_dataset.hpp"

namespace {

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

double loss_gap(const nlohmann::json& a, const nlohmann::json& b) {
  return std::abs((a.at("loss").get<double>() / b.at("loss").get<double>()) - 1);
}

TEST_CASE("Under mpirun, train follows one process and speaks once") {
  SKIP_IF(!test::can_launch(), "the program or MPI is missing");
  const test::ToyDataset folder;
  const std::string train = "train . --json --fanouts 3,3 --hidden 8 --batch-size 50 ";
  const nlohmann::json alone = run_program(folder, train + "--epochs 2").last_json();
  CHECK(!alone.contains("ranks"));

  const test::Ran ran = run_on_ranks(folder, 2, train + "--epochs 2 --trace trace --report page");
  CHECK(ran.err == test::nothing);
  CHECK(occurrences(ran.out, "\n") == 3);
  const nlohmann::json shared = ran.last_json();
  CHECK(loss_gap(shared, alone) < 1e-4);
  CHECK(shared.at("test_accuracy") == alone.at("test_accuracy"));
  CHECK(shared.at("ranks") == 2);
  CHECK(shared.at("bytes_sent").at(0).at(1) > 0);
  CHECK(shared.at("memory_bytes") < 0.75 * alone.at("memory_bytes").get<double>());
  const auto trace = nlohmann::json::parse(test::read_file(folder / "trace"));
  std::map<int, std::size_t> steps_by_process;
  for (const nlohmann::json& event : trace.at("traceEvents"))
    steps_by_process[event.at("pid")] += event.at("name") == "optimize" ? 1U : 0U;
  CHECK(steps_by_process == std::map<int, std::size_t>{{10'000, 6}, {20'000, 6}});
  CHECK(test::lacking(test::read_file(folder / "page"),
                      {"on 2 ranks", sb::format_bytes(shared.at("bytes_sent").at(1).at(0))}) ==
        test::nothing);

  // Saved by two pipelines over shards, and resumed by three plain ranks.
  const std::string hybrid = "--epochs 1 --stages 2 --shard hash --mirrors 0.1 --save run";
  const nlohmann::json first = run_on_ranks(folder, 4, train + hybrid).last_json();
  CHECK(first.at("mirror_hits") > 0);
  CHECK(first.at("remote_rows") > 0);
  const test::Ran resumed =
      run_on_ranks(folder, 3, "train . --json --resume run --epochs 2 --average-every 0");
  CHECK(resumed.last_json().at("steps") == 3);
  CHECK(loss_gap(resumed.last_json(), alone) < 1e-4);

  const nlohmann::json parts =
      run_on_ranks(folder, 3, train + "--epochs 1 --shard auto").last_json();
  CHECK(parts.at("remote_rows") < first.at("remote_rows").get<double>() / 2);
}

TEST_CASE("Under mpirun, predict writes what one process does, and speaks once") {
  SKIP_IF(!test::can_launch(), "the program or MPI is missing");
  const test::ToyDataset folder;
  REQUIRE(run_program(folder, "train . --hidden 8 --epochs 1 --save model").status == 0);
  for (const std::string kind : {".npy", ".csv"}) {
    REQUIRE(run_program(folder, "predict . --model model --out alone" + kind).status == 0);
    const test::Ran ran =
        run_on_ranks(folder, 3, "predict . --model model --json --out shared" + kind);
    CHECK(ran.err == test::nothing);
    CHECK(occurrences(ran.out, "\n") == 1);
    CHECK(ran.last_json().at("ranks") == 3);
    CHECK(test::read_file(folder.path() / ("shared" + kind)) ==
          test::read_file(folder.path() / ("alone" + kind)));
  }
  const test::Ran refused = run_on_ranks(folder, 2, "predict . --model model --out model");
  CHECK(refused.status != 0);
  CHECK(occurrences(refused.err, "would replace") == 1);
}

TEST_CASE("Under mpirun, stages pass on half-precision gradients, and ranks skip the same steps") {
  SKIP_IF(!test::can_launch(), "the program or MPI is missing");
  const test::ToyDataset folder;
  // The last batch has one seed, whose scaled gradient overflows in the one pipeline that has it.
  const std::string train =
      "train . --json --fanouts 3,3 --hidden 8 --batch-size 149 --epochs 4 --precision fp16 "
      "--optimizer sgd --lr 0.02 --no-eval --task regression --save run";
  const auto skipped = [&] {
    const std::string file = test::read_file(folder / "run");
    return file.at(file.find(':', file.find("skipped_steps")) + 1);
  };
  const nlohmann::json alone = run_program(folder, train).last_json();
  const char expected = skipped();
  CHECK(expected > '0');
  CHECK(loss_gap(run_on_ranks(folder, 4, train + " --stages 2").last_json(), alone) < 1e-2);
  CHECK(skipped() == expected);
}

TEST_CASE("Under mpirun, a shard leaves room for the model") {
  SKIP_IF(!test::can_launch(), "the program or MPI is missing");
  SKIP_IF_SANITIZED("a sanitizer's own memory passes the budget");
  const test::ToyDataset folder({16384});  // A shard has 9.4 MiB.
  const std::string train =
      "train . --json --fanouts 1,1 --hidden 8 --steps 1 --batch-size 4 --no-eval --threads 1 "
      "--memory 42MiB";
  const test::Ran ran = run_on_ranks(folder, 2, train + " --shard hash");
  CHECK(ran.err == test::nothing);
  CHECK(ran.last_json().at("peak_rss_bytes") <= ran.last_json().at("memory_bytes"));
}

TEST_CASE("Under mpirun, rank 0 alone runs the other commands") {
  SKIP_IF(!test::can_launch(), "the program or MPI is missing");
  const test::ToyDataset folder;
  const test::Ran ran = run_on_ranks(folder, 3, "import . out --json");
  CHECK(ran.err == test::nothing);
  CHECK(occurrences(ran.out, "\n") == 1);
}

TEST_CASE("Under mpirun, a failure ends the job with one message") {
  SKIP_IF(!test::can_launch(), "the program or MPI is missing");
  const test::ToyDataset folder;
  const auto check = [&](const std::string& arguments, int status, const std::string& message) {
    const test::Ran ran = run_on_ranks(folder, 3, arguments);
    CAPTURE(ran.err);
    CHECK(ran.status == status);
    CHECK(occurrences(ran.err, message) == 1);
  };
  check("train . --stages 2", 2, "--stages: the ranks must be a multiple of 2");
  check("train . --save nowhere/run", 1, "nowhere/run");
  check("train . --optimizer sgd --lr 1e30", 1, "lower the learning rate");

  // Only the last rank scores the last node, which has no edges, while the others wait for it.
  auto features = sb::load_npy<float>(folder / "features.npy");
  features.back() = NAN;
  sb::save_npy(folder / "features.npy", features, {test::ToyDataset::nodes, 6});
  sb::save_npy(folder / "train_idx.npy", std::vector<int>{0, 1, 2});
  sb::save_npy(folder / "val_idx.npy", std::vector<int>{3, 4, 299});
  sb::save_npy(folder / "test_idx.npy", std::vector<int>{5, 6});
  check("train . --fanouts 2", 1, "rank 2: ./features.npy: node 299 has a NaN");
}

}  // namespace
