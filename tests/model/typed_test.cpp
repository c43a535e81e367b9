#include <map>
#include <numeric>
#include <sagebrush/data/open_features.hpp>
#include <sagebrush/infer/predictor.hpp>
#include <sagebrush/model/match_dataset.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/export_weights.hpp>
#include <set>

#include "support/check.hpp"
#include "support/typed_data.hpp"

namespace {

using TypedContext = sb::Context<sb::Cpu>;

sb::FitOptions typed_options(std::size_t epochs) {
  return {.fanouts = {4, 2},
          .batch_size = 24,
          .epochs = epochs,
          .optimizer = sb::AdamOptions{.lr = 0.03F}};
}

/// The outputs of one batch with every neighbour.
std::vector<float> typed_outputs(const sb::Network<TypedContext>& model, const sb::Dataset& dataset,
                                 std::span<const sb::NodeId> nodes) {
  model.attach(dataset);
  sb::Loader loader(model.context(), sb::NeighborSampler(dataset.graph(), {.fanouts = {-1, -1}}),
                    dataset.source(), dataset.labels(), nodes,
                    {.batch_size = nodes.size(), .shuffle = false, .workers = 0});
  std::vector<float> values;
  for (const sb::Batch& batch : loader.epoch(0)) {
    sb::Tape tape(model.context(), sb::Mode::evaluate);
    values = model(tape.input(batch), batch.blocks).to_vector();
  }
  return values;
}

}  // namespace

TEST_CASE("A NeighborSampler gives each relation its own fanouts") {
  const test::TypedShop shop;
  const sb::Graph& graph = shop.graph;
  const bool replace = GENERATE(false, true);
  const sb::NeighborSampler sampler(
      graph, {.fanouts = {2}, .replace = replace, .relation_fanouts = {{"item:seen:user", {3}}}});
  std::vector<sb::NodeId> seeds(graph.num_nodes());
  std::iota(seeds.begin(), seeds.end(), 0);
  sb::Sample sample;
  sampler.sample({.seeds = seeds, .key = sb::RandomKey(1), .edge_ids = true}, sample);
  const sb::Block& block = sample.blocks().front();
  for (const sb::NodeId node : seeds) {
    const sb::EdgeRange all = graph.in_edges(node);
    std::map<sb::TypeId, std::size_t> expected;
    for (sb::EdgeId e = all.first; e < all.first + all.count; ++e) {
      const sb::TypeId relation = graph.edge_relations()[e];
      const std::size_t fanout = relation == 2 ? 3 : 2;
      expected[relation] = replace ? fanout : std::min(expected[relation] + 1, fanout);
    }
    std::map<sb::TypeId, std::size_t> drawn;
    std::set<sb::EdgeId> distinct;
    for (sb::EdgeId e = block.edges().offsets[node]; e < block.edges().offsets[node + 1]; ++e) {
      const sb::EdgeId id = block.edge_ids()[e];
      REQUIRE((id - all.first < all.count && graph.source(id) == block.edges().sources[e]));
      ++drawn[graph.edge_relations()[id]];
      CHECK((distinct.insert(id).second || replace));
    }
    CHECK(drawn == expected);
  }

  std::map<sb::EdgeId, double> counts;
  for (std::uint64_t key = 0; key < 600; ++key) {
    sampler.sample(
        {.seeds = std::span(seeds).first(1), .key = sb::RandomKey(key), .edge_ids = true}, sample);
    for (const sb::EdgeId id : sample.blocks().front().edge_ids()) {
      if (graph.edge_relations()[id] == 2) ++counts[id];
    }
  }
  std::vector<double> seen;
  seen.reserve(counts.size());
  for (const auto& entry : counts) seen.push_back(entry.second);
  CHECK(seen.size() == shop.items + 4);
  CHECK(test::looks_uniform(seen));
}

