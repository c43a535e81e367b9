#pragma once

// Writes the Python source of a PyTorch module that computes what a model of SAGE or GIN layers
// does, and names the model's tensors as that module's state dict does.
//
// tests/fixtures/make_torch_fixtures.py runs the result in PyTorch. Run it after any change here.

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/core/schema.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/model/detail/check_spec.hpp"
#include "sagebrush/model/detail/torch_snippets.hpp"
#include "sagebrush/model/spec.hpp"

namespace sagebrush::detail {

/// The Python file for one model, and the list of the tensors that its module loads.
class TorchModule {
 public:
  struct Parameter {
    std::string saved;     ///< Its name in a saved model.
    std::string exported;  ///< Its name in the state dict.
    Extents shape;
  };
  struct Scaling {
    std::string module;
    ChannelScaling values;
    Extents shape;  ///< Of its mean and its deviation, which broadcast over the positions.
  };

  /// The spec must pass check_spec(), and have only SAGE or GIN layers and stored features.
  /// Errors begin with `source`.
  TorchModule(ModelSpec spec, DataRecord record, Task task, bool edge_weights, std::string source)
      : spec_(std::move(spec)),
        record_(std::move(record)),
        source_(std::move(source)),
        task_(task),
        is_weighted_(edge_weights || !record_.edge_weights.empty()),
        axes_(spatial_axes(spec_)) {
    for (const LayerSpec& layer : spec_.layers) {
      if (edge_shape_.empty()) edge_shape_ = layer.edge_shape;
    }
    const std::size_t width = add_features();
    add_edges();
    add_layers(width);
    add_outputs();
  }

  const std::vector<Parameter>& parameters() const { return parameters_; }
  /// The names of the batch norms' counters, which the state dict has and a saved model has not.
  const std::vector<std::string>& counters() const { return counters_; }
  const std::vector<Scaling>& scalings() const { return scalings_; }

  std::string code() const {
    const bool uses_torch = edge_shape_.size() > 1 || !scalings_.empty() || has_gin();
    std::string out =
        text(python::first_line, "\n", uses_torch ? "import torch\n" : "",
             "from safetensors.torch import load_file\nfrom torch import Tensor, nn\n",
             python::edges_class(is_weighted_), scalings_.empty() ? "" : python::scaling_class);
    for (std::size_t i = 0; i < classes_.size(); ++i)
      out += text("\n\nclass ", class_name(i), "(nn.Module):\n", classes_[i]);
    if (has_gin()) out += text("\n\nclass Gin(nn.Module):\n", python::gin_class(axes_));
    if (has_readout()) out += python::pool_function;
    if (spec_.head.readout == Readout::attention) out += python::attention_class;
    out += text("\n\nclass Model(nn.Module):\n    def __init__(self) -> None:\n",
                "        super().__init__()\n", members_, "\n", signature(), steps_,
                "        return x\n", python::load_function);
    const Schema schema = record_.schema.value_or(Schema());
    const std::string names = python::name_list("FEATURE_NAMES", schema.feature_names) +
                              python::name_list("OUTPUT_NAMES", schema.class_names);
    return names.empty() ? out : text(out, "\n\n", names);
  }

 private:
  template <class... Parts>
  void member(const Parts&... parts) {
    python::line(members_, 2, parts...);
  }
  template <class... Parts>
  void step(const Parts&... parts) {
    python::line(steps_, 2, parts...);
  }

  bool has_gin() const { return !counters_.empty(); }
  bool has_readout() const { return spec_.head.readout != Readout::none; }

  static std::string class_name(std::size_t i) { return i == 0 ? "Sage" : text("Sage", i + 1); }

  /// `shape` and then `axes` more extents, which are all `length`.
  static Extents with_axes(Extents shape, std::size_t axes, std::size_t length) {
    shape.resize(shape.size() + axes, length);
    return shape;
  }

  void add_weights(const std::string& saved, const std::string& exported, const Extents& shape,
                   bool bias) {
    parameters_.push_back({saved + ".weight", exported + ".weight", shape});
    if (bias) parameters_.push_back({saved + ".bias", exported + ".bias", {shape.front()}});
  }

  /// Returns false if the model has no such scaling.
  bool add_scaling(const char* module, const ChannelScaling& values, std::size_t channels,
                   std::size_t axes) {
    if (values.empty()) return false;
    if (values.size() != channels) {
      fail(source_, ": it has a scaling of ", values.size(), " channels where its model has ",
           channels, "; save it again");
    }
    scalings_.push_back({module, values, with_axes({channels}, axes, 1)});
    member("self.", module, " = Scaling(", python::numbers(scalings_.back().shape), ")");
    return true;
  }

