// The datasets, graphs and stores that release 0.1.0 wrote.

#include <sagebrush/data/import.hpp>
#include <sagebrush/data/names.hpp>
#include <sagebrush/data/verify.hpp>
#include <sagebrush/store/live_writer.hpp>
#include <sagebrush/store/ragged_store.hpp>

#include "support/embeddings.hpp"
#include "support/files.hpp"
#include "support/release.hpp"

namespace {

std::vector<float> released_features() {
  std::vector<float> values;
  for (int node = 0; node < 60; ++node) {
    for (int c = 0; c < 4; ++c) {
      values.push_back((static_cast<float>(((node * 7) + (c * 3)) % 11) / 4) +
                       (c == node % 3 ? 1.0F : -1.0F));
    }
  }
  return values;
}

/// Checks what all of the release's datasets share.
void check_released_graph_and_splits(const sb::Dataset& dataset) {
  const sb::Graph& graph = dataset.graph();
  CHECK(graph.num_edges() == 120);
  for (sb::NodeId node = 0; node < 60; ++node) {
    for (const sb::NodeId to : {(node + 3) % 60, ((node * 7) + 1) % 60}) {
      const sb::EdgeRange edges = graph.edges_between(node, to);
      REQUIRE(edges.count != 0);
      if (!graph.weights().empty())
        CHECK(graph.weights()[edges.first] == 0.5F + (static_cast<float>(node % 4) / 4));
    }
  }
  CHECK(dataset.train().size() == 36);
  CHECK(dataset.val().size() == 12);
  CHECK(dataset.test().size() == 12);
  CHECK(sb::detail::split_overlap(dataset).empty());
}

}  // namespace

TEST_CASE("The release's prepared datasets open whole, and import again") {
  const test::TempDir dir;
  const bool again = GENERATE(false, true);
  const auto open = [&](const char* name) {
    CHECK(sb::verify_dataset(test::released(name)) >= 6);
    if (again) sb::import_dataset(test::released(name), dir / name);
    auto dataset = sb::Dataset::open(again ? dir / name : test::released(name));
    check_released_graph_and_splits(dataset);
    return dataset;
  };
  const std::vector<sb::NodeId> all = test::first_ids(60);

  const auto plain = open("plain");
  CHECK(plain.schema() == sb::Schema{.shape = {4}, .outputs = 3});
  CHECK(plain.features().gather<float>(all) == released_features());

  const auto packed = open("packed");
  CHECK(packed.schema() == sb::Schema{.shape = {4},
                                      .dtype = sb::DType::int8,
                                      .outputs = 3,
                                      .class_names = {"cat", "dog", "eel"},
                                      .edge_weights = true});
  CHECK(packed.order() == (again ? sb::NodeOrder::original : sb::NodeOrder::rcm));
  CHECK(test::relative_error(packed.features().gather<float>(all), released_features()) < 0.004);
  CHECK(packed.graph().weights().size() == 120);
  CHECK(sb::node_ids(packed).at(59) == "n59");

  const auto targets = open("targets");
  CHECK(targets.schema() == sb::Schema{.shape = {4}, .task = sb::Task::regression, .outputs = 2});
  for (const sb::NodeId node : all) {
    CHECK(std::cmp_equal(plain.labels()[node], node % 3));
    CHECK(std::cmp_equal(packed.labels()[node], node % 3));
    CHECK(targets.targets()[node][0] == static_cast<float>(node % 3) + 0.25F);
    CHECK(targets.targets()[node][1] == static_cast<float>(node % 5) - 0.5F);
  }
  CHECK(open("images").schema() == sb::Schema{.shape = {2, 3, 3}, .outputs = 3});
}

TEST_CASE("The release's graph and partition open") {
  const auto graph = sb::Graph::open(test::released("small.graph"));
  CHECK(graph.num_nodes() == 5);
  CHECK(graph.num_edges() == 3);
  CHECK(test::vector_of(graph.neighbors(1)) == std::vector{0U, 2U});
  CHECK(test::vector_of(graph.neighbors(3)) == std::vector{1U});

  const auto plain = sb::Graph::open(test::released("plain/edges.graph"));
  const auto parts = sb::Partition::open(test::released("plain.partition"), plain);
  CHECK(parts.num_parts() == 3);
  CHECK(quality_of(parts, plain).cut == 39.0 / 120);  // As the release reported it.
}

TEST_CASE("The release's ragged and live stores open") {
  const auto ragged = sb::RaggedStore::open(test::released("rows.ragged"));
  CHECK(ragged.dtype() == sb::DType::float16);
  CHECK(ragged.length(1) == 0);
  CHECK(ragged.gather<float>(test::first_ids(3)) ==
        std::vector<float>{1, 2, 3, 4, 0, 0, 0, 0, 5, 0, 6, 0});

  const test::TempDir dir;
  test::fs::copy_file(test::released("rows.live"), dir / "rows.live");
  const auto live = sb::LiveStore::open(dir / "rows.live");
  CHECK(live.gather<float>(test::first_ids(3)) == std::vector<float>{1, 2, 7, 8, 5, 6});
  auto writer = sb::LiveWriter::open(dir / "rows.live");
  writer.append(std::vector<float>{9, 10});
  writer.commit();
  CHECK(live.refreshed().gather<float>(std::vector{1U, 3U}) == std::vector<float>{7, 8, 9, 10});
}

TEST_CASE("The release's embedding table takes the step that the release took next") {
  sb::Context<sb::Cpu> ctx({.seed = 3, .threads = 1});
  auto table = sb::Embedding::open(ctx, test::released("embedding"));
  CHECK(test::rows_of(table) == sb::load_npy<float>(test::released("embedding.rows.npy")));
  test::send_gradient(ctx, table, {1, 3}, {-3, 1, 1, 2});
  table.step();
  CHECK(test::relative_error(test::rows_of(table),
                             sb::load_npy<float>(test::released("embedding.next.npy"))) < 1e-6);
}
