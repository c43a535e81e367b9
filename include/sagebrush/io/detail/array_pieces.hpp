#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/io/streamed_array.hpp"

namespace sagebrush::detail {

/// Shows `visit` all of an array's bytes in order, in pieces of whole elements.
inline void for_each_piece(
    const StreamedArray& array,
    FunctionRef<void(std::size_t offset, std::span<const std::byte> piece)> visit) {
  std::vector<std::byte> piece;
  for (std::size_t offset = 0; offset < array.bytes(); offset += piece.size()) {
    piece.resize(std::min(KiB(64), array.bytes() - offset));
    array.read(offset, piece);
    visit(offset, piece);
  }
}

}  // namespace sagebrush::detail
