#include <numeric>
#include <sagebrush/graph/partitioners.hpp>
#include <thread>

#include "support/files.hpp"
#include "support/inputs.hpp"
#include "support/paths.hpp"

namespace {

using Method = sb::Partitioner;

struct CutEdges {
  void add(std::size_t source, std::size_t destination) {
    from.push_back(static_cast<sb::NodeId>(source));
    to.push_back(static_cast<sb::NodeId>(destination));
  }
  sb::Graph graph(std::size_t nodes) const {
    return sb::Graph::from_edges(from, to, {.num_nodes = nodes});
  }

  std::vector<sb::NodeId> from;
  std::vector<sb::NodeId> to;
};

std::vector<sb::NodeId> scrambled(std::size_t nodes) {
  std::vector<sb::NodeId> ids(nodes);
  std::iota(ids.begin(), ids.end(), 0U);
  sb::detail::shuffle(std::span(ids), sb::RandomKey(1));
  return ids;
}

/// Each community is a run of places in scrambled(), and one edge in eight goes anywhere. The edges
/// point one way, with some self-loops and duplicates.
CutEdges planted_edges(std::size_t nodes, std::size_t communities, std::size_t degree) {
  const std::size_t size = nodes / communities;
  const std::vector<sb::NodeId> ids = scrambled(nodes);
  test::Random random(3);
  CutEdges edges;
  for (std::size_t e = 0; e < nodes * degree; ++e) {
    const std::size_t v = e / degree;
    const std::size_t inside = (v / size * size) + random.below(size);
    edges.add(ids[v], ids[random.below(8) == 0 ? random.below(nodes) : inside]);
  }
  return edges;
}

std::vector<std::uint32_t> parts_of(const sb::Graph& graph, const sb::PartitionOptions& options) {
  return test::vector_of(sb::partition(graph, options).assignment());
}

/// The published rules, by a search over all parts and all edges for each node that is new.
std::vector<std::uint32_t> place_by_definition(const CutEdges& edges, std::size_t nodes,
                                               std::vector<std::uint32_t> part_of,
                                               std::uint32_t parts, Method method) {
  const auto n = static_cast<double>(nodes);
  const double cap = std::floor(1.1 * n / parts);
  const double alpha = static_cast<double>(edges.from.size()) * std::sqrt(parts) / std::pow(n, 1.5);
  for (std::size_t v = part_of.size(); v < nodes; ++v) {
    std::vector<double> neighbors(parts);
    for (std::size_t e = 0; e < edges.from.size(); ++e) {
      const auto [low, high] = std::minmax(edges.from[e], edges.to[e]);
      if (high == v && low < v) ++neighbors[part_of[low]];
    }
    std::tuple best(-1e300, 0.0, 0);
    for (int part = 0; std::cmp_less(part, parts); ++part) {
      const auto size = static_cast<double>(std::count(part_of.begin(), part_of.end(), part));
      const double near = neighbors[static_cast<std::size_t>(part)];
      const double score = method == Method::ldg ? near * (1 - (size / cap))
                                                 : near - (alpha * 1.5 * std::sqrt(size));
      if (size < cap) best = std::max(best, std::tuple(std::round(score * 1e9), -size, -part));
    }
    part_of.push_back(static_cast<std::uint32_t>(-std::get<2>(best)));
  }
  return part_of;
}

}  // namespace

