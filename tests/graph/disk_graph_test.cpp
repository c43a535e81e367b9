#include <sagebrush/graph/build.hpp>
#include <sagebrush/graph/degree.hpp>
#include <sagebrush/graph/subgraph.hpp>
#include <sagebrush/sample/neighbor_sampler.hpp>

#include "support/allocations.hpp"
#include "support/graph_file.hpp"
#include "support/inputs.hpp"

namespace {

using NodeList = std::vector<sb::NodeId>;

/// An edge list in a file. Node 7 is a hub, and the last three nodes are isolated.
struct HubGraph : test::TempDir {
  static constexpr std::size_t nodes = 20'003;  // Steps take up to three bytes.

  explicit HubGraph(std::size_t edges) {
    test::Random random(edges);
    from = random.ids(edges, nodes - 3);
    to = random.ids(edges, nodes - 3);
    for (std::size_t e = 0; e < edges; e += 3) to[e] = 7;
    NodeList both = from;
    both.insert(both.end(), to.begin(), to.end());
    sb::save_npy(*this / "e.npy", both, {2, edges});
  }

  sb::Graph in_memory() const { return sb::Graph::from_edges(from, to, {.num_nodes = nodes}); }

  sb::Graph on_disk(bool compress, std::size_t memory) const {
    sb::build_graph_file(*this / "e.npy", *this / "g", {.num_nodes = nodes, .compress = compress});
    return sb::Graph::open(*this / "g", {.memory = memory});
  }

  NodeList from;
  NodeList to;
};

/// 33 edges among 300 nodes, laid out as docs/data.md says: 5 and 299 into node 0, then 1 into
/// node 1 thirty-one times, the last of which starts the second group.
std::string compressed_by_hand() {
  const std::string codes = "\x05\xA6\x02\x02" + std::string(29, '\0') + "\x01";
  std::string file = "SAGEGRPH" + test::bytes_of<std::uint32_t>({1, 2}) +
                     test::bytes_of<std::uint64_t>({300, 33, codes.size()});
  file.resize(4096);
  std::vector<std::uint64_t> offsets(301, 33);
  offsets[0] = 0;
  offsets[1] = 2;
  return file + test::bytes_of(offsets) + test::bytes_of<std::uint64_t>({0, 33, 34}) + codes;
}

}  // namespace

