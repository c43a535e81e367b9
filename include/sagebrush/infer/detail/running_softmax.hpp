#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <span>
#include <vector>

#include "sagebrush/backend/cpu/precision.hpp"
#include "sagebrush/backend/cpu/simd/baseline.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/nn/detail/split_layer.hpp"

namespace sagebrush::detail {

/// Attention over a node's in-edges, which come a few at a time.
///
/// Each head keeps its largest score so far, and its sums are of `exp(score - largest)`. When a
/// larger score comes, the sums shrink to match. So no edge is needed twice.
///
/// A node's state is a row of floats: its heads' sums of messages, which are channels first, then
/// each head's sum of shares, each head's largest score, and the node's side of the scores.
class RunningSoftmax {
  using Reducer = void (*)(const cpu::Reduction&);
  using Shares = std::array<float, cpu::Reduction::most_rows>;

 public:
  /// `scores` must outlive it. `message` is the layout of one row of type `dtype`.
  RunningSoftmax(const cpu::Microkernels& micro, const EdgeScores& scores, const Layout& message,
                 DType dtype)
      : heads_(scores.heads),
        slope_(scores.slope),
        positions_(message.positions()),
        width_(result_of(scores, message).row_size()),
        head_size_(width_ / heads_),
        micro_(micro.for_width(head_size_)),
        dtype_(dtype),
        sum_(micro_.sum.at(static_cast<std::size_t>(dtype))) {
    for (const float weight : scores.weights)
      weights_.insert(weights_.end(), positions_, weight / static_cast<float>(positions_));
  }

  static Layout result_of(const EdgeScores& scores, const Layout& message) {
    return message.with_channels(message.channels - (scores.weights.empty() ? scores.heads : 0));
  }

  /// The floats in a node's state.
  static std::size_t state_size(const EdgeScores& scores, const Layout& message) {
    const std::size_t width = result_of(scores, message).row_size();
    return width + (2 * scores.heads) + (scores.weights.empty() ? scores.heads : width);
  }

  /// The floats at the start of a state that are sums.
  std::size_t sums_size() const { return width_ + heads_; }

  /// `own` is the node's row of SplitLayer::Projected::own, of the messages' type.
  void start(float* state, const std::byte* own) const {
    std::fill_n(state, sums_size(), 0.0F);
    std::fill_n(state + sums_size(), heads_, no_score);
    convert(own, 0, weights_.empty() ? heads_ : width_, own_side(state));
  }

  /// Adds up to Reduction::most_rows edges. One of weight 0 takes no part.
  void add(float* state, std::span<const std::byte* const> rows, const float* weights) const {
    Shares shares;  // NOLINT(*-member-init): filled below
    for (std::size_t head = 0; head < heads_; ++head) {
      float& largest = state[sums_size() + head];
      const float before = largest;
      for (std::size_t i = 0; i < rows.size(); ++i) {
        shares[i] = weights[i] == 0 ? no_score : score(rows[i], own_side(state), head);
        largest = std::max(largest, shares[i]);
      }
      float* const sums = state + (head * head_size_);
      float& total = state[width_ + head];
      if (largest != before && before != no_score) {
        const float factor = std::exp(before - largest);
        micro_.scale({sums, sums, head_size_}, factor);
        total *= factor;
      }
      for (std::size_t i = 0; i < rows.size(); ++i) {
        const float share = weights[i] == 0 ? 0 : std::exp(shares[i] - largest);
        total += share;
        shares[i] = share * weights[i];
      }
      sum_({.rows = rows,
            .weights = shares.data(),
            .first = head * head_size_,
            .length = head_size_,
            .out = sums,
            .resume = true});
    }
  }

  std::span<const float> largest_scores(const float* state) const {
    return {state + sums_size(), heads_};
  }

  /// Shrinks sums that were set aside when the largest scores were `before`.
  void catch_up(std::span<double> sums, std::span<const float> before, const float* state) const {
    for (std::size_t head = 0; head < heads_; ++head) {
      if (before[head] == no_score) continue;
      const double factor = std::exp(double{before[head]} - largest_scores(state)[head]);
      for (double& sum : sums.subspan(head * head_size_, head_size_)) sum *= factor;
      sums[width_ + head] *= factor;
    }
  }

  /// Leaves the node's result at the start of its state.
  void finish(float* state) const {
    for (std::size_t head = 0; head < heads_; ++head) {
      float* const sums = state + (head * head_size_);
      const float total = state[width_ + head];
      if (total != 0) micro_.scale({sums, sums, head_size_}, 1 / total);
    }
  }

 private:
  static constexpr float no_score = -std::numeric_limits<float>::infinity();

  float* own_side(float* state) const { return state + sums_size() + heads_; }
  float leaky(float x) const { return std::max(x, 0.0F) + (slope_ * std::min(x, 0.0F)); }

  // NOLINTNEXTLINE(readability-non-const-parameter): the microkernel writes to it
  void convert(const std::byte* row, std::size_t first, std::size_t length, float* to) const {
    sum_({.rows = {&row, 1}, .first = first, .length = length, .out = to});
  }

  /// Calls `visit(floats, offset, count)` for the stretches of `length` elements from `first` on.
  template <class Visit>
  void for_floats(const std::byte* row, std::size_t first, std::size_t length, Visit visit) const {
    if (dtype_ == DType::float32) {
      visit(reinterpret_cast<const float*>(row) + first, first, length);
      return;
    }
    cpu::Uninitialised<float> room;
    for (std::size_t at = first; at < first + length; at += cpu::stretch_size) {
      const std::size_t count = std::min(cpu::stretch_size, first + length - at);
      convert(row, at, count, room.data());
      visit(room.data(), at, count);
    }
  }

  float score(const std::byte* row, const float* own, std::size_t head) const {
    float sum = 0;
    if (!weights_.empty()) {
      for_floats(row, head * head_size_, head_size_,
                 [&](const float* x, std::size_t at, std::size_t count) {
                   sum += weighted_sum(x, own + at, &weights_[at], count);
                 });
      return sum;
    }
    for_floats(row, width_ + (head * positions_), positions_,
               [&](const float* x, std::size_t /*at*/, std::size_t count) {
                 for (std::size_t i = 0; i < count; ++i) sum += x[i];
               });
    return leaky((positions_ == 1 ? sum : sum / static_cast<float>(positions_)) + own[head]);
  }

  /// The sum of `weights * leaky(x + y)`.
  float weighted_sum(const float* x, const float* y, const float* weights,
                     std::size_t count) const {
    // A head is too short to repay a microkernel's call.
    namespace simd = cpu::baseline;
    simd::Vec sums{};
    std::size_t i = 0;
    for (; i + simd::lanes <= count; i += simd::lanes) {
      const simd::Vec both = simd::load(x + i) + simd::load(y + i);
      sums += simd::load(weights + i) * (both > 0 ? both : both * slope_);
    }
    float sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    for (; i < count; ++i) sum += weights[i] * leaky(x[i] + y[i]);
    return sum;
  }

  std::size_t heads_;
  float slope_;
  std::size_t positions_;
  std::size_t width_;  // Of a result.
  std::size_t head_size_;
  const cpu::Microkernels& micro_;
  DType dtype_;
  Reducer sum_;
  std::vector<float> weights_;  // GATv2's, for each element, over the number of positions.
};

}  // namespace sagebrush::detail
