#pragma once

#include <cuda_runtime_api.h>

#include "cuda/emulator/control.hpp"
#include "cuda/rig.hpp"
#include "support/check.hpp"

namespace test {

inline bool emulated() { return emulator::mode() != emulator::Mode::card; }

/// The emulator always has one, so that a fault in it fails tests and does not skip them.
inline bool has_gpu() {
  int count = 0;
  return emulated() || (cudaGetDeviceCount(&count) == cudaSuccess && count > 0);
}

inline bool has_bf16() { return has_gpu() && gpu::open_device().architecture >= 80; }

}  // namespace test

#define SKIP_WITHOUT_GPU() SKIP_IF(!test::has_gpu(), "no GPU")
#define SKIP_WITHOUT_BF16() SKIP_IF(!test::has_bf16(), "needs a GPU of sm_80 or later")
#define SKIP_WITHOUT_EMULATOR() SKIP_IF(!test::emulated(), "for the emulator only")
