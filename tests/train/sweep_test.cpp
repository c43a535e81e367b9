#include <sagebrush/sagebrush.hpp>
#include <sagebrush/task/link_task.hpp>

#include "support/files.hpp"
#include "support/inputs.hpp"

namespace {

using SweptContext = sb::Context<sb::Cpu>;

/// 12,000 nodes with rows of [3, 67], which no vector's width divides. Their degrees reach 40.
struct SweptToy : test::TempDir {
  static constexpr std::size_t nodes = 12'000;

  template <class Stored>
  SweptToy(Stored largest, bool weighted, std::size_t seeds) {
    test::Random random(2);
    std::vector<Stored> features;
    for (const float value : random.reals(nodes * 201))
      features.push_back(static_cast<Stored>(value * static_cast<float>(largest)));
    sb::save_npy(*this / "features.npy", features, {nodes, 3, 67});
    std::vector<sb::NodeId> destinations;
    for (sb::NodeId v = 0; v < nodes; ++v)
      destinations.insert(destinations.end(), random.below(v % 4 == 0 ? 41 : 8), v);
    const std::size_t edges = destinations.size();
    std::vector<sb::NodeId> ends = random.ids(edges, nodes);
    ends.insert(ends.end(), destinations.begin(), destinations.end());
    sb::save_npy(*this / "edge_index.npy", ends, {2, edges});
    if (weighted) sb::save_npy(*this / "edge_weight.npy", random.reals(edges));
    sb::save_npy(*this / "labels.npy", random.ids(nodes, 3));
    sb::save_npy(*this / "train_idx.npy", random.ids(seeds, nodes));
  }
};

struct SweptRun {
  sb::FitResult result;
  std::vector<float> parameters;
};

/// `task` may be a Dataset.
SweptRun run_within(double mebibytes, const auto& task, const sb::AnySampler& sampler,
                    const sb::FitOptions& options, sb::Reduce reduce = sb::Reduce::mean) {
  SweptContext ctx({.seed = 1, .memory = sb::MiB(mebibytes), .threads = 2});
  const sb::GraphSage model(
      ctx, {.in = 3, .hidden = 2, .classes = 3, .layers = sampler.layers(), .reduce = reduce});
  sb::FitResult result = sb::fit(model, task, sampler, options);
  return {std::move(result), test::vector_of(ctx.parameters())};
}

}  // namespace

TEST_CASE("Sweeps give the bits of training in memory", "[threads]") {
  const bool weighted = GENERATE(false, true);
  const std::unique_ptr<SweptToy> folder = weighted ? std::make_unique<SweptToy>(1.0, true, 200)
                                                    : std::make_unique<SweptToy>(1.0F, false, 200);
  const auto dataset = sb::Dataset::open(folder->path());
  const sb::Graph& graph = dataset.graph();
  const sb::Reduce reduce = weighted ? sb::Reduce::sum : sb::Reduce::mean;
  std::size_t workers = 0;
  // Rising edges; several sums to a node; and edges in any order, some of them twice.
  for (const sb::NeighborSamplerOptions& sampling : {sb::NeighborSamplerOptions{.fanouts = {3, 6}},
                                                     {.fanouts = {1, 35}},
                                                     {.fanouts = {3, 4}, .replace = true}}) {
    const sb::NeighborSampler sampler(graph, sampling);
    sb::FitOptions options{.batch_size = 8, .steps = 40, .evaluate = false};
    const SweptRun in_memory = run_within(0, dataset, sampler, options, reduce);
    REQUIRE(in_memory.result.plan.in_place);
    options.storage.cache = sb::Caching::sweep;
    options.workers = workers++;
    const SweptRun swept = run_within(9, dataset, sampler, options, reduce);
    CHECK(swept.result.plan.sweep_parts > 1);
    CHECK(swept.result.split_steps == 0);
    CHECK(swept.result.rows == in_memory.result.rows);
    CHECK((swept.parameters == in_memory.parameters));
  }
}

