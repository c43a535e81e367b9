// Dropout's masks follow nodes and edges, wherever in a batch they lie.

#include <functional>
#include <numeric>
#include <sagebrush/sagebrush.hpp>

#include "support/inputs.hpp"

namespace {

using MaskedContext = sb::Context<sb::Cpu>;
using MaskedTensor = sb::Tensor<MaskedContext>;
using MaskedModel = std::function<MaskedTensor(const MaskedTensor&, const sb::Batch&)>;

/// 60 nodes with rows of [3, 2, 3], with self-loops and parallel edges among their 300.
class MaskedGraph {
 public:
  /// The parameters' gradient for seeds 0 to 23, taken in parts of `part_size` as a loader cuts
  /// them.
  std::vector<float> gradient(MaskedContext& ctx, const MaskedModel& model, std::size_t part_size,
                              std::uint64_t step = 1) const {
    ctx.clear_gradients();
    std::vector<sb::NodeId> seeds(24);
    std::iota(seeds.begin(), seeds.end(), 0);
    const sb::RandomKey key(step);
    for (std::size_t first = 0; first < seeds.size(); first += part_size) {
      sb::Sample sample;
      sampler_.sample({std::span(seeds).subspan(first, part_size), sb::RandomKey(9)}, sample);
      std::vector<const std::byte*> addresses;
      for (const std::size_t node : sample.nodes())
        addresses.push_back(reinterpret_cast<const std::byte*>(&features_[node * 18]));
      const sb::Batch batch{
          .seeds = sample.seeds(),
          .nodes = sample.nodes(),
          .blocks = sample.blocks(),
          .features = {addresses.data(), sb::DType::float32, {addresses.size(), 3, {1, 2, 3}}},
          .key = key,
          .step_seeds = seeds};
      sb::Tape tape(ctx);
      const MaskedTensor y = model(tape.input(batch), batch);
      tape.backward(y,
                    std::span(features_).subspan(first * y.layout().row_size(), y.layout().size()));
    }
    return test::vector_of(ctx.gradients());
  }

  void check_parts(MaskedContext& ctx, const MaskedModel& model) const {
    const std::vector<float> whole = gradient(ctx, model, 24);
    for (const std::size_t part_size : {8U, 1U})
      CHECK(test::relative_error(gradient(ctx, model, part_size), whole) < 1e-5);
    CHECK(test::relative_error(gradient(ctx, model, 24, 2), whole) > 0.01);
  }

 private:
  std::vector<float> features_ = test::Random(1).reals(std::size_t{60} * 18);
  sb::NeighborSampler sampler_{
      sb::Graph::from_edges(test::Random(2).ids(300, 60), test::Random(3).ids(300, 60),
                            {.num_nodes = 60}),
      {.fanouts = {3, 4}}};
};

/// A user's operation, which says nothing of its rows.
MaskedTensor masked_twice(const MaskedTensor& x) {
  auto& tape = x.tape();
  const auto y = tape.allocate(x.layout());
  tape.backend().scale(x.values(), {2}, sb::Sink<float>{y});
  return tape.record(y, x.needs_gradient(), [&tape, x](sb::TensorView<float> dy) {
    tape.backend().scale(dy, {2}, tape.gradient_of(x));
  });
}

}  // namespace

TEST_CASE("With dropout GraphSage's gradient is the same for a whole batch and for its parts") {
  MaskedContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, {.in = 3,
                                  .hidden = 11,
                                  .classes = 3,
                                  .dropout = 0.4F,
                                  .head = true,
                                  .checkpointing = GENERATE(false, true)});
  MaskedGraph().check_parts(
      ctx, [&](const MaskedTensor& x, const sb::Batch& batch) { return model(x, batch.blocks); });
}

TEST_CASE("Dropout on inputs and convolutions and a user's operations follows the nodes") {
  MaskedContext ctx({.threads = 1});
  const sb::Conv conv(ctx, {.in = 3, .out = 5, .padding = 1});
  const sb::SageLayer first(ctx, {.in = 5, .out = 4});
  const sb::SageLayer second(ctx, {.in = 4, .out = 2});
  MaskedGraph().check_parts(ctx, [&](const MaskedTensor& x, const sb::Batch& batch) {
    MaskedTensor h = conv(dropout(x, 0.2F), {.relu = true, .dropout = 0.3F});
    h = first(h, batch.blocks[0], {.dropout = 0.2F});
    h = checkpoint([](const MaskedTensor& y) { return dropout(masked_twice(y), 0.2F); }, h);
    return global_pool(second(dropout(h, 0.1F), batch.blocks[1]));
  });
}

TEST_CASE("Dropout on attention follows the edges") {
  MaskedContext ctx({.threads = 1});
  const sb::GatLayer first(ctx, {.in = 3, .out = 2, .heads = 3, .dropout = 0.4F});
  const sb::GatLayer second(ctx, {.in = 6, .out = 2, .dropout = 0.4F, .self_loops = false});
  const bool checkpointing = GENERATE(false, true);
  MaskedGraph().check_parts(ctx, [&](const MaskedTensor& x, const sb::Batch& batch) {
    const auto layer = [&first, block = batch.blocks[0]](const MaskedTensor& y) {
      return first(y, block, {.relu = true, .dropout = 0.2F});
    };
    return second(checkpointing ? checkpoint(layer, x) : layer(x), batch.blocks[1]);
  });
}

