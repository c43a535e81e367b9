#pragma once

// Where and how a model runs: what train, evaluate and predict share.

#include <cstddef>
#include <cstdint>
#include <sagebrush/model/session.hpp>
#include <string>

#include "flags.hpp"
#include "launch.hpp"

namespace sb = sagebrush;

namespace cli {

bool is_for_gpu(Text flag);

struct MachineFlags {
  sb::BackendKind backend = sb::SessionOptions().backend;
  sb::Precision precision = sb::SessionOptions().precision;
  sb::Isa kernels = sb::SessionOptions().isa;
  std::size_t threads = 0;
  std::size_t memory = 0;
  sb::StorageOptions storage;
  std::string stage;
  sb::GpuOptions gpu;
  Launch launch;

  void describe(Flags& flags);

  /// Measures the memory that the program itself takes. Call it before anything large is read.
  void measure_program();

  /// Checks the parsed flags, and chooses the budget and the threads.
  void settle(const Flags& flags);

  sb::Dataset open_dataset(Text folder, sb::DatasetOptions options) const;
  sb::SessionOptions session_options(std::uint64_t seed = 0) const;

  std::size_t program_bytes = 0;   ///< For SessionOptions::reserved,
  std::size_t variable_bytes = 0;  ///< and for SessionOptions::reserved_varying.
};

}  // namespace cli
