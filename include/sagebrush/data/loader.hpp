#pragma once

#include <algorithm>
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
#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/data/prefetcher.hpp"
#include "sagebrush/sample/sampler.hpp"
#include "sagebrush/store/feature_source.hpp"

namespace sagebrush {

struct LoaderOptions {
  std::size_t batch_size = 64;  ///< Seeds per batch.
  bool shuffle = true;
  bool drop_last = false;   ///< Whether to leave out a last batch that is not full.
  std::size_t workers = 1;  ///< Threads that each prepare one batch ahead. 0: the caller does it.
};

/// Cuts seeds into batches, samples their neighbourhoods and borrows their rows, ahead of the
/// model. A batch depends on the context's seed, the epoch and its index alone.
class Loader {
 public:
  class Epoch;

  /// `labels` has one entry per row of `features`, or is empty; it must outlive the loader, as
  /// `ctx` must. The sampler, the source and the seeds are copied.
  template <class B, class T, Sampler S, FeatureSource F>
  Loader(Context<B, T>& ctx, S sampler, F features, std::span<const Label> labels,
         std::span<const NodeId> seeds, const LoaderOptions& options = {})
      : options_(options),
        key_(detail::stream(ctx.key(), detail::Stream::epochs)),
        num_rows_(features.size()),
        dtype_(features.dtype()),
        row_layout_(Layout::of(0, features.row_shape())),
        labels_(labels),
        seeds_(seeds.begin(), seeds.end()),
        sample_([sampler = std::move(sampler)](const SampleRequest& request, Sample& out) {
          sampler.sample(request, out);
        }),
        lend_([features = std::move(features)](std::span<const NodeId> ids, RowLease& lease) {
          features.lend(ids, lease);
        }) {
    check_arguments();
    for (std::size_t i = 0; i <= options.workers; ++i) {
      slots_.push_back(std::make_unique<Slot>(ctx.budget()));
    }
  }

  /// Temporary labels would dangle.
  template <class Ctx, class S, class F>
  Loader(Ctx&, S, F, std::vector<Label>&&, std::span<const NodeId>,
         const LoaderOptions& = {}) = delete;

  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader() = default;

  /// Batches in an epoch.
  std::size_t size() const {
    return options_.drop_last ? seeds_.size() / options_.batch_size
                              : detail::ceil_div(seeds_.size(), options_.batch_size);
  }

  /// The batches of epoch `number`, from `first_batch` on, to be iterated once. Prefetching starts
  /// now, and stops when the range is destroyed. One epoch may be alive at a time.
  template <std::integral Number>
  [[nodiscard]] Epoch epoch(Number number, std::size_t first_batch = 0) &;

 private:
  /// The memory behind one batch.
  struct Slot {
    explicit Slot(Budget& budget) : held(budget, "the loader's batches") {}

    Sample sample;
    RowLease lease;
    std::vector<Label> labels;
    Batch batch;
    Reservation held;
  };

  void check_arguments() const {
    constexpr std::size_t most_workers = 1024;
    if (options_.batch_size == 0) detail::fail("Loader: a batch size of 0; give at least 1");
    if (options_.workers > most_workers) {
      detail::fail("Loader: ", options_.workers, " workers; ask for at most ", most_workers);
    }
    if (!labels_.empty() && labels_.size() != num_rows_) {
      detail::fail("Loader: ", labels_.size(), " labels for ", num_rows_,
                   " rows of features; give each node one, with -1 where it has none");
    }
    for (const NodeId seed : seeds_) check_seed(seed);
  }

  void check_seed(NodeId seed) const {
    if (seed < num_rows_) return;
    detail::fail("Loader: there is no node ", detail::id_text(seed), " among the ", num_rows_,
                 " rows of features; ids count from 0");
  }

  Slot& slot_of(std::size_t index) const { return *slots_[index % slots_.size()]; }

  /// Runs on a worker.
  void prepare(RandomKey epoch_key, std::size_t index) const {
    Slot& slot = slot_of(index);
    slot.lease.release();
    const RandomKey key = detail::stream(epoch_key, detail::Stream::batches).derive(index);
    const auto rest = std::span(order_).subspan(index * options_.batch_size);
    sample_({.seeds = rest.first(std::min(options_.batch_size, rest.size())),
             .key = detail::stream(key, detail::Stream::sampler)},
            slot.sample);

    const std::span<const NodeId> nodes = slot.sample.nodes();
    lend_(nodes, slot.lease);
    if (slot.lease.addresses().size() != nodes.size()) {
      detail::fail("Loader: the feature source lent ", slot.lease.addresses().size(), " rows for ",
                   nodes.size(), " ids; its lend() must start a lease with one for each");
    }
    slot.held.resize(slot.sample.bytes() + slot.lease.bytes());

    slot.labels.clear();
    for (const NodeId seed : slot.sample.seeds()) {
      check_seed(seed);
      slot.labels.push_back(labels_.empty() ? -1 : labels_[seed]);
    }
    slot.batch = {
        .seeds = slot.sample.seeds(),
        .nodes = nodes,
        .blocks = slot.sample.blocks(),
        .features = {slot.lease.addresses().data(), dtype_, row_layout_.with_rows(nodes.size())},
        .labels = slot.labels,
        .key = detail::stream(key, detail::Stream::model),
        .index = index};
  }

  LoaderOptions options_;
  RandomKey key_;
  std::size_t num_rows_;
  DType dtype_;
  Layout row_layout_;
  std::span<const Label> labels_;
  std::vector<NodeId> seeds_;
  std::function<void(const SampleRequest&, Sample&)> sample_;
  std::function<void(std::span<const NodeId>, RowLease&)> lend_;
  std::vector<NodeId> order_;  // The seeds, in the order of the epoch that is alive.
  std::vector<std::unique_ptr<Slot>> slots_;
  bool epoch_is_alive_ = false;
};

/// One pass over a loader's batches. An error on a worker is thrown here, at its batch's turn.
class Loader::Epoch {
 public:
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    const Batch& operator*() const { return epoch_->loader_.slot_of(epoch_->index_).batch; }
    const Batch* operator->() const { return &**this; }
    Iterator& operator++() {
      ++epoch_->index_;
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
    prefetcher_.reset();
    for (const auto& slot : loader_.slots_) slot->lease.release();
    loader_.epoch_is_alive_ = false;
  }

  Iterator begin() {
    fetch();
    return Iterator(*this);
  }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class Loader;

  Epoch(Loader& loader, std::uint64_t number, std::size_t first) : loader_(loader), index_(first) {
    if (loader.epoch_is_alive_) {
      detail::fail("Loader::epoch: an earlier epoch is alive; let it go out of scope first");
    }
    const RandomKey key = loader.key_.derive(number);
    loader.order_ = loader.seeds_;
    if (loader.options_.shuffle) {
      detail::shuffle(std::span(loader.order_), detail::stream(key, detail::Stream::shuffle));
    }
    prefetcher_.emplace(first, loader.size(), loader.slots_.size(), loader.options_.workers,
                        [&loader, key](std::size_t index) { loader.prepare(key, index); });
    loader.epoch_is_alive_ = true;
  }

  bool done() const { return index_ >= loader_.size(); }
  void fetch() {
    if (prefetcher_ && !done()) prefetcher_->advance_to(index_);
  }

  Loader& loader_;
  std::size_t index_;
  std::optional<detail::Prefetcher> prefetcher_;
};

template <std::integral Number>
Loader::Epoch Loader::epoch(Number number, std::size_t first_batch) & {
  return {*this, static_cast<std::uint64_t>(number), first_batch};
}

}  // namespace sagebrush
