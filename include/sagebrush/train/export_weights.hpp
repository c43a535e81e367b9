#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/blob.hpp"
#include "sagebrush/io/detail/input_files.hpp"
#include "sagebrush/io/file_system.hpp"
#include "sagebrush/model/detail/torch_module.hpp"
#include "sagebrush/model/detail/torch_snippets.hpp"
#include "sagebrush/train/detail/typed_export.hpp"
#include "sagebrush/train/saved_model.hpp"

namespace sagebrush {

enum class Library : std::uint8_t {
  pyg,      ///< The state dict of torch_geometric.nn.GraphSAGE, GCN or GAT.
  tgraphx,  ///< That of a module with a list of TensorGraphSAGELayer, `layers`, and maybe a `head`.
  torch,    ///< That of a plain PyTorch module, whose source is written to torch_module_path().
};

/// Where an export for Library::torch puts its Python file: `net.py` for `net.safetensors`.
inline std::filesystem::path torch_module_path(std::filesystem::path weights) {
  return weights.replace_extension(".py");
}

namespace detail {

inline constexpr const char* exported_schema_key = "sagebrush_schema";

/// The names of a layer's parameters: each is Sagebrush's, then PyG's.
inline std::vector<std::pair<std::string_view, std::string_view>> pyg_names(Arch arch) {
  const auto same = [](std::string_view name) { return std::pair(name, name); };
  if (arch == Arch::gcn) return {same("lin.weight"), same("bias")};
  if (arch == Arch::gat)
    return {same("att_src"), same("att_dst"), same("lin.weight"), same("bias")};
  if (arch == Arch::gatv2) {
    return {same("att"),          same("lin_l.weight"), same("lin_l.bias"),
            same("lin_r.weight"), same("lin_r.bias"),   same("bias")};
  }
  return {{"W_neigh.weight", "lin_l.weight"},
          {"W_self.bias", "lin_l.bias"},
          {"W_self.weight", "lin_r.weight"}};
}

/// Lists all that would make the library's outputs differ. Empty if nothing would.
inline std::string missing_in(Library library, const StackOptions& o, bool edge_weights) {
  std::string list;
  const auto add = [&](bool present, std::string_view what) {
    if (present) list += text(list.empty() ? "" : ", ", what);
  };
  add(!o.encoder.empty(), "an encoder");
  add(o.kernel != 1, "kernels longer than 1");
  add(o.readout != Readout::none, "a readout");
  if (library == Library::tgraphx) {
    add(o.embedding != 0, "an embedding");
    add(o.arch != Arch::sage, text(name_of(o.arch), " layers"));
    add(o.reduce == Reduce::sum, "a sum of neighbours");
    add(o.reduce == Reduce::max && !o.max_after_weights, "a maximum before the weights");
    return list;
  }
  add(o.arch == Arch::gin, "a batch norm inside each layer and none between them");
  add(o.shape.size() > 1, "rows with positions");
  add(o.head, "a linear head");
  add(o.residual, "residuals");
  add(o.reduce == Reduce::max && o.max_after_weights, "a maximum after the weights");
  add(!o.edge_shape.empty(), "edge features");
  add(edge_weights && o.arch != Arch::gcn, "edge weights");
  return list;
}

/// The same for any spec, and for Library::torch too.
inline std::string missing_in(Library library, const ModelSpec& spec, bool edge_weights) {
  if (library != Library::torch) {
    const std::optional<StackOptions> stack = spec.as_stack();
    return stack ? missing_in(library, *stack, edge_weights)
                 : "layers that ModelSpec::stack() would not make";
  }
  std::string list = spec.input(InputKind::embedding) != nullptr ? "an embedding" : "";
  for (const Arch arch : {Arch::gcn, Arch::gat, Arch::gatv2}) {
    const auto has_it = [&](const LayerSpec& layer) { return layer.arch == arch; };
    if (std::any_of(spec.layers.begin(), spec.layers.end(), has_it))
      list += text(list.empty() ? "" : ", ", name_of(arch), " layers");
  }
  return list;
}

/// The class in torch_geometric.nn that is a stack of such layers.
inline const char* pyg_class(Arch arch) {
  if (has_attention(arch)) return "GAT";
  if (arch == Arch::gin) return "GIN";
  return arch == Arch::gcn ? "GCN" : "GraphSAGE";
}

/// Throws unless the library can express the model. The message names an export that can.
inline void check_exportable(const SavedModel& model, const ModelSpec& spec, Library library) {
  const auto missing = [&](Library in) { return missing_in(in, spec, model.info.edge_weights); };
  if (missing(library).empty()) return;
  const std::array<std::string, 3> modules = {text("PyG's ", pyg_class(spec.layers.front().arch)),
                                              "TGraphX's TensorGraphSAGELayer",
                                              "the export to plain PyTorch"};
  const char* cure = "train without, or read this file's own tensors with safetensors";
  if (missing(Library::pyg).empty()) cure = "export it with --as pyg, or Library::pyg";
  if (missing(Library::torch).empty()) cure = "export it with --as torch, or Library::torch";
  fail(model.path, ": ", modules.at(static_cast<std::size_t>(library)), " has no counterpart for ",
       missing(library), "; ", cure);
}

inline std::string shared_arguments(const StackOptions& o) {
  return text("aggr=\"", reduce_names.at(static_cast<std::size_t>(o.reduce)), "\"",
              o.normalize ? ", normalize=True" : "");
}

/// The modules that scale an export's inputs, edge features and outputs, as in `scaling_tensors`.
inline constexpr std::array<const char*, 3> scaling_modules = {"scale_inputs", "scale_edges",
                                                               "restore_targets"};

/// Adds a scaling as a batch norm in evaluation mode, which is PyTorch's only module for a factor
/// and a shift for each channel. Returns its expression, or nothing if the model has no such
/// scaling.
///
/// The first layer's weights cannot absorb the shift: a node with no neighbours would then see one
/// whose raw features are all 0.
inline std::string add_scaling(const SavedModel& model, std::size_t which, std::size_t axes,
                               Weights& out) {
  const ChannelScaling scaling =
      record_in(model.weights, model.path.native()).*scaling_tensors.at(which).scaling;
  if (scaling.empty()) return "";
  const auto add = [&](const char* name, const std::vector<float>& values) {
    out[text(scaling_modules.at(which), ".", name)] = {{values.size()}, values};
  };
  const bool restores = scaling_tensors.at(which).scaling == &DataRecord::targets;
  const std::vector<float> zeros(scaling.size());
  add("running_mean", restores ? zeros : scaling.mean());
  add("running_var", std::vector<float>(scaling.size(), 1));
  add("weight", restores ? scaling.deviation() : scaling.factors());
  add("bias", restores ? scaling.mean() : zeros);
  return text("BatchNorm", std::max<std::size_t>(axes, 1), "d(", scaling.size(), ", eps=1e-12)");
}

/// The expression that makes PyG's stack of layers.
inline std::string pyg_stack(const StackOptions& o) {
  std::string arguments;
  if (o.arch == Arch::sage) arguments = ", " + shared_arguments(o);
  if (has_attention(o.arch))
    arguments = text(", heads=", o.heads, o.arch == Arch::gatv2 ? ", v2=True" : "");
  const std::size_t in = (o.features ? Layout::of(0, o.shape).channels : 0) + o.embedding;
  return text(pyg_class(o.arch), "(", in, ", ", o.hidden, ", ", o.layers, ", ", o.classes,
              arguments, ")");
}

/// Copies each layer's weights to `out`, under `prefix` and the names that PyG's layers give them.
inline void add_pyg_layers(const SavedModel& model, const StackOptions& o, std::string_view prefix,
                           Weights& out) {
  for (std::size_t i = 0; i < o.layers; ++i) {
    for (const auto& [ours, theirs] : pyg_names(o.arch)) {
      const auto found = model.weights.find(text("layers.", i, ".", ours));
      if (found == model.weights.end())
        fail(model.path, ": layer ", i, " has no ", ours, "; save it again");
      out[text(prefix, "convs.", i, ".", theirs)] = found->second;
    }
  }
}

/// Adds the embedding's rows to `out`, and returns the entries of a Sequential that look them up by
/// `n_id` and join them to `x`.
inline std::string add_pyg_embedding(const SavedModel& model, const StackOptions& o, Weights& out) {
  const auto found = model.weights.streamed.find(streamed_names::embedding);
  if (found == model.weights.streamed.end() || found->second.shape != Extents{o.nodes, o.embedding})
    fail(model.path, ": it lacks the embedding that it describes; save it again");
  out.streamed["embedding.weight"] = found->second;
  return text(
      "embedding=(Embedding(", o.nodes, ", ", o.embedding, "), \"n_id -> ",
      o.features ? R"py(e"), join=(lambda x, e: torch.cat([x, e], 1), "x, e -> x"))py" : "x\")");
}

