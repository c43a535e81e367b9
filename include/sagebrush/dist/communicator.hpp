#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"

namespace sagebrush {

struct Send {
  int to;
  std::span<const std::byte> bytes;
};

/// It must be exactly as long as the message that it meets.
struct Receive {
  int from;
  std::span<std::byte> bytes;
};

/// A cheap, copyable, thread-safe handle to a channel between processes. See Ranks for what each
/// call means.
template <class C>
concept Communicator =
    std::is_copy_constructible_v<C> &&
    requires(const C& c, std::span<const Send> sends, std::span<const Receive> receives) {
      { c.rank() } -> std::same_as<int>;
      { c.size() } -> std::same_as<int>;
      { c.start(sends, receives).test() } -> std::same_as<bool>;
      c.start(sends, receives).wait();
      { c.split(0, 0) } -> std::same_as<C>;
      { c.bytes_sent() } -> std::same_as<std::vector<std::uint64_t>>;
      c.abort(std::string_view());
    };

namespace detail {

class RowService;

/// Paces a loop that polls. It sleeps for a small share of the time that has passed, so a short
/// wait stays short, and a long one leaves the core to others.
class Backoff {
 public:
  using Clock = std::chrono::steady_clock;

  Clock::time_point start() const { return start_; }

  void pause() const {
    using std::chrono::microseconds;
    const auto waited = std::chrono::duration_cast<microseconds>(Clock::now() - start_);
    if (waited < microseconds(200)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min(waited / 16, microseconds(1000)));
    }
  }

 private:
  Clock::time_point start_ = Clock::now();
};

[[noreturn]] inline void fail_length(int from, std::size_t expected) {
  fail("a message from rank ", from, " does not have the ", expected,
       " bytes that were expected; every rank must make the same calls in the same order");
}

/// One process, whose only messages are to itself.
class Alone {
  struct Mailbox {
    std::mutex mutex;
    std::deque<std::vector<std::byte>> unread;
    std::deque<std::span<std::byte>> unfilled;
    std::uint64_t filled = 0;
  };

 public:
  struct Pending {
    std::shared_ptr<Mailbox> box;
    std::uint64_t last = 0;

    bool test() const {
      const std::lock_guard lock(box->mutex);
      return box->filled >= last;
    }
    void wait() const {
      for (const Backoff backoff; !test();) backoff.pause();
    }
  };

  static int rank() { return 0; }
  static int size() { return 1; }
  static Alone split(int /*colour*/, int /*key*/) { return {}; }
  static std::vector<std::uint64_t> bytes_sent() { return {0}; }

  Pending start(std::span<const Send> sends, std::span<const Receive> receives) const {
    Mailbox& box = *box_;
    const std::lock_guard lock(box.mutex);
    for (const Send& send : sends) box.unread.emplace_back(send.bytes.begin(), send.bytes.end());
    for (const Receive& receive : receives) box.unfilled.push_back(receive.bytes);
    while (!box.unread.empty() && !box.unfilled.empty()) {
      const std::vector<std::byte> message = std::move(box.unread.front());
      const std::span<std::byte> into = box.unfilled.front();
      box.unread.pop_front();
      box.unfilled.pop_front();
      ++box.filled;
      if (message.size() != into.size()) fail_length(0, into.size());
      std::copy(message.begin(), message.end(), into.begin());
    }
    return {box_, receives.empty() ? 0 : box.filled + box.unfilled.size()};
  }

  [[noreturn]] static void abort(std::string_view message) {
    std::fprintf(stderr, "%.*s\n", static_cast<int>(message.size()), message.data());
    std::fflush(nullptr);
    std::_Exit(1);
  }

 private:
  std::shared_ptr<Mailbox> box_ = std::make_shared<Mailbox>();
};

}  // namespace detail

/// Messages under way. Their buffers must outlive it. By default there are none.
class [[nodiscard]] Request {
 public:
  Request() = default;

  /// Whether every send has left its buffer and every receive has arrived. Does not block.
  bool test() { return !pending_ || pending_->test(); }

  void wait() {
    if (pending_) pending_->wait();
  }

 private:
  friend class Ranks;

