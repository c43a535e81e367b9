#include <map>
#include <mutex>
#include <sagebrush/sagebrush.hpp>
#include <set>

#include "support/toy_dataset.hpp"
#include "support/unfused_sage.hpp"

namespace {

/// 20,000 nodes with 8 MB of features, whose batches touch few of them.
struct LargeToy : test::TempDir {
  static constexpr std::size_t nodes = 20'000;

  LargeToy() {
    test::Random random(1);
    sb::save_npy(*this / "features.npy", random.reals(nodes * 100), {nodes, 4, 25});
    sb::save_npy(*this / "edge_index.npy", random.ids(10 * nodes, nodes), {2, 5 * nodes});
    sb::save_npy(*this / "labels.npy", random.ids(nodes, 3));
    sb::save_npy(*this / "train_idx.npy", random.ids(300, nodes));
    sb::save_npy(*this / "val_idx.npy", random.ids(20, nodes));
  }
};

struct Trained {
  sb::FitResult result;
  std::vector<float> parameters;
};

Trained train_with(const sb::Dataset& dataset, std::size_t memory, const sb::FitOptions& options,
                   float dropout = 0) {
  sb::Context<sb::Cpu> ctx({.seed = 1, .memory = memory, .threads = 2});
  const std::size_t in = options.transform.shape.empty() ? dataset.features().row_shape()[0]
                                                         : options.transform.shape[0];
  const test::UnfusedSage model(ctx, {.in = in, .hidden = 8, .classes = 3, .dropout = dropout});
  sb::FitResult result = sb::fit(model, dataset, options);
  return {std::move(result), test::vector_of(ctx.parameters())};
}

/// Every node's output from one pass over the whole graph, channels first.
std::vector<float> full_graph_pass(const sb::GraphSage<sb::Context<sb::Cpu>>& model,
                                   const sb::Dataset& dataset, std::size_t layers,
                                   const std::vector<sb::NodeId>& wanted) {
  std::vector<sb::NodeId> all(dataset.features().size());
  std::iota(all.begin(), all.end(), 0);
  sb::RowLease lease;
  dataset.features().lend(all, lease);
  sb::Tape tape(model.context(), sb::Mode::evaluate);
  auto x = tape.input({.features = {lease.addresses().data(), sb::DType::float32,
                                    sb::Layout::of(all.size(), dataset.features().row_shape())}});
  for (std::size_t i = 0; i < layers; ++i) x = model.apply_layer(i, x, dataset.graph().block());
  const std::vector<float> values = x.to_vector();
  std::vector<float> out;
  for (const sb::NodeId v : wanted) {
    for (std::size_t c = 0; c < x.channels(); ++c) {
      for (std::size_t p = 0; p < x.layout().positions(); ++p)
        out.push_back(values[(v * x.layout().row_size()) + (p * x.channels()) + c]);
    }
  }
  return out;
}

}  // namespace

TEST_CASE("Training is the same bit for bit under every reader and cache and budget", "[threads]") {
  const LargeToy folder;
  const auto dataset = sb::Dataset::open(folder.path());
  sb::FitOptions options{.fanouts = {4, 4}, .batch_size = 16, .steps = 45, .evaluate = false};
  const Trained in_memory = train_with(dataset, 0, options, 0.2F);
  REQUIRE(in_memory.result.plan.in_place);

  using sb::Caching;
  using sb::ReadMethod;
  std::map<Caching, std::size_t> misses;
  for (const auto& [reader, cache, mebibytes, workers] :
       {std::tuple(ReadMethod::automatic, Caching::automatic, 6.0, 1U),
        {ReadMethod::uring, Caching::lru, 6.0, 1U},
        {ReadMethod::pread, Caching::sieve, 7.0, 3U},
        {ReadMethod::mmap, Caching::degree, 8.0, 0U},
        {ReadMethod::pread, Caching::presample, 6.0, 1U},
        {ReadMethod::mmap, Caching::look_ahead, 9.0, 3U},
        {ReadMethod::uring, Caching::automatic, 64.0, 0U}}) {
    INFO(name_of(reader) << " " << name_of(cache));
    options.storage = {.reader = reader, .cache = cache};
    options.workers = workers;
    const Trained trained = train_with(dataset, sb::MiB(mebibytes), options, 0.2F);
    CHECK_FALSE(trained.result.plan.in_place);
    CHECK(trained.result.split_steps == 0);
    CHECK(trained.result.storage.cache_hits > 0);
    CHECK(trained.result.storage.bytes_read >= 400 * trained.result.storage.cache_misses);
    CHECK(trained.result.loss == in_memory.result.loss);
    CHECK((trained.parameters == in_memory.parameters));
    misses.try_emplace(cache, trained.result.storage.cache_misses);
  }
  CHECK(misses[Caching::automatic] < misses[Caching::lru]);
}

