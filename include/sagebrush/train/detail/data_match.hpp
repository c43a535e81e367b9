#pragma once

// The one check between a trained model and the data that it is given.

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/data/standardize.hpp"
#include "sagebrush/train/detail/auto_scaling.hpp"

namespace sagebrush::detail {

/// Such as `"a", "b" and 5 more`.
inline std::string some_names(std::span<const std::string> names) {
  constexpr std::size_t shown = 5;
  std::string list;
  for (const std::string& name : names.first(std::min(shown, names.size())))
    list += text(list.empty() ? "\"" : ", \"", printable(name), "\"");
  return names.size() > shown ? text(list, " and ", names.size() - shown, " more") : list;
}

/// Where each of `names` stands in `list`.
class NamePlaces {
 public:
  NamePlaces(std::span<const std::string> names, std::span<const std::string> list) {
    std::unordered_map<std::string_view, std::size_t> places_in_list;
    for (std::size_t i = 0; i < list.size(); ++i) {
      const auto [entry, is_new] = places_in_list.emplace(list[i], i);
      if (!is_new) entry->second = repeated;
    }
    for (const std::string& name : names) {
      const auto found = places_in_list.find(name);
      if (found == places_in_list.end() || found->second == repeated) {
        unmatched.push_back(name);
      } else {
        places.push_back(std::exchange(found->second, repeated));
      }
    }
  }

  std::vector<std::size_t> places;
  std::vector<std::string> unmatched;  ///< Those that are absent, or that a list has twice.

 private:
  static constexpr std::size_t repeated = SIZE_MAX;
};

/// Takes a row's `columns` in that order, and then applies `next`.
inline Transform picking_columns(std::vector<std::size_t> columns, Transform next) {
  const Extents picked = {columns.size()};
  const Extents shape = next.apply && !next.shape.empty() ? next.shape : picked;
  const auto apply = [columns = std::move(columns), next = std::move(next.apply), picked](
                         const LoadedRow& row, std::span<float> out) {
    std::vector<float> scratch(next ? columns.size() : 0);
    const std::span<float> to = next ? std::span(scratch) : out;
    for (std::size_t i = 0; i < columns.size(); ++i)
      to[i] = columns[i] == absent_column ? 0 : row.values.data()[columns[i]];
    if (next) next({row.node, {to.data(), picked}, row.key, row.training, row.standardized}, out);
  };
  return {apply, shape};
}

/// Throws unless a model that was trained on rows of one shape can read rows of the other. No
/// weight of a graph layer depends on the number of positions.
inline void check_row_shape(const std::filesystem::path& data, std::span<const std::size_t> trained,
                            std::span<const std::size_t> given) {
  if (trained.empty() || (trained.size() == std::max<std::size_t>(given.size(), 1) &&
                          trained.front() == Layout::of(0, given).channels)) {
    return;
  }
  fail(data, ": it has rows of shape ", shape_text(given), ", but the model takes ",
       shape_text(trained), "; give it a dataset like its own, or train a new model");
}

/// Throws if the graph's weights, or their absence, would give the model inputs of another size
/// than it was trained on.
inline void check_edge_weights(const DataRecord& record, const Dataset& dataset) {
  const std::span<const float> weights = dataset.graph().weights();
  if (!record.edge_weights.empty() && weights.empty()) {
    fail(dataset.name(), ": it has no edge weights, but the model was trained on weights near ",
         record.edge_weights.deviation().front(), "; give it such weights, or train a new model");
  }
  if (!record.schema || record.schema->edge_weights) return;
  if (const ChannelScaling large = scaling_for_edge_weights(weights); !large.empty()) {
    fail(
        dataset.name(), ": it has edge weights near ", large.deviation().front(),
        ", but the model was trained without; import it with --drop-weights, or train a new model");
  }
}

/// Throws if the edges' features have other names than the model's, or another order. They are read
/// where they lie, so they cannot be picked by name.
inline void check_edge_feature_names(const Schema& model, const Dataset& dataset) {
  const std::vector<std::string>& wanted = model.edge_feature_names;
  const std::vector<std::string>& present = dataset.schema().edge_feature_names;
  if (wanted.empty() || present.empty() || wanted == present) return;
  std::string cure = "import it with the model's columns and categories";
  if (std::ranges::all_of(wanted, [](const std::string& name) {
        return name.find_first_of("=[") == std::string::npos;
      })) {
    cure = "import it with --edge-features-columns";
    for (const std::string& name : wanted)
      cure += text(&name == wanted.data() ? " " : ",", printable(name));
  }
  const auto same = std::ranges::mismatch(wanted, present).in1 - wanted.begin();
  fail(dataset.name(), ": its edge features are ", some_names(present),
       ", but the model was trained on ", some_names(wanted), ", so they differ at column ",
       same + 1, "; ", cure, ", or train a new model");
}

/// The `region=` of a one-hot column's name, `region=north`. Empty for any other name, such as
/// `age` or `age>=18`.
inline std::string_view category_prefix(std::string_view name) {
  const std::size_t sign = name.find('=');
  if (sign == 0 || sign == std::string_view::npos) return {};
  const char before = name[sign - 1];
  return before == '<' || before == '>' || before == '!' ? "" : name.substr(0, sign + 1);
}

/// The prefixes under which a column that the dataset lacks may read as 0. The dataset, whose
/// columns are `present`, must have one of the model's own names with the prefix. No column with it
/// may have had a mean that zeros and ones cannot give, as `lag=3` might.
inline std::unordered_set<std::string_view> shared_categories(
    const std::vector<std::string>& wanted, const ChannelScaling& scaling,
    const std::unordered_set<std::string_view>& present) {
  std::unordered_set<std::string_view> prefixes;
  for (const std::string& name : wanted) {
    if (present.contains(name)) prefixes.insert(category_prefix(name));
  }
  prefixes.erase("");
  if (scaling.size() != wanted.size()) return prefixes;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (scaling.mean()[i] < 0 || scaling.mean()[i] > 1) prefixes.erase(category_prefix(wanted[i]));
  }
  return prefixes;
}

