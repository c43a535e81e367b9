#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/train/detail/typed_import.hpp"
#include "sagebrush/train/export_weights.hpp"

namespace sagebrush {

/// What the weights of another library's SAGE layers do not show.
struct ImportWeightsOptions {
  Reduce reduce = Reduce::mean;  ///< A maximum goes where that library takes it.
  bool normalize = false;
  bool residual = false;  ///< A `res_proj` implies it.
  /// A dataset's, which names the node types and relations. An RGCN's weights need it, and their
  /// relations must be in its order.
  std::optional<Schema> schema{};
};

namespace detail {

class WeightImporter {
 public:
  WeightImporter(Safetensors file, const ImportWeightsOptions& options)
      : left_(std::move(file.tensors)),
        metadata_(std::move(file.metadata)),
        model_{std::move(file.path)},
        o_{.layers = 0,
           .reduce = options.reduce,
           .normalize = options.normalize,
           .residual = options.residual} {
    model_.weights.schema = options.schema;
  }

  SavedModel run() && {
    const bool factory = left_.contains("gnn_layers.0.W_self.weight");
    const std::optional<Schema> given = model_.weights.schema;
    take_scaling();
    take_schema();
    if (TypedImport::suits(left_)) {
      if (!model_.weights.schema) model_.weights.schema = given;
      if (o_.normalize || o_.residual)
        fail(model_.path, ": normalize and residual cannot take node types; leave them out");
      const TypedImport typed(left_, model_, o_.reduce);
      return std::move(model_);
    }
    if (const std::string convs = find_pyg_layers(); !convs.empty()) {
      take_pyg(convs);
      // Only our own export, whose stack lies in a Sequential, shows how it uses an embedding.
      if (convs != "convs.") take_embedding();
    } else if (factory) {
      take_tgraphx("gnn_layers.", "out_linear.");
    } else if (left_.contains("layers.0.W_self.weight")) {
      take_tgraphx("layers.", "head.");
    } else if (left_.contains("sage0.W_self.weight") || left_.contains("gin0.eps")) {
      fail(model_.path, ": this is an export to plain PyTorch, which only its Python file ",
           "describes; give the saved model that it came from");
    } else if (left_.contains("convs.0.eps")) {
      fail(model_.path, ": its GIN layers do not show what lies between and after them; make ",
           "the model from GinLayer, and give it these weights with load_weights()");
    } else {
      fail(model_.path, ": it has neither PyG's convs.0.lin_l.weight or convs.0.lin.weight, nor ",
           "TGraphX's layers.0.W_self.weight or gnn_layers.0.W_self.weight; save the state dict ",
           "of a GraphSAGE, a GCN or a GAT");
    }
    if (!left_.empty()) {
      fail(model_.path, ": Sagebrush's ", pyg_class(o_.arch), " has no counterpart for \"",
           printable(left_.begin()->first), "\"; save a model without it");
    }
    if (o_.arch == Arch::sage) {
      read_sage_shapes();
      if (factory) append_identity();
      model_.info.architecture = o_;
    } else {
      saved::set_spec(model_.info, read_gcn_or_gat_shapes());
    }
    return std::move(model_);
  }

 private:
  static std::string own(std::size_t layer, std::string_view name) {
    return text("layers.", layer, ".", name);
  }

  bool take(const std::string& theirs, const std::string& ours) {
    auto entry = left_.extract(theirs);
    if (entry) model_.weights[ours] = std::move(entry.mapped());
    return !entry.empty();
  }

  /// The batch norms of one of our exports, perhaps trained further.
  void take_scaling() {
    DataRecord record;
    for (std::size_t i = 0; i < scaling_modules.size(); ++i) {
      const auto part = [&](const char* name) {
        return saved::take(left_, text(scaling_modules.at(i), ".", name));
      };
      std::vector<float> mean = part("running_mean");
      std::vector<float> deviation = part("running_var");
      const std::vector<float> weight = part("weight");
      const std::vector<float> bias = part("bias");
      part("num_batches_tracked");
      const std::size_t size = mean.size();
      if (deviation.size() != size || weight.size() != size || bias.size() != size)
        fail(model_.path, ": its ", scaling_modules.at(i),
             " is not whole; save the whole state dict");
      const auto member = scaling_tensors.at(i).scaling;
      const bool restores = member == &DataRecord::targets;
      for (std::size_t c = 0; c < size; ++c) {
        const float factor = weight[c] / std::sqrt(deviation[c] + 1e-12F);
        mean[c] = restores ? bias[c] - (mean[c] * factor) : mean[c] - (bias[c] / factor);
        deviation[c] = restores ? factor : 1 / factor;
      }
      record.*member = {std::move(mean), std::move(deviation)};
    }
    put_record(model_.weights, record);
    model_.info.standardization = {record.inputs.mean(), record.inputs.deviation()};
    if (!record.targets.empty()) model_.info.task = Task::regression;
  }

