#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/data/schedule.hpp"
#include "sagebrush/dist/collectives.hpp"
#include "sagebrush/dist/detail/comm_thread.hpp"
#include "sagebrush/dist/detail/reducer.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {

/// Keeps a context's parameters the same on every rank: data parallelism for a loop of one's own.
///
///     Replicas replicas(ctx, ranks);  // and a Loader with {.share = replicas.share()}
///     ...
///     replicas.watch(tape);
///     tape.backward(loss);
///     replicas.sum_gradients();
///     adam.step();
///
/// Every rank then steps by the same bits, so they also clip alike and skip the same steps in fp16.
template <class Ctx>
class Replicas {
  using R = Real<typename Ctx::Scalar>;
  static constexpr bool on_host = std::is_same_v<typename Ctx::BackendType::Arena, detail::Arena>;

 public:
  /// Collective, once the model is made. Every rank gets rank 0's parameters. A device's gradients
  /// are summed between the devices if the backend can, and otherwise through a copy on the host.
  Replicas(Ctx& ctx, const Ranks& ranks)
      : ctx_(ctx),
        size_(ctx.parameters().size()),
        held_(ctx.budget(), "the gradients in transit", host_bytes(ctx)),
        staged_(on_host ? 0 : size_),
        comm_thread_(ranks.split(0, ranks.rank())) {
    for (const std::size_t size : all_gather(comm_thread_.ranks(), size_)) {
      if (size == size_) continue;
      detail::fail("Replicas: one rank has ", size, " parameters, and another ", size_,
                   "; make the same model on all");
    }
    const std::span<R> values = download(ctx.parameters(), 0, size_);
    broadcast(comm_thread_.ranks(), values);
    upload(ctx.parameters());
    if constexpr (requires { ctx.backend().reducer(ranks); }) {
      if (ranks.size() > 1) reducer_ = ctx.backend().reducer(comm_thread_.ranks());
    }
  }

  /// What it takes from the context's budget().
  static std::size_t host_bytes(const Ctx& ctx) {
    const std::size_t bytes = ctx.parameters().size_bytes();
    return std::min(bytes, MiB(1)) + (on_host ? 0 : bytes);
  }

  /// This rank's seeds of each batch.
  Share share() const {
    return {static_cast<std::size_t>(comm_thread_.ranks().rank()),
            static_cast<std::size_t>(comm_thread_.ranks().size())};
  }

  /// What has gone from device to device, to each of the ranks, which their own counts leave out.
  /// Empty if the sums go through the host.
  std::vector<std::uint64_t> device_bytes_sent() const {
    return reducer_ ? reducer_->bytes_sent() : std::vector<std::uint64_t>();
  }

  /// Lets the sums begin while this tape's backward pass runs, as each bucket of gradients is
  /// finished. It must be the last before sum_gradients().
  void watch(Tape<Ctx>& tape) {
    if (unsent_ != size_) {
      detail::fail("Replicas::watch: an earlier tape's gradients are being summed; watch only a ",
                   "step's last tape, and then call sum_gradients()");
    }
    // The first gradient is held back, since that is where an Embedding's step marks an overflow.
    tape.on_gradients([this](std::size_t offset) { send_from(std::max<std::size_t>(offset, 1)); });
  }

  /// Collective. Replaces the context's gradients by their sums over the ranks. Throws on all of
  /// them if it finds that their parameters have moved apart, as under different optimizers.
  void sum_gradients() {
    send_from(0);
    unsent_ = size_;
    if (reducer_) {
      reducer_->finish();
    } else {
      comm_thread_.wait();
      upload(ctx_.gradients());
    }
    // Often at first, when a wrong set-up shows, and then seldom: it waits for a device.
    const std::uint64_t steps = sums_++;
    if (!averages_ && steps != 0 && (std::has_single_bit(steps) || steps % 1024 == 0))
      check_same_parameters(steps);
  }

  /// Collective. For ranks that have each stepped by their own gradients (Stich, 2019).
  void average_parameters() {
    averages_ = true;
    check_size();
    comm_thread_.wait();
    const std::span<R> values = download(ctx_.parameters(), 0, size_);
    all_reduce(comm_thread_.ranks(), values);
    const auto count = static_cast<R>(comm_thread_.ranks().size());
    for (R& value : values) value /= count;
    upload(ctx_.parameters());
  }

 private:
  /// Every whole bucket from `offset` on. They go from the top down and have fixed bounds, so they
  /// meet their fellows on other ranks whenever those were finished.
  void send_from(std::size_t offset) {
    check_size();
    const std::size_t bucket = std::max<std::size_t>(KiB(128) / sizeof(R), size_ / 16);
    while (unsent_ != 0 && unsent_ - std::min(unsent_, bucket) >= offset) {
      const std::size_t count = std::min(unsent_, bucket);
      unsent_ -= count;
      if constexpr (std::is_same_v<R, float>) {
        if (reducer_) {
          reducer_->start(ctx_.gradients().subspan(unsent_, count));
          continue;
        }
      }
      comm_thread_.add([this, values = download(ctx_.gradients(), unsent_, count)] {
        all_reduce(comm_thread_.ranks(), values);
      });
    }
  }

  /// Collective. Compares the sum of the parameters under random signs. Two such sums differ by
  /// about the distance between their parameters, which different processors may make a little
  /// more than 0.
  void check_same_parameters(std::uint64_t steps) {
    constexpr double tolerance = 1e-3;
    const Ranks& ranks = comm_thread_.ranks();
    if (ranks.size() == 1) return;
    struct Sketch {
      double signed_sum = 0;
      double squares = 0;
    };
    Sketch own;
    const RandomKey signs(steps);
    const std::span<const R> values = download(ctx_.parameters(), 0, size_);
    for (std::size_t i = 0; i < size_; ++i) {
      const double value = values[i];
      own.signed_sum += value * (static_cast<double>(signs.bits(i) & 2U) - 1);
      own.squares += value * value;
    }
    const std::vector<Sketch> all = all_gather(ranks, own);
    for (std::size_t rank = 1; rank < all.size(); ++rank) {
      if (std::abs(all[rank].signed_sum - all[0].signed_sum) >
          tolerance * std::sqrt(all[0].squares)) {
        detail::fail("Replicas: after step ", steps, ", the parameters of rank ", rank,
                     " differ from those of rank 0; give every rank the same optimizer, with the ",
                     "same learning rate and other settings");
      }
    }
  }

  void check_size() const {
    if (ctx_.parameters().size() != size_)
      detail::fail("Replicas: the context has new parameters; make the whole model first");
  }

  /// Part of `all` where the host can touch it: in place if it can be.
  std::span<R> download(std::span<R> all, std::size_t first, std::size_t count) {
    if (on_host) return all.subspan(first, count);
    ctx_.backend().copy(staged_.data() + first, all.data() + first, count * sizeof(R));
    return std::span(staged_).subspan(first, count);
  }
  void upload(std::span<R> all) {
    if (!on_host) ctx_.backend().copy(all.data(), staged_.data(), all.size_bytes());
  }

  Ctx& ctx_;
  std::size_t size_;
  std::size_t unsent_ = size_;  // The gradients before this offset.
  std::uint64_t sums_ = 0;
  bool averages_ = false;  // If so, the ranks have stepped apart on purpose.
  Reservation held_;
  std::vector<R> staged_;
  std::unique_ptr<detail::Reducer> reducer_;
  detail::CommThread comm_thread_;
};

}  // namespace sagebrush