/// Where each of the model's columns is in the dataset. A category is an absent_column if the
/// dataset has only others of the model's for its column. Empty if they go by position: they are in
/// the same order, or one side has no names.
inline std::vector<std::size_t> column_places(const DataRecord& record, const Dataset& dataset) {
  if (!record.schema) return {};
  const std::vector<std::string>& wanted = record.schema->feature_names;
  const std::vector<std::string>& present = dataset.schema().feature_names;
  if (wanted.empty() || present.empty() || wanted == present) return {};
  const std::unordered_set<std::string_view> names(present.begin(), present.end());
  const auto prefixes = shared_categories(wanted, record.inputs, names);
  const auto reads_as_zero = [&](const std::string& name) {
    return !names.contains(name) && prefixes.contains(category_prefix(name));
  };
  std::vector<std::string> needed = wanted;
  std::erase_if(needed, reads_as_zero);
  const NamePlaces columns(needed, present);
  if (columns.unmatched.empty()) {
    std::vector<std::size_t> places(wanted.size(), absent_column);
    for (std::size_t i = 0, next = 0; i < wanted.size(); ++i) {
      if (!reads_as_zero(wanted[i])) places[i] = columns.places[next++];
    }
    return places;
  }
  const NamePlaces others(present, wanted);
  fail(dataset.name(), ": the model was trained on the feature columns ",
       some_names(columns.unmatched), ", which this dataset lacks or repeats",
       others.unmatched.empty() ? "" : text(" (it has ", some_names(others.unmatched), ")"),
       "; import it with each of the model's columns once, or train a new model");
}

/// A scaling that the caller gave, in the model's order. It is the model's own, or else was made
/// from the dataset's columns.
inline ChannelScaling in_model_order(const ChannelScaling& given, const DataRecord& record,
                                     const Dataset& dataset) {
  if (given == record.inputs) return given;
  given.check_size(Layout::of(0, dataset.source().row_shape()).channels);
  const std::vector<std::size_t> columns = column_places(record, dataset);
  return columns.empty() ? given : given.picked(columns, record.inputs);
}

/// Throws unless the node types that both sides know have the same columns. The model itself checks
/// the names of the types and of the relations, and the shapes.
inline void check_type_columns(const Schema& model, const Dataset& dataset) {
  for (const TypeSchema& given : dataset.schema().node_types) {
    const auto own = std::ranges::find(model.node_types, given.name, &TypeSchema::name);
    if (own == model.node_types.end() || own->feature_names.empty() ||
        given.feature_names.empty() || own->feature_names == given.feature_names)
      continue;
    fail(dataset.name(), ": its type '", given.name, "' has the columns ",
         some_names(given.feature_names), ", but the model was trained on ",
         some_names(own->feature_names), "; import it with the model's columns in their order, ",
         "or train a new model");
  }
}

/// The transform through which a model reads the dataset's features: `given`, after the columns
/// have been put in the model's order.
SAGEBRUSH_OUT_OF_LINE Transform match_features(const DataRecord& record, const Dataset& dataset,
                                               Transform given) {
  check_edge_weights(record, dataset);
  if (record.schema) check_edge_feature_names(*record.schema, dataset);
  if (dataset.has_types()) {
    if (given.apply) refuse_typed_transform(dataset.name());
    if (record.schema) check_type_columns(*record.schema, dataset);
    return {};
  }
  if (const ChannelScaling* scaling = scaling_in(given)) {
    ChannelScaling ordered = in_model_order(*scaling, record, dataset);
    given = ordered == record.inputs ? Transform() : Transform{StandardizeRow{std::move(ordered)}};
  }
  if (std::vector<std::size_t> columns = column_places(record, dataset); !columns.empty())
    given = picking_columns(std::move(columns), std::move(given));
  if (record.schema) {
    check_row_shape(dataset.name(), record.schema->shape,
                    transformed_shape(given, dataset.source().row_shape()));
  }
  return given;
}

