#pragma once

// Keeps an output from taking the place of a file that is being read.

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/file_system.hpp"

namespace sagebrush::detail {

/// Files that this process reads, or would read if they appeared. check_replaceable() refuses them
/// until the last copy of this object goes.
class InputFiles {
 public:
  InputFiles() = default;

  explicit InputFiles(std::vector<std::filesystem::path> paths) {
    for (std::filesystem::path& path : paths) path = directory_entry_of(path);
    paths_ = std::make_shared<const Paths>(std::move(paths));
    Registry& all = registry();
    const std::lock_guard lock(all.mutex);
    std::erase_if(all.lists, [](const auto& list) { return list.expired(); });
    all.lists.emplace_back(paths_);
  }

  /// The input that writing `output` would replace, if there is one.
  static std::optional<std::filesystem::path> replaced_by(const std::filesystem::path& output) {
    Registry& all = registry();
    const std::lock_guard lock(all.mutex);
    for (const auto& list : all.lists) {
      const std::shared_ptr<const Paths> paths = list.lock();
      if (!paths) continue;
      for (const std::filesystem::path& input : *paths) {
        if (would_replace(output, input)) return input;
      }
    }
    return std::nullopt;
  }

 private:
  using Paths = std::vector<std::filesystem::path>;
  struct Registry {
    std::mutex mutex;
    std::vector<std::weak_ptr<const Paths>> lists;
  };

  static Registry& registry() {
    static Registry all;
    return all;
  }

  std::shared_ptr<const Paths> paths_;
};

/// Throws unless a model, a recording or a prediction may take this name.
inline void check_replaceable(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto status = std::filesystem::status(path, ignored);
  if ((exists(status) && !is_regular_file(status)) || path.native().ends_with('/'))
    fail(path, ": this is a folder or a device; give the path of a file");
  if (path.native().ends_with(partial_suffix))
    fail(path, ": that ending marks an unfinished file; choose another name");
  if (const auto input = InputFiles::replaced_by(path))
    fail(path, ": it would replace ", *input, ", which an open dataset reads; choose another name");
}

}  // namespace sagebrush::detail
