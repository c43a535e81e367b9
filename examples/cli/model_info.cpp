#include "model_info.hpp"

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "message.hpp"
#include "model_file.hpp"
#include "model_flags.hpp"
#include "output.hpp"
#include "train_output.hpp"
#include "values.hpp"

namespace sb = sagebrush;

namespace cli {
namespace {

/// What a model may scale, and how the names of its tensors begin. docs/saving.md lists them.
constexpr std::array<std::pair<const char*, const char*>, 4> scaling_prefixes = {
    {{"features", "sagebrush.standardization."},
     {"edge_features", "sagebrush.edge_scaling."},
     {"edge_weights", "sagebrush.edge_weight_scaling."},
     {"targets", "sagebrush.target_scaling."}}};

/// What a file tells of its model.
struct ModelFacts {
  explicit ModelFacts(Text file) : saved(open_model(file, {})) {
    if (saved.info.architecture || saved.info.spec) spec = saved.spec();
    if (saved.weights.schema || saved.info.task != sb::Task::multiclass) task = saved.info.task;
    labels_edges = spec && spec->head.edge_outputs != 0;
    if (labels_edges)
      task = spec->head.edge_outputs == 1 ? sb::Task::regression : sb::Task::multiclass;
    for (const auto& [name, array] : saved.weights) {
      const bool is_statistic = name.ends_with("running_mean") || name.ends_with("running_var");
      const bool is_fixed = is_statistic || (spec && name.ends_with(".eps"));
      if (!name.starts_with("sagebrush.") && !is_fixed) parameters += array.values.size();
    }
    for (const sb::InputSpec& input : spec ? spec->inputs : std::vector<sb::InputSpec>())
      parameters += input.rows * input.width;
    for (const auto& [what, prefix] : scaling_prefixes) {
      const auto mean = saved.weights.find(text(prefix, "mean"));
      const auto deviation = saved.weights.find(text(prefix, "deviation"));
      if (mean == saved.weights.end() || deviation == saved.weights.end()) continue;
      scaling[what] = {{"mean", mean->second.values}, {"deviation", deviation->second.values}};
    }
    if (spec && spec->head.edge_outputs == 1) {
      scaling["targets"] = {{"mean", Json::array({spec->head.edge_mean})},
                            {"deviation", Json::array({spec->head.edge_deviation})}};
    }
  }

  sb::Task scored_task() const { return task.value_or(saved.info.task); }

