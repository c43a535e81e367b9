#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/detail/node_set.hpp"
#include "sagebrush/data/detail/typed_rows.hpp"
#include "sagebrush/store/any_source.hpp"

namespace sagebrush::detail {

/// The tables of rows behind a source: one for each node type, or else the source itself.
inline std::span<const AnySource> tables_of(const AnySource& source) {
  return source.typed() != nullptr ? source.typed()->sources() : std::span(&source, 1);
}

/// How a NeighborSweep divides its bytes.
struct SweepSizes {
  /// One of the tables that it reads in turn.
  struct Table {
    NodeId first;      ///< The node whose row is the table's first.
    std::size_t rows;  ///< 0 for a node type without features.
    std::size_t stored_row;
    std::size_t float_row;
    std::size_t chunk_rows;  ///< Read at a time.
  };

  SweepSizes(std::size_t bytes, AnySource features) : source(std::move(features)) {
    constexpr std::size_t lists_per_row = 48;  // Its id, its address, and the reader's request.
    std::size_t largest_chunk = 0;
    beside_pool = (bytes / 1024) + KiB(16);
    for (const AnySource& own : tables_of(source)) {
      const NodeId first =
          source.typed() != nullptr ? source.typed()->types().first(tables.size()) : 0;
      const std::size_t chunk_rows = std::max<std::size_t>(
          std::min<std::size_t>(bytes / 64, MiB(16)) / (own.row_bytes() + lists_per_row), 1);
      const bool is_skipped = source.typed() != nullptr && own.is_blank();
      const Table& table =
          tables.emplace_back(Table{first, is_skipped ? 0 : own.size(), own.row_bytes(),
                                    own.row_size() * sizeof(float), chunk_rows});
      zeros = std::max(zeros, round_up(table.float_row, Arena::alignment));
      if (is_skipped) continue;
      largest_chunk = std::max(largest_chunk, chunk_rows * table.stored_row);
      beside_pool += (2 * NodeSet::bytes_for(table.rows)) + (4 * table.float_row) +
                     (2 * chunk_rows * lists_per_row) +
                     (ceil_div(table.rows, chunk_rows) * sizeof(std::size_t));
    }
    beside_pool += 2 * largest_chunk;
    pool = bytes - std::min(bytes, beside_pool);
    pool -= pool % (pool > MiB(2) ? MiB(2) : KiB(64));  // As an arena charges.
  }

  /// The most that one of a plan's rows can take as floats. With node types, those are no fewer
  /// than the nodes, and no smaller than the nodes' stored rows together, which gives two bounds.
  static std::size_t planned_row(const AnySource& source) {
    std::size_t narrowest = sizeof(double);
    std::size_t growth = 0;
    for (const AnySource& own : tables_of(source)) {
      if (source.typed() != nullptr && own.is_blank()) continue;
      const std::size_t floats = own.row_size() * sizeof(float);
      narrowest = std::min(narrowest, size_of(own.dtype()));
      growth = std::max(growth, floats - std::min(floats, own.row_bytes()));
    }
    return std::min(source.row_bytes() + growth,
                    ceil_div(source.row_bytes() * sizeof(float), narrowest));
  }

  /// The size past which a sweep gains little: it could keep every row of the source and of one
  /// sample as floats, with as many sums, and with its lists.
  static std::size_t ample_bytes(const AnySource& source, std::size_t input_rows) {
    return (2 * (source.size() + input_rows) * planned_row(source)) + MiB(4);
  }

  /// What the pool takes whatever it holds: a row of zeros, and padding before each table's rows.
  std::size_t least_pool() const { return zeros + ((tables.size() + 1) * Arena::alignment); }

  /// Whether any one sample with so many input rows fits.
  bool holds(std::size_t input_rows) const {
    return (input_rows * planned_row(source)) + least_pool() <= pool;
  }

  AnySource source;
  std::vector<Table> tables;
  std::size_t zeros = 0;  ///< The bytes of the widest row of floats.
  std::size_t beside_pool = 0;
  std::size_t pool = 0;  ///< For sums, kept rows and terms.
};

}  // namespace sagebrush::detail
