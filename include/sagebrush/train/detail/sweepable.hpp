#pragma once

// What a NeighborSweep needs to know of a model.

#include <optional>
#include <vector>

#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/data/detail/typed_rows.hpp"
#include "sagebrush/train/model.hpp"
#include "sagebrush/train/plan/footprint.hpp"

namespace sagebrush::detail {

/// Whether the first layer sees its neighbours' features only through their mean or sum.
template <class M>
bool sums_its_input(const M& model, [[maybe_unused]] const AnySource& source,
                    const Footprint& footprint) {
  if constexpr (requires { model.typed(); }) {
    if (model.typed() != nullptr && source.typed() != nullptr)
      return model.typed()->sums_its_input(*source.typed());
  }
  if (keeps_history(model) || footprint.copies_input()) return false;
  if constexpr (LayerwiseModel<M>) {
    const std::optional<Reduce> reduce = model.neighbor_reduce(0);
    return reduce && reduce != Reduce::max && !has_encoder(model);
  }
  return false;
}

/// The model's input scaling, for each of tables_of(source).
inline std::vector<ChannelScaling> scaling_by_table(const DataRecord& record,
                                                    const AnySource& source) {
  if (source.typed() == nullptr) return {record.inputs};
  std::vector<ChannelScaling> scalings;
  for (const NodeType& type : source.typed()->types().node_types())
    scalings.push_back(scaling_of_type(record, type.name));
  return scalings;
}

}  // namespace sagebrush::detail
