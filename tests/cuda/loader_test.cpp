#include <atomic>
#include <sagebrush/cuda/cuda.hpp>
#include <sagebrush/sagebrush.hpp>
#include <vector>

#include "cuda/check.hpp"
#include "support/toy_dataset.hpp"

namespace {

using LoadingContext = sb::Context<sb::Cuda>;

/// Queues each batch's aggregated features and edge features into one buffer, with no wait, so that
/// a slot that is reused too soon changes the result.
template <class Ctx>
std::vector<float> loading_results(Ctx& ctx, sb::Loader& loader, std::size_t stop_after = 1000) {
  sb::detail::Buffer<typename Ctx::BackendType, float> all(ctx.backend(), ctx.budget(), "results");
  all.grow(20'000);
  std::size_t used = 0;
  const auto keep = [&](const sb::Tensor<Ctx>& x) {
    const auto values = x.values().flat();
    REQUIRE(used + values.size() <= all.span().size());
    ctx.backend().copy(&all.span()[used], values.data(), values.size_bytes());
    used += values.size();
  };
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const sb::Batch& batch : loader.epoch(epoch)) {
      sb::Tape tape(ctx, sb::Mode::evaluate);
      keep(aggregate(aggregate(tape.input(batch), batch.blocks[0]), batch.blocks[1]));
      const sb::StoredRows& edges = batch.blocks[1].details().edge_features;
      if (edges.layout.rows != 0) keep(tape.input(edges));
      if (batch.index == stop_after) break;
    }
  }
  std::vector<float> results(used);
  ctx.backend().copy(results.data(), all.span().data(), used * sizeof(float));
  return results;
}

struct LoadingData {
  template <class Ctx, class F>
  std::vector<float> results(Ctx& ctx, const F& features, std::size_t stop_after = 1000) const {
    sb::Loader loader(ctx, sampler, features, data.labels(), data.train().first(36), options);
    return loading_results(ctx, loader, stop_after);
  }

  std::vector<float> expected(std::size_t stop_after = 1000) const {
    sb::Context<sb::Cpu> ctx({.threads = 1});
    return results(ctx, data.features(), stop_after);
  }

  test::ToyDataset folder;
  sb::Dataset data = sb::Dataset::open(folder.path());
  sb::AnySampler sampler = sb::NeighborSampler(
      data.graph().with_weights(test::Random(1).reals(data.graph().num_edges())),
      {.fanouts = {2, 2}});
  sb::LoaderOptions options{.batch_size = 6, .workers = 2};
};

/// The README's loop. Returns the last loss.
template <class Ctx>
float loading_train(Ctx& ctx, const sb::Dataset& data, std::vector<emulator::Counts>& counts) {
  const sb::GraphSage model(ctx, {.in = 6, .hidden = 8, .classes = 3, .layers = 2});
  sb::Adam adam(ctx, {.lr = 1e-2F});
  sb::Loader loader(ctx, sb::NeighborSampler(data.graph(), {.fanouts = {2, 2}}), data.features(),
                    data.labels(), data.train().first(40), {.batch_size = 8});
  float last = 0;
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const auto& batch : loader.epoch(epoch)) {
      sb::Tape tape(ctx);
      const auto loss = cross_entropy(model(tape.input(batch), batch.blocks), batch.labels);
      tape.backward(loss);
      adam.step();
      counts.push_back(emulator::counts());
      if (counts.size() == 10) last = loss.item();
    }
  }
  return last;
}

}  // namespace

TEST_CASE("A loader brings the GPU the CPU's batches from every source") {
  SKIP_WITHOUT_GPU();
  LoadingData d;
  LoadingContext ctx({.memory = sb::MiB(8)});
  const sb::AnyFeatureStore& store = d.data.features();
  const std::vector<float> expected = d.results(ctx, store);
  CHECK(test::relative_error(expected, d.expected()) < 1e-5);
  const std::size_t hundred_rows = gpu::CopyStream::chunk_bytes(ctx.budget(), 24) + 2400;
  using sb::AnySource;
  for (const AnySource& source :
       {AnySource(sb::PinnedStore(ctx, store)), AnySource(sb::UnifiedStore(ctx, store)),
        AnySource(sb::DeviceCache(ctx, store, {.bytes = hundred_rows})),
        AnySource(sb::FileReader(ctx.budget(), store, {.queue_depth = 2}))}) {
    CHECK(d.results(ctx, source) == expected);
  }
  d.options.workers = 0;
  CHECK(d.results(ctx, store) == expected);
}

