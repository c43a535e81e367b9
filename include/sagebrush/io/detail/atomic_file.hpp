#pragma once

#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <span>
#include <utility>

#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/detail/input_files.hpp"
#include "sagebrush/io/detail/leftovers.hpp"

namespace sagebrush::detail {

/// Locks an open draft. False if another writer has it. The name must still lead to what was
/// locked, because its last owner may just have committed it. Where the file system has no
/// locks, the writer goes on without one.
inline bool lock_draft(const File& draft) {
  const bool busy = ::flock(draft.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  struct stat named{};
  return !busy && ::stat(draft.path().c_str(), &named) == 0 &&
         named.st_ino == draft.status().st_ino;
}

/// A file that appears whole or not at all. Until commit() it is `<path>.partial`, and whatever
/// was at `path` is untouched. The next writer takes over what a killed one left behind.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path)
      : AtomicFile(path, text(path, partial_suffix)) {}
  AtomicFile(std::filesystem::path path, const std::filesystem::path& draft)
      : path_(std::move(path)), draft_(open_draft(draft)) {
    if (::ftruncate(draft_.descriptor(), 0) != 0) fail_io(draft_.path(), "empty it");
  }
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() {
    if (committed_) return;
    const Leftovers::Hold hold;
    leftovers_.withdraw(hold);
    ::unlink(draft_.path().c_str());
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
    put_in_place();
    File(path_.has_parent_path() ? path_.parent_path() : ".", O_RDONLY | O_DIRECTORY).sync();
  }

 private:
  File open_draft(const std::filesystem::path& name) {
    const Leftovers::Hold hold;
    for (;;) {
      File draft(name, O_RDWR | O_CREAT | O_NOFOLLOW);
      if (!lock_draft(draft))
        fail(path_, ": another writer is creating this file; wait for it, or choose another name");
      if (draft.status().st_nlink <= 1) {
        leftovers_.list(hold, {name.native()});
        return draft;
      }
      // Writing to it would change the file under its other names too.
      if (::unlink(name.c_str()) != 0) fail_io(name, "remove it");
    }
  }

  void put_in_place() {
    const Leftovers::Hold hold;
    if (std::rename(draft_.path().c_str(), path_.c_str()) != 0) fail_io(path_, "put it in place");
    leftovers_.withdraw(hold);
    committed_ = true;
  }

  std::filesystem::path path_;
  Leftovers leftovers_;
  File draft_;
  bool committed_ = false;
};

/// Opens a file for reading, unless it is an AtomicFile's draft.
inline File open_finished(const std::filesystem::path& path) {
  if (path.native().ends_with(partial_suffix)) {
    fail(path, ": this file's writer never committed it; write it again");
  }
  return File(path);
}

}  // namespace sagebrush::detail
