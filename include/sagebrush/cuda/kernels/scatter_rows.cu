#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/cuda/detail/scatter_rows.hpp"
#include "sagebrush/cuda/kernels/launch.cuh"

namespace sagebrush::detail::gpu {
namespace {

template <class Word>
__global__ void scatter_rows_kernel(const Word* from, std::size_t width,
                                    std::span<std::byte* const> to) {
  for (std::size_t i = grid_index(); i < to.size() * width; i += grid_size())
    reinterpret_cast<Word*>(to[i / width])[i % width] = from[i];
}

/// False if rows are not whole Words.
template <class Word>
bool scatter_words(const Stream& stream, const std::byte* from, std::size_t row_bytes,
                   std::span<std::byte* const> to) {
  if (row_bytes % sizeof(Word) != 0) return false;
  const std::size_t width = row_bytes / sizeof(Word);
  launch("scatter_rows", scatter_rows_kernel<Word>, grid_for(to.size() * width), stream,
         reinterpret_cast<const Word*>(from), width, to);
  return true;
}

}  // namespace

void scatter_rows(const Stream& stream, const std::byte* from, std::size_t row_bytes,
                  std::span<std::byte* const> to) {
  if (scatter_words<uint4>(stream, from, row_bytes, to)) return;
  if (scatter_words<std::uint32_t>(stream, from, row_bytes, to)) return;
  scatter_words<std::uint8_t>(stream, from, row_bytes, to);
}

}  // namespace sagebrush::detail::gpu
