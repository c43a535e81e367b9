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
#include "sagebrush/io/file.hpp"

namespace sagebrush::detail {

/// Ends the name of a file or a folder that is still being written.
inline constexpr std::string_view partial_suffix = ".partial";

/// The absolute name that a rename to `path` would replace. It follows every link but the last.
inline std::filesystem::path directory_entry_of(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::absolute(path, error);
  const std::filesystem::path folder = weakly_canonical(whole.parent_path(), error);
  return error ? whole : folder / whole.filename();
}

/// Whether two paths have one name, which need not exist, or lead to one file.
inline bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code ignored;
  return equivalent(a, b, ignored) ||
         (a.filename() == b.filename() && directory_entry_of(a) == directory_entry_of(b));
}

/// Whether writing `output`, by way of its draft, would replace or create `input`.
inline bool would_replace(const std::filesystem::path& output, const std::filesystem::path& input) {
  return is_same_file(output, input) || is_same_file(text(output, partial_suffix), input);
}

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
