#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/cuda/detail/copy_stream.hpp"
#include "sagebrush/cuda/detail/device_graph.hpp"
#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/detail/sampling.hpp"
#include "sagebrush/data/stages/device_batches.hpp"
#include "sagebrush/sample/detail/link_filter.hpp"

namespace sagebrush::detail::gpu {

/// Turns batches of seeds into whole batches on the GPU, of which the host learns nothing.
///
/// Every array has the largest size that the fanouts allow. An unused row repeats a node of the
/// batch, and no row in use reads it, so its gradient is zero. Only events order a slot's stream
/// and the model's, so no thread waits.
class ResidentBatches final : public LoaderStage {
 public:
  /// Sorting a block's edges by source takes two copies of its keys and values.
  static DeviceSampler::Padded padded(const DeviceGraph& graph, const ResidentNeeds& needs) {
    DeviceSampler::Padded batch{{needs.seeds}, {}};
    std::size_t bytes = (2 * needs.seeds * sizeof(NodeId)) + (16 * needs.links) + KiB(2);
    for (const HopSize& hop : graph.largest_hops(needs.seeds, needs.copies_input)) {
      batch.rows.insert(batch.rows.begin(), hop.sources);
      batch.edges.insert(batch.edges.begin(), hop.edges);
      bytes += hop_bytes(hop, graph.nodes()) + (needs.links != 0 ? 8 * hop.edges : 0);
      if (needs.reversals[graph.hops() - batch.edges.size()])
        bytes += (33 * hop.edges) + (8 * hop.sources) + KiB(8);
    }
    batch.slot_bytes = DeviceArena::footprint(bytes);
    return batch;
  }

  /// The loader's source must be a table. `graph` must outlive it.
  ResidentBatches(const StageContext& loader, Engine& engine, const DeviceGraph& graph,
                  const ResidentNeeds& needs)
      : engine_((engine.make_current(), engine)),
        graph_(graph),
        needs_(needs),
        labels_(engine.budget, "the labels", loader.builder.labels.size_bytes()),
        degrees_(engine.budget, "the nodes' degrees", needs.degrees.size()) {
    const NodeId first = 0;
    loader.builder.source.lend({&first, 1}, table_);
    for (std::size_t i = 0; i < loader.slots; ++i) {
      // As one chunk, so that no batch has to allocate.
      slots_.emplace_back(loader.budget, engine).arena.allocate(padded(graph, needs).slot_bytes);
    }
    slots_.front().copier.upload(labels_.data(), std::as_bytes(loader.builder.labels));
    slots_.front().copier.upload(degrees_.data(), needs.degrees);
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
    const std::span<NodeId> seeds = own.send(batch.seeds);
    own.first_counts.resize((2 * graph_.hops()) + 1);
    own.first_counts.front() = static_cast<NodeId>(seeds.size());
    const std::span<NodeId> counts = own.send<NodeId>(own.first_counts);
    const RandomKey* const keys =
        own.send<RandomKey>(std::array{slot.part.request().key, batch.key}).data();
    batch.device_key = keys + 1;
    batch.nodes = draw(slot, keys, seeds, counts.data());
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
    const Slot& own = slots_[slot.index];
    engine_.make_current();
    engine_.stream.wait(own.drawn);
    engine_.mirrors.add(std::as_bytes(slot.batch.labels.values().first(own.labels.size())),
                        own.labels.data());
    engine_.mirrors.add(needs_.degrees, degrees_.data());
  }

  /// The call fails only once the GPU is lost, and then so does every later one.
  void retire(const BatchSlot& slot) noexcept override {
    engine_.mirrors.remove(slot.batch.labels.values().data());
    engine_.mirrors.remove(needs_.degrees.data());
    cudaEventRecord(slots_[slot.index].retired.get(), engine_.stream.get());
  }

 private:
  struct Slot {
    Slot(Budget& host, Engine& engine)
        : copier(host, engine), arena(engine.budget, "the GPU's samples") {}

    template <class T>
    std::span<T> send(std::span<const T> values) {
      const std::span<T> copy = allocate<T>(arena, values.size());
      copier.upload(copy.data(), std::as_bytes(values));
      return copy;
    }

    CopyStream copier;
    DeviceArena arena;
    Event drawn;
    Event retired;
    std::vector<Adjacency> reversed;
    std::vector<std::uint64_t> links;
    std::span<Label> labels;
    std::vector<NodeId> first_counts;
  };

  /// Fills in the slot's blocks, and returns the nodes of the first one's sources.
  std::span<const NodeId> draw(BatchSlot& slot, const RandomKey* key, std::span<const NodeId> nodes,
                               NodeId* counts) {
    Slot& own = slots_[slot.index];
    const Stream& stream = own.copier.stream();
    const std::vector<HopSize> sizes = graph_.largest_hops(nodes.size(), needs_.copies_input);
    if (needs_.links != 0) LinkFilter::list_padded(slot.part.batch, slot.part.group, own.links);
    const std::span<const std::uint64_t> hidden = own.send<std::uint64_t>(own.links);
    slot.blocks.clear();
    own.reversed.resize(sizes.size());
    for (std::size_t depth = 0; depth < sizes.size(); ++depth) {
      const HopSize& size = sizes[depth];
      HopDraw hop = graph_.draw(depth, key, nodes, counts);
      hop.hidden = hidden;
      hop.drawn = allocate<EdgeId>(own.arena, hidden.empty() ? 0 : size.edges);
      PickedHop picked =
          pick_edges(stream, own.arena, hop, count_picks(stream, own.arena, hop), size);
      picked.edges.usual_degree = graph_.most_picks(depth);
      nodes = picked.nodes;
      BlockDetails details{.nodes = nodes};
      if (const std::optional<Reduce> reduce = needs_.reversals[sizes.size() - 1 - depth]) {
        const kernel::Reversed lists{allocate<EdgeId>(own.arena, size.sources + 1),
                                     allocate<NodeId>(own.arena, size.edges),
                                     allocate<float>(own.arena, size.edges)};
        reverse(stream, own.arena, picked.edges, *reduce, lists);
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
  ResidentNeeds needs_;
  DeviceMemory labels_;
  DeviceMemory degrees_;
  RowLease table_;  // Its first row.
  std::deque<Slot> slots_;
};

}  // namespace sagebrush::detail::gpu
