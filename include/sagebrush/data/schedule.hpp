#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/sample/any_sampler.hpp"

namespace sagebrush {

/// Which seeds of each batch a loader takes, where `count` loaders go through the same batches. A
/// loss on them is their part of the whole batch's, so the loaders' gradients add up to its own.
struct Share {
  std::size_t index = 0;
  std::size_t count = 1;
  /// The index that a seed goes to. Several threads call it at once. None: they take equal runs.
  std::function<std::size_t(NodeId)> owner{};
};

namespace detail {

/// Some of a batch's seeds, or all.
struct Part {
  std::span<const NodeId> batch;
  std::size_t first = 0;
  std::size_t count = 0;
  std::size_t index = 0;  ///< The batch's, in its epoch.
  RandomKey key{};        ///< The batch's, so that a part samples what the whole would have.
  RandomKey epoch_key{};
  bool may_end = true;    ///< False if more parts follow, though they may have no seeds.
  std::size_t group = 1;  ///< It may be cut only at multiples of this many seeds.
  std::size_t after = 0;  ///< If it may end: the batch's last seeds, which are other loaders'.
  GraphPiece piece{};
  std::span<const Time> times{};  ///< One for each of `batch`, or none.

  std::span<const NodeId> seeds() const { return batch.subspan(first, count); }
  bool ends_batch() const {
    return may_end && piece.is_last() && first + count + after == batch.size();
  }

  SampleRequest request(bool edge_ids = false) const {
    return {seeds(), stream(key, Stream::sampler),
            batch,   stream(epoch_key, Stream::sampler),
            index,   edge_ids,
            piece,   times.empty() ? times : times.subspan(first, count)};
  }
};

/// Cuts an epoch's seeds into batches, or lets a subgraph sampler do it; and cuts those into parts.
class Schedule {
 public:
  struct Options {
    std::size_t batch_size = 1;
    std::size_t part_size = 0;  ///< 0: the whole batch.
    bool shuffle = false;
    bool drop_last = false;
    // See LoaderOptions.
    std::size_t group = 0;
    Share share{};
    std::vector<std::size_t> part_order{};
    std::span<const Time> times{};
  };

  /// `sampler`, `seeds` and the options' times must outlive it.
  [[gnu::noinline]] Schedule(const AnySampler& sampler, std::span<const NodeId> seeds,
                             RandomKey key, const Options& options)
      : sampler_(&sampler),
        seeds_(seeds),
        times_(options.times),
        key_(key),
        group_(options.group),
        batch_size_(group_ != 0 ? options.batch_size
                                : sampler.batch_size(seeds.size(), options.batch_size)),
        share_(options.share),
        part_order_(options.part_order),
        shuffle_(options.shuffle && !sampler.forms_batches()) {
    const std::size_t rest = options.drop_last ? 0 : seeds.size() % batch_size_;
    batches_ = sampler.forms_batches() ? sampler.batches(seeds.size(), batch_size_)
                                       : (seeds.size() / batch_size_) + (rest != 0 ? 1 : 0);
    if (cuts_evenly()) {
      const std::size_t most = sampler.forms_batches()
                                   ? batch_size_
                                   : std::clamp<std::size_t>(seeds.size(), 1, batch_size_);
      if (options.part_size != 0) cuts_ = ceil_div(ceil_div(most, share_.count), options.part_size);
      if (!part_order_.empty())
        cuts_ = *std::max_element(part_order_.begin(), part_order_.end()) + 1;
      parts_per_batch_ = part_order_.empty() ? cuts_ : part_order_.size();
      parts_ = saturating_mul(batches_, parts_per_batch_);
    } else {
      part_size_ = options.part_size != 0 ? options.part_size : batch_size_;
      parts_per_batch_ = ceil_div(batch_size_, part_size_);
      parts_ = (seeds.size() / batch_size_ * parts_per_batch_) + ceil_div(rest, part_size_);
    }
    if (!sampler.forms_batches()) return;
    is_seed_.resize(seeds.empty() ? 0 : (*std::max_element(seeds.begin(), seeds.end()) / 8) + 1);
    for (const NodeId seed : seeds)
      is_seed_[seed / 8] |= static_cast<std::uint8_t>(1U << (seed % 8));
  }

  std::size_t batches() const { return batches_; }
  std::size_t parts() const { return parts_; }
  std::size_t first_part_of(std::size_t batch) const {
    return batch < batches() ? batch * parts_per_batch_ : parts();
  }

  std::uint64_t epoch() const { return epoch_.value_or(0); }

  void set_epoch(std::uint64_t epoch) {
    if (epoch_ == epoch) return;
    if (shuffle_) {
      order_.assign(seeds_.begin(), seeds_.end());
      shuffle(std::span(order_), stream(key_.derive(epoch), Stream::shuffle));
      time_order_.assign(times_.begin(), times_.end());
      shuffle(std::span(time_order_), stream(key_.derive(epoch), Stream::shuffle));
    }
    epoch_ = epoch;
  }

