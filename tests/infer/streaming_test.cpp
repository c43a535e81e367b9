// Layer-wise inference that streams. The oracle is one pass over the whole graph, as a single
// block.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <sagebrush/backend/reference.hpp>
#include <sagebrush/data/import.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/model_weights.hpp>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "support/check.hpp"
#include "support/estimates.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"
#include "support/toy_dataset.hpp"

namespace {

using StreamContext = sb::Context<sb::Cpu>;

/// A random graph in which node 7 hears from every node twice, and every tenth node from none.
sb::Graph graph_with_a_hub(std::size_t nodes, bool is_weighted) {
  test::Random random(3);
  std::vector<sb::NodeId> from = random.ids(3 * nodes, nodes);
  std::vector<sb::NodeId> to = random.ids(from.size(), nodes);
  for (sb::NodeId& node : to) node += node % 10 == 0 ? 1 : 0;
  for (std::size_t i = 0; i < 2 * nodes; ++i) {
    from.push_back(static_cast<sb::NodeId>(i / 2));
    to.push_back(7);
  }
  sb::Graph graph = sb::Graph::from_edges(from, to, {.num_nodes = nodes});
  if (!is_weighted) return graph;
  std::vector<float> weights = random.reals(graph.num_edges());
  for (float& weight : weights) weight = std::max(weight + 0.8F, 0.0F);  // A tenth are 0.
  return graph.with_weights(weights);
}

/// Features in a file. Those of bytes lie far from zero, so that a model has to scale them.
struct StreamData {
  StreamData(std::size_t nodes, sb::Extents row, bool has_bytes, bool is_weighted)
      : dataset(sb::Dataset::from(graph_with_a_hub(nodes, is_weighted),
                                  write(nodes, std::move(row), has_bytes),
                                  {.labels = std::vector<sb::Label>(nodes, 2)})) {}

  /// The same dataset, imported with its rows in another order.
  void reorder() {
    const sb::Dataset& own = dataset;
    std::vector<sb::NodeId> ends(2 * own.graph().num_edges());
    for (std::size_t v = 0, edge = 0; v < own.num_nodes(); ++v) {
      for (std::size_t i = 0; i < own.graph().degree(static_cast<sb::NodeId>(v)); ++i, ++edge) {
        ends[edge] = own.graph().source(edge);
        ends[(ends.size() / 2) + edge] = static_cast<sb::NodeId>(v);
      }
    }
    sb::save_npy(folder / "edge_index.npy", ends, {2, ends.size() / 2});
    sb::save_npy(folder / "labels.npy", std::vector<sb::Label>(own.num_nodes(), 2));
    sb::import_dataset(folder.path(), folder / "prepared", {.order = sb::NodeOrder::rcm});
    dataset = sb::Dataset::open(folder / "prepared");
  }

  sb::AnyFeatureStore write(std::size_t nodes, sb::Extents shape, bool has_bytes) const {
    shape.insert(shape.begin(), nodes);
    const std::vector<float> values = test::Random(5).reals(sb::detail::element_count(shape));
    std::vector<std::uint8_t> bytes(values.size());
    std::ranges::transform(values, bytes.begin(),
                           [](float x) { return static_cast<std::uint8_t>(200 + (20 * x)); });
    if (has_bytes) {
      sb::save_npy(folder / "features.npy", bytes, shape);
    } else {
      sb::save_npy(folder / "features.npy", values, shape);
    }
    return sb::AnyFeatureStore::open(folder / "features.npy");
  }

