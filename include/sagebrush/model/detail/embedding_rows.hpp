#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/dist/detail/embedding_rules.hpp"
#include "sagebrush/dist/detail/routing.hpp"
#include "sagebrush/dist/detail/row_log.hpp"
#include "sagebrush/dist/detail/row_service.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/store/detail/embedding_gradients.hpp"
#include "sagebrush/store/detail/row_table.hpp"
#include "sagebrush/store/detail/snapshots.hpp"
#include "sagebrush/store/embedding_optimizers.hpp"

namespace sagebrush::detail {

/// The rows of a model's embedding from the start of fit() on, with their optimizer's state, their
/// gradients and the best epoch's values.
///
/// Every rank has all rows if they fit its memory. Otherwise each owns some, and a RowService
/// answers the others, so a lookup is never collective. Gradients are summed in the order of the
/// ranks and then of the lookups, so the bits do not depend on where the rows lie.
///
/// Rows change only between two points at which all ranks meet. One rank can therefore read the
/// whole table for a checkpoint while the others go on to their next step.
class EmbeddingRows {
 public:
  /// The table's arrays of `[rows, width]` floats. A rule keeps as many moments as it needs.
  enum Array : std::uint8_t { values, square, mean, best };

  using Ids = std::span<const NodeId>;
  using Visit = FunctionRef<void(std::size_t i, const float* row)>;
  /// Adds the gradient of the lookup's row `i` to `sum`.
  using AddGradient = FunctionRef<void(std::size_t i, float* sum)>;

  struct Setup {
    std::size_t rows;
    std::size_t width;
    SparseRule rule;
    EmbeddingStart start;
    std::size_t memory;  ///< For the rows or their cache. 0: a share of `free`.
    std::size_t free;    ///< What the budget has left for all of training.
    std::filesystem::path scratch;
  };

  /// Collective, and throws on every rank or on none.
  EmbeddingRows(Budget& budget, const Ranks& ranks, const Setup& setup)
      : ranks_(ranks.split(0, ranks.rank())),
        width_(setup.width),
        rule_(setup.rule),
        is_sharded_(ranks.size() > 1 && on_any_rank(!size_for(setup, setup.rows).is_in_memory())),
        ownership_(Ownership::hashed(setup.rows, is_sharded_ ? ranks.size() : 1)),
        self_(is_sharded_ ? ranks.rank() : 0),
        piece_rows_(rows_in(std::clamp(budget.limit() / 512, KiB(16), MiB(1)))),
        buffers_(budget, "the embedding's buffers"),
        snapshots_(setup.scratch) {
    together(ranks_, [&] { allocate(budget, setup); });
    if (!is_sharded_) return;
    service_ = std::make_unique<RowService>(
        budget, ranks_, row_bytes(), piece_rows_,
        [this](std::size_t array, Ids indices, std::byte* out) { read_own(array, indices, out); });
  }
  EmbeddingRows(const EmbeddingRows&) = delete;
  EmbeddingRows& operator=(const EmbeddingRows&) = delete;
  ~EmbeddingRows() {
    // After an error, the other ranks may no longer answer.
    if (is_sharded_ && std::uncaught_exceptions() > exceptions_) snapshots_.abandon();
  }

  const Ranks& ranks() const { return ranks_; }
  bool is_sharded() const { return is_sharded_; }
  const SparseRule& rule() const { return rule_; }
  std::size_t moments() const { return rule_.states(); }

  /// Collective.
  bool on_any_rank(bool holds) const { return all_reduce(ranks_, holds ? 1 : 0) != 0; }

  /// Shows `visit` the values of each row `ids[i]`, in any order.
  void look_up(Ids ids, Visit visit) const {
    if (is_sharded_) {
      read(values, ids, visit);
    } else {
      records_->read<float>(ids, visit);
    }
  }

  void add_gradients(Ids ids, AddGradient add) {
    if (!log_) {
      add_to_own(ids, add);
      return;
    }
    for (std::size_t i = 0; i < ids.size(); ++i)
      add(i, reinterpret_cast<float*>(log_->add(ids[i]).data()));
  }

  /// Collective. Takes step `number`, which counts from 1, on each row that has a gradient on any
  /// rank. With no number it only forgets the gradients.
  void step(std::optional<std::uint64_t> number, float lr_factor) {
    snapshots_.detach();
    if (log_) collect_gradients();
    SparseRule rule = rule_;
    rule.lr *= lr_factor;
    const SparseStep update(rule, width_, number.value_or(1));
    take_touched([&](Ids indices) {
      records_->change<float>(indices, [&](std::size_t, float* record) {
        if (number) update.apply(record, gradient_in(record));
        std::fill_n(gradient_in(record), width_, 0);
      });
    });
    if (is_sharded_) barrier(ranks_);
  }

  /// Collective. Overwrites one array with another.
  void copy(Array from, Array to) {
    snapshots_.detach();
    barrier(ranks_);
    rewrite(to, [&](Ids indices, std::byte* out) { read_own(from, indices, out); });
    barrier(ranks_);
  }

