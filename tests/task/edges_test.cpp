// The models that score a pair with parameters: DistMult, and the labels of edges.

#include <sagebrush/infer/predict_edges.hpp>
#include <sagebrush/infer/top_k.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/task/edge_task.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <set>
#include <utility>

#include "support/combinations.hpp"
#include "support/shop.hpp"

namespace {

using PairsContext = sb::Context<sb::Cpu>;
using PairsModel = sb::Network<PairsContext>;

/// An edge's label is its user's community, or a price that follows from it. Views have none.
sb::EdgeTask shop_edges(bool are_classes, std::vector<std::string> names = {"a", "b", "c"}) {
  const sb::Dataset dataset = test::Shop::dataset();
  sb::EdgeTaskOptions options{.split = {.val = 0.1, .test = 0.2}};
  if (are_classes) options.class_names = std::move(names);
  for (const test::Shop::Edge& edge : test::Shop::edges_of(dataset.graph())) {
    const auto community = static_cast<float>(edge.from % 3);
    const float label = are_classes ? community : 5000 + (100 * community);
    options.labels.push_back(edge.relation < test::Shop::views ? label : NAN);
  }
  return sb::EdgeTask(dataset, options);
}

/// Trains whole, in parts and across a checkpoint. Returns the whole run's result.
template <class T>
sb::FitResult fit_in_three_ways(const PairsModel& model, const T& task) {
  const test::TempDir folder;
  const sb::FitOptions options{.fanouts = {2, 2},
                               .batch_size = 32,
                               .epochs = 3,
                               .optimizer = sb::AdamOptions{.lr = 0.03F, .epsilon = 1e-3F}};
  sb::FitOptions saving = options;
  saving.on_checkpoint = [&](const sb::TrainingState& state) {
    if (state.epoch == 1 && state.batch == 0) sb::save_checkpoint(folder / "run", model, state);
  };
  sb::FitResult whole = sb::fit(model, task, saving);
  const std::vector<float> weights = test::vector_of(model.context().parameters());

  PairsContext cut({.threads = 1});
  sb::FitOptions in_parts = options;
  in_parts.parallel.micro_batches = 2;
  CHECK(sb::fit(PairsModel(cut, model.spec()), task, in_parts).split_steps != 0);
  CHECK(test::relative_error(test::vector_of(cut.parameters()), weights) < 1e-3);

  PairsContext later({.threads = 1});
  const auto saved = sb::SavedModel::open(folder / "run");
  sb::FitOptions resuming = options;
  resuming.resume = saved.training;
  const sb::FitResult resumed = sb::fit(saved.rebuild(later), task, resuming);
  CHECK(test::vector_of(later.parameters()) == weights);
  CHECK(resumed.val.value_or(sb::Evaluation()).ranking ==
        whole.val.value_or(sb::Evaluation()).ranking);
  return whole;
}

}  // namespace

TEST_CASE("The labels of edges are classified and regressed", "[links]") {
  for (const bool are_classes : {true, false}) {
    const sb::EdgeTask task = shop_edges(are_classes);
    const std::size_t count = task.items(sb::Split::test);
    CHECK(task.items(sb::Split::train) + task.items(sb::Split::val) + count == 180);
    PairsContext ctx({.threads = 1});
    const PairsModel model(ctx, sb::spec_for(task, {.hidden = 8}));
    const sb::FitResult result = fit_in_three_ways(model, task);
    const sb::Evaluation test = result.test.value_or(sb::Evaluation());
    CHECK(test.loss < 0.7 * result.test_baseline.value_or(sb::Evaluation()).loss);

    const sb::HeldOutLinks& links = task.split().test();
    const std::vector<float> rows = sb::predict_edges(model, task.dataset(), links.positives);
    REQUIRE(rows.size() == count * task.classes());
    double loss = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const sb::NodeId community = links.positives[i].from % 3;
      const float* const row = &rows[i * task.classes()];
      loss += are_classes ? std::log(std::exp(row[0]) + std::exp(row[1]) + std::exp(row[2])) -
                                row[community]
                          : std::pow(row[0] - 5000.0 - (100.0 * community), 2);
    }
    CHECK(std::abs((loss / static_cast<double>(count) / test.loss) - 1) < 1e-3);
    CHECK_FAILS(sb::evaluate(model, shop_edges(true, {"b", "a", "c"}), sb::Split::test),
                "no outputs for");
    CHECK_FAILS(sb::top_k(model, task.dataset(), {}, {}), "labels of edges");
  }
  CHECK_FAILS(shop_edges(true, {"a", "b"}), "the label 2");
  CHECK_FAILS(sb::EdgeTask(test::Shop::dataset()), "no labels", "--edges-label");
}

