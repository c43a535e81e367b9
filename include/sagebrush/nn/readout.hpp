#pragma once

// From the rows of nodes to one row for each graph. `block` is a GraphSampler's last, and `x` may
// be the output of any layer.

#include <cstddef>
#include <optional>

#include "sagebrush/core/readout.hpp"
#include "sagebrush/nn/attention.hpp"
#include "sagebrush/nn/detail/partial_readout.hpp"
#include "sagebrush/nn/linear.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/pooling.hpp"

namespace sagebrush {
namespace detail {

/// An earlier layer's rows go on past the block's sources, with their neighbours.
inline Block over_rows(const Block& block, std::size_t rows) {
  if (rows <= block.num_sources()) return block;
  return {rows, block.edges(), {.graphs = block.details().graphs}};
}

}  // namespace detail

/// PyG's `global_add_pool`, `global_mean_pool` or `global_max_pool`. A graph with no node gets 0.
template <class Ctx>
Tensor<Ctx> readout(const Tensor<Ctx>& x, const Block& block, Reduce reduce = Reduce::mean) {
  Readout kind = reduce == Reduce::sum ? Readout::sum : Readout::mean;
  if (reduce == Reduce::max) kind = Readout::max;
  return detail::of_whole_graphs(kind, aggregate(x, detail::over_rows(block, x.rows()), reduce),
                                 block);
}

/// The mean of each graph's rows, weighted by the softmax of `scores` over the graph. `scores` has
/// one number for each node.
template <class Ctx>
Tensor<Ctx> readout(const Tensor<Ctx>& x, const Block& block, const Tensor<Ctx>& scores) {
  if (scores.layout() != Layout{x.rows(), 1}) {
    detail::fail("readout: the scores are ", detail::layout_text(scores.layout()), " for ",
                 x.rows(), " nodes; give one number for each node");
  }
  const Block edges = detail::over_rows(block, x.rows());
  const Tensor<Ctx> weights = edge_softmax(at_sources(scores, edges), edges);
  return detail::of_whole_graphs(Readout::attention, attend(x, edges, weights), block,
                                 std::optional(scores));
}

/// A readout whose scores are a linear function of the rows. It equals PyG's
/// `AttentionalAggregation(gate_nn=Linear(in, 1, bias=False))`.
template <class Ctx>
class AttentionReadout {
 public:
  AttentionReadout(Ctx& ctx, std::size_t in) : gate_(ctx, {.in = in, .out = 1, .bias = false}) {}

  Tensor<Ctx> operator()(const Tensor<Ctx>& x, const Block& block) const {
    return readout(x, block, gate_(global_pool(x)));
  }

  const Linear<Ctx>& gate() const { return gate_; }

  NamedParameters<Ctx> named_parameters() const {
    NamedParameters<Ctx> all;
    append_parameters(all, "gate_nn.", gate_.named_parameters());
    return all;
  }

 private:
  Linear<Ctx> gate_;
};

}  // namespace sagebrush
