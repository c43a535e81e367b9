#pragma once

// Refuses a ModelSpec that describes no model, or that has a setting which would have no effect.

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/model/detail/typed_spec.hpp"
#include "sagebrush/model/spec.hpp"

namespace sagebrush::detail {

/// The spatial axes of the rows that the layers see, from 0 to 3.
inline std::size_t spatial_axes(const ModelSpec& spec) {
  const InputSpec* stored = spec.input(InputKind::features);
  if (stored == nullptr || stored->shape.empty() || !stored->encoder.channels.empty()) return 0;
  return std::min<std::size_t>(stored->shape.size() - 1, 3);
}

inline void check_inputs(const ModelSpec& spec, std::string_view who) {
  if (spec.inputs.empty()) fail(who, ": no inputs; give it features, an embedding, or both");
  for (const InputSpec& input : spec.inputs) {
    if (!spec.has_types() && &input != spec.input(input.kind))
      fail(who, ": two inputs of one kind; give it features, an embedding, or one of each");
    if (input.kind == InputKind::features) {
      if (input.rows == 0 && input.width == 0) continue;
      fail(who, ": an input of features has rows or a width; give those only to an embedding");
    }
    if (!input.shape.empty() || input.encoder != EncoderSpec())
      fail(who, ": an embedding has a shape or an encoder; give it only rows and a width");
    if (input.rows == 0 || input.width == 0) {
      fail(who, ": an embedding of ", input.rows, " rows and width ", input.width,
           "; give it a row for each node, and a width of at least 1");
    }
  }
}

/// Names the first setting of `layer` that its architecture does not have. Null if there is none.
inline const char* foreign_setting(const LayerSpec& layer) {
  if (!has_attention(layer.arch)) {
    if (layer.heads != 1 || !layer.concat) return "attention heads";
    if (layer.attention_dropout != 0) return "attention dropout";
  }
  if (layer.arch != Arch::gin && layer.hidden != 0) return "hidden width";
  if (layer.arch == Arch::sage) return nullptr;
  if (layer.reduce != Reduce::mean && layer.arch != Arch::rgcn) return "choice of aggregator";
  if (layer.kernel != 1) return "kernel";
  if (layer.max_after_weights) return "max_after_weights";
  if (layer.normalize) return "normalize";
  if (layer.residual) return "residual";
  return layer.edge_shape.empty() ? nullptr : "edge features";
}

inline bool has_part_of_types(const ModelSpec& spec) {
  return !spec.relations.empty() ||
         std::ranges::count(spec.layers, Arch::rgcn, &LayerSpec::arch) != 0 ||
         std::ranges::any_of(spec.inputs, [](const InputSpec& own) { return !own.type.empty(); });
}

/// `who` starts each message. This allocates nothing that depends on the spec's numbers.
SAGEBRUSH_OUT_OF_LINE void check_spec(const ModelSpec& spec, std::string_view who) {
  check_inputs(spec, who);
  if (spec.has_types()) {
    const TypedSpec checked(spec, who);
  } else if (has_part_of_types(spec)) {
    fail(who, ": rgcn layers and relations need node types; give it a dataset that has them, and ",
         "name a type for every input");
  }
  if (spec.layers.empty()) fail(who, ": no layers; give one for each fanout");
  for (std::size_t i = 0; i < spec.layers.size(); ++i) {
    const LayerSpec& layer = spec.layers[i];
    const std::string where = text(who, ": layer ", i);
    if (const char* setting = foreign_setting(layer)) {
      fail(where, " is ", name_of(layer.arch), ", which has no ", setting,
           "; leave that setting out, or use another architecture");
    }
    if (layer.out == 0)
      fail(where, " has no outputs; give every layer at least one input and one output channel");
    if (layer.heads == 0 || (layer.concat && layer.out % layer.heads != 0)) {
      fail(where, " has ", layer.heads, " heads for ", layer.out,
           " channels; give a number of heads that divides the channels");
    }
    for (const float rate : {layer.dropout, layer.attention_dropout}) {
      if (rate >= 0 && rate < 1) continue;
      fail(where, " has a dropout rate of ", rate, "; give one of at least 0 and below 1");
    }
    if (layer.kernel != 1 && spatial_axes(spec) == 0) {
      const InputSpec* stored = spec.input(InputKind::features);
      fail(who, ": a kernel of ", layer.kernel, ", but the layers see vectors; ",
           stored == nullptr || stored->encoder.channels.empty()
               ? "these rows have no positions"
               : "leave out the encoder or the kernel");
    }
  }
}

/// Inputs lie side by side, unless they may be of different node types.
inline std::size_t joined_width(const ModelSpec& spec, std::size_t a, std::size_t b) {
  return spec.has_types() ? std::max(a, b) : saturating_add(a, b);
}

/// Counts the values of one matrix of each of a valid spec's layers. The whole model is at most a
/// few times as large, so a file that has fewer values is refused before anything is allocated.
inline std::size_t least_parameters(const ModelSpec& spec) {
  std::size_t total = 0;
  const auto add = [&](std::size_t out, std::size_t in, std::size_t kernel, std::size_t axes) {
    Extents matrix(axes, kernel);
    matrix.push_back(out);
    matrix.push_back(in);
    total = saturating_add(total, element_count(matrix));
  };
  std::size_t width = 0;
  std::size_t before = 1;  // What the layer takes of any node type.
  for (const InputSpec& input : spec.inputs) {
    Extents row = input.kind == InputKind::embedding ? Extents{input.width} : input.shape;
    if (row.empty()) row.push_back(1);
    const auto& [channels, kernel, stride] = input.encoder;
    for (const std::size_t out : channels) {
      add(out, row.front(), kernel, row.size() - 1);
      for (std::size_t& length : row)
        length = ((std::max<std::size_t>(length, 1) - 1) / std::max<std::size_t>(stride, 1)) + 1;
      row.front() = out;
    }
    width = joined_width(spec, width, channels.empty() ? row.front() : element_count(row));
  }
  for (const LayerSpec& layer : spec.layers) {
    const std::size_t out = saturating_mul(layer.out, layer.concat ? 1 : layer.heads);
    if (layer.arch == Arch::gin) {
      const std::size_t hidden = layer.hidden != 0 ? layer.hidden : out;
      add(hidden, std::exchange(width, hidden), 1, 0);
    }
    add(out, width, layer.kernel, spatial_axes(spec));
    add(saturating_mul(out, spec.relations.size()), std::exchange(before, layer.out), 1, 0);
    if (const Extents& edges = layer.edge_shape; !edges.empty())
      add(out, edges.front(), layer.kernel, edges.size() > 1 ? spatial_axes(spec) : 0);
    width = layer.out;
  }
  add(spec.head.outputs, width, 1, 0);
  add(saturating_add(spec.head.relations, spec.head.edge_outputs), spec.outputs(), 1, 0);
  return total;
}

}  // namespace sagebrush::detail
