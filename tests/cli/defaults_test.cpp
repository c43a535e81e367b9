// A user's whole job with no flags: from tables, through a saved model, to predictions.

#include <sagebrush/model/defaults_for.hpp>
#include <sagebrush/model/session.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <sstream>

#include "run_program.hpp"
#include "support/array_folder.hpp"
#include "support/estimates.hpp"
#include "support/toy_dataset.hpp"

namespace {

/// Imports 300 nodes whose lines `describe` gives, after their ids.
void import_nodes(const test::TempDir& folder, const std::string& name, const std::string& header,
                  const std::function<std::string(std::size_t)>& describe,
                  const std::string& flags = "") {
  std::string edges = "source,target\n";
  std::string nodes = "id," + header + "\n";
  for (std::size_t v = 0; v < 300; ++v) {
    edges += sb::detail::text("n", ((7 * v) + 1) % 300, ",n", v, "\n");
    nodes += sb::detail::text("n", v, ",", describe(v), "\n");
  }
  test::write_file(folder / "edges.csv", edges);
  test::write_file(folder / "nodes.csv", nodes);
  const test::Ran ran =
      run_program(folder, "import --edges edges.csv --features nodes.csv " + flags + " " + name);
  REQUIRE(ran.status == 0);
}

/// The second field of each line but the header.
std::vector<std::string> predicted_column(const test::TempDir& folder, const std::string& dataset) {
  const test::Ran ran = run_program(folder, "predict " + dataset + " --model m --out p.csv");
  REQUIRE(ran.err == test::nothing);
  std::istringstream lines(test::read_file(folder / "p.csv"));
  std::vector<std::string> column;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t start = line.find(',') + 1;
    column.push_back(line.substr(start, line.find(',', start) - start));
  }
  return {column.begin() + 1, column.end()};
}

/// Whether `train` with no flags ends with the weights that the session has.
bool trains_like(const test::TempDir& folder, const sb::Session& session,
                 const std::string& job = ".") {
  REQUIRE(run_program(folder, "train " + job + " --save theirs").status == 0);
  session.save(folder / "ours");
  return sb::SavedModel::of(sb::read_safetensors(folder / "theirs")).weights ==
         sb::SavedModel::of(sb::read_safetensors(folder / "ours")).weights;
}

}  // namespace

TEST_CASE("With no flags, train gives the weights that the library gives with no options") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  sb::Session session(sb::spec_for(dataset));
  session.fit(dataset);
  CHECK(trains_like(folder, session));
}

TEST_CASE("For images and for sets of graphs, train takes the options of defaults_for") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const bool is_set = GENERATE(false, true);
  const test::ToyDataset folder(is_set ? sb::Extents{6} : sb::Extents{1, 3, 3});
  if (is_set) {  // Of 6 graphs, each with 50 nodes.
    sb::save_npy(folder / "graph_offsets.npy", std::vector{0, 50, 100, 150, 200, 250, 300});
    sb::save_npy(folder / "edge_index.npy", std::vector{0, 50, 1, 51}, {2, 2});
    sb::save_npy(folder / "labels.npy", std::vector{0, 1, 0, 1, 0, 1});
    sb::save_npy(folder / "train_idx.npy", std::vector{0, 1});
    sb::save_npy(folder / "val_idx.npy", std::vector{2, 3});
    sb::save_npy(folder / "test_idx.npy", std::vector{4, 5});
  }
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::Defaults defaults = sb::defaults_for(dataset);
  CHECK(defaults.model.encoder.empty() == is_set);
  CHECK((defaults.model.arch == sb::Arch::gin) == is_set);
  sb::Session session(sb::spec_for(dataset, defaults.model));
  session.fit(dataset, defaults.fit);
  CHECK(trains_like(folder, session));
}

TEST_CASE("For links, train takes the options of defaults_for") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const bool has_times = GENERATE(false, true);
  const test::TempDir folder;
  std::string events = "source,target,time\n";
  for (std::size_t i = 0; i < 700; ++i)
    events += sb::detail::text(i % 41, ",", 41 + (i * i % 37), ",", i, "\n");
  test::write_file(folder / "events.csv", events);
  const std::string flags = has_times ? "--edges-time time" : "--edges-columns 1,2";
  REQUIRE(run_program(folder, "import --edges events.csv --undirected data " + flags).status == 0);
  const sb::LinkTask task(sb::Dataset::open(folder / "data", {.labelled = false}));
  const sb::Defaults defaults = sb::defaults_for(task);
  CHECK(defaults.fit.embedding.optimizer.has_value() == has_times);
  sb::Session session(sb::spec_for(task, defaults.model));
  session.fit(task, defaults.fit);
  CHECK(trains_like(folder, session, "data --task links"));
}

