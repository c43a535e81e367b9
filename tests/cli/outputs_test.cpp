#include <chrono>
#include <csignal>
#include <map>
#include <thread>

#include "cli/run_program.hpp"
#include "support/toy_dataset.hpp"

namespace {

std::string short_training(const std::string& rest) {
  return "train . --hidden 4 --steps 1 --no-eval --threads 1 " + rest;
}

std::map<test::fs::path, std::string> contents_of_tree(const test::fs::path& folder) {
  std::map<test::fs::path, std::string> files;
  for (const auto& entry : test::fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files[entry.path()] = test::read_file(entry.path());
  }
  return files;
}

/// The program, running beside the test in `folder`.
class RunningProgram {
 public:
  RunningProgram(const test::TempDir& folder, const std::string& arguments) {
    const std::string command = sb::detail::text(
        "cd '", folder.path(), "' && exec '", test::program_path, "' >/dev/null 2>&1 ", arguments);
    id_ = ::fork();
    if (id_ == 0) {
      std::signal(SIGINT, SIG_DFL);  // A shell's background jobs ignore it.
      ::execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
      ::_exit(127);
    }
    REQUIRE(id_ > 0);
  }
  RunningProgram(const RunningProgram&) = delete;
  RunningProgram& operator=(const RunningProgram&) = delete;
  ~RunningProgram() { end_with(SIGKILL); }

  /// Returns when `path` exists, or the program has ended.
  void wait_for(const test::fs::path& path) {
    while (id_ > 0 && !test::fs::exists(path)) {
      if (::waitpid(id_, nullptr, WNOHANG) != 0) id_ = 0;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  void end_with(int signal) {
    if (id_ <= 0) return;
    ::kill(id_, signal);
    ::waitpid(std::exchange(id_, 0), nullptr, 0);
  }

 private:
  pid_t id_ = 0;
};

}  // namespace

TEST_CASE("No output of any command replaces an input or another output") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  for (const std::string& command : {short_training("--save m"), std::string("import . p"),
                                     std::string("partition . --parts 3 --out nodes.partition")})
    REQUIRE(run_program(folder, command).err == test::nothing);
  test::fs::create_directory_symlink("p", folder / "alias");
  test::fs::rename(folder / "labels.npy", folder / "truth");
  test::fs::create_symlink("truth", folder / "labels.npy");
  test::fs::create_hard_link(folder / "features.npy", folder / "twin");
  test::fs::create_hard_link(folder / "val_idx.npy", folder / "draft.partial");
  const auto before = contents_of_tree(folder.path());

  std::vector<std::string> commands = {"partition edge_index.npy --parts 2 --out edge_index.npy",
                                       "partition p/edges.graph --parts 2 --out p/manifest.txt",
                                       "partition p --parts 2 --out p/nodes.partition",
                                       "predict . --model m --out ./m",
                                       "export m --as pyg --out p/../m"};
  for (const auto& entry : test::fs::directory_iterator(folder / "p"))
    commands.push_back("predict p --model m --out alias/" + entry.path().filename().native());
  for (const char* rest :
       {"--save features.npy", "--report p/../edge_index.npy", "--metrics truth", "--trace twin",
        "--save draft", "--save edge_weight.npy", "--report manifest.txt", "--init m --save m",
        "--resume m --metrics m", "--resume m --save n --trace m", "--save p/n --report alias/n",
        "--sampler cluster --partition nodes.partition --save nodes.partition"})
    commands.push_back(short_training(rest));
  for (const std::string& command : commands) {
    const test::Ran ran = run_program(folder, command);
    INFO(command);
    CHECK(ran.status == 2);
    CHECK(test::lacking(ran.err, {"it would replace"}) == test::nothing);
  }
  for (const char* rest : {"p alias", "--edges edge_index.npy --features p p",
                           ". p --order parts --partition p/nodes.partition"}) {
    CHECK(test::lacking(run_program(folder, std::string("import --force ") + rest).err,
                        {"would replace the source"}) == test::nothing);
  }
  CHECK((contents_of_tree(folder.path()) == before));
  CHECK(run_program(folder, "train . --resume m --save ./m").status == 0);
}

TEST_CASE("A run keeps its outputs from other runs until it ends, however it ends") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  RunningProgram first(folder,
                       "train . --hidden 4 --threads 1 --epochs 1000000 --save m --report r");
  first.wait_for(folder / "m");
  for (const std::string& command :
       {short_training("--save m"), short_training("--metrics r"),
        std::string("train . --resume m"), std::string("partition . --parts 2 --out m")}) {
    const test::Ran ran = run_program(folder, command);
    CHECK(ran.out == test::nothing);
    CHECK(test::lacking(ran.err, {"another run is writing"}) == test::nothing);
  }
  first.end_with(SIGKILL);
  CHECK(run_program(folder, short_training("--save m --report r")).status == 0);
  CHECK(test::count_entries(folder.path()) == 6 + 2);
}

TEST_CASE("An interrupted command leaves no temporary file") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  // Enough nodes that each draft lasts until the signal comes.
  constexpr std::size_t nodes = 100'000;
  const test::TempDir folder;
  test::Random random(1);
  sb::save_npy(folder / "features.npy", random.reals(2 * nodes), {nodes, 2});
  sb::save_npy(folder / "edge_index.npy", random.ids(2 * nodes, nodes), {2, nodes});
  sb::save_npy(folder / "labels.npy", random.ids(nodes, 3));
  sb::save_npy(folder / "train_idx.npy", std::vector{2, 3, 4});
  REQUIRE(run_program(folder, short_training("--save m")).status == 0);
  for (const auto& [command, out, signal] :
       {std::tuple{"predict . --model m --out ", "o.csv", SIGINT},
        std::tuple{"predict . --model m --out ", "o.npy", SIGTERM},
        std::tuple{"import . ", "prepared", SIGTERM}}) {
    RunningProgram program(folder, std::string(command) + out);
    program.wait_for(sb::detail::text(folder / out, ".partial"));
    program.end_with(signal);
    test::fs::remove_all(folder / out);
    CHECK(test::count_entries(folder.path()) == 5);
  }
}
