#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/arithmetic.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/random.hpp"

namespace sagebrush::detail {

/// Some of a batch's seeds, or all.
struct Part {
  std::span<const NodeId> batch;
  std::size_t first = 0;
  std::size_t count = 0;
  std::size_t index = 0;  ///< The batch's, in its epoch.
  RandomKey key{};        ///< The batch's, so that a part samples what the whole would have.

  std::span<const NodeId> seeds() const { return batch.subspan(first, count); }
};

/// Cuts an epoch's seeds into batches, and those into parts.
class Schedule {
 public:
  struct Options {
    std::size_t batch_size;
    std::size_t part_size;
    bool shuffle;
    bool drop_last;
  };

  /// `seeds` must outlive it.
  Schedule(std::span<const NodeId> seeds, RandomKey key, const Options& options)
      : seeds_(seeds),
        key_(key),
        options_(options),
        used_(options.drop_last ? seeds.size() - (seeds.size() % options.batch_size)
                                : seeds.size()),
        parts_per_batch_(ceil_div(options.batch_size, options.part_size)) {}

  std::size_t batches() const { return ceil_div(used_, options_.batch_size); }
  std::size_t first_part_of(std::size_t batch) const {
    return batch < batches() ? batch * parts_per_batch_ : parts();
  }
  std::size_t parts() const {
    return (used_ / options_.batch_size * parts_per_batch_) +
           ceil_div(used_ % options_.batch_size, options_.part_size);
  }

  std::uint64_t epoch() const { return epoch_.value_or(0); }
  void set_epoch(std::uint64_t epoch) {
    if (epoch_ == epoch) return;
    if (options_.shuffle) {
      order_.assign(seeds_.begin(), seeds_.end());
      shuffle(std::span(order_), stream(key_.derive(epoch), Stream::shuffle));
    }
    epoch_ = epoch;
  }

  Part part(std::size_t number) const {
    const std::size_t index = number / parts_per_batch_;
    const auto rest = (options_.shuffle ? std::span<const NodeId>(order_) : seeds_)
                          .subspan(index * options_.batch_size);
    const auto batch = rest.first(std::min(options_.batch_size, rest.size()));
    const std::size_t first = number % parts_per_batch_ * options_.part_size;
    return {batch, first, std::min(options_.part_size, batch.size() - first), index,
            stream(key_.derive(epoch()), Stream::batches).derive(index)};
  }

 private:
  std::span<const NodeId> seeds_;
  RandomKey key_;
  Options options_;
  std::size_t used_;
  std::size_t parts_per_batch_;
  std::optional<std::uint64_t> epoch_;
  std::vector<NodeId> order_;
};

}  // namespace sagebrush::detail
