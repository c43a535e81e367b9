#include <map>
#include <sagebrush/graph/link_split.hpp>
#include <sagebrush/sample/pair_sampler.hpp>

#include "support/links.hpp"
#include "support/samplers.hpp"

namespace {

sb::SampleRequest pair_request(std::uint64_t epoch, std::size_t index) {
  const sb::RandomKey key(epoch);
  return {.key = key.derive(index), .epoch_key = key, .index = index, .edge_ids = true};
}

std::vector<sb::NodeId> pair_seeds(const sb::PairSampler& sampler, std::uint64_t epoch) {
  std::vector<sb::NodeId> all;
  std::vector<sb::NodeId> batch;
  for (std::size_t index = 0; index < sampler.batches(); ++index) {
    sampler.choose(pair_request(epoch, index), batch);
    all.insert(all.end(), batch.begin(), batch.end());
  }
  return all;
}

/// Whether each count is within five deviations of what `odds`, of any scale, lead one to expect.
bool pair_counts_follow(const std::vector<double>& counts, const std::vector<double>& odds) {
  const double scale = std::accumulate(counts.begin(), counts.end(), 0.0) /
                       std::accumulate(odds.begin(), odds.end(), 0.0);
  for (std::size_t i = 0; i < odds.size(); ++i) {
    if (std::abs(counts[i] - (scale * odds[i])) > 5 * std::sqrt(scale * odds[i])) return false;
  }
  return scale > 0;
}

/// For each block and destination: the source, id and weight of each edge.
using PairMessages = std::map<std::pair<std::size_t, sb::NodeId>,
                              std::vector<std::tuple<sb::NodeId, sb::EdgeId, float>>>;

PairMessages pair_messages(const sb::Sample& sample, const test::PairSet& without = {}) {
  PairMessages all;
  for (std::size_t layer = 0; layer < sample.blocks().size(); ++layer) {
    const sb::Block& block = sample.blocks()[layer];
    const sb::Adjacency& edges = block.uncorrected_edges();
    for (std::size_t v = 0; v < block.num_destinations(); ++v) {
      auto& list = all[{layer, block.nodes()[v]}];
      list.clear();
      for (sb::EdgeId e = edges.offsets[v]; e < edges.offsets[v + 1]; ++e) {
        const sb::NodeId source = block.nodes()[edges.sources[e]];
        if (!without.contains(test::unordered(source, block.nodes()[v])))
          list.emplace_back(source, block.edge_ids()[e], edges.weights[e]);
      }
    }
  }
  return all;
}

}  // namespace

TEST_CASE("A stateless permutation is one, and puts any two numbers first equally often",
          "[links]") {
  for (const std::uint64_t count : {1U, 2U, 63U, 64U, 65U, 1000U}) {
    std::set<std::uint64_t> seen;
    for (std::uint64_t i = 0; i < count; ++i)
      seen.insert(sb::detail::permuted(sb::RandomKey(count), i, count));
    CHECK((seen.size() == count && *seen.rbegin() == count - 1));
  }
  std::map<std::pair<std::uint64_t, std::uint64_t>, double> firsts;
  for (std::uint64_t seed = 0; seed < 3000; ++seed) {
    const sb::RandomKey key(seed);
    ++firsts[{sb::detail::permuted(key, 0, 7), sb::detail::permuted(key, 1, 7)}];
  }
  CHECK(firsts.size() == 42);
  CHECK(test::looks_uniform(test::values_of(firsts)));
}

TEST_CASE("An epoch has each link once, with negatives that are no links", "[links]") {
  const sb::Graph graph = test::untidy_graph(GENERATE(0U, 50U, 100U));
  const test::PairSet links = test::links_of(graph);
  const sb::PairSampler sampler(graph, {.batch_size = 16, .negatives = 3});
  const std::vector<sb::NodeId> seeds = pair_seeds(sampler, 0);
  REQUIRE(seeds.size() == 5 * links.size());
  test::PairSet positives;
  std::size_t ascending = 0;
  std::size_t false_negatives = 0;
  for (std::size_t i = 0; i < seeds.size(); i += 5) {
    positives.insert(test::unordered(seeds[i], seeds[i + 1]));
    ascending += seeds[i] < seeds[i + 1] ? 1U : 0U;
    for (const sb::NodeId node : std::span(seeds).subspan(i + 2, 3))
      false_negatives +=
          node == seeds[i] || links.contains(test::unordered(seeds[i], node)) ? 1U : 0U;
  }
  CHECK(positives == links);
  CHECK(false_negatives == 0);
  CHECK(test::looks_uniform(
      {static_cast<double>(ascending), static_cast<double>(links.size() - ascending)}));
  CHECK(pair_seeds(sb::PairSampler(graph, {.batch_size = 7, .negatives = 3}), 0) == seeds);
  CHECK(pair_seeds(sampler, 1) != seeds);
}

