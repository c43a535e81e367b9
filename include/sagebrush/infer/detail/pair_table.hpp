#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "sagebrush/infer/detail/prediction_table.hpp"
#include "sagebrush/infer/scored_target.hpp"
#include "sagebrush/store/detail/row_table.hpp"

namespace sagebrush::detail {

/// Writes a CSV table whose lines each name two nodes, by the user's own ids.
class PairTable {
 public:
  /// The ids go to a file in `scratch` if they would take over an eighth of the free budget.
  PairTable(Budget& budget, const Dataset& dataset, const std::filesystem::path& path,
            const std::filesystem::path& scratch, std::string header)
      : held_(budget, "the outputs to write", 2 * buffer_bytes),
        file_(path),
        lines_(std::move(header)) {
    const IdList list = IdList::of_nodes(dataset);
    if (!list.is_stored()) return;
    std::size_t width = 0;
    list.for_each([&](std::string_view id) { width = std::max(width, csv_field(id).size() + 1); });
    const std::size_t room = (budget.limit() - budget.used()) / 8;
    ids_ = std::make_unique<RowTable>(
        budget, "the nodes' ids", RowTableSize{dataset.num_nodes(), width, room, room}, scratch);
    std::size_t node = 0;
    list.for_each([&](std::string_view id) {
      std::string field = csv_field(id);
      field.resize(width, '\n');
      ids_->write_run(node++, std::as_bytes(std::span(field)));
    });
  }

  /// Adds lines of `id,rank,target,score`.
  void add(NodeId source, std::span<const ScoredTarget> targets) {
    const std::string id = field_of(source);
    for (std::size_t i = 0; i < targets.size(); ++i) {
      lines_ += id + ',' + std::to_string(i + 1) + ',' + field_of(targets[i].node) +
                number_field(targets[i].score) + '\n';
      if (lines_.size() >= buffer_bytes) flush();
    }
  }

  /// Adds a line of both ids and `fields`, each of which starts with a comma.
  void add(NodeId source, NodeId target, const std::string& fields) {
    lines_ += field_of(source) + ',' + field_of(target) + fields + '\n';
    if (lines_.size() >= buffer_bytes) flush();
  }

  void commit() {
    flush();
    file_.commit({});
  }

 private:
  static constexpr std::size_t buffer_bytes = KiB(32);

  std::string field_of(NodeId node) const {
    if (!ids_) return std::to_string(node);
    std::string field;
    ids_->read<char>({&node, 1}, [&](std::size_t, const char* padded) {
      field.assign(padded, ids_->row_bytes());
    });
    return field.erase(field.find_last_not_of('\n') + 1);
  }

  void flush() {
    file_.write(written_, std::as_bytes(std::span(lines_)));
    written_ += lines_.size();
    lines_.clear();
  }

  Reservation held_;
  AtomicFile file_;
  std::unique_ptr<RowTable> ids_;  // Each is padded with line breaks. Null if ids are numbers.
  std::string lines_;
  std::size_t written_ = 0;
};

}  // namespace sagebrush::detail
