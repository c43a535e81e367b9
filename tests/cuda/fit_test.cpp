#include <cmath>
#include <cstdint>
#include <optional>
#include <sagebrush/cuda/cuda.hpp>
#include <sagebrush/cuda/sharded_table.hpp>
#include <sagebrush/dist/sharded_table.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/fit_links.hpp>
#include <sagebrush/train/model_weights.hpp>
#include <vector>

#include "cuda/check.hpp"
#include "cuda/many.hpp"
#include "cuda/room.hpp"
#include "support/estimates.hpp"
#include "support/toy_dataset.hpp"

namespace {

using FittingContext = sb::Context<sb::Cuda>;
using sb::FeaturePlace;

/// Rows of 64 bytes, of which a batch reads few. The first column has Unix times, so fit scales it.
struct FittingData {
  explicit FittingData(std::size_t nodes) {
    test::Random random(1);
    std::vector<float> features = random.reals(nodes * 16);
    for (std::size_t v = 0; v < nodes; ++v) features[v * 16] = 1.7e9F + (86400 * features[v * 16]);
    sb::save_npy(folder / "features.npy", features, {nodes, 16});
    sb::save_npy(folder / "edge_index.npy", random.ids(1800, 300), {2, 900});
    sb::save_npy(folder / "labels.npy", random.ids(nodes, 3));
    sb::save_npy(folder / "train_idx.npy", random.ids(24, 295));
    sb::save_npy(folder / "val_idx.npy", std::vector{295, 296, 297, 298, 299});
  }

  sb::Dataset open() const { return sb::Dataset::open(folder.path()); }

  test::TempDir folder;
};

constexpr sb::GraphSageOptions fitting_model{.in = 16, .hidden = 8, .classes = 3, .dropout = 0.2F};

sb::FitOptions fitting_options() {
  return {
      .fanouts = {2, 2}, .batch_size = 8, .steps = 4, .optimizer = sb::AdamOptions{.lr = 0.02F}};
}

template <class Ctx>
sb::FitResult fitting_run(Ctx& ctx, const sb::Dataset& data, const sb::FitOptions& options) {
  return sb::fit(sb::GraphSage(ctx, fitting_model), data, options);
}

sb::FitResult fitting_expected(const sb::Dataset& data, sb::FitOptions options) {
  sb::Context<sb::Cpu> ctx({.threads = 1});
  options.storage = {};
  return fitting_run(ctx, data, options);
}

void fitting_check_same(const sb::FitResult& result, const sb::FitResult& expected) {
  const auto losses = [](const sb::FitResult& r) {
    return std::vector{r.loss, r.val.value_or(sb::Evaluation()).loss};
  };
  CHECK(test::relative_error(losses(result), losses(expected)) < 1e-4);
}

void fitting_check_two_ranks(int gpus) {
  const FittingData folder(300);
  test::GpuRank alone(0);
  const sb::FitResult expected = fitting_run(alone.ctx, folder.open(), fitting_options());

  std::vector<sb::FitResult> results(2);
  std::vector<std::vector<float>> parameters(2);
  std::vector<std::uint64_t> by_host(2);
  REQUIRE(test::on_ranks(2, [&](const sb::Ranks& ranks) {
            const auto rank = static_cast<std::size_t>(ranks.rank());
            test::GpuRank self(ranks.rank() % gpus);
            sb::FitOptions options = fitting_options();
            options.ranks = ranks;
            results[rank] = fitting_run(self.ctx, folder.open(), options);
            parameters[rank] = self.download(self.ctx.parameters());
            by_host[rank] = ranks.bytes_sent()[1 - rank];
          }) == test::nothing);
  fitting_check_same(results[0], expected);
  CHECK(parameters[0] == parameters[1]);
  CHECK(test::relative_error(parameters[0], alone.download(alone.ctx.parameters())) < 1e-4);

  const std::size_t gradients = expected.steps * parameters[1].size() * sizeof(float);
  CHECK(results[0].bytes_sent[1][0] > gradients);
#ifdef SAGEBRUSH_HAS_NCCL
  CHECK((by_host[1] < gradients) == (gpus == 2));
#endif
}

}  // namespace

TEST_CASE("fit on the GPU follows the CPU's loss from each place") {
  SKIP_WITHOUT_GPU();
  const FeaturePlace place =
      GENERATE(FeaturePlace::host, FeaturePlace::device, FeaturePlace::cached, FeaturePlace::pinned,
               FeaturePlace::unified);
  INFO(name_of(place));
  const FittingData folder(300);
  const sb::Dataset data = folder.open();
  sb::FitOptions options = fitting_options();
  options.storage.place = place;
  FittingContext ctx({.memory = sb::MiB(16)}, test::room_for(sb::MiB(16)));
  const sb::FitResult result = fitting_run(ctx, data, options);
  fitting_check_same(result, fitting_expected(data, options));
  CHECK(result.plan.place == place);
  CHECK((result.storage.device_cache_hits > 0) == (place == FeaturePlace::cached));
  CHECK(result.plan.device.activations > 0);
  CHECK(result.plan.activations == 0);
  CHECK(result.peak_device_bytes > ctx.device_budget().used());
}

