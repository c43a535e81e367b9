#pragma once

// Small datasets and saved models of every architecture for a Predictor, and its oracles.

#include <cstddef>
#include <cstring>
#include <numeric>
#include <sagebrush/graph/edge_rows.hpp>
#include <sagebrush/infer/new_node.hpp>
#include <sagebrush/io/npy.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/inference.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "support/estimates.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"

namespace test::serving {

using Ctx = sb::Context<sb::Cpu>;
using Floats = std::vector<float>;
using Ids = std::vector<sb::NodeId>;

inline constexpr std::size_t edge_width = 2;

struct Case {
  sb::StackOptions model{};
  sb::Extents shape = {5};
  bool weighted = false;
  bool edge_features = false;
  bool scaled = false;
  std::size_t nodes = 60;
};

inline Case case_number(int number) {
  switch (number) {
    case 0: return {.model = {.layers = 3}, .scaled = true};
    case 1: return {.model = {.reduce = sb::Reduce::max, .normalize = true, .residual = true}};
    case 2: return {.weighted = true, .edge_features = true, .scaled = true};
    case 3: return {.model = {.layers = 3, .arch = sb::Arch::gcn}};
    case 4: return {.model = {.arch = sb::Arch::gcn, .embedding = 3}, .weighted = true};
    case 5: return {.model = {.arch = sb::Arch::gat, .heads = 2}, .scaled = true};
    case 6: return {.model = {.arch = sb::Arch::gatv2, .heads = 2}, .weighted = true};
    case 7: return {.model = {.features = false, .embedding = 4}};
    case 8: return {.model = {.kernel = 3}, .shape = {2, 4, 4}, .scaled = true};
    case 9: return {.model = {.arch = sb::Arch::gin}, .weighted = true, .scaled = true};
    default: return {.model = {.checkpointing = true, .encoder = {3}}, .shape = {2, 6}};
  }
}

/// A dataset as plain lists, to which a test can add a node. Some nodes have self-loops and
/// parallel edges, and the last has no edges.
struct Lists {
  explicit Lists(const Case& c, bool undirected = false) : shape(c.shape), nodes(c.nodes) {
    Random random(3);
    rows = random.reals(nodes * width());
    for (std::size_t e = 0; e < 4 * nodes; ++e) {
      const Ids ends = e < 3 ? Ids{2, e == 0 ? 2U : 5U} : random.ids(2, nodes - 1);
      const Floats weight(c.weighted ? 1 : 0, 1.5F + random.real());
      const Floats row = random.reals(c.edge_features ? edge_width : 0);
      add_edge(ends[0], ends[1], weight, row);
      if (undirected) add_edge(ends[1], ends[0], weight, row);
    }
  }

  std::size_t width() const { return sb::detail::element_count(shape); }

  void add_edge(sb::NodeId source, sb::NodeId destination, std::span<const float> weight,
                std::span<const float> row) {
    from.push_back(source);
    to.push_back(destination);
    weights.insert(weights.end(), weight.begin(), weight.end());
    edge_rows.insert(edge_rows.end(), row.begin(), row.end());
  }

  Lists with(const sb::NewNode& node, bool undirected) const {
    Lists more = *this;
    const auto id = static_cast<sb::NodeId>(more.nodes++);
    more.rows.insert(more.rows.end(), node.row.begin(), node.row.end());
    for (std::size_t k = 0; k < node.neighbors.size(); ++k) {
      const auto weight = weights.empty() ? node.edge_weights : node.edge_weights.subspan(k, 1);
      const auto row = edge_rows.empty() ? node.edge_features
                                         : node.edge_features.subspan(k * edge_width, edge_width);
      const bool is_loop = node.neighbors[k] == sb::NewNode::itself;
      more.add_edge(is_loop ? id : node.neighbors[k], id, weight, row);
      if (undirected && !is_loop) more.add_edge(id, node.neighbors[k], weight, row);
    }
    return more;
  }

  sb::Graph graph() const {
    sb::Graph plain = sb::Graph::from_edges(from, to, {.num_nodes = nodes});
    if (weights.empty()) return plain;
    Floats by_id;
    for (const sb::NodeId row : sb::edge_rows(plain, from, to)) by_id.push_back(weights[row]);
    return plain.with_weights(by_id);
  }

  sb::Dataset dataset(const TempDir& dir) const {
    const sb::Graph edges = graph();
    sb::DatasetExtras extras;
    if (!edge_rows.empty()) {
      const auto path = dir / ("edges" + std::to_string(nodes) + ".npy").c_str();
      if (!exists(path)) sb::save_npy(path, edge_rows, {from.size(), edge_width});
      extras.edge_features =
          sb::AnyFeatureStore::open(path).decoded({.positions = sb::edge_rows(edges, from, to)});
    }
    return sb::Dataset::from(edges, sb::MemoryStore(rows, shape), {}, {}, extras);
  }

