#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/dist/detail/embedding_rules.hpp"
#include "sagebrush/dist/detail/routing.hpp"
#include "sagebrush/dist/detail/shared_settings.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/store/detail/embedding_folder.hpp"
#include "sagebrush/store/detail/embedding_gradients.hpp"
#include "sagebrush/store/detail/row_table.hpp"

namespace sagebrush {

/// Where an embedding's rows lie. Ranks may differ in their memory and their scratch folder.
struct EmbeddingStorage {
  /// The most that this rank's rows and their optimizer state may take from the budget. If they
  /// need more, they go in a file, behind a cache of this size. 0: half of what the budget has
  /// left.
  std::size_t memory = 0;
  std::filesystem::path scratch = detail::default_scratch_folder;  ///< For that file.
  Ranks ranks{};  ///< Those that share the rows. By default, this process alone.
  std::optional<Ownership> ownership{};  ///< By default, hashed.
};

namespace detail {

/// All of an Embedding that knows no tape or backend. Whatever can fail on one rank alone runs in
/// together().
class EmbeddingTable {
 public:
  using Ids = std::span<const NodeId>;

  EmbeddingTable(Budget& budget, const EmbeddingHeader& header, const EmbeddingStart& start,
                 const EmbeddingStorage& storage)
      : budget_(budget),
        ranks_(storage.ranks.split(0, storage.ranks.rank())),
        header_(header),
        ownership_(checked_ownership(start, storage)),
        gradient_(budget, header.rows, header.width),
        routes_(budget, in_transit),
        transit_(budget, in_transit) {
    together([&] {
      const std::size_t memory = storage.memory != 0 ? storage.memory : room() / 2;
      const RowTableSize size{ownership_.count(ranks_.rank()), header.record_size() * sizeof(float),
                              memory, memory};
      if (size.bytes() > memory) {
        fail<BudgetError>("Embedding: ", format_bytes(memory), " cannot cache one row of ",
                          size.rows, "; give it at least ", size.bytes(),
                          " bytes, and far more for speed");
      }
      shard_ = std::make_unique<RowTable>(
          budget, "an embedding's rows", size, storage.scratch,
          [this, start, rank = ranks_.rank()](NodeId index, std::byte* record) {
            start.fill(ownership_.id(rank, index),
                       {reinterpret_cast<float*>(record), header_.width});
          });
    });
  }

  static std::unique_ptr<EmbeddingTable> open(Budget& budget, const std::filesystem::path& folder,
                                              const EmbeddingStorage& storage) {
    std::optional<EmbeddingReader> reader;
    EmbeddingHeader header;
    detail::together(storage.ranks, [&] {
      if (storage.ranks.rank() == 0) header = reader.emplace(folder).header();
    });
    broadcast(storage.ranks, std::span(&header, 1));
    auto table = std::make_unique<EmbeddingTable>(budget, header, EmbeddingStart(), storage);
    table->in_pieces([&](Ids ids, Rows<float> records) {
      table->together([&] {
        if (reader) reader->read(ids.front(), records);
      });
      table->assign(ids, records.flat(), records.width);
    });
    return table;
  }

  const EmbeddingHeader& header() const { return header_; }
  const Budget& budget() const { return budget_; }
  bool is_in_memory() const { return shard_->is_in_memory(); }
  SparseGradient& gradient() { return gradient_; }

  void set_lr(float lr) {
    check_setting("Embedding", "the learning rate", lr);
    header_.rule.lr = lr;
  }

  void together(FunctionRef<void()> step) const {
    if (alone()) {
      step();
    } else {
      detail::together(ranks_, step);
    }
  }

  /// Calls `visit(i, numbers)` with the first `count` numbers of each record `ids[i]`.
  void gather(Ids ids, std::size_t count, FunctionRef<void(std::size_t, const float*)> visit) {
    if (alone()) {
      check_ids(ids);
      shard_->read<float>(ids, visit);
      return;
    }
    const Trip trip = plan_trip(ids, count);
    together([&] {
      shard_->read<float>(trip.delivery.indices, [&](std::size_t k, const float* record) {
        std::copy_n(record, count, trip.owned[k].data());
      });
    });
    move_rows(ranks_, trip.delivery, std::as_bytes(trip.owned.flat()), trip.route,
              std::as_writable_bytes(trip.routed.flat()), count * sizeof(float));
    for (std::size_t k = 0; k < ids.size(); ++k)
      visit(trip.route.origins[k], trip.routed[k].data());
  }

