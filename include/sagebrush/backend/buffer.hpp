#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "sagebrush/core/arena.hpp"
#include "sagebrush/core/arithmetic.hpp"
#include "sagebrush/core/budget.hpp"

namespace sagebrush::detail {

/// A long-lived array in the memory of backend B.
template <class B, class T>
class Buffer {
 public:
  Buffer(B& backend, Budget& budget, const char* purpose)
      : backend_(&backend), budget_(&budget), purpose_(purpose) {}

  std::span<T> span() const { return items_; }

  /// Extends it with zeros to at least `size` elements, which moves it.
  void grow(std::size_t size) {
    if (size <= items_.size()) return;
    auto arena =
        std::make_unique<typename B::Arena>(*budget_, purpose_, saturating_mul(size, sizeof(T)));
    const std::span<T> items = allocate<T>(*arena, size);
    backend_->zero(items.data(), items.size_bytes());
    backend_->copy(items.data(), items_.data(), items_.size_bytes());
    arena_ = std::move(arena);
    items_ = items;
  }

 private:
  B* backend_;
  Budget* budget_;
  const char* purpose_;
  std::unique_ptr<typename B::Arena> arena_;
  std::span<T> items_;
};

}  // namespace sagebrush::detail
