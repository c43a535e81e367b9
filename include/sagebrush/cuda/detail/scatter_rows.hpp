#pragma once

#include <cstddef>
#include <span>

#include "sagebrush/cuda/detail/stream.hpp"

namespace sagebrush::detail::gpu {

/// Queues copying the rows that lie end to end at `from`, row i to `to[i]`. All of it is device
/// memory, and each address is a multiple of `row_bytes` past one that is aligned to 16.
void scatter_rows(const Stream& stream, const std::byte* from, std::size_t row_bytes,
                  std::span<std::byte* const> to);

}  // namespace sagebrush::detail::gpu
