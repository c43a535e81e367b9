#include <sagebrush/store/no_features.hpp>
#include <sagebrush/task/link_task.hpp>

#include "support/check.hpp"
#include "support/typed_data.hpp"

TEST_CASE("A random split leaves an edge to each node that has no features") {
  // Each of 300 items has one or two of 20 users.
  constexpr sb::NodeId users = 20;
  constexpr sb::NodeId items = 300;
  std::vector<test::TypedEdge> edges;
  std::vector<sb::NodeId> from;
  std::vector<sb::NodeId> to;
  for (sb::NodeId item = users; item < users + items; ++item) {
    for (sb::NodeId user = item % 19; user <= (item % 19) + (item % 2); ++user) {
      edges.insert(edges.end(), {{user, item, 0}, {item, user, 1}});
      from.insert(from.end(), {user, item});
      to.insert(to.end(), {item, user});
    }
  }
  const sb::Graph typed = test::typed_graph(
      {{{"user", users}, {"item", items}}, {{0, "buys", 1}, {1, "rev_buys", 0, true}}}, edges);
  const sb::Graph plain = sb::Graph::from_edges(from, to);
  const auto rows = [](std::size_t count) {
    return sb::MemoryStore(std::vector<float>(count), {1});
  };
  const auto isolated = [](const sb::LinkSplit& split) {
    std::size_t count = 0;
    for (sb::NodeId node = 0; node < users + items; ++node)
      count += split.train().in_edges(node).count == 0 ? 1U : 0U;
    return count;
  };
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    for (const sb::Dataset& bare : {sb::Dataset::from(typed, {{"user", rows(users)}}),
                                    sb::Dataset::from(plain, sb::NoFeatures(users + items))}) {
      const sb::LinkSplit split = sb::split_links(bare, {.seed = seed});
      CHECK(isolated(split) == 0);
      // The shares ask for 68. Late picks that are refused may find no other link.
      CHECK(split.val().positives.size() + split.test().positives.size() >= 52);
    }
    // Features let a model say something of a node that it has never seen linked.
    for (const sb::Dataset& described : {sb::Dataset::from(typed, {{"item", rows(items)}}),
                                         sb::Dataset::from(plain, rows(users + items))}) {
      const sb::LinkSplit split = sb::split_links(described, {.seed = seed});
      CHECK(isolated(split) > 10);
      CHECK(split.test().positives.size() == 45);
    }
  }
}
