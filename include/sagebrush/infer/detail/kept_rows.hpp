#pragma once

// The rows that one pass over the graph keeps for the next, in memory or in a scratch file.

#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/node_set.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/graph/detail/page_array.hpp"
#include "sagebrush/infer/detail/file_appender.hpp"
#include "sagebrush/infer/detail/reach.hpp"
#include "sagebrush/io/detail/row_batcher.hpp"
#include "sagebrush/io/detail/row_sorter.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/store/any_source.hpp"

namespace sagebrush::detail {

/// Numbers the nodes within some hops from 0, in their order. By default a node's number is its id.
class Numbering {
 public:
  Numbering() = default;
  Numbering(Budget& budget, const Reach& reach, std::size_t hops) {
    if (reach.count(hops) == reach.bound()) return;
    const auto state = std::make_shared<State>(budget, reach.bound());
    reach.for_each(hops, [&](NodeId node) { state->nodes.insert(node); });
    state->nodes.count_ranks();
    state_ = state;
  }

  NodeId operator()(NodeId node) const { return state_ ? state_->nodes.rank(node) : node; }
  void renumber(std::span<NodeId> nodes) const {
    if (!state_) return;
    for (NodeId& node : nodes) node = state_->nodes.rank(node);
  }

 private:
  struct State {
    State(Budget& budget, std::size_t bound)
        : held(budget, "the lists of nodes", NodeSet::bytes_for(bound)), nodes(bound) {}

    Reservation held;
    NodeSet nodes;
  };

  std::shared_ptr<const State> state_;
};

/// A source, and which of its rows belongs to each node.
struct NodeRows {
  AnySource rows;
  Numbering row_of{};
};

/// A table's memory, which is not cleared. A large one comes from its budget's IdleMemory if it
/// can, and goes back there.
class TablePages {
 public:
  TablePages(Budget& budget, std::size_t bytes)
      : budget_(budget),
        pages_(idle_or_null(budget, bytes)),
        held_(budget, "a layer's rows", bytes) {
    if (!pages_) pages_ = std::make_shared<Pages>(bytes);
    pages_->prefer_huge_pages();
    bytes_ = pages_->span();
  }
  TablePages(const TablePages&) = delete;
  TablePages& operator=(const TablePages&) = delete;
  ~TablePages() {
    if (bytes_.size() < least_kept) return;
    try {
      held_.resize(0);
      IdleMemory::put(budget_, std::move(pages_), bytes_.size());
    } catch (...) {  // NOLINT(bugprone-empty-catch): the pages are freed instead
    }
  }

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  using Pages = PageArray<std::byte>;

  static constexpr std::size_t least_kept = MiB(16);

  static std::shared_ptr<Pages> idle_or_null(Budget& budget, std::size_t bytes) {
    if (bytes < least_kept) return nullptr;
    auto pages = std::static_pointer_cast<Pages>(IdleMemory::take(budget, bytes));
    if (pages) pages->resize(bytes);
    return pages;
  }

  Budget& budget_;
  std::shared_ptr<Pages> pages_;
  Reservation held_;
  std::span<std::byte> bytes_;
};

/// A FeatureSource that holds the rows of the nodes within some hops. Only those may be asked for.
class RowsInMemory {
 public:
  RowsInMemory(Budget& budget, const Reach& reach, std::size_t hops, RowFormat format,
               std::span<const float> scales = {})
      : state_(std::make_shared<const State>(budget, reach, hops, std::move(format), scales)) {}

  std::size_t size() const { return state_->format.rows; }
  DType dtype() const { return state_->format.dtype; }
  std::span<const std::size_t> row_shape() const { return state_->format.row_shape; }
  std::span<const float> scales() const { return state_->scales; }
  /// It has charged its budget itself.
  static SourceMemory memory() { return {}; }

  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    const std::span<const std::byte*> addresses = lease.start(ids.size());
    for (std::size_t i = 0; i < ids.size(); ++i) addresses[i] = row(ids[i]);
  }

  std::span<std::byte> bytes() const { return state_->pages.bytes(); }

  std::byte* row(NodeId node) const { return &bytes()[state_->row_of(node) * state_->row_bytes]; }

 private:
  struct State {
    State(Budget& budget, const Reach& reach, std::size_t hops, RowFormat rows,
          std::span<const float> factors)
        : format(std::move(rows)),
          row_bytes(format.row_bytes()),
          scales(factors.begin(), factors.end()),
          row_of(budget, reach, hops),
          pages(budget, reach.count(hops) * row_bytes) {}

    RowFormat format;
    std::size_t row_bytes;
    std::vector<float> scales;
    Numbering row_of;
    TablePages pages;
  };

