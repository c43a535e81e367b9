#pragma once

// The file that Graph::save writes; docs/data.md gives its layout.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "sagebrush/core/arithmetic.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/csr.hpp"
#include "sagebrush/io/atomic_file.hpp"
#include "sagebrush/io/mapping.hpp"

namespace sagebrush::detail {

inline constexpr std::string_view graph_magic = "SAGEGRPH";

struct GraphHeader {
  static constexpr std::uint32_t current_version = 1;
  static constexpr std::uint32_t count_is_inferred = 1;
  static constexpr std::size_t offsets_at = 4096;

  std::array<char, 8> magic{};
  std::uint32_t version = current_version;
  std::uint32_t flags = 0;
  std::uint64_t nodes = 0;
  std::uint64_t edges = 0;

  std::size_t sources_at() const { return offsets_at + ((nodes + 1) * sizeof(EdgeId)); }
};

inline void write_graph_file(const std::filesystem::path& path, const Csr& csr) {
  GraphHeader header{.flags = csr.count_is_inferred ? GraphHeader::count_is_inferred : 0,
                     .nodes = csr.offsets.size() - 1,
                     .edges = csr.sources.size()};
  std::copy(graph_magic.begin(), graph_magic.end(), header.magic.begin());
  AtomicFile file(path);
  file.write(GraphHeader::offsets_at, std::as_bytes(csr.offsets));
  file.write(header.sources_at(), std::as_bytes(csr.sources));
  file.commit(std::as_bytes(std::span(&header, 1)));
}

/// Takes constant time. So the arrays are checked where they are used, by Graph.
inline Csr map_graph_file(File file) {
  const auto map = std::make_shared<const Mapping>(std::move(file));
  const std::filesystem::path& path = map->file().path();
  GraphHeader header;
  map->file().read(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header.version != GraphHeader::current_version ||
      header.flags > GraphHeader::count_is_inferred) {
    fail(path, ": the graph has format version ", header.version, " with flags ", header.flags,
         ", and this Sagebrush reads version ", GraphHeader::current_version,
         "; upgrade Sagebrush");
  }
  if (header.nodes > no_node) fail(path, ": the header is damaged; save the graph again");
  const std::size_t bytes =
      saturating_add(header.sources_at(), saturating_mul(header.edges, sizeof(NodeId)));
  if (bytes != map->size()) {
    fail(path, ": ", header.nodes, " nodes and ", header.edges, " edges take ", bytes,
         " bytes, but the file has ", map->size(), "; copy it again");
  }
  const std::span offsets(reinterpret_cast<const EdgeId*>(map->data() + GraphHeader::offsets_at),
                          header.nodes + 1);
  const std::span sources(reinterpret_cast<const NodeId*>(map->data() + header.sources_at()),
                          header.edges);
  if (offsets.front() != 0 || offsets.back() != header.edges) {
    fail(path, ": the offsets are damaged; save the graph again");
  }
  return {path.native(), offsets, sources, header.flags == GraphHeader::count_is_inferred, map};
}

}  // namespace sagebrush::detail
