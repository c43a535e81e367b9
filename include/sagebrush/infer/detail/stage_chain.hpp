#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/backend/cpu/dispatch.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/infer/detail/list_places.hpp"
#include "sagebrush/infer/detail/plan_stages.hpp"
#include "sagebrush/infer/detail/share_rows.hpp"
#include "sagebrush/infer/detail/stored_shape.hpp"
#include "sagebrush/infer/detail/stream_pass.hpp"

namespace sagebrush::detail {

/// Takes a stage's output row. `id` is its node, except that the last stage gives the node's place
/// in the list that was asked for.
template <class T>
using StageSink = FunctionRef<void(std::size_t stage, std::size_t id, const Layout& row,
                                   std::span<const T> values)>;

/// Runs stages one after another, each for just the nodes that the next one reads.
///
/// Several ranks each run a range of the nodes. The sink gets the last stage's rows on all of them,
/// and an earlier stage's only on the rank that made them.
template <class Ctx, class T = typename Ctx::Scalar>
class StageChain {
 public:
  /// Makes this rank's plan. All of the arguments must outlive it, and neither list may be empty.
  StageChain(Ctx& ctx, const Dataset& dataset, std::span<const Stage<Ctx>> stages,
             std::span<const NodeId> nodes, const InferOptions& options)
      : ctx_(ctx),
        dataset_(dataset),
        stages_(stages),
        nodes_(nodes),
        options_(options),
        facts_(measure_stages(ctx, dataset, stages, options)),
        features_(features_to_plan(dataset, options)),
        reach_(ctx.budget(), dataset.graph(), dataset.num_nodes(), nodes,
               PassPlan::hops_needed(facts_, features_)),
        room_(room_for_passes(ctx, facts_, ListPlaces::bytes_for(nodes))),
        plan_(request()),
        bounds_(even_ranges(dataset.graph(), reach_, stages.size() - 1,
                            static_cast<std::size_t>(options.ranks.size()))) {
    if (!features_.is_shuffled || plan_.scratch_bytes() <= free_space(options.storage.scratch))
      return;
    features_.is_shuffled = false;  // Reading a row at a time is slow, but needs no sorted copy.
    plan_ = PassPlan(request());
  }

  const PassPlan& plan() const { return plan_; }

  /// Collective. `poll` takes the share of the work that is done, now and then, and may throw.
  void run(StageSink<T> sink, FunctionRef<void(double)> poll) {
    if (is_shared()) agree_on_plan();
    on_every_rank([&] {
      if (const std::size_t bytes = plan_.scratch_bytes(); bytes != 0)
        check_scratch(options_.storage.scratch, bytes, "inference");
    });
    PassInput input{{dataset_.source()}};
    for (const Pass& pass : plan_.passes()) {
      const ScopedFlag scales(ctx_.data_record().reads_features, is_first(pass));
      const ScopedFlag restores(ctx_.data_record().restores_targets, false);
      const auto pass_poll = [&](double done) { poll(pass.work_before + (done * pass.work)); };
      Output output{.sink = sink, .poll = pass_poll};
      on_every_rank([&] {
        open(pass, output);
        if (pass.kind == PassKind::gather) {
          gather(pass, input.messages.rows, output);
        } else if constexpr (backend_streams<Ctx>) {
          stream(pass, input, output);
        }
        ctx_.trim();
      });
      if (is_shared()) share(pass, output);
      if (is_last(pass)) return;
      on_every_rank([&] {
        input = {{dataset_.source()}};  // Its memory and its files are free for what follows.
        input.messages = output.messages->finish();
        if (output.own) input.own = output.own->finish();
      });
    }
  }

 private:
  /// Where a pass's rows go. The last pass of one rank alone keeps none.
  struct Output {  // NOLINT(*-member-init): a FunctionRef has no default
    StageSink<T> sink;
    FunctionRef<void(double)> poll;
    std::unique_ptr<KeptRows> messages{};
    std::unique_ptr<KeptRows> own{};
    std::unique_ptr<ListPlaces> places{};  // In the last pass.
  };

  bool is_first(const Pass& pass) const { return &pass == plan_.passes().data(); }
  bool is_last(const Pass& pass) const { return &pass == &plan_.passes().back(); }
  bool is_shared() const { return options_.ranks.size() > 1; }

  PassPlan::Request request() const {
    return {facts_, dataset_.graph(), reach_, features_, sizeof(T), room_, is_shared()};
  }

  NodeRun run_of(std::size_t hops, int rank) const {
    const auto at = static_cast<std::size_t>(rank);
    return {reach_, hops, bounds_[at], bounds_[at + 1]};
  }

