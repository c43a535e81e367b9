#include <sagebrush/core/eigen.hpp>
#include <sagebrush/sagebrush.hpp>

#include "nn/layered_batch.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"

TEST_CASE("Weights are Eigen maps and a node without edges gets only its own term") {
  sb::Context<sb::Cpu> ctx;
  const sb::SageLayer layer(
      ctx, {.in = 2, .out = 2, .reduce = GENERATE(sb::Reduce::mean, sb::Reduce::max)});
  sb::as_matrix(layer.self_weight().values()) << 1, 2, 3, 4;
  sb::as_matrix(layer.bias().values()) << 10, 20;
  const auto graph = sb::Graph::from_edges({}, {}, {.num_nodes = 1});
  sb::Tape tape(ctx);
  const auto x = tape.variable({1, 2}, std::vector{1.0F, -2.0F});
  const auto y = layer(x, graph.block());
  tape.backward(y, std::vector{1.0F, 1.0F});
  CHECK(y.to_vector() == std::vector{7.0F, 15.0F});
  CHECK(x.gradient() == std::vector{4.0F, 6.0F});
  CHECK(sb::as_matrix(layer.neighbor_weight().gradient()).isZero());
}

TEST_CASE("A fused activation equals the separate operations bit for bit") {
  const auto input = test::Random(1).reals(std::size_t{2000} * 5);
  const auto run = [&](bool fused, bool first_layer) {
    sb::Context<sb::Cpu> ctx;
    const sb::Linear layer(ctx, {.in = 5, .out = 37});
    sb::Tape tape(ctx);
    const auto x = first_layer ? tape.constant({2000, 5}, input) : tape.variable({2000, 5}, input);
    const auto y =
        fused ? layer(x, {.relu = true, .dropout = 0.3F}) : dropout(relu(layer(x)), 0.3F);
    tape.backward(y, test::Random(2).reals(y.layout().size()));
    return std::vector{y.to_vector(), test::vector_of(ctx.gradients()),
                       first_layer ? input : x.gradient()};
  };
  CHECK((run(true, true) == run(false, true)));
  CHECK((run(true, false) == run(false, false)));
}

