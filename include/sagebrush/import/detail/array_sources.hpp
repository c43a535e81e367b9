#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "sagebrush/import/detail/job.hpp"
#include "sagebrush/import/detail/table_reader.hpp"
#include "sagebrush/import/formats/sparse_matrix.hpp"
#include "sagebrush/import/formats/usual_names.hpp"
#include "sagebrush/import/sources.hpp"

namespace sagebrush::detail {

/// The array files of one import. It knows which of their arrays nothing has used.
class ArraySources {
 public:
  explicit ArraySources(ImportJob& job) : job_(job) {}

  /// Opens a file whose arrays are not accounted for. Half of the budget is for the ids and the
  /// edges.
  ArrayFile open_file(const std::filesystem::path& path) const {
    const Plugin* const plugin = is_folder(path) ? nullptr : Plugin::of(Blob(path));
    const std::size_t room =
        std::max((job_.memory - std::min(job_.memory, job_.reserve)) / 2, MiB(8));
    return ArrayFile(path, job_.scratch, room + (plugin != nullptr ? plugin->resident : 0));
  }

  const ArrayFile& file(const SourceFile& source) { return entry(source.path).file; }

  /// Chooses the array that was named, or the one with a usual name for `part`. Empty stands for
  /// the file's only one.
  std::string choose(const SourceFile& source, std::string_view part) {
    if (!source.more.empty()) {
      fail(source.more[0], ": the ", part, " are in ", source.path, " already, and arrays cannot ",
           "come in parts; join them with numpy.concatenate");
    }
    auto& [file, unused] = entry(source.path);
    std::string name = source.array.empty() ? usual_array(file, part).value_or("") : source.array;
    if (name.empty()) unused.clear();
    if (unused.erase(name) == 0 && !file.has(name))  // A sparse matrix's parts start with its name.
      std::erase_if(unused, [&](const std::string& other) { return other.starts_with(name); });
    return name;
  }

  Array open(const SourceFile& source, std::string_view part) {
    const std::string name = choose(source, part);
    const ArrayFile& arrays = file(source);
    if (!arrays.has(name) && SparseMatrix::is_in(arrays, name))
      return SparseMatrix(arrays, name).dense();
    return arrays.open(name);
  }

  void mark_used(const SourceFile& source, const std::string& name) {
    entry(source.path).unused.erase(name);
  }

  /// Closes the files too.
  void note_unused() {
    for (const auto& [path, entry] : std::exchange(files_, {})) {
      if (entry.unused.empty()) continue;
      job_.note(path, ": these arrays were not used: ", some_in_quotes(entry.unused),
                "; a flag takes one as FILE:NAME");
    }
  }

 private:
  struct Entry {
    ArrayFile file;
    std::set<std::string> unused{};
  };

  Entry& entry(const std::filesystem::path& path) {
    if (const auto found = files_.find(path); found != files_.end()) return found->second;
    Entry& entry = files_.emplace(path, Entry{open_file(path)}).first->second;
    for (const std::string& name : entry.file.names()) entry.unused.insert(name);
    return entry;
  }

  ImportJob& job_;
  std::map<std::filesystem::path, Entry> files_;
};

}  // namespace sagebrush::detail
