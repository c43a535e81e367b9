#pragma once

// Joins the readouts of the pieces of one graph, on the host.
//
// A partial readout is the readout of some of the nodes, and then one more number: the logarithm of
// those nodes' total weight. A node weighs 1, or with attention the exponential of its score.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/detail/batch_sums.hpp"
#include "sagebrush/core/readout.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush::detail {

/// `log(exp(a) + exp(b))`
inline double log_add(double a, double b) {
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

inline void merge_readouts(Readout kind, std::span<double> total, std::span<const double> more) {
  total.back() = log_add(total.back(), more.back());
  const double share = std::exp(more.back() - total.back());
  for (std::size_t i = 0; i + 1 < total.size(); ++i) {
    if (kind == Readout::sum) {
      total[i] += more[i];
    } else if (kind != Readout::max) {
      total[i] += share * (more[i] - total[i]);
    } else if (more[i] > total[i] || std::isnan(more[i])) {
      total[i] = more[i];
    }
  }
}

/// Turns the readout of one piece of a graph into that of the whole graph.
template <class Ctx>
class PieceReadout {
  using T = typename Ctx::Scalar;

 public:
  /// `own` is the piece's readout. With attention, `scores` are those of its nodes.
  PieceReadout(Readout kind, std::uint64_t site, const Tensor<Ctx>& own,
               const std::optional<Tensor<Ctx>>& scores)
      : kind_(kind), site_(site), part_(own.tape().batch_part()), own_(own), scores_(scores) {
    if (part_.sums != nullptr) return;
    fail("readout: the loader has cut graph ", part_.graphs.front(),
         " into pieces; let its `fits` ", "accept a whole graph, or train with fit()");
  }

  Tensor<Ctx> operator()() const {
    Tape<Ctx>& tape = own_.tape();
    const std::vector<double> all = whole(partial());
    const TensorView<T> y = tape.allocate(own_.layout());
    upload(std::span(all).first(all.size() - 1), y);
    return tape.record(y, own_.needs_gradient(), [*this](TensorView<T> dy) { backward(dy); });
  }

 private:
  std::vector<double> download(TensorView<const T> from) const {
    std::vector<T> values(from.layout.size());
    own_.tape().backend().copy(values.data(), from.data, values.size() * sizeof(T));
    std::vector<double> wide(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) wide[i] = static_cast<Real<T>>(values[i]);
    return wide;
  }

  void upload(std::span<const double> from, TensorView<T> to) const {
    std::vector<T> values(from.size());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = T(static_cast<Real<T>>(from[i]));
    own_.tape().backend().copy(to.data, values.data(), values.size() * sizeof(T));
  }

  void add_gradient(const Tensor<Ctx>& x, std::span<const double> values) const {
    if (!x.needs_gradient()) return;
    const TensorView<T> staged = x.tape().allocate(x.layout());
    upload(values, staged);
    x.tape().backend().add(staged, x.tape().gradient_of(x));
  }

  std::vector<double> partial() const {
    double log_weight = std::log(static_cast<double>(part_.piece.nodes));
    if (scores_) {
      const std::vector<double> scores = download(scores_->values());
      log_weight = scores.front();
      for (const double score : std::span(scores).subspan(1, part_.piece.nodes - 1))
        log_weight = log_add(log_weight, score);
    }
    std::vector<double> values = download(own_.values());
    values.push_back(log_weight);
    return values;
  }

  std::vector<double> whole(std::vector<double> values) const {
    part_.sums->over_graph({site_, Direction::forward}, part_.piece, values,
                           [&](std::span<double> total, std::span<const double> more) {
                             merge_readouts(kind_, total, more);
                           });
    return values;
  }

  void backward(TensorView<T> dy) const {
    const std::vector<double> own = partial();
    const std::vector<double> all = whole(own);
    const std::size_t width = own.size() - 1;
    // The pieces add up their gradients, and count those of them that have each channel's maximum.
    std::vector<double> sums = download(dy);
    for (std::size_t i = 0; i < width; ++i) sums.push_back(own[i] == all[i] ? 1 : 0);
    part_.sums->over_graph({site_, Direction::backward}, part_.piece, sums, BatchSums::add);

    const double share = kind_ == Readout::sum ? 1 : std::exp(own.back() - all.back());
    std::vector<double> gradient(width);
    double by_log_weight = 0;
    for (std::size_t i = 0; i < width; ++i) {
      gradient[i] = share * sums[i];
      by_log_weight += gradient[i] * (own[i] - all[i]);
      if (kind_ == Readout::max) gradient[i] = own[i] == all[i] ? sums[i] / sums[width + i] : 0;
    }
    add_gradient(own_, gradient);
    if (!scores_) return;
    std::vector<double> by_score = download(scores_->values());
    for (double& score : by_score) score = by_log_weight * std::exp(score - own.back());
    std::ranges::fill(std::span(by_score).subspan(part_.piece.nodes), 0);
    add_gradient(*scores_, by_score);
  }

  Readout kind_;
  std::uint64_t site_;
  BatchPart part_;
  Tensor<Ctx> own_;
  std::optional<Tensor<Ctx>> scores_;
};

/// What every readout ends with. `own` has a row for each of the block's destinations.
template <class Ctx>
Tensor<Ctx> of_whole_graphs(Readout kind, const Tensor<Ctx>& own, const Block& block,
                            const std::optional<Tensor<Ctx>>& scores = {}) {
  Tape<Ctx>& tape = own.tape();
  const std::uint64_t site = tape.keys_drawn();
  tape.next_key();
  const BatchPart& part = tape.batch_part();
  if (part.sums != nullptr) part.sums->needs().readout = true;
  const std::span<const NodeId> graphs = block.details().graphs;
  if (part.piece.whole == 0 || graphs.empty()) return own.of_nodes(graphs);
  return PieceReadout<Ctx>(kind, site, own, scores)().of_nodes(graphs);
}

}  // namespace sagebrush::detail