TEST_CASE("Dropout keeps the mean and changes with each use and is off in evaluation") {
  sb::Context<sb::Cpu> ctx;
  const std::vector<float> ones(10'000, 1);
  const auto masks = [&](sb::Mode mode) {
    sb::Tape tape(ctx, mode);
    const auto x = tape.constant({100, 100}, ones);
    return std::vector{dropout(x, 0.75F).to_vector(), dropout(x, 0.75F).to_vector()};
  };
  const auto first = masks(sb::Mode::train);
  CHECK(std::abs(std::count(first[0].begin(), first[0].end(), 4.0F) - 2500) < 200);
  CHECK((first[0] != first[1]));
  CHECK((first[0] != masks(sb::Mode::train)[0]));
  CHECK((masks(sb::Mode::evaluate)[0] == ones));
}

TEST_CASE("Pooling before a linear last layer changes only the rounding") {
  const sb::Reduce reduce = GENERATE(sb::Reduce::mean, sb::Reduce::sum, sb::Reduce::max);
  const test::LayeredBatch data({30, 12, 5}, sb::Layout::of(0, sb::Extents{3, 2, 4}), 2);
  const sb::Batch& batch = data.batch;
  sb::Context<sb::Cpu> ctx;
  const sb::GraphSage model(ctx, {.in = 3, .hidden = 6, .classes = 2, .reduce = reduce});
  sb::Tape tape(ctx);
  const auto x = tape.input(batch);
  const auto hidden = model.layers()[0](x, batch.blocks[0], {.relu = true});
  const auto late = global_pool(model.layers()[1](hidden, batch.blocks[1])).to_vector();
  CHECK(test::relative_error(model(x, batch.blocks).to_vector(), late) < 1e-6);
  CHECK(model.apply_layer(0, x, batch.blocks[0]).layout().positions() ==
        (reduce == sb::Reduce::max ? 8 : 1));

  sb::Context<sb::Cpu> other;
  const sb::TensorGraphSage same(other,
                                 {.shape = {3, 2, 4}, .hidden = 6, .classes = 2, .reduce = reduce});
  sb::Tape second(other);
  CHECK(same(second.input(batch), batch.blocks).to_vector() == model(x, batch.blocks).to_vector());
}

TEST_CASE("Repeated seeds give an output each and their gradients add") {
  const test::TempDir dir;
  test::Random random(3);
  sb::save_npy(dir / "f.npy", random.reals(40), {10, 4});
  const auto store = sb::AnyFeatureStore::open(dir / "f.npy");
  const auto graph = sb::Graph::from_edges(random.ids(40, 10), random.ids(40, 10));
  const auto run = [&](const std::vector<sb::NodeId>& seeds, const std::vector<float>& gradient) {
    sb::Context<sb::Cpu> ctx;
    const sb::GraphSage model(ctx, {.in = 4, .hidden = 8, .classes = 1});
    sb::Loader loader(ctx, sb::NeighborSampler(graph, {.fanouts = {2, 2}}), store,
                      std::span<const sb::Label>(), seeds, {.shuffle = false});
    auto epoch = loader.epoch(0);
    const sb::Batch& batch = *epoch.begin();
    sb::Tape tape(ctx);
    const auto x = tape.input(batch);
    const auto y = model(x, batch.blocks);
    tape.backward(y, gradient);
    CHECK(x.stored() != nullptr);  // The first layer never copied its sources.
    return std::pair(y.to_vector(), test::vector_of(ctx.gradients()));
  };
  const auto repeated = run({1, 1, 5}, {1, 2, 4});
  const auto distinct = run({1, 5}, {3, 4});
  CHECK(repeated.first == std::vector{distinct.first[0], distinct.first[0], distinct.first[1]});
  CHECK(test::relative_error(repeated.second, distinct.second) < 1e-6);
}

TEST_CASE("Parameters start uniform and survive the making of more") {
  sb::Context<sb::Cpu> ctx({.seed = 4});
  const sb::Parameter first(ctx, 200, 25);
  const auto values = test::vector_of(first.values().flat());
  std::vector<double> bins(20);
  for (const float value : values) ++bins.at(static_cast<std::size_t>((value + 0.2F) * 49.999F));
  CHECK(test::looks_uniform(bins));
  const sb::Parameter second(ctx, 200, 25);
  CHECK((test::vector_of(first.values().flat()) == values));
  CHECK((test::vector_of(second.values().flat()) != values));
}

TEST_CASE("Layers name what does not fit") {
  sb::Context<sb::Cpu> ctx;
  const sb::SageLayer layer(ctx, {.in = 3, .out = 2});
  const auto pair = sb::Graph::from_edges({}, {}, {.num_nodes = 2});
  const std::vector<sb::Label> labels = {0, 4};
  CHECK_FAILS(sb::GraphSage(ctx, {.in = 3}), "at least one input and one output");
  CHECK_FAILS(sb::GraphSage(ctx, {.in = 3, .classes = 2, .layers = 0}), "no layers");
  CHECK_FAILS(sb::Adam(ctx, {.lr = -1}), "learning rate is -1");
  CHECK_FAILS(sb::Adam(ctx, {.epsilon = 0}), "epsilon");
  CHECK_FAILS(sb::Sgd(ctx, {.momentum = 1}), "below 1");
  CHECK_FAILS(layer.bias().assign(std::vector<float>(3)), "3 values");

  sb::Tape tape(ctx);
  const auto zeros = [&](const sb::Layout& layout) {
    return tape.constant(layout, std::vector<float>(layout.size()));
  };
  CHECK_FAILS(layer(zeros({2, 4}), pair.block()), "SageLayer", "4 channels", ".in = 4");
  CHECK_FAILS(layer(zeros({5, 3}), pair.block()), "5 rows", "2 sources");
  CHECK_FAILS(zeros({2, 3}) + zeros({2, 3, {1, 4, 4}}), "[2 rows, 4x4 positions, 3 channels]");
  CHECK_FAILS(dropout(zeros({2, 3}), 1), "rate of 1");
  CHECK_FAILS(cross_entropy(zeros({2, 3}), labels), "label 4", "3 classes");
  CHECK_FAILS(cross_entropy(zeros({3, 5}), labels), "3 rows of logits for 2 labels");
  CHECK_FAILS(cross_entropy(zeros({2, 5, {1, 1, 2}}), labels), "global_pool");
}
