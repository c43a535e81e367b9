#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/core/detail/typed_batch.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/model/detail/embedding_input.hpp"
#include "sagebrush/model/detail/embedding_lookup.hpp"
#include "sagebrush/model/detail/layer_options.hpp"
#include "sagebrush/model/detail/typed_spec.hpp"
#include "sagebrush/nn/channels.hpp"
#include "sagebrush/nn/detail/typed_affine.hpp"
#include "sagebrush/nn/encoder.hpp"
#include "sagebrush/nn/message_passing.hpp"

namespace sagebrush::detail {

/// Throws unless the dataset has the model's node types and relations, and the rows that it reads.
inline void check_types(const TypedSpec& model, const Dataset& dataset) {
  if (!dataset.has_types()) {
    fail(dataset.name(), ": it has no node types with their own features, but the model has, such ",
         "as '", model.types.front().name, "'; give it a dataset like its own");
  }
  model.check_data(*dataset.graph().types(), dataset.schema(), dataset.name());
}

/// The inputs and the graph layers of a Network with node types.
///
/// A sage layer is PyG's `to_hetero` of a SAGEConv: each relation has its own `lin_l` and `lin_r`.
/// An rgcn layer is RGCNConv: each relation has a weight, and all types share the root and the
/// bias. Where its input types differ in width, each has a root of its own.
template <class Ctx>
class TypedLayers {
 public:
  /// The reduced neighbours of one relation.
  struct Message {
    TypeId relation;
    Tensor<Ctx> rows;
  };

  TypedLayers(Ctx& ctx, const ModelSpec& description)
      : spec(description, "Network"), layers(description.layers) {
    if (spec.embedding_width != 0) {
      embedding = std::make_shared<EmbeddingInput>(ctx.budget(), ctx.key(), spec.embedding_rows,
                                                   spec.embedding_width, true);
    }
    std::vector<std::size_t> widths;
    for (const TypedSpec::Type& type : spec.types) {
      std::optional<Encoder<Ctx>>& encoder = encoders_.emplace_back();
      std::size_t width = type.features.shape.empty() ? 0 : type.features.shape.front();
      if (!type.features.encoder.channels.empty()) {
        width = encoder.emplace(ctx, encoder_options(type.features)).out();
        append_parameters(parameters, text("encoder.", type.name, "."),
                          encoder->named_parameters());
      }
      widths.push_back(width + type.embedding.width);
    }
    input_widths = widths;
    for (const LayerSpec& layer : layers) {
      add_layer(ctx, layer, widths);
      widths.assign(widths.size(), layer.out);
    }
  }

  /// The last layer's output for a batch's seeds.
  Tensor<Ctx> operator()(Tape<Ctx>& tape, const TypedBatch& batch) const {
    const TypedSpec::Places places = spec.places_of(*batch.types, "Network: the batch");
    Outputs rows(batch.nodes.size());
    for (std::size_t t = 0; t < rows.size(); ++t) {
      if (batch.nodes[t].empty()) continue;
      rows[t] =
          input(tape, places.types[t], batch.features[t], batch.nodes[t], batch.types->first(t));
    }
    for (std::size_t i = 0; i < layers.size(); ++i) rows = apply(tape, i, batch, places, rows);
    std::vector<Tensor<Ctx>> parts;
    for (const auto& own : rows) {
      if (own) parts.push_back(*own);
    }
    // A rank may have none of a batch's seeds, and must still run a backward pass.
    if (parts.empty())
      return tape.variable({0, layers.back().out}, std::span<const typename Ctx::Scalar>());
    if (parts.size() == 1) return parts.front();
    return aggregate_across(stack_rows<Ctx>(parts), batch.seed_order, Reduce::sum);
  }

  /// Whether the first layer reads the type's stored rows, with only their scaling.
  bool reads_in_place(TypeId type) const {
    return !encoders_[type] && spec.types[type].embedding.width == 0;
  }

