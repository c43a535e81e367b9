// Training from every kind of source. The oracle is the same rows in a plain file.

#include <fstream>
#include <memory>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/store/live_writer.hpp>
#include <sagebrush/store/ragged_writer.hpp>
#include <string>
#include <vector>

#include "support/estimates.hpp"
#include "support/toy_dataset.hpp"

namespace {

/// A source with only the required members. It computes nothing ahead, and stages every row.
struct StagingSource {
  std::shared_ptr<const std::vector<float>> values;
  sb::Extents shape;

  std::size_t width() const { return shape[0] * shape[1]; }
  std::size_t size() const { return values->size() / width(); }
  static sb::DType dtype() { return sb::DType::float32; }
  std::span<const std::size_t> row_shape() const { return shape; }
  void lend(std::span<const sb::NodeId> ids, sb::RowLease& lease) const {
    const auto addresses = lease.start(ids.size());
    auto* const rows = reinterpret_cast<float*>(lease.staging(ids.size() * width() * 4).data());
    for (std::size_t i = 0; i < ids.size(); ++i) {
      std::copy_n(&values->at(ids[i] * width()), width(), rows + (i * width()));
      addresses[i] = reinterpret_cast<const std::byte*>(rows + (i * width()));
    }
  }
};

/// Rows of shape [4, length] that need scaling, in a plain, a live and a ragged file. Odd rows end
/// in zeros, which the ragged store leaves out.
struct SameRows {
  SameRows(std::size_t count, std::size_t length)
      : nodes(count), shape{4, length}, values(random.reals(nodes * 4 * length)) {
    sb::RaggedWriter writer(dir / "rows.ragged", sb::DType::float32, {4, sb::dyn});
    for (std::size_t v = 0; v < nodes; ++v) {
      std::vector<float> kept;
      for (std::size_t i = 0; i < 4 * length; ++i) {
        const bool is_kept = i % length < length - (v % 2);
        float& value = values[(v * 4 * length) + i];
        value = is_kept ? 50 + (10 * value) : 0;
        if (is_kept) kept.push_back(value);
      }
      writer.append(kept);
    }
    writer.commit();
    sb::save_npy(dir / "rows.npy", values, {nodes, 4, length});
    auto live = sb::LiveWriter::create(dir / "rows.live", file());
    live.write(7, std::span(values).subspan(length * 7 * 4, 4 * length));  // It moves in the log.
    live.commit();
  }

  sb::AnyFeatureStore file() const { return sb::AnyFeatureStore::open(dir / "rows.npy"); }

  sb::Dataset dataset(sb::AnySource source) const {
    test::Random draws(2);
    const auto from = draws.ids(4 * nodes, nodes);
    const auto to = draws.ids(4 * nodes, nodes);
    std::vector<sb::Label> labels(nodes);
    for (std::size_t v = 0; v < nodes; ++v) labels[v] = static_cast<sb::Label>(v % 3);
    return sb::Dataset::from(sb::Graph::from_edges(from, to, {.num_nodes = nodes}),
                             std::move(source), {.labels = labels},
                             {.train = test::first_nodes(96), .val = {100, 101, 102, 103}});
  }

  test::TempDir dir;
  test::Random random{1};
  std::size_t nodes;
  sb::Extents shape;
  std::vector<float> values;
};

struct SourceRun {
  sb::FitResult result;
  std::vector<float> parameters;
  std::vector<float> outputs;
  std::shared_ptr<const sb::TrainingState> first_checkpoint;
};

SourceRun run_from(const sb::Dataset& dataset, sb::FitOptions options, std::size_t memory = 0) {
  sb::Context<sb::Cpu> ctx({.seed = 1, .memory = memory, .threads = 1});
  const sb::GraphSage model(ctx, {.in = dataset.schema().shape[0], .hidden = 4, .classes = 3});
  SourceRun run;
  options.fanouts = {2, 2};
  options.batch_size = 8;
  options.epochs = 1;
  options.checkpoint_steps = 5;
  options.on_checkpoint = [&](const sb::TrainingState& state) {
    if (!run.first_checkpoint) run.first_checkpoint = std::make_shared<sb::TrainingState>(state);
  };
  run.result = sb::fit(model, dataset, options);
  run.parameters = test::vector_of(ctx.parameters());
  const test::TempDir dir;
  run.outputs = sb::infer(model, dataset, dataset.val(), dir / "out.npy")
                    .gather<float>(test::first_nodes(dataset.val().size()));
  return run;
}

void check_same_run(const SourceRun& run, const SourceRun& expected) {
  CHECK(run.result.loss == expected.result.loss);
  CHECK(run.result.val_accuracy == expected.result.val_accuracy);
  CHECK((run.parameters == expected.parameters));
  CHECK(run.outputs == expected.outputs);
}

/// The bytes of a file that this process has mapped and in memory, as the kernel counts them.
std::size_t resident_bytes_of_file(const std::filesystem::path& path) {
  std::ifstream maps("/proc/self/smaps");
  std::size_t total = 0;
  bool is_inside = false;
  for (std::string line; std::getline(maps, line);) {
    is_inside = is_inside || line.ends_with(path.filename().native());
    if (line.starts_with("Rss:") && std::exchange(is_inside, false))
      total += std::stoul(line.substr(4)) * 1024;
  }
  return total;
}

}  // namespace

