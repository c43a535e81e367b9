#pragma once

// The description of a model. Building, saving, loading, inference and export all read it.
//
//     const auto spec = ModelSpec::stack({.shape = {1433}, .classes = 7, .arch = Arch::gat});
//     const Network model(ctx, spec);
//
// A saved model leaves out the fields that have their defaults, so the defaults of InputSpec,
// EncoderSpec, LayerSpec, HeadSpec and ModelSpec are part of the file format.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/readout.hpp"
#include "sagebrush/core/shape.hpp"

namespace sagebrush {

/// The architecture of a layer. These equal PyG's SAGEConv, GCNConv, GATConv, GATv2Conv, GINConv as
/// GinLayer describes it, and RGCNConv.
enum class Arch : std::uint8_t { sage, gcn, gat, gatv2, gin, rgcn };

enum class InputKind : std::uint8_t {
  features,   ///< The dataset's stored rows.
  embedding,  ///< A trainable vector for each node.
};

namespace detail {

inline constexpr std::array<std::string_view, 6> arch_names = {"sage",  "gcn", "gat",
                                                               "gatv2", "gin", "rgcn"};

constexpr bool has_attention(Arch arch) { return arch == Arch::gat || arch == Arch::gatv2; }

}  // namespace detail

constexpr std::string_view name_of(Arch arch) {
  return detail::arch_names.at(static_cast<std::size_t>(arch));
}

/// Convolutions that turn each stored signal, image or volume into a vector. See Encoder.
struct EncoderSpec {
  Extents channels{};  ///< Each convolution's output channels. Empty: there is no encoder.
  std::size_t kernel = 3;
  std::size_t stride = 2;

  bool operator==(const EncoderSpec&) const = default;
};

/// One input of a model.
struct InputSpec {
  InputKind kind = InputKind::features;

  // For features only.
  Extents shape{};  ///< The shape of a stored row: its channels, then its spatial axes.
  EncoderSpec encoder{};

  // For an embedding only.
  std::size_t rows = 0;  ///< The number of nodes.
  std::size_t width = 0;

  std::string type{};  ///< In a model with node types, the one that the input is for.

  bool operator==(const InputSpec&) const = default;
};

/// One graph layer. A setting that its architecture does not have must keep its default.
struct LayerSpec {
  Arch arch = Arch::sage;
  std::size_t out = 0;  ///< The channels of the layer's output, with all of its heads.
  bool relu = false;
  float dropout = 0;  ///< It follows the ReLU.

  // For sage only. TensorSageLayerOptions explains them.
  Reduce reduce = Reduce::mean;
  std::size_t kernel = 1;
  bool max_after_weights = false;
  bool normalize = false;
  bool residual = false;
  Extents edge_shape{};  ///< The shape of a row of edge features. Empty: the layer takes none.

  // For gat and gatv2 only.
  std::size_t heads = 1;
  /// If true, the heads share `out` equally. If false, each has `out` channels, and the output is
  /// their mean.
  bool concat = true;
  float attention_dropout = 0;

  /// For gin only: the channels between its two linear layers. 0: `out`.
  std::size_t hidden = 0;

  bool operator==(const LayerSpec&) const = default;
};

/// What follows the last layer and the mean over positions.
struct HeadSpec {
  std::size_t outputs = 0;          ///< The outputs of a linear layer. 0: there is no such layer.
  Readout readout = Readout::none;  ///< For a set of graphs. It comes before the linear layer.

  /// For a LinkTask: DistMult's vectors, one for each of the graph's relations. 0: dot products.
  std::size_t relations = 0;
  // For an EdgeTask, whose spec_for() sets them.
  std::size_t edge_outputs = 0;    ///< Of a linear layer on the product of an edge's two ends.
  std::uint64_t edge_classes = 0;  ///< A checksum of the classes' names.
  double edge_mean = 0;            ///< A number is this plus `edge_deviation` times the output.
  double edge_deviation = 1;

  bool operator==(const HeadSpec&) const = default;
};

/// The few numbers that describe a usual model, whose layers are all alike and have ReLU and
/// dropout between them. ModelSpec::stack() expands them.
struct StackOptions {
  Extents shape{};  ///< The shape of a stored row: its channels, then its spatial axes.
  std::size_t hidden = 64;
  std::size_t classes = 0;  ///< The number of outputs.
  std::size_t layers = 2;
  Reduce reduce = Reduce::mean;
  float dropout = 0;  ///< It follows each ReLU. As in PyG, GAT and GATv2 apply it to attention too.
  /// Whether a linear layer follows the pooling. Without it, the last layer gives the outputs.
  bool head = false;
  bool checkpointing = false;

  /// The channels of an encoder, if any. With an encoder and a head, ReLU and dropout follow the
  /// last layer too.
  Extents encoder{};
  std::size_t encoder_kernel = 3;
  std::size_t encoder_stride = 2;

  // As in LayerSpec.
  std::size_t kernel = 1;
  bool max_after_weights = false;
  bool normalize = false;
  bool residual = false;
  Extents edge_shape{};

  Arch arch = Arch::sage;
  /// For GAT and GATv2. The heads share `hidden`. A layer that gives the outputs averages its
  /// heads.
  std::size_t heads = 1;

