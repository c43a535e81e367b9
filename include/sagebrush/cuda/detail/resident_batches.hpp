#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/cuda/detail/copy_stream.hpp"
#include "sagebrush/cuda/detail/device_graph.hpp"
#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/detail/sampling.hpp"
#include "sagebrush/data/stages/device_batches.hpp"

namespace sagebrush::detail::gpu {

/// Turns batches of seeds into whole batches on the GPU, of which the host learns nothing.
///
/// Every array has the largest size that the fanouts allow. An unused row repeats a node of the
/// batch and no edge leads from it, so its gradient is zero. Only events order a slot's stream and
/// the model's, so no thread waits.
class ResidentBatches final : public LoaderStage {
 public:
  /// Sorting a block's edges by source takes two copies of its keys and values.
  static std::size_t slot_bytes(const DeviceGraph& graph, std::size_t seeds) {
    std::size_t bytes = (2 * seeds * sizeof(NodeId)) + KiB(1);
    for (const HopSize& hop : graph.largest_hops(seeds, false)) {
      bytes += hop_bytes(hop, graph.nodes());
      if (hop.relabels) bytes += (33 * hop.edges) + (8 * hop.sources) + KiB(8);
    }
    return DeviceArena::footprint(bytes);
  }

  /// The loader's source must be a table. `graph` must outlive it.
  ResidentBatches(const StageContext& loader, Engine& engine, const DeviceGraph& graph,
                  std::size_t seeds, std::vector<Reduce> reductions)
      : engine_((engine.make_current(), engine)),
        graph_(graph),
        reductions_(std::move(reductions)),
        labels_(engine.budget, "the labels", loader.builder.labels.size_bytes()) {
    const NodeId first = 0;
    loader.builder.source.lend({&first, 1}, table_);
    for (std::size_t i = 0; i < loader.slots; ++i) {
      // As one chunk, so that no batch has to allocate.
      slots_.emplace_back(loader.budget, engine).arena.allocate(slot_bytes(graph, seeds));
    }
    slots_.front().copier.upload(labels_.data(), std::as_bytes(loader.builder.labels));
    slots_.front().copier.finish();
  }

  void finish(BatchSlot& slot) override {
    const NvtxRange range("sample");
    engine_.make_current();
    Slot& own = slots_[slot.index];
    const Stream& stream = own.copier.stream();
    stream.wait(own.retired);
    own.arena.reset();

    Batch& batch = slot.batch;
    const std::span<NodeId> seeds = allocate<NodeId>(own.arena, batch.seeds.size());
    const std::span<NodeId> counts = allocate<NodeId>(own.arena, (2 * graph_.hops()) + 1);
    const auto count = static_cast<NodeId>(seeds.size());
    own.copier.upload(seeds.data(), std::as_bytes(batch.seeds));
    stream.zero(counts.data(), counts.size_bytes());
    own.copier.upload(counts.data(), std::as_bytes(std::span(&count, 1)));
    batch.nodes = draw(slot, seeds, counts.data());
    batch.blocks = slot.blocks;
    batch.features.addresses = table_.addresses().data();
    batch.features.ids = batch.nodes.data();
    batch.features.layout.rows = batch.nodes.size();

    own.labels = allocate<Label>(own.arena, labels_.size() != 0 ? seeds.size() : 0);
    const std::span<float> floats = allocate<float>(own.arena, counts.size());
    fill_extras(stream, {seeds, labels_.as<Label>().data(), own.labels, counts.data(), floats});
    batch.device_counts = floats;
    stream.record(own.drawn);
  }

  void hand_over(const BatchSlot& slot) override {
    Slot& own = slots_[slot.index];
    engine_.make_current();
    engine_.stream.wait(own.drawn);
    own.host_labels = slot.batch.labels.values().data();
    engine_.mirrors.add(std::as_bytes(slot.batch.labels.values().first(own.labels.size())),
                        own.labels.data());
  }

  /// The call fails only once the GPU is lost, and then so does every later one.
  void retire(const BatchSlot& slot) noexcept override {
    Slot& own = slots_[slot.index];
    engine_.mirrors.remove(std::exchange(own.host_labels, nullptr));
    cudaEventRecord(own.retired.get(), engine_.stream.get());
  }

 private:
  struct Slot {
    Slot(Budget& host, Engine& engine)
        : copier(host, engine), arena(engine.budget, "the GPU's samples") {}

    CopyStream copier;
    DeviceArena arena;
    Event drawn;
    Event retired;
    std::vector<Adjacency> reversed;
    std::span<Label> labels;
    const Label* host_labels = nullptr;
  };

  /// Fills in the slot's blocks, and returns the nodes of the first one's sources.
  std::span<const NodeId> draw(BatchSlot& slot, std::span<const NodeId> nodes, NodeId* counts) {
    Slot& own = slots_[slot.index];
    const Stream& stream = own.copier.stream();
    const std::vector<HopSize> sizes = graph_.largest_hops(nodes.size(), false);
    slot.blocks.clear();
    own.reversed.resize(sizes.size());
    for (std::size_t depth = 0; depth < sizes.size(); ++depth) {
      const HopSize& size = sizes[depth];
      const HopDraw hop = graph_.draw(depth, slot.part.request().key, nodes, counts);
      PickedHop picked =
          pick_edges(stream, own.arena, hop, count_picks(stream, own.arena, hop), size);
      picked.edges.usual_degree = graph_.most_picks(depth);
      nodes = picked.nodes;
      BlockDetails details{.nodes = nodes};
      if (size.relabels) {  // The first layer passes no gradient to its sources.
        const kernel::Reversed lists{allocate<EdgeId>(own.arena, size.sources + 1),
                                     allocate<NodeId>(own.arena, size.edges),
                                     allocate<float>(own.arena, size.edges)};
        reverse(stream, own.arena, picked.edges, reductions_[sizes.size() - 1 - depth], lists);
        own.reversed[depth] = {lists.offsets, lists.sources, lists.weights, true,
                               size.destinations};
        details.reversed = &own.reversed[depth];
      }
      slot.blocks.emplace(slot.blocks.begin(), nodes.size(), picked.edges, details);
    }
    return nodes;
  }

  Engine& engine_;
  const DeviceGraph& graph_;
  std::vector<Reduce> reductions_;  // Each layer's.
  DeviceMemory labels_;
  RowLease table_;  // Its first row.
  std::deque<Slot> slots_;
};

}  // namespace sagebrush::detail::gpu