TEST_CASE("Every source trains, resumes and infers to the bits of a plain file", "[threads]") {
  const SameRows rows(200, 3);
  const SourceRun expected = run_from(rows.dataset(rows.file()), {});
  REQUIRE(!expected.first_checkpoint->preprocessing.empty());  // The rows were scaled.

  sb::Budget budget(sb::MiB(64));
  const sb::FileReader reader(budget, rows.file(), {.queue_depth = 2});
  const std::vector<sb::AnySource> sources = {
      sb::MemoryStore::view(rows.values, rows.shape),
      sb::LiveStore::open(rows.dir / "rows.live"),
      sb::RaggedStore::open(rows.dir / "rows.ragged"),
      reader,
      sb::RowCache(budget, reader, {.bytes = sb::KiB(80)}),
      StagingSource{std::make_shared<std::vector<float>>(rows.values), rows.shape}};
  for (std::size_t i = 0; i < sources.size(); ++i) {
    CAPTURE(i);
    const sb::Dataset dataset = rows.dataset(sources[i]);
    check_same_run(run_from(dataset, {}), expected);
    sb::FitOptions options{
        .storage = {.cache = i % 2 == 0 ? sb::Caching::sweep : sb::Caching::lru}};
    options.resume = expected.first_checkpoint;
    const SourceRun resumed = run_from(dataset, options);
    CHECK(resumed.result.storage.cache_misses != 0);
    check_same_run(resumed, expected);
  }

  std::vector<float> others = rows.values;
  others.back() += 1;
  sb::FitOptions options;
  options.resume = expected.first_checkpoint;
  CHECK_FAILS(run_from(rows.dataset(sb::MemoryStore(others, rows.shape)), options), "the dataset",
              "whose features differ");
}

TEST_CASE("A live or ragged store that is larger than the budget keeps to it") {
  const SameRows rows(8000, 64);  // 8 MB.
  const SourceRun expected = run_from(rows.dataset(rows.file()), {});
  for (const sb::AnySource& source :
       {sb::AnySource(sb::LiveStore::open(rows.dir / "rows.live")),
        sb::AnySource(sb::RaggedStore::open(rows.dir / "rows.ragged"))}) {
    CAPTURE(source.name());
    std::size_t most = 0;
    const sb::FitOptions options{.on_step = [&](const sb::StepReport&) {
      most = std::max(most, resident_bytes_of_file(source.path()));
    }};
    const SourceRun within = run_from(rows.dataset(source), options, sb::MiB(5));
    CHECK_FALSE(within.result.plan.in_place);
    CHECK(most < sb::KiB(200));
    check_same_run(within, expected);

    // With room, it is read in place, and its pages go when the run ends.
    CHECK(run_from(rows.dataset(source), options).result.plan.features > rows.nodes * 1000);
    CHECK(most > sb::KiB(400));
    CHECK(resident_bytes_of_file(source.path()) == 0);
  }
  CHECK_FAILS(
      run_from(rows.dataset(sb::MemoryStore::view(rows.values, rows.shape)), {}, sb::MiB(5)),
      "features in memory");
}

TEST_CASE("A run keeps its commit of a live store while a writer changes and compacts it") {
  const SameRows rows(200, 3);
  const SourceRun expected = run_from(rows.dataset(rows.file()), {});
  const auto store = sb::LiveStore::open(rows.dir / "rows.live");
  sb::Dataset dataset = rows.dataset(store);
  auto writer = sb::LiveWriter::open(rows.dir / "rows.live");
  const std::vector<float> others = test::Random(4).reals(rows.values.size());
  sb::FitOptions options{.storage = {.cache = GENERATE(sb::Caching::automatic, sb::Caching::lru)}};
  options.on_step = [&](const sb::StepReport& step) {
    if (step.step > 3) return;
    writer.write(0, others);
    writer.commit();
    if (step.step == 2) writer.compact();
  };
  check_same_run(run_from(dataset, options), expected);

  dataset.set_features(store.refreshed());
  check_same_run(run_from(dataset, {}),
                 run_from(rows.dataset(sb::MemoryStore(others, rows.shape)), {}));
  writer.append(std::span(others).first(12));
  writer.commit();
  CHECK_FAILS(dataset.set_features(store.refreshed()), "201 rows", "200 nodes");
}

TEST_CASE("A dataset made from parts names no file when training fails") {
  const sb::Graph graph = sb::Graph::from_edges(test::first_nodes(4), test::first_nodes(4));
  const sb::Supervision classes{.labels = {0, 1, 2, -1}};
  CHECK_FAILS(run_from(sb::Dataset::from(graph, sb::NoFeatures(4), classes, {.train = {3}}), {}),
              "the dataset: the training split");
  const sb::MemoryStore spoilt(std::vector<float>{1, NAN, 1, 1}, {1});
  CHECK_FAILS(
      run_from(sb::Dataset::from(graph, spoilt, classes, {.train = {1}}, {.name = "mine"}), {}),
      "mine: ", "node 1");
  CHECK(run_from(sb::Dataset::from(graph, sb::NoFeatures(4), classes, {{0, 1}, {2}}), {})
            .result.steps == 1);
}
