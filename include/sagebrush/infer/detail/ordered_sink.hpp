#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

#include "sagebrush/infer/detail/collect_rows.hpp"
#include "sagebrush/io/detail/row_sorter.hpp"

namespace sagebrush::detail {

/// Passes rows on to a sink. Inference makes them in the order of the nodes, so for a long list in
/// another order, it holds them back and sorts them. A file then needs no write for each row.
class OrderedSink {
 public:
  /// Rows that do not fit in memory wait beside `out`, in a file with no name.
  OrderedSink(Budget& budget, std::span<const NodeId> nodes, const std::filesystem::path& out,
              OutputSink sink)
      : count_(nodes.size()),
        scratch_(out.has_parent_path() ? out.parent_path() : "."),
        sink_(sink),
        held_(budget, "the outputs to sort") {
    if (nodes.size() <= 4096 || std::is_sorted(nodes.begin(), nodes.end())) return;
    const std::size_t free = budget.limit() - std::min(budget.limit(), budget.nominal_used());
    held_.resize(std::min(free / 16, MiB(256)));
  }

  void add(std::size_t index, const Layout& row, std::span<const float> values) {
    if (row_.channels == 0) {
      row_ = row;
      const RowSorter::Size size{count_, values.size_bytes(), held_.bytes()};
      if (size.is_feasible()) sorter_ = std::make_unique<RowSorter>(size, scratch_);
    }
    check_row_width(row_.row_size(), values);
    if (sorter_) {
      sorter_->add(index, std::as_bytes(values));
    } else {
      sink_(index, row, values);
    }
  }

  void finish() {
    if (!sorter_) return;
    sorter_->finish([&](std::size_t first, std::span<const std::byte> bytes) {
      const Rows<const float> rows{reinterpret_cast<const float*>(bytes.data()),
                                   bytes.size() / sizeof(float) / row_.row_size(), row_.row_size()};
      for (std::size_t i = 0; i < rows.count; ++i) sink_(first + i, row_, rows[i]);
    });
  }

 private:
  std::size_t count_;
  std::filesystem::path scratch_;
  OutputSink sink_;
  Reservation held_;
  Layout row_;
  std::unique_ptr<RowSorter> sorter_;
};

}  // namespace sagebrush::detail
