#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/io/npy.hpp>
#include <sagebrush/store/memory_store.hpp>
#include <tuple>
#include <vector>

#include "support/files.hpp"
#include "support/inputs.hpp"

namespace test {

struct TypedEdge {
  sb::NodeId from;
  sb::NodeId to;
  sb::TypeId relation;
};

inline sb::Graph typed_graph(const sb::GraphTypes& types, std::vector<TypedEdge> edges) {
  std::ranges::stable_sort(edges, {}, [](const TypedEdge& e) { return std::tuple(e.to, e.from); });
  std::vector<sb::NodeId> from;
  std::vector<sb::NodeId> to;
  std::vector<sb::TypeId> relations;
  for (const TypedEdge& edge : edges) {
    from.push_back(edge.from);
    to.push_back(edge.to);
    relations.push_back(edge.relation);
  }
  return sb::Graph::from_edges(from, to, {.num_nodes = types.num_nodes()})
      .with_types(types, relations);
}

/// Only the items that a user has bought show its class. Those that it has only seen, by a second
/// relation between the same types, are of any class. User 0 has seen every item, and the last user
/// has no edges. Users have badly scaled features, items have small images, and tags have none.
struct TypedShop {
  static constexpr std::size_t users = 120;
  static constexpr std::size_t tags = 6;

  explicit TypedShop(std::size_t item_count = 90, sb::Extents item_shape = {3, 2, 2})
      : items(static_cast<sb::NodeId>(item_count)) {
    Random random(3);
    std::vector<TypedEdge> edges;
    const auto item = [&](std::size_t number) { return static_cast<sb::NodeId>(users + number); };
    for (sb::NodeId user = 0; user + 1 < users; ++user) {
      for (int i = 0; i < 4; ++i) {
        const sb::NodeId bought = item((3 * random.below(items / 3)) + (user % 3));
        edges.push_back({user, bought, 0});
        edges.push_back({bought, user, 1});
        edges.push_back({item(random.below(items)), user, 2});
      }
    }
    for (sb::NodeId i = 0; i < items; ++i) {
      edges.push_back({item(i), 0, 2});
      edges.push_back({item(items + random.below(tags)), item(i), 3});
    }
    graph = typed_graph({{{"user", users}, {"item", items}, {"tag", tags}},
                         {{0, "buys", 1}, {1, "rev_buys", 0, true}, {1, "seen", 0}, {2, "on", 1}}},
                        edges);
    ages = random.reals(2 * users);
    for (float& age : ages) age = 5000 + (300 * age);
    const std::size_t width = sb::detail::element_count(item_shape);
    std::vector<std::uint8_t> pixels(items * width);
    for (std::size_t i = 0; i < pixels.size(); ++i) {
      const bool is_bright = i % width * 3 / width == i / width % 3;
      pixels[i] = static_cast<std::uint8_t>(random.below(100) + (is_bright ? 100 : 0));
    }
    item_shape.insert(item_shape.begin(), items);
    sb::save_npy(folder / "items.npy", pixels, item_shape);
  }

  sb::Dataset dataset() const {
    std::vector<sb::Label> labels(graph.num_nodes(), -1);
    for (std::size_t user = 0; user < users; ++user)
      labels[user] = static_cast<sb::Label>(user % 3);
    return sb::Dataset::from(graph,
                             {{"user", sb::MemoryStore(ages, {2}), {"age", "income"}},
                              {"item", sb::AnyFeatureStore::open(folder / "items.npy")}},
                             {.labels = labels});
  }

  /// Writes it as import would, with no checksums, and returns the folder.
  fs::path prepared() const {
    const fs::path out = folder / "shop";
    fs::create_directory(out);
    const sb::Dataset data = dataset();
    graph.save(out / "edges.graph");
    write_file(out / "types.tsv",
               sb::detail::text("sagebrush-types\t1\nnode\tuser\t120\nnode\titem\t", items,
                                "\nnode\ttag\t6\nrelation\tuser\tbuys\titem\tforward\n",
                                "relation\titem\trev_buys\tuser\treverse\n",
                                "relation\titem\tseen\tuser\tforward\n",
                                "relation\ttag\ton\titem\tforward\n"));
    std::vector<sb::NodeId> rows(graph.num_edges());  // The edge list runs backwards.
    std::iota(rows.rbegin(), rows.rend(), 0);
    sb::save_npy(out / "edge_rows.npy", rows);
    sb::save_npy(out / "edge_relations.npy",
                 std::vector(graph.edge_relations().rbegin(), graph.edge_relations().rend()));
    sb::save_npy(out / "type0_features.npy", ages, {users, 2});
    write_file(out / "type0_feature_names.txt", "age\nincome\n");
    fs::copy_file(folder / "items.npy", out / "type1_features.npy");
    sb::save_npy(out / "labels.npy", data.labels());
    sb::save_npy(out / "train_idx.npy", data.train());
    sb::save_npy(out / "val_idx.npy", data.val());
    sb::save_npy(out / "test_idx.npy", data.test());
    sb::detail::write_manifest(out, {.nodes = graph.num_nodes(), .edges = graph.num_edges()});
    return out;
  }

  sb::NodeId items;
  TempDir folder;
  sb::Graph graph = sb::Graph::from_edges({}, {});
  std::vector<float> ages;
};

}  // namespace test
