#pragma once

// Partitioned training: which rank holds which rows.

#include <cstddef>
#include <memory>
#include <optional>
#include <sagebrush/dist/sharded_table.hpp>
#include <sagebrush/graph/partition.hpp>
#include <string>

#include "machine_flags.hpp"

namespace cli {

struct ShardFlags {
  std::string how;  ///< A partitioner, or a saved partition. Empty: no shards.
  float mirrors = 0;

  void describe(Flags& flags);

  /// Returns the partition that --shard names or that the dataset has, or nothing if one must be
  /// made. A saved partition is checked against the whole graph, so call this before any link is
  /// held out.
  std::optional<sb::Partition> saved_partition(const sb::Dataset& dataset,
                                               const sb::Ranks& ranks) const;
};

/// The features, each row with the rank whose part it is in.
class ShardedFeatures {
 public:
  /// Every rank must call this. `batch_size` is over all ranks.
  ShardedFeatures(const ShardFlags& flags, std::optional<sb::Partition> partition,
                  const MachineFlags& machine, const sb::Session& session,
                  const sb::Dataset& dataset, const sb::AnySampler& sampler,
                  std::size_t batch_size);

  const sb::ShardedTable& table() const { return *table_; }

 private:
  sb::Reservation held_;
  std::unique_ptr<sb::ShardedTable> table_;
};

}  // namespace cli
