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
#include "sagebrush/graph/detail/edge_scan.hpp"
#include "sagebrush/nn/elementwise.hpp"
#include "sagebrush/nn/message_passing.hpp"
#include "sagebrush/nn/target_scaling.hpp"
#include "sagebrush/train/detail/history_keeper.hpp"
#include "sagebrush/train/layerwise.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush {

/// When ControlVariates makes its first pass over the graph.
enum class HistoryFill : std::uint8_t {
  now,
  /// When fit() starts, which saves a pass if it scales the inputs or resumes a run.
  in_fit,
};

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
  ControlVariates(const M& model, const Dataset& dataset, InferOptions options = {},
                  HistoryFill fill = HistoryFill::now)
      : model_(&model),
        dataset_(&dataset),
        history_(std::make_unique<detail::HistoryKeeper<M>>(model, dataset, std::move(options))) {
    if (fill == HistoryFill::now) refresh();
  }

  /// The fanouts for a sampler: these, less what the first layer does not need.
  std::vector<int> fanouts(std::vector<int> wanted) const {
    if (!wanted.empty() && history_->has_exact_input()) wanted.back() = 0;
    return wanted;
  }

  /// Makes the history current, with dropout off. Training steps update only their own rows.
  void refresh() { history_->refresh(); }

  Tensor<Ctx> operator()(Tensor<Ctx> x, std::span<const Block> blocks) const {
    if (!x.tape().training() || blocks.size() != depth()) return (*model_)(x, blocks);
    x = encode(x);
    for (std::size_t i = 0; i < depth(); ++i) {
      if (!history_->is_corrected(i)) {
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
  bool is_in_memory() const { return history_->is_in_memory(); }

  static bool keeps_history() { return true; }

  /// For fit(). The history comes last, since it is computed from the model's own.
  detail::ExternalStates external_states() const {
    detail::ExternalStates states = detail::external_states_of(*model_);
    states.push_back(history_.get());
    return states;
  }

  // Evaluation and inference run the model itself.
  Ctx& context() const { return model_->context(); }
  void attach(const Dataset& dataset) const { detail::attach(*model_, dataset); }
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
    const bool is_exact = layer == 0 && history_->has_exact_input();
    const TensorView<T> known = tape.allocate(x.layout().with_rows(block.num_destinations()));
    const Rows<T> terms = on_host(tape, known.by_node());
    const Rows<const T> current = is_exact ? Rows<const T>() : download(tape, x.values().by_node());
    if (block.nodes().empty()) {  // As when the planner measures a step.
      std::fill_n(terms.data, terms.size(), T{});
    } else {
      const detail::RowTable& table = history_->table(layer);
      for (std::size_t v = 0; v < terms.count; ++v) {
        if (is_exact) {
          table.read_run(block.nodes()[v], std::as_writable_bytes(terms[v]));
        } else {
          history_term(table, block, v, terms[v]);
        }
      }
      for (std::size_t u = 0; u < current.count; ++u)
        history_->update(layer, block.nodes()[u], current[u]);
    }
    if (!computes_on_host) tape.backend().copy(known.data, terms.data, terms.flat().size_bytes());
    return is_exact ? tape.record(known) : aggregate(x, block) + tape.record(known);
  }

  /// `mean_all(history) - mean_sampled(history)` for one destination.
  void history_term(const detail::RowTable& table, const Block& block, std::size_t v,
                    std::span<T> row) const {
    sum_.assign(row.size(), 0);
    const auto add = [&](NodeId node, Real<T> factor) {
      table.read_run(node, std::as_writable_bytes(row));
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
  std::unique_ptr<detail::HistoryKeeper<M>> history_;
  mutable std::vector<Real<T>> sum_;
  mutable std::vector<NodeId> neighbors_;
};

namespace detail {

template <class M>
inline constexpr bool is_built_in_model<ControlVariates<M>> = is_built_in_model<M>;

}  // namespace detail
}  // namespace sagebrush
