// What a memory plan promises: settings do not change the bits, and an accepted plan runs to its
// end.

#include <memory>
#include <numeric>
#include <sagebrush/sagebrush.hpp>
#include <set>
#include <string>
#include <vector>

#include "support/samplers.hpp"
#include "support/toy_dataset.hpp"
#include "support/unfused_sage.hpp"

namespace {

using PlannedContext = sb::Context<sb::Cpu>;

struct PlannedRun {
  sb::FitResult result;
  std::vector<float> parameters;
};

PlannedRun fit_planned(const sb::Dataset& dataset, const sb::AnySampler& sampler,
                       std::size_t memory, const sb::FitOptions& options, std::size_t threads = 1) {
  PlannedContext ctx({.seed = 2, .memory = memory, .threads = threads});
  const sb::Reservation stacks(ctx.budget(), "the stacks", threads * sb::KiB(4), sb::Nominal{});
  const test::UnfusedSage model(
      ctx, {.in = dataset.features().row_shape()[0], .hidden = 8, .classes = 3});
  sb::FitResult result = sb::fit(model, dataset, sampler, options);
  return {std::move(result), test::vector_of(ctx.parameters())};
}

/// Every other node sends to node 0, which sends to node 7 alone. So one in 1,500 training nodes
/// meets the hub, and so does the last validation node.
struct HubFolder : test::TempDir {
  static constexpr sb::NodeId nodes = 30'000;

  HubFolder() {
    test::Random random(3);
    std::vector<sb::NodeId> sources = {0};
    std::vector<sb::NodeId> destinations = {7};
    for (sb::NodeId node = 1; node < nodes; ++node) {
      sources.insert(sources.end(), {node, static_cast<sb::NodeId>(10 + random.below(nodes - 10))});
      destinations.insert(destinations.end(), {0, node});
    }
    sources.insert(sources.end(), destinations.begin(), destinations.end());
    sb::save_npy(*this / "edge_index.npy", sources, {2, destinations.size()});
    sb::save_npy(*this / "features.npy", random.reals(std::size_t{nodes} * 8), {nodes, 8});
    sb::save_npy(*this / "labels.npy", random.ids(nodes, 3));
    std::vector<sb::NodeId> train(1500);
    std::iota(train.begin(), train.end(), 100);
    train[777] = 7;
    sb::save_npy(*this / "train_idx.npy", train);
  }
};

std::size_t advised_budget(const std::string& error) {
  return sb::MiB(std::stod(error.substr(error.find("budget to ") + 10)));
}

/// It must hold all of a node's neighbours at once, as attention does.
struct Unreduced : sb::GraphSage<PlannedContext> {
  using GraphSage::GraphSage;
  static std::optional<sb::Reduce> neighbor_reduce(std::size_t) { return std::nullopt; }
};

/// It cannot run a layer at a time.
struct Opaque {
  sb::GraphSage<PlannedContext> inner;

  PlannedContext& context() const { return inner.context(); }
  sb::Tensor<PlannedContext> operator()(const sb::Tensor<PlannedContext>& x,
                                        std::span<const sb::Block> blocks) const {
    return inner(x, blocks);
  }
};

}  // namespace

TEST_CASE("Threads, workers, readers, caches and saving never change how batches split",
          "[threads]") {
  const test::ToyDataset folder({4, 10, 10});
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = {3, 3}});
  const sb::FitOptions usual{.steps = 1, .evaluate = false};
  std::vector<sb::FitOptions> others(6, usual);
  others[0].workers = 0;
  others[1].workers = 8;
  others[2].storage.reader = sb::ReadMethod::pread;
  others[3].storage.cache = sb::Caching::lru;
  others[4].storage.cache = sb::Caching::sweep;
  others[5].on_checkpoint = [](const sb::TrainingState&) {};

  std::set<std::size_t> part_sizes;
  for (const double kibibytes : {1700.0, 2100.0, 2500.0, 2900.0}) {
    INFO(kibibytes << " KiB");
    const std::size_t memory = sb::KiB(kibibytes);
    const PlannedRun first = fit_planned(dataset, sampler, memory, usual);
    CHECK(first.result.split_steps == 1);
    part_sizes.insert(first.result.plan.part_size);
    const auto check_same = [&](const PlannedRun& other) {
      CHECK(other.result.plan.part_size == first.result.plan.part_size);
      CHECK(other.result.plan.part_rows == first.result.plan.part_rows);
      CHECK((other.parameters == first.parameters));
    };
    check_same(fit_planned(dataset, sampler, memory, usual, 8));
    for (const sb::FitOptions& options : others)
      check_same(fit_planned(dataset, sampler, memory, options));
  }
  CHECK(part_sizes.size() > 1);
}

TEST_CASE("A rare hub is refused before the first step, with a budget that then does") {
  const HubFolder folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::NeighborSampler sampler(dataset.graph(), {.fanouts = {-1, -1}});
  bool planned = false;
  const sb::FitOptions options{
      .epochs = 1, .evaluate = false, .on_plan = [&](const auto&) { planned = true; }};
  const std::string error =
      test::error_of([&] { fit_planned(dataset, sampler, sb::MiB(5), options); });
  REQUIRE(test::lacking(error, {"node 7", "raise the budget to "}) == test::nothing);
  CHECK_FALSE(planned);
  CHECK(fit_planned(dataset, sampler, advised_budget(error), options).result.steps == 24);
}

