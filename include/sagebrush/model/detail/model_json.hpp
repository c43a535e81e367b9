#pragma once

// The JSON in a saved model. Its names are part of the file format.

#include <array>
#include <charconv>
#include <cstddef>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/model/detail/spec_fields.hpp"
#include "sagebrush/model/detail/spec_json.hpp"
#include "sagebrush/train/training_state.hpp"

namespace sagebrush::detail {

/// The "architecture" that release 0.1.0 saved in place of a spec. This list never changes.
template <class Visit>
void visit_fields(StackOptions& options, Visit visit) {
  visit("shape", options.shape);
  visit("hidden", options.hidden);
  visit("classes", options.classes);
  visit("layers", options.layers);
  visit("reduce", options.reduce);
  visit("dropout", options.dropout);
  visit("head", options.head);
  visit("checkpointing", options.checkpointing);
  visit("encoder", options.encoder);
  visit("encoder_kernel", options.encoder_kernel);
  visit("encoder_stride", options.encoder_stride);
  visit("kernel", options.kernel);
  visit("max_after_weights", options.max_after_weights);
  visit("normalize", options.normalize);
  visit("residual", options.residual);
  visit("edge_shape", options.edge_shape);
}

// Each of these binds every member, so a new one does not compile until it has a name here.

template <class Visit>
void visit_fields(TemporalSamplerOptions& options, Visit visit) {
  auto& [fanouts, strategy, relation_fanouts] = options;
  visit("fanouts", fanouts);
  visit("strategy", strategy);
  visit.if_present("relation_fanouts", relation_fanouts);
}

template <class Visit>
void visit_fields(Schema& schema, Visit visit) {
  auto& [shape, dtype, feature_names, task, outputs, class_names, edge_weights, link_split,
         edge_feature_names, temporal, node_types, relations, labelled_types, labelled_relations] =
      schema;
  visit("shape", shape);
  visit("dtype", dtype);
  visit("feature_names", feature_names);
  visit("task", task);
  visit("outputs", outputs);
  visit("class_names", class_names);
  visit("edge_weights", edge_weights);
  visit.if_present("link_split", link_split);
  visit.if_present("edge_feature_names", edge_feature_names);
  visit("temporal", temporal);
  visit.if_present("node_types", node_types);
  visit.if_present("relations", relations);
  visit.if_present("labelled_types", labelled_types);
  visit.if_present("labelled_relations", labelled_relations);
}

template <class Visit>
void visit_fields(TypeSchema& type, Visit visit) {
  auto& [name, shape, dtype, feature_names] = type;
  visit("name", name);
  visit("shape", shape);
  visit("dtype", dtype);
  visit("feature_names", feature_names);
}

template <class Visit>
void visit_fields(Evaluation& evaluation, Visit visit) {
  auto& [accuracy, loss, nodes, micro_f1, macro_f1, auc, classes, confusion, ranking, popularity] =
      evaluation;
  visit("accuracy", accuracy);
  visit("loss", loss);
  visit("nodes", nodes);
  visit("micro_f1", micro_f1);
  visit("macro_f1", macro_f1);
  visit("roc_auc", auc);
  visit.if_present("classes", classes);
  visit.if_present("confusion", confusion);
  visit("ranking", ranking);
  visit("popularity", popularity);
}

template <class Visit>
void visit_fields(Ranking& ranking, Visit visit) {
  auto& [mrr, hits, recall, ndcg, k, sources] = ranking;
  visit("mrr", mrr);
  visit("hits", hits);
  visit("recall", recall);
  visit("ndcg", ndcg);
  visit("k", k);
  visit("sources", sources);
}

/// All but the arrays, which are tensors, and the preprocessing, which goes with the weights.
template <class State, class Visit>
void visit_position(State& state, Visit visit) {
  auto& [steps, epoch, batch, batches, loss, epoch_loss, best_epoch, val, test, best_parameters,
         parameters, optimizer, streamed, fingerprint, preprocessing] = state;
  visit("steps", steps);
  visit("epoch", epoch);
  visit("batch", batch);
  visit("batches", batches);
  visit("loss", loss);
  visit("epoch_loss", epoch_loss);
  visit("best_epoch", best_epoch);
  visit("val", val);
  visit("test", test);
  visit("optimizer", optimizer.numbers);
  visit.if_present("fingerprint", fingerprint);
}

template <class T>
concept HasFields = std::is_same_v<T, StackOptions> || std::is_same_v<T, Evaluation> ||
                    std::is_same_v<T, Ranking> || std::is_same_v<T, Schema> ||
                    std::is_same_v<T, TemporalSamplerOptions>;

/// Adds the fields that it visits to an object.
struct JsonWriter {
  nlohmann::json& object;