  /// Whether the first layer sees neighbours that have a row in `rows` only through the means or
  /// sums of those rows.
  bool sums_its_input(const TypedRows& rows) const {
    const TypedSpec::Places places = spec.places_of(rows.types(), "Network: the dataset");
    for (std::size_t t = 0; t < places.types.size(); ++t) {
      if (!rows.sources()[t].is_blank() && !reads_in_place(places.types[t])) return false;
    }
    return layers.front().reduce != Reduce::max;
  }

  ChannelScaling scaling(Ctx& ctx, TypeId type) const {
    return scaling_of_type(ctx.data_record(), spec.types[type].name);
  }

  /// `rows`, marked so that the kernels that read them also scale them.
  static StoredRows scaled(Tape<Ctx>& tape, StoredRows rows, const ChannelScaling& scaling) {
    if (scaling.empty() || rows.standardized) return rows;
    scaling.check_size(rows.layout.channels);
    std::vector<float> centers(scaling.size());
    std::vector<float> scales(scaling.size());
    for (std::size_t c = 0; c < scaling.size(); ++c) {
      std::tie(centers[c], scales[c]) =
          scaling.in_stored_units(c, rows.scales != nullptr ? rows.scales[c] : 1);
    }
    rows.centers = tape.keep(std::span<const float>(centers)).data();
    rows.scales = tape.keep(std::span<const float>(scales)).data();
    return rows;
  }

  /// The first layer's input for some nodes of one type, whose first node in the graph is `first`.
  Tensor<Ctx> input(Tape<Ctx>& tape, TypeId type, const StoredRows& stored,
                    std::span<const NodeId> nodes, NodeId first) const {
    const TypedSpec::Type& own = spec.types[type];
    if (own.features.shape.empty()) return embedded(tape, own, nodes, first);
    if (stored.layout != Layout::of(nodes.size(), own.features.shape)) {
      fail("Network: the type '", own.name, "' has ", layout_text(stored.layout),
           ", but the model takes rows of shape ", shape_text(own.features.shape));
    }
    Tensor<Ctx> x = tape.input(scaled(tape, stored, scaling(tape.context(), type)));
    if (const auto& encoder = encoders_[type]) x = (*encoder)(x);
    return own.embedding.width == 0 ? x : concat(x, embedded(tape, own, nodes, first));
  }

  /// One layer's output for some nodes of one type. A relation that has no message counts as zeros.
  Tensor<Ctx> combine(std::size_t layer, TypeId type, const Tensor<Ctx>& own,
                      std::span<const Message> messages, const kernel::Dropout& mask = {}) const {
    const Weights& weights = weights_[layer];
    std::vector<WeightedInput<Ctx>> terms;
    terms.reserve(messages.size());
    for (const auto& [relation, rows] : messages)
      terms.push_back({with_weight_scaling(rows), weights.relations[relation]});
    return typed_affine<Ctx>(own, weights.roots[type], weights.biases[type], terms,
                             layers[layer].relu, mask);
  }

  TypedSpec spec;
  std::vector<LayerSpec> layers;
  std::vector<std::size_t> input_widths;      ///< What the first layer takes of each type.
  std::shared_ptr<EmbeddingInput> embedding;  ///< Null if no type has one.
  NamedParameters<Ctx> parameters;

 private:
  using Parameters = std::vector<Parameter<Ctx>>;
  using Outputs = std::vector<std::optional<Tensor<Ctx>>>;  // By type. Empty where it has no rows.

  struct Weights {
    Parameters relations;
    std::vector<Parameters> roots;  // For each type, those that add up to its own.
    std::vector<Parameters> biases;
  };

