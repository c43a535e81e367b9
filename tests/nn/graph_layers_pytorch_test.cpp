// Against TGraphX, PyG and PyTorch; tests/fixtures/make_layer_fixtures.py wrote down their results.

#include <nlohmann/json.hpp>
#include <numeric>
#include <tuple>

#include "graph_layers.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"

namespace {

/// One recorded run of a layer, and the graph that it ran on.
class PeerCase {
  using Json = nlohmann::json;
  using Ctx = sb::Context<sb::Cpu>;
  using Values = std::vector<float>;

 public:
  static const Json& file() {
    static const Json all =
        Json::parse(test::read_file(test::fs::path(test::fixtures_folder) / "graph_layers.json"));
    return all;
  }

  explicit PeerCase(const Json& given)
      : offsets(file().at("offsets").get<std::vector<sb::EdgeId>>()),
        sources(file().at("sources").get<std::vector<sb::NodeId>>()),
        weights(given.value("weighted", false) ? file().at("weights").get<Values>() : Values()),
        given_(given),
        nodes_(offsets.size() - 1) {
    std::iota(nodes_.begin(), nodes_.end(), 0);
  }

  sb::Extents shape(const char* input) const { return given_.at("inputs").at(input).at("shape"); }

  /// The edges into the rows that were recorded.
  sb::Block block() const {
    const std::size_t rows = given_.at("rows");
    const std::span<const float> factors(weights.data(), weights.empty() ? 0 : offsets[rows]);
    return {nodes_.size(),
            {std::span(offsets).first(rows + 1), std::span(sources).first(offsets[rows]), factors},
            {.nodes = nodes_}};
  }

  /// First with stored rows, as a first layer gets them, and then with tensors that get gradients.
  template <class Layer>
  void check(Ctx& ctx, const Layer& layer) const {
    INFO(given_.at("options").dump());
    load(layer.named_parameters());
    const bool has_f = given_.at("inputs").contains("f");
    const test::LentRows x = stored("x", nodes_.size());
    const test::LentRows f = stored(has_f ? "f" : "x", has_f ? block().num_edges() : 0);
    const sb::Block edges = block().with({.nodes = nodes_, .edge_features = f.rows()});
    for (const bool variables : {false, true}) {
      ctx.clear_gradients();
      sb::Tape tape(ctx);
      const auto input = [&](const test::LentRows& from) {
        const auto rows = tape.input(from.rows());
        return variables ? tape.variable(rows.layout(), rows.to_vector()) : rows;
      };
      const auto nodes = input(x);
      const auto features = input(f);
      const auto y = [&] {
        if constexpr (requires { layer(nodes, features, edges); }) {
          if (has_f && variables) return layer(nodes, features, edges);
        }
        return layer(nodes, edges);
      }();
      tape.backward(y, given_.at("dy").get<Values>());
      close("y", y.to_vector(), given_.at("y").get<Values>());
      for (const auto& entry : layer.named_parameters()) {
        close(entry.name, test::vector_of(entry.parameter.gradient().flat()),
              given_.at("parameters").at(entry.name).at("gradient").template get<Values>());
      }
      if (variables) check_gradient("x", nodes);
      if (variables && has_f) check_gradient("f", features);
    }
  }

  std::vector<sb::EdgeId> offsets;
  std::vector<sb::NodeId> sources;
  Values weights;

 private:
  static void close(const std::string& name, const Values& actual, const Values& expected) {
    INFO(name);
    CHECK(test::relative_error(actual, expected) < 1e-5);
  }

  void check_gradient(const char* name, const sb::Tensor<Ctx>& input) const {
    auto expected = given_.at("inputs").at(name).at("gradient").get<Values>();
    expected.resize(input.layout().size());  // Edges into rows that were not recorded.
    close(name, input.gradient(), expected);
  }

  void load(const sb::NamedParameters<Ctx>& parameters) const {
    REQUIRE(parameters.size() == given_.at("parameters").size());
    for (const auto& entry : parameters) {
      const Json& expected = given_.at("parameters").at(entry.name);
      CHECK(entry.shape == expected.at("shape").get<sb::Extents>());
      entry.parameter.assign(expected.at("values").get<Values>());
    }
  }