  std::shared_ptr<const State> state_;
};

enum class RowsPlace : std::uint8_t {
  memory,
  packed_file,  ///< One row after another, for a pass that streams.
  sparse_file,  ///< Each row at its node's place, for a pass that gathers by id.
};

/// Collects a row for each node within some hops. It is fastest in the order of the nodes.
class KeptRows {
 public:
  struct Setup {
    RowsPlace place;
    RowFormat format;  ///< With a row for each node of the graph.
    std::size_t buffer_bytes;
    std::size_t sorting_bytes;  ///< Not 0 if every row of a packed file will come, in any order.
    bool come_in_order;         ///< Whether every row will come, in the order of the nodes.
    const std::filesystem::path& scratch;
  };

  KeptRows(Budget& budget, const Reach& reach, std::size_t hops, Setup setup)
      : format_(std::move(setup.format)), held_(budget, "the buffers of a layer's rows") {
    if (setup.place == RowsPlace::memory) {
      memory_.emplace(budget, reach, hops, format_);
      return;
    }
    if (setup.place == RowsPlace::packed_file) {
      row_of_ = Numbering(budget, reach, hops);
      format_.rows = reach.count(hops);
    }
    held_.resize(setup.buffer_bytes + setup.sorting_bytes);
    if (setup.sorting_bytes != 0) {
      sorter_ = std::make_unique<RowSorter>(
          RowSorter::Size{format_.rows, row_bytes(), setup.sorting_bytes}, setup.scratch);
    }
    file_ = std::make_unique<File>(scratch_file(setup.scratch));
    if (setup.place == RowsPlace::packed_file && setup.come_in_order &&
        setup.buffer_bytes >= FileAppender::least_memory)
      appender_ = std::make_unique<FileAppender>(*file_, setup.buffer_bytes);
    batcher_ =
        std::make_unique<RowBatcher>(appender_ ? 0 : setup.buffer_bytes,
                                     [this](std::size_t first, std::span<const std::byte> rows) {
                                       file_->write(first * format_.row_bytes(), rows);
                                     });
  }

  std::size_t row_bytes() const { return format_.row_bytes(); }

  /// Whether several threads may call write() at once.
  bool is_in_memory() const { return memory_.has_value(); }

  /// The rows, if they are in memory.
  std::span<std::byte> memory() const {
    return memory_ ? memory_->bytes() : std::span<std::byte>();
  }

  void write(NodeId node, std::span<const std::byte> row) {
    if (memory_) {
      std::memcpy(memory_->row(node), row.data(), row.size());
    } else if (appender_) {
      appender_->append(row);
    } else if (sorter_) {
      sorter_->add(row_of_(node), row);
    } else {
      batcher_->add(row_of_(node), row);
    }
  }

  /// Copies rows that have been written. Not for a table that is sorted, or whose rows come in
  /// order.
  SAGEBRUSH_OUT_OF_LINE void read(std::span<const NodeId> nodes, std::span<std::byte> to) {
    const std::size_t bytes = row_bytes();
    if (memory_) {
      for (std::size_t i = 0; i < nodes.size(); ++i)
        std::memcpy(&to[i * bytes], memory_->row(nodes[i]), bytes);
      return;
    }
    batcher_->flush();
    for (std::size_t first = 0, end = 0; first < nodes.size(); first = end) {
      const std::size_t start = row_of_(nodes[first]);
      while (end < nodes.size() && row_of_(nodes[end]) == start + end - first) ++end;
      file_->read(start * bytes, to.subspan(first * bytes, (end - first) * bytes));
    }
  }

  SAGEBRUSH_OUT_OF_LINE NodeRows finish() {
    if (memory_) return {*memory_};
    batcher_->flush();
    if (appender_) std::exchange(appender_, nullptr)->finish();
    if (sorter_) {
      std::exchange(sorter_, nullptr)->finish([&](std::size_t first, auto rows) {
        file_->write(first * row_bytes(), rows);
      });
    }
    if (::ftruncate(file_->descriptor(), static_cast<off_t>(format_.bytes())) != 0)
      fail_io(file_->path(), "extend it");
    return {StoreAccess::open(std::move(*file_), format_), row_of_};
  }

 private:
  RowFormat format_;
  Reservation held_;
  std::optional<RowsInMemory> memory_;
  Numbering row_of_;
  std::unique_ptr<File> file_;
  std::unique_ptr<RowBatcher> batcher_;
  std::unique_ptr<RowSorter> sorter_;
  std::unique_ptr<FileAppender> appender_;
};

}  // namespace sagebrush::detail