  /// Overwrites this rank's rows of an array with those of `saved`, which has all rows. The ranks
  /// must meet before the next lookup.
  void load(Array to, const StreamedArray& saved) {
    std::vector<std::byte> rows;
    rewrite(to, [&](Ids indices, std::byte* out) {
      const std::size_t first = ownership_.id(self_, indices.front());
      rows.resize((ownership_.id(self_, indices.back()) + 1 - first) * row_bytes());
      saved.read(first * row_bytes(), rows);
      for (const NodeId index : indices) {
        const std::size_t at = (ownership_.id(self_, index) - first) * row_bytes();
        out = std::copy_n(&rows[at], row_bytes(), out);
      }
    });
  }

  /// All ranks' rows of an array, as they are now.
  StreamedArray snapshot(Array array) {
    return snapshots_.take({"the model's embedding",
                            DType::float32,
                            {ownership_.size(), width_},
                            [this, array](std::size_t offset, std::span<std::byte> out) {
                              read_bytes(array, offset, out);
                            }});
  }

  /// Copies the snapshots that are still held, as the destructor does, but throws if it cannot.
  void detach_snapshots() { snapshots_.detach(); }

  /// Collective. Gives back the memory that only training needs.
  void end_training() {
    snapshots_.detach();
    barrier(ranks_);
    best_.reset();
    log_.reset();
  }

 private:
  static constexpr std::size_t most_touched = 1024;

  std::size_t row_bytes() const { return width_ * sizeof(float); }
  std::size_t rows_in(std::size_t bytes) const {
    return std::max<std::size_t>(bytes / row_bytes(), 1);
  }

  /// A record is a row's values, its moments and its gradient, so that one read brings them all.
  std::size_t record_bytes() const { return (2 + moments()) * row_bytes(); }
  float* gradient_in(float* record) const { return record + ((1 + moments()) * width_); }

  RowTableSize size_for(const Setup& setup, std::size_t rows) const {
    if (setup.memory != 0) return {rows, record_bytes(), setup.memory, setup.memory};
    return {rows, record_bytes(), setup.free / 2, setup.free / 4};
  }

  void allocate(Budget& budget, const Setup& setup) {
    const std::size_t rows = ownership_.count(self_);
    const RowTableSize size = size_for(setup, rows);
    // The best rows are only ever copied whole, so a file serves them well.
    const RowTableSize best_size{rows, row_bytes(), std::min(size.memory, setup.free) / 8};
    const auto on_disk = [](const RowTableSize& table) {
      return table.is_in_memory() ? 0 : table.rows * table.row_bytes;
    };
    if (const std::size_t bytes = on_disk(size) + on_disk(best_size); bytes != 0)
      check_scratch(setup.scratch, bytes, "the embedding");
    records_ = std::make_unique<RowTable>(
        budget, "the embedding's rows", size, setup.scratch,
        [this, start = setup.start](NodeId index, std::byte* record) {
          start.fill(ownership_.id(self_, index), {reinterpret_cast<float*>(record), width_});
        });
    best_ =
        std::make_unique<RowTable>(budget, "the embedding's best rows", best_size, setup.scratch);
    const std::size_t words = ceil_div(rows, 64);
    buffers_.resize((words * sizeof(std::uint64_t)) + (most_touched * sizeof(NodeId)) +
                    (piece_rows_ * (record_bytes() + (2 * row_bytes()) + 32)));
    touched_.resize(words);
    indices_.reserve(most_touched);
    if (ranks_.size() == 1) return;
    log_ =
        std::make_unique<RowLog>(budget, "the embedding's gradients in transit", row_bytes(),
                                 std::clamp(budget.limit() / 64, KiB(48), MiB(192)), setup.scratch);
  }

  /// Copies this rank's rows `indices` of an array to `out`. Thread-safe.
  void read_own(std::size_t array, Ids indices, std::byte* out) const {
    if (indices.empty()) return;
    const RowTable& table = array == best ? *best_ : *records_;
    const std::size_t offset = array == best ? 0 : array * row_bytes();
    const auto take = [&](std::size_t i, const std::byte* record) {
      std::copy_n(record + offset, row_bytes(), out + (i * row_bytes()));
    };
    const auto is_gap = [](NodeId a, NodeId b) { return b != a + 1; };
    if (table.is_in_memory() ||
        std::adjacent_find(indices.begin(), indices.end(), is_gap) != indices.end()) {
      table.read<std::byte>(indices, take);
      return;
    }
    std::vector<std::byte> run(indices.size() * table.row_bytes());
    table.read_run(indices.front(), run);
    for (std::size_t i = 0; i < indices.size(); ++i) take(i, &run[i * table.row_bytes()]);
  }

