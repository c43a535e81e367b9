#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/data/detail/batch_pipeline.hpp"
#include "sagebrush/data/detail/prefetcher.hpp"
#include "sagebrush/data/detail/typed_caches.hpp"
#include "sagebrush/data/loader_options.hpp"
#include "sagebrush/data/stages/usual_stages.hpp"
#include "sagebrush/store/detail/host_source.hpp"

namespace sagebrush {
namespace detail {

/// Places the features of a loader that has no memory plan.
template <class Ctx>
AnySource loader_source(Ctx& ctx, const AnySource& features, const Transform& transform) {
  if (features.typed() != nullptr) return typed_source_within(ctx.budget(), features);
  Accelerator* const accelerator = accelerator_of(ctx);
  if (accelerator != nullptr && features.file() != nullptr && !transform.apply)
    return accelerator->place(features);
  return source_within(ctx.budget(), features);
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
      : Loader(detail::LoaderSetup{ctx.budget(), ctx.key(),
                                   [](const detail::StageContext& loader) {
                                     return detail::usual_stages(loader);
                                   },
                                   detail::accelerator_of(ctx)},
               std::move(sampler), detail::loader_source(ctx, features, options.transform), labels,
               seeds, options) {}

  /// Temporary labels would dangle.
  template <class B, class T, class S, class F>
  Loader(Context<B, T>&, S, const F&, std::vector<Label>&&, std::span<const NodeId>,
         const LoaderOptions& = {}) = delete;

  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;
  ~Loader() = default;

  /// Batches in an epoch.
  std::size_t size() const { return pipeline_->schedule().batches(); }

  /// The time so far that iteration has waited for batches. Thread-safe.
  double stalled_seconds() const { return stalled_; }

  /// The batches of epoch `number`, from `first_batch` up to `end_batch`, to be iterated once.
  /// Prefetching starts now, and stops when the range is destroyed. One epoch may be alive at a
  /// time.
  template <std::integral Number>
  [[nodiscard]] Epoch epoch(Number number, std::size_t first_batch = 0,
                            std::size_t end_batch = SIZE_MAX) &;

 protected:
  Loader(const detail::LoaderSetup& setup, AnySampler sampler, AnySource source,
         std::span<const Label> labels, std::span<const NodeId> seeds, const LoaderOptions& options)
      : pipeline_(detail::BatchPipeline::create(setup, std::move(sampler), std::move(source),
                                                labels, seeds, options)) {}

 private:
  std::shared_ptr<detail::BatchPipeline> pipeline_;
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

    const Batch& operator*() const { return epoch_->pipeline_.slot_of(epoch_->number_).batch; }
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
  ~Epoch() { stop(); }

  Iterator begin() {
    if (!std::exchange(begun_, true)) fetch();
    return Iterator(*this);
  }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class Loader;

  Epoch(Loader& loader, std::uint64_t epoch, std::size_t first_batch, std::size_t end_batch)
      : loader_(loader),
        pipeline_(*loader.pipeline_),
        number_(pipeline_.schedule().first_part_of(first_batch)),
        end_(std::max(number_, pipeline_.schedule().first_part_of(end_batch))),
        prefetched_end_(number_) {
    start(epoch);
  }

  SAGEBRUSH_OUT_OF_LINE void start(std::uint64_t epoch) {
    if (loader_.epoch_is_alive_) {
      detail::fail("Loader::epoch: an earlier epoch is alive; let it go out of scope first");
    }
    if (const std::size_t ready = pipeline_.start(epoch, number_, end_); ready != number_)
      prefetch_until(ready);
    loader_.epoch_is_alive_ = true;
  }

  SAGEBRUSH_OUT_OF_LINE void stop() noexcept {
    leave_batch();
    prefetcher_.reset();
    pipeline_.release_all();
    loader_.epoch_is_alive_ = false;
  }

  bool done() const { return number_ >= end_; }

  void prefetch_until(std::size_t end) {
    prefetcher_ = std::make_unique<detail::Prefetcher>(
        number_, end, pipeline_.slots(), pipeline_.slots() - 1,
        [&pipeline = pipeline_](std::size_t number) { pipeline.make(number); });
    prefetched_end_ = end;
  }

  void leave_batch() {
    ++*loader_.batches_left_behind_;
    if (in_use_ != nullptr) pipeline_.retire(*std::exchange(in_use_, nullptr));
  }

  SAGEBRUSH_OUT_OF_LINE void fetch() {
    leave_batch();
    if (done()) return;
    const detail::InPhase phase(pipeline_.observer(), Phase::wait);
    const auto asked_at = std::chrono::steady_clock::now();
    detail::BatchSlot& slot = pipeline_.slot_of(number_);
    if (rest_.count == 0) {
      if (number_ == prefetched_end_) {
        prefetcher_.reset();
        prefetch_until(pipeline_.prepare(number_, end_));
      }
      prefetcher_->advance_to(number_);
      if (!slot.fits) {
        rest_ = slot.part;
        piece_ = detail::ceil_div(rest_.count / rest_.group, 2) * rest_.group;
      }
    }
    if (rest_.count != 0) pipeline_.make_piece(rest_, piece_, slot);
    in_use_ = &slot;
    pipeline_.hand_over(slot);
    slot.batch.lifetime = detail::Lifetime(loader_.batches_left_behind_);
    loader_.stalled_ +=
        std::chrono::duration<double>(std::chrono::steady_clock::now() - asked_at).count();
  }

  Loader& loader_;
  detail::BatchPipeline& pipeline_;
  std::size_t number_;
  std::size_t end_;
  std::size_t prefetched_end_;  // It is short of the end if a stage takes some parts at a time.
  bool begun_ = false;
  detail::Part rest_;      // What is left of a part that did not fit.
  std::size_t piece_ = 0;  // The seeds in the last piece of it that did fit.
  const detail::BatchSlot* in_use_ = nullptr;
  std::unique_ptr<detail::Prefetcher> prefetcher_;
};

template <std::integral Number>
Loader::Epoch Loader::epoch(Number number, std::size_t first_batch, std::size_t end_batch) & {
  return {*this, static_cast<std::uint64_t>(number), first_batch, end_batch};
}

}  // namespace sagebrush