inline std::string to_pyg(const SavedModel& model, const StackOptions& o, Weights& out) {
  // Each of these is an entry of a Sequential, or empty.
  const auto scaling = [&](std::size_t which) {
    const std::string module = add_scaling(model, which, 0, out);
    return module.empty() ? module : text(scaling_modules.at(which), "=(", module, ", \"x -> x\")");
  };
  std::string before = o.features ? scaling(0) : "";
  if (o.embedding != 0)
    before += text(before.empty() ? "" : ", ", add_pyg_embedding(model, o, out));
  const std::string after = scaling(2);
  if (before.empty() && after.empty()) {
    add_pyg_layers(model, o, "", out);
    return pyg_stack(o);
  }
  add_pyg_layers(model, o, text(name_of(o.arch), "."), out);
  const char* edges = model.info.edge_weights ? "edge_index, edge_weight" : "edge_index";
  const std::string inputs = text(o.features ? "x, " : "", o.embedding != 0 ? "n_id, " : "", edges);
  return text("Sequential(\"", inputs, "\", OrderedDict(", before, before.empty() ? "" : ", ",
              name_of(o.arch), "=(", pyg_stack(o), ", \"x, ", edges, " -> x\")",
              after.empty() ? "" : ", ", after, ")).eval()");
}

inline std::string to_tgraphx(const SavedModel& model, const StackOptions& o, Weights& out) {
  const std::size_t rank = o.shape.size() > 3 ? 3 : 2;
  out = model.weights;
  std::erase_if(out, [](const auto& entry) { return is_scaling_tensor(entry.first); });
  const ChannelScaling weights = record_in(model.weights, model.path.native()).edge_weights;
  for (auto& [name, array] : out) {  // Each message is linear in these.
    const bool is_of_messages =
        name.ends_with("W_neigh.weight") || name.find("edge_bias_proj") != std::string::npos;
    if (weights.empty() || !is_of_messages) continue;
    for (float& value : array.values) value *= weights.factors().front();
  }
  const std::array<std::size_t, 3> axes = {rank, o.edge_shape.size() > 1 ? rank : 0, 0};
  std::string scalings;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (const std::string module = add_scaling(model, i, axes.at(i), out); !module.empty())
      scalings += text(", \"", scaling_modules.at(i), "\": ", module);
  }
  for (auto& [name, array] : out) {
    if (name.ends_with("W_self.weight") || name.ends_with("W_neigh.weight") ||
        name.ends_with("res_proj.weight")) {
      array.shape.resize(2 + rank, 1);
    }
  }
  std::string arguments =
      text(shared_arguments(o), o.residual ? ", residual=True" : "", ", spatial_rank=", rank);
  if (!o.edge_shape.empty()) {
    arguments +=
        text(", use_edge_features=True, edge_dim=", o.edge_shape.front(), ", edge_features_kind=\"",
             o.edge_shape.size() > 1 ? "spatial" : "vector", "\"");
  }
  Extents widths(o.layers + 1, o.hidden);
  widths.front() = Layout::of(0, o.shape).channels;
  if (!o.head) widths.back() = o.classes;
  return text("ModuleDict({\"layers\": ModuleList(TensorGraphSAGELayer(i, o, ", arguments,
              ") for i, o in pairwise(", shape_text(widths), "))",
              o.head ? text(", \"head\": Linear(", o.hidden, ", ", o.classes, ")") : "", scalings,
              "})", scalings.empty() ? "" : ".eval()");
}

