#pragma once

// Models in safetensors files. docs/saving.md has the format.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/data/standardize.hpp"
#include "sagebrush/infer/detail/stored_shape.hpp"
#include "sagebrush/io/detail/checksum.hpp"
#include "sagebrush/io/detail/crc32.hpp"
#include "sagebrush/io/safetensors.hpp"
#include "sagebrush/model/detail/model_json.hpp"
#include "sagebrush/model/detail/spec_json.hpp"
#include "sagebrush/model/detail/streamed_names.hpp"
#include "sagebrush/model/network.hpp"
#include "sagebrush/nn/graph_sage.hpp"
#include "sagebrush/nn/tensor_graph_sage.hpp"
#include "sagebrush/train/model_weights.hpp"

namespace sagebrush {

/// What a file says of its weights. The weights of a model that fit() trained know their task,
/// their scaling and their edge weights already.
struct ModelInfo {
  Task task = Task::multiclass;
  /// The model's input scaling, which it applies itself. Set it to save a model that a hand-written
  /// loop trained through that Standardization's transform.
  Standardization standardization{};
  bool edge_weights = false;  ///< Whether it was trained on a graph that has them.
  Metadata notes{};           ///< The caller's own.

  // These are two ways to describe the model. If both are set, `spec` counts. save_model() fills
  // them in for a built-in model, and SavedModel::spec() reads whichever is set.
  std::optional<StackOptions> architecture{};  ///< A file of a usual stack opens with this one,
  std::optional<ModelSpec> spec{};             ///< and any other with this one.
};

struct SavedModel {
  std::filesystem::path path{};
  Weights weights{};
  ModelInfo info{};
  std::shared_ptr<const TrainingState> training{};  ///< For FitOptions::resume; may be null.
  bool is_imported = false;  ///< Whether import_weights() read it from another library's file.

  /// Checks the version and the checksum.
  static SavedModel open(const std::filesystem::path& path) { return of(read_safetensors(path)); }
  static SavedModel of(Safetensors file);

  /// Whether save_model() wrote it, and not another library.
  static bool is_in(const Safetensors& file);

  /// Describes the model. Throws if the file holds a custom model's weights, or if its description
  /// is invalid or asks for more parameters than the file has.
  ModelSpec spec() const;

  /// The same as a few numbers. Throws too if the model is not a usual stack.
  const StackOptions& architecture() const {
    spec();
    if (info.architecture && !info.spec) return *info.architecture;
    detail::fail(path, ": no StackOptions describe its model; read its spec()");
  }

