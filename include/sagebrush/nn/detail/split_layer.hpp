#pragma once

// A built-in layer in three steps, for inference over a whole graph: what it does to each row, how
// it combines the rows along the edges, and what it does to the result.

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/stored_rows.hpp"
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/nn/self_loops.hpp"
#include "sagebrush/nn/tensor.hpp"

namespace sagebrush::detail {

/// The parameters of a layer that computes `W_self x_v + W_neighbors reduce(x_u) + b`, where the
/// reduction is a sum or a mean.
template <class Ctx>
struct SageWeights {
  Parameter<Ctx> self;
  Parameter<Ctx> neighbors;
  std::optional<Parameter<Ctx>> bias;
  Reduce reduce;
};

/// How an edge u -> v gets its score for each head, before the softmax.
struct EdgeScores {
  std::size_t heads = 0;  ///< 0: the layer has no attention.
  float slope = 0;        ///< Of the leaky ReLU.
  /// GATv2's weight for each channel of `leaky_relu(message_u + own_v)`. It is empty for GAT, whose
  /// messages end with a channel for each head: the score is `leaky_relu(that + own_v)`.
  std::vector<float> weights{};
};

/// How a node's in-edges combine their sources' rows.
struct EdgeRule {
  Reduce reduce = Reduce::sum;
  bool has_loops = false;   ///< As with_self_loops() adds them.
  float weight_factor = 1;  ///< For the graph's own weights.
  Degrees degrees{};        ///< If any, the weights are gcn_normalized()'s.
  EdgeScores scores{};
  bool has_side_rows = false;      ///< Whether the layer takes each node's own row in SideRows,
  bool has_edge_features = false;  ///< and the totals of its in-edges.

  /// A layer with loops or side rows has each node's result as its input. Any other gets the node's
  /// own row, and the result as its only neighbour's.
  bool lists_own_rows() const { return !has_loops && !has_side_rows; }
  bool gives_own_rows() const { return !has_loops; }
};

/// What a layer may ask for beside the combined rows. Each has a row for each destination, with the
/// model's input scaling.
struct SideRows {
  StoredRows own{};
  StoredRows edge_features{};  ///< Those of the node's in-edges, reduced as its neighbours are.
  StoredRows edge_weights{};   ///< The same for a feature that is 1 on every edge.
};

template <class Ctx>
struct SplitLayer {
  struct Projected {
    Tensor<Ctx> messages;              ///< What the edges carry.
    std::optional<Tensor<Ctx>> own{};  ///< What each destination needs of itself.
  };
  using Apply = std::function<Tensor<Ctx>(const Tensor<Ctx>&, const Block&, const SideRows&)>;

  EdgeRule edges;
  /// Applies the weights to every row. Null, like `finish`, if the weights must go last.
  std::function<Projected(const Tensor<Ctx>&)> project;
  /// The rest of the layer, after the projected rows were combined.
  Apply finish;
  /// The whole layer, after the rows were combined as they were. Null if the weights must go first.
  Apply weigh_and_finish{};
};

}  // namespace sagebrush::detail
