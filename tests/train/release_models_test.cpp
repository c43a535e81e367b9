// The models that release 0.1.0 saved, used as its manual shows.

#include <numeric>
#include <sagebrush/backend/cpu.hpp>
#include <sagebrush/train/fit.hpp>
#include <sagebrush/train/inference.hpp>
#include <sagebrush/train/saved_model.hpp>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/release.hpp"

TEST_CASE("The release's models give the logits that the release gave") {
  const auto [name, data] = GENERATE(table<std::string, std::string>({{"plain", "plain"},
                                                                      {"standardized", "packed"},
                                                                      {"regression", "targets"},
                                                                      {"images", "images"}}));
  const test::TempDir dir;
  const auto dataset = sb::Dataset::open(test::released(data));
  std::vector<sb::NodeId> nodes(60);
  std::iota(nodes.begin(), nodes.end(), 0);

  sb::Context<sb::Cpu> ctx({.threads = 1});
  const auto saved = sb::SavedModel::open(test::released(name + ".safetensors"));
  const auto rebuilt = saved.rebuild(ctx);
  sb::infer(rebuilt, dataset, nodes, dir / "logits.npy",
            {.transform = saved.info.standardization.transform()});
  INFO(name);
  CHECK(test::relative_error(sb::load_npy<float>(dir / "logits.npy"),
                             sb::load_npy<float>(test::released(name + ".logits.npy"))) < 1e-5);
}

TEST_CASE("The release's checkpoint resumes to the weights that the release reached") {
  const auto saved = sb::SavedModel::open(test::released("checkpoint.safetensors"));
  const auto whole = sb::SavedModel::open(test::released("plain.safetensors"));
  REQUIRE(saved.training->epoch == 1);
  REQUIRE(saved.training->batch != 0);

  sb::Context<sb::Cpu> ctx({.seed = 5, .threads = 1});
  const auto model = saved.rebuild(ctx);
  sb::FitOptions options{.fanouts = {3, 3}, .batch_size = 4, .epochs = 3};
  options.optimizer = sb::AdamOptions{.lr = 0.01F};
  options.resume = saved.training;
  std::vector<float> last;
  options.on_checkpoint = [&](const sb::TrainingState& state) { last = state.parameters; };
  sb::fit(model, sb::Dataset::open(test::released("plain")), options);
  CHECK(test::relative_error(last, whole.training->parameters) < 1e-4);
}