  void take_schema() {
    const auto found = metadata_.find(exported_schema_key);
    if (found == metadata_.end()) return;
    Schema schema;
    try {
      JsonReader{saved::parse(found->second)}("schema", schema);
    } catch (const UnknownInFile& unknown) {
      saved::refuse_newer(model_.path, unknown);
    } catch (const std::exception& error) {
      fail(model_.path, ": its schema is malformed (", printable(error.what()),
           "); export it again");
    }
    model_.info.task = schema.task;
    model_.info.edge_weights = schema.edge_weights;
    model_.weights.schema = std::move(schema);
  }

  /// Sets the architecture, and returns what precedes each layer's number. Empty if the file is not
  /// PyG's.
  std::string find_pyg_layers() {
    // GATv2 also has SAGE's first name. GAT, and SAGE with `project=True`, also have GCN's.
    for (const Arch arch : {Arch::gatv2, Arch::gat, Arch::sage, Arch::gcn}) {
      for (const std::string& convs : {std::string("convs."), text(name_of(arch), ".convs.")}) {
        if (!left_.contains(text(convs, "0.", pyg_names(arch).front().second))) continue;
        o_.arch = arch;
        return convs;
      }
    }
    return "";
  }

  void take_pyg(std::string_view convs) {
    const auto names = pyg_names(o_.arch);
    for (; left_.contains(text(convs, o_.layers, ".", names.front().second)); ++o_.layers) {
      for (const auto& [ours, theirs] : names)
        take(text(convs, o_.layers, ".", theirs), own(o_.layers, ours));
    }
  }

  void take_embedding() {
    auto entry = left_.extract("embedding.weight");
    if (!entry) return;
    const auto rows = std::make_shared<const FloatArray>(std::move(entry.mapped()));
    if (rows->shape.size() != 2 || rows->values.empty()) {
      fail(model_.path, ": its embedding.weight has the shape ", shape_text(rows->shape),
           "; save a row for each node");
    }
    o_.nodes = rows->shape[0];
    o_.embedding = rows->shape[1];
    model_.weights.streamed[streamed_names::embedding] = {
        model_.path.native(), DType::float32, rows->shape,
        [rows](std::size_t offset, std::span<std::byte> out) {
          std::copy_n(std::as_bytes(std::span(rows->values)).data() + offset, out.size(),
                      out.data());
        }};
  }

  /// The first layer's input is the features, if there are any, and then the embedding.
  void set_input(Extents shape) {
    if (shape.front() < o_.embedding) {
      fail(model_.path, ": its first layer takes ", shape.front(),
           " channels, but its embedding has ", o_.embedding,
           "; save the state dict of the module that export printed");
    }
    shape.front() -= o_.embedding;
    o_.features = shape.front() != 0;
    if (o_.features) o_.shape = std::move(shape);
  }

  void take_tgraphx(std::string_view layers, std::string_view head) {
    for (; left_.contains(text(layers, o_.layers, ".W_self.weight")); ++o_.layers) {
      for (const char* name : {"W_self.weight", "W_self.bias", "W_neigh.weight", "res_proj.weight",
                               "edge_bias_proj.weight", "edge_bias_proj.bias"}) {
        take(text(layers, o_.layers, ".", name), own(o_.layers, name));
      }
      o_.residual = o_.residual || model_.weights.contains(own(o_.layers, "res_proj.weight"));
    }
    o_.head = take(text(head, "weight"), "head.weight");
    take(text(head, "bias"), "head.bias");
    o_.max_after_weights = o_.reduce == Reduce::max;
  }

  /// Outputs, inputs, and any axes of length 1.
  const Extents& matrix(const std::string& name) const {
    const auto found = model_.weights.find(name);
    if (found == model_.weights.end() || found->second.values.empty() ||
        without_unit_kernel(found->second.shape).size() != 2) {
      fail(model_.path, ": it has no matrix for ", name, "; save the whole state dict");
    }
    return found->second.shape;
  }

