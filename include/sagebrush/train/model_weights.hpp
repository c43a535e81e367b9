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
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/train/model_record.hpp"
#include "sagebrush/train/scaling_tensors.hpp"

namespace sagebrush {
namespace detail {

/// So that a matrix equals a kernel of length 1, along any number of axes.
inline Extents without_unit_kernel(Extents shape) {
  const auto is_one = [](std::size_t length) { return length == 1; };
  if (shape.size() > 2 && std::all_of(shape.begin() + 2, shape.end(), is_one)) shape.resize(2);
  return shape;
}

using Shapes = std::map<std::string, Extents>;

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
    if (!wanted.contains(entry.first) && !is_scaling_tensor(entry.first))
      fail(source, ": the model has no \"", printable(entry.first), "\"", cure);
  }
}

inline void add_shape(Shapes& shapes, const std::string& name, const Extents& shape) {
  if (!shapes.emplace(name, shape).second)
    fail("named_parameters: it lists \"", name, "\" twice; give each layer its own prefix");
}

/// A part of a model gets only what the record says of the inputs.
inline void add_record(Weights& weights, DataRecord record, std::size_t parameters) {
  if (!record.is_settled) return;
  if (record.parameters != parameters) forget_outputs(record);
  put_record(weights, record);
}

/// The context's record once `weights` are loaded. `is_shared` says that the context has other
/// parameters too, which its present record must still suit.
inline DataRecord record_after_loading(const DataRecord& present, const Weights& weights,
                                       bool is_shared, bool is_built_in, std::string_view source) {
  DataRecord loaded = record_in(weights, source);
  if (!is_shared || !present.is_settled) return loaded;
  const bool is_part = !is_built_in && (!loaded.schema || loaded.schema->outputs == 0);
  const auto names_differ = [&](const Schema& a, const Schema& b) {
    return a.feature_names != b.feature_names || (!is_part && a.class_names != b.class_names);
  };
  const bool targets_differ =
      (!is_part || !loaded.targets.empty()) && loaded.targets != present.targets;
  if (loaded.inputs != present.inputs || loaded.edges != present.edges || targets_differ ||
      (loaded.schema && present.schema && names_differ(*loaded.schema, *present.schema))) {
    fail(source, ": these weights were trained on other columns, classes or scaling than another ",
         "model in the same context; give each model its own context");
  }
  if (is_part) return present;
  if (loaded.schema != present.schema) loaded.schema.reset();
  return loaded;
}

}  // namespace detail

/// The model's weights as they are in `parameters`, a copy of Context::parameters() such as a
/// TrainingState holds. The model's schema and scaling come with them.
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
/// kernel of length 1, and the reverse. The model takes on their schema and scaling. Errors begin
/// with `source`.
template <class M>
void load_weights(const M& model, const Weights& weights,
                  std::string_view source = "load_weights") {
  const auto named = model.named_parameters();
  detail::Shapes shapes;
  for (const auto& entry : named) detail::add_shape(shapes, entry.name, entry.shape);
  detail::check_weights(shapes, weights, source);
  if (named.empty()) return;
  auto& ctx = named.front().parameter.context();
  const std::size_t count = detail::parameter_count(model);
  detail::DataRecord record =
      detail::record_after_loading(ctx.data_record(), weights, count < ctx.parameters().size(),
                                   detail::is_built_in_model<M>, source);
  if (record.parameters == 0) {
    record.parameters = count;
    record.is_built_in = detail::is_built_in_model<M>;
  }
  ctx.data_record() = std::move(record);
  for (const auto& entry : named) {
    const std::vector<float>& values = weights.at(entry.name).values;
    using Value = typename decltype(entry.parameter)::Value;
    entry.parameter.assign(std::vector<Value>(values.begin(), values.end()));
  }
}

}  // namespace sagebrush
