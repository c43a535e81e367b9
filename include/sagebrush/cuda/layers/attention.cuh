#pragma once

// Kernels over edges. Those that sum a list give it to one group, or to a whole block if it is
// long.

#include <cmath>
#include <cstddef>

#include "sagebrush/core/block.hpp"
#include "sagebrush/cuda/kernels/edge_fold.cuh"
#include "sagebrush/cuda/layers/lane_groups.cuh"

namespace sagebrush::detail::gpu::layers {

/// An Adjacency in device memory, and the group that takes each edge or list.
struct Lists : Adjacency {
  std::size_t count;
  std::size_t edges;  ///< Their number, since `sources` may be left out.
  LaneGroup group;

  /// Calls `body(item, together)` for each item: in one group, or in the whole block `together` if
  /// the list of `row_of(item)` has more than `longest` edges.
  template <class RowOf, class Body>
  __device__ void for_each_item(std::size_t items, std::size_t longest, RowOf row_of,
                                Body body) const {
    const auto is_long = [&](std::size_t item) {
      return item < items && offsets[row_of(item) + 1] - offsets[row_of(item)] > longest;
    };
    for (std::size_t first = group.index() - group.rank(); first < items; first += group.count()) {
      const std::size_t own = first + group.rank();
      const bool waits = is_long(own);
      if (own < items && !waits) body(own, false);
      if (__syncthreads_or(static_cast<int>(waits)) == 0) continue;
      for (std::size_t item = first; item < first + group.per_block(); ++item) {
        if (is_long(item)) body(item, true);
      }
    }
  }
};

static __global__ void number_edges_kernel(std::size_t count, NodeId* out) {
  for (std::size_t e = grid_index(); e < count; e += grid_size()) out[e] = static_cast<NodeId>(e);
}

template <class Rule>
__global__ void rule_kernel(Rule rule) {
  for (std::size_t v = grid_index(); v + 1 < rule.edges.offsets.size(); v += grid_size()) rule(v);
}

/// An unused edge gets the last destination's row, so that no product meets a stray NaN.
template <unsigned N>
__global__ void __launch_bounds__(group_block_threads, 4)
    copy_to_edges_kernel(Lists lists, bool at_source, std::size_t width, In x, Out out) {
  const LaneGroup group = lists.group;
  for (EdgeId e = group.index(); e < lists.edges; e += group.count()) {
    const std::size_t row =
        at_source && e < lists.offsets.back() ? lists.sources[e] : row_of_edge(lists, e);
#pragma unroll 1
    for (std::size_t i = group.first(N); i < width; i += group.stretch(N)) {
      store(out, (e * width) + i, load<N>(x, (row * width) + i));
    }
  }
}

/// One column of a tensor on edges, over one destination's edges, which some threads share.
struct Column {
  const Lists& lists;
  std::size_t width;
  std::size_t item;  ///< `row * width + column`
  bool together;

  template <class Body>
  static __device__ void for_each(const Lists& lists, std::size_t width, Body body) {
    lists.for_each_item(
        lists.count * width, lists.group.stretch(32),
        [&](std::size_t item) { return item / width; },
        [&](std::size_t item, bool together) { body(Column{lists, width, item, together}); });
  }

  /// Calls `body(edge, element)` for this thread's share.
  template <class Body>
  __device__ void for_own(Body body) const {
    const std::size_t row = item / width;
    const EdgeId end = lists.offsets[row + 1];
#pragma unroll 1
    for (EdgeId e = lists.offsets[row] + (together ? threadIdx.x : lists.group.lane()); e < end;
         e += together ? group_block_threads : lists.group.lanes) {
      body(e, ((e - row) * width) + item);
    }
  }

