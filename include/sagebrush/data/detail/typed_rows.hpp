#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/typed_batch.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/store/any_source.hpp"
#include "sagebrush/store/feature_source.hpp"

namespace sagebrush::detail {

/// The FeatureSource of a dataset whose node types each have their own. It lends each node the row
/// of its type's source, so the rows differ in shape and dtype.
///
/// A memory plan counts in rows of one size. So it reports rows of about the mean size, and
/// planned_rows() says how many of those a batch amounts to.
class TypedRows {
 public:
  /// `graph` has types, and `sources` has one for each, with NoFeatures where it has none.
  TypedRows(Graph graph, std::vector<AnySource> sources)
      : state_(std::make_shared<State>(std::move(graph), std::move(sources))) {}

  const Graph& graph() const { return state_->graph; }
  const GraphTypes& types() const { return *graph().types(); }
  std::span<const AnySource> sources() const { return state_->sources; }

  std::size_t size() const { return types().num_nodes(); }
  static DType dtype() { return DType::uint8; }
  std::span<const std::size_t> row_shape() const { return state_->nominal_row; }
  bool is_blank() const { return std::ranges::all_of(sources(), &AnySource::is_blank); }
  Forecast* forecast() const { return state_->has_forecast ? state_.get() : nullptr; }

  SourceMemory memory() const {
    SourceMemory total;
    for (const AnySource& source : sources()) {
      total.resident += source.memory().resident;
      total.mapped += source.memory().mapped;
      if (source.memory().staging_per_row != 0) total.staging_per_row = row_shape().front();
    }
    return total;
  }

  /// The rows of the reported size that hold these nodes' rows. It is no less than their number.
  std::size_t planned_rows(std::span<const NodeId> nodes) const {
    const std::vector<std::size_t> counts = count_by_type(types(), nodes);
    std::size_t bytes = 0;
    for (std::size_t type = 0; type < counts.size(); ++type)
      bytes += counts[type] * stored_bytes(sources()[type]);
    return std::max(nodes.size(), ceil_div(bytes, row_shape().front()));
  }

  /// The most that planned_rows() can be for so many nodes.
  std::size_t most_planned_rows(std::size_t nodes) const {
    return std::max(nodes, ceil_div(saturating_mul(nodes, state_->widest), row_shape().front()));
  }

  /// The most relations that lead to one node type, or else 1.
  std::size_t most_relations_in() const { return state_->most_relations_in; }

  void check_unchanged() const {
    for (const AnySource& source : sources()) source.check_unchanged();
  }
  void drop_pages() const {
    for (const AnySource& source : sources()) source.drop_pages();
  }

  void lend(std::span<const NodeId> ids, RowLease& lease) const {
    const std::span<const std::byte*> addresses = lease.start(ids.size());
    const Lists lists = state_->by_type(ids);
    // These are new for each batch, so their staging buffers add up to this batch's rows at most.
    const auto leases = std::make_shared<std::vector<RowLease>>(lists.size());
    lease.keep(leases);
    std::vector<const std::byte* const*> next(lists.size());
    for (std::size_t type = 0; type < lists.size(); ++type) {
      if (lists[type].empty()) continue;
      sources()[type].lend(lists[type], (*leases)[type]);
      next[type] = (*leases)[type].addresses().data();
    }
    for (std::size_t i = 0; i < ids.size(); ++i)
      addresses[i] = *next[quick_type_of(types(), ids[i])]++;
  }

  [[noreturn]] static void read(std::span<const NodeId>, std::span<std::byte* const>) {
    fail("the dataset's node types each have their own rows; read those with source(type)");
  }

 private:
  using Lists = std::vector<std::vector<NodeId>>;

  static std::size_t stored_bytes(const AnySource& source) {
    return source.is_blank() ? 0 : source.row_bytes();
  }

