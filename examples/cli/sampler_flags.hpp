#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/sample/any_sampler.hpp>
#include <sagebrush/sample/labor_sampler.hpp>
#include <string>
#include <vector>

#include "flags.hpp"
#include "machine_flags.hpp"

namespace cli {

struct SamplerFlags {
  std::string name = "neighbor";
  std::vector<int> fanouts;
  std::map<std::string, std::vector<int>> relation_fanouts;
  std::string relation_fanouts_given;  ///< As one value of the flag, with tabs between the entries.
  std::size_t depth = 0;
  bool replace = false;
  bool on_gpu = false;
  std::string temporal;  ///< Empty: as the model was trained, or else `last`.
  std::string importance = "uniform";
  std::string fanout_rule = "fixed";
  std::size_t batch_dependency = sb::LaborSamplerOptions().batch_dependency;
  bool independent_layers = false;
  std::size_t nodes = 0;
  std::size_t parts = 0;
  std::size_t parts_per_batch = 0;
  std::string partitioner;
  std::string partition;
  std::size_t batches = 0;
  std::size_t walk_length = 0;

  void describe(Flags& flags);

  /// Refuses another sampler's flags, and a sampler that cannot serve the task. Without --fanouts,
  /// it gives each of `layers` the default.
  void settle(const Flags& flags, std::size_t layers, bool is_links);

  bool keeps_history() const { return name == "control-variates"; }

  /// What the sampler will hold but not declare.
  std::size_t hidden_bytes(const sb::Dataset& dataset) const;

  sb::AnySampler make_sampler(const sb::Dataset& dataset, const MachineFlags& machine,
                              sb::Session& session, std::uint64_t seed) const;
};

}  // namespace cli