  bool features = true;       ///< Whether the stored features are an input.
  std::size_t embedding = 0;  ///< The width of a trainable embedding. 0: there is none.
  std::size_t nodes = 0;      ///< The rows of that embedding.

  /// For a set of graphs. With a readout and a head, ReLU and dropout follow the last layer too.
  Readout readout = Readout::none;

  bool operator==(const StackOptions&) const = default;
};

/// A model: its inputs side by side, its graph layers in turn, the mean over positions, any
/// readout, and a head.
struct ModelSpec {
  std::vector<InputSpec> inputs{};
  std::vector<LayerSpec> layers{};
  HeadSpec head{};
  /// Runs the layers again in the backward pass, to keep less in memory. No result changes.
  bool checkpointing = false;

  /// In a model with node types, such as "user:rates:movie". Each layer has weights for each.
  std::vector<std::string> relations{};

  bool has_types() const { return !inputs.empty() && !inputs.front().type.empty(); }

  /// Describes a usual model. Network checks the result.
  static ModelSpec stack(const StackOptions& options);

  /// Returns options that stack() expands to this spec, or nothing if there are none. An option
  /// that has no effect, such as `hidden` with one layer and no head, has its default.
  std::optional<StackOptions> as_stack() const;

  /// Returns the input of that kind, or null if there is none.
  const InputSpec* input(InputKind kind) const {
    for (const InputSpec& candidate : inputs) {
      if (candidate.kind == kind) return &candidate;
    }
    return nullptr;
  }

  /// The number of outputs for each node, or with a readout for each graph.
  std::size_t outputs() const {
    return head.outputs != 0 || layers.empty() ? head.outputs : layers.back().out;
  }

  bool operator==(const ModelSpec&) const = default;
};

SAGEBRUSH_OUT_OF_LINE ModelSpec ModelSpec::stack(const StackOptions& options) {
  const StackOptions& o = options;
  if (o.classes == 0)
    detail::fail("the model has 0 classes; give it at least one input and one output channel");
  ModelSpec spec{.head = {o.head ? o.classes : 0, o.readout}, .checkpointing = o.checkpointing};
  const EncoderSpec encoder{o.encoder, o.encoder_kernel, o.encoder_stride};
  if (o.features) {
    spec.inputs.push_back({.shape = o.shape, .encoder = encoder});
  } else if (!o.encoder.empty()) {
    detail::fail("the model has an encoder, but reads no features; leave out the encoder");
  }
  if (o.embedding != 0)
    spec.inputs.push_back({.kind = InputKind::embedding, .rows = o.nodes, .width = o.embedding});

  const bool attends = detail::has_attention(o.arch);
  const std::size_t gin_hidden = o.arch == Arch::gin ? o.hidden : 0;
  for (std::size_t i = 0; i < o.layers; ++i) {
    const bool is_last = i + 1 == o.layers;
    const bool gives_outputs = is_last && !o.head;
    const bool relu = !is_last || (o.head && (!o.encoder.empty() || o.readout != Readout::none));
    spec.layers.push_back({.arch = o.arch,
                           .out = gives_outputs ? o.classes : o.hidden,
                           .relu = relu,
                           .dropout = relu ? o.dropout : 0,
                           .reduce = o.reduce,
                           .kernel = o.kernel,
                           .max_after_weights = o.max_after_weights,
                           .normalize = o.normalize,
                           .residual = o.residual,
                           .edge_shape = o.edge_shape,
                           .heads = o.heads,
                           .concat = !attends || !gives_outputs,
                           .attention_dropout = attends ? o.dropout : 0,
                           .hidden = gives_outputs ? gin_hidden : 0});
  }
  return spec;
}

inline std::optional<StackOptions> ModelSpec::as_stack() const {
  if (layers.empty() || outputs() == 0 || has_types()) return std::nullopt;
  const LayerSpec& first = layers.front();
  StackOptions o{.classes = outputs(),
                 .layers = layers.size(),
                 .reduce = first.reduce,
                 .dropout = first.relu ? first.dropout : first.attention_dropout,
                 .head = head.outputs != 0,
                 .checkpointing = checkpointing,
                 .kernel = first.kernel,
                 .max_after_weights = first.max_after_weights,
                 .normalize = first.normalize,
                 .residual = first.residual,
                 .edge_shape = first.edge_shape,
                 .arch = first.arch,
                 .heads = first.heads,
                 .features = false,
                 .readout = head.readout};
  if (o.head || o.layers > 1) o.hidden = first.out;
  if (first.hidden != 0) o.hidden = first.hidden;
  if (const InputSpec* stored = input(InputKind::features)) {
    o.features = true;
    o.shape = stored->shape;
    o.encoder = stored->encoder.channels;
    o.encoder_kernel = stored->encoder.kernel;
    o.encoder_stride = stored->encoder.stride;
  }
  if (const InputSpec* learned = input(InputKind::embedding)) {
    o.embedding = learned->width;
    o.nodes = learned->rows;
  }
  if (stack(o) != *this) return std::nullopt;
  return o;
}

}  // namespace sagebrush
