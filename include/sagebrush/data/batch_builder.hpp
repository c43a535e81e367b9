#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/data/schedule.hpp"
#include "sagebrush/data/transform.hpp"
#include "sagebrush/sample/sampler.hpp"
#include "sagebrush/store/any_source.hpp"

namespace sagebrush::detail {

using AnySampler = std::function<void(const SampleRequest&, Sample&)>;

template <Sampler S>
AnySampler any_sampler(S sampler) {
  return [sampler = std::move(sampler)](const SampleRequest& request, Sample& out) {
    sampler.sample(request, out);
  };
}

/// The memory behind one batch.
struct BatchSlot {
  explicit BatchSlot(Budget& budget) : held(budget, "the loader's batches") {}

  Sample sample;
  bool fits = true;
  RowLease stored;
  RowLease transformed;
  std::vector<float> row;
  std::vector<Label> labels;
  Batch batch;
  Reservation held;
};

/// The two steps from seeds to a batch. Any number of threads may take them, each in its own slot.
struct BatchBuilder {
  AnySampler sampler;
  AnySource source;
  std::span<const Label> labels;
  std::function<bool(const Sample&)> fits;
  Transform transform;
  bool training;

  /// False if the sample is too large.
  bool sample(const Part& part, Sample& out) const {
    sampler({.seeds = part.seeds(), .key = stream(part.key, Stream::sampler)}, out);
    if (!std::equal(out.seeds().begin(), out.seeds().end(), part.seeds().begin(),
                    part.seeds().end())) {
      // Other nodes' labels may be validation or test labels.
      fail(
          "Loader: the sampler's outputs are not the seeds it was given; start its Sample from "
          "those");
    }
    if (!fits || fits(out)) return true;
    out = Sample();  // It would keep its memory, for which the budget has no room.
    return false;
  }

  /// Completes a slot whose rows are lent.
  void finish(const Part& part, BatchSlot& slot) const {
    const std::span<const NodeId> nodes = slot.sample.nodes();
    StoredRows rows{slot.stored.addresses().data(), source.dtype(),
                    Layout::of(nodes.size(), source.row_shape()),
                    source.scales().empty() ? nullptr : source.scales().data()};
    if (transform.apply) {
      transform_rows(transform, rows, source.row_shape(), nodes,
                     stream(part.key, Stream::transform), training, slot.row, slot.transformed);
      slot.stored.release();
      rows = {slot.transformed.addresses().data(), DType::float32,
              transform.shape.empty() ? rows.layout : Layout::of(nodes.size(), transform.shape)};
    }
    slot.held.resize(slot.sample.bytes() + slot.stored.bytes() + slot.transformed.bytes() +
                     (slot.row.size() * sizeof(float)));

    slot.labels.clear();
    for (const NodeId seed : slot.sample.seeds()) slot.labels.push_back(label_of(seed));
    slot.batch = {.seeds = slot.sample.seeds(),
                  .nodes = nodes,
                  .blocks = slot.sample.blocks(),
                  .features = rows,
                  .labels = slot.labels,
                  .key = stream(part.key, Stream::model),
                  .index = part.index,
                  .ends_step = part.first + part.count == part.batch.size()};
    if (part.count != part.batch.size()) {
      std::size_t labelled = 0;
      for (const NodeId seed : part.batch) labelled += label_of(seed) >= 0 ? 1U : 0U;
      slot.batch.labels = slot.batch.labels.as_part_of(labelled);
      slot.batch.key = slot.batch.key.derive(~part.first);
    }
  }

  void check_node(NodeId node) const {
    if (node < source.size()) return;
    fail("Loader: there is no node ", id_text(node), " among the ", source.size(),
         " rows of features; ids count from 0");
  }

  Label label_of(NodeId node) const {
    check_node(node);
    return labels.empty() ? -1 : labels[node];
  }
};

}  // namespace sagebrush::detail