TEST_CASE("A graph built in bounded memory has the bytes of one built in memory") {
  // The least memory holds 4,096 edges and merges two runs at a time.
  const HubGraph list(GENERATE(0U, 1U, 4096U, 4097U, 8192U, 45'000U));
  const std::size_t memory = GENERATE(std::size_t{0}, sb::KiB(100));
  const test::TempDir scratch;
  for (const auto nodes : {std::optional(HubGraph::nodes), std::optional<std::size_t>()}) {
    sb::Graph::from_edges(list.from, list.to, {.num_nodes = nodes}).save(list / "expected");
    sb::build_graph_file(list / "e.npy", list / "g",
                         {.num_nodes = nodes, .memory = memory, .scratch = scratch.path()});
    CHECK((test::read_file(list / "g") == test::read_file(list / "expected")));
    sb::build_graph_file(list / "g", list / "small", {.compress = true});
    sb::build_graph_file(list / "small", list / "back");
    CHECK((test::read_file(list / "back") == test::read_file(list / "expected")));
  }
  CHECK(test::count_entries(scratch.path()) == 0);
}

TEST_CASE("A build that fails says why and leaves no file") {
  const HubGraph list(5000);
  CHECK_FAILS(sb::build_graph_file(list / "e.npy", list / "g", {.num_nodes = 5}), "e.npy",
              "edge 0 names node", "5 nodes");
  CHECK_FAILS(
      sb::build_graph_file(list / "e.npy", list / "g", {.memory = 0, .scratch = list / "absent"}),
      "absent", "scratch");
  CHECK_FAILS(sb::Graph::open(list / "e.npy", {.memory = 1000}), "e.npy", "build_graph_file");
  CHECK(test::count_entries(list.path()) == 1);
}

TEST_CASE("Every form of a graph has the same edges and gives the same samples") {
  const HubGraph list(30'000);
  const bool compress = GENERATE(false, true);
  const std::size_t memory = GENERATE(0U, 1000U);
  const sb::Graph expected = list.in_memory();
  const sb::Graph graph = list.on_disk(compress, memory);
  CHECK(graph.is_in_memory() == (!compress && memory == 0));
  CHECK(graph.resident_bytes() == (memory == 0 ? test::fs::file_size(list / "g") : 0));

  NodeList buffer;
  std::size_t wrong = 0;
  for (sb::NodeId v = 0; v < HubGraph::nodes; ++v) {
    if (graph.in_edges(v).first != expected.in_edges(v).first ||
        test::vector_of(graph.neighbors(v, buffer)) != test::vector_of(expected.neighbors(v))) {
      ++wrong;
    }
  }
  for (sb::EdgeId e = 0; e < 30'000; e += 7)
    wrong += graph.source(e) == expected.source(e) ? 0U : 1U;
  CHECK(wrong == 0);
  CHECK_FAILS(graph.sources({29'999, 2}, buffer), "pass the graph's 30000");
  CHECK_FAILS(graph.degree(20'003), "no node 20003");
  const NodeList seeds = {7, 1, 2, 3, 7, 20'002, list.from[0], list.to[1]};
  CHECK(induced_subgraph(graph, NodeList{7, list.from[0]}).graph.degree(0) ==
        induced_subgraph(expected, NodeList{7, list.from[0]}).graph.degree(0));

  for (const std::vector<int>& fanouts : {std::vector{10, 3}, {-1, 1}, {3000, 0}}) {
    const sb::NeighborSampler sampler(graph, {fanouts});
    sb::Sample a;
    sb::Sample b;
    sb::NeighborSampler(expected, {fanouts}).sample({seeds, sb::RandomKey(1)}, a);
    sampler.sample({seeds, sb::RandomKey(1)}, b);
    const auto before = test::allocations();
    sampler.sample({seeds, sb::RandomKey(1)}, b);
    const auto after = test::allocations();
    CHECK((before == after));
    CHECK((test::vector_of(a.nodes()) == test::vector_of(b.nodes())));
    for (const std::size_t layer : {0U, 1U}) {
      CHECK((test::vector_of(a.blocks()[layer].edges().sources) ==
             test::vector_of(b.blocks()[layer].edges().sources)));
    }
  }

  graph.save(list / "copy");
  CHECK((test::read_file(list / "copy") == test::read_file(list / "g")));
  if (!graph.is_in_memory()) {
    CHECK_FAILS(graph.neighbors(7), "a buffer");
    CHECK_FAILS(graph.block(), "sample it");
  }
}

TEST_CASE("The compressed graph file is what the docs say") {
  const test::TempDir dir;
  NodeList from(33, 1);
  NodeList to(33, 1);
  from[0] = 5;
  from[1] = 299;
  to[0] = to[1] = 0;
  sb::Graph::from_edges(from, to, {.num_nodes = 300}).save(dir / "plain");
  sb::build_graph_file(dir / "plain", dir / "built", {.compress = true});
  CHECK((test::read_file(dir / "built") == compressed_by_hand()));
  NodeList buffer;
  const auto graph = sb::Graph::open(test::write_file(dir / "by-hand", compressed_by_hand()));
  CHECK(test::vector_of(graph.sources({0, 33}, buffer)) == from);
}

TEST_CASE("A damaged graph on disk is an error and never a crash") {
  const test::TempDir dir;
  const std::size_t memory = GENERATE(0U, 1U);
  const std::string whole = compressed_by_hand();
  const auto read_patched = [&](std::size_t at, const std::string& bytes) {
    test::write_file(dir / "g", std::string(whole).replace(at, bytes.size(), bytes));
    const auto graph = sb::Graph::open(dir / "g", {.memory = memory});
    NodeList buffer;
    for (sb::NodeId v = 0; v < 3; ++v) {
      for (const sb::NodeId u : graph.neighbors(v, buffer)) {
        if (u >= 300) throw std::logic_error("an id past the last node");
      }
    }
  };
  const std::size_t codes = whole.size() - 34;
  CHECK_FAILS(read_patched(codes + 2, "\x03"), "damaged");              // A step of 422.
  CHECK_FAILS(read_patched(codes, std::string(6, '\x80')), "damaged");  // An endless code.
  CHECK_FAILS(read_patched(codes + 33, "\x81"), "damaged");             // One that is cut off.
  CHECK_FAILS(read_patched(codes - 16, "\x20"), "damaged");             // A misplaced group.
  CHECK_FAILS(read_patched(codes - 8, "\x7F"), "damaged");              // One past the end.
  CHECK_FAILS(read_patched(31, "\x7F"), "header is damaged");
  CHECK_FAILS(read_patched(12, "\x04"), "flags 4", "upgrade");
  for (const std::size_t first : {std::size_t{0}, std::size_t{4096}, codes - 30}) {
    for (std::size_t at = first; at < first + 64; ++at) {
      CHECK_NOTHROW(test::error_of([&] { read_patched(at, "\xFF"); }));
    }
  }

  NodeList buffer;
  const auto plain =
      sb::Graph::open(test::write_graph_v1(dir / "p", {0, 1, 2}, {0, 7}), {{}, memory});
  CHECK_FAILS(plain.neighbors(1, buffer), "damaged");
  const auto unmapped = sb::Graph::open(dir / "p", {.memory = 1});
  test::fs::resize_file(dir / "p", 4100);
  CHECK_FAILS(unmapped.degree(0), "ends after 4100 bytes");
}

TEST_CASE("Nodes by degree are those most often a source with ties by id") {
  const HubGraph list(30'000);
  std::vector<int> degrees(HubGraph::nodes);
  for (const sb::NodeId source : list.from) ++degrees[source];
  NodeList expected(HubGraph::nodes);
  std::iota(expected.begin(), expected.end(), 0U);
  std::sort(expected.begin(), expected.end(), [&](sb::NodeId a, sb::NodeId b) {
    return std::pair(-degrees[a], a) < std::pair(-degrees[b], b);
  });
  for (const sb::Graph& graph : {list.in_memory(), list.on_disk(true, 1)}) {
    CHECK((nodes_by_degree(graph, 1'000'000) == expected));
    CHECK(nodes_by_degree(graph, 90) == NodeList(expected.begin(), expected.begin() + 90));
    CHECK(nodes_by_degree(graph, 0).empty());
  }
}
