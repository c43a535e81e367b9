#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/dist/detail/routing.hpp"
#include "sagebrush/dist/detail/together.hpp"

namespace sagebrush::detail {

/// Lets any thread of any rank read another rank's shard, whatever that rank is doing: a thread of
/// the owner's answers.
///
/// A question is a header and then indices, no more than the owner has room for. The header's low
/// half counts the indices, and its high half says which of the owner's arrays is meant. The answer
/// is the rows. A header of 0 says that the asker has left.
class RowService {
 public:
  /// Copies this rank's rows `indices` of one of its arrays to `out`. It must be thread-safe.
  using Read =
      std::function<void(std::size_t array, std::span<const NodeId> indices, std::byte* out)>;

  /// Collective.
  RowService(Budget& budget, const Ranks& ranks, std::size_t row_bytes, std::size_t most_rows,
             Read read)
      : questions_(ranks.split(0, 0)),
        answers_(ranks.split(0, 0)),
        read_(std::move(read)),
        row_bytes_(row_bytes),
        most_rows_(all_gather(ranks, most_rows)),
        arena_(budget, "the rows that other ranks ask for", most_rows * row_bytes),
        askers_(most_rows_.size()) {
    together(ranks, [&] { staging_ = arena_.allocate(most_rows * row_bytes); });
    thread_ = std::thread([this] { serve(); });
  }
  RowService(const RowService&) = delete;
  RowService& operator=(const RowService&) = delete;

  /// Answers until every rank has left. If an exception is passing, the others may never come, so
  /// they get only a moment: enough for an error that they all share to leave the job usable.
  ~RowService() {
    try {
      std::vector<Send> sends;
      for (int to = 0; to < questions_.size(); ++to) {
        if (to != questions_.rank()) sends.push_back({to, bytes_of(farewell)});
      }
      const Request leaving = questions_.start(sends, {});
      questions_.stand_by();
      is_leaving_ = true;
      if (std::uncaught_exceptions() > exceptions_) {
        give_up_at_ = Clock::now() + std::chrono::seconds(2);
      }
      thread_.join();
    } catch (const std::exception& error) {
      questions_.abort(error.what());
    }
  }

  /// Copies the rows of `route` to `out`, in its order. Blocks; thread-safe.
  void fetch(const Grouped& route, std::byte* out, std::size_t array = 0) const {
    const auto self = static_cast<std::size_t>(questions_.rank());
    std::vector<Send> sends;
    std::vector<Receive> receives;
    std::vector<std::uint64_t> headers;
    headers.reserve(questions_for(route));  // The sends point into it.
    for (std::size_t owner = 0; owner < most_rows_.size(); ++owner) {
      if (owner == self) continue;
      const std::size_t end = route.starts[owner + 1];
      for (std::size_t at = route.starts[owner]; at < end; at += most_rows_[owner]) {
        const auto indices =
            std::span(route.indices).subspan(at, std::min(most_rows_[owner], end - at));
        const auto to = static_cast<int>(owner);
        sends.push_back({to, bytes_of(headers.emplace_back((array << 32U) | indices.size()))});
        sends.push_back({to, std::as_bytes(indices)});
        receives.push_back({to, {out + (at * row_bytes_), indices.size() * row_bytes_}});
      }
    }
    std::vector<Request> answers;
    answers.reserve(receives.size());
    std::unique_lock lock(mutex_);  // Answers come in the order of the questions.
    for (const Receive& rows : receives) answers.push_back(answers_.start({}, {&rows, 1}));
    Request asked = questions_.start(sends, {});
    lock.unlock();
    read_(array, route.of(self), out + (route.starts[self] * row_bytes_));
    for (Request& rows : answers) {  // Not wait(), which gives up on an owner that stands by.
      for (const Backoff backoff; !rows.test();) backoff.pause();
    }
    asked.wait();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::uint64_t farewell = 0;

  struct Asker {
    std::uint64_t header = 0;
    std::optional<Request> listening;  ///< None once it has left.
  };

  static std::span<const std::byte> bytes_of(const std::uint64_t& header) {
    return std::as_bytes(std::span(&header, 1));
  }

  std::size_t questions_for(const Grouped& route) const {
    std::size_t total = 0;
    for (std::size_t owner = 0; owner < most_rows_.size(); ++owner) {
      total += ceil_div(route.of(owner).size(), most_rows_[owner]);
    }
    return total;
  }

  bool has_given_up() const { return Clock::now() > give_up_at_.load(); }

  void serve() {
    try {
      for (int from = 0; from < questions_.size(); ++from) {
        if (from != questions_.rank()) listen(from);
      }
      Backoff backoff;
      for (int present = questions_.size() - 1; present > 0 && !has_given_up(); backoff.pause()) {
        for (int from = 0; from < questions_.size(); ++from) {
          Asker& asker = askers_[static_cast<std::size_t>(from)];
          if (!asker.listening || !has_spoken(from, *asker.listening)) continue;
          if (asker.header == farewell) {
            asker.listening.reset();
            --present;
          } else if (!answer(from, asker.header)) {
            return;
          }
          backoff = {};
        }
      }
    } catch (const std::exception& error) {  // The asker cannot be told, and must not wait.
      questions_.abort(error.what());
    }
  }

  /// Throws if that rank waits for this one to drop another table, since neither could go on.
  bool has_spoken(int from, Request& listening) const {
    const bool is_overdue = is_leaving_ && questions_.is_overdue(from);
    if (listening.test()) return true;
    if (is_overdue) {
      fail("rank ", from, " has dropped another sharded table, or has ended, while this rank ",
           "waits for it to drop this one; drop tables in the same order on every rank, and ",
           "before the Mpi");
    }
    return false;
  }

  void listen(int from) {
    Asker& asker = askers_[static_cast<std::size_t>(from)];
    const Receive header{from, std::as_writable_bytes(std::span(&asker.header, 1))};
    asker.listening = questions_.start({}, {&header, 1});
  }

  /// False if it gave up.
  bool answer(int asker, std::uint64_t header) {
    const std::size_t count = header & 0xFFFFFFFFU;
    indices_.resize(count);
    const Receive indices{asker, std::as_writable_bytes(std::span(indices_))};
    transfer_ = questions_.start({}, {&indices, 1});
    if (!finish_transfer()) return false;
    listen(asker);
    read_(header >> 32U, indices_, staging_);
    const Send rows{asker, {staging_, count * row_bytes_}};
    transfer_ = answers_.start({&rows, 1}, {});
    return finish_transfer();
  }

  bool finish_transfer() {
    for (const Backoff backoff; !transfer_.test(); backoff.pause()) {
      if (has_given_up()) return false;
    }
    return true;
  }

  Ranks questions_;
  Ranks answers_;
  Read read_;
  std::size_t row_bytes_;
  std::vector<std::size_t> most_rows_;  // In one question, for each owner.
  mutable std::mutex mutex_;

  // The thread's. Requests are members so that a passing exception abandons them.
  Arena arena_;
  std::byte* staging_ = nullptr;
  std::vector<NodeId> indices_;
  std::vector<Asker> askers_;
  Request transfer_;

  int exceptions_ = std::uncaught_exceptions();
  std::atomic<bool> is_leaving_ = false;
  std::atomic<Clock::time_point> give_up_at_ = Clock::time_point::max();
  std::thread thread_;
};

}  // namespace sagebrush::detail
