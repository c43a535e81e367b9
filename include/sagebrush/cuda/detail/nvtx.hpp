#pragma once

#include <nvtx3/nvToolsExt.h>

namespace sagebrush::detail::gpu {

/// Names a scope of the calling thread on a profiler's timeline. With none attached, it is a
/// branch.
class NvtxRange {
 public:
  explicit NvtxRange(const char* name) { nvtxRangePushA(name); }
  NvtxRange(const NvtxRange&) = delete;
  NvtxRange& operator=(const NvtxRange&) = delete;
  ~NvtxRange() { nvtxRangePop(); }
};

}  // namespace sagebrush::detail::gpu
