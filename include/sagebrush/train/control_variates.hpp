#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/graph/edge_scan.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/store/scratch_table.hpp"
#include "sagebrush/train/data_match.hpp"
#include "sagebrush/train/history.hpp"
#include "sagebrush/train/layerwise.hpp"
#include "sagebrush/train/model.hpp"
#include "sagebrush/train/training_state.hpp"

namespace sagebrush {

/// A model whose sampled means are corrected by a history of each layer's input (Chen, Zhu and
/// Song, 2018): `mean_all(history) + mean_sampled(x - history)`. That is unbiased whatever the
/// history holds, and exact when it is current, so a small fanout can do.
///
/// Stored features never change, so a first layer that reads them gets their exact means, from a
/// table, and needs no sample at all. A layer that takes no mean is left as it is. The tables stay
/// in memory if they fit a quarter of the free budget, and otherwise go to scratch files. fit()'s
/// checkpoints hold the history, so a resumed run goes on exactly.
template <LayerwiseModel M>
class ControlVariates {
  using Ctx = detail::ContextOf<M>;
  using T = typename Ctx::Scalar;
  static constexpr bool computes_on_host =
      std::is_same_v<typename Ctx::BackendType::Arena, detail::Arena>;

 public:
  /// Fills the history, in one pass over the graph. `model` and `dataset` must outlive it.
  ControlVariates(const M& model, const Dataset& dataset, InferOptions options = {})
      : model_(&model),
        dataset_(&dataset),
        given_transform_(options.transform),
        options_(std::move(options)),
        history_(std::make_unique<detail::History>(model.context().budget(), model.depth(),
                                                   dataset.features().size(), dtype_of<T>,
                                                   options_.storage.scratch)) {
    refresh();
  }

  /// The fanouts for a sampler: these, less what the first layer does not need.
  std::vector<int> fanouts(std::vector<int> wanted) const {
    if (!wanted.empty() && has_exact_input()) wanted.back() = 0;
    return wanted;
  }

  /// Makes the history current, with dropout off. Training steps update only their own rows.
  void refresh() {
    options_.transform =
        detail::match_features(context().data_record(), *dataset_, given_transform_);
    fill_input_means();
    fill_history();
  }

  /// For fit(), once it has settled the input scaling and `transform`. Makes the history that of
  /// the run to resume, or else that of the weights which training starts from.
  void start_history(const TrainingState* resume, const Transform& transform) const {
    options_.transform = transform;
    // Always anew if rows are preprocessed, so that a resumed run computes them as the first did.
    const bool is_stale = was_preprocessed_ || is_preprocessed();
    if (is_stale) fill_input_means();
    history_->discard_updates();
    if (resume != nullptr && resume->history && history_->restore(*resume->history)) {
      filled_from_.reset();
      return;
    }
    if (resume != nullptr && resume->parameters.size() == context().parameters().size()) {
      const std::vector<Real<T>> values(resume->parameters.begin(), resume->parameters.end());
      context().backend().copy(context().parameters().data(), values.data(),
                               context().parameters().size_bytes());
    }
    if (is_stale || filled_from_ != parameters_checksum()) fill_history();
  }

  Tensor<Ctx> operator()(Tensor<Ctx> x, std::span<const Block> blocks) const {
    if (!x.tape().training() || blocks.size() != depth()) return (*model_)(x, blocks);
    x = encode(x);
    for (std::size_t i = 0; i < depth(); ++i) {
      if (!is_corrected(i)) {
        x = apply_layer(i, x, blocks[i]);
        continue;
      }
      // The layer gets each destination's estimate as its only neighbour.
      const Tensor<Ctx> own = destinations(x, blocks[i]);
      x = apply_layer(i, concat_rows(own, estimate(i, x, blocks[i])),
                      one_each(x.tape(), own.rows()));
    }
    return context().data_record().is_built_in ? restore_targets(x) : x;
  }

  /// Whether no table is on the disk.
  bool is_in_memory() const {
    return history_->is_in_memory() && (!input_means_ || input_means_->is_in_memory());
  }

  static bool keeps_history() { return true; }
  detail::History* kept_history() const { return history_.get(); }

