#include <numeric>
#include <sagebrush/model/network.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/saved_model.hpp>

#include "layered_batch.hpp"
#include "support/release.hpp"
#include "support/toy_dataset.hpp"

namespace {

using NetworkContext = sb::Context<sb::Cpu>;

/// The outputs and then the gradients of one step.
std::vector<float> stack_step(const sb::detail::LayerStack<NetworkContext>& model,
                              const sb::Batch& batch) {
  sb::Tape tape(model.context());
  const auto logits = model(tape.input(batch), batch.blocks);
  tape.backward(cross_entropy(logits, batch.labels));
  std::vector<float> all = logits.to_vector();
  for (const float gradient : model.context().gradients()) all.push_back(gradient);
  return all;
}

std::vector<float> network_logits(const sb::Network<NetworkContext>& model,
                                  const sb::Dataset& dataset) {
  const test::TempDir folder;
  std::vector<sb::NodeId> nodes(dataset.num_nodes());
  std::iota(nodes.begin(), nodes.end(), 0);
  sb::infer(model, dataset, nodes, folder / "logits.npy");
  return sb::load_npy<float>(folder / "logits.npy");
}

std::size_t bytes_of_degrees(NetworkContext& ctx) {
  for (const sb::Pool& pool : ctx.budget().pools()) {
    if (pool.name == "the nodes' degrees") return pool.used;
  }
  return 0;
}

/// A saved GAT, whose spec `edit` has changed as JSON.
sb::SavedModel with_edited_spec(sb::detail::FunctionRef<void(nlohmann::json&)> edit) {
  const test::TempDir folder;
  NetworkContext ctx({.threads = 1});
  const sb::Network model(
      ctx, sb::ModelSpec::stack({.shape = {3}, .hidden = 4, .classes = 2, .arch = sb::Arch::gat}));
  sb::save_model(folder / "model", model);
  sb::Safetensors file = sb::read_safetensors(folder / "model");
  auto description = nlohmann::json::parse(file.metadata["sagebrush.model"]);
  edit(description["spec"]);
  file.metadata["sagebrush.model"] = description.dump();
  file.metadata["sagebrush.checksum"] =
      sb::detail::saved::checksum(sb::detail::views_of(file.tensors), file.metadata);
  return sb::SavedModel::of(file);
}

}  // namespace

TEST_CASE("GraphSage and TensorGraphSage give the bits of the Network with their spec") {
  const test::LayeredBatch data({30, 12, 5}, sb::Layout::of(0, sb::Extents{3, 4, 4}), 2);
  NetworkContext ctx({.threads = 1});
  NetworkContext other({.threads = 1});
  SECTION("GraphSage") {
    const sb::GraphSage preset(ctx, {.in = 3, .hidden = 6, .classes = 2, .dropout = 0.5F});
    CHECK(stack_step(preset, data.batch) ==
          stack_step(sb::Network(other, preset.spec()), data.batch));
  }
  SECTION("TensorGraphSage") {
    const sb::TensorGraphSage preset(
        ctx, {.shape = {3, 4, 4}, .classes = 2, .dropout = 0.5F, .head = true, .encoder = {2}});
    const sb::TensorGraphSage<NetworkContext> converted = sb::Network(other, preset.spec());
    CHECK(converted.options() == preset.options());
    CHECK(stack_step(preset, data.batch) == stack_step(converted, data.batch));
  }
}

