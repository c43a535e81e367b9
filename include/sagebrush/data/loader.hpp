#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/data/batch_builder.hpp"
#include "sagebrush/data/prefetcher.hpp"
#include "sagebrush/data/schedule.hpp"
#include "sagebrush/data/scout.hpp"
#include "sagebrush/store/file_reader.hpp"
#include "sagebrush/store/host_source.hpp"
#include "sagebrush/store/resident_store.hpp"
#include "sagebrush/store/row_cache.hpp"

namespace sagebrush {

struct LoaderOptions {
  std::size_t batch_size = 64;  ///< Seeds per batch. A SubgraphSampler ignores the first three.
  bool shuffle = true;
  bool drop_last = false;   ///< Whether to leave out a last batch that is not full.
  std::size_t workers = 1;  ///< Threads that each prepare one batch ahead. 0: the caller does it.
  Transform transform{};
  bool training = true;   ///< False for a single pass, as in evaluation. The transform is told.
  bool edge_ids = false;  ///< Whether the blocks carry them.
  std::optional<AnyFeatureStore> edge_features{};  ///< A row for each edge id, for the blocks.

  // With either of these, a batch may come in parts. Their losses and gradients add up to the
  // whole's, so step the optimizer only after a part that `ends_step`.
  std::size_t part_size = 0;                  ///< The most seeds in a part. 0: the whole batch.
  std::function<bool(const Sample&)> fits{};  ///< A part that this refuses is halved until it fits.

  /// If not 0, all that a SubgraphSampler chooses are seeds, which may repeat, and come in groups
  /// of this many that no part divides. `batch_size` and `part_size` then count groups.
  std::size_t group = 0;

  /// Every batch then comes, even if none of its seeds are this loader's.
  Share share{};
  /// In place of `part_size`: cuts this loader's seeds into even parts, numbered from 0, which come
  /// in this order. A number may come twice, as a pipeline's backward pass needs.
  std::vector<std::size_t> part_order{};

  detail::PhaseObserver* observer = nullptr;  ///< For fit(), which times the phases with it.
  detail::SampleLimits limits{};  ///< For fit(): a part that passes them is halved, as with `fits`.
};

namespace detail {

inline constexpr std::size_t most_workers = 1024;

/// Edge features are read in place if they take at most a quarter of the budget. An edge seldom
/// comes twice, so larger ones get no cache.
inline bool edges_fit(std::size_t limit, const AnyFeatureStore& store) {
  return ResidentStore::bytes_for(store) <= limit / 4;
}

inline FileReaderOptions edge_reader(std::size_t limit) {
  return {.queue_depth = queue_depth_within(limit / 2)};
}

inline std::optional<AnySource> edge_source(Budget& budget,
                                            const std::optional<AnyFeatureStore>& store) {
  if (!store) return std::nullopt;
  if (edges_fit(budget.limit(), *store)) return AnySource(ResidentStore(budget, *store));
  return AnySource(FileReader(budget, *store, edge_reader(budget.limit())));
}

template <class Ctx, FeatureSource F>
AnySource loader_source(Ctx& ctx, const F& features, const Transform& transform) {
  if constexpr (std::derived_from<F, AnyFeatureStore>) {
    Accelerator* const accelerator = accelerator_of(ctx);
    if (accelerator != nullptr && !transform.apply) return accelerator->place(features);
    return source_within(ctx.budget(), features);
  } else {
    return AnySource(features);
  }
}

}  // namespace detail

/// Cuts seeds into batches, samples their neighbourhoods and borrows their rows, ahead of the
/// model. A batch depends on the context's seed, the epoch and its index alone.
class Loader {
 public:
  class Epoch;

