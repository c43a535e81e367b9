// Finds points' neighbours with nanoflann's k-d tree. No other unit needs that library.

#include "sagebrush/import/edges/neighbor_search.hpp"

#include "sagebrush/core/error.hpp"

#ifdef SAGEBRUSH_HAS_NANOFLANN

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <nanoflann.hpp>
#include <utility>
#include <vector>

namespace sagebrush::detail {
namespace {

/// As nanoflann reads a set of points.
struct TreePoints {
  std::size_t kdtree_get_point_count() const { return values.size() / dimensions; }
  double kdtree_get_pt(std::size_t point, std::size_t axis) const {
    return values[(point * dimensions) + axis];
  }
  template <class Bounds>
  bool kdtree_get_bbox(Bounds&) const {
    return false;
  }

  std::span<const double> values;
  std::size_t dimensions;
};

/// Collects one point's neighbours, as a result set of nanoflann's. Its own would count the point
/// itself, and leave out those at exactly the radius. Distances are squared.
class NeighborSet {
 public:
  using DistanceType = double;

  explicit NeighborSet(const NeighborQuery& query)
      : most_(query.k != 0 ? query.k : SIZE_MAX),
        limit_(query.k != 0 ? std::numeric_limits<double>::infinity()
                            : query.radius * query.radius) {}

  void start(NodeId point) {
    point_ = point;
    found_.clear();
  }

  const std::vector<std::pair<double, NodeId>>& found() const { return found_; }

  // NOLINTBEGIN(readability-identifier-naming): nanoflann calls them.
  bool full() const { return found_.size() == most_; }
  void sort() const {}

  /// The tree sums its bounds in another order, so the radius gets some slack.
  double worstDist() const { return full() ? found_.front().first : limit_ * (1 + 1e-9); }

  /// Returns whether the search should go on.
  bool addPoint(double distance, NodeId other) {
    if (other == point_ || distance > limit_ || (full() && distance >= worstDist())) return true;
    if (full()) {
      std::pop_heap(found_.begin(), found_.end());
      found_.pop_back();
    }
    found_.emplace_back(distance, other);
    std::push_heap(found_.begin(), found_.end());
    // Or else many points in one place would take quadratic time.
    return !full() || worstDist() > 0;
  }
  // NOLINTEND(readability-identifier-naming)

 private:
  std::size_t most_;
  double limit_;
  NodeId point_ = 0;
  std::vector<std::pair<double, NodeId>> found_;  ///< A heap, with the farthest first.
};

void check_query(std::span<const double> points, const NeighborQuery& query) {
  const std::size_t dimensions = query.dimensions;
  if (dimensions == 0 || dimensions > INT32_MAX || points.size() % dimensions != 0 ||
      points.size() / dimensions >= no_node) {
    fail(query.origin, ": ", points.size(), " numbers are not points of ", dimensions,
         " dimensions; give the shape [nodes, dimensions]");
  }
  if (const bool is_valid = query.k != 0 ? query.radius == 0 : query.radius > 0; !is_valid)
    fail(query.origin, ": give either a positive number of neighbours, or a positive radius");
  for (std::size_t i = 0; i < points.size(); ++i) {
    if (std::abs(points[i]) < 1e150) continue;  // Its square is finite.
    fail(query.origin, ": point ", i / dimensions, " has the coordinate ", points[i],
         "; correct it, or leave the point out");
  }
}

}  // namespace

void find_neighbors(std::span<const double> points, const NeighborQuery& query,
                    FunctionRef<void(NodeId, std::span<const NodeId>)> visit) {
  check_query(points, query);
  using Metric = nanoflann::L2_Simple_Adaptor<double, TreePoints, double, NodeId>;
  const TreePoints cloud{points, query.dimensions};
  const nanoflann::KDTreeSingleIndexAdaptor<Metric, TreePoints, -1, NodeId> tree(
      static_cast<int>(query.dimensions), cloud);
  NeighborSet set(query);
  std::vector<NodeId> neighbors;
  for (NodeId point = 0; point < cloud.kdtree_get_point_count(); ++point) {
    set.start(point);
    tree.findNeighbors(set, &points[point * query.dimensions], {});
    neighbors.clear();
    for (const auto& found : set.found()) neighbors.push_back(found.second);
    visit(point, neighbors);
  }
}

}  // namespace sagebrush::detail

#else

void sagebrush::detail::find_neighbors(std::span<const double>, const NeighborQuery& query,
                                       FunctionRef<void(NodeId, std::span<const NodeId>)>) {
  fail(query.origin, ": this Sagebrush was built without nanoflann, so it cannot find neighbours; ",
       "install Debian's libnanoflann-dev and build it again");
}

#endif
