// Layer-wise inference that streams. The oracle is one pass over the whole graph, as a single
// block.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <memory>
#include <optional>
#include <sagebrush/backend/reference.hpp>
#include <sagebrush/data/import.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/store/live_writer.hpp>
#include <sagebrush/store/ragged_writer.hpp>
#include <sagebrush/train/model_weights.hpp>
#include <set>
#include <span>
#include <string>
#include <type_traits>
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

  /// Gives each edge a row of that shape. The rows lie in their file in a random order.
  void add_edge_features(sb::Extents row, bool has_bytes) {
    std::vector<sb::NodeId> places = test::first_nodes(dataset.graph().num_edges());
    test::Random random(9);
    for (std::size_t i = 1; i < places.size(); ++i) std::swap(places[i], places[random.below(i)]);
    const sb::AnyFeatureStore rows = write(places.size(), std::move(row), has_bytes, "edges.npy");
    dataset = sb::Dataset::from(dataset.graph(), dataset.source(),
                                {.labels = std::vector<sb::Label>(dataset.num_nodes(), 2)}, {},
                                {.edge_features = rows.decoded({.positions = std::move(places)})});
  }

  /// A file of vectors of T. Those of int8 have a scale for each channel.
  template <class T>
  sb::AnyFeatureStore write_as(const char* name, std::size_t rows, std::size_t width) const {
    constexpr bool is_scaled = std::is_same_v<T, std::int8_t>;
    std::vector<T> values;
    for (const float x : test::Random(4).reals(rows * width))
      values.push_back(static_cast<T>(is_scaled ? 100 * x : x));
    sb::save_npy(folder / name, values, {rows, width});
    std::vector<float> scales;
    for (std::size_t i = 0; is_scaled && i < width; ++i)
      scales.push_back(0.005F * static_cast<float>(1 + (i % 4)));
    return sb::AnyFeatureStore::open(folder / name).decoded({.scales = std::move(scales)});
  }

  /// Gives the nodes and the edges vectors of T.
  template <class T>
  void store_as(std::size_t width) {
    dataset = sb::Dataset::from(
        dataset.graph(), write_as<T>("nodes.npy", dataset.num_nodes(), width),
        {.labels = std::vector<sb::Label>(dataset.num_nodes(), 2)}, {},
        {.edge_features = write_as<T>("edges.npy", dataset.graph().num_edges(), width)});
  }

  /// Moves the features to a live store, in which some rows were written again.
  void make_live() {
    const std::vector<float> row = test::Random(6).reals(dataset.source().row_size());
    auto writer = sb::LiveWriter::create(folder / "rows.live", dataset.features());
    for (std::size_t node = 5; node < dataset.num_nodes(); node += 1000) writer.write(node, row);
    writer.commit();
    dataset.set_features(sb::LiveStore::open(folder / "rows.live"));
  }

  /// Moves vectors to a ragged store, which leaves out up to six of each one's numbers.
  void make_ragged() {
    sb::RaggedWriter writer(folder / "rows.ragged", sb::DType::float32, {sb::dyn});
    const std::size_t width = dataset.source().row_size();
    const std::vector<float> all =
        dataset.features().gather<float>(test::first_nodes(dataset.num_nodes()));
    for (std::size_t node = 0; node < dataset.num_nodes(); ++node)
      writer.append(std::span(all).subspan(node * width, width - (node % 7)));
    writer.commit();
    dataset.set_features(sb::RaggedStore::open(folder / "rows.ragged"));
  }

  sb::AnyFeatureStore write(std::size_t nodes, sb::Extents shape, bool has_bytes,
                            const char* name = "features.npy") const {
    shape.insert(shape.begin(), nodes);
    const std::vector<float> values = test::Random(5).reals(sb::detail::element_count(shape));
    std::vector<std::uint8_t> bytes(values.size());
    std::ranges::transform(values, bytes.begin(),
                           [](float x) { return static_cast<std::uint8_t>(200 + (20 * x)); });
    if (has_bytes) {
      sb::save_npy(folder / name, bytes, shape);
    } else {
      sb::save_npy(folder / name, values, shape);
    }
    return sb::AnyFeatureStore::open(folder / name);
  }

  test::TempDir folder;
  sb::Dataset dataset;
};

