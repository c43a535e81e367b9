#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <optional>
#include <sagebrush/infer/predictor.hpp>
#include <sagebrush/io/npy.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/store/live_writer.hpp>
#include <sagebrush/train/inference.hpp>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "support/allocations.hpp"
#include "support/check.hpp"
#include "support/estimates.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"
#include "support/serving.hpp"

namespace {
namespace serving {

using namespace test::serving;  // NOLINT(google-build-using-namespace)

constexpr double tolerance = 2e-5;

/// Checks that a third round of `requests` allocates nothing.
template <class Requests>
void check_no_allocations(const Requests& requests) {
  requests();
  requests();
  const std::optional<std::size_t> before = test::allocations();
  requests();
  const std::optional<std::size_t> after = test::allocations();
  CHECK(after == before);
}

TEST_CASE("A Predictor gives infer's outputs for every architecture, and then allocates nothing") {
  const int number = GENERATE(range(0, 11));
  CAPTURE(number);
  const Setup s(case_number(number));
  const sb::Predictor predictor(s.saved, s.dataset);
  const Ids all = test::first_nodes(60);
  const Floats expected = inferred(s.saved, s.dataset, all, s.dir);
  CHECK(test::relative_error(predictor.predict(all), expected) < tolerance);

  Floats one_by_one(expected.size());
  const Arrival arrival(s.c);
  Floats out(3);
  check_no_allocations([&] {
    for (const sb::NodeId node : all) {
      predictor.predict({&node, 1}, std::span(one_by_one).subspan(std::size_t{node} * 3, 3));
      if (node % 20 == 0) predictor.predict_new(arrival.node(), out);
    }
  });
  CHECK(test::relative_error(one_by_one, expected) < tolerance);

  Ids repeated;  // More than one pass takes. Node 2 has a self-loop.
  for (sb::NodeId i = 0; i < 150; ++i) repeated.push_back(i % 3 == 0 ? 2 : i % 60);
  CHECK(test::relative_error(predictor.predict(repeated),
                             whole_graph(s.saved, s.dataset, repeated)) < tolerance);
  CHECK(predictor.predict(Ids()).empty());
}

TEST_CASE("A new node gets the outputs that it would have in the graph") {
  const int number = GENERATE(range(0, 11));
  const bool undirected = GENERATE(false, true);
  CAPTURE(number, undirected);
  const Setup s(case_number(number), undirected);
  const Arrival arrival(s.c);
  sb::NewNode node = arrival.node();

  Floats mean(s.c.model.embedding);
  const Floats table = mean.empty() ? Floats() : embedding_of(s.saved);
  for (const std::size_t neighbor : {40U, 2U, 17U, 40U, 59U}) {
    for (std::size_t k = 0; k < mean.size(); ++k)
      mean[k] += table[(neighbor * mean.size()) + k] / 5;
  }
  const sb::SavedModel larger_model = mean.empty() ? s.saved : with_embedding_row(s.saved, mean);
  const sb::Dataset larger = s.lists.with(node, undirected).dataset(s.dir);

  const sb::Predictor predictor(s.saved, s.dataset);
  const Floats before = predictor.predict(40);
  const Floats expected = whole_graph(larger_model, larger, {60});
  CHECK(test::relative_error(predictor.predict_new(node), expected) < tolerance);
  CHECK(predictor.predict(40) == before);

  const sb::PredictorOptions sampled{std::vector<int>(s.c.model.layers, 3), 9};
  CHECK(test::relative_error(sb::Predictor(s.saved, s.dataset, sampled).predict_new(node),
                             sb::Predictor(larger_model, larger, sampled).predict(60)) < tolerance);

  if (!mean.empty()) {
    const Floats own(mean.size(), 0.5F);
    node.embedding = own;
    CHECK(test::relative_error(predictor.predict_new(node),
                               whole_graph(with_embedding_row(s.saved, own), larger, {60})) <
          tolerance);
  }
}

TEST_CASE("A new node may have no neighbours, and may choose its edges' direction") {
  const Setup s(case_number(3), true);
  const sb::Predictor predictor(s.saved, s.dataset);
  const Arrival arrival(s.c);
  sb::NewNode one_way = arrival.node();
  one_way.undirected = false;
  for (const sb::NewNode& node : {sb::NewNode{.row = arrival.row}, one_way}) {
    const Floats expected = whole_graph(s.saved, s.lists.with(node, false).dataset(s.dir), {60});
    CHECK(test::relative_error(predictor.predict_new(node), expected) < tolerance);
  }
}

TEST_CASE("A Predictor's fanouts draw what a NeighborSampler draws") {
  const Setup s(case_number(3));
  const Ids nodes = {5, 31, 2};
  sb::Sample sample;
  sb::NeighborSampler(s.dataset.graph(), {.fanouts = {3, 1, 2}})
      .sample({.seeds = nodes, .key = sb::RandomKey(9)}, sample);
  Ctx ctx({.threads = 1});
  const sb::Network model = s.saved.rebuild(ctx);
  model.attach(s.dataset);
  sb::Tape tape(ctx, sb::Mode::evaluate);
  const Floats rows = s.dataset.source().gather<float>(sample.nodes());
  const Floats expected =
      model(tape.constant({sample.nodes().size(), 5}, rows), sample.blocks()).to_floats();

  const sb::Predictor predictor(s.saved, s.dataset, {.fanouts = {3, 1, 2}, .seed = 9});
  CHECK(test::relative_error(predictor.predict(nodes), expected) < tolerance);
  CHECK(test::relative_error(predictor.predict(31), std::span(expected).subspan(3, 3)) < tolerance);
}

TEST_CASE("A Predictor matches columns by name, and mixes a raw row with quantised ones") {
  Setup s(case_number(0));
  const sb::Graph graph = s.dataset.graph();
  const bool reorders = GENERATE(false, true);
  const std::vector<std::string> names = {"a", "b", "c", "d", "e"};
  const std::vector<std::size_t> order = reorders ? std::vector<std::size_t>{4, 2, 5, 0, 1, 3}
                                                  : std::vector<std::size_t>{0, 1, 2, 3, 4};
  const Arrival arrival(s.c);
  std::vector<std::string> stored_names;
  Floats scales;
  Floats raw;
  for (const std::size_t column : order) {
    stored_names.push_back(column < 5 ? names[column] : "unused");
    scales.push_back(0.01F * static_cast<float>(column + 1));
    raw.push_back(column < 5 ? arrival.row[column] : 7);
  }
  std::vector<std::int8_t> stored(60 * order.size());
  for (std::size_t i = 0; i < stored.size(); ++i) {
    const std::size_t k = i % order.size();
    stored[i] = static_cast<std::int8_t>(static_cast<int>(i * 37 % 200) - 100);
    if (order[k] < 5)
      s.lists.rows[(i / order.size() * 5) + order[k]] = scales[k] * static_cast<float>(stored[i]);
  }
  sb::save_npy(s.dir / "int8.npy", stored, {60, order.size()});
  const auto store = sb::AnyFeatureStore::open(s.dir / "int8.npy").decoded({.scales = scales});
  const auto plain = sb::Dataset::from(graph, sb::MemoryStore(s.lists.rows, {5}), {}, {},
                                       {.feature_names = names});
  const sb::SavedModel saved = saved_model(s.c, plain, s.dir);

  sb::Predictor predictor(saved,
                          sb::Dataset::from(graph, store, {}, {}, {.feature_names = stored_names}));
  CHECK(predictor.warnings().empty());
  CHECK(predictor.schema() == plain.schema());
  const Ids nodes = {7, 2};
  Floats old_outputs(6);
  Floats new_outputs(3);
  check_no_allocations([&] {
    predictor.predict(nodes, old_outputs);
    predictor.predict_new({raw, arrival.neighbors}, new_outputs);
  });
  CHECK(test::relative_error(old_outputs, whole_graph(saved, plain, nodes)) < tolerance);
  const sb::Dataset larger = s.lists.with(arrival.node(), false).dataset(s.dir);
  CHECK(test::relative_error(new_outputs, whole_graph(saved, larger, {60})) < tolerance);

  stored_names.front() = "other";
  CHECK_FAILS(predictor.set_dataset(
                  sb::Dataset::from(graph, store, {}, {}, {.feature_names = stored_names})),
              "feature columns", "lacks");
  CHECK(predictor.predict(nodes) == old_outputs);
  predictor.set_dataset(s.lists.dataset(s.dir));
  CHECK(predictor.warnings().size() == 1);
}

TEST_CASE("A Predictor keeps to its budget, with features and an embedding that exceed it") {
  const Setup s({.model = {.embedding = 384}, .shape = {512}, .nodes = 1500});
  sb::save_npy(s.dir / "rows.npy", s.lists.rows, {1500, 512});
  const auto file = sb::AnyFeatureStore::open(s.dir / "rows.npy");
  sb::LiveWriter::create(s.dir / "rows.live", file).commit();
  const bool is_live = GENERATE(false, true);
  const auto dataset = sb::Dataset::from(
      s.dataset.graph(),
      is_live ? sb::AnySource(sb::LiveStore::open(s.dir / "rows.live")) : sb::AnySource(file));

  // The features take 2.9 MiB and the embedding 2.2, so this request has to be split.
  const sb::Predictor predictor(s.saved, dataset, {.memory = sb::MiB(2)});
  const Ids nodes = test::first_nodes(100);
  CHECK(test::relative_error(predictor.predict(nodes), whole_graph(s.saved, s.dataset, nodes)) <
        tolerance);
  Floats out(3);
  check_no_allocations([&] { predictor.predict(std::span(nodes).first(1), out); });

  const Floats row(512);
  CHECK_FAILS(predictor.predict_new({row, test::first_nodes(1500)}), "the new node", "does not fit",
              "lower fanouts");
  CHECK(predictor.predict(0) == out);
  CHECK_FAILS(sb::Predictor(s.saved, dataset, {.memory = sb::KiB(300)}).predict(5), "node 5",
              "does not fit");
  CHECK_FAILS(sb::Predictor(s.saved, s.dataset, {.memory = sb::MiB(2)}), "features in memory",
              "raise the budget");
}

std::size_t parameter_bytes(const sb::Predictor& predictor) {
  for (const sb::Pool& pool : predictor.budget().pools()) {
    if (pool.name == "the parameters") return pool.used;
  }
  return 0;
}

/// Request 60 is for the new node.
Floats answer(const sb::Predictor& predictor, const Arrival& arrival, sb::NodeId request) {
  return request == 60 ? predictor.predict_new(arrival.node()) : predictor.predict(request);
}

void on_four_threads(sb::detail::FunctionRef<void(sb::NodeId thread)> work) {
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (sb::NodeId t = 0; t < 4; ++t) threads.emplace_back(work, t);
  for (std::thread& thread : threads) thread.join();
}

TEST_CASE("Threads share a Predictor's weights and budget while a live store changes",
          "[threads]") {
  const Setup s({.model = {.arch = sb::Arch::gcn, .embedding = 3}, .scaled = true}, true);
  sb::save_npy(s.dir / "rows.npy", s.lists.rows, {60, 5});
  auto writer =
      sb::LiveWriter::create(s.dir / "rows.live", sb::AnyFeatureStore::open(s.dir / "rows.npy"));
  writer.commit();
  const auto store = sb::LiveStore::open(s.dir / "rows.live");
  const auto first = sb::Dataset::from(s.dataset.graph(), store);
  writer.write(0, test::Random(2).reals(s.lists.rows.size()));
  writer.commit();
  const auto second = sb::Dataset::from(s.dataset.graph(), store.refreshed());

  // The smaller budget has room for one worker, so that requests must take turns.
  const std::size_t memory = GENERATE(sb::KiB(700), sb::MiB(64));
  sb::Predictor predictor(s.saved, first, {.memory = memory});
  const Arrival arrival(s.c);
  std::vector<Floats> before;
  std::vector<Floats> after;
  for (const sb::NodeId request : test::first_nodes(61))
    before.push_back(answer(predictor, arrival, request));
  Floats out(3);
  check_no_allocations([&] { predictor.predict_new(arrival.node(), out); });
  predictor.set_dataset(second);
  for (const sb::NodeId request : test::first_nodes(61))
    after.push_back(answer(predictor, arrival, request));
  CHECK(test::relative_error(before[7], whole_graph(s.saved, first, {7})) < tolerance);
  CHECK(test::relative_error(after[7], whole_graph(s.saved, second, {7})) < tolerance);
  CHECK(parameter_bytes(predictor) == sb::KiB(64));

  std::atomic<int> wrong = 0;
  on_four_threads([&](sb::NodeId t) {
    for (sb::NodeId i = 0; i < 200; ++i) {
      const sb::NodeId request = i % 4 == t ? 60 : ((7 * i) + t) % 60;
      const Floats outputs = answer(predictor, arrival, request);
      if (outputs != before[request] && outputs != after[request]) ++wrong;
      if (t < 2 && i % 25 == 0) predictor.set_dataset(i % 2 == 0 ? first : second);
    }
  });
  CHECK(wrong == 0);
  CHECK(parameter_bytes(predictor) == sb::KiB(64));
}

TEST_CASE("A Predictor refuses bad requests, and goes on") {
  Setup s({.model = {.embedding = 2}, .weighted = true, .edge_features = true});
  sb::Predictor predictor(s.saved, s.dataset);
  const Floats expected = predictor.predict(5);
  const Arrival arrival(s.c);
  const auto with = [&](std::span<const float> sb::NewNode::* field, const Floats& values) {
    sb::NewNode node = arrival.node();
    node.*field = values;
    return predictor.predict_new(node);
  };
  Floats out(4);
  CHECK_FAILS(predictor.predict(60), "no node 60", "among its 60");
  CHECK_FAILS(predictor.predict(Ids{1}, out), "room for 4", "give room for 3");
  CHECK_FAILS(predictor.predict_new(arrival.node(), out), "room for 4");
  CHECK_FAILS(predictor.predict_new({arrival.row, Ids{60}}), "no node 60");
  CHECK_FAILS(with(&sb::NewNode::row, Floats(4)), "4 values in `row`", "needs 5");
  CHECK_FAILS(with(&sb::NewNode::row, Floats(5, NAN)), "NaN", "`row`");
  CHECK_FAILS(with(&sb::NewNode::edge_weights, {}), "`edge_weights`", "one for each neighbour");
  CHECK_FAILS(with(&sb::NewNode::edge_features, Floats(6)), "`edge_features`", "needs 12");
  CHECK_FAILS(with(&sb::NewNode::embedding, Floats(3)), "`embedding`", "needs 2");

  CHECK_FAILS(sb::Predictor(s.saved, s.dataset, {.fanouts = {5}}), "model.safetensors", "2 layers",
              "1 fanouts");
  CHECK_FAILS(sb::Predictor(s.saved, s.dataset, {.fanouts = {5, -2}}), "a fanout of -2");
  CHECK_FAILS(predictor.set_dataset(s.lists.with(arrival.node(), false).dataset(s.dir)),
              "61 nodes");
  CHECK_FAILS(predictor.set_dataset(s.dataset.with_graph(s.dataset.graph())), "edge features");
  CHECK_FAILS(predictor.set_dataset(Lists({.shape = {4}}).dataset(s.dir)), "rows of shape");
  CHECK(predictor.predict(5) == expected);

  s.lists.rows[std::size_t{5} * 5] = INFINITY;
  predictor.set_dataset(s.lists.dataset(s.dir));
  CHECK_FAILS(predictor.predict(5), "node 5", "NaN or infinite");

  const Setup gcn(case_number(4));
  const Ids neighbor = {3};
  CHECK_FAILS(
      sb::Predictor(gcn.saved, gcn.dataset).predict_new({arrival.row, neighbor, Floats{-4}}),
      "add up to -3", "at least 0");
  const Setup plain(case_number(3));
  CHECK_FAILS(
      sb::Predictor(plain.saved, plain.dataset).predict_new({arrival.row, neighbor, Floats{1}}),
      "the graph has none");
}

}  // namespace serving
}  // namespace
