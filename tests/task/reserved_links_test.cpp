#include <cstdlib>
#include <sagebrush/store/no_features.hpp>
#include <sagebrush/task/link_task.hpp>

#include "support/check.hpp"
#include "support/typed_data.hpp"

TEST_CASE("A random split leaves a link to each target that has no features") {
  // Each of 300 items has one or three of 20 users, which makes 600 links.
  constexpr sb::NodeId users = 20;
  constexpr sb::NodeId items = 300;
  std::vector<test::TypedEdge> edges;
  std::vector<sb::NodeId> from;
  std::vector<sb::NodeId> to;
  for (sb::NodeId item = users; item < users + items; ++item) {
    for (sb::NodeId user = item % 17; user <= (item % 17) + (2 * (item % 2)); ++user) {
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
    for (sb::NodeId node = users; node < users + items; ++node)
      count += split.train().in_edges(node).count == 0 ? 1U : 0U;
    return count;
  };
  std::ptrdiff_t early = 0;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    for (const sb::Dataset& bare : {sb::Dataset::from(typed, {{"user", rows(users)}}),
                                    sb::Dataset::from(plain, sb::NoFeatures(users + items))}) {
      const sb::LinkSplit split = sb::split_links(bare, {.seed = seed});
      CHECK(isolated(split) == 0);
      CHECK(split.val().positives.size() == 30);
      CHECK(split.test().positives.size() == 60);
      const auto is_early = [](sb::Link link) { return std::max(link.from, link.to) < 170; };
      early += std::ranges::count_if(split.test().positives, is_early);
      // Too few links would be left to choose from, so all of them take part.
      CHECK(sb::split_links(bare, {.test = 0.5, .seed = seed}).test().positives.size() == 300);
    }
    // Features let a model say something of a node that it has never seen linked.
    for (const sb::Dataset& described : {sb::Dataset::from(typed, {{"item", rows(items)}}),
                                         sb::Dataset::from(plain, rows(users + items))}) {
      const sb::LinkSplit split = sb::split_links(described, {.seed = seed});
      CHECK(isolated(split) > 10);
      CHECK(split.test().positives.size() == 60);
    }
  }
  CHECK(std::abs(early - 240) < 45);  // Half of 8 times 60, for the first half of the items.
}
