#pragma once

// Not in the umbrella header, because Eigen is slow to compile.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/detail/host_memory.hpp"
#include "sagebrush/backend/reference/batch_norm_kernels.hpp"
#include "sagebrush/backend/reference/edge_kernels.hpp"
#include "sagebrush/backend/reference/loss_kernels.hpp"
#include "sagebrush/backend/reference/spatial_kernels.hpp"
#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/eigen.hpp"

namespace sagebrush {

/// Each kernel written as plainly as Eigen allows, on one thread, in float or double: the oracle
/// for other backends and for gradient checks. Its temporaries are outside the memory budget.
class Reference : public detail::HostMemory,
                  public detail::reference::LossKernels,
                  public detail::reference::SpatialKernels,
                  public detail::reference::EdgeKernels,
                  public detail::reference::BatchNormKernels {
  // T is deduced from a kernel's output alone, so that its inputs may convert to const.
  template <class T>
  using In = std::type_identity_t<TensorView<const T>>;
  template <class T>
  using Terms = std::type_identity_t<std::span<const kernel::Term<T>>>;
  template <class T>
  using Matrix = detail::RowMajor<T>;

 public:
  struct Options {};

  Reference() = default;
  Reference(Budget& /*budget*/, std::size_t /*threads*/, Options /*options*/ = {}) {}

  static std::string_view name() { return "reference"; }
  static std::size_t scratch_bytes(std::size_t /*rows*/, std::size_t /*columns*/) { return 0; }
  static void trim() {}

  template <class T>
  static void gather(const StoredRows& rows, TensorView<T> out) {
    for (std::size_t v = 0; v < out.layout.rows; ++v) node(out, v) = stored_row<T>(rows, v);
  }

  template <class T>
  static void gather_aggregate(const StoredRows& rows, const Adjacency& edges, Reduce reduce,
                               TensorView<T> out) {
    reduce_rows([&](std::size_t u) { return stored_row<T>(rows, u); }, edges, reduce, out);
  }

  template <class T>
  static void aggregate(In<T> x, const Adjacency& edges, Reduce reduce, TensorView<T> out) {
    reduce_rows([&](std::size_t u) { return node(x, u); }, edges, reduce, out);
  }

  static void reverse(const Adjacency& edges, Reduce reduce, const kernel::Reversed& out) {
    std::vector<std::vector<std::pair<NodeId, float>>> lists(out.offsets.size() - 1);
    for (std::size_t v = 0; v < edges.rows(); ++v) {
      const auto degree = static_cast<float>(edges.offsets[v + 1] - edges.offsets[v]);
      for (EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e) {
        lists[edges.sources[e]].emplace_back(
            static_cast<NodeId>(v),
            weight<float>(edges, e) / (reduce == Reduce::mean ? degree : 1));
      }
    }
    write_lists(lists, out);
  }

  template <class T>
  static void aggregate_backward(In<T> dy, const Adjacency& reversed, Sink<T> dx) {
    open(dx);
    for (std::size_t u = 0; u < reversed.rows(); ++u) {
      for (EdgeId e = reversed.offsets[u]; e < reversed.offsets[u + 1]; ++e) {
        node(dx.view, u) += weight<T>(reversed, e) * node(dy, reversed.sources[e]);
      }
    }
  }

  template <class T>
  static void aggregate_max_backward(In<T> x, In<T> y, In<T> dy, const Adjacency& edges,
                                     const Adjacency& /*reversed*/, Sink<T> dx) {
    open(dx);
    for (std::size_t v = 0; v < edges.rows(); ++v) {
      const auto wins = [&](EdgeId e) -> Matrix<T> {
        return ((weight<T>(edges, e) * node(x, edges.sources[e])).array() == node(y, v).array())
            .template cast<T>();
      };
      Matrix<T> ties = Matrix<T>::Zero(node(y, v).rows(), node(y, v).cols());
      for (EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e) ties += wins(e);
      for (EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e) {
        node(dx.view, edges.sources[e]).array() +=
            weight<T>(edges, e) * wins(e).array() * node(dy, v).array() / ties.array().max(T{1});
      }
    }
  }

  template <class T>
  static void linear(Terms<T> terms, const kernel::Epilogue<T>& epilogue, TensorView<T> out) {
    auto y = matrix(out);
    y.setZero();
    for (const auto& term : terms) y += matrix(term.input) * as_matrix(term.weight).transpose();
    if (!epilogue.bias.empty()) y.rowwise() += row_vector(epilogue.bias).row(0);
    if (epilogue.relu) relu<T>(out, out);
    if (epilogue.dropout.rate > 0) dropout<T>(out, epilogue.dropout, {out});
  }

  template <class T>
  static void linear_input_gradient(In<T> dy, Rows<const Real<T>> weights, Sink<T> dx) {
    open(dx);
    matrix(dx.view) += matrix(dy) * as_matrix(weights);
  }

  template <class T>
  static void linear_weight_gradient(Terms<T> terms, In<T> dy, kernel::Gate<T> gate,
                                     std::span<Real<T>> bias_gradient) {
    if (dy.layout.rows == 0) return;
    Matrix<T> g = matrix(dy);
    if (gate.output != nullptr) relu_backward<T>(gate, dy, {{g.data(), dy.layout}});
    for (const auto& term : terms) {
      as_matrix(term.weight_gradient) += g.transpose() * matrix(term.input);
    }
    if (!bias_gradient.empty()) row_vector(bias_gradient) += g.colwise().sum();
  }

  template <class T>
  static void add(In<T> x, Sink<T> out) {
    each(out, [&](std::size_t i) { return x.data[i]; });
  }

  template <class T>
  static void scale(In<T> x, kernel::Factor<T> factor, Sink<T> out) {
    each(out, [&](std::size_t i) { return x.data[i] * factor.product(); });
  }

  template <class T>
  static void relu(In<T> x, TensorView<T> out) {
    each<T>({out}, [&](std::size_t i) { return x.data[i] < 0 ? 0 : x.data[i]; });
  }

  template <class T>
  static void relu_backward(kernel::Gate<T> gate, In<T> dy, Sink<T> dx) {
    each(dx, [&](std::size_t i) { return gate.output[i] > 0 ? gate.scale * dy.data[i] : 0; });
  }

  template <class T>
  static void dropout(In<T> x, kernel::Dropout mask, Sink<T> out) {
    each(out, [&](std::size_t i) { return x.data[i] * T{mask.keeps(i) ? mask.scale() : 0}; });
  }

  template <class T>
  static void pool(In<T> x, Reduce reduce, TensorView<T> out) {
    for (std::size_t v = 0; v < x.layout.rows; ++v) {
      auto y = node(out, v);
      if (reduce == Reduce::max) {
        y = node(x, v).row(0);
        for (Eigen::Index p = 1; p < node(x, v).rows(); ++p) y = larger<T>(y, node(x, v).row(p));
      } else {
        y = node(x, v).colwise().sum() / divisor<T>(reduce, x.layout.positions());
      }
    }
  }

  template <class T>
  static void pool_backward(In<T> x, In<T> y, In<T> dy, Reduce reduce, Sink<T> dx) {
    open(dx);
    for (std::size_t v = 0; v < x.layout.rows; ++v) {
      if (reduce == Reduce::max) {
        const Matrix<T> best = node(y, v).replicate(node(x, v).rows(), 1);
        const Matrix<T> wins = (node(x, v).array() == best.array()).template cast<T>();
        const Matrix<T> shares = node(dy, v).array() / wins.colwise().sum().array().max(T{1});
        node(dx.view, v).array() += wins.array().rowwise() * shares.row(0).array();
      } else {
        node(dx.view, v).rowwise() += node(dy, v).row(0) / divisor<T>(reduce, x.layout.positions());
      }
    }
  }

  template <class T>
  static void cross_entropy(In<T> logits, const kernel::Classes& classes, TensorView<T> loss) {
    *loss.data = 0;
    for (std::size_t i = 0; i < classes.labels.size(); ++i) {
      if (classes.labels[i] < 0) continue;
      *loss.data -= classes.share<T>(i) * log_softmax<T>(node(logits, i))(0, classes.labels[i]);
    }
  }

  template <class T>
  static void cross_entropy_backward(In<T> logits, const kernel::Classes& classes, In<T> dloss,
                                     Sink<T> dx) {
    open(dx);
    for (std::size_t i = 0; i < classes.labels.size(); ++i) {
      if (classes.labels[i] < 0) continue;
      Matrix<T> slope = log_softmax<T>(node(logits, i)).array().exp();
      slope(0, classes.labels[i]) -= 1;
      node(dx.view, i) += *dloss.data * classes.share<T>(i) * slope;
    }
  }

  template <class R>
  static void prepare_step(const kernel::StepPlan<R>& plan) {
    plan.decide(plan.needs_norm() ? row_vector(plan.gradients).template cast<double>().squaredNorm()
                                  : 0);
  }

  template <class R>
  static void sgd(const kernel::SgdStep<R>& s) {
    for (std::size_t i = 0; i < s.values.size(); ++i) {
      R g = (std::exchange(s.gradients[i], R{0}) * s.control->factor) +
            (s.weight_decay * s.values[i]);
      if (s.control->skip) continue;
      if (!s.velocity.empty()) g = s.velocity[i] = (s.momentum * s.velocity[i]) + g;
      s.values[i] -= s.lr * g;
    }
  }

  template <class R>
  static void adam(const kernel::AdamStep<R>& s) {
    for (std::size_t i = 0; i < s.values.size(); ++i) {
      const R g = (std::exchange(s.gradients[i], R{0}) * s.control->factor) +
                  (s.weight_decay * s.values[i]);
      if (s.control->skip) continue;
      s.values[i] *= s.shrink;
      s.mean[i] = (s.beta1 * s.mean[i]) + ((1 - s.beta1) * g);
      s.square[i] = (s.beta2 * s.square[i]) + ((1 - s.beta2) * g * g);
      s.values[i] -= s.lr * s.mean[i] * s.control->mean_correction /
                     (std::sqrt(s.square[i] * s.control->square_correction) + s.epsilon);
    }
  }

 private:
  /// `[rows * positions, channels]`
  template <class T>
  static auto matrix(TensorView<T> x) {
    return as_matrix(x.by_position());
  }

  /// One node's `[positions, channels]`.
  template <class T>
  static auto node(TensorView<T> x, std::size_t v) {
    return as_matrix(Rows<T>{x.by_node()[v].data(), x.layout.positions(), x.layout.channels});
  }

  template <class T>
  static auto row_vector(std::span<T> values) {
    return as_matrix(Rows<T>{values.data(), 1, values.size()});
  }

  template <class T>
  static Matrix<T> stored_row(const StoredRows& rows, std::size_t v) {
    std::vector<T> values(rows.layout.row_size());
    detail::visit_dtype(rows.dtype, [&]<class Stored>(Stored) {
      const auto* from = reinterpret_cast<const Stored*>(rows.addresses[v]);
      for (std::size_t i = 0; i < values.size(); ++i) {
        const std::size_t channel = i / rows.layout.positions();
        auto value = static_cast<double>(from[i]);
        if (rows.centers != nullptr) value -= rows.centers[channel];
        if (rows.scales != nullptr) value *= rows.scales[channel];
        values[i] = static_cast<T>(value);
      }
    });
    return as_matrix(Rows<T>{values.data(), rows.layout.channels, rows.layout.positions()})
        .transpose();
  }

  /// Makes a sink ready to be added to.
  template <class T>
  static void open(Sink<T> sink) {
    if (!sink.accumulate) matrix(sink.view).setZero();
  }

  template <class T, class Value>
  static void each(Sink<T> out, Value value) {
    const std::span<T> to = out.view.flat();
    for (std::size_t i = 0; i < to.size(); ++i) to[i] = (out.accumulate ? to[i] : 0) + value(i);
  }

  template <class T>
  static T weight(const Adjacency& edges, EdgeId e) {
    return edges.weights.empty() ? T{1} : T{edges.weights[e]};
  }

  template <class T>
  static T divisor(Reduce reduce, std::size_t count) {
    return reduce == Reduce::mean && count != 0 ? static_cast<T>(count) : T{1};
  }

  template <class T>
  static Matrix<T> larger(const Matrix<T>& a, const Matrix<T>& b) {
    return a.binaryExpr(b, [](T p, T q) { return p > q || std::isnan(p) ? p : q; });
  }

  template <class T, class Source>
  static void reduce_rows(Source source, const Adjacency& edges, Reduce reduce, TensorView<T> out) {
    for (std::size_t v = 0; v < edges.rows(); ++v) {
      auto y = node(out, v);
      y.setZero();
      for (EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e) {
        const Matrix<T> message = weight<T>(edges, e) * source(edges.sources[e]);
        if (reduce == Reduce::max && e != edges.offsets[v]) {
          y = larger<T>(y, message);
        } else {
          y += message;
        }
      }
      y /= divisor<T>(reduce, edges.offsets[v + 1] - edges.offsets[v]);
    }
  }

  template <class T>
  static Matrix<T> log_softmax(const Matrix<T>& logits) {
    const Matrix<T> shifted = logits.array() - logits.maxCoeff();
    return shifted.array() - std::log(shifted.array().exp().sum());
  }
};

}  // namespace sagebrush
