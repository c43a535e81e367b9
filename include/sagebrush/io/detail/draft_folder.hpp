#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/leftovers.hpp"

namespace sagebrush::detail {

/// Ends the name of a finished folder while the one that it replaces is cleared away.
inline constexpr std::string_view ready_suffix = ".partial.ready";

/// For a reader that finds no manifest in `folder`. Throws if a writer was replacing it.
inline void check_not_half_replaced(const std::filesystem::path& folder) {
  const std::filesystem::path ready = text((folder / "").parent_path(), ready_suffix);
  if (std::error_code ignored; !is_directory(ready, ignored)) return;
  fail(folder, ": it is being replaced by ", ready,
       "; if the writer was killed, remove the first, and give the second its name");
}

/// Canonical as far as it exists, and with no slash at its end.
inline std::filesystem::path resolved(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::path whole = std::filesystem::absolute(path, error);
  if (!error) whole = std::filesystem::weakly_canonical(whole, error);
  if (error) fail_io(path, "resolve this path", error.value());
  return whole.has_filename() ? whole : whole.parent_path();
}

/// Throws if a folder written at `out`, which is resolved(), would take `input` away with the old
/// folder or its draft. `input` is a file or a folder of files, and may be a link or hold links.
inline void check_folder_spares(const std::filesystem::path& out,
                                const std::filesystem::path& input) {
  const auto check = [&](const std::filesystem::path& place) {
    const std::string draft = text(out, partial_suffix);
    if (place != out && place != draft && place != text(draft, partial_suffix) &&
        place != text(out, ready_suffix)) {
      return;
    }
    fail(out, ": the output would replace the source ", input, "; choose another folder");
  };
  const auto check_links = [&](std::filesystem::path name) {
    std::error_code error;
    for (int links = 0; !error && links <= 40; ++links) {  // As many as the kernel follows.
      const std::filesystem::path folder = directory_entry_of(name).parent_path();
      check(folder);
      name = folder / read_symlink(name, error);
    }
  };
  const std::filesystem::path whole = resolved(input);
  check(whole);
  if (std::error_code ignored; !is_directory(whole, ignored)) check_links(input);
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(whole, error)) {
    if (entry.is_symlink(error) && !entry.is_directory(error)) check_links(entry.path());
  }
}

struct FolderKind {
  /// Every file that it may hold. Its manifest is first, so that one half removed does not open.
  std::span<const std::string_view> names;
  std::string_view magic;     ///< What the manifest starts with.
  std::string_view writer;    ///< For messages, such as "import".
  std::string_view contents;  ///< Such as "a dataset".
};

/// A folder that appears whole or not at all. Until commit() it is `<path>.partial`. The next
/// writer takes over what a killed one left. It deletes only files that its kind names.
///
/// It replaces an old folder by exchanging the two names. Network file systems cannot do that, and
/// an overlay cannot rename a folder of its lower layer at all. There the draft first becomes
/// `<path>.partial.ready`, and the old folder is then moved aside or emptied. If the writer is
/// killed after that, `path` does not open until the next writer has put the ready folder there. If
/// it is killed while the old folder is still whole, the next writer drops the ready one.
class DraftFolder {
 public:
  /// `path` is resolved().
  DraftFolder(std::filesystem::path path, const FolderKind& kind, bool overwrite)
      : kind_(kind),
        path_(std::move(path)),
        draft_(text(path_, partial_suffix)),
        ready_(text(path_, ready_suffix)),
        aside_(text(draft_, partial_suffix)),
        overwrite_(overwrite) {
    if (path_.native().ends_with(partial_suffix) || path_.native().ends_with(ready_suffix))
      fail(path_, ": that ending marks an unfinished folder; choose another name");
    const Leftovers::Hold hold;
    finish_killed_commit();
    check_destination();
    if (!create_draft()) {
      // A draft that was left in an overlay's lower layer could not be renamed, so start a new one.
      const File left = locked(draft_);
      check_only_ours(draft_);
      remove(draft_);
      create_draft();
    }
    lock_.emplace(locked(draft_));
    check_only_ours(draft_);
    remove_files(draft_);
    clear_aside();
    std::vector<std::string> paths = files_in(draft_);
    paths.push_back(draft_);
    leftovers_.list(hold, std::move(paths));
  }
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;
  ~DraftFolder() {
    const Leftovers::Hold hold;
    leftovers_.withdraw(hold);
    if (!committed_) remove(draft_);
  }

