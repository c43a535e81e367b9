#include <atomic>
#include <cstring>
#include <sagebrush/sagebrush.hpp>

#include "support/toy_dataset.hpp"

static_assert(std::input_iterator<sb::Loader::Epoch::Iterator>);

namespace {

/// A source with no rows in memory: row v is the one float v, made in the staging buffer.
struct ComputedRows {
  static constexpr std::array<std::size_t, 1> shape = {1};

  static std::size_t size() { return test::ToyDataset::nodes; }
  static sb::DType dtype() { return sb::DType::float32; }
  static std::span<const std::size_t> row_shape() { return shape; }

  void lend(std::span<const sb::NodeId> ids, sb::RowLease& lease) const {
    const auto addresses = lease.start(ids.size());
    ++*leases;
    lease.on_release([count = leases] { --*count; });
    if (!ids.empty() && ids.front() == broken_seed) throw sb::Error("the disk is on fire");
    const auto staging = lease.staging(ids.size() * sizeof(float));
    for (std::size_t i = 0; i < ids.size(); ++i) {
      const auto value = static_cast<float>(ids[i]);
      std::memcpy(&staging[i * sizeof(float)], &value, sizeof(float));
      addresses[i] = &staging[i * sizeof(float)];
    }
  }

  sb::NodeId broken_seed = ~0U;
  std::shared_ptr<std::atomic<int>> leases = std::make_shared<std::atomic<int>>(0);
};

struct LoaderFixture {
  explicit LoaderFixture(const sb::ContextOptions& options = {.seed = 1, .threads = 1})
      : ctx(options) {}

  sb::Loader loader(const sb::LoaderOptions& options, const ComputedRows& rows = {}) {
    return {ctx,
            sb::NeighborSampler(dataset.graph(), {.fanouts = {3, 2}}),
            rows,
            dataset.labels(),
            dataset.train(),
            options};
  }

  test::ToyDataset folder;
  sb::Dataset dataset = sb::Dataset::open(folder.path());
  sb::Context<sb::Cpu> ctx;
};

/// Everything about each batch of an epoch, as numbers.
std::vector<std::vector<std::uint64_t>> trace(sb::Loader& loader, int epoch,
                                              std::size_t first = 0) {
  std::vector<std::vector<std::uint64_t>> batches;
  for (const sb::Batch& batch : loader.epoch(epoch, first)) {
    auto& out = batches.emplace_back(batch.nodes.begin(), batch.nodes.end());
    out.insert(out.end(), {batch.index, batch.key.bits(0)});
    for (const sb::Block& block : batch.blocks) {
      out.insert(out.end(), block.edges().sources.begin(), block.edges().sources.end());
    }
  }
  return batches;
}

}  // namespace

TEST_CASE("An epoch has each seed once with its label and its rows", "[threads]") {
  LoaderFixture f;
  auto loader = f.loader({.batch_size = 16, .workers = GENERATE(0U, 3U)});
  std::vector<sb::NodeId> seeds;
  std::size_t faults = 0;
  for (const sb::Batch& batch : loader.epoch(0)) {
    seeds.insert(seeds.end(), batch.seeds.begin(), batch.seeds.end());
    for (std::size_t i = 0; i < batch.seeds.size(); ++i) {
      if (batch.labels[i] != static_cast<sb::Label>(batch.seeds[i] % 3)) ++faults;
    }
    sb::Tape tape(f.ctx);
    CHECK(test::relative_error(tape.input(batch).to_vector(), batch.nodes) == 0);
  }
  CHECK(faults == 0);
  CHECK(loader.size() == 10);
  CHECK(seeds != test::vector_of(f.dataset.train()));
  std::sort(seeds.begin(), seeds.end());
  CHECK(seeds == test::vector_of(f.dataset.train()));
  CHECK(f.loader({.batch_size = 16, .drop_last = true}).size() == 9);
}

TEST_CASE("Batches depend on the seed and the epoch but not on the workers", "[threads]") {
  LoaderFixture f;
  auto serial = f.loader({.batch_size = 8, .workers = 0});
  const auto expected = trace(serial, 3);
  for (const std::size_t workers : {1U, 2U, 8U}) {
    auto loader = f.loader({.batch_size = 8, .workers = workers});
    CHECK(trace(loader, 4) != expected);
    CHECK(trace(loader, 3) == expected);
    CHECK(trace(loader, 3, 5) == std::vector(expected.begin() + 5, expected.end()));
    CHECK(trace(loader, 3, 99).empty());
  }
  LoaderFixture reseeded({.seed = 2});
  auto other = reseeded.loader({.batch_size = 8});
  CHECK(trace(other, 3) != expected);

  auto unshuffled = f.loader({.batch_size = 8, .shuffle = false});
  CHECK(trace(unshuffled, 0)[1][0] == 158);
  CHECK(trace(unshuffled, 0) != trace(unshuffled, 1));
}