  test::TempDir folder;
  sb::Dataset dataset;
};

/// A model after one step, which has chosen its scaling and has biases.
class Streamed {
 public:
  Streamed(const StreamData& data, sb::StackOptions options)
      : data_(data), spec_(spec_of(std::move(options))) {
    StreamContext ctx({.threads = 1});
    const sb::Network model(ctx, spec_);
    sb::fit(
        model, data.dataset,
        {.fanouts = std::vector(model.depth(), 1), .batch_size = 8, .steps = 1, .evaluate = false});
    weights_ = sb::weights_of(model);

    const std::vector<sb::NodeId> all = test::first_nodes(data.dataset.num_nodes());
    sb::RowLease lease;
    data.dataset.source().lend(all, lease);
    const std::vector blocks(model.depth(), data.dataset.graph().block().with({.nodes = all}));
    const sb::StoredRows rows{lease.addresses().data(), data.dataset.source().dtype(),
                              sb::Layout::of(all.size(), data.dataset.source().row_shape())};
    sb::Tape tape(ctx, sb::Mode::evaluate);
    whole_ = model(tape.input({.seeds = all, .nodes = all, .features = rows}), blocks).to_vector();
  }

  /// Checks the outputs for `nodes` against the whole graph's, and returns them.
  std::vector<float> check(const std::vector<sb::NodeId>& nodes, const sb::ContextOptions& machine,
                           const sb::InferOptions& options = {}) {
    StreamContext ctx(machine);
    const sb::Network model(ctx, spec_);
    sb::load_weights(model, weights_);
    const std::vector<float> found =
        sb::infer(model, data_.dataset, nodes, data_.folder / "out.npy", options)
            .gather<float>(test::first_nodes(nodes.size()));
    std::vector<float> expected;
    for (const sb::NodeId node : nodes)
      expected.insert(expected.end(), &whole_[node * classes], &whole_[node * classes] + classes);
    CHECK(test::relative_error(found, expected) < 1e-4);
    note_passes(model, nodes, options);
    return found;
  }

  /// The ways in which the passes so far went.
  std::set<std::string> ways;

 private:
  static constexpr std::size_t classes = 3;

  sb::ModelSpec spec_of(sb::StackOptions options) const {
    options.shape = data_.dataset.schema().shape;
    options.classes = classes;
    return sb::ModelSpec::stack(options);
  }

  void note_passes(const sb::Network<StreamContext>& model, const std::vector<sb::NodeId>& nodes,
                   const sb::InferOptions& options) {
    namespace detail = sb::detail;
    const sb::Reservation held(model.context().budget(), "the dataset",
                               data_.dataset.resident_bytes());
    const auto stages = detail::stages_of(model, model.depth());
    const detail::StageChain<StreamContext> chain(model.context(), data_.dataset, stages, nodes,
                                                  options);
    for (const detail::Pass& pass : chain.plan().passes()) {
      if (pass.kind == detail::PassKind::gather) ways.insert("gathers");
      if (pass.kind == detail::PassKind::map) ways.insert("encodes");
      if (pass.messages.sorting_bytes != 0) ways.insert("sorts");
      if (pass.in_file_order) ways.insert("follows the file");
      if (pass.projects) ways.insert("projects");
      if (pass.scratch_bytes != 0) ways.insert("spills");
      if (pass.kind != detail::PassKind::reduce) continue;
      if (pass.access == detail::RowAccess::scanned) ways.insert("scans");
      if (pass.access == detail::RowAccess::loaded) ways.insert("loads");
    }
  }

  const StreamData& data_;
  sb::ModelSpec spec_;
  sb::Weights weights_;
  std::vector<float> whole_;
};

using Ways = std::set<std::string>;
constexpr std::size_t ample_memory = sb::MiB(256);
constexpr std::size_t little_memory = sb::MiB(10);

}  // namespace