TEST_CASE("Every partitioner gives even parts of any graph or a clear error") {
  const Method method = GENERATE(Method::fennel, Method::ldg, Method::hash, Method::metis);
  constexpr std::size_t nodes = 60;
  if (!is_available(method)) {
    CHECK_FAILS(sb::partition(CutEdges().graph(nodes), {2, method}), "without METIS", "use fennel");
    return;
  }
  // No edges; self-loops; a directed star; a directed path, three times over; a clique; a mixture.
  std::vector<CutEdges> shapes(5);
  for (std::size_t v = 1; v < nodes; ++v) {
    shapes[1].add(v, v);
    shapes[2].add(0, v);
    for (int copy = 0; copy < 3; ++copy) shapes[3].add(v, v - 1);
    for (std::size_t u = 0; u < v && v < 20; ++u) shapes[4].add(u, v);
  }
  shapes.push_back(planted_edges(nodes, 2, 3));
  // Parts, and the least and the most nodes in each.
  const std::vector<std::array<std::size_t, 3>> cases = {
      {1, 60, 60}, {2, 27, 33}, {7, 8, 9}, {41, 1, 2}, {60, 1, 1}};
  for (std::size_t shape = 0; shape < shapes.size(); ++shape) {
    const sb::Graph graph = shapes[shape].graph(nodes);
    for (const auto& [parts, least, most] : cases) {
      for (const bool one_pass : {false, true}) {
        INFO(name_of(method) << ", shape " << shape << ", " << parts << " parts, " << one_pass);
        const auto result = sb::partition(graph, {parts, method, 0, 0, {}, 0.1, one_pass});
        const auto quality = quality_of(result, graph);
        CHECK(
            (result.num_parts() == parts && quality.smallest >= least && quality.largest <= most));
      }
    }
  }
  const sb::Graph graph = shapes.back().graph(nodes);
  CHECK(quality_of(sb::partition(graph, {.parts = 4, .method = method, .imbalance = 0}), graph)
            .imbalance == 0);
  CHECK_FAILS(sb::partition(graph, {0, method}), "0 parts", "at least 1");
  CHECK_FAILS(sb::partition(graph, {61, method}), "60 nodes", "61 parts");
  CHECK_FAILS(sb::partition(CutEdges().graph(0), {1, method}), "0 nodes");
  CHECK_FAILS(sb::partition(graph, {2, method, 0, 1000}), "need 2.0 MiB", "raise the budget");
  CHECK_FAILS(sb::partition(graph, {.parts = 2, .method = method, .imbalance = NAN}), "0 to 1");
}

TEST_CASE("Late nodes are placed as LDG and Fennel define and old ones stay") {
  const Method method = GENERATE(Method::fennel, Method::ldg);
  const std::uint32_t parts = GENERATE(3U, 13U);
  const CutEdges edges = planted_edges(156, 4, 4);
  const sb::Graph graph = edges.graph(156);
  const std::vector<std::uint32_t> old = test::Random(1).ids(30, parts);
  const auto grown = extend_partition(sb::Partition(old, parts), graph, {.method = method});
  CHECK(test::vector_of(grown.assignment()) == place_by_definition(edges, 156, old, parts, method));

  const sb::Partition start(old, parts);
  const auto hashed = extend_partition(start, graph, {.method = Method::hash});
  CHECK(test::vector_of(hashed.assignment().first(30)) == old);
  CHECK(quality_of(hashed, graph).imbalance == 0);
  CHECK_FAILS(extend_partition(start, CutEdges().graph(29)), "the graph has 29");
  CHECK_FAILS(extend_partition(start, graph, {.parts = 2}), "parts, not 2");
  CHECK_FAILS(extend_partition(start, graph, {.method = Method::metis}), "use fennel");
}

TEST_CASE("Partitioners find planted communities that one pass and a hash miss") {
  const Method method = GENERATE(Method::fennel, Method::ldg, Method::metis);
  SKIP_IF(!is_available(method), "METIS is not installed");
  constexpr std::size_t nodes = 720;
  const sb::Graph graph = planted_edges(nodes, 12, 6).graph(nodes);
  const auto cut = [&](const sb::Partition& parts) { return quality_of(parts, graph).cut; };
  const std::vector<sb::NodeId> ids = scrambled(nodes);
  std::vector<std::uint32_t> planted(nodes);
  for (std::uint32_t v = 0; v < nodes; ++v) planted[ids[v]] = v / 60;
  const double best = cut(sb::Partition(planted, 12));
  CHECK(cut(sb::partition(graph, {12, method})) < 1.05 * best);
  if (method == Method::metis) return;
  const double once = cut(sb::partition(graph, {.parts = 12, .method = method, .one_pass = true}));
  CHECK(once > 1.5 * best);
  CHECK(once < 0.7 * cut(sb::partition(graph, {12, Method::hash})));
}

