// Links between types and in time: their splits, losses, figures and best targets.

#include <map>
#include <sagebrush/infer/predictor.hpp>
#include <sagebrush/infer/top_k.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/task/link_task.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <set>

#include "support/check.hpp"
#include "support/estimates.hpp"
#include "support/files.hpp"
#include "support/shop.hpp"

namespace {

using test::Shop;
using ShopContext = sb::Context<sb::Cpu>;
using ShopPairs = std::set<std::pair<sb::NodeId, sb::NodeId>>;

const sb::GraphSageOptions shop_model{.in = 6, .hidden = 8, .classes = 8};
sb::LinkSplitOptions shop_split() { return {.val = 0.1, .test = 0.2, .relations = {"buys"}}; }

ShopPairs shop_pairs(const sb::Graph& graph, sb::TypeId relation, sb::Time before = HUGE_VAL) {
  ShopPairs pairs;
  for (const Shop::Edge& edge : Shop::edges_of(graph)) {
    if (edge.relation == relation && edge.time < before)
      pairs.insert(std::minmax(edge.from, edge.to));
  }
  return pairs;
}

ShopPairs shop_pairs(const sb::HeldOutLinks& links) {
  ShopPairs pairs;
  for (const sb::Link link : links.positives) pairs.emplace(link.from, link.to);
  return pairs;
}

using ShopScore = std::function<double(sb::NodeId, sb::NodeId)>;

ShopScore shop_dots(std::vector<float> rows) {
  return [rows = std::move(rows)](std::size_t a, std::size_t b) {
    return std::inner_product(&rows[8 * a], &rows[8 * a] + 8, &rows[8 * b], 0.0);
  };
}

/// The items that a user has no known link to, best first.
std::vector<sb::NodeId> shop_order(const ShopScore& score, sb::NodeId user,
                                   const ShopPairs& known) {
  std::vector<sb::NodeId> items;
  for (sb::NodeId item = Shop::users; item < Shop::nodes; ++item) {
    if (!known.contains({user, item})) items.push_back(item);
  }
  std::ranges::stable_sort(items, std::greater(),
                           [&](sb::NodeId item) { return score(user, item); });
  return items;
}

double shop_rank(const ShopScore& score, sb::Link link, std::span<const sb::NodeId> items,
                 const ShopPairs& truth) {
  double rank = 1;
  for (const sb::NodeId other : items) {
    const double lead = score(link.from, other) - score(link.from, link.to);
    if (!truth.contains({link.from, other}) && lead >= 0) rank += lead > 0 ? 1 : 0.5;
  }
  return rank;
}

/// MRR, Hits@3, Recall@k and NDCG@k, by their definitions.
std::vector<double> shop_figures(const ShopScore& score, const ShopPairs& truth,
                                 const ShopPairs& known, std::size_t k) {
  std::vector<double> sums(4);
  double links = 0;
  double users = 0;
  for (sb::NodeId user = 0; user < Shop::users; ++user) {
    const std::vector<sb::NodeId> items = shop_order(score, user, known);
    const auto is_true = [&](sb::NodeId item) { return truth.contains({user, item}); };
    const auto count = static_cast<std::size_t>(std::ranges::count_if(items, is_true));
    double ideal = 0;
    for (std::size_t i = 0; i < std::min(k, count); ++i) ideal += 1 / std::log2(i + 2);
    users += count != 0 ? 1 : 0;
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (!is_true(items[i])) continue;
      const double rank = shop_rank(score, {user, items[i]}, items, truth);
      ++links;
      sums[0] += 1 / rank;
      sums[1] += rank <= 3 ? 1 : 0;
      if (i >= k) continue;
      sums[2] += 1 / static_cast<double>(count);
      sums[3] += 1 / std::log2(i + 2) / ideal;
    }
  }
  return {sums[0] / links, sums[1] / links, sums[2] / users, sums[3] / users};
}

std::vector<double> shop_figures(const std::optional<sb::Ranking>& found) {
  const sb::Ranking ranking = found.value_or(sb::Ranking());
  return {ranking.mrr, ranking.hits[1], ranking.recall, ranking.ndcg};
}

}  // namespace