TEST_CASE("A batch that is split gives the whole batch's gradient") {
  const test::ToyDataset folder({3, 16, 16});
  std::vector<sb::Label> labels = sb::load_npy<sb::Label>(folder / "labels.npy");
  for (std::size_t v = 150; v < 300; v += 4) labels[v] = -1;
  sb::save_npy(folder / "labels.npy", labels);
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::FitOptions options{.steps = 3, .optimizer = sb::SgdOptions{.lr = 1}};
  const Trained whole = train_with(dataset, 0, options);
  const Trained split = train_with(dataset, sb::MiB(5), options);
  CHECK(whole.result.split_steps == 0);
  CHECK(split.result.split_steps == 3);
  CHECK(std::abs(split.result.loss - whole.result.loss) < 1e-5);
  CHECK(test::relative_error(split.parameters, whole.parameters) < 1e-5);
  CHECK(split.result.test_accuracy == whole.result.test_accuracy);
}

TEST_CASE("A budget that is too small says beforehand which would do") {
  const test::ToyDataset folder({3, 32, 32});
  const auto dataset = sb::Dataset::open(folder.path());
  bool stepped = false;
  const sb::FitOptions options{
      .batch_size = 4, .steps = 2, .evaluate = false, .on_step = [&](const auto&) {
        stepped = true;
      }};
  const std::string error = test::error_of([&] { train_with(dataset, sb::MiB(1), options); });
  REQUIRE(test::lacking(error, {"budget of 1.0 MiB", "one seed at a time",
                                "raise the budget to "}) == test::nothing);
  CHECK_FALSE(stepped);
  const double needed = std::stod(error.substr(error.find("budget to ") + 10));
  CHECK(train_with(dataset, sb::MiB(needed), options).result.steps == 2);
  CHECK_THROWS_AS(train_with(dataset, sb::MiB(needed * 0.7), options), sb::BudgetError);
}

