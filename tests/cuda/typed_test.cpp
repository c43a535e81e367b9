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