TEST_CASE("Pooling before a last layer of GCN or GAT changes only the rounding") {
  const sb::Arch arch = GENERATE(sb::Arch::gcn, sb::Arch::gat, sb::Arch::gatv2);
  const test::LayeredBatch data({30, 12, 5}, sb::Layout::of(0, sb::Extents{3, 2, 2, 2}), 2);
  // GCN takes the roots of the degrees, so these blocks have no weights.
  std::vector<sb::Block> blocks;
  for (const sb::Block& block : data.batch.blocks)
    blocks.emplace_back(block.num_sources(),
                        sb::Adjacency{block.edges().offsets, block.edges().sources});
  auto spec =
      sb::ModelSpec::stack({.shape = {3, 2, 2, 2}, .hidden = 6, .classes = 2, .arch = arch});
  const auto run = [&](std::size_t positions) {
    NetworkContext ctx({.threads = 1});
    const sb::Network model(ctx, spec);
    sb::Tape tape(ctx, sb::Mode::evaluate);
    const auto x = tape.input(data.batch);
    CHECK(model.apply_layer(0, x, blocks[0]).layout().positions() == positions);
    return model(x, blocks).to_vector();
  };
  const std::vector<float> early = run(arch == sb::Arch::gatv2 ? 8 : 1);
  spec.layers.back().dropout = 0.5F;  // It keeps the pooling last, and is off in evaluation.
  CHECK(test::relative_error(early, run(8)) < 1e-5);
}

TEST_CASE("Every architecture learns from images, and is rebuilt from its file") {
  const sb::Arch arch = GENERATE(sb::Arch::gcn, sb::Arch::gat, sb::Arch::gatv2);
  const bool encodes = GENERATE(false, true);
  const test::ToyDataset folder({3, 2, 2});
  const auto dataset = sb::Dataset::open(folder.path());
  NetworkContext ctx({.seed = 1, .threads = 1});
  const sb::Network model(ctx, sb::ModelSpec::stack({.shape = {3, 2, 2},
                                                     .hidden = 8,
                                                     .classes = 3,
                                                     .dropout = 0.1F,
                                                     .head = true,
                                                     .checkpointing = encodes,
                                                     .encoder = sb::Extents(encodes ? 1 : 0, 8),
                                                     .arch = arch,
                                                     .heads = arch == sb::Arch::gcn ? 1U : 2U}));
  const auto result = sb::fit(model, dataset,
                              {.fanouts = {4, 4},
                               .batch_size = 25,
                               .epochs = 3,
                               .optimizer = sb::AdamOptions{.lr = 0.03F}});
  CHECK(result.test_accuracy.value_or(0) > 0.85);

  sb::save_model(folder / "model", model);
  NetworkContext other({.seed = 2, .threads = 1});
  const auto rebuilt = sb::SavedModel::open(folder / "model").rebuild(other);
  CHECK(rebuilt.spec() == model.spec());
  CHECK(network_logits(rebuilt, dataset) == network_logits(model, dataset));
}

TEST_CASE("GCN takes its degrees from the dataset that it runs on") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const auto spec =
      sb::ModelSpec::stack({.shape = {6}, .hidden = 4, .classes = 3, .arch = sb::Arch::gcn});
  NetworkContext ctx({.threads = 1});
  const sb::Network model(ctx, spec);

  SECTION("A loop of one's own must attach it") {
    sb::Loader loader(ctx, sb::NeighborSampler(dataset.graph(), {.fanouts = {2, 2}}),
                      dataset.features(), dataset.labels(), dataset.train());
    auto epoch = loader.epoch(0);
    const sb::Batch& batch = *epoch.begin();
    CHECK_FAILS(stack_step(model, batch), "model.attach(dataset)");
    model.attach(dataset);
    CHECK_NOTHROW(stack_step(model, batch));
    CHECK(bytes_of_degrees(ctx) == 12 * dataset.num_nodes());
  }
  SECTION("Other edges or weights replace them") {
    const std::vector<float> first = network_logits(model, dataset);
    // This graph has fewer nodes than the features have rows.
    const std::vector<sb::NodeId> ends = {0, 1, 1, 2};
    const sb::Graph path = sb::Graph::from_edges(ends, std::vector<sb::NodeId>{1, 0, 2, 1});
    for (const sb::Graph& graph : {path, path.with_weights({2, 2, 1, 1})}) {
      NetworkContext fresh({.threads = 1});
      CHECK(network_logits(model, dataset.with_graph(graph)) ==
            network_logits(sb::Network(fresh, spec), dataset.with_graph(graph)));
    }
    CHECK(network_logits(model, dataset) == first);
  }
  SECTION("The same graph is not read again") {
    sb::detail::GraphDegrees degrees(ctx.budget());
    const auto attached = [&] {
      degrees.attach(sb::Graph(dataset.graph()), dataset.num_nodes());
      return degrees.for_block(dataset.graph().block());
    };
    const sb::Degrees first = attached();
    CHECK(attached().by_node().data() == first.by_node().data());
  }
}

