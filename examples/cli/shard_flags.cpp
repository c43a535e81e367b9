#include "shard_flags.hpp"

#include <algorithm>
#include <iterator>
#include <optional>
#include <sagebrush/dist/heat.hpp>
#include <sagebrush/dist/together.hpp>
#include <vector>

#include "parts.hpp"

namespace cli {
namespace {

/// Every rank finds the same one. It does not depend on the run's seed.
sb::Partition partition_for(Text how, const sb::Dataset& dataset, sb::PartitionOptions options) {
  const Names methods = partitioners();
  if (std::count(methods.begin(), methods.end(), how) == 0) {
    const sb::Partition saved = sb::Partition::open(how, dataset.graph());
    if (saved.num_parts() >= options.parts) return saved;
    sb::detail::fail(how, ": it has ", saved.num_parts(), " parts for ", options.parts,
                     " ranks; cut the graph into a multiple of the ranks");
  }
  if (how == "auto") {
    const std::optional<sb::Partition> own = dataset.partition();
    if (own && own->num_parts() % options.parts == 0) return *own;
  }
  options.method = parse_partitioner(how);
  const OutputToErrors diverted;
  return sb::partition(dataset.graph(), options);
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

ShardedFeatures::ShardedFeatures(const ShardFlags& flags, const EngineFlags& machine,
                                 Engine& engine, const sb::Dataset& dataset,
                                 const sb::AnySampler& sampler, std::size_t batch_size)
    : held_(engine.budget(), "the rows' owners") {
  sb::Budget& budget = engine.budget();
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
  sb::detail::together(ranks, [&] {
    passing.resize(dataset.resident_bytes() + (mirrors != 0 ? store.size() * sizeof(float) : 0));
    held_.resize(2 * store.size() * sizeof(sb::NodeId));
    ownership = sb::Ownership::parts(
        partition_for(flags.how, dataset,
                      {.parts = count, .memory = free(), .scratch = machine.storage.scratch}),
        ranks.size());
    if (mirrors == 0) return;
    std::vector<sb::NodeId> seeds;
    std::copy_if(dataset.train().begin(), dataset.train().end(), std::back_inserter(seeds),
                 [&](sb::NodeId node) { return ownership.owner(node) == ranks.rank(); });
    heat = sampled_heat(dataset.graph(), sampler, seeds, {sb::detail::ceil_div(batch_size, count)});
  });

  // Batches, activations and evaluation keep half of what the mirrors and the model leave.
  const std::size_t mirror_bytes =
      std::min(mirrors, store.size() - ownership.count(ranks.rank())) * store.row_bytes();
  const std::size_t left = free() - std::min(free(), mirror_bytes + engine.fit_bytes());
  const sb::ShardOptions options{.memory = (left / 2) + 1,
                                 .scratch = machine.storage.scratch,
                                 .mirror_bytes = mirror_bytes,
                                 .heat = heat};
  table_ = std::make_unique<sb::ShardedTable>(
      sb::ShardedTable::load(budget, ranks, store, ownership, options));
}

}  // namespace cli
