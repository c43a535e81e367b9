#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/store/any_source.hpp"
#include "sagebrush/store/cache/belady.hpp"
#include "sagebrush/store/cache/recency.hpp"
#include "sagebrush/store/cache/row_slots.hpp"

namespace sagebrush {

enum class CachePolicy : std::uint8_t {
  look_ahead,  ///< Belady's rule, over the batches that a Loader samples in advance.
  sieve,
  lru,
  hot_set,  ///< The rows of `hot` stay once they are read; the others pass through.
};

struct RowCacheOptions {
  std::size_t bytes = 0;  ///< For the rows and all the bookkeeping.
  CachePolicy policy = CachePolicy::look_ahead;
  std::vector<NodeId> hot{};  ///< For `hot_set`. Leave room for the batches in flight.
};

namespace detail {

/// For a cache that sees only another's misses, and so has no forecast.
inline constexpr CachePolicy policy_below_a_cache = CachePolicy::sieve;

/// A cache's rows, where they are a device's. Calls take turns.
class CacheMemory {
 public:
  CacheMemory() = default;
  CacheMemory(const CacheMemory&) = delete;
  CacheMemory& operator=(const CacheMemory&) = delete;
  virtual ~CacheMemory() = default;

  virtual std::byte* rows() = 0;
  /// Room for the rows of a lease that get no slot.
  virtual std::byte* spill(RowLease& lease, std::size_t bytes) = 0;
  virtual void read(const AnySource& source, std::span<const NodeId> ids,
                    std::span<std::byte* const> to) = 0;
  /// Before the lease's slots are unpinned.
  virtual void release(const RowLease& lease) noexcept = 0;
};

/// How a cache divides its bytes between rows and the look-ahead window.
struct CacheSizes {
  std::size_t slots = 0;
  std::size_t window = 0;       // In uses of a row.
  std::size_t bookkeeping = 0;  // In bytes.

  static CacheSizes with_slots(std::size_t slots, CachePolicy policy, std::size_t row_bytes,
                               std::size_t rows) {
    CacheSizes sizes{.slots = slots, .bookkeeping = slots * RowSlots::bytes_per_slot};
    if (policy == CachePolicy::look_ahead && slots != 0 && slots < rows) {
      // Seeing further than 16 cachefuls gains little. Small rows pay for less, with an eighth.
      constexpr std::size_t most_uses = std::size_t{1} << 31U;
      sizes.window = std::min(most_uses, slots * std::clamp<std::size_t>(row_bytes / 192, 2, 16));
      sizes.bookkeeping += Belady::window_bytes(sizes.window, rows);
    }
    return sizes;
  }

  std::size_t bytes(std::size_t row_bytes) const {
    return Arena::footprint(slots * row_bytes) + bookkeeping;
  }

  /// The most slots that fit.
  static CacheSizes within(std::size_t bytes, CachePolicy policy, std::size_t row_bytes,
                           std::size_t rows) {
    return largest(bytes, policy, row_bytes, rows,
                   [&](const CacheSizes& sizes) { return sizes.bytes(row_bytes) <= bytes; });
  }

  /// The same where the rows are on a device, and the bookkeeping on the host.
  static CacheSizes apart(std::size_t device, std::size_t host, CachePolicy policy,
                          std::size_t row_bytes, std::size_t rows) {
    return largest(device, policy, row_bytes, rows,
                   [&](const CacheSizes& sizes) { return sizes.bookkeeping <= host; });
  }

  [[gnu::noinline]] static CacheSizes largest(std::size_t bytes, CachePolicy policy,
                                              std::size_t row_bytes, std::size_t rows,
                                              FunctionRef<bool(const CacheSizes&)> allowed) {
    const auto fits = [&](std::size_t count) {
      return allowed(with_slots(count, policy, row_bytes, rows));
    };
    std::size_t low = 0;
    std::size_t high = std::min({rows, bytes / row_bytes, std::size_t{1} << 31U});
    if (fits(high)) low = high;
    while (low < high) {
      const std::size_t middle = (low + high + 1) / 2;
      if (fits(middle)) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return with_slots(low, policy, row_bytes, rows);
  }
};

}  // namespace detail

/// A FeatureSource that keeps some of another's rows in memory, and lends them where they lie.
///
/// Lent rows are pinned. When every slot is, further rows go to the lease's staging buffer, so any
/// size gives the right bytes. It is a thread-safe handle; calls take turns.
class RowCache {
 public:
  /// `budget` must outlive it.
  template <FeatureSource S>
  RowCache(Budget& budget, S source, RowCacheOptions options)
      : RowCache(budget, AnySource(std::move(source)), std::move(options), nullptr) {}

  std::size_t size() const { return state_->source.size(); }
  DType dtype() const { return state_->source.dtype(); }
  std::span<const std::size_t> row_shape() const { return state_->source.row_shape(); }
  std::span<const float> scales() const { return state_->source.scales(); }
  std::filesystem::path path() const { return state_->source.path(); }
  void check_unchanged() const { state_->source.check_unchanged(); }
  Forecast* forecast() const { return state_->belady != nullptr ? state_.get() : nullptr; }
  bool on_device() const { return state_->device != nullptr; }

  /// The slots and their tables are charged to the cache's own budget, so they do not count here.
  /// A plain store below it is read through its map. Rows are staged when every slot is pinned.
  SourceMemory memory() const {
    const SourceMemory& below = state_->source.memory();
    const std::size_t touched = state_->source.file() != nullptr ? below.mapped : 0;
    return {.resident = below.resident + touched, .staging_per_row = state_->row_bytes};
  }

