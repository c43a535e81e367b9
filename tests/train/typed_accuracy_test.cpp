#include <cstdio>
#include <fstream>
#include <sagebrush/data/import.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/sagebrush.hpp>

#include "support/check.hpp"
#include "support/paths.hpp"
#include "support/typed_data.hpp"

namespace {

/// HeCo's files and its split of 60 papers a class. Subjects are one-hot.
sb::Dataset acm_dataset(const test::fs::path& files, const test::TempDir& dir) {
  const auto rows_of = [&](const char* name) {
    sb::import_files(sb::ImportSources{.edges = {test::write_file(dir / "edge.txt", "0 1\n1 2\n")},
                                       .features = {files / name}},
                     dir / name);
    return sb::Dataset::open(dir / name, {.labelled = false}).source();
  };
  const sb::AnySource papers = rows_of("p_feat.npz");
  const sb::AnySource authors = rows_of("a_feat.npz");
  constexpr std::size_t subjects = 60;
  std::vector<float> one_hot(subjects * subjects);
  for (std::size_t i = 0; i < subjects; ++i) one_hot[(i * subjects) + i] = 1;
  const sb::GraphTypes types(
      {{"paper", papers.size()}, {"author", authors.size()}, {"subject", subjects}},
      {{0, "by", 1}, {1, "rev_by", 0, true}, {0, "on", 2}, {2, "rev_on", 0, true}});
  std::vector<test::TypedEdge> edges;
  for (const std::size_t type : {1U, 2U}) {
    std::ifstream list(files / (type == 1 ? "pa.txt" : "ps.txt"));
    for (sb::NodeId paper = 0, other = 0; list >> paper >> other;) {
      edges.push_back({paper, types.first(type) + other, static_cast<sb::TypeId>((2 * type) - 2)});
      edges.push_back({types.first(type) + other, paper, static_cast<sb::TypeId>((2 * type) - 1)});
    }
  }
  std::vector<sb::Label> labels = sb::load_npy<sb::Label>(files / "labels.npy");
  labels.resize(types.num_nodes(), -1);
  const auto split = [&](const char* name) { return sb::load_npy<sb::NodeId>(files / name); };
  return sb::Dataset::from(
      test::typed_graph(types, edges),
      {{"paper", papers}, {"author", authors}, {"subject", sb::MemoryStore(one_hot, {subjects})}},
      {.labels = labels}, {split("train_60.npy"), split("val_60.npy"), split("test_60.npy")});
}

}  // namespace

// PyG's mean is 0.869 with the same recipe.
TEST_CASE("Typed SAGE reaches PyG's accuracy on ACM", "[accuracy]") {
  SKIP_IF(*test::data_folder == '\0', "SAGEBRUSH_TEST_DATA is not set");
  const test::fs::path files = test::fs::path(test::data_folder) / "typed/acm";
  SKIP_IF(!test::fs::exists(files), "SAGEBRUSH_TEST_DATA has no typed/acm");
  const test::TempDir dir;
  const sb::Dataset dataset = acm_dataset(files, dir);
  double mean = 0;
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    sb::Context<sb::Cpu> ctx({.seed = seed});
    const sb::Network model(ctx, sb::spec_for(dataset, {.hidden = 32, .dropout = 0.5F}));
    const auto result = sb::fit(model, dataset,
                                {.fanouts = {sb::all_neighbors, sb::all_neighbors},
                                 .batch_size = dataset.train().size(),
                                 .epochs = 30,
                                 .optimizer = sb::AdamOptions{.lr = 0.01F, .weight_decay = 1e-3F}});
    mean += result.test_accuracy.value_or(0) / 3;
  }
  std::printf("acm: mean test accuracy %.4f\n", mean);
  CHECK(mean >= 0.855);
}
