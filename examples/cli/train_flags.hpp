#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "fit_flags.hpp"
#include "link_flags.hpp"
#include "machine_flags.hpp"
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
  sb::StackOptions model;
  SamplerFlags sampling;
  FitFlags training;
  LinkFlags links;
  ShardFlags sharding;
  RecordFlags recording;
  MachineFlags machine;

  std::optional<sb::SavedModel> start;  ///< The file of --resume or --init.
  sb::ModelSpec spec;                   ///< The model to train. choose_model() completes it.
  std::string chosen;                   ///< The flags that choose_model() chose for the data.
  Claims claims;                        ///< Only rank 0 has any, because it alone writes.

  void describe(Flags& flags);

  /// Reads `start`, fills in the defaults, and checks that the parsed flags agree.
  void settle(Flags& flags);

  /// Describes a new model for the task's dataset, or checks that `start` suits it.
  void choose_model(const sb::Dataset& dataset, Flags& flags);

  /// What to save with the weights, so that --resume can go on.
  sb::Session::Notes notes(const sb::Dataset& dataset, const Flags& flags) const;
};

}  // namespace cli
