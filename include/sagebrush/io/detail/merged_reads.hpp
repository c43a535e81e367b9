#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/io/detail/file.hpp"

namespace sagebrush::detail {

struct FileStretch {
  std::size_t offset;
  std::size_t length;

  std::size_t end() const { return offset + length; }
};

/// Only for a longer stretch does read_merged() read more at once, and allocate.
inline constexpr std::size_t longest_merged_read = KiB(32);

/// Gives `take` the bytes of each of `count` stretches, in turn. Those that follow each other
/// closely in the file share a system call. `stretch_of` is asked for each once, in turn.
inline void read_merged(const File& file, std::size_t count,
                        FunctionRef<FileStretch(std::size_t)> stretch_of,
                        FunctionRef<void(std::size_t, std::span<const std::byte>)> take) {
  constexpr std::size_t widest_gap = KiB(4);  // Copying it costs less than another call.
  // NOLINTBEGIN(*-member-init): each is filled before it is read
  std::array<FileStretch, 256> run;
  alignas(std::max_align_t) std::array<std::byte, longest_merged_read> room;
  // NOLINTEND(*-member-init)
  std::vector<std::byte> larger_room;
  std::size_t size = 0;  // Of the run.
  std::size_t done = 0;
  const auto flush = [&] {
    const std::size_t length = run[size - 1].end() - run[0].offset;
    if (length > room.size()) larger_room.resize(length);
    const std::span bytes(length > room.size() ? larger_room.data() : room.data(), length);
    file.read(run[0].offset, bytes);
    for (const FileStretch& stretch : std::span(run).first(std::exchange(size, 0)))
      take(done++, bytes.subspan(stretch.offset - run[0].offset, stretch.length));
  };
  const auto continues = [&](const FileStretch& last, const FileStretch& next) {
    return size < run.size() && next.offset >= last.offset && next.end() >= last.end() &&
           next.offset <= last.end() + widest_gap && next.end() <= run[0].offset + room.size();
  };
  for (std::size_t i = 0; i < count; ++i) {
    const FileStretch next = stretch_of(i);
    if (size != 0 && !continues(run[size - 1], next)) flush();
    run[size++] = next;
  }
  if (size != 0) flush();
}

}  // namespace sagebrush::detail