TEST_CASE("Negatives are uniform, or follow the degree to the power 0.75", "[links]") {
  // Nodes 0 and 1 are linked. Node 2 is the hub of 3 to 18, and node 19 is isolated.
  std::vector<sb::NodeId> from = {0, 1, 3, 3};
  std::vector<sb::NodeId> to = {1, 0, 3, 2};
  for (sb::NodeId leaf = 3; leaf < 19; ++leaf) {
    from.push_back(2);
    to.push_back(leaf);
  }
  const sb::Noise noise = GENERATE(sb::Noise::uniform, sb::Noise::degree);
  const sb::PairSampler sampler(sb::Graph::from_edges(from, to, {.num_nodes = 20}),
                                {.batch_size = 1, .negatives = 1000, .noise = noise});
  std::vector<double> counts(20);
  const std::vector<sb::NodeId> seeds = pair_seeds(sampler, 0);
  for (std::size_t i = 0; i < seeds.size(); ++i)
    counts[seeds[i]] += seeds[i - (i % sampler.group())] < 2 && i % sampler.group() >= 2 ? 1 : 0;
  std::vector<double> odds(20, 1);
  odds[0] = odds[1] = 0;
  if (noise == sb::Noise::degree) {
    odds[2] = 8;
    odds[19] = 0;
  }
  CHECK(pair_counts_follow(counts, odds));
}

