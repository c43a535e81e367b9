#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush {

/// Thrown instead of going over the memory budget. The context stays usable.
class BudgetError : public Error {
 public:
  using Error::Error;
};

/// The part of a budget that serves one purpose.
struct Pool {
  std::string name;  ///< For people, such as "the cache's rows".
  std::size_t used = 0;
  std::size_t peak = 0;
};

namespace detail {
class IdleMemory;
class Withheld;
}  // namespace detail

/// Counts the bytes in use against one limit. Thread-safe.
class Budget {
 public:
  explicit Budget(std::size_t limit) : limit_(limit) {}

  std::size_t limit() const { return limit_; }
  std::size_t used() const { return used_.load(); }
  std::size_t peak() const { return peak_.load(); }

  /// used(), but with each Reservation that has a Nominal size counted at that size.
  std::size_t nominal_used() const { return nominal_used_.load(); }

  /// Every purpose that has had a reservation, in the order of their first.
  std::vector<Pool> pools() const {
    const std::lock_guard lock(mutex_);
    std::vector<Pool> all;
    all.reserve(accounts_.size());
    for (const Account& account : accounts_) {
      const std::size_t used = account.used;
      all.push_back({account.purpose, used, std::max(used, account.peak.load())});
    }
    return all;
  }

 private:
  friend class Reservation;
  friend class detail::IdleMemory;
  friend class detail::Withheld;

  struct Account {
    explicit Account(const char* name) : purpose(name) {}

    std::string purpose;
    std::atomic<std::size_t> used = 0;
    std::atomic<std::size_t> peak = 0;
  };

  struct Idle {
    std::shared_ptr<void> memory;
    std::size_t bytes = 0;
  };

  /// Frees idle memory until the rest fits beside what is in use.
  SAGEBRUSH_OUT_OF_LINE void fit_idle_memory() {
    const std::lock_guard lock(mutex_);
    for (; !idle_.empty() && (idle_keepers_ == 0 || idle_bytes_ > limit_ - used_); idle_.pop_back())
      idle_bytes_ -= idle_.back().bytes;
  }

  SAGEBRUSH_OUT_OF_LINE Account& account_for(const char* purpose) {
    const std::lock_guard lock(mutex_);
    for (Account& account : accounts_) {
      if (account.purpose == purpose) return account;
    }
    return accounts_.emplace_back(purpose);
  }

  static void raise_to(std::atomic<std::size_t>& peak, std::size_t bytes) {
    std::size_t seen = peak.load();
    while (seen < bytes && !peak.compare_exchange_weak(seen, bytes)) {
    }
  }

  void give(std::size_t bytes, Account& account) {
    account.used -= bytes;
    used_ -= bytes;
  }

  SAGEBRUSH_OUT_OF_LINE void take(std::size_t bytes, Account& account) {
    std::size_t used = used_.load();
    do {
      if (bytes > limit_ - used) {
        detail::fail<BudgetError>(
            "the memory budget of ", format_bytes(limit_), " is too small: ", format_bytes(used),
            " are in use, and ", account.purpose, " need ", format_bytes(bytes),
            " more; raise the budget, or lower the batch size, the fanouts or the hidden width");
      }
    } while (!used_.compare_exchange_weak(used, used + bytes));
    if (idle_bytes_ > limit_ - used - bytes) fit_idle_memory();
    raise_to(peak_, used + bytes + idle_bytes_ - std::min(used, withheld_.load()));
    raise_to(account.peak, account.used += bytes);
  }

  std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
  std::atomic<std::size_t> nominal_used_ = 0;
  std::atomic<std::size_t> peak_ = 0;
  std::atomic<std::size_t> withheld_ = 0;
  std::atomic<std::size_t> idle_bytes_ = 0;
  mutable std::mutex mutex_;
  std::list<Account> accounts_;
  std::vector<Idle> idle_;
  std::size_t idle_keepers_ = 0;
};

/// What a reservation counts as when fit() decides how to split batches. Give one to memory whose
/// real size must not change a result, such as the stacks of however many threads there are.
struct Nominal {
  std::size_t bytes = 0;
};