TEST_CASE("A folder with node types opens as the dataset that it was written from") {
  const test::TypedShop shop;
  const test::fs::path folder = shop.prepared();
  const auto opened = sb::Dataset::open(folder);
  CHECK(opened.schema() == shop.dataset().schema());
  CHECK(*opened.graph().types() == *shop.graph.types());
  CHECK(test::vector_of(opened.graph().edge_relations()) ==
        test::vector_of(shop.graph.edge_relations()));
  CHECK(opened.source(0).gather<float>(std::vector<sb::NodeId>{1}) ==
        std::vector{shop.ages[2], shop.ages[3]});
  CHECK(opened.source(2).is_blank());
  CHECK_FAILS(opened.features(), "node types");
  CHECK_FAILS(sb::open_features(folder), "node types", "open one type's file");
  CHECK(sb::open_features(folder / "type0_features.npy").size() == opened.source(0).size());

  sb::save_npy(folder / "type0_features.npy", shop.ages, {60, 4});
  CHECK_FAILS(sb::Dataset::open(folder), "type0_features.npy", "60 rows", "120 nodes");
  test::write_file(folder / "types.tsv", "sagebrush-types\t1\nnode\tuser\tmany\n");
  CHECK_FAILS(sb::Dataset::open(folder), "types.tsv", "line 2");
}

TEST_CASE("A model with node types learns, and is saved with its scaling") {
  const test::TypedShop shop;
  const sb::Dataset dataset = shop.dataset();
  const sb::Arch arch = GENERATE(sb::Arch::sage, sb::Arch::rgcn);
  TypedContext ctx({.threads = 1});
  const sb::Network model(
      ctx, sb::spec_for(dataset, {.hidden = 8, .dropout = 0.1F, .encoder = {6}, .arch = arch}));
  const sb::FitResult result = sb::fit(model, dataset, typed_options(6));
  CHECK(result.test.value_or(sb::Evaluation()).accuracy > 0.9);
  CHECK(result.schema.labelled_types == std::vector<std::string>{"user"});

  const std::vector<sb::NodeId> nodes = {212, 0, 130, 119, 5, 130};
  const std::vector<float> streamed = sb::infer(model, dataset, nodes).values;
  CHECK(test::relative_error(streamed, typed_outputs(model, dataset, nodes)) < 1e-5);
  sb::save_model(shop.folder / "model", model);
  const auto saved = sb::SavedModel::open(shop.folder / "model");
  CHECK(saved.weights.schema == result.schema);
  CHECK(sb::match_dataset(saved, dataset).warnings.empty());
  TypedContext other({.threads = 1});
  CHECK(sb::infer(saved.rebuild(other), dataset, nodes).values == streamed);
  const sb::Predictor predictor(saved, dataset);
  CHECK(test::relative_error(predictor.predict(nodes), streamed) < 1e-5);
  CHECK_FAILS(predictor.predict_new({}), "node types");
}

TEST_CASE("With node types, a batch has the same gradients whole and in parts") {
  const test::TypedShop shop(30, {3});
  const sb::Dataset dataset =
      sb::Dataset::from(shop.graph, {{"user", sb::MemoryStore(test::Random(1).reals(120), {1})},
                                     {"item", sb::MemoryStore(test::Random(2).reals(90), {3})},
                                     {"tag", sb::MemoryStore(test::Random(3).reals(12), {2})}});
  const std::vector<sb::NodeId> seeds = {3, 125, 7, 151, 0, 130};
  const std::vector<sb::Label> labels(dataset.num_nodes(), 1);
  const auto gradients = [&](std::size_t part_size) {
    TypedContext ctx({.threads = 1});
    const sb::Network model(ctx,
                            sb::spec_for(dataset, {.hidden = 8, .classes = 2, .dropout = 0.4F}));
    sb::Loader loader(ctx, sb::NeighborSampler(shop.graph, {.fanouts = {2, 2}}), dataset.source(),
                      labels, seeds, {.workers = 0, .part_size = part_size});
    for (const sb::Batch& batch : loader.epoch(0)) {
      sb::Tape tape(ctx);
      tape.backward(sb::cross_entropy(model(tape.input(batch), batch.blocks), batch.labels));
    }
    return test::vector_of(ctx.gradients());
  };
  CHECK(test::relative_error(gradients(1), gradients(0)) < 1e-5);
}

TEST_CASE("Training with node types resumes exactly, and does not depend on the cache") {
  const test::TypedShop shop(600, {30});
  const sb::Dataset dataset = shop.dataset();
  const sb::ModelSpec spec = sb::spec_for(dataset, {.hidden = 4, .dropout = 0.2F});
  sb::FitOptions options = typed_options(2);
  options.evaluate = false;
  TypedContext whole({.threads = 1});
  sb::fit(sb::Network(whole, spec), dataset, options);

  TypedContext first({.threads = 1});
  const sb::Network begun(first, spec);
  options.epochs = 1;
  options.on_checkpoint = [&](const sb::TrainingState& state) {
    sb::save_checkpoint(shop.folder / "run", begun, state);
  };
  sb::fit(begun, dataset, options);
  TypedContext second({.threads = 1});
  options.epochs = 2;
  options.on_checkpoint = {};
  options.resume = sb::SavedModel::open(shop.folder / "run").training;
  options.storage.cache = sb::Caching::look_ahead;
  CHECK_FALSE(sb::fit(sb::Network(second, spec), dataset, options).plan.in_place);
  CHECK(test::vector_of(second.parameters()) == test::vector_of(whole.parameters()));
}

