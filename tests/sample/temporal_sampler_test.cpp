#include <algorithm>
#include <map>
#include <numeric>
#include <sagebrush/sample/detail/seed_bound.hpp>
#include <set>

#include "support/check.hpp"
#include "support/timed.hpp"

namespace {

/// With edge times, node times or both by `seed`, and for odd ones three relations into one type.
sb::Graph random_timed_graph(std::uint64_t seed) {
  constexpr std::size_t nodes = 24;
  test::Random random(seed);
  const sb::Graph events =
      test::graph_of_events(test::random_events(random, nodes, 260, 0, 12), nodes);
  std::vector<sb::NodeId> from;
  std::vector<sb::NodeId> to;
  std::vector<sb::TypeId> relations;
  for (sb::NodeId node = 0; node < nodes; ++node) {
    for (const sb::NodeId source : events.neighbors(node)) {
      from.push_back(source);
      to.push_back(node);
      const std::size_t among_first = source < 10 ? random.below(2) : 2;
      relations.push_back(
          static_cast<sb::TypeId>(node < 10 ? among_first : 3 + (source / 10 != 0 ? 1U : 0U)));
    }
  }
  sb::Graph graph = sb::Graph::from_edges(from, to, {.num_nodes = nodes})
                        .with_weights(test::vector_of(events.weights()));
  if (seed % 3 != 0) graph = graph.with_edge_times(test::vector_of(events.edge_times()));
  std::vector<sb::Time> times(nodes, -HUGE_VAL);
  for (std::size_t node = 2; node < nodes; ++node)
    times[node] = static_cast<sb::Time>(random.below(12));
  if (seed % 3 != 1) graph = graph.with_node_times(times);
  if (seed % 2 == 0) return graph;
  return graph.with_types(
      {{{"a", 10}, {"b", 14}}, {{0, "p", 0}, {0, "q", 0}, {1, "r", 0}, {0, "s", 1}, {1, "t", 1}}},
      relations);
}

/// The edges into a node that are earlier than `time`, by relation, the oldest first.
std::map<sb::TypeId, std::vector<sb::EdgeId>> earlier_edges(const sb::Graph& graph, sb::NodeId node,
                                                            sb::Time time) {
  const auto when = [&](sb::EdgeId edge) {
    return std::max(
        graph.edge_times().empty() ? -HUGE_VAL : graph.edge_times()[edge],
        graph.node_times().empty() ? -HUGE_VAL : graph.node_times()[graph.source(edge)]);
  };
  std::vector<sb::EdgeId> all(graph.degree(node));
  std::iota(all.begin(), all.end(), graph.in_edges(node).first);
  std::ranges::stable_sort(all, {}, when);
  std::map<sb::TypeId, std::vector<sb::EdgeId>> found;
  for (const sb::EdgeId edge : all) {
    const sb::TypeId relation =
        graph.types() != nullptr ? graph.relation_of(edge, graph.source(edge), node) : 0;
    if (when(edge) < time) found[relation].push_back(edge);
  }
  return found;
}

/// Lists the edges that a row's output depends on, depth first, and holds each node's to brute
/// force.
struct TimedTreeWalk {
  const sb::Graph& graph;
  const sb::TemporalSamplerOptions& options;
  const sb::Sample& sample;
  sb::Time time;
  std::vector<sb::EdgeId> edges{};
  bool is_right = true;

  const std::vector<int>& fanouts_of(sb::TypeId relation) const {
    const sb::GraphTypes* const types = graph.types();
    if (types == nullptr) return options.fanouts;
    const auto own = options.relation_fanouts.find(types->name_of(types->relations()[relation]));
    return own != options.relation_fanouts.end() ? own->second : options.fanouts;
  }

  // NOLINTNEXTLINE(misc-no-recursion): as deep as the layers
  void walk(sb::NodeId row, std::size_t hop) {
    if (hop == options.fanouts.size()) return;
    const sb::Block& block = sample.blocks()[options.fanouts.size() - 1 - hop];
    const sb::Adjacency own = block.edges();
    std::set<sb::EdgeId> kept;
    for (sb::EdgeId e = own.offsets[row]; e < own.offsets[row + 1]; ++e) {
      const sb::EdgeId id = block.edge_ids()[e];
      is_right = is_right && kept.insert(id).second && own.weights[e] == graph.weights()[id] &&
                 sample.nodes()[own.sources[e]] == graph.source(id);
      edges.push_back(id);
      walk(own.sources[e], hop + 1);
    }
    walk(row, hop + 1);
    for (const auto& entry : earlier_edges(graph, sample.nodes()[row], time)) {
      std::span<const sb::EdgeId> allowed = entry.second;
      const std::size_t count =
          std::min(allowed.size(), static_cast<std::size_t>(fanouts_of(entry.first)[hop]));
      if (options.strategy == sb::Temporal::last) allowed = allowed.last(count);
      std::size_t found = 0;
      for (const sb::EdgeId edge : allowed) found += kept.erase(edge);
      is_right = is_right && found == count;
    }
    is_right = is_right && kept.empty();
  }
};

}  // namespace

