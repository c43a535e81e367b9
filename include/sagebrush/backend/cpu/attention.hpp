#pragma once

// Kernels that keep a number for each edge and head.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>

#include "sagebrush/backend/cpu/channels.hpp"
#include "sagebrush/backend/cpu/edge_lists.hpp"
#include "sagebrush/core/detail/prefetch.hpp"

namespace sagebrush::detail::cpu {

/// Column `h` of edges `[first, end)`.
template <class T>
void softmax_of_list(Rows<const T> x, const Adjacency& edges, EdgeId first, EdgeId end,
                     std::size_t h, Rows<T> out) {
  float largest = -std::numeric_limits<float>::infinity();
  for (EdgeId e = first; e < end; ++e) {
    if (weight_of(edges, e) != 0) largest = std::max<float>(largest, x[e][h]);
  }
  const auto odds = [&](EdgeId e) {
    return weight_of(edges, e) == 0 ? 0 : std::exp(x[e][h] - largest);
  };
  Uninitialised<float> room;
  float* const kept = room.data();  // Only a hub's later exponentials are taken twice.
  const EdgeId rest = std::min<EdgeId>(end, first + stretch_size);
  double sum = 0;
  for (EdgeId e = first; e < rest; ++e) sum += kept[e - first] = odds(e);
  for (EdgeId e = rest; e < end; ++e) sum += odds(e);
  const auto scale = static_cast<float>(sum == 0 ? 0 : 1 / sum);
  for (EdgeId e = first; e < end; ++e)
    out[e][h] = T(scale * (e < rest ? kept[e - first] : odds(e)));
}

template <class T>
void edge_softmax(Executor& executor, Rows<const T> x, const Adjacency& edges, Rows<T> out) {
  for_each_list(executor, edges, 16 * x.width, [&](std::size_t /*v*/, EdgeId first, EdgeId end) {
    for (std::size_t h = 0; h < x.width; ++h) softmax_of_list(x, edges, first, end, h, out);
  });
}

template <class T>
void assign_or_add(T& to, float value, bool accumulate) {
  to = T(accumulate ? to + value : value);
}

template <class T>
void edge_softmax_backward(Executor& executor, Rows<const T> y, Rows<const T> dy,
                           const Adjacency& edges, Sink<T> sink) {
  const Rows<T> dx = sink.view.by_node();
  for_each_list(executor, edges, 4 * y.width, [&](std::size_t /*v*/, EdgeId first, EdgeId end) {
    for (std::size_t h = 0; h < y.width; ++h) {
      double mean = 0;
      for (EdgeId e = first; e < end; ++e) mean += y[e][h] * dy[e][h];
      for (EdgeId e = first; e < end; ++e)
        assign_or_add(dx[e][h], y[e][h] * (dy[e][h] - static_cast<float>(mean)), sink.accumulate);
    }
  });
}

/// Rows lie at random, so only we can tell the processor which comes soon after edge e's.
template <class T>
void prefetch_source(Rows<const T> x, const Adjacency& edges, EdgeId e) {
  constexpr std::size_t lookahead = 8;
  if (e + lookahead >= edges.sources.size()) return;
  const auto row = std::as_bytes(x[edges.sources[e + lookahead]]);
  prefetch_row(row.data(), row.size());
}

/// A sum of rows, each of whose heads has its own factor.
template <class T>
class AttentionSum {
 public:
  AttentionSum(const Microkernels& micro, TensorView<const T> x, const Adjacency& edges,
               const kernel::Attention<T>& attention)
      : micro_(micro),
        x_(x.by_node()),
        edges_(edges),
        attention_(attention),
        head_width_(x.layout.channels / attention.factors.width) {}

  void run(Executor& executor, Sink<T> out) const {
    for_each_list(executor, edges_, x_.width, [&](std::size_t v, EdgeId first, EdgeId end) {
      for_each_stretch(0, x_.width, [&](std::size_t at, std::size_t length) {
        sum_into(micro_, &out.view.by_node()[v][at], length, out.accumulate, [&](float* sum) {
          for (EdgeId e = first; e < end; e += Reduction::most_rows)
            add(e, std::min<std::size_t>(Reduction::most_rows, end - e), at, length, sum);
        });
      });
    });
  }

 private:
  static constexpr std::size_t wide = 32;  // The channels that repay a microkernel's call.