TEST_CASE("Rows that are several times the budget are streamed, for every reduction", "[infer]") {
  const auto reduce = GENERATE(sb::Reduce::mean, sb::Reduce::sum, sb::Reduce::max);
  const StreamData data(20'000, {100}, false, reduce != sb::Reduce::mean);
  Streamed model(data, {.hidden = 100, .reduce = reduce});
  const std::vector<sb::NodeId> all = test::first_nodes(20'000);
  model.check(all, {.memory = ample_memory, .threads = 1});
  CHECK(model.ways == (reduce == sb::Reduce::max ? Ways() : Ways{"projects"}));
  model.check(all, {.memory = little_memory, .threads = 1});
  CHECK((model.ways.contains("scans") && !model.ways.contains("gathers")));
  CHECK(model.ways.contains("spills") == (reduce == sb::Reduce::max));
}

TEST_CASE("Streaming takes any list of nodes, and scaled bytes, in three layers", "[infer]") {
  const StreamData data(30'000, {200}, true, true);
  Streamed model(data, {.hidden = 40, .layers = 3, .head = true});
  std::vector<sb::NodeId> nodes = test::Random(8).ids(2000, 30'000);
  nodes.insert(nodes.end(), {nodes[0], 0, 29'999});
  for (const std::size_t memory : {ample_memory, little_memory}) {
    model.check(nodes, {.memory = memory, .threads = 1});
    model.check({12, 10}, {.memory = memory, .threads = 1});
  }
  CHECK(model.ways == Ways{"projects", "scans", "spills", "loads"});
}

TEST_CASE("Images stream, through an encoder or with their positions", "[infer]") {
  const StreamData data(600, {6, 4, 5}, GENERATE(false, true), false);
  const std::vector<sb::NodeId> all = test::first_nodes(600);
  Streamed encoded(data, {.hidden = 8, .encoder = {4}});
  encoded.check(all, {.memory = ample_memory, .threads = 1});
  CHECK(encoded.ways == Ways{"encodes", "projects"});
  for (const sb::StackOptions& options :
       {sb::StackOptions{.hidden = 2, .layers = 3}, sb::StackOptions{.hidden = 4, .kernel = 3},
        sb::StackOptions{.hidden = 4, .normalize = true, .residual = true}}) {
    Streamed model(data, options);
    model.check(all, {.memory = ample_memory, .threads = 1});
    CHECK(!model.ways.contains("gathers"));
  }
}

TEST_CASE("GCN and attention stream, with weights, self-loops and a hub", "[infer]") {
  const auto arch = GENERATE(sb::Arch::gcn, sb::Arch::gat, sb::Arch::gatv2);
  const std::size_t heads = arch == sb::Arch::gcn ? 1 : 4;
  const StreamData data(9000, {90}, arch == sb::Arch::gcn, true);
  Streamed model(data, {.hidden = 200, .arch = arch, .heads = heads});
  model.check(test::Random(8).ids(5000, 9000), {.memory = ample_memory, .threads = 1});
  CHECK(model.ways == Ways{"projects"});
  model.check(test::first_nodes(9000), {.memory = sb::MiB(9), .threads = 1});
  CHECK((model.ways.contains("scans") && !model.ways.contains("gathers")) ==
        (arch != sb::Arch::gcn));

  const StreamData images(300, {3, 4, 5}, false, false);
  Streamed spatial(images, {.hidden = 8, .layers = 3, .arch = arch, .heads = heads});
  spatial.check(test::first_nodes(300), {.memory = ample_memory, .threads = 1});
  CHECK(!spatial.ways.contains("gathers"));
}

TEST_CASE("GCN and attention take a hub that is larger than the budget", "[infer]") {
  constexpr std::size_t nodes = 2000;
  std::vector<sb::NodeId> from = test::Random(1).ids(300'000, nodes);
  std::vector<sb::NodeId> to = test::Random(2).ids(from.size(), nodes);
  std::fill(to.begin() + 6000, to.end(), 1200);
  const auto dataset = sb::Dataset::from(sb::Graph::from_edges(from, to, {.num_nodes = nodes}),
                                         sb::MemoryStore(test::Random(3).reals(4 * nodes), {4}));
  const auto arch = GENERATE(sb::Arch::gcn, sb::Arch::gat, sb::Arch::gatv2);
  const auto outputs = [&](auto& ctx) {
    const sb::Network model(
        ctx, sb::ModelSpec::stack({.shape = {4}, .classes = 4, .layers = 1, .arch = arch}));
    return sb::infer(model, dataset, std::vector<sb::NodeId>{1199, 1200, 1201}).values;
  };
  sb::Context<sb::Reference> gathering({.memory = sb::GiB(1)});
  StreamContext streaming({.memory = sb::MiB(14), .threads = 1});
  CHECK(test::relative_error(outputs(streaming), outputs(gathering)) < 1e-3);
}

TEST_CASE("Layers that need each neighbour gather them, from memory or from a file", "[infer]") {
  const StreamData data(3000, {12}, false, false);
  Streamed model(data, {.hidden = 64, .reduce = sb::Reduce::max, .max_after_weights = true});
  const std::vector<sb::NodeId> nodes = test::Random(8).ids(300, 3000);
  model.check(nodes, {.memory = ample_memory, .threads = 1});
  CHECK(model.ways == Ways{"gathers"});
  model.check(test::first_nodes(3000), {.memory = sb::MiB(12), .threads = 1});
  CHECK(model.ways == Ways{"gathers", "spills"});
}

TEST_CASE("A store that import has reordered is read in its own order", "[infer]") {
  StreamData data(20'000, {100}, false, false);
  data.reorder();
  Streamed model(data, {.hidden = 60, .reduce = GENERATE(sb::Reduce::mean, sb::Reduce::max)});
  model.check(test::Random(8).ids(20'000, 20'000), {.memory = little_memory, .threads = 1});
  CHECK((model.ways.contains("follows the file") && model.ways.contains("sorts")));
}

TEST_CASE("Inference reports a share of its work that only grows", "[infer]") {
  const StreamData data(3000, {12}, false, false);
  StreamContext ctx({.memory = little_memory, .threads = 1});
  const sb::GraphSage model(ctx, {.in = 12, .classes = 3, .layers = 3});
  std::vector<double> shares;
  sb::detail::run_layerwise(
      model, data.dataset, test::first_nodes(3000), {}, [](std::size_t, const sb::Layout&, auto) {},
      [&](double share) { shares.push_back(share); });
  REQUIRE(shares.size() > 6);
  CHECK(std::ranges::is_sorted(shares));
  CHECK((shares.front() < 0.2 && shares.back() > 0.8 && shares.back() <= 1));
}

TEST_CASE("No number of threads, reader or cache changes a bit of what is streamed",
          "[infer][threads]") {
  const StreamData data(12'000, {150}, false, false);
  Streamed model(data, {.hidden = 16, .reduce = GENERATE(sb::Reduce::mean, sb::Reduce::max)});
  const std::vector<sb::NodeId> all = test::first_nodes(12'000);
  for (const std::size_t memory : {ample_memory, little_memory}) {
    const std::vector<float> alone = model.check(all, {.memory = memory, .threads = 1});
    CHECK(model.check(all, {.memory = memory, .threads = 3},
                      {.storage = {.reader = sb::ReadMethod::pread, .cache = sb::Caching::lru}}) ==
          alone);
  }
}

TEST_CASE("A graph on the disk streams as one in memory does, and a hub's mean stays exact",
          "[infer]") {
  constexpr std::size_t nodes = 3000;
  std::vector<sb::NodeId> from = test::Random(1).ids(1'000'000, nodes);
  std::vector<sb::NodeId> to = test::Random(2).ids(from.size(), nodes);
  std::fill(to.begin() + 9000, to.end(), 7);
  const test::TempDir folder;
  const sb::Graph graph = sb::Graph::from_edges(from, to, {.num_nodes = nodes});
  graph.save(folder / "edges.graph");
  const auto outputs = [&](const sb::Graph& edges, std::vector<float> values) {
    StreamContext ctx({.memory = sb::MiB(64), .threads = 1});
    const sb::GraphSage model(ctx, {.in = 8, .classes = 8, .layers = 1});
    const auto dataset = sb::Dataset::from(edges, sb::MemoryStore(std::move(values), {8}));
    return sb::infer(model, dataset, test::first_nodes(nodes), folder / "out.npy")
        .gather<float>(test::first_nodes(nodes));
  };
  const sb::Graph on_disk = sb::Graph::open(folder / "edges.graph", {.memory = sb::KiB(4)});
  REQUIRE(!on_disk.is_in_memory());
  const std::vector<float> random = test::Random(3).reals(8 * nodes);
  CHECK(test::relative_error(outputs(on_disk, random), outputs(graph, random)) < 1e-6);

  // Where all rows are alike, so are the outputs of all nodes that have a neighbour.
  const std::vector<float> alike = outputs(graph, std::vector(8 * nodes, 0.7F));
  const auto row = [&](std::size_t node) {
    return std::vector(&alike[8 * node], &alike[8 * node] + 8);
  };
  CHECK(test::relative_error(row(7), row(to[0])) < 1e-4);
}

TEST_CASE("fit scores the test nodes once, with the best epoch's weights", "[infer]") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  for (const bool keeps_best : {true, false}) {
    StreamContext ctx({.threads = 1});
    const sb::GraphSage model(ctx, {.in = 6, .classes = dataset.classes()});
    bool was_scored_early = false;
    const sb::FitResult result = sb::fit(model, dataset,
                                         {.epochs = 3,
                                          .keep_best = keeps_best,
                                          .on_checkpoint = [&](const sb::TrainingState& state) {
                                            was_scored_early |= state.test.has_value();
                                          }});
    CHECK(was_scored_early == !keeps_best);
    REQUIRE(result.test_accuracy.has_value());
    if (keeps_best)
      CHECK(result.test.value_or(sb::Evaluation()).loss ==
            sb::evaluate(model, dataset, dataset.test()).loss);
  }
}

TEST_CASE("On a large graph, the test nodes join the last epoch's pass", "[infer]") {
  constexpr std::size_t nodes = 4000;
  test::Random random(6);
  const std::vector<sb::NodeId> from = random.ids(1'000'000, nodes);
  const std::vector<sb::NodeId> to = random.ids(from.size(), nodes);
  std::vector<sb::Label> labels(nodes);
  for (sb::Label& label : labels) label = static_cast<sb::Label>(random.below(3));
  const std::vector<sb::NodeId> all = test::first_nodes(nodes);
  const auto dataset =
      sb::Dataset::from(sb::Graph::from_edges(from, to, {.num_nodes = nodes}),
                        sb::MemoryStore(random.reals(4 * nodes), {4}), {.labels = labels},
                        {{all.begin(), all.begin() + 64},
                         {all.begin() + 100, all.begin() + 400},
                         {all.begin() + 400, all.begin() + 500}});
  StreamContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, {.in = 4, .classes = 3, .layers = 1});
  bool was_scored_early = false;
  const sb::FitResult result =
      sb::fit(model, dataset,
              {.fanouts = {2}, .epochs = 1, .on_checkpoint = [&](const sb::TrainingState& state) {
                 was_scored_early |= state.test.has_value();
               }});
  CHECK(was_scored_early);
  for (const auto& [found, split] :
       {std::pair{result.val, dataset.val()}, {result.test, dataset.test()}}) {
    const sb::Evaluation alone = sb::evaluate(model, dataset, split);
    CHECK(found.value_or(sb::Evaluation()).nodes == split.size());
    CHECK(found.value_or(sb::Evaluation()).loss == Approx(alone.loss));
  }
}

TEST_CASE("A cache outlives an evaluation that has room beside it", "[infer]") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const auto run = [&](std::size_t memory) {
    StreamContext ctx({.memory = memory, .threads = 1});
    return sb::fit(sb::GraphSage(ctx, {.in = 6, .classes = dataset.classes()}), dataset,
                   {.epochs = 3, .storage = {.cache = sb::Caching::lru}});
  };
  const sb::FitResult ample = run(sb::GiB(1));
  const sb::FitResult tight = run(sb::MiB(32));
  CHECK(ample.storage.cache_misses <= dataset.num_nodes());
  CHECK(tight.storage.cache_misses > 2 * dataset.num_nodes());
  CHECK(ample.test.value_or(sb::Evaluation()).loss == tight.test.value_or(sb::Evaluation()).loss);
}