TEST_CASE("A plan allows for the one seed whose neighbourhood is far larger than the rest") {
  const LargeToy folder;
  // Only the last of 3,000 seeds reaches more than itself.
  std::vector<sb::NodeId> sources;
  std::vector<sb::NodeId> destinations;
  for (sb::NodeId node = 0; node < 40 * 41; ++node) {
    sources.push_back(node);
    destinations.push_back(node < 40 ? 19'999 : (node / 40) - 1);
  }
  sources.insert(sources.end(), destinations.begin(), destinations.end());
  sb::save_npy(folder / "edge_index.npy", sources, {2, destinations.size()});
  std::vector<sb::NodeId> seeds(3000, 10'000);
  seeds.back() = 19'999;
  sb::save_npy(folder / "train_idx.npy", seeds);
  const Trained trained =
      train_with(sb::Dataset::open(folder.path()), sb::MiB(7),
                 {.fanouts = {40, 40}, .batch_size = 3, .epochs = 1, .evaluate = false});
  CHECK_FALSE(trained.result.plan.in_place);
  CHECK(trained.result.plan.part_rows >= 1641);
}

TEST_CASE("Rows of 2.4 MB train and are evaluated within a budget", "[large]") {
  const test::TempDir folder;
  constexpr std::size_t nodes = 80;
  // All zeros, as a hole in the file.
  const std::string header = test::npy("<f4", "(80, 1, 96, 96, 64)", "");
  test::fs::resize_file(test::write_file(folder / "features.npy", header),
                        header.size() + (nodes * 96 * 96 * 64 * 4));
  sb::save_npy(folder / "edge_index.npy", std::vector{1, 2, 3, 79, 0, 0, 1, 3}, {2, 4});
  sb::save_npy(folder / "labels.npy", std::vector<int>(nodes, 1));
  sb::save_npy(folder / "train_idx.npy", std::vector{0, 3});
  sb::save_npy(folder / "val_idx.npy", std::vector{1});
  sb::Context<sb::Cpu> ctx({.memory = sb::MiB(100)});
  const auto result = sb::fit(sb::GraphSage(ctx, {.in = 1, .hidden = 2, .classes = 2}),
                              sb::Dataset::open(folder.path()), {.steps = 1});
  CHECK_FALSE(result.plan.in_place);
  CHECK(std::abs(result.loss - std::log(2.0)) < 1e-6);
  CHECK(result.val_accuracy == 1);
}

TEST_CASE("Layer-wise inference equals a full-graph pass and has one row for each node asked for") {
  const test::ToyDataset folder({3, 8, 16});
  // Node 7 becomes a hub, whose neighbours' rows alone are more than the small budget.
  auto ends = sb::load_npy<sb::NodeId>(folder / "edge_index.npy");
  const auto extra = test::Random(2).ids(3000, 300);
  ends.insert(ends.begin() + static_cast<std::ptrdiff_t>(ends.size() / 2), extra.begin(),
              extra.end());
  ends.insert(ends.end(), extra.size(), 7);
  sb::save_npy(folder / "edge_index.npy", ends, {2, ends.size() / 2});
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::GraphSageOptions shape{
      .in = 3,
      .hidden = 5,
      .classes = 3,
      .layers = 3,
      .reduce = GENERATE(sb::Reduce::mean, sb::Reduce::sum, sb::Reduce::max),
      .dropout = 0.5F,
      .head = true};
  const std::size_t layers = GENERATE(1U, 3U);
  const std::vector<sb::NodeId> wanted = {299, 7, 12, 12, 0, 7, 150};

  sb::Context<sb::Cpu> roomy;
  const auto expected = full_graph_pass(sb::GraphSage(roomy, shape), dataset, layers, wanted);
  sb::Context<sb::Cpu> tight({.memory = sb::MiB(2.5), .threads = 2});
  const auto store = sb::infer(
      sb::GraphSage(tight, shape), dataset, wanted, folder / "out.npy",
      {.layers = layers, .storage = {.cache = sb::Caching::look_ahead, .scratch = folder.path()}});
  CHECK(test::vector_of(store.row_shape()) ==
        (layers == 1 ? sb::Extents{5, 8, 16} : sb::Extents{3}));
  CHECK(test::relative_error(store.rows().flat(), expected) < 1e-5);
  CHECK(test::count_entries(folder.path()) == 7);
}

TEST_CASE("A transform at load time equals training on transformed features", "[threads]") {
  const test::ToyDataset folder({4, 6});
  const test::ToyDataset cropped({4, 6});
  const auto original = sb::load_npy<float>(folder / "features.npy");
  std::vector<float> kept;
  for (std::size_t i = 0; i < original.size(); ++i) {
    if (i % 24 < 18 && i % 6 < 2) kept.push_back(2 * original[i]);
  }
  sb::save_npy(cropped / "features.npy", kept, {300, 3, 2});
  const auto crop = [](const sb::LoadedRow& row, std::span<float> out) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = 2 * row.values(i / 2, i % 2);
  };
  const Trained expected = train_with(sb::Dataset::open(cropped.path()), 0, {.epochs = 2});
  const Trained actual =
      train_with(sb::Dataset::open(folder.path()), 0,
                 {.epochs = 2,
                  .workers = 2,
                  .transform = {crop, {3, 2}},
                  .storage = {.cache = GENERATE(sb::Caching::automatic, sb::Caching::sieve)}});
  CHECK((actual.parameters == expected.parameters));
  CHECK(actual.result.val_accuracy == expected.result.val_accuracy);
}

TEST_CASE("Augmentation repeats with the seed and knows when it is evaluating", "[threads]") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  std::mutex mutex;
  std::set<std::uint64_t> keys_of_one_node;
  std::set<bool> modes;
  const auto jitter = [&](const sb::LoadedRow& row, std::span<float> out) {
    for (std::size_t i = 0; i < out.size(); ++i)
      out[i] = row.values(i) + (row.training ? row.key.uniform(i) : 0);
    const std::lock_guard lock(mutex);
    if (row.node == 200 && row.training) keys_of_one_node.insert(row.key.bits(0));
    modes.insert(row.training);
  };
  const Trained serial = train_with(dataset, 0, {.epochs = 2, .workers = 0, .transform = {jitter}});
  const std::size_t keys = keys_of_one_node.size();
  CHECK((train_with(dataset, 0, {.epochs = 2, .workers = 3, .transform = {jitter}}).parameters ==
         serial.parameters));
  CHECK(keys >= 2);
  CHECK(keys_of_one_node.size() == keys);
  CHECK(modes.size() == 2);
}