inline std::string export_with_types(const SavedModel& model, const ModelSpec& spec,
                                     Library library, const std::filesystem::path& out) {
  if (library != Library::pyg)
    fail(model.path, ": only the export to PyG takes node types; use --as pyg, or Library::pyg");
  if (const std::string missing = TypedExport::missing(spec, model.info.edge_weights);
      !missing.empty()) {
    fail(model.path, ": PyG's layers for node types have no counterpart for ", missing,
         "; train without, or read this file's own tensors with safetensors");
  }
  Weights weights;
  const TypedExport typed(model, spec, weights, add_scaling(model, 2, 0, weights));
  nlohmann::json json;
  JsonWriter{json}("schema", typed.schema());
  write_safetensors(
      out, weights,
      {{"format", "pt"}, {"module", typed.module}, {exported_schema_key, json_text(json, out)}});
  return typed.module;
}

inline Weights torch_state_dict(const SavedModel& model, const TorchModule& module) {
  Shapes shapes;
  for (const auto& parameter : module.parameters()) shapes[parameter.saved] = parameter.shape;
  check_weights(shapes, model.weights, model.path.native());
  Weights out;
  for (const auto& [saved, exported, shape] : module.parameters())
    out[exported] = {shape, model.weights.at(saved).values};
  for (const std::string& name : module.counters()) out[name] = {{}, {0}};
  for (const auto& [name, scaling, shape] : module.scalings()) {
    out[name + ".mean"] = {shape, scaling.mean()};
    out[name + ".deviation"] = {shape, scaling.deviation()};
  }
  return out;
}

