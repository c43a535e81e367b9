#pragma once

#include <array>
#include <numeric>
#include <sagebrush/backend/cpu.hpp>
#include <sagebrush/dist/embedding.hpp>
#include <span>
#include <vector>

#include "support/inputs.hpp"

namespace test {

inline constexpr std::array<sb::SparseOptimizer, 4> sparse_optimizers = {
    sb::SparseSgd{.lr = 0.3F}, sb::SparseAdam{.lr = 0.1F, .beta1 = 0.7F},
    sb::SparseAdaGrad{.lr = 0.1F, .epsilon = 0.01F}, sb::SparseRmsProp{.alpha = 0.8F}};

inline std::vector<sb::NodeId> first_ids(std::size_t count) {
  std::vector<sb::NodeId> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

inline std::vector<float> rows_of(const sb::Embedding& table) {
  return table.gather(first_ids(table.rows()));
}

/// Gives the rows of `ids` this gradient, through a tape.
template <class Ctx>
void send_gradient(Ctx& ctx, const sb::Embedding& table, const std::vector<sb::NodeId>& ids,
                   const std::vector<float>& gradient) {
  sb::Tape tape(ctx);
  tape.backward(table(tape, ids), gradient);
}

/// A backward pass whose gradient depends on the rows, so that a stale row shows for ever after.
inline void pull_rows(sb::Context<sb::Cpu>& ctx, const sb::Embedding& table,
                      const std::vector<sb::NodeId>& ids, Random& random) {
  sb::Tape tape(ctx);
  const auto rows = table(tape, ids);
  std::vector<float> gradient = rows.to_vector();
  for (float& value : gradient) value -= random.real();
  tape.backward(rows, gradient);
}

/// Steps `[first, end)` of a run with duplicates, and with batches of up to `most` ids.
inline void train_rows(sb::Context<sb::Cpu>& ctx, sb::Embedding& table, std::size_t first,
                       std::size_t end, std::size_t most = 40) {
  for (std::size_t step = first; step < end; ++step) {
    Random random(step);
    for (std::size_t pass = 0; pass <= step % 2; ++pass)
      pull_rows(ctx, table, random.ids(1 + random.below(most), table.rows()), random);
    table.step();
  }
}

}  // namespace test
