// NCCL, for ranks that are threads. A call lasts until its peers have made theirs, as nccl.h
// allows. On the streams, it promises only that a receiver comes after its sender.
//
// A blocking communicator's call sleeps meanwhile. A nonblocking one's returns ncclInProgress, and
// does nothing until it has been polled twice, so a caller that does not poll finds nothing queued.

#ifdef SAGEBRUSH_HAS_NCCL

#include <nccl.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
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
    stuck.clear();
    changed.notify_all();
  }

  /// Notes that `rank` can do nothing until another acts.
  void stall(int rank) {
    const auto now = std::chrono::steady_clock::now();
    if (now - stuck.try_emplace(rank, now).first->second >= patience)
      fault("NCCL would hang: a rank has not made the matching call");
    if (std::cmp_equal(stuck.size(), size)) fault("NCCL would hang: every rank waits for another");
  }

  void await_change() {
    const std::size_t seen = changes;
    changed.wait_for(device_lock, patience, [&] { return changes != seen; });
  }

  static constexpr std::chrono::minutes patience{2};

  int size = 0;
  std::map<int, std::size_t> devices;                                       ///< By rank.
  std::map<std::pair<int, int>, std::deque<std::shared_ptr<Parcel>>> mail;  ///< By from and to.
  bool broken = false;

  std::condition_variable_any changed;
  std::size_t changes = 0;
  /// The ranks that have found nothing to do since the last change, and when they first did.
  std::map<int, std::chrono::steady_clock::time_point> stuck;
};

}  // namespace emulator

struct ncclComm {  // NOLINT(readability-identifier-naming): what a handle points to
  emulator::Clique* clique = nullptr;
  int rank = 0;
  std::size_t device = 0;
  bool blocking = true;
  ncclResult_t state = ncclSuccess;
  std::function<ncclResult_t()> call{};  ///< Takes the call in progress as far as it can go.
  bool polled = false;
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

/// False if `rank` has not posted its part yet.
bool collect(const Transfer& transfer, int rank) {
  Clique& clique = *transfer.comm->clique;
  auto& queue = clique.mail[{rank, transfer.comm->rank}];
  if (queue.empty()) return false;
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
  return true;
}

/// The transfers of one group, on their way to the streams.
struct GroupCall {
  ncclResult_t operator()() {
    for (const Transfer& transfer : std::exchange(unstarted, {})) {
      if (transfer.from != nullptr) post(transfer, posted);
      for (int rank = 0; transfer.to != nullptr && rank < transfer.comm->clique->size; ++rank) {
        if (transfer.involves(rank)) awaited.emplace_back(transfer, rank);
      }
    }
    while (!awaited.empty() && collect(awaited.front().first, awaited.front().second))
      awaited.pop_front();
    const bool delivered = std::ranges::all_of(posted, [](const auto& one) { return one->taken; });
    return awaited.empty() && delivered ? ncclSuccess : ncclInProgress;
  }

  std::vector<Transfer> unstarted;
  std::vector<std::shared_ptr<Parcel>> posted{};
  std::deque<std::pair<Transfer, int>> awaited{};  ///< Each with the rank that must post it.
};

void advance(ncclComm& comm) {
  comm.state = comm.call();
  if (comm.state != ncclInProgress) return;
  if (comm.clique->broken) {
    comm.state = ncclRemoteError;
    last_nccl_error = "a peer has left the communicator";
  } else {
    comm.clique->stall(comm.rank);
  }
}

void check_ready(const ncclComm& comm) {
  if (comm.state == ncclInProgress) fault("an NCCL call was made while another was in progress");
  if (comm.state != ncclSuccess) fault("NCCL would hang: after an error, only abort");
}

ncclResult_t begin_call(ncclComm& comm, std::function<ncclResult_t()> call) {
  check_ready(comm);
  comm.call = std::move(call);
  comm.state = ncclInProgress;
  comm.polled = false;
  if (comm.blocking) {
    for (advance(comm); comm.state == ncclInProgress; advance(comm)) comm.clique->await_change();
  }
  return comm.state;
}

ncclResult_t run_group(std::vector<Transfer> group) {
  if (group.empty()) return ncclSuccess;
  const std::scoped_lock lock(device_lock);
  ncclComm& comm = *group.front().comm;
  for (const Transfer& transfer : group) {
    if (transfer.comm != &comm) fault("only groups of one communicator are modelled");
    if (device_of(transfer.stream) != comm.device) fault("NCCL was given another device's stream");
  }
  ++thread_counts.launches;
  return begin_call(comm, GroupCall{std::move(group)});
}

ncclResult_t submit(const Transfer& transfer) {
  if (transfer.peer < 0 || transfer.peer >= transfer.comm->clique->size) return ncclInvalidArgument;
  if (transfer.bytes == 0) fault("only NCCL calls that move some bytes are modelled");
  if (open_groups == 0) return run_group({transfer});
  grouped.push_back(transfer);
  return transfer.comm->blocking ? ncclSuccess : ncclInProgress;
}

ncclResult_t meet(const Clique& clique) {
  if (std::cmp_less(clique.devices.size(), clique.size)) return ncclInProgress;
  std::set<std::size_t> seen;
  for (const auto& member : clique.devices) {
    if (seen.insert(member.second).second) continue;
    last_nccl_error = "Duplicate GPU detected";
    return ncclInvalidUsage;
  }
  return ncclSuccess;
}

ncclResult_t leave(Clique& clique) {
  clique.broken = true;
  clique.announce();
  return ncclSuccess;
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

ncclResult_t ncclCommInitRankConfig(ncclComm_t* out, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  using namespace emulator;
  const std::scoped_lock lock(device_lock);
  std::size_t number = 0;
  std::memcpy(&number, &id, sizeof(number));
  if (rank < 0 || rank >= size || !cliques.contains(number)) return ncclInvalidArgument;
  Clique& clique = cliques.at(number);
  if (!clique.devices.emplace(rank, thread_device).second) return ncclInvalidArgument;
  clique.size = size;
  clique.announce();
  *out = new ncclComm{&clique, rank, thread_device, config->blocking != 0};
  return begin_call(**out, [&clique] { return meet(clique); });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  const std::scoped_lock lock(emulator::device_lock);
  return emulator::begin_call(*comm, [comm] { return emulator::leave(*comm->clique); });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const std::scoped_lock lock(emulator::device_lock);
  emulator::leave(*comm->clique);
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  emulator::check_ready(*comm);
  return ncclCommAbort(comm);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  const std::scoped_lock lock(emulator::device_lock);
  if (comm->state == ncclInProgress && std::exchange(comm->polled, true)) emulator::advance(*comm);
  *state = comm->state;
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
  return --open_groups == 0 ? run_group(std::exchange(grouped, {})) : ncclSuccess;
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
