#pragma once

// Low-latency prediction. docs/serving.md is the manual.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/schema.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/infer/new_node.hpp"
#include "sagebrush/infer/serving/server.hpp"
#include "sagebrush/infer/serving/target_index.hpp"
#include "sagebrush/train/saved_model.hpp"

namespace sagebrush {

struct PredictorOptions {
  /// The most in-edges that a node keeps, for each layer; the first is next to the scored node.
  /// Empty: every neighbour, which gives the outputs of infer().
  std::vector<int> fanouts{};
  std::uint64_t seed = 0;  ///< Decides which neighbours the fanouts keep.
  std::size_t memory = 0;  ///< The budget in bytes, for all threads together. 0: default_memory().
};

/// Scores a few nodes at a time with a saved model, on the CPU.
///
///     const Predictor predictor(SavedModel::open("model.safetensors"), dataset);
///     const std::vector<float> logits = predictor.predict(7);
///
/// It matches columns by name and applies the model's scaling, as infer() does. Every call is
/// thread-safe, and runs on the caller's thread. Copies share the weights and the dataset.
class Predictor {
 public:
  /// Throws unless the model can read the dataset. Neither argument needs to outlive the call.
  Predictor(const SavedModel& model, const Dataset& dataset, const PredictorOptions& options = {})
      : Predictor(model, dataset, options, {}) {}

  /// The same for a model of your own, which `make(Context<Cpu>&)` returns and `model` has the
  /// weights of. It is a Model with depth(), outputs() and named_parameters().
  ///
  /// The predictor keeps `make`, and calls it again, from any thread, for each request that runs
  /// beside others. Every call must make the same model. All of them read one copy of the weights.
  template <std::invocable<Context<Cpu>&> Make>
  Predictor(const SavedModel& model, Make make, const Dataset& dataset,
            const PredictorOptions& options = {})
      : Predictor(model, dataset, options, detail::serving::own_model_from(std::move(make))) {}

  /// The number of outputs for each node: logits, targets in their own units, or for a model of
  /// links the node's vector.
  std::size_t outputs() const { return server_->model().outputs(); }

  /// What the model was trained on, if its file says. The outputs follow its `class_names`.
  const std::optional<Schema>& schema() const {
    return server_->model().description.weights.schema;
  }

  /// Writes outputs() values for each of `nodes`, in that order. It allocates nothing once it has
  /// answered requests as large. If it throws, the contents of `out` are unspecified.
  void predict(std::span<const NodeId> nodes, std::span<float> out) const {
    server_->score(nodes, out);
  }

  /// The same for one node, as if the graph had it. No other request sees that node.
  void predict_new(const NewNode& node, std::span<float> out) const { server_->score(node, out); }

  /// These three allocate their result.
  std::vector<float> predict(std::span<const NodeId> nodes) const {
    std::vector<float> out(nodes.size() * outputs());
    predict(nodes, out);
    return out;
  }
  std::vector<float> predict(NodeId node) const { return predict(std::span(&node, 1)); }
  std::vector<float> predict_new(const NewNode& node) const {
    std::vector<float> out(outputs());
    predict_new(node, out);
    return out;
  }

  /// For a model of links: the `k` best targets that `source` has no link to, best first. The first
  /// call computes every target's embedding, and keeps them in the budget. `relation` is as in
  /// TopKOptions.
  std::vector<ScoredTarget> top_k(NodeId source, std::size_t k,
                                  const std::string& relation = {}) const {
    return targets_->top_k(source, k, relation);
  }

  /// Turns to another dataset, such as one with a later commit of a live store, while other threads
  /// predict. Running requests end on the old one. If it throws, the old one stays.
  void set_dataset(const Dataset& dataset) { targets_->set_dataset(dataset); }

  /// Sentences for the user, about data that goes unused or that could not be matched by name.
  std::vector<std::string> warnings() const { return server_->warnings(); }

  const Budget& budget() const { return server_->budget(); }

 private:
  Predictor(const SavedModel& model, const Dataset& dataset, const PredictorOptions& options,
            detail::serving::MakeOwnModel make)
      : server_(std::make_shared<detail::serving::Server>(model, std::move(make), options.memory,
                                                          options.fanouts, options.seed)),
        targets_(std::make_shared<detail::serving::TargetIndex>(server_)) {
    targets_->set_dataset(dataset);
  }

  std::shared_ptr<detail::serving::Server> server_;
  std::shared_ptr<detail::serving::TargetIndex> targets_;
};

}  // namespace sagebrush