/// A share of a budget, given back on destruction.
class Reservation {
 public:
  /// `purpose` is a plural noun for messages, such as "activations", and names its Pool.
  Reservation(Budget& budget, const char* purpose, std::size_t bytes = 0)
      : budget_(&budget), account_(&budget.account_for(purpose)) {
    resize(bytes);
  }
  Reservation(Budget& budget, const char* purpose, std::size_t bytes, Nominal nominal)
      : budget_(&budget), account_(&budget.account_for(purpose)), nominal_(nominal.bytes) {
    resize(bytes);
    budget.nominal_used_ += nominal.bytes;
  }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() {
    budget_->give(bytes_, *account_);
    budget_->nominal_used_ -= nominal_.value_or(bytes_);
  }

  std::size_t bytes() const { return bytes_; }

  /// Throws BudgetError, and changes nothing, if the budget has no room.
  [[gnu::noinline]] void resize(std::size_t bytes) {
    if (bytes > bytes_) {
      budget_->take(bytes - bytes_, *account_);
    } else {
      budget_->give(bytes_ - bytes, *account_);
    }
    if (!nominal_) budget_->nominal_used_ += bytes - bytes_;  // It wraps around to shrink.
    bytes_ = bytes;
  }

 private:
  Budget* budget_;
  Budget::Account* account_;
  std::size_t bytes_ = 0;
  std::optional<std::size_t> nominal_;
};

namespace detail {

/// While one lives, its budget keeps large blocks that were freed, for the next user. Fresh pages
/// can take seconds for each gigabyte on a virtual machine.
///
/// Idle blocks count in peak() but not in used(), so they change no plan. The budget frees them as
/// soon as a reservation needs their room.
class IdleMemory {
 public:
  explicit IdleMemory(Budget& budget) : budget_(budget) {
    const std::lock_guard lock(budget_.mutex_);
    ++budget_.idle_keepers_;
  }
  IdleMemory(const IdleMemory&) = delete;
  IdleMemory& operator=(const IdleMemory&) = delete;
  ~IdleMemory() {
    {
      const std::lock_guard lock(budget_.mutex_);
      --budget_.idle_keepers_;
    }
    budget_.fit_idle_memory();
  }

  /// Offers a block that no reservation counts any longer. All of a budget's must have one type.
  static void put(Budget& budget, std::shared_ptr<void> memory, std::size_t bytes) {
    {
      const std::lock_guard lock(budget.mutex_);
      budget.idle_.push_back({std::move(memory), bytes});
      budget.idle_bytes_ += bytes;
    }
    budget.fit_idle_memory();
  }

  /// The block whose size is nearest to `bytes`, if one is within a factor of two. Otherwise null.
  static std::shared_ptr<void> take(Budget& budget, std::size_t bytes) {
    const std::lock_guard lock(budget.mutex_);
    const auto nearest = std::ranges::min_element(budget.idle_, {}, [&](const Budget::Idle& idle) {
      return std::max(idle.bytes, bytes) - std::min(idle.bytes, bytes);
    });
    if (nearest == budget.idle_.end() || nearest->bytes / 2 > bytes || bytes / 2 > nearest->bytes)
      return nullptr;
    budget.idle_bytes_ -= nearest->bytes;
    std::shared_ptr<void> memory = std::move(nearest->memory);
    budget.idle_.erase(nearest);
    return memory;
  }

 private:
  Budget& budget_;
};

/// Makes up to `bytes` of a budget unavailable during a trial. No memory is taken, so they count
/// in no pool and no peak.
class Withheld {
 public:
  Withheld(Budget& budget, std::size_t bytes)
      : budget_(budget), bytes_(std::min(bytes, budget.limit() - budget.used())) {
    budget_.withheld_ += bytes_;
    budget_.used_ += bytes_;
  }
  Withheld(const Withheld&) = delete;
  Withheld& operator=(const Withheld&) = delete;
  ~Withheld() {
    budget_.used_ -= bytes_;
    budget_.withheld_ -= bytes_;
  }

 private:
  Budget& budget_;
  std::size_t bytes_;
};

}  // namespace detail
}  // namespace sagebrush
