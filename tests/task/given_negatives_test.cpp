// Training on negatives that the user lists.

#include <sagebrush/model/network.hpp>
#include <sagebrush/task/link_task.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <set>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/shop_tasks.hpp"

namespace {

using GivenContext = sb::Context<sb::Cpu>;
using GivenModel = sb::Network<GivenContext>;

/// The negatives of each source over many epochs, by their place among a link's.
std::vector<std::vector<std::set<sb::NodeId>>> negatives_by_source(const sb::LinkTask& task) {
  std::vector<sb::NodeId> seeds(task.seeds_per_item(sb::Split::train));
  const std::size_t each = seeds.size() / task.links_per_item();
  std::vector found(task.dataset().num_nodes(), std::vector<std::set<sb::NodeId>>(each - 2));
  for (std::size_t i = 0; i < 40 * task.items(sb::Split::train); ++i) {
    task.seeds(sb::Split::train, i / 40, sb::RandomKey().derive(i), seeds);
    for (std::size_t at = 0; at < seeds.size(); ++at) {
      if (at % each >= 2) found[seeds[at - (at % each)]][(at % each) - 2].insert(seeds[at]);
    }
  }
  return found;
}

}  // namespace

TEST_CASE("A link's given negatives are its source's, and random ones make up the rest",
          "[links]") {
  const sb::Dataset shop = test::Shop::dataset();
  const sb::NodeId bought = test::Shop::edges_of(shop.graph()).front().from;
  // Users 0 and 1 have no edge to another community's items.
  const sb::LinkTask task(shop,
                          {.split = {.val = 0, .test = 0},
                           .given_negatives = {{0, 31}, {1, 30}, {0, 32}, {0, 34}, {0, bought}},
                           .given_per_link = 2});
  const auto found = negatives_by_source(task);
  CHECK(found[0][0].size() > 20);
  CHECK(found[0][1] == std::set<sb::NodeId>{31, 32, 34});
  CHECK(found[0][2] == found[0][1]);
  CHECK(found[1][1].size() > 20);
  CHECK(found[1][2] == std::set<sb::NodeId>{30});
  CHECK(found[2][2].size() > 20);
  CHECK(*found[2][2].begin() >= test::Shop::users);

  CHECK_FAILS(sb::LinkTask(shop, {.negatives = 0}), "0 negatives");
  CHECK_FAILS(sb::LinkTask(shop, {.given_negatives = {{0, 75}}}), "the nodes 0 and 75");
  CHECK_FAILS(sb::LinkTask(shop, {.given_negatives = {{31, 0}}}), "the nodes 31 and 0");
  CHECK_FAILS(sb::LinkTask(shop, {.given_negatives = {{0, 31}}, .given_per_link = 0}), "is 0");
  CHECK_FAILS(
      sb::LinkTask(shop, {.split = {.val = 0, .test = 0}, .given_negatives = {{0, bought}}}),
      "is a training link");
}

TEST_CASE("A given pair counts for both ends without times, and with them once its target exists",
          "[links][time]") {
  const std::vector<sb::NodeId> from = {0, 2};
  const std::vector<sb::NodeId> to = {1, 3};
  const sb::Graph graph = sb::Graph::from_edges(from, to, {.num_nodes = 6});
  const auto negatives = [](const sb::Graph& own, std::vector<sb::Link> given) {
    return negatives_by_source(sb::LinkTask(
        sb::Dataset::from(own, sb::MemoryStore(std::vector<float>(6), {1})),
        {.split = {.val = 0, .test = 0}, .negatives = 0, .given_negatives = std::move(given)}));
  };
  CHECK(negatives(graph, {{0, 3}})[3][0] == std::set<sb::NodeId>{0});
  const auto timed = negatives(graph.with_edge_times({1, 5}).with_node_times({0, 0, 0, 0, 3, 9}),
                               {{0, 1}, {0, 3}, {0, 4}, {2, 4}, {2, 5}});
  CHECK(timed[0][0] == std::set<sb::NodeId>{3});
  CHECK(timed[2][0] == std::set<sb::NodeId>{4});
}

TEST_CASE("Given negatives are charged, train alike in parts, and resume only unchanged",
          "[links]") {
  const sb::LinkTask task = test::shop_with_given_negatives();
  CHECK(task.resident_bytes() ==
        test::shop_with_given_negatives(1).resident_bytes() + sizeof(sb::Link));
  const test::TempDir folder;
  const sb::ModelSpec spec = sb::spec_for(task, {.hidden = 4, .layers = 1});
  const sb::FitOptions options{
      .fanouts = {2}, .batch_size = 64, .epochs = 2, .optimizer = sb::SgdOptions{.lr = 0.05F}};
  GivenContext whole({.threads = 1});
  const GivenModel model(whole, spec);
  sb::FitOptions saving = options;
  saving.on_checkpoint = [&](const sb::TrainingState& state) {
    if (state.epoch == 1 && state.batch == 0) sb::save_checkpoint(folder / "run", model, state);
  };
  sb::fit(model, task, saving);
  const std::vector<float> weights = test::vector_of(whole.parameters());

  GivenContext cut({.threads = 1});
  sb::FitOptions in_parts = options;
  in_parts.parallel.micro_batches = 2;
  CHECK(sb::fit(GivenModel(cut, spec), task, in_parts).split_steps != 0);
  CHECK(test::relative_error(test::vector_of(cut.parameters()), weights) < 1e-4);

  GivenContext later({.threads = 1});
  const auto saved = sb::SavedModel::open(folder / "run");
  const GivenModel resumed = saved.rebuild(later);
  sb::FitOptions resuming = options;
  resuming.resume = saved.training;
  CHECK_FAILS(sb::fit(resumed, test::shop_with_given_negatives(1), resuming), "task's items");
  sb::fit(resumed, task, resuming);
  CHECK(test::vector_of(later.parameters()) == weights);
}
