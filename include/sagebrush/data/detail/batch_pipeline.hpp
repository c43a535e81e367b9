#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/data/detail/batch_builder.hpp"
#include "sagebrush/data/detail/edge_source.hpp"
#include "sagebrush/data/loader_options.hpp"
#include "sagebrush/data/stages/stage.hpp"
#include "sagebrush/graph/detail/graph_set.hpp"

namespace sagebrush::detail {

/// What a loader is given beside its options, by its context or by a memory plan.
struct LoaderSetup {
  Budget& budget;
  RandomKey key;
  FunctionRef<LoaderStages(const StageContext&)> make_stages;
  Accelerator* accelerator = nullptr;
  PhaseObserver* observer = nullptr;
  SampleLimits limits{};  ///< A part that passes them is halved, as with LoaderOptions::fits.
};

/// Makes an epoch's numbered parts in a ring of slots, and takes each through the stages. It has no
/// threads of its own.
class BatchPipeline {
 public:
  [[gnu::noinline]] BatchPipeline(const LoaderSetup& setup, AnySampler sampler, AnySource source,
                                  std::span<const Label> labels, std::span<const NodeId> seeds,
                                  const LoaderOptions& options)
      : held_(setup.budget, "the sampler and its seeds",
              schedule_bytes(sampler, seeds, source.size(), options.shuffle, options.times.size())),
        seeds_(seeds.begin(), seeds.end()),
        times_(options.times.begin(), options.times.end()),
        builder_{std::move(sampler),
                 std::move(source),
                 labels,
                 options.fits,
                 setup.limits,
                 options.transform,
                 options.training,
                 options.edge_ids || options.edge_features,
                 EdgeSource(options.edge_features, setup.budget.limit()).open(setup.budget),
                 setup.accelerator,
                 setup.observer,
                 stream(setup.key, Stream::transform)},
        schedule_(builder_.sampler, seeds_, stream(setup.key, Stream::epochs),
                  schedule_options(options, builder_.sampler, seeds.size(), times_)) {
    check_inputs(options.share);
    if (const TypedRows* typed = builder_.source.typed()) {
      if (options.transform.apply) refuse_typed_transform("Loader");
      builder_.edge_ids = builder_.edge_ids || !typed->graph().edge_relations().empty();
    }
    if (builder_.sampler.forms_batches()) builder_.list_labels(seeds_, seed_labels_);
    builder_.of_all_seeds = seed_labels_;
    for (std::size_t i = 0; i <= options.workers; ++i)
      slots_.push_back(std::make_unique<BatchSlot>(setup.budget, i));
    stages_ = setup.make_stages({setup.budget, builder_, schedule_, slots_.size()});
    for (const auto& stage : stages_)
      releases_late_ = releases_late_ || stage->is_slow_to_reclaim();
  }

  /// Whoever holds the result needs neither the constructor's code nor the destructor's.
  SAGEBRUSH_OUT_OF_LINE static std::shared_ptr<BatchPipeline> create(
      const LoaderSetup& setup, AnySampler sampler, AnySource source, std::span<const Label> labels,
      std::span<const NodeId> seeds, const LoaderOptions& options) {
    return std::make_shared<BatchPipeline>(setup, std::move(sampler), std::move(source), labels,
                                           seeds, options);
  }

  BatchPipeline(const BatchPipeline&) = delete;
  BatchPipeline& operator=(const BatchPipeline&) = delete;
  ~BatchPipeline() = default;

  const Schedule& schedule() const { return schedule_; }
  PhaseObserver* observer() const { return builder_.observer; }
  std::size_t slots() const { return slots_.size(); }
  BatchSlot& slot_of(std::size_t number) const { return *slots_[number % slots_.size()]; }

  /// Starts on the parts `[first, end)` of an epoch. Returns the end of those that make() may be
  /// called for before prepare() is.
  std::size_t start(std::uint64_t epoch, std::size_t first, std::size_t end) {
    schedule_.set_epoch(epoch);
    for (const auto& stage : stages_) end = stage->start(first, end);
    return end;
  }

  /// Gets the stages ready for the parts from `first` on, and returns the end of those. No call of
  /// make() may be running.
  std::size_t prepare(std::size_t first, std::size_t end) {
    for (const auto& stage : stages_) end = stage->prepare(first, end, slot_of(first));
    return end;
  }

