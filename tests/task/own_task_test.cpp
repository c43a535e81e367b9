// A task of one's own, which the loop has never heard of.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <memory>
#include <numeric>
#include <sagebrush/sagebrush.hpp>
#include <vector>

#include "support/combinations.hpp"

namespace {

using OwnContext = sb::Context<sb::Cpu>;
constexpr sb::GraphSageOptions own_model{.in = 6, .hidden = 16, .classes = 4};

/// The mean squared error of a split's ratings, from one pass over the whole graph.
double error_by_brute_force(const sb::GraphSage<OwnContext>& model, const test::RatingTask& task,
                            std::size_t split) {
  std::vector<sb::NodeId> all(task.data->num_nodes());
  std::iota(all.begin(), all.end(), 0);
  sb::Tape tape(model.context(), sb::Mode::evaluate);
  const std::vector blocks(2, task.data->graph().block());
  const std::vector<float> rows = task.data->source().gather<float>(all);
  const std::vector<float> y = model(tape.constant({all.size(), 6}, rows), blocks).to_vector();
  double sum = 0;
  for (std::size_t i = 0; i < task.pairs.at(split).size(); ++i) {
    const auto [from, to] = task.pairs.at(split)[i];
    const float* const left = &y[std::size_t{4} * from];
    sum += std::pow(std::inner_product(left, left + 4, &y[std::size_t{4} * to], 0.0) -
                        task.ratings.at(split)[i],
                    2);
  }
  return sum / static_cast<double>(task.pairs.at(split).size());
}

/// A task of one's own that passes every call on to a built-in one.
template <class Inner>
struct Wrapped {
  Inner inner;

  const sb::Dataset& dataset() const { return inner.dataset(); }
  sb::Task kind() const { return inner.kind(); }
  std::size_t classes() const { return kind() == sb::Task::links ? 1 : dataset().classes(); }
  std::size_t items(sb::Split split) const { return inner.items(split); }
  std::size_t seeds_per_item(sb::Split split) const {
    return items(split) == 0 ? 0 : inner.seeds_per_item(split);
  }
  void seeds(sb::Split split, std::size_t item, sb::RandomKey key,
             std::span<sb::NodeId> out) const {
    inner.seeds(split, item, key, out);
  }
  sb::Loss<OwnContext> loss(const sb::Tensor<OwnContext>& outputs,
                            const sb::TaskBatch& batch) const {
    return inner.loss(outputs, batch);
  }
  void score(sb::Rows<const double> rows, sb::Split split, std::size_t item,
             sb::MetricAccumulator& metrics) const {
    inner.score(rows, split, item, metrics);
  }
};

/// The loss of a first step that takes every item, in so many parts.
template <class T>
double first_loss_in(std::size_t parts, const T& task) {
  OwnContext ctx({.threads = 1});
  return sb::fit(sb::GraphSage(ctx, own_model), task,
                 {.fanouts = {-1, -1},
                  .batch_size = 1000,
                  .epochs = 1,
                  .evaluate = false,
                  .parallel = {.micro_batches = parts},
                  .on_checkpoint = [](const sb::TrainingState&) {}})
      .loss;
}

}  // namespace

TEST_CASE("A task that wraps a built-in one has its loss, whatever the parts", "[task]") {
  const sb::Dataset dataset = test::communities();
  const sb::NodeTask nodes(dataset);
  const sb::LinkTask links(dataset, {.split = {.val = 0}});
  for (const std::size_t parts : {1U, 4U}) {
    CHECK(std::abs(first_loss_in(parts, Wrapped<sb::NodeTask>{nodes}) - first_loss_in(1, nodes)) <
          1e-5);
    CHECK(std::abs(first_loss_in(parts, Wrapped<sb::LinkTask>{links}) - first_loss_in(1, links)) <
          1e-5);
  }
  // The wrapper hid its links too, which changes the loss.
  const sb::LinkTask shown(dataset, {.split = {.val = 0}, .hide_positives = false});
  CHECK(std::abs(first_loss_in(1, shown) - first_loss_in(1, links)) > 1e-3);
}

