#include <unistd.h>

#include <chrono>
#include <csignal>
#include <sagebrush/train/saved_model.hpp>
#include <thread>

#include "run_program.hpp"
#include "same_run.hpp"
#include "support/toy_dataset.hpp"

namespace {

/// Starts `train . ARGUMENTS --save FILE`, and signals it once `ready` holds of the saved run.
/// Returns its wait status. The run is frozen while `ready` looks.
template <class Ready>
int signal_saving_run(const test::TempDir& folder, const std::string& arguments, int signal,
                      Ready ready) {
  const std::string command =
      sb::detail::text("cd '", folder.path(), "' && exec '", test::program_path, "' train . ",
                       arguments, " --save run >out 2>err");
  const pid_t child = ::fork();
  REQUIRE(child >= 0);
  if (child == 0) {
    ::execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
    ::_exit(127);
  }
  int status = 0;
  for (bool sent = false; !sent;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ::kill(child, SIGSTOP);
    ::waitpid(child, &status, WUNTRACED);
    if (!WIFSTOPPED(status)) return status;
    sent =
        test::fs::exists(folder / "run") && ready(*sb::SavedModel::open(folder / "run").training);
    if (sent) ::kill(child, signal);
    ::kill(child, SIGCONT);
  }
  ::waitpid(child, &status, 0);
  return status;
}

}  // namespace

TEST_CASE("A run that is killed or interrupted within an epoch resumes to the same bits") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const auto [signal, more] =
      GENERATE(table<int, std::string>({{SIGKILL, "--schedule cosine --standardize"},
                                        {SIGKILL, "--precision fp16 --sampler labor"},
                                        {SIGINT, "--optimizer sgd --momentum 0.9"},
                                        {SIGTERM, "--sampler saint-walk --epoch-batches 25"}}));
  const test::ToyDataset folder;
  const std::string flags =
      "--hidden 4 --fanouts 2,2 --batch-size 6 --dropout 0.2 --epochs 3 --threads 1 --seed 3 " +
      more;
  const auto whole = run_program(folder, "train . --json --save whole " + flags).last_json();

  const int status = signal_saving_run(
      folder, flags + " --save-every 1", signal,
      [](const sb::TrainingState& state) { return state.epoch != 0 && state.batch != 0; });
  if (signal == SIGKILL) {
    REQUIRE((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
  } else {
    REQUIRE((WIFEXITED(status) && WEXITSTATUS(status) == 128 + signal));
    CHECK(test::lacking(test::read_file(folder / "err"), {"saved", "--resume run"}).empty());
  }
  const auto rest = run_program(folder, "train . --json --resume run --save-every 99").last_json();
  CHECK(rest["steps"] < 50);
  CHECK(rest["loss"] == whole["loss"]);
  test::check_same_saved_run(folder / "run", folder / "whole");
}

TEST_CASE("A finished run goes on for more epochs, and shows its best or its last weights") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const std::string train = "train . --hidden 4 --fanouts 2,2 --lr 0.1 --threads 1 --json ";
  const auto whole = run_program(folder, train + "--epochs 8 --save whole").last_json();
  run_program(folder, train + "--epochs 2 --save part");
  CHECK(run_program(folder, train + "--resume part --save copy").last_json()["steps"] == 0);
  test::check_same_saved_run(folder / "copy", folder / "part");
  CHECK(run_program(folder, train + "--resume part --epochs 8").last_json()["steps"] == 18);
  test::check_same_saved_run(folder / "part", folder / "whole");

  REQUIRE(whole["best_epoch"] < 8);
  run_program(folder, train + "--no-eval --save best --epochs " + whole["best_epoch"].dump());
  CHECK(sb::SavedModel::open(folder / "whole").weights ==
        sb::SavedModel::open(folder / "best").weights);
  run_program(folder, train + "--no-eval --save last --epochs 9");
  run_program(folder, "train . --resume part --no-eval --epochs 9");
  CHECK(sb::SavedModel::open(folder / "part").weights ==
        sb::SavedModel::open(folder / "last").weights);
}

TEST_CASE("Saving, resuming, predicting and exporting refuse what cannot work") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const test::ToyDataset images({6, 2, 2});
  test::fs::create_directory_symlink(images.path(), folder / "images");
  const std::string train = "train --hidden 4 --steps 1 --no-eval --threads 1 ";
  run_program(folder, train + ". --save run");
  run_program(folder, train + "images --kernel 3 --standardize --save wide");
  run_program(folder, "export run --as pyg --out pyg");
  const std::string before = test::read_file(folder / "run");
  const std::vector<std::tuple<std::string, int, std::string>> cases = {
      {"train . --save absent/run", 1, "absent/run"},
      {"train . --save images", 1, "a folder"},
      {"train . --save-every 2", 2, "requires --save"},
      {"train . --resume run --hidden 5", 1, "hidden 4, but the flags ask for 5"},
      {"train . --resume run --fanouts 2", 1, "2 layers"},
      {"train . --resume run --standardize", 1, "did not standardise"},
      {"train . --resume run --batch-size 7", 1, "batch size"},
      {"train . --resume pyg", 1, "--init"},
      {"train . --resume run --init run", 2, "excludes"},
      {"train images --resume run", 1, "[6, 2, 2]"},
      {"train . --init pyg --hidden 5", 1, "hidden 4"},
      {"predict . --model wide --out x", 1, "[6, 2, 2]"},
      {"predict . --model run --out x --normalize", 1, "normalize false"},
      {"predict . --model labels.npy --out x", 1, "not a safetensors file"},
      {"predict . --model run --out features.npy", 2, "would replace"},
      {"export run --as pyg --out run", 2, "would replace"},
      {"export wide --as pyg --out x", 1, "a linear head"},
      {"export wide --as tgraphx --out x", 1, "kernels longer than 1"},
      {"export pyg --as tgraphx --out x", 1, "did not save"},
  };
  for (const auto& [arguments, status, words] : cases) {
    const test::Ran ran = run_program(folder, arguments);
    INFO(arguments << " gave " << ran.err);
    CHECK(ran.status == status);
    CHECK(ran.out.empty());
    CHECK(test::lacking(ran.err, {"sagebrush: ", words}).empty());
    CHECK(std::count(ran.err.begin(), ran.err.end(), '\n') == 1);
  }
  CHECK(test::read_file(folder / "run") == before);
  CHECK(!test::fs::exists(folder / "x"));
}
