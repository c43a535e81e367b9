// Links with times and relations, and the labels of edges. The oracle is one process.

#include <sagebrush/infer/predict_edges.hpp>
#include <sagebrush/model/network.hpp>
#include <vector>

#include "support/check.hpp"
#include "support/estimates.hpp"
#include "support/shop_tasks.hpp"
#include "support/world.hpp"

namespace {

/// The weights, the test figures, and any predictions for the test's edges.
template <class T>
std::vector<double> pairs_on_ranks(const T& task, const sb::Ranks& ranks) {
  sb::Context<sb::Cpu> ctx({.memory = sb::MiB(32), .threads = 1});
  const sb::Network model(ctx, sb::spec_for(task, {.hidden = 8}));
  sb::FitOptions options{
      .fanouts = {2, 2}, .batch_size = 64, .epochs = 1, .optimizer = sb::SgdOptions{.lr = 0.05F}};
  options.ranks = ranks;
  const sb::Evaluation test = sb::fit(model, task, options).test.value_or(sb::Evaluation());
  CHECK(test.loss > 0);
  std::vector<double> values(ctx.parameters().begin(), ctx.parameters().end());
  values.push_back(test.loss);
  for (const auto& ranking : {test.ranking, test.popularity}) {
    if (ranking) values.insert(values.end(), {ranking->mrr, ranking->recall, ranking->ndcg});
  }
  if (task.kind() == sb::Task::links) return values;
  const std::vector<float> rows =
      sb::predict_edges(model, task.dataset(), task.split().test().positives, {.ranks = ranks});
  values.insert(values.end(), rows.begin(), rows.end());
  return values;
}

template <class T>
void check_pairs_on_ranks(const T& task) {
  CHECK(test::relative_error(pairs_on_ranks(task, test::world()), pairs_on_ranks(task, {})) < 1e-4);
}

}  // namespace

TEST_CASE("Ranks train and rank links with times as one process does") {
  for (const std::size_t sharing : {1U, 4U}) {
    check_pairs_on_ranks(sb::LinkTask(
        test::Shop::dataset(true), {.split = {.relations = {"buys"}}, .share_negatives = sharing}));
  }
}

TEST_CASE("Ranks train on given negatives as one process does") {
  check_pairs_on_ranks(test::shop_with_given_negatives());
}

TEST_CASE("Ranks train and rank with DistMult as one process does") {
  const sb::LinkTask task(test::Shop::dataset(), {.share_negatives = 4});
  REQUIRE(task.predicts_several_relations());
  check_pairs_on_ranks(task);
}

TEST_CASE("Ranks learn and predict the labels of edges as one process does") {
  for (const bool has_times : {false, true})
    check_pairs_on_ranks(test::shop_communities(has_times));
}
