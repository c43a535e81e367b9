#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/data/array_batch.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/store/row_values.hpp"

namespace sagebrush::detail {

/// Gives out buffers, and keeps the last one that its holders have let go, because fresh pages cost
/// more than the copy into them. It takes no lock, so a forked process may drop a buffer too.
class SpareBuffer {
 public:
  /// What take() allocates. The margin lets the next batch be a little larger.
  static std::size_t capacity_for(std::size_t bytes) { return bytes + (bytes / 8) + 1; }

  std::shared_ptr<std::byte> take(std::size_t bytes) const {
    std::unique_ptr<Buffer> buffer(spare_->buffer.exchange(nullptr));
    if (!buffer || buffer->size < bytes) {
      buffer.reset();  // First, so that the old and the new never add up.
      buffer = std::make_unique<Buffer>(capacity_for(bytes));
    }
    std::byte* const data = buffer->data;
    return {data, [owned = buffer.release(), spare = std::weak_ptr(spare_)](std::byte*) {
              const std::shared_ptr<Spare> place = spare.lock();
              delete (place ? place->buffer.exchange(owned) : owned);
            }};
  }

 private:
  struct Buffer {
    explicit Buffer(std::size_t bytes)
        : size(bytes),
          alignment(bytes < MiB(8) ? 64 : MiB(2)),
          data(static_cast<std::byte*>(::operator new(bytes, std::align_val_t{alignment}))) {
      if (alignment == MiB(2)) ::madvise(data, bytes / alignment * alignment, MADV_HUGEPAGE);
    }
    Buffer(const Buffer&) = delete;
    Buffer& operator=(const Buffer&) = delete;
    ~Buffer() { ::operator delete(data, std::align_val_t{alignment}); }

    std::size_t size;
    std::size_t alignment;
    std::byte* data;
  };

  struct Spare {
    ~Spare() { delete buffer.load(); }

    std::atomic<Buffer*> buffer = nullptr;
  };

  std::shared_ptr<Spare> spare_ = std::make_shared<Spare>();
};

/// Copies a dataset's batches into arrays of their own.
class BatchCopier {
 public:
  /// `budget` and `dataset` must outlive it.
  BatchCopier(Budget& budget, const Dataset& dataset, std::optional<DType> dtype)
      : dataset_(dataset),
        dtype_(dtype.value_or(dataset.source().scales().empty() ? dataset.source().dtype()
                                                                : DType::float32)),
        held_(budget, "the batches' arrays") {}

  /// What it takes from the budget for a batch of this size: its arrays, and the spare buffer.
  std::size_t bytes_for(std::span<const Block> blocks, std::size_t rows) const {
    const auto& edge_rows = dataset_.edge_features();
    const std::size_t per_edge = (2 * sizeof(std::int64_t)) +
                                 (sizeof(float) * (1 + (edge_rows ? edge_rows->row_size() : 0)));
    std::size_t bytes = 2 * SpareBuffer::capacity_for(rows * row_bytes());
    for (const Block& block : blocks) bytes += 2 * block.num_edges() * per_edge;
    return bytes + (rows * sizeof(std::int64_t));
  }

  ArrayBatch copy(const Batch& batch) {
    held_.resize(std::max(held_.bytes(), bytes_for(batch.blocks, batch.nodes.size())));
    ArrayBatch out{.nodes = {batch.nodes.begin(), batch.nodes.end()},
                   .seeds = batch.seeds.size(),
                   .features = copy_features(batch),
                   .hop_nodes = {batch.seeds.size()}};
    copy_labels(batch, out);
    for (const Block& block : batch.blocks) out.layers.push_back(copy_edges({{&block, 0}}));

    std::vector<Run> hops;
    std::size_t first = 0;
    for (std::size_t layer = batch.blocks.size(); layer-- != 0;) {
      const Block* const block = &batch.blocks[layer];
      out.hop_edges.push_back(hops.emplace_back(Run{block, first}).edges());
      out.hop_nodes.push_back(block->num_sources() - block->num_destinations());
      first = block->num_destinations();
    }
    out.subgraph = copy_edges(hops);
    out.subgraph.sources = out.subgraph.destinations = batch.nodes.size();
    dataset_.check_unchanged();  // A map whose file was cut reads as zeros.
    return out;
  }