  const std::filesystem::path& draft() const { return draft_; }

  /// When this returns, the folder survives a power cut, if its files were flushed.
  void commit() {
    const Leftovers::Hold hold;
    leftovers_.withdraw(hold);
    const File parent(path_.parent_path(), O_RDONLY | O_DIRECTORY);
    if (!check_destination()) {
      move(draft_, path_);
      committed_ = true;
      parent.sync();
      return;
    }
    // The old folder takes the draft's name, and no other writer may start in it there.
    const File old = locked(path_);
    if (::renameat2(AT_FDCWD, draft_.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) != 0) {
      if (errno != EINVAL && errno != ENOSYS && errno != EOPNOTSUPP && errno != EXDEV)
        fail_io(path_, "put it in place");
      replace_in_steps(parent, old);
      return;
    }
    committed_ = true;
    parent.sync();
    remove(draft_);
  }

 private:
  /// False if it is there already.
  bool create_draft() const {
    if (::mkdir(draft_.c_str(), 0777) == 0) return true;
    if (errno != EEXIST) fail_io(draft_, "create it");
    return false;
  }

  /// An earlier writer may have left the folder that it replaced, and commit() may need the name.
  void clear_aside() const {
    std::error_code ignored;
    if (is_directory(symlink_status(aside_, ignored))) remove(aside_);
    if (!exists(symlink_status(aside_, ignored))) return;
    remove(draft_);
    fail(aside_, ": ", kind_.writer, " needs this name, but cannot remove what is there; ",
         "close any of its files that are open and remove it, or choose another output");
  }

  void replace_in_steps(const File& parent, const File& old) {
    move(draft_, ready_);
    committed_ = true;  // The draft's name may now be another writer's.
    parent.sync();
    check_not_taken(ready_);
    if (std::rename(path_.c_str(), aside_.c_str()) != 0) {
      if (errno != EXDEV) abandon_ready(errno);
      check_not_taken(ready_);
      if (::unlink((path_ / kind_.names.front()).c_str()) != 0) abandon_ready(errno);
      old.sync();  // No other file may go before the manifest, even in a power cut.
      remove(path_);
      put_ready_in_place(parent);
      return;
    }
    try {
      put_ready_in_place(parent);
      check_not_taken(path_);
    } catch (...) {
      std::rename(aside_.c_str(), path_.c_str());  // It cannot replace a folder that holds files.
      throw;
    }
    remove(aside_);
  }

  /// Where locks do not work, another writer may take this one's finished folder for a killed
  /// one's.
  void check_not_taken(const std::filesystem::path& finished) const {
    if (has_manifest(finished)) return;
    remove(finished);
    fail(path_, ": another ", kind_.writer,
         " removed the finished folder before it was in place; run one at a time");
  }

  [[noreturn]] void abandon_ready(int error) const {
    remove(ready_);
    fail_io(path_, "replace it", error);
  }

  /// Nothing is at `path_`, or an empty folder.
  void put_ready_in_place(const File& parent) const {
    if (std::rename(ready_.c_str(), path_.c_str()) != 0) {
      if (errno != EXDEV) fail_to_place(errno);
      link_ready_files(parent);
      remove(ready_);
    }
    parent.sync();
  }

  /// For a ready folder in an overlay's lower layer, which cannot be renamed. The manifest goes
  /// last, and links leave the ready folder whole, so the next writer can start over after a kill.
  void link_ready_files(const File& parent) const {
    if (::mkdir(path_.c_str(), 0777) != 0 && errno != EEXIST) fail_to_place(errno);
    const File folder(path_, O_RDONLY | O_DIRECTORY);
    const auto link_file = [&](std::string_view name) {
      if (::link((ready_ / name).c_str(), (path_ / name).c_str()) != 0 && errno != ENOENT)
        fail_to_place(errno);
    };
    for (const std::string_view name : kind_.names.subspan(1)) link_file(name);
    folder.sync();
    link_file(kind_.names.front());
    folder.sync();
    parent.sync();
  }