/// Each class as a number in plain digits: its own, or the one that its name spells. Empty unless
/// every name is a whole number.
inline std::vector<std::string> class_values(const Schema& schema) {
  std::vector<std::string> values;
  for (std::size_t i = 0; i < schema.outputs; ++i) {
    const std::string name = class_name(schema, i);
    const char* const end = name.data() + name.size();
    std::int64_t value = 0;
    const auto [stop, error] = std::from_chars(name.data(), end, value);
    if (error != std::errc() || stop != end) return {};
    values.push_back(std::to_string(value));
  }
  return values;
}

/// The classes that a dataset names, or if it has no names, those that some node has. They ascend.
inline std::vector<std::size_t> classes_in_use(const Dataset& dataset) {
  const Schema& schema = dataset.schema();
  std::vector<bool> is_used(schema.outputs, !schema.class_names.empty());
  if (schema.class_names.empty()) {
    for (const Label label : dataset.labels()) {
      if (label >= 0) is_used[static_cast<std::size_t>(label)] = true;
    }
  }
  std::vector<std::size_t> classes;
  for (std::size_t i = 0; i < is_used.size(); ++i) {
    if (is_used[i]) classes.push_back(i);
  }
  return classes;
}

/// The model's output for each of the dataset's classes or targets. They go by name, or by value
/// if only one side has names. A number that no node has needs no output, and gets -1.
inline std::vector<Label> class_places(const Schema& model, const Dataset& dataset) {
  const Schema& data = dataset.schema();
  const bool has_names = !data.class_names.empty();
  const bool are_named = has_names && !model.class_names.empty();
  std::vector<std::string> names = has_names && !are_named ? class_values(data) : data.class_names;
  const std::vector<std::string> known = are_named ? model.class_names : class_values(model);
  if ((has_names && names.size() < data.outputs) || known.empty()) {
    const auto describe = [](const std::vector<std::string>& list) {
      return list.empty() ? std::string("numbers") : some_names(list);
    };
    fail(dataset.name(), ": its classes are ", describe(data.class_names), ", but the model's are ",
         describe(model.class_names), "; label it as the training data was, or train a new model");
  }
  const std::vector<std::size_t> used = classes_in_use(dataset);
  if (!has_names) {
    for (const std::size_t number : used) names.push_back(std::to_string(number));
  }
  const NamePlaces found(names, known);
  if (!found.unmatched.empty()) {
    fail(dataset.name(), ": it has the ", model.task == Task::multiclass ? "classes " : "targets ",
         some_names(found.unmatched), ", which the model does not know (it has ", some_names(known),
         "); use the model's names, or train a new model");
  }
  std::vector<Label> places(data.outputs, -1);
  for (std::size_t i = 0; i < used.size(); ++i)
    places[used[i]] = static_cast<Label>(found.places[i]);
  return places;
}

/// The dataset with its classes or targets in the model's order. Empty if they are so already.
SAGEBRUSH_OUT_OF_LINE std::optional<Dataset> match_labels(const DataRecord& record,
                                                          const Dataset& dataset) {
  if (!record.schema || record.schema->outputs == 0) return std::nullopt;
  const Schema& model = *record.schema;
  if (model.task != dataset.task()) {
    fail(dataset.name(), ": its task is ", name_of(dataset.task()), ", but the model's is ",
         name_of(model.task), "; name the task when you open the dataset, or train a new model");
  }
  const std::vector<std::string>& names = dataset.schema().class_names;
  if (names == model.class_names) return std::nullopt;
  const bool are_classes = model.task == Task::multiclass;
  const bool are_named = !names.empty() && !model.class_names.empty();
  // Columns of targets may go by position, and a single one has no other place.
  if (!are_classes && (!are_named || (names.size() == 1 && model.outputs == 1)))
    return std::nullopt;
  return with_classes(dataset, class_places(model, dataset), model.outputs, model.class_names);
}

/// A labelled dataset as a model is to see it.
class MatchedDataset {
 public:
  MatchedDataset(Budget& budget, const DataRecord& record, const Dataset& dataset)
      : given_(dataset),
        relabelled_(match_labels(record, dataset)),
        held_(budget, "the labels in the model's order", relabelled_ ? copied_bytes() : 0) {}

  const Dataset& get() const { return relabelled_ ? *relabelled_ : given_; }

 private:
  /// The graph and the stores are shared.
  std::size_t copied_bytes() const {
    return given_.resident_bytes() - given_.graph().resident_bytes() -
           given_.source().memory().resident;
  }

  const Dataset& given_;
  std::optional<Dataset> relabelled_;
  Reservation held_;
};

}  // namespace sagebrush::detail
