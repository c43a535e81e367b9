#include <sagebrush/cuda/cuda.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/model_weights.hpp>
#include <vector>

#include "cuda/check.hpp"
#include "support/typed_data.hpp"

TEST_CASE("A model with node types trains and infers on a GPU as on the CPU") {
  SKIP_WITHOUT_GPU();
  const test::TypedShop shop(12, {3});
  const sb::Dataset dataset = shop.dataset();
  const sb::ModelSpec spec = sb::spec_for(dataset, {.hidden = 4, .dropout = 0.2F, .embedding = 2});
  const sb::FitOptions options{.fanouts = {2, 2},
                               .batch_size = 8,
                               .steps = 3,
                               .optimizer = sb::SgdOptions{.lr = 0.1F},
                               .evaluate = false};
  sb::Context<sb::Cpu> host({.threads = 1});
  const sb::Network expected(host, spec);
  sb::fit(expected, dataset, options);

  sb::Context<sb::Cuda> ctx({.threads = 1});
  const sb::Network model(ctx, spec);
  CHECK(sb::fit(model, dataset, options).plan.place == sb::FeaturePlace::host);
  const std::vector<sb::NodeId> nodes = {133, 0, 121, 119};
  CHECK(test::relative_error(sb::infer(model, dataset, nodes).values,
                             sb::infer(expected, dataset, nodes).values) < 1e-4);
  CHECK(test::relative_error(std::vector{sb::evaluate(model, dataset, dataset.val()).loss},
                             std::vector{sb::evaluate(expected, dataset, dataset.val()).loss}) <
        1e-4);
}

TEST_CASE("A GPU trains on the sums of a sweep over node types") {
  SKIP_WITHOUT_GPU();
  const test::TypedShop shop(60, {5});
  const sb::Dataset dataset = shop.dataset();
  const auto logits_with = [&](sb::Caching cache) {
    sb::Context<sb::Cuda> ctx({.threads = 1});
    const sb::Network model(ctx, sb::spec_for(dataset, {.hidden = 4}));
    const sb::FitResult result = sb::fit(model, dataset,
                                         {.fanouts = {2, 4},
                                          .batch_size = 4,
                                          .steps = 2,
                                          .optimizer = sb::SgdOptions{.lr = 0.1F},
                                          .evaluate = false,
                                          .storage = {.cache = cache}});
    CHECK((result.plan.sweep_parts != 0) == (cache == sb::Caching::sweep));
    return sb::infer(model, dataset, std::vector<sb::NodeId>{0, 5, 119}).values;
  };
  CHECK(test::relative_error(logits_with(sb::Caching::sweep), logits_with(sb::Caching::automatic)) <
        1e-4);
}
