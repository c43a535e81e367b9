#include "shard_flags.hpp"

#include <algorithm>
#include <optional>
#include <sagebrush/dist/heat.hpp>
#include <sagebrush/dist/together.hpp>
#include <vector>

#include "message.hpp"
#include "parts.hpp"

namespace cli {
namespace {

/// Every rank makes the same partition. It does not depend on the run's seed.
sb::Partition make_partition(Text method, const sb::Graph& graph, sb::PartitionOptions options) {
  options.method = parse_partitioner(method);
  const OutputToErrors diverted;
  return sb::partition(graph, options);
}

/// The seeds that a rank will take. With links, there are no splits, and any node may be a seed.
std::vector<sb::NodeId> own_seeds(const sb::Dataset& dataset, const sb::Ownership& ownership,
                                  int rank) {
  const auto train = dataset.train();
  std::vector<sb::NodeId> seeds;
  for (std::size_t i = 0; i < (train.empty() ? dataset.num_nodes() : train.size()); ++i) {
    const sb::NodeId node = train.empty() ? static_cast<sb::NodeId>(i) : train[i];
    if (ownership.owner(node) == rank) seeds.push_back(node);
  }
  return seeds;
}

}  // namespace

void ShardFlags::describe(Flags& flags) {
  flags
      .text("--shard", joined(partitioners(), "|") + "|FILE", how,
            "Each rank holds one part's features, and takes its seeds")
      .excludes = "--cache";
  flags.real("--mirrors", mirrors, "The share of all rows that each rank copies from others [0]", 1)
      .needs = "--shard";
}

std::optional<sb::Partition> ShardFlags::saved_partition(const sb::Dataset& dataset,
                                                         const sb::Ranks& ranks) const {
  const auto count = static_cast<std::size_t>(ranks.size());
  if (how == "auto") {
    std::optional<sb::Partition> own = dataset.partition();
    if (own && own->num_parts() % count == 0) return own;
  }
  const Names methods = partitioners();
  if (how.empty() || std::count(methods.begin(), methods.end(), how) != 0) return std::nullopt;
  sb::Partition saved = sb::Partition::open(how, dataset.graph());
  if (saved.num_parts() >= count) return saved;
  fail(how, ": it has ", saved.num_parts(), " parts for ", count,
       " ranks; cut the graph into a multiple of the ranks");
}

ShardedFeatures::ShardedFeatures(const ShardFlags& flags, std::optional<sb::Partition> partition,
                                 const MachineFlags& machine, const sb::Session& session,
                                 const sb::Dataset& dataset, const sb::AnySampler& sampler,
                                 std::size_t batch_size)
    : held_(session.budget(), "the rows' owners") {
  sb::Budget& budget = session.budget();
  const sb::Ranks& ranks = machine.launch.ranks;
  const sb::AnyFeatureStore& store = dataset.features();
  const auto count = static_cast<std::size_t>(ranks.size());
  const auto mirrors =
      static_cast<std::size_t>(double{flags.mirrors} * static_cast<double>(store.size()));
  // To the partitioner and to the table, 0 would mean no limit.
  // It decides the parts and where the shard lies, so the threads must not change it.
  const auto free = [&] {
    return budget.limit() - std::min(budget.limit() - 1, budget.nominal_used());
  };

  sb::Reservation passing(budget, "the graph, the labels and the rows' heat");
  auto ownership = sb::Ownership::ranges(store.size(), ranks.size());
  std::vector<float> heat;
  sb::run_together(ranks, [&] {
    passing.resize(dataset.resident_bytes() + (mirrors != 0 ? store.size() * sizeof(float) : 0));
    held_.resize(2 * store.size() * sizeof(sb::NodeId));
    if (!partition) {
      partition =
          make_partition(flags.how, dataset.graph(),
                         {.parts = count, .memory = free(), .scratch = machine.storage.scratch});
    }
    ownership = sb::Ownership::parts(*partition, ranks.size());
    partition.reset();
    if (mirrors == 0) return;
    heat = sampled_heat(dataset.graph(), sampler, own_seeds(dataset, ownership, ranks.rank()),
                        {1 + ((batch_size - 1) / count)});
  });

  // Batches, activations and evaluation keep half of what the mirrors and the model leave.
  const std::size_t mirror_bytes =
      std::min(mirrors, store.size() - ownership.count(ranks.rank())) * store.row_bytes();
  const std::size_t left = free() - std::min(free(), mirror_bytes + session.training_bytes());
  const sb::ShardOptions options{.memory = (left / 2) + 1,
                                 .scratch = machine.storage.scratch,
                                 .mirror_bytes = mirror_bytes,
                                 .heat = heat};
  table_ = std::make_unique<sb::ShardedTable>(
      sb::ShardedTable::load(budget, ranks, store, ownership, options));
}

}  // namespace cli