TEST_CASE("Sweeps give the bits of training in memory when the model scales its inputs") {
  const bool weighted = GENERATE(false, true);
  const std::unique_ptr<SweptToy> folder =
      weighted ? std::make_unique<SweptToy>(std::int16_t{9000}, true, 80)
               : std::make_unique<SweptToy>(5e4F, false, 80);
  const auto dataset = sb::Dataset::open(folder->path());
  const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = {3, 20}});
  const auto parameters_with = [&](sb::Caching cache, double mebibytes) {
    SweptContext ctx({.seed = 1, .memory = sb::MiB(mebibytes), .threads = 1});
    const sb::GraphSage model(ctx, {.in = 3, .hidden = 2, .classes = 3, .layers = 2});
    ctx.data_record().inputs = {{700.5F, -90.25F, 3000}, {5000, 3000, 7000}};
    const sb::FitResult result =
        sb::fit(model, dataset, sampler,
                {.batch_size = 8, .steps = 6, .evaluate = false, .storage = {.cache = cache}});
    CHECK((result.plan.sweep_parts > 1) == (cache == sb::Caching::sweep));
    REQUIRE(!ctx.data_record().inputs.empty());
    return test::vector_of(ctx.parameters());
  };
  CHECK((parameters_with(sb::Caching::sweep, 9) == parameters_with(sb::Caching::automatic, 0)));
}

TEST_CASE("A sweep is chosen where it takes fewer reads than a cache") {
  const SweptToy folder(1.0F, false, 4000);
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = {3, 10}});
  sb::FitOptions options{.batch_size = 8, .steps = 200, .evaluate = false};
  const SweptRun swept = run_within(6, dataset, sampler, options);
  REQUIRE(swept.result.plan.sweep_parts > 1);
  CHECK(swept.result.plan.sweep_parts < options.steps / 2);
  CHECK(swept.result.plan.cache_rows == 0);
  const sb::StorageCounters& counted = swept.result.storage;
  CHECK(counted.cache_hits + counted.cache_misses ==
        static_cast<std::size_t>(std::lround(swept.result.rows[0] * 200)));

  // A maximum gets a cache, and so do seeds whose rows it can hold.
  CHECK(run_within(6, dataset, sampler, {.batch_size = 8, .steps = 1, .evaluate = false},
                   sb::Reduce::max)
            .result.plan.sweep_parts == 0);
  options.storage.cache = sb::Caching::look_ahead;
  const SweptRun cached = run_within(6, dataset, sampler, options);
  CHECK(2 * counted.reads < cached.result.storage.reads);
  CHECK((swept.parameters == cached.parameters));

  sb::save_npy(folder / "train_idx.npy", std::vector<sb::NodeId>{0, 4, 8, 12});
  options = {.steps = 1, .evaluate = false};
  const SweptRun few = run_within(6, sb::Dataset::open(folder.path()), sampler, options);
  CHECK(few.result.plan.cache_rows != 0);
}

TEST_CASE("The trial of a sweep over links goes on until the sweep is full") {
  const SweptToy folder(1.0F, false, 8);
  const sb::LinkTask links(sb::Dataset::open(folder.path()));
  const sb::NeighborSampler sampler(links.dataset().graph(), {.fanouts = {3, 10}});
  sb::FitOptions options{.batch_size = 2, .steps = 200, .evaluate = false};
  const SweptRun swept = run_within(7, links, sampler, options);
  // The planner sizes parts by four batches, which are too few to show that a sweep pays.
  CHECK(swept.result.plan.sweep_parts > 8);
  for (const sb::Caching cache : {sb::Caching::look_ahead, sb::Caching::presample}) {
    options.storage.cache = cache;
    const SweptRun cached = run_within(7, links, sampler, options);
    CHECK(cached.result.storage.cache_hits != 0);
    CHECK(2 * swept.result.storage.reads < cached.result.storage.reads);
    CHECK((swept.parameters == cached.parameters));
  }
}

TEST_CASE("A larger budget never takes away a sweep's room") {
  const SweptToy folder(std::int8_t{100}, false, 64);
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = {3, 10}});
  sb::FitOptions options{.batch_size = 8, .steps = 2, .evaluate = false};
  const SweptRun in_memory = run_within(0, dataset, sampler, options);
  options.storage.cache = sb::Caching::sweep;
  for (const double mebibytes : {9.0, 40.0, 1000.0}) {
    const SweptRun swept = run_within(mebibytes, dataset, sampler, options);
    CHECK(swept.result.plan.sweep_parts > 1);
    CHECK(swept.result.plan.features < sb::MiB(100));
    CHECK((swept.parameters == in_memory.parameters));
  }
}

