#pragma once

// The file that Partition::save writes; docs/partitioning.md gives its layout.

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/checksum.hpp"

namespace sagebrush::detail {

/// A hash of the edges, however they are stored. Never 0.
inline std::uint64_t graph_fingerprint(const Graph& graph) {
  constexpr RandomKey key;
  std::uint64_t sum = 0;
  for_each_edge(graph, [&](NodeId from, std::uint64_t to) { sum += key.bits((to << 32U) | from); });
  return sum | 1U;
}

struct PartitionHeader {
  static constexpr std::uint32_t current_version = 1;

  std::array<char, 8> magic{'S', 'A', 'G', 'E', 'P', 'A', 'R', 'T'};
  std::uint32_t version = current_version;
  std::uint32_t parts = 0;
  std::uint64_t nodes = 0;
  std::uint64_t graph = 0;  ///< Its fingerprint, or 0 if that is unknown.
  std::uint64_t body_checksum = 0;
};

inline void write_partition_file(const std::filesystem::path& path,
                                 std::span<const std::uint32_t> part_of, std::size_t parts,
                                 std::uint64_t graph) {
  const auto header =
      Checksummed<PartitionHeader>::of({.parts = static_cast<std::uint32_t>(parts),
                                        .nodes = part_of.size(),
                                        .graph = graph,
                                        .body_checksum = fnv1a(std::as_bytes(part_of))});
  check_replaceable(path);
  AtomicFile file(path);
  file.write(sizeof(header), std::as_bytes(part_of));
  file.commit(header.bytes());
}

inline PartitionHeader read_partition_file(const std::filesystem::path& path,
                                           std::vector<std::uint32_t>& part_of) {
  const File file = open_finished(path);
  if (!file.starts_with("SAGEPART")) {
    fail(path, ": this is not a partition; write one with `sagebrush partition` or save()");
  }
  Checksummed<PartitionHeader> header;
  file.read(0, header.writable_bytes());
  const PartitionHeader& fields = header.fields;
  if (fields.version != PartitionHeader::current_version) {
    fail(path, ": the partition has format version ", fields.version,
         ", and this Sagebrush reads version ", PartitionHeader::current_version,
         "; upgrade Sagebrush");
  }
  const auto require = [&](bool intact) {
    if (!intact) fail(path, ": the partition is damaged; copy or make it again");
  };
  require(header.intact() && fields.nodes <= no_node &&
          file.size() == sizeof(header) + (fields.nodes * sizeof(std::uint32_t)));
  part_of.resize(fields.nodes);
  file.read(sizeof(header), std::as_writable_bytes(std::span(part_of)));
  require(fnv1a(std::as_bytes(std::span(part_of))) == fields.body_checksum);
  return fields;
}

}  // namespace sagebrush::detail
