#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/io/detail/crc32.hpp"
#include "sagebrush/model/detail/streamed_names.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/train/detail/data_match.hpp"
#include "sagebrush/train/detail/external_state.hpp"
#include "sagebrush/train/detail/history.hpp"
#include "sagebrush/train/fit_options.hpp"
#include "sagebrush/train/layerwise.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush::detail {

/// Makes and fills the tables of ControlVariates, and keeps them in step with fit().
template <LayerwiseModel M>
class HistoryKeeper final : public ExternalState {
  using Ctx = ContextOf<M>;
  using T = typename Ctx::Scalar;

 public:
  HistoryKeeper(const M& model, const Dataset& dataset, InferOptions options)
      : model_(model),
        ctx_(model.context()),
        dataset_(dataset),
        given_transform_(options.transform),
        options_(std::move(options)),
        history_(ctx_.budget(), model.depth(), nodes(), dtype_of<T>, options_.storage.scratch) {
    options_.ranks = Ranks();  // Each rank keeps the whole history.
  }

  bool is_corrected(std::size_t layer) const {
    return model_.neighbor_reduce(layer) == Reduce::mean;
  }
  bool has_exact_input() const { return is_corrected(0) && !has_encoder(model_); }
  bool is_in_memory() const {
    return history_.is_in_memory() && (!input_means_ || input_means_->is_in_memory());
  }

  /// The exact means of a first layer that reads stored rows, or else the layer's history.
  const RowTable& table(std::size_t layer) const {
    if (!is_filled_) {
      fail("ControlVariates: its history was left for fit() to fill; call refresh() before a loop ",
           "of your own");
    }
    return layer == 0 && input_means_ ? *input_means_ : history_.table(layer);
  }

  void update(std::size_t layer, NodeId node, std::span<const T> row) {
    history_.update(layer, node, std::as_bytes(row));
    filled_from_.reset();
  }

  void refresh() {
    attach(model_, dataset_);
    options_.transform = match_features(ctx_.data_record(), dataset_, given_transform_);
    fill_input_means();
    fill_history(nodes());
    is_filled_ = true;
  }

  /// Makes the history that of the run to resume, or else that of the present weights.
  void start(const FitOptions& options, const Ranks& ranks,
             std::size_t /*dataset_bytes*/) override {
    ranks_ = ranks;
    together(ranks, [&] {
      options_.transform = options.transform;
      // Preprocessed rows are always read anew, so that a resumed run sees what the first did.
      const bool is_stale = !is_filled_ || was_preprocessed_ || is_preprocessed();
      if (is_stale) fill_input_means();
      history_.discard_updates();
      const bool is_restored = options.resume && restore(options.resume->streamed);
      if (!is_restored && (is_stale || filled_from_ != parameters_checksum()))
        fill_history(nodes());
      is_filled_ = true;
    });
  }

  void start_part(bool ends_step) override {
    history_.hold_updates(!ends_step || ranks_.size() > 1);
  }
  void step(float /*lr_factor*/, bool /*is_skipped*/) override { history_.commit(ranks_); }
  void add_to(TrainingState& state) override {
    state.streamed[streamed_names::history] = history_.snapshot();
  }
  void finish(bool /*restores_best*/) override { ranks_ = Ranks(); }

 private:
  using Keep =
      FunctionRef<void(std::size_t stage, NodeId, std::span<const T> row, Reservation& room)>;

  std::size_t nodes() const { return dataset_.num_nodes(); }

  bool is_preprocessed() const {
    const DataRecord& record = ctx_.data_record();
    return !record.inputs.empty() || !record.edges.empty() || options_.transform.apply;
  }

  std::uint32_t parameters_checksum() const {
    std::vector<std::byte> bytes(ctx_.parameters().size_bytes());
    ctx_.backend().copy(bytes.data(), ctx_.parameters().data(), bytes.size());
    return Crc32::extended(0, bytes);
  }

  bool restore(const StreamedArrays& arrays) {
    const auto saved = arrays.find(streamed_names::history);
    if (saved == arrays.end()) return false;
    if (!is_filled_) fill_history(1);  // One node shows how wide the tables' rows are.
    filled_from_.reset();
    return history_.restore(saved->second);
  }

  /// Runs `stages` on the first `count` nodes. `missing` tables are yet to be made, each within
  /// `share_`.
  void run(std::span<const Stage<Ctx>> stages, std::size_t count, std::size_t missing, Keep keep) {
    Budget& budget = ctx_.budget();
    const Reservation held(budget, "the graph and the labels",
                           dataset_.resident_bytes() + (nodes() * sizeof(NodeId)));
    std::vector<NodeId> all(count);
    std::iota(all.begin(), all.end(), NodeId{0});
    const std::size_t free = budget.limit() - std::min(budget.limit(), budget.nominal_used());
    if (!share_) share_ = free / 4 / model_.depth();
    // A pass plans the budget before it knows its rows' width, so the tables' room is set aside.
    Reservation room(budget, "the history", *share_ * missing);
    run_stages<Ctx>(ctx_, dataset_, stages, all, options_,
                    [&](std::size_t stage, std::size_t node, const Layout&, auto row) {
                      keep(stage, static_cast<NodeId>(node), row, room);
                    });
  }

  /// Gives back the room that was set aside for one table, and returns its size.
  std::size_t take_share(Reservation& room) const {
    room.resize(room.bytes() - share_.value_or(0));
    return share_.value_or(0);
  }

  void fill_input_means() {
    was_preprocessed_ = is_preprocessed();
    input_means_.reset();
    if (!has_exact_input()) return;
    const Stage<Ctx> mean{
        [](const Tensor<Ctx>& x, const Block& block) { return aggregate(x, block); }, Reduce::mean};
    run({&mean, 1}, nodes(), 1,
        [&](std::size_t, NodeId node, std::span<const T> row, Reservation& room) {
          if (!input_means_) {
            const RowTableSize size{nodes(), row.size_bytes(), take_share(room)};
            input_means_ = std::make_unique<RowTable>(ctx_.budget(), "the input's means", size,
                                                      options_.storage.scratch);
          }
          input_means_->write_run(node, std::as_bytes(row));
        });
  }

  void fill_history(std::size_t count) {
    const std::size_t first_layer = has_encoder(model_) ? 0 : 1;
    std::size_t missing = 0;
    for (std::size_t layer = first_layer; layer < model_.depth(); ++layer)
      missing += is_corrected(layer) && !history_.has_table(layer) ? 1U : 0U;
    history_.discard_updates();
    run(stages_of(model_, model_.depth() - 1), count, missing,
        [&](std::size_t stage, NodeId node, std::span<const T> row, Reservation& room) {
          const std::size_t layer = first_layer + stage;
          if (!is_corrected(layer)) return;
          if (!history_.has_table(layer))
            history_.add_table(layer, row.size_bytes(), take_share(room));
          history_.update(layer, node, std::as_bytes(row));
        });
    filled_from_ = parameters_checksum();
  }

  const M& model_;
  Ctx& ctx_;
  const Dataset& dataset_;
  Transform given_transform_;
  InferOptions options_;  // With the transform through which the model reads the dataset.
  Ranks ranks_;           // Those of the fit() that is running.
  History history_;
  std::unique_ptr<RowTable> input_means_;  // If the first layer has an exact input.
  std::optional<std::size_t> share_;       // The memory that a table may take.
  bool is_filled_ = false;
  bool was_preprocessed_ = false;  // Whether the rows were, when their means were computed.
  // A checksum of the weights that made the whole history, until a step changes it.
  std::optional<std::uint32_t> filled_from_;
};

}  // namespace sagebrush::detail
