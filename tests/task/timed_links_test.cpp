// Links and the labels of edges, on graphs with times.

#include <sagebrush/infer/predict_edges.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/task/edge_task.hpp>
#include <set>

#include "support/check.hpp"
#include "support/estimates.hpp"
#include "support/shop.hpp"
#include "support/timed.hpp"

namespace {

using DatedContext = sb::Context<sb::Cpu>;
using DatedModel = sb::Network<DatedContext>;

/// Links before the time 30 are for training, and those from 40 on for the test. Every fourth node
/// appears at 40. `future` decides their features, and the test links.
sb::LinkTask dated_links(std::uint64_t future, sb::Noise noise = sb::Noise::uniform) {
  test::Random past(1);
  test::Random later(future);
  std::vector<test::Event> events = test::random_events(past, 40, 300, 0, 40);
  std::erase_if(events, [](const test::Event& e) { return e.from % 4 == 0 || e.to % 4 == 0; });
  for (const test::Event& event : test::random_events(later, 40, 10 * future, 40, 50))
    events.push_back(event);
  std::vector<float> features = past.reals(160);
  std::vector<sb::Time> births(40);
  for (std::size_t node = 0; node < 40; ++node) {
    births[node] = node % 4 == 0 ? 40 : -static_cast<double>(node);
    if (node % 4 == 0) features[4 * node] = 100 * later.real();
  }
  const sb::Graph graph = test::graph_of_events(events, 40).with_node_times(births);
  sb::ListedEdges listed;
  for (const sb::Time time : graph.edge_times())
    listed.splits.push_back(static_cast<std::uint8_t>((time >= 30 ? 1 : 0) + (time >= 40 ? 1 : 0)));
  return {sb::Dataset::from(graph, sb::MemoryStore(features, {4})),
          sb::LinkSplit(graph, {}, listed),
          {.noise = noise}};
}

}  // namespace

TEST_CASE("Changing later links and nodes changes neither training nor validation",
          "[links][time]") {
  const auto run = [](std::uint64_t future) {
    const sb::LinkTask task = dated_links(future);
    DatedContext ctx({.threads = 1});
    const DatedModel model(ctx, sb::spec_for(task, {.hidden = 4}));
    const sb::FitResult result = sb::fit(model, task, {.fanouts = {2, 2}, .epochs = 2});
    const sb::Evaluation val = result.val.value_or(sb::Evaluation());
    CHECK(sb::evaluate(model, task, sb::Split::test).ranking == result.test.value_or(val).ranking);
    CHECK(sb::evaluate(model, task, sb::Split::val, {.time = 30}).nodes == val.nodes);
    CHECK_FAILS(sb::evaluate(model, task, sb::Split::val, {.time = 31}), "after the split's first");
    std::vector<double> values(ctx.parameters().begin(), ctx.parameters().end());
    values.insert(values.end(), {val.loss, val.ranking.value_or(sb::Ranking()).mrr});
    CHECK(values.back() > 0);
    return values;
  };
  CHECK(run(2) == run(3));
}

TEST_CASE("Negatives are the nodes that exist by the link's time", "[links][time]") {
  for (const sb::Noise noise : {sb::Noise::uniform, sb::Noise::degree}) {
    const sb::LinkTask task = dated_links(2, noise);
    for (const sb::Split split : {sb::Split::train, sb::Split::val, sb::Split::test}) {
      std::set<sb::NodeId> drawn;
      std::vector<sb::NodeId> seeds(task.seeds_per_item(split));
      for (std::size_t i = 0; i < 600; ++i) {
        task.seeds(split, i % task.items(split), sb::RandomKey().derive(i), seeds);
        drawn.insert(seeds.begin() + 2, seeds.end());
      }
      CHECK(drawn.size() == (split == sb::Split::test ? 40U : 30U));
      CHECK(drawn.contains(4) == (split == sb::Split::test));
    }
  }
}

TEST_CASE("Only links with times are predicted on a graph that has some", "[links][time]") {
  const sb::Graph shop = test::Shop::graph(true);
  std::vector<sb::Time> times;
  for (const test::Shop::Edge& edge : test::Shop::edges_of(shop))
    times.push_back(edge.relation < test::Shop::views ? edge.time : -HUGE_VAL);
  const sb::Graph graph = shop.with_edge_times(times);
  CHECK(sb::LinkSplit(graph).test().positives ==
        sb::LinkSplit(shop, {.relations = {"buys"}}).test().positives);
  CHECK_FAILS(sb::LinkSplit(graph, {.relations = {"views"}}), "has none", "user:views:item");
}

TEST_CASE("An edge with a time is predicted as it is evaluated, at that time", "[links][time]") {
  test::Random random(4);
  std::vector<test::Event> events = test::random_events(random, 40, 200, 0, 50);
  std::set<std::uint64_t> pairs;
  std::erase_if(events, [&](const test::Event& event) {
    return !pairs.insert(sb::detail::link_key(event.from, event.to)).second;
  });
  const sb::Graph graph = test::graph_of_events(events, 40);
  const auto dataset = sb::Dataset::from(graph, sb::MemoryStore(random.reals(160), {4}));
  const sb::EdgeTask task(dataset, {.labels = test::vector_of(graph.weights())});
  DatedContext ctx({.threads = 1});
  const DatedModel model(ctx, sb::spec_for(task, {.hidden = 4}));
  const sb::FitResult result = sb::fit(model, task, {.fanouts = {2, 2}, .epochs = 1});

  const sb::HeldOutLinks& links = task.split().test();
  const std::vector<float> rows = sb::predict_edges(model, dataset, links.positives);
  double loss = 0;
  for (std::size_t i = 0; i < rows.size(); ++i)
    loss += std::pow(rows[i] - links.labels[i], 2) / static_cast<double>(rows.size());
  CHECK(std::abs((loss / result.test.value_or(sb::Evaluation()).loss) - 1) < 1e-4);
  CHECK(sb::predict_edges(model, dataset, links.positives, {.times = links.times}) == rows);
  CHECK(sb::predict_edges(model, dataset, links.positives, {.time = 60}) != rows);
  CHECK_FAILS(sb::evaluate(model, task, sb::Split::test, {.time = 60}), "after the split's first");
}

TEST_CASE("A recall below popularity's is warned of, whatever picks the best epoch", "[links]") {
  const sb::detail::TaskAdapter<DatedContext, sb::LinkTask> task(dated_links(2));
  for (const double recall : {0.1, 0.5}) {
    sb::Evaluation test;
    test.nodes = 1000;
    test.roc_auc = 0.9;
    sb::Ranking& own = test.ranking.emplace();
    own.sources = 1000;
    own.mrr = 0.6;
    own.recall = recall;
    test.popularity.emplace().recall = 0.3;
    sb::FitResult result;
    result.metric = sb::Metric::mrr;
    result.test = test;
    task.finish(result);
    CHECK(result.warnings.size() == (recall < 0.3 ? 1U : 0U));
  }
}
