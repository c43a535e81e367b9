#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/nn/loss.hpp"
#include "sagebrush/nn/pairs.hpp"
#include "sagebrush/sample/pair_options.hpp"
#include "sagebrush/task/detail/pair_products.hpp"

namespace sagebrush::detail {

/// `x`, with another layout of the same size, in the precision of activations.
template <class Ctx, class From>
Tensor<Ctx> reshaped(const Tensor<Ctx, From>& x, const Layout& layout) {
  using T = typename Ctx::Scalar;
  Tape<Ctx>& tape = x.tape();
  const TensorView<T> y = tape.allocate(layout);
  tape.backend().scale(x.values(), {1}, Sink<T>{{y.data, x.layout()}});
  const auto backward = [&tape, x](TensorView<T> dy) {
    dy.layout = x.layout();
    tape.backend().scale(dy, {1}, tape.gradient_of(x));
  };
  return tape.record(y, x.needs_gradient(), backward).of_nodes({});
}

/// How a batch's seeds are laid out. Each link has a source, a target and its `negatives`.
struct LinkLayout {
  std::size_t negatives = 1;
  std::size_t sharing = 1;  ///< So many links in a row are each paired with the negatives of all.

  std::size_t seeds_per_link() const { return 2 + negatives; }
  std::size_t pooled_negatives() const { return negatives * sharing; }
};

/// What a batch's loss may take beside the scores. Each is empty if it does not apply.
struct LinkTerms {
  /// One for each group of links that share their negatives.
  std::span<const float> item_weights{};
  /// Each node's odds as a negative. The softmax subtracts their logs from the scores.
  std::span<const float> odds{};
};

/// The loss of a batch of links, or a part's share of it.
class LinkObjective {
 public:
  /// For batches of up to `links`, which is a multiple of the layout's `sharing`.
  LinkObjective(LinkLoss kind, LinkLayout layout, std::size_t links)
      : kind_(kind), layout_(layout), links_(links) {
    const std::size_t pairs = pairs_per_link(kind, layout);
    left_.reserve(links * pairs);
    right_.reserve(links * pairs);
    for (std::size_t link = 0; link < links; ++link) list_pairs(link);
    if (kind != LinkLoss::bce) {
      first_columns_.resize(left_.size() / columns());
      return;
    }
    targets_.resize(left_.size());
    const auto count = static_cast<float>(pairs);
    weights_.resize(left_.size(), count / 2 / (count - 1));
    for (std::size_t pair = 0; pair < left_.size(); pair += pairs) {
      targets_[pair] = 1;
      weights_[pair] = count / 2;
    }
  }

  /// This object must live until Tape::backward has returned.
  template <class Ctx>
  Loss<Ctx> operator()(const Tensor<Ctx>& embeddings, const Batch& batch,
                       const LinkTerms& extra = {}) const {
    if (embeddings.rows() != batch.seeds.size()) {
      fail("fit: ", embeddings.rows(), " embeddings for ", batch.seeds.size(),
           " seeds; give the model one layer for each of the batch's blocks");
    }
    const std::size_t pairs = pairs_in(batch.seeds.size());
    const std::size_t all_pairs = pairs_in(batch.step_seeds.size());
    const auto own = [&](const auto& all) { return std::span(all).first(pairs); };
    Loss<Ctx> scores = pair_scores(embeddings, own(left_), own(right_));
    if (kind_ == LinkLoss::softmax && !extra.odds.empty())
      scores = corrected(scores, batch.seeds, extra.odds);
    // Multiplies `usual`, which may be empty, by the weights of the terms' items.
    const auto weighted = [&](std::size_t terms, std::span<const float> usual) {
      if (extra.item_weights.empty()) return usual;
      const std::span<float> all = embeddings.tape().template allocate_on_host<float>(terms);
      const std::size_t per_item = terms / extra.item_weights.size();
      for (std::size_t i = 0; i < terms; ++i)
        all[i] = extra.item_weights[i / per_item] * (usual.empty() ? 1 : usual[i]);
      return std::span<const float>(all);
    };
    if (kind_ == LinkLoss::bce) {
      const Targets targets(own(targets_), 1, weighted(pairs, own(weights_)));
      return binary_cross_entropy(scores, targets.as_part_of(all_pairs));
    }
    const std::size_t rows = pairs / columns();
    const Labels labels(std::span<const Label>(first_columns_).first(rows), weighted(rows, {}));
    return cross_entropy(reshaped(scores, Layout{labels.size(), columns()}),
                         labels.as_part_of(all_pairs / columns()));
  }