TEST_CASE("A sweep counts its rows once it has read them") {
  const SweptToy folder(1.0F, false, 8);
  const auto dataset = sb::Dataset::open(folder.path());
  SweptContext ctx;
  sb::detail::NeighborSweep sweep(ctx.budget(), sb::AnySource(dataset.features()), sb::MiB(1),
                                  executor_of(ctx.backend()));
  sb::Sample sample;
  sb::NeighborSampler(dataset.graph(), {.fanouts = {5}})
      .sample({dataset.train(), ctx.key()}, sample);
  std::vector<sb::detail::SweepRuns> runs;
  sb::detail::TypedSplit split;
  find_runs(sample, sweep.sizes(), split, runs);
  for (int i = 0; i < 3; ++i) REQUIRE(sweep.add(runs));
  CHECK(sweep.counters().hits == 0);  // A recorder takes differences, so no count may fall.
  sweep.run();
  CHECK(sweep.counters().hits == 2 * sample.nodes().size());
  CHECK(sweep.counters().misses == sample.nodes().size());
}

TEST_CASE("A sweep is refused for a model that needs each neighbour") {
  const SweptToy folder(1.0F, false, 8);
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = {2}});
  const sb::FitOptions options{.steps = 1, .storage = {.cache = sb::Caching::sweep}};
  CHECK_FAILS(run_within(9, dataset, sampler, options, sb::Reduce::max), "mean or sum", "'auto'");

  // Dropout on the input is the identity to inference, so the model may well claim a reduction.
  SweptContext ctx;
  const sb::GraphSage model(ctx, {.in = 3, .classes = 3, .layers = 1});
  for (const float rate : {0.0F, 0.5F}) {
    const sb::detail::Footprint footprint(1, sb::Layout{1, 3}, {}, [&](const sb::Batch& batch) {
      sb::Tape tape(ctx);
      model(dropout(tape.input(batch), rate), batch.blocks);
      return tape.bytes();
    });
    CHECK(footprint.copies_input() == (rate != 0));
  }
}

TEST_CASE("A loader halves a part that does not fit, between sweeps") {
  const SweptToy folder(std::int16_t{900}, true, 60);
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::AnySampler sampler = sb::NeighborSampler(dataset.graph(), {.fanouts = {3, 20}});
  SweptContext ctx;
  const sb::AnySource source(dataset.features());
  sb::detail::NeighborSweep sweep(ctx.budget(), source, sb::KiB(400), executor_of(ctx.backend()));
  struct SweepingLoader : sb::Loader {
    SweepingLoader(SweptContext& ctx, const sb::AnySampler& sampler, const sb::AnySource& source,
                   std::span<const sb::NodeId> seeds, const sb::LoaderOptions& options,
                   sb::detail::NeighborSweep* sweep)
        : Loader(
              sb::detail::LoaderSetup{ctx.budget(), ctx.key(),
                                      [&](const sb::detail::StageContext& loader) {
                                        sb::detail::LoaderStages stages;
                                        if (sweep != nullptr)
                                          stages.push_back(std::make_unique<sb::detail::SweepStage>(
                                              loader, *sweep));
                                        return stages;
                                      }},
              sampler, source, {}, seeds, options) {}
  };
  const sb::LoaderOptions options{.batch_size = 4, .fits = [](const sb::Sample& sample) {
                                    return sample.nodes().size() < 100;
                                  }};
  std::size_t pieces = 0;
  const auto first_layer_inputs = [&](sb::detail::NeighborSweep* through) {
    SweepingLoader loader(ctx, sampler, source, dataset.train(), options, through);
    std::vector<std::vector<float>> inputs;
    for (const sb::Batch& batch : loader.epoch(0, 1, 14)) {
      CHECK((batch.index >= 1 && batch.index < 14));
      pieces += batch.ends_step ? 0 : 1;
      sb::Tape tape(ctx);
      inputs.push_back(destinations(tape.input(batch), batch.blocks[0]).to_vector());
      inputs.push_back(aggregate(tape.input(batch), batch.blocks[0]).to_vector());
    }
    return inputs;
  };
  CHECK((first_layer_inputs(&sweep) == first_layer_inputs(nullptr)));
  CHECK(pieces != 0);
}
