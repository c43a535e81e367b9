#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/data/transform.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush {

/// Shifts and scales each channel to a mean of 0 and a deviation of 1.
struct Standardization {
  std::vector<float> mean{};
  std::vector<float> deviation{};  ///< 1 for a channel that never varies.

  /// From up to `most` of the rows `nodes`, evenly spaced. Give it the training nodes.
  static Standardization of(const AnyFeatureStore& store, std::span<const NodeId> nodes,
                            std::size_t most = 10'000) {
    const Layout layout = Layout::of(std::min(nodes.size(), most), store.row_shape());
    if (layout.size() == 0)
      detail::fail(store.path(), ": there are no rows to standardise by; list some");
    std::vector<float> row(layout.row_size());
    std::vector<double> origin;  // Sums around a typical value do not cancel.
    std::vector<double> sums(layout.channels);
    std::vector<double> squares(layout.channels);
    for (std::size_t i = 0; i < layout.rows; ++i) {
      store.gather(nodes.subspan(i * nodes.size() / layout.rows, 1),
                   Rows<float>{row.data(), 1, row.size()});
      detail::StoreAccess::map(store).advise(MADV_DONTNEED);  // The store may exceed any budget.
      for (std::size_t c = 0; c < layout.channels; ++c) {
        const auto channel = std::span(row).subspan(c * layout.positions(), layout.positions());
        if (i == 0) origin.push_back(channel.front());
        for (const float value : channel) {
          sums[c] += value - origin[c];
          squares[c] += (value - origin[c]) * (value - origin[c]);
        }
      }
    }

    Standardization out;
    const auto count = static_cast<double>(layout.rows * layout.positions());
    for (std::size_t c = 0; c < layout.channels; ++c) {
      const double shift = sums[c] / count;
      const auto spread =
          static_cast<float>(std::sqrt(std::max(0.0, (squares[c] / count) - (shift * shift))));
      if (!std::isfinite(shift))
        detail::fail(store.path(), ": channel ", c, " has a NaN or an infinite value; correct it");
      out.mean.push_back(static_cast<float>(origin[c] + shift));
      out.deviation.push_back(std::isnormal(spread) ? spread : 1);
    }
    return out;
  }

  /// For a loader, fit() or infer(). It does nothing if this is empty.
  Transform transform() const {
    if (mean.empty()) return {};
    return {[*this](const LoadedRow& row, std::span<float> out) {
      const Layout layout = Layout::of(1, row.values.shape());
      if (layout.channels != mean.size() || layout.channels != deviation.size()) {
        detail::fail("Standardization: it is for ", mean.size(), " channels, but the rows have ",
                     layout.channels, "; make it from the same features");
      }
      if (row.standardized != nullptr) *row.standardized = true;
      const std::size_t positions = layout.positions();
      for (std::size_t c = 0; c < layout.channels; ++c) {
        const float scale = 1 / deviation[c];
        for (std::size_t i = c * positions; i < (c + 1) * positions; ++i)
          out[i] = (row.values.data()[i] - mean[c]) * scale;
      }
    }};
  }
};

}  // namespace sagebrush