  void add_layer(Ctx& ctx, const LayerSpec& layer, std::span<const std::size_t> widths) {
    const std::string prefix = text("layers.", weights_.size(), ".");
    Weights& w = weights_.emplace_back();
    w.roots.resize(widths.size());
    w.biases.resize(widths.size());
    const auto matrix = [&](const std::string& name, std::size_t in) {
      parameters.push_back({prefix + name, Parameter<Ctx>(ctx, layer.out, in), {layer.out, in}});
      return parameters.back().parameter;
    };
    const auto bias = [&](const std::string& name) {
      parameters.push_back(
          {prefix + name, Parameter<Ctx>(ctx, 1, layer.out, Init::zeros), {layer.out}});
      return parameters.back().parameter;
    };
    const bool is_sage = layer.arch == Arch::sage;
    std::vector<std::size_t> joined(widths.begin(), widths.end());
    for (const Relation& relation : spec.relations) {
      const std::string name = text(spec.types[relation.from].name, ":", relation.name, ":",
                                    spec.types[relation.to].name);
      w.relations.push_back(
          matrix(name + (is_sage ? ".lin_l.weight" : ".weight"), widths[relation.from]));
      joined[relation.to] += widths[relation.from];
      if (!is_sage) continue;
      w.biases[relation.to].push_back(bias(name + ".lin_l.bias"));
      w.roots[relation.to].push_back(matrix(name + ".lin_r.weight", widths[relation.to]));
    }
    if (!is_sage) {
      w.biases.assign(widths.size(), Parameters{bias("bias")});
      if (std::ranges::min(widths) == std::ranges::max(widths))
        w.roots.assign(widths.size(), Parameters{matrix("root", widths.front())});
    }
    for (std::size_t type = 0; type < widths.size(); ++type) {
      const std::string& name = spec.types[type].name;
      if (w.roots[type].empty()) w.roots[type].push_back(matrix(name + ".root", widths[type]));
      if (w.biases[type].empty()) w.biases[type].push_back(bias(name + ".bias"));
      ctx.expect_product(layer.out, joined[type]);
    }
  }

  Outputs apply(Tape<Ctx>& tape, std::size_t layer, const TypedBatch& batch,
                const TypedSpec::Places& places, const Outputs& x) const {
    const LayerSpec& own = layers[layer];
    const TypedBlock& block = batch.blocks[layer];
    const std::span<const Relation> relations = batch.types->relations();
    // One key serves all types, so a node's mask does not depend on which types its part has.
    kernel::Dropout mask;
    if (own.dropout != 0 && tape.training())
      mask = {own.dropout, tape.next_step_key(), {}, own.out};
    Outputs y(x.size());
    for (std::size_t t = 0; t < x.size(); ++t) {
      const auto& sources = x[t];
      if (!sources || block.destinations[t] == 0) continue;
      const Tensor<Ctx> self = leading_rows(*sources, block.destinations[t]);
      std::vector<Message> messages;
      for (std::size_t r = 0; r < relations.size(); ++r) {
        const auto& from = x[relations[r].from];
        if (relations[r].to != t || !from || block.edges[r].sources.empty()) continue;
        messages.push_back(
            {places.relations[r], aggregate_across(*from, block.edges[r], own.reduce)});
      }
      if (mask.rate != 0) mask.ids = batch.nodes[t].first(block.destinations[t]);
      y[t] = combine(layer, places.types[t], self, messages, mask);
    }
    return y;
  }

  Tensor<Ctx> embedded(Tape<Ctx>& tape, const TypedSpec::Type& type, std::span<const NodeId> nodes,
                       NodeId first) const {
    const std::span<NodeId> ids = tape.template allocate_on_host<NodeId>(nodes.size());
    for (std::size_t i = 0; i < ids.size(); ++i)
      ids[i] = static_cast<NodeId>(nodes[i] - first + type.first_embedding_row);
    return look_up(*embedding, tape.input(StoredRows{.layout = {ids.size(), 1}}).of_nodes(ids), {});
  }

  std::vector<std::optional<Encoder<Ctx>>> encoders_;
  std::vector<Weights> weights_;
};

/// Stands for one of a TypedLayers in a LayerStack, which can only run layers on one tensor.
template <class Ctx>
struct TypedLayerStandIn {
  Reduce reduce;

  [[noreturn]] static void refuse() {
    fail("Network: a model with node types cannot run one layer at a time on one tensor, as ",
         "pipeline stages and control variates need; run the whole model");
  }
  Tensor<Ctx> operator()(const Tensor<Ctx>&, const Block&, Activation) const { refuse(); }
  Reduce neighbor_reduce() const { return reduce; }
  static bool is_linear_per_position() { return false; }
  static NamedParameters<Ctx> named_parameters() { return {}; }
};

}  // namespace sagebrush::detail
