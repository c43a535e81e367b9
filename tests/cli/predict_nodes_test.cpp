// predict --nodes and --embeddings.

#include <cstddef>
#include <cstdint>
#include <map>
#include <numeric>
#include <sagebrush/train/saved_model.hpp>
#include <sstream>
#include <string>
#include <vector>

#include "run_program.hpp"
#include "support/toy_dataset.hpp"

namespace {

/// The ids in a table of classes, and each one's probability.
struct PredictedTable {
  explicit PredictedTable(const test::fs::path& file) {
    std::istringstream lines(test::read_file(file));
    std::string line;
    std::getline(lines, line);
    while (std::getline(lines, line)) {
      ids.push_back(line.substr(0, line.find(',')));
      probabilities[ids.back()] = std::stod(line.substr(line.rfind(',') + 1));
    }
  }

  std::vector<std::string> ids;
  std::map<std::string, double> probabilities;
};

/// Applies the linear layer `name` of a saved model to one row.
std::vector<float> through_saved_layer(const sb::SavedModel& saved, const std::string& name,
                                       const float* row) {
  const sb::FloatArray& weight = saved.weights.at(name + ".weight");
  std::vector<float> out = saved.weights.at(name + ".bias").values;
  const std::size_t width = weight.shape.at(1);
  for (std::size_t i = 0; i < out.size(); ++i)
    out[i] = std::inner_product(row, row + width, &weight.values.at(i * width), out[i]);
  return out;
}

}  // namespace

TEST_CASE("predict --nodes keeps the order and the repeats of a list of numbers") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  run_program(folder, "train . --hidden 8 --steps 2 --no-eval --save run");
  run_program(folder, "predict . --model run --out all.npy");
  const std::vector<float> all = sb::load_npy<float>(folder / "all.npy");
  const std::vector<std::int64_t> ids = {299, 4, 17, 4};
  std::vector<float> expected;
  for (const std::int64_t id : ids)
    expected.insert(expected.end(), all.begin() + (3 * id), all.begin() + (3 * id) + 3);
  sb::save_npy(folder / "ids.npy", ids);
  const test::Ran ran = run_program(folder, "predict . --model run --nodes ids.npy --out a --json");
  CHECK(ran.last_json().at("nodes") == 4);
  CHECK(test::relative_error(sb::load_npy<float>(folder / "a"), expected) < 1e-5);

  const std::string before = test::read_file(folder / "ids.npy");
  for (const char* flags : {"--nodes ids.npy --out ./ids.npy", "--nodes ids.npy:a --out ids.npy"}) {
    const test::Ran refused = run_program(folder, std::string("predict . --model run ") + flags);
    CHECK(refused.status == 2);
    CHECK(test::lacking(refused.err, {"is read for --nodes"}) == test::nothing);
  }
  CHECK((test::read_file(folder / "ids.npy") == before));
  CHECK(test::lacking(run_program(folder, "predict . --model run --out b --nodes-id 1").err,
                      {"--nodes-id requires --nodes"}) == test::nothing);
}

TEST_CASE("predict --nodes takes the imported ids, and names those that are unknown") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::TempDir folder;
  std::string edges = "from,to\n";
  std::string labels = "id,label\n";
  for (std::size_t node = 0; node < 30; ++node) {
    edges += sb::detail::text("n", node, ",n", (node + 3) % 30, "\n");
    labels += sb::detail::text("n", node, ",class", node % 3, "\n");
  }
  test::write_file(folder / "edges.csv", edges);
  test::write_file(folder / "labels.csv", labels);
  run_program(folder, "import --edges edges.csv --labels labels.csv graph");
  run_program(folder, "train graph --hidden 4 --embedding 4 --steps 2 --no-eval --save run");
  run_program(folder, "predict graph --model run --out all.csv");
  const PredictedTable all(folder / "all.csv");

  const std::string predict = "predict graph --model run --nodes list --out some.csv ";
  test::write_file(folder / "list", "region,customer\nx,n9\ny,n10\nx,n9\nz,n0\n");
  CHECK(run_program(folder, predict + "--nodes-id customer --nodes-header yes").err ==
        test::nothing);
  const PredictedTable some(folder / "some.csv");
  CHECK(some.ids == std::vector<std::string>{"n9", "n10", "n9", "n0"});
  for (const auto& [id, probability] : some.probabilities) {
    CHECK(test::relative_error(std::vector{probability}, std::vector{all.probabilities.at(id)}) <
          1e-5);
  }

  test::write_file(folder / "list", "n1\nn30\nn2\n7\n");
  const test::Ran unknown = run_program(folder, predict);
  CHECK(unknown.status == 1);
  CHECK(test::lacking(unknown.err, {"list: graph has no node for 2 of its 4", "n30", ", 7;"}) ==
        test::nothing);
  CHECK(PredictedTable(folder / "some.csv").ids == some.ids);
}

