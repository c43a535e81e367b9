#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush::detail {

/// What `backend`'s memory is charged to: its own budget if it has one, and otherwise the host's.
template <class B>
Budget& device_budget_of(B& backend, Budget& host) {
  if constexpr (requires { backend.device_budget(); }) {
    return backend.device_budget();
  } else {
    return host;
  }
}

/// Long-lived bytes in the memory of backend B, charged to its device budget if it has one.
template <class B>
class ByteBuffer {
 public:
  ByteBuffer(B& backend, Budget& budget, const char* purpose)
      : backend_(&backend), budget_(&device_budget_of(backend, budget)), purpose_(purpose) {}

  /// Makes an empty buffer a view of the start of `owner`. Growing it then takes no memory.
  void share(const ByteBuffer& owner) { owner_ = &owner; }
  bool is_shared() const { return owner_ != nullptr; }

 protected:
  std::span<std::byte> bytes() const { return bytes_; }

  [[gnu::noinline]] void grow_to(std::size_t size) {
    if (size <= bytes_.size()) return;
    if (is_shared()) {
      if (size > owner_->bytes_.size())
        fail(purpose_, " are shared with a smaller model; make the same model in both contexts");
      bytes_ = owner_->bytes_.first(size);
      return;
    }
    auto arena =
        std::make_unique<typename B::Arena>(device_budget_of(*backend_, *budget_), purpose_, size);
    std::byte* const start = arena->allocate(size);
    backend_->zero(start, size);
    backend_->copy(start, bytes_.data(), bytes_.size());
    arena_ = std::move(arena);
    bytes_ = {start, size};
  }

 private:
  B* backend_;
  Budget* budget_;
  const char* purpose_;
  const ByteBuffer* owner_ = nullptr;
  std::unique_ptr<typename B::Arena> arena_;
  std::span<std::byte> bytes_;
};

/// The same as an array of Ts.
template <class B, class T>
class Buffer : public ByteBuffer<B> {
 public:
  using ByteBuffer<B>::ByteBuffer;

  std::span<T> span() const {
    return {reinterpret_cast<T*>(this->bytes().data()), this->bytes().size() / sizeof(T)};
  }

  /// Extends it with zeros to at least `size` elements, which moves it.
  void grow(std::size_t size) { this->grow_to(saturating_mul(size, sizeof(T))); }
};

}  // namespace sagebrush::detail