  template <class Combine = Plus>
  __device__ float reduce(float value, Combine combine = {}) const {
    return together ? block_reduce(value, combine) : lists.group.reduce(value, combine);
  }
};

static __global__ void __launch_bounds__(group_block_threads, 4)
    edge_softmax_kernel(Lists lists, std::size_t width, In x, Out out) {
  Column::for_each(lists, width, [&](const Column& column) {
    float largest = -INFINITY;
    column.for_own([&](EdgeId e, std::size_t i) {
      if (weight_of_edge(lists, e) != 0) largest = fmaxf(largest, load(x, i));
    });
    largest = column.reduce(largest, [](float a, float b) { return fmaxf(a, b); });
    float sum = 0;
    column.for_own([&](EdgeId e, std::size_t i) {
      if (weight_of_edge(lists, e) != 0) sum += expf(load(x, i) - largest);
    });
    sum = column.reduce(sum);
    column.for_own([&](EdgeId e, std::size_t i) {
      store(out, i, weight_of_edge(lists, e) == 0 ? 0 : expf(load(x, i) - largest) / sum);
    });
  });
}

static __global__ void __launch_bounds__(group_block_threads, 4)
    edge_softmax_backward_kernel(Lists lists, std::size_t width, In y, In dy, Out dx) {
  Column::for_each(lists, width, [&](const Column& column) {
    float mean = 0;
    column.for_own([&](EdgeId, std::size_t i) { mean += load(y, i) * load(dy, i); });
    mean = column.reduce(mean);
    column.for_own([&](EdgeId, std::size_t i) { store(dx, i, load(y, i) * (load(dy, i) - mean)); });
  });
}

/// Rows of `size` elements, in which each position has `count` heads of `width` channels.
struct HeadRuns {
  std::size_t size;
  std::size_t count;
  std::size_t width;
};

/// An item is a stretch of one row, with N elements for each lane. Rows come fastest, so that a
/// hub's stretches fall to different blocks.
template <class T, unsigned N>
__global__ void __launch_bounds__(group_block_threads, 4)
    attend_kernel(Lists lists, HeadRuns heads, const void* x, const void* factors,
                  const NodeId* factor_rows, Out out) {
  const LaneGroup group = lists.group;
  const std::size_t stretch = group.stretch(N);
  lists.for_each_item(
      lists.count * ceil_div(heads.size, stretch), 128,
      [&](std::size_t item) { return item % lists.count; },
      [&](std::size_t item, bool together) {
        const std::size_t row = item % lists.count;
        const std::size_t i = (item / lists.count * stretch) + group.first(N);
        const std::size_t head = i / heads.width % heads.count;
        const EdgeId end = i < heads.size ? lists.offsets[row + 1] : 0;
        Floats<N> sums{};
#pragma unroll 4
        for (EdgeId e = lists.offsets[row] + (together ? group.rank() : 0); e < end;
             e += together ? group.per_block() : 1) {
          const std::size_t factor_row = factor_rows == nullptr ? e : factor_rows[e];
          const float factor =
              weight_of_edge(lists, e) *
              widen(static_cast<const T*>(factors)[(factor_row * heads.count) + head]);
          const Floats<N> values =
              load<N>(static_cast<const T*>(x) + (lists.sources[e] * heads.size) + i);
#pragma unroll
          for (unsigned j = 0; j < N; ++j) sums[j] += factor * values[j];
        }
        if (together) sums = group.sum_over_groups(sums);
        if (i < heads.size && (!together || group.rank() == 0)) {
          store(static_cast<T*>(out.data) + (row * heads.size) + i, sums, out.accumulate);
        }
      });
}

template <unsigned N>
__global__ void __launch_bounds__(group_block_threads, 4)
    edge_dot_kernel(Lists lists, HeadRuns heads, In sources, In destinations, Out out) {
  const LaneGroup group = lists.group;
  const std::size_t per_head = heads.size / heads.count;
  for (EdgeId e = group.index(); e < lists.offsets.back(); e += group.count()) {
    const std::size_t source = lists.sources[e] * heads.size;
    const std::size_t destination = row_of_edge(lists, e) * heads.size;
    for (std::size_t head = 0; head < heads.count; ++head) {
      float sum = 0;
#pragma unroll 1
      for (std::size_t k = group.first(N); k < per_head; k += group.stretch(N)) {
        const std::size_t i = k + (((k / heads.width * (heads.count - 1)) + head) * heads.width);
        const Floats<N> a = load<N>(sources, source + i);
        const Floats<N> b = load<N>(destinations, destination + i);
#pragma unroll
        for (unsigned j = 0; j < N; ++j) sum += a[j] * b[j];
      }
      sum = group.reduce(sum);
      if (group.lane() == 0) store(out, (e * heads.count) + head, weight_of_edge(lists, e) * sum);
    }
  }
}

}  // namespace sagebrush::detail::gpu::layers
