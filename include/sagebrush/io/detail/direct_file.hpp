#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstddef>

#include "sagebrush/io/detail/file.hpp"

namespace sagebrush::detail {

/// The largest alignment that direct I/O is tried with.
inline constexpr std::size_t page_alignment = 4096;

/// Makes reads and writes of `file` bypass the page cache, if its file system allows. Returns what
/// their offsets, lengths and buffers must then be multiples of; 1 if they stay buffered.
inline std::size_t enable_direct_io(const File& file) {
  std::size_t alignment = page_alignment;
#ifdef STATX_DIOALIGN
  if (struct statx status{};
      ::statx(file.descriptor(), "", AT_EMPTY_PATH, STATX_DIOALIGN, &status) == 0 &&
      (status.stx_mask & STATX_DIOALIGN) != 0) {
    alignment = status.stx_dio_offset_align == 0
                    ? 0
                    : std::max(status.stx_dio_offset_align, status.stx_dio_mem_align);
  }
#endif
  if (alignment != 0 && alignment <= page_alignment &&
      ::fcntl(file.descriptor(), F_SETFL, O_DIRECT) == 0) {
    return alignment;
  }
  ::posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_RANDOM);
  return 1;
}

}  // namespace sagebrush::detail