TEST_CASE("With no model flag, the program sees the layout of an image") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  // A bright line lies along a row or along a column, so the two classes have the same pixels.
  constexpr std::size_t nodes = 400;
  const test::TempDir folder;
  std::vector<float> pixels(nodes * 36);
  std::vector<std::int64_t> labels(nodes);
  for (std::size_t v = 0; v < nodes; ++v) {
    labels[v] = static_cast<std::int64_t>(v % 2);
    const std::size_t line = v / 2 % 6;
    for (std::size_t i = 0; i < 6; ++i)
      pixels[(v * 36) + (v % 2 == 0 ? (line * 6) + i : (i * 6) + line)] = 1;
  }
  sb::save_npy(folder / "features.npy", pixels, {nodes, 1, 6, 6});
  sb::save_npy(folder / "labels.npy", labels);
  sb::save_npy(folder / "edge_index.npy", std::vector<std::int64_t>{0, 1, 1, 0}, {2, 2});
  const std::vector<sb::NodeId> all = test::first_nodes(nodes);
  sb::save_npy(folder / "train_idx.npy", std::vector(all.begin(), all.begin() + 300));
  sb::save_npy(folder / "val_idx.npy", std::vector(all.begin() + 300, all.begin() + 350));
  sb::save_npy(folder / "test_idx.npy", std::vector(all.begin() + 350, all.end()));

  const nlohmann::json whole = run_program(folder, "train . --json --save whole").last_json();
  CHECK(whole.at("chosen_flags") == "--encoder 8,16 --hidden 128 --dropout 0.3 --lr 0.005");
  CHECK(whole.at("test_accuracy") > 0.95);
  CHECK(test::lacking(run_program(folder, "train . --epochs 3 --save part").out,
                      {"chose --encoder 8,16 "}) == test::nothing);
  CHECK(run_program(folder, "train . --json --resume part --epochs 10").last_json().at("loss") ==
        whole.at("loss"));

  const nlohmann::json blind = run_program(folder, "train . --json --hidden 64").last_json();
  CHECK_FALSE(blind.contains("chosen_flags"));
  CHECK(blind.at("test_accuracy") < 0.7);
}

TEST_CASE("The program learns from Unix times, and matches columns and classes by name") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  const auto joined = [](std::size_t v) {
    return std::to_string(1'700'000'000 + (v % 2 * 5'000'000) + (v * 1000));
  };
  const auto kind = [](std::size_t v) { return v % 2 == 0 ? "old" : "new"; };
  import_nodes(folder, "a", "joined,posts,label", [&](std::size_t v) {
    return sb::detail::text(joined(v), ",", v % 7, ",", kind(v));
  });
  import_nodes(folder, "b", "posts,joined,label", [&](std::size_t v) {
    return sb::detail::text(v % 7, ",", joined(v), ",", kind(v));
  });
  import_nodes(folder, "c", "joined,posts,label", [&](std::size_t v) {
    return sb::detail::text(joined(v), ",", v % 7, v % 2 == 0 ? ",ancient" : ",new");
  });
  import_nodes(folder, "d", "left,posts,label", [&](std::size_t v) {
    return sb::detail::text(joined(v), ",", v % 7, ",", kind(v));
  });

  const test::Ran trained = run_program(folder, "train a --save m --json");
  CHECK(trained.err == test::nothing);
  CHECK(trained.last_json()["test_accuracy"] == 1);
  CHECK(trained.last_json()["baseline_test_accuracy"] == 0.5);
  std::vector<std::string> truth(300);
  for (std::size_t v = 0; v < truth.size(); ++v) truth[v] = kind(v);
  CHECK(predicted_column(folder, "a") == truth);
  CHECK(predicted_column(folder, "b") == truth);
  CHECK(run_program(folder, "train b --init m --lr 0 --epochs 1 --json")
            .last_json()["test_accuracy"] == 1);

  const auto refusal = [&](const char* arguments) { return run_program(folder, arguments).err; };
  CHECK(test::lacking(refusal("predict d --model m --out p.csv"), {"\"joined\"", "\"left\""}) ==
        test::nothing);
  CHECK(test::lacking(refusal("train c --resume m --epochs 11"), {"\"ancient\""}) == test::nothing);
  CHECK(test::lacking(refusal("train c --init m"), {"\"ancient\""}) == test::nothing);
  CHECK(test::lacking(refusal("train b --resume m --epochs 11"), {"features differ", "--init"}) ==
        test::nothing);
}

TEST_CASE("The program predicts large targets in their own units") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  const auto price = [](std::size_t v) { return 200'000 + (v % 10 * 25'000); };
  import_nodes(
      folder, "houses", "rooms,label",
      [&](std::size_t v) { return sb::detail::text(v % 10, ",", price(v)); }, "--task regression");
  CHECK(run_program(folder, "train houses --save m").err == test::nothing);
  const std::vector<std::string> column = predicted_column(folder, "houses");
  double worst = 0;
  for (std::size_t v = 0; v < column.size(); ++v)
    worst = std::max(worst, std::abs(std::stod(column[v]) - static_cast<double>(price(v))));
  CHECK(column.size() == 300);
  CHECK(worst < 25'000);
}

TEST_CASE("The program warns on standard error when a run learns nothing") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  std::vector<sb::Label> labels(200);
  for (std::size_t v = 0; v < labels.size(); v += 20) labels[v] = 1;
  const test::ArrayFolder folder(std::vector<float>(200, 1), {1}, labels);
  const test::Ran ran = run_program(folder, "train . --json --no-auto-balance");
  CHECK(ran.status == 0);
  CHECK(ran.last_json()["select"] == "macro_f1");
  CHECK(test::lacking(ran.err, {"warning: the model does little or no better", "never predicts"}) ==
        test::nothing);
  CHECK(test::lacking(run_program(folder, "train . --select roc_auc").out,
                      {"always guessing the commonest class:", "val ROC AUC"}) == test::nothing);
}