  /// `labels` has one entry per row of `features`, or is empty; it must outlive the loader, as
  /// `ctx` must. The sampler, the source and the seeds are copied. A plain store that is too large
  /// for the context's budget gets a FileReader and a RowCache; any other source is used as it is.
  /// With a device, a plain store goes there, whole or through a cache, unless it is transformed.
  template <class B, class T, Sampler S, FeatureSource F>
  Loader(Context<B, T>& ctx, S sampler, const F& features, std::span<const Label> labels,
         std::span<const NodeId> seeds, const LoaderOptions& options = {})
      : Loader(ctx.budget(), ctx.key(), AnySampler(std::move(sampler)),
               detail::loader_source(ctx, features, options.transform), labels, seeds, options,
               detail::accelerator_of(ctx)) {}

  /// Temporary labels would dangle.
  template <class Ctx, class S, class F>
  Loader(Ctx&, S, const F&, std::vector<Label>&&, std::span<const NodeId>,
         const LoaderOptions& = {}) = delete;

  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader() = default;

  /// Batches in an epoch.
  std::size_t size() const { return schedule_.batches(); }

  /// The time so far that iteration has waited for batches. Thread-safe.
  double stalled_seconds() const { return stalled_; }

  /// The batches of epoch `number`, from `first_batch` up to `end_batch`, to be iterated once.
  /// Prefetching starts now, and stops when the range is destroyed. One epoch may be alive at a
  /// time.
  template <std::integral Number>
  [[nodiscard]] Epoch epoch(Number number, std::size_t first_batch = 0,
                            std::size_t end_batch = SIZE_MAX) &;

 protected:
  [[gnu::noinline]] Loader(Budget& budget, RandomKey key, AnySampler sampler,
                           detail::AnySource source, std::span<const Label> labels,
                           std::span<const NodeId> seeds, const LoaderOptions& options,
                           detail::Accelerator* accelerator, detail::Sweep* sweep = nullptr)
      : held_(budget, "the sampler and its seeds",
              detail::schedule_bytes(sampler, seeds, source.size(), options.shuffle)),
        workers_(options.workers),
        seeds_(seeds.begin(), seeds.end()),
        builder_{std::move(sampler),
                 std::move(source),
                 labels,
                 options.fits,
                 options.limits,
                 options.transform,
                 options.training,
                 options.edge_ids || options.edge_features,
                 detail::edge_source(budget, options.edge_features),
                 accelerator,
                 options.observer,
                 sweep},
        schedule_(builder_.sampler, seeds_, detail::stream(key, detail::Stream::epochs),
                  checked(options, builder_.sampler)) {
    if (!labels.empty() && labels.size() != builder_.source.size()) {
      detail::fail("Loader: ", labels.size(), " labels for ", builder_.source.size(),
                   " rows of features; give each node one, with -1 where it has none");
    }
    if (accelerator == nullptr) builder_.source.require_host("Loader: this context's backend");
    if (options.transform.apply) builder_.source.require_host("Loader: a transform");
    for (const NodeId seed : seeds_) builder_.check_node(seed);
    check_owners(options.share);
    if (builder_.sampler.forms_batches()) builder_.list_labels(seeds_, seed_labels_);
    builder_.of_all_seeds = seed_labels_;
    slots_.resize(workers_ + 1);
    for (auto& slot : slots_) slot = std::make_unique<detail::BatchSlot>(budget, accelerator);
    if (builder_.source.forecast() != nullptr)
      scout_ = std::make_unique<detail::Scout>(budget, builder_, schedule_);
  }

 private:
  static detail::Schedule::Options checked(const LoaderOptions& options,
                                           const AnySampler& sampler) {
    if (options.batch_size == 0) detail::fail("Loader: a batch size of 0; give at least 1");
    if (options.workers > detail::most_workers) {
      detail::fail("Loader: ", options.workers, " workers; ask for at most ", detail::most_workers);
    }
    if (options.group != 0 && !sampler.forms_batches())
      detail::fail("Loader: groups of seeds come from a SubgraphSampler; give one, or no group");
    if (options.share.index >= options.share.count) {
      detail::fail("Loader: there is no share ", options.share.index, " among ",
                   options.share.count, "; shares count from 0");
    }
    if (options.group != 0 && options.share.owner)
      detail::fail("Loader: a group of seeds has no one owner; give a share of equal runs");
    return {options.batch_size, options.part_size, options.shuffle,   options.drop_last,
            options.group,      options.share,     options.part_order};
  }

