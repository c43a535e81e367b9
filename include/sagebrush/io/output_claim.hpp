#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/checksum.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/detail/input_files.hpp"
#include "sagebrush/io/file_system.hpp"

namespace sagebrush {

/// Reserves the name of an output for a whole run, however often the run replaces the file.
///
///     const OutputClaim claim("run.model");  // throws if another run has it
///     fit(model, dataset, options);          // which saves to run.model after each epoch
///
/// It also throws if the file cannot be written, or belongs to an open dataset. The claim ends
/// with this object or with the process, and leaves the file itself alone.
class OutputClaim {
 public:
  explicit OutputClaim(const std::filesystem::path& path) : folder_(open_folder(path)) {
    if (!lock_name(path.filename()))
      detail::fail(path, ": another run is writing this file; wait for it, or choose another name");
    // Other machines see the locks on a file, but not those on a folder. No output has this
    // draft's name, because none may end as a draft does.
    if (network_file_system(folder_.path()))
      shared_lock_.emplace(path,
                           detail::text(path, detail::partial_suffix, detail::partial_suffix));
    // This also removes the draft that a killed run left.
    const detail::AtomicFile trial(path);
  }

 private:
  static detail::File open_folder(const std::filesystem::path& path) {
    detail::check_replaceable(path);
    const std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
    if (::access(folder.c_str(), R_OK) != 0) detail::fail_io(path, "create it");
    return detail::File(folder, O_RDONLY | O_DIRECTORY);
  }

  /// Locks the byte of the folder that the name's hash picks, which needs no lock file. A folder
  /// takes only shared locks, so this takes one, and then asks whether anyone else has one.
  bool lock_name(const std::string& name) const {
    const std::uint64_t byte = detail::fnv1a(std::as_bytes(std::span(name))) >> 2U;
    struct flock lock{};
    lock.l_type = F_RDLCK;
    lock.l_whence = SEEK_SET;
    lock.l_start = static_cast<off_t>(byte);
    lock.l_len = 1;
    ::fcntl(folder_.descriptor(), F_OFD_SETLK, &lock);
    lock.l_type = F_WRLCK;
    return ::fcntl(folder_.descriptor(), F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK;
  }

  detail::File folder_;
  std::optional<detail::AtomicFile> shared_lock_;
};

}  // namespace sagebrush
