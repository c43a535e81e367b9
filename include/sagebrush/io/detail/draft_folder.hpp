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
    if (place != out && place != draft && place != text(draft, partial_suffix)) return;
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
class DraftFolder {
 public:
  /// `path` is resolved().
  DraftFolder(std::filesystem::path path, const FolderKind& kind, bool overwrite)
      : kind_(kind),
        path_(std::move(path)),
        draft_(text(path_, partial_suffix)),
        overwrite_(overwrite) {
    if (path_.native().ends_with(partial_suffix))
      fail(path_, ": that ending marks an unfinished folder; choose another name");
    check_destination();
    const Leftovers::Hold hold;
    if (::mkdir(draft_.c_str(), 0777) != 0 && errno != EEXIST) fail_io(draft_, "create it");
    lock_.emplace(locked(draft_));
    check_only_ours(draft_);
    remove_files(draft_);
    // A writer that was killed in commit() may have left the folder that it replaced.
    const std::filesystem::path aside = text(draft_, partial_suffix);
    if (std::error_code ignored; is_directory(symlink_status(aside, ignored))) remove(aside);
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
    std::filesystem::path aside = draft_;
    if (::renameat2(AT_FDCWD, draft_.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) != 0) {
      if (errno != EINVAL && errno != ENOSYS) fail_io(path_, "put it in place");
      aside = text(draft_, partial_suffix);  // Network file systems cannot exchange two names.
      move(path_, aside);
      move(draft_, path_);
    }
    committed_ = true;
    parent.sync();
    remove(aside);
  }

 private:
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
    if (!file_starts_with(path_ / kind_.names.front(), kind_.magic)) {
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
  bool overwrite_;
  std::optional<File> lock_;
  Leftovers leftovers_;
  bool committed_ = false;
};

}  // namespace sagebrush::detail
