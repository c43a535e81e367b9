#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <numeric>
#include <thread>
#include <vector>

#include "cuda/thread_ranks.hpp"
#include "sagebrush/dist/heat.hpp"
#include "sagebrush/dist/sharded_table.hpp"
#include "sagebrush/sample/neighbor_sampler.hpp"
#include "support/check.hpp"

namespace {

/// Each rank's ids, found by asking about every row.
std::vector<std::vector<sb::NodeId>> shards_of(const sb::Ownership& ownership) {
  std::vector<std::vector<sb::NodeId>> shards(static_cast<std::size_t>(ownership.ranks()));
  for (sb::NodeId id = 0; id < ownership.size(); ++id) {
    const auto [rank, index] = ownership.place(id);
    auto& shard = shards.at(static_cast<std::size_t>(rank));
    REQUIRE(index == shard.size());
    REQUIRE(ownership.id(rank, index) == id);
    shard.push_back(id);
  }
  for (int rank = 0; rank < ownership.ranks(); ++rank) {
    REQUIRE(ownership.count(rank) == shards[static_cast<std::size_t>(rank)].size());
  }
  return shards;
}

TEST_CASE("Ranges and hashing give each row one place, and share the rows evenly") {
  for (const std::size_t rows : {0U, 1U, 5U, 64U, 101U}) {
    for (const int ranks : {1, 2, 3, 7}) {
      for (const auto make : {sb::Ownership::ranges, sb::Ownership::hashed}) {
        for (const auto& shard : shards_of(make(rows, ranks))) {
          CHECK(shard.size() - (rows / static_cast<std::size_t>(ranks)) <= 1);
        }
      }
    }
  }
  CHECK(shards_of(sb::Ownership::ranges(5, 2))[1] == std::vector<sb::NodeId>{3, 4});
  CHECK_FAILS(sb::Ownership::ranges(5, 0), "at least 1 rank");
  CHECK_FAILS(sb::Ownership::hashed(5, 2).place(5), "no row 5");
}

TEST_CASE("Hashing spreads ids that are a multiple of the ranks apart") {
  const auto ownership = sb::Ownership::hashed(sb::detail::no_node, 4);
  std::vector<double> counts(4);
  for (sb::NodeId i = 0; i < 4000; ++i) ++counts[static_cast<std::size_t>(ownership.owner(4 * i))];
  CHECK(test::looks_uniform(counts));
  const auto [rank, index] = ownership.place(sb::detail::no_node - 1);
  CHECK(ownership.id(rank, index) == sb::detail::no_node - 1);
}

TEST_CASE("A rank owns whole parts") {
  using Shards = std::vector<std::vector<sb::NodeId>>;
  const sb::Partition partition({3, 0, 2, 1, 0, 3}, 4);
  CHECK(shards_of(sb::Ownership::parts(partition, 2)) == Shards{{1, 3, 4}, {0, 2, 5}});
  CHECK(shards_of(sb::Ownership::parts(partition, 5)) == Shards{{1, 4}, {3}, {2}, {0, 5}, {}});
}

TEST_CASE("Mirrors go to the hottest remote rows") {
  const auto ownership = sb::Ownership::hashed(300, 3);
  std::vector<float> heat(300);
  std::vector<sb::NodeId> ranked;
  for (sb::NodeId id = 0; id < heat.size(); ++id) {
    heat[id] = static_cast<float>(sb::RandomKey(5).below(id, 20));
    if (heat[id] > 0 && ownership.owner(id) != 1) ranked.push_back(id);
  }
  std::stable_sort(ranked.begin(), ranked.end(), [&](auto a, auto b) { return heat[a] > heat[b]; });
  for (const std::size_t most : {1000U, 37U, 1U, 0U}) {
    ranked.resize(std::min(most, ranked.size()));
    std::vector<sb::NodeId> expected = ranked;
    std::sort(expected.begin(), expected.end());
    CHECK(sb::detail::hottest_remote(ownership, 1, heat, most) == expected);
  }
}

TEST_CASE("Heat counts the batches that read a row, and breaks ties by out-degree") {
  const std::vector<sb::NodeId> from = {1, 1, 2, 4, 5};
  const std::vector<sb::NodeId> to = {0, 2, 3, 3, 3};
  const auto graph = sb::Graph::from_edges(from, to);
  const sb::NeighborSampler sampler(graph, {.fanouts = {-1}});
  const std::vector<sb::NodeId> seeds = {0, 2};
  const std::vector<float> heat =
      sampled_heat(graph, sampler, seeds, {.batch_size = 1, .batches = 6});
  CHECK(std::vector<int>(heat.begin(), heat.end()) == std::vector{3, 6, 3, 0, 0, 0});
  // Node 3 has three in-edges, but no batch can read its row unless it is a seed.
  CHECK(heat[4] > heat[3]);
  CHECK(heat[4] == heat[5]);
  CHECK(sampled_heat(graph, sampler, {})[3] == heat[3]);
  const std::vector<float> unsampled = sampled_heat(graph, sampler, seeds, {.batches = 0});
  CHECK(sb::detail::hottest_remote(sb::Ownership::ranges(6, 2), 1, unsampled, 2) ==
        std::vector<sb::NodeId>{1, 2});
}

TEST_CASE("A table's owners answer while their own threads read", "[threads]") {
  const bool on_disk = GENERATE(false, true);
  const auto on_rank = [&](const sb::Ranks& ranks) {
    std::vector<sb::NodeId> ids(50);
    std::iota(ids.begin(), ids.end(), 0U);
    const std::vector<float> values(ids.begin(), ids.end());
    sb::Budget budget(sb::MiB(16));
    const auto table = sb::ShardedTable::zeros(budget, ranks, sb::DType::int16, {1},
                                               sb::Ownership::hashed(ids.size(), ranks.size()),
                                               {.memory = on_disk ? 1U : 0U,
                                                .scratch = std::filesystem::temp_directory_path(),
                                                .mirror_bytes = 10,
                                                .heat = values,
                                                .staging_bytes = 16});
    table.scatter(ids, values);
    std::atomic<int> right = 0;
    const auto read = [&] { right += table.gather<float>(ids) == values ? 1 : 0; };
    std::thread other(read);
    read();
    other.join();
    test::expect(right == 2);
  };
  const int count = GENERATE(1, 3);
  CHECK(test::on_ranks(count, on_rank) == test::nothing);
}

}  // namespace
