#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/detail/typed_batch.hpp"
#include "sagebrush/cuda/detail/copy_stream.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/store/accelerator.hpp"

namespace sagebrush::detail::gpu {

/// One slot's device memory, and the two events that guard it: the backend's stream reads it after
/// `sent_`, and the next batch overwrites it after `retired_`.
class CudaBatchUploader final : public BatchUploader {
 public:
  /// The most device memory that send() takes, with an eighth to grow into.
  static std::size_t device_bytes(const BatchSize& size) {
    // A row has an address, an id, a label and its weight, and an offset in each layer.
    const std::size_t per_row = sizeof(void*) + sizeof(NodeId) + sizeof(Label) + sizeof(float) +
                                (size.layers * sizeof(EdgeId)) + size.row_bytes;
    // An edge has a source and two weights, and may have a row and its address.
    const std::size_t per_edge =
        sizeof(NodeId) + (2 * sizeof(float)) +
        (size.edge_row_bytes != 0 ? sizeof(void*) + size.edge_row_bytes : 0);
    return (((size.rows * per_row) + (size.edges * per_edge)) / 8 * 9) + KiB(16);
  }

  CudaBatchUploader(Budget& host, Engine& engine)
      : engine_(engine),
        copier_(host, engine),
        memory_(engine.budget, "the loader's batches"),
        held_(host, "the loader's batches") {}

  void send(Batch& batch, std::span<Block> blocks) override {
    const NvtxRange range("copy");
    engine_.make_current();
    rows_.clear();
    arrays_.clear();
    size_ = 0;

    // The lists of the copied rows' addresses are arrays to copy too, so they must not move.
    std::size_t copied_rows = rows_to_copy(batch.features);
    for (const Block& block : blocks) copied_rows += rows_to_copy(block.details().edge_features);
    TypedBatch* const typed = blocks.empty() ? nullptr : blocks.front().details().typed;
    if (typed != nullptr) {
      for (const StoredRows& rows : typed->features) copied_rows += rows_to_copy(rows);
      blocks = {};  // The model reads its edges by relation instead.
    }
    addresses_.clear();
    addresses_.reserve(copied_rows);
    distinct_.reserve(copied_rows);
    held_.resize((addresses_.capacity() + distinct_.capacity()) * sizeof(void*));

    pack(batch.features);
    // Dropout masks a layer's output by its nodes.
    if (!blocks.empty()) pack(batch.nodes.first(blocks.front().num_destinations()));
    if (typed != nullptr) pack(*typed);
    pack(batch.labels.values());
    pack(batch.labels.weights());
    for (Block& block : blocks) {
      BlockDetails details = block.details();
      pack(block.edges().offsets);
      pack(block.edges().sources);
      pack(block.uncorrected_edges().weights);
      pack(details.corrected_weights);
      pack(details.edge_features);
      block = block.with(details);
    }

    start_ = on_device_budget([&] { return memory_.reserve(size_); });
    // NOLINTNEXTLINE(misc-const-correctness): it is written through
    const std::byte** address = addresses_.data();
    for (const HostRows& rows : rows_) {
      // A sweep points most rows at its one row of zeros, so repeats in a row are sent once.
      distinct_.clear();
      for (const std::byte* const row : rows.addresses) {
        if (distinct_.empty() || distinct_.back() != row) distinct_.push_back(row);
        *address++ = start_ + rows.offset + ((distinct_.size() - 1) * rows.row_bytes);
      }
      copier_.upload_rows(start_ + rows.offset, distinct_, rows.row_bytes);
    }
    for (const Array& array : arrays_) copier_.upload(start_ + array.offset, array.bytes);
    copier_.stream().record(sent_);
  }

  void hand_over() override {
    engine_.make_current();
    engine_.stream.wait(sent_);
    in_use_ = true;
    for (const Array& array : arrays_) engine_.mirrors.add(array.bytes, start_ + array.offset);
  }

  // The calls in these two fail only once the GPU is lost, and then so does every later one.

  void retire() noexcept override {
    if (!std::exchange(in_use_, false)) return;
    for (const Array& array : arrays_) engine_.mirrors.remove(array.bytes.data());
    cudaEventRecord(retired_.get(), engine_.stream.get());
  }

  void reclaim() noexcept override {
    cudaSetDevice(engine_.device.index);
    cudaEventSynchronize(retired_.get());
  }

 private:
  struct Array {
    std::span<const std::byte> bytes;
    std::size_t offset;
  };
  struct HostRows {
    std::span<const std::byte* const> addresses;
    std::size_t row_bytes;
    std::size_t offset;
  };

  static std::size_t rows_to_copy(const StoredRows& rows) {
    return rows.on_device ? 0 : rows.layout.rows;
  }

  std::size_t take(std::size_t bytes) {
    return std::exchange(size_, size_ + round_up(bytes, DeviceArena::alignment));
  }

  /// A subgraph's blocks are prefixes of the first one's arrays, and share its copies.
  template <class T>
  void pack(std::span<const T> values) {
    const std::span<const std::byte> bytes = std::as_bytes(values);
    const auto covers = [&](const Array& array) {
      return array.bytes.data() == bytes.data() && array.bytes.size() >= bytes.size();
    };
    if (std::none_of(arrays_.begin(), arrays_.end(), covers)) pack_unshared(bytes);
  }

  void pack_unshared(std::span<const std::byte> bytes) {
    if (!bytes.empty()) arrays_.push_back({bytes, take(bytes.size())});
  }

  void pack(StoredRows& rows) {
    if (const std::size_t count = rows_to_copy(rows); count != 0) {
      const std::size_t row_bytes = rows.layout.row_size() * size_of(rows.dtype);
      rows_.push_back({{rows.addresses, count}, row_bytes, take(count * row_bytes)});
      addresses_.resize(addresses_.size() + count);
      rows.addresses = &addresses_[addresses_.size() - count];
      rows.on_device = true;
    }
    pack(std::span(rows.addresses, rows.layout.rows));
    if (rows.scales != nullptr) pack(std::span(rows.scales, rows.layout.channels));
  }

  void pack(TypedBatch& typed) {
    const auto pack_edges = [&](const Adjacency& edges) {
      pack_unshared(std::as_bytes(edges.offsets));
      pack_unshared(std::as_bytes(edges.sources));
      pack_unshared(std::as_bytes(edges.weights));
    };
    for (std::size_t type = 0; type < typed.nodes.size(); ++type) {
      pack(typed.features[type]);
      pack(typed.nodes[type].first(typed.blocks.front().destinations[type]));
    }
    for (const TypedBlock& block : typed.blocks) std::ranges::for_each(block.edges, pack_edges);
    pack_edges(typed.seed_order);
  }

  Engine& engine_;
  CopyStream copier_;
  Event sent_;
  Event retired_;
  Growing<DeviceMemory> memory_;
  Reservation held_;

  std::vector<HostRows> rows_;
  std::vector<Array> arrays_;
  std::vector<const std::byte*> addresses_;
  std::vector<const std::byte*> distinct_;
  std::size_t size_ = 0;
  std::byte* start_ = nullptr;
  bool in_use_ = false;
};

}  // namespace sagebrush::detail::gpu