TEST_CASE("A file truncated during training is a clear error", "[threads]") {
  const LargeToy folder;
  const auto truncate = [&](const sb::StepReport& report) {
    if (report.step == 3) test::fs::resize_file(folder / "features.npy", 1'000'000);
  };
  CHECK_FAILS(train_with(sb::Dataset::open(folder.path()), sb::MiB(6),
                         {.batch_size = 8, .workers = 2, .on_step = truncate}),
              "features.npy", "shrank to 1000000 bytes", "restore it");
}

TEST_CASE("A loader reads a store beyond its budget through a cache and halves what does not fit",
          "[threads]") {
  const LargeToy folder;
  const auto dataset = sb::Dataset::open(folder.path());
  sb::Context<sb::Cpu> ctx({.memory = sb::MiB(4), .threads = 1});
  const auto fits = [](const sb::Sample& sample) { return sample.nodes().size() <= 200; };
  sb::Loader loader(
      ctx, sb::NeighborSampler(dataset.graph()), dataset.features(), dataset.labels(),
      dataset.train(),
      {.batch_size = 50, .shuffle = false, .workers = 2, .part_size = 7, .fits = fits});
  for (const int epoch : {0, 1, 5}) {
    std::vector<sb::NodeId> seeds;
    std::size_t parts = 0;
    std::size_t faults = 0;
    for (const sb::Batch& batch : loader.epoch(epoch)) {
      ++parts;
      seeds.insert(seeds.end(), batch.seeds.begin(), batch.seeds.end());
      if (batch.nodes.size() > 200 || batch.labels.divisor() != 50 ||
          batch.ends_step != (seeds.size() % 50 == 0))
        ++faults;
      const auto last = dataset.features().gather<float>(batch.nodes.last(1));
      if (!std::equal(
              last.begin(), last.end(),
              reinterpret_cast<const float*>(batch.features.addresses[batch.nodes.size() - 1])))
        ++faults;
    }
    CHECK(faults == 0);
    CHECK(parts > 48);
    CHECK(seeds == test::vector_of(dataset.train()));
  }
  CHECK(loader.stalled_seconds() > 0);
}

TEST_CASE("Evaluation goes layer by layer where its parts would each cover much of the graph") {
  const test::ToyDataset folder({3, 8, 8});
  const auto dataset = sb::Dataset::open(folder.path());
  const auto evaluate = [&](double mebibytes, std::size_t nodes, const char* scratch) {
    sb::Context<sb::Cpu> ctx({.memory = sb::MiB(mebibytes), .threads = 1});
    const sb::GraphSage model(ctx, {.in = 3, .hidden = 8, .classes = 3, .layers = 3});
    return sb::evaluate(model, dataset, dataset.train().first(nodes),
                        {.storage = {.scratch = folder / scratch}});
  };
  // Only a pass layer by layer needs the scratch folder.
  constexpr double tight = 2.25;
  CHECK(evaluate(tight, 3, "absent").nodes == 3);
  CHECK_FAILS(evaluate(tight, 150, "absent"), "absent");
  CHECK(evaluate(tight, 150, ".").accuracy == evaluate(64, 150, "absent").accuracy);
}
