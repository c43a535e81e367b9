// Control variates on several ranks. The oracle is the same call in one process.

#include <algorithm>
#include <memory>
#include <sagebrush/sagebrush.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/check.hpp"
#include "support/toy_dataset.hpp"
#include "support/world.hpp"

TEST_CASE("Ranks keep one history of control variates, so rank 0's checkpoint resumes them all") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  std::vector<std::shared_ptr<const sb::TrainingState>> checkpoints;
  const auto train = [&](const sb::Ranks& ranks, std::shared_ptr<const sb::TrainingState> resume) {
    sb::Context<sb::Cpu> ctx({.seed = 3, .memory = sb::MiB(16), .threads = 1});
    const sb::GraphSage model(ctx, {.in = 6, .hidden = 32, .classes = 3});
    const sb::ControlVariates corrected(model, dataset);
    checkpoints.clear();
    sb::FitOptions options{.fanouts = corrected.fanouts({2, 2}),
                           .epochs = 2,
                           .optimizer = sb::SgdOptions{.lr = 0.3F},
                           .evaluate = false};
    options.ranks = ranks;
    options.resume = std::move(resume);
    options.on_checkpoint = [&](const sb::TrainingState& state) {
      checkpoints.push_back(std::make_shared<const sb::TrainingState>(state));
    };
    sb::fit(corrected, dataset, options);
    return test::vector_of(ctx.parameters());
  };
  const std::vector<float> alone = train({}, nullptr);
  const std::vector<float> shared = train(test::world(), nullptr);
  CHECK(test::relative_error(shared, alone) < 1e-5);

  const std::shared_ptr<const sb::TrainingState> halfway = checkpoints.front();
  REQUIRE(halfway->steps == 3);
  const sb::StreamedArray& history = halfway->streamed.at("sagebrush.training.history");
  std::string bytes(history.bytes(), ' ');
  history.read(0, std::as_writable_bytes(std::span(bytes)));
  const std::vector<char> all = all_gather(test::world(), std::vector(bytes.begin(), bytes.end()));
  CHECK(bytes.size() > test::ToyDataset::nodes * 32 * sizeof(float));
  CHECK(std::equal(bytes.begin(), bytes.end(), all.begin()));
  CHECK(train(test::world(), halfway) == shared);
}
