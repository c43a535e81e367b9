// Models with node types against PyG's; tests/fixtures/make_typed_fixtures.py wrote down what they
// gave.

#include <numeric>
#include <sagebrush/model/network.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/import_weights.hpp>

#include "support/check.hpp"
#include "support/paths.hpp"
#include "support/typed_data.hpp"

namespace {

struct PygTypes {
  explicit PygTypes(std::string case_name) : name(std::move(case_name)) {}

  sb::Dataset dataset() const {
    const std::vector<float>& ends = file.tensors.at("edge_index").values;
    const std::vector<float>& relations = file.tensors.at("edge_type").values;
    std::vector<test::TypedEdge> edges;
    edges.reserve(relations.size());
    for (std::size_t e = 0; e < relations.size(); ++e) {
      edges.push_back({static_cast<sb::NodeId>(ends[e]),
                       static_cast<sb::NodeId>(ends[relations.size() + e]),
                       static_cast<sb::TypeId>(relations[e])});
    }
    const sb::GraphTypes types({{"paper", 7}, {"author", 5}, {"venue", 3}}, {{1, "writes", 0},
                                                                             {0, "by", 1},
                                                                             {1, "reviews", 0},
                                                                             {0, "cites", 0},
                                                                             {0, "in", 2},
                                                                             {2, "has", 0}});
    std::vector<sb::TypeFeatures> features;
    for (const sb::NodeType& type : types.node_types()) {
      const sb::FloatArray& rows = file.tensors.at("features/" + type.name);
      if (name != "sage_inputs" || type.name != "venue")
        features.push_back({type.name, sb::MemoryStore(rows.values, {rows.shape[1]})});
    }
    std::vector<sb::Label> labels(types.num_nodes());
    for (std::size_t v = 0; v < labels.size(); ++v) labels[v] = static_cast<sb::Label>(v % 3);
    return sb::Dataset::from(test::typed_graph(types, edges), features, {.labels = labels});
  }

  sb::Weights part(const std::string& kind) const {
    const std::string prefix = name + "/" + kind;
    sb::Weights found;
    for (const auto& [key, array] : file.tensors) {
      if (key.starts_with(prefix)) found[key.substr(prefix.size())] = array;
    }
    return found;
  }

  std::string name;
  sb::Safetensors file =
      sb::read_safetensors(test::fs::path(test::fixtures_folder) / "models/typed.safetensors");
  test::TempDir folder;
};

}  // namespace

TEST_CASE("Typed SAGE and RGCN give PyG's logits and gradients, and trade weights with it") {
  const PygTypes pyg(GENERATE("sage", "sage_max", "sage_inputs", "rgcn"));
  INFO(pyg.name);
  const sb::Dataset dataset = pyg.dataset();
  sb::ImportWeightsOptions options;
  if (pyg.name == "sage_max") options.reduce = sb::Reduce::max;
  if (pyg.name == "rgcn")
    CHECK_FAILS(sb::import_weights({"pyg", pyg.part("state/")}), "RGCN", "schema");
  // Without a schema, the types and relations come in another order than the dataset's.
  if (pyg.name != "sage_max") options.schema = dataset.schema();
  const sb::SavedModel imported = sb::import_weights({"pyg", pyg.part("state/")}, options);

  sb::Context<sb::Cpu> first({.threads = 1});
  sb::save_model(pyg.folder / "ours", imported.rebuild(first), imported.info);
  const auto saved = sb::SavedModel::open(pyg.folder / "ours");
  sb::Context<sb::Cpu> ctx({.threads = 1});
  const auto model = saved.rebuild(ctx);
  std::vector<sb::NodeId> nodes(dataset.num_nodes());
  std::iota(nodes.begin(), nodes.end(), 0);
  const std::vector<float>& logits = pyg.file.tensors.at(pyg.name + "/logits").values;
  CHECK(test::relative_error(sb::infer(model, dataset, nodes).values, logits) < 1e-5);

  const bool learns_rows = pyg.name == "sage_inputs";  // Only fit() takes their gradients.
  const std::vector<sb::NodeId> seeds = {8, 0, 13, 3, 9};
  sb::Loader loader(ctx, sb::NeighborSampler(dataset.graph(), {.fanouts = {-1, -1}}),
                    dataset.source(), dataset.labels(), seeds, {.shuffle = false});
  std::vector<float> expected;
  for (const std::size_t seed : seeds)
    expected.insert(expected.end(), &logits[3 * seed], &logits[3 * seed] + 3);
  for (const sb::Batch& batch : loader.epoch(0)) {
    sb::Tape tape(ctx);
    const auto out = model(tape.input(batch), batch.blocks);
    CHECK(test::relative_error(out.to_vector(), expected) < 1e-5);
    if (!learns_rows) tape.backward(sb::cross_entropy(out, batch.labels));
  }
  if (!learns_rows) {
    const sb::Weights theirs = sb::import_weights({"pyg", pyg.part("gradient/")}, options).weights;
    for (const auto& entry : model.named_parameters()) {
      INFO(entry.name);
      CHECK(test::relative_error(entry.parameter.gradient().flat(), theirs.at(entry.name).values) <
            1e-5);
    }
  }

  const std::string module = sb::export_weights(saved, sb::Library::pyg, pyg.folder / "out");
  if (options.schema)
    CHECK(module ==
          nlohmann::json::parse(pyg.file.metadata.at("modules")).at(pyg.name).get<std::string>());
  const sb::Safetensors exported = sb::read_safetensors(pyg.folder / "out");
  CHECK(exported.tensors.size() == pyg.part("state/").size());
  for (const auto& [key, array] : pyg.part("state/")) {
    INFO(key);
    CHECK(exported.tensors.at(key).shape == array.shape);
    // An export's batch norm is in a normal form, and RGCN's first weights have unused rows.
    if (!key.starts_with("scale_inputs") && key != "convs.0.weight")
      CHECK(exported.tensors.at(key).values == array.values);
  }
  sb::Context<sb::Cpu> last({.threads = 1});
  const auto again = sb::import_weights(exported, {.reduce = options.reduce}).rebuild(last);
  CHECK(test::relative_error(sb::infer(again, dataset, nodes).values, logits) < 1e-5);
}
