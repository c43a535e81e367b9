#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <set>
#include <string_view>
#include <system_error>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/machine.hpp"
#include "sagebrush/import/options.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/draft_folder.hpp"

namespace sagebrush::detail {

/// The share of `free` bytes for a buffer that fills all that it is given, such as a sorter's. The
/// rest is for the stage's readers and writers, which take half a MiB, and for code that is yet to
/// be paged in.
constexpr std::size_t buffer_share(std::size_t free) { return free - std::min(free / 2, MiB(2)); }

/// What the stages of one import share.
struct ImportJob {
  ImportJob(const std::filesystem::path& destination, const ImportOptions& given)
      : options(given),
        out(resolved(destination)),
        scratch(given.scratch.empty() ? out.parent_path() : given.scratch),
        memory(given.memory == 0 ? default_memory() : given.memory) {
    if (options.dtype == DType::uint8 || options.dtype == DType::int16 ||
        options.dtype == DType::uint16) {
      fail(out, ": import cannot convert to ", name_of(options.dtype.value_or(DType::uint8)),
           "; choose a float type or int8");
    }
    if (!options.partition_file.empty()) check_folder_spares(out, options.partition_file);
    if (!std::isfinite(options.fill.value_or(0)))
      fail(out, ": the fill is not finite; give a number");
  }

  /// Announces a stage, and returns what hears its progress.
  auto stage(std::string_view name) const {
    if (options.on_progress) options.on_progress({name, 0, 1});
    return [this, name](std::size_t done, std::size_t total) {
      if (options.on_progress) options.on_progress({name, done, total});
    };
  }

  template <class... Parts>
  void note(const Parts&... parts) {
    summary.notes.push_back(text(parts...));
  }

  template <class... Parts>
  void warn(const Parts&... parts) {
    note(parts...);
    summary.warnings.push_back(summary.notes.back());
  }

  const ImportOptions& options;
  std::filesystem::path out;
  std::filesystem::path scratch;
  std::size_t memory;

  /// For the program's code and its state, and for the libraries that the files need.
  std::size_t reserve = MiB(8) + KiB(768);
  std::set<std::string_view> plugins;  ///< That `reserve` has room for.
  ImportSummary summary;
};

}  // namespace sagebrush::detail