  /// The same with DistMult's scores. `vectors` has a row for each link.
  template <class Ctx>
  Loss<Ctx> operator()(const Tensor<Ctx>& embeddings, const Tensor<Ctx>& vectors,
                       const Batch& batch, const LinkTerms& extra = {}) const {
    const std::size_t group = layout_.seeds_per_link();
    const std::size_t rows = embeddings.rows();
    const Tensor<Ctx> sources = pair_product(
        pick_rows(embeddings, rows / group, [&](std::size_t i) { return i * group; }), vectors);
    const auto row_of = [&](std::size_t i) { return i % group == 0 ? rows + (i / group) : i; };
    return (*this)(pick_rows(concat_rows(embeddings, sources), rows, row_of), batch, extra);
  }

  std::size_t links() const { return links_; }

  static std::size_t bytes_for(LinkLoss kind, LinkLayout layout, std::size_t links) {
    return saturating_mul(links,
                          pairs_per_link(kind, layout) * 2 * (sizeof(NodeId) + sizeof(float)));
  }

 private:
  template <class Ctx>
  Loss<Ctx> corrected(const Loss<Ctx>& scores, std::span<const NodeId> seeds,
                      std::span<const float> odds) const {
    using Value = Real<typename Ctx::Scalar>;
    Tape<Ctx>& tape = scores.tape();
    const std::span<Value> of_seeds = tape.template allocate_on_host<Value>(seeds.size());
    for (std::size_t i = 0; i < seeds.size(); ++i) of_seeds[i] = -std::log(odds[seeds[i]]);
    const std::span<Value> shifts = tape.template allocate_on_host<Value>(scores.layout().size());
    for (std::size_t i = 0; i < shifts.size(); ++i) shifts[i] = of_seeds[right_[i]];
    return scores + tape.constant(scores.layout(), std::span<const Value>(shifts));
  }

  static std::size_t pairs_per_link(LinkLoss kind, LinkLayout layout) {
    return kind == LinkLoss::bpr ? 2 * layout.pooled_negatives() : 1 + layout.pooled_negatives();
  }
  std::size_t pairs_in(std::size_t seeds) const {
    return seeds / layout_.seeds_per_link() * pairs_per_link(kind_, layout_);
  }
  /// BPR is the softmax loss of the positive and one negative.
  std::size_t columns() const {
    return kind_ == LinkLoss::bpr ? 2 : pairs_per_link(kind_, layout_);
  }

  void list_pairs(std::size_t link) {
    const std::size_t source = link * layout_.seeds_per_link();
    const auto pair_with = [&](std::size_t row) {
      left_.push_back(static_cast<NodeId>(source));
      right_.push_back(static_cast<NodeId>(row));
    };
    const std::size_t first = link - (link % layout_.sharing);
    for (std::size_t k = 0; k < layout_.pooled_negatives(); ++k) {
      if (k == 0 || kind_ == LinkLoss::bpr) pair_with(source + 1);
      const std::size_t owner = first + (k / layout_.negatives);
      pair_with((owner * layout_.seeds_per_link()) + 2 + (k % layout_.negatives));
    }
  }

  LinkLoss kind_;
  LinkLayout layout_;
  std::size_t links_;
  std::vector<NodeId> left_;
  std::vector<NodeId> right_;
  std::vector<float> targets_;
  std::vector<float> weights_;
  std::vector<Label> first_columns_;  // Zeros.
};

}  // namespace sagebrush::detail
