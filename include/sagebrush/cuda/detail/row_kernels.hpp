#pragma once

// The kernels of caches and sharded tables, in row_copies.inl. Their lists are in device memory.

#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/cuda/detail/stream.hpp"

namespace sagebrush::detail::gpu {

/// Queues copying the rows at `from` to `to`, end to end. Each address is a multiple of `row_bytes`
/// past `base`, or past one that is aligned to 16.
void pack_rows(const Stream& stream, std::span<const std::byte* const> from, std::size_t row_bytes,
               std::byte* to, const void* base = nullptr);
/// The reverse: row i of `from` goes to `to[i]`.
void scatter_rows(const Stream& stream, const std::byte* from, std::size_t row_bytes,
                  std::span<std::byte* const> to);

/// Writes to rows that all differ. Row i takes `values[starts[i]]` to `values[starts[i + 1] - 1]`,
/// in that order.
struct RowUpdates {
  std::span<std::byte* const> rows{};
  const std::size_t* starts = nullptr;
  const std::byte* const* values = nullptr;
  std::size_t width = 0;
  DType stored = DType::float32;
  DType given = DType::float32;
  bool add = false;
  /// Lowered to i if row i cannot hold one of its writes, which is then left out.
  std::uint32_t* first_misfit = nullptr;
};

/// Queues them. Each converts or adds in double, and rounds as the host's convert() does.
void update_rows(const Stream& stream, const RowUpdates& updates);

}  // namespace sagebrush::detail::gpu
