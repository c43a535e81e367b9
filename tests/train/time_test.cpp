// Training, evaluation and prediction on graphs with times.

#include <algorithm>
#include <numeric>
#include <sagebrush/infer/predictor.hpp>
#include <sagebrush/model/spec_for.hpp>
#include <sagebrush/train/control_variates.hpp>
#include <sagebrush/train/saved_model.hpp>

#include "support/array_folder.hpp"
#include "support/check.hpp"
#include "support/timed.hpp"

namespace {

using TimedContext = sb::Context<sb::Cpu>;
using TimedNetwork = sb::Network<TimedContext>;

/// Node v appears at time v * 50 / nodes, and no edge is earlier than its ends.
struct TimedWorld {
  TimedWorld(std::size_t count, std::size_t edges, std::size_t columns = 4)
      : nodes(count), width(columns) {
    test::Random random(1);
    rows = random.reals(nodes * width);
    for (float& value : rows) value *= 20;  // So that they are scaled.
    events = test::random_events(random, nodes, edges, 0, 50);
    for (test::Event& event : events)
      event.time = std::max({event.time, born(event.from), born(event.to)});
  }

  sb::Time born(std::size_t node) const {
    const std::size_t time = node * 50 / nodes;
    return static_cast<sb::Time>(time);
  }

  /// Drops, rewires and adds edges from `time` on, and changes the rows of later nodes.
  TimedWorld with_another_future(std::size_t time) const {
    TimedWorld other = *this;
    test::Random random(2);
    std::erase_if(other.events,
                  [&](const test::Event& e) { return e.time >= static_cast<sb::Time>(time); });
    for (test::Event event : test::random_events(random, nodes, 2 * events.size(), time, 50)) {
      event.weight *= 100;
      other.events.push_back(event);
    }
    for (std::size_t i = 0; i < rows.size(); ++i) {
      if (born(i / width) > static_cast<sb::Time>(time)) other.rows[i] = 1000 * random.real();
    }
    return other;
  }

  sb::Dataset dataset() const {
    std::vector<sb::Time> times;
    std::vector<sb::Label> labels;
    for (std::size_t node = 0; node < nodes; ++node) {
      times.push_back(born(node));
      labels.push_back(rows[node * width] > 0 ? 1 : 0);
    }
    return sb::Dataset::from(test::graph_of_events(events, nodes).with_node_times(times),
                             sb::MemoryStore(rows, {width}), {.labels = labels});
  }

  std::size_t nodes;
  std::size_t width;
  std::vector<float> rows;
  std::vector<test::Event> events;
};

sb::ModelSpec timed_spec(std::size_t width = 4, sb::Arch arch = sb::Arch::sage) {
  return sb::ModelSpec::stack(
      {.shape = {width}, .hidden = 8, .classes = 2, .dropout = 0.2F, .arch = arch});
}

}  // namespace

TEST_CASE("Changing the future changes no weight and no earlier prediction", "[time]") {
  const TimedWorld world(50, 900);
  const TimedWorld other = world.with_another_future(40);
  for (const sb::Temporal strategy : {sb::Temporal::last, sb::Temporal::uniform}) {
    for (const bool of_pairs : {false, true}) {
      INFO(name_of(strategy) << (of_pairs ? " pairs" : " nodes"));
      const auto run = [&](const TimedWorld& from) {
        const sb::Dataset dataset = from.dataset();
        TimedContext ctx({.seed = 3, .memory = sb::MiB(32), .threads = 1});
        const TimedNetwork model(ctx, timed_spec());
        const sb::TemporalSampler sampler(dataset.graph(), {{3, 2}, strategy});
        const sb::FitOptions options{.batch_size = 32, .epochs = 1};
        const sb::FitResult result =
            of_pairs
                ? sb::fit(model, test::TimedRatings(dataset, std::span(world.events).first(200)),
                          sampler, options)
                : sb::fit(model, dataset, sampler, options);
        std::vector<float> past = sb::infer(model, dataset, dataset.val(), {.time = 40}).values;
        past.push_back(static_cast<float>(result.val.value().loss));
        past.insert(past.end(), ctx.parameters().begin(), ctx.parameters().end());
        return std::pair(past, sb::infer(model, dataset, dataset.val(), {.time = 41}).values);
      };
      const auto ours = run(world);
      const auto theirs = run(other);
      CHECK(ours.first == theirs.first);
      CHECK(ours.second != theirs.second);
    }
  }
}

