#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush::detail {

/// Reads single rows as T. It does not use the store's map, whose pages would stay resident.
template <class T = float>
class RowProbe {
 public:
  explicit RowProbe(const AnyFeatureStore& store)
      : store_(store), stored_(store.row_bytes()), values_(store.row_size()) {}

  /// Valid until the next call.
  std::span<const T> operator()(std::size_t id) {
    const std::size_t start = StoreAccess::format(store_).data_offset;
    StoreAccess::map(store_).file().read(start + (store_.position(id) * stored_.size()), stored_);
    decode_values(store_.path(), id, stored_.data(), store_.dtype(), std::span(values_),
                  store_.scales());
    return values_;
  }

 private:
  const AnyFeatureStore& store_;
  std::vector<std::byte> stored_;
  std::vector<T> values_;
};

/// How many of a store's rows can be read in a moment, even from a cold disk.
inline std::size_t rows_to_sample(const AnyFeatureStore& store) {
  return std::clamp<std::size_t>(MiB(16) / std::max<std::size_t>(store.row_bytes(), 1), 16, 2048);
}

/// Up to `most` of the numbers below `count`, evenly spaced.
inline std::vector<std::size_t> evenly_spaced(std::size_t count, std::size_t most) {
  std::vector<std::size_t> picks(std::min(count, most));
  for (std::size_t i = 0; i < picks.size(); ++i) picks[i] = i * count / picks.size();
  return picks;
}

/// The same, of a list.
inline std::vector<std::size_t> evenly_spaced(std::span<const NodeId> nodes, std::size_t most) {
  std::vector<std::size_t> picks = evenly_spaced(nodes.size(), most);
  for (std::size_t& pick : picks) pick = nodes[pick];
  return picks;
}

}  // namespace sagebrush::detail
