#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"

namespace sagebrush::detail {

/// Resizes an array that will be read at random, where small pages would cost a TLB miss a read.
/// Only pages that its items fill become huge, so it keeps no more resident than before.
template <class T>
void resize_on_huge_pages(std::vector<T>& items, std::size_t size, T value = {}) {
  if (size > items.capacity()) {
    constexpr std::size_t page = MiB(2);
    items.reserve(std::max(size, 2 * items.size()));
    const auto address = reinterpret_cast<std::uintptr_t>(items.data());
    const std::size_t lead = round_up(address, page) - address;
    if (const std::size_t bytes = size * sizeof(T); bytes >= lead + page) {
      ::madvise(reinterpret_cast<std::byte*>(items.data()) + lead, (bytes - lead) / page * page,
                MADV_HUGEPAGE);
    }
  }
  items.resize(size, value);
}

}  // namespace sagebrush::detail
