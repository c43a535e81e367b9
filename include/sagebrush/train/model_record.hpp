#pragma once

// How training fills in a model's DataRecord.

#include <cstddef>
#include <optional>
#include <span>
#include <utility>

#include "sagebrush/core/data_record.hpp"
#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/train/auto_scaling.hpp"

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
inline void choose_input_scaling(DataRecord& record, const AnyFeatureStore& features,
                                 std::span<const std::size_t> ids,
                                 const std::optional<AnyFeatureStore>& edge_features,
                                 const Transform& transform) {
  if (record.is_settled) return;
  if (record.inputs.empty())
    record.inputs = scaling_for_inputs(channel_statistics(features, ids, transform));
  if (!edge_features) return;
  const auto edges = evenly_spaced(edge_features->size(), rows_to_sample(*edge_features));
  record.edges = scaling_for_inputs(channel_statistics(*edge_features, edges));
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