TEST_CASE("A timed output with every neighbour is that of the graph's past", "[time]") {
  const TimedWorld world(50, 400);
  const sb::Dataset dataset = world.dataset();
  const auto before = [&](sb::Time time) {
    std::vector<test::Event> events = world.events;
    std::erase_if(events, [&](const test::Event& event) { return event.time >= time; });
    const sb::Graph timed = test::graph_of_events(events, world.nodes);
    std::vector<sb::NodeId> from;
    std::vector<sb::NodeId> to;
    for (sb::NodeId node = 0; node < world.nodes; ++node) {
      std::ranges::copy(timed.neighbors(node), std::back_inserter(from));
      to.resize(from.size(), node);
    }
    return dataset.with_graph(sb::Graph::from_edges(from, to, {.num_nodes = world.nodes})
                                  .with_weights(test::vector_of(timed.weights())));
  };
  for (const sb::Arch arch : {sb::Arch::sage, sb::Arch::gat}) {
    TimedContext ctx({.memory = sb::MiB(32), .threads = 1});
    const TimedNetwork model(ctx, timed_spec(4, arch));
    const std::vector<sb::NodeId> nodes = {45, 3, 20, 3};
    for (const std::size_t layers : {0U, 1U}) {
      CHECK(test::relative_error(
                sb::infer(model, dataset, nodes, {.layers = layers, .time = 35}).values,
                sb::infer(model, before(35), nodes, {.layers = layers}).values) < 1e-5);
    }
    const test::TimedRatings task(dataset, std::span(world.events).first(24));
    double loss = 0;
    for (std::size_t item = 0; item < task.items(sb::Split::val); ++item) {
      const std::vector<sb::NodeId> ends = {task.pairs[1][item].from, task.pairs[1][item].to};
      const std::vector<float> y = sb::infer(model, before(task.times[1][item]), ends).values;
      loss += std::pow((y[0] * y[2]) + (y[1] * y[3]) - task.ratings[1][item], 2);
    }
    const sb::Evaluation found = sb::evaluate(model, task, sb::Split::val, {.batch_size = 3});
    CHECK(std::abs((found.loss * static_cast<double>(task.items(sb::Split::val))) - loss) <
          1e-4 * loss);
  }
}

TEST_CASE("A timed run resumes to the same bits, and its file says how it sampled", "[time]") {
  const TimedWorld world(50, 900);
  const sb::Dataset dataset = world.dataset();
  const test::TimedRatings task(dataset, std::span(world.events).first(200));
  const sb::TemporalSamplerOptions how{{3, 2}, sb::Temporal::uniform};
  const sb::TemporalSampler sampler(dataset.graph(), how);
  sb::FitOptions options{.fanouts = how.fanouts, .batch_size = 16, .epochs = 2};
  TimedContext whole({.seed = 4, .memory = sb::MiB(32), .threads = 1});
  const TimedNetwork trained(whole, timed_spec());
  const sb::FitResult result = sb::fit(trained, task, sampler, options);

  const test::TempDir folder;
  TimedContext first({.seed = 4, .memory = sb::MiB(32), .threads = 1});
  const TimedNetwork model(first, timed_spec());
  sb::FitOptions stopping = options;
  stopping.should_stop = [steps = 0]() mutable { return ++steps == 2; };
  stopping.on_checkpoint = [&](const sb::TrainingState& state) {
    sb::save_checkpoint(folder / "run", model, state);
  };
  CHECK(sb::fit(model, task, sampler, stopping).ending == sb::Ending::interrupted);
  const sb::SavedModel saved = sb::SavedModel::open(folder / "run");
  CHECK(saved.weights.schema.value_or(sb::Schema()).temporal == how);
  TimedContext second({.seed = 4, .memory = sb::MiB(32), .threads = 1});
  const TimedNetwork resumed = saved.rebuild(second);
  options.resume = saved.training;
  std::vector<sb::Time> later = test::vector_of(dataset.graph().edge_times());
  later.front() += 1;
  const sb::Dataset moved = dataset.with_graph(dataset.graph().with_edge_times(later));
  CHECK_FAILS(
      sb::fit(resumed, test::TimedRatings(moved, std::span(world.events).first(200)), options),
      "edges");
  sb::fit(resumed, task, options);
  CHECK(std::ranges::equal(second.parameters(), whole.parameters()));

  const auto test_loss = [&](const sb::EvaluateOptions& with) {
    return sb::evaluate(resumed, task, sb::Split::test, with).loss;
  };
  const double loss = result.test.value_or(sb::Evaluation()).loss;
  CHECK(std::abs(test_loss({.batch_size = 7}) - loss) < 1e-5 * loss);
  CHECK(std::abs(test_loss({.temporal = sb::Temporal::last}) - loss) > 1e-4 * loss);
  CHECK(std::abs(test_loss({.time = 10}) - loss) > 1e-4 * loss);

  sb::save_model(folder / "model", resumed);
  const sb::Predictor predictor(sb::SavedModel::open(folder / "model"), dataset);
  const std::vector<float> last =
      sb::infer(resumed, dataset, dataset.val(), {.time = sb::after_everything}).values;
  CHECK(sb::infer(resumed, dataset, dataset.val()).values == last);
  CHECK(test::relative_error(predictor.predict(dataset.val()), last) < 1e-5);
  CHECK_FAILS(predictor.predict_new({}), "has times");
}

