#pragma once

#include <cstddef>
#include <span>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush {

/// The dot product of rows `left[i]` and `right[i]` of `embeddings`, for each i: `[pairs, 1]` in
/// full precision, the logits of link prediction. The two lists are copied onto the tape.
template <class Ctx>
Loss<Ctx> pair_scores(const Tensor<Ctx>& embeddings, std::span<const NodeId> left,
                      std::span<const NodeId> right) {
  if (left.size() != right.size()) {
    detail::fail("pair_scores: ", left.size(), " left rows and ", right.size(),
                 " right ones; give one of each for every pair");
  }
  Tape<Ctx>& tape = embeddings.tape();
  const std::size_t rows = embeddings.rows();
  const auto upload = [&](std::span<const NodeId> side) {
    for (const NodeId row : side) {
      if (row < rows) continue;
      detail::fail("pair_scores: a pair has row ", detail::id_text(row), ", but there are ", rows,
                   " embeddings; give places among the batch's seeds, not node ids");
    }
    const std::span<NodeId> copy = tape.template allocate<NodeId>(side.size());
    tape.backend().copy(copy.data(), side.data(), side.size_bytes());
    return copy;
  };
  const kernel::Pairs pairs{upload(left), upload(right)};
  const auto scores = tape.template allocate<Real<typename Ctx::Scalar>>(Layout{left.size(), 1});
  tape.backend().pair_scores(embeddings.values(), pairs, scores);

  const auto backward = [&tape, embeddings, pairs](auto dscores) {
    // A row's gradient is a weighted sum of its partners, which is an aggregation.
    const kernel::Reversed partners{tape.template allocate<EdgeId>(embeddings.rows() + 1),
                                    tape.template allocate<NodeId>(2 * pairs.left.size()),
                                    tape.template allocate<float>(2 * pairs.left.size())};
    tape.backend().list_partners(pairs, dscores, partners);
    tape.backend().aggregate_backward(embeddings.values(), partners, tape.gradient_of(embeddings));
  };
  return tape.record(scores, embeddings.needs_gradient(), backward).of_nodes({});
}

}  // namespace sagebrush
