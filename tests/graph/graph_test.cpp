#include <sagebrush/graph/subgraph.hpp>
#include <sagebrush/store/feature_store.hpp>
#include <set>

#include "support/graph_file.hpp"
#include "support/inputs.hpp"

namespace {

using Ids = std::vector<sb::NodeId>;
using EdgeSet = std::multiset<std::pair<sb::NodeId, sb::NodeId>>;

EdgeSet edges_of(const sb::Graph& graph) {
  EdgeSet edges;
  for (sb::NodeId v = 0; v < graph.num_nodes(); ++v) {
    for (const sb::NodeId u : graph.neighbors(v)) edges.emplace(u, v);
  }
  return edges;
}

}  // namespace

TEST_CASE("A graph keeps every edge through building and saving and mapping") {
  const test::TempDir dir;
  test::Random random(GENERATE(1U, 2U, 3U));
  const std::size_t count = GENERATE(0U, 200U, 40'000U);  // The last takes two chunks.
  const Ids from = random.ids(count, 50);
  const Ids to = random.ids(count, 50);
  EdgeSet expected;
  Ids both = from;
  Ids pairs;
  for (std::size_t i = 0; i < count; ++i) {
    expected.emplace(from[i], to[i]);
    both.push_back(to[i]);
    pairs.insert(pairs.end(), {from[i], to[i]});
  }

  const auto graph = sb::Graph::from_edges(from, to, {.num_nodes = 53});
  graph.save(dir / "saved");
  sb::save_npy(dir / "c.npy", both, {2, count});
  test::write_file(dir / "f.npy", test::npy("<u4", sb::detail::text("(2, ", count, ")"),
                                            test::bytes_of(pairs), true));
  for (const char* name : {"saved", "c.npy", "f.npy"}) {
    const auto opened = sb::Graph::open(dir / name, {.num_nodes = 53});
    CHECK(opened.num_nodes() == 53);
    CHECK((edges_of(opened) == expected));
    CHECK(std::is_sorted(opened.neighbors(7).begin(), opened.neighbors(7).end()));
  }
}

TEST_CASE("Nodes after the last edge are isolated unless a count rules them out") {
  const test::TempDir dir;
  const Ids from = {0};
  const Ids to = {1};
  sb::Graph::from_edges(from, to).save(dir / "open-ended");
  const auto inferred = sb::Graph::open(dir / "open-ended");
  CHECK(inferred.num_nodes() == 2);
  CHECK(inferred.degree(9) == 0);
  CHECK_FAILS(inferred.degree(~0U), "no node -1");
  CHECK_FAILS(sb::Graph::open(dir / "open-ended", {.num_nodes = 10}), "2 nodes, but 10");
  CHECK_FAILS(sb::Graph::open(dir / "open-ended", {.num_nodes = 2}).degree(9), "no node 9");
  test::fs::resize_file(dir / "open-ended", 100);
  CHECK_FAILS(inferred.check_file(), "shrank");

  const auto counted = sb::Graph::from_edges(from, to, {.num_nodes = 4});
  CHECK(counted.degree(3) == 0);
  CHECK_FAILS(counted.degree(4), "no node 4 among the graph's 4");
  counted.save(dir / "counted");
  CHECK_FAILS(sb::Graph::open(dir / "counted", {.num_nodes = 5}), "4 nodes, but 5");
}

TEST_CASE("Bad edge lists are refused with the reason") {
  const test::TempDir dir;
  const auto open = [&](const std::vector<std::int64_t>& ids, const sb::Extents& shape) {
    sb::save_npy(dir / "e.npy", ids, shape);
    return sb::Graph::open(dir / "e.npy", {.num_nodes = 3});
  };
  CHECK_FAILS(open({0, 1, 2, 3}, {2, 2}), "e.npy", "edge 1 names node 3", "3 nodes");
  CHECK_FAILS(open({0, -1, 2, 1}, {2, 2}), "element 1 is -1");
  CHECK_FAILS(open({0, 1, 2, 1, 0, 1}, {3, 2}), "[3, 2]", "transpose");
  CHECK_FAILS(sb::Graph::from_edges(Ids{0}, Ids{}), "1 sources, but 0 destinations");
  CHECK_FAILS(sb::Graph::from_edges(Ids{0}, Ids{~0U}), "names node -1");
}

TEST_CASE("Version 1 of the graph file is what the docs say") {
  const test::TempDir dir;
  test::write_graph_v1(dir / "by-hand", {0, 2, 2, 3}, {1, 2, 0});
  sb::Graph::from_edges(Ids{0, 2, 1}, Ids{2, 0, 0}, {.num_nodes = 3}).save(dir / "saved");
  CHECK(test::read_file(dir / "saved") == test::read_file(dir / "by-hand"));
  CHECK((edges_of(sb::Graph::open(dir / "by-hand")) == EdgeSet{{1, 0}, {2, 0}, {0, 2}}));
}

TEST_CASE("A damaged graph file is an error and never a crash") {
  const test::TempDir dir;
  const auto path = dir / "g";
  CHECK_FAILS(sb::Graph::open(test::write_graph_v1(path, {0, 9, 2}, {0, 1})).degree(0), "damaged");
  CHECK_FAILS(sb::Graph::open(test::write_graph_v1(path, {0, 1, 2}, {0, 7})).source(1), "damaged");
  test::fs::resize_file(path, 4100);
  CHECK_FAILS(sb::Graph::open(path), "4128 bytes", "has 4100");
  test::patch_file(path, 8, "\2");
  CHECK_FAILS(sb::Graph::open(path), "version 2", "upgrade");
  CHECK_FAILS(sb::Graph::open(test::write_file(path, "SAGEGRPH")), "ends after 8 bytes");
}

TEST_CASE("An induced subgraph has the edges among its nodes and their features") {
  const test::TempDir dir;
  test::Random random(4);
  const Ids from = random.ids(400, 30);
  const Ids to = random.ids(400, 30);
  const auto graph = sb::Graph::from_edges(from, to);
  const Ids chosen = {17, 3, 29, 8, 0, 21, 35};
  EdgeSet expected;
  for (std::size_t e = 0; e < from.size(); ++e) {
    for (sb::NodeId u = 0; u < chosen.size(); ++u) {
      for (sb::NodeId v = 0; v < chosen.size(); ++v) {
        if (from[e] == chosen[u] && to[e] == chosen[v]) expected.emplace(u, v);
      }
    }
  }
  const sb::Subgraph subgraph = induced_subgraph(graph, chosen);
  REQUIRE(expected.size() > 5);
  CHECK((edges_of(subgraph.graph) == expected));
  CHECK(subgraph.graph.num_nodes() == 7);

  std::vector<float> own_id(36);
  std::iota(own_id.begin(), own_id.end(), 0.0F);
  sb::save_npy(dir / "f.npy", own_id);
  CHECK(test::relative_error(sb::AnyFeatureStore::open(dir / "f.npy").gather<float>(subgraph.nodes),
                             chosen) == 0);
  CHECK_FAILS(induced_subgraph(graph, Ids{1, 2, 1}), "node 1 is listed twice");
  CHECK(induced_subgraph(graph, Ids{}).graph.num_nodes() == 0);
}
