#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "cli/progress.hpp"
#include "cli/values.hpp"
#include "run_program.hpp"
#include "support/toy_dataset.hpp"

TEST_CASE("sagebrush info describes a dataset") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder({3, 2, 4});
  const auto info = run_program(folder, "info . --json").last_json();
  CHECK(info["nodes"] == 300);
  CHECK(info["edges"] == 3576);
  CHECK(info["row_shape"] == std::vector{3, 2, 4});
  CHECK(info["dtype"] == "float32");
  CHECK(info["classes"] == 3);
  CHECK(test::lacking(run_program(folder, "info .").out, {"[3, 2, 4]", "150 train"}).empty());
}

TEST_CASE("sagebrush train prints JSON lines and repeats exactly") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder({3, 2, 4});
  const std::string train =
      "train . --json --fanouts -1,4 --hidden 8 --batch-size 50 --lr 0.03 --dropout 0.1 "
      "--weight-decay 1e-4 --steps 12 --warmup 2 ";
  const test::Ran ran =
      run_program(folder, train + "--threads 1 --memory 0.1GiB --sampler neighbor");
  CHECK(ran.status == 0);
  const auto result = ran.last_json();
  CHECK(result["steps"] == 12);
  CHECK(result["step_ms"] > 0);
  CHECK(result["rows"].size() == 3);
  CHECK(result["rows"][2] == 50);
  CHECK(result["val_accuracy"] > 0.8);
  CHECK(result["test_accuracy"] > 0.8);
  CHECK(result["peak_rss_bytes"] > 1'000'000);

  const auto loss_with = [&](const char* more) {
    return run_program(folder, train + "--no-eval " + more).last_json()["loss"].get<double>();
  };
  const double loss = result["loss"];
  CHECK(loss_with("--threads 4") == loss);
  CHECK(loss_with("--seed 1") != loss);
  CHECK(loss_with("--aggregator max") != loss);
  const auto reference = run_program(folder, train + "--no-eval --backend reference").last_json();
  CHECK(std::abs(reference["loss"].get<double>() - loss) < 1e-4);
  CHECK(reference["kernels"] == "reference");
  CHECK(result["kernels"] != "reference");
  CHECK(reference["test_accuracy"].is_null());
}

TEST_CASE("A prepared or staged dataset trains as the plain one does") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder({3, 2, 4});
  const test::TempDir work;
  const auto loss_of = [&](const std::string& arguments) {
    return run_program(work, "train --json --steps 5 " + arguments)
        .last_json()["loss"]
        .get<double>();
  };
  const std::string plain = "'" + folder.path().native() + "' ";
  const double expected = loss_of(plain);
  CHECK(run_program(work, "import " + plain + "moved --order rcm --compress-graph --json")
            .last_json()["edges"] == 3576);
  CHECK(loss_of("moved") == expected);
  CHECK(loss_of("moved --cache degree --stage local") == expected);
  CHECK(test::count_entries(work / "local") > 0);
  CHECK(run_program(work, "import " + plain + "moved").status == 1);

  REQUIRE(run_program(work, "import " + plain + "moved --force --order bfs --dtype int8").status ==
          0);
  CHECK(run_program(work, "info moved --json").last_json()["dtype"] == "int8");
  const double narrow = loss_of("moved");
  CHECK(narrow != expected);
  CHECK(std::abs(narrow - expected) < 2e-3);
  CHECK(loss_of("moved --cache look-ahead") == narrow);

  CHECK(run_program(work, "info moved --verify --json").last_json()["verified_files"] > 5);
  test::patch_file(work / "moved/features.npy", 4096, "damage");
  const test::Ran damaged = run_program(work, "info moved --verify");
  CHECK(damaged.status == 1);
  CHECK(test::lacking(damaged.err, {"features.npy", "checksum"}).empty());
}

TEST_CASE("Bad usage and bad input give one message and status 1 or 2") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const std::vector<std::tuple<std::string, int, std::string>> cases = {
      {"", 2, "import|info|train"},
      {"learn .", 2, "learn"},
      {"train", 2, "DATASET"},
      {"train . --epoch 3", 2, "--epoch"},
      {"train . --epochs -1", 2, "at least 1"},
      {"train . --epochs 1 --steps 1", 2, "excludes"},
      {"train . --shard hash --cache lru", 2, "excludes"},
      {"train . --batch-size 0", 2, "--batch-size"},
      {"train . --fanouts 10,,10", 2, "one count for each layer"},
      {"train . --lr nan", 2, "--lr"},
      {"train . --dropout 1", 2, "below 1"},
      {"train . --memory lots", 2, "1.7GiB"},
      {"train . --backend tpu", 2, "cpu|reference"},
      {"train . --backend reference --precision bf16", 2, "has no bf16"},
      {"train . --place pinned", 2, "only to --backend cuda"},
      {"train . --sample-on-gpu --importance influence", 2, "uniformly"},
      {"train . --sampler ladies --replace", 2, "not ladies"},
      {"train . --momentum 0.9", 2, "--optimizer sgd"},
      {"train . --patience 2 --no-eval", 2, "validation"},
      {"train . --encoder-stride 1", 2, "requires --encoder"},
      {"train . --class-weights 1,2", 1, "weights"},
      {"train absent", 1, "absent: this is not a folder"},
      {"train . --memory 100KiB", 1, "raise the budget"},
      {"train . --hidden 99999999999999", 1, "budget"},
      {"train . --threads 5000", 2, "at most 1024"},
      {"train . --lr 1e30", 1, "learning rate"},
      {"info . >/dev/full", 1, "cannot write"},
  };
  for (const auto& [arguments, status, words] : cases) {
    const test::Ran ran = run_program(folder, arguments);
    INFO(arguments << " gave " << ran.err);
    CHECK(ran.status == status);
    CHECK(test::lacking(ran.err, {"sagebrush: ", words}).empty());
    CHECK(std::count(ran.err.begin(), ran.err.end(), '\n') == 1);
  }
}