  // Evaluation and inference run the model itself.
  Ctx& context() const { return model_->context(); }
  std::size_t depth() const { return model_->depth(); }
  bool has_encoder() const { return detail::has_encoder(*model_); }
  Tensor<Ctx> encode(const Tensor<Ctx>& x) const { return detail::encode(*model_, x); }
  std::optional<Reduce> neighbor_reduce(std::size_t layer) const {
    return model_->neighbor_reduce(layer);
  }
  Tensor<Ctx> apply_layer(std::size_t layer, const Tensor<Ctx>& x, const Block& block) const {
    return model_->apply_layer(layer, x, block);
  }

 private:
  bool is_corrected(std::size_t layer) const { return neighbor_reduce(layer) == Reduce::mean; }
  bool has_exact_input() const { return is_corrected(0) && !has_encoder(); }

  bool is_preprocessed() const {
    const detail::DataRecord& record = context().data_record();
    return !record.inputs.empty() || !record.edges.empty() || options_.transform.apply;
  }

  std::uint64_t parameters_checksum() const {
    std::vector<std::byte> bytes(context().parameters().size_bytes());
    context().backend().copy(bytes.data(), context().parameters().data(), bytes.size());
    return detail::hash_words(1, bytes);
  }

  /// Runs `stages` on every node. `missing` tables are yet to be made, each within `share_`.
  void run_on_all(
      std::span<const detail::Stage<Ctx>> stages, std::size_t missing,
      detail::FunctionRef<void(std::size_t stage, NodeId, std::span<const T>, Reservation& room)>
          keep) const {
    Budget& budget = context().budget();
    const std::size_t nodes = dataset_->features().size();
    const Reservation held(budget, "the graph and the labels",
                           dataset_->resident_bytes() + (nodes * sizeof(NodeId)));
    std::vector<NodeId> all(nodes);
    std::iota(all.begin(), all.end(), NodeId{0});
    if (!share_)
      share_ = (budget.limit() - std::min(budget.limit(), budget.nominal_used())) / 4 / depth();
    // A pass has planned the budget by the time it knows its rows' width, so set the tables' aside.
    Reservation room(budget, "the history", *share_ * missing);
    detail::run_stages<Ctx>(context(), *dataset_, stages, all, options_,
                            [&](std::size_t stage, std::size_t node, const Layout&, auto row) {
                              keep(stage, static_cast<NodeId>(node), row, room);
                            });
  }

  /// Gives back the room that was set aside for one table, and returns its size.
  std::size_t take_share(Reservation& room) const {
    room.resize(room.bytes() - share_.value_or(0));
    return share_.value_or(0);
  }

  void fill_input_means() const {
    was_preprocessed_ = is_preprocessed();
    input_means_.reset();
    if (!has_exact_input()) return;
    const detail::Stage<Ctx> mean{
        [](const Tensor<Ctx>& x, const Block& block) { return aggregate(x, block); }, Reduce::mean};
    run_on_all({&mean, 1}, 1,
               [&](std::size_t, NodeId node, std::span<const T> row, Reservation& room) {
                 if (!input_means_) {
                   input_means_ = std::make_unique<detail::ScratchTable>(
                       context().budget(), dataset_->features().size(), row.size_bytes(),
                       take_share(room), options_.storage.scratch);
                 }
                 input_means_->write(node, row.data());
               });
  }

  void fill_history() const {
    const std::size_t first_layer = has_encoder() ? 0 : 1;
    std::size_t missing = 0;
    for (std::size_t layer = first_layer; layer < depth(); ++layer)
      missing += is_corrected(layer) && !history_->has_table(layer) ? 1U : 0U;
    history_->discard_updates();
    run_on_all(detail::stages_of(*model_, depth() - 1), missing,
               [&](std::size_t stage, NodeId node, std::span<const T> row, Reservation& room) {
                 const std::size_t layer = first_layer + stage;
                 if (!is_corrected(layer)) return;
                 if (!history_->has_table(layer))
                   history_->add_table(layer, row.size_bytes(), take_share(room));
                 history_->update(layer, node, row.data());
               });
    filled_from_ = parameters_checksum();
  }

  /// Destination v of `rows`, with one edge, from source `rows + v`.
  static Block one_each(Tape<Ctx>& tape, std::size_t rows) {
    const std::span<EdgeId> offsets = tape.template allocate_on_host<EdgeId>(rows + 1);
    const std::span<NodeId> sources = tape.template allocate_on_host<NodeId>(rows);
    std::iota(offsets.begin(), offsets.end(), EdgeId{0});
    std::iota(sources.begin(), sources.end(), static_cast<NodeId>(rows));
    return {2 * rows, tape.finish({offsets, sources})};
  }

