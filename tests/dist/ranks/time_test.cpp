// Ranks on a graph with times. The oracle is one process.

#include <sagebrush/model/network.hpp>
#include <vector>

#include "support/check.hpp"
#include "support/timed.hpp"
#include "support/world.hpp"

TEST_CASE("Ranks train, score and infer on a graph with times as one process does") {
  test::Random random(1);
  const std::vector<test::Event> events = test::random_events(random, 40, 300, 0, 50);
  const sb::Dataset dataset =
      sb::Dataset::from(test::graph_of_events(events, 40), sb::MemoryStore(random.reals(160), {4}));
  const auto run = [&](const sb::Ranks& ranks) {
    sb::Context<sb::Cpu> ctx({.memory = sb::MiB(32), .threads = 1});
    const sb::Network model(ctx, sb::ModelSpec::stack({.shape = {4}, .hidden = 8, .classes = 2}));
    sb::FitOptions options{.batch_size = 50, .epochs = 1, .optimizer = sb::SgdOptions{.lr = 0.1F}};
    options.ranks = ranks;
    const sb::FitResult result =
        sb::fit(model, test::TimedRatings(dataset, events),
                sb::TemporalSampler(dataset.graph(), {{2, 2}, sb::Temporal::uniform}), options);
    const std::vector<sb::NodeId> nodes = {7, 1, 30, 7, 22};
    std::vector<float> values =
        sb::infer(model, dataset, nodes, {.ranks = ranks, .time = 25}).values;
    values.push_back(static_cast<float>(result.test.value().loss));
    return values;
  };
  CHECK(test::relative_error(run(test::world()), run({})) < 1e-5);
}