  void check_owners(const Share& share) const {
    if (!share.owner) return;
    for (const NodeId seed : seeds_) {
      if (share.owner(seed) < share.count) continue;
      detail::fail("Loader: seed ", seed, " has no owner among the ", share.count,
                   " shares; give every node one");
    }
  }

  detail::BatchSlot& slot_of(std::size_t number) const { return *slots_[number % slots_.size()]; }

  /// Runs on a worker. A part that does not fit is left for the consumer to halve.
  void prepare(std::size_t number) const {
    detail::BatchSlot& slot = slot_of(number);
    std::optional<detail::Scout::Turn> turn;
    try {
      if (!slot.courier) slot.release();
      slot.part = schedule_.part(number, slot.seeds);
      slot.fits = builder_.sample(slot.part, slot.sample);
      if (slot.courier) slot.release();  // As late as can be, since it waits for the device.
    } catch (...) {
      if (scout_) turn.emplace(*scout_, number);  // Later parts wait for this one's turn to pass.
      throw;
    }
    if (scout_) turn.emplace(*scout_, number);
    if (!slot.fits) return;
    if (scout_) scout_->advance(schedule_.epoch(), number, slot.sample.nodes());
    slot.place_in_sweep = number - first_swept_;
    builder_.lend(slot);
    turn.reset();
    builder_.finish(slot.part, slot);
  }

  /// While no worker runs. Sweeps the rows of the parts from `first` on, and returns their end.
  std::size_t sweep_parts(std::size_t first, std::size_t end) {
    const detail::InPhase phase(builder_.observer, Phase::fetch);
    detail::BatchSlot& slot = slot_of(first);
    builder_.sweep->clear();
    first_swept_ = first;
    std::size_t number = first;
    for (; number < end; ++number) {
      // One that does not fit comes last, since each of its pieces takes a sweep of its own.
      if (!builder_.sample(schedule_.part(number, slot.seeds), slot.sample)) {
        end = number + 1;
      } else if (!builder_.sweep->add(slot.sample, slot.swept.runs)) {
        break;
      }
    }
    builder_.sweep->run();
    return number;
  }

  /// Builds a leading piece of `part` that fits, of at most `count` seeds. Returns their number.
  std::size_t prepare_piece(detail::Part part, std::size_t count, detail::BatchSlot& slot) const {
    for (part.count = std::min(part.count, count); !builder_.sample(part, slot.sample);
         part.count = part.count / part.group / 2 * part.group) {
      if (part.count > part.group) continue;
      detail::fail<BudgetError>("Loader: node ", part.seeds().front(),
                                part.group == 1 ? " alone" : ", with its group,",
                                " samples more rows than the memory budget has room for; ",
                                "raise the budget, or lower the fanouts");
    }
    slot.release();
    if (builder_.sweep != nullptr) {
      builder_.sweep->clear();
      builder_.sweep->add(slot.sample, slot.swept.runs);
      builder_.sweep->run();
      slot.place_in_sweep = 0;
    }
    builder_.lend(slot);
    builder_.finish(part, slot);
    return part.count;
  }

  Reservation held_;
  std::size_t workers_;
  std::vector<NodeId> seeds_;
  std::vector<Label> seed_labels_;
  detail::BatchBuilder builder_;
  detail::Schedule schedule_;
  std::unique_ptr<detail::Scout> scout_;
  std::size_t first_swept_ = 0;
  std::vector<std::unique_ptr<detail::BatchSlot>> slots_;
  std::atomic<double> stalled_ = 0;
  std::shared_ptr<std::size_t> batches_left_behind_ = std::make_shared<std::size_t>(0);
  bool epoch_is_alive_ = false;
};

/// One pass over a loader's batches. An error on a worker is thrown here, at its batch's turn.
class Loader::Epoch {
 public:
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    const Batch& operator*() const { return epoch_->loader_.slot_of(epoch_->number_).batch; }
    const Batch* operator->() const { return &**this; }
    Iterator& operator++() {
      if (epoch_->rest_.count == 0) ++epoch_->number_;
      epoch_->fetch();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return epoch_->done(); }