TEST_CASE("Attention layers scale large edge weights, but not their own self-loops") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const auto spec = sb::ModelSpec::stack(
      {.shape = {6}, .hidden = 4, .classes = 3, .arch = GENERATE(sb::Arch::gat, sb::Arch::gatv2)});
  const auto logits = [&](float weight) {
    NetworkContext ctx({.threads = 1});
    if (weight != 1) ctx.data_record().edge_weights = {{0}, {weight}};
    const std::vector<float> weights(dataset.graph().num_edges(), weight);
    return network_logits(sb::Network(ctx, spec),
                          dataset.with_graph(dataset.graph().with_weights(weights)));
  };
  CHECK(logits(1024) == logits(1));
}

TEST_CASE("A setting that an architecture lacks is refused by name") {
  NetworkContext ctx({.threads = 1});
  const auto make = [&](sb::Arch arch, sb::StackOptions options) {
    options.shape = {3, 2, 2};
    options.classes = 2;
    options.arch = arch;
    return sb::Network(ctx, sb::ModelSpec::stack(options));
  };
  CHECK_FAILS(make(sb::Arch::gcn, {.reduce = sb::Reduce::max}), "layer 0 is gcn", "aggregator");
  CHECK_FAILS(make(sb::Arch::gat, {.kernel = 3}), "gat", "kernel");
  CHECK_FAILS(make(sb::Arch::gat, {.max_after_weights = true}), "max_after_weights");
  CHECK_FAILS(make(sb::Arch::gatv2, {.normalize = true}), "gatv2", "normalize");
  CHECK_FAILS(make(sb::Arch::gcn, {.residual = true}), "residual");
  CHECK_FAILS(make(sb::Arch::gat, {.edge_shape = {2}}), "edge features");
  CHECK_FAILS(make(sb::Arch::sage, {.heads = 2}), "sage", "heads");
  CHECK_FAILS(make(sb::Arch::gat, {.heads = 3}), "3 heads for 64 channels");
  CHECK_FAILS(make(sb::Arch::gat, {.dropout = 1}), "dropout rate of 1");
  CHECK_FAILS(make(sb::Arch::sage, {.encoder = {2}, .kernel = 3}), "leave out the encoder");
  CHECK_FAILS(make(sb::Arch::sage, {.features = false}), "no inputs");
  CHECK_FAILS(sb::Network(ctx, {.inputs = {{}, {}}}), "two inputs");
  CHECK_FAILS(sb::TensorGraphSage(ctx, {.classes = 2, .arch = sb::Arch::gcn}), "use Network");
  CHECK(ctx.parameters().empty());
}

TEST_CASE("A model of mixed layers is saved and rebuilt") {
  const sb::ModelSpec spec{.inputs = {{.shape = {6}}},
                           .layers = {{.arch = sb::Arch::gcn, .out = 5, .relu = true},
                                      {.arch = sb::Arch::gatv2, .out = 4, .heads = 2},
                                      {.out = 7, .reduce = sb::Reduce::max, .residual = true}},
                           .head = {.outputs = 3}};
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  NetworkContext ctx({.seed = 1, .threads = 1});
  const sb::Network model(ctx, spec);
  sb::save_model(folder / "model", model);
  const auto saved = sb::SavedModel::open(folder / "model");
  CHECK(saved.spec() == spec);
  CHECK_FAILS(saved.architecture(), "spec()");
  NetworkContext other({.seed = 2, .threads = 1});
  CHECK(network_logits(saved.rebuild(other), dataset) == network_logits(model, dataset));
}