TEST_CASE("Many epochs left early keep memory and threads and descriptors flat", "[threads]") {
  LoaderFixture f;
  const ComputedRows rows;
  auto loader = f.loader({.batch_size = 8, .workers = 3}, rows);
  trace(loader, 0);
  const std::size_t memory = f.ctx.budget().used();
  const std::size_t descriptors = test::count_entries("/proc/self/fd");
  const std::size_t threads = test::count_entries("/proc/self/task");
  for (std::size_t round = 0; round < 100; ++round) {
    for (const sb::Batch& batch : loader.epoch(0)) {
      if (batch.index == round % 20) break;
    }
    REQUIRE(*rows.leases == 0);
  }
  CHECK(memory > 0);
  CHECK(f.ctx.budget().used() == memory);
  CHECK(test::count_entries("/proc/self/fd") == descriptors);
  // A joined thread may linger in /proc for an instant.
  CHECK(test::count_entries("/proc/self/task") <= threads + 3);
}

TEST_CASE("A worker's error reaches the caller at its batch", "[threads]") {
  LoaderFixture f;
  const ComputedRows rows{.broken_seed = 150 + (4 * 8)};
  auto loader =
      f.loader({.batch_size = 8, .shuffle = false, .workers = GENERATE(0U, 1U, 4U)}, rows);
  std::size_t delivered = 0;
  const auto run = [&] {
    for ([[maybe_unused]] const sb::Batch& batch : loader.epoch(0)) ++delivered;
  };
  CHECK_FAILS(run(), "the disk is on fire");
  CHECK(delivered == 4);
  CHECK(*rows.leases == 0);
  CHECK(trace(loader, 0, 5).size() == 14);
}

TEST_CASE("A loader refuses what it would misread") {
  LoaderFixture f;
  const auto make = [&](const std::vector<sb::Label>& labels,
                        const std::vector<sb::NodeId>& seeds) {
    return sb::Loader(f.ctx, sb::NeighborSampler(f.dataset.graph()), ComputedRows(), labels, seeds)
        .size();
  };
  CHECK(make({}, {}) == 0);
  CHECK_FAILS(make({0, 1}, {0}), "2 labels for 300 rows");
  CHECK_FAILS(make({}, {300}), "no node 300");
  CHECK_FAILS(f.loader({.batch_size = 0}), "batch size of 0");
  auto loader = f.loader({});
  const auto epoch = loader.epoch(0);
  CHECK_FAILS(loader.epoch(1), "earlier epoch is alive");
  STATIC_REQUIRE_FALSE(
      std::is_constructible_v<sb::Loader, sb::Context<sb::Cpu>&, sb::NeighborSampler, ComputedRows,
                              std::vector<sb::Label>, std::vector<sb::NodeId>&>);
}

TEST_CASE("A tape refuses a backward pass over a batch that the loader has left") {
  LoaderFixture f;
  const sb::Linear layer(f.ctx, {.in = 1, .out = 1});
  auto loader = f.loader({});
  auto epoch = loader.epoch(0);
  auto batch = epoch.begin();
  sb::Tape tape(f.ctx);
  const auto y = layer(tape.input(*batch));
  ++batch;
  CHECK_FAILS(tape.backward(y, std::vector<float>(y.rows())), "moved past", "its own tape");
}

TEST_CASE("A sampler cannot hand other nodes' labels to the model") {
  struct Straying {
    static std::size_t layers() { return 0; }
    static void sample(const sb::SampleRequest&, sb::Sample& out) { out.start(std::vector{0U}); }
  };
  LoaderFixture f;
  sb::Loader loader(f.ctx, Straying(), ComputedRows(), f.dataset.labels(), f.dataset.train());
  CHECK_FAILS(loader.epoch(0).begin(), "not the seeds it was given");
}

TEST_CASE("Loaders that share their batches take each seed once, and each ends every step") {
  LoaderFixture fixture;
  const auto seeds_by_batch = [&](const sb::LoaderOptions& options) {
    sb::Loader loader = fixture.loader(options);
    std::vector<std::vector<sb::NodeId>> batches(loader.size());
    std::size_t step = 0;
    for (const sb::Batch& part : loader.epoch(2)) {
      REQUIRE(part.index == step);
      batches[step].insert(batches[step].end(), part.seeds.begin(), part.seeds.end());
      step += part.ends_step ? 1 : 0;
    }
    CHECK(step == batches.size());
    return batches;
  };
  test::Random random(4);
  for (int trial = 0; trial < 12; ++trial) {
    sb::LoaderOptions options{.batch_size = 1 + random.below(200), .workers = 0};
    auto left = seeds_by_batch(options);
    options.part_size = random.below(20);
    options.fits = [](const sb::Sample& sample) { return sample.seeds().size() < 12; };
    if (trial % 3 == 0) options.part_order = {2, 0, 1};
    const std::size_t count = 1 + random.below(5);
    if (trial % 2 == 0) options.share.owner = [count](std::size_t v) { return v * v % count; };
    options.share.count = count;
    for (std::size_t index = 0; index < count; ++index) {
      options.share.index = index;
      const auto taken = seeds_by_batch(options);
      REQUIRE(taken.size() == left.size());
      for (std::size_t batch = 0; batch < left.size(); ++batch) {
        CHECK(std::all_of(taken[batch].begin(), taken[batch].end(), [&](sb::NodeId seed) {
          return std::erase(left[batch], seed) == 1 &&
                 (!options.share.owner || options.share.owner(seed) == index);
        }));
      }
    }
    CHECK(left == decltype(left)(left.size()));
  }
  CHECK_FAILS(fixture.loader({.share = {2, 2}}), "no share 2 among 2");
  CHECK_FAILS(fixture.loader({.share = {0, 2, [](std::size_t v) { return v; }}}), "has no owner");
}