TEST_CASE("A tight budget trains and scores a timed graph as an ample one does", "[time]") {
  constexpr std::size_t width = 32;
  const TimedWorld world(300, 6000, width);
  const sb::Dataset whole = world.dataset();
  const test::TempDir folder;
  std::vector<float> rows = world.rows;
  rows.resize(24000 * width);  // More than the budget.
  sb::save_npy(folder / "rows.npy", rows, {rows.size() / width, width});
  const sb::Dataset dataset =
      sb::Dataset::from(whole.graph(), sb::AnyFeatureStore::open(folder / "rows.npy"));
  const test::TimedRatings task(dataset, std::span(world.events).first(400));
  const auto train = [&](std::size_t memory, sb::Caching cache, const sb::ModelSpec& spec) {
    TimedContext ctx({.seed = 5, .memory = memory, .threads = 1});
    const sb::FitResult result = sb::fit(TimedNetwork(ctx, spec), task,
                                         {.fanouts = {4, 4},
                                          .batch_size = 200,
                                          .epochs = 1,
                                          .optimizer = sb::SgdOptions{.lr = 0.01F},
                                          .storage = {.cache = cache}});
    CHECK((result.split_steps != 0) == (memory < sb::MiB(64)));
    std::vector<float> values(ctx.parameters().begin(), ctx.parameters().end());
    values.push_back(static_cast<float>(result.test.value().loss));
    return values;
  };
  sb::ModelSpec spec = timed_spec(width);
  for (const sb::Caching cache : {sb::Caching::sweep, sb::Caching::automatic}) {
    CHECK(test::relative_error(train(sb::KiB(2560), cache, spec),
                               train(sb::MiB(64), sb::Caching::automatic, spec)) < 2e-5);
    // An embedding gets each node's gradient from many rows. A sweep cannot have one.
    spec.inputs.push_back(
        {.kind = sb::InputKind::embedding, .rows = dataset.num_nodes(), .width = 2});
  }
}

TEST_CASE("A folder's times are read, and labelled nodes are split by theirs", "[time]") {
  const test::ArrayFolder folder(std::vector<float>(10), {1}, std::vector<std::int64_t>(10));
  const std::vector<sb::NodeId> ends = sb::load_npy<sb::NodeId>(folder / "edge_index.npy");
  std::vector<std::int64_t> times(ends.size() / 2);
  for (std::size_t e = 0; e < times.size(); ++e)
    times[e] = (100L * ends[e]) + ends[times.size() + e];
  sb::save_npy(folder / "edge_times.npy", times);
  sb::save_npy(folder / "node_times.npy", std::vector<double>{9, 8, 3, 3, 3, 3, 1, 1, 1, 0});
  const sb::Graph graph = folder.open().graph();
  for (sb::NodeId node = 0; node < 10; ++node) {
    const sb::EdgeRange edges = graph.in_edges(node);
    for (sb::EdgeId e = edges.first; e < edges.first + edges.count; ++e)
      CHECK(graph.edge_times()[e] == (100.0 * graph.source(e)) + node);
  }
  const sb::Dataset dataset = sb::Dataset::from(graph, sb::MemoryStore(std::vector<float>(10), {1}),
                                                {.labels = std::vector<sb::Label>(10)});
  CHECK(test::vector_of(dataset.train()) == std::vector<sb::NodeId>{6, 7, 8, 9});
  CHECK(test::vector_of(dataset.val()) == std::vector<sb::NodeId>{2, 3, 4, 5});
  CHECK(test::vector_of(dataset.test()) == std::vector<sb::NodeId>{0, 1});

  sb::save_npy(folder / "node_times.npy", std::vector<double>(10, NAN));
  CHECK_FAILS(folder.open(), "node_times.npy", "node 0");
  sb::save_npy(folder / "node_times.npy", std::vector<double>(9));
  CHECK_FAILS(folder.open(), "node_times.npy", "10 nodes");
}