TEST_CASE("A held-out link takes its reverse with it, and no other relation's edge", "[links]") {
  for (const bool marks_reverses : {true, false}) {
    const sb::Graph graph = Shop::graph(false, marks_reverses);
    const sb::LinkSplit split(graph, shop_split());
    ShopPairs rest = shop_pairs(graph, Shop::buys);
    CHECK(split.test().positives.size() ==
          static_cast<std::size_t>(std::lround(0.2 * static_cast<double>(rest.size()))));
    for (const sb::HeldOutLinks* links : {&split.val(), &split.test()}) {
      for (const sb::Link link : links->positives) CHECK(rest.erase({link.from, link.to}) == 1);
      for (const sb::Link link : links->negatives) {
        CHECK((link.from < Shop::users && link.to >= Shop::users));
        CHECK(graph.edges_between(link.from, link.to).count == 0);
      }
    }
    CHECK((shop_pairs(split.train(), 0) == rest && shop_pairs(split.train(), 1) == rest));
    CHECK(shop_pairs(split.train(), 2) == shop_pairs(graph, 2));
    CHECK(shop_pairs(split.train(), 3) == shop_pairs(graph, 3));
  }
  const sb::LinkSplit both(Shop::graph(), {.test = 0.3});
  CHECK(std::set(both.test().relations.begin(), both.test().relations.end()) ==
        std::set{Shop::buys, Shop::views});
  CHECK_FAILS(sb::LinkSplit(Shop::graph(), {.relations = {"rates"}}), "no relation",
              "user:buys:item");
  CHECK_FAILS(sb::LinkSplit(Shop::graph(), {.by = sb::SplitBy::time}), "no times");
}

TEST_CASE("With times, the latest links are held out and stay in the graph", "[links]") {
  const sb::Graph graph = Shop::graph(true);
  const sb::LinkTask task(Shop::dataset(true), {.split = shop_split(), .share_negatives = 1});
  const sb::LinkSplit& split = task.split();
  CHECK((split.is_by_time() && Shop::edges_of(split.train()) == Shop::edges_of(graph)));
  CHECK((task.items(sb::Split::train) == 126 && task.items(sb::Split::test) == 36));
  std::multiset<Shop::Edge> found;
  sb::Time last = -1;
  for (const sb::Split part : {sb::Split::train, sb::Split::val, sb::Split::test}) {
    const sb::Time before = last;
    for (std::size_t item = 0; item < task.items(part); ++item) {
      std::vector<sb::NodeId> seeds(task.seeds_per_item(part));
      task.seeds(part, item, sb::RandomKey().derive(item), seeds);
      found.insert({seeds[0], seeds[1], Shop::buys, task.time(part, item)});
      CHECK(*std::min_element(seeds.begin() + 1, seeds.end()) >= Shop::users);
      CHECK(task.time(part, item) > before);
      last = std::max(last, task.time(part, item));
    }
  }
  std::multiset<Shop::Edge> purchases;
  for (const Shop::Edge& edge : Shop::edges_of(graph)) {
    if (edge.relation == Shop::buys) purchases.insert(edge);
  }
  CHECK((found == purchases));

  // Time cannot hide links that were held out at random, so they leave the graph.
  const sb::LinkSplit random(graph, {.by = sb::SplitBy::random});
  CHECK((!random.is_by_time() && random.removed_edges().size() >= 80));
  CHECK_FAILS(sb::LinkSplit(graph.with_edge_times(std::vector<sb::Time>(graph.num_edges(), 5))),
              "too few different times");

  const std::vector<sb::NodeId> from = {0, 1, 2, 3};
  const std::vector<sb::NodeId> to = {1, 2, 3, 4};
  const sb::LinkSplit papers(sb::Graph::from_edges(from, to).with_node_times({0, 1, 2, 3, 4}),
                             {.val = 0.25, .test = 0.25});
  CHECK(test::vector_of(papers.train().edge_times()) == std::vector<sb::Time>{1, 2, 3, 4});
  CHECK((papers.test().positives == std::vector<sb::Link>{{3, 4}}));
  CHECK((papers.unseen_test_nodes() == std::pair<std::size_t, std::size_t>(2, 2)));
}

