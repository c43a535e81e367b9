#pragma once

// The one list of a ModelSpec's fields. Saved files, and the checks that two specs agree, read it.
// The names are part of the file format.

#include <array>
#include <charconv>
#include <concepts>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/task.hpp"
#include "sagebrush/core/temporal.hpp"
#include "sagebrush/model/spec.hpp"

namespace sagebrush::detail {

/// A saved model has a field or a value that only a newer Sagebrush could have written.
class UnknownInFile : public Error {
 public:
  using Error::Error;
};

inline constexpr std::array<std::string_view, 3> reduce_names = {"mean", "sum", "max"};
inline constexpr std::array<std::string_view, 2> input_kind_names = {"features", "embedding"};
inline constexpr std::array<std::string_view, 4> task_names = {
    name_of(Task::multiclass), name_of(Task::multilabel), name_of(Task::regression),
    name_of(Task::links)};

inline std::span<const std::string_view> value_names(Reduce) { return reduce_names; }
inline std::span<const std::string_view> value_names(InputKind) { return input_kind_names; }
inline std::span<const std::string_view> value_names(Arch) { return arch_names; }
inline std::span<const std::string_view> value_names(Readout) { return readout_names; }
inline std::span<const std::string_view> value_names(Task) { return task_names; }
inline std::span<const std::string_view> value_names(Temporal) { return temporal_names; }
inline std::span<const std::string_view> value_names(DType) { return dtype_names; }

// Each of these binds every member, so a new member does not compile until it has a name here.

template <class Visit>
void visit_fields(EncoderSpec& encoder, Visit visit) {
  auto& [channels, kernel, stride] = encoder;
  visit("channels", channels);
  visit("kernel", kernel);
  visit("stride", stride);
}

template <class Visit>
void visit_fields(InputSpec& input, Visit visit) {
  auto& [kind, shape, encoder, rows, width, type] = input;
  visit("kind", kind);
  visit("shape", shape);
  visit("encoder", encoder);
  visit("rows", rows);
  visit("width", width);
  visit("type", type);
}

template <class Visit>
void visit_fields(LayerSpec& layer, Visit visit) {
  auto& [arch, out, relu, dropout, reduce, kernel, max_after_weights, normalize, residual,
         edge_shape, heads, concat, attention_dropout, hidden] = layer;
  visit("arch", arch);
  visit("out", out);
  visit("relu", relu);
  visit("dropout", dropout);
  visit("reduce", reduce);
  visit("kernel", kernel);
  visit("max_after_weights", max_after_weights);
  visit("normalize", normalize);
  visit("residual", residual);
  visit("edge_shape", edge_shape);
  visit("heads", heads);
  visit("concat", concat);
  visit("attention_dropout", attention_dropout);
  visit("hidden", hidden);
}

template <class Visit>
void visit_fields(HeadSpec& head, Visit visit) {
  auto& [outputs, readout, relations, edge_outputs, edge_classes, edge_mean, edge_deviation] = head;
  visit("outputs", outputs);
  visit("readout", readout);
  visit("relations", relations);
  visit("edge_outputs", edge_outputs);
  visit("edge_classes", edge_classes);
  visit("edge_mean", edge_mean);
  visit("edge_deviation", edge_deviation);
}

template <class Visit>
void visit_fields(ModelSpec& spec, Visit visit) {
  auto& [inputs, layers, head, checkpointing, relations] = spec;
  visit("inputs", inputs);
  visit("layers", layers);
  visit("head", head);
  visit("checkpointing", checkpointing);
  visit("relations", relations);
}

template <class T>
concept SpecPart =
    std::same_as<T, ModelSpec> || std::same_as<T, InputSpec> || std::same_as<T, EncoderSpec> ||
    std::same_as<T, LayerSpec> || std::same_as<T, HeadSpec>;

template <class T>
concept SpecList =
    std::same_as<T, std::vector<InputSpec>> || std::same_as<T, std::vector<LayerSpec>> ||
    std::same_as<T, std::vector<std::string>>;

struct SpecField {
  std::string name;  ///< Such as "layers[0].out".
  std::string value;
};

/// Appends the fields that it visits to a list.
struct FieldLister {
  std::vector<SpecField>& fields;
  const std::string& prefix;

  template <class T>
  void operator()(std::string_view name, T& value) const {
    if constexpr (SpecPart<T>) {
      visit_fields(value, FieldLister{fields, text(prefix, name, ".")});
    } else if constexpr (SpecList<T>) {
      add(text("number of ", name), text(value.size()));
      for (std::size_t i = 0; i < value.size(); ++i) (*this)(text(name, "[", i, "]"), value[i]);
    } else if constexpr (std::is_enum_v<T>) {
      add(name, value_names(value)[static_cast<std::size_t>(value)]);
    } else if constexpr (std::same_as<T, Extents>) {
      add(name, shape_text(value));
    } else if constexpr (std::same_as<T, std::string>) {
      add(name, value);
    } else if constexpr (std::same_as<T, bool>) {
      add(name, value ? "on" : "off");
    } else {
      std::array<char, 32> digits{};
      add(name, {digits.data(), std::to_chars(digits.data(), &digits.back(), value).ptr});
    }
  }

  [[gnu::noinline]] void add(std::string_view name, std::string_view value) const {
    fields.push_back({text(prefix, name), std::string(value)});
  }
};

/// Lists every field as text. A list's length comes before its items, so two specs have the same
/// names up to their first difference.
inline std::vector<SpecField> fields_of(ModelSpec spec) {
  std::vector<SpecField> fields;
  visit_fields(spec, FieldLister{fields, ""});
  return fields;
}

}  // namespace sagebrush::detail
