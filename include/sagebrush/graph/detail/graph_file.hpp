#pragma once

// The file that Graph::save writes; docs/data.md gives its layout.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/detail/csr.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"

namespace sagebrush::detail {

inline constexpr std::string_view graph_magic = "SAGEGRPH";

struct GraphHeader {
  static constexpr std::uint32_t current_version = 1;
  static constexpr std::uint32_t count_is_inferred = 1;
  static constexpr std::uint32_t compressed = 2;
  static constexpr std::size_t offsets_at = 4096;

  /// Compressed sources decode in groups of this many, so a draw from a hub costs one group.
  static constexpr std::size_t group = 32;
  static constexpr std::size_t longest_code = 5;

  std::array<char, 8> magic{'S', 'A', 'G', 'E', 'G', 'R', 'P', 'H'};
  std::uint32_t version = current_version;
  std::uint32_t flags = 0;
  std::uint64_t nodes = 0;
  std::uint64_t edges = 0;
  std::uint64_t code_bytes = 0;

  bool has(std::uint32_t flag) const { return (flags & flag) != 0; }

  /// Where the sources start or, if they are compressed, the index of their groups.
  std::size_t sources_at() const { return offsets_at + ((nodes + 1) * sizeof(EdgeId)); }

  std::size_t codes_at() const {
    return sources_at() + ((ceil_div(edges, group) + 1) * sizeof(std::uint64_t));
  }

  std::size_t file_bytes() const {
    return has(compressed) ? saturating_add(codes_at(), code_bytes)
                           : saturating_add(sources_at(), saturating_mul(edges, sizeof(NodeId)));
  }

  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(this, 1)); }
};

inline void write_graph_file(const std::filesystem::path& path, const Csr& csr) {
  const GraphHeader header{.flags = csr.count_is_inferred ? GraphHeader::count_is_inferred : 0,
                           .nodes = csr.nodes,
                           .edges = csr.edges};
  AtomicFile file(path);
  file.write(GraphHeader::offsets_at, std::as_bytes(csr.offsets));
  file.write(header.sources_at(), std::as_bytes(csr.sources));
  file.commit(header.bytes());
}

/// Takes constant time. So the arrays are checked where they are used.
inline GraphHeader read_graph_header(const File& file) {
  const std::filesystem::path& path = file.path();
  GraphHeader header;
  file.read(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header.version != GraphHeader::current_version ||
      header.flags > (GraphHeader::count_is_inferred | GraphHeader::compressed)) {
    fail(path, ": the graph has format version ", header.version, " with flags ", header.flags,
         ", and this Sagebrush reads version ", GraphHeader::current_version,
         "; upgrade Sagebrush");
  }
  if (header.nodes > no_node ||
      (header.has(GraphHeader::compressed) && header.code_bytes < header.edges)) {
    fail(path, ": the header is damaged; save the graph again");
  }
  if (header.file_bytes() != file.size()) {
    fail(path, ": ", header.nodes, " nodes and ", header.edges, " edges take ", header.file_bytes(),
         " bytes, but the file has ", file.size(), "; copy it again");
  }
  const auto offset_at = [&](std::size_t place) {
    EdgeId offset = 0;
    file.read(place, std::as_writable_bytes(std::span(&offset, 1)));
    return offset;
  };
  if (offset_at(GraphHeader::offsets_at) != 0 ||
      offset_at(header.sources_at() - sizeof(EdgeId)) != header.edges) {
    fail(path, ": the offsets are damaged; save the graph again");
  }
  return header;
}

}  // namespace sagebrush::detail
