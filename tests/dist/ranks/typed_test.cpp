// A model with node types on several ranks. The oracle is the same call in one process.

#include <sagebrush/model/network.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/sagebrush.hpp>
#include <vector>

#include "support/typed_data.hpp"
#include "support/world.hpp"

TEST_CASE("Ranks train a model with node types as one process does") {
  const test::TypedShop shop(30, {3});
  const sb::Dataset dataset = shop.dataset();
  const auto outputs = [&](const sb::Ranks& ranks) {
    sb::Context<sb::Cpu> ctx({.threads = 1});
    const sb::Network model(ctx, sb::spec_for(dataset, {.hidden = 4, .dropout = 0.2F}));
    // The last batch has one seed, so some rank has none.
    sb::FitOptions options{.fanouts = {2, 2},
                           .batch_size = dataset.train().size() - 1,
                           .epochs = 2,
                           .optimizer = sb::AdamOptions{.lr = 0.05F, .epsilon = 1e-3F},
                           .workers = 0};
    options.ranks = ranks;
    sb::fit(model, dataset, options);
    return sb::infer(model, dataset, dataset.test(), {.ranks = ranks}).values;
  };
  CHECK(test::relative_error(outputs(test::world()), outputs({})) < 1e-4);
}
