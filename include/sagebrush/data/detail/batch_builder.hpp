#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/phase.hpp"
#include "sagebrush/data/detail/batch_slot.hpp"
#include "sagebrush/data/detail/labelled_items.hpp"
#include "sagebrush/data/schedule.hpp"
#include "sagebrush/data/transform.hpp"
#include "sagebrush/sample/sampler.hpp"
#include "sagebrush/store/accelerator.hpp"
#include "sagebrush/store/any_source.hpp"

namespace sagebrush::detail {

/// The three steps from seeds to a batch. Any number of threads may take them, each in its own
/// slot.
struct BatchBuilder {
  AnySampler sampler;
  AnySource source;
  std::span<const Label> labels;
  std::function<bool(const Sample&)> fits;
  SampleLimits limits;
  Transform transform;
  bool training;
  bool edge_ids;
  std::optional<AnySource> edge_source;
  Accelerator* accelerator;
  PhaseObserver* observer;
  RandomKey fixed_key;    ///< The transform's when not training. Streaming inference uses it too.
  Labels of_all_seeds{};  ///< Only for a sampler that forms the batches.

  /// False if the sample is too large.
  bool sample(const Part& part, Sample& out) const {
    const Range range(accelerator, "sample");
    const InPhase phase(observer, Phase::sample, part.index);
    SampleRequest request = part.request(edge_ids);
    request.ignores_types = source.typed() == nullptr;
    if (!sample_within(sampler, request, limits, out)) return false;
    if (!std::equal(out.seeds().begin(), out.seeds().end(), part.seeds().begin(),
                    part.seeds().end())) {
      // Other nodes' labels may be validation or test labels.
      fail(
          "Loader: the sampler's outputs are not the seeds it was given; start its Sample from "
          "those");
    }
    if (!fits || part.count == 0 || fits(out)) return true;
    out = Sample();  // It would keep its memory, for which the budget has no room.
    return false;
  }

  void lend(BatchSlot& slot) const {
    const Range range(accelerator, "fetch");
    const InPhase phase(observer, Phase::fetch, slot.part.index);
    source.lend(slot.sample.nodes(), slot.stored);
  }

  /// Fills in the batch of a slot whose rows are lent.
  void assemble(const Part& part, BatchSlot& slot) const {
    const std::span<const NodeId> nodes = slot.sample.nodes();
    StoredRows rows = stored_rows(source, slot.stored.addresses());
    if (transform.apply) {
      const RandomKey key = training ? stream(part.key, Stream::transform) : fixed_key;
      const bool standardized = transform_rows(transform, rows, source.row_shape(), nodes, key,
                                               training, slot.row, slot.transformed);
      slot.stored.release();
      rows = {slot.transformed.addresses().data(), DType::float32,
              transform.shape.empty() ? rows.layout : Layout::of(nodes.size(), transform.shape)};
      rows.standardized = standardized;
    }
    slot.batch = {.seeds = slot.sample.seeds(),
                  .nodes = nodes,
                  .blocks = slot.sample.blocks(),
                  .features = rows,
                  .labels = labels_of(part, slot),
                  .key = stream(part.key, Stream::model),
                  .index = part.index,
                  .ends_step = part.ends_batch(),
                  .step_seeds = part.batch,
                  .first_seed = part.first,
                  .epoch_key = part.request().epoch_key,
                  .of_graphs = items().are_graphs,
                  .piece = part.piece};
    if (source.typed() != nullptr) split_by_type(*source.typed(), slot);
    if (edge_source) lend_edges(*edge_source, slot);
    slot.held.resize(slot.bytes());
  }

  Labels labels_of(const Part& part, BatchSlot& slot) const {
    list_labels(part.batch, slot.labels);
    const Labels own(std::span(slot.labels).subspan(part.first, part.count),
                     slot.sample.loss_weights());
    if (!own.weights().empty() && sampler.forms_batches()) return own.as_part_of(of_all_seeds);
    return part.count == part.batch.size() ? own : own.as_part_of(Labels(slot.labels));
  }

  void list_labels(std::span<const NodeId> nodes, std::vector<Label>& out) const {
    out.resize(nodes.size());
    for (std::size_t i = 0; i < nodes.size(); ++i) out[i] = label_of(nodes[i]);
  }

  static void split_by_type(const TypedRows& rows, BatchSlot& slot) {
    slot.batch.features = no_plain_rows;
    if (slot.batch.blocks.empty()) return;
    Block& first = slot.own_blocks().front();
    BlockDetails details = first.details();
    details.typed = &slot.typed.split(rows, slot.sample, slot.stored.addresses());
    first = first.with(details);
  }

  static void lend_edges(const AnySource& rows, BatchSlot& slot) {
    slot.edges.clear();
    for (const Block& block : slot.sample.blocks()) {
      if (!block.details().graphs.empty()) continue;
      if (block.edge_ids().size() != block.num_edges()) {
        fail("Loader: edge features need edge ids; have the sampler fill them in on request");
      }
      for (const EdgeId edge : block.edge_ids())
        slot.edges.push_back(static_cast<NodeId>(std::min<EdgeId>(edge, no_node)));
    }
    rows.lend(slot.edges, slot.edge_rows);
    std::size_t first = 0;
    for (Block& block : slot.own_blocks()) {
      BlockDetails details = block.details();
      if (!details.graphs.empty()) continue;
      details.edge_features =
          stored_rows(rows, slot.edge_rows.addresses().subspan(first, block.num_edges()));
      block = block.with(details);
      first += block.num_edges();
    }
  }

  static StoredRows stored_rows(const AnySource& from,
                                std::span<const std::byte* const> addresses) {
    return {addresses.data(), from.dtype(), Layout::of(addresses.size(), from.row_shape()),
            from.scales().empty() ? nullptr : from.scales().data(), from.on_device()};
  }

  /// What the seeds are.
  LabelledItems items() const {
    const std::size_t offsets = sampler.graph_offsets().size();
    return {offsets != 0 ? offsets - 1 : source.size(), offsets != 0};
  }

  void check_node(NodeId node) const {
    if (node < items().count) return;
    fail("Loader: there is no ", items().word(), " ", id_text(node), " among the ",
         items().counted(), "; ids count from 0");
  }

  Label label_of(NodeId node) const {
    check_node(node);
    return labels.empty() ? -1 : labels[node];
  }
};

}  // namespace sagebrush::detail