  /// Overwrites the first `count` numbers of each record.
  void assign(Ids ids, std::span<const float> values, std::size_t count) {
    together([&] {
      if (values.size() == ids.size() * count) return;
      fail("Embedding::assign: ", values.size(), " values for ", ids.size(), " rows of ", count,
           "; give ", ids.size() * count);
    });
    send_to_owners(ids, {values.data(), ids.size(), count},
                   [&](Ids indices, Rows<const float> rows) {
                     shard_->change<float>(indices, [&](std::size_t k, float* record) {
                       std::copy_n(rows[k].data(), count, record);
                     });
                   });
  }

  /// False if it was skipped, because it `checks_overflow` and a gradient is not finite. The
  /// gradients are gone even if it throws.
  bool step(bool checks_overflow) {
    try {
      const bool taken = try_step(checks_overflow);
      gradient_.clear();
      return taken;
    } catch (...) {
      gradient_.clear();
      throw;
    }
  }

  void save(const std::filesystem::path& folder) {
    std::optional<EmbeddingWriter> writer;
    together([&] {
      if (ranks_.rank() == 0) writer.emplace(folder, header_);
    });
    in_pieces([&](Ids ids, Rows<float> records) {
      gather(ids, records.width, [&](std::size_t i, const float* record) {
        std::copy_n(record, records.width, records[i].data());
      });
      together([&] {
        if (writer) writer->write(ids.front(), records);
      });
    });
    together([&] {
      if (writer) writer->commit();
    });
  }

 private:
  static constexpr const char* in_transit = "an embedding's rows in transit";

  /// This rank's ids on their way to their owners, and all ranks' that it owns, with a row's room
  /// for each.
  struct Trip {
    Route route;
    Grouped delivery;
    Rows<float> routed{};
    Rows<float> owned{};
  };

  bool alone() const { return ranks_.size() == 1; }
  std::size_t room() const { return budget_.limit() - budget_.used(); }

  Ownership checked_ownership(const EmbeddingStart& start, const EmbeddingStorage& storage) const {
    together([&] {
      check_embedding_size("Embedding", header_.rows, header_.width);
      check_sparse_rule("Embedding", header_.rule);
    });
    Ownership ownership =
        storage.ownership.value_or(Ownership::hashed(header_.rows, ranks_.size()));
    SharedSettings settings;
    settings.add("number of rows", header_.rows);
    settings.add("width", header_.width);
    add_sparse_rule(settings, "", header_.rule);
    settings.add("initial values", start.random ? "random" : "zeros");
    settings.add_hash("seed, or its context's", std::array{start.key.bits(0)});
    settings.add_hash("ownership", std::array{ownership.fingerprint()});
    settings.check(ranks_, "Embedding");
    if (ownership.size() != header_.rows || ownership.ranks() != ranks_.size()) {
      fail("Embedding: the ownership has ", ownership.size(), " rows on ", ownership.ranks(),
           " ranks; give one of ", header_.rows, " rows on ", ranks_.size());
    }
    return ownership;
  }

  void check_ids(Ids ids) const {
    for (const NodeId id : ids) {
      if (id < header_.rows) continue;
      fail("Embedding: there is no row ", id_text(id), " among its ", header_.rows,
           " rows; ids count from 0");
    }
  }

  Trip plan_trip(Ids ids, std::size_t count) {
    together([&] { check_ids(ids); });
    Trip trip{Route(ownership_, ids), {}};
    trip.delivery = deliver(ranks_, trip.route);
    together([&] {
      const std::size_t owned = trip.delivery.indices.size();
      routes_.resize(((ids.size() + owned) * sizeof(NodeId)) +
                     (2 * ids.size() * sizeof(std::size_t)));
      transit_.reset();
      trip.routed = {allocate<float>(transit_, ids.size() * count).data(), ids.size(), count};
      trip.owned = {allocate<float>(transit_, owned * count).data(), owned, count};
    });
    return trip;
  }