  /// Makes the model, with its weights, its schema and its scaling. It gives the saved one's bits.
  template <class Ctx>
  Network<Ctx> rebuild(Ctx& ctx) const {
    Network model(ctx, spec());
    load_weights(model, weights, path.native());
    return model;
  }
};

namespace detail::saved {

inline constexpr const char* version = "1";

// Keys of the metadata, and names of tensors that are not weights.
inline constexpr const char* prefix = "sagebrush.";
inline constexpr const char* version_key = "sagebrush.version";
inline constexpr const char* checksum_key = "sagebrush.checksum";
inline constexpr const char* model_key = "sagebrush.model";
inline constexpr const char* training_key = "sagebrush.training";
inline constexpr const char* parameters = "sagebrush.training.parameters";
inline constexpr const char* best_parameters = "sagebrush.training.best_parameters";
inline constexpr std::string_view optimizer = "sagebrush.training.optimizer.";

template <class Info, class Visit>
void visit_info(Info& info, Visit visit) {
  visit("task", info.task);
  visit("edge_weights", info.edge_weights);
  visit("notes", info.notes);
}

inline std::optional<ModelSpec> spec_in(const ModelInfo& info) {
  return info.spec || !info.architecture ? info.spec : ModelSpec::stack(*info.architecture);
}

inline void set_spec(ModelInfo& info, ModelSpec spec) {
  info.architecture = spec.as_stack();
  if (!info.architecture) info.spec = std::move(spec);
}

/// Reads the spec, or else the options that release 0.1.0 saved.
inline void read_spec(const nlohmann::json& description, ModelInfo& info) {
  if (!description.contains("spec")) {
    JsonReader{description}("architecture", info.architecture);
    return;
  }
  ModelSpec spec;
  spec_from_json(description.at("spec"), "spec", spec);
  set_spec(info, std::move(spec));
}

/// Of the contents, so it holds however a writer has laid them out.
/// `inspect` sees each piece of a streamed array of floats, which is thus read only once.
inline std::string checksum(
    const WeightViews& tensors, const Metadata& metadata, const StreamedArrays& streamed = {},
    const std::function<void(const std::string& name, std::span<const float>)>& inspect = {}) {
  std::vector<std::uint64_t> hashes;
  const auto add = [&](const auto& part) {
    hashes.push_back(fnv1a(std::as_bytes(std::span(part))));
  };
  for (const auto& [key, value] : metadata) {
    if (key == checksum_key) continue;
    add(key);
    add(value);
  }
  for (const auto& [name, array] : tensors) {
    add(name);
    add(array.shape);
    add(array.values);
  }
  for (const auto& entry : streamed) {
    if (entry.first == streamed_names::history) continue;
    std::uint32_t crc = 0;
    for_each_piece(entry.second, [&](std::size_t, std::span<const std::byte> piece) {
      crc = Crc32::extended(crc, piece);
      if (!inspect || entry.second.dtype != DType::float32) return;
      inspect(entry.first,
              {reinterpret_cast<const float*>(piece.data()), piece.size() / sizeof(float)});
    });
    add(entry.first);
    add(entry.second.shape);
    hashes.push_back(crc);
  }
  return std::to_string(fnv1a(std::as_bytes(std::span(hashes))));
}

inline void check_intact(Safetensors& file) {
  if (!SavedModel::is_in(file)) {
    fail(file.path, ": Sagebrush did not save this file; ",
         "read PyG's or TGraphX's weights with import_weights()");
  }
  if (const std::string& found = file.metadata[version_key]; found != version && !found.empty()) {
    fail(file.path, ": its format is version ", printable(found), ", but this Sagebrush reads ",
         "only version ", version, "; use a newer one");
  }
  if (file.metadata[checksum_key] !=
      checksum(views_of(file.tensors), file.metadata, file.tensors.streamed))
    fail(file.path, ": its checksum does not match, so it is damaged; copy or save it again");
}

[[noreturn]] inline void refuse_newer(const std::filesystem::path& path,
                                      const UnknownInFile& unknown) {
  fail(path, ": its model has ", unknown.what(),
       ", which this Sagebrush does not know; use a newer one");
}

inline nlohmann::json parse(const std::string& json) {
  if (const std::string fault = JsonAudit::fault_in(json, 12); !fault.empty()) fail("it ", fault);
  return nlohmann::json::parse(json);
}

/// Empty if there is none.
inline std::vector<float> take(Weights& tensors, const std::string& name) {
  auto entry = tensors.extract(name);
  return entry ? std::move(entry.mapped().values) : std::vector<float>();
}

inline TrainingState take_training(Weights& tensors, const nlohmann::json& json) {
  TrainingState state;
  visit_position(state, JsonReader{json});
  for (const Evaluation& scores :
       {state.val.value_or(Evaluation()), state.test.value_or(Evaluation())}) {
    const std::size_t classes = scores.classes.size();
    if (!scores.confusion.empty() && scores.confusion.size() != classes * classes)
      fail("its confusion matrix is not square");
  }
  state.parameters = take(tensors, parameters);
  state.best_parameters = take(tensors, best_parameters);
  for (auto at = tensors.begin(); at != tensors.end();) {
    const std::string name = (at++)->first;
    if (name.starts_with(optimizer))
      state.optimizer.arrays[name.substr(optimizer.size())] = take(tensors, name);
  }
  state.streamed = tensors.streamed;
  std::erase_if(tensors.streamed, [](const auto& entry) {
    return entry.first.starts_with(streamed_names::training);
  });
  return state;
}

/// A class that derives from a built-in model may compute anything, so it gets no spec.
template <class M>
void describe([[maybe_unused]] const M& model, [[maybe_unused]] ModelInfo& info) {
  if constexpr (is_built_in_model<M> && requires { model.spec(); }) info.spec = model.spec();
}

template <class Ctx>
void describe(const GraphSage<Ctx>& model, ModelInfo& info) {
  if (info.architecture || info.spec) return;
  // Its options do not have the rows' positions, but its context has seen them.
  const DataRecord& record = model.context().data_record();
  const Extents shape = record.schema ? record.schema->shape : stored_shape(record.last_input, 1);
  ModelSpec& spec = info.spec.emplace(model.spec());
  if (!shape.empty() && shape.front() == model.options().in) spec.inputs.front().shape = shape;
}

/// Throws if the model has run with a parameter that its named_parameters() does not list.
template <class M>
void check_complete(const std::filesystem::path& path, const M& model) {
  const auto named = model.named_parameters();
  if (named.empty()) fail(path, ": the model's named_parameters() lists nothing; add its layers");
  // A built-in model lists all of its own, and may be a part of a larger one.
  if (is_built_in_model<M>) return;
  auto& ctx = named.front().parameter.context();
  std::vector<std::size_t> offsets;
  offsets.reserve(named.size());
  for (const auto& entry : named)
    offsets.push_back(
        static_cast<std::size_t>(entry.parameter.values().data - ctx.parameters().data()));
  const auto missing = ctx.parameter_groups().left_out_of(offsets);
  if (!missing) return;
  fail(path, ": the model uses a parameter of ", missing->rows, " by ", missing->columns,
       " that its named_parameters() leaves out, so the file would hold another model; add its ",
       "layer there, or save a part on purpose with save_weights(path, weights_of(part))");
}

/// The first release's program kept no schema, but its notes and its architecture tell most of one.
inline std::optional<Schema> schema_from_notes(const ModelInfo& info) {
  if (!info.architecture || !info.notes.contains("nodes")) return std::nullopt;
  Schema schema{.shape = info.architecture->shape,
                .task = info.task,
                .outputs = info.architecture->classes,
                .edge_weights = info.edge_weights};
  const auto note = info.notes.find("class_names");
  std::string_view lines = note == info.notes.end() ? "" : std::string_view(note->second);
  for (std::size_t end = 0; (end = lines.find('\n')) != std::string_view::npos;) {
    schema.class_names.push_back(percent_decoded(lines.substr(0, end)));
    lines.remove_prefix(end + 1);
  }
  return schema;
}

inline void check_finite(const std::filesystem::path& path, const std::string& name,
                         std::span<const float> values) {
  if (all_finite(values)) return;
  fail(path, ": \"", name, "\" has a NaN or an infinite value, so nothing was saved; look for ",
       "such features, or lower the learning rate");
}

}  // namespace detail::saved

inline bool SavedModel::is_in(const Safetensors& file) {
  const auto first = file.metadata.lower_bound(detail::saved::prefix);
  return first != file.metadata.end() && first->first.starts_with(detail::saved::prefix);
}

inline ModelSpec SavedModel::spec() const {
  std::optional<ModelSpec> found = detail::saved::spec_in(info);
  if (!found) {
    detail::fail(
        path, ": it holds a custom model's weights, with no architecture; ",
        "in a C++ program, make that model and call load_weights(), or give a Predictor a ",
        "function that makes it");
  }
  detail::check_spec(*found, path.native());
  std::size_t values = 0;
  for (const auto& entry : weights) values += entry.second.values.size();
  if (const std::size_t least = detail::least_parameters(*found); least > values) {
    detail::fail(path, ": it describes a model of at least ", least, " parameters, but holds ",
                 values, "; save it again");
  }
  return std::move(*found);
}

inline SavedModel SavedModel::of(Safetensors file) {
  namespace saved = detail::saved;
  saved::check_intact(file);
  SavedModel model{file.path, std::move(file.tensors)};
  try {
    const nlohmann::json description = saved::parse(file.metadata[saved::model_key]);
    const detail::JsonReader read{description};
    saved::visit_info(model.info, read);
    saved::read_spec(description, model.info);
    read("schema", model.weights.schema);
    read.if_present("part_of", model.weights.part_of);
    if (!model.weights.schema) model.weights.schema = saved::schema_from_notes(model.info);
    const detail::DataRecord record = detail::record_in(model.weights, "its scaling");
    model.info.standardization = {record.inputs.mean(), record.inputs.deviation()};
    if (file.metadata.contains(saved::training_key)) {
      TrainingState state =
          saved::take_training(model.weights, saved::parse(file.metadata[saved::training_key]));
      detail::put_record(state.preprocessing, record);
      model.training = std::make_shared<const TrainingState>(std::move(state));
    }
    if (model.info.architecture && model.info.architecture->layers > model.weights.size())
      detail::fail("it has more layers than tensors");
  } catch (const detail::UnknownInFile& unknown) {
    saved::refuse_newer(file.path, unknown);
  } catch (const std::exception& error) {
    detail::fail(file.path, ": its description is malformed (", printable(error.what()),
                 "); save it again");
  }
  return model;
}

/// save_model(), for weights that are on the host already. `training` may be null.
inline void save_weights(const std::filesystem::path& path, const Weights& weights,
                         ModelInfo info = {}, const TrainingState* training = nullptr) {
  namespace saved = detail::saved;
  for (const auto& entry : weights) {
    if (entry.first.starts_with(saved::prefix) && !detail::is_scaling_tensor(entry.first))
      detail::fail(path, ": the format reserves the name \"", entry.first, "\"; pick another");
    saved::check_finite(path, entry.first, entry.second.values);
  }
  detail::WeightViews tensors = detail::views_of(weights);
  const auto add = [&](const std::string& name, const std::vector<float>& values) {
    if (!values.empty()) tensors[name] = {{values.size()}, values};
  };
  const detail::ChannelScaling given(info.standardization.mean, info.standardization.deviation);
  const detail::ChannelScaling own = detail::record_in(weights, path.native()).inputs;
  if (!given.empty() && !own.empty() && given != own) {
    detail::fail(path, ": the standardisation to save is not the one that the model was trained ",
                 "with; leave it out, since the model has its own");
  }
  add(detail::input_scaling_tensors.mean, given.mean());
  add(detail::input_scaling_tensors.deviation, given.deviation());
  if (const std::optional<Schema>& schema = weights.schema) {
    if (schema->outputs != 0 || schema->task == Task::links) info.task = schema->task;
    info.edge_weights = schema->edge_weights;
  }

  nlohmann::json model;
  saved::visit_info(info, detail::JsonWriter{model});
  if (const auto spec = saved::spec_in(info)) model["spec"] = detail::spec_to_json(*spec);
  detail::JsonWriter{model}("schema", weights.schema);
  if (weights.part_of != 0) model["part_of"] = weights.part_of;
  Metadata metadata = {{saved::version_key, saved::version},
                       {saved::model_key, detail::json_text(model, path)}};
  StreamedArrays streamed = weights.streamed;
  if (training != nullptr) {
    // A checkpoint's embedding is its state's, without which it could not resume.
    for (const auto& [name, array] : training->streamed) streamed[name] = array;
    nlohmann::json position;
    detail::visit_position(*training, detail::JsonWriter{position});
    metadata[saved::training_key] = detail::json_text(position, path);
    saved::check_finite(path, saved::parameters, training->parameters);
    add(saved::parameters, training->parameters);
    add(saved::best_parameters, training->best_parameters);
    for (const auto& [name, values] : training->optimizer.arrays)
      add(detail::text(saved::optimizer, name), values);
  }
  const std::string checksum = saved::checksum(
      tensors, metadata, streamed, [&](const std::string& name, std::span<const float> piece) {
        saved::check_finite(path, name, piece);
      });
  metadata[saved::checksum_key] = checksum;
  detail::write_views(path, tensors, metadata, streamed);
}

/// Saves the present weights of anything with named_parameters(), atomically.
template <class M>
void save_model(const std::filesystem::path& path, const M& model, ModelInfo info = {}) {
  detail::saved::check_complete(path, model);
  detail::saved::describe(model, info);
  save_weights(path, weights_of(model), std::move(info));
}

/// For FitOptions::on_checkpoint: saves `state`, and as the named tensors the best validation
/// epoch's weights, or the last step's if there is none.
template <class M>
void save_checkpoint(const std::filesystem::path& path, const M& model, const TrainingState& state,
                     ModelInfo info = {}) {
  detail::saved::check_complete(path, model);
  detail::saved::describe(model, info);
  const auto& shown = state.best_parameters.empty() ? state.parameters : state.best_parameters;
  save_weights(path, weights_of(model, shown), std::move(info), &state);
}

}  // namespace sagebrush
