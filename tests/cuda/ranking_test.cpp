// Links with types and times, and the labels of edges, through Session. The oracle is the CPU.

#include <sagebrush/model/session.hpp>
#include <vector>

#include "cuda/check.hpp"
#include "cuda/room.hpp"
#include "support/estimates.hpp"
#include "support/shop_tasks.hpp"

namespace {

/// Each step's loss, and then the test's.
std::vector<double> gpu_ranking_losses(sb::Session::TaskRef task, const sb::ModelSpec& spec,
                                       sb::BackendKind backend) {
  sb::SessionOptions how{.seed = 2, .memory = sb::MiB(32), .threads = 1, .backend = backend};
  if (backend == sb::BackendKind::gpu) how.gpu.memory = test::room_for(sb::MiB(32)).memory;
  sb::Session session(spec, how);
  std::vector<double> losses;
  sb::FitOptions options{
      .fanouts = {2}, .batch_size = 8, .steps = 3, .optimizer = sb::SgdOptions{.lr = 0.05F}};
  options.on_step = [&](const sb::StepReport& step) { losses.push_back(step.loss); };
  const sb::Evaluation test = session.fit(task, options).test.value_or(sb::Evaluation());
  CHECK(test.loss > 0);
  CHECK(test.ranking.has_value() == (spec.head.edge_outputs == 0));
  losses.push_back(test.loss);
  return losses;
}

template <class T>
void gpu_ranking_check(const T& task) {
  const sb::ModelSpec spec = sb::spec_for(task, {.hidden = 4, .layers = 1});
  CHECK(test::relative_error(gpu_ranking_losses(task, spec, sb::BackendKind::gpu),
                             gpu_ranking_losses(task, spec, sb::BackendKind::cpu)) < 1e-4);
}

}  // namespace

TEST_CASE("Typed links with times follow the CPU's BPR loss on the GPU") {
  SKIP_WITHOUT_GPU();
  gpu_ranking_check(sb::LinkTask(test::Shop::dataset(true),
                                 {.split = {.val = 0.02, .test = 0.02, .relations = {"buys"}},
                                  .loss = sb::LinkLoss::bpr,
                                  .share_negatives = 1}));
}

TEST_CASE("Periods of links follow the CPU's weighted and corrected softmax on the GPU") {
  SKIP_WITHOUT_GPU();
  gpu_ranking_check(sb::LinkTask(
      test::Shop::dataset(true),
      {.split = {.val = 0.02, .test = 0.02, .relations = {"buys"}}, .share_negatives = 4}));
}

TEST_CASE("DistMult follows the CPU's softmax loss on the GPU") {
  SKIP_WITHOUT_GPU();
  gpu_ranking_check(
      sb::LinkTask(test::Shop::dataset(), {.loss = sb::LinkLoss::softmax, .share_negatives = 4}));
}

TEST_CASE("The labels of edges follow the CPU's loss on the GPU") {
  SKIP_WITHOUT_GPU();
  gpu_ranking_check(test::shop_communities(false));
}
