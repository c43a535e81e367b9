#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <span>
#include <string>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/import/detail/feature_converter.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/formats/npy_header.hpp"

namespace sagebrush::detail {

/// Streams converted rows into a new .npy file, in another order if asked. The source is read once,
/// from start to end.
class RowMover {
 public:
  static constexpr std::size_t least_memory = MiB(1);

  RowMover(FeatureConverter& source, const std::filesystem::path& path, Progress progress)
      : source_(source),
        rows_(source.format().rows),
        row_bytes_(source.format().row_bytes()),
        header_(format_npy_header(
            visit_dtype(source.format().dtype, []<class T>(T) { return NpyType::of<T>(); }),
            source.shape())),
        file_(path, O_RDWR | O_CREAT | O_EXCL),
        progress_(progress) {}

  /// The source's row i goes to row `places[i]`; with no places, to row i. Besides `memory`, it
  /// needs up to 5 bytes a row.
  void write(std::span<const NodeId> places, std::size_t memory) {
    if (places.empty()) {
      stream(1, rows_ * row_bytes_, std::array{NodeId{0}});
    } else if (row_bytes_ >= KiB(64)) {
      stream(rows_, row_bytes_, places);
    } else {
      const std::size_t room = std::clamp(memory, least_memory, MiB(512));
      const std::size_t region = std::min(room / ((2 * row_bytes_) + sizeof(NodeId)), rows_);
      const PageArray<NodeId> landed(rows_);
      distribute(places, region, landed.span());
      settle(landed.span(), region);
    }
    file_.write(0, std::as_bytes(std::span(header_)));
    file_.sync();
  }

 private:
  std::size_t offset_of(std::size_t row) const { return header_.size() + (row * row_bytes_); }

  /// Moves pieces that are long enough for a write each.
  void stream(std::size_t pieces, std::size_t bytes, std::span<const NodeId> places) {
    const PageArray<std::byte> buffer(least_memory);
    const std::size_t element = size_of(source_.format().dtype);
    for (std::size_t piece = 0; piece < pieces; ++piece) {
      for (std::size_t at = 0; at < bytes; at += least_memory) {
        const auto part = buffer.span().first(std::min(least_memory, bytes - at));
        source_.read(((piece * bytes) + at) / element, part);
        file_.write(header_.size() + (places[piece] * bytes) + at, part);
        progress_((piece * bytes) + at + part.size(), pieces * bytes);
      }
    }
  }

  /// A write for each short row would make the disk seek. So rows first go, many at a time, to the
  /// region of the file that they belong in. `landed` gets the final place of each row there.
  void distribute(std::span<const NodeId> places, std::size_t region, std::span<NodeId> landed) {
    const PageArray<std::byte> in(region * row_bytes_);
    const PageArray<std::byte> out(region * row_bytes_);
    const PageArray<NodeId> indices(region);
    const PageArray<NodeId> filled(ceil_div(rows_, region));
    for (std::size_t first = 0; first < rows_; first += region) {
      const auto block = places.subspan(first, std::min(region, rows_ - first));
      source_.read(first * source_.format().row_size(), in.span().first(block.size() * row_bytes_));
      const auto sorted = indices.span().first(block.size());
      std::iota(sorted.begin(), sorted.end(), NodeId{0});
      std::sort(sorted.begin(), sorted.end(),
                [&](NodeId a, NodeId b) { return block[a] < block[b]; });
      for (std::size_t i = 0; i < sorted.size();) {
        const std::size_t home = block[sorted[i]] / region;
        const std::size_t start = (home * region) + filled[home];
        NodeId count = 0;
        for (; i < sorted.size() && block[sorted[i]] / region == home; ++i, ++count) {
          std::memcpy(&out[count * row_bytes_], &in[sorted[i] * row_bytes_], row_bytes_);
          landed[start + count] = block[sorted[i]];
        }
        file_.write(offset_of(start), out.span().first(count * row_bytes_));
        filled[home] += count;
      }
      progress_(first + block.size(), 2 * rows_);
    }
  }

  /// Puts each region in order.
  void settle(std::span<const NodeId> landed, std::size_t region) {
    const PageArray<std::byte> in(region * row_bytes_);
    const PageArray<std::byte> out(region * row_bytes_);
    for (std::size_t first = 0; first < rows_; first += region) {
      const auto places = landed.subspan(first, std::min(region, rows_ - first));
      if (!std::is_sorted(places.begin(), places.end())) {
        file_.read(offset_of(first), in.span().first(places.size() * row_bytes_));
        for (std::size_t i = 0; i < places.size(); ++i) {
          std::memcpy(&out[(places[i] - first) * row_bytes_], &in[i * row_bytes_], row_bytes_);
        }
        file_.write(offset_of(first), out.span().first(places.size() * row_bytes_));
      }
      progress_(rows_ + first + places.size(), 2 * rows_);
    }
  }

  FeatureConverter& source_;
  std::size_t rows_;
  std::size_t row_bytes_;
  std::string header_;
  File file_;
  Progress progress_;
};

}  // namespace sagebrush::detail
