#pragma once

// Runs of fit() with a Network that has an embedding.

#include <sagebrush/model/network.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/store/no_features.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <span>
#include <vector>

#include "support/check.hpp"
#include "support/toy_dataset.hpp"

namespace test {

inline constexpr const char* embedding_name = "sagebrush.embedding.weight";

/// For a ToyDataset: an embedding of width 5 beside its features.
inline sb::StackOptions embedded_stack() {
  return {.shape = {6}, .hidden = 8, .classes = 3, .embedding = 5, .nodes = ToyDataset::nodes};
}

/// A random graph with no features, for which an embedding and its moments take 15 MiB.
struct LargeEmbedding {
  static constexpr std::size_t nodes = 30000;

  static sb::Dataset dataset() {
    Random random(8);
    const std::vector<sb::NodeId> sources = random.ids(4 * nodes, nodes);
    const std::vector<sb::NodeId> destinations = random.ids(4 * nodes, nodes);
    const std::vector<sb::NodeId> classes = random.ids(nodes, 3);
    return sb::Dataset::from(sb::Graph::from_edges(sources, destinations, {.num_nodes = nodes}),
                             sb::NoFeatures(nodes),
                             {.labels = std::vector<sb::Label>(classes.begin(), classes.end())});
  }

  static sb::StackOptions stack() {
    return {.hidden = 4, .classes = 3, .features = false, .embedding = 32, .nodes = nodes};
  }

  /// Each step reads a third of the rows.
  static sb::FitOptions options() {
    return {.fanouts = {3, 3},
            .batch_size = 1500,
            .steps = 2,
            .optimizer = sb::AdamOptions{.lr = 0.05F, .epsilon = 1e-5F},
            .evaluate = false};
  }
};

inline std::vector<float> floats_of(const sb::StreamedArray& array) {
  std::vector<float> values(array.bytes() / sizeof(float));
  array.read(0, std::as_writable_bytes(std::span(values)));
  return values;
}

/// The embedding's rows, and then the other weights.
inline std::vector<float> all_values(const sb::Weights& weights) {
  std::vector<float> values = floats_of(weights.streamed.at(embedding_name));
  for (const auto& entry : weights)
    values.insert(values.end(), entry.second.values.begin(), entry.second.values.end());
  return values;
}

/// A new model, and what fit() leaves in it.
template <class Ctx = sb::Context<sb::Cpu>>
struct EmbeddedRun {
  explicit EmbeddedRun(const sb::StackOptions& stack = embedded_stack(),
                       const sb::ContextOptions& machine = {.seed = 5, .threads = 1})
      : ctx(machine), model(ctx, sb::ModelSpec::stack(stack)) {}

  std::vector<float> values() const { return all_values(sb::weights_of(model)); }
  std::vector<float> rows() const {
    return floats_of(sb::weights_of(model).streamed.at(embedding_name));
  }

  /// Returns values().
  template <class Task>
  std::vector<float> fit(const Task& task, const sb::FitOptions& options) {
    result = sb::fit(model, task, options);
    return values();
  }

  /// The most that the rows, or their cache, have taken from the budget.
  std::size_t row_bytes() {
    for (const sb::Pool& pool : ctx.budget().pools()) {
      if (pool.name == "the embedding's rows") return pool.peak;
    }
    return 0;
  }

  Ctx ctx;
  sb::Network<Ctx> model;
  sb::FitResult result;
};

}  // namespace test