TEST_CASE("fit puts the features in the best place that the two budgets allow") {
  SKIP_WITHOUT_GPU();
  const FittingData folder(48'000);  // 3 MB.
  const sb::Dataset data = folder.open();
  sb::FitOptions options = fitting_options();
  options.steps = 2;
  const sb::FitResult expected = fitting_expected(data, options);
  const auto plan_within = [&](double host, double device) {
    FittingContext ctx({.memory = sb::MiB(host)}, test::room_for(sb::MiB(device)));
    const sb::FitResult result = fitting_run(ctx, data, options);
    fitting_check_same(result, expected);
    return result.plan;
  };
  CHECK(plan_within(256, 8).place == FeaturePlace::device);
  const sb::MemoryPlan over_disk = plan_within(3, 2.8);
  CHECK(over_disk.place == FeaturePlace::cached);
  CHECK_FALSE(over_disk.in_place);
  CHECK(plan_within(8, 2.8).in_place);

  options.storage.place = FeaturePlace::device;
  CHECK_FAILS(plan_within(8, 2.8), "the device's memory budget", "place is 'device'", "'auto'");
  options.transform = {[](const sb::LoadedRow&, std::span<float>) {}};
  CHECK_FAILS(plan_within(8, 8), "a transform runs on the host");
}

TEST_CASE("fit samples on the GPU, and evaluation and inference follow the CPU's") {
  SKIP_WITHOUT_GPU();
  const FittingData folder(300);
  const sb::Dataset data = folder.open();
  sb::FitOptions options = fitting_options();
  options.evaluate = false;
  sb::Context<sb::Cpu> cpu({.threads = 1});
  const sb::GraphSage oracle(cpu, fitting_model);
  FittingContext ctx({.memory = sb::MiB(8)}, test::room_for(sb::MiB(6)));
  const sb::GraphSage model(ctx, fitting_model);
  const sb::DeviceNeighborSampler sampler(ctx, data.graph(), {.fanouts = options.fanouts});
  fitting_check_same(sb::fit(model, data, sampler, options), sb::fit(oracle, data, options));

  const double loss = sb::evaluate(oracle, data, data.val()).loss;
  CHECK(std::abs(sb::evaluate(model, data, data.val()).loss - loss) < 1e-4);
  const std::vector<sb::NodeId> rows = {0, 1, 2, 3, 4};
  CHECK(test::relative_error(
            sb::infer(model, data, data.val(), folder.folder / "gpu.npy").gather<float>(rows),
            sb::infer(oracle, data, data.val(), folder.folder / "cpu.npy").gather<float>(rows)) <
        1e-4);
}

TEST_CASE("fit_links on the GPU follows the CPU's loss") {
  SKIP_WITHOUT_GPU();
  const FittingData folder(300);
  const sb::Dataset data = folder.open();
  const sb::LinkSplit split(sb::Graph::from_edges(test::Random(1).ids(40, 20),
                                                  test::Random(2).ids(40, 20), {.num_nodes = 300}));
  const auto run = [&](auto& ctx) {
    return sb::fit_links(sb::GraphSage(ctx, fitting_model), data.features(), split,
                         {.pairs = {.batch_size = 16}, .epochs = 1});
  };
  sb::Context<sb::Cpu> cpu({.threads = 1});
  FittingContext gpu({.memory = sb::MiB(16)}, test::room_for(sb::MiB(16)));
  const sb::FitLinksResult result = run(gpu);
  CHECK(std::abs(result.loss - run(cpu).loss) < 1e-4);
  CHECK(result.plan.place == FeaturePlace::device);
  CHECK(result.peak_device_bytes == gpu.device_budget().peak());
}

TEST_CASE("fit on two GPUs follows one GPU's loss") {
  SKIP_WITHOUT_TWO_GPUS();
  fitting_check_two_ranks(2);
}

TEST_CASE("fit on two ranks that share a GPU sums through the host") {
  SKIP_WITHOUT_GPU();
  fitting_check_two_ranks(1);
}

TEST_CASE("A pipeline of two stages follows one GPU's loss") {
  SKIP_WITHOUT_GPU();
  const FittingData folder(300);
  sb::FitOptions options = fitting_options();
  options.parallel.micro_batches = 2;
  sb::FitResult result;
  REQUIRE(test::on_ranks(2, [&](const sb::Ranks& ranks) {
            test::GpuRank self(ranks.rank() % test::gpu_ranks());
            sb::FitOptions staged = options;
            staged.ranks = ranks;
            staged.parallel.stages = 2;
            const sb::FitResult own = fitting_run(self.ctx, folder.open(), staged);
            if (ranks.rank() == 0) result = own;
          }) == test::nothing);
  test::GpuRank alone(0);
  fitting_check_same(result, fitting_run(alone.ctx, folder.open(), options));
}

TEST_CASE("fit learns the same from rows in memory or on the GPU as from a file") {
  SKIP_WITHOUT_GPU();
  const FittingData folder(300);
  const sb::Dataset opened = folder.open();
  sb::Context<sb::Cpu> cpu({.seed = 1, .threads = 1});  // The seed of a GpuRank.
  const sb::FitResult expected = fitting_run(cpu, opened, fitting_options());
  const sb::MemoryStore rows(opened.source().gather<float>(test::first_nodes(300)), {16});
  for (int kind = 0; kind < 5; ++kind) {
    CAPTURE(kind);
    test::GpuRank self(0);
    sb::Dataset data = opened;
    sb::FitOptions options = fitting_options();
    data.set_features(rows);
    if (kind == 1) options.storage.place = FeaturePlace::cached;
    if (kind == 2) data.set_features(sb::DeviceStore(self.ctx, rows));
    if (kind == 3) data.set_features(sb::DeviceCache(self.ctx, rows, {.bytes = sb::MiB(4)}));
    if (kind == 4) {
      data.set_features(sb::DeviceShardedTable::load(self.ctx, sb::Ranks(), opened.features(),
                                                     sb::Ownership::hashed(300, 1)));
    }
    const sb::FitResult result = fitting_run(self.ctx, data, options);
    if (kind == 0) CHECK(result.plan.place == FeaturePlace::device);
    fitting_check_same(result, expected);
  }
}

TEST_CASE("fit learns the same from a table sharded over GPUs as from one on the host") {
  SKIP_WITHOUT_GPU();
  const FittingData folder(300);
  const auto ownership = sb::Ownership::hashed(300, 2);
  const auto losses_from = [&](const auto& load) {
    std::vector<double> losses;
    test::on_gpus(2, [&](test::GpuRank& self, const sb::Ranks& ranks) {
      const sb::Dataset data = folder.open();
      sb::FitOptions options = fitting_options();
      options.ranks = ranks;
      options.parallel.shards = load(self.ctx, ranks, data.features());
      if (ranks.rank() == 0) options.on_step = [&](auto step) { losses.push_back(step.loss); };
      fitting_run(self.ctx, data, options);
    });
    return losses;
  };
  const auto expected = losses_from([&](auto& ctx, const auto& ranks, const auto& store) {
    return sb::ShardedTable::load(ctx.budget(), ranks, store, ownership);
  });
  CHECK(expected.size() == 4);
  for (const auto layout : {sb::ShardLayout::chunked, sb::ShardLayout::distributed}) {
    CHECK(losses_from([&](auto& ctx, const auto& ranks, const auto& store) {
            return sb::DeviceShardedTable::load(ctx, ranks, store, ownership, {layout});
          }) == expected);
  }
}

TEST_CASE("Rows that do not fit the GPU are combined on the host, and the layers run on the GPU") {
  SKIP_WITHOUT_GPU();
  constexpr std::size_t nodes = 120'000;  // 7.7 MB.
  const FittingData folder(nodes);
  const sb::Dataset data = folder.open();
  const auto arch = GENERATE(sb::Arch::sage, sb::Arch::gcn, sb::Arch::gat);
  const sb::ModelSpec spec =
      sb::ModelSpec::stack({.shape = {16}, .hidden = 20, .classes = 3, .arch = arch});
  sb::Context<sb::Cpu> host({.threads = 1});
  const sb::Network trained(host, spec);
  sb::fit(trained, data, fitting_options());

  FittingContext ctx({.memory = sb::MiB(64)}, test::room_for(sb::MiB(14)));
  const sb::Network model(ctx, spec);
  sb::load_weights(model, sb::weights_of(trained));
  const std::vector<sb::NodeId> some = test::first_nodes(40);
  CHECK(test::relative_error(sb::infer(model, data, some).values,
                             sb::infer(trained, data, some).values) < 1e-4);
  const auto stages = sb::detail::stages_of(model, model.depth());
  const sb::InferOptions options;
  const sb::detail::StageChain<FittingContext> chain(ctx, data, stages, some, options);
  for (const sb::detail::Pass& pass : chain.plan().passes())
    CHECK(pass.kind != sb::detail::PassKind::gather);
}