TEST_CASE("A folder's own splits give the links in the order of its edge list", "[links]") {
  const test::TempDir folder;
  sb::save_npy(folder / "features.npy", std::vector<float>(6, 1), {6, 1});
  // Six links, and then their reverses. The last is listed for training too.
  sb::save_npy(folder / "edge_index.npy",
               std::vector<std::int64_t>{5, 0, 3, 1, 2, 1, 4, 1, 2, 2, 0, 0,
                                         4, 1, 2, 2, 0, 0, 5, 0, 3, 1, 2, 1},
               {2, 12});
  sb::save_npy(folder / "edge_splits.npy",
               std::vector<std::uint8_t>{2, 0, 2, 1, 0, 2, 2, 0, 2, 1, 0, 2});
  const auto dataset = sb::Dataset::open(folder.path(), {.labelled = false});
  const sb::LinkSplit split = sb::split_links(dataset);
  CHECK((split.test().positives == std::vector<sb::Link>{{5, 4}, {3, 2}}));
  CHECK((split.val().positives == std::vector<sb::Link>{{1, 2}}));
  CHECK(split.train().num_edges() == 6);
  CHECK(sb::split_links(dataset.with_graph(split.train()), {.val = 0, .test = 0})
            .removed_edges()
            .empty());

  const sb::LinkSplit given = split.with_candidates({}, {0, 1, 4, 5});
  CHECK(test::vector_of(given.test().candidates_of(1)) == std::vector<sb::NodeId>{4, 5});
  CHECK(split.test().candidates.empty());
  CHECK_FAILS(split.with_candidates({}, {0, 1, 4}), "3 negatives for 2 test links");
  CHECK_FAILS(split.with_candidates({6}, {}), "the negative 6");
  sb::save_npy(folder / "edge_splits.npy", std::vector<std::uint8_t>(12, 3));
  CHECK_FAILS(sb::split_links(dataset), "has the split 3");
}

TEST_CASE("The losses of links and their gradients follow their definitions", "[links]") {
  constexpr std::size_t links = 4;
  std::vector<float> rows = test::Random(3).reals(links * 4 * 8);
  const std::vector<sb::NodeId> seeds(links * 4);
  ShopContext ctx({.threads = 1});
  for (const sb::LinkLoss kind : {sb::LinkLoss::bce, sb::LinkLoss::bpr, sb::LinkLoss::softmax}) {
    const auto defined = [&] {
      const ShopScore dot = shop_dots(rows);
      double total = 0;
      for (sb::NodeId source = 0; source < 16; source += 4) {
        const double own = dot(source, source + 1);
        std::array<double, 3> sums = {std::log1p(std::exp(-own)) / 2, 0, 1};
        for (const sb::NodeId k : {2U, 3U, 6U, 7U}) {
          const double other = dot(source, (source / 8 * 8) + k);
          sums[0] += std::log1p(std::exp(other)) / 8;
          sums[1] += std::log1p(std::exp(other - own)) / 4;
          sums[2] += std::exp(other - own);
        }
        sums[2] = std::log(sums[2]);
        total += sums.at(static_cast<std::size_t>(kind) - 1) / links;
      }
      return total;
    };
    const sb::LinkTask task(Shop::dataset(), {.negatives = 2, .loss = kind, .share_negatives = 2});
    sb::Tape tape(ctx);
    const auto x = tape.variable({seeds.size(), 8}, rows);
    const auto loss = task.loss(x, {{.seeds = seeds, .step_seeds = seeds}, {}});
    tape.backward(loss);
    CHECK(std::abs(loss.item() - defined()) < 1e-5);
    const std::vector<float> gradient = x.gradient();
    for (const std::size_t i : {0U, 9U, 18U, 61U, 127U}) {
      const float value = std::exchange(rows[i], rows[i] + 0.01F);
      const double above = defined();
      rows[i] = value - 0.01F;
      CHECK(std::abs(gradient[i] - ((above - defined()) / 0.02)) < 1e-4);
      rows[i] = value;
    }
  }
}

