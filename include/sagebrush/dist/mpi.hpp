#pragma once

// Link sagebrush::mpi.

#include <algorithm>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <memory>
#include <mutex>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/dist/communicator.hpp"
#include "sagebrush/dist/detail/mpi_job.hpp"
#include "sagebrush/dist/launcher.hpp"

namespace sagebrush {

struct MpiOptions {
  /// Longer messages go in pieces, because MPI counts in `int`. The same on every rank.
  std::size_t chunk_bytes = GiB(1);
};

namespace detail {

/// Messages under way. Destroying it waits for them, unless an exception is passing.
class MpiRequest {
 public:
  explicit MpiRequest(std::shared_ptr<MpiJob> job) : job_(std::move(job)) {}
  MpiRequest(MpiRequest&&) = default;

  ~MpiRequest() {
    if (done_ >= pieces_.size() || mpi_finished()) return;
    try {
      if (!failed_ && std::uncaught_exceptions() <= exceptions_) wait();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "rank %d: %s\n", job_->rank, error.what());
      abort_mpi();
    }
    for (; done_ < pieces_.size(); ++done_) abandon(pieces_[done_]);
  }

  bool test() {
    for (; done_ < pieces_.size(); ++done_) {
      Piece& piece = pieces_[done_];
      int finished = 0;
      MPI_Status status{};
      const int code = MPI_Test(&piece.request, &finished, &status);
      if (code == MPI_SUCCESS && finished == 0) return false;
      check(piece, code, status);
    }
    return true;
  }

  void wait() {
    Backoff backoff;
    for (std::size_t seen = done_; !test(); backoff.pause()) {
      if (std::exchange(seen, done_) != done_) backoff = {};
      job_->check_present(pieces_[done_].peer, false, backoff);
    }
  }

 private:
  friend class MpiCommunicator;

  struct Piece {
    MPI_Request request = MPI_REQUEST_NULL;
    int peer = 0;   ///< In the whole job.
    int from = -1;  ///< Negative for a send.
    int bytes = 0;
    std::size_t message_bytes = 0;
  };

  void check(const Piece& piece, int code, const MPI_Status& status) {
    int kind = MPI_SUCCESS;
    int bytes = piece.bytes;
    if (code != MPI_SUCCESS) {
      MPI_Error_class(code, &kind);
    } else if (piece.from >= 0) {
      MPI_Get_count(&status, MPI_BYTE, &bytes);
    }
    if (code == MPI_SUCCESS && bytes == piece.bytes) return;
    failed_ = true;
    if (kind != MPI_ERR_TRUNCATE) check_mpi(code, "deliver a message");
    fail_length(piece.from, piece.message_bytes);
  }

  void abandon(Piece& piece) {
    job_->broken = true;
    if (piece.request == MPI_REQUEST_NULL) return;
    if (piece.from < 0) {
      MPI_Request_free(&piece.request);
    } else {  // Nothing may be written to the buffer once it is gone.
      MPI_Cancel(&piece.request);
      MPI_Wait(&piece.request, MPI_STATUS_IGNORE);
    }
  }

  std::shared_ptr<MpiJob> job_;
  std::vector<Piece> pieces_;
  std::size_t done_ = 0;
  int exceptions_ = std::uncaught_exceptions();
  bool failed_ = false;
};

class MpiCommunicator {
 public:
  /// Takes over `comm`. `in_job` has the place of each of its ranks in the whole job.
  MpiCommunicator(std::shared_ptr<MpiJob> job, MPI_Comm comm, std::vector<int> in_job)
      : job_(std::move(job)), channel_(std::make_shared<Channel>(comm, std::move(in_job))) {}

  int rank() const { return channel_->rank; }
  int size() const { return static_cast<int>(channel_->in_job.size()); }

  MpiRequest start(std::span<const Send> sends, std::span<const Receive> receives) const {
    check_running();
    MpiRequest request(job_);
    const std::lock_guard lock(channel_->mutex);  // A message's pieces must stay together.
    for (const Receive& receive : receives) {
      const int from = channel_->in_job[static_cast<std::size_t>(receive.from)];
      ++job_->peers[static_cast<std::size_t>(from)].receives;
      for_pieces(receive.bytes, [&](std::byte* data, int bytes) {
        auto& piece = request.pieces_.emplace_back();
        piece = {.peer = from,
                 .from = receive.from,
                 .bytes = bytes,
                 .message_bytes = receive.bytes.size()};
        check_mpi(MPI_Irecv(data, bytes, MPI_BYTE, receive.from, 0, channel_->comm, &piece.request),
                  "receive");
      });
    }
    for (const Send& send : sends) {
      const int to = channel_->in_job[static_cast<std::size_t>(send.to)];
      MpiJob::Peer& peer = job_->peers[static_cast<std::size_t>(to)];
      ++peer.sends;
      if (to != job_->rank) peer.bytes_sent += send.bytes.size();
      for_pieces(send.bytes, [&](const std::byte* data, int bytes) {
        auto& piece = request.pieces_.emplace_back();
        piece.peer = to;
        check_mpi(MPI_Isend(data, bytes, MPI_BYTE, send.to, 0, channel_->comm, &piece.request),
                  "send");
      });
    }
    return request;
  }

