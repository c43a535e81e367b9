#pragma once

// The weights of a model with node types, under PyG's names. docs/types.md describes the modules.

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/model/detail/streamed_names.hpp"
#include "sagebrush/model/detail/typed_spec.hpp"
#include "sagebrush/train/saved_model.hpp"

namespace sagebrush::detail {

/// What `to_hetero` calls a relation's copy of a layer: "user__rates__movie".
inline std::string pyg_key(const std::string& relation) {
  const std::size_t first = relation.find(':');
  const std::size_t last = relation.rfind(':');
  std::string key =
      text(relation.substr(0, first), "__", relation.substr(first + 1, last - first - 1), "__",
           relation.substr(last + 1));
  std::ranges::replace_if(key, [](char c) { return c == ' ' || c == '-' || c == ':'; }, '_');
  return key;
}

/// Where each type's channels start in the input of an RGCNConv, and then its width. Types of one
/// width share the channels. Otherwise each has its own, as in a block-diagonal matrix.
inline std::vector<std::size_t> rgcn_columns(std::span<const std::size_t> widths) {
  const bool are_shared = std::ranges::min(widths) == std::ranges::max(widths);
  std::vector<std::size_t> starts = {0};
  for (const std::size_t width : widths) starts.push_back(are_shared ? 0 : starts.back() + width);
  if (are_shared) starts.back() = widths.front();
  return starts;
}

inline std::vector<std::size_t> widths_without_encoders(const TypedSpec& spec) {
  std::vector<std::size_t> widths;
  for (const TypedSpec::Type& type : spec.types) {
    const Extents& shape = type.features.shape;
    widths.push_back((shape.empty() ? 0 : shape.front()) + type.embedding.width);
  }
  return widths;
}

class TypedExport {
 public:
  /// Lists all that PyG's modules lack. Empty if there is nothing.
  static std::string missing(const ModelSpec& spec, bool edge_weights) {
    const TypedSpec typed(spec, "export");
    std::string list;
    const auto add = [&](bool present, const std::string& what) {
      if (present && list.find(what) == std::string::npos)
        list += (list.empty() ? "" : ", ") + what;
    };
    const LayerSpec& first = spec.layers.front();
    for (const TypedSpec::Type& type : typed.types) {
      add(!type.features.encoder.channels.empty(), "an encoder");
      add(first.arch == Arch::sage && type.relations_in.empty(),
          "a type that no relation leads to");
    }
    for (const LayerSpec& layer : spec.layers) {
      const bool is_last = &layer == &spec.layers.back();
      add(layer.arch != first.arch || layer.reduce != first.reduce || layer.relu == is_last ||
              (!is_last && layer.out != first.out),
          "layers that ModelSpec::stack() would not make");
    }
    add(spec.head.outputs != 0, "a linear head");
    add(edge_weights, "edge weights");
    return list;
  }

  /// Both must outlive it. `restores` is the expression that scales the outputs, if any does.
  TypedExport(const SavedModel& model, const ModelSpec& spec, Weights& out,
              const std::string& restores)
      : model_(model), spec_(spec), typed_(spec, model.path.native()), out_(out) {
    std::string others = add_inputs();
    if (!restores.empty()) others += text(", \"restore_targets\": ", restores);
    if (spec.layers.front().arch == Arch::rgcn) {
      module = text("ModuleDict({\"convs\": ", add_rgcn(), others, "}).eval()");
    } else if (others.empty()) {
      module = add_sage("");
    } else {
      module = text("ModuleDict({\"gnn\": ", add_sage("gnn."), others, "}).eval()");
    }
  }

  /// The model's schema, with the types and the relations in the order of the exported weights.
  Schema schema() const {
    Schema schema = model_.weights.schema.value_or(Schema{.task = model_.info.task});
    const std::vector<TypeSchema> known = std::exchange(schema.node_types, {});
    for (const TypedSpec::Type& type : typed_.types) {
      const auto found = std::ranges::find(known, type.name, &TypeSchema::name);
      const bool is_known = found != known.end() && found->shape == type.features.shape;
      schema.node_types.push_back(is_known ? *found : TypeSchema{type.name, type.features.shape});
    }
    schema.relations = spec_.relations;
    return schema;
  }

  std::string module;

 private:
  /// As a Python string.
  static std::string quoted(const std::string& name) {
    return nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }

  const FloatArray& tensor(std::size_t layer, const std::string& name, const Extents& shape) const {
    const auto found = model_.weights.find(text("layers.", layer, ".", name));
    if (found == model_.weights.end() || found->second.shape != shape)
      fail(model_.path, ": layer ", layer, " lacks its ", printable(name), "; save it again");
    return found->second;
  }

  std::vector<std::size_t> widths_into(std::size_t layer) const {
    if (layer == 0) return widths_without_encoders(typed_);
    std::vector<std::size_t> widths(typed_.types.size(), spec_.layers[layer - 1].out);
    return widths;
  }

