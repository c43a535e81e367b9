#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/data/detail/channel_statistics.hpp"
#include "sagebrush/data/transform.hpp"
#include "sagebrush/store/any_source.hpp"

namespace sagebrush {
namespace detail {

/// The function in a Standardization's transform. fit() recognises it, and lets the first layer's
/// kernels do its work.
struct StandardizeRow {
  ChannelScaling scaling;

  void operator()(const LoadedRow& row, std::span<float> out) const {
    const Layout layout = Layout::of(1, row.values.shape());
    scaling.check_size(layout.channels);
    if (row.standardized != nullptr) *row.standardized = true;
    const std::size_t positions = layout.positions();
    for (std::size_t c = 0; c < layout.channels; ++c) {
      for (std::size_t i = c * positions; i < (c + 1) * positions; ++i)
        out[i] = (row.values.data()[i] - scaling.mean()[c]) * scaling.factors()[c];
    }
  }
};

/// The scaling that `transform` applies, if that is all that it does. Otherwise null.
inline const ChannelScaling* scaling_in(const Transform& transform) {
  const auto* const function = transform.apply.target<StandardizeRow>();
  return function != nullptr ? &function->scaling : nullptr;
}

}  // namespace detail

/// Shifts and scales each channel to a mean of 0 and a deviation of 1.
struct Standardization {
  std::vector<float> mean{};
  std::vector<float> deviation{};  ///< 1 for a channel that never varies.

  /// From up to `most` of the rows `nodes`, evenly spaced. Give it the training nodes.
  static Standardization of(const AnySource& store, std::span<const NodeId> nodes,
                            std::size_t most = 10'000) {
    const std::vector<std::size_t> ids = detail::evenly_spaced(nodes, most);
    if (ids.empty() || store.row_size() == 0)
      detail::fail(store.name(), ": there are no rows to standardise by; list some");
    Standardization out;
    for (const detail::ChannelStatistics& channel : detail::channel_statistics(store, ids)) {
      if (!channel.is_finite()) {
        detail::fail(store.name(), ": channel ", out.mean.size(),
                     " has a NaN or an infinite value; correct it");
      }
      const detail::Spread spread = channel.of_all();
      out.mean.push_back(static_cast<float>(spread.mean));
      out.deviation.push_back(spread.varies() ? static_cast<float>(spread.deviation) : 1);
    }
    return out;
  }

  /// For a loader, fit() or infer(). It takes the place of the model's own input scaling, so rows
  /// are never scaled twice. It does nothing if this is empty.
  Transform transform() const {
    if (mean.empty()) return {};
    return {detail::StandardizeRow{{mean, deviation}}};
  }
};

}  // namespace sagebrush