  /// Makes a part in its slot, on any thread. One that does not fit is left for make_piece().
  void make(std::size_t number) const {
    BatchSlot& slot = slot_of(number);
    slot.number = number;
    try {
      if (!releases_late_) release(slot);
      slot.part = schedule_.part(number, slot.seeds);
      slot.fits = builder_.sample(slot.part, slot.sample);
      if (releases_late_) release(slot);
    } catch (...) {
      skip(slot);
      throw;
    }
    if (slot.fits) {
      complete(slot.part, slot);
    } else {
      skip(slot);
    }
  }

  /// Makes a leading piece of `rest` that fits, and takes it off `rest`. `most` limits its seeds,
  /// and becomes their number.
  void make_piece(Part& rest, std::size_t& most, BatchSlot& slot) const {
    Part part = rest;
    part.count = std::min(rest.count, most);
    while (!builder_.sample(part, slot.sample)) shrink(part);
    release(slot);
    complete(part, slot);
    most = part.count;
    if (const GraphPiece& made = part.piece; !made.is_last()) {
      // The next piece is a little longer, so that one hub does not make all the rest short.
      const std::size_t first = made.first + made.nodes;
      rest.piece = {first, std::min(made.nodes + (made.nodes / 8) + 1, made.whole - first),
                    made.whole};
      return;
    }
    if (part.piece.whole != 0) most = rest.count;  // The graphs that follow may be small.
    rest.piece = {};
    rest.first += part.count;
    rest.count -= part.count;
  }

  /// See LoaderStage.
  void hand_over(const BatchSlot& slot) const {
    for (const auto& stage : stages_) stage->hand_over(slot);
  }
  void retire(const BatchSlot& slot) const noexcept {
    for (const auto& stage : stages_) stage->retire(slot);
  }

  /// Gives back the rows of every slot.
  void release_all() const noexcept {
    for (const auto& slot : slots_) release(*slot);
  }

 private:
  /// Halves a part's seeds. A single graph is cut to fewer of its nodes.
  void shrink(Part& part) const {
    if (part.count > part.group) {
      part.count = part.count / part.group / 2 * part.group;
      return;
    }
    const std::span<const NodeId> offsets = builder_.sampler.graph_offsets();
    if (GraphPiece& piece = part.piece; !offsets.empty() && part.group == 1) {
      if (piece.whole == 0) piece.nodes = piece.whole = nodes_in(offsets, part.seeds().front());
      piece.nodes = piece.nodes * 3 / 4;
      if (piece.nodes != 0) return;
    }
    fail<BudgetError>("Loader: ", offsets.empty() ? "node " : "a node of graph ",
                      part.seeds().front(), part.group == 1 ? " alone" : ", with its group,",
                      " samples more rows than the memory budget has room for; ",
                      "raise the budget, or lower the fanouts");
  }

  void check_inputs(const Share& share) const {
    if (const LabelledItems items = builder_.items();
        !builder_.labels.empty() && builder_.labels.size() != items.count) {
      fail("Loader: ", builder_.labels.size(), " labels for ", items.counted(), "; give each ",
           items.word(), " one, with -1 where it has none");
    }
    if (builder_.accelerator == nullptr)
      require_host(builder_.source, "Loader: this context's backend");
    if (builder_.transform.apply) require_host(builder_.source, "Loader: a transform");
    for (const NodeId seed : seeds_) {
      builder_.check_node(seed);
      if (!share.owner || share.owner(seed) < share.count) continue;
      fail("Loader: seed ", seed, " has no owner among the ", share.count,
           " shares; give every node one");
    }
  }

  void release(BatchSlot& slot) const noexcept {
    for (const auto& stage : stages_) stage->reclaim(slot);
    slot.stored.release();
  }

  void skip(const BatchSlot& slot) const {
    for (const auto& stage : stages_) stage->skip(slot);
  }

  /// Turns a slot's sample into its batch.
  void complete(const Part& part, BatchSlot& slot) const {
    lend(slot, 0);
    const InPhase phase(builder_.observer, Phase::assemble, part.index);
    builder_.assemble(part, slot);
    for (const auto& stage : stages_) stage->finish(slot);
  }

  void lend(BatchSlot& slot, std::size_t stage) const {
    if (stage == stages_.size()) {
      builder_.lend(slot);
    } else {
      stages_[stage]->lend(slot, [&] { lend(slot, stage + 1); });
    }
  }

  Reservation held_;
  std::vector<NodeId> seeds_;
  std::vector<Time> times_;
  std::vector<Label> seed_labels_;
  BatchBuilder builder_;
  Schedule schedule_;
  std::vector<std::unique_ptr<BatchSlot>> slots_;
  LoaderStages stages_;
  bool releases_late_ = false;
};

}  // namespace sagebrush::detail