 private:
  /// A block's edges into its destinations from `first` on.
  struct Run {
    const Block* block;
    std::size_t first;

    std::size_t edges() const { return block->num_edges() - block->edges().offsets[first]; }
  };

  std::size_t row_bytes() const { return dataset_.source().row_size() * size_of(dtype_); }

  static RowArray array_of(std::shared_ptr<std::byte> data, DType dtype, std::size_t rows,
                           std::span<const std::size_t> row_shape) {
    RowArray array{std::move(data), dtype, {rows}};
    array.shape.insert(array.shape.end(), row_shape.begin(), row_shape.end());
    return array;
  }

  RowArray copy_features(const Batch& batch) const {
    const AnySource& source = dataset_.source();
    const std::size_t rows = batch.nodes.size();
    const std::size_t width = source.row_size();
    const std::string name = source.name();
    RowArray array = array_of(spare_.take(rows * row_bytes()), dtype_, rows, source.row_shape());
    visit_dtype(dtype_, [&]<class U>(U) {
      auto* const values = reinterpret_cast<U*>(array.data.get());
      for (std::size_t i = 0; i < rows; ++i) {
        decode_values(name, batch.nodes[i], batch.features.addresses[i], source.dtype(),
                      std::span(values + (i * width), width), source.scales());
      }
    });
    return array;
  }

  void copy_labels(const Batch& batch, ArrayBatch& out) const {
    out.loss_weights.assign(batch.labels.weights().begin(), batch.labels.weights().end());
    if (const Rows<const float> targets = dataset_.targets(); targets.count != 0) {
      for (const NodeId seed : batch.seeds)
        out.targets.insert(out.targets.end(), targets[seed].begin(), targets[seed].end());
    } else {
      for (const Label label : batch.labels.values()) out.labels.push_back(std::max(label, -1));
    }
  }

  EdgeArrays copy_edges(const std::vector<Run>& runs) const {
    std::size_t count = 0;
    bool has_weights = false;
    for (const Run& run : runs) {
      count += run.edges();
      has_weights = has_weights || !run.block->edges().weights.empty();
    }
    EdgeArrays out{.index = std::vector<std::int64_t>(2 * count),
                   .weights = std::vector<float>(has_weights ? count : 0, 1),
                   .features = copy_edge_features(runs, count)};
    std::size_t place = 0;
    for (const auto& [block, first] : runs) {
      const Adjacency edges = block->edges();
      for (std::size_t row = first; row < edges.rows(); ++row) {
        for (EdgeId edge = edges.offsets[row]; edge < edges.offsets[row + 1]; ++edge, ++place) {
          out.index[place] = edges.sources[edge];
          out.index[count + place] = static_cast<std::int64_t>(row);
          if (!edges.weights.empty()) out.weights[place] = edges.weights[edge];
        }
      }
      out.sources = block->num_sources();
      out.destinations = block->num_destinations();
    }
    return out;
  }

  RowArray copy_edge_features(const std::vector<Run>& runs, std::size_t count) const {
    const std::optional<AnyFeatureStore>& store = dataset_.edge_features();
    if (!store) return {};
    const std::size_t width = store->row_size();
    const auto values = std::make_shared<std::vector<float>>((count * width) + 1);
    float* to = values->data();
    for (const Run& run : runs) {
      const Block& block = *run.block;
      for (EdgeId edge = block.num_edges() - run.edges(); edge < block.num_edges(); ++edge) {
        decode_values(store->path(), block.edge_ids()[edge],
                      block.details().edge_features.addresses[edge], store->dtype(),
                      std::span(to, width), store->scales());
        to += width;
      }
    }
    return array_of({values, reinterpret_cast<std::byte*>(values->data())}, DType::float32, count,
                    store->row_shape());
  }

  const Dataset& dataset_;
  DType dtype_;
  Reservation held_;
  SpareBuffer spare_;
};

}  // namespace sagebrush::detail