  /// Each layer has its own width and heads. Its bias shows whether it joins or averages them.
  ModelSpec read_gcn_or_gat_shapes() {
    const char* weight = o_.arch == Arch::gatv2 ? "lin_l.weight" : "lin.weight";
    set_input({matrix(own(0, weight))[1]});
    o_.classes = 1;  // The loop sets every width.
    ModelSpec spec = ModelSpec::stack(o_);
    for (std::size_t i = 0; i < o_.layers; ++i) {
      LayerSpec& layer = spec.layers[i];
      layer.out = matrix(own(i, weight))[0];
      if (o_.arch == Arch::gcn) {
        add_zeros(own(i, "bias"), {layer.out});
        continue;
      }
      const Extents& vectors = model_.weights.at(own(i, pyg_names(o_.arch).front().first)).shape;
      const auto bias = model_.weights.find(own(i, "bias"));
      if (vectors.size() != 3 || bias == model_.weights.end()) {
        fail(model_.path, ": layer ", i,
             " lacks a bias or attention vectors of three axes, so its ",
             "heads are unknown; save the whole state dict of a GAT with bias=True");
      }
      layer.heads = vectors[1];
      if (layer.heads != 1) layer.concat = bias->second.values.size() == layer.out;
      if (!layer.concat) layer.out = vectors[2];
    }
    check_spec(spec, model_.path.native());
    return spec;
  }

  void read_sage_shapes() {
    const Extents& first = matrix(own(0, "W_self.weight"));
    set_input(Extents(first.begin() + 1, first.end()));
    o_.hidden = first[0];
    o_.classes = matrix(o_.head ? "head.weight" : own(o_.layers - 1, "W_self.weight"))[0];
    if (const std::string name = own(0, "edge_bias_proj.weight"); model_.weights.contains(name)) {
      o_.edge_shape = {matrix(name)[1]};
    } else if (const std::size_t in = matrix(own(0, "W_neigh.weight"))[1]; in > first[1]) {
      o_.edge_shape = {in - first[1], 1, 1};
    }
    // A layer that was made with bias=False.
    for (std::size_t i = 0; i < o_.layers; ++i)
      add_zeros(own(i, "W_self.bias"), {matrix(own(i, "W_self.weight"))[0]});
    if (o_.head) add_zeros("head.bias", {o_.classes});
  }

  FloatArray& add_zeros(const std::string& name, const Extents& shape) {
    return model_.weights
        .try_emplace(name, FloatArray{shape, std::vector<float>(element_count(shape))})
        .first->second;
  }

  /// TGraphX's build_model() has a ReLU after its last layer too, and a usual stack has one only
  /// between layers. So it gains a layer that changes nothing.
  void append_identity() {
    if (o_.normalize && !o_.residual) {
      fail(model_.path, ": a build_model() that normalises, with no residuals, has no counterpart ",
           "here; save a module whose layers have no ReLU after the last");
    }
    const std::size_t last = o_.layers++;
    const std::size_t width = matrix(own(last - 1, "W_self.weight"))[0];
    const bool spatial = o_.edge_shape.size() > 1;
    FloatArray& self = add_zeros(own(last, "W_self.weight"), {width, width});
    for (std::size_t i = 0; i < width && !o_.residual; ++i) self.values[(i * width) + i] = 1;
    add_zeros(own(last, "W_self.bias"), {width});
    add_zeros(own(last, "W_neigh.weight"), {width, width + (spatial ? o_.edge_shape[0] : 0)});
    if (o_.edge_shape.size() != 1) return;
    add_zeros(own(last, "edge_bias_proj.weight"), {width, o_.edge_shape[0]});
    add_zeros(own(last, "edge_bias_proj.bias"), {width});
  }

  Weights left_;
  Metadata metadata_;
  SavedModel model_;
  StackOptions o_;
};

}  // namespace detail

/// Reads a state dict of PyG or TGraphX, or of TGraphX's `build_model(layer="sage")`, and infers
/// the architecture from its names and shapes. They show no spatial extents, so those are 1.
inline SavedModel import_weights(Safetensors file, const ImportWeightsOptions& options = {}) {
  SavedModel model = detail::WeightImporter(std::move(file), options).run();
  model.is_imported = true;
  return model;
}

}  // namespace sagebrush