TEST_CASE("A saved spec leaves out its defaults, which must never change") {
  with_edited_spec([](nlohmann::json& spec) {
    CHECK(spec == nlohmann::json::parse(R"({"inputs": [{"shape": [3]}], "layers": [
        {"arch": "gat", "out": 4, "relu": true}, {"arch": "gat", "out": 2, "concat": false}]})"));
  });
  std::string defaults;
  for (const auto& field : sb::detail::fields_of({.inputs = {{}}, .layers = {{}}}))
    defaults += field.value + " ";
  CHECK(defaults ==
        "1 features [] [] 3 2 0 0  1 sage 0 off 0 mean 1 off off off [] 1 on 0 0 0 none 0 0 0 0 1 "
        "off 0 ");
}

TEST_CASE("A field that a saved spec lacks takes its default, in the same version of the format") {
  // A release from before `concat` would have left it out.
  const sb::SavedModel older =
      with_edited_spec([](nlohmann::json& spec) { spec["layers"][1].erase("concat"); });
  CHECK(older.spec().layers[1] == sb::LayerSpec{.arch = sb::Arch::gat, .out = 2});
  const sb::SavedModel spelled_out =
      with_edited_spec([](nlohmann::json& spec) { spec["layers"][0]["heads"] = 1U; });
  CHECK(spelled_out.spec() == with_edited_spec([](nlohmann::json&) {}).spec());

  // Release 0.1.0 had none of these fields.
  const test::TempDir folder;
  sb::save_weights(folder / "model", older.weights, older.info);
  CHECK(sb::read_safetensors(folder / "model").metadata.at("sagebrush.version") ==
        sb::read_safetensors(test::released("plain.safetensors")).metadata.at("sagebrush.version"));
}

TEST_CASE("A saved spec that is newer, malformed or too large for its weights is refused") {
  const auto with = [](const char* pointer, const nlohmann::json& value) {
    return with_edited_spec(
               [&](auto& spec) { spec[nlohmann::json::json_pointer(pointer)] = value; })
        .spec();
  };
  CHECK_FAILS(with("/layers/1/epsilon", 1), "model: ", "spec.layers[1].epsilon", "newer");
  CHECK_FAILS(with("/layers/0/arch", "pna"), "spec.layers[0].arch = \"pna\"", "newer");
  CHECK_FAILS(with("/inputs/0/shape/0", -3), "malformed", "spec.inputs[0].shape[0]");
  CHECK_FAILS(with("/layers", 2), "malformed", "not a list");
  CHECK_FAILS(with("/layers/0/heads", 0), "model: layer 0 has 0 heads");
  constexpr std::size_t huge = std::size_t{1} << 40U;
  for (const char* field : {"/layers/0/out", "/layers/1/heads", "/inputs/0/shape/0",
                            "/inputs/0/encoder/channels/0", "/head/outputs"}) {
    CHECK_FAILS(with(field, huge), "parameters, but holds 38");
  }
}

TEST_CASE("The options that the release saved become a spec") {
  const auto saved = sb::SavedModel::open(test::released("images.safetensors"));
  const test::TempDir folder;
  sb::save_weights(folder / "again", saved.weights, saved.info);
  const auto again = sb::SavedModel::open(folder / "again");
  CHECK(again.spec() == saved.spec());
  CHECK(again.architecture() == saved.architecture());
  const sb::Metadata metadata = sb::read_safetensors(folder / "again").metadata;
  CHECK(!nlohmann::json::parse(metadata.at("sagebrush.model")).contains("architecture"));
}
