#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/cuda/detail/memory.hpp"
#include "sagebrush/cuda/detail/virtual_memory.hpp"

namespace sagebrush::detail::gpu {

/// Returns `take()`. If a budget refuses, the message says that it is the GPU's.
template <class Take>
decltype(auto) on_device_budget(const Take& take) {
  try {
    return take();
  } catch (const BudgetError& refusal) {
    if (!std::string_view(refusal.what()).starts_with("the memory budget")) throw;
    fail<BudgetError>("on the GPU, ", refusal.what());
  }
}

/// The backend's arena: device memory in which allocations lie end to end, as a tape needs. Like
/// the host's, it reserves addresses once and backs them as its high-water mark rises.
///
/// It serves one stream, whose order makes it safe to reuse memory while earlier work is queued.
class DeviceStack {
 public:
  static constexpr std::size_t alignment = 256;

  /// On the calling thread's GPU. A `capacity` below the budget's limit is taken whole, by the
  /// first allocation.
  DeviceStack(Budget& budget, const char* purpose, std::size_t capacity = too_large)
      : budget_(&budget), purpose_(purpose), capacity_(capacity), backed_(budget, purpose) {}
  DeviceStack(const DeviceStack&) = delete;
  DeviceStack& operator=(const DeviceStack&) = delete;
  ~DeviceStack() { mark_usable(memory_.data(), memory_.size(), true); }

  /// The most that a stack that holds `bytes` takes from its budget.
  static std::size_t footprint(std::size_t bytes) { return Arena::footprint(bytes); }

  /// Uninitialised, and valid until reset(). Throws BudgetError if there is no room.
  [[gnu::noinline]] std::byte* allocate(std::size_t bytes) {
    const std::size_t start = round_up(used_, alignment);
    const std::size_t end = saturating_add(start, bytes);
    if (end > memory_.size()) on_device_budget([&] { grow(end); });
    used_ = end;
    mark_usable(memory_.data() + start, bytes, true);  // For good: queued work may use it later.
    return memory_.data() + start;
  }

  void reset() { used_ = 0; }

  /// Forgets what lies past the first `bytes`. Allocating it again finds it unchanged.
  void rewind(std::size_t bytes) { used_ = std::min(used_, bytes); }

  /// Forgets every allocation, waits for the device, and gives the memory back.
  void release() {
    mark_usable(memory_.data(), memory_.size(), true);
    memory_ = {};
    whole_.reset();
    if (growing_) growing_->release();
    backed_.resize(0);
    used_ = 0;
  }

 private:
  void grow(std::size_t end) {
    const OnDevice there(device_);
    const std::size_t before = memory_.size();
    if (capacity_ < budget_->limit()) {
      if (end > capacity_) fail<BudgetError>(purpose_, " outgrew their ", format_bytes(capacity_));
      memory_ = whole_.emplace(*budget_, purpose_, capacity_).as<std::byte>();
    } else {
      back(footprint(end));
    }
    mark_usable(memory_.data() + before, memory_.size() - before, false);
  }

  void back(std::size_t bytes) {
    if (!growing_) growing_.emplace(std::min(budget_->limit(), total_device_memory()));
    backed_.resize(bytes);
    if (!growing_->back(bytes) && !(DeferredFrees::flush() && growing_->back(bytes))) {
      backed_.resize(memory_.size());
      fail_out_of_memory(purpose_, bytes - memory_.size());
    }
    memory_ = {growing_->data(), bytes};
  }

  Budget* budget_;
  const char* purpose_;
  std::size_t capacity_;
  int device_ = current_device();
  Reservation backed_;
  std::optional<DeviceMemory> whole_;
  std::optional<VirtualMemory> growing_;
  std::span<std::byte> memory_;
  std::size_t used_ = 0;
};

}  // namespace sagebrush::detail::gpu
