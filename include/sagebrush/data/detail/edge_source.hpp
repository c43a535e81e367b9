#pragma once

// How a loader reads edge features, and what that costs.

#include <cstddef>
#include <optional>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/store/any_source.hpp"
#include "sagebrush/store/file_reader.hpp"

namespace sagebrush::detail {

/// Edge features are read in place if they take at most a quarter of the budget. Larger ones are
/// read from the disk with no cache, since an edge seldom comes twice.
class EdgeSource {
 public:
  /// `store` must outlive it. `limit` is the budget's.
  EdgeSource(const std::optional<AnyFeatureStore>& store, std::size_t limit)
      : store_(store ? &*store : nullptr), limit_(limit) {}

  /// Empty if there are no edge features.
  std::optional<AnySource> open(Budget& budget) const {
    if (store_ == nullptr) return std::nullopt;
    if (is_in_place()) return AnySource(*store_).charged_to(budget);
    return FileReader(budget, *store_, reader());
  }

  /// What open() takes from the budget.
  std::size_t bytes() const {
    if (store_ == nullptr) return 0;
    return is_in_place() ? store_->memory().mapped : FileReader::bytes_for(reader());
  }

  /// What each edge of a batch then takes: its id in the sample and in the list that is lent, both
  /// with room to grow, its share of the lease, and a staged copy of its row.
  std::size_t bytes_per_edge() const {
    if (store_ == nullptr) return 0;
    return (2 * (sizeof(EdgeId) + sizeof(NodeId))) + RowLease::bytes_per_row +
           (is_in_place() ? 0 : store_->row_bytes() * 9 / 8);
  }

  bool is_in_place() const { return store_ == nullptr || store_->memory().mapped <= limit_ / 4; }

 private:
  FileReaderOptions reader() const { return {.queue_depth = queue_depth_within(limit_ / 2)}; }

  const AnyFeatureStore* store_;
  std::size_t limit_;
};

}  // namespace sagebrush::detail