  MpiCommunicator split(int colour, int key) const {
    check_running();
    // MPI_Comm_split spins until all have come, so they meet first in a way that sleeps.
    MPI_Request meeting = MPI_REQUEST_NULL;
    check_mpi(MPI_Ibarrier(channel_->comm, &meeting), "meet");
    int met = 0;
    for (const Backoff backoff; met == 0; backoff.pause()) {
      for (const int member : channel_->in_job) job_->check_present(member, true, backoff);
      check_mpi(MPI_Test(&meeting, &met, MPI_STATUS_IGNORE), "meet");
    }
    MPI_Comm part = MPI_COMM_NULL;
    check_mpi(MPI_Comm_split(channel_->comm, colour, key, &part), "split the ranks");
    int members = 0;
    MPI_Comm_size(part, &members);
    std::vector<int> in_job(static_cast<std::size_t>(members));
    check_mpi(MPI_Allgather(&job_->rank, 1, MPI_INT, in_job.data(), 1, MPI_INT, part),
              "split the ranks");
    return {job_, part, std::move(in_job)};
  }

  std::vector<std::uint64_t> bytes_sent() const {
    std::vector<std::uint64_t> bytes;
    for (const MpiJob::Peer& peer : job_->peers) bytes.push_back(peer.bytes_sent);
    return bytes;
  }

  void stand_by() const {
    check_running();
    job_->stand_by(channel_->in_job);
  }

  bool is_overdue(int other) const {
    return job_->is_overdue(channel_->in_job[static_cast<std::size_t>(other)]);
  }

  [[noreturn]] void abort(std::string_view message) const {
    std::fprintf(stderr, "rank %d: %.*s\n", job_->rank, static_cast<int>(message.size()),
                 message.data());
    abort_mpi();
  }

 private:
  struct Channel {
    Channel(MPI_Comm owned, std::vector<int> places) : comm(owned), in_job(std::move(places)) {
      MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
      MPI_Comm_rank(comm, &rank);
    }
    ~Channel() {
      if (std::uncaught_exceptions() == 0 && !mpi_finished()) MPI_Comm_free(&comm);
    }

    MPI_Comm comm;
    std::vector<int> in_job;
    int rank = 0;
    std::mutex mutex;
  };

  static void check_running() {
    if (mpi_finished())
      fail("MPI has ended; keep the Mpi object for as long as its ranks are used");
  }

  /// The last piece is short, even if that makes it empty, so that unequal lengths always show.
  template <class Byte, class Visit>
  void for_pieces(std::span<Byte> bytes, const Visit& visit) const {
    for (std::size_t at = 0; at <= bytes.size(); at += job_->chunk_bytes) {
      visit(bytes.data() + at, static_cast<int>(std::min(job_->chunk_bytes, bytes.size() - at)));
    }
  }

  std::shared_ptr<MpiJob> job_;
  std::shared_ptr<Channel> channel_;
};

}  // namespace detail

/// Starts MPI, unless the program has, and ends what it started. Every rank makes one. Throws
/// if a launcher has started several processes that this MPI cannot join.
///
/// If an exception passes it, the other ranks are not waited for: the program's handler reports the
/// error, and the whole job ends when this process exits. A rank that just leaves early is an Error
/// for those that wait for it.
class Mpi {
 public:
  explicit Mpi(const MpiOptions& options = {}) {
    if (options.chunk_bytes == 0 || options.chunk_bytes > INT_MAX) {
      detail::fail("Mpi: chunk_bytes is ", options.chunk_bytes, "; give 1 to ", INT_MAX);
    }
    if (detail::mpi_finished()) {
      detail::fail("MPI has ended, and cannot start again; keep one Mpi for the whole program");
    }
    const std::optional<Launcher> launcher = find_launcher();
    start();
    if (launcher) check_joined(*launcher);
    int rank = 0;
    int size = 0;
    MPI_Comm comm = MPI_COMM_NULL;
    detail::check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &comm), "open a channel");
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    std::vector<int> all(static_cast<std::size_t>(size));
    std::iota(all.begin(), all.end(), 0);
    job_ = std::make_shared<detail::MpiJob>(rank, all.size(), options.chunk_bytes);
    world_ = detail::MpiCommunicator(job_, comm, std::move(all));
  }
  Mpi(const Mpi&) = delete;
  Mpi& operator=(const Mpi&) = delete;

  ~Mpi() {
    if (!started_ || detail::mpi_finished()) return;
    const bool failed = job_->broken || std::uncaught_exceptions() > exceptions_;
    if (failed && job_->peers.size() > 1) {
      std::atexit(detail::abort_mpi);
      return;
    }
    job_->leave();
    MPI_Finalize();
  }

  const Ranks& world() const { return world_; }

 private:
  void start() {
    int running = 0;
    int threads = 0;
    MPI_Initialized(&running);
    started_ = running == 0;
    detail::check_mpi(started_ ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threads)
                               : MPI_Query_thread(&threads),
                      "start");
    if (threads < MPI_THREAD_MULTIPLE) {
      detail::fail("MPI does not allow calls from several threads; start it with MPI_Init_thread ",
                   "and MPI_THREAD_MULTIPLE, from a build that offers that");
    }
  }

  /// Under another MPI's launcher, MPI starts without complaint, as a job of one process.
  void check_joined(const Launcher& launcher) const {
    int size = 0;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size > 1 || (launcher.processes == 0 && launcher.rank == 0)) return;
    const std::string library = detail::mpi_library_name();
    if (started_) MPI_Finalize();
    detail::fail(launcher.refusal(
        "this program's MPI (" + library + ") cannot join them",
        "start it with that MPI's own mpirun, or with the srun --mpi= that it supports, or build "
        "it with the launcher's MPI"));
  }

  std::shared_ptr<detail::MpiJob> job_;
  Ranks world_;
  bool started_ = false;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace sagebrush
