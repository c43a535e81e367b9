#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/data/detail/typed_split.hpp"
#include "sagebrush/infer/serving/served_rows.hpp"

namespace sagebrush::detail::serving {

/// One request's rows and edges, by node type and by relation.
class TypedRequest {
 public:
  explicit TypedRequest(Budget& budget) : budget_(budget), held_(budget, "the requests' samples") {}

  /// `served` says how to read each of the source's types. The result lasts until release().
  TypedBatch& fetch(const TypedRows& source, std::span<const ServedRows> served,
                    const Sample& sample) {
    const GraphTypes& types = source.types();
    const std::span<const NodeId> nodes = sample.nodes();
    std::size_t edges = 0;
    for (const Block& block : sample.blocks()) edges += block.num_edges();
    const std::size_t bytes =
        TypedSplit::bytes_for(source, sample.blocks().size(), nodes.size(), edges) +
        (nodes.size() * RowLease::bytes_per_row);
    if (bytes > held_.bytes()) held_.resize(bytes);

    addresses_.resize(nodes.size());
    for (std::size_t type = 0; type < served.size(); ++type) {
      if (rows_.size() == type) rows_.emplace_back(budget_);
      const auto is_own = [&](NodeId node) { return quick_type_of(types, node) == type; };
      ids_.clear();
      for (const NodeId node : nodes) {
        if (is_own(node)) ids_.push_back(node - types.first(type));
      }
      const std::byte* const* next = rows_[type].fetch(served[type], ids_, {}).addresses;
      for (std::size_t i = 0; i < nodes.size(); ++i) {
        if (is_own(nodes[i])) addresses_[i] = *next++;
      }
    }
    return split_.split(source, sample, addresses_);
  }

  void release() noexcept {
    for (RequestRows& rows : rows_) rows.release();
  }

 private:
  Budget& budget_;
  Reservation held_;
  std::deque<RequestRows> rows_;  // For each type.
  std::vector<NodeId> ids_;
  std::vector<const std::byte*> addresses_;
  TypedSplit split_;
};

}  // namespace sagebrush::detail::serving
