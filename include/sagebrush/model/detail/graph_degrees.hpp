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
  explicit GraphDegrees(Budget& budget) : budget_(&budget) {}

  /// Reads every edge, unless it has these degrees already or has lent them. `nodes` may be more
  /// than the graph has.
  void attach(const Graph& graph, std::size_t nodes) {
    Degrees::check_untimed(graph);
    const GraphIdentity identity = GraphAccess::identity(graph);
    const auto suits = [&](const std::shared_ptr<Held>& held) {
      return held && held->identity == identity && held->degrees.by_node().size() == nodes;
    };
    if (suits(held_)) return;
    degrees_.reset();
    held_.reset();
    std::shared_ptr<Held> held = lent_.lock();
    if (!suits(held)) {
      held = std::make_shared<Held>(*budget_, nodes);
      held->degrees = Degrees::of(graph, nodes);
      held->identity = identity;
    }
    held_ = std::move(held);
    degrees_ = held_->degrees;
  }

  /// Uses degrees that the caller has charged, until the next attach().
  void set(Degrees degrees) {
    degrees_ = std::move(degrees);
    held_.reset();
  }

  /// While the result lives, the attached degrees stay charged and keep their address, by which a
  /// GPU finds its copy of them, even if other graphs are attached in between.
  std::shared_ptr<const void> lend() {
    lent_ = held_;
    return held_;
  }

  const std::optional<Degrees>& attached() const { return degrees_; }

  /// A block without node ids is a graph of its own, and needs no degrees.
  Degrees for_block(const Block& block) const {
    if (degrees_ || block.nodes().empty()) return degrees_.value_or(Degrees());
    fail("Network: GCN needs the degrees of the graph that this batch was sampled from; ",
         "call model.attach(dataset) before the first step");
  }

 private:
  struct Held {
    Held(Budget& budget, std::size_t nodes)
        : bytes(budget, "the nodes' degrees", nodes * sizeof(Degree)) {}

    Reservation bytes;
    Degrees degrees;
    GraphIdentity identity;
  };

  Budget* budget_;
  std::shared_ptr<Held> held_;
  std::weak_ptr<Held> lent_;
  std::optional<Degrees> degrees_;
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
