#pragma once

// The patches that were kept, in a scratch file, so that memory does not grow with the image.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/import/images/patch_grid.hpp"
#include "sagebrush/io/detail/blob.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/formats/npy_header.hpp"

namespace sagebrush::detail {

/// The bytes of a scratch file, under the name that messages should give them.
inline Blob named_blob(const std::filesystem::path& name, File file) {
  const Blob copy(std::move(file));
  return {name, copy.size(),
          [copy](std::size_t at, std::span<std::byte> out) { copy.read(at, out); }};
}

/// Fills a file from start to end, through a buffer.
class GrowingFile {
 public:
  explicit GrowingFile(File file) : file_(std::move(file)) {}

  /// Starts a new .npy file. Add its elements, and then call finish().
  GrowingFile(const std::filesystem::path& path, NpyType type, const Extents& shape)
      : file_(path, O_WRONLY | O_CREAT | O_EXCL) {
    const std::string header = format_npy_header(type, shape);
    add_bytes(std::as_bytes(std::span(header)));
  }

  std::size_t size() const { return written_ + buffer_.size(); }

  void add_bytes(std::span<const std::byte> bytes) {
    if (buffer_.size() + bytes.size() > capacity) flushed();
    if (bytes.size() > capacity) {
      file_.write(written_, bytes);
      written_ += bytes.size();
    } else {
      buffer_.insert(buffer_.end(), bytes.begin(), bytes.end());
    }
  }

  template <class T>
  void add(const T& value) {
    add_bytes(std::as_bytes(std::span(&value, 1)));
  }

  const File& flushed() {
    file_.write(written_, buffer_);
    written_ += buffer_.size();
    buffer_.clear();
    return file_;
  }

  void finish() { flushed().sync(); }

 private:
  static constexpr std::size_t capacity = KiB(64);

  File file_;
  std::vector<std::byte> buffer_;
  std::size_t written_ = 0;
};

struct KeptPatch {
  static constexpr std::int64_t no_mask = std::numeric_limits<std::int64_t>::min();

  std::size_t cell = 0;
  std::int64_t value = no_mask;  ///< The commonest value of the mask in its core.
};

/// A scan that has been cut. Its patches ascend by cell.
struct CutScan {
  PatchGrid grid;
  std::size_t first_node = 0;
  std::size_t nodes = 0;
};

/// Goes through one scan's patches.
class PatchCursor {
 public:
  /// `list` has a KeptPatch for each node.
  PatchCursor(const File& list, const CutScan& scan)
      : list_(&list), node_(scan.first_node), end_(scan.first_node + scan.nodes) {
    refill();
  }

  bool is_done() const { return node_ == end_; }
  std::size_t node() const { return node_; }
  const KeptPatch& patch() const { return held_[node_ - first_held_]; }

  void next() {
    if (++node_ == first_held_ + held_.size()) refill();
  }

  /// Moves on to a cell, and returns whether its patch was kept.
  bool seek(std::size_t cell) {
    while (!is_done() && patch().cell < cell) next();
    return !is_done() && patch().cell == cell;
  }

 private:
  void refill() {
    first_held_ = node_;
    held_.resize(std::min<std::size_t>(end_ - node_, 2048));
    list_->read(node_ * sizeof(KeptPatch), std::as_writable_bytes(std::span(held_)));
  }

  const File* list_;
  std::size_t node_;
  std::size_t end_;
  std::size_t first_held_ = 0;
  std::vector<KeptPatch> held_;
};

}  // namespace sagebrush::detail
