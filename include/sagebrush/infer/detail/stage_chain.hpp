#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/infer/detail/layer_pass.hpp"
#include "sagebrush/infer/detail/stored_shape.hpp"
#include "sagebrush/infer/detail/stream_pass.hpp"
#include "sagebrush/train/infer_options.hpp"

namespace sagebrush::detail {

/// Takes a stage's output row. `id` is its node, except that the last stage gives the node's place
/// in the list that was asked for.
template <class T>
using StageSink = FunctionRef<void(std::size_t stage, std::size_t id, const Layout& row,
                                   std::span<const T> values)>;

/// Whether the caller's choices let the features be read where they are mapped.
inline bool may_map(const StorageOptions& storage) {
  return storage.cache == Caching::automatic &&
         (storage.reader == ReadMethod::automatic || storage.reader == ReadMethod::mmap);
}

/// Finds the places of nodes in a list that may be in any order and have repeats.
class ListPlaces {
 public:
  ListPlaces(Budget& budget, std::span<const NodeId> nodes)
      : nodes_(nodes), held_(budget, "the lists of nodes", bytes_for(nodes)) {
    if (held_.bytes() == 0) return;
    order_.resize(nodes.size());
    std::iota(order_.begin(), order_.end(), std::size_t{0});
    std::sort(order_.begin(), order_.end(), [&](std::size_t a, std::size_t b) {
      return std::pair(nodes[a], a) < std::pair(nodes[b], b);
    });
  }

  static std::size_t bytes_for(std::span<const NodeId> nodes) {
    return std::is_sorted(nodes.begin(), nodes.end()) ? 0 : nodes.size() * sizeof(std::size_t);
  }

  /// Visits each place of `node`. The nodes must be asked for in rising order.
  void for_each(NodeId node, FunctionRef<void(std::size_t)> visit) {
    for (; next_ < nodes_.size() && nodes_[place(next_)] == node; ++next_) visit(place(next_));
  }

 private:
  std::size_t place(std::size_t rank) const { return order_.empty() ? rank : order_[rank]; }

  std::span<const NodeId> nodes_;
  Reservation held_;
  std::vector<std::size_t> order_;
  std::size_t next_ = 0;
};

/// Runs stages one after another, each for just the nodes that the next one reads.
template <class Ctx, class T = typename Ctx::Scalar>
class StageChain {
  static constexpr bool can_stream =
      std::derived_from<typename Ctx::BackendType, cpu::ExecutorOwner>;

 public:
  /// Makes the plan. All of the arguments must outlive it, and neither list may be empty.
  StageChain(Ctx& ctx, const Dataset& dataset, std::span<const Stage<Ctx>> stages,
             std::span<const NodeId> nodes, const InferOptions& options)
      : ctx_(ctx),
        dataset_(dataset),
        stages_(stages),
        nodes_(nodes),
        options_(options),
        facts_(measure()),
        reach_(ctx.budget(), dataset.graph(), dataset.num_nodes(), nodes, hops_needed()),
        plan_(request()) {}

  std::span<const Pass> passes() const { return plan_.passes(); }
  std::size_t scratch_bytes() const { return plan_.scratch_bytes(); }

  /// `poll` is called now and then, and may throw.
  void run(StageSink<T> sink, FunctionRef<void()> poll) {
    PassInput input{{dataset_.source()}};
    for (const Pass& pass : plan_.passes()) {
      const ScopedFlag scales(ctx_.data_record().reads_features, is_first(pass));
      const ScopedFlag restores(ctx_.data_record().restores_targets, false);
      Output output = open_output(pass);
      if (pass.kind == PassKind::gather) {
        gather(pass, input.messages.rows, output, sink, poll);
      } else if constexpr (can_stream) {
        stream(pass, input, output, sink, poll);
      }
      ctx_.trim();
      if (!output.messages) return;
      input = {output.messages->finish()};
      if (output.own) input.own = output.own->finish();
    }
  }

 private:
  /// Both are null for the last pass.
  struct Output {
    std::unique_ptr<KeptRows> messages;
    std::unique_ptr<KeptRows> own;
  };

  bool is_first(const Pass& pass) const { return &pass == plan_.passes().data(); }
  bool is_last(const Pass& pass) const { return &pass == &plan_.passes().back(); }
  std::size_t next_stage(const Pass& pass) const {
    return pass.kind == PassKind::project ? pass.stage : pass.stage + 1;
  }

