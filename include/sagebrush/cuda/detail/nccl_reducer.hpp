#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/cuda/detail/identity.hpp"
#include "sagebrush/cuda/nccl.hpp"
#include "sagebrush/dist/detail/reducer.hpp"

namespace sagebrush::detail::gpu {

#ifdef SAGEBRUSH_HAS_NCCL

/// Sums by NCCL, for which the host never waits. If the network fails, the model's thread may be
/// asleep on a stream that will never get further, so another thread watches, and ends the job.
class NcclReducer final : public Reducer {
 public:
  NcclReducer(Engine& engine, const Ranks& ranks)
      : nccl_(engine, ranks),
        last_(nccl_.all_reduce({})),
        watcher_([this, probe = nccl_.all_reduce({})] { watch(probe); }) {}

  ~NcclReducer() override {
    {
      const std::scoped_lock lock(mutex_);
      ending_ = true;
    }
    ended_.notify_one();
    watcher_.join();
  }

  void start(std::span<float> values) override { last_ = nccl_.all_reduce(values); }
  void finish() override { last_.join(); }
  std::vector<std::uint64_t> bytes_sent() const override { return nccl_.bytes_sent(); }

 private:
  void watch(const Nccl::Pending& probe) {
    try {
      std::unique_lock lock(mutex_);
      while (!ended_.wait_for(lock, std::chrono::seconds(1), [&] { return ending_; })) probe.test();
    } catch (const std::exception& error) {
      nccl_.abort(error.what());
    }
  }

  Nccl nccl_;
  Nccl::Pending last_;
  std::mutex mutex_;
  std::condition_variable ended_;
  bool ending_ = false;
  std::thread watcher_;
};

#endif

/// Collective. Null without NCCL, or if two ranks have one GPU.
inline std::unique_ptr<Reducer> make_reducer([[maybe_unused]] Engine& engine,
                                             [[maybe_unused]] const Ranks& ranks) {
#ifdef SAGEBRUSH_HAS_NCCL
  if (have_own_gpus(ranks, engine.device.index))
    return std::make_unique<NcclReducer>(engine, ranks);
#endif
  return nullptr;
}

}  // namespace sagebrush::detail::gpu
