#pragma once

#include <cstddef>
#include <span>

#include "sagebrush/backend/batch_norm_backend.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush::detail {

/// `(1 + eps) x_v + sum(x_u for each edge u -> v)`, as one operation with one output.
template <class Ctx>
class OwnAndNeighbors {
  using T = typename Ctx::Scalar;
  using R = Real<T>;

 public:
  static Tensor<Ctx> apply(const Tensor<Ctx>& x, const Block& block, const Parameter<Ctx>& eps) {
    Tape<Ctx>& tape = x.tape();
    const auto y = tape.allocate(output_layout("GinLayer", x.layout(), block));
    const std::span<const NodeId> nodes = nodes_of(block, x);
    const OwnAndNeighbors op(tape, eps);
    const TensorView<const T> own = x.stored() != nullptr
                                        ? destinations(x, block).values()
                                        : TensorView<const T>{x.values().data, y.layout};
    // If the copy of the destinations holds every source, one pass over it does the rest.
    if (x.stored() == nullptr || (is_one_kernel && own.layout.rows == x.rows())) {
      op.forward({own.data, x.layout()}, block.edges(), y);
    } else {
      tape.backend().gather_aggregate(*x.stored(), block.edges(), Reduce::sum, y);
      op.add_own(own, y);
    }
    const auto backward = [op, x, own, block, eps](TensorView<T> dy) {
      if (eps.is_trained()) x.tape().backend().add_inner_product(own, dy, eps.gradient().data);
      if (!x.needs_gradient()) return;
      const Adjacency by_source = reversed(x.tape(), block, Reduce::sum);
      op.backward(dy, by_source, x.tape().gradient_of(x));
    };
    return tape.record(y, x.needs_gradient() || eps.is_trained(), backward).of_nodes(nodes);
  }

 private:
  static constexpr bool is_one_kernel =
      requires(typename Ctx::BackendType& b, TensorView<const T> x, Sink<T> out) {
        b.sum_with_own(x, kernel::OwnAndNeighbors(), out);
      };

  OwnAndNeighbors(Tape<Ctx>& tape, const Parameter<Ctx>& eps)
      : backend_(&tape.backend()),
        own_(tape.template allocate<R>(1).data()),
        neighbors_(weight_scaling(tape.context())) {
    const R one = 1;
    backend_->copy(own_, &one, sizeof(one));
    backend_->scale(TensorView<R>{eps.values().data, {1, 1}}, kernel::Factor<R>(),
                    Sink<R>{{own_, {1, 1}}, true});
  }

  void forward(TensorView<const T> x, const Adjacency& edges, TensorView<T> y) const {
    if constexpr (is_one_kernel) {
      backend_->sum_with_own(x, {edges, own_, neighbors_}, Sink<T>{y});
    } else {
      backend_->aggregate(x, edges, Reduce::sum, y);
      add_own({x.data, y.layout}, y);
    }
  }

  /// `y` holds the neighbours' sum.
  void add_own(TensorView<const T> own, TensorView<T> y) const {
    if (neighbors_ != 1) backend_->scale(y, {neighbors_}, Sink<T>{y});
    backend_->scale(own, {.variable = own_}, Sink<T>{y, true});
  }

  void backward(TensorView<T> dy, const Adjacency& by_source, Sink<T> dx) const {
    if constexpr (is_one_kernel) {
      backend_->sum_with_own(dy, {by_source, own_, neighbors_}, dx);
    } else {
      if (neighbors_ != 1) backend_->scale(dy, {neighbors_}, Sink<T>{dy});
      backend_->aggregate_backward(dy, by_source, dx);
      backend_->scale(dy, {R{1} / neighbors_, own_}, Sink<T>{{dx.view.data, dy.layout}, true});
    }
  }

  typename Ctx::BackendType* backend_;
  R* own_;  // 1 + eps, in the backend's memory.
  float neighbors_;
};

}  // namespace sagebrush::detail
