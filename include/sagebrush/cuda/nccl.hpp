#pragma once

// sagebrush::cuda defines SAGEBRUSH_HAS_NCCL where NCCL is installed.
#ifdef SAGEBRUSH_HAS_NCCL

#include <nccl.h>

#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/detail/identity.hpp"
#include "sagebrush/cuda/detail/memory.hpp"
#include "sagebrush/dist/collectives.hpp"

namespace sagebrush {
namespace detail::gpu {

inline bool has_failed(ncclResult_t status) {
  return status != ncclSuccess && status != ncclInProgress;
}

/// One NCCL communicator, and the stream that its work takes. After a failure, every call throws.
/// The communicator is nonblocking, since no other kind can be aborted when a peer never answers.
class NcclChannel {
 public:
  NcclChannel(Engine& engine, const Ranks& ranks, std::chrono::seconds timeout)
      : engine_(engine), timeout_(timeout), stream_((engine.make_current(), Stream())) {
    if (!have_own_gpus(ranks, engine.device.index)) {
      fail("NCCL: two ranks have the same GPU; give each its own CudaOptions::device, or start ",
           "no more ranks on a machine than it has GPUs");
    }
    ncclUniqueId id{};
    if (ranks.rank() == 0) check(ncclGetUniqueId(&id));
    broadcast(ranks, std::span(&id, 1));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    check(complete(ncclCommInitRankConfig(&comm_, ranks.size(), id, ranks.rank(), &config)));
  }
  NcclChannel(const NcclChannel&) = delete;
  NcclChannel& operator=(const NcclChannel&) = delete;

  /// Finalizing waits for the other ranks, which may never come if this one is failing.
  ~NcclChannel() {
    if (comm_ == nullptr) return;
    const bool finalized = std::uncaught_exceptions() <= exceptions_ && state() == ncclSuccess &&
                           complete(ncclCommFinalize(comm_)) == ncclSuccess;
    (finalized ? ncclCommDestroy : ncclCommAbort)(comm_);
  }

  Engine& engine() const { return engine_; }
  std::chrono::seconds timeout() const { return timeout_; }

  /// Queues `calls` as one group, after the engine's work so far. Returns the point after them.
  Event queue(FunctionRef<ncclResult_t(ncclComm_t, cudaStream_t)> calls) {
    const std::scoped_lock lock(mutex_);
    check_health();
    engine_.make_current();
    Event point;
    engine_.stream.record(point);
    stream_.wait(point);
    check(ncclGroupStart());
    const ncclResult_t status = calls(comm_, stream_.get());
    const ncclResult_t ended = ncclGroupEnd();
    check(has_failed(status) ? status : complete(ended));  // Only then is the work on the stream.
    stream_.record(point);
    return point;
  }

  /// Work whose peer has failed never ends, so nothing may sleep on `point` itself.
  bool reached(const Event& point) {
    engine_.make_current();
    const bool done = point.reached();
    const std::scoped_lock lock(mutex_);
    check_health();
    return done;
  }

 private:
  ncclResult_t state() const {
    ncclResult_t status = ncclSuccess;
    const ncclResult_t asked = ncclCommGetAsyncError(comm_, &status);
    return has_failed(asked) ? asked : status;
  }

  /// The outcome of the call that returned `status`, or ncclInProgress if the time runs out.
  ncclResult_t complete(ncclResult_t status) const {
    for (const Backoff backoff; status == ncclInProgress; status = state()) {
      if (Backoff::Clock::now() - backoff.start() > timeout_) return state();
      backoff.pause();
    }
    return status;
  }

  void check_health() {
    if (comm_ == nullptr) fail(failure_);
    check(state());
  }

  void check(ncclResult_t status) {
    if (status == ncclSuccess) return;
    const bool late = status == ncclInProgress;
    failure_ = text("NCCL: ",
                    late ? text("another rank has not answered in ", timeout_.count(), " s")
                         : text(ncclGetLastError(comm_), " (", ncclGetErrorString(status), ")"),
                    late || status == ncclRemoteError
                        ? "; see why another rank ended, or check the network"
                        : "; run with NCCL_DEBUG=WARN for its own account");
    if (comm_ != nullptr) ncclCommAbort(std::exchange(comm_, nullptr));  // It frees the GPU.
    fail(failure_);
  }

  Engine& engine_;
  std::chrono::seconds timeout_;
  std::shared_ptr<DeferredFrees::List> deferred_ = DeferredFrees::hold(engine_.device.index);
  Stream stream_;
  ncclComm_t comm_ = nullptr;
  std::string failure_;
  std::mutex mutex_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace detail::gpu

/// A Communicator for device memory. Its work starts after all that the context has queued so far,
/// and runs beside what the context queues next.
///
/// Calls run one after another, and a send may not end before its receive starts. So messages that
/// cross, and those to this rank itself, must be in one start(). Lengths are not checked.
class Nccl {
 public:
  static constexpr std::chrono::seconds default_timeout{600};

