#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/graph/partitioning/level.hpp"
#include "sagebrush/graph/partitioning/loads.hpp"
#include "sagebrush/graph/partitioning/metis_api.hpp"

#ifdef SAGEBRUSH_HAS_METIS
#include <array>
#include <limits>
#include <mutex>

namespace sagebrush::detail::partitioning {

using metis::idx_t;
using metis::real_t;

inline constexpr bool has_metis = true;

/// The bytes in an index of the library, which fills an array of them with -1 when asked.
inline std::size_t metis_index_bytes() {
  std::array<idx_t, std::size_t{2} * metis::option_count> probe{};
  metis::METIS_SetDefaultOptions(probe.data());
  std::size_t filled = 0;
  for (const idx_t word : probe) filled += word == 0 ? 0 : sizeof(idx_t);
  return filled / metis::option_count;
}

/// `links` counts each edge twice. METIS keeps every level's edges, and a random graph's hardly
/// shrink; the figures are above what it takes for one.
inline void check_metis_fits(std::size_t nodes, std::size_t links, std::size_t memory) {
  if (const std::size_t bytes = metis_index_bytes(); bytes != sizeof(idx_t)) {
    fail("partition: metis.h has ", 8 * sizeof(idx_t), "-bit indices, but the library has ",
         8 * bytes, "; build with the header and the library of one installation");
  }
  if (constexpr auto most = static_cast<std::size_t>(std::numeric_limits<idx_t>::max());
      nodes >= most || links >= most) {
    fail("partition: ", nodes, " nodes with ", links, " neighbours pass this METIS's ",
         8 * sizeof(idx_t), "-bit indices; use fennel, or build METIS with IDXTYPEWIDTH 64");
  }
  if (const std::size_t need = ((48 * nodes) + (24 * links)) * sizeof(idx_t); need > memory) {
    fail("partition: METIS may need ", format_bytes(need), " for this graph, and has ",
         format_bytes(memory), "; raise the budget, or use fennel, which streams the edges");
  }
}

/// Calls `visit(node, neighbors)` with each node's distinct neighbours. `ids` is for its own use.
template <class Visit>
void for_each_simple_list(Level& level, std::span<NodeId> ids, Visit visit) {
  for (NodeId node = 0; node < level.size(); ++node) ids[node] = node;
  GroupSums sums(level.size());
  for (NodeId node = 0; node < level.size(); ++node) {
    level.count_neighbors(node, ids, sums);
    visit(node, sums.groups());
    sums.clear();
  }
}

/// Multilevel k-way partitioning (Karypis and Kumar, 1998), into 2 parts or more. The parts may
/// still be beyond their limits.
inline void run_metis(Level& level, std::span<std::uint32_t> part_of, const SizeLimits& limits,
                      RandomKey key, std::size_t memory) {
  std::size_t links = 0;
  for_each_simple_list(level, part_of, [&](NodeId, auto list) { links += list.size(); });
  check_metis_fits(level.size(), links, memory);
  const PageArray<idx_t> offsets(level.size() + 1);
  const PageArray<idx_t> neighbors(links);
  std::size_t size = 0;
  for_each_simple_list(level, part_of, [&](NodeId node, auto list) {
    for (const NodeId other : list) neighbors[size++] = static_cast<idx_t>(other);
    offsets[node + 1] = static_cast<idx_t>(size);
  });

  std::array<idx_t, metis::option_count> options{};
  metis::METIS_SetDefaultOptions(options.data());
  options[metis::METIS_OPTION_SEED] = static_cast<idx_t>(key.bits(0) >> 33U);
  auto tolerance = static_cast<real_t>(static_cast<double>(limits.most) / limits.even);
  auto nodes = static_cast<idx_t>(level.size());
  auto parts = static_cast<idx_t>(limits.parts);
  idx_t constraints = 1;
  idx_t cut = 0;
  const PageArray<idx_t> result(level.size());
  // METIS draws from one generator for the whole process, so two calls at once would not repeat.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const int status = metis::METIS_PartGraphKway(&nodes, &constraints, &offsets[0], &neighbors[0],
                                                nullptr, nullptr, nullptr, &parts, nullptr,
                                                &tolerance, options.data(), &cut, &result[0]);
  if (status != metis::METIS_OK) {
    fail("partition: METIS ", status == metis::METIS_ERROR_MEMORY ? "ran out of memory" : "failed",
         " (status ", status, "); use fennel");
  }
  for (NodeId node = 0; node < level.size(); ++node) {
    part_of[node] = static_cast<std::uint32_t>(result[node]);
  }
}

}  // namespace sagebrush::detail::partitioning

#else

namespace sagebrush::detail::partitioning {

inline constexpr bool has_metis = false;

/// Never called: the options are checked first.
inline void run_metis(Level&, std::span<std::uint32_t>, const SizeLimits&, RandomKey, std::size_t) {
}

}  // namespace sagebrush::detail::partitioning

#endif