   private:
    friend class Epoch;
    explicit Iterator(Epoch& epoch) : epoch_(&epoch) {}

    Epoch* epoch_;
  };

  Epoch(const Epoch&) = delete;
  Epoch& operator=(const Epoch&) = delete;
  ~Epoch() {
    leave_batch();
    prefetcher_.reset();
    for (const auto& slot : loader_.slots_) slot->release();
    loader_.epoch_is_alive_ = false;
  }

  Iterator begin() {
    if (!std::exchange(begun_, true)) fetch();
    return Iterator(*this);
  }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class Loader;

  [[gnu::noinline]] Epoch(Loader& loader, std::uint64_t epoch, std::size_t first_batch,
                          std::size_t end_batch)
      : loader_(loader),
        number_(loader.schedule_.first_part_of(first_batch)),
        end_(std::max(number_, loader.schedule_.first_part_of(end_batch))),
        prefetched_end_(number_) {
    if (loader.epoch_is_alive_) {
      detail::fail("Loader::epoch: an earlier epoch is alive; let it go out of scope first");
    }
    loader.schedule_.set_epoch(epoch);
    if (loader.scout_) loader.scout_->start_at(number_);
    if (loader.builder_.sweep == nullptr) prefetch_until(end_);
    loader.epoch_is_alive_ = true;
  }

  bool done() const { return number_ >= end_; }

  void prefetch_until(std::size_t end) {
    prefetcher_ = std::make_unique<detail::Prefetcher>(
        number_, end, loader_.slots_.size(), loader_.workers_,
        [&loader = loader_](std::size_t number) { loader.prepare(number); });
    prefetched_end_ = end;
  }

  void leave_batch() {
    ++*loader_.batches_left_behind_;
    if (courier_ != nullptr) std::exchange(courier_, nullptr)->retire();
  }

  [[gnu::noinline]] void fetch() {
    leave_batch();
    if (done()) return;
    const detail::InPhase phase(loader_.builder_.observer, Phase::wait);
    const auto start = std::chrono::steady_clock::now();
    detail::BatchSlot& slot = loader_.slot_of(number_);
    if (rest_.count == 0) {
      if (number_ == prefetched_end_) {
        prefetcher_.reset();
        prefetch_until(loader_.sweep_parts(number_, end_));
      }
      prefetcher_->advance_to(number_);
      if (!slot.fits) {
        rest_ = slot.part;
        piece_ = detail::ceil_div(rest_.count / rest_.group, 2) * rest_.group;
      }
    }
    if (rest_.count != 0) {
      piece_ = loader_.prepare_piece(rest_, piece_, slot);
      rest_.first += piece_;
      rest_.count -= piece_;
    }
    courier_ = slot.courier.get();
    if (courier_ != nullptr) courier_->hand_over();
    slot.batch.lifetime = detail::Lifetime(loader_.batches_left_behind_);
    loader_.stalled_ +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  Loader& loader_;
  std::size_t number_;
  std::size_t end_;
  std::size_t prefetched_end_;  // Short of the end only with a sweep.
  bool begun_ = false;
  detail::Part rest_;                   // What is left of a part that did not fit,
  std::size_t piece_ = 0;               // and how many of its seeds last did.
  detail::Courier* courier_ = nullptr;  // Of the batch in use.
  std::unique_ptr<detail::Prefetcher> prefetcher_;
};

template <std::integral Number>
Loader::Epoch Loader::epoch(Number number, std::size_t first_batch, std::size_t end_batch) & {
  return {*this, static_cast<std::uint64_t>(number), first_batch, end_batch};
}

}  // namespace sagebrush
