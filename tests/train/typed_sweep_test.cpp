#include <sagebrush/model/network.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/task/link_task.hpp>

#include "support/check.hpp"
#include "support/typed_data.hpp"

namespace {

/// Papers have badly scaled floats and authors bytes, both in files. Venues have their rows in
/// memory, and tags have none. Two relations join the papers.
struct SweptLibrary : test::TempDir {
  static constexpr sb::NodeId papers = 9000;
  static constexpr sb::NodeId authors = 7000;
  static constexpr sb::NodeId tags = 30;
  static constexpr sb::NodeId venues = 200;

  SweptLibrary() {
    test::Random random(5);
    const sb::GraphTypes types(
        {{"paper", papers}, {"tag", tags}, {"author", authors}, {"venue", venues}},
        {{0, "cites", 0},
         {2, "writes", 0},
         {0, "extends", 0},
         {1, "on", 0},
         {3, "prints", 0},
         {0, "by", 2},
         {0, "about", 1}});
    std::vector<test::TypedEdge> edges;
    for (sb::TypeId r = 0; r < types.relations().size(); ++r) {
      const sb::Relation& relation = types.relations()[r];
      const std::size_t sources = types.node_types()[relation.from].count;
      for (sb::NodeId to = types.first(relation.to); to < types.first(relation.to + 1U); ++to) {
        for (const sb::NodeId from : random.ids(random.below(to % 64 == 0 ? 40 : 5), sources))
          edges.push_back({types.first(relation.from) + from, to, r});
      }
    }
    graph = test::typed_graph(types, edges);
    weights = random.reals(edges.size());
    std::vector<float> words = random.reals(std::size_t{papers} * 301);
    for (float& word : words) word = 900 + (40 * word);
    sb::save_npy(*this / "papers.npy", words, {papers, 301});
    std::vector<std::uint8_t> bytes(std::size_t{authors} * 70);
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random.below(256));
    sb::save_npy(*this / "authors.npy", bytes, {authors, 70});
    places = random.reals(std::size_t{venues} * 9);
    labels.assign(graph.num_nodes(), -1);
    for (std::size_t paper = 0; paper < papers; ++paper)
      labels[paper] = static_cast<sb::Label>(random.below(3));
  }

  sb::Dataset dataset(bool weighted = false) const {
    return sb::Dataset::from(weighted ? graph.with_weights(weights) : graph,
                             {{"paper", sb::AnyFeatureStore::open(*this / "papers.npy")},
                              {"author", sb::AnyFeatureStore::open(*this / "authors.npy")},
                              {"venue", sb::MemoryStore(places, {9})}},
                             {.labels = labels});
  }

  sb::Graph graph = sb::Graph::from_edges({}, {});
  std::vector<float> weights;
  std::vector<float> places;
  std::vector<sb::Label> labels;
};

struct TypedSweptRun {
  sb::FitResult result;
  std::vector<float> parameters;
};

/// `task` may be a Dataset.
TypedSweptRun train_typed(double mebibytes, const auto& task, const sb::ModelSpec& spec,
                          sb::FitOptions options, sb::Caching cache) {
  sb::Context<sb::Cpu> ctx({.seed = 1, .memory = sb::MiB(mebibytes), .threads = 2});
  options.evaluate = false;
  options.storage.cache = cache;
  sb::FitResult result = sb::fit(sb::Network(ctx, spec), task, options);
  return {std::move(result), test::vector_of(ctx.parameters())};
}

}  // namespace

TEST_CASE("Sweeps over node types give the bits of training in memory", "[threads]") {
  const SweptLibrary library;
  for (const bool weighted : {false, true}) {
    const sb::Dataset dataset = library.dataset(weighted);
    const sb::ModelSpec spec =
        sb::spec_for(dataset, {.hidden = 4,
                               .reduce = weighted ? sb::Reduce::sum : sb::Reduce::mean,
                               .dropout = 0.2F,
                               .arch = weighted ? sb::Arch::rgcn : sb::Arch::sage});
    // A fanout over 16 gives a node several sums for one relation.
    const sb::FitOptions options{.fanouts = {2, weighted ? 4 : 20}, .batch_size = 12, .steps = 30};
    const TypedSweptRun in_memory = train_typed(0, dataset, spec, options, sb::Caching::automatic);
    const TypedSweptRun swept = train_typed(21, dataset, spec, options, sb::Caching::sweep);
    REQUIRE(in_memory.result.plan.in_place);
    CHECK(swept.result.plan.sweep_parts > 1);
    CHECK(swept.result.plan.sweep_parts < options.steps);
    CHECK(swept.result.split_steps == 0);
    CHECK((swept.parameters == in_memory.parameters));
  }
}

TEST_CASE("With node types, a sweep is chosen where it takes fewer reads than the caches") {
  const SweptLibrary library;
  const sb::Dataset dataset = library.dataset();
  const sb::ModelSpec spec = sb::spec_for(dataset, {.hidden = 4});
  const sb::FitOptions options{.fanouts = {3, 4}, .batch_size = 128, .steps = 3};
  const TypedSweptRun swept = train_typed(20, dataset, spec, options, sb::Caching::automatic);
  const TypedSweptRun cached = train_typed(20, dataset, spec, options, sb::Caching::look_ahead);
  CHECK(swept.result.plan.sweep_parts != 0);
  CHECK(swept.result.split_steps == 3);
  CHECK(2 * swept.result.storage.reads < cached.result.storage.reads);
  CHECK((swept.parameters == cached.parameters));
}

TEST_CASE("A sweep over node types serves links") {
  const SweptLibrary library;
  const sb::LinkTask task(library.dataset(),
                          {.split = {.relations = {"writes"}}, .share_negatives = 1});
  const sb::ModelSpec spec = sb::spec_for(task, {.hidden = 4});
  const sb::FitOptions options{.fanouts = {2, 4}, .batch_size = 32, .steps = 4};
  const TypedSweptRun swept = train_typed(64, task, spec, options, sb::Caching::sweep);
  CHECK(swept.result.plan.sweep_parts != 0);
  CHECK((swept.parameters ==
         train_typed(64, task, spec, options, sb::Caching::automatic).parameters));
}

TEST_CASE("A sweep is refused if a type with features needs each of its neighbours") {
  const test::TypedShop shop(12, {3});
  const sb::Dataset dataset = shop.dataset();
  sb::ModelSpec only_embedded = sb::spec_for(dataset, {.embedding = 2});
  std::erase_if(only_embedded.inputs, [](const sb::InputSpec& input) {
    return input.type == "item" ? input.kind == sb::InputKind::features
                                : input.type == "user" && input.kind == sb::InputKind::embedding;
  });
  for (const sb::ModelSpec& spec : {sb::spec_for(dataset, {.reduce = sb::Reduce::max}),
                                    sb::spec_for(dataset, {.embedding = 2}), only_embedded}) {
    CHECK_FAILS(train_typed(0, dataset, spec, {.steps = 1}, sb::Caching::sweep), "a sweep needs",
                "'auto'");
  }
}
