#pragma once

// Compares the weights, times, labels and splits of two files that have the same edges, one of them
// turned round.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "sagebrush/core/random.hpp"
#include "sagebrush/import/edges/edge_values.hpp"
#include "sagebrush/import/types/relation_file.hpp"

namespace sagebrush::detail {

using ReadEdgeValues = void (*)(const EdgesOfFile&, std::span<double>);

inline void read_label_codes(const EdgesOfFile& edges, std::span<double> codes) {
  EdgeCells cells(edges, edges.intake->sources.edge_values.labels, "--edges-label");
  if (cells.array) cells.array->read(0, codes);
  if (!cells.table) return;
  Table& table = *cells.table;
  cells.for_each_row(table, [&](std::size_t row) {
    const std::string_view field = table[cells.column];
    codes[row] =
        table.number(field).value_or(static_cast<double>(std::hash<std::string_view>()(field)));
  });
}

inline void read_split_codes(const EdgesOfFile& edges, std::span<double> codes) {
  std::vector<std::uint8_t> splits(codes.size());
  EdgeSplits(edges, splits).read();
  std::ranges::copy(splits, codes.begin());
}

/// A sum of hashes of each edge with its value, which is its weight if there is no `read`.
inline std::uint64_t sum_of_values(RelationFile& file, RelationSpool& spool, bool is_turned,
                                   ReadEdgeValues read) {
  Intake& intake = file.intake();
  const std::size_t count = read != nullptr ? file.counts().listed : 0;
  intake.need(count * (sizeof(double) + 1), intake.sources.edges.path, "the edges and their data");
  std::vector<double> values(count, always_there);
  ImportSummary& summary = intake.job.summary;
  const std::size_t notes = summary.notes.size();
  const std::size_t warnings = summary.warnings.size();
  if (read != nullptr) read({&intake, count}, values);
  summary.notes.resize(notes);  // They come again when the values are written.
  summary.warnings.resize(warnings);

  const std::vector<bool>& dropped = intake.dropped_edges;
  std::uint64_t sum = 0;
  std::size_t row = 0;
  spool.replay(file.first(), file.size(), [&](std::span<const RelationSpool::Edge> edges) {
    for (const RelationSpool::Edge& edge : edges) {
      while (row < dropped.size() && dropped[row]) ++row;
      const double value = read != nullptr ? values[row] : edge.weight;
      sum += RandomKey(std::bit_cast<std::uint64_t>(value))
                 .derive(is_turned ? edge.to : edge.from)
                 .bits(is_turned ? edge.from : edge.to);
      ++row;
    }
  });
  return sum;
}

/// Whether all that `reverse` says of its edges is what `forward` says. It must be the reverse of
/// that, by RelationFile::is_reverse_of().
inline bool has_same_values(RelationFile& reverse, RelationFile& forward, RelationSpool& spool) {
  const auto agree = [&](bool is_present, ReadEdgeValues read) {
    return !is_present ||
           sum_of_values(reverse, spool, true, read) == sum_of_values(forward, spool, false, read);
  };
  const EdgeValues& own = reverse.intake().sources.edge_values;
  return agree(reverse.is_weighted(), nullptr) && agree(is_given(own.times), read_edge_times) &&
         agree(is_given(own.labels), read_label_codes) &&
         agree(EdgeSplits::are_given(own), read_split_codes);
}

}  // namespace sagebrush::detail
