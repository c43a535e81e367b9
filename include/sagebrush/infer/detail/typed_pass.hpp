#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/infer/detail/kept_rows.hpp"
#include "sagebrush/infer/detail/layer_pass.hpp"
#include "sagebrush/infer/detail/list_places.hpp"
#include "sagebrush/infer/detail/neighbor_block.hpp"
#include "sagebrush/infer/detail/plan_stages.hpp"
#include "sagebrush/infer/detail/reach.hpp"
#include "sagebrush/infer/detail/row_scan.hpp"
#include "sagebrush/infer/detail/stage_chain.hpp"
#include "sagebrush/store/detail/centering.hpp"
#include "sagebrush/train/infer_options.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush::detail {

/// Runs a Network with node types layer by layer, with every neighbour, within its budget.
///
/// Each layer goes through the nodes that the next one reads, type by type, in blocks. One
/// NeighborBlock for each relation reduces a block's neighbours, in the order of their file.
template <class M>
class TypedPass {
  using Ctx = ContextOf<M>;
  using T = typename Ctx::Scalar;
  using Typed = std::remove_cvref_t<decltype(*std::declval<const M&>().typed())>;

 public:
  /// All of the arguments must outlive it.
  TypedPass(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
            const InferOptions& options, FunctionRef<void(double)> poll)
      : model_(model),
        typed_(*model.typed()),
        ctx_(model.context()),
        budget_(ctx_.budget()),
        dataset_(dataset),
        graph_(dataset.graph()),
        types_(*graph_.types()),
        options_(options),
        poll_(poll),
        depth_(options.layers != 0 ? options.layers : model.depth()),
        places_(typed_.spec.places_of(types_, dataset.name())),
        into_(relations_into(types_)),
        reach_(budget_, graph_, dataset.num_nodes(), nodes, depth_),
        list_(budget_, nodes) {
    if (depth_ > model.depth())
      fail("inference: ", depth_, " layers of a model of ", model.depth(), "; ask for fewer");
    if constexpr (has_executor<Ctx>) {
      executor_ = &executor_of(ctx_.backend());
    } else {
      own_executor_ = std::make_unique<cpu::Executor>(budget_, ctx_.threads(),
                                                      cpu::microkernels_for(Isa::best));
      executor_ = own_executor_.get();
    }
    for (std::size_t hops = 0; hops < depth_; ++hops) work_ += reach_.count(hops);
  }

  void run(RowSink<T> sink) {
    ctx_.trim();
    for (std::size_t type = 0; type < into_.size(); ++type)
      tables_.push_back(input_table(static_cast<TypeId>(type), into_.size()));
    for (layer_ = 0; layer_ + 1 < depth_; ++layer_) {
      KeptRows next = table(reach_, hops(), typed_.layers[layer_].out, room() / 3);
      run_layer([&](NodeId node, std::span<const T> row) { next.write(node, std::as_bytes(row)); });
      tables_.clear();
      tables_.push_back({next.finish(), 0, {}});
    }
    run_layer([&](NodeId node, std::span<const T> row) {
      list_.for_each(node, [&](std::size_t i) { sink(i, {1, row.size()}, row); });
    });
  }

 private:
  using NodeSink = FunctionRef<void(NodeId, std::span<const T>)>;
  using Addresses = std::span<const std::byte* const>;

  /// A layer's input: one type's before the first layer, and all types' after it.
  struct Table {
    NodeRows rows;
    NodeId first = 0;  // The node that its ids count from.
    ChannelScaling scaling;
  };

  /// One relation's part in a block.
  struct Reducer {
    Reducer(TypeId own, const Table& table, Reduce reduce)
        : relation(own), centering(table.rows.rows, table.scaling), rule{.reduce = reduce} {}

    TypeId relation;
    Centering centering;
    EdgeRule rule;
    std::unique_ptr<NeighborBlock> block;
  };

  std::size_t hops() const { return depth_ - 1 - layer_; }
  std::size_t table_of(TypeId type) const { return layer_ == 0 ? type : 0; }
  static std::size_t one_or_more(std::size_t count) { return std::max<std::size_t>(count, 1); }

