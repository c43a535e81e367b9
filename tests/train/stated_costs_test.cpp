// What classes say that they cost, against what they are found to hold.

#include <sagebrush/sagebrush.hpp>
#include <sagebrush/sample/pair_sampler.hpp>
#include <sagebrush/store/ragged_writer.hpp>
#include <vector>

#include "support/estimates.hpp"
#include "support/samplers.hpp"
#include "support/toy_dataset.hpp"

namespace {

/// Large enough that the samples' indexes are hash tables, and that fixed allowances are small.
sb::Graph costed_graph() {
  constexpr std::size_t nodes = 100'000;
  test::Random random(3);
  const auto from = random.ids(nodes, nodes);
  return sb::Graph::from_edges(from, random.ids(nodes, 2000), {.num_nodes = nodes})
      .with_weights(std::vector<float>(nodes, 0.5F));
}

struct CostedSource : sb::NoFeatures {
  sb::SourceMemory stated;
  sb::SourceMemory memory() const { return stated; }
};

struct CostedSampler : sb::NeighborSampler {
  std::size_t bytes;
  std::size_t working_bytes(std::size_t /*rows*/, std::size_t /*edges*/) const { return bytes; }
};

}  // namespace

TEST_CASE("The stated cost of a batch bounds what its slot holds") {
  using sb::detail::BatchSlot;
  const sb::Graph graph = costed_graph();
  const test::TempDir dir;
  sb::save_npy(dir / "e.npy", std::vector<float>(graph.num_edges()), {graph.num_edges(), 1});
  const std::vector<sb::NodeId> seeds = test::first_nodes(2000);
  const std::vector<sb::AnySampler> samplers = {
      sb::NeighborSampler(graph, {.fanouts = {20, 20}}), sb::FullSampler(graph),
      sb::LaborSampler(graph, {.fanouts = {10, 10}}), sb::LadiesSampler(graph, {.nodes = 3000})};
  sb::Context<sb::Cpu> ctx({.threads = 1});
  const sb::MemoryStore wide(std::vector<std::uint8_t>(graph.num_nodes() * 32), {32});
  sb::detail::NeighborSweep sweep(ctx.budget(), wide, sb::MiB(32), executor_of(ctx.backend()));
  for (std::size_t i = 0; i < 2 * samplers.size(); ++i) {
    CAPTURE(i);
    sb::Budget budget(sb::GiB(1));
    sb::LoaderOptions options{.batch_size = 500, .shuffle = false, .workers = 0};
    if (i % 2 == 1) options.edge_features = sb::AnyFeatureStore::open(dir / "e.npy");
    const sb::detail::BatchPipeline pipeline(
        {budget, sb::RandomKey(), [](const auto&) { return sb::detail::LoaderStages(); }},
        samplers[i / 2], sb::NoFeatures(graph.num_nodes()), {}, seeds, options);
    std::size_t rows = 0;
    std::size_t edges = 0;
    for (std::size_t part = 0; part < pipeline.schedule().parts(); ++part) {
      pipeline.make(part);
      BatchSlot& slot = pipeline.slot_of(part);
      rows = std::max(rows, slot.sample.nodes().size());
      edges = std::max(edges, sb::detail::count_edges(slot.sample));
      const sb::detail::SamplerScratch& scratch = slot.sample.scratch();
      const std::size_t stated =
          BatchSlot::bytes_for(rows, edges) + scratch.list_bytes() +
          sb::detail::SamplerScratch::candidate_bytes(scratch.candidates, rows, graph.num_nodes()) +
          (edges * sb::detail::EdgeSource(options.edge_features, budget.limit()).bytes_per_edge());
      CHECK(slot.bytes() <= stated);
      CHECK(slot.bytes() > stated / 6);

      sweep.clear();
      sb::detail::SweptBatch swept;
      REQUIRE(sweep.add(swept.find(sweep, slot)));
      sweep.run();
      swept.lend(sweep, 0, slot);
      CHECK(swept.bytes() <= sb::detail::SweptBatch::bytes_for(rows, edges));
    }
  }
}

TEST_CASE("The stated cost of a source bounds what its leases hold, and what it charges") {
  const test::ToyDataset folder({50});
  const auto file = sb::AnyFeatureStore::open(folder / "features.npy");
  sb::RaggedWriter ragged(folder / "rows.ragged", sb::DType::float32, {sb::dyn});
  for (std::size_t v = 0; v < 300; ++v) ragged.append(std::vector<float>(v % 50));
  sb::Budget budget(sb::MiB(64));
  const sb::FileReader reader(budget, file);
  CHECK(budget.used() <= sb::FileReader::bytes_for({}));
  const std::size_t before = budget.used();
  const sb::RowCache cache(budget, reader, {.bytes = sb::KiB(70)});
  CHECK(budget.used() - before <= sb::KiB(70));

  const std::vector<sb::NodeId> ids = test::first_nodes(300);
  for (const sb::AnySource& source : std::vector<sb::AnySource>{
           file, reader, cache, sb::RowCache(budget, reader, {}), ragged.commit(),
           sb::NoFeatures(300), sb::MemoryStore(file.gather<float>(ids), {50})}) {
    sb::RowLease lease;
    source.lend(ids, lease);
    CHECK(lease.bytes() <= (300 * sb::RowLease::bytes_per_row) +
                               sb::RowLease::staging_bytes(300, source.memory().staging_per_row));
  }
}

TEST_CASE("A plan adds what a user's source and sampler state") {
  const test::ToyDataset folder;
  const auto opened = sb::Dataset::open(folder.path());
  const auto plan_with = [&](sb::SourceMemory source, std::size_t sampler) {
    sb::Context<sb::Cpu> ctx({.memory = sb::GiB(1), .threads = 1});
    const sb::GraphSage model(ctx, {.in = 1, .hidden = 4, .classes = 3});
    const auto dataset =
        sb::Dataset::from(opened.graph(), CostedSource{sb::NoFeatures(300), source},
                          {.labels = test::vector_of(opened.labels())});
    return sb::fit(
               model, dataset,
               CostedSampler{sb::NeighborSampler(dataset.graph(), {.fanouts = {2, 2}}), sampler},
               {.steps = 1, .evaluate = false})
        .plan;
  };
  const sb::MemoryPlan plain = plan_with({}, 0);
  CHECK(plan_with({.resident = sb::MiB(7)}, 0).fixed == plain.fixed + sb::MiB(7));
  // It has no read(), so no cache could keep its pages out of memory.
  CHECK(plan_with({.mapped = sb::MiB(7)}, 0).fixed == plain.fixed + sb::MiB(7));
  CHECK(plan_with({.staging_per_row = 100}, 0).batches >=
        plain.batches + ((plain.workers + 1) * plain.part_rows * 100));
  CHECK(plan_with({}, sb::MiB(1)).batches >= plain.batches + ((plain.workers + 1) * sb::MiB(1)));
}

TEST_CASE("Trial batches hold whole groups of a sampler's own seeds") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::PairSampler pairs(dataset.graph(), {.batch_size = 10, .fanouts = {1}});
  const sb::detail::Footprint nothing(1, {1, 6}, {},
                                      [](const sb::Batch&) { return std::size_t{0}; });
  const sb::detail::PlanRequest request{
      dataset.source(), pairs, {}, {.batch_size = 10, .group = pairs.group()}, {}, nothing};
  std::vector<sb::NodeId> seeds;
  CHECK(request.trial_schedule({}, 5, true).part(0, seeds).count == 5 * pairs.group());
  CHECK(sb::detail::nodes_by_presampling(request, {.part_size = 5}, 20).size() == 20);
}
