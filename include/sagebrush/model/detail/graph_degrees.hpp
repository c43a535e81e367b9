#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <utility>

#include "sagebrush/core/block.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/graph/graph.hpp"
#include "sagebrush/nn/gcn_layer.hpp"

namespace sagebrush::detail {

/// The degrees of the graph that a Network was last attached to, charged to its budget.
class GraphDegrees {
 public:
  explicit GraphDegrees(Budget& budget) : held_(budget, "the nodes' degrees") {}

  /// Reads every edge, unless it has these degrees already. `nodes` may be more than the graph has.
  void attach(const Graph& graph, std::size_t nodes) {
    Degrees::check_untimed(graph);
    GraphIdentity identity = GraphAccess::identity(graph);
    if (degrees_ && identity == identity_ && degrees_->by_node().size() == nodes) return;
    degrees_.reset();
    held_.resize(nodes * sizeof(Degree));
    degrees_ = Degrees::of(graph, nodes);
    identity_ = std::move(identity);
  }

  /// Uses degrees that the caller has charged, until the next attach().
  void set(Degrees degrees) {
    degrees_ = std::move(degrees);
    identity_ = {};
    held_.resize(0);
  }

  const std::optional<Degrees>& attached() const { return degrees_; }

  /// A block without node ids is a graph of its own, and needs no degrees.
  Degrees for_block(const Block& block) const {
    if (degrees_ || block.nodes().empty()) return degrees_.value_or(Degrees());
    fail("Network: GCN needs the degrees of the graph that this batch was sampled from; ",
         "call model.attach(dataset) before the first step");
  }

 private:
  Reservation held_;
  std::optional<Degrees> degrees_;
  GraphIdentity identity_;
};

/// A GcnLayer that takes its degrees from a GraphDegrees at each call.
template <class Ctx>
struct AttachedGcnLayer : GcnLayer<Ctx> {
  Tensor<Ctx> operator()(const Tensor<Ctx>& x, const Block& block, Activation activation) const {
    return GcnLayer<Ctx>::operator()(x, block, degrees->for_block(block), activation);
  }

  std::optional<SplitLayer<Ctx>> split(bool relu) const {
    if (!degrees->attached()) return std::nullopt;
    return this->split_with(degrees->attached().value_or(Degrees()), relu);
  }

  std::shared_ptr<const GraphDegrees> degrees;
};

}  // namespace sagebrush::detail
