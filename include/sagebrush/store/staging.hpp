#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/checksum.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/detail/lock_file.hpp"
#include "sagebrush/io/file_system.hpp"
#include "sagebrush/io/formats/npy_header.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush {

/// Told the bytes of rows copied so far, and their total. It may throw to abandon the copy.
using StagingProgress = std::function<void(std::size_t done, std::size_t total)>;

namespace detail {

/// A file's identity and times. Any write changes them, and no program can set the ctime back.
struct FileStamp {
  static FileStamp of(const File& file) {
    // fstat may answer from a network client's cache.
    struct statx now{};
    if (::statx(file.descriptor(), "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS,
                &now) != 0) {
      fail_io(file.path(), "read its times");
    }
    return {text(now.stx_dev_major, ":", now.stx_dev_minor, " ", now.stx_ino, " ", now.stx_size,
                 " ", now.stx_mtime.tv_sec, ".", now.stx_mtime.tv_nsec, " ", now.stx_ctime.tv_sec,
                 ".", now.stx_ctime.tv_nsec),
            std::chrono::milliseconds(now.stx_ctime.tv_nsec == 0 ? 2000 : 20)};
  }

  std::string words;
  std::chrono::milliseconds tick;  ///< Two writes that are closer than this may get one time.
};

/// One store's copy in a local folder: `<stem>-<hash of its path>-<hash of its state>.npy`.
/// Since the name says what was copied, one rename commits both the rows and their origin.
class StagedCopy {
 public:
  /// Waits for any other process that is staging the same source there.
  StagedCopy(const AnyFeatureStore& store, const std::filesystem::path& folder)
      : source_(StoreAccess::map(store).file()),
        format_(StoreAccess::format(store)),
        header_(header_for(format_)),
        prefix_(prefix_for(store.path())),
        lock_(created(folder) / (prefix_ + ".lock")),
        stamp_(FileStamp::of(source_)),
        path_(folder / text(prefix_, "-",
                            hash(text(stamp_.words, " ", format_.data_offset, header_)), ".npy")) {}

  const std::filesystem::path& path() const { return path_; }

  bool is_current() const {
    struct stat copy{};
    return ::lstat(path_.c_str(), &copy) == 0 && S_ISREG(copy.st_mode) &&
           copy.st_uid == ::geteuid() && copy.st_mtime == untouched_time &&
           std::cmp_equal(copy.st_size, bytes());
  }

  void make(const StagingProgress& progress) const {
    remove_earlier_copies();
    check_room();
    // A write that the copy misses must not share the stamp's time.
    std::this_thread::sleep_for(stamp_.tick);

    // The draft's name is this process's own, so one that has lost a HeartbeatLock cannot commit
    // the unfinished draft of the next.
    const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
    AtomicFile copy(path_, text(path_, ".", ::getpid(), "-", now, partial_suffix));
    const std::size_t total = format_.bytes();
    std::vector<std::byte> buffer(std::min(total, MiB(4)));
    if (progress) progress(0, total);
    for (std::size_t done = 0; done < total;) {
      const auto chunk = std::span(buffer).first(std::min(buffer.size(), total - done));
      source_.read(format_.data_offset + done, chunk);
      copy.write(header_.size() + done, chunk);
      done += chunk.size();
      if (progress) progress(done, total);
    }
    if (FileStamp::of(source_).words != stamp_.words) {
      fail(source_.path(), ": the file changed while it was being staged; ",
           "wait for its writer, and open it again");
    }
    copy.commit(std::as_bytes(std::span(header_)));
    // If this fails, the next run only copies again.
    const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, {untouched_time, 0}}};
    ::utimensat(AT_FDCWD, path_.c_str(), times.data(), 0);
  }

 private:
  /// A finished copy's mtime, 1 January 2000. Whoever edits the copy changes it.
  static constexpr time_t untouched_time = 946'684'800;

  static std::string hash(std::string_view words) {
    return text(fnv1a(std::as_bytes(std::span(words))));
  }

  static std::string header_for(const RowFormat& format) {
    Extents shape = format.row_shape;
    shape.insert(shape.begin(), format.rows);
    return format_npy_header(visit_dtype(format.dtype, []<class T>(T) { return NpyType::of<T>(); }),
                             shape);
  }

  static std::string prefix_for(const std::filesystem::path& source) {
    std::error_code error;
    const std::filesystem::path whole = std::filesystem::weakly_canonical(source, error);
    return text(source.stem().native().substr(0, 64), "-",
                hash(text(::geteuid(), " ", error ? source : whole)));
  }

  static std::filesystem::path created(const std::filesystem::path& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error) fail_io(folder, "create the staging folder", error.value());
    return folder;
  }

  std::size_t bytes() const { return header_.size() + format_.bytes(); }

  /// Those who have one open keep reading it.
  void remove_earlier_copies() const {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(path_.parent_path(), error), end;
         !error && entry != end; entry.increment(error)) {
      if (entry->path().filename().native().starts_with(prefix_ + "-"))
        ::unlink(entry->path().c_str());
    }
  }

  void check_room() const {
    std::error_code error;
    const std::filesystem::space_info disk = std::filesystem::space(path_.parent_path(), error);
    // Some file systems report no size at all.
    if (error || disk.capacity == 0 || disk.available >= bytes()) return;
    fail(path_.parent_path(), ": staging ", source_.path(), " needs ", format_bytes(bytes()),
         ", and the disk has ", format_bytes(disk.available),
         " free; make room, or choose another disk");
  }

  const File& source_;
  const RowFormat& format_;
  std::string header_;
  std::string prefix_;
  LockFile lock_;
  FileStamp stamp_;
  std::filesystem::path path_;
};

}  // namespace detail

/// Copies a store into `local_folder` as an .npy file, and opens the copy with the same encoding.
/// Blocks. An earlier copy is reused, with no call of `progress`, if neither it nor the source has
/// changed. Processes that stage one source at once share one copy.
inline AnyFeatureStore stage(const AnyFeatureStore& store,
                             const std::filesystem::path& local_folder,
                             const StagingProgress& progress = {}) {
  const detail::StagedCopy copy(store, local_folder);
  if (!copy.is_current()) copy.make(progress);
  return AnyFeatureStore::open(copy.path()).decoded(detail::StoreAccess::encoding(store));
}

}  // namespace sagebrush