/// The user names only the state dict, so the Python file must not take the place of their own.
inline void check_module_path(const std::filesystem::path& source,
                              const std::filesystem::path& weights) {
  check_replaceable(weights);
  check_replaceable(source);
  if (would_replace(source, weights))
    fail(weights, ": the Python file would replace the state dict; end the name with .safetensors");
  if (source.stem() == "torch" || source.stem() == "safetensors")
    fail(source, ": it would hide the package that it imports; give the state dict another name");
  if (std::error_code ignored;
      exists(source, ignored) && !Blob(source).starts_with(python::first_line)) {
    fail(source, ": the export's Python file would replace this one, which no export wrote; ",
         "move it, or give the state dict another name");
  }
}

inline std::string export_to_torch(const SavedModel& model, const ModelSpec& spec,
                                   const std::filesystem::path& out) {
  const TorchModule module(spec, record_in(model.weights, model.path.native()), model.info.task,
                           model.info.edge_weights, model.path.native());
  const Weights weights = torch_state_dict(model, module);
  const std::string code = module.code();
  const std::filesystem::path path = torch_module_path(out);
  check_module_path(path, out);
  // Both files are written in full before either replaces an earlier one.
  AtomicFile source(path);
  source.write(0, std::as_bytes(std::span(code)));
  constexpr const char* expression = "Model()";
  write_safetensors(out, weights, {{"format", "pt"}, {"module", expression}});
  source.commit({});
  return expression;
}

}  // namespace detail

/// Writes the weights under the library's names. Returns the Python expression that makes the
/// module to load them into, which is also the file's metadata "module". For Library::torch,
/// it also writes that module's source to `torch_module_path(out)`.
///
/// Throws, and lists why, if that module could not give the same outputs.
inline std::string export_weights(const SavedModel& model, Library library,
                                  const std::filesystem::path& out) {
  const ModelSpec spec = model.spec();
  if (spec.head.relations != 0 || spec.head.edge_outputs != 0) {
    detail::fail(model.path, ": no export has a counterpart for its ",
                 spec.head.relations != 0 ? "DistMult vectors" : "head for edge labels",
                 "; read this file's own tensors with safetensors");
  }
  if (spec.has_types()) return detail::export_with_types(model, spec, library, out);
  detail::check_exportable(model, spec, library);
  if (library == Library::torch) return detail::export_to_torch(model, spec, out);
  const StackOptions stack = spec.as_stack().value_or(StackOptions());
  Weights weights;
  std::string module = library == Library::pyg ? detail::to_pyg(model, stack, weights)
                                               : detail::to_tgraphx(model, stack, weights);
  Metadata metadata = {{"format", "pt"}, {"module", module}};
  // For import_weights(), if there is anything to tell that the shapes do not.
  if (const Schema schema = model.weights.schema.value_or(Schema());
      schema.task != Task::multiclass || !schema.feature_names.empty() ||
      !schema.class_names.empty() || (schema.edge_weights && stack.arch == Arch::gcn)) {
    nlohmann::json json;
    detail::JsonWriter{json}("schema", schema);
    metadata[detail::exported_schema_key] = detail::json_text(json, out);
  }
  write_safetensors(out, weights, metadata);
  return module;
}

}  // namespace sagebrush