TEST_CASE("Negatives have the target's type, and each link trains in every epoch", "[links]") {
  for (const sb::Noise noise : {sb::Noise::uniform, sb::Noise::degree}) {
    const sb::LinkTask task(Shop::dataset(), {.split = shop_split(), .noise = noise});
    REQUIRE(task.links_per_item() == 32);
    const ShopPairs known = shop_pairs(task.dataset().graph(), Shop::buys);
    ShopPairs trained;
    std::vector<sb::NodeId> seeds(task.seeds_per_item(sb::Split::train));
    for (std::size_t item = 0; item < task.items(sb::Split::train); ++item) {
      task.seeds(sb::Split::train, item, sb::RandomKey().derive(item), seeds);
      for (std::size_t i = 0; i < seeds.size(); i += 3) {
        trained.emplace(seeds[i], seeds[i + 1]);
        CHECK((seeds[i + 2] >= Shop::users && !known.contains({seeds[i], seeds[i + 2]})));
      }
    }
    CHECK(trained == known);
  }
}

TEST_CASE("Rankings and the best targets equal those of a sort of all scores", "[links]") {
  const sb::Dataset dataset = Shop::dataset();
  const sb::LinkTask task(dataset, {.split = shop_split(), .k = 5});
  ShopContext ctx({.threads = 2});
  const sb::GraphSage model(ctx, shop_model);
  sb::FitOptions options{.fanouts = {2, 2}, .epochs = 3};
  options.on_checkpoint = [](const sb::TrainingState& state) { CHECK(!state.test); };
  const sb::FitResult result = sb::fit(model, task, options);
  CHECK(result.metric == sb::Metric::recall);
  const sb::Evaluation test = result.test.value_or(sb::Evaluation());
  const std::vector<sb::NodeId> all = test::first_nodes(Shop::nodes);
  const ShopScore dots = shop_dots(sb::infer(model, task.dataset(), all).values);

  const ShopPairs trained = shop_pairs(task.dataset().graph(), Shop::buys);
  ShopPairs known = trained;
  known.merge(shop_pairs(task.split().val()));
  const ShopPairs truth = shop_pairs(task.split().test());
  const auto popularity = [&](sb::NodeId, sb::NodeId item) {
    return static_cast<double>(std::ranges::count(trained, item, &ShopPairs::value_type::second));
  };
  CHECK(test::relative_error(shop_figures(test.ranking), shop_figures(dots, truth, known, 5)) <
        1e-9);
  CHECK(test::relative_error(shop_figures(test.popularity),
                             shop_figures(popularity, truth, known, 5)) < 1e-9);
  CHECK(shop_figures(test.ranking)[0] > shop_figures(test.popularity)[0]);
  const sb::LinkTask few(dataset, {.split = shop_split(), .ranked_sources = 4});
  CHECK(sb::evaluate(model, few, sb::Split::test).ranking.value_or(sb::Ranking()).sources == 4);

  // Against given negatives.
  const std::vector<sb::Link>& links = task.split().test().positives;
  std::vector<sb::NodeId> candidates;
  double mrr = 0;
  for (const sb::Link link : links) {
    candidates.insert(candidates.end(), {link.to, 40});
    const double lead = dots(link.from, 40) - dots(link.from, link.to);
    mrr +=
        1 / (1.5 + (lead > 0 ? 1 : 0) + (lead == 0 ? 0.5 : 0)) / static_cast<double>(links.size());
  }
  const sb::LinkTask given(dataset, task.split().with_candidates({}, candidates), {.k = 5});
  const std::vector<double> among =
      shop_figures(sb::evaluate(model, given, sb::Split::test).ranking);
  CHECK((std::abs(among[0] - mrr) < 1e-9 && among[2] == shop_figures(test.ranking)[2]));

  const test::TempDir folder;
  sb::save_model(folder / "model", model);
  sb::Predictor predictor(sb::SavedModel::open(folder / "model"), task.dataset());
  const auto nodes_of = [](std::span<const sb::ScoredTarget> targets) {
    std::vector<sb::NodeId> nodes;
    for (const sb::ScoredTarget target : targets) nodes.push_back(target.node);
    return nodes;
  };
  std::vector<sb::NodeId> visited;
  std::size_t k = 7;
  const auto check = [&](sb::NodeId user, std::span<const sb::ScoredTarget> best) {
    visited.push_back(user);
    std::vector<sb::NodeId> expected = shop_order(dots, user, trained);
    expected.resize(std::min(k, expected.size()));
    REQUIRE(nodes_of(best) == expected);
    CHECK(std::abs(best[0].score - dots(user, expected[0])) < 1e-4);
    CHECK(nodes_of(predictor.top_k(user, k, "buys")) == expected);
  };
  sb::top_k(model, task.dataset(), {}, check, {.k = k, .relation = "buys"});
  CHECK(std::exchange(visited, {}) == test::first_nodes(Shop::users));
  const std::vector<sb::NodeId> some = {9, 2, 9};
  k = 1000;
  sb::top_k(model, task.dataset(), some, check, {.k = k, .relation = "user:buys:item"});
  CHECK(visited == some);
  CHECK_FAILS(sb::top_k(model, dataset, some, check), "one relation at a time", "user:views:item");
  CHECK_FAILS(predictor.top_k(Shop::users, 3, "buys"), "not a source");
  // The old one's embeddings are given back to a budget that still exists.
  predictor = sb::Predictor(sb::SavedModel::open(folder / "model"), task.dataset());
  CHECK(nodes_of(predictor.top_k(2, k, "buys")) == shop_order(dots, 2, trained));
}

