#pragma once

// Copies the weights of anything with named_parameters() to the host and back.

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/io/weights.hpp"
#include "sagebrush/model/detail/scaling_tensors.hpp"
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/train/detail/model_record.hpp"

namespace sagebrush {
namespace detail {

/// So that a matrix equals a kernel of length 1, along any number of axes.
inline Extents without_unit_kernel(Extents shape) {
  const auto is_one = [](std::size_t length) { return length == 1; };
  if (shape.size() > 2 && std::all_of(shape.begin() + 2, shape.end(), is_one)) shape.resize(2);
  return shape;
}

using Shapes = std::map<std::string, Extents>;

/// Whether `name` is the counter that PyTorch keeps in one of the model's BatchNorms. With a fixed
/// momentum, it has no effect.
inline bool is_batch_counter(const Shapes& model, const std::string& name) {
  constexpr std::string_view counter = "num_batches_tracked";
  return name.ends_with(counter) &&
         model.contains(name.substr(0, name.size() - counter.size()) + "running_mean");
}

inline void check_weights(const Shapes& wanted, const Weights& weights, std::string_view source) {
  constexpr const char* cure = "; make the model that the weights are for";
  for (const auto& [name, shape] : wanted) {
    const auto found = weights.find(name);
    if (found == weights.end()) fail(source, ": there is no \"", name, "\"", cure);
    const FloatArray& array = found->second;
    if (without_unit_kernel(array.shape) != without_unit_kernel(shape) ||
        array.values.size() != element_count(shape)) {
      fail(source, ": \"", name, "\" has ", array.values.size(), " values of shape ",
           shape_text(array.shape), ", but the model's is ", shape_text(shape), cure);
    }
  }
  for (const auto& entry : weights) {
    if (!wanted.contains(entry.first) && !is_scaling_tensor(entry.first) &&
        !is_batch_counter(wanted, entry.first))
      fail(source, ": the model has no \"", printable(entry.first), "\"", cure);
  }
}

template <class M>
void check_streamed([[maybe_unused]] const M& model, const Weights& weights,
                    std::string_view source) {
  if constexpr (requires { model.embedding_input(); }) {
    if (const auto* embedding = model.embedding_input()) {
      embedding->check(weights.streamed, source);
      return;
    }
  }
  if (weights.streamed.empty()) return;
  fail(source, ": these weights have an embedding, but the model has none; make the model that ",
       "the weights are for");
}

inline void add_shape(Shapes& shapes, const std::string& name, const Extents& shape) {
  if (!shapes.emplace(name, shape).second)
    fail("named_parameters: it lists \"", name, "\" twice; give each layer its own prefix");
}

inline void add_record(Weights& weights, const DataRecord& record, std::size_t parameters) {
  if (!record.is_settled) return;
  put_record(weights, record);
  if (parameters < record.parameters) weights.part_of = record.parameters;
}

/// The record that `weights` bring. A part of a model says nothing of the outputs until all of the
/// other parts have been loaded, since it may be meant for a model with a new head.
inline DataRecord record_to_load(const Weights& weights, std::size_t parameters,
                                 const DataRecord& present, std::string_view source) {
  DataRecord loaded = record_in(weights, source);
  loaded.parameters = std::max(parameters, weights.part_of);
  if (const std::size_t so_far = present.parameters_loaded + parameters; so_far < weights.part_of) {
    forget_outputs(loaded);
    loaded.parameters_loaded = so_far;
  }
  return loaded;
}

/// The one record that suits both the trained parameters that a context has, and those being
/// loaded.
inline DataRecord shared_record(DataRecord present, DataRecord loaded, std::string_view source) {
  if (present.inputs.empty() && present.last_input_was_standardized) present.inputs = loaded.inputs;
  const Schema had = present.schema.value_or(loaded.schema.value_or(Schema()));
  const Schema has = loaded.schema.value_or(had);
  const bool knows_outputs = loaded.is_built_in || !loaded.targets.empty() ||
                             (loaded.schema && loaded.schema->outputs != 0);
  const bool both_do = knows_outputs && present.parameters != 0;
  if (loaded.inputs != present.inputs || loaded.edges != present.edges ||
      loaded.edge_weights != present.edge_weights || has.feature_names != had.feature_names ||
      (both_do && (loaded.targets != present.targets || has.class_names != had.class_names))) {
    fail(source, ": these weights were trained on other columns, classes or scaling than another ",
         "model in the same context; give each model its own context");
  }
  if (!knows_outputs) {
    present.parameters_loaded = loaded.parameters_loaded;
    return present;
  }
  if (both_do && has != had) loaded.schema.reset();
  return loaded;
}

}  // namespace detail

/// The model's weights as they are in `parameters`, a copy of Context::parameters() such as a
/// TrainingState holds. The model's schema and scaling come with them, and its embedding as it is
/// now.
template <class M>
Weights weights_of(const M& model, std::span<const float> parameters) {
  Weights weights;
  detail::Shapes shapes;
  const auto named = model.named_parameters();
  for (const auto& entry : named) {
    const auto all = entry.parameter.context().parameters();
    if (parameters.size() != all.size()) {
      detail::fail("weights_of: ", parameters.size(), " parameters, but the model's context has ",
                   all.size(), "; make the model that they were taken from");
    }
    const auto own = entry.parameter.values().flat();
    const auto part =
        parameters.subspan(static_cast<std::size_t>(own.data() - all.data()), own.size());
    detail::add_shape(shapes, entry.name, entry.shape);
    weights[entry.name] = {entry.shape, {part.begin(), part.end()}};
  }
  if (!named.empty()) {
    detail::add_record(weights, named.front().parameter.context().data_record(),
                       detail::parameter_count(model));
  }
  if constexpr (requires { model.embedding_input(); }) {
    if (const auto* embedding = model.embedding_input()) weights.streamed = embedding->arrays();
  }
  return weights;
}

/// The model's present weights. Blocks.
template <class M>
Weights weights_of(const M& model) {
  const auto named = model.named_parameters();
  if (named.empty()) return {};
  auto& ctx = named.front().parameter.context();
  std::vector<typename decltype(ctx.parameters())::value_type> values(ctx.parameters().size());
  ctx.backend().copy(values.data(), ctx.parameters().data(), ctx.parameters().size_bytes());
  return weights_of(model, std::vector<float>(values.begin(), values.end()));
}

/// Changes nothing unless the names and shapes are exactly the model's; a matrix may stand for a
/// kernel of length 1, and the reverse, and a BatchNorm's `num_batches_tracked` is ignored. The
/// model takes on their schema and scaling. Errors begin with `source`.
template <class M>
void load_weights(const M& model, const Weights& weights,
                  std::string_view source = "load_weights") {
  const auto named = model.named_parameters();
  detail::Shapes shapes;
  for (const auto& entry : named) detail::add_shape(shapes, entry.name, entry.shape);
  detail::check_weights(shapes, weights, source);
  detail::check_streamed(model, weights, source);
  if (named.empty()) return;
  auto& ctx = named.front().parameter.context();
  const std::size_t count = detail::parameter_count(model);
  detail::DataRecord& record = ctx.data_record();
  detail::DataRecord loaded = detail::record_to_load(weights, count, record, source);
  loaded.is_built_in = detail::is_built_in_model<M> && weights.part_of == 0;
  const bool is_shared = record.is_settled && count < ctx.parameters().size();
  record = is_shared ? detail::shared_record(record, std::move(loaded), source) : std::move(loaded);
  if constexpr (requires { model.embedding_input(); }) {
    if (auto* embedding = model.embedding_input()) embedding->load(weights.streamed);
  }
  for (const auto& entry : named) {
    const std::vector<float>& values = weights.at(entry.name).values;
    using Value = typename decltype(entry.parameter)::Value;
    entry.parameter.assign(std::vector<Value>(values.begin(), values.end()));
  }
}

}  // namespace sagebrush
