#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/detail/csr.hpp"
#include "sagebrush/graph/detail/graph_file.hpp"
#include "sagebrush/io/detail/mapping.hpp"

namespace sagebrush::detail {

[[noreturn, gnu::noinline]] inline void fail_damaged_graph(const std::string& origin) {
  fail(origin, ": the graph's edges are damaged; save or copy the file again");
}

/// Reads a graph file, plain or compressed, through a map or with pread. It is thread-safe and
/// never allocates, because its buffers are on the stack.
class GraphReader {
 public:
  /// The most edges that are read at a time.
  static constexpr std::size_t window = 1024;

  /// Maps the file, unless it is larger than a `memory` other than 0.
  GraphReader(File file, std::size_t memory)
      : map_(std::move(file)),
        header_(read_graph_header(map_.file())),
        mapped_(memory == 0 || header_.file_bytes() <= memory ? map_.data() : nullptr) {}

  const GraphHeader& header() const { return header_; }

  const Mapping& mapping() const { return map_; }

  /// The file's bytes. Null unless it is mapped.
  const std::byte* mapped() const { return mapped_; }

  /// Where the edges of `node`, which must exist, start and end. Unchecked.
  [[gnu::noinline]] std::array<EdgeId, 2> bounds(NodeId node) const {
    std::array<EdgeId, 2> both{};
    copy(GraphHeader::offsets_at + (node * sizeof(EdgeId)), both.data(), sizeof(both));
    return both;
  }

  /// The same for several nodes in a row.
  void read_offsets(NodeId first, std::span<EdgeId> out) const {
    copy(GraphHeader::offsets_at + (first * sizeof(EdgeId)), out.data(), out.size_bytes());
  }

  /// The sources of the edges from `first` on, which must exist.
  [[gnu::noinline]] void read(EdgeId first, std::span<NodeId> out) const {
    if (!header_.has(GraphHeader::compressed)) {
      copy(header_.sources_at() + (first * sizeof(NodeId)), out.data(), out.size_bytes());
      for (const NodeId node : out) {
        if (node >= header_.nodes) damaged();
      }
      return;
    }
    for (std::size_t done = 0; done < out.size(); done += window) {
      decode(first + done, out.subspan(done, std::min(window, out.size() - done)));
    }
  }

  /// The source of each of `edges`. Those that follow each other and lie close share a read.
  [[gnu::noinline]] void gather(std::span<const EdgeId> edges, NodeId* out) const {
    std::array<NodeId, window> run{};
    for (std::size_t i = 0; i < edges.size();) {
      EdgeId low = edges[i];
      EdgeId high = low;
      std::size_t end = i + 1;
      for (; end < edges.size(); ++end) {
        if (std::max(high, edges[end]) - std::min(low, edges[end]) >= window) break;
        low = std::min(low, edges[end]);
        high = std::max(high, edges[end]);
      }
      read(low, {run.data(), high - low + 1});
      for (; i < end; ++i) out[i] = run[edges[i] - low];
    }
  }

  /// Writes the file again, as it is.
  void save(const std::filesystem::path& path) const {
    AtomicFile file(path);
    std::array<std::byte, 1U << 16U> buffer{};
    for (std::size_t at = sizeof(header_); at < header_.file_bytes(); at += buffer.size()) {
      const std::span part(buffer.data(), std::min(buffer.size(), header_.file_bytes() - at));
      map_.file().read(at, part);
      file.write(at, part);
    }
    map_.check_unchanged();
    file.commit(header_.bytes());
  }

 private:
  static constexpr std::size_t group = GraphHeader::group;
  static constexpr std::size_t most_groups = (window / group) + 1;

  [[noreturn]] void damaged() const {
    map_.check_unchanged();
    fail_damaged_graph(map_.file().path().native());
  }

  void copy(std::size_t offset, void* out, std::size_t bytes) const {
    if (mapped_ == nullptr) {
      map_.file().read(offset, {static_cast<std::byte*>(out), bytes});
    } else if (bytes != 0) {
      std::memcpy(out, mapped_ + offset, bytes);
    }
  }

  /// `out` holds from one edge to a window.
  void decode(EdgeId first, std::span<NodeId> out) const {
    const EdgeId end = first + out.size();
    const std::size_t groups = ceil_div(end, group) - (first / group);
    // NOLINTBEGIN(cppcoreguidelines-pro-type-member-init): zeroing would outlast the decoding
    std::array<std::uint64_t, most_groups + 1> index;
    std::array<std::uint8_t, most_groups * group * GraphHeader::longest_code> codes;
    // NOLINTEND(cppcoreguidelines-pro-type-member-init)
    copy(header_.sources_at() + (first / group * sizeof(std::uint64_t)), index.data(),
         (groups + 1) * sizeof(std::uint64_t));
    const std::size_t size = index[groups] - index[0];
    if (index[0] > index[groups] || index[groups] > header_.code_bytes || size > codes.size()) {
      damaged();
    }
    copy(header_.codes_at() + index[0], codes.data(), size);

    std::size_t at = 0;
    std::uint64_t node = 0;
    for (EdgeId edge = first / group * group; edge < end; ++edge) {
      if (edge % group == 0) {
        if (index[(edge / group) - (first / group)] != index[0] + at) damaged();
        node = 0;
      }
      node += next_step({codes.data(), size}, at);
      if (node >= header_.nodes) node -= header_.nodes;
      if (edge >= first) out[edge - first] = static_cast<NodeId>(node);
    }
  }

  std::uint64_t next_step(std::span<const std::uint8_t> codes, std::size_t& at) const {
    std::uint64_t step = 0;
    for (unsigned shift = 0; shift < 7 * GraphHeader::longest_code && at < codes.size();
         shift += 7) {
      const std::uint8_t code = codes[at++];
      step |= std::uint64_t{code & 0x7FU} << shift;
      if (code < 0x80 && step < header_.nodes) return step;
    }
    damaged();
  }

  Mapping map_;
  GraphHeader header_;
  const std::byte* mapped_;
};

inline Csr open_graph_file(File file, std::size_t memory) {
  Csr csr{.origin = file.path().native()};
  const auto reader = std::make_shared<const GraphReader>(std::move(file), memory);
  const GraphHeader& header = reader->header();
  csr.nodes = header.nodes;
  csr.edges = header.edges;
  csr.count_is_inferred = header.has(GraphHeader::count_is_inferred);
  csr.reader = reader.get();
  csr.owner = reader;
  csr.map = &reader->mapping();
  if (const std::byte* const map = reader->mapped()) {
    csr.resident_bytes = header.file_bytes();
    csr.offsets = {reinterpret_cast<const EdgeId*>(map + GraphHeader::offsets_at), csr.nodes + 1};
    if (!header.has(GraphHeader::compressed)) {
      csr.sources = {reinterpret_cast<const NodeId*>(map + header.sources_at()), csr.edges};
      csr.reader = nullptr;
    }
  }
  return csr;
}

}  // namespace sagebrush::detail
