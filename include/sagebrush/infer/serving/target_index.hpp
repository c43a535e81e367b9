#pragma once

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <shared_mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/infer/detail/top_k_pass.hpp"
#include "sagebrush/infer/serving/server.hpp"

namespace sagebrush::detail::serving {

/// Answers Predictor::top_k(). The first request for a type of target computes and keeps the
/// embeddings of all its nodes. Thread-safe.
class TargetIndex {
 public:
  explicit TargetIndex(std::shared_ptr<Server> server) : server_(std::move(server)) {
    if (const auto& network = server_->model().network) head_ = pair_weights_of(*network);
  }

  /// Gives the server this dataset, and forgets the last one's embeddings.
  void set_dataset(const Dataset& dataset) {
    const std::lock_guard one_at_a_time(update_mutex_);
    const std::unique_lock lock(requests_);
    kept_.clear();
    server_->set_dataset(dataset);
    relations_.clear();
    graph_ = std::make_unique<Graph>(dataset.graph());
    nodes_ = {0, static_cast<NodeId>(dataset.num_nodes())};
  }

  std::vector<ScoredTarget> top_k(NodeId source, std::size_t k, const std::string& name) {
    check_ranks_targets(server_->model().description.weights.schema, head_, k);
    std::unique_lock behind_updates(update_mutex_);
    const std::shared_lock lock(requests_);
    std::vector<float> own(server_->model().outputs());
    if (!relations_.contains(name)) relations_.emplace(name, relations_named(*graph_, name));
    const LinkRelations& relations = relations_.at(name);
    const KnownLinks known{*graph_, relations, relations.only(source)};
    const NodeRange targets =
        graph_->types() != nullptr ? relations.targets(known.relation) : nodes_;
    const Rows<const float> rows{embeddings_of(targets, own.size()), targets.size(), own.size()};
    behind_updates.unlock();

    server_->score({&source, 1}, own);
    head_.apply_relation(known.relation, std::span(own));
    BestTargets best(std::min(k, targets.size()));
    for (NodeId target = targets.first; target < targets.end; ++target) {
      const float score =
          std::transform_reduce(own.begin(), own.end(), rows[target - targets.first].begin(), 0.0F);
      if (best.would_take(score) && !known.has(source, target)) best.take({target, score});
    }
    const std::span<const ScoredTarget> sorted = best.sorted();
    return {sorted.begin(), sorted.end()};
  }

 private:
  struct Embeddings {
    Embeddings(Budget& budget, std::size_t size)
        : held(budget, "the targets' embeddings", size * sizeof(float)), values(size) {}

    Reservation held;
    std::vector<float> values;
  };

  const float* embeddings_of(NodeRange targets, std::size_t width) {
    std::unique_ptr<Embeddings>& kept = kept_[targets.first];
    if (kept) return kept->values.data();
    auto made = std::make_unique<Embeddings>(server_->budget(), targets.size() * width);
    std::vector<NodeId> nodes;
    for (std::size_t done = 0; done < targets.size(); done += nodes.size()) {
      nodes.resize(std::min<std::size_t>(1024, targets.size() - done));
      std::iota(nodes.begin(), nodes.end(), static_cast<NodeId>(targets.first + done));
      server_->score(nodes, std::span(made->values).subspan(done * width, nodes.size() * width));
    }
    kept = std::move(made);
    return kept->values.data();
  }

  std::shared_ptr<Server> server_;  // Its budget must outlive `kept_`.
  PairWeights head_;
  std::mutex update_mutex_;     // Guards the maps, and keeps requests from starving an update.
  std::shared_mutex requests_;  // Shared while a request reads what the maps hold.
  std::unique_ptr<Graph> graph_;
  NodeRange nodes_;
  std::map<std::string, LinkRelations> relations_;
  std::map<NodeId, std::unique_ptr<Embeddings>> kept_;  // By their first node.
};

}  // namespace sagebrush::detail::serving
