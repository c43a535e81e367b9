#pragma once

#include <cstddef>
#include <exception>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/io/detail/array_pieces.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/io/streamed_array.hpp"

namespace sagebrush::detail {

/// Hands out a changing table's present contents without copying them. A snapshot reads the table
/// itself, and is copied to a scratch file only if someone still holds it at the next change.
///
/// Declare it after the tables that it reads, so that it is destroyed first.
class Snapshots {
 public:
  explicit Snapshots(std::filesystem::path scratch) : scratch_(std::move(scratch)) {}
  Snapshots(const Snapshots&) = delete;
  Snapshots& operator=(const Snapshots&) = delete;
  ~Snapshots() {
    try {
      detach();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): reading one reports the loss
    }
    abandon();
  }

  /// An array that keeps the values that `live` has now.
  StreamedArray take(StreamedArray live) {
    const auto shared = std::make_shared<Snapshot>();
    shared->live = live;
    std::erase_if(taken_, [](const auto& snapshot) { return snapshot.expired(); });
    taken_.push_back(shared);
    live.read = [shared](std::size_t offset, std::span<std::byte> out) {
      shared->read(offset, out);
    };
    return live;
  }

  /// Call it before the table changes.
  void detach() {
    for (; !taken_.empty(); taken_.pop_back()) {
      const std::shared_ptr<Snapshot> shared = taken_.back().lock();
      if (!shared) continue;
      const std::lock_guard lock(shared->mutex);
      File copy = scratch_file(scratch_);
      for_each_piece(shared->live, [&](std::size_t offset, std::span<const std::byte> piece) {
        copy.write(offset, piece);
      });
      shared->copy.emplace(std::move(copy));
      shared->live.read = nullptr;
    }
  }

  /// For a table that can no longer be read. Its snapshots throw from now on.
  void abandon() {
    for (; !taken_.empty(); taken_.pop_back()) {
      if (const std::shared_ptr<Snapshot> shared = taken_.back().lock()) {
        const std::lock_guard lock(shared->mutex);
        shared->live.read = nullptr;
      }
    }
  }

 private:
  struct Snapshot {
    void read(std::size_t offset, std::span<std::byte> out) {
      const std::lock_guard lock(mutex);
      if (live.read) {
        live.read(offset, out);
      } else if (copy) {
        copy->read(offset, out);
      } else {
        fail(live.source, " was lost, since it could not be copied to the scratch folder; save a ",
             "checkpoint within on_checkpoint, or make room there");
      }
    }

    std::mutex mutex;
    StreamedArray live;
    std::optional<File> copy;
  };

  std::filesystem::path scratch_;
  std::vector<std::weak_ptr<Snapshot>> taken_;
};

}  // namespace sagebrush::detail
