// Whole networks against PyG's; tests/fixtures/make_network_fixtures.py wrote down what they gave.

#include <numeric>
#include <sagebrush/model/network.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/import_weights.hpp>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"

namespace {

/// One case of the fixture, and the dataset that it ran on.
struct PygNetwork {
  explicit PygNetwork(std::string case_name) : name(std::move(case_name)) {
    const sb::FloatArray& edges = file.tensors.at("edge_index");
    sb::save_npy(folder / "edge_index.npy",
                 std::vector<std::int64_t>(edges.values.begin(), edges.values.end()), edges.shape);
    const sb::FloatArray& features = file.tensors.at("features");
    sb::save_npy(folder / "features.npy", features.values, features.shape);
    if (name.ends_with("weighted"))
      sb::save_npy(folder / "edge_weight.npy", file.tensors.at("edge_weight").values);
  }

  /// The tensors of this case whose names start with `kind`.
  sb::Weights part(const std::string& kind) const {
    const std::string prefix = name + "/" + kind;
    sb::Weights found;
    for (const auto& [key, array] : file.tensors) {
      if (key.starts_with(prefix)) found[key.substr(prefix.size())] = array;
    }
    return found;
  }

  std::string module() const { return nlohmann::json::parse(file.metadata.at("modules")).at(name); }

  std::string name;
  sb::Safetensors file =
      sb::read_safetensors(test::fs::path(test::fixtures_folder) / "models/networks.safetensors");
  test::TempDir folder;
};

}  // namespace

TEST_CASE("GCN, GAT and GATv2 give PyG's logits and gradients, and trade weights with it") {
  const PygNetwork pyg(GENERATE("gcn", "gcn_weighted", "gat", "gat_one_head", "gat_one_layer",
                                "gat_joined", "gatv2", "gatv2_scaled"));
  INFO(pyg.name);
  const auto dataset = sb::Dataset::open(pyg.folder.path(), {.labelled = false});
  sb::SavedModel imported = sb::import_weights({"pyg", pyg.part("state/")});
  imported.info.edge_weights = !dataset.graph().weights().empty();

  // The model goes through a file of our own first.
  sb::Context<sb::Cpu> first({.threads = 1});
  sb::save_model(pyg.folder / "ours", imported.rebuild(first), imported.info);
  const auto saved = sb::SavedModel::open(pyg.folder / "ours");
  sb::Context<sb::Cpu> ctx({.threads = 1});
  const auto model = saved.rebuild(ctx);

  std::vector<sb::NodeId> nodes(12);
  std::iota(nodes.begin(), nodes.end(), 0);
  sb::infer(model, dataset, nodes, pyg.folder / "logits.npy", {.batch_size = 5});
  CHECK(test::relative_error(sb::load_npy<float>(pyg.folder / "logits.npy"),
                             pyg.part("logits").at("").values) < 1e-5);

  const sb::NeighborSampler sampler(
      dataset.graph(), {.fanouts = std::vector<int>(model.depth(), sb::all_neighbors)});
  sb::Loader loader(ctx, sampler, dataset.features(), std::span<const sb::Label>(),
                    std::span<const sb::NodeId>(nodes).first(4), {.shuffle = false});
  for (const sb::Batch& batch : loader.epoch(0)) {
    sb::Tape tape(ctx);
    const std::vector<sb::Label> labels = {0, 1, 2, 0};
    tape.backward(cross_entropy(model(tape.input(batch), batch.blocks), labels));
  }
  const sb::Weights gradients = pyg.part("gradient/");
  CHECK(gradients.size() == model.named_parameters().size());
  for (const auto& [name, parameter, shape] : model.named_parameters()) {
    INFO(name);
    // A softmax ignores a shift, so some gradients are 0 up to rounding. The last value sets a
    // scale.
    std::vector<float> ours = test::vector_of(parameter.gradient().flat());
    std::vector<float> theirs = gradients.at(name).values;
    ours.push_back(0.01F);
    theirs.push_back(0.01F);
    CHECK(shape == gradients.at(name).shape);
    CHECK(test::relative_error(ours, theirs) < 1e-4);
  }

  const test::fs::path out = pyg.folder / "exported";
  CHECK_FAILS(sb::export_weights(saved, sb::Library::tgraphx, out), "layers");
  if (pyg.name == "gat_joined") {
    CHECK_FAILS(sb::export_weights(saved, sb::Library::pyg, out), "PyG's GAT has no counterpart");
    return;
  }
  CHECK(sb::export_weights(saved, sb::Library::pyg, out) == pyg.module());
  CHECK(sb::read_safetensors(out).tensors == pyg.part("state/"));
}

TEST_CASE("Importing PyG's attention layers refuses what it cannot honour") {
  sb::Safetensors file{"pyg", PygNetwork("gat").part("state/")};
  CHECK_FAILS(sb::import_weights(file, {.reduce = sb::Reduce::max}), "gat", "aggregator");
  file.tensors["convs.0.res.weight"] = {};
  CHECK_FAILS(sb::import_weights(file), "GAT has no counterpart", "convs.0.res.weight");
  file.tensors.erase("convs.0.res.weight");
  file.tensors.erase("convs.1.bias");
  CHECK_FAILS(sb::import_weights(file), "layer 1", "bias");
}