  void on_every_rank(FunctionRef<void()> step) const {
    if (is_shared()) {
      together(options_.ranks, step);
    } else {
      step();
    }
  }

  /// The ranks' tables must hold the same rows, so all take the plan of the most constrained.
  void agree_on_plan() {
    const Ranks& ranks = options_.ranks;
    room_ = all_reduce(ranks, room_, [](const auto& a, const auto& b) {
      return PassPlan::Room{std::min(a.host, b.host), std::min(a.device, b.device)};
    });
    together(ranks, [&] { plan_ = PassPlan(request()); });
    if (!agree(ranks, plan_.signature())) {
      fail("inference: the ranks would go over the graph in different ways; give all of them the ",
           "same backend, storage options and kind of dataset folder");
    }
  }

  void open(const Pass& pass, Output& output) const {
    if (is_last(pass) && (is_shared() || pass.kind != PassKind::gather))
      output.places = std::make_unique<ListPlaces>(ctx_.budget(), nodes_);
    if (is_last(pass) && !is_shared()) return;
    const auto table = [&](const KeptTable& kept, std::size_t hops) {
      return std::make_unique<KeptRows>(
          ctx_.budget(), reach_, hops,
          KeptRows::Setup{kept.place,
                          {dtype_of<T>, reach_.bound(), stored_shape(kept.row, 4)},
                          plan_.working_bytes() / 16,
                          kept.sorting_bytes,
                          !is_shared() && !pass.in_file_order && pass.kind != PassKind::gather,
                          options_.storage.scratch});
    };
    output.messages = table(pass.messages, pass.hops);
    if (pass.own.row.channels != 0) output.own = table(pass.own, pass.hops - 1);
  }

  /// Gives one of a stage's output rows to the sink, unless it must wait for the other ranks'.
  void report(const Pass& pass, const Output& output, NodeId node, const Layout& row,
              std::span<const T> values) const {
    if (!is_last(pass)) {
      output.sink(pass.stage, node, row, values);
    } else if (!is_shared()) {
      output.places->for_each(node,
                              [&](std::size_t i) { output.sink(pass.stage, i, row, values); });
    }
  }

  /// Tables are channels first, as stores are, except for the last pass's.
  void keep_row(const Pass& pass, KeptRows& table, NodeId node, const Layout& row,
                std::span<const T> values) {
    if (row.positions() != 1 && !is_last(pass)) {
      to_channels_first(row, values, turned_);
      values = turned_;
    }
    table.write(node, std::as_bytes(values));
  }

  void share(const Pass& pass, const Output& output) {
    std::vector<NodeRun> runs;
    runs.reserve(bounds_.size());
    for (int rank = 0; rank < options_.ranks.size(); ++rank)
      runs.push_back(run_of(pass.hops, rank));
    share_rows(ctx_.budget(), options_.ranks, runs, *output.messages, plan_.working_bytes() / 2,
               [&](NodeId node, std::span<const std::byte> row, bool is_own) {
                 if (is_last(pass)) {
                   const std::span values(reinterpret_cast<const T*>(row.data()),
                                          row.size() / sizeof(T));
                   output.places->for_each(node, [&](std::size_t i) {
                     output.sink(pass.stage, i, pass.messages.row, values);
                   });
                 } else if (!is_own) {
                   output.messages->write(node, row);
                 }
               });
  }

  void gather(const Pass& pass, const AnySource& input, const Output& output) {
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
    double done = 0;
    if (!output.messages) {
      for (std::size_t first = 0; first < nodes_.size(); first += stint) {
        layer.run(input, nodes_.subspan(first, std::min(stint, nodes_.size() - first)),
                  [&](std::size_t index, const Layout& row, std::span<const T> values) {
                    output.poll(done++ / static_cast<double>(nodes_.size()));
                    output.sink(pass.stage, first + index, row, values);
                  });
      }
      return;
    }
    const NodeRun run = run_of(pass.hops, options_.ranks.rank());
    const std::size_t most = std::min(stint, run.count());
    const Reservation held(budget, "the lists of nodes", most * sizeof(NodeId));
    for (std::vector<NodeId> nodes = run.list(0, most); !nodes.empty();
         nodes = run.list(std::size_t{nodes.back()} + 1, most)) {
      layer.run(input, nodes, [&](std::size_t index, const Layout& row, std::span<const T> values) {
        output.poll(done++ / static_cast<double>(run.count()));
        keep_row(pass, *output.messages, nodes[index], row, values);
        report(pass, output, nodes[index], row, values);
      });
    }
  }