  /// Returns the channels that the first layer receives.
  std::size_t add_features() {
    const InputSpec& input = spec_.inputs.front();
    const std::size_t channels = Layout::of(0, input.shape).channels;
    const std::size_t axes = std::clamp<std::size_t>(input.shape.size(), 1, 4) - 1;
    // Layout::of() gives a row at least its channels, and at most three more axes.
    step("x = x.to(next(self.parameters()).dtype)", input.shape.empty() ? ".reshape(-1, 1)" : "",
         input.shape.size() > 4 ? ".flatten(2, -3)" : "");
    if (add_scaling("scale_inputs", record_.inputs, channels, axes))
      step("x = self.scale_inputs(x)");
    return input.encoder.channels.empty() ? channels : add_encoder(input.shape, input.encoder);
  }

  std::size_t add_encoder(Extents row, const EncoderSpec& encoder) {
    const auto& [channels, kernel, stride] = encoder;
    if (row.size() < 2 || row.size() > 4 || kernel == 0 || stride == 0) {
      fail(source_, ": no encoder has a kernel of ", kernel, " and a stride of ", stride,
           " on rows of shape ", shape_text(row), "; save it again");
    }
    const std::size_t axes = row.size() - 1;
    member("self.encoder = nn.Sequential(");
    for (std::size_t i = 0; i < channels.size(); ++i) {
      member("    nn.Conv", axes, "d(", row.front(), ", ", channels[i], ", ", kernel,
             ", stride=", stride, ", padding=", kernel / 2, "),");
      member("    nn.ReLU(),");
      add_weights(text("encoder.convs.", i), text("encoder.", 2 * i),
                  with_axes({channels[i], row.front()}, axes, kernel), true);
      for (std::size_t& length : row) length = ((length - (kernel % 2)) / stride) + 1;
      row.front() = channels[i];
    }
    member("    nn.Flatten(),");
    member(")");
    step("x = self.encoder(x)");
    return element_count(row);
  }

  void add_edges() {
    if (!edge_shape_.empty()) {
      const bool is_spatial = edge_shape_.size() > 1;
      step("edge_features = edge_features.to(x.dtype).reshape(edge_index.shape[1], ",
           edge_shape_.front(), is_spatial ? ", *x.shape[2:])" : ")");
      if (add_scaling("scale_edges", record_.edges, edge_shape_.front(), is_spatial ? axes_ : 0))
        step("edge_features = self.scale_edges(edge_features)");
    }
    const char* weight = is_weighted_ ? ", edge_weight.to(x.dtype)" : "";
    if (add_scaling("scale_weights", record_.edge_weights, 1, 0))
      weight = ", self.scale_weights(edge_weight.to(x.dtype))";
    step("edges = Edges(len(x), edge_index", weight, ")");
  }

  // The layers are not called `layers`, lest import_weights() take them for TGraphX's.
  void add_layers(std::size_t in) {
    for (std::size_t i = 0; i < spec_.layers.size(); ++i) {
      const LayerSpec& layer = spec_.layers[i];
      if (layer.arch == Arch::gin) {
        add_gin(i, std::exchange(in, layer.out));
        continue;
      }
      if (layer.kernel % 2 == 0)
        fail(source_, ": layer ", i, " has a kernel of even length; save it again");
      const std::string body = python::sage_class(layer, axes_);
      const auto kind = static_cast<std::size_t>(std::find(classes_.begin(), classes_.end(), body) -
                                                 classes_.begin());
      if (kind == classes_.size()) classes_.push_back(body);
      member("self.sage", i, " = ", class_name(kind), "(", in, ", ", layer.out, ")");
      step("x = self.sage", i, "(x, edges", layer.edge_shape.empty() ? ")" : ", edge_features)",
           layer.relu ? ".relu()" : "");
      add_layer_weights(i, std::exchange(in, layer.out));
    }
  }

  void add_layer_weights(std::size_t i, std::size_t in) {
    const LayerSpec& layer = spec_.layers[i];
    const Extents& edges = layer.edge_shape;
    const auto add = [&](const char* name, const Extents& shape, bool bias) {
      add_weights(text("layers.", i, ".", name), text("sage", i, ".", name), shape, bias);
    };
    add("W_self", with_axes({layer.out, in}, axes_, layer.kernel), true);
    const std::size_t joined = in + (edges.size() > 1 ? edges.front() : 0);
    add("W_neigh", with_axes({layer.out, joined}, axes_, layer.kernel), false);
    if (edges.size() == 1) add("edge_bias_proj", {layer.out, edges.front()}, true);
    if (layer.residual && in != layer.out)
      add("res_proj", with_axes({layer.out, in}, axes_, 1), false);
  }

