#pragma once

#include <cstddef>
#include <tuple>

#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/stored_rows.hpp"

namespace sagebrush::detail {

/// `rows`, marked so that the kernels that read them also scale them. Nothing is copied.
template <class Memory>
StoredRows with_scaling(StoredRows rows, const ChannelScaling& scaling, Memory& memory) {
  if (scaling.empty() || rows.standardized) return rows;
  const std::size_t channels = rows.layout.channels;
  if (channels != scaling.size()) {
    fail("Tape: the rows have ", channels, " channels, but this context's model was trained on ",
         scaling.size(), "; give it data like its own, and give each model its own context");
  }
  if (rows.scales == nullptr) {
    rows.centers = scaling.mean().data();
    rows.scales = scaling.factors().data();
    return rows;
  }
  // The store is quantised, so the mean is needed in its stored units.
  auto* const centers = memory.template host_room<float>(channels);
  auto* const scales = memory.template host_room<float>(channels);
  for (std::size_t c = 0; c < channels; ++c)
    std::tie(centers[c], scales[c]) = scaling.in_stored_units(c, rows.scales[c]);
  rows.centers = centers;
  rows.scales = scales;
  return rows;
}

/// A batch's rows as the model is to read them.
template <class Memory>
StoredRows model_input(const StoredRows& rows, DataRecord& record, Memory& memory) {
  if (!record.reads_features) return rows;
  record.last_input = rows.layout;
  record.last_input_was_standardized = rows.standardized;
  return with_scaling(rows, record.inputs, memory);
}

}  // namespace sagebrush::detail
