#pragma once

// Makes an Array of what a plugin reads in boxes.

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/import/formats/plugin.hpp"
#include "sagebrush/import/plugins/interface.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/io/formats/array.hpp"

namespace sagebrush::detail {

/// Cuts an array that is not empty into tiles: boxes of whole chunks, numbered in C order.
class TileReader {
 public:
  /// A tile is one chunk, or as many as fit in `bytes`.
  TileReader(StoredArray array, std::size_t width, std::size_t bytes)
      : array_(std::move(array)), width_(width), tile_(array_.chunk) {
    // libhdf5 takes some kilobytes for each chunk of a read.
    std::size_t chunks = tile_.empty() ? too_large : 256;
    tile_.resize(array_.extents.size(), 1);
    for (std::size_t axis = 0; axis < tile_.size(); ++axis)
      tile_[axis] = std::clamp<std::size_t>(tile_[axis], 1, array_.extents[axis]);
    for (std::size_t axis = tile_.size(); axis-- > 0;) {
      const std::size_t all = ceil_div(array_.extents[axis], tile_[axis]);
      const std::size_t times =
          std::clamp<std::size_t>(std::min(bytes / tile_bytes(), chunks), 1, all);
      tile_[axis] = std::min(tile_[axis] * times, array_.extents[axis]);
      chunks /= times;
      if (times != all) break;
    }
    for (std::size_t axis = 0; axis < tile_.size(); ++axis) {
      if (tile_[axis] != array_.extents[axis]) cut_ = axis;
    }
  }

  std::size_t tile_bytes() const { return element_count(tile_) * width_; }

  /// Whether each tile is one run of the array's bytes.
  bool is_in_order() const {
    return std::all_of(tile_.begin(), tile_.begin() + static_cast<std::ptrdiff_t>(cut_),
                       [](std::size_t length) { return length == 1; });
  }

  /// A Blob::Reader, for tiles that are in order. It keeps two, for reading rows side by side.
  void operator()(std::size_t offset, std::span<std::byte> out) {
    while (!out.empty()) {
      if (!kept_[0].holds(offset)) std::swap(kept_[0], kept_[1]);
      if (!kept_[0].holds(offset)) {
        Extents start = index_of(offset / width_, array_.extents);
        for (std::size_t axis = 0; axis < start.size(); ++axis)
          start[axis] -= start[axis] % tile_[axis];
        kept_[0] = {};
        kept_[0] = read(start);
      }
      const auto held = std::span(kept_[0].bytes).subspan(offset - kept_[0].offset);
      const std::size_t count = std::min(held.size(), out.size());
      std::copy_n(held.data(), count, out.data());
      offset += count;
      out = out.subspan(count);
    }
  }

  /// Writes the whole array, and reads each chunk once.
  void copy_to(const File& file) const {
    Extents grid = array_.extents;
    for (std::size_t axis = 0; axis < grid.size(); ++axis)
      grid[axis] = ceil_div(grid[axis], tile_[axis]);
    for (std::size_t number = 0; number < element_count(grid); ++number) {
      Extents start = index_of(number, grid);
      for (std::size_t axis = 0; axis < start.size(); ++axis) start[axis] *= tile_[axis];
      const Tile tile = read(start);
      std::size_t run = tile.bytes.size();
      for (std::size_t axis = 0; axis < cut_; ++axis) run /= tile.count[axis];
      for (std::size_t at = 0; at < tile.bytes.size(); at += run) {
        file.write(tile.offset + offset_of(index_of(at / width_, tile.count)),
                   std::span(tile.bytes).subspan(at, run));
      }
    }
  }

 private:
  struct Tile {
    bool holds(std::size_t at) const { return at - offset < bytes.size(); }

    std::size_t offset = 0;  ///< Of its first element in the array.
    Extents count;
    std::vector<std::byte> bytes;
  };

  static Extents index_of(std::size_t element, Extents box) {
    for (std::size_t axis = box.size(); axis-- > 0;)
      box[axis] = std::exchange(element, element / box[axis]) % box[axis];
    return box;
  }

  std::size_t offset_of(const Extents& index) const {
    std::size_t element = 0;
    for (std::size_t axis = 0; axis < index.size(); ++axis)
      element = (element * array_.extents[axis]) + index[axis];
    return element * width_;
  }

  Tile read(const Extents& start) const {
    Tile tile{offset_of(start), tile_, {}};
    for (std::size_t axis = 0; axis < start.size(); ++axis)
      tile.count[axis] = std::min(tile_[axis], array_.extents[axis] - start[axis]);
    tile.bytes.resize(element_count(tile.count) * width_);
    in_plugin([&] { array_.read(start, tile.count, tile.bytes.data()); });
    return tile;
  }

  StoredArray array_;
  std::size_t width_;
  Extents tile_;
  std::size_t cut_ = 0;  ///< The last axis that a tile does not span.
  std::array<Tile, 2> kept_;
};

/// Reads `stored` where it lies, if small tiles give its rows in order. Otherwise it is unpacked
/// into a scratch file now, which takes up to `memory` bytes.
inline Array open_stored(const std::string& label, const StoredArray& stored,
                         const std::filesystem::path& scratch, std::size_t memory) {
  const NpyType type = NpyType::parse(stored.type).value_or(NpyType{});
  const std::size_t bytes = saturating_mul(element_count(stored.extents), type.size);
  if (bytes == 0) return {Blob::in_memory(label, ""), type, stored.shape};
  if (bytes > GiB(1 << 20))
    fail(label, ": its shape, ", shape_text(stored.shape),
         ", passes the limit of 2^50 bytes; save it again");
  // libhdf5 holds a chunk as it is stored and as each filter leaves it, beside the tile.
  const std::size_t chunk = saturating_mul(element_count(stored.chunk), type.size);
  if (chunk > memory / 5) {
    fail(label, ": its chunks of ", format_bytes(chunk), " need ",
         format_bytes(saturating_mul(chunk, 5) - memory),
         " more than the budget leaves; raise it (--memory), or save it with smaller chunks");
  }
  Extents strides;
  const auto is_long = [](std::size_t length) { return length > 1; };
  if (stored.column_major && std::count_if(stored.shape.begin(), stored.shape.end(), is_long) > 1) {
    for (std::size_t axis = 0; axis < stored.shape.size(); ++axis)
      strides.push_back(axis == 0 ? 1 : strides.back() * stored.shape[axis - 1]);
  }
  TileReader small(stored, type.size, MiB(1));
  if (!stored.transient && strides.empty() && small.is_in_order() && chunk <= MiB(1))
    return {Blob(label, bytes, std::move(small)), type, stored.shape};

  check_scratch(scratch, bytes, text("unpacking ", label));
  File file = scratch_file(scratch);
  if (small.is_in_order()) {
    small.copy_to(file);
  } else {
    TileReader(stored, type.size, std::min(memory / 3, MiB(64))).copy_to(file);
  }
  const auto read = [copy = Blob(std::move(file))](std::size_t at, std::span<std::byte> out) {
    copy.read(at, out);
  };
  return {Blob(label, bytes, read), type, stored.shape, strides};
}

}  // namespace sagebrush::detail