TEST_CASE("A graph with times samples by them unasked, and refuses what would leak", "[time]") {
  const TimedWorld world(50, 400);
  const sb::Dataset dataset = world.dataset();
  TimedContext ctx({.memory = sb::MiB(32), .threads = 1});
  const TimedNetwork model(ctx, timed_spec());
  const sb::FitOptions options{.fanouts = {4, 3}, .epochs = 1};
  CHECK_FAILS(sb::fit(model, dataset, sb::LaborSampler(dataset.graph()), options),
              "read the future");
  CHECK_FAILS(
      sb::fit(model, dataset, sb::NeighborSampler(dataset.graph(), {.replace = true}), options),
      "read the future");
  const test::TimedRatings timed(dataset, world.events);
  CHECK_FAILS(sb::fit(model, static_cast<const test::RatingTask&>(timed), options),
              "when its items happen");
  CHECK_FAILS(sb::ControlVariates(model, dataset), "control variates");
  const sb::FitResult result = sb::fit(model, dataset, options);
  CHECK(result.schema.temporal == sb::TemporalSamplerOptions{{4, 3}, sb::Temporal::last});
  CHECK(result.unseen_test_nodes == 10U);

  const std::vector<sb::NodeId> node = {33};
  CHECK(sb::infer(model, dataset, node).values ==
        sb::infer(model, dataset, node, {.time = 33}).values);
  const sb::Dataset untimed =
      dataset.with_graph(sb::Graph::from_edges(node, node, {.num_nodes = 50}).with_weights({1}));
  CHECK_FAILS(sb::infer(model, untimed, node, {.time = 33}), "has no times");
  TimedContext other({.memory = sb::MiB(32), .threads = 1});
  CHECK_FAILS(sb::fit(TimedNetwork(other, timed_spec(4, sb::Arch::gcn)), dataset), "GCN", "times");
}

TEST_CASE("With types too, an output and the scaling come from the past alone", "[time]") {
  // Users 0 to 9 rate the items 10 to 29, of which item v appears at time v.
  const auto make = [](sb::NodeId end, bool is_timed, float later_rows) {
    std::vector<sb::NodeId> from;
    std::vector<sb::NodeId> to;
    std::vector<sb::Time> times(10, -HUGE_VAL);
    for (sb::NodeId item = 10; item < 30; ++item) {
      times.push_back(item);
      if (item >= end) continue;
      from.insert(from.end(), {item % 10, item, item % 7, item});
      to.insert(to.end(), {item, item % 10, item, item % 7});
    }
    sb::Graph graph =
        sb::Graph::from_edges(from, to, {.num_nodes = 30})
            .with_types({{{"user", 10}, {"item", 20}}, {{0, "rates", 1}, {1, "rev", 0, true}}});
    if (is_timed) graph = graph.with_node_times(times);
    std::vector<float> items = test::Random(1).reals(40);
    for (std::size_t i = 0; i < items.size(); ++i) items[i] *= i < 30 ? 20 : later_rows;
    return sb::Dataset::from(graph, {{"user", sb::MemoryStore(test::Random(2).reals(30), {3})},
                                     {"item", sb::MemoryStore(items, {2})}});
  };
  const sb::ModelSpec spec = sb::spec_for(make(30, true, 1), {.hidden = 4, .classes = 2});
  const std::vector<sb::NodeId> nodes = {12, 3, 19, 12};
  const std::vector<test::Event> events = {{2, 12, 12, 7}, {0, 20, 20, 5}, {3, 23, 23, 6}};
  const auto run = [&](const sb::Dataset& dataset) {
    TimedContext ctx({.memory = sb::MiB(32), .threads = 1});
    const TimedNetwork model(ctx, spec);
    sb::fit(model, test::TimedRatings(dataset, events), {.epochs = 1});
    CHECK(test::relative_error(sb::infer(model, dataset, nodes, {.time = 22}).values,
                               sb::infer(model, make(22, false, 1), nodes).values) < 1e-5);
    CHECK_FAILS(sb::infer(model, dataset, nodes, {.layers = 1}), "both types and times");
    return test::vector_of(ctx.parameters());
  };
  CHECK(run(make(30, true, 1)) == run(make(26, true, 900)));
}
