#pragma once

// Ranks that are threads of one process, because the emulator's devices and its NCCL live in one.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <sagebrush/core/detail/function_ref.hpp>
#include <sagebrush/dist/collectives.hpp>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

namespace test {

class ThreadRanks {
 public:
  struct SharedState {
    explicit SharedState(std::size_t size) : sent(size, std::vector<std::uint64_t>(size)) {}

    void fail(std::string_view message) {
      const std::scoped_lock lock(mutex);
      if (failure.empty()) failure = message;
    }

    std::mutex mutex;
    std::map<std::vector<int>, sagebrush::Ranks> pipes;  ///< By channel, sender and receiver.
    std::vector<std::vector<std::uint64_t>> sent;
    std::string failure;  ///< The first.
  };

  struct Pending {
    bool test() {
      if (std::all_of(parts.begin(), parts.end(), [](auto& part) { return part.test(); }))
        return true;
      const std::scoped_lock lock(job->mutex);
      if (!job->failure.empty()) throw sagebrush::Error("another rank has failed");
      return false;
    }
    void wait() {
      for (const sagebrush::detail::Backoff backoff; !test();) backoff.pause();
    }

    std::shared_ptr<SharedState> job;
    std::vector<sagebrush::Request> parts{};
  };

  ThreadRanks(std::shared_ptr<SharedState> job, std::vector<int> channel, std::vector<int> members,
              int self)
      : job_(std::move(job)),
        channel_(std::move(channel)),
        members_(std::move(members)),
        self_(self) {}

  int rank() const {
    return static_cast<int>(std::find(members_.begin(), members_.end(), self_) - members_.begin());
  }
  int size() const { return static_cast<int>(members_.size()); }

  /// A rank that is alone has a mailbox, which serves here as a pipe from one rank to another.
  Pending start(std::span<const sagebrush::Send> sends,
                std::span<const sagebrush::Receive> receives) const {
    const std::scoped_lock lock(job_->mutex);
    if (!job_->failure.empty()) throw sagebrush::Error("another rank has failed");
    Pending pending{job_};
    for (const auto& [to, bytes] : sends) {
      const sagebrush::Send send{0, bytes};
      pending.parts.push_back(pipe(rank(), to).start({&send, 1}, {}));
      if (to != rank()) job_->sent[at(self_)][at(members_[at(to)])] += bytes.size();
    }
    for (const auto& [from, bytes] : receives) {
      const sagebrush::Receive receive{0, bytes};
      pending.parts.push_back(pipe(from, rank()).start({}, {&receive, 1}));
    }
    return pending;
  }

  ThreadRanks split(int colour, int key) const {
    const std::vector<int> colours = sagebrush::all_gather(*this, colour);
    const std::vector<int> keys = sagebrush::all_gather(*this, key);
    std::multimap<int, int> by_key;
    for (std::size_t i = 0; i < members_.size(); ++i) {
      if (colours[i] == colour) by_key.emplace(keys[i], members_[i]);
    }
    ThreadRanks part(job_, channel_, {}, self_);
    part.channel_.insert(part.channel_.end(), {++*splits_, colour});
    for (const auto& entry : by_key) part.members_.push_back(entry.second);
    return part;
  }

  std::vector<std::uint64_t> bytes_sent() const {
    const std::scoped_lock lock(job_->mutex);
    return job_->sent[at(self_)];
  }

  [[noreturn]] static void abort(std::string_view message) { sagebrush::Ranks().abort(message); }

 private:
  static std::size_t at(int rank) { return static_cast<std::size_t>(rank); }

  const sagebrush::Ranks& pipe(int from, int to) const {
    std::vector<int> name = channel_;
    name.insert(name.end(), {from, to});
    return job_->pipes[name];
  }

  std::shared_ptr<SharedState> job_;
  std::vector<int> channel_;
  std::vector<int> members_;
  int self_;
  std::shared_ptr<std::atomic<int>> splits_ = std::make_shared<std::atomic<int>>(0);
};

/// Runs `body` on a thread for each rank, and returns the message of the first exception, if any.
/// Catch2's macros are not for threads, so `body` checks with expect().
inline std::string on_ranks(int size,
                            sagebrush::detail::FunctionRef<void(const sagebrush::Ranks&)> body) {
  const auto job = std::make_shared<ThreadRanks::SharedState>(size);
  std::vector<int> all(static_cast<std::size_t>(size));
  std::iota(all.begin(), all.end(), 0);
  std::vector<std::thread> threads;
  threads.reserve(all.size());
  for (const int rank : all) {
    threads.emplace_back([&, rank] {
      try {
        body(ThreadRanks(job, {}, all, rank));
      } catch (const std::exception& error) {
        job->fail(error.what());
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  return job->failure;
}

inline void expect(bool holds, int line = __builtin_LINE()) {
  if (!holds) sagebrush::detail::fail("the expectation on line ", line, " failed");
}

}  // namespace test
