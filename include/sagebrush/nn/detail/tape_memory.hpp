#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <type_traits>
#include <vector>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"

namespace sagebrush::detail {

/// A tape's memory: a stack of values and gradients in backend B's arena, and records on the host.
///
/// Nothing is ever freed but the top of the stack, and no choice depends on a size. So the bytes in
/// use at any point of a step are linear in its rows and edges, which the memory planner relies on.
template <class B>
class TapeMemory {
 public:
  TapeMemory(B& backend, typename B::Arena& stack, Arena& host_arrays, Arena& records)
      : backend_(backend), stack_(stack), host_arrays_(host_arrays), records_(records) {}
  TapeMemory(const TapeMemory&) = delete;
  TapeMemory& operator=(const TapeMemory&) = delete;
  ~TapeMemory() {
    forget_mirrors(0);
    stack_.reset();
    host_arrays_.reset();
    records_.reset();
  }

  [[gnu::noinline]] std::byte* allocate(std::size_t bytes) {
    std::byte* const start = stack_.allocate(bytes);
    if (used_ == 0) base_ = start;
    used_ += padded(bytes);
    return start;
  }

  /// On the stack if that is host memory. Otherwise apart, where no rewinding touches it.
  template <class U>
  std::span<U> allocate_on_host(std::size_t count) {
    if constexpr (std::is_same_v<typename B::Arena, Arena>) {
      return detail::allocate<U>(*this, count);
    } else {
      const std::span<U> array = detail::allocate<U>(host_arrays_, count);
      host_used_ += array.size_bytes();
      return array;
    }
  }

  /// Gives a backend that computes elsewhere its own copy of a host array, on the stack.
  template <class U>
  void mirror([[maybe_unused]] std::span<U> array) {
    if constexpr (has_mirrors) {
      if (array.empty()) return;
      const std::size_t start = used_;
      std::byte* const copy = allocate(array.size_bytes());
      backend_.copy(copy, array.data(), array.size_bytes());
      mirrors_ = keep(Mirror{array.data(), start, mirrors_});
      backend_.add_mirror(std::as_bytes(array), copy);
    }
  }

  /// Room on the host for `count` Us, which no rewinding touches.
  template <class U>
  U* host_room(std::size_t count = 1) {
    static_assert(alignof(U) <= Arena::alignment);
    return detail::allocate<U>(records_, count).data();
  }
  template <class U>
  U* keep(const U& object) {
    return new (host_room<U>()) U(object);
  }

  std::size_t used() const { return used_; }
  std::size_t host_used() const { return host_used_; }
  static std::size_t padded(std::size_t bytes) { return round_up(bytes, B::Arena::alignment); }
  std::size_t offset_of(const void* memory) const {
    return static_cast<std::size_t>(static_cast<const std::byte*>(memory) - base_);
  }

  /// Whether `memory`, which may be anywhere, is on the stack and at or past `mark`.
  bool lies_past(std::size_t mark, const void* memory) const {
    const std::size_t offset =
        reinterpret_cast<std::uintptr_t>(memory) - reinterpret_cast<std::uintptr_t>(base_);
    return offset >= mark && offset < used_;
  }

  /// Frees all past `mark`, but for what `survivors(save)` passes to `save(memory, bytes)`, from
  /// the lowest address up. That moves it down the stack, and returns where to.
  template <class Survivors>
  void rewind(std::size_t mark, Survivors survivors) {
    if (reversed_at_ >= mark) reversed_ = {};
    forget_mirrors(mark);
    const std::size_t top = used_;
    peaks_ = keep(Peak{top, peaks_});
    // As one allocation, so that a sanitizer lets the moves cross the padding.
    stack_.rewind(mark);
    stack_.allocate(top - mark);
    used_ = mark;
    survivors([&](const void* memory, std::size_t bytes) {
      if (used_ + bytes > top) stack_.allocate(used_ + bytes - top);
      std::byte* const to = base_ + used_;
      backend_.move(to, memory, bytes);
      used_ += padded(bytes);
      return to;
    });
    stack_.rewind(used_);
  }

  std::size_t peak() const {
    std::size_t most = used_;
    for (const Peak* p = peaks_; p != nullptr; p = p->previous) most = std::max(most, p->bytes);
    return most;
  }

  /// What is in use now, and what was before each rewinding.
  std::vector<std::size_t> peaks() const {
    std::vector<std::size_t> all = {used_};
    for (const Peak* p = peaks_; p != nullptr; p = p->previous) all.push_back(p->bytes);
    return all;
  }

  /// Layers that share a block share its reverse too.
  [[gnu::noinline]] Adjacency reversed(const Adjacency& edges, std::size_t sources, Reduce reduce) {
    const auto same = [](auto a, auto b) { return a.data() == b.data() && a.size() == b.size(); };
    if (reversed_.offsets.size() == sources + 1 && reduce == reduce_ &&
        same(edges.offsets, original_.offsets) && same(edges.sources, original_.sources) &&
        same(edges.weights, original_.weights)) {
      return reversed_;
    }
    const std::size_t start = used_;
    reversed_ = {detail::allocate<EdgeId>(*this, sources + 1),
                 detail::allocate<NodeId>(*this, edges.sources.size()),
                 detail::allocate<float>(*this, edges.sources.size())};
    reversed_at_ = start;
    original_ = edges;
    reduce_ = reduce;
    backend_.reverse(edges, reduce, reversed_);
    return reversed_;
  }

 private:
  struct Peak {
    std::size_t bytes;
    const Peak* previous;
  };

  struct Mirror {
    const void* host;
    std::size_t start;  // Of the copy, on the stack.
    const Mirror* previous;
  };
  static constexpr bool has_mirrors = requires(B& b) { b.remove_mirror(nullptr); };

  void forget_mirrors([[maybe_unused]] std::size_t mark) {
    if constexpr (has_mirrors) {
      for (; mirrors_ != nullptr && mirrors_->start >= mark; mirrors_ = mirrors_->previous) {
        backend_.remove_mirror(mirrors_->host);
      }
    }
  }

  B& backend_;
  typename B::Arena& stack_;
  Arena& host_arrays_;
  Arena& records_;
  std::byte* base_ = nullptr;
  std::size_t used_ = 0;
  std::size_t host_used_ = 0;
  const Peak* peaks_ = nullptr;
  const Mirror* mirrors_ = nullptr;

  Adjacency original_;
  Reduce reduce_{};
  kernel::Reversed reversed_;
  std::size_t reversed_at_ = 0;
};

}  // namespace sagebrush::detail
