#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <type_traits>

#include "sagebrush/backend/cpu/attention.hpp"
#include "sagebrush/backend/cpu/channels.hpp"
#include "sagebrush/backend/cpu/edge_lists.hpp"
#include "sagebrush/backend/cpu/spatial_kernels.hpp"
#include "sagebrush/backend/edge_arguments.hpp"

namespace sagebrush::detail::cpu {

/// The CPU backend's kernels for graph layers. The EdgeBackend concept says what each computes.
class EdgeKernels : public SpatialKernels {
  // T is deduced from a kernel's output alone, so that its inputs may convert to const.
  template <class T>
  using Input = std::type_identity_t<TensorView<const T>>;

 public:
  static void list_edges(const Adjacency& edges, kernel::End end, const kernel::EdgeRoom& out) {
    cpu::list_edges(edges, end, out);
  }

  template <class T>
  void copy_to_edges(Input<T> x, const Adjacency& edges, kernel::End end, TensorView<T> out) {
    const Rows<const T> from = x.by_node();
    const Rows<T> to = out.by_node();
    for_each_list(executor_, edges, to.width, [&](std::size_t v, EdgeId first, EdgeId last) {
      for (EdgeId e = first; e < last; ++e) {
        std::copy_n(from[end == kernel::End::source ? edges.sources[e] : v].data(), to.width,
                    to[e].data());
      }
    });
  }
  template <class T>
  void edge_softmax(Input<T> x, const Adjacency& edges, TensorView<T> out) {
    cpu::edge_softmax(executor_, x.by_node(), edges, out.by_node());
  }
  template <class T>
  void edge_softmax_backward(Input<T> y, Input<T> dy, const Adjacency& edges, Sink<T> dx) {
    cpu::edge_softmax_backward(executor_, y.by_node(), dy.by_node(), edges, dx);
  }
  template <class T>
  void attend(Input<T> x, const Adjacency& edges, const kernel::Attention<T>& attention,
              Sink<T> out) {
    AttentionSum<T>(executor_.micro, x, edges, attention).run(executor_, out);
  }
  template <class T>
  void edge_dot(Input<T> sources, Input<T> destinations, const Adjacency& edges, Sink<T> out) {
    cpu::edge_dot(executor_, sources, destinations.by_node(), edges, out);
  }

  template <class T>
  void rectify(Input<T> x, kernel::Rectifier f, TensorView<T> out) {
    cpu::rectify<T>(executor_, f, x.data, nullptr, {out});
  }
  template <class T>
  void rectify_backward(Input<T> y, Input<T> dy, kernel::Rectifier f, Sink<T> dx) {
    cpu::rectify(executor_, f, y.data, dy.data, dx);
  }

  template <class T>
  void add_bias(Input<T> x, std::span<const float> bias, TensorView<T> out) {
    const Rows<const T> from = x.by_position();
    const Rows<T> to = out.by_position();
    for_each_position(executor_, x.layout, [&](std::size_t p) {
      combine(executor_.micro, 1, from[p].data(), 1, bias.data(), to[p], false);
    });
  }
  template <class T>
  void bias_gradient(TensorView<T> dy, std::span<float> out) {
    sum_positions<std::remove_const_t<T>>(executor_, dy.by_position(), out);
  }
  template <class T>
  void l2_normalize(Input<T> x, float epsilon, TensorView<T> out) {
    cpu::l2_normalize<T>(executor_, x.data, nullptr, epsilon, {out});
  }
  template <class T>
  void l2_normalize_backward(Input<T> x, Input<T> dy, float epsilon, Sink<T> dx) {
    cpu::l2_normalize(executor_, x.data, dy.data, epsilon, dx);
  }
  template <class T>
  void copy_channels(Input<T> x, kernel::ChannelRun run, Sink<T> out) {
    const Rows<const T> from = x.by_position();
    const Rows<T> to = out.view.by_position();
    for_each_position(executor_, x.layout, [&](std::size_t p) {
      if (out.accumulate) {
        combine<T, T>(executor_.micro, 1, &from[p][run.from], 0, nullptr,
                      to[p].subspan(run.to, run.count), true);
      } else {
        std::copy_n(&from[p][run.from], run.count, &to[p][run.to]);
      }
    });
  }

 protected:
  using SpatialKernels::SpatialKernels;
};

}  // namespace sagebrush::detail::cpu
