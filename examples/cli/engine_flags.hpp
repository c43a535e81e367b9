#pragma once

// Where and how a model runs: what train and predict share.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "engine.hpp"
#include "flags.hpp"
#include "launch.hpp"

namespace cli {

bool is_for_gpu(Text flag);

struct EngineFlags {
  std::string backend = "cpu";
  std::string precision = "fp32";
  std::string kernels = "best";
  std::size_t threads = 0;
  std::size_t memory = 0;
  sb::StorageOptions storage;
  std::string stage;
  GpuOptions gpu;
  Launch launch;

  void describe(Flags& flags);

  /// Before anything large is read.
  void measure_program();

  /// After parsing: checks them, and fixes the budget.
  void settle(const Flags& flags);

  sb::Dataset open_dataset(Text folder, sb::DatasetOptions options) const;
  std::unique_ptr<Engine> make_engine(const sb::TensorGraphSageOptions& model,
                                      std::uint64_t seed) const;

  std::size_t program_bytes = 0;  ///< What the budget must allow for besides the library.
  /// More of the same, which varies with the threads or from run to run, and so must not change a
  /// result.
  std::size_t variable_bytes = 0;
};

}  // namespace cli
