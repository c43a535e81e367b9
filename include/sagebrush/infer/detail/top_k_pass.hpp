#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/infer/detail/best_targets.hpp"
#include "sagebrush/infer/detail/target_scan.hpp"
#include "sagebrush/infer/top_k_options.hpp"
#include "sagebrush/nn/detail/pair_head.hpp"

namespace sagebrush::detail {

inline void check_ranks_targets(const std::optional<Schema>& schema, const PairWeights& head,
                                std::size_t k) {
  if (head.meaning.outputs != 0)
    fail("top_k: the model predicts the labels of edges, and not links; list the edges (--pairs)");
  if (k == 0) fail("top_k: 0 targets for each source; ask for at least 1");
  if (!schema || schema->task == Task::links) return;
  fail("top_k: the model's task is ", name_of(schema->task),
       ", so its outputs do not score links; train one with --task links");
}

/// The body of top_k(). Its arguments must outlive it, and both of its calls are collective.
class TopKPass {
 public:
  using Sink = FunctionRef<void(std::size_t, const Layout&, std::span<const float>)>;
  using OnSource = FunctionRef<void(NodeId, std::span<const ScoredTarget>)>;

  TopKPass(Budget& budget, const std::optional<Schema>& schema, PairWeights head,
           const Dataset& dataset, std::span<const NodeId> sources, const TopKOptions& options)
      : budget_(budget),
        head_(std::move(head)),
        dataset_(dataset),
        listed_(sources),
        options_(options),
        ranks_(options.infer.ranks) {
    together(ranks_, [&] {
      check_ranks_targets(schema, head_, options.k);
      choose_nodes();
    });
  }

  void run(std::size_t threads, FunctionRef<void(std::span<const NodeId>, Sink)> embed,
           OnSource on_source) {
    embed(vectors_->nodes(), [&](std::size_t index, const Layout&, std::span<const float> row) {
      vectors_->set(index, row);
    });
    const std::size_t k = std::clamp<std::size_t>(targets_.size(), 1, options_.k);
    const auto size = static_cast<std::size_t>(ranks_.size());
    const auto rank = static_cast<std::size_t>(ranks_.rank());
    Reservation held(budget_, "the graph, the labels and any features in memory");
    std::unique_ptr<TargetScan> scan;
    together(ranks_, [&] {
      held.resize(dataset_.resident_bytes());
      scan = std::make_unique<TargetScan>(
          budget_, threads, vectors_->width(),
          sizeof(BestTargets) + sizeof(NodeId) + ((size + 2) * k * sizeof(ScoredTarget)));
    });
    const std::size_t block =
        all_reduce(ranks_, scan->block(), [](auto a, auto b) { return std::min(a, b); });
    const std::size_t total = listed_.empty() ? sources_.size() : listed_.size();
    for (std::size_t first = 0; first < total; first += size * block) {
      const std::size_t count = std::min(size * block, total - first);
      std::vector<ScoredTarget> rows;
      together(ranks_, [&] {
        rows =
            best_of(*scan, first + (count * rank / size), first + (count * (rank + 1) / size), k);
      });
      rows = all_gather(ranks_, rows);
      together(ranks_, [&] {
        for (std::size_t i = 0; i < count; ++i) {
          std::span<const ScoredTarget> row = std::span(rows).subspan(i * k, k);
          while (!row.empty() && row.back().node == no_node) row = row.first(row.size() - 1);
          on_source(source(first + i), row);
        }
      });
    }
    together(ranks_, [&] { dataset_.check_unchanged(); });
  }

 private:
  void choose_nodes() {
    const Graph& graph = dataset_.graph();
    relations_ = std::make_unique<LinkRelations>(relations_named(graph, options_.relation));
    relation_ = relations_->only(listed_.empty() ? std::nullopt : std::optional(listed_.front()));
    sources_ = targets_ = {0, static_cast<NodeId>(dataset_.num_nodes())};
    if (graph.types() != nullptr) {
      sources_ = relations_->sources(relation_);
      targets_ = relations_->targets(relation_);
    }
    for (const NodeId node : listed_) {
      if (sources_.has(node)) continue;
      fail(dataset_.name(), ": node ", id_text(node), " is not a source; list nodes from ",
           sources_.first, " to ", sources_.end - 1);
    }
    const std::vector runs = {targets_, listed_.empty() ? sources_ : NodeRange()};
    vectors_ = std::make_unique<NodeVectors>(budget_, dataset_.num_nodes(), runs, listed_,
                                             options_.infer.storage.scratch);
  }

  NodeId source(std::size_t index) const {
    return listed_.empty() ? static_cast<NodeId>(sources_.first + index) : listed_[index];
  }

  /// `k` entries for each source, of which the last may be `no_node`.
  std::vector<ScoredTarget> best_of(TargetScan& scan, std::size_t first, std::size_t end,
                                    std::size_t k) const {
    std::vector<NodeId> sources;
    std::vector<BestTargets> best;
    sources.reserve(end - first);
    best.reserve(end - first);
    for (std::size_t i = first; i < end; ++i) {
      sources.push_back(source(i));
      best.emplace_back(k);
    }
    const KnownLinks known{dataset_.graph(), *relations_, relation_,
                           options_.infer.time.value_or(after_everything)};
    const auto read = [&](NodeId node, std::span<float> out) { vectors_->read(node, out); };
    const auto read_source = [&](NodeId node, std::span<float> out) {
      read(node, out);
      head_.apply_relation(relation_, out);
    };
    scan.run(sources, targets_, read_source, read, options_.keep_known ? nullptr : &known,
             [&](std::size_t i, NodeId target, std::span<float> scores) {
               best[i].offer(target, scores);
             });
    std::vector<ScoredTarget> rows(sources.size() * k, {no_node, 0});
    for (std::size_t i = 0; i < best.size(); ++i) std::ranges::copy(best[i].sorted(), &rows[i * k]);
    return rows;
  }

  Budget& budget_;
  PairWeights head_;
  const Dataset& dataset_;
  std::span<const NodeId> listed_;
  const TopKOptions& options_;
  const Ranks& ranks_;
  std::unique_ptr<LinkRelations> relations_;
  TypeId relation_ = 0;
  NodeRange sources_;
  NodeRange targets_;
  std::unique_ptr<NodeVectors> vectors_;
};

}  // namespace sagebrush::detail
