// NCCL, for ranks that are threads. A call blocks until its peers have made theirs, as nccl.h
// allows. On the streams, it promises only that a receiver comes after its sender.

#ifdef SAGEBRUSH_HAS_NCCL

#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "cuda/emulator/address_sanitizer.hpp"
#include "cuda/emulator/memory.hpp"
#include "cuda/emulator/race_checker.hpp"
#include "cuda/emulator/runtime.hpp"
#include "cuda/emulator/streams.hpp"

namespace emulator {

struct Parcel {
  std::vector<std::byte> bytes;
  bool summed = false;
  Clock packed{};
  bool taken = false;
};

/// What the ranks of a communicator share.
struct Clique {
  void announce() {
    ++changes;
    stuck = 0;
    changed.notify_all();
  }

  /// Sleeps until `done`. False if a rank leaves first.
  bool await(FunctionRef<bool()> done) {
    while (!done()) {
      if (broken) return false;
      if (++stuck == size) fault("NCCL would hang: every rank waits for another");
      const std::size_t seen = changes;
      if (!changed.wait_for(device_lock, std::chrono::minutes(2), [&] { return changes != seen; }))
        fault("NCCL would hang: a rank has not made the matching call");
    }
    return true;
  }

  int size = 0;
  std::map<int, std::size_t> devices;                                       ///< By rank.
  std::map<std::pair<int, int>, std::deque<std::shared_ptr<Parcel>>> mail;  ///< By from and to.
  bool broken = false;

  std::condition_variable_any changed;
  std::size_t changes = 0;
  int stuck = 0;  ///< Ranks that have found nothing to do since the last change.
};

}  // namespace emulator

struct ncclComm {  // NOLINT(readability-identifier-naming): what a handle points to
  emulator::Clique* clique = nullptr;
  int rank = 0;
  std::size_t device = 0;
  ncclResult_t error = ncclSuccess;
};

namespace emulator {
namespace {

/// A send has no `to`, and a receive no `from`. A sum has both, and every rank for a peer.
struct Transfer {
  ncclComm_t comm;
  cudaStream_t stream;
  const void* from;
  void* to;
  std::size_t bytes;
  int peer;