  void add_gin(std::size_t i, std::size_t in) {
    const LayerSpec& layer = spec_.layers[i];
    const std::size_t hidden = layer.hidden != 0 ? layer.hidden : layer.out;
    const std::string saved = text("layers.", i, ".");
    const std::string exported = text("gin", i, ".");
    member("self.gin", i, " = Gin(", in, ", ", hidden, ", ", layer.out, ")");
    step("x = self.gin", i, "(x, edges)", layer.relu ? ".relu()" : "");
    parameters_.push_back({saved + "eps", exported + "eps", {1}});
    add_weights(saved + "nn.0", exported + "nn.0", with_axes({hidden, in}, axes_, 1), true);
    for (const char* name : {"nn.1.weight", "nn.1.bias", "nn.1.running_mean", "nn.1.running_var"})
      parameters_.push_back({saved + name, exported + name, {hidden}});
    counters_.push_back(exported + "nn.1.num_batches_tracked");
    add_weights(saved + "nn.3", exported + "nn.3", with_axes({layer.out, hidden}, axes_, 1), true);
  }

  void add_readout() {
    const Readout kind = spec_.head.readout;
    step("graphs = graphs or int(batch.max()) + 1");
    if (kind != Readout::attention) {
      step(R"(x = pool(x, batch.long(), graphs, ")", kind == Readout::max ? "a" : "", name_of(kind),
           "\")");
      return;
    }
    member("self.readout = Attention(", spec_.layers.back().out, ")");
    add_weights("readout.gate_nn", "readout.gate_nn", {1, spec_.layers.back().out}, false);
    step("x = self.readout(x, batch.long(), graphs)");
  }

  void add_outputs() {
    if (axes_ != 0) step("x = x.flatten(2).mean(2)");
    if (has_readout()) add_readout();
    if (spec_.head.outputs != 0) {
      member("self.head = nn.Linear(", spec_.layers.back().out, ", ", spec_.head.outputs, ")");
      add_weights("head", "head", {spec_.head.outputs, spec_.layers.back().out}, true);
      step("x = self.head(x)");
    }
    if (add_scaling("targets", record_.targets, spec_.outputs(), 0))
      step("x = x * self.targets.deviation + self.targets.mean");
  }

  /// The head of Model.forward(), with its docstring.
  std::string signature() const {
    const auto rows = [](const char* count, const Extents& shape) {
      return text("[", count, shape.empty() ? "" : ", ", python::numbers(shape), "]");
    };
    const std::string arguments =
        text("self, x: Tensor, edge_index: Tensor", is_weighted_ ? ", edge_weight: Tensor" : "",
             edge_shape_.empty() ? "" : ", edge_features: Tensor",
             has_readout() ? ", batch: Tensor, graphs: int = 0" : "");
    const char* outputs = task_ == Task::regression ? "the targets, in their own units" : "logits";
    std::string out;
    python::line(out, 1, "def forward(", python::wrapped(arguments), ") -> Tensor:");
    python::line(out, 2, R"("""Returns )", task_ == Task::links ? "embeddings" : outputs, ": ",
                 rows(has_readout() ? "graphs" : "nodes", {spec_.outputs()}), ".\n");
    python::line(out, 2, "x: ", rows("nodes", spec_.inputs.front().shape), ", unscaled.");
    python::line(out, 2, "edge_index: [2, edges], the sources and then the destinations.");
    if (is_weighted_) python::line(out, 2, "edge_weight: [edges], unscaled.");
    if (!edge_shape_.empty())
      python::line(out, 2, "edge_features: ", rows("edges", edge_shape_), ", unscaled.");
    if (has_readout()) {
      python::line(out, 2, "batch: [nodes], the graph of each node, from 0.");
      python::line(out, 2, "graphs: their number, which matters if the last has no nodes.");
    }
    python::line(out, 2, R"(""")");
    return out;
  }

  ModelSpec spec_;
  DataRecord record_;
  std::string source_;
  Task task_;
  bool is_weighted_;
  std::size_t axes_;    // Of the rows that the layers see.
  Extents edge_shape_;  // Empty if no layer takes edge features.

  std::vector<std::string> classes_;  // The body of each kind of layer.
  std::string members_;               // The body of Model.__init__().
  std::string steps_;                 // The body of Model.forward().
  std::vector<Parameter> parameters_;
  std::vector<std::string> counters_;
  std::vector<Scaling> scalings_;
};

}  // namespace sagebrush::detail
