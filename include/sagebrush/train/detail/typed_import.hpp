#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/train/detail/typed_export.hpp"
#include "sagebrush/train/saved_model.hpp"

namespace sagebrush::detail {

/// Reads the state dict of `to_hetero` of SAGEConv layers, or of RGCNConv layers. The layers may
/// have any names that sort in their order, such as conv1 and conv2, and have ReLU between them.
class TypedImport {
 public:
  static bool suits(const Weights& tensors) {
    return std::ranges::any_of(tensors, [](const auto& entry) {
      return entry.first.ends_with(".root") || !relation_in(entry.first).empty();
    });
  }

  /// Moves tensors from `left` to `model`, whose schema names the types if it has one.
  TypedImport(Weights& left, SavedModel& model, Reduce reduce) : left_(left), model_(model) {
    if (model.weights.schema) {
      types_ = model.weights.schema->node_types;
      relations_ = model.weights.schema->relations;
    }
    const Arch arch = find_layers();
    if (types_.empty() && arch == Arch::rgcn) {
      refuse("an RGCN's weights do not name its node types and relations; give import_weights() ",
             "the dataset's schema");
    }
    if (types_.empty()) read_types_from_keys();
    spec_ =
        ModelSpec::stack({.classes = 1, .layers = layers_.size(), .reduce = reduce, .arch = arch});
    spec_.relations = relations_;
    take_inputs();
    const TypedSpec typed(spec_, model.path.native());
    std::vector<std::size_t> widths = widths_without_encoders(typed);
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      spec_.layers[i].out = arch == Arch::rgcn ? take_rgcn(i, typed, widths) : take_sage(i);
      widths.assign(widths.size(), spec_.layers[i].out);
    }
    if (!left_.empty()) {
      refuse("Sagebrush's layers for node types have no counterpart for \"",
             printable(left_.begin()->first), "\"; save a model without it");
    }
    model.info.spec = std::move(spec_);
  }

 private:
  static constexpr std::string_view neighbors = ".lin_l.weight";

  /// The "a__r__b" of "conv1.a__r__b.lin_l.weight". Empty for any other name.
  static std::string relation_in(const std::string& name) {
    if (!name.ends_with(neighbors)) return "";
    const std::string stem = name.substr(0, name.size() - neighbors.size());
    const std::size_t dot = stem.rfind('.');
    const std::string key = dot == std::string::npos ? "" : stem.substr(dot + 1);
    return key.find("__") != std::string::npos && key.find("__") + 2 < key.rfind("__") ? key : "";
  }

  [[noreturn]] void refuse(const auto&... problem) const { fail(model_.path, ": ", problem...); }

  FloatArray take(const std::string& name, std::size_t rank) {
    auto entry = left_.extract(name);
    if (!entry || entry.mapped().shape.size() != rank || entry.mapped().values.empty())
      refuse("it has no \"", printable(name), "\" of ", rank, " axes; save the whole state dict");
    return std::move(entry.mapped());
  }

  Arch find_layers() {
    Arch arch = Arch::rgcn;
    for (const auto& entry : left_) {
      const std::string& name = entry.first;
      if (const std::string key = relation_in(name); !key.empty()) {
        layers_.push_back(name.substr(0, name.size() - neighbors.size() - key.size()));
        arch = Arch::sage;
      } else if (name.ends_with(".root")) {
        layers_.push_back(name.substr(0, name.size() - 4));
      }
    }
    std::ranges::sort(layers_, {}, [](const std::string& n) { return std::pair(n.size(), n); });
    layers_.erase(std::unique(layers_.begin(), layers_.end()), layers_.end());
    return arch;
  }

  void read_types_from_keys() {
    const auto note = [&](const std::string& type, const std::string& matrix) {
      const auto found = left_.find(matrix);
      if (found == left_.end() || found->second.shape.size() != 2)
        refuse("it has no matrix \"", printable(matrix), "\"; save the whole state dict");
      if (std::ranges::count(types_, type, &TypeSchema::name) != 0) return;
      const auto rows = left_.find(text("embedding.", type, ".weight"));
      const std::size_t learned =
          rows != left_.end() && !rows->second.shape.empty() ? rows->second.shape.back() : 0;
      const std::size_t in = found->second.shape[1];
      types_.push_back({type, in > learned ? Extents{in - learned} : Extents()});
    };
    for (const auto& entry : left_) {
      const std::string key = relation_in(entry.first);
      if (key.empty() || entry.first != text(layers_.front(), key, neighbors)) continue;
      const std::size_t first = key.find("__");
      const std::size_t last = key.rfind("__");
      relations_.push_back(text(key.substr(0, first), ":", key.substr(first + 2, last - first - 2),
                                ":", key.substr(last + 2)));
      note(key.substr(0, first), entry.first);
      note(key.substr(last + 2), text(layers_.front(), key, ".lin_r.weight"));
    }
  }