  /// Shows `visit` each row `ids[i]` of an array, whichever rank owns it.
  void read(Array array, Ids ids, Visit visit) const {
    std::vector<float> rows(std::min(piece_rows_, ids.size()) * width_);
    auto* const bytes = reinterpret_cast<std::byte*>(rows.data());
    for (std::size_t first = 0; first < ids.size(); first += piece_rows_) {
      const Route route(ownership_, ids.subspan(first, std::min(piece_rows_, ids.size() - first)));
      if (service_) {
        service_->fetch(route, bytes, array);
      } else {
        read_own(array, route.indices, bytes);
      }
      for (std::size_t k = 0; k < route.origins.size(); ++k)
        visit(first + route.origins[k], &rows[k * width_]);
    }
  }

  void read_bytes(Array array, std::size_t offset, std::span<std::byte> out) const {
    const std::size_t first = offset / row_bytes();
    const std::size_t end = offset + out.size();
    std::vector<NodeId> ids(ceil_div(end, row_bytes()) - first);
    std::iota(ids.begin(), ids.end(), static_cast<NodeId>(first));
    read(array, ids, [&](std::size_t i, const float* row) {
      const std::size_t start = ids[i] * row_bytes();
      const std::size_t from = std::max(start, offset);
      std::copy_n(reinterpret_cast<const std::byte*>(row) + (from - start),
                  std::min(start + row_bytes(), end) - from, out.data() + (from - offset));
    });
  }

  /// Overwrites this rank's rows of an array, a run at a time, with those that `fill` gives.
  void rewrite(Array array, FunctionRef<void(Ids indices, std::byte* out)> fill) {
    const std::size_t rows = ownership_.count(self_);
    const std::size_t most = ceil_div(piece_rows_, static_cast<std::size_t>(ownership_.ranks()));
    std::vector<NodeId> indices;
    std::vector<std::byte> fresh;
    std::vector<std::byte> records;
    for (std::size_t first = 0; first < rows; first += most) {
      indices.resize(std::min(most, rows - first));
      std::iota(indices.begin(), indices.end(), static_cast<NodeId>(first));
      fresh.resize(indices.size() * row_bytes());
      fill(indices, fresh.data());
      if (array == best) {
        best_->write_run(first, fresh);
        continue;
      }
      records.resize(indices.size() * record_bytes());
      records_->read_run(first, records);
      for (std::size_t i = 0; i < indices.size(); ++i) {
        std::copy_n(&fresh[i * row_bytes()], row_bytes(),
                    &records[(i * record_bytes()) + (array * row_bytes())]);
      }
      records_->write_run(first, records);
    }
  }

  void add_to_own(Ids indices, AddGradient add) {
    records_->change<float>(indices, [&](std::size_t i, float* record) {
      touched_[indices[i] / 64] |= std::uint64_t{1} << (indices[i] % 64);
      add(i, gradient_in(record));
    });
  }

  /// Collective. Adds all ranks' logged gradients to the rows that this rank has.
  void collect_gradients() {
    log_->replay(ranks_, is_sharded_ ? &ownership_ : nullptr, [&](Ids ids, const std::byte* bytes) {
      for (std::size_t first = 0; first < ids.size(); first += most_touched) {
        indices_.clear();
        for (const NodeId id : ids.subspan(first, std::min(most_touched, ids.size() - first)))
          indices_.push_back(is_sharded_ ? ownership_.place(id).index : id);
        const float* const rows = reinterpret_cast<const float*>(bytes) + (first * width_);
        add_to_own(indices_, [&](std::size_t i, float* sum) {
          add_row(sum, rows + (i * width_), width_, 1);
        });
      }
    });
  }

  /// Gives `visit` the rows that have a gradient, in the order of the file, and unmarks them.
  void take_touched(FunctionRef<void(Ids)> visit) {
    indices_.clear();
    for (std::size_t word = 0; word < touched_.size(); ++word) {
      for (std::uint64_t& bits = touched_[word]; bits != 0; bits &= bits - 1) {
        indices_.push_back(static_cast<NodeId>(word * 64) +
                           static_cast<NodeId>(std::countr_zero(bits)));
        if (indices_.size() < most_touched) continue;
        visit(indices_);
        indices_.clear();
      }
    }
    visit(indices_);
  }

  Ranks ranks_;  // A channel of its own.
  std::size_t width_;
  SparseRule rule_;
  bool is_sharded_;
  Ownership ownership_;  // Of one rank, unless the rows are sharded.
  int self_;             // This rank, in `ownership_`.
  std::size_t piece_rows_;
  Reservation buffers_;
  std::unique_ptr<RowTable> records_;
  std::unique_ptr<RowTable> best_;
  std::vector<std::uint64_t> touched_;  // A bit for each record that has a gradient.
  std::vector<NodeId> indices_;
  std::unique_ptr<RowLog> log_;  // With several ranks.
  int exceptions_ = std::uncaught_exceptions();
  std::unique_ptr<RowService> service_;  // It answers until the other ranks have left.
  Snapshots snapshots_;
};

}  // namespace sagebrush::detail