  sb::SavedModel saved;
  std::optional<sb::ModelSpec> spec;  ///< Empty for the weights of a model of the user's own.
  std::optional<sb::Task> task;       ///< Empty if the file does not tell.
  bool labels_edges = false;          ///< The file of such a model has the task of links.
  std::size_t parameters = 0;
  Json scaling = Json::object();
};

bool attends(const sb::LayerSpec& layer) {
  return layer.arch == sb::Arch::gat || layer.arch == sb::Arch::gatv2;
}

std::string aggregator_of(const sb::LayerSpec& layer) {
  return aggregators().at(static_cast<std::size_t>(layer.reduce));
}

/// The shortest decimal of a float, which JSON would otherwise widen to 0.10000000149011612.
double as_typed(float value) { return std::stod(text(value)); }

Json input_json(const sb::InputSpec& input) {
  if (input.kind == sb::InputKind::embedding)
    return {{"kind", "embedding"}, {"rows", input.rows}, {"width", input.width}};
  Json json{{"kind", "features"}, {"shape", input.shape}};
  if (const auto& [channels, kernel, stride] = input.encoder; !channels.empty())
    json["encoder"] = {{"channels", channels}, {"kernel", kernel}, {"stride", stride}};
  return json;
}

Json layer_json(const sb::LayerSpec& layer) {
  Json json{{"arch", name_of(layer.arch)},
            {"out", layer.out},
            {"relu", layer.relu},
            {"dropout", as_typed(layer.dropout)}};
  if (attends(layer)) {
    json.update(Json{{"heads", layer.heads},
                     {"concat", layer.concat},
                     {"attention_dropout", as_typed(layer.attention_dropout)}});
  } else if (layer.arch == sb::Arch::gin) {
    json["hidden"] = layer.hidden != 0 ? layer.hidden : layer.out;
  } else if (layer.arch == sb::Arch::sage) {
    json.update(Json{{"aggregator", aggregator_of(layer)},
                     {"max_after_weights", layer.max_after_weights},
                     {"normalize", layer.normalize},
                     {"residual", layer.residual},
                     {"kernel", layer.kernel},
                     {"edge_shape", layer.edge_shape.empty() ? Json() : Json(layer.edge_shape)}});
  }
  return json;
}

Json checkpoint_json(const sb::TrainingState& state, sb::Task task) {
  Json json{{"steps", state.steps},
            {"epochs", state.epoch},
            {"batch", state.batch},
            {"batches", state.batches},
            {"loss", state.loss},
            {"best_epoch", state.val || state.test ? Json(state.best_epoch + 1) : Json()}};
  add_scores(json, "val_", task, state.val);
  add_scores(json, "test_", task, state.test);
  return json;
}

Json facts_json(const ModelFacts& facts) {
  const sb::SavedModel& saved = facts.saved;
  const sb::Schema schema = saved.weights.schema.value_or(sb::Schema());
  Json json{{"imported", saved.is_imported},
            {"task", facts.task ? Json(name_of(*facts.task)) : Json()},
            {"edge_labels", facts.labels_edges},
            {"parameters", facts.parameters},
            {"arch", nullptr},
            {"inputs", nullptr},
            {"layers", nullptr},
            {"readout", nullptr},
            {"head", nullptr},
            {"outputs", nullptr},
            {"row_shape", saved.weights.schema ? Json(schema.shape) : Json()},
            {"dtype", saved.weights.schema ? Json(name_of(schema.dtype)) : Json()},
            {"feature_names", schema.feature_names},
            {"class_names", schema.class_names},
            {"edge_weights", saved.info.edge_weights},
            {"scaling", facts.scaling},
            {"checkpoint",
             saved.training ? checkpoint_json(*saved.training, facts.scored_task()) : Json()},
            {"notes", saved.info.notes}};
  if (!facts.spec) return json;
  const sb::ModelSpec& spec = *facts.spec;
  json["arch"] = name_of(spec.layers.front().arch);
  for (const sb::InputSpec& input : spec.inputs) {
    json["inputs"].push_back(input_json(input));
    if (spec.has_types()) json["inputs"].back()["type"] = sb::printable(input.type);
  }
  for (Text relation : spec.relations) json["relations"].push_back(sb::printable(relation));
  for (const sb::LayerSpec& layer : spec.layers) {
    json["layers"].push_back(layer_json(layer));
    if (layer.arch != spec.layers.front().arch) json["arch"] = "mixed";
  }
  if (spec.head.readout != sb::Readout::none) json["readout"] = name_of(spec.head.readout);
  json["head"] = spec.head.outputs != 0;
  json["outputs"] = spec.outputs();
  if (facts.labels_edges) json["edge_outputs"] = spec.head.edge_outputs;
  if (facts.task == sb::Task::links) json["score"] = spec.head.relations != 0 ? "distmult" : "dot";
  return json;
}

std::string input_text(const sb::InputSpec& input) {
  if (input.kind == sb::InputKind::embedding)
    return text("an embedding of width ", input.width, " for ", input.rows, " nodes");
  const auto& [channels, kernel, stride] = input.encoder;
  return text("features of shape ", shape_text(input.shape),
              channels.empty() ? ""
                               : text(", through an encoder of ", shape_text(channels),
                                      " channels, kernel ", kernel, ", stride ", stride));
}

/// Another library's weights do not show the aggregator.
std::string layer_text(const sb::LayerSpec& layer, bool is_imported) {
  std::string line = text(name_of(layer.arch), ", ", layer.out, " channels");
  const auto add = [&](bool present, const auto&... words) {
    if (present) line += text(", ", words...);
  };
  add(layer.arch == sb::Arch::sage && !is_imported, aggregator_of(layer),
      layer.max_after_weights ? " after the weights" : "");
  add(attends(layer) && layer.heads != 1, layer.heads, " heads", layer.concat ? "" : " averaged");
  add(layer.attention_dropout != 0, "attention dropout ", layer.attention_dropout);
  add(layer.hidden != 0, layer.hidden, " inside");
  add(layer.kernel != 1, "kernel ", layer.kernel);
  add(!layer.edge_shape.empty(), "edge features of shape ", shape_text(layer.edge_shape));
  add(layer.normalize, "normalised");
  add(layer.residual, "residual");
  add(layer.relu, "ReLU");
  add(layer.dropout != 0, "dropout ", layer.dropout);
  return line;
}

void print_architecture(const sb::ModelSpec& spec, bool is_imported) {
  for (const sb::InputSpec& input : spec.inputs) {
    print_line("input      ", sb::printable(input.type), input.type.empty() ? "" : ": ",
               input_text(input));
  }
  for (Text relation : spec.relations) print_line("relation   ", sb::printable(relation));
  for (const sb::LayerSpec& layer : spec.layers)
    print_line("layer      ", layer_text(layer, is_imported));
  const bool reads_out = spec.head.readout != sb::Readout::none;
  if (reads_out) print_line("readout    ", name_of(spec.head.readout), ", over each graph's nodes");
  if (spec.head.outputs != 0)
    print_line("head       linear, after the ", reads_out ? "readout" : "mean over positions");
  if (spec.head.relations != 0) print_line("score      distmult");
  if (spec.head.edge_outputs == 0) {
    print_line("outputs    ", spec.outputs());
    return;
  }
  print_line("head       linear, on the product of the outputs of an edge's two ends");
  print_line("outputs    ", spec.outputs(), " for each node, ", spec.head.edge_outputs,
             " for each edge");
}

void print_checkpoint(const sb::TrainingState& state, sb::Task task) {
  print_line(
      "checkpoint after step ", state.steps, ": ", state.epoch,
      state.epoch == 1 ? " epoch" : " epochs",
      state.batch == 0 ? "" : text(", and ", state.batch, " of ", state.batches, " batches"));
  if (!state.val && !state.test) return;
  const sb::Metric metric = sb::usual_metric(task);
  print_line("best epoch ", state.best_epoch + 1, merit_text("val", task, metric, state.val),
             merit_text("test", task, metric, state.test));
}

void print_facts(const ModelFacts& facts) {
  const sb::SavedModel& saved = facts.saved;
  if (saved.is_imported) print_line("model      a state dict for another library");
  if (!facts.spec) print_line("model      the weights of a custom model, with no architecture");
  print_line("task       ", facts.task ? name_of(*facts.task) : "not recorded",
             facts.labels_edges ? ", of the edges' labels" : "");
  if (facts.spec) print_architecture(*facts.spec, saved.is_imported);
  print_line("parameters ", facts.parameters);
  if (const std::optional<sb::Schema>& schema = saved.weights.schema) {
    if (schema->node_types.empty()) {
      print_line("trained on rows of shape ", shape_text(schema->shape), " in ",
                 name_of(schema->dtype), schema->edge_weights ? ", with edge weights" : "");
    }
    print_names("columns    ", schema->feature_names);
    print_names(schema->task == sb::Task::regression ? "targets    " : "classes    ",
                schema->class_names);
  }
  Names scaled;
  for (const auto& entry : facts.scaling.items()) scaled.push_back(entry.key());
  print_line("scaling    ", scaled.empty() ? "none" : joined(scaled, ", "));
  if (saved.training) print_checkpoint(*saved.training, facts.scored_task());
  for (const auto& [name, value] : saved.info.notes)
    print_line("note       ", without_controls(name), " ", without_controls(value));
}

}  // namespace

void print_model_info(Text file, bool as_json) {
  const ModelFacts facts(file);
  if (as_json) {
    print_json(facts_json(facts));
  } else {
    print_facts(facts);
  }
}

}  // namespace cli
