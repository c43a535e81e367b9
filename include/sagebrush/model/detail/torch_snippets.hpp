#pragma once

// The pieces of Python from which TorchModule makes its file.
//
// tests/fixtures/make_torch_fixtures.py runs the result in PyTorch. Run it after any change here.

#include <cstddef>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/model/detail/spec_fields.hpp"
#include "sagebrush/model/spec.hpp"

namespace sagebrush::detail::python {

/// Starts every generated file, and so tells it from a file of the user's.
inline constexpr std::string_view first_line =
    "# Written by Sagebrush. Exporting again replaces this file, unless you remove this line.\n";

/// Appends a line at that depth of indentation.
template <class... Parts>
void line(std::string& code, std::size_t depth, const Parts&... parts) {
  code += text(std::string(4 * depth, ' '), parts..., "\n");
}

/// The arguments of Model.forward(), broken into lines as a formatter would for 100 columns.
inline std::string wrapped(std::string arguments) {
  if (arguments.size() <= 72) return arguments;
  const std::string indent = "\n        ";
  if (arguments.size() > 92) {
    for (std::size_t at = 0; (at = arguments.find(", ", at)) != std::string::npos;)
      arguments.replace(++at, 1, indent);
    arguments += ",";
  }
  return text(indent, arguments, "\n    ");
}

/// Such as "3, 1, 1".
inline std::string numbers(const Extents& extents) {
  const std::string list = shape_text(extents);
  return list.substr(1, list.size() - 2);
}

/// A constant that lists `names`, or nothing if there are none. This is the only way by which a
/// user's text enters the file. Python reads each of JSON's escapes as JSON does, and bytes that
/// are not UTF-8 become U+FFFD.
inline std::string name_list(const char* constant, const std::vector<std::string>& names) {
  if (names.empty()) return "";
  std::string code = text(constant, " = [\n");
  std::string row;
  for (const std::string& name : names) {
    const std::string literal =
        nlohmann::json(name).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    if (!row.empty() && row.size() + literal.size() > 94) line(code, 1, std::exchange(row, ""));
    row += text(row.empty() ? "" : " ", literal, ",");
  }
  line(code, 1, row);
  return code + "]  # fmt: skip\n";
}

/// The class that holds a graph's edges, and reduces messages over them.
inline std::string edges_class(bool is_weighted) {
  return text("\n\nclass Edges:\n    def __init__(self, nodes: int, index: Tensor",
              is_weighted ? ", weight: Tensor" : "", R"py() -> None:
        self.nodes = nodes
        self.sources, self.destinations = index.long()
)py",
              is_weighted ? "        self.weight = weight\n" : "", R"py(
    def reduce(self, messages: Tensor, how: str) -> Tensor:
        """From a row for each edge to a row for each node. A node with no in-edges gets zeros."""
        column = [-1] + [1] * (messages.dim() - 1)
)py",
              is_weighted ? "        messages = messages * self.weight.reshape(column)\n" : "",
              R"py(        index = self.destinations.reshape(column).expand_as(messages)
        zeros = messages.new_zeros(self.nodes, *messages.shape[1:])
        return zeros.scatter_reduce(0, index, messages, how, include_self=False)
)py");
}

inline constexpr const char* scaling_class = R"py(

class Scaling(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("deviation", torch.ones(shape))

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.deviation
)py";

inline constexpr const char* load_function = R"py(

def load(path: str) -> Model:
    """Reads the state dict that was exported with this file."""
    model = Model()
    model.load_state_dict(load_file(path), strict=True)
    return model.eval()
)py";

/// A linear layer if there are no spatial axes, and otherwise a convolution that keeps the grid.
inline std::string weights(std::string_view in, std::size_t kernel, std::size_t axes, bool bias) {
  const char* end = bias ? ")" : ", bias=False)";
  if (axes == 0) return text("nn.Linear(", in, ", outputs", end);
  return text("nn.Conv", axes, "d(", in, ", outputs, ", kernel,
              kernel == 1 ? "" : text(", padding=", kernel / 2), end);
}

