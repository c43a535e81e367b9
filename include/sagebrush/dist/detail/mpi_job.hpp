#pragma once

// Part of mpi.hpp. Only MPI's C interface is used.
#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX 1
#endif
#ifndef MPICH_SKIP_MPICXX
#define MPICH_SKIP_MPICXX 1
#endif
#include <mpi.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/dist/communicator.hpp"

namespace sagebrush::detail {

inline void check_mpi(int code, const char* action) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> words{};
  int length = 0;
  MPI_Error_string(code, words.data(), &length);
  fail("MPI could not ", action, ": ", std::string(words.data()));
}

inline bool mpi_finished() {
  int finished = 0;
  MPI_Finalized(&finished);
  return finished != 0;
}

/// Such as "Open MPI v4.1.4".
inline std::string mpi_library_name() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> words{};
  int length = 0;
  MPI_Get_library_version(words.data(), &length);
  const std::string all = words.data();
  std::istringstream first_clause(all.substr(0, all.find_first_of(",\n")));
  std::string name;
  for (std::string word; first_clause >> word;) name += (name.empty() ? "" : " ") + word;
  return name;
}

[[noreturn]] inline void abort_mpi() {
  std::fflush(nullptr);
  if (!mpi_finished()) MPI_Abort(MPI_COMM_WORLD, 1);
  std::_Exit(1);
}

/// What all of a process's channels share. Ranks here are places in the whole job.
///
/// A rank that leaves tells each other how many messages it has sent to it and expected of it. One
/// that has counted more then knows that it would wait for ever. A rank that drops a table cannot
/// leave until the others have dropped theirs, so it says that too.
class MpiJob {
 public:
  MpiJob(int own_rank, std::size_t size, std::size_t chunk)
      : rank(own_rank), chunk_bytes(chunk), peers(size), news_(size) {
    check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &farewells_), "open a channel");
  }

  /// Throws if `other` has left with business unfinished, or has left at all and is `needed`, or
  /// has stood by for too much of this `wait`.
  void check_present(int other, bool needed, const Backoff& wait) {
    const std::lock_guard lock(mutex_);
    listen();
    const Peer& peer = peers[static_cast<std::size_t>(other)];
    const auto& [said, ahead, since] = news_[static_cast<std::size_t>(other)];
    if (said && (needed || peer.receives > said->sends || peer.sends > said->receives)) {
      broken = true;
      fail("rank ", other, " has ended while rank ", rank,
           " waits for it; every rank must make the same calls, or else abort");
    }
    if (ahead > 0 && Backoff::Clock::now() - std::max(since, wait.start()) > patience) {
      broken = true;
      fail("rank ", other, " has dropped a sharded table while rank ", rank,
           " waits for it; every rank must make the same calls, or else abort");
    }
  }

  /// See Ranks::stand_by().
  void stand_by(std::span<const int> members) {
    const std::lock_guard lock(mutex_);
    for (const int member : members) {
      if (member == rank) continue;
      News& news = news_[static_cast<std::size_t>(member)];
      --news.ahead;
      news.since = Backoff::Clock::now();
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Isend(nullptr, 0, MPI_BYTE, member, standing_by, farewells_, &request);
      MPI_Request_free(&request);
    }
  }

  /// See Ranks::is_overdue().
  bool is_overdue(int other) {
    const std::lock_guard lock(mutex_);
    listen();
    const auto& [said, ahead, since] = news_[static_cast<std::size_t>(other)];
    return (said || ahead >= 0) && Backoff::Clock::now() - since > patience;
  }

  /// Says farewell, and waits for that of every other rank.
  void leave() {
    const std::lock_guard lock(mutex_);
    std::vector<Counts> counts(peers.size());
    std::vector<MPI_Request> requests(peers.size());
    for (std::size_t to = 0; to < peers.size(); ++to) {
      counts[to] = {peers[to].sends, peers[to].receives};
      MPI_Isend(&counts[to], sizeof(Counts), MPI_BYTE, static_cast<int>(to), leaving, farewells_,
                &requests[to]);
    }
    for (const Backoff backoff; listen() < peers.size();) backoff.pause();
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  }

  struct Peer {
    std::atomic<std::uint64_t> bytes_sent = 0;
    std::atomic<std::uint64_t> sends = 0;
    std::atomic<std::uint64_t> receives = 0;
  };

  int rank;
  std::size_t chunk_bytes;
  std::vector<Peer> peers;
  /// Messages were given up, so other ranks may be waiting for ever.
  std::atomic<bool> broken = false;

 private:
  struct Counts {
    std::uint64_t sends = 0;
    std::uint64_t receives = 0;
  };

  /// What is known of another rank.
  struct News {
    std::optional<Counts> last_words;
    int ahead = 0;  ///< How many more times it has stood by for this rank than this one for it.
    Backoff::Clock::time_point since;  ///< When either of those last changed.
  };

  static constexpr int leaving = 0;
  static constexpr int standing_by = 1;
  /// What a rank started before it stood by has this long to arrive.
  static constexpr std::chrono::seconds patience{5};

  /// Returns how many ranks have left.
  std::size_t listen() {
    for (MPI_Status status{};;) {
      int found = 0;
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, farewells_, &found, &status);
      if (found == 0) return left_;
      Counts counts;
      MPI_Recv(&counts, sizeof(Counts), MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, farewells_,
               &status);
      News& news = news_[static_cast<std::size_t>(status.MPI_SOURCE)];
      news.since = Backoff::Clock::now();
      if (status.MPI_TAG == leaving) {
        news.last_words = counts;
        ++left_;
      } else {
        ++news.ahead;
      }
    }
  }

  MPI_Comm farewells_ = MPI_COMM_NULL;
  std::mutex mutex_;
  std::vector<News> news_;
  std::size_t left_ = 0;
};

}  // namespace sagebrush::detail