  /// The rows that it can hold.
  std::size_t capacity() const { return state_->capacity; }

  CacheCounters counters() const {
    const std::lock_guard lock(state_->mutex);
    return state_->counters;
  }

  /// See FeatureSource.
  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    const std::span<const std::byte*> addresses = lease.start(ids.size());
    state_->check(ids);
    const auto slots = std::make_shared<std::vector<detail::Slot>>(ids.size(), detail::no_slot);
    lease.on_release([state = state_, slots, &lease] {
      const std::lock_guard lock(state->mutex);
      if (state->device) state->device->release(lease);
      state->slots.release(*state->policy, *slots);
    });
    const std::lock_guard lock(state_->mutex);
    state_->fill(ids, *slots, lease, addresses);
  }

 protected:
  /// `sizes`, if not null, stand in for `options.bytes`.
  RowCache(Budget& budget, AnySource source, RowCacheOptions options,
           const detail::CacheSizes* sizes, std::unique_ptr<detail::CacheMemory> device = nullptr) {
    detail::require_host(source, "a cache");
    const auto chosen = sizes != nullptr
                            ? *sizes
                            : detail::CacheSizes::within(options.bytes, options.policy,
                                                         source.row_bytes(), source.size());
    state_ = std::make_shared<State>(budget, std::move(source), std::move(options), chosen,
                                     std::move(device));
  }

  const AnySource& source() const { return state_->source; }

 private:
  struct State final : Forecast {
    [[gnu::noinline]] State(Budget& budget, AnySource rows, RowCacheOptions options,
                            const detail::CacheSizes& sizes,
                            std::unique_ptr<detail::CacheMemory> memory)
        : source(std::move(rows)),
          capacity(sizes.slots),
          row_bytes(source.row_bytes()),
          held(budget, "the cache's tables", sizes.bookkeeping),
          device(std::move(memory)),
          arena(budget, "the cache's rows", device ? 0 : capacity * row_bytes),
          data(device ? device->rows() : arena.allocate(capacity * row_bytes)),
          slots(capacity) {
      if (sizes.window != 0) {
        auto look_ahead =
            std::make_unique<detail::Belady>(capacity, slots.map(), sizes.window, source.size());
        belady = look_ahead.get();
        policy = std::move(look_ahead);
      } else if (options.policy == CachePolicy::sieve) {
        policy = std::make_unique<detail::Sieve>(capacity);
      } else {
        if (options.policy != CachePolicy::hot_set) options.hot = {};
        policy = std::make_unique<detail::Lru>(capacity, std::move(options.hot));
      }
    }

    void check(std::span<const NodeId> ids) const {
      for (const NodeId id : ids) {
        if (id < source.size() && id != detail::no_node) continue;
        detail::fail("RowCache: there is no row ", detail::id_text(id), " among ", source.size(),
                     "; ids count from 0, and every node needs a row");
      }
    }

    void fill(std::span<const NodeId> ids, std::span<detail::Slot> places, RowLease& lease,
              std::span<const std::byte*> addresses) {
      missing.clear();
      missing.reserve(ids.size());
      slots.acquire(*policy, ids, places, missing);
      try {
        const auto spilled =
            static_cast<std::size_t>(std::count(places.begin(), places.end(), detail::no_slot));
        std::byte* spill = device ? device->spill(lease, spilled * row_bytes)
                                  : lease.staging(spilled * row_bytes).data();
        for (std::size_t i = 0; i < ids.size(); ++i) {
          if (places[i] != detail::no_slot) addresses[i] = data + (places[i] * row_bytes);
        }
        wanted.resize(missing.size());
        targets.resize(missing.size());
        for (std::size_t k = 0; k < missing.size(); ++k) {
          const std::size_t i = missing[k];
          wanted[k] = ids[i];
          addresses[i] = targets[k] = places[i] != detail::no_slot
                                          ? data + (places[i] * row_bytes)
                                          : std::exchange(spill, spill + row_bytes);
        }
        if (device) {
          device->read(source, wanted, targets);
        } else {
          source.read(wanted, targets);
        }
      } catch (...) {
        for (const std::size_t i : missing) {
          if (places[i] != detail::no_slot) slots.invalidate(places[i]);
        }
        throw;
      }
      counters.misses += missing.size();
      counters.hits += ids.size() - missing.size();
    }

    bool is_next(std::span<const NodeId> ids) override {
      const std::lock_guard lock(mutex);
      return belady->is_next(ids);
    }
    bool has_room() override {
      const std::lock_guard lock(mutex);
      return belady->has_room();
    }
    bool is_too_small() override {
      const std::lock_guard lock(mutex);
      return belady->is_too_small();
    }
    bool announce(std::span<const NodeId> ids) override {
      check(ids);
      const std::lock_guard lock(mutex);
      return belady->announce(ids);
    }
    void clear() override {
      const std::lock_guard lock(mutex);
      belady->clear();
    }

    AnySource source;
    std::size_t capacity;
    std::size_t row_bytes;
    Reservation held;
    std::unique_ptr<detail::CacheMemory> device;
    detail::Arena arena;
    std::byte* data;
    detail::RowSlots slots;
    std::unique_ptr<detail::Eviction> policy;
    detail::Belady* belady = nullptr;
    CacheCounters counters;
    std::mutex mutex;

    // One batch's misses: their indices, ids and destinations.
    std::vector<std::size_t> missing;
    std::vector<NodeId> wanted;
    std::vector<std::byte*> targets;
  };

  std::shared_ptr<State> state_;
};

}  // namespace sagebrush
