#include <sagebrush/graph/partitioners.hpp>
#include <sagebrush/io/output_claim.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/recorder.hpp>
#include <sagebrush/train/saved_model.hpp>

#include "support/check.hpp"
#include "support/toy_dataset.hpp"

TEST_CASE("The library writes no result over a file of an open dataset") {
  const test::ToyDataset folder;
  test::fs::copy(folder / "features.npy", folder / "copy.npy");
  sb::Context<sb::Cpu> ctx({.seed = 1, .threads = 1});
  const sb::GraphSage model(ctx, {.in = 6, .hidden = 4, .classes = 3});
  {
    auto dataset = sb::Dataset::open(folder.path());
    dataset.set_features(sb::AnyFeatureStore::open(folder / "copy.npy"));
    const sb::Partition parts = sb::partition(dataset.graph(), {.parts = 2});
    for (const char* name : {"features.npy", "val_idx.npy", "edge_weight.npy", "copy.npy"}) {
      const test::fs::path path = folder / name;
      const std::string before = test::read_file(path);
      CHECK_FAILS(sb::infer(model, dataset, dataset.test(), path), name, "an open dataset");
      CHECK_FAILS(sb::save_model(path, model), name, "an open dataset");
      CHECK_FAILS(parts.save(path), name, "an open dataset");
      CHECK_FAILS(sb::OutputClaim(path), name, "an open dataset");
      for (const sb::RecorderOptions& files :
           {sb::RecorderOptions{.metrics = path}, {.trace = path}, {.report = path}}) {
        sb::Recorder recorder(files);
        CHECK_FAILS(sb::fit(model, dataset, {.fanouts = {2, 2}, .recorder = &recorder}), name,
                    "an open dataset");
      }
      CHECK((test::read_file(path) == before));
    }
    CHECK(test::count_entries(folder.path()) == 7);
    sb::save_model(folder / "model", model);
  }
  sb::save_model(folder / "copy.npy", model);  // The dataset is closed.
}
