#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "engine_flags.hpp"
#include "fit_flags.hpp"
#include "model_file.hpp"
#include "outputs.hpp"
#include "record_flags.hpp"
#include "sampler_flags.hpp"
#include "shard_flags.hpp"

namespace cli {

/// All that `train` was asked for, on the command line or by the run that it resumes.
struct TrainFlags {
  std::string folder;
  bool json = false;
  std::string save;
  std::size_t save_every = 0;
  std::string resume;
  std::string init;
  sb::TensorGraphSageOptions model;
  SamplerFlags sampling;
  FitFlags training;
  ShardFlags sharding;
  RecordFlags recording;
  EngineFlags machine;

  std::optional<ModelFile> start;  ///< That of --resume or --init.
  Claims claims;                   ///< Of rank 0, which alone writes.

  void describe(Flags& flags);

  /// After parsing: reads `start`, fills in the defaults, and checks that they all agree.
  void settle(Flags& flags);

  /// Completes `model` for the dataset, or checks that `start` suits it. Returns what to save
  /// with the weights.
  sb::ModelInfo meet(const sb::Dataset& dataset, const Flags& flags);
};

}  // namespace cli