TEST_CASE("Node types share a budget that one type's features exceed, with a hub") {
  const test::TypedShop shop(72000, {120});
  const sb::Dataset dataset = shop.dataset();
  const sb::ModelSpec spec = sb::spec_for(dataset, {.hidden = 4});
  TypedContext small({.memory = sb::MiB(9), .threads = 1});
  const sb::Network model(small, spec);
  sb::FitOptions options = typed_options(2);
  options.evaluate = false;
  const sb::FitResult result = sb::fit(model, dataset, options);
  CHECK_FALSE(result.plan.in_place);
  CHECK(result.storage.cache_hits > 0);
  CHECK(result.storage.bytes_read > 0);

  TypedContext large({.threads = 1});
  const sb::Network copy(large, spec);
  sb::load_weights(copy, sb::weights_of(model));
  const std::vector<sb::NodeId> nodes = {3, 0, 119, 125};
  CHECK(test::relative_error(sb::infer(model, dataset, nodes).values,
                             typed_outputs(copy, dataset, nodes)) < 1e-4);
}

TEST_CASE("What cannot take node types, and data of other types, are refused by name") {
  const test::TypedShop shop;
  const sb::Dataset dataset = shop.dataset();
  const sb::Graph& graph = shop.graph;
  const sb::MemoryStore ages(shop.ages, {2});
  CHECK_FAILS(sb::Dataset::from(graph, {{"item", ages}}), "120 rows", "90 nodes", "'item'");
  CHECK_FAILS(sb::Dataset::from(graph, {{"users", ages}}), "'users'", "no node type");
  CHECK_FAILS(sb::NeighborSampler(graph, {.relation_fanouts = {{"buys", {1, 1}}}}),
              "no relation buys", "user:buys:item");
  CHECK_FAILS(sb::NeighborSampler(graph, {.fanout_rule = sb::fanout_by_degree(graph)}),
              "fanout rule", "node types");

  TypedContext ctx({.threads = 1});
  CHECK_FAILS(sb::Network(ctx, sb::spec_for(dataset, {.arch = sb::Arch::gat})), "gat",
              "node types");
  CHECK_FAILS(
      sb::Network(ctx, sb::ModelSpec::stack({.shape = {2}, .classes = 3, .arch = sb::Arch::rgcn})),
      "rgcn", "need node types");
  TypedContext plain({.threads = 1});
  CHECK_FAILS(
      sb::fit(sb::Network(plain, sb::ModelSpec::stack({.shape = {2}, .classes = 3})), dataset),
      "node types", "spec_for");

  const sb::Network model(ctx, sb::spec_for(dataset, {.hidden = 4, .encoder = {2}}));
  CHECK_FAILS(sb::LaborSampler(graph), "LaborSampler", "node types");
  CHECK_FAILS(sb::LadiesSampler(graph), "LadiesSampler", "node types");
  CHECK_FAILS(sb::SaintSampler(graph), "SaintSampler", "node types");
  sb::fit(model, dataset, typed_options(1));
  const std::vector<sb::NodeId> nodes = {0};
  const sb::TypeFeatures items{"item", dataset.source(1)};
  const auto infer_on = [&](const sb::Graph& edges, std::vector<sb::TypeFeatures> features) {
    return sb::infer(model, sb::Dataset::from(edges, std::move(features)), nodes);
  };
  CHECK_FAILS(infer_on(graph, {items}), "'user' has no features");
  CHECK_FAILS(infer_on(graph, {items, {"user", ages, {"income", "age"}}}), "'user'", "columns");
  std::vector<sb::Relation> relations = test::vector_of(graph.types()->relations());
  relations[2].name = "returned";
  const sb::Graph renamed =
      graph.with_types({test::vector_of(graph.types()->node_types()), relations},
                       test::vector_of(graph.edge_relations()));
  CHECK_FAILS(infer_on(renamed, {items, {"user", ages}}), "item:returned:user", "lacks");
}

