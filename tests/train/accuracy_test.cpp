#include <sagebrush/model/network.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/sagebrush.hpp>

#include "support/check.hpp"
#include "support/paths.hpp"

namespace {

/// The recipe is in docs/benchmarks.md.
double mean_test_accuracy(const char* name, std::uint64_t seeds, std::size_t epochs,
                          sb::Arch arch = sb::Arch::sage, std::size_t heads = 1) {
  const auto dataset = sb::Dataset::open(std::filesystem::path(test::data_folder) / name);
  double mean = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    sb::Context<sb::Cpu> ctx({.seed = seed});
    const sb::Network model(ctx,
                            sb::spec_for(dataset, {.dropout = 0.5F, .arch = arch, .heads = heads}));
    const auto result = sb::fit(
        model, dataset,
        {.epochs = epochs, .optimizer = sb::AdamOptions{.lr = 0.01F, .weight_decay = 5e-4F}});
    mean += result.test_accuracy.value_or(0) / static_cast<double>(seeds);
  }
  std::printf("%s: mean test accuracy %.4f\n", name, mean);
  return mean;
}

}  // namespace

TEST_CASE("GraphSAGE reaches its usual accuracy on Cora", "[accuracy]") {
  SKIP_IF(*test::data_folder == '\0', "SAGEBRUSH_TEST_DATA is not set");
  CHECK(mean_test_accuracy("cora", 10, 20) >= 0.79);
}

// Each bound is 0.015 below PyG's mean in docs/benchmarks.md.
TEST_CASE("GCN, GAT and GATv2 reach PyG's accuracy on Cora", "[accuracy]") {
  SKIP_IF(*test::data_folder == '\0', "SAGEBRUSH_TEST_DATA is not set");
  CHECK(mean_test_accuracy("cora", 10, 20, sb::Arch::gcn) >= 0.797);
  CHECK(mean_test_accuracy("cora", 10, 20, sb::Arch::gat, 8) >= 0.798);
  CHECK(mean_test_accuracy("cora", 10, 20, sb::Arch::gatv2, 8) >= 0.8);
}

TEST_CASE("GraphSAGE reaches its usual accuracy on CiteSeer", "[accuracy]") {
  SKIP_IF(*test::data_folder == '\0', "SAGEBRUSH_TEST_DATA is not set");
  CHECK(mean_test_accuracy("citeseer", 10, 20) >= 0.66);
}

TEST_CASE("GraphSAGE reaches its usual accuracy on Amazon Photo", "[accuracy]") {
  SKIP_IF(*test::data_folder == '\0', "SAGEBRUSH_TEST_DATA is not set");
  CHECK(mean_test_accuracy("amazon-photo", 5, 5) >= 0.90);
}
