#pragma once

#include <sagebrush/import/images.hpp>

#include "flags.hpp"

namespace cli {

/// What `import` is told about images that it is to cut into patches.
class ImageFlags {
 public:
  void describe(Flags& flags);

  /// After parsing: whether images are to be imported. Throws if flags for images are mixed with
  /// flags for other files.
  static bool are_given(const Flags& flags);

  /// `shared` has the flags that other files take too, such as --split.
  sagebrush::ImportSummary cut(const sagebrush::ImportSources& shared, Text out,
                               const sagebrush::ImportOptions& options) const;

 private:
  sagebrush::ScanFiles scan_;
  sagebrush::SourceFile table_;
  sagebrush::PatchOptions patches_;
};

}  // namespace cli