  /// Seeds that are not a run of the epoch's are listed in `room`. Thread-safe.
  [[gnu::noinline]] Part part(std::size_t number, std::vector<NodeId>& room) const {
    const std::size_t place = number % parts_per_batch_;
    Part part{.batch = {}, .index = number / parts_per_batch_, .epoch_key = key_.derive(epoch())};
    part.key = stream(part.epoch_key, Stream::batches).derive(part.index);
    if (sampler_->forms_batches()) {
      sampler_->choose(part.request(), room);
      const auto is_other = [&](NodeId node) { return group_ == 0 && !is_seed(node); };
      room.erase(std::remove_if(room.begin(), room.end(), is_other), room.end());
      part.batch = room;
      part.group = std::max<std::size_t>(group_, 1);
      if (room.size() % part.group != 0) {
        fail("Loader: the sampler chose ", room.size(), " seeds; choose whole groups of ", group_);
      }
    } else {
      const auto rest =
          (shuffle_ ? std::span<const NodeId>(order_) : seeds_).subspan(part.index * batch_size_);
      part.batch = rest.first(std::min(batch_size_, rest.size()));
      if (!times_.empty()) {
        part.times = (shuffle_ ? std::span<const Time>(time_order_) : times_)
                         .subspan(part.index * batch_size_, part.batch.size());
      }
    }
    if (cuts_evenly()) {
      cut(place, part, room);
    } else {
      part.first = place * part_size_;
      part.count = std::min(part_size_, part.batch.size() - part.first);
    }
    return part;
  }

 private:
  /// If so, every batch has the same number of parts, some of which may have no seeds.
  bool cuts_evenly() const {
    return sampler_->forms_batches() || share_.count > 1 || !part_order_.empty();
  }

  void cut(std::size_t place, Part& part, std::vector<NodeId>& room) const {
    const std::size_t which = part_order_.empty() ? place : part_order_[place];
    const auto take = [&](std::size_t first, std::size_t size, std::size_t i, std::size_t of) {
      const std::size_t groups = size / part.group;
      part.first = first + (groups * i / of * part.group);
      part.count = first + (groups * (i + 1) / of * part.group) - part.first;
    };
    part.may_end = place + 1 == parts_per_batch_;
    if (!share_.owner) {
      // As one cut of the whole batch, so that a part is the same whichever loader takes it.
      take(0, part.batch.size(), (share_.index * cuts_) + which, share_.count * cuts_);
    } else {
      if (part.batch.data() != room.data()) room.assign(part.batch.begin(), part.batch.end());
      part.batch = room;
      const auto before = [&](std::size_t owner) {
        return [this, owner](NodeId seed) { return share_.owner(seed) < owner; };
      };
      const auto begin = std::stable_partition(room.begin(), room.end(), before(share_.index));
      const auto end = std::stable_partition(begin, room.end(), before(share_.index + 1));
      take(static_cast<std::size_t>(begin - room.begin()), static_cast<std::size_t>(end - begin),
           which, cuts_);
    }
    part.after = part.batch.size() - part.first - part.count;
  }

  bool is_seed(NodeId node) const {
    return node / 8 < is_seed_.size() && (is_seed_[node / 8] & (1U << (node % 8))) != 0;
  }

  const AnySampler* sampler_;
  std::span<const NodeId> seeds_;
  std::span<const Time> times_;
  RandomKey key_;
  std::size_t group_;
  std::size_t batch_size_;
  Share share_;
  std::vector<std::size_t> part_order_;
  bool shuffle_;
  std::size_t part_size_ = 0;
  std::size_t cuts_ = 1;  // Of this loader's seeds, if they are even.
  std::size_t parts_per_batch_ = 1;
  std::size_t batches_ = 0;
  std::size_t parts_ = 0;
  std::optional<std::uint64_t> epoch_;
  std::vector<NodeId> order_;
  std::vector<Time> time_order_;
  std::vector<std::uint8_t> is_seed_;  // A bit for each node.
};

/// What a loader holds for its sampler and its seeds, with a second schedule for looking ahead.
inline std::size_t schedule_bytes(const AnySampler& sampler, std::span<const NodeId> seeds,
                                  std::size_t nodes, bool shuffle, std::size_t times = 0) {
  const std::size_t lists = seeds.size_bytes() + (times * sizeof(Time));
  if (sampler.forms_batches()) return sampler.resident_bytes() + (2 * (lists + (nodes / 8) + 1));
  return sampler.resident_bytes() + (lists * (shuffle ? 3 : 1));
}

}  // namespace detail
}  // namespace sagebrush
