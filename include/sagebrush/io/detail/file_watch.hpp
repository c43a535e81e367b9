#pragma once

#include <sys/stat.h>

#include <chrono>
#include <ctime>
#include <thread>
#include <utility>

#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/file.hpp"

namespace sagebrush::detail {

inline constexpr const char* changed_file_cure =
    "; restore it or start again, and replace open files by renaming over them";

/// Notices that an open file was written to or cut, by its size and its modification time. A write
/// sets that time before it changes a byte, so a check after a read covers that read. Renaming
/// another file over this one changes neither.
class FileWatch {
 public:
  explicit FileWatch(const File& file) : opened_(file.status()) {
    // A write in this tick of the kernel's clock could get the time that the file has now. Nobody
    // else can write to a file with no name.
    for (int waited = 0; opened_.st_nlink != 0 && waited < 20 && is_this_tick(); ++waited)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  /// Takes one system call.
  void check(const File& file) const {
    const struct stat now = file.status();
    if (now.st_size < opened_.st_size) {
      fail(file.path(), ": the file shrank from ", opened_.st_size, " to ", now.st_size,
           " bytes while it was open", changed_file_cure);
    }
    if (now.st_size != opened_.st_size || time_of(now.st_mtim) != time_of(opened_.st_mtim))
      fail(file.path(), ": the file was modified while it was open", changed_file_cure);
  }

 private:
  static std::pair<std::time_t, long> time_of(const timespec& time) {
    return {time.tv_sec, time.tv_nsec};
  }

  bool is_this_tick() const {
    timespec now{};
    ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return time_of(now) == time_of(opened_.st_mtim);
  }

  struct stat opened_;
};

}  // namespace sagebrush::detail