  [[noreturn]] void fail_to_place(int error) const {
    fail(path_, ": cannot put the finished ", ready_, " in its place (",
         std::generic_category().message(error), "); move it there yourself");
  }

  /// Puts a killed writer's ready folder in place, or drops it if the old one is still whole.
  void finish_killed_commit() const {
    if (std::error_code ignored; !is_directory(symlink_status(ready_, ignored))) return;
    const File ready = locked(ready_);
    check_only_ours(ready_);
    if (has_manifest(path_) || !has_manifest(ready_)) {
      remove(ready_);
      return;
    }
    if (is_present(path_)) check_only_ours(path_);
    remove(path_);
    put_ready_in_place(File(path_.parent_path(), O_RDONLY | O_DIRECTORY));
  }

  bool has_manifest(const std::filesystem::path& folder) const {
    return file_starts_with(folder / kind_.names.front(), kind_.magic);
  }

  static void move(const std::filesystem::path& from, const std::filesystem::path& to) {
    if (std::rename(from.c_str(), to.c_str()) != 0) fail_io(to, "put it in place");
  }

  std::vector<std::string> files_in(const std::filesystem::path& folder) const {
    std::vector<std::string> files;
    for (const std::string_view name : kind_.names) {
      files.push_back(folder / name);
      files.push_back(text(folder / name, partial_suffix));
    }
    return files;
  }

  void remove_files(const std::filesystem::path& folder) const {
    for (const std::string& file : files_in(folder)) ::unlink(file.c_str());
  }

  void remove(const std::filesystem::path& folder) const {
    remove_files(folder);
    ::rmdir(folder.c_str());
  }

  void check_only_ours(const std::filesystem::path& folder) const {
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
      std::string name = entry.path().filename();
      if (name.ends_with(partial_suffix)) name.resize(name.size() - partial_suffix.size());
      if (std::find(kind_.names.begin(), kind_.names.end(), name) == kind_.names.end()) {
        fail(entry.path(), ": ", kind_.writer,
             " did not write this, so it will not replace its folder; ",
             "move it away, or choose another output");
      }
    }
    if (error) fail_io(folder, "list it", error.value());
  }

  File locked(const std::filesystem::path& folder) const {
    File file(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    if (!lock_draft(file)) {
      fail(path_, ": another ", kind_.writer,
           " is creating this folder; wait for it, or choose another name");
    }
    return file;
  }

  /// Whether there is a folder to replace. Throws if something is there that must stay.
  bool check_destination() const {
    if (!is_present(path_)) return false;
    const File folder(path_, O_RDONLY | O_DIRECTORY);
    if (folder.status().st_dev !=
        File(path_.parent_path(), O_RDONLY | O_DIRECTORY).status().st_dev) {
      fail(path_, ": this is a mount point, which cannot be replaced; name a folder inside it");
    }
    if (std::error_code ignored; std::filesystem::is_empty(path_, ignored)) return false;
    if (!has_manifest(path_)) {
      fail(path_, ": this folder holds files, and ", kind_.writer, " did not prepare it; ",
           "remove it, or choose another output");
    }
    if (!overwrite_) {
      fail(path_, ": ", kind_.contents, " is there already; choose another output, ",
           "or ask to overwrite it (--force)");
    }
    check_only_ours(path_);
    return true;
  }

  FolderKind kind_;
  std::filesystem::path path_;
  std::filesystem::path draft_;
  std::filesystem::path ready_;
  std::filesystem::path aside_;  // For the old folder, while the ready one takes its place.
  bool overwrite_;
  std::optional<File> lock_;
  Leftovers leftovers_;
  bool committed_ = false;
};

}  // namespace sagebrush::detail