  sb::Extents shape;
  std::size_t nodes;
  Floats rows;
  Ids from;
  Ids to;
  Floats weights;
  Floats edge_rows;
};

/// A new node with a repeated neighbour, a neighbour that has a self-loop, and a loop of its own.
struct Arrival {
  explicit Arrival(const Case& c) {
    Random random(8);
    row = random.reals(sb::detail::element_count(c.shape));
    for (std::size_t k = 0; c.weighted && k < neighbors.size(); ++k)
      weights.push_back(1.5F + random.real());
    edge_rows = random.reals(c.edge_features ? neighbors.size() * edge_width : 0);
  }

  sb::NewNode node() const { return {row, neighbors, weights, edge_rows}; }

  Ids neighbors = {40, 2, sb::NewNode::itself, 17, 40, 59};
  Floats row;
  Floats weights;
  Floats edge_rows;
};

inline sb::detail::ChannelScaling some_scaling(std::size_t channels) {
  Floats mean(channels);
  Floats deviation(channels);
  std::iota(mean.begin(), mean.end(), -0.5F);
  std::iota(deviation.begin(), deviation.end(), 0.75F);
  return {mean, deviation};
}

/// A model with random weights, and the record that training would have left.
inline sb::SavedModel saved_model(const Case& c, const sb::Dataset& dataset, const TempDir& dir) {
  sb::StackOptions options = c.model;
  if (options.hidden == sb::StackOptions().hidden) options.hidden = 8;
  options.classes = 3;
  Ctx ctx({.seed = 4, .threads = 1});
  const sb::Network model(ctx, sb::spec_for(dataset, options));
  Random random(6);
  for (float& value : ctx.parameters()) value += 0.1F * random.real();
  sb::detail::DataRecord& record = ctx.data_record();
  record.schema = dataset.schema();
  record.note_training(ctx.parameters().size());
  if (c.scaled) {
    record.inputs = some_scaling(c.shape.front());
    record.targets = some_scaling(3);
    if (c.edge_features) record.edges = some_scaling(edge_width);
    if (c.weighted) record.edge_weights = {{0}, {2}};
  }
  sb::save_model(dir / "model.safetensors", model);
  return sb::SavedModel::open(dir / "model.safetensors");
}

inline Floats embedding_of(const sb::SavedModel& saved) {
  const sb::StreamedArray& array = saved.weights.streamed.at(sb::detail::streamed_names::embedding);
  Floats rows(array.bytes() / sizeof(float));
  array.read(0, std::as_writable_bytes(std::span(rows)));
  return rows;
}

/// The same model for one more node, whose embedding is `row`.
inline sb::SavedModel with_embedding_row(sb::SavedModel saved, const Floats& row) {
  Floats rows = embedding_of(saved);
  rows.insert(rows.end(), row.begin(), row.end());
  sb::ModelSpec spec = saved.spec();
  spec.inputs.back().rows += 1;
  saved.weights.streamed = {{sb::detail::streamed_names::embedding,
                             {"the rows",
                              sb::DType::float32,
                              {spec.inputs.back().rows, row.size()},
                              [rows](std::size_t offset, std::span<std::byte> out) {
                                std::memcpy(out.data(), &rows[offset / sizeof(float)], out.size());
                              }}}};
  saved.info.spec = spec;
  return saved;
}

/// The outputs for `nodes`, from one pass over the whole graph with no sampler.
inline Floats whole_graph(const sb::SavedModel& saved, const sb::Dataset& dataset,
                          const Ids& nodes) {
  Ctx ctx({.threads = 1});
  const sb::Network model = saved.rebuild(ctx);
  model.attach(dataset);
  const auto rows_of = [](const sb::AnySource& source, sb::RowLease& lease) {
    source.lend(first_nodes(source.size()), lease);
    return sb::StoredRows{lease.addresses().data(), source.dtype(),
                          sb::Layout::of(source.size(), source.row_shape())};
  };
  const Ids all = first_nodes(dataset.num_nodes());
  sb::RowLease node_lease;
  sb::RowLease edge_lease;
  sb::BlockDetails details{.nodes = all};
  if (const auto& edges = dataset.edge_features())
    details.edge_features = rows_of(*edges, edge_lease);
  const std::vector blocks(model.depth(), dataset.graph().block().with(details));
  sb::Tape tape(ctx, sb::Mode::evaluate);
  const sb::Batch batch{.nodes = all, .features = rows_of(dataset.source(), node_lease)};
  const Floats outputs = model(tape.input(batch), blocks).to_floats();
  Floats picked;
  for (const std::size_t node : nodes)
    picked.insert(picked.end(), &outputs[node * 3], &outputs[node * 3] + 3);
  return picked;
}

inline Floats inferred(const sb::SavedModel& saved, const sb::Dataset& dataset, const Ids& nodes,
                       const TempDir& dir) {
  Ctx ctx({.threads = 1});
  return sb::infer(saved.rebuild(ctx), dataset, nodes, dir / "out.npy")
      .gather<float>(first_nodes(nodes.size()));
}

/// A dataset and a saved model for it.
struct Setup {
  explicit Setup(Case given, bool undirected = false)
      : c(std::move(given)),
        lists(c, undirected),
        dataset(lists.dataset(dir)),
        saved(saved_model(c, dataset, dir)) {}

  TempDir dir;
  Case c;
  Lists lists;
  sb::Dataset dataset;
  sb::SavedModel saved;
};

}  // namespace test::serving