/// What this process has read by system calls. A reader's are among them if it uses `pread`.
struct ProcessReads {
  static ProcessReads now() {
    ProcessReads reads;
    std::ifstream file("/proc/self/io");
    std::size_t count = 0;
    for (std::string key; file >> key >> count;) {
      if (key == "rchar:") reads.bytes = count;
      if (key == "syscr:") reads.calls = count;
    }
    return reads;
  }

  ProcessReads since(const ProcessReads& start) const {
    return {bytes - start.bytes, calls - start.calls};
  }

  std::size_t bytes = 0;
  std::size_t calls = 0;
};

/// A model after one step, which has chosen its scaling and has biases.
class Streamed {
 public:
  Streamed(const StreamData& data, sb::StackOptions options, sb::Transform transform = {})
      : data_(data), transform_(std::move(transform)), spec_(spec_of(std::move(options))) {
    StreamContext ctx({.threads = 1});
    const sb::Network model(ctx, spec_);
    sb::fit(model, data.dataset,
            {.fanouts = std::vector(model.depth(), 1),
             .batch_size = 8,
             .steps = 1,
             .evaluate = false,
             .transform = transform_});
    weights_ = sb::weights_of(model);

    const std::vector<sb::NodeId> all = test::first_nodes(data.dataset.num_nodes());
    sb::RowLease lease;
    sb::StoredRows rows = lend_all(data.dataset.source(), lease);
    sb::RowLease transformed;
    if (transform_.apply) {
      std::vector<float> scratch;
      const bool is_standardized =
          sb::detail::transform_rows(transform_, rows, data.dataset.source().row_shape(), all, {},
                                     false, scratch, transformed);
      rows = {transformed.addresses().data(), sb::DType::float32,
              sb::Layout::of(all.size(), shape())};
      rows.standardized = is_standardized;
    }
    sb::BlockDetails details{.nodes = all};
    sb::RowLease edge_lease;
    if (const auto& edges = data.dataset.edge_features())
      details.edge_features = lend_all(*edges, edge_lease);
    const std::vector blocks(model.depth(), data.dataset.graph().block().with(details));
    sb::Tape tape(ctx, sb::Mode::evaluate);
    whole_ = model(tape.input({.seeds = all, .nodes = all, .features = rows}), blocks).to_vector();
  }

  /// Checks the outputs for `nodes` against the whole graph's, and returns them.
  std::vector<float> check(const std::vector<sb::NodeId>& nodes, const sb::ContextOptions& machine,
                           sb::InferOptions options = {}) {
    options.transform = transform_;
    StreamContext ctx(machine);
    const sb::Network model(ctx, spec_);
    sb::load_weights(model, weights_);
    const ProcessReads start = ProcessReads::now();
    const std::vector<float> found =
        sb::infer(model, data_.dataset, nodes, data_.folder / "out.npy", options)
            .gather<float>(test::first_nodes(nodes.size()));
    reads = ProcessReads::now().since(start);
    std::vector<float> expected;
    for (const sb::NodeId node : nodes)
      expected.insert(expected.end(), &whole_[node * classes], &whole_[node * classes] + classes);
    CHECK(test::relative_error(found, expected) < 1e-4);
    note_passes(model, nodes, options);
    return found;
  }

  /// The ways in which the passes so far went.
  std::set<std::string> ways;
  ProcessReads reads;  ///< Of the last check.

 private:
  static constexpr std::size_t classes = 3;

  static sb::StoredRows lend_all(const sb::AnySource& source, sb::RowLease& lease) {
    source.lend(test::first_nodes(source.size()), lease);
    return {lease.addresses().data(), source.dtype(),
            sb::Layout::of(source.size(), source.row_shape()),
            source.scales().empty() ? nullptr : source.scales().data()};
  }

  sb::Extents shape() const {
    return transform_.shape.empty() ? data_.dataset.schema().shape : transform_.shape;
  }

