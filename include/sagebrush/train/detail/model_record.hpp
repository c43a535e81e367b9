#pragma once

// How training fills in a model's DataRecord.

#include <cstddef>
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

/// Chooses the scaling of a new model's inputs from the rows `ids`, unless the caller gave one.
/// Returns a warning about outliers, or nothing.
inline std::string choose_input_scaling(DataRecord& record, const AnySource& features,
                                        std::span<const std::size_t> ids, const Graph& graph,
                                        const std::optional<AnyFeatureStore>& edge_features,
                                        const Transform& transform,
                                        std::span<const std::string> names = {}) {
  if (record.is_settled) return "";
  record.edge_weights = scaling_for_edge_weights(graph.weights());
  if (edge_features) {
    // The store of a graph that lost some edges has rows to spare at its end.
    const auto edges = evenly_spaced(graph.num_edges(), rows_to_sample(*edge_features));
    record.edges = scaling_for_inputs(channel_statistics(*edge_features, edges),
                                      edge_features->row_shape().size() <= 1);
  }
  if (!record.inputs.empty()) return "";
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