  /// Calls `receive` with the rows that this rank owns, by sender, and their places in its shard.
  void send_to_owners(Ids ids, Rows<const float> rows,
                      FunctionRef<void(Ids, Rows<const float>)> receive) {
    if (alone()) {
      check_ids(ids);
      receive(ids, rows);
      return;
    }
    const Trip trip = plan_trip(ids, rows.width);
    for (std::size_t k = 0; k < ids.size(); ++k)
      std::copy_n(rows[trip.route.origins[k]].data(), rows.width, trip.routed[k].data());
    move_rows(ranks_, trip.route, std::as_bytes(trip.routed.flat()), trip.delivery,
              std::as_writable_bytes(trip.owned.flat()), rows.width * sizeof(float));
    together([&] { receive(trip.delivery.indices, trip.owned); });
  }

  bool on_any_rank(bool holds) const {
    return alone() ? holds : all_reduce(ranks_, holds ? 1 : 0) != 0;
  }

  /// What the constructor could not compare: set_lr() is each rank's own call.
  void check_same_step(bool checks_overflow) const {
    SharedSettings settings;
    settings.add("learning rate", header_.rule.lr);
    settings.add("loss scaling", checks_overflow);
    settings.check(ranks_, "Embedding::step");
  }

  bool try_step(bool checks_overflow) {
    if (!alone()) check_same_step(checks_overflow);
    const std::span<const float> own = gradient_.sums().flat();
    const auto finite = [](float g) { return std::isfinite(g); };
    if (checks_overflow && on_any_rank(!std::all_of(own.begin(), own.end(), finite))) return false;
    if (!on_any_rank(!own.empty())) return true;
    if (!alone()) {
      // From here on, the gradient is that of this rank's shard.
      send_to_owners(gradient_.ids(), gradient_.sums(), [&](Ids indices, Rows<const float> rows) {
        gradient_.clear();
        gradient_.add(indices, rows.data);
      });
    }
    const SparseStep step(header_.rule, header_.width, ++header_.steps);
    together([&, sums = gradient_.sums()] {
      shard_->change<float>(gradient_.ids(), [&](std::size_t k, float* record) {
        step.apply(record, sums[k].data());
      });
    });
    return true;
  }

  /// Gives rank 0 the whole table's ids, a piece at a time, with room for their records. The other
  /// ranks get as many empty pieces.
  void in_pieces(FunctionRef<void(Ids, Rows<float>)> visit) {
    release_transit();
    const std::size_t size = header_.record_size();
    // A piece is held here, and again on its way to or from the files. A trip doubles that.
    const std::size_t each = (2 * size * sizeof(float)) + sizeof(NodeId);
    const std::size_t most = all_reduce(
        ranks_, std::clamp<std::size_t>(std::min(MiB(4), room() / 4) / each, 1, header_.rows),
        [](std::size_t a, std::size_t b) { return std::min(a, b); });
    const std::size_t own = ranks_.rank() == 0 ? most : 0;
    Reservation held(budget_, in_transit);
    together([&] { held.resize(own * each); });
    std::vector<NodeId> ids;
    std::vector<float> records(own * size);
    for (std::size_t first = 0; first < header_.rows; first += most) {
      ids.resize(std::min(own, header_.rows - first));
      std::iota(ids.begin(), ids.end(), static_cast<NodeId>(first));
      visit(ids, {records.data(), ids.size(), size});
    }
    release_transit();
  }

  void release_transit() {
    routes_.resize(0);
    transit_.release();
  }

  Budget& budget_;
  Ranks ranks_;  // A channel of its own.
  EmbeddingHeader header_;
  Ownership ownership_;
  SparseGradient gradient_;
  Reservation routes_;
  Arena transit_;
  // A row is a record of its values and then its optimizer state, so that one read brings both.
  std::unique_ptr<RowTable> shard_;
};

}  // namespace detail
}  // namespace sagebrush