  /// Runs each stage on a few rows of zeros, to see its shapes and its memory.
  std::vector<StageFacts> measure() const {
    std::vector<StageFacts> all;
    const AnySource& features = dataset_.source();
    Layout row = PlanRequest::row_layout(features, options_.transform);
    for (const Stage<Ctx>& stage : stages_) {
      const ScopedFlag scales(ctx_.data_record().reads_features, all.empty());
      const ScopedFlag restores(ctx_.data_record().restores_targets, false);
      StageFacts facts{.reads_edges = stage.reads_edges, .input = row};
      const Footprint footprint(
          1, row, PlanRequest::edge_layout(dataset_.edge_features()), [&](const Batch& batch) {
            Tape tape(ctx_, Mode::evaluate);
            facts.output =
                stage.apply(tape.input(batch), batch.blocks.front()).layout().with_rows(1);
            return Footprint::Peaks(tape.bytes(), tape.host_bytes());
          });
      const bool is_plain = features.file() != nullptr ||
                            features.memory().resident >= features.size() * features.row_bytes();
      // A layer of one's own might work on its sources or its edges, whatever it declares.
      const bool sees_a_reduction =
          stage.reduce &&
          (stage.is_built_in || (!footprint.copies_input() && !dataset_.edge_features()));
      facts.can_stream = can_stream && (sees_a_reduction || !stage.reads_edges) &&
                         (!all.empty() || (is_plain && !options_.transform.apply));
      if (facts.can_stream && stage.projection && stage.projection->channels < row.channels)
        facts.projected_channels = stage.projection->channels;
      // Beside the tape: the row as it is stored, twice as floats, and its projections.
      facts.bytes_per_row =
          footprint.per_destination() + (row.row_size() * 8 * sizeof(float)) + 256;
      row = all.emplace_back(facts).output;
    }
    ctx_.trim();
    return all;
  }

  /// The first layer's sources matter only if their rows may be copied or projected.
  std::size_t hops_needed() const {
    const StageFacts& first = facts_.front();
    const bool lists_sources =
        first.projected_channels != 0 ||
        (first.can_stream && first.reads_edges && !may_map(options_.storage));
    return stages_.size() - (lists_sources ? 0 : 1);
  }

  /// The plan goes by nominal sizes, so that the number of threads does not change the rounding. It
  /// leaves a margin for what the real sizes add, and gives way only if they pass that.
  PassPlan::Request request() const {
    const Budget& budget = ctx_.budget();
    const std::size_t lists = ListPlaces::bytes_for(nodes_);
    const auto left = [&](std::size_t used) {
      return budget.limit() - std::min(budget.limit(), used + lists);
    };
    const std::size_t scratch = can_stream ? ctx_.scratch_bytes() : 0;
    const std::size_t nominal =
        left(budget.nominal_used() + scratch - std::min(scratch, thread_scratch_bytes(ctx_)));
    const AnySource& features = dataset_.source();
    return {facts_,
            dataset_.graph(),
            reach_,
            {features.memory().mapped, may_map(options_.storage)},
            sizeof(T),
            std::min(nominal - std::max(nominal / 8, std::min(nominal / 3, MiB(4))),
                     left(budget.used() + scratch))};
  }

  Output open_output(const Pass& pass) const {
    if (is_last(pass)) return {};
    const StageFacts& next = facts_[next_stage(pass)];
    const Layout row =
        pass.projects ? next.input.with_channels(next.projected_channels) : next.input;
    const auto open = [&](RowsPlace place, std::size_t hops) {
      return std::make_unique<KeptRows>(
          ctx_.budget(), reach_, hops,
          KeptRows::Setup{place,
                          {dtype_of<T>, reach_.bound(), stored_shape(row, 4)},
                          plan_.working_bytes() / 32,
                          options_.storage.scratch});
    };
    return {open(pass.messages, pass.hops),
            pass.projects ? open(pass.own, pass.hops - 1) : nullptr};
  }

  /// Tables are channels first, as stores are.
  void keep_row(KeptRows& table, NodeId node, const Layout& row, std::span<const T> values) {
    if (row.positions() != 1) {
      to_channels_first(row, values, turned_);
      values = turned_;
    }
    table.write(node, std::as_bytes(values));
  }