/// The statements of TensorSageLayer that give `y`, up to the normalisation.
inline std::string sage_sum(const LayerSpec& layer, std::size_t axes) {
  const bool is_max = layer.reduce == Reduce::max;
  const bool has_vectors = layer.edge_shape.size() == 1;
  const std::string how = text(", \"", is_max ? "a" : "",
                               reduce_names.at(static_cast<std::size_t>(layer.reduce)), "\")");
  std::string everywhere;  // Spreads a vector over the positions.
  for (std::size_t axis = 0; axis < axes; ++axis) everywhere += ", None";
  if (axes != 0) everywhere = text("[...", everywhere, "]");

  std::string code;
  line(code, 2, "messages = ",
       layer.edge_shape.size() > 1 ? "torch.cat([x[edges.sources], edge_features], 1)"
                                   : "x[edges.sources]");
  if (is_max && layer.max_after_weights) {
    line(code, 2, "messages = self.W_neigh(messages)",
         has_vectors ? text(" + self.edge_bias_proj(edge_features)", everywhere) : "");
    line(code, 2, "y = self.W_self(x) + edges.reduce(messages", how);
    return code;
  }
  line(code, 2, "y = self.W_self(x) + self.W_neigh(edges.reduce(messages", how, ")");
  if (!has_vectors) return code;
  if (is_max) {
    line(code, 2, "# The maximum precedes the projection, whose bias weighs a feature that is 1.");
    line(code, 2, "largest = edges.reduce(nn.functional.pad(edge_features, (0, 1), value=1)", how);
    line(code, 2, "weight, bias = self.edge_bias_proj.weight, self.edge_bias_proj.bias");
    line(code, 2, "y = y + (largest[:, :-1] @ weight.T + largest[:, -1:] * bias)", everywhere);
  } else {
    line(code, 2, "y = y + edges.reduce(self.edge_bias_proj(edge_features)", how, everywhere);
  }
  return code;
}

/// The body of a layer's class. Layers that differ only in their widths have the same one.
inline std::string sage_class(const LayerSpec& layer, std::size_t axes) {
  const Extents& edges = layer.edge_shape;
  std::string code;
  line(code, 1, "def __init__(self, inputs: int, outputs: int) -> None:");
  line(code, 2, "super().__init__()");
  line(code, 2, "self.W_self = ", weights("inputs", layer.kernel, axes, true));
  const std::string joined = edges.size() > 1 ? text("inputs + ", edges.front()) : "inputs";
  line(code, 2, "self.W_neigh = ", weights(joined, layer.kernel, axes, false));
  if (edges.size() == 1)
    line(code, 2, "self.edge_bias_proj = nn.Linear(", edges.front(), ", outputs)");
  if (layer.residual) {
    line(code, 2, "self.res_proj: nn.Module = nn.Identity()");
    line(code, 2, "if inputs != outputs:");
    line(code, 3, "self.res_proj = ", weights("inputs", 1, axes, false));
  }
  code += "\n";
  line(code, 1, "def forward(self, x: Tensor, edges: Edges",
       edges.empty() ? "" : ", edge_features: Tensor", ") -> Tensor:");
  code += sage_sum(layer, axes);
  if (layer.normalize) line(code, 2, "y = nn.functional.normalize(y, dim=1)");
  line(code, 2, "return y", layer.residual ? " + self.res_proj(x)" : "");
  return code;
}

/// The body of GinLayer's class.
inline std::string gin_class(std::size_t axes) {
  const auto linear = [axes](const char* widths) {
    return axes == 0 ? text("nn.Linear(", widths, "),")
                     : text("nn.Conv", axes, "d(", widths, ", 1),");
  };
  std::string code;
  line(code, 1, "eps: Tensor\n");
  line(code, 1, "def __init__(self, inputs: int, hidden: int, outputs: int) -> None:");
  line(code, 2, "super().__init__()");
  line(code, 2, R"(self.register_buffer("eps", torch.zeros(1)))");
  line(code, 2, "self.nn = nn.Sequential(");
  line(code, 3, linear("inputs, hidden"));
  line(code, 3, "nn.BatchNorm", axes == 0 ? 1 : axes, "d(hidden),");
  line(code, 3, "nn.ReLU(),");
  line(code, 3, linear("hidden, outputs"));
  line(code, 2, ")\n");
  line(code, 1, "def forward(self, x: Tensor, edges: Edges) -> Tensor:");
  line(code, 2, R"(return self.nn((1 + self.eps) * x + edges.reduce(x[edges.sources], "sum")))");
  return code;
}

inline constexpr const char* pool_function = R"py(

def pool(x: Tensor, batch: Tensor, graphs: int, how: str) -> Tensor:
    """From a row for each node to a row for each graph. A graph with no nodes gets zeros."""
    zeros = x.new_zeros(graphs, x.shape[1])
    return zeros.scatter_reduce(0, batch[:, None].expand_as(x), x, how, include_self=False)
)py";

inline constexpr const char* attention_class = R"py(

class Attention(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.gate_nn = nn.Linear(inputs, 1, bias=False)

    def forward(self, x: Tensor, batch: Tensor, graphs: int) -> Tensor:
        scores = self.gate_nn(x)
        weights = (scores - pool(scores.detach(), batch, graphs, "amax")[batch]).exp()
        weights = weights / pool(weights, batch, graphs, "sum")[batch]
        return pool(weights * x, batch, graphs, "sum")
)py";

}  // namespace sagebrush::detail::python
