#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/detail/leftovers.hpp"

namespace sagebrush::detail {

/// Whether flock's `error` means that the file system has no locks.
inline bool locks_are_unsupported(int error) {
  return error == ENOLCK || error == ENOSYS || error == EOPNOTSUPP;
}

/// A lock for file systems that have none. Its holder is the process that created the last of the
/// files `<path>.0`, `<path>.1` and so on, and it keeps touching that file. If the touching stops,
/// the holder was killed, and those that wait race to create the next file.
///
/// A holder that is suspended loses the lock too, so use it only to avoid doing work twice.
class HeartbeatLock {
 public:
  /// Waits for the lock. It gives up on a holder that has been silent for `patience`.
  explicit HeartbeatLock(std::filesystem::path path,
                         std::chrono::milliseconds patience = std::chrono::seconds(10))
      : path_(std::move(path)), interval_(patience / polls) {
    for (;;) {
      for (number_ = 0; stamp_of(name(number_));) ++number_;
      if ((number_ == 0 || stays_untouched(name(number_ - 1))) && create()) break;
    }
    heartbeat_ = std::thread([this] {
      std::unique_lock lock(mutex_);
      while (!released_.wait_for(lock, 10 * interval_, [this] { return is_released_; }))
        ::utimensat(AT_FDCWD, name(number_).c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
    });
  }
  HeartbeatLock(const HeartbeatLock&) = delete;
  HeartbeatLock& operator=(const HeartbeatLock&) = delete;
  ~HeartbeatLock() {
    {
      const std::scoped_lock lock(mutex_);
      is_released_ = true;
    }
    released_.notify_one();
    heartbeat_.join();
    const Leftovers::Hold hold;
    leftovers_.withdraw(hold);
    // If the lock was lost, a gap below its new holder's file would let a third process in.
    if (exists_now(name(number_ + 1))) return;
    for (std::size_t k = number_ + 1; k-- != 0;) ::unlink(name(k).c_str());
  }

 private:
  /// Waiting counts polls and reads no clock, so a job that is suspended as a whole keeps its lock.
  static constexpr int polls = 200;

  std::string name(std::size_t number) const { return text(path_, ".", number); }

  /// Words that change when the file is touched. Nothing if it is absent.
  static std::optional<std::string> stamp_of(const std::string& file) {
    struct statx now{};  // stat may answer from a network client's cache.
    if (::statx(AT_FDCWD, file.c_str(), AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC,
                STATX_INO | STATX_MTIME, &now) == 0) {
      return text(now.stx_ino, " ", now.stx_mtime.tv_sec, ".", now.stx_mtime.tv_nsec);
    }
    if (errno != ENOENT && errno != ESTALE) fail_io(file, "read its times");
    return std::nullopt;
  }

  bool stays_untouched(const std::string& file) const {
    const std::optional<std::string> first = stamp_of(file);
    for (int poll = 0; first && poll < polls; ++poll) {
      std::this_thread::sleep_for(interval_);
      if (stamp_of(file) != first) return false;
    }
    return first.has_value();
  }

  /// False if another process was first.
  bool create() {
    const std::string file = name(number_);
    const Leftovers::Hold hold;
    const int descriptor = ::open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) {
      if (errno != EEXIST) fail_io(file, "create it");
      return false;
    }
    ::close(descriptor);
    leftovers_.list(hold, {file}, name(number_ + 1));
    return true;
  }

  std::filesystem::path path_;
  std::chrono::milliseconds interval_;
  std::size_t number_ = 0;
  Leftovers leftovers_;
  std::mutex mutex_;
  std::condition_variable released_;
  bool is_released_ = false;
  std::thread heartbeat_;
};

/// Waits for the lock on a file, which it creates, and holds it until it is destroyed. Where the
/// file system has no locks, it is a HeartbeatLock.
class LockFile {
 public:
  explicit LockFile(const std::filesystem::path& path)
      : file_(path, O_RDWR | O_CREAT | O_NOFOLLOW) {
    while (::flock(file_.descriptor(), LOCK_EX) != 0) {
      if (errno == EINTR) continue;
      if (!locks_are_unsupported(errno)) fail_io(path, "lock it");
      fallback_.emplace(path);
      return;
    }
  }

 private:
  File file_;
  std::optional<HeartbeatLock> fallback_;
};

}  // namespace sagebrush::detail