  const T* factors(EdgeId e) const {
    return attention_.factors[attention_.rows.empty() ? e : attention_.rows[e]].data();
  }

  /// Calls `body(head, offset, count)` for each head's run among elements `[at, at + length)`.
  template <class Body>
  void for_heads(std::size_t at, std::size_t length, Body body) const {
    std::size_t head = at == 0 ? 0 : at / head_width_ % attention_.factors.width;
    std::size_t end = at == 0 ? head_width_ : head_width_ - (at % head_width_);
    for (std::size_t offset = 0; offset < length; offset = end, end += head_width_) {
      body(head, offset, std::min(end, length) - offset);
      if (++head == attention_.factors.width) head = 0;
    }
  }

  /// Adds elements `[at, at + length)` of `count` edges' messages to `sum`.
  void add(EdgeId first, std::size_t count, std::size_t at, std::size_t length, float* sum) const {
    for (std::size_t i = 0; at == 0 && i < count; ++i) prefetch_source(x_, edges_, first + i);
    if (head_width_ < wide) {
      add_narrow_heads(first, count, at, length, sum);
    } else {
      add_wide_heads(first, count, at, length, sum);
    }
  }

  void add_wide_heads(EdgeId first, std::size_t count, std::size_t at, std::size_t length,
                      float* sum) const {
    std::array<const std::byte*, Reduction::most_rows> rows{};
    std::array<float, Reduction::most_rows> weights{};
    for (std::size_t i = 0; i < count; ++i)
      rows[i] = std::as_bytes(x_[edges_.sources[first + i]]).data();
    for_heads(at, length, [&](std::size_t head, std::size_t offset, std::size_t run) {
      for (std::size_t i = 0; i < count; ++i)
        weights[i] = weight_of(edges_, first + i) * factors(first + i)[head];
      micro_.for_width(run).sum[static_cast<std::size_t>(dtype_of<T>)](
          {.rows = {rows.data(), count},
           .weights = weights.data(),
           .first = at + offset,
           .length = run,
           .out = sum + offset,
           .resume = true});
    });
  }

  void add_narrow_heads(EdgeId first, std::size_t count, std::size_t at, std::size_t length,
                        float* sum) const {
    Room<T> room;
    for (EdgeId e = first; e < first + count; ++e) {
      const float* const row = widen(micro_, &x_[edges_.sources[e]][at], length, room.data());
      const float weight = weight_of(edges_, e);
      const T* const factor = factors(e);
      for_heads(at, length, [&](std::size_t head, std::size_t offset, std::size_t run) {
        add_scaled(row + offset, weight * factor[head], run, sum + offset);
      });
    }
  }

  const Microkernels& micro_;
  Rows<const T> x_;
  const Adjacency& edges_;
  const kernel::Attention<T>& attention_;
  std::size_t head_width_;
};

template <class T>
void edge_dot(Executor& executor, TensorView<const T> sources, Rows<const T> destinations,
              const Adjacency& edges, Sink<T> sink) {
  const Rows<const T> x = sources.by_node();
  const Rows<T> out = sink.view.by_node();
  const std::size_t channels = sources.layout.channels;
  const std::size_t width = channels / out.width;
  for_each_list(executor, edges, x.width, [&](std::size_t v, EdgeId first, EdgeId end) {
    const auto put = [&](EdgeId e, auto dot) {
      for (std::size_t h = 0; h < out.width; ++h) {
        double sum = 0;
        for (std::size_t at = h * width; at < x.width; at += channels) sum += dot(at);
        assign_or_add(out[e][h], weight_of(edges, e) * static_cast<float>(sum), sink.accumulate);
      }
    };
    // Short rows are widened whole, since a narrow head would not repay a call of its own.
    const bool is_short = x.width <= stretch_size;
    std::array<Room<T>, 2> room;
    const T* const own = destinations[v].data();
    const float* const b = is_short ? widen(executor.micro, own, x.width, room[0].data()) : nullptr;
    for (EdgeId e = first; e < end; ++e) {
      prefetch_source(x, edges, e);
      const T* const row = x[edges.sources[e]].data();
      if (is_short) {
        const float* const a = widen(executor.micro, row, x.width, room[1].data());
        put(e, [=](std::size_t at) { return dot_floats(a + at, b + at, width); });
      } else {
        put(e, [&](std::size_t at) { return dot_rows(executor.micro, row + at, own + at, width); });
      }
    }
  });
}

}  // namespace sagebrush::detail::cpu