TEST_CASE("Layer-wise samplers pass a hub within a budget too small to list its neighbours") {
  const HubFolder folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::AnySampler sampler = GENERATE(true, false)
                                     ? sb::AnySampler(sb::LadiesSampler(dataset.graph()))
                                     : sb::FastGcnSampler(dataset.graph());
  const sb::FitOptions options{
      .epochs = 1, .optimizer = sb::SgdOptions{.lr = 0.1F}, .evaluate = false};
  const PlannedRun tight = fit_planned(dataset, sampler, sb::MiB(4), options);
  CHECK(tight.result.plan.part_candidates < HubFolder::nodes / 2);
  CHECK(test::relative_error(tight.parameters,
                             fit_planned(dataset, sampler, 0, options).parameters) < 1e-5);
}

TEST_CASE("A sampler either runs an epoch past a hub or is refused before it starts") {
  const HubFolder folder;
  const auto dataset = sb::Dataset::open(folder.path());
  const sb::Graph& graph = dataset.graph();
  const std::vector<test::NamedSampler> samplers = {
      {"labor", sb::LaborSampler(graph)},
      {"importance",
       sb::NeighborSampler(graph, {.importance = sb::Importance::by_source(influence(graph))})},
      {"saint", sb::SaintSampler(graph, {.method = sb::Saint::edge, .nodes = 2000, .batches = 4})},
      {"full", sb::FullSampler(graph)}};
  for (const test::NamedSampler& named : samplers) {
    INFO(named.name);
    bool planned = false;
    try {
      fit_planned(
          dataset, named.sampler, sb::MiB(3.5),
          {.epochs = 1, .evaluate = false, .on_plan = [&](const auto&) { planned = true; }});
      CHECK(named.name != "full");
    } catch (const sb::BudgetError& error) {
      CHECK_FALSE(planned);
      CHECK(named.name != "labor");
      CHECK(test::lacking(error.what(), {"for node ", "raise the budget to "}) == test::nothing);
    }
  }
}

TEST_CASE("A huge fanout with replacement is refused without being drawn") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  // One seed would have 10^18 edges.
  const sb::NeighborSampler sampler(dataset.graph(),
                                    {.fanouts = {1'000'000'000, 1'000'000'000}, .replace = true});
  CHECK_FAILS(fit_planned(dataset, sampler, sb::MiB(8), {}), "one seed at a time",
              "lower the fanouts");
}

TEST_CASE("A scratch folder that evaluation cannot use is refused before the first step") {
  const test::ToyDataset folder;
  const auto dataset = sb::Dataset::open(folder.path());
  bool planned = false;
  const sb::FitOptions options{.storage = {.scratch = folder / "absent"},
                               .on_plan = [&](const auto&) { planned = true; }};
  CHECK_FAILS(fit_planned(dataset, sb::NeighborSampler(dataset.graph()), 0, options), "absent",
              "evaluation");
  CHECK_FALSE(planned);

  // Rows of 3,000 bytes: those of nodes 0 and 1 touch two blocks, and node 10's touches two more.
  sb::Budget budget(sb::MiB(1));
  const std::vector<sb::NodeId> nodes = {0, 1, 10};
  const sb::detail::Reach reach(budget, dataset.graph(), test::ToyDataset::nodes, nodes, 0);
  CHECK(sb::detail::sparse_file_bytes(reach, 0, 3000) == 4 * sb::KiB(4));
}

TEST_CASE("A hub that evaluation cannot hold is refused before the first step") {
  const HubFolder folder;
  std::vector<sb::NodeId> val(600);
  std::iota(val.begin(), val.end(), 100);
  sb::save_npy(folder / "train_idx.npy", std::vector<sb::NodeId>{50, 51});
  val.back() = 7;
  sb::save_npy(folder / (GENERATE(true, false) ? "val_idx.npy" : "test_idx.npy"), val);
  const auto dataset = sb::Dataset::open(folder.path());
  const bool is_layerwise = GENERATE(true, false);
  bool planned = false;
  const auto run = [&](std::size_t memory) {
    PlannedContext ctx({.memory = memory, .threads = 1});
    const sb::GraphSageOptions shape{.in = 8, .hidden = 8, .classes = 3};
    const sb::FitOptions options{.epochs = 1, .on_plan = [&](const auto&) { planned = true; }};
    if (is_layerwise) return sb::fit(Unreduced(ctx, shape), dataset, options);
    return sb::fit(Opaque{{ctx, shape}}, dataset, options);
  };
  const std::string error = test::error_of([&] { run(sb::MiB(5)); });
  CHECK(test::lacking(error, {is_layerwise ? "node 0" : "node 7", "evaluation"}) == test::nothing);
  CHECK_FALSE(planned);
  CHECK(run(is_layerwise ? advised_budget(error) : sb::MiB(16)).steps == 1);
}
