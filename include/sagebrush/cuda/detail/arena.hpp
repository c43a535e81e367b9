#pragma once

#include <algorithm>
#include <cstddef>
#include <list>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/cuda/detail/memory.hpp"

namespace sagebrush::detail::gpu {

/// A bump allocator over device memory that is charged to a budget. It serves one stream, whose
/// order makes it safe to reuse memory after reset() while earlier work is still queued.
///
/// A round that outgrows it adds chunks, and the next round has one chunk for all of them. From
/// then on, a round that asks for no more neither allocates nor waits for the device.
class DeviceArena {
 public:
  static constexpr std::size_t alignment = 256;

  DeviceArena(Budget& budget, const char* purpose) : budget_(&budget), purpose_(purpose) {}

  /// What a chunk that holds `bytes` takes from the budget.
  static std::size_t footprint(std::size_t bytes) { return Arena::footprint(bytes); }

  /// Uninitialised, and valid until reset(). Throws BudgetError if there is no room.
  [[gnu::noinline]] std::byte* allocate(std::size_t bytes) {
    if (bytes == 0) return nullptr;
    const std::size_t size = round_up(std::min(bytes, too_large / 2), alignment);
    if (chunks_.empty() && high_water_ > size) add_merged_chunk();
    auto chunk = std::find_if(chunks_.begin(), chunks_.end(), [size](const Chunk& candidate) {
      return size <= candidate.memory.size() - candidate.used;
    });
    if (chunk == chunks_.end()) chunk = chunks_.emplace(chunk, *budget_, purpose_, footprint(size));

    std::byte* const start = chunk->memory.data() + chunk->used;
    chunk->used += size;
    used_ += size;
    high_water_ = std::max(high_water_, used_);
    mark_usable(start, bytes, true);  // For good: after a reset, queued work may still use it.
    return start;
  }

  /// Forgets every allocation. It may wait for the device after a round that added a second chunk.
  void reset() {
    for (const bool merges = chunks_.size() > 1; merges && !chunks_.empty(); chunks_.pop_back()) {
      DeviceMemory& memory = chunks_.back().memory;
      mark_usable(memory.data(), memory.size(), true);
      memory.retire();
    }
    if (!chunks_.empty()) chunks_.front().used = 0;
    used_ = 0;
  }

  /// Forgets every allocation, waits for the device, and gives the memory back.
  void release() {
    chunks_.clear();
    used_ = 0;
    high_water_ = 0;
  }

 private:
  struct Chunk {
    Chunk(Budget& budget, const char* purpose, std::size_t bytes) : memory(budget, purpose, bytes) {
      mark_usable(memory.data(), memory.size(), false);
    }
    ~Chunk() { mark_usable(memory.data(), memory.size(), true); }

    DeviceMemory memory;
    std::size_t used = 0;
  };

  void add_merged_chunk() {
    // Sampled batches vary, so spare room saves growing again for each slightly larger one.
    const std::size_t room = budget_->limit() - budget_->used();
    const std::size_t spare = std::min(high_water_, room - std::min(room, high_water_)) / 8;
    for (const std::size_t bytes : {high_water_ + spare, high_water_}) {
      try {
        chunks_.emplace_back(*budget_, purpose_, footprint(bytes));
        return;
      } catch (const BudgetError&) {
        continue;
      }
    }
    high_water_ = 0;  // Others have taken the memory since. A smaller round may still fit.
  }

  Budget* budget_;
  const char* purpose_;
  std::list<Chunk> chunks_;
  std::size_t used_ = 0;
  std::size_t high_water_ = 0;
};

}  // namespace sagebrush::detail::gpu