TEST_CASE("A scan of many tiles and blocks leaves out known links, and breaks ties by node",
          "[links]") {
  constexpr sb::NodeId nodes = 600;
  test::Random random(5);
  const std::vector<sb::NodeId> from = random.ids(900, nodes);
  const std::vector<sb::NodeId> to = random.ids(900, nodes);
  // The few different rows make ties.
  const std::vector<float> kinds = random.reals(std::size_t{40} * 8);
  std::vector<float> rows;
  for (const std::size_t kind : random.ids(nodes, 40))
    rows.insert(rows.end(), &kinds[8 * kind], &kinds[8 * kind] + 8);
  const auto dataset = sb::Dataset::from(sb::Graph::from_edges(from, to), sb::NoFeatures(nodes));
  const ShopScore dots = shop_dots(rows);
  const std::vector<sb::NodeId> sources = random.ids(70, nodes);
  sb::Budget budget(sb::KiB(150));
  const sb::TopKOptions options{.k = 30};
  std::size_t visits = 0;
  sb::detail::TopKPass(budget, {}, {}, dataset, sources, options)
      .run(
          1,
          [&](std::span<const sb::NodeId> some, sb::detail::TopKPass::Sink sink) {
            for (std::size_t i = 0; i < some.size(); ++i)
              sink(i, {1, 8}, std::span(rows).subspan(std::size_t{8} * some[i], 8));
          },
          [&](sb::NodeId source, std::span<const sb::ScoredTarget> best) {
            std::vector<std::pair<double, sb::NodeId>> all;
            for (sb::NodeId node = 0; node < nodes; ++node) {
              if (node != source && !sb::detail::are_linked(dataset.graph(), source, node))
                all.emplace_back(-dots(source, node), node);
            }
            std::partial_sort(all.begin(), all.begin() + 30, all.end());
            CHECK(std::ranges::equal(best, std::span(all).first(30), {}, &sb::ScoredTarget::node,
                                     &std::pair<double, sb::NodeId>::second));
            CHECK(source == sources[visits++]);
          });
  CHECK(visits == sources.size());
}

TEST_CASE("Ranking figures equal PyG's and OGB's", "[links]") {
  std::vector<std::vector<sb::NodeId>> truths = {{3, 20, 39}, {5}, {}};
  for (sb::NodeId target = 0; target < 40; target += 2) truths[2].push_back(target);
  sb::detail::RankingSums sums;
  for (std::size_t source = 0; source < truths.size(); ++source) {
    std::vector<float> scores(40);
    for (std::size_t target = 0; target < 40; ++target)
      scores[target] = static_cast<float>((((source + 2) * target) + (7 * source)) % 41);
    std::vector<float> own;
    for (const sb::NodeId target : truths[source]) own.push_back(scores[target]);
    sb::detail::SourceRanking ranking(10, truths[source], own, {});
    ranking.add(0, std::span(scores).first(16));
    ranking.add(16, std::span(scores).subspan(16));
    ranking.finish(sums);
  }
  // From PyG 2.7's LinkPredRecall(10) and LinkPredNDCG(10), and from OGB's formula for a rank.
  const sb::Ranking found = sums.mean(10);
  CHECK(test::relative_error(std::vector{found.recall, found.ndcg, found.mrr, found.hits[2]},
                             std::vector{0.2888889, 0.3574313, 0.1803947, 0.4166667}) < 1e-6);
}
