#pragma once

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>
#include <utility>

#include "sagebrush/core/error.hpp"
#include "sagebrush/io/file.hpp"

namespace sagebrush::detail {

inline constexpr std::string_view partial_suffix = ".partial";

/// A file that appears whole or not at all. Until commit() it is `<path>.partial`, and whatever
/// was at `path` is untouched. The next writer takes over what a killed one left behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path)
      : path_(std::move(path)), draft_(text(path_, partial_suffix), O_RDWR | O_CREAT | O_NOFOLLOW) {
    // The name must still lead to the file we locked: its last owner may just have committed it.
    const bool busy = ::flock(draft_.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    struct stat named{};
    if (busy || ::stat(draft_.path().c_str(), &named) != 0 ||
        named.st_ino != draft_.status().st_ino) {
      fail(path_, ": another writer is creating this file; wait for it, or choose another name");
    }
    if (::ftruncate(draft_.descriptor(), 0) != 0) fail_io(draft_.path(), "empty it");
  }
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() {
    if (!committed_) ::unlink(draft_.path().c_str());
  }

  const std::filesystem::path& path() const { return path_; }

  void write(std::size_t offset, std::span<const std::byte> bytes) const {
    draft_.write(offset, bytes);
  }
  void write_behind(std::size_t offset, std::span<const std::byte> bytes) const {
    draft_.write_behind(offset, bytes);
  }

  /// Puts the file in place. When this returns, it survives a power cut. `header` goes to the
  /// start last of all, so that no reader takes an unfinished draft for a whole file.
  void commit(std::span<const std::byte> header) {
    draft_.write(0, header);
    draft_.sync();
    if (std::rename(draft_.path().c_str(), path_.c_str()) != 0) fail_io(path_, "put it in place");
    committed_ = true;
    File(path_.has_parent_path() ? path_.parent_path() : ".", O_RDONLY | O_DIRECTORY).sync();
  }

 private:
  std::filesystem::path path_;
  File draft_;
  bool committed_ = false;
};

/// Throws if an AtomicFile would only find at commit() that it should not take this name.
inline void check_replaceable(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  if ((exists(status) && !is_regular_file(status)) || path.native().ends_with('/'))
    fail(path, ": this is a folder or a device; give the path of a file");
  if (path.native().ends_with(partial_suffix))
    fail(path, ": that ending marks an unfinished file; choose another name");
}

/// Opens a file for reading, unless it is an AtomicFile's draft.
inline File open_finished(const std::filesystem::path& path) {
  if (path.native().ends_with(partial_suffix)) {
    fail(path, ": this file's writer never committed it; write it again");
  }
  return File(path);
}

}  // namespace sagebrush::detail