  std::size_t room_in(const Budget& budget) const {
    const std::size_t kernels = &budget == &ctx_.device_budget() ? ctx_.scratch_bytes() : 0;
    return budget.limit() - std::min(budget.limit(), budget.used() + kernels + KiB(128));
  }
  std::size_t room() const { return room_in(budget_); }
  std::size_t room_for_tape() const { return std::min(room(), room_in(ctx_.device_budget())) / 8; }

  /// In memory if it takes no more than `memory`.
  KeptRows table(const Reach& reach, std::size_t within, std::size_t width, std::size_t memory) {
    const std::size_t bytes = reach.count(within) * width * sizeof(T);
    if (bytes > memory) check_scratch(options_.storage.scratch, bytes, "inference");
    return {budget_,
            reach,
            within,
            {bytes <= memory ? RowsPlace::memory : RowsPlace::packed_file,
             {dtype_of<T>, reach.bound(), {width}},
             std::min(room() / 32, MiB(4)),
             0,
             true,
             options_.storage.scratch}};
  }

  /// The same rows where they lie, if their map takes no more than `memory`, or behind a reader.
  AnySource opened(const AnySource& rows, std::size_t memory) const {
    if (rows.memory().mapped <= memory && may_map(options_.storage))
      return rows.charged_to(budget_);
    if (rows.file() == nullptr) return rows;
    FileReaderOptions reader{options_.storage.reader, queue_depth_within(2 * memory)};
    if (FileReader::bytes_for(reader) > memory) reader.method = ReadMethod::automatic;
    return FileReader(budget_, *rows.file(), reader);
  }

  static StoredRows described(const AnySource& source, Addresses rows) {
    return {rows.data(), source.dtype(), Layout::of(rows.size(), source.row_shape()),
            source.scales().empty() ? nullptr : source.scales().data()};
  }

  /// A type's stored rows, or else a table of what its encoder and its embedding give.
  Table input_table(TypeId type, std::size_t types) {
    const TypeId own = places_.types[type];
    const NodeId first = types_.first(type);
    const AnySource& stored = dataset_.source(type);
    const NodeRun run(reach_, depth_, first, types_.first(type + 1U));
    if (typed_.reads_in_place(own) || run.count() == 0) {
      return {{stored},
              first,
              typed_.reads_in_place(own) ? typed_.scaling(ctx_, own) : ChannelScaling()};
    }
    const Reservation held(budget_, "the lists of nodes", run.count() * sizeof(NodeId));
    const std::vector<NodeId> nodes = run.list(0, run.count());
    const Reach only(budget_, graph_, reach_.bound(), nodes, 0);
    KeptRows kept = table(only, 0, typed_.input_widths[own], room() / 3 / types);
    const AnySource rows = opened(stored, room() / 4);
    const std::size_t tape_room = room_for_tape();
    const std::size_t window = room() / 8 / RowScan::bytes_per_row(rows);
    RowScan scan(budget_, rows, std::clamp<std::size_t>(window, 1, nodes.size()));
    std::size_t read = 0;
    std::size_t done = 0;
    std::size_t chunk = 1;  // The first row shows what a row takes.
    scan.run(
        nodes.size(), [&] { return nodes[read++] - first; },
        [&](Addresses addresses) {
          while (!addresses.empty()) {
            poll_(0);
            const auto some = std::span(nodes).subspan(done, std::min(chunk, addresses.size()));
            Tape tape(ctx_, Mode::evaluate);
            emit(
                typed_.input(tape, own, described(rows, addresses.first(some.size())), some, first),
                some,
                [&](NodeId node, std::span<const T> row) { kept.write(node, std::as_bytes(row)); });
            if (done == 0) chunk = std::clamp<std::size_t>(tape_room / 2 / tape.bytes(), 1, 4096);
            done += some.size();
            addresses = addresses.subspan(some.size());
          }
        });
    ctx_.trim();
    return {kept.finish(), 0, {}};
  }