  template <class T>
  void operator()(const char* name, const T& value) const {
    if constexpr (HasFields<T>) {
      T copy = value;
      visit_fields(copy, JsonWriter{object[name]});
    } else if constexpr (std::is_enum_v<T> || std::is_same_v<T, std::string>) {
      object[name] = spec_to_json(value);
    } else if constexpr (std::is_same_v<T, std::vector<TypeSchema>>) {
      for (TypeSchema type : value) visit_fields(type, JsonWriter{object[name].emplace_back()});
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      nlohmann::json& list = object[name] = nlohmann::json::array();
      for (const std::string& item : value) list.push_back(percent_encoded(item));
    } else if constexpr (std::is_same_v<T, std::map<std::string, std::vector<int>>>) {
      for (const auto& [key, list] : value) object[name][percent_encoded(key)] = list;
    } else if constexpr (std::is_same_v<T, std::vector<ClassCounts>>) {
      nlohmann::json& list = object[name] = nlohmann::json::array();
      for (const auto& [nodes, predicted, correct] : value)
        list.push_back({nodes, predicted, correct});
    } else {
      object[name] = value;
    }
  }

  template <class T>
  void operator()(const char* name, const std::optional<T>& value) const {
    if (value) (*this)(name, *value);
  }

  /// A field that older files lack.
  void if_present(const char* name, const auto& value) const {
    if (!value.empty()) (*this)(name, value);
  }
};

/// The reverse. Throws nlohmann's exceptions, or Error.
struct JsonReader {
  const nlohmann::json& object;

  template <class T>
  void operator()(const char* name, T& value) const {
    const nlohmann::json& json = object.at(name);
    if constexpr (HasFields<T>) {
      visit_fields(value, JsonReader{json});
    } else if constexpr (std::is_enum_v<T> || std::is_same_v<T, std::string>) {
      spec_from_json(json, name, value);
    } else if constexpr (std::is_same_v<T, std::vector<TypeSchema>>) {
      for (const nlohmann::json& type : json) visit_fields(value.emplace_back(), JsonReader{type});
    } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
      for (const std::string& item : json.get<T>()) value.push_back(percent_decoded(item));
    } else if constexpr (std::is_same_v<T, std::map<std::string, std::vector<int>>>) {
      for (const auto& [key, list] : json.get<T>()) value[percent_decoded(key)] = list;
    } else if constexpr (std::is_same_v<T, std::vector<ClassCounts>>) {
      for (const auto& [nodes, predicted, correct] :
           json.get<std::vector<std::array<std::size_t, 3>>>())
        value.push_back({nodes, predicted, correct});
    } else if constexpr (std::is_floating_point_v<T>) {
      // JSON has no NaN or infinity, and writes null for them.
      value = json.is_null() ? std::numeric_limits<T>::quiet_NaN() : json.get<T>();
    } else {
      if (std::is_same_v<T, std::size_t> && !json.is_number_unsigned())
        fail("\"", name, "\" is not a whole number");
      json.get_to(value);
    }
  }

  template <class T>
  void operator()(const char* name, std::optional<T>& value) const {
    if (object.contains(name)) (*this)(name, value.emplace());
  }

  void if_present(const char* name, auto& value) const {
    if (object.contains(name)) (*this)(name, value);
  }
};

}  // namespace sagebrush::detail