  /// Work under way. Its buffers must outlive it.
  class [[nodiscard]] Pending {
   public:
    /// These two throw if NCCL has failed, as when another rank has ended.
    bool test() const { return channel_->reached(end_); }
    void wait() const {
      for (const detail::Backoff backoff; !test();) backoff.pause();
    }

    /// Holds back the context's later work until this is done. The host does not wait.
    void join() const { channel_->engine().stream.wait(end_); }

   private:
    friend class Nccl;
    Pending(std::shared_ptr<detail::gpu::NcclChannel> channel, detail::gpu::Event end)
        : channel_(std::move(channel)), end_(std::move(end)) {}

    std::shared_ptr<detail::gpu::NcclChannel> channel_;
    detail::gpu::Event end_;
  };

  /// Collective, as is the end of the last copy. The ranks meet over `ranks`, and each needs a GPU
  /// of its own. `ctx` must outlive it. A call throws once it has waited `timeout` for another rank
  /// to connect, which NCCL does here and in the first call that uses each route.
  template <std::derived_from<detail::gpu::EngineOwner> B, class T>
  Nccl(Context<B, T>& ctx, const Ranks& ranks, std::chrono::seconds timeout = default_timeout)
      : Nccl(ctx.backend().engine(), ranks, timeout) {}

  Nccl(detail::gpu::Engine& engine, const Ranks& ranks,
       std::chrono::seconds timeout = default_timeout)
      : Nccl(engine, ranks, timeout, std::make_shared<Tally>(ranks)) {}

  int rank() const { return ranks_.rank(); }
  int size() const { return ranks_.size(); }

  Pending start(std::span<const Send> sends, std::span<const Receive> receives) const {
    for (const Send& send : sends) check_rank(send.to);
    for (const Receive& receive : receives) check_rank(receive.from);
    return {channel_, channel_->queue([&](ncclComm_t comm, cudaStream_t stream) {
              ncclResult_t status = ncclSuccess;
              for (const auto& [to, bytes] : sends) {
                if (bytes.empty() || detail::gpu::has_failed(status)) continue;
                status = ncclSend(bytes.data(), bytes.size(), ncclUint8, to, comm, stream);
                count(to, bytes.size());
              }
              for (const auto& [from, bytes] : receives) {
                if (bytes.empty() || detail::gpu::has_failed(status)) continue;
                status = ncclRecv(bytes.data(), bytes.size(), ncclUint8, from, comm, stream);
              }
              return status;
            })};
  }

  /// Collective. Replaces each of `values` by its sum over the ranks, the same bits on each. NCCL
  /// chooses the order and the route; the bytes are counted as if it took a ring.
  Pending all_reduce(std::span<float> values) const {
    const auto ranks = static_cast<std::size_t>(size());
    count((rank() + 1) % size(), 2 * (ranks - 1) * values.size_bytes() / ranks);
    return {channel_, channel_->queue([&](ncclComm_t comm, cudaStream_t stream) {
              if (values.empty()) return ncclSuccess;
              return ncclAllReduce(values.data(), values.data(), values.size(), ncclFloat32,
                                   ncclSum, comm, stream);
            })};
  }

  Nccl split(int colour, int key) const {
    return {channel_->engine(), ranks_.split(colour, key), channel_->timeout(), tally_};
  }

  /// What NCCL has carried to each of the ranks that the first channel was made from.
  std::vector<std::uint64_t> bytes_sent() const {
    return {tally_->sent.begin(), tally_->sent.end()};
  }

  [[noreturn]] void abort(std::string_view message) const { ranks_.abort(message); }

 private:
  struct Tally {
    explicit Tally(const Ranks& ranks)
        : rank(static_cast<std::size_t>(ranks.rank())),
          sent(static_cast<std::size_t>(ranks.size())) {}

    std::size_t rank;
    std::vector<std::atomic<std::uint64_t>> sent;
  };

  Nccl(detail::gpu::Engine& engine, const Ranks& ranks, std::chrono::seconds timeout,
       std::shared_ptr<Tally> tally)
      : ranks_(ranks),
        tally_(std::move(tally)),
        places_(all_gather(ranks, tally_->rank)),
        channel_(std::make_shared<detail::gpu::NcclChannel>(engine, ranks, timeout)) {}

  void check_rank(int other) const {
    if (other >= 0 && other < size()) return;
    detail::fail("there is no rank ", other, " among ", size(), "; ranks count from 0");
  }

  void count(int to, std::size_t bytes) const {
    if (to != rank()) tally_->sent[places_[static_cast<std::size_t>(to)]] += bytes;
  }

  Ranks ranks_;
  std::shared_ptr<Tally> tally_;
  std::vector<std::size_t> places_;  // Of these ranks in the tally.
  std::shared_ptr<detail::gpu::NcclChannel> channel_;
};

static_assert(Communicator<Nccl>);

}  // namespace sagebrush

#endif
