#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/dtype.hpp"
#include "sagebrush/io/blob.hpp"
#include "sagebrush/store/scratch_table.hpp"
#include "sagebrush/train/row_log.hpp"

namespace sagebrush::detail {

/// Continues a checksum over `bytes`, eight at a time.
inline std::uint64_t hash_words(std::uint64_t hash, std::span<const std::byte> bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += sizeof(hash)) {
    std::uint64_t word = 0;
    std::memcpy(&word, &bytes[at], std::min(sizeof(word), bytes.size() - at));
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    hash ^= hash >> 32U;
  }
  return hash;
}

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
        layers_(layers) {}
  History(const History&) = delete;
  History& operator=(const History&) = delete;
  ~History() {
    try {
      detach_snapshot();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): reading it reports the loss
    }
  }

  bool has_table(std::size_t layer) const { return layers_[layer] != nullptr; }
  const ScratchTable& table(std::size_t layer) const { return layers_[layer]->table; }

  /// The table stays in memory if it takes at most `memory` together with its log.
  void add_table(std::size_t layer, std::size_t row_bytes, std::size_t memory) {
    memory -= std::min(memory, RowLog::bytes_for(budget_, row_bytes));
    layers_[layer] = std::make_unique<Layer>(budget_, nodes_, row_bytes, memory, scratch_);
  }

  bool is_in_memory() const {
    return std::all_of(layers_.begin(), layers_.end(),
                       [](const auto& layer) { return !layer || layer->table.is_in_memory(); });
  }

  /// Writes a row at once, or after hold_updates() at the next commit().
  void update(std::size_t layer, NodeId node, const void* row) {
    if (holds_) {
      layers_[layer]->log.add(node, row);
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
      if (layer)
        layer->log.replay(ranks,
                          [&](NodeId node, const std::byte* row) { write(*layer, node, row); });
    }
  }

  /// Forgets the updates of a step that never ended.
  void discard_updates() {
    holds_ = false;
    for (const auto& layer : layers_) {
      if (layer) layer->log.clear();
    }
  }

  /// The history as it is now, for a checkpoint. It reads the tables themselves, and is copied to a
  /// scratch file only if someone still holds it when they next change.
  Blob snapshot() {
    std::shared_ptr<Snapshot> shared = snapshot_.lock();
    if (!shared) {
      shared = std::make_shared<Snapshot>();
      shared->live = this;
      shared->header = {format_checksum(), checksum()};
      snapshot_ = shared;
    }
    return {"the history of control variates", saved_bytes(),
            [shared](std::size_t offset, std::span<std::byte> out) { shared->read(offset, out); }};
  }

  /// Loads a snapshot. False, with nothing changed, if that is of other sizes or another precision.
  bool restore(const Blob& saved) {
    Header header{};
    if (saved.size() != saved_bytes()) return false;
    saved.read(0, std::as_writable_bytes(std::span(header)));
    if (header[0] != format_checksum()) return false;
    std::size_t offset = sizeof(header);
    std::vector<std::byte> rows;
    for (const auto& layer : layers_) {
      for (std::size_t node = 0; layer && node < nodes_;) {
        rows.resize(std::min(ceil_div(chunk, layer->row_bytes), nodes_ - node) * layer->row_bytes);
        saved.read(offset, rows);
        offset += rows.size();
        for (std::size_t at = 0; at < rows.size(); at += layer->row_bytes)
          write(*layer, node++, &rows[at]);
      }
    }
    if (header[1] != checksum())
      fail(saved.path(), ": its checksum does not match, so it is damaged; copy or save it again");
    return true;
  }

 private:
  using Header = std::array<std::uint64_t, 2>;
  static constexpr std::size_t chunk = KiB(64);

  struct Layer {
    Layer(Budget& budget, std::size_t nodes, std::size_t bytes, std::size_t memory,
          const std::filesystem::path& scratch)
        : row_bytes(bytes),
          table(budget, nodes, bytes, memory, scratch),
          log(budget, bytes, scratch) {}

    std::size_t row_bytes;
    ScratchTable table;
    RowLog log;
  };

  struct Snapshot {
    void read(std::size_t offset, std::span<std::byte> out) {
      const std::lock_guard lock(mutex);
      if (live != nullptr) {
        live->read_saved(header, offset, out);
      } else if (copy) {
        copy->read(offset, out);
      } else {
        fail("a checkpoint's history was lost, since it could not be copied to the scratch ",
             "folder; save a checkpoint within on_checkpoint, or make room there");
      }
    }

    std::mutex mutex;
    Header header{};
    const History* live = nullptr;
    std::optional<File> copy;
  };

  void write(const Layer& layer, std::size_t node, const void* row) {
    if (!snapshot_.expired()) detach_snapshot();
    layer.table.write(node, row);
  }

  void detach_snapshot() {
    const std::shared_ptr<Snapshot> shared = std::exchange(snapshot_, {}).lock();
    if (!shared) return;
    const std::lock_guard lock(shared->mutex);
    shared->live = nullptr;
    File copy = scratch_file(scratch_);
    std::vector<std::byte> bytes;
    for (std::size_t offset = 0; offset < saved_bytes(); offset += chunk) {
      bytes.resize(std::min(chunk, saved_bytes() - offset));
      read_saved(shared->header, offset, bytes);
      copy.write(offset, bytes);
    }
    shared->copy.emplace(std::move(copy));
  }

  std::size_t saved_bytes() const {
    std::size_t bytes = sizeof(Header);
    for (const auto& layer : layers_) bytes += layer ? nodes_ * layer->row_bytes : 0;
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
      std::vector<std::byte> row(layer->row_bytes);
      const std::size_t first = std::min(offset / row.size(), nodes_);
      offset -= first * row.size();
      for (std::size_t node = first; node < nodes_ && !out.empty(); ++node) {
        layer->table.read(node, row.data());
        take(row);
      }
    }
  }

  std::uint64_t format_checksum() const {
    std::vector<std::uint64_t> sizes = {static_cast<std::uint64_t>(dtype_), nodes_};
    for (const auto& layer : layers_) sizes.push_back(layer ? layer->row_bytes : 0);
    return hash_words(1, std::as_bytes(std::span(sizes)));
  }

  std::uint64_t checksum() const {
    std::uint64_t hash = 1;
    for (const auto& layer : layers_) {
      if (!layer) continue;
      std::vector<std::byte> row(layer->row_bytes);
      for (std::size_t node = 0; node < nodes_; ++node) {
        layer->table.read(node, row.data());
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
  std::weak_ptr<Snapshot> snapshot_;
};

/// Null unless the model trains with control variates.
template <class M>
History* history_of([[maybe_unused]] const M& model) {
  if constexpr (requires { model.kept_history(); }) return model.kept_history();
  return nullptr;
}

}  // namespace sagebrush::detail
