#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/arithmetic.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/function_ref.hpp"
#include "sagebrush/core/huge_pages.hpp"
#include "sagebrush/core/prefetch.hpp"
#include "sagebrush/store/embedding_cache.hpp"

namespace sagebrush::detail {

/// One process's rows of an embedding table: in memory if they take no more than they may, and
/// otherwise behind a cache. A row is a record of its values and then its optimizer state, so that
/// one read brings both.
class EmbeddingShard {
 public:
  using Start = std::function<void(NodeId row, float* record)>;

  EmbeddingShard(Budget& budget, std::size_t rows, std::size_t record_size, std::size_t memory,
                 const std::filesystem::path& folder, Start start)
      : start_(std::move(start)), held_(budget, "an embedding's rows") {
    const std::size_t record_bytes = record_size * sizeof(float);
    if (saturating_mul(rows, record_bytes) <= memory) {
      hold(rows, record_size, rows * record_bytes);
      for (NodeId row = 0; row < rows; ++row) start_(row, records_[row].data());
      return;
    }
    const std::size_t fixed = WriteBackCache::fixed_bytes(rows);
    const std::size_t each = record_bytes + WriteBackCache::bytes_per_slot;
    if (memory < fixed + each) {
      fail<BudgetError>("Embedding: ", format_bytes(memory), " cannot cache one row of ", rows,
                        "; give it at least ", fixed + each, " bytes, and far more for speed");
    }
    const std::size_t slots = (memory - fixed) / each;
    hold(slots, record_size, fixed + (slots * each));
    cache_.emplace(rows, records_, folder);
  }

  bool is_in_memory() const { return !cache_; }

  /// Both call `visit(i, record)` with the record of each `rows[i]`, in order.
  void read(std::span<const NodeId> rows, FunctionRef<void(std::size_t, const float*)> visit) {
    for_each(rows, false, visit);
  }
  void change(std::span<const NodeId> rows, FunctionRef<void(std::size_t, float*)> visit) {
    for_each(rows, true, visit);
  }

 private:
  void hold(std::size_t records, std::size_t record_size, std::size_t bytes) {
    held_.resize(bytes);
    resize_on_huge_pages(memory_, records * record_size);
    records_ = {memory_.data(), records, record_size};
  }

  template <class Visit>
  void for_each(std::span<const NodeId> rows, bool will_change, const Visit& visit) {
    constexpr std::size_t lookahead = 8;
    const std::size_t most = cache_ ? cache_->most_rows() : rows.size();
    for (std::size_t first = 0; first < rows.size(); first += most) {
      std::span<const NodeId> places = rows.subspan(first, std::min(most, rows.size() - first));
      if (cache_) places = cache_->fetch(places, will_change, start_);
      for (std::size_t i = 0; i < places.size(); ++i) {
        if (i + lookahead < places.size()) {
          const auto later = std::as_bytes(records_[places[i + lookahead]]);
          prefetch_row(later.data(), later.size());
        }
        visit(first + i, records_[places[i]].data());
      }
    }
  }

  Start start_;
  Reservation held_;
  std::vector<float> memory_;
  Rows<float> records_;  // Every row, or the cache's slots.
  std::optional<WriteBackCache> cache_;
};

}  // namespace sagebrush::detail
