#include <sagebrush/core/batch.hpp>

#include "support/check.hpp"

TEST_CASE("A block refuses edges that a kernel would misread") {
  const auto make = [](std::size_t count, const std::vector<sb::EdgeId>& offsets,
                       const std::vector<sb::NodeId>& sources,
                       const std::vector<float>& weights = {}) {
    return sb::Block(count, {offsets, sources, weights}).num_destinations();
  };
  CHECK(make(3, {0, 2, 2}, {2, 0}) == 2);
  CHECK_FAILS(make(3, {}, {}), "offsets must rise");
  CHECK_FAILS(make(3, {0, 3, 2}, {2, 0}), "offsets must rise");
  CHECK_FAILS(make(3, {0, 1}, {2, 0}), "offsets must rise");
  CHECK_FAILS(make(3, {0, 2}, {3, 0}), "row 3", "3 sources");
  CHECK_FAILS(make(1, {0, 0, 0}, {}), "2 destinations, but 1 sources");
  CHECK_FAILS(make(3, {0, 2}, {2, 0}, {1}), "1 weights");
}

TEST_CASE("A layout keeps three spatial axes and folds the rest") {
  using sb::Layout;
  CHECK(Layout::of(2, sb::Extents{}) == Layout{2, 1});
  CHECK(Layout::of(2, sb::Extents{3, 7}) == Layout{2, 3, {1, 1, 7}});
  CHECK(Layout::of(2, sb::Extents{3, 4, 5, 6}) == Layout{2, 3, {4, 5, 6}});
  CHECK(Layout::of(2, sb::Extents{3, 2, 4, 5, 6}) == Layout{2, 3, {8, 5, 6}});
}