TEST_CASE("A task of one's own scores a regression model in its targets' units", "[task]") {
  const sb::Dataset plain = test::communities();
  sb::Supervision truth{.task = sb::Task::regression};
  for (const sb::Label label : plain.labels())
    truth.targets.push_back(static_cast<float>(5000 + (300 * label)));
  const auto dataset = sb::Dataset::from(plain.graph(), plain.source(), truth);
  OwnContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, {.in = 6, .classes = 1});
  sb::fit(model, dataset, {.epochs = 1});
  const double expected = sb::evaluate(model, dataset, dataset.test()).loss;
  CHECK(
      std::abs(
          (sb::evaluate(model, Wrapped<sb::NodeTask>{sb::NodeTask(dataset)}, sb::Split::test).loss /
           expected) -
          1) < 1e-4);
}

TEST_CASE("A new task learns, and is scored as its definition says", "[task]") {
  const sb::Dataset dataset = test::communities();
  const test::RatingTask task = test::ratings_of(dataset);
  OwnContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, own_model);
  const sb::FitResult result = sb::fit(
      model, task, {.batch_size = 25, .epochs = 12, .optimizer = sb::AdamOptions{.lr = 0.02F}});
  const sb::Evaluation scores = result.test.value_or(sb::Evaluation());
  CHECK((result.metric == sb::Metric::loss && scores.nodes == 25));
  CHECK(scores.loss < 0.04);  // The mean rating as a guess has 0.22.
  CHECK(std::abs(scores.loss - error_by_brute_force(model, task, 2)) < 1e-6);
  CHECK(std::abs(sb::evaluate(model, task, sb::Split::train).loss -
                 error_by_brute_force(model, task, 0)) < 1e-6);
  // The model's outputs are embeddings, and not the dataset's classes.
  CHECK((result.schema.outputs == 0 && result.schema.task == sb::Task::links));
}

TEST_CASE("A step's loss is the mean over its items, whatever its parts", "[task]") {
  const sb::Dataset dataset = test::communities();
  const test::RatingTask task = test::ratings_of(dataset);
  OwnContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, own_model);
  const double expected = error_by_brute_force(model, task, 0);
  const std::size_t parts = GENERATE(1U, 7U);
  const sb::FitResult result = sb::fit(model, task,
                                       {.fanouts = {-1, -1},
                                        .batch_size = 100,
                                        .epochs = 1,
                                        .evaluate = false,
                                        .parallel = {.micro_batches = parts}});
  CHECK(result.split_steps == (parts == 1 ? 0U : 1U));
  CHECK(std::abs(result.loss - expected) < 1e-6);
}

TEST_CASE("fit names what is wrong with a task", "[task]") {
  const sb::Dataset dataset = test::communities();
  test::RatingTask task = test::ratings_of(dataset);
  OwnContext ctx({.threads = 1});
  const sb::GraphSage model(ctx, own_model);
  CHECK_FAILS(sb::fit(model, task, sb::FullSampler(dataset.graph()), {}), "own subgraphs",
              "NeighborSampler");
  CHECK_FAILS(sb::fit(model, task, {.select = sb::Metric::accuracy}), "select the loss");
  CHECK_FAILS(sb::fit(model, task, {.class_weights = {1, 2, 3}}), "class weights");

  std::shared_ptr<const sb::TrainingState> saved;
  sb::fit(model, task, {.epochs = 1, .on_checkpoint = [&](const sb::TrainingState& state) {
                          saved = std::make_shared<const sb::TrainingState>(state);
                        }});
  std::swap(task.pairs[0][0], task.pairs[0][1]);
  CHECK_FAILS(sb::fit(model, task, {.resume = saved}), "not the data", "task's items");
  CHECK_FAILS(sb::fit(model, dataset, {.resume = saved}), "not the data", "task's items");

  task.ratings[0].pop_back();
  CHECK_FAILS(sb::fit(model, task), "99 values have no row for item 99");
  task.ratings[0].push_back(0);
  task.pairs[1][3].to = 90;
  CHECK_FAILS(sb::fit(model, task), "item 3 has node 90", "90 nodes");
  task.pairs[0].clear();
  CHECK_FAILS(sb::fit(model, task), "no training items");
}
