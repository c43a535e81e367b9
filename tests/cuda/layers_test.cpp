// Whole models with spatial and graph layers, against the CPU backend.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sagebrush/cuda/cuda.hpp>
#include <sagebrush/nn/layer_norm.hpp>
#include <sagebrush/nn/tensor_graph_sage.hpp>
#include <sagebrush/nn/window_pooling.hpp>
#include <sagebrush/train/plan/footprint.hpp>
#include <vector>

#include "cuda/check.hpp"
#include "nn/graph_layers.hpp"

namespace {

/// Two layers' blocks over 13 stored images, with node ids and edge features.
class LayersBatch {
 public:
  explicit LayersBatch(const sb::Layout& edge_row = {})
      : edge_values_(edge_row.with_rows(edge_row.channels == 0 ? 0 : 64),
                     random_.reals(64 * edge_row.row_size())) {
    std::iota(nodes_.begin(), nodes_.end(), 2);
    for (test::RandomBlock& edges : edges_) {
      for (float& weight : edges.weights) weight = std::abs(weight);
      sb::StoredRows features = edge_values_.rows();
      features.layout.rows = edge_row.channels == 0 ? 0 : edges.sources.size();
      blocks_.push_back(edges.block().with(
          {.nodes = std::span(nodes_).first(edges.num_sources), .edge_features = features}));
    }
  }

  sb::Batch batch() const {
    return {
        .blocks = blocks_, .features = values_.rows(), .labels = labels_, .key = sb::RandomKey(3)};
  }

 private:
  static constexpr sb::Layout layout{13, 3, {1, 4, 5}};

  test::Random random_{5};
  test::LentRows values_{layout, random_.reals(layout.size())};
  test::LentRows edge_values_;
  std::array<test::RandomBlock, 2> edges_{{{random_, 13, 7, 9, true}, {random_, 7, 4, 9, false}}};
  std::vector<sb::NodeId> nodes_ = std::vector<sb::NodeId>(13);
  std::vector<sb::Label> labels_ = {0, 2, 1, 2};
  std::vector<sb::Block> blocks_;
};

/// The logits, and then the parameters' gradients.
template <class Ctx, class Make>
std::array<std::vector<float>, 2> layers_step(const Make& make, const sb::Batch& batch) {
  Ctx ctx({.seed = 1, .threads = 1, .loss_scaling = {.enabled = false}});
  const auto model = make(ctx);
  const auto step = [&](sb::Tape<Ctx>& tape) {
    ctx.clear_gradients();
    const auto logits = model(tape.input(batch), batch.blocks);
    tape.backward(cross_entropy(logits, batch.labels));
    return logits;
  };
  if constexpr (std::is_same_v<typename Ctx::BackendType, sb::Cuda>) {
    sb::Tape first(ctx);  // It finds out how much memory a step takes.
    step(first);
  }
  sb::Tape tape(ctx);
  const emulator::Counts before = emulator::counts();
  const auto logits = step(tape);
  CHECK(emulator::counts().host_waits == before.host_waits);
  CHECK(emulator::counts().allocations == before.allocations);

  const auto values = logits.to_vector();
  std::vector<float> gradients(ctx.gradients().size());
  ctx.backend().copy(gradients.data(), ctx.gradients().data(), ctx.gradients().size_bytes());
  return {std::vector<float>(values.begin(), values.end()), gradients};
}

template <class T = float, class Make>
void check_layers(const Make& make, const LayersBatch& data = LayersBatch()) {
  const auto expected = layers_step<sb::Context<sb::Cpu>>(make, data.batch());
  const auto actual = layers_step<sb::Context<sb::Cuda, T>>(make, data.batch());
  const double tolerance = std::is_same_v<T, float> ? 1e-5 : 1e-2;
  CHECK(test::relative_error(actual[0], expected[0]) < tolerance);
  CHECK(test::relative_error(actual[1], expected[1]) < tolerance);
}

void check_tensor_sage(sb::TensorGraphSageOptions options) {
  options.shape = {3, 4, 5};
  options.hidden = 4;
  options.classes = 3;
  const sb::Extents& edge = options.edge_shape;
  check_layers([&](auto& ctx) { return sb::TensorGraphSage(ctx, options); },
               LayersBatch(edge.empty() ? sb::Layout{} : sb::Layout::of(1, edge)));
}

}  // namespace

TEST_CASE("TensorGraphSage with an encoder follows the CPU on the GPU") {
  SKIP_WITHOUT_GPU();
  check_tensor_sage({.dropout = 0.25F, .checkpointing = GENERATE(false, true), .encoder = {4, 5}});
}

TEST_CASE("TensorGraphSage with larger kernels follows the CPU on the GPU") {
  SKIP_WITHOUT_GPU();
  check_tensor_sage({.kernel = 3, .normalize = true, .residual = true});
}

TEST_CASE("TensorGraphSage with edge features follows the CPU on the GPU") {
  SKIP_WITHOUT_GPU();
  const bool maximum = GENERATE(false, true);
  check_tensor_sage({.reduce = maximum ? sb::Reduce::max : sb::Reduce::mean,
                     .max_after_weights = maximum,
                     .edge_shape = GENERATE(sb::Extents{2}, sb::Extents{2, 4, 5})});
}

