#pragma once

#include <cstddef>
#include <span>

#include "sagebrush/backend/edge_arguments.hpp"
#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/detail/spatial_kernels.hpp"
#include "sagebrush/cuda/layers/calls.hpp"

namespace sagebrush::detail::gpu {

/// The CUDA backend's kernels for graph layers. The EdgeBackend concept says what each computes.
class EdgeKernels : public SpatialKernels {
 public:
  using SpatialKernels::SpatialKernels;

  /// Until it is removed, kernels read `copy` in place of `host`, which must not change.
  void add_mirror(std::span<const std::byte> host, const void* copy) {
    engine_.mirrors.add(host, copy);
  }
  void remove_mirror(const void* host) { engine_.mirrors.remove(host); }

  void list_edges(const Adjacency& edges, kernel::End end, const kernel::EdgeRoom& out) {
    const Engine::Call call(engine_, "list_edges");
    if (end == kernel::End::source) {
      gpu::reverse(engine_.stream, engine_.scratch, engine_.mirror(edges), Reduce::sum, out);
    } else {
      layers::list_by_destination(engine_, edges, out);
    }
  }

  /// Runs a rule of nn/detail/edge_rules.hpp for each destination.
  template <class Rule>
  void for_each_destination(const Rule& rule) {
    layers::for_each_destination(engine_, rule);
  }

  template <Activation T>
  void copy_to_edges(Input<T> x, const Adjacency& edges, kernel::End end, TensorView<T> out) {
    layers::copy_to_edges(engine_, edges, end, x.layout.row_size(), x, out);
  }
  template <Activation T>
  void edge_softmax(Input<T> x, const Adjacency& edges, TensorView<T> out) {
    layers::edge_softmax(engine_, edges, x.layout.row_size(), x, out);
  }
  template <Activation T>
  void edge_softmax_backward(Input<T> y, Input<T> dy, const Adjacency& edges, Sink<T> dx) {
    layers::edge_softmax_backward(engine_, edges, y.layout.row_size(), y, dy, dx);
  }
  template <Activation T>
  void attend(Input<T> x, const Adjacency& edges, const kernel::Attention<T>& attention,
              Sink<T> out) {
    layers::attend(engine_, edges, {x.layout, attention.factors.width}, x, attention.factors.data,
                   attention.rows, out);
  }
  template <Activation T>
  void edge_dot(Input<T> sources, Input<T> destinations, const Adjacency& edges, Sink<T> out) {
    layers::edge_dot(engine_, edges, {sources.layout, out.view.layout.row_size()}, sources,
                     destinations, out);
  }

  template <Activation T>
  void rectify(Input<T> x, kernel::Rectifier f, TensorView<T> out) {
    elementwise(engine_, x, x.layout.size(), {.relu = true, .leak = f}, out);
  }
  template <Activation T>
  void rectify_backward(Input<T> y, Input<T> dy, kernel::Rectifier f, Sink<T> dx) {
    elementwise(engine_, dy, y.layout.size(), {.gate = y, .leak = f}, dx);
  }

  template <Activation T>
  void add_bias(Input<T> x, std::span<const float> bias, TensorView<T> out) {
    copy_channels(x, {.count = bias.size()}, Sink<T>{out}, bias.data());
  }
  template <class T>
  void bias_gradient(TensorView<T> dy, std::span<float> out) {
    const Engine::Call call(engine_, "bias_gradient");
    Columns(engine_, 1, dy.by_position().count, out.size()).sum(dy, 1, {out.data(), true});
  }
  template <Activation T>
  void l2_normalize(Input<T> x, float epsilon, TensorView<T> out) {
    layers::l2_normalize(engine_, x.layout, x, {}, epsilon, out);
  }
  template <Activation T>
  void l2_normalize_backward(Input<T> x, Input<T> dy, float epsilon, Sink<T> dx) {
    layers::l2_normalize(engine_, x.layout, x, dy, epsilon, dx);
  }
  template <Activation T>
  void copy_channels(Input<T> x, kernel::ChannelRun run, Sink<T> out, const float* bias = nullptr) {
    const Engine::Call call(engine_, "copy_channels");
    const std::size_t rows = x.by_position().count;
    const Submatrix from{x.data + run.from, rows, run.count, x.layout.channels};
    const Submatrix to{out.view.data + run.to, rows, run.count, out.view.layout.channels};
    SubmatrixCopies copies(engine_, bias != nullptr ? "add_bias" : "copy_channels");
    copies.add({.from = from, .to = to, .accumulate = out.accumulate, .bias = bias});
    copies.flush();
  }
};

}  // namespace sagebrush::detail::gpu
