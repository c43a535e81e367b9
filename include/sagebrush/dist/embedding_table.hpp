#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/nn/optimizer_base.hpp"
#include "sagebrush/store/embedding_folder.hpp"
#include "sagebrush/store/embedding_gradients.hpp"
#include "sagebrush/store/embedding_shard.hpp"

namespace sagebrush {

/// Where an embedding's rows lie. It never changes a row's value.
struct EmbeddingStorage {
  /// The most that this rank's rows and their optimizer state may take from the budget. If they
  /// need more, they go in a file, behind a cache of this size. 0: half of what the budget has
  /// left.
  std::size_t memory = 0;
  std::filesystem::path scratch = detail::default_scratch_folder;  ///< For that file.
};

namespace detail {

/// A row's initial values, which depend on its id and on nothing about where it lies.
struct EmbeddingStart {
  RandomKey key{};
  bool random = false;

  void fill(NodeId id, std::span<float> record, std::size_t width) const {
    std::fill(record.begin(), record.end(), 0);
    if (!random) return;
    const RandomKey row = key.derive(id);
    const float bound = 1 / std::sqrt(static_cast<float>(width));
    for (std::size_t i = 0; i < width; ++i) record[i] = ((2 * row.uniform(i)) - 1) * bound;
  }
};

/// All of an Embedding that knows no tape or backend.
class EmbeddingTable {
 public:
  using Visit = FunctionRef<void(std::size_t, const float*)>;

  EmbeddingTable(Budget& budget, const EmbeddingHeader& header, const EmbeddingStart& start,
                 const EmbeddingStorage& storage)
      : budget_(budget),
        header_(checked(header)),
        gradient_(budget, header.width),
        shard_(budget, header.rows, header.record_size(),
               storage.memory != 0 ? storage.memory : (budget.limit() - budget.used()) / 2,
               storage.scratch, [this, start](NodeId row, float* record) {
                 start.fill(row, {record, header_.record_size()}, header_.width);
               }) {}

  static std::unique_ptr<EmbeddingTable> open(Budget& budget, const std::filesystem::path& folder,
                                              const EmbeddingStorage& storage) {
    const EmbeddingReader reader(folder);
    auto table =
        std::make_unique<EmbeddingTable>(budget, reader.header(), EmbeddingStart(), storage);
    table->in_pieces([&](std::span<const NodeId> ids, Rows<float> records) {
      reader.read(ids.front(), records);
      table->assign(ids, records.flat(), records.width);
    });
    return table;
  }

  const EmbeddingHeader& header() const { return header_; }
  const Budget& budget() const { return budget_; }
  bool is_in_memory() const { return shard_.is_in_memory(); }
  SparseGradient& gradient() { return gradient_; }

  void set_lr(float lr) {
    check_setting("Embedding", "the learning rate", lr);
    header_.rule.lr = lr;
  }

  void gather(std::span<const NodeId> ids, Visit visit) {
    check_ids(ids);
    shard_.read(ids, visit);
  }

  void assign(std::span<const NodeId> ids, std::span<const float> values, std::size_t count) {
    check_ids(ids);
    if (values.size() != ids.size() * count) {
      fail("Embedding::assign: ", values.size(), " values for ", ids.size(), " rows of ", count,
           "; give ", ids.size() * count);
    }
    shard_.change(
        ids, [&](std::size_t i, float* record) { std::copy_n(&values[i * count], count, record); });
  }

  /// False if it was skipped, because it `checks_overflow` and a gradient is not finite.
  bool step(bool checks_overflow) {
    const Rows<const float> sums = gradient_.sums();
    const bool finite = !checks_overflow || std::all_of(sums.data, sums.data + sums.size(),
                                                        [](float g) { return std::isfinite(g); });
    if (finite && sums.count != 0) {
      const SparseStep step(header_.rule, header_.width, ++header_.steps);
      shard_.change(gradient_.ids(),
                    [&](std::size_t i, float* record) { step.apply(record, sums[i].data()); });
    }
    gradient_.clear();
    return finite;
  }

  void save(const std::filesystem::path& folder) {
    EmbeddingWriter writer(folder, header_);
    in_pieces([&](std::span<const NodeId> ids, Rows<float> records) {
      gather(ids, [&](std::size_t i, const float* record) {
        std::copy_n(record, records.width, records[i].data());
      });
      writer.write(ids.front(), records);
    });
    writer.commit();
  }

 private:
  static const EmbeddingHeader& checked(const EmbeddingHeader& header) {
    constexpr std::size_t widest = std::size_t{1} << 24U;
    if (header.rows == 0 || header.rows > no_node) {
      fail("Embedding: ", header.rows, " rows; give from 1 to ", no_node);
    }
    if (header.width == 0 || header.width > widest) {
      fail("Embedding: a width of ", header.width, "; give from 1 to ", widest);
    }
    const SparseRule& rule = header.rule;
    check_setting("Embedding", "the learning rate", rule.lr);
    check_setting("Embedding", "beta1", rule.mean_decay, 1);
    check_setting("Embedding", rule.kind == SparseRule::Kind::adam ? "beta2" : "alpha",
                  rule.square_decay, 1);
    if (!std::isnormal(rule.epsilon) || rule.epsilon < 0) {
      fail("Embedding: epsilon is ", rule.epsilon, "; give a small positive number");
    }
    return header;
  }

  void check_ids(std::span<const NodeId> ids) const {
    for (const NodeId id : ids) {
      if (id < header_.rows) continue;
      fail("Embedding: there is no row ", id_text(id), " among its ", header_.rows,
           " rows; ids count from 0");
    }
  }

  /// Goes through the whole table, with room for a piece's records.
  void in_pieces(FunctionRef<void(std::span<const NodeId>, Rows<float>)> visit) {
    // A piece is held here, and once more as it passes to or from the files.
    const std::size_t each = (2 * header_.record_size() * sizeof(float)) + sizeof(NodeId);
    const std::size_t room = std::min(MiB(8), (budget_.limit() - budget_.used()) / 2);
    const std::size_t most = std::clamp<std::size_t>(room / each, 1, header_.rows);
    const Reservation held(budget_, "an embedding's rows in transit", most * each);
    std::vector<NodeId> ids;
    std::vector<float> records(most * header_.record_size());
    for (std::size_t first = 0; first < header_.rows; first += most) {
      ids.resize(std::min(most, header_.rows - first));
      std::iota(ids.begin(), ids.end(), static_cast<NodeId>(first));
      visit(ids, {records.data(), ids.size(), header_.record_size()});
    }
  }

  Budget& budget_;
  EmbeddingHeader header_;
  SparseGradient gradient_;
  EmbeddingShard shard_;
};

}  // namespace detail
}  // namespace sagebrush
