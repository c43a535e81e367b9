#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

#include "sagebrush/dist/detail/lookup_tensor.hpp"
#include "sagebrush/model/detail/embedding_input.hpp"
#include "sagebrush/nn/tape.hpp"

namespace sagebrush::detail {

/// The embedding's row for each row of `x`, repeated at each position of `grid`.
template <class Ctx>
Tensor<Ctx> look_up(EmbeddingInput& embedding, const Tensor<Ctx>& x, const Grid& grid) {
  using T = typename Ctx::Scalar;
  Tape<Ctx>& tape = x.tape();
  const std::span<const NodeId> ids = x.nodes();
  if (ids.size() != x.rows()) {
    fail("Network: its embedding needs to know the input's nodes; give it tape.input(batch), or ",
         "name them with of_nodes()");
  }
  const std::size_t width = embedding.width();
  const Layout layout{.rows = ids.size(), .channels = width, .grid = grid};
  const LookupTensor<Ctx> rows(tape, layout);
  embedding.look_up(ids, [&](std::size_t i, const float* row) { rows.set(i, row); });

  const auto take = [&ctx = tape.context(), &embedding, ids, width,
                     row_size = layout.row_size()](std::span<const T> gradient) {
    if constexpr (Ctx::scales_loss) {
      const auto is_finite = [](T value) { return std::isfinite(static_cast<float>(value)); };
      if (ctx.loss_scaler() != nullptr && !std::all_of(gradient.begin(), gradient.end(), is_finite))
        report_overflow(ctx);
    }
    const float factor = embedding.gradient_share() / ctx.loss_scale();
    embedding.add_gradients(ids, [=](std::size_t i, float* sum) {
      for (std::size_t at = 0; at < row_size; at += width)
        add_row(sum, &gradient[(i * row_size) + at], width, factor);
    });
  };
  return rows.record(take).of_nodes(ids);
}

}  // namespace sagebrush::detail