TEST_CASE("GCN with pooling and layer normalisation follows the CPU on the GPU") {
  SKIP_WITHOUT_GPU();
  std::vector<sb::Degree> degrees;
  for (float edges = 3; degrees.size() < 15; ++edges) degrees.push_back({edges, 1, edges + 1});
  check_layers([&](auto& ctx) {
    const sb::GcnLayer first(ctx, {.in = 3, .out = 8, .degrees = sb::Degrees(degrees)});
    const sb::LayerNorm norm(ctx, {.channels = 8});
    const sb::GcnLayer second(ctx, {.in = 32, .out = 3});
    return [=](const auto& x, auto blocks) {
      return second(flatten(max_pool(norm(first(x, blocks[0])))), blocks[1].with({}));
    };
  });
}

TEST_CASE("GAT follows the CPU on the GPU") {
  SKIP_WITHOUT_GPU();
  const auto make = [](auto& ctx) {
    const sb::GatLayer first(ctx, {.in = 3, .out = 4, .heads = 2, .dropout = 0.2F});
    const sb::GatLayer second(ctx, {.in = 8, .out = 3, .heads = 2, .concat = false});
    return [=](const auto& x, auto blocks) {
      const auto hidden =
          checkpoint([&first, blocks](auto rows) { return first(rows, blocks[0]); }, x);
      return second(global_pool(elu(hidden)), blocks[1]);
    };
  };
  SECTION("in float") { check_layers(make); }
  SECTION("in fp16") { check_layers<sb::fp16>(make); }
}

TEST_CASE("GATv2 follows the CPU on the GPU") {
  SKIP_WITHOUT_GPU();
  check_layers([](auto& ctx) {
    const sb::Gatv2Layer first(ctx, {.in = 3, .out = 4, .heads = 2, .dropout = 0.2F});
    const sb::Gatv2Layer second(ctx, {.in = 8, .out = 3, .heads = 2, .concat = false});
    return [=](const auto& x, auto blocks) {
      return second(global_pool(first(x, blocks[0])), blocks[1]);
    };
  });
}

TEST_CASE("An input scaling is copied to the GPU once for as long as it stays the same") {
  SKIP_WITHOUT_EMULATOR();
  const test::LentRows values({1, 2}, {10, 20});
  std::vector<float> centers = {1, 2};
  const std::vector<float> scales = {2, 3};
  sb::StoredRows rows = values.rows();
  rows.centers = centers.data();
  rows.scales = scales.data();
  sb::Context<sb::Cuda> ctx;
  const auto bytes_copied = [&] {
    sb::Tape tape(ctx);
    const std::size_t before = emulator::counts().bytes_to_device;
    CHECK(tape.input(rows).to_vector() == std::vector{2 * (10 - centers[0]), 54.0F});
    return emulator::counts().bytes_to_device - before;
  };
  // More of them than it keeps, and then the first again.
  for (const float center : {1.0F, 2.0F, 3.0F, 4.0F, 5.0F, 6.0F, 1.0F}) {
    centers[0] = center;
    CHECK(bytes_copied() == 6 * sizeof(float));
    CHECK(bytes_copied() == 2 * sizeof(float));
  }
}

TEST_CASE("A block with self-loops is charged to both budgets and copied to the GPU once") {
  SKIP_WITHOUT_EMULATOR();
  const std::vector<sb::NodeId> sources(20000, 1);
  const std::vector<sb::EdgeId> offsets = {0, sources.size()};
  const std::size_t bytes = (2 * sizeof(sb::EdgeId)) + (8 * (sources.size() + 1));
  sb::Context<sb::Cuda> ctx;
  const std::size_t idle = ctx.budget().used();
  const void* array = nullptr;
  {
    sb::Tape tape(ctx);
    const auto x = tape.constant({2, 1}, std::vector<float>{5, 1});
    const std::size_t before = emulator::counts().bytes_to_device;
    const sb::Block looped = with_self_loops(tape, sb::Block(2, {offsets, sources}));
    for (int use = 0; use < 2; ++use) CHECK(aggregate(x, looped, sb::Reduce::sum).item() == 20005);
    CHECK(emulator::counts().bytes_to_device - before == bytes);
    CHECK(tape.bytes() >= bytes);
    CHECK(tape.host_bytes() >= bytes);
    CHECK(ctx.budget().used() >= idle + bytes);
    array = looped.edges().sources.data();
  }
  CHECK(ctx.backend().engine().mirrors.find(array, 1) == nullptr);
  ctx.trim();
  CHECK(ctx.budget().used() == idle);
}

TEST_CASE("The planner sees the host memory of blocks with self-loops") {
  SKIP_WITHOUT_GPU();
  sb::Context<sb::Cuda> ctx;
  const sb::detail::Footprint footprint(1, {1, 1}, {}, [&](const sb::Batch& batch) {
    sb::Tape tape(ctx);
    gcn_normalized(tape, batch.blocks[0]);
    return sb::detail::Footprint::Peaks(tape.peaks(), tape.host_bytes());
  });
  ctx.trim();
  test::Random random(1);
  const test::RandomBlock edges(random, 5000, 5000, 30000, false);
  const sb::Block block = edges.block();
  sb::Tape tape(ctx);
  tape.constant({1, 1}, std::vector<float>(1));  // The tape's records are planned apart.
  const std::size_t idle = ctx.budget().used();
  gcn_normalized(tape, block);
  const std::size_t planned = footprint.host_bytes(5000, block.num_edges());
  CHECK(planned >= ctx.budget().used() - idle);
  CHECK(planned < 2 * tape.host_bytes());
  CHECK(footprint.bytes(std::span(&block, 1)) >= tape.bytes());
}
