#include "model_file.hpp"

#include <optional>
#include <sagebrush/train/import_weights.hpp>
#include <string>
#include <utility>
#include <vector>

#include "message.hpp"
#include "model_flags.hpp"

namespace sb = sagebrush;

namespace cli {
namespace {

/// Lists each flag that shapes a model, with the value that it has in this one.
std::vector<std::pair<std::string, std::string>> settings_of(const sb::StackOptions& model) {
  const auto truth = [](bool value) { return value ? "true" : "false"; };
  const bool has_hidden = model.layers > 1 || model.head;
  return {{"--arch", text(name_of(model.arch))},
          {"--hidden", has_hidden ? text(model.hidden) : ""},
          {"--outputs", text(model.classes)},
          {"--heads", text(model.heads)},
          {"--embedding", text(model.embedding)},
          {"--aggregator", aggregators().at(static_cast<std::size_t>(model.reduce))},
          {"--max-after-weights", truth(model.max_after_weights)},
          {"--normalize", truth(model.normalize)},
          {"--residual", truth(model.residual)},
          {"--kernel", text(model.kernel)},
          {"--encoder", sb::shape_text(model.encoder)},
          {"--encoder-kernel", text(model.encoder_kernel)},
          {"--encoder-stride", text(model.encoder_stride)},
          {"--readout", text(name_of(model.readout))}};
}

/// The same layers on the inputs that the flags of a model with node types would give a plain one.
sb::ModelSpec without_types(sb::ModelSpec spec) {
  if (!spec.has_types()) return spec;
  std::vector<sb::InputSpec> inputs = {{.shape = {1}}};
  for (const sb::InputSpec& input : spec.inputs) {
    if (!input.encoder.channels.empty()) inputs.front().encoder = input.encoder;
  }
  if (const sb::InputSpec* learned = spec.input(sb::InputKind::embedding))
    inputs.push_back({.kind = learned->kind, .rows = learned->rows, .width = learned->width});
  spec.inputs = std::move(inputs);
  spec.relations.clear();
  return spec;
}

/// A model that was described in C++, layer by layer, can only be taken as it is.
sb::ModelSpec adopt_custom_model(const sb::SavedModel& file, const Flags& flags,
                                 sb::StackOptions& model) {
  auto settings = settings_of(model);
  settings.emplace_back("--dropout", "");
  for (const auto& setting : settings) {
    if (!flags.has(setting.first)) continue;
    fail(file.path, ": its model's layers are not all alike, so ", setting.first,
         " cannot describe them; leave that flag out");
  }
  sb::ModelSpec spec = file.spec();
  spec.checkpointing = model.checkpointing;
  model.layers = spec.layers.size();
  return spec;
}

}  // namespace

sb::SavedModel open_model(Text file, const sb::StackOptions& layers) {
  sb::Safetensors contents = sb::read_safetensors(file);
  if (sb::SavedModel::is_in(contents)) return sb::SavedModel::of(std::move(contents));
  return sb::import_weights(std::move(contents),
                            {layers.reduce, layers.normalize, layers.residual});
}

sb::ModelSpec adopt_model(const sb::SavedModel& file, const Flags& flags, sb::StackOptions& model) {
  const sb::ModelSpec given = file.spec();
  const std::optional<sb::StackOptions> own = without_types(given).as_stack();
  if (!own) return adopt_custom_model(file, flags, model);
  model = *own;
  model.dropout = 0;
  model.checkpointing = false;
  flags.store_again();

  const auto saved = settings_of(*own);
  const auto asked = settings_of(model);
  for (std::size_t i = 0; i < saved.size(); ++i) {
    if (asked[i] == saved[i]) continue;
    fail(file.path, ": its model has ", saved[i].first.substr(2), " ", saved[i].second,
         ", but the flags ask for ", asked[i].second,
         "; leave that flag out, or train a new model");
  }
  sb::ModelSpec spec = sb::ModelSpec::stack(model);
  if (!given.has_types()) return spec;
  spec.inputs = given.inputs;
  spec.relations = given.relations;
  return spec;
}

sb::SavedModel open_to_run(Text file, const sb::StackOptions& layers) {
  sb::SavedModel saved = open_model(file, layers);
  saved.training.reset();
  return saved;
}

sb::ModelSpec checked_spec(const sb::SavedModel& file, const Flags& flags,
                           sb::StackOptions& model) {
  sb::ModelSpec spec = adopt_model(file, flags, model);
  check_model(flags, model);
  return spec;
}

void describe_model_file(Flags& flags, std::string& file) {
  flags.text("--model", "FILE", file, "A saved model, or PyG's or TGraphX's weights").required =
      true;
}

void describe_foreign_model(Flags& flags, sb::StackOptions& model) {
  flags.group("What another library's weights do not show");
  describe_layers(flags, model);
}

}  // namespace cli
