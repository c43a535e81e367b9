#include "support/allocations.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

#ifdef SAGEBRUSH_SANITIZED

std::optional<std::size_t> test::allocations() { return std::nullopt; }

#else

namespace {
std::atomic<std::size_t> count = 0;
}  // namespace

std::optional<std::size_t> test::allocations() { return count.load(); }

void* operator new(std::size_t bytes) {
  ++count;
  if (void* memory = std::malloc(bytes == 0 ? 1 : bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }

#endif