  static void emit(const Tensor<Ctx>& y, std::span<const NodeId> nodes, NodeSink sink) {
    const std::vector<T> values = y.to_vector();
    const Rows<const T> rows{values.data(), nodes.size(), y.channels()};
    for (std::size_t i = 0; i < nodes.size(); ++i) sink(nodes[i], rows[i]);
  }

  void run_layer(NodeSink sink) {
    for (std::size_t type = 0; type < into_.size(); ++type) {
      const NodeRun run(reach_, hops(), types_.first(type), types_.first(type + 1));
      if (run.count() != 0) run_type(static_cast<TypeId>(type), run, sink);
      ctx_.trim();
    }
  }

  /// The relations into a type, but for those whose sources the outputs do not depend on.
  std::vector<TypeId> relations_to_read(TypeId type) const {
    std::vector<TypeId> list = into_[type];
    std::erase_if(list, [&](TypeId r) {
      const TypeId from = types_.relations()[r].from;
      return NodeRun(reach_, hops() + 1, types_.first(from), types_.first(from + 1U)).count() == 0;
    });
    return list;
  }

  /// The tables, with those that a type and these relations read opened.
  std::vector<Table> open_tables(TypeId type, std::span<const TypeId> relations) const {
    std::vector<std::size_t> needed = {table_of(type)};
    for (const TypeId r : relations) needed.push_back(table_of(types_.relations()[r].from));
    std::ranges::sort(needed);
    needed.erase(std::unique(needed.begin(), needed.end()), needed.end());
    std::size_t mapped = 0;
    for (const std::size_t i : needed) mapped += tables_[i].rows.rows.memory().mapped;
    const std::size_t memory = mapped <= room() / 2 ? room() / 2 : room() / 4 / needed.size();
    std::vector<Table> open = tables_;
    for (const std::size_t i : needed) open[i].rows.rows = opened(open[i].rows.rows, memory);
    return open;
  }

  static bool is_scanned(const AnySource& rows) {
    return rows.memory().mapped != 0 || rows.memory().staging_per_row != 0;
  }

  void run_type(TypeId type, const NodeRun& run, NodeSink sink) {
    const std::vector<TypeId> relations = relations_to_read(type);
    const std::vector<Table> open = open_tables(type, relations);
    const auto source_of = [&](TypeId r) -> const Table& {
      return open[table_of(types_.relations()[r].from)];
    };
    const Table& own = open[table_of(type)];
    std::size_t floats = 0;
    bool scans = false;
    for (const TypeId r : relations) {
      floats += source_of(r).rows.rows.row_size() + 4;
      scans = scans || is_scanned(source_of(r).rows.rows);
    }
    const std::size_t tape_row =
        2 * sizeof(float) * (floats + own.rows.rows.row_size() + (2 * typed_.layers[layer_].out));
    const std::size_t chunk = std::clamp<std::size_t>(
        room_for_tape() / (tape_row + RowScan::bytes_per_row(own.rows.rows)), 1,
        std::min<std::size_t>(run.count(), 2048));
    // Fewer blocks read a file fewer times.
    const std::size_t most_nodes = std::clamp<std::size_t>(
        room() / 3 / ((floats + 2) * sizeof(float)), 1, scans ? run.count() : chunk);
    const std::size_t share = room() / 6 / one_or_more(relations.size());
    const std::size_t per_edge = BlockEdges::bytes_per_edge + RowLease::bytes_per_row;
    const std::size_t most_edges = std::clamp<std::size_t>(
        std::min(share / per_edge, run.edges_into(graph_)), 2, scans ? INT32_MAX : MiB(1));
    std::deque<Reducer> reducers;
    for (const TypeId r : relations) {
      const Table& from = source_of(r);
      const AnySource& rows = from.rows.rows;
      Reducer& reducer = reducers.emplace_back(r, from, typed_.layers[layer_].reduce);
      const std::size_t window = std::min(share / 2, MiB(64)) / RowScan::bytes_per_row(rows);
      reducer.block = std::make_unique<NeighborBlock>(
          budget_, *executor_,
          NeighborBlock::Setup{graph_, from.rows, reducer.rule, reducer.centering.centers(),
                               nullptr, most_nodes, most_edges,
                               is_scanned(rows) ? one_or_more(window) : 0,
                               RelationFilter{r, from.first}});
    }
    const Reservation held(budget_, "the lists of nodes", 2 * most_nodes * sizeof(NodeId));
    RowScan scan(budget_, own.rows.rows, chunk);
    for (std::size_t next = run.next(0); next < run.end();) {
      const std::vector<NodeId> nodes = block_from(run, next, most_nodes, most_edges);
      const NodeRun part(reach_, hops(), nodes.front(), std::size_t{nodes.back()} + 1);
      for (Reducer& reducer : reducers) {
        reducer.block->take(part, nodes.front());
        reducer.block->combine([&](double) { report(); });
      }
      std::size_t read = 0;
      std::size_t at = 0;
      scan.run(
          nodes.size(), [&] { return own.rows.row_of(nodes[read++] - own.first); },
          [&](Addresses rows) {
            Tape tape(ctx_, Mode::evaluate);
            emit(finish(tape, type, open, reducers, at, rows),
                 std::span(nodes).subspan(at, rows.size()), sink);
            at += rows.size();
            done_ += rows.size();
            report();
          });
      next = run.next(std::size_t{nodes.back()} + 1);
    }
  }

