#pragma once

#include <atomic>
#include <cstddef>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush {

/// Thrown instead of going over the memory budget. The context stays usable.
class BudgetError : public Error {
 public:
  using Error::Error;
};

/// Counts the bytes in use against one limit. Thread-safe.
class Budget {
 public:
  explicit Budget(std::size_t limit) : limit_(limit) {}

  std::size_t limit() const { return limit_; }
  std::size_t used() const { return used_.load(); }
  std::size_t peak() const { return peak_.load(); }

 private:
  friend class Reservation;

  [[gnu::noinline]] void take(std::size_t bytes, const char* purpose) {
    std::size_t used = used_.load();
    do {
      if (bytes > limit_ - used) {
        detail::fail<BudgetError>(
            "the memory budget of ", format_bytes(limit_), " is too small: ", format_bytes(used),
            " are in use, and ", purpose, " need ", format_bytes(bytes),
            " more; raise the budget, or lower the batch size, the fanouts or the hidden width");
      }
    } while (!used_.compare_exchange_weak(used, used + bytes));
    std::size_t peak = peak_.load();
    while (peak < used + bytes && !peak_.compare_exchange_weak(peak, used + bytes)) {
    }
  }

  std::size_t limit_;
  std::atomic<std::size_t> used_ = 0;
  std::atomic<std::size_t> peak_ = 0;
};

/// A share of a budget, given back on destruction.
class Reservation {
 public:
  /// `purpose` is a plural noun for messages, such as "activations". It must outlive this.
  Reservation(Budget& budget, const char* purpose, std::size_t bytes = 0)
      : budget_(&budget), purpose_(purpose) {
    resize(bytes);
  }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() { budget_->used_ -= bytes_; }

  std::size_t bytes() const { return bytes_; }

  /// Throws BudgetError, and changes nothing, if the budget has no room.
  void resize(std::size_t bytes) {
    if (bytes > bytes_) {
      budget_->take(bytes - bytes_, purpose_);
    } else {
      budget_->used_ -= bytes_ - bytes;
    }
    bytes_ = bytes;
  }

 private:
  Budget* budget_;
  const char* purpose_;
  std::size_t bytes_ = 0;
};

}  // namespace sagebrush
