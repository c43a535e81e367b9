#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush::detail {

/// Keeps edges in the order that they come: in memory while they fit, and then in a scratch file.
class EdgeSpool {
 public:
  /// A destination above a source, which is also how the pair of them lies in memory.
  using Key = std::uint64_t;

  EdgeSpool(std::size_t memory, const std::filesystem::path& scratch)
      : held_(std::in_place, memory / sizeof(Key)), file_(scratch_file(scratch)) {
    held_->prefer_huge_pages();
  }

  std::size_t size() const { return size_; }

  /// The edges, and the room that is left after them. Empty once they are in the file.
  std::span<Key> memory() const { return held_ ? held_->span() : std::span<Key>(); }

  void add(std::span<const NodeId> ends) {
    if (ends.empty()) return;
    if (size_ + (ends.size() / 2) <= memory().size()) {
      std::memcpy(&memory()[size_], ends.data(), ends.size_bytes());
    } else {
      spill();
      file_.write(size_ * sizeof(Key), std::as_bytes(ends));
    }
    size_ += ends.size() / 2;
  }

  void spill() {
    if (held_) file_.write(0, std::as_bytes(memory().first(size_)));
    held_.reset();
  }

  /// After spill().
  void read(std::size_t first, std::span<NodeId> ends) const {
    file_.read(first * sizeof(Key), std::as_writable_bytes(ends));
  }

 private:
  std::optional<PageArray<Key>> held_;
  File file_;
  std::size_t size_ = 0;
};

}  // namespace sagebrush::detail
