#pragma once

// Gradients of maxima. The winners are found again by comparison, so the forward pass stores no
// indices.

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/precision.hpp"

namespace sagebrush::detail::cpu {

/// A run of elements of one of the rows that a maximum was taken over.
template <class T>
struct Candidate {
  const T* row;
  float weight;
};

/// The microkernel of that name, with `x` and `weight` from the candidate.
template <class T>
void add_to_winners(const Microkernels& micro, Candidate<T> candidate, Winners winners) {
  Room<T> room;
  winners.x = widen(micro, candidate.row, winners.length, room.data());
  winners.weight = candidate.weight;
  if constexpr (!is_float<T>) {
    if (candidate.weight != 1) {
      // The maximum was rounded, so a message can equal it only if that is rounded too.
      Uninitialised<T> rounded;
      micro.scale({winners.x, room.data(), winners.length}, candidate.weight);
      narrow(micro, room.data(), winners.length, rounded.data());
      widen(micro, rounded.data(), winners.length, room.data());
      winners.weight = 1;
    }
  }
  micro.add_to_winners(winners);
}

/// `shares = gradient / number of candidates that tie`, over one run.
template <class T>
void share_among_ties(const Microkernels& micro, std::size_t candidates,
                      FunctionRef<Candidate<T>(std::size_t)> candidate, const float* maximum,
                      const T* gradient, std::span<float> shares) {
  std::fill(shares.begin(), shares.end(), 0.0F);
  for (std::size_t i = 0; i < candidates; ++i) {
    add_to_winners(micro, candidate(i),
                   {.maximum = maximum, .out = shares.data(), .length = shares.size()});
  }
  for (std::size_t i = 0; i < shares.size(); ++i) {
    shares[i] = gradient[i] / std::max(shares[i], 1.0F);
  }
}

template <class T>
void aggregate_max_backward(Executor& executor, Rows<const T> x, Rows<const T> y, Rows<T> dy,
                            const Adjacency& edges, const Adjacency& reversed, Sink<T> sink) {
  const Microkernels& micro = executor.micro;
  const std::size_t width = x.width;
  executor.for_ranges(y.count, width, [&](std::size_t first, std::size_t end) {
    Room<T> maximum;
    std::array<float, stretch_size> shares;  // NOLINT(*-member-init): filled below
    for (std::size_t v = first; v < end; ++v) {
      for (std::size_t at = 0; at < width; at += stretch_size) {
        const std::size_t length = std::min(stretch_size, width - at);
        const auto candidate = [&](std::size_t i) {
          const EdgeId e = edges.offsets[v] + i;
          return Candidate<T>{&x[edges.sources[e]][at],
                              edges.weights.empty() ? 1 : edges.weights[e]};
        };
        share_among_ties<T>(micro, edges.offsets[v + 1] - edges.offsets[v], candidate,
                            widen(micro, &y[v][at], length, maximum.data()), &dy[v][at],
                            std::span(shares.data(), length));
        narrow(micro, shares.data(), length, &dy[v][at]);
      }
    }
  });

  const Rows<T> dx = sink.view.by_node();
  executor.for_ranges(x.count, width, [&](std::size_t first, std::size_t end) {
    Room<T> maximum;
    Room<T> shares;
    for (std::size_t u = first; u < end; ++u) {
      for (std::size_t at = 0; at < width; at += stretch_size) {
        const std::size_t length = std::min(stretch_size, width - at);
        sum_into(micro, &dx[u][at], length, sink.accumulate, [&](auto* out) {
          for (EdgeId e = reversed.offsets[u]; e < reversed.offsets[u + 1]; ++e) {
            const NodeId v = reversed.sources[e];
            add_to_winners<T>(micro, {&x[u][at], reversed.weights[e]},
                              {.maximum = widen(micro, &y[v][at], length, maximum.data()),
                               .shares = widen(micro, &dy[v][at], length, shares.data()),
                               .factor = reversed.weights[e],
                               .out = out,
                               .length = length});
          }
        });
      }
    }
  });
}

/// For one node: `x` and `dx` are `[positions, channels]`.
template <class T>
void pool_max_backward(const Microkernels& micro, Rows<const T> x, const T* y, const T* dy,
                       Rows<T> dx, bool accumulate) {
  Room<T> room;
  std::array<float, stretch_size> shares;  // NOLINT(*-member-init): filled below
  for (std::size_t at = 0; at < x.width; at += stretch_size) {
    const std::size_t length = std::min(stretch_size, x.width - at);
    const float* const maximum = widen(micro, y + at, length, room.data());
    const auto candidate = [&](std::size_t p) { return Candidate<T>{&x[p][at], 1}; };
    share_among_ties<T>(micro, x.count, candidate, maximum, dy + at,
                        std::span(shares.data(), length));
    for (std::size_t p = 0; p < x.count; ++p) {
      sum_into(micro, &dx[p][at], length, accumulate, [&](auto* out) {
        add_to_winners(micro, candidate(p),
                       {.maximum = maximum, .shares = shares.data(), .out = out, .length = length});
      });
    }
  }
}

}  // namespace sagebrush::detail::cpu