  cpu::Executor& executor() {
    if constexpr (has_executor<Ctx>) {
      return executor_of(ctx_.backend());
    } else {
      if (!beside_device_) {
        beside_device_ = std::make_unique<cpu::Executor>(ctx_.budget(), ctx_.threads(),
                                                         cpu::microkernels_for(Isa::best));
      }
      return *beside_device_;
    }
  }

  void stream(const Pass& pass, const PassInput& input, const Output& output) {
    const Stage<Ctx>& stage = stages_[pass.stage];
    const bool copies = is_first(pass) && features_.copied != 0;
    StreamPass rows({ctx_.budget(), executor(), dataset_.graph(),
                     run_of(pass.hops, options_.ranks.rank()), pass, plan_.working_bytes(),
                     options_.storage.reader, output.poll, copies ? &options_.transform : nullptr,
                     detail::stream(ctx_.key(), Stream::transform)});
    for (const KeptRows* table : {output.messages.get(), output.own.get()}) {
      if (table != nullptr) touch_pages(table->memory());
    }
    const auto visit = [&](const Batch& batch, const SideRows& side) {
      run_chunk(pass, batch, side, output);
    };
    if (pass.kind != PassKind::reduce) {
      rows.map(input.messages, visit);
      return;
    }
    const EdgeRule plain{.reduce = stage.reduce.value_or(Reduce::mean)};
    const DataRecord& record = ctx_.data_record();
    rows.reduce(input, stage.split ? stage.split->edges : plain,
                is_first(pass) ? record.inputs : ChannelScaling(),
                {dataset_.edge_features(), record.edges, plan_.edge_reading()}, visit);
  }

  /// Threads that met at a new huge page would each clear one, and all but one would be dropped.
  void touch_pages(std::span<std::byte> memory) {
    constexpr std::size_t step = MiB(8);
    executor().for_tasks(ceil_div(memory.size(), step), [&](std::size_t task, std::size_t) {
      for (std::size_t at = task * step; at < std::min((task + 1) * step, memory.size());
           at += KiB(4))
        memory[at] = {};
    });
  }

  void run_chunk(const Pass& pass, const Batch& batch, const SideRows& side, const Output& output) {
    const Stage<Ctx>& stage = stages_[pass.stage];
    Tape tape(ctx_, Mode::evaluate);
    Tensor<Ctx> y = tape.input(batch);
    if (pass.kind != PassKind::prepare) {
      const Block& block = batch.blocks.front();
      if (const SplitLayer<Ctx>* const split = stage.split.get()) {
        y = (pass.reads_projected ? split->finish : split->weigh_and_finish)(y, block, side);
      } else {
        y = stage.apply(y, block);
      }
      const Layout row = y.layout().with_rows(1);
      const Rows<const T> rows = on_host(y);
      for (std::size_t i = 0; i < rows.count; ++i)
        report(pass, output, batch.seeds[i], row, rows[i]);
    }
    if (pass.projects) {
      const auto projected = stages_[pass.next_stage()].split->project(y);
      keep(pass, *output.messages, pass.hops, batch.seeds, projected.messages);
      if (projected.own) keep(pass, *output.own, pass.hops - 1, batch.seeds, *projected.own);
    } else if (output.messages) {
      keep(pass, *output.messages, pass.hops, batch.seeds, y);
    }
  }

  /// They last until the next call.
  Rows<const T> on_host(const Tensor<Ctx>& y) {
    if constexpr (has_executor<Ctx>) {
      return y.values().by_node();
    } else {
      downloaded_ = y.to_vector();
      return {downloaded_.data(), y.rows(), y.layout().row_size()};
    }
  }

  /// Keeps the rows of those of `nodes` that are within `hops`.
  void keep(const Pass& pass, KeptRows& table, std::size_t hops, std::span<const NodeId> nodes,
            const Tensor<Ctx>& y) {
    const Layout row = y.layout().with_rows(1);
    const Rows<const T> rows = on_host(y);
    const auto keep_range = [&](std::size_t first, std::size_t end) {
      for (std::size_t i = first; i < end; ++i) {
        if (reach_.is_within(hops, nodes[i])) keep_row(pass, table, nodes[i], row, rows[i]);
      }
    };
    if (table.is_in_memory() && row.positions() == 1) {
      executor().for_ranges(rows.count, rows.width, keep_range);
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
  PassPlan::Features features_;
  Reach reach_;
  PassPlan::Room room_;
  PassPlan plan_;
  std::vector<std::size_t> bounds_;  // Each rank's first node, and then the end.
  std::unique_ptr<cpu::Executor> beside_device_;
  std::vector<T> turned_;
  std::vector<T> downloaded_;
};

}  // namespace sagebrush::detail