TEST_CASE("A labelled pair that other relations join too is predicted as it is evaluated",
          "[links]") {
  for (const bool has_times : {false, true}) {
    // Only a pair's first purchase stays, so that a pair has one label.
    const sb::Graph all = test::Shop::graph(has_times);
    const std::vector<test::Shop::Edge> edges = test::Shop::edges_of(all);
    const auto is_kept = [&](sb::EdgeId id) {
      const auto same = [&](const test::Shop::Edge& e) {
        return e.from == edges[id].from && e.to == edges[id].to && e.relation == edges[id].relation;
      };
      return std::ranges::none_of(std::span(edges).first(id), same);
    };
    const test::TempDir scratch;
    const sb::Dataset shop = test::Shop::dataset().with_graph(
        sb::detail::graph_with_edges(all, scratch.path(), is_kept));
    sb::EdgeTaskOptions options{.split = {.val = 0, .test = has_times ? 0.3 : 0.08}};
    for (const test::Shop::Edge& edge : test::Shop::edges_of(shop.graph()))
      options.labels.push_back(edge.relation == test::Shop::buys ? static_cast<float>(edge.from % 3)
                                                                 : NAN);
    const sb::EdgeTask task(shop, options);
    const sb::HeldOutLinks& links = task.split().test();
    REQUIRE(std::ranges::any_of(links.positives, [&](sb::Link link) {
      return shop.graph().edges_between(link.from, link.to).count == 2;
    }));
    PairsContext ctx({.threads = 1});
    const PairsModel model(ctx, sb::spec_for(task, {.hidden = 4}));
    sb::fit(model, task, {.fanouts = {3, 3}, .epochs = 1});
    sb::save_model(scratch / "model", model);
    PairsContext other({.threads = 1});
    const std::vector<float> rows = sb::predict_edges(
        sb::SavedModel::open(scratch / "model").rebuild(other), shop, links.positives);
    double loss = 0;
    for (std::size_t i = 0; i < rows.size(); ++i)
      loss += std::pow(rows[i] - links.labels[i], 2) / static_cast<double>(rows.size());
    CHECK(std::abs((loss / sb::evaluate(model, task, sb::Split::test).loss) - 1) < 1e-5);
  }
}

TEST_CASE("A label and its reverse's go to one split", "[links]") {
  // Each node rates the next, which rates it back. One more edge keeps the table from being a
  // mirror.
  std::vector<sb::NodeId> from = {0};
  std::vector<sb::NodeId> to = {5};
  for (sb::NodeId node = 0; node < 40; ++node) {
    from.insert(from.end(), {node, node + 1});
    to.insert(to.end(), {node + 1, node});
  }
  const sb::Graph graph = sb::Graph::from_edges(from, to);
  sb::ListedEdges listed{.labels = std::vector<float>(from.size(), 1)};
  for (const bool is_given : {false, true}) {
    if (is_given) {
      for (const std::size_t split : test::Random(2).ids(from.size(), 3))
        listed.splits.push_back(static_cast<std::uint8_t>(split));
    }
    const sb::LinkSplit split(graph, {.test = 0.3}, listed);
    const std::vector<sb::Link>& links = split.test().positives;
    CHECK(links.size() >= 2);
    for (const sb::Link link : links) {
      CHECK(std::cmp_equal(std::ranges::count(links, sb::Link{link.to, link.from}),
                           graph.edges_between(link.to, link.from).count));
    }
  }
}

TEST_CASE("A predicted edge is not among its own messages", "[links]") {
  const sb::EdgeTask task = shop_edges(false);
  PairsContext ctx({.threads = 1});
  const PairsModel model(ctx, sb::spec_for(task, {.hidden = 8}));
  const sb::Dataset shop = test::Shop::dataset();
  const std::vector<test::Shop::Edge> edges = test::Shop::edges_of(shop.graph());
  const std::vector<sb::Link> pair = {{edges.back().from, edges.back().to}};
  const test::TempDir scratch;
  const sb::Graph rest =
      sb::detail::graph_with_edges(shop.graph(), scratch.path(), [&](sb::EdgeId id) {
        return std::minmax(edges[id].from, edges[id].to) != std::minmax(pair[0].from, pair[0].to);
      });
  CHECK(sb::predict_edges(model, shop, pair) ==
        sb::predict_edges(model, shop.with_graph(rest), pair));

  std::vector<sb::Link> all;
  all.reserve(edges.size());
  for (const test::Shop::Edge& edge : edges) all.push_back({edge.from, edge.to});
  const sb::Graph none =
      sb::detail::graph_with_edges(shop.graph(), scratch.path(), [](sb::EdgeId) { return false; });
  const std::vector<float> rows = sb::predict_edges(model, shop, all);
  CHECK(std::ranges::count(rows, 0.0F) == 0);
  CHECK(rows != sb::predict_edges(model, shop.with_graph(none), all));  // Other edges still count.
}

