#pragma once

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "sagebrush/core/error.hpp"
#include "sagebrush/data/dataset_files.hpp"
#include "sagebrush/data/manifest.hpp"
#include "sagebrush/io/atomic_file.hpp"

namespace sagebrush::detail {

/// A prepared dataset that appears whole or not at all. Until commit() it is `<path>.partial`.
/// The next import takes over what a killed one left. It deletes only files that import writes.
class DraftFolder {
 public:
  /// `path` is canonical.
  DraftFolder(std::filesystem::path path, bool overwrite)
      : path_(std::move(path)), draft_(text(path_, partial_suffix)), overwrite_(overwrite) {
    check_destination();
    if (::mkdir(draft_.c_str(), 0777) != 0 && errno != EEXIST) fail_io(draft_, "create it");
    lock_.emplace(locked(draft_));
    check_only_ours(draft_);
    remove_files(draft_);
  }
  DraftFolder(const DraftFolder&) = delete;
  DraftFolder& operator=(const DraftFolder&) = delete;
  ~DraftFolder() {
    if (!committed_) remove(draft_);
  }

  const std::filesystem::path& draft() const { return draft_; }

  /// When this returns, the folder survives a power cut, if its files were flushed.
  void commit() {
    const File parent(path_.parent_path(), O_RDONLY | O_DIRECTORY);
    if (!check_destination()) {
      move(draft_, path_);
      committed_ = true;
      parent.sync();
      return;
    }
    // The old dataset takes the draft's name, and no other import may start in it there.
    const File old = locked(path_);
    std::filesystem::path aside = draft_;
    if (::renameat2(AT_FDCWD, draft_.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) != 0) {
      if (errno != EINVAL && errno != ENOSYS) fail_io(path_, "put it in place");
      aside = text(path_, ".replaced");  // Network file systems cannot exchange two names.
      move(path_, aside);
      move(draft_, path_);
    }
    committed_ = true;
    parent.sync();
    remove(aside);
  }

 private:
  /// The manifest is first, so that a folder that is half removed does not open.
  static constexpr std::array<std::string_view, 15> names = {
      manifest_name,     "features.npy",     "labels.npy",   "train_idx.npy", "val_idx.npy",
      "test_idx.npy",    graph_name,         scales_name,    positions_name,  partition_name,
      edge_weights_name, edge_features_name, edge_rows_name, node_ids_name,   class_names_name};

  static void move(const std::filesystem::path& from, const std::filesystem::path& to) {
    if (std::rename(from.c_str(), to.c_str()) != 0) fail_io(to, "put it in place");
  }

  static void remove_files(const std::filesystem::path& folder) {
    for (const std::string_view name : names) {
      ::unlink((folder / name).c_str());
      ::unlink(text(folder / name, partial_suffix).c_str());
    }
  }

  static void remove(const std::filesystem::path& folder) {
    remove_files(folder);
    ::rmdir(folder.c_str());
  }

  static void check_only_ours(const std::filesystem::path& folder) {
    std::error_code error;
    for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
      std::string name = entry.path().filename();
      if (name.ends_with(partial_suffix)) name.resize(name.size() - partial_suffix.size());
      if (std::find(names.begin(), names.end(), name) == names.end()) {
        fail(entry.path(), ": import did not write this, so it will not replace its folder; ",
             "move it away, or choose another output");
      }
    }
    if (error) fail_io(folder, "list it", error.value());
  }

  File locked(const std::filesystem::path& folder) const {
    File file(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
    // The name must still lead to the folder we locked: its last owner may just have committed it.
    const bool busy = ::flock(file.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    struct stat named{};
    if (busy || ::stat(folder.c_str(), &named) != 0 || named.st_ino != file.status().st_ino) {
      fail(path_, ": another import is creating this folder; wait for it, or choose another name");
    }
    return file;
  }

  /// Whether there is a dataset to replace. Throws if something is there that must stay.
  bool check_destination() const {
    if (!is_present(path_)) return false;
    const File folder(path_, O_RDONLY | O_DIRECTORY);
    if (folder.status().st_dev !=
        File(path_.parent_path(), O_RDONLY | O_DIRECTORY).status().st_dev) {
      fail(path_, ": this is a mount point, which cannot be replaced; name a folder inside it");
    }
    if (std::error_code ignored; std::filesystem::is_empty(path_, ignored)) return false;
    if (!has_manifest(path_)) {
      fail(path_, ": this folder holds files, and import did not prepare it; ",
           "remove it, or choose another output");
    }
    if (!overwrite_) {
      fail(path_, ": a dataset is there already; choose another output, ",
           "or ask to overwrite it (--force)");
    }
    check_only_ours(path_);
    return true;
  }

  std::filesystem::path path_;
  std::filesystem::path draft_;
  bool overwrite_;
  std::optional<File> lock_;
  bool committed_ = false;
};

}  // namespace sagebrush::detail
