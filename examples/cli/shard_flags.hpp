#pragma once

// Partitioned training: which rank holds which rows.

#include <cstddef>
#include <memory>
#include <sagebrush/dist/sharded_table.hpp>
#include <string>

#include "engine_flags.hpp"

namespace cli {

struct ShardFlags {
  std::string how;  ///< A partitioner, or a saved partition. Empty: no shards.
  float mirrors = 0;

  void describe(Flags& flags);
};

/// The features, each row with the rank whose part it is in.
class ShardedFeatures {
 public:
  /// Collective. `batch_size` is over all ranks.
  ShardedFeatures(const ShardFlags& flags, const EngineFlags& machine, Engine& engine,
                  const sb::Dataset& dataset, const sb::AnySampler& sampler,
                  std::size_t batch_size);

  const sb::ShardedTable& table() const { return *table_; }

 private:
  sb::Reservation held_;
  std::unique_ptr<sb::ShardedTable> table_;
};

}  // namespace cli
