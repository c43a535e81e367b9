// Graphs from coordinates, against brute force.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <sagebrush/core/random.hpp>
#include <sagebrush/import/points.hpp>
#include <sagebrush/io/npy.hpp>
#include <string>
#include <vector>

#include "support/importing.hpp"

namespace {
namespace point_graphs {

bool lacks_nanoflann() {
  return test::error_of([] { sb::knn_graph({}, 2, 1); }).find("nanoflann") != std::string::npos;
}

/// Points of whole numbers, so that many coincide or are equally far.
struct Cloud {
  explicit Cloud(std::uint64_t seed)
      : dimensions(1 + (seed % 4)), size(1 + (seed * 9)), points(size * dimensions) {
    for (std::size_t i = 0; i < points.size(); ++i)
      points[i] = static_cast<double>(sb::RandomKey(seed).below(i, 9));
  }

  double squared_distance(std::size_t a, std::size_t b) const {
    double sum = 0;
    for (std::size_t i = 0; i < dimensions; ++i)
      sum += std::pow(points[(a * dimensions) + i] - points[(b * dimensions) + i], 2);
    return sum;
  }

  /// Whether each node's sources are distinct others, as near as its `k` nearest within `radius`.
  bool agrees_with(const sb::Graph& graph, std::size_t k, double radius) const {
    std::vector<std::vector<double>> found(size);
    std::size_t last = SIZE_MAX;
    bool is_right = graph.num_nodes() == size;
    sb::detail::for_each_edge(graph, [&](sb::NodeId from, sb::NodeId to) {
      is_right = is_right && from != to && last != (to * size) + from;
      last = (to * size) + from;
      found[to].push_back(squared_distance(from, to));
    });
    for (std::size_t node = 0; node < size; ++node) {
      std::vector<double> expected;
      for (std::size_t other = 0; other < size; ++other) {
        const double distance = squared_distance(node, other);
        if (other != node && distance <= radius * radius) expected.push_back(distance);
      }
      std::sort(expected.begin(), expected.end());
      std::sort(found[node].begin(), found[node].end());
      expected.resize(std::min(k, expected.size()));
      is_right = is_right && found[node] == expected;
    }
    return is_right;
  }

  std::size_t dimensions;
  std::size_t size;
  std::vector<double> points;
};

TEST_CASE("The nearest neighbours and those within a radius are the ones that brute force finds") {
  SKIP_IF(lacks_nanoflann(), "the importer was built without nanoflann");
  for (std::uint64_t seed = 0; seed < 16; ++seed) {
    CAPTURE(seed);
    const Cloud cloud(seed);
    const std::size_t k = 1 + (seed * 11 % 13);
    CHECK(cloud.agrees_with(sb::knn_graph(cloud.points, cloud.dimensions, k), k, 100));
    CHECK(cloud.agrees_with(sb::radius_graph(cloud.points, cloud.dimensions, 3), SIZE_MAX, 3));
  }
  const std::vector<double> odd = {0, 1, NAN, 2};
  CHECK_FAILS(sb::knn_graph(odd, 2, 1), "point 1 has the coordinate nan");
  CHECK_FAILS(sb::knn_graph(odd, 3, 1), "3 dimensions");
  CHECK_FAILS(sb::radius_graph(odd, 2, -1), "positive radius");
}

TEST_CASE("Import joins the nodes by their coordinates, and matches those by id") {
  SKIP_IF(lacks_nanoflann(), "the importer was built without nanoflann");
  const test::Desk desk;
  const auto edges = [&](const sb::ImportSources& sources) {
    return desk.shown(sources, &test::Imported::edges);
  };
  const sb::SourceFile cells =
      desk.file("cells.csv", "id,size,x,y,label\nc,50,5,0,t\na,0.5,0,0,b\nb,99,1,0,t\n");
  const test::Imported alone = desk.import({.points = cells, .knn = 1});
  CHECK(alone.edges() + " " + alone.labels() == "a>b b>a b>c a=b b=t c=t");
  CHECK(alone.features() == "a=0.5,0,0 b=99,1,0 c=50,5,0");
  CHECK(edges({.undirected = true, .points = cells, .knn = 1}) == "a>b b>a b>c c>b");
  CHECK(edges({.points = {cells.path, "", {"size"}}, .radius = 49}) == "b>c c>b");

  const sb::SourceFile genes = desk.file("genes.csv", "id,g\na,1\nb,2\nc,3\n");
  CHECK(edges({.features = genes, .points = cells, .radius = 1}) == "a>b b>a");
  CHECK_SAYS(
      edges(
          {.features = genes, .points = desk.file("few.csv", "id,x,y\na,0,0\nb,1,1\n"), .knn = 1}),
      "no row for the node", "c");
  CHECK_SAYS(edges({.points = genes, .knn = 1}), "--points-columns");
  CHECK_SAYS(edges({.points = cells}), "--knn and --radius");
  CHECK_SAYS(edges({.edges = genes, .points = cells, .knn = 1}), "has the edges already");

  sb::save_npy(desk / "xy.npy", std::vector<float>{0, 0, 9, 9, 0, 2}, {3, 2});
  CHECK(edges({.points = {desk / "xy.npy"}, .radius = 2}) == "0>2 2>0");
}

}  // namespace point_graphs
}  // namespace
