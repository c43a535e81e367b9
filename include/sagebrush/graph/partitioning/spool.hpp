#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/graph/detail/edge_cursor.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush::detail::partitioning {

/// The end of a weighted edge.
struct WeightedEnd {
  NodeId node;
  float weight;
};

/// An array that is written once and then read. What passes its memory goes to a scratch file.
class Spool {
 public:
  /// At most `most` links will come.
  Spool(std::size_t most, std::size_t memory, std::filesystem::path scratch)
      : scratch_(std::move(scratch)),
        held_(std::make_unique<PageArray<WeightedEnd>>(std::max(
            std::min(most, memory / sizeof(WeightedEnd)), ReadAhead<WeightedEnd>::capacity))) {}

  std::size_t size() const { return size_; }
  std::size_t resident_bytes() const { return file_ ? 0 : size_ * sizeof(WeightedEnd); }

  void push(WeightedEnd link) {
    if (size_ - spilled_ == held_->span().size()) spill();
    (*held_)[size_++ - spilled_] = link;
  }

  /// Ends the writing.
  void finish() {
    if (!file_) return;
    spill();
    held_.reset();
  }

  template <class Visit>
  void for_each(std::size_t first, std::size_t end, Visit visit) {
    if (held_) {
      for (const WeightedEnd link : held_->span().subspan(first, end - first)) visit(link);
      return;
    }
    const auto read = [&](std::size_t at, std::size_t count, std::vector<WeightedEnd>& buffer) {
      buffer.resize(count);
      file_->read(at * sizeof(WeightedEnd), std::as_writable_bytes(std::span(buffer)));
    };
    window_.for_each(first, end, size_, read, visit);
  }

 private:
  void spill() {
    if (!file_) file_.emplace(scratch_file(scratch_));
    file_->write(spilled_ * sizeof(WeightedEnd),
                 std::as_bytes(held_->span().first(size_ - spilled_)));
    spilled_ = size_;
  }

  std::filesystem::path scratch_;
  std::unique_ptr<PageArray<WeightedEnd>> held_;
  std::optional<File> file_;
  ReadAhead<WeightedEnd> window_;
  std::size_t size_ = 0;
  std::size_t spilled_ = 0;
};

}  // namespace sagebrush::detail::partitioning
