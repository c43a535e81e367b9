#pragma once

#include <cstddef>
#include <cstdlib>
#include <sagebrush/import/detail/intake.hpp>
#include <string>

#include "fuzz/fuzz.hpp"

namespace fuzz {

inline void require(bool condition) {
  if (!condition) std::abort();
}

/// An import that writes nothing. The input's length picks its nodes and some of its options, so
/// that any text file is a seed.
struct Import {
  explicit Import(std::size_t size) {
    sources.drop_unknown = size % 5 == 0;
    if (size % 7 == 0) options.fill = 0;
    if (size % 3 == 1) intake.nodes.count("features", 4, 0);
    if (size % 3 != 2) return;
    for (const sb::detail::Name id : {sb::detail::Name{2}, {1}, {0, "a"}, {-7}})
      intake.nodes.list(id);
    intake.close_list("features");
  }

  /// Whatever came from the input must be safe to show on a terminal.
  void check_notes() const {
    for (const std::string& note : job.summary.notes) {
      require(sb::detail::normalised(note).has_value());
      for (const char c : note) require(static_cast<unsigned char>(c) >= ' ' && c != '\x7F');
    }
  }

  /// The text of a table, converted if it is JSON, GraphML or the like.
  sb::detail::TableText open(const sb::detail::Blob& blob, const char* flag) const {
    return intake.tables().open({&blob, 1}, {}, flag);
  }

  sb::ImportOptions options{.memory = sb::MiB(10)};
  sb::ImportSources sources;
  sb::detail::ImportJob job{"/dev/shm/out", options};
  sb::detail::Intake intake{job, sources};
};

}  // namespace fuzz
