#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/dist/detail/lookup_tensor.hpp"
#include "sagebrush/dist/embedding_table.hpp"
#include "sagebrush/nn/parameter.hpp"
#include "sagebrush/nn/tape.hpp"
#include "sagebrush/store/no_features.hpp"

namespace sagebrush {

struct EmbeddingOptions {
  std::size_t rows = 0;
  std::size_t width = 0;
  SparseOptimizer optimizer = SparseAdam();
  Init init = Init::fan_in;
  std::uint64_t seed = 0;  ///< Joins the context's. Tables with the same seeds start alike.
};

/// A trainable row of floats for each id, with its own sparse optimizer. It lies in host memory, or
/// in a file behind a cache, on one process or spread over ranks. It serves one thread at a
/// time, and its context must outlive it.
///
/// With several ranks, every rank makes the same calls in the same order, each with ids of its own
/// or with none. A call that fails on one rank throws on all.
class Embedding {
 public:
  template <class Ctx>
  Embedding(Ctx& ctx, const EmbeddingOptions& options, const EmbeddingStorage& storage = {})
      : Embedding(
            ctx, std::make_unique<detail::EmbeddingTable>(ctx.budget(), header_of(options),
                                                          start_of(ctx.key(), options), storage)) {}

  /// What save() wrote, with its optimizer, for any storage and any number of ranks. Rank 0 reads
  /// the folder, which training does not change.
  template <class Ctx>
  static Embedding open(Ctx& ctx, const std::filesystem::path& folder,
                        const EmbeddingStorage& storage = {}) {
    return Embedding(ctx, detail::EmbeddingTable::open(ctx.budget(), folder, storage));
  }

  std::size_t rows() const { return table_->header().rows; }
  std::size_t width() const { return table_->header().width; }

  /// Whether this rank's rows are all in memory.
  bool is_in_memory() const { return table_->is_in_memory(); }

  /// The rows of `ids`, as a tensor. Their gradients add up in this table until step(), so it must
  /// live until the tape's backward() has returned. Dropout masks each row by its id. Blocks.
  template <class Ctx>
  Tensor<Ctx> operator()(Tape<Ctx>& tape, std::span<const NodeId> ids) const {
    using T = typename Ctx::Scalar;
    detail::LookupTensor<Ctx> out;
    std::span<NodeId> kept;
    table_->together([&] {
      if (&tape.context().budget() != &table_->budget()) {
        detail::fail("Embedding: the table and the tape have different contexts; use one for both");
      }
      out = detail::LookupTensor<Ctx>(tape, {ids.size(), width()});
      if (tape.training()) kept = tape.template allocate_on_host<NodeId>(ids.size());
    });
    table_->gather(ids, width(), [&](std::size_t i, const float* row) { out.set(i, row); });
    const auto take = [&ctx = tape.context(), table = table_.get(),
                       kept](std::span<const T> gradient) {
      table->gradient().add(kept, gradient.data(), 1 / ctx.loss_scale());
    };
    if (!tape.training()) return out.record(take);

    const RandomKey key = detail::stream(tape.context().key(), detail::Stream::lookups);
    tape.offer_key(key.derive(steps()).derive(lookups_++));
    std::copy(ids.begin(), ids.end(), kept.begin());
    return out.record(take).of_nodes(kept);
  }

  /// Sums each row's gradients, over the ranks too, updates those rows, and clears the gradients.
  /// In fp16, a step whose gradients overflowed is skipped, and so is the next of the context's
  /// optimizer, which lowers the loss scale: so call this first.
  void step() {
    const std::uint64_t before = steps();
    if (!table_->step(static_cast<bool>(report_overflow_))) report_overflow_();
    if (steps() != before) lookups_ = 0;
  }

  /// Forgets this rank's gradients, such as those of a backward pass that threw.
  void clear_gradients() { table_->gradient().clear(); }

  /// The steps taken, without those that had no gradient or were skipped.
  std::uint64_t steps() const { return table_->header().steps; }

  float lr() const { return table_->header().rule.lr; }
  void set_lr(float lr) { table_->set_lr(lr); }

  /// A copy of the rows of `ids`, one after the other.
  std::vector<float> gather(std::span<const NodeId> ids) const {
    std::vector<float> out(ids.size() * width());
    table_->gather(ids, width(), [&, n = width()](std::size_t i, const float* row) {
      std::copy_n(row, n, &out[i * n]);
    });
    return out;
  }

  /// Overwrites the rows of `ids`, and leaves their optimizer state. Of duplicates, the last wins,
  /// and of ranks, the highest.
  void assign(std::span<const NodeId> ids, std::span<const float> values) {
    table_->assign(ids, values, width());
  }

  /// Writes the values and the optimizer's state as a folder, which appears or is replaced whole.
  /// Rank 0 does the writing. Gradients that wait for a step are not saved.
  void save(const std::filesystem::path& folder) const { table_->save(folder); }

 private:
  template <class Ctx>
  Embedding(Ctx& ctx, std::unique_ptr<detail::EmbeddingTable> table) : table_(std::move(table)) {
    if constexpr (Ctx::scales_loss) {
      if (ctx.loss_scaler() != nullptr) report_overflow_ = [&ctx] { detail::report_overflow(ctx); };
    }
  }

  static detail::EmbeddingHeader header_of(const EmbeddingOptions& options) {
    return {options.rows, options.width, 0, detail::SparseRule::of(options.optimizer)};
  }

  static detail::EmbeddingStart start_of(RandomKey key, const EmbeddingOptions& options) {
    return {detail::stream(key, detail::Stream::embeddings).derive(options.seed),
            options.init != Init::zeros};
  }

  std::unique_ptr<detail::EmbeddingTable> table_;
  mutable std::uint64_t lookups_ = 0;      // Since the last step.
  std::function<void()> report_overflow_;  // Empty without loss scaling.
};

}  // namespace sagebrush