TEST_CASE("A loader brings the GPU transformed rows, edge features, parts and subgraphs") {
  SKIP_WITHOUT_GPU();
  LoadingData d;
  const std::size_t edges = d.data.graph().num_edges();
  sb::save_npy(d.folder / "edges.npy", test::Random(2).reals(2 * edges), {edges, 2});
  d.options.edge_features = sb::AnyFeatureStore::open(d.folder / "edges.npy");
  d.options.transform = {
      [](const sb::LoadedRow& row, std::span<float> out) { out[0] = 2 * row.values(3); }, {1}};
  d.options.fits = [](const sb::Sample& sample) { return sample.nodes().size() < 45; };
  LoadingContext ctx;
  CHECK(test::relative_error(d.results(ctx, d.data.features()), d.expected()) < 1e-5);

  d.options = {};
  d.sampler = sb::ClusterSampler(d.data.graph(), {.nodes = 100});
  CHECK(test::relative_error(d.results(ctx, d.data.features()), d.expected()) < 1e-5);
}

TEST_CASE("A GPU loader can be left early, and passes on a worker's error") {
  SKIP_WITHOUT_GPU();
  LoadingData d;
  LoadingContext ctx;
  const sb::DeviceCache cache(ctx, d.data.features(), {.bytes = sb::MiB(16)});
  CHECK(test::relative_error(d.results(ctx, cache, 1), d.expected(1)) < 1e-5);
  ctx.trim();
  const std::size_t used = ctx.device_budget().used();

  std::atomic<int> samples = 0;
  d.options.fits = [&](const sb::Sample&) {
    if (++samples == 4) sb::detail::fail("planted");
    return true;
  };
  {
    sb::Loader loader(ctx, d.sampler, cache, d.data.labels(), d.data.train().first(36), d.options);
    CHECK_FAILS(loading_results(ctx, loader), "planted");
    CHECK(test::relative_error(loading_results(ctx, loader), d.expected()) < 1e-5);
  }
  ctx.trim();
  CHECK(ctx.device_budget().used() == used);
}

TEST_CASE("Rows on the GPU are refused by a host backend and by a transform") {
  SKIP_WITHOUT_GPU();
  LoadingData d;
  LoadingContext ctx;
  const sb::AnySource table(sb::DeviceStore(ctx, d.data.features()));
  sb::Context<sb::Cpu> cpu({.threads = 1});
  CHECK_FAILS(d.results(cpu, table), "backend reads rows on the host", "give it the store");
  d.options.transform = {[](const sb::LoadedRow&, std::span<float>) {}};
  CHECK_FAILS(d.results(ctx, table), "a transform reads rows on the host");
}

TEST_CASE("The README's loop runs on the GPU, and its steps neither wait nor copy a batch") {
  SKIP_WITHOUT_BF16();
  const test::ToyDataset folder;
  const auto data = sb::Dataset::open(folder.path());
  std::vector<emulator::Counts> counts;
  sb::Context<sb::Cpu> cpu({.threads = 1});
  const float expected = loading_train(cpu, data, counts);
  counts.clear();
  sb::Context<sb::Cuda, sb::bf16> ctx;
  CHECK(std::abs(loading_train(ctx, data, counts) - expected) < 0.03 * expected);

  // From the second epoch's first step to its last. Only the loss's seed, one float, goes over.
  CHECK(counts[9].host_waits == counts[5].host_waits);
  CHECK(counts[9].allocations == counts[5].allocations);
  CHECK(counts[9].bytes_to_device - counts[5].bytes_to_device <= 4 * sizeof(float));
}