TEST_CASE("A temporal sample has only earlier edges, whatever shares its batch", "[time]") {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    INFO(seed);
    const sb::Graph graph = random_timed_graph(seed);
    sb::TemporalSamplerOptions options{{seed % 5 == 0 ? sb::all_neighbors : 3, 2},
                                       seed < 6 ? sb::Temporal::last : sb::Temporal::uniform};
    if (seed % 4 == 1 || seed == 11)
      options.relation_fanouts = {
          {"a:q:a", {1, 4}}, {"b:r:a", {0, 1}}, {"b:t:b", {5, sb::all_neighbors}}};
    const sb::TemporalSampler sampler(graph, options);
    const sb::detail::Expansion expansion = sampler.expansion(1);
    test::Random random(seed);
    const std::vector<sb::NodeId> seeds = random.ids(20, graph.num_nodes());
    const sb::detail::SeedBound bound = sb::detail::SeedSearch(expansion, 1000).bound(seeds);
    std::vector<sb::Time> times;
    times.reserve(seeds.size());
    for (std::size_t i = 0; i < seeds.size(); ++i)
      times.push_back(i % 4 != 0 ? times.back() : static_cast<sb::Time>(random.below(14)));
    sb::SampleRequest request{
        .seeds = seeds, .key = sb::RandomKey(seed), .edge_ids = true, .times = times};
    sb::Sample whole;
    sb::Sample alone;
    sampler.sample(request, whole);
    for (sb::NodeId i = 0; i < seeds.size(); ++i) {
      request.seeds = {&seeds[i], 1};
      request.times = {&times[i], 1};
      sampler.sample(request, alone);
      TimedTreeWalk among{graph, options, whole, times[i]};
      TimedTreeWalk apart{graph, options, alone, times[i]};
      among.walk(i, 0);
      apart.walk(0, 0);
      CHECK(among.is_right);
      CHECK(among.edges == apart.edges);
      CHECK(std::set(alone.nodes().begin(), alone.nodes().end()).size() == alone.nodes().size());
      CHECK(alone.nodes().size() <= bound.rows.back());
      CHECK(sb::detail::count_edges(alone) <= bound.total_edges());
    }
  }
}

TEST_CASE("A temporal sampler refuses fanouts for a relation that the graph lacks", "[time]") {
  const sb::TemporalSamplerOptions options{.relation_fanouts = {{"a:x:a", {1, 1}}}};
  CHECK_FAILS(sb::TemporalSampler(random_timed_graph(0), options), "has no types");
  CHECK_FAILS(sb::TemporalSampler(random_timed_graph(1), options), "no relation a:x:a");
}

TEST_CASE("Uniform temporal sampling gives each set of earlier edges equal odds", "[time]") {
  std::vector<test::Event> events;
  for (sb::NodeId from = 1; from <= 10; ++from) events.push_back({from, 0, 11.0 - from, 1});
  const sb::TemporalSampler sampler(test::graph_of_events(events, 11),
                                    {{2}, sb::Temporal::uniform});
  const sb::NodeId seed = 0;
  const sb::Time time = 7;
  std::map<std::pair<sb::NodeId, sb::NodeId>, double> pairs;
  sb::Sample sample;
  for (std::uint64_t key = 0; key < 1500; ++key) {
    sampler.sample({.seeds = {&seed, 1}, .key = sb::RandomKey(key), .times = {&time, 1}}, sample);
    ++pairs[std::minmax(sample.nodes()[1], sample.nodes()[2])];
  }
  std::vector<double> counts;
  counts.reserve(pairs.size());
  for (const auto& entry : pairs) counts.push_back(entry.second);
  CHECK(counts.size() == 15);
  CHECK(pairs.begin()->first.first == 5);
  CHECK(test::looks_uniform(counts));
}

TEST_CASE("A loader keeps each seed's time through shuffling and parts", "[time]") {
  // Each node gets an edge from node t at each time t, so a seed's last neighbour tells its time.
  std::vector<test::Event> events;
  std::vector<sb::NodeId> seeds;
  std::vector<sb::Time> times;
  for (sb::NodeId node = 0; node < 20; ++node) {
    for (sb::NodeId from = 0; from < 20; ++from) events.push_back({from, node, 1.0 * from, 1});
    seeds.push_back(node);
    times.push_back(20.0 - node);
  }
  const sb::Graph graph = test::graph_of_events(events, 20);
  sb::Context<sb::Cpu> ctx({.memory = sb::MiB(16), .threads = 1});
  const sb::MemoryStore rows(std::vector<float>(20), {1});
  const sb::TemporalSampler sampler(graph, {{1}});
  const std::span<const sb::Label> labels;
  sb::Loader loader(ctx, sampler, rows, labels, seeds,
                    {.batch_size = 8, .part_size = 3, .times = times});
  std::vector<sb::NodeId> met;
  for (const sb::Batch& batch : loader.epoch(1)) {
    for (std::size_t i = 0; i < batch.seeds.size(); ++i) {
      CHECK(batch.nodes[batch.blocks[0].neighbors(i).front()] == 19 - batch.seeds[i]);
      met.push_back(batch.seeds[i]);
    }
  }
  CHECK(met != seeds);
  CHECK(std::ranges::is_permutation(met, seeds));

  CHECK_FAILS(sb::Loader(ctx, sb::NeighborSampler(graph), rows, labels, seeds, {.times = times}),
              "ignore the seeds' times");
  times.pop_back();
  CHECK_FAILS(sb::Loader(ctx, sampler, rows, labels, seeds, {.times = times}),
              "19 times for 20 seeds");
  CHECK_FAILS(sb::TemporalSampler(sb::Graph::from_edges(seeds, seeds)), "has no times");
}

TEST_CASE("A node is scored at its own time, if its type has times", "[time]") {
  const std::vector<sb::NodeId> ends = {0, 3};
  const sb::Graph graph =
      sb::Graph::from_edges(ends, ends)
          .with_node_times({5, -HUGE_VAL, -HUGE_VAL, -HUGE_VAL})
          .with_types({{{"paper", 2}, {"author", 2}}, {{0, "p", 0}, {1, "q", 1}}});
  CHECK(graph.time_of(0) == 5);
  CHECK(graph.time_of(1) < -1e300);
  CHECK(graph.time_of(2) == sb::after_everything);
}