  /// The backend's `rows` themselves if the host can touch them, and otherwise room for a copy.
  static Rows<T> on_host(Tape<Ctx>& tape, Rows<T> rows) {
    if (!computes_on_host) rows.data = tape.template allocate_on_host<T>(rows.size()).data();
    return rows;
  }

  /// This waits for a device, because the history is on the host.
  static Rows<const T> download(Tape<Ctx>& tape, Rows<const T> rows) {
    if (computes_on_host) return rows;
    const std::span<T> copy = tape.template allocate_on_host<T>(rows.size());
    tape.backend().copy(copy.data(), rows.data, copy.size_bytes());
    return {copy.data(), rows.count, rows.width};
  }

  Tensor<Ctx> estimate(std::size_t layer, const Tensor<Ctx>& x, const Block& block) const {
    Tape<Ctx>& tape = x.tape();
    const bool is_exact = layer == 0 && has_exact_input();
    const TensorView<T> known = tape.allocate(x.layout().with_rows(block.num_destinations()));
    const Rows<T> terms = on_host(tape, known.by_node());
    const Rows<const T> current = is_exact ? Rows<const T>() : download(tape, x.values().by_node());
    if (block.nodes().empty()) {  // As when the planner measures a step.
      std::fill_n(terms.data, terms.size(), T{});
    } else {
      const detail::ScratchTable& table = is_exact ? *input_means_ : history_->table(layer);
      for (std::size_t v = 0; v < terms.count; ++v) {
        if (is_exact) {
          table.read(block.nodes()[v], terms[v].data());
        } else {
          history_term(table, block, v, terms[v]);
        }
      }
      for (std::size_t u = 0; u < current.count; ++u)
        history_->update(layer, block.nodes()[u], current[u].data());
      filled_from_.reset();
    }
    if (!computes_on_host) tape.backend().copy(known.data, terms.data, terms.flat().size_bytes());
    return is_exact ? tape.record(known) : aggregate(x, block) + tape.record(known);
  }

  /// `mean_all(history) - mean_sampled(history)` for one destination.
  void history_term(const detail::ScratchTable& table, const Block& block, std::size_t v,
                    std::span<T> row) const {
    sum_.assign(row.size(), 0);
    const auto add = [&](NodeId node, Real<T> factor) {
      table.read(node, row.data());
      for (std::size_t i = 0; i < row.size(); ++i) sum_[i] += factor * row[i];
    };
    const auto share = [](std::span<const float> weights, EdgeId edge, std::size_t count) {
      return (weights.empty() ? 1 : weights[edge]) / static_cast<Real<T>>(count);
    };

    const Graph& graph = dataset_->graph();
    const EdgeRange all = graph.in_edges(block.nodes()[v]);
    EdgeId edge = all.first;
    detail::for_each_source(graph, all, neighbors_, [&](NodeId source) {
      add(source, share(graph.weights(), edge++, all.count));
    });
    edge = block.edges().offsets[v];
    for (const NodeId local : block.neighbors(v))
      add(block.nodes()[local], -share(block.edges().weights, edge++, block.neighbors(v).size()));
    for (std::size_t i = 0; i < row.size(); ++i) row[i] = T(sum_[i]);
  }

  const M* model_;
  const Dataset* dataset_;
  Transform given_transform_;
  mutable InferOptions options_;  // With the transform through which the model reads the dataset.
  std::unique_ptr<detail::History> history_;
  mutable std::unique_ptr<detail::ScratchTable> input_means_;  // If it has an exact input.
  mutable std::optional<std::size_t> share_;                   // The memory that a table may take.
  mutable bool was_preprocessed_ = false;                      // When the means were computed.
  // A checksum of the weights that made the whole history, until a step changes it.
  mutable std::optional<std::uint64_t> filled_from_;
  mutable std::vector<Real<T>> sum_;
  mutable std::vector<NodeId> neighbors_;
};

namespace detail {

template <class M>
inline constexpr bool is_built_in_model<ControlVariates<M>> = is_built_in_model<M>;

}  // namespace detail
}  // namespace sagebrush