TEST_CASE("The program says why it cannot use a GPU") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const test::Ran ran = run_program(folder, "train . --backend cuda --precision bf16 --device 999");
  CHECK(
      test::lacking(ran.err, {ran.status == 2 ? "built without CUDA" : "opening the GPU"}).empty());
  CHECK(ran.status != 0);
}

TEST_CASE("A terminal gets a progress bar with the time left") {
  CHECK(cli::progress_text(50, 200, 30) == "[#####---------------] 25%  1m30s left");
  CHECK(cli::duration_text(7500) == "2h05m");

  const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  SKIP_IF(*test::program_path == '\0' || terminal < 0, "no program, or no terminal");
  std::array<char, 64> name{};
  REQUIRE((::unlockpt(terminal) == 0 && ::ptsname_r(terminal, name.data(), name.size()) == 0));
  const test::ToyDataset folder;
  const test::Ran ran = run_program(folder, std::string("train . --epochs 1 2>") + name.data());
  std::array<char, 1024> shown{};
  CHECK(::read(terminal, shown.data(), shown.size() - 1) > 0);
  ::close(terminal);
  CHECK(test::lacking(shown.data(), {"\r[######-", "left  step 1/3"}).empty());
  CHECK(test::lacking(ran.out, {"epoch 1  loss", "test accuracy"}).empty());
}

TEST_CASE("Sizes on the command line are read in every usual spelling") {
  CHECK(cli::parse_size("1.5GiB") == 1'610'612'736);
  CHECK(cli::parse_size("2g") == 2'147'483'648);
  CHECK(cli::parse_size("500 MB") == 500'000'000);
  CHECK(cli::parse_size("4096") == 4096);
  for (const char* bad : {"", "GiB", "-1GiB", "0", "1ib", "1GiBs", "inf", "1,5GiB"}) {
    CHECK_THROWS_AS(cli::parse_size(bad), std::invalid_argument);
  }
}

TEST_CASE("The program's resident memory stays within its budget at two store sizes") {
  SKIP_IF_SANITIZED("a sanitizer's own memory would count");
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  // The budget is a half of the smaller store and a twentieth of the larger.
  const std::size_t nodes = GENERATE(6144U, 61'440U);
  const test::TempDir folder;
  const std::string header = test::npy("<f4", sb::detail::text("(", nodes, ", 8, 16, 16)"), "");
  test::fs::resize_file(test::write_file(folder / "features.npy", header),
                        header.size() + (nodes * 8192));
  test::Random random(1);
  sb::save_npy(folder / "edge_index.npy", random.ids(20 * nodes, nodes), {2, 10 * nodes});
  sb::save_npy(folder / "labels.npy", random.ids(nodes, 3));
  std::vector<sb::NodeId> val = random.ids(100, nodes / 2);
  for (sb::NodeId& node : val) node += static_cast<sb::NodeId>(nodes / 2);
  sb::save_npy(folder / "train_idx.npy", random.ids(1000, nodes / 2));
  sb::save_npy(folder / "val_idx.npy", val);
  const std::string reader = GENERATE("auto", "pread", "mmap");
  const test::Ran ran = run_program(
      folder,
      "train . --json --steps 4 --fanouts 5,5 --hidden 16 --threads 2 --memory 24MiB --reader " +
          reader);
  INFO(ran.err);
  REQUIRE(ran.status == 0);
  CHECK(ran.last_json()["peak_rss_bytes"] <= 24 << 20);
  CHECK(ran.last_json()["bytes_read"] > 24 << 20);
}

TEST_CASE("The program trains under a limit on its addresses") {
  SKIP_IF_SANITIZED("a sanitizer reserves terabytes");
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  for (const char* kibibytes : {"1000000", "1500000", "2000000", "10000000"}) {
    CHECK(
        run_program(folder, "train . --epochs 1 --threads 2", std::string("ulimit -v ") + kibibytes)
            .err == test::nothing);
  }
}