  test::LentRows stored(const char* name, std::size_t rows) const {
    return {sb::Layout::of(rows, shape(name)),
            given_.at("inputs").at(name).at("stored").get<Values>()};
  }

  const Json& given_;
  std::vector<sb::NodeId> nodes_;
};

}  // namespace

TEST_CASE("TensorSageLayer matches TGraphX and PyG and PyTorch's convolutions") {
  const std::map<std::string, sb::Reduce> reduces = {
      {"mean", sb::Reduce::mean}, {"sum", sb::Reduce::sum}, {"max", sb::Reduce::max}};
  REQUIRE(PeerCase::file().at("tensor_sage").size() == 10);
  for (const nlohmann::json& given : PeerCase::file().at("tensor_sage")) {
    const PeerCase peer(given);
    const nlohmann::json& options = given.at("options");
    const std::string edges = options.value("edges", "");
    sb::Context<sb::Cpu> ctx;
    const sb::TensorSageLayer layer(
        ctx, {.in = peer.shape("x").front(),
              .out = options.at("out"),
              .reduce = reduces.at(options.value("aggr", "mean")),
              .max_after_weights = options.value("max_after_weights", false),
              .normalize = options.value("normalize", false),
              .residual = options.value("residual", false),
              .bias = options.value("bias", true),
              .kernel = options.value("kernel", 1U),
              .axes = peer.shape("x").size() - 1,
              .edge_channels = edges.empty() ? 0 : peer.shape("f").front(),
              .edge_features =
                  edges == "spatial" ? sb::EdgeFeatures::spatial : sb::EdgeFeatures::vector});
    peer.check(ctx, layer);
  }
}

TEST_CASE("GcnLayer matches PyG's GCNConv on the whole graph and on a part of it") {
  REQUIRE(PeerCase::file().at("gcn").size() == 4);
  for (const nlohmann::json& given : PeerCase::file().at("gcn")) {
    const PeerCase peer(given);
    std::vector<sb::NodeId> destinations;
    for (sb::NodeId v = 0; v + 1 < peer.offsets.size(); ++v)
      destinations.resize(peer.offsets[v + 1], v);
    sb::Graph graph = sb::Graph::from_edges(peer.sources, destinations);
    if (!peer.weights.empty()) {
      // A graph lists each node's edges by source.
      std::vector<std::size_t> order(peer.sources.size());
      std::iota(order.begin(), order.end(), 0);
      std::sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
        return std::tuple(destinations[a], peer.sources[a], a) <
               std::tuple(destinations[b], peer.sources[b], b);
      });
      std::vector<float> weights(order.size());
      for (std::size_t e = 0; e < order.size(); ++e) weights[e] = peer.weights[order[e]];
      graph = graph.with_weights(weights);
    }
    sb::Context<sb::Cpu> ctx;
    sb::GcnLayerOptions options{.in = peer.shape("x").front(),
                                .out = given.at("options").at("out")};
    if (peer.block().num_destinations() == peer.block().num_sources()) {
      peer.check(ctx, sb::GcnLayer(ctx, options));
    }
    options.degrees = sb::Degrees::of(graph);
    peer.check(ctx, sb::GcnLayer(ctx, options));
  }
}

TEST_CASE("GatLayer matches PyG's GATConv") {
  REQUIRE(PeerCase::file().at("gat").size() == 4);
  for (const nlohmann::json& given : PeerCase::file().at("gat")) {
    const PeerCase peer(given);
    const nlohmann::json& options = given.at("options");
    sb::Context<sb::Cpu> ctx;
    peer.check(ctx, sb::GatLayer(ctx, {.in = peer.shape("x").front(),
                                       .out = options.at("out"),
                                       .heads = options.value("heads", 1U),
                                       .concat = options.value("concat", true),
                                       .slope = options.value("negative_slope", 0.2F),
                                       .self_loops = options.value("add_self_loops", true)}));
  }
}