  sb::ModelSpec spec_of(sb::StackOptions options) const {
    options.shape = shape();
    if (const auto& edges = data_.dataset.edge_features())
      options.edge_shape.assign(edges->row_shape().begin(), edges->row_shape().end());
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
    if (chain.plan().edge_reading().access == detail::RowAccess::scanned)
      ways.insert("scans edges");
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
  sb::Transform transform_;
  sb::ModelSpec spec_;
  sb::Weights weights_;
  std::vector<float> whole_;
};

using Ways = std::set<std::string>;
constexpr std::size_t ample_memory = sb::MiB(256);
constexpr std::size_t little_memory = sb::MiB(10);

/// Options under which ProcessReads sees every read.
sb::InferOptions with_counted_reads() { return {.storage = {.reader = sb::ReadMethod::pread}}; }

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

TEST_CASE("GIN streams with its first weights before or after the sum", "[infer]") {
  const StreamData data(2000, {90}, true, true);
  Streamed narrowing(data, {.hidden = 8, .arch = sb::Arch::gin});
  narrowing.check(test::first_nodes(2000), {.memory = ample_memory, .threads = 1});
  CHECK(narrowing.ways.contains("projects"));

  const StreamData images(300, {3, 4, 5}, false, false);
  Streamed widening(images, {.hidden = 8, .layers = 3, .arch = sb::Arch::gin});
  widening.check(test::Random(8).ids(100, 300), {.memory = ample_memory, .threads = 1});
  CHECK(!widening.ways.contains("gathers"));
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

TEST_CASE("Edge features that are larger than the budget are read in their file's order",
          "[infer]") {
  const auto reduce = GENERATE(sb::Reduce::mean, sb::Reduce::sum, sb::Reduce::max);
  StreamData data(16'000, {40}, false, reduce != sb::Reduce::mean);
  data.add_edge_features({40}, false);
  Streamed model(data, {.hidden = 16, .reduce = reduce});
  const std::vector<sb::NodeId> all = test::first_nodes(16'000);
  model.check(test::Random(8).ids(3000, 16'000), {.memory = ample_memory, .threads = 1});
  CHECK(model.ways == (reduce == sb::Reduce::max ? Ways() : Ways{"projects"}));

  const std::vector<float> alone =
      model.check(all, {.memory = sb::MiB(12), .threads = 1}, with_counted_reads());
  CHECK((model.ways.contains("scans edges") && !model.ways.contains("gathers")));
  const auto edges = sb::AnyFeatureStore::open(data.folder / "edges.npy");
  REQUIRE(edges.memory().mapped > sb::MiB(12));
  CHECK(model.reads.bytes > edges.memory().mapped);
  CHECK(model.reads.bytes < 8 * edges.memory().mapped);
  CHECK(model.reads.calls < edges.size() / 10);
  CHECK(model.check(all, {.memory = sb::MiB(12), .threads = 3}) == alone);
}

TEST_CASE("Features of nodes and edges stream as bf16, and as int8 with scales", "[infer]") {
  StreamData data(8000, {1}, false, true);
  if (GENERATE(false, true)) {
    data.store_as<sb::bf16>(80);
  } else {
    data.store_as<std::int8_t>(80);
  }
  Streamed model(data, {.hidden = 4, .reduce = GENERATE(sb::Reduce::mean, sb::Reduce::max)});
  const std::vector<sb::NodeId> nodes = test::Random(8).ids(500, 8000);
  model.check(nodes, {.memory = ample_memory, .threads = 1});
  CHECK(!model.ways.contains("scans edges"));
  model.check(nodes, {.memory = little_memory, .threads = 1});
  CHECK((model.ways.contains("scans edges") && !model.ways.contains("gathers")));
}

TEST_CASE("A model in bf16 streams edge features", "[infer]") {
  StreamData data(400, {6}, false, false);
  data.add_edge_features({5}, false);
  const auto spec =
      sb::ModelSpec::stack({.shape = {6}, .hidden = 8, .classes = 3, .edge_shape = {5}});
  const auto outputs = [&](auto& ctx) {
    const sb::Network model(ctx, spec);
    const std::vector<sb::NodeId> all = test::first_nodes(400);
    const sb::AnyFeatureStore found = sb::infer(model, data.dataset, all, data.folder / "out.npy");
    return found.gather<float>(all);
  };
  StreamContext exact({.memory = ample_memory, .threads = 1});
  sb::Context<sb::Cpu, sb::bf16> rounded({.memory = ample_memory, .threads = 1});
  const double error = test::relative_error(outputs(rounded), outputs(exact));
  CHECK((error > 0 && error < 3e-2));
}

TEST_CASE("A hub's edge features are read in few passes, and their mean stays exact", "[infer]") {
  constexpr std::size_t edges = 600'000;
  constexpr std::size_t width = 4;
  const test::TempDir folder;
  sb::save_npy(folder / "edges.npy", std::vector(edges * width, 0.7F), {edges, width});
  std::vector<sb::NodeId> places(edges);
  for (std::size_t i = 0; i < edges; ++i) places[i] = static_cast<sb::NodeId>(i * 7919 % edges);
  const auto file = sb::AnyFeatureStore::open(folder / "edges.npy");
  const sb::AnyFeatureStore shuffled = file.decoded({.positions = std::move(places)});
  const std::vector<sb::NodeId> ends(edges, 0);
  const sb::Graph graph = sb::Graph::from_edges(ends, ends, {.num_nodes = 1});

  namespace detail = sb::detail;
  StreamContext ctx({.memory = ample_memory, .threads = 1});
  const detail::Reach reach(ctx.budget(), graph, 1, test::first_nodes(1), 0);
  const detail::NodeRows rows{sb::FileReader(ctx.budget(), file, {sb::ReadMethod::pread})};
  const detail::EdgeRule rule{.reduce = sb::Reduce::mean};
  detail::NeighborBlock block(ctx.budget(), executor_of(ctx.backend()),
                              {graph, rows, rule, nullptr, &shuffled, 1, edges - 1000, 8192});
  block.take(detail::NodeRun(reach, 0), 0);
  const ProcessReads start = ProcessReads::now();
  block.combine([](double) {});
  CHECK(ProcessReads::now().since(start).bytes < 3 * file.memory().mapped);
  CHECK(std::abs(block.result(0)[0] - 0.7F) < 1e-4F);
}

TEST_CASE("No memory is set aside for edge features that no layer streams", "[infer]") {
  namespace detail = sb::detail;
  const sb::Graph graph = graph_with_a_hub(100, false);
  sb::Budget budget(ample_memory);
  const detail::Reach reach(budget, graph, 100, test::first_nodes(100), 1);
  const sb::Layout row{1, 4};
  const std::vector<detail::StageFacts> stages = {
      {.can_stream = true, .input = row, .output = row, .edge = row, .bytes_per_row = 256}};
  const auto set_aside = [&](const detail::PassPlan::Room& room) {
    return detail::PassPlan({stages, graph, reach, {.edge_bytes = 8000}, 4, room, false})
        .edge_reading()
        .bytes;
  };
  CHECK(set_aside({.host = ample_memory}) > 8000);
  CHECK(set_aside({.host = ample_memory, .device = sb::GiB(1)}) == 0);
}

TEST_CASE("Every option of a SAGE layer streams with edge features", "[infer]") {
  StreamData data(400, {6, 4, 5}, GENERATE(false, true), true);
  data.add_edge_features(GENERATE(sb::Extents{3}, sb::Extents{2, 4, 5}), true);
  for (const sb::StackOptions& options :
       {sb::StackOptions{.hidden = 2, .layers = 3}, sb::StackOptions{.hidden = 4, .kernel = 3},
        sb::StackOptions{.hidden = 4, .reduce = sb::Reduce::max, .residual = true},
        sb::StackOptions{.hidden = 1, .normalize = true, .residual = true}}) {
    Streamed model(data, options);
    model.check(test::first_nodes(400), {.memory = ample_memory, .threads = 1});
    CHECK(!model.ways.contains("gathers"));
  }
}

TEST_CASE("A maximum after the weights streams", "[infer]") {
  const bool is_plain = GENERATE(true, false);
  const sb::StackOptions options{.hidden = 100,
                                 .reduce = sb::Reduce::max,
                                 .max_after_weights = true,
                                 .normalize = !is_plain,
                                 .residual = !is_plain};
  const StreamData data(20'000, {60}, !is_plain, !is_plain);
  Streamed model(data, options);
  model.check(test::Random(8).ids(300, 20'000), {.memory = ample_memory, .threads = 1});
  CHECK(model.ways == Ways{"projects"});
  const std::vector<sb::NodeId> all = test::first_nodes(20'000);
  const std::vector<float> alone =
      model.check(all, {.memory = little_memory, .threads = 1}, with_counted_reads());
  CHECK((model.ways.contains("scans") && !model.ways.contains("gathers")));
  const std::size_t table = all.size() * options.hidden * sizeof(float);
  CHECK(model.reads.bytes > table);
  CHECK(model.reads.bytes < 10 * table);
  CHECK(model.check(all, {.memory = little_memory, .threads = 3}) == alone);

  const StreamData images(300, {3, 4, 5}, false, true);
  sb::StackOptions spatial = options;
  spatial.hidden = 4;
  spatial.kernel = 3;
  Streamed convolving(images, spatial);
  convolving.check(test::first_nodes(300), {.memory = ample_memory, .threads = 1});
  CHECK(convolving.ways == Ways{"projects"});
}

TEST_CASE("A first layer streams through a transform", "[infer]") {
  const auto reduce = GENERATE(sb::Reduce::mean, sb::Reduce::max);
  StreamData data(20'000, {200}, true, false);
  if (GENERATE(false, true)) data.reorder();
  std::atomic<std::size_t> rows = 0;
  const auto halve = [&](const sb::LoadedRow& row, std::span<float> out) {
    ++rows;
    for (std::size_t i = 0; i < out.size(); ++i)
      out[i] = row.values.data()[2 * i] + static_cast<float>(row.training ? 0 : row.node % 5);
  };
  Streamed model(data, {.hidden = 8, .reduce = reduce}, {halve, {100}});
  const std::vector<sb::NodeId> all = test::first_nodes(20'000);
  rows = 0;
  model.check(all, {.memory = ample_memory, .threads = 1});
  CHECK(rows == all.size() + 1);  // One row shows whether the transform standardises.

  rows = 0;
  const std::vector<float> alone =
      model.check(all, {.memory = little_memory, .threads = 1}, with_counted_reads());
  CHECK(!model.ways.contains("gathers"));
  CHECK(rows < (reduce == sb::Reduce::mean ? 2 : 4) * all.size());
  CHECK(model.reads.calls < all.size() / 4);
  CHECK(model.check(all, {.memory = little_memory, .threads = 3}) == alone);
}

TEST_CASE("A transform gets one key for a node, whether inference streams or gathers", "[infer]") {
  const StreamData data(300, {4}, false, false);
  const auto noise = [](const sb::LoadedRow& row, std::span<float> out) {
    for (std::size_t i = 0; i < out.size(); ++i) out[i] = row.key.uniform(i);
  };
  const auto outputs = [&](auto& ctx) {
    const sb::Network model(ctx, sb::ModelSpec::stack({.shape = {4}, .classes = 4, .layers = 1}));
    return sb::infer(model, data.dataset, test::first_nodes(300),
                     {.batch_size = 64, .transform = {noise}})
        .values;
  };
  sb::Context<sb::Reference> gathering({.memory = ample_memory});
  StreamContext streaming({.memory = ample_memory, .threads = 1});
  CHECK(test::relative_error(outputs(streaming), outputs(gathering)) < 1e-4);
}

TEST_CASE("Inference can be stopped before it has loaded a layer's rows", "[infer]") {
  const StreamData data(3000, {4}, false, false);
  std::size_t rows = 0;
  const auto count = [&](const sb::LoadedRow&, std::span<float> out) {
    ++rows;
    std::ranges::fill(out, 1.0F);
  };
  StreamContext ctx({.memory = ample_memory, .threads = 1});
  const sb::GraphSage model(ctx, {.in = 4, .classes = 8, .layers = 1});
  CHECK_FAILS(
      sb::detail::run_layerwise(
          model, data.dataset, test::first_nodes(3000), {.transform = {count}},
          [](std::size_t, const sb::Layout&, auto) {}, [](double) { sb::detail::fail("stopped"); }),
      "stopped");
  CHECK(rows < 3000);
}

TEST_CASE("Rows that a transform has standardised are not scaled again", "[infer]") {
  const StreamData data(3000, {12}, true, false);
  const auto standardize =
      sb::Standardization::of(data.dataset.source(), test::first_nodes(100)).transform();
  Streamed model(data, {.hidden = GENERATE(2U, 32U)}, standardize);
  model.check(test::first_nodes(3000), {.memory = ample_memory, .threads = 1});
  CHECK(!model.ways.contains("gathers"));
}

TEST_CASE("A live or ragged store streams, with no system call for a row", "[infer]") {
  StreamData data(20'000, {150}, false, false);
  if (GENERATE(false, true)) {
    data.make_live();
  } else {
    data.make_ragged();
  }
  Streamed model(data, {.hidden = 8, .reduce = GENERATE(sb::Reduce::mean, sb::Reduce::max)});
  const std::vector<sb::NodeId> all = test::first_nodes(20'000);
  const std::size_t bytes = data.dataset.source().memory().mapped;
  model.check(test::Random(8).ids(3000, 20'000), {.memory = ample_memory, .threads = 1});
  CHECK(model.reads.bytes < bytes / 10);  // They come from the map.
  const std::vector<float> alone = model.check(all, {.memory = little_memory, .threads = 1});
  CHECK(!model.ways.contains("gathers"));
  CHECK((model.reads.bytes > bytes * 9 / 10 && model.reads.bytes < 8 * bytes));
  CHECK(model.reads.calls < all.size() / 5);
  CHECK(model.check(all, {.memory = little_memory, .threads = 3}) == alone);
}

TEST_CASE("Layers that need each edge gather, from memory or from a file", "[infer]") {
  StreamData data(3000, {12}, false, false);
  data.add_edge_features({2}, false);
  Streamed model(data, {.hidden = 64, .reduce = sb::Reduce::max, .max_after_weights = true});
  const std::vector<sb::NodeId> nodes = test::Random(8).ids(300, 3000);
  model.check(nodes, {.memory = ample_memory, .threads = 1});
  CHECK(model.ways == Ways{"gathers"});
  model.check(test::first_nodes(3000), {.memory = sb::MiB(14), .threads = 1});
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
  const ProcessReads start = ProcessReads::now();
  const sb::Degrees degrees = sb::Degrees::of(on_disk);
  CHECK(ProcessReads::now().since(start).calls < nodes / 10);
  CHECK(std::ranges::equal(degrees.by_node(), sb::Degrees::of(graph).by_node(), {},
                           &sb::Degree::weight, &sb::Degree::weight));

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

TEST_CASE("fit keeps an evaluation's tables for the next, and frees them when it ends", "[infer]") {
  constexpr std::size_t nodes = 36'000;  // The first layer's table takes over 16 MiB.
  const std::vector<sb::NodeId> all = test::first_nodes(nodes);
  const auto dataset = sb::Dataset::from(
      sb::Graph::from_edges(all, test::Random(2).ids(nodes, nodes), {.num_nodes = nodes}),
      sb::MemoryStore(test::Random(1).reals(nodes), {1}),
      {.labels = std::vector<sb::Label>(nodes, 1)},
      {.train = {0}, .val = {all.begin() + 1, all.end()}});
  StreamContext ctx({.memory = ample_memory, .threads = 1});
  const sb::GraphSage model(ctx, {.in = 1, .hidden = 144, .classes = 2, .reduce = sb::Reduce::max});
  const auto has_idle_table = [&] {
    const std::size_t bytes = nodes * 144 * sizeof(float);
    const std::shared_ptr<void> table = sb::detail::IdleMemory::take(ctx.budget(), bytes);
    if (table) sb::detail::IdleMemory::put(ctx.budget(), table, bytes);
    return table != nullptr;
  };
  std::vector<std::size_t> peaks;
  sb::FitOptions options{.fanouts = {1, 1}, .epochs = 2, .keep_best = false};
  std::optional<sb::Evaluation> last;
  options.on_epoch = [&](const sb::EpochReport& report) {
    CHECK(has_idle_table());
    peaks.push_back(ctx.budget().peak());
    last = report.val;
  };
  sb::fit(model, dataset, options);
  CHECK(!has_idle_table());
  CHECK(peaks.at(1) < peaks.at(0) + sb::MiB(8));  // There was never a second table.
  CHECK(last.value_or(sb::Evaluation()).loss == sb::evaluate(model, dataset, dataset.val()).loss);
}

TEST_CASE("A table that is kept grows and shrinks for its next use", "[infer]") {
  sb::Budget budget(ample_memory);
  const sb::detail::IdleMemory keeper(budget);
  sb::detail::TablePages(budget, sb::MiB(20)).bytes().front() = std::byte{7};
  for (const std::size_t bytes : {sb::MiB(30) + 1, sb::MiB(17)}) {
    const sb::detail::TablePages table(budget, bytes);
    REQUIRE(table.bytes().size() == bytes);
    CHECK(table.bytes().front() == std::byte{7});  // Fresh pages would hold zeros.
    CHECK(table.bytes().back() == std::byte{0});
    CHECK(budget.used() == bytes);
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