TEST_CASE("A partition does not depend on the graph's storage or on the memory") {
  constexpr std::size_t nodes = 1500;
  const test::TempDir dir;
  const sb::Graph graph = planted_edges(nodes, 1, 4).graph(nodes);
  graph.save(dir / "plain");
  sb::build_graph_file(dir / "plain", dir / "compressed", {.compress = true});
  // Nothing goes to a scratch folder that memory can hold.
  const auto expected = parts_of(graph, {.parts = 40, .scratch = dir / "absent"});
  const sb::Graph stored = GENERATE(true, false) ? sb::Graph::open(dir / "plain", {.memory = 1})
                                                 : sb::Graph::open(dir / "compressed");
  const std::size_t least = sb::MiB(1) + (24 * nodes);
  CHECK(parts_of(stored, {40, Method::fennel, 0, least, dir.path()}) == expected);
  CHECK_FAILS(sb::partition(stored, {40, Method::fennel, 0, least - 1}), "raise the budget");
}

TEST_CASE("Edges between clusters go to the scratch folder when memory is short") {
  constexpr std::size_t nodes = 1500;
  CutEdges edges = planted_edges(nodes, 1, 4);
  for (std::size_t e = 0; e < nodes * 4; ++e) edges.add(edges.to[e], edges.from[e]);
  const test::TempDir dir;
  const std::size_t least = sb::MiB(1) + (24 * nodes);
  CHECK_FAILS(sb::partition(edges.graph(nodes), {40, Method::ldg, 0, least, dir / "absent"}),
              "absent", "scratch file");
}

TEST_CASE("The seed decides a partition on any thread", "[threads]") {
  const Method method = GENERATE(Method::fennel, Method::hash, Method::metis);
  SKIP_IF(!is_available(method), "METIS is not installed");
  const sb::Graph graph = planted_edges(300, 1, 3).graph(300);
  const auto expected = parts_of(graph, {5, method, 7});
  std::vector<std::uint32_t> beside;
  std::thread thread([&] { beside = parts_of(graph, {5, method, 7}); });
  const auto other = parts_of(graph, {5, method, 8});
  thread.join();
  CHECK(beside == expected);
  CHECK(other != expected);
}

TEST_CASE("METIS sees a simple undirected graph and is refused one that is too large") {
  SKIP_IF(!is_available(Method::metis), "METIS is not installed");
  const sb::Graph graph = planted_edges(3000, 2, 2).graph(3000);
  CHECK_FAILS(sb::partition(graph, {2, Method::metis, 0, sb::MiB(1.2)}), "may need", "use fennel");
#ifdef SAGEBRUSH_HAS_METIS
  CHECK_FAILS(sb::detail::partitioning::check_metis_fits(
                  10, std::size_t{1} << ((8 * sizeof(sb::detail::metis::idx_t)) - 1), SIZE_MAX),
              "-bit indices", "use fennel");
  CutEdges edges;
  for (const auto& [from, to] : {std::pair(0U, 1U), {0, 1}, {1, 0}, {1, 1}, {2, 0}})
    edges.add(from, to);
  const std::array directions{edges.graph(4), CutEdges{edges.to, edges.from}.graph(4)};
  sb::detail::partitioning::Level level(directions);
  std::vector<sb::NodeId> ids(4);
  std::vector<std::vector<sb::NodeId>> lists;
  for_each_simple_list(level, ids,
                       [&](sb::NodeId, auto list) { lists.push_back(test::vector_of(list)); });
  CHECK(lists == std::vector<std::vector<sb::NodeId>>{{1, 2}, {0}, {0}, {}});
#endif
}

TEST_CASE("The streaming cut of amazon-photo is near that of METIS", "[accuracy]") {
  SKIP_IF(*test::data_folder == '\0' || !is_available(Method::metis), "no data, or no METIS");
  const auto graph =
      sb::Graph::open(test::fs::path(test::data_folder) / "amazon-photo/edge_index.npy");
  const auto streamed = quality_of(sb::partition(graph, {.parts = 32}), graph);
  CHECK(streamed.cut < 1.1 * quality_of(sb::partition(graph, {32, Method::metis}), graph).cut);
  CHECK(streamed.imbalance <= 0.1);
}
