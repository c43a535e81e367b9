#pragma once

#include <memory>
#include <sagebrush/train/recorder.hpp>
#include <string>

#include "flags.hpp"

namespace cli {

/// The files in which `train` records its run.
struct RecordFlags {
  std::string metrics;
  std::string trace;
  std::string report;

  void describe(Flags& flags);

  /// Null if there is nothing to record. The report lists the `flags` that were given.
  std::unique_ptr<sagebrush::Recorder> make_recorder(Text dataset, const Flags& flags,
                                                     Text kernels) const;
};

}  // namespace cli
