#pragma once

// How training fills in a model's DataRecord.

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/train/detail/auto_scaling.hpp"

namespace sagebrush::detail {

template <class M>
std::size_t parameter_count(const M& model) {
  if constexpr (requires { model.named_parameters(); }) {
    std::size_t count = 0;
    for (const auto& entry : model.named_parameters())
      count += entry.parameter.rows() * entry.parameter.columns();
    return count;
  } else {
    return model.context().parameters().size();
  }
}

/// Keeps what the record says of the inputs, for a model that has a new head.
inline void forget_outputs(DataRecord& record) {
  record.targets = {};
  record.parameters = 0;
  if (!record.schema) return;
  record.schema->outputs = 0;
  record.schema->class_names = {};
}

/// Picks up to `most` of the nodes from `first` up to `end`.
using NodePicker =
    std::function<std::vector<std::size_t>(std::size_t first, std::size_t end, std::size_t most)>;

/// The rows to judge a type by, numbered within it: those among `ids` if it has many of them, and
/// otherwise a sample of all, or that of `pick` if it is set.
inline std::vector<std::size_t> rows_of_type(const TypedRows& features, std::size_t type,
                                             std::span<const std::size_t> ids,
                                             const NodePicker& pick) {
  const AnySource& rows = features.sources()[type];
  const std::size_t first = features.types().first(type);
  std::vector<std::size_t> own;
  for (const std::size_t id : ids) {
    if (id >= first && id < first + rows.size()) own.push_back(id);
  }
  if (2 * own.size() <= ids.size() || own.size() > rows_to_sample(rows)) {
    if (!pick) return evenly_spaced(rows.size(), rows_to_sample(rows));
    own = pick(first, first + rows.size(), rows_to_sample(rows));
  }
  for (std::size_t& id : own) id -= first;
  return own;
}

/// Gives each node type its own scaling, and records them end to end. Returns a warning, or
/// nothing.
[[gnu::cold]] inline std::string choose_typed_scaling(DataRecord& record, const TypedRows& features,
                                                      std::span<const std::size_t> ids,
                                                      const NodePicker& pick) {
  std::vector<float> mean;
  std::vector<float> deviation;
  std::string warning;
  bool is_needed = false;
  for (std::size_t type = 0; type < features.sources().size(); ++type) {
    const AnySource& rows = features.sources()[type];
    if (rows.is_blank()) continue;
    const std::vector<ChannelStatistics> channels =
        channel_statistics(rows, rows_of_type(features, type, ids, pick));
    const ChannelScaling scaling = scaling_for_inputs(channels, rows.row_shape().size() <= 1);
    is_needed = is_needed || !scaling.empty();
    for (std::size_t c = 0; c < channels.size(); ++c) {
      mean.push_back(scaling.empty() ? 0 : scaling.mean()[c]);
      deviation.push_back(scaling.empty() ? 1 : scaling.deviation()[c]);
    }
    const std::string kind =
        text("in the type '", features.types().node_types()[type].name, "', the feature channel");
    if (warning.empty()) warning = outlier_warning(channels, kind.c_str(), {});
  }
  if (is_needed) record.inputs = {std::move(mean), std::move(deviation)};
  return warning;
}

/// Chooses the scaling of a new model's inputs from the rows `ids`, unless the caller gave one.
/// Returns a warning about outliers, or nothing.
inline std::string choose_input_scaling(DataRecord& record, const AnySource& features,
                                        std::span<const std::size_t> ids, const Graph& graph,
                                        const std::optional<AnyFeatureStore>& edge_features,
                                        const Transform& transform,
                                        std::span<const std::string> names = {},
                                        const NodePicker& pick = {}) {
  if (record.is_settled) return "";
  record.edge_weights = scaling_for_edge_weights(graph.weights());
  if (edge_features) {
    // The store of a graph that lost some edges has rows to spare at its end.
    const auto edges = evenly_spaced(graph.num_edges(), rows_to_sample(*edge_features));
    record.edges = scaling_for_inputs(channel_statistics(*edge_features, edges),
                                      edge_features->row_shape().size() <= 1);
  }
  if (!record.inputs.empty()) return "";
  if (features.typed() != nullptr)
    return choose_typed_scaling(record, *features.typed(), ids, pick);
  const std::vector<ChannelStatistics> channels = channel_statistics(features, ids, transform);
  record.inputs =
      scaling_for_inputs(channels, transformed_shape(transform, features.row_shape()).size() <= 1);
  return outlier_warning(channels, "the feature channel", transform.apply ? names.first(0) : names);
}

/// Puts a record back as it was, unless training starts. A call that is refused then changes
/// nothing.
class RecordRollback {
 public:
  explicit RecordRollback(DataRecord& record) : record_(record), before_(record) {}
  RecordRollback(const RecordRollback&) = delete;
  RecordRollback& operator=(const RecordRollback&) = delete;
  ~RecordRollback() {
    if (before_) record_ = std::move(*before_);
  }

  void start_training() {
    before_.reset();
    record_.is_settled = true;
  }

 private:
  DataRecord& record_;
  std::optional<DataRecord> before_;
};

}  // namespace sagebrush::detail