  /// Returns the entries of the ModuleDict for the scaling and the embeddings.
  std::string add_inputs() {
    const DataRecord record = record_in(model_.weights, model_.path.native());
    std::string scalings;
    std::string embeddings;
    for (const TypedSpec::Type& type : typed_.types) {
      const ChannelScaling scaling = scaling_of_type(record, type.name);
      if (const std::size_t size = scaling.size(); size != 0 && !type.features.shape.empty()) {
        const std::string name = text("scale_inputs.", type.name);
        out_[name + ".running_mean"] = {{size}, scaling.mean()};
        out_[name + ".running_var"] = {{size}, std::vector<float>(size, 1)};
        out_[name + ".weight"] = {{size}, scaling.factors()};
        out_[name + ".bias"] = {{size}, std::vector<float>(size)};
        scalings += text(quoted(type.name), ": BatchNorm1d(", size, ", eps=1e-12), ");
      }
      if (type.embedding.width == 0) continue;
      add_embedding(type);
      embeddings += text(quoted(type.name), ": Embedding(", type.embedding.rows, ", ",
                         type.embedding.width, "), ");
    }
    const auto entry = [](const char* name, const std::string& items) {
      if (items.empty()) return items;
      return text(", \"", name, "\": ModuleDict({", items.substr(0, items.size() - 2), "})");
    };
    return entry("scale_inputs", scalings) + entry("embedding", embeddings);
  }

  void add_embedding(const TypedSpec::Type& type) {
    const auto all = model_.weights.streamed.find(streamed_names::embedding);
    if (all == model_.weights.streamed.end() ||
        all->second.shape != Extents{typed_.embedding_rows, typed_.embedding_width})
      fail(model_.path, ": it lacks the embedding that it describes; save it again");
    const std::size_t start = type.first_embedding_row * type.embedding.width * sizeof(float);
    out_.streamed[text("embedding.", type.name, ".weight")] = {
        all->second.source,
        DType::float32,
        {type.embedding.rows, type.embedding.width},
        [rows = all->second, start](std::size_t offset, std::span<std::byte> to) {
          rows.read(start + offset, to);
        }};
  }

  std::string aggregation() const {
    return text("aggr=\"", reduce_names.at(static_cast<std::size_t>(spec_.layers[0].reduce)), "\"");
  }

  std::string add_sage(const char* prefix) {
    std::string nodes;
    std::string edges;
    for (const TypedSpec::Type& type : typed_.types)
      nodes += (nodes.empty() ? "" : ", ") + quoted(type.name);
    for (std::size_t r = 0; r < typed_.relations.size(); ++r) {
      const Relation& relation = typed_.relations[r];
      edges += text(r == 0 ? "(" : ", (", quoted(typed_.types[relation.from].name), ", ",
                    quoted(relation.name), ", ", quoted(typed_.types[relation.to].name), ")");
      for (std::size_t i = 0; i < spec_.layers.size(); ++i) {
        const std::vector<std::size_t> in = widths_into(i);
        const std::size_t width = spec_.layers[i].out;
        const auto add = [&](const char* name, const Extents& shape) {
          const std::string key = text(prefix, "convs.", i, ".", pyg_key(spec_.relations[r]), name);
          if (out_.emplace(key, tensor(i, spec_.relations[r] + name, shape)).second) return;
          fail(model_.path, ": two relations would both be ", printable(key),
               " in PyG; rename one");
        };
        add(".lin_l.weight", {width, in[relation.from]});
        add(".lin_l.bias", {width});
        add(".lin_r.weight", {width, in[relation.to]});
      }
    }
    return text("to_hetero(GraphSAGE(-1, ", spec_.layers.front().out, ", ", spec_.layers.size(),
                ", ", spec_.outputs(), ", ", aggregation(), "), ([", nodes, "], [", edges,
                "]), aggr=\"sum\")");
  }

  std::string add_rgcn() {
    std::string convs;
    const std::size_t relations = typed_.relations.size();
    for (std::size_t i = 0; i < spec_.layers.size(); ++i) {
      const std::vector<std::size_t> widths = widths_into(i);
      const std::vector<std::size_t> starts = rgcn_columns(widths);
      const std::size_t in = starts.back();
      const std::size_t width = spec_.layers[i].out;
      // PyG's matrices are [in, out].
      const auto put = [&](const std::string& name, std::size_t type, float* to) {
        const std::vector<float>& ours = tensor(i, name, {width, widths[type]}).values;
        for (std::size_t k = 0; k < ours.size(); ++k)
          to[((starts[type] + (k % widths[type])) * width) + (k / widths[type])] = ours[k];
      };
      FloatArray weight{{relations, in, width}, std::vector<float>(relations * in * width)};
      FloatArray root{{in, width}, std::vector<float>(in * width)};
      for (std::size_t r = 0; r < relations; ++r)
        put(spec_.relations[r] + ".weight", typed_.relations[r].from,
            &weight.values[r * in * width]);
      for (std::size_t t = 0; t < widths.size(); ++t)
        put(in == widths[t] ? "root" : typed_.types[t].name + ".root", t, root.values.data());
      out_[text("convs.", i, ".weight")] = std::move(weight);
      out_[text("convs.", i, ".root")] = std::move(root);
      out_[text("convs.", i, ".bias")] = tensor(i, "bias", {width});
      convs += text(i == 0 ? "" : ", ", "RGCNConv(", in, ", ", width, ", ", relations, ", ",
                    aggregation(), ")");
    }
    return text("ModuleList([", convs, "])");
  }

  const SavedModel& model_;
  const ModelSpec& spec_;
  TypedSpec typed_;
  Weights& out_;
};

}  // namespace sagebrush::detail