  void take_inputs() {
    spec_.inputs.clear();
    const auto table = std::make_shared<std::vector<float>>();
    std::size_t width = 0;
    bool is_scaled = false;
    for (const TypeSchema& type : types_) {
      if (!type.shape.empty()) {
        spec_.inputs.push_back({.shape = type.shape, .type = type.name});
        is_scaled = take_scaling(type) || is_scaled;
      }
      const std::string name = text("embedding.", type.name, ".weight");
      if (!type.shape.empty() && !left_.contains(name)) continue;
      const FloatArray rows = take(name, 2);
      width = rows.shape[1];
      spec_.inputs.push_back(
          {.kind = InputKind::embedding, .rows = rows.shape[0], .width = width, .type = type.name});
      table->insert(table->end(), rows.values.begin(), rows.values.end());
    }
    if (is_scaled) {
      if (!model_.weights.schema)
        model_.weights.schema = Schema{.node_types = types_, .relations = relations_};
      model_.weights[input_scaling_tensors.mean] = {{mean_.size()}, mean_};
      model_.weights[input_scaling_tensors.deviation] = {{mean_.size()}, deviation_};
      model_.info.standardization = {mean_, deviation_};
    }
    if (width == 0) return;
    model_.weights.streamed[streamed_names::embedding] = {
        model_.path.native(),
        DType::float32,
        {table->size() / width, width},
        [table](std::size_t offset, std::span<std::byte> out) {
          std::copy_n(std::as_bytes(std::span(*table)).data() + offset, out.size(), out.data());
        }};
  }

  /// Appends the type's scaling, which is an export's batch norm. False if it has none.
  bool take_scaling(const TypeSchema& type) {
    const std::string name = text("scale_inputs.", type.name, ".");
    const std::size_t size = type.shape.front();
    if (!left_.contains(name + "weight")) {
      mean_.resize(mean_.size() + size, 0);
      deviation_.resize(mean_.size(), 1);
      return false;
    }
    const auto part = [&](const char* stem) {
      std::vector<float> values = take(name + stem, 1).values;
      if (values.size() != size) refuse("its ", name, stem, " is not whole; export it again");
      return values;
    };
    const std::vector<float> mean = part("running_mean");
    const std::vector<float> variance = part("running_var");
    const std::vector<float> weight = part("weight");
    const std::vector<float> bias = part("bias");
    left_.erase(name + "num_batches_tracked");
    for (std::size_t c = 0; c < size; ++c) {
      const float factor = weight[c] / std::sqrt(variance[c] + 1e-12F);
      mean_.push_back(mean[c] - (bias[c] / factor));
      deviation_.push_back(1 / factor);
    }
    return true;
  }

  FloatArray& own(std::size_t layer, const std::string& name) {
    return model_.weights[text("layers.", layer, ".", name)];
  }

  /// A layer that was made with `bias=False` has zeros.
  FloatArray take_bias(const std::string& name, std::size_t width) {
    return left_.contains(name) ? take(name, 1) : FloatArray{{width}, std::vector<float>(width)};
  }

  /// These two return the layer's width.
  std::size_t take_sage(std::size_t layer) {
    std::size_t width = 0;
    for (const std::string& relation : relations_) {
      const std::string theirs = layers_[layer] + pyg_key(relation);
      for (const char* name : {".lin_l.weight", ".lin_r.weight"})
        width = (own(layer, relation + name) = take(theirs + name, 2)).shape[0];
      own(layer, relation + ".lin_l.bias") = take_bias(theirs + ".lin_l.bias", width);
    }
    return width;
  }

  std::size_t take_rgcn(std::size_t layer, const TypedSpec& typed,
                        std::span<const std::size_t> widths) {
    const std::vector<std::size_t> starts = rgcn_columns(widths);
    const FloatArray root = take(layers_[layer] + "root", 2);
    const FloatArray weight = take(layers_[layer] + "weight", 3);
    const std::size_t in = starts.back();
    const std::size_t width = root.shape[1];
    if (root.shape[0] != in || weight.shape != Extents{relations_.size(), in, width}) {
      refuse("its ", layers_[layer], "weight is ", shape_text(weight.shape), ", but ",
             relations_.size(), " relations and ", in, " input channels are expected; save an ",
             "RGCNConv of the dataset's relations, with no bases or blocks");
    }
    const auto matrix = [&](std::size_t type, const float* from) {
      FloatArray ours{{width, widths[type]}, std::vector<float>(width * widths[type])};
      for (std::size_t k = 0; k < ours.values.size(); ++k)
        ours.values[k] = from[((starts[type] + (k % widths[type])) * width) + (k / widths[type])];
      return ours;
    };
    for (std::size_t r = 0; r < relations_.size(); ++r) {
      own(layer, relations_[r] + ".weight") =
          matrix(typed.relations[r].from, &weight.values[r * in * width]);
    }
    for (std::size_t t = 0; t < widths.size(); ++t)
      own(layer, in == widths[t] ? "root" : types_[t].name + ".root") =
          matrix(t, root.values.data());
    own(layer, "bias") = take_bias(layers_[layer] + "bias", width);
    return width;
  }

  Weights& left_;
  SavedModel& model_;
  std::vector<TypeSchema> types_;
  std::vector<std::string> relations_;
  std::vector<std::string> layers_;  // What each layer's names start with.
  ModelSpec spec_;
  std::vector<float> mean_;
  std::vector<float> deviation_;
};

}  // namespace sagebrush::detail