  struct Interface {
    virtual ~Interface() = default;
    virtual bool test() = 0;
    virtual void wait() = 0;
  };

  template <class R>
  struct Model final : Interface {
    explicit Model(R erased) : request(std::move(erased)) {}
    bool test() override { return request.test(); }
    void wait() override { request.wait(); }
    R request;
  };

  explicit Request(std::unique_ptr<Interface> pending) : pending_(std::move(pending)) {}

  std::unique_ptr<Interface> pending_;
};

/// The processes of a job, or some of them: any Communicator. By default, this process alone.
/// Copies share one channel. Threads that hold conversations side by side each need a `split`.
class Ranks {
 public:
  Ranks() : Ranks(detail::Alone()) {}

  template <class C>
    requires(!std::same_as<C, Ranks> && Communicator<C>)
  Ranks(C communicator) : self_(std::make_shared<Model<C>>(std::move(communicator))) {}

  int rank() const { return self_->rank(); }
  int size() const { return self_->size(); }

  /// Starts messages, without blocking. Between a pair of ranks, sends meet receives in the order
  /// in which each were started. A message may be empty, or to this rank itself.
  Request start(std::span<const Send> sends, std::span<const Receive> receives) const {
    for (const Send& send : sends) check(send.to);
    for (const Receive& receive : receives) check(receive.from);
    return self_->start(sends, receives);
  }

  /// Collective. The ranks that gave this `colour`, in the order of their keys, on a new channel.
  Ranks split(int colour, int key) const {
    if (colour < 0) detail::fail("Ranks::split: the colour is ", colour, "; give 0 or more");
    return self_->split(colour, key);
  }

  /// What this process has sent to each other rank of the whole job, over all channels.
  std::vector<std::uint64_t> bytes_sent() const { return self_->bytes_sent(); }

  /// Prints `message`, and ends every process of the job.
  [[noreturn]] void abort(std::string_view message) const {
    self_->abort(message);
    std::abort();
  }

 private:
  friend class detail::RowService;

  /// Says that this rank will only answer questions until all have said so. A communicator that
  /// offers this call can then end a wait() for anything else with an error.
  void stand_by() const { self_->stand_by(); }

  /// For a rank that stands by: whether `other` has stood by as often, or has ended, so long ago
  /// that all it sent until then has arrived. False if the communicator cannot tell.
  bool is_overdue(int other) const { return self_->is_overdue(other); }

  struct Interface {
    virtual ~Interface() = default;
    virtual int rank() const = 0;
    virtual int size() const = 0;
    virtual Request start(std::span<const Send>, std::span<const Receive>) const = 0;
    virtual Ranks split(int colour, int key) const = 0;
    virtual std::vector<std::uint64_t> bytes_sent() const = 0;
    virtual void abort(std::string_view message) const = 0;
    virtual void stand_by() const = 0;
    virtual bool is_overdue(int other) const = 0;
  };

  template <class C>
  struct Model final : Interface {
    explicit Model(C erased) : c(std::move(erased)) {}
    int rank() const override { return c.rank(); }
    int size() const override { return c.size(); }
    Request start(std::span<const Send> sends, std::span<const Receive> receives) const override {
      return erase(c.start(sends, receives));
    }
    Ranks split(int colour, int key) const override { return c.split(colour, key); }
    std::vector<std::uint64_t> bytes_sent() const override { return c.bytes_sent(); }
    void abort(std::string_view message) const override { c.abort(message); }
    void stand_by() const override {
      if constexpr (requires { c.stand_by(); }) c.stand_by();
    }
    bool is_overdue([[maybe_unused]] int other) const override {
      if constexpr (requires { c.is_overdue(other); }) return c.is_overdue(other);
      return false;
    }
    C c;
  };

  template <class R>
  static Request erase(R request) {
    return Request(std::make_unique<Request::Model<R>>(std::move(request)));
  }

  void check(int other) const {
    if (other < 0 || other >= size()) {
      detail::fail("there is no rank ", other, " among ", size(), "; ranks count from 0");
    }
  }

  std::shared_ptr<const Interface> self_;
};

}  // namespace sagebrush
