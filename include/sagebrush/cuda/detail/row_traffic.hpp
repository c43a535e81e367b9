#pragma once

// The ways in which a sharded table's rows enter and leave a GPU.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/cuda/detail/copy_stream.hpp"
#include "sagebrush/cuda/detail/identity.hpp"
#include "sagebrush/cuda/detail/row_kernels.hpp"
#include "sagebrush/cuda/nccl.hpp"
#include "sagebrush/dist/detail/routing.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/store/feature_source.hpp"

namespace sagebrush::detail::gpu {

/// Copies up to `most_rows()` rows at a time between the host and a table. It reaches the table
/// only through kernels, because a row may lie on two GPUs. Its calls block and are thread-safe,
/// but never wait for the backend's work.
class RowCopier {
 public:
  RowCopier(Budget& host, Engine& engine, std::size_t row_bytes)
      : engine_(engine),
        row_bytes_(row_bytes),
        most_rows_(CopyStream::chunk_rows(host, row_bytes)),
        copier_(host, engine),
        rows_(engine.budget, "the rows on their way", most_rows_ * row_bytes),
        list_(engine.budget, "the rows on their way", most_rows_ * sizeof(void*)) {}

  std::size_t most_rows() const { return most_rows_; }

  /// `to` gets the host's rows, end to end.
  void put(std::span<const std::byte* const> rows, std::byte* to) {
    std::vector<const std::byte*> arrivals(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) arrivals[i] = rows_.data() + (i * row_bytes_);
    const std::scoped_lock lock(mutex_);
    engine_.make_current();
    copier_.upload_rows(rows_.data(), rows, row_bytes_);
    pack(arrivals, to);
    copier_.finish();
  }

  /// `to`, on the host, gets the table's rows, end to end.
  void get(std::span<const std::byte* const> rows, std::byte* to) {
    const std::scoped_lock lock(mutex_);
    engine_.make_current();
    pack(rows, rows_.data());
    copier_.stream().copy(to, rows_.data(), rows.size() * row_bytes_);
    copier_.finish();
  }

 private:
  void pack(std::span<const std::byte* const> rows, std::byte* to) {
    copier_.upload(list_.data(), std::as_bytes(rows));
    pack_rows(copier_.stream(), list_.as<const std::byte* const>().first(rows.size()), row_bytes_,
              to);
  }

  Engine& engine_;
  std::size_t row_bytes_;
  std::size_t most_rows_;
  CopyStream copier_;
  DeviceMemory rows_;
  DeviceMemory list_;
  std::mutex mutex_;
};

/// Keeps copies of other ranks' rows on the GPU for as long as they are lent. It is thread-safe.
class RemoteRows : public std::enable_shared_from_this<RemoteRows> {
 public:
  RemoteRows(Budget& host, Engine& engine) : engine_(engine), copier_(host, engine) {}

  /// A copy of `rows` that lasts as long as `lease`. Blocks.
  const std::byte* admit(std::span<const std::byte> rows, RowLease& lease) {
    const std::scoped_lock one_at_a_time(copier_mutex_);
    engine_.make_current();
    Room& room = vacant_room();
    lease.on_release([self = shared_from_this(), &room, &lease] { self->vacate(room, lease); });
    std::byte* const copy = on_device_budget([&] { return room.memory.reserve(rows.size()); });
    copier_.stream().wait(room.read);
    copier_.upload(copy, rows);
    copier_.finish();
    return copy;
  }

 private:
  struct Room {
    explicit Room(Budget& budget) : memory(budget, "the other ranks' rows") {}

    Growing<DeviceMemory> memory;
    Event read;  ///< After the last work that may read it.
    bool taken = false;
  };

  Room& vacant_room() {
    const std::scoped_lock lock(rooms_mutex_);
    auto room = std::find_if(rooms_.begin(), rooms_.end(), [](auto& one) { return !one.taken; });
    if (room == rooms_.end()) room = rooms_.emplace(room, engine_.budget);
    room->taken = true;
    return *room;
  }

  void vacate(Room& room, const RowLease& lease) {
    // This fails only once the GPU is lost, and then so does every later call.
    if (!lease.outlasts_device_work) cudaEventRecord(room.read.get(), engine_.stream.get());
    const std::scoped_lock lock(rooms_mutex_);
    room.taken = false;
  }

  Engine& engine_;
  CopyStream copier_;
  std::list<Room> rooms_;
  std::mutex copier_mutex_;
  std::mutex rooms_mutex_;
};

/// All-to-all between the ranks' GPUs: by NCCL, or through the host if there is no NCCL or two
/// ranks have one GPU.
class RowExchange {
 public:
  /// Collective.
  RowExchange(Budget& host, Engine& engine, const Ranks& ranks)
      : host_(host), engine_(engine), ranks_(ranks) {
#ifdef SAGEBRUSH_HAS_NCCL
    if (have_own_gpus(ranks, engine.device.index)) nccl_ = Nccl(engine, ranks);
#endif
  }

  /// What NCCL has carried to each rank.
  std::vector<std::uint64_t> bytes_sent() const {
    return nccl_ ? nccl_->bytes_sent()
                 : std::vector<std::uint64_t>(static_cast<std::size_t>(ranks_.size()));
  }

  /// Collective. As move_rows(), after the backend's work so far. Blocks.
  void move(const Grouped& from, std::span<const std::byte> out, const Grouped& to,
            std::span<std::byte> in, std::size_t row_bytes) const {
    if (nccl_) {
      std::vector<Send> sends;
      std::vector<Receive> receives;
      for (int rank = 0; rank < ranks_.size(); ++rank) {
        sends.push_back({rank, from.share(static_cast<std::size_t>(rank), out, row_bytes)});
        receives.push_back({rank, to.share(static_cast<std::size_t>(rank), in, row_bytes)});
      }
      nccl_->start(sends, receives).wait();
      return;
    }
    Reservation held(host_, "the rows on their way");
    together(ranks_, [&] { held.resize(out.size() + in.size()); });
    std::vector<std::byte> leaving(out.size());
    std::vector<std::byte> arriving(in.size());
    engine_.stream.copy(leaving.data(), out.data(), out.size());
    engine_.stream.synchronize();
    move_rows(ranks_, from, leaving, to, arriving, row_bytes);
    engine_.upload_ring.upload(in.data(), arriving.data(), in.size());
  }

 private:
  Budget& host_;
  Engine& engine_;
  Ranks ranks_;
  std::optional<Ranks> nccl_;
};

}  // namespace sagebrush::detail::gpu
