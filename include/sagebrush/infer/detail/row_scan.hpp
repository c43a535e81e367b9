#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/data/detail/prefetcher.hpp"
#include "sagebrush/infer/detail/copied_rows.hpp"
#include "sagebrush/infer/detail/kept_rows.hpp"
#include "sagebrush/store/file_reader.hpp"

namespace sagebrush::detail {

/// Goes through some rows of a source, a window at a time. Rows that are in memory, or in a map
/// that is charged to a budget, are lent where they lie. Others are read by another thread, one
/// window ahead.
class RowScan {
 public:
  using Visit = FunctionRef<void(std::span<const std::byte* const> rows)>;

  /// What each row of a window costs.
  static std::size_t bytes_per_row(const AnySource& source) {
    return 2 * ((RowLease::staging_bytes(16, is_read(source) ? source.row_bytes() : 0) / 16) +
                RowLease::bytes_per_row);
  }

  RowScan(Budget& budget, AnySource source, std::size_t window)
      : source_(std::move(source)),
        window_(window),
        held_(budget, "the rows being read", window * bytes_per_row(source_)) {}

  /// Visits `count` rows, whose ids come from `next`, which another thread may call.
  SAGEBRUSH_OUT_OF_LINE void run(std::size_t count, FunctionRef<NodeId()> next, Visit visit) {
    const bool reads = is_read(source_);
    const std::size_t windows = ceil_div(count, window_);
    Prefetcher reader(0, windows, slots_.size(), reads && windows > 1 ? 1 : 0, [&](std::size_t i) {
      Slot& slot = slots_.at(i % slots_.size());
      slot.ids.resize(std::min(window_, count - (i * window_)));
      for (NodeId& id : slot.ids) id = next();
      if (reads) {
        // The ids are distinct, so this spares the sorting that lend() would do.
        read_into(source_, slot.ids, slot.lease, slot.to);
      } else {
        source_.lend(slot.ids, slot.lease);
      }
    });
    for (std::size_t i = 0; i < windows; ++i) {
      reader.advance_to(i);
      visit(slots_.at(i % slots_.size()).lease.addresses());
    }
  }

 private:
  struct Slot {
    std::vector<NodeId> ids;
    std::vector<std::byte*> to;
    RowLease lease;
  };

  static bool is_read(const AnySource& source) {
    return source.memory().staging_per_row != 0 || source.memory().mapped != 0;
  }

  AnySource source_;
  std::size_t window_;
  Reservation held_;
  std::array<Slot, 2> slots_;
};

/// Copies the rows of the nodes within `hops` from a reader into memory, `window` at a time.
/// `poll` takes the share that is done before each window, and may throw.
SAGEBRUSH_OUT_OF_LINE NodeRows load_rows(Budget& budget, const NodeRows& from, const Reach& reach,
                                         std::size_t hops, std::size_t window,
                                         FunctionRef<void(double)> poll) {
  const std::span<const std::size_t> shape = from.rows.row_shape();
  const RowsInMemory rows(budget, reach, hops,
                          {from.rows.dtype(), reach.bound(), Extents(shape.begin(), shape.end())},
                          from.rows.scales());
  const Reservation held(budget, "the rows being read", window * RowLease::bytes_per_row);
  std::vector<NodeId> ids;
  std::vector<std::byte*> to;
  const auto all = static_cast<double>(reach.count(hops));
  std::size_t done = 0;
  const auto read = [&] {
    poll(static_cast<double>(std::exchange(done, done + ids.size())) / all);
    from.rows.read(ids, to);
    ids.clear();
    to.clear();
  };
  ids.reserve(window);
  to.reserve(window);
  reach.for_each(hops, [&](NodeId node) {
    ids.push_back(from.row_of(node));
    to.push_back(rows.row(node));
    if (ids.size() == window) read();
  });
  read();
  return {rows};
}

}  // namespace sagebrush::detail
