#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/machine.hpp"
#include "sagebrush/io/detail/fault_guard.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/detail/file_watch.hpp"

namespace sagebrush::detail {

/// A whole file, mapped read-only when its bytes are first asked for. A reader that only needs the
/// file therefore takes none of the process's addresses. It is thread-safe.
///
/// If the file is cut while it is read, the map turns to zeros, and the checks below throw.
class Mapping {
 public:
  /// Whether a write to the file is an error.
  enum class Writes : std::uint8_t { refused, expected };

  explicit Mapping(File file, Writes writes = Writes::refused)
      : file_(std::move(file)),
        watch_(writes == Writes::refused ? std::optional(FileWatch(file_)) : std::nullopt),
        size_(file_.size()) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    guard_.reset();
    if (data_ != nullptr) ::munmap(data_, size_);
  }

  const File& file() const { return file_; }
  std::size_t size() const { return size_; }

  /// For a reader that calls check_unchanged() before its results are used.
  const std::byte* data() const {
    const std::byte* const start = data_.load(std::memory_order_acquire);
    return start != nullptr ? start : map();
  }

  /// Call it before giving the user a view, whose reads no check follows. From then on, a fault
  /// ends the process with a message.
  void expose() const {
    if (data() == nullptr) return;
    guard().make_faults_fatal();
    check_readable();
  }

  /// Takes madvise(2)'s advice, for the mapped pages that a range touches. Failure is ignored.
  void advise(int advice, std::size_t offset = 0, std::size_t length = too_large) const {
    std::byte* const start = data_;
    if (start == nullptr || offset >= size_) return;
    const std::size_t lead = offset % static_cast<std::size_t>(::getpagesize());
    ::madvise(start + offset - lead, lead + std::min(length, size_ - offset), advice);
  }

  /// Takes the pages out of the process's memory. They are read again when they are next used.
  void drop_pages() const { advise(MADV_DONTNEED); }

  /// Turns read-ahead off if the file cannot stay in memory, where it would only evict rows.
  void expect_scattered_reads() { scattered_ = true; }

  /// Throws if the file was written to or cut since it was opened. Takes one system call.
  SAGEBRUSH_OUT_OF_LINE void check_unchanged() const {
    const bool faulted = take_fault();
    if (watch_) watch_->check(file_);
    if (faulted) fail_unreadable();
  }

  /// Whether the map has turned to zeros. If so, the caller must report it.
  bool take_fault() const {
    if (data_ == nullptr || !guard().has_faulted()) return false;
    guard().mark_reported();
    return true;
  }

  /// Throws if the map has turned to zeros. Takes no system call.
  void check_readable() const {
    if (take_fault()) fail_unreadable();
  }

 private:
  static constexpr const char* unreadable =
      ": the file shrank, or its disk failed, while it was being read";

  SAGEBRUSH_OUT_OF_LINE const std::byte* map() const {
    const std::lock_guard lock(mutex_);
    if (data_ != nullptr || size_ == 0) return data_;
    void* const start = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file_.descriptor(), 0);
    if (start == MAP_FAILED) fail_to_map();
    if (scattered_ && size_ > usable_memory() / 2) ::madvise(start, size_, MADV_RANDOM);
    const std::span bytes(static_cast<std::byte*>(start), size_);
    guard_.emplace(bytes, text("sagebrush: ", file_.path(), unreadable, changed_file_cure, "\n"));
    data_ = bytes.data();
    return bytes.data();
  }

  [[noreturn]] void fail_to_map() const {
    const int code = errno;
    if (code != ENOMEM || address_limit() >= too_large) fail_io(file_.path(), "map it", code);
    fail(file_.path(), ": cannot map its ", format_bytes(size_), " within the process's limit of ",
         format_bytes(address_limit()), "; raise that (ulimit -v), or use a direct reader");
  }

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it is set before `data_`
  const FaultGuard& guard() const { return *guard_; }

  [[noreturn]] void fail_unreadable() const { fail(file_.path(), unreadable, changed_file_cure); }

  File file_;
  std::optional<FileWatch> watch_;
  std::size_t size_;
  bool scattered_ = false;
  mutable std::mutex mutex_;
  mutable std::optional<FaultGuard> guard_;
  mutable std::atomic<std::byte*> data_ = nullptr;
};

}  // namespace sagebrush::detail