TEST_CASE("predict --embeddings writes what the head, or else the last layer, reads") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const bool has_head = GENERATE(false, true);
  const test::ToyDataset folder(has_head ? sb::Extents{3, 2, 2} : sb::Extents{6});
  // The model scales these targets, and must not scale its embeddings back.
  std::vector<float> targets(test::ToyDataset::nodes);
  std::iota(targets.begin(), targets.end(), 9000.5F);
  sb::save_npy(folder / "labels.npy", targets);
  run_program(folder, "train . --hidden 5 --steps 2 --no-eval --save run");
  run_program(folder, "predict . --model run --out outputs.npy");
  const nlohmann::json result =
      run_program(folder, "predict . --model run --embeddings --out z.npy --json").last_json();
  CHECK(result.at("task") == "regression");
  CHECK(result.at("embeddings") == true);
  CHECK(result.at("outputs") == 5);
  const std::vector<float> outputs = sb::load_npy<float>(folder / "outputs.npy");
  const std::vector<float> z = sb::load_npy<float>(folder / "z.npy");
  REQUIRE(z.size() == 5 * test::ToyDataset::nodes);

  // The last two nodes have no neighbours, so the last layer sees only their own rows.
  const sb::SavedModel saved = sb::SavedModel::open(folder / "run");
  const float mean = saved.weights.at("sagebrush.target_scaling.mean").values.at(0);
  const float deviation = saved.weights.at("sagebrush.target_scaling.deviation").values.at(0);
  std::vector<float> expected;
  std::vector<float> found;
  for (std::size_t node = has_head ? 0 : 298; node < test::ToyDataset::nodes; ++node) {
    expected.push_back((outputs[node] - mean) / deviation);
    found.push_back(
        through_saved_layer(saved, has_head ? "head" : "layers.1.W_self", &z[5 * node]).at(0));
  }
  CHECK(test::relative_error(found, expected) < 1e-3);

  test::write_file(folder / "list", "7\n");
  run_program(folder, "predict . --model run --embeddings --nodes list --out z.csv");
  CHECK(test::lacking(test::read_file(folder / "z.csv"), {"id,embedding_0,", "_4\n7,"}) ==
        test::nothing);
}

TEST_CASE("The flag --embeddings changes nothing for links, and needs a hidden layer otherwise") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const test::ToyDataset folder;
  const std::string train = "train . --hidden 4 --fanouts 2 --steps 1 --no-eval --save run ";
  run_program(folder, train + "--task links");
  run_program(folder, "predict . --model run --out a.npy");
  run_program(folder, "predict . --model run --out b.npy --embeddings");
  CHECK(sb::load_npy<float>(folder / "a.npy") == sb::load_npy<float>(folder / "b.npy"));
  run_program(folder, train);
  CHECK(test::lacking(run_program(folder, "predict . --model run --out c.npy --embeddings").err,
                      {"run: ", "no hidden layer"}) == test::nothing);
}

TEST_CASE("An export with an embedding reads back, with or without features") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  const auto [arch, has_features] =
      GENERATE(table<std::string, bool>({{"sage", true}, {"gat", false}}));
  const test::ToyDataset folder;
  std::string data = ".";
  if (!has_features) {
    data = "bare";
    run_program(folder, "import --edges edge_index.npy --labels labels.npy bare");
  }
  run_program(
      folder,
      "train " + data + " --hidden 4 --embedding 5 --steps 2 --no-eval --save run --arch " + arch);
  run_program(folder, "export run --as pyg --out pyg");
  run_program(folder, "predict " + data + " --model run --out ours.npy");
  CHECK(run_program(folder, "predict " + data + " --model pyg --out theirs.npy").err ==
        test::nothing);
  CHECK(sb::load_npy<float>(folder / "theirs.npy") == sb::load_npy<float>(folder / "ours.npy"));
  CHECK(run_program(folder, "train " + data + " --init pyg --steps 1 --no-eval").status == 0);
  CHECK(test::lacking(run_program(folder, "train " + data + " --init pyg --cache sweep").err,
                      {"a sweep needs", "no embedding, encoder"}) == test::nothing);
}