  /// It passes each announced batch on to the cache of every type that the batch has nodes of.
  /// A cache whose window is too small for a batch goes without it, and holds up no other.
  struct State final : Forecast {
    State(Graph typed, std::vector<AnySource> rows)
        : graph(std::move(typed)),
          sources(std::move(rows)),
          is_announced(sources.size()),
          has_gaps(sources.size()) {
      std::size_t total = 0;
      for (const AnySource& source : sources) {
        total += source.size() * stored_bytes(source);
        widest = std::max(widest, stored_bytes(source));
        has_forecast = has_forecast || source.forecast() != nullptr;
      }
      // A planned row has lists and indices too, which would outweigh a far smaller one.
      constexpr std::size_t least = 256;
      nominal_row = {std::max(ceil_div(total, graph.num_nodes()), std::min(widest, least))};
      for (const std::vector<TypeId>& list : relations_into(*graph.types()))
        most_relations_in = std::max(most_relations_in, list.size());
    }

    /// The ids of each type, counted from its first.
    Lists by_type(std::span<const NodeId> ids) const {
      const GraphTypes& types = *graph.types();
      Lists lists(sources.size());
      for (const NodeId id : ids) {
        if (id >= types.num_nodes()) no_such_row("the features", id, types.num_nodes());
        const TypeId type = quick_type_of(types, id);
        lists[type].push_back(id - types.first(type));
      }
      return lists;
    }

    bool has_room() override {
      const std::lock_guard lock(mutex);
      bool is_wanted = false;
      for (std::size_t type = 0; type < sources.size(); ++type) {
        Forecast* const own = sources[type].forecast();
        if (own == nullptr || own->is_too_small()) continue;
        if (!is_announced[type] && !own->has_room()) return false;
        is_wanted = true;
      }
      return is_wanted;
    }

    /// A batch that some caches had no room for comes again, and then goes to those alone.
    bool announce(std::span<const NodeId> ids) override {
      const std::lock_guard lock(mutex);
      const Lists lists = by_type(ids);
      for (std::size_t type = 0; type < sources.size(); ++type) {
        Forecast* const own = sources[type].forecast();
        if (own == nullptr || lists[type].empty() || is_announced[type]) continue;
        if (!own->announce(lists[type])) {
          if (!own->is_too_small()) return false;
          has_gaps[type] = true;
        }
        is_announced[type] = true;
      }
      is_announced.assign(sources.size(), false);
      return true;
    }

    bool is_next(std::span<const NodeId> ids) override {
      const std::lock_guard lock(mutex);
      const Lists lists = by_type(ids);
      bool is_known = false;
      for (std::size_t type = 0; type < sources.size(); ++type) {
        Forecast* const own = sources[type].forecast();
        if (own == nullptr || lists[type].empty()) continue;
        if (own->is_next(lists[type])) {
          is_known = true;
        } else if (!has_gaps[type]) {
          return false;
        }
      }
      return is_known;
    }

    void clear() override {
      const std::lock_guard lock(mutex);
      is_announced.assign(sources.size(), false);
      has_gaps.assign(sources.size(), false);
      for (const AnySource& source : sources) {
        if (source.forecast() != nullptr) source.forecast()->clear();
      }
    }

    Graph graph;
    std::vector<AnySource> sources;
    std::array<std::size_t, 1> nominal_row{};
    std::size_t widest = 1;
    std::size_t most_relations_in = 1;
    bool has_forecast = false;
    std::mutex mutex;
    std::vector<bool> is_announced;
    std::vector<bool> has_gaps;  // Whether a type's cache has gone without some batch.
  };

  std::shared_ptr<State> state_;
};

[[noreturn]] inline void refuse_typed_transform(std::string_view who) {
  fail(who, ": a transform or a standardisation is for rows of one shape, so it cannot take node ",
       "types; leave it out, since fit() scales each type's features itself");
}

/// What a memory plan counts these nodes of a source as.
inline std::size_t planned_rows(const AnySource& source, std::span<const NodeId> nodes) {
  return source.typed() != nullptr ? source.typed()->planned_rows(nodes) : nodes.size();
}

}  // namespace sagebrush::detail
