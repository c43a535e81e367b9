#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "sagebrush/core/error.hpp"

namespace sagebrush::detail {

inline std::string_view cure_for(int code) {
  switch (code) {
    case ENOENT:
    case ENOTDIR:
    case EISDIR: return "check the path";
    case EACCES:
    case EPERM:
    case EROFS: return "check the permissions, or choose another place";
    case ENOSPC:
    case EDQUOT:
    case EFBIG: return "make room, or choose another disk";
    case EMFILE:
    case ENFILE:
    case ENOMEM: return "raise the process's limits (ulimit)";
    default: return "check the disk, and try again";
  }
}

/// Reports a system call that failed. `action` completes "cannot ...".
[[noreturn]] inline void fail_io(const std::filesystem::path& path, std::string_view action,
                                 int code = errno) {
  fail(path, ": cannot ", action, " (", std::generic_category().message(code), "); ",
       cure_for(code));
}

/// An open file. Reads and writes take an offset, so any number of threads may share it.
class File {
 public:
  /// `flags` are open(2)'s. Only a regular file opens, unless they have O_DIRECTORY.
  [[gnu::noinline]] explicit File(std::filesystem::path path, int flags = O_RDONLY)
      // Without O_NONBLOCK, opening a named pipe would wait for a writer.
      : path_(std::move(path)),
        descriptor_(::open(path_.c_str(), flags | O_CLOEXEC | O_NONBLOCK, 0666)) {
    if (descriptor_ < 0) fail_io(path_, (flags & O_CREAT) != 0 ? "create it" : "open it");
    struct stat status{};
    if (::fstat(descriptor_, &status) != 0 ||
        (!S_ISREG(status.st_mode) && (flags & O_DIRECTORY) == 0)) {
      ::close(descriptor_);
      fail(path_, ": this is ", S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device",
           "; give the path of a file");
    }
    ::fcntl(descriptor_, F_SETFL, flags);
  }
  File(File&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&&) = delete;
  ~File() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  /// The same file, even if it has been renamed or unlinked, with flags of its own.
  File reopened(int flags = O_RDONLY) const {
    File file(text("/proc/self/fd/", descriptor_), flags);
    file.path_ = path_;
    return file;
  }

  const std::filesystem::path& path() const { return path_; }
  int descriptor() const { return descriptor_; }

  [[gnu::noinline]] struct stat status() const {
    struct stat status{};
    if (::fstat(descriptor_, &status) != 0) fail_io(path_, "read its size");
    return status;
  }
  std::size_t size() const { return static_cast<std::size_t>(status().st_size); }

  /// Fills all of `out`, or throws.
  [[gnu::noinline]] void read(std::size_t offset, std::span<std::byte> out) const {
    while (!out.empty()) {
      const ssize_t got = ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) fail_io(path_, "read it");
      if (got == 0) {
        fail(path_, ": the file ends after ", size(), " bytes, but ", offset + out.size(),
             " are needed; copy it again");
      }
      offset += static_cast<std::size_t>(got);
      out = out.subspan(static_cast<std::size_t>(got));
    }
  }

  std::string read_text(std::size_t offset, std::size_t length) const {
    std::string out(length, '\0');
    read(offset, std::as_writable_bytes(std::span(out)));
    return out;
  }

  bool starts_with(std::string_view magic) const {
    return size() >= magic.size() && read_text(0, magic.size()) == magic;
  }

  /// Writes all of `bytes`, or throws. Never through a map, where a full disk is a SIGBUS.
  void write(std::size_t offset, std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t put =
          ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (put < 0 && errno == EINTR) continue;
      if (put <= 0) fail_io(path_, "write to it", put < 0 ? errno : ENOSPC);
      offset += static_cast<std::size_t>(put);
      bytes = bytes.subspan(static_cast<std::size_t>(put));
    }
  }

  /// As write(), for a file that is filled in order. It starts each stretch that it completes on
  /// its way to the disk, so that sync() has little left to wait for.
  void write_behind(std::size_t offset, std::span<const std::byte> bytes) const {
    write(offset, bytes);
    constexpr std::size_t stretch = std::size_t{4} << 20U;
    const std::size_t first = offset / stretch * stretch;
    const std::size_t end = (offset + bytes.size()) / stretch * stretch;
    if (first == end) return;
    ::sync_file_range(descriptor_, static_cast<off_t>(first), static_cast<off_t>(end - first),
                      SYNC_FILE_RANGE_WRITE);  // A failure shows in sync().
  }

  void sync() const {
    // EINVAL: the file system has nothing to flush for this kind of file.
    if (::fsync(descriptor_) != 0 && errno != EINVAL) fail_io(path_, "flush it to the disk");
  }

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// A link that leads nowhere is present, so that opening it reports the fault.
inline bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::symlink_status(path, ignored).type() !=
         std::filesystem::file_type::not_found;
}

/// False also if `path` is not a regular file.
inline bool file_starts_with(const std::filesystem::path& path, std::string_view magic) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && File(path).starts_with(magic);
}

}  // namespace sagebrush::detail
