#pragma once

// Gradients of maxima. The winners are found again by comparison, so the forward pass stores no
// indices.

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/engine.hpp"

namespace sagebrush::detail::cpu {

inline constexpr std::size_t tie_chunk = 1024;

/// One of the rows that a maximum was taken over.
struct Candidate {
  const float* row;
  float weight;
};

/// `shares = gradient / number of candidates that tie`, over `[first, first + shares.size())`,
/// which is at most `tie_chunk` long.
inline void share_among_ties(const Microkernels& micro, std::size_t candidates,
                             FunctionRef<Candidate(std::size_t)> candidate, const float* maximum,
                             const float* gradient, std::size_t first, std::span<float> shares) {
  std::array<float, tie_chunk> ties;  // NOLINT(*-member-init): filled below
  std::fill_n(ties.begin(), shares.size(), 0.0F);
  for (std::size_t i = 0; i < candidates; ++i) {
    const Candidate c = candidate(i);
    micro.add_to_winners({.x = c.row + first,
                          .weight = c.weight,
                          .maximum = maximum + first,
                          .out = ties.data(),
                          .length = shares.size()});
  }
  for (std::size_t i = 0; i < shares.size(); ++i) {
    shares[i] = gradient[first + i] / std::max(ties[i], 1.0F);
  }
}

inline void aggregate_max_backward(Engine& engine, Rows<const float> x, Rows<const float> y,
                                   Rows<float> dy, const Adjacency& edges,
                                   const Adjacency& reversed, Sink<float> sink) {
  const std::size_t width = x.width;
  engine.for_ranges(y.count, width, [&](std::size_t first, std::size_t end) {
    for (std::size_t v = first; v < end; ++v) {
      const auto candidate = [&](std::size_t i) {
        const EdgeId e = edges.offsets[v] + i;
        return Candidate{x[edges.sources[e]].data(), edges.weights.empty() ? 1 : edges.weights[e]};
      };
      for (std::size_t at = 0; at < width; at += tie_chunk) {
        share_among_ties(engine.micro, edges.offsets[v + 1] - edges.offsets[v], candidate,
                         y[v].data(), dy[v].data(), at,
                         dy[v].subspan(at, std::min(tie_chunk, width - at)));
      }
    }
  });

  const Rows<float> dx = sink.view.by_node();
  engine.for_ranges(x.count, width, [&](std::size_t first, std::size_t end) {
    for (std::size_t u = first; u < end; ++u) {
      if (!sink.accumulate) std::fill_n(dx[u].data(), width, 0.0F);
      for (EdgeId e = reversed.offsets[u]; e < reversed.offsets[u + 1]; ++e) {
        const NodeId v = reversed.sources[e];
        engine.micro.add_to_winners({.x = x[u].data(),
                                     .weight = reversed.weights[e],
                                     .maximum = y[v].data(),
                                     .shares = dy[v].data(),
                                     .factor = reversed.weights[e],
                                     .out = dx[u].data(),
                                     .length = width});
      }
    }
  });
}

/// For one node: `x` and `dx` are `[positions, channels]`.
inline void pool_max_backward(const Microkernels& micro, Rows<const float> x, const float* y,
                              const float* dy, Rows<float> dx, bool accumulate) {
  if (!accumulate) std::fill_n(dx.data, dx.size(), 0.0F);
  const auto candidate = [&](std::size_t p) { return Candidate{x[p].data(), 1}; };
  std::array<float, tie_chunk> shares;  // NOLINT(*-member-init): filled below
  for (std::size_t at = 0; at < x.width; at += tie_chunk) {
    const std::size_t length = std::min(tie_chunk, x.width - at);
    share_among_ties(micro, x.count, candidate, y, dy, at, std::span(shares.data(), length));
    for (std::size_t p = 0; p < x.count; ++p) {
      micro.add_to_winners({.x = &x[p][at],
                            .maximum = y + at,
                            .shares = shares.data(),
                            .out = &dx[p][at],
                            .length = length});
    }
  }
}

}  // namespace sagebrush::detail::cpu