  /// The nodes from `first` on whose edges fit a block, or else one hub.
  std::vector<NodeId> block_from(const NodeRun& run, std::size_t first, std::size_t most_nodes,
                                 std::size_t most_edges) const {
    std::vector<NodeId> nodes;
    EdgeCursor cursor(graph_);
    std::size_t edges = 0;
    for (; nodes.size() < most_nodes && (first = run.next(first)) < run.end(); ++first) {
      edges += cursor.in_edges(static_cast<NodeId>(first)).count;
      if (edges > most_edges && !nodes.empty()) break;
      nodes.push_back(static_cast<NodeId>(first));
    }
    return nodes;
  }

  /// The layer's output for a block's nodes from `at` on, whose own rows are `rows`.
  Tensor<Ctx> finish(Tape<Ctx>& tape, TypeId type, std::span<const Table> open,
                     const std::deque<Reducer>& reducers, std::size_t at, Addresses rows) {
    results_.resize(reducers.size() * rows.size());
    std::vector<typename Typed::Message> messages;
    for (const Reducer& reducer : reducers) {
      const auto results = std::span(results_).subspan(messages.size() * rows.size(), rows.size());
      for (std::size_t i = 0; i < results.size(); ++i)
        results[i] = reinterpret_cast<const std::byte*>(reducer.block->result(at + i));
      const AnySource& from = open[table_of(types_.relations()[reducer.relation].from)].rows.rows;
      messages.push_back({places_.relations[reducer.relation],
                          tape.input(reducer.centering.describe(described(from, results)))});
    }
    const Table& own = open[table_of(type)];
    const Tensor<Ctx> self =
        tape.input(Typed::scaled(tape, described(own.rows.rows, rows), own.scaling));
    const Tensor<Ctx> y = typed_.combine(layer_, places_.types[type], self, messages);
    return layer_ + 1 == model_.depth() ? model_.apply_head(y) : y;
  }

  void report() const { poll_(static_cast<double>(done_) / static_cast<double>(work_)); }

  const M& model_;
  const Typed& typed_;
  Ctx& ctx_;
  Budget& budget_;
  const Dataset& dataset_;
  const Graph& graph_;
  const GraphTypes& types_;
  const InferOptions& options_;
  FunctionRef<void(double)> poll_;
  std::size_t depth_;
  decltype(std::declval<const Typed&>().spec.places_of(types_, "")) places_;
  std::vector<std::vector<TypeId>> into_;
  Reach reach_;
  ListPlaces list_;
  std::unique_ptr<cpu::Executor> own_executor_;
  cpu::Executor* executor_ = nullptr;
  std::vector<Table> tables_;
  std::vector<const std::byte*> results_;
  std::size_t layer_ = 0;
  std::size_t work_ = 0;  // In nodes, over all layers.
  std::size_t done_ = 0;
};

}  // namespace sagebrush::detail