TEST_CASE("A dataset with types lends its source to another, with other labels") {
  const test::TypedShop shop;
  const sb::Dataset dataset = shop.dataset();
  const auto other = sb::Dataset::from(dataset.graph(), dataset.source(),
                                       {.labels = std::vector<sb::Label>(dataset.num_nodes(), 1)});
  std::vector<sb::TypeSchema> expected = dataset.schema().node_types;
  expected[0].feature_names.clear();
  CHECK(other.schema().node_types == expected);
  CHECK_FAILS(
      sb::Dataset::from(dataset.graph(), dataset.source(), {}, {}, {.graph_offsets = {0, 216}}),
      "set of graphs");
}

TEST_CASE("A model without types draws from all of a node's edges alike") {
  const test::TypedShop shop;
  const sb::MemoryStore rows(std::vector<float>(shop.graph.num_nodes()), {1});
  const std::vector<sb::NodeId> seeds = {0};
  const std::vector<sb::Label> labels(shop.graph.num_nodes());
  TypedContext ctx({.threads = 1});
  sb::Loader loader(ctx, sb::NeighborSampler(shop.graph, {.fanouts = {4}}), sb::AnySource(rows),
                    labels, seeds, {.workers = 0, .edge_ids = true});
  std::size_t bought = 0;
  for (std::size_t epoch = 0; epoch < 50; ++epoch) {
    for (const sb::Batch& batch : loader.epoch(epoch)) {
      for (const sb::EdgeId id : batch.blocks.front().edge_ids())
        bought += shop.graph.edge_relations()[id] == 1 ? 1U : 0U;
    }
  }
  // 4 of the node's 98 edges are purchases, so about 8 of these 200 draws are.
  CHECK((bought > 0 && bought < 25));
}

TEST_CASE("DistMult's vectors refuse reordered relations, and no export drops them") {
  const test::TypedShop shop(90, {3});
  const sb::Dataset dataset = shop.dataset();
  sb::ModelSpec spec = sb::spec_for(dataset, {.hidden = 4});
  spec.head.relations = 4;
  TypedContext ctx({.threads = 1});
  const sb::Network model(ctx, spec);
  model.attach(dataset);
  sb::save_model(shop.folder / "model", model);
  const auto saved = sb::SavedModel::open(shop.folder / "model");
  for (const sb::Library library : {sb::Library::pyg, sb::Library::torch})
    CHECK_FAILS(sb::export_weights(saved, library, shop.folder / "out.safetensors"), "DistMult");

  std::vector<sb::Relation> relations = test::vector_of(shop.graph.types()->relations());
  std::swap(relations[2], relations[3]);
  std::vector<sb::TypeId> by_edge = test::vector_of(shop.graph.edge_relations());
  for (sb::TypeId& r : by_edge) r = r < 2 ? r : static_cast<sb::TypeId>(5 - r);
  const sb::Dataset reordered = dataset.with_graph(shop.graph.with_types(
      {test::vector_of(shop.graph.types()->node_types()), relations}, by_edge));
  CHECK_FAILS(model.attach(reordered), "another order", "item:seen:user, tag:on:item");
  CHECK_FAILS(sb::match_dataset(saved, reordered), "another order");
}

TEST_CASE("A type whose cache is too small for a batch does not stop the others' look-ahead") {
  const test::TypedShop shop(9000, {30});
  const sb::Dataset dataset = shop.dataset();
  TypedContext ctx({.threads = 1});
  const auto bytes = [&](sb::TypeId type, std::size_t slots) {
    const sb::AnySource& rows = dataset.source(type);
    return sb::detail::CacheSizes::with_slots(slots, sb::CachePolicy::look_ahead, rows.row_bytes(),
                                              rows.size())
        .bytes(rows.row_bytes());
  };
  const sb::RowCache items(ctx.budget(), shop.dataset().source(1), {bytes(1, 2)});
  const sb::RowCache users(ctx.budget(),
                           sb::MemoryStore(std::vector<float>(std::size_t{120} * 256), {256}),
                           {sb::KiB(100)});
  const sb::detail::TypedRows rows(shop.graph, {users, items, dataset.source(2)});
  REQUIRE((users.forecast() != nullptr && items.forecast() != nullptr));
  std::vector<sb::NodeId> batch(40);
  std::iota(batch.begin(), batch.end(), 110);
  sb::Forecast& forecast = *rows.forecast();
  for (int i = 0; i < 3; ++i) CHECK((forecast.has_room() && forecast.announce(batch)));
  CHECK(forecast.is_next(batch));
}
