#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/graph/detail/graph_file.hpp"

namespace sagebrush::detail {

using WriteAt = FunctionRef<void(std::size_t offset, std::span<const std::byte> bytes)>;

/// Writes an array into a file, one element after another, through a small buffer.
template <class T>
class Appender {
 public:
  Appender(WriteAt write, std::size_t offset) : write_(write), offset_(offset) {}

  void push(T value) {
    buffer_[held_++] = value;
    if (held_ == buffer_.size()) flush();
  }

  /// Adds `make(0)` to `make(count - 1)`.
  template <class Make>
  void push(std::size_t count, Make make) {
    for (std::size_t done = 0; done < count;) {
      const std::size_t length = std::min(count - done, buffer_.size() - held_);
      T* const to = buffer_.data() + held_;
#pragma GCC unroll 4
      for (std::size_t i = 0; i < length; ++i) to[i] = make(done + i);
      done += length;
      held_ += length;
      if (held_ == buffer_.size()) flush();
    }
  }

  void push_all(std::span<const T> values) {
    if (values.size() >= buffer_.size() - held_) {
      for (const T value : values) push(value);
      return;
    }
    std::copy(values.begin(), values.end(), buffer_.data() + held_);
    held_ += values.size();
  }

  void flush() {
    write_(offset_, std::as_bytes(std::span(buffer_).first(held_)));
    offset_ += held_ * sizeof(T);
    held_ = 0;
  }

 private:
  WriteAt write_;
  std::size_t offset_;
  std::vector<T> buffer_ = std::vector<T>(KiB(64) / sizeof(T));
  std::size_t held_ = 0;
};

/// Writes the arrays of a graph file as its edges go by, and holds nothing for each node.
class GraphWriter {
 public:
  /// `header` has the flags and both counts.
  GraphWriter(WriteAt write, const GraphHeader& header)
      : header_(header),
        offsets_(write, GraphHeader::offsets_at),
        sources_(write, header.sources_at()),
        index_(write, header.sources_at()),
        codes_(write, header.codes_at()) {}

  /// Edges come by destination, then by source.
  void add(NodeId source, NodeId destination) {
    start_lists_through(destination);
    if (header_.has(GraphHeader::compressed)) {
      encode(source);
    } else {
      sources_.push(source);
    }
    ++edges_;
  }

  /// The same for many, each with its destination in the upper half.
  void add(std::span<const std::uint64_t> edges) {
    const auto source = [edges](std::size_t i) { return static_cast<NodeId>(edges[i]); };
    if (header_.has(GraphHeader::compressed)) {
      for (std::size_t i = 0; i < edges.size(); ++i)
        add(source(i), static_cast<NodeId>(edges[i] >> 32U));
      return;
    }
    sources_.push(edges.size(), source);
    std::size_t lists = lists_;
    for (std::size_t i = 0; i < edges.size(); ++i) {
      for (; lists <= edges[i] >> 32U; ++lists) offsets_.push(edges_ + i);
    }
    lists_ = lists;
    edges_ += edges.size();
  }

  /// Returns the header, which the caller writes.
  GraphHeader finish() {
    start_lists_through(header_.nodes);
    if (header_.has(GraphHeader::compressed)) index_.push(header_.code_bytes);
    offsets_.flush();
    sources_.flush();
    index_.flush();
    codes_.flush();
    return header_;
  }

 private:
  void start_lists_through(std::size_t node) {
    for (; lists_ <= node; ++lists_) offsets_.push(edges_);
  }

  /// Steps wrap around at the node count, so the fall to the next list's start needs no sign.
  void encode(NodeId source) {
    if (edges_ % GraphHeader::group == 0) {
      index_.push(header_.code_bytes);
      previous_ = 0;
    }
    std::uint64_t step = source + (source < previous_ ? header_.nodes : 0) - previous_;
    previous_ = source;
    for (; step >= 0x80; step >>= 7U, ++header_.code_bytes) {
      codes_.push(static_cast<std::uint8_t>(step | 0x80U));
    }
    codes_.push(static_cast<std::uint8_t>(step));
    ++header_.code_bytes;
  }

  GraphHeader header_;
  Appender<EdgeId> offsets_;
  Appender<NodeId> sources_;
  Appender<std::uint64_t> index_;
  Appender<std::uint8_t> codes_;
  std::size_t lists_ = 0;
  EdgeId edges_ = 0;
  NodeId previous_ = 0;
};

}  // namespace sagebrush::detail
