#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/dist/detail/row_log.hpp"
#include "sagebrush/store/detail/row_table.hpp"
#include "sagebrush/store/detail/snapshots.hpp"

namespace sagebrush::detail {

/// The tables of ControlVariates that training updates: a row for each node, at some of the layers.
///
/// A checkpoint holds them as one run of bytes: a checksum of their sizes and type, a checksum of
/// their rows, and then the rows, layer by layer.
class History {
 public:
  History(Budget& budget, std::size_t layers, std::size_t nodes, DType dtype,
          std::filesystem::path scratch)
      : budget_(budget),
        nodes_(nodes),
        dtype_(dtype),
        scratch_(std::move(scratch)),
        layers_(layers),
        snapshots_(scratch_) {}

  bool has_table(std::size_t layer) const { return layers_[layer] != nullptr; }
  const RowTable& table(std::size_t layer) const { return layers_[layer]->table; }

  /// The table stays in memory if it takes at most `memory` together with its log.
  void add_table(std::size_t layer, std::size_t row_bytes, std::size_t memory) {
    memory -= std::min(memory, log_bytes(budget_));
    layers_[layer] = std::make_unique<Layer>(budget_, nodes_, row_bytes, memory, scratch_);
  }

  bool is_in_memory() const {
    return std::all_of(layers_.begin(), layers_.end(),
                       [](const auto& layer) { return !layer || layer->table.is_in_memory(); });
  }

  /// Writes a row at once, or after hold_updates() at the next commit().
  void update(std::size_t layer, NodeId node, std::span<const std::byte> row) {
    if (holds_) {
      std::copy(row.begin(), row.end(), layers_[layer]->log.add(node).begin());
    } else {
      write(*layers_[layer], node, row);
    }
  }

  /// Call it before a part of a step that others follow, or that other ranks share. Every part then
  /// reads the history as the step found it, just as one whole batch would.
  void hold_updates(bool holds) { holds_ = holds; }

  /// Collective. Ends a step, after which all ranks have the same history.
  void commit(const Ranks& ranks) {
    holds_ = false;
    for (const auto& layer : layers_) {
      if (!layer) continue;
      layer->log.replay(ranks, nullptr, [&](std::span<const NodeId> nodes, const std::byte* rows) {
        const std::size_t bytes = layer->table.row_bytes();
        for (std::size_t i = 0; i < nodes.size(); ++i)
          write(*layer, nodes[i], {rows + (i * bytes), bytes});
      });
    }
  }

  /// Forgets the updates of a step that never ended.
  void discard_updates() {
    holds_ = false;
    for (const auto& layer : layers_) {
      if (layer) layer->log.clear();
    }
  }

  /// The history as it is now, for a checkpoint.
  StreamedArray snapshot() {
    const Header header = {format_checksum(), checksum()};
    return snapshots_.take({"the history of control variates",
                            DType::uint8,
                            {saved_bytes()},
                            [this, header](std::size_t offset, std::span<std::byte> out) {
                              read_saved(header, offset, out);
                            }});
  }

  /// Loads a snapshot. False, with nothing changed, if that is of other sizes or another precision.
  bool restore(const StreamedArray& saved) {
    Header header{};
    if (saved.bytes() != saved_bytes()) return false;
    saved.read(0, std::as_writable_bytes(std::span(header)));
    if (header[0] != format_checksum()) return false;
    std::size_t offset = sizeof(header);
    std::vector<std::byte> rows;
    for (const auto& layer : layers_) {
      if (!layer) continue;
      const std::size_t bytes = layer->table.row_bytes();
      for (std::size_t node = 0; node < nodes_; node += rows.size() / bytes) {
        rows.resize(std::min(ceil_div(KiB(64), bytes), nodes_ - node) * bytes);
        saved.read(std::exchange(offset, offset + rows.size()), rows);
        write(*layer, node, rows);
      }
    }
    if (header[1] != checksum())
      fail(saved.source, ": its checksum does not match, so it is damaged; copy or save it again");
    return true;
  }

 private:
  using Header = std::array<std::uint64_t, 2>;

  struct Layer {
    Layer(Budget& budget, std::size_t nodes, std::size_t bytes, std::size_t memory,
          const std::filesystem::path& scratch)
        : table(budget, "the history's rows", {nodes, bytes, memory}, scratch),
          log(budget, "the history's pending rows", bytes, log_bytes(budget), scratch) {}

    RowTable table;
    RowLog log;
  };

  static std::size_t log_bytes(const Budget& budget) {
    return 3 * std::clamp(budget.limit() / 1024, KiB(16), MiB(4));
  }

  /// Continues the checksum that the format of a checkpoint fixes, eight bytes at a time.
  static std::uint64_t hash_words(std::uint64_t hash, std::span<const std::byte> bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += sizeof(hash)) {
      std::uint64_t word = 0;
      std::memcpy(&word, &bytes[at], std::min(sizeof(word), bytes.size() - at));
      hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
      hash ^= hash >> 32U;
    }
    return hash;
  }

  void write(Layer& layer, std::size_t first, std::span<const std::byte> rows) {
    snapshots_.detach();
    layer.table.write_run(first, rows);
  }

  std::size_t saved_bytes() const {
    std::size_t bytes = sizeof(Header);
    for (const auto& layer : layers_) bytes += layer ? nodes_ * layer->table.row_bytes() : 0;
    return bytes;
  }

  /// Any range of the bytes that a checkpoint holds.
  void read_saved(const Header& header, std::size_t offset, std::span<std::byte> out) const {
    // Each takes what it can from a piece, after which `offset` counts from the next piece.
    const auto take = [&](std::span<const std::byte> piece) {
      const std::size_t skipped = std::min(offset, piece.size());
      const std::span<const std::byte> wanted =
          piece.subspan(skipped, std::min(out.size(), piece.size() - skipped));
      std::copy(wanted.begin(), wanted.end(), out.begin());
      out = out.subspan(wanted.size());
      offset -= skipped;
    };
    take(std::as_bytes(std::span(header)));
    for (const auto& layer : layers_) {
      if (!layer) continue;
      std::vector<std::byte> row(layer->table.row_bytes());
      const std::size_t first = std::min(offset / row.size(), nodes_);
      offset -= first * row.size();
      for (std::size_t node = first; node < nodes_ && !out.empty(); ++node) {
        layer->table.read_run(node, row);
        take(row);
      }
    }
  }

  std::uint64_t format_checksum() const {
    std::vector<std::uint64_t> sizes = {static_cast<std::uint64_t>(dtype_), nodes_};
    for (const auto& layer : layers_) sizes.push_back(layer ? layer->table.row_bytes() : 0);
    return hash_words(1, std::as_bytes(std::span(sizes)));
  }

  std::uint64_t checksum() const {
    std::uint64_t hash = 1;
    for (const auto& layer : layers_) {
      if (!layer) continue;
      std::vector<std::byte> row(layer->table.row_bytes());
      for (std::size_t node = 0; node < nodes_; ++node) {
        layer->table.read_run(node, row);
        hash = hash_words(hash, row);
      }
    }
    return hash;
  }

  Budget& budget_;
  std::size_t nodes_;
  DType dtype_;
  std::filesystem::path scratch_;
  std::vector<std::unique_ptr<Layer>> layers_;
  bool holds_ = false;
  Snapshots snapshots_;
};

}  // namespace sagebrush::detail
