#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <string>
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
class Withheld;
}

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
  friend class detail::Withheld;

  struct Account {
    explicit Account(const char* name) : purpose(name) {}

    std::string purpose;
    std::atomic<std::size_t> used = 0;
    std::atomic<std::size_t> peak = 0;
  };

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
    raise_to(peak_, used + bytes - std::min(used, withheld_.load()));
    raise_to(account.peak, account.used += bytes);
  }

  std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
  std::atomic<std::size_t> nominal_used_ = 0;
  std::atomic<std::size_t> peak_ = 0;
  std::atomic<std::size_t> withheld_ = 0;
  mutable std::mutex mutex_;
  std::list<Account> accounts_;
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