  void gather(const Pass& pass, const AnySource& input, Output& output, StageSink<T> sink,
              FunctionRef<void()> poll) {
    const LoaderOptions loader{.batch_size = options_.batch_size,
                               .shuffle = false,
                               .workers = 2,
                               .transform = is_first(pass) ? options_.transform : Transform(),
                               .training = false,
                               .edge_features = dataset_.edge_features()};
    // The caller's choices are for the features, and for rows that are in a file.
    StorageOptions storage = options_.storage;
    if (!is_first(pass)) storage.place = FeaturePlace::automatic;
    if (!is_first(pass) && input.file() == nullptr) storage = {};
    const LayerPass<Ctx> layer(ctx_, dataset_.graph(), stages_[pass.stage], loader, storage);

    // It takes some nodes at a time, whose three lists fill a fiftieth of the free budget.
    Budget& budget = ctx_.budget();
    const std::size_t free = budget.limit() - std::min(budget.limit(), budget.nominal_used());
    const std::size_t stint = std::max<std::size_t>(free / 640, 1);
    if (!output.messages) {
      for (std::size_t first = 0; first < nodes_.size(); first += stint) {
        layer.run(input, nodes_.subspan(first, std::min(stint, nodes_.size() - first)),
                  [&](std::size_t index, const Layout& row, std::span<const T> values) {
                    poll();
                    sink(pass.stage, first + index, row, values);
                  });
      }
      return;
    }
    const std::size_t most = std::min(stint, reach_.count(pass.hops));
    const Reservation held(budget, "the lists of nodes", most * sizeof(NodeId));
    for (std::vector<NodeId> nodes = reach_.within(pass.hops, 0, most); !nodes.empty();
         nodes = reach_.within(pass.hops, std::size_t{nodes.back()} + 1, most)) {
      layer.run(input, nodes, [&](std::size_t index, const Layout& row, std::span<const T> values) {
        poll();
        keep_row(*output.messages, nodes[index], row, values);
        sink(pass.stage, nodes[index], row, values);
      });
    }
  }

  void stream(const Pass& pass, const PassInput& input, Output& output, StageSink<T> sink,
              FunctionRef<void()> poll) {
    const Stage<Ctx>& stage = stages_[pass.stage];
    std::optional<ListPlaces> places;
    if (!output.messages) places.emplace(ctx_.budget(), nodes_);
    const auto run_chunk = [&](const Batch& batch) {
      Tape tape(ctx_, Mode::evaluate);
      Tensor<Ctx> y = tape.input(batch);
      if (pass.kind != PassKind::project) {
        y = (pass.reads_projected ? stage.projection->finish : stage.apply)(y,
                                                                            batch.blocks.front());
        const Layout row = y.layout().with_rows(1);
        const Rows<const T> rows = y.values().by_node();
        for (std::size_t i = 0; i < rows.count; ++i) {
          const auto pass_on = [&](std::size_t id) { sink(pass.stage, id, row, rows[i]); };
          if (places) {
            places->for_each(batch.seeds[i], pass_on);
          } else {
            pass_on(batch.seeds[i]);
          }
        }
      }
      if (pass.projects) {
        const Projection<Ctx>& next = *stages_[next_stage(pass)].projection;
        keep(*output.messages, pass.hops, batch.seeds, next.for_neighbors(y));
        keep(*output.own, pass.hops - 1, batch.seeds, next.for_self(y));
      } else if (output.messages) {
        keep(*output.messages, pass.hops, batch.seeds, y);
      }
    };
    const StreamPass rows({ctx_.budget(), executor_of(ctx_.backend()), dataset_.graph(), reach_,
                           pass, plan_.working_bytes(), options_.storage.reader, poll});
    if (pass.kind == PassKind::reduce) {
      rows.reduce(input, stage.reduce.value_or(Reduce::mean),
                  is_first(pass) ? ctx_.data_record().inputs : ChannelScaling(), run_chunk);
    } else {
      rows.map(input.messages, run_chunk);
    }
  }

  /// Keeps the rows of those of `nodes` that are within `hops`.
  void keep(KeptRows& table, std::size_t hops, std::span<const NodeId> nodes,
            const Tensor<Ctx>& y) {
    const Layout row = y.layout().with_rows(1);
    const Rows<const T> rows = y.values().by_node();
    const auto keep_range = [&](std::size_t first, std::size_t end) {
      for (std::size_t i = first; i < end; ++i) {
        if (reach_.is_within(hops, nodes[i])) keep_row(table, nodes[i], row, rows[i]);
      }
    };
    if (table.is_in_memory() && row.positions() == 1) {
      executor_of(ctx_.backend()).for_ranges(rows.count, rows.width, keep_range);
    } else {
      keep_range(0, rows.count);
    }
  }

  Ctx& ctx_;
  const Dataset& dataset_;
  std::span<const Stage<Ctx>> stages_;
  std::span<const NodeId> nodes_;
  const InferOptions& options_;
  std::vector<StageFacts> facts_;
  Reach reach_;
  PassPlan plan_;
  std::vector<T> turned_;
};

}  // namespace sagebrush::detail