TEST_CASE("A walk's end is as likely as the transition matrix says", "[links]") {
  // Node 4 has no in-edges, and node 5 only a self-loop.
  const std::vector<sb::NodeId> from = {1, 0, 2, 2, 1, 3, 4, 2, 5};
  const std::vector<sb::NodeId> to = {0, 1, 1, 1, 2, 2, 3, 3, 5};
  const sb::Graph graph = sb::Graph::from_edges(from, to);
  const sb::PairSampler sampler(graph, {.walks = sb::Walks{.length = 3, .per_node = 1000}});
  const std::vector<sb::NodeId> seeds = pair_seeds(sampler, 0);
  REQUIRE(seeds.size() == 12'000);
  for (sb::NodeId start = 0; start < 4; ++start) {
    std::vector<double> counts(6);
    for (std::size_t i = 0; i < seeds.size(); i += 3)
      counts[seeds[i + 1]] += seeds[i] == start ? 1 : 0;
    std::vector<double> odds(6);
    std::vector<double> here(6);
    here[start] = 1;
    for (int step = 0; step < 3; ++step) {
      std::vector<double> next = {0, 0, 0, 0, here[4], 0};
      for (std::size_t e = 0; e < from.size(); ++e)
        next[from[e]] += here[to[e]] / static_cast<double>(graph.degree(to[e]));
      here = next;
      std::transform(odds.begin(), odds.end(), here.begin(), odds.begin(), std::plus());
    }
    odds[start] = 0;
    CHECK(std::accumulate(counts.begin(), counts.end(), 0.0) == 1000);
    CHECK(pair_counts_follow(counts, odds));
  }
}

TEST_CASE("A held-out link is in no pair and no message, and no negative depends on it",
          "[links]") {
  // Two whole graphs, which add different links to the same training graph.
  const sb::Graph base = test::untidy_graph(100);
  const auto split_with = [&](sb::NodeId hub) {
    std::vector<sb::NodeId> from;
    std::vector<sb::NodeId> to;
    for (const auto& [a, b] : test::edges_of(base)) {
      from.push_back(a);
      to.push_back(b);
    }
    std::vector<sb::Link> held;
    for (sb::NodeId node = 0; node < 30; ++node) {
      held.push_back({hub, node});
      from.insert(from.end(), {hub, node});
      to.insert(to.end(), {node, hub});
    }
    return sb::LinkSplit::holding_out(sb::Graph::from_edges(from, to, {.num_nodes = 40}), {}, held);
  };
  const sb::PairSamplerOptions options{
      .batch_size = 32,
      .negatives = 2,
      .noise = GENERATE(sb::Noise::uniform, sb::Noise::degree),
      .walks = GENERATE(std::optional<sb::Walks>(), std::optional(sb::Walks{.per_node = 2})),
      .fanouts = {-1, -1}};
  const sb::PairSampler sampler(split_with(38).train(), options);
  const std::vector<sb::NodeId> seeds = pair_seeds(sampler, 0);
  CHECK(seeds == pair_seeds(sb::PairSampler(split_with(39).train(), options), 0));

  // Node 38 has only held-out links. So it is in no positive, and no message comes from or to it.
  for (std::size_t i = 0; i < seeds.size(); i += 4) CHECK((seeds[i] != 38 && seeds[i + 1] != 38));
  sb::Sample sample;
  sampler.sample({.seeds = std::vector<sb::NodeId>{38, 0, 1, 2}}, sample);
  for (const sb::Block& block : sample.blocks()) {
    CHECK(block.neighbors(0).empty());
    CHECK(std::count(block.edges().sources.begin(), block.edges().sources.end(), 0) == 0);
  }
}

TEST_CASE("A batch's positives are the only edges missing from its messages", "[links]") {
  const sb::Graph graph = test::untidy_graph(50);
  for (const test::NamedSampler& inner : test::every_sampler(graph)) {
    INFO(inner.name);
    sb::PairSamplerOptions options{.batch_size = 12,
                                   .sampler = [&](const sb::Graph&) { return inner.sampler; }};
    if (inner.sampler.forms_batches()) {
      CHECK_FAILS(sb::PairSampler(graph, options), "forms batches of its own");
      continue;
    }
    const sb::PairSampler hiding(graph, options);
    options.hide_positives = false;
    std::vector<sb::NodeId> seeds;
    sb::SampleRequest request = pair_request(0, 1);
    hiding.choose(request, seeds);
    test::PairSet positives;
    for (std::size_t i = 0; i < seeds.size(); i += 3)
      positives.insert(test::unordered(seeds[i], seeds[i + 1]));

    request.seeds = request.batch = seeds;
    sb::Sample sample;
    sb::PairSampler(graph, options).sample(request, sample);
    const PairMessages expected = pair_messages(sample, positives);
    CHECK(expected != pair_messages(sample));
    // A part also hides the positives of the other parts.
    for (const std::size_t first : {0U, 27U}) {
      request.seeds = std::span(seeds).subspan(first);
      hiding.sample(request, sample);
      CHECK(test::vector_of(sample.seeds()) == test::vector_of(request.seeds));
      const PairMessages kept = pair_messages(sample);
      CHECK(std::includes(expected.begin(), expected.end(), kept.begin(), kept.end()));
    }
  }
}

TEST_CASE("With a positive hidden, a corrected mean estimates that of the other edges", "[links]") {
  const std::vector<sb::NodeId> from = {1, 1, 2, 3, 4, 5};
  const sb::Graph graph =
      sb::Graph::from_edges(from, std::vector<sb::NodeId>(6, 0)).with_weights({9, 9, 1, 0, 4, 3});
  const sb::PairSampler sampler(
      graph, {.sampler = [](const sb::Graph& own) {
        return sb::NeighborSampler(
            own, {.fanouts = {3}, .importance = sb::Importance::by_source({0, 2, 1, 2, 3, 2})});
      }});
  const std::vector<sb::NodeId> seeds = {0, 1, 2};
  constexpr std::uint64_t trials = 2000;
  double mean = 0;
  sb::Sample sample;
  for (std::uint64_t trial = 0; trial < trials; ++trial) {
    sampler.sample({.seeds = seeds, .key = sb::RandomKey(trial)}, sample);
    const sb::Adjacency edges = sample.blocks().front().edges();
    for (const float weight : edges.weights)
      mean += weight / static_cast<double>(edges.weights.size() * trials);
  }
  CHECK(std::abs(mean - 2) < 0.08);
}

TEST_CASE("A pair sampler refuses bad options, and ends on a complete graph", "[links]") {
  const std::vector<sb::NodeId> ends = {0, 1};
  const sb::Graph pair = sb::Graph::from_edges(ends, std::vector<sb::NodeId>{1, 0});
  CHECK(pair_seeds(sb::PairSampler(pair), 0).size() == 3);
  CHECK_FAILS(sb::PairSampler(pair, {.batch_size = 0}), "batch size of 0");
  CHECK_FAILS(sb::PairSampler(pair, {.negatives = 0}), "0 negatives");
  CHECK_FAILS(sb::PairSampler(pair, {.walks = sb::Walks{.length = 0}}), "of 0 steps");
  CHECK_FAILS(sb::PairSampler(sb::Graph::from_edges(ends, ends)), "no edge joins");
}