  bool is_sum() const { return from != nullptr && to != nullptr; }
  bool involves(int rank) const { return is_sum() || rank == peer; }
};

std::map<std::size_t, Clique> cliques;  // By the number in an ncclUniqueId.
thread_local int open_groups = 0;
thread_local std::vector<Transfer> grouped;
thread_local const char* last_nccl_error = "";

void touch(const void* buffer, std::size_t bytes, race::Use use) {
  if (!is_allocated(buffer, bytes) || !asan::allows(buffer, bytes)) {
    fault("a buffer is out of bounds, or in pageable host memory");
  }
  race::record(buffer, bytes, use);
}

void post(const Transfer& transfer, std::vector<std::shared_ptr<Parcel>>& posted) {
  Clique& clique = *transfer.comm->clique;
  for (int rank = 0; rank < clique.size; ++rank) {
    if (!transfer.involves(rank)) continue;
    const auto parcel = posted.emplace_back(std::make_shared<Parcel>());
    parcel->bytes.resize(transfer.bytes);
    parcel->summed = transfer.is_sum();
    enqueue(transfer.stream, "an NCCL send", [transfer, parcel] {
      touch(transfer.from, transfer.bytes, parcel->summed ? race::Use::read : race::Use::copy);
      std::memcpy(parcel->bytes.data(), transfer.from, transfer.bytes);
    });
    parcel->packed = clock_of(transfer.stream);
    clique.mail[{transfer.comm->rank, rank}].push_back(parcel);
  }
  clique.announce();
}

void unpack(const Transfer& transfer, const Parcel& parcel, bool adds) {
  touch(transfer.to, transfer.bytes, race::Use::write);
  if (!adds) {
    std::memcpy(transfer.to, parcel.bytes.data(), transfer.bytes);
    return;
  }
  for (std::size_t i = 0; i < transfer.bytes / sizeof(float); ++i) {
    float term = 0;
    std::memcpy(&term, &parcel.bytes[i * sizeof(float)], sizeof(float));
    static_cast<float*>(transfer.to)[i] += term;
  }
}

bool collect(const Transfer& transfer) {
  Clique& clique = *transfer.comm->clique;
  for (int rank = 0; rank < clique.size; ++rank) {
    if (!transfer.involves(rank)) continue;
    auto& queue = clique.mail[{rank, transfer.comm->rank}];
    if (!clique.await([&] { return !queue.empty(); })) return false;
    const std::shared_ptr<Parcel> parcel = std::move(queue.front());
    queue.pop_front();
    if (parcel->bytes.size() != transfer.bytes || parcel->summed != transfer.is_sum()) {
      fault("the NCCL calls of ranks ", rank, " and ", transfer.comm->rank, " do not match");
    }
    hold_until(transfer.stream, parcel->packed);
    enqueue(transfer.stream, "an NCCL receive",
            [=] { unpack(transfer, *parcel, transfer.is_sum() && rank != 0); });
    parcel->taken = true;
    clique.announce();
  }
  return true;
}

/// A peer that has gone shows only in ncclCommGetAsyncError.
void run_group(const std::vector<Transfer>& group) {
  if (group.empty()) return;
  const std::scoped_lock lock(device_lock);
  ncclComm& comm = *group.front().comm;
  std::vector<std::shared_ptr<Parcel>> posted;
  for (const Transfer& transfer : group) {
    if (transfer.comm != &comm) fault("only groups of one communicator are modelled");
    if (device_of(transfer.stream) != comm.device) fault("NCCL was given another device's stream");
    if (transfer.from != nullptr) post(transfer, posted);
  }
  const auto is_collected = [](const Transfer& one) { return one.to == nullptr || collect(one); };
  const auto is_delivered = [&] {
    return std::all_of(posted.begin(), posted.end(), [](const auto& one) { return one->taken; });
  };
  ++thread_counts.launches;
  if (!std::all_of(group.begin(), group.end(), is_collected) || !comm.clique->await(is_delivered)) {
    comm.error = ncclRemoteError;
    last_nccl_error = "a peer has left the communicator";
  }
}

ncclResult_t submit(const Transfer& transfer) {
  if (transfer.peer < 0 || transfer.peer >= transfer.comm->clique->size) return ncclInvalidArgument;
  if (transfer.bytes == 0) fault("only NCCL calls that move some bytes are modelled");
  ncclGroupStart();
  grouped.push_back(transfer);
  return ncclGroupEnd();
}

std::size_t bytes_of(std::size_t count, ncclDataType_t type) {
  if (type != ncclUint8 && type != ncclFloat32) fault("NCCL type ", +type, " is not modelled");
  return type == ncclUint8 ? count : count * sizeof(float);
}

}  // namespace
}  // namespace emulator

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  using namespace emulator;
  const std::scoped_lock lock(device_lock);
  const std::size_t number = cliques.size() + 1;
  cliques.try_emplace(number);
  *id = {};
  std::memcpy(id, &number, sizeof(number));
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* out, int size, ncclUniqueId id, int rank) {
  using namespace emulator;
  const std::scoped_lock lock(device_lock);
  std::size_t number = 0;
  std::memcpy(&number, &id, sizeof(number));
  if (rank < 0 || rank >= size || !cliques.contains(number)) return ncclInvalidArgument;
  Clique& clique = cliques.at(number);
  if (!clique.devices.emplace(rank, thread_device).second) return ncclInvalidArgument;
  clique.size = size;
  clique.announce();
  clique.await([&] { return std::cmp_equal(clique.devices.size(), size); });

  std::set<std::size_t> seen;
  for (const auto& member : clique.devices) {
    if (seen.insert(member.second).second) continue;
    last_nccl_error = "Duplicate GPU detected";
    return ncclInvalidUsage;
  }
  *out = new ncclComm{&clique, rank, thread_device};
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const std::scoped_lock lock(emulator::device_lock);
  comm->clique->broken = true;
  comm->clique->announce();
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  if (comm->error != ncclSuccess) emulator::fault("NCCL would hang: after an error, only abort");
  return ncclCommAbort(comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* error) {
  const std::scoped_lock lock(emulator::device_lock);
  *error = comm->error;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t /*error*/) { return "the emulator refuses the call"; }
const char* ncclGetLastError(ncclComm_t /*comm*/) { return emulator::last_nccl_error; }

ncclResult_t ncclGroupStart() {
  ++emulator::open_groups;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  using namespace emulator;
  if (open_groups == 0) return ncclInvalidUsage;
  if (--open_groups == 0) run_group(std::exchange(grouped, {}));
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
  return emulator::submit({comm, stream, from, nullptr, emulator::bytes_of(count, type), peer});
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return emulator::submit({comm, stream, nullptr, to, emulator::bytes_of(count, type), peer});
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t comm, cudaStream_t stream) {
  if (type != ncclFloat32 || operation != ncclSum)
    emulator::fault("only sums of floats are modelled");
  return emulator::submit({comm, stream, from, to, count * sizeof(float), 0});
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

#endif