TEST_CASE("Popularity counts the links of each relation apart", "[links]") {
  const sb::Dataset shop = test::Shop::dataset();
  const sb::LinkTask both(shop, {.split = {.test = 0.3}});
  PairsContext ctx({.threads = 1});
  const PairsModel model(ctx, sb::spec_for(shop, {.hidden = 8}));
  const sb::HeldOutLinks& links = both.split().test();
  const std::vector<test::Shop::Edge> edges = test::Shop::edges_of(both.dataset().graph());
  const auto buyers = [&](sb::NodeId item, sb::TypeId relation) {
    std::set<sb::NodeId> users;
    for (const test::Shop::Edge& edge : edges) {
      if (edge.to == item && edge.relation == relation) users.insert(edge.from);
    }
    return users.size();
  };
  double sum = 0;
  for (std::size_t i = 0; i < links.positives.size(); ++i) {
    const std::size_t own = buyers(links.positives[i].to, links.relations[i]);
    const std::size_t other = buyers(40, links.relations[i]);
    sum += 1 / (1 + (other > own ? 0.5 : 0) + (other >= own ? 0.5 : 0));
  }
  const sb::LinkTask given(
      shop, both.split().with_candidates({}, std::vector<sb::NodeId>(links.positives.size(), 40)));
  const double mrr =
      sb::evaluate(model, given, sb::Split::test).popularity.value_or(sb::Ranking()).mrr;
  CHECK(std::abs(mrr - (sum / static_cast<double>(links.positives.size()))) < 1e-9);
}

TEST_CASE("A budget that cannot rank the links is refused before the first step", "[links]") {
  const sb::Dataset nodes =
      sb::Dataset::from(sb::Graph::from_edges(test::Random(1).ids(60, 30),
                                              test::Random(2).ids(60, 30), {.num_nodes = 20000}),
                        sb::MemoryStore(std::vector<float>(20000, 1), {1}));
  // The best targets of one source take 160 KB.
  const sb::LinkTask task(nodes, {.k = 20000});
  bool was_refused = false;
  for (std::size_t memory = sb::KiB(400);; memory += sb::KiB(60)) {
    std::size_t steps = 0;
    sb::FitOptions options{.fanouts = {2}, .batch_size = 8, .steps = 1, .workers = 0};
    options.on_step = [&](const sb::StepReport&) { ++steps; };
    try {
      PairsContext ctx({.memory = memory, .threads = 1});
      sb::fit(PairsModel(ctx, sb::spec_for(task, {.hidden = 2, .layers = 1})), task, options);
      break;
    } catch (const sb::BudgetError&) {
      REQUIRE(steps == 0);
      was_refused = true;
    }
  }
  CHECK(was_refused);
}

TEST_CASE("DistMult learns a vector for each predicted relation, and scores with it", "[links]") {
  const sb::LinkTask task(test::Shop::dataset(),
                          {.split = {.val = 0.1, .test = 0.2}, .share_negatives = 4});
  PairsContext ctx({.threads = 1});
  const PairsModel model(ctx, sb::spec_for(task, {.hidden = 8}));
  const sb::FitResult result = fit_in_three_ways(model, task);
  const std::vector<float> vectors = sb::weights_of(model).at("head.relations").values;
  REQUIRE(vectors.size() == 32);
  CHECK((vectors[0] != 1 && vectors[8] == 1 && vectors[16] != 1 && vectors[16] != vectors[0]));

  const std::vector<float> rows =
      sb::infer(model, task.dataset(), test::first_nodes(test::Shop::nodes)).values;
  const auto score = [&](sb::Link link, std::size_t relation) {
    float sum = 0;
    for (std::size_t i = 0; i < 8; ++i)
      sum += rows[i + (std::size_t{8} * link.from)] * vectors[i + (8 * relation)] *
             rows[i + (std::size_t{8} * link.to)];
    return sum;
  };
  const sb::HeldOutLinks& links = task.split().test();
  std::array<std::vector<float>, 2> scores;
  for (std::size_t i = 0; i < links.positives.size(); ++i) {
    scores[0].push_back(score(links.positives[i], links.relations[i]));
    scores[1].push_back(score(links.negatives[i], links.relations[i]));
  }
  CHECK(std::abs(sb::roc_auc(scores[0], scores[1]).value_or(0) -
                 result.test.value_or(sb::Evaluation()).roc_auc.value_or(1)) < 1e-3);
  const std::vector<sb::NodeId> users = {4};
  std::vector<sb::ScoredTarget> best;
  sb::top_k(
      model, task.dataset(), users,
      [&](sb::NodeId, std::span<const sb::ScoredTarget> found) { best = test::vector_of(found); },
      {.k = 1, .relation = "views"});
  REQUIRE(best.size() == 1);
  CHECK(std::abs(best[0].score - score({4, best[0].node}, test::Shop::views)) < 1e-4);
}
