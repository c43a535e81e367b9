#include <sagebrush/data/dataset.hpp>
#include <sagebrush/data/partition_dataset.hpp>

#include "support/check.hpp"
#include "support/toy_dataset.hpp"

TEST_CASE("partition_dataset cuts a folder's graph as partition does, and reports its progress") {
  const test::ToyDataset folder;
  const sb::Graph graph = sb::Dataset::open(folder.path()).graph();
  test::fs::remove(folder / "labels.npy");
  sb::PartitionOptions options{.parts = 5, .seed = 3};
  const sb::Partition expected = sb::partition(graph, options);

  std::size_t reports = 0;
  options.memory = sb::MiB(16);
  options.on_progress = [&](std::size_t done, std::size_t total) {
    CHECK(done <= total);
    ++reports;
  };
  const sb::PartitionSummary summary = sb::partition_dataset(folder.path(), options);
  CHECK(test::vector_of(summary.partition.assignment()) == test::vector_of(expected.assignment()));
  CHECK(summary.quality.cut_edges == quality_of(expected, graph).cut_edges);
  CHECK(summary.edges == graph.num_edges());
  CHECK(reports > 0);

  options.memory = sb::MiB(15);
  CHECK_FAILS(sb::partition_dataset(folder.path(), options), "15.0 MiB", "raise it to 16.0 MiB");
}