TEST_CASE("Dropout follows the nodes of copied values and through a block that names none") {
  MaskedContext ctx({.threads = 1});
  const sb::SageLayer first(ctx, {.in = 3, .out = 4});
  const sb::SageLayer second(ctx, {.in = 4, .out = 2});
  MaskedGraph().check_parts(ctx, [&](const MaskedTensor& x, const sb::Batch& batch) {
    auto& tape = x.tape();
    const MaskedTensor copy = tape.variable(x.layout(), x.to_vector());
    CHECK(copy.nodes().empty());
    const MaskedTensor h = dropout(copy.of_nodes(batch.nodes), 0.3F);
    // As control variates do: each destination has one neighbour, which is no node.
    const sb::Block& block = batch.blocks[0];
    const std::size_t rows = block.num_destinations();
    const auto offsets = tape.allocate_on_host<sb::EdgeId>(rows + 1);
    const auto sources = tape.allocate_on_host<sb::NodeId>(rows);
    std::iota(offsets.begin(), offsets.end(), 0);
    std::iota(sources.begin(), sources.end(), rows);
    const MaskedTensor both = concat_rows(destinations(h, block), aggregate(h, block));
    CHECK(both.nodes().size() == rows);
    return second(first(both, {2 * rows, {offsets, sources}}, {.relu = true, .dropout = 0.3F}),
                  batch.blocks[1]);
  });
}

TEST_CASE("Rows that are not nodes get other masks in each part of a batch") {
  MaskedContext ctx({.threads = 1});
  const std::vector<sb::NodeId> nodes(50, 7);
  const std::vector<float> ones(50, 1);
  const std::vector<sb::NodeId> seeds = {7, 8};
  const auto masks = [&](std::size_t part) {
    sb::Tape tape(ctx);
    tape.input({.seeds = std::span(seeds).subspan(part, 1),
                .nodes = nodes,
                .features = {.layout = {50, 1}},
                .key = sb::RandomKey(5),
                .step_seeds = seeds});
    const MaskedTensor constant = tape.constant({50, 1}, ones);
    const std::vector<sb::NodeId> rows(50, 0);
    const MaskedTensor scores = pair_scores(constant.of_nodes(nodes), rows, rows);
    return std::vector{dropout(constant, 0.5F).to_vector(), dropout(scores, 0.5F).to_vector()};
  };
  const auto one = masks(0);
  const auto other = masks(1);
  for (std::size_t i = 0; i < one.size(); ++i) {
    CHECK(std::abs(std::count(one[i].begin(), one[i].end(), 0.0F) - 25) < 15);
    CHECK(one[i] != other[i]);
  }
}

TEST_CASE("Masks by node are fair and independent between nodes and channels and uses") {
  constexpr std::size_t rows = 20'000;
  constexpr std::size_t width = 9;
  std::vector<sb::NodeId> nodes(rows);
  for (std::size_t v = 0; v < rows; ++v)
    nodes[v] = static_cast<sb::NodeId>(v % 2 == 0 ? v / 2 : (v / 2) + (1U << 31U));
  MaskedContext ctx({.threads = 1});
  sb::Tape tape(ctx);
  const MaskedTensor x =
      tape.constant({rows, width}, std::vector<float>(rows * width, 1)).of_nodes(nodes);
  const std::vector<float> first = dropout(x, 0.5F).to_vector();
  const std::vector<float> second = dropout(x, 0.5F).to_vector();
  std::vector<double> patterns(64);
  for (std::size_t v = 0; v < rows; v += 4) {
    for (const std::size_t i : {v * width, (v * width) + 2, (v * width) + 4}) {
      std::size_t pattern = second[i] != 0 ? 1 : 0;
      // The next channel, a node that differs in its top bit, and the next node, straight and
      // askew.
      for (const std::size_t lag :
           {std::size_t{0}, std::size_t{1}, width, 2 * width, (2 * width) + 1})
        pattern = (2 * pattern) + (first[i + lag] != 0 ? 1 : 0);
      ++patterns[pattern];
    }
  }
  CHECK(test::looks_uniform(patterns));
  const std::vector<float> light = dropout(x, 0.1F).to_vector();
  CHECK(std::abs(std::count(light.begin(), light.end(), 0.0F) - 18'000) < 500);
}

TEST_CASE("Masks by edge are independent between directions and parallel edges") {
  // Each of 8,000 pairs of nodes has two edges each way.
  constexpr std::size_t rows = 16'000;
  std::vector<sb::NodeId> nodes(rows);
  std::iota(nodes.begin(), nodes.end(), 0);
  std::vector<sb::EdgeId> offsets = {0};
  std::vector<sb::NodeId> sources;
  for (const sb::NodeId v : nodes) {
    sources.insert(sources.end(), 2, v ^ 1U);
    offsets.push_back(sources.size());
  }
  MaskedContext ctx({.threads = 1});
  sb::Tape tape(ctx);
  const sb::Block block(rows, {offsets, sources}, {.nodes = nodes});
  const MaskedTensor x = tape.constant({rows, 1}, std::vector<float>(rows, 1));
  const std::vector<float> kept = dropout(at_sources(x, block), 0.5F).to_vector();
  std::vector<double> patterns(16);
  for (std::size_t e = 0; e < kept.size(); e += 4) {
    std::size_t pattern = 0;
    for (std::size_t i = 0; i < 4; ++i) pattern = (2 * pattern) + (kept[e + i] != 0 ? 1 : 0);
    ++patterns[pattern];
  }
  CHECK(test::looks_uniform(patterns));
  CHECK_FAILS(x.of_edges(block), "32000 edges", "a row for each edge");
}
