#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/address_range.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

namespace sagebrush::detail {

/// Lets AddressSanitizer see the bounds of what an arena hands out.
inline void mark_usable([[maybe_unused]] const std::byte* start, [[maybe_unused]] std::size_t bytes,
                        [[maybe_unused]] bool usable) {
#ifdef ASAN_POISON_MEMORY_REGION
  if (usable) {  // NOLINT(bugprone-branch-clone): both are empty without the sanitizer
    ASAN_UNPOISON_MEMORY_REGION(start, bytes);
  } else {
    ASAN_POISON_MEMORY_REGION(start, bytes);
  }
#endif
}

/// A bump allocator over host memory that is charged to a budget.
///
/// It grows in place as its high-water mark rises. So it never moves or
/// fragments, a step that fitted once always fits, and a steady loop makes no system call.
class Arena {
 public:
  static constexpr std::size_t alignment = 64;

  /// `capacity` bounds the addresses reserved; otherwise the budget does.
  Arena(Budget& budget, const char* purpose, std::size_t capacity = too_large)
      : backed_(budget, purpose), range_(footprint(std::min(capacity, budget.limit()))) {}
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() { unmark(); }

  /// What an arena that holds `bytes` takes from its budget.
  static std::size_t footprint(std::size_t bytes) {
    return round_up(std::min(bytes, largest), bytes > huge_page ? huge_page : KiB(64));
  }

  /// Uninitialised, and valid until reset(). Throws BudgetError if there is no room.
  SAGEBRUSH_OUT_OF_LINE std::byte* allocate(std::size_t bytes) {
    const std::size_t start = round_up(used_, alignment);
    const std::size_t end = saturating_add(start, bytes);
    if (end > backed_.bytes()) grow(end);
    used_ = end;
    mark_usable(range_.data() + start, bytes, true);
    return range_.data() + start;
  }

  /// What it has taken from its budget.
  std::size_t bytes() const { return backed_.bytes(); }

  /// Forgets every allocation, and keeps the memory.
  void reset() { rewind(0); }

  /// Forgets what lies past the first `bytes`. Allocating it again finds it unchanged.
  void rewind(std::size_t bytes) {
    if (bytes >= used_) return;
    mark_usable(range_.data() + bytes, used_ - bytes, false);
    used_ = bytes;
  }

  /// Forgets every allocation, and gives the memory back.
  SAGEBRUSH_OUT_OF_LINE void release() {
    unmark();
    range_.release();
    used_ = 0;
    backed_.resize(0);
  }

 private:
  static constexpr std::size_t huge_page = AddressRange::huge_page;
  static constexpr std::size_t largest = std::size_t{1} << 62U;

  void unmark() const { mark_usable(range_.data(), backed_.bytes(), true); }

  SAGEBRUSH_OUT_OF_LINE void grow(std::size_t end) {
    const std::size_t before = backed_.bytes();
    const std::size_t after = footprint(end);
    backed_.resize(after);
    if (!range_.grow(after)) {
      backed_.resize(before);
      fail<BudgetError>("the system refused ", format_bytes(after),
                        " of memory; lower the budget, or raise the process's limits");
    }
    mark_usable(range_.data() + before, after - before, false);
  }

  Reservation backed_;
  AddressRange range_;
  std::size_t used_ = 0;
};

/// `count` uninitialised Ts from any backend's arena.
template <class T, class AnyArena>
std::span<T> allocate(AnyArena& arena, std::size_t count) {
  return {reinterpret_cast<T*>(arena.allocate(saturating_mul(count, sizeof(T)))), count};
}

}  // namespace sagebrush::detail
