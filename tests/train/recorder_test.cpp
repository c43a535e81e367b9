#include <map>
#include <nlohmann/json.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/recorder.hpp>

#include "support/allocations.hpp"
#include "support/file_size_limit.hpp"
#include "support/toy_dataset.hpp"

namespace {

namespace recording = sb::detail::report;

/// 150 seeds, in five batches an epoch.
struct RecordedToy : test::ToyDataset {
  sb::Dataset dataset = sb::Dataset::open(path());
  sb::Context<sb::Cpu> ctx{{.seed = 4}};
  sb::GraphSage<sb::Context<sb::Cpu>> model{ctx, {.in = 6, .hidden = 8, .classes = 3}};
  sb::FitOptions options{.fanouts = {3, 3}, .batch_size = 30, .epochs = 2};

  sb::FitResult fit(sb::Recorder& recorder) {
    options.recorder = &recorder;
    return sb::fit(model, dataset, options);
  }

  std::vector<nlohmann::json> lines(const char* file, const char* type) const {
    std::vector<nlohmann::json> found;
    std::istringstream text(test::read_file(*this / file));
    for (std::string line; std::getline(text, line);) {
      if (auto json = nlohmann::json::parse(line); json.at("type") == type)
        found.push_back(std::move(json));
    }
    return found;
  }
};

}  // namespace

TEST_CASE("The metrics count the nodes and edges that a loader of one's own gives") {
  RecordedToy toy;
  toy.options.storage.cache = sb::Caching::lru;
  std::vector<double> losses;
  toy.options.on_step = [&](const sb::StepReport& step) { losses.push_back(step.loss); };
  sb::Recorder recorder({.metrics = toy / "run"});
  const sb::FitResult result = toy.fit(recorder);

  const auto steps = toy.lines("run", "step");
  REQUIRE(steps.size() == 10);
  sb::Loader loader(toy.ctx, sb::NeighborSampler(toy.dataset.graph(), {.fanouts = {3, 3}}),
                    toy.dataset.features(), toy.dataset.labels(), toy.dataset.train(),
                    {.batch_size = 30});
  std::size_t step = 0;
  std::size_t nodes = 0;
  double seconds = 0;
  for (int epoch = 0; epoch < 2; ++epoch) {
    for (const sb::Batch& batch : loader.epoch(epoch)) {
      CHECK(steps[step].at("nodes") == batch.nodes.size());
      CHECK(steps[step].at("edges") == batch.blocks[0].num_edges() + batch.blocks[1].num_edges());
      CHECK(steps[step].at("loss") == losses[step]);
      seconds += steps[step++].at("seconds").get<double>();
      nodes += batch.nodes.size();
    }
  }
  CHECK(std::abs((result.nodes_per_second * seconds) - static_cast<double>(nodes)) < 1e-6);

  const sb::Snapshot last = recorder.snapshot();
  CHECK(last.totals.storage.cache_hits + last.totals.storage.cache_misses == nodes);
  CHECK(std::abs(last.totals.model.total() - last.totals.seconds) < 1e-9);
  std::size_t pooled = 0;
  for (const sb::Pool& pool : last.pools) pooled += pool.used;
  CHECK(pooled == last.totals.memory.used);
  CHECK(toy.lines("run", "start").at(0).at("version") == 1);
  CHECK(toy.lines("run", "snapshot").back().at("bytes_read") == result.storage.bytes_read);
  CHECK(toy.lines("run", "epoch").at(result.best_epoch).at("val").at("accuracy") ==
        result.val_accuracy.value_or(-1));
  CHECK(toy.lines("run", "end").at(0).at("ending") == "finished");
}

TEST_CASE("A trace has every batch's phases on the right tracks, as long as the metrics say") {
  RecordedToy toy;
  toy.options.workers = GENERATE(0U, 2U);
  sb::Recorder recorder({.trace = toy / "trace"});
  toy.fit(recorder);

  const auto trace = nlohmann::json::parse(test::read_file(toy / "trace"));
  std::map<int, std::string> tracks;
  std::map<std::string, int> counts;
  double sampling = 0;
  for (const nlohmann::json& event : trace.at("traceEvents")) {
    const std::string name = event.at("name");
    if (name == "thread_name") tracks[event.at("tid")] = event.at("args").at("name");
    if (event.at("ph") != "X") continue;
    const int batch = event.contains("args") ? event.at("args").at("batch").get<int>() : -1;
    ++counts[sb::detail::text(tracks.at(event.at("tid")).substr(0, 6), " ", name, " ", batch)];
    if (name == "sample") sampling += 1e-6 * event.at("dur").get<double>();
  }
  const std::string loader = toy.options.workers == 0 ? "model " : "loader ";
  for (int batch = 0; batch < 5; ++batch) {
    for (const std::string& phase : {loader + "sample", loader + "fetch", loader + "assemble"})
      CHECK(counts[sb::detail::text(phase, " ", batch)] == 2);
    for (const char* const phase : {"model forward ", "model backward "})
      CHECK(counts[sb::detail::text(phase, batch)] == 2);
  }
  CHECK(counts["model optimize -1"] == 10);
  CHECK(counts["epochs epoch 2 -1"] == 1);
  CHECK(tracks.size() <= 2 + toy.options.workers);
  const sb::RankTotals& totals = recorder.metrics().last.totals;
  const double counted = totals.model[sb::Phase::sample] + totals.workers[sb::Phase::sample];
  CHECK(std::abs(sampling - counted) <= 10 * 1e-6);  // Each slice is in whole microseconds.
}

TEST_CASE("A recorder refuses a bad path before the first step, and a full disk costs no result") {
  RecordedToy toy;
  std::size_t steps = 0;
  toy.options.on_step = [&](const sb::StepReport&) { ++steps; };
  test::write_file(toy / "old", "kept");
  const std::size_t files = test::count_entries(toy.path());
  for (const test::fs::path& path : {toy / "absent/page", toy.path(), toy / "old"}) {
    sb::Recorder recorder({.trace = toy / "old", .report = path});
    CHECK_FAILS(toy.fit(recorder), path.native());
  }
  CHECK(steps == 0);
  CHECK_FAILS(sb::Recorder({.interval = 0}), "interval");

  toy.options.epochs = 8;
  sb::Recorder recorder({.trace = toy / "old"});
  const std::string error = test::error_of([&] {
    const test::FileSizeLimit limit(1000);
    toy.fit(recorder);
  });
  CHECK(test::lacking(error, {"old.partial", "make room"}) == test::nothing);
  CHECK(recorder.metrics().result.value_or(sb::FitResult()).steps == 40);
  CHECK(test::read_file(toy / "old") == "kept");
  CHECK(test::count_entries(toy.path()) == files);
}

TEST_CASE("A run that throws leaves its lines and its trace, and the recorder can go again") {
  RecordedToy toy;
  toy.options.on_step = [](const sb::StepReport& step) {
    if (step.step == 3) sb::detail::fail("enough");
  };
  sb::Recorder recorder({.metrics = toy / "run", .trace = toy / "trace", .report = toy / "page"});
  CHECK_FAILS(toy.fit(recorder), "enough");
  CHECK(toy.lines("run", "step").size() == 3);
  CHECK(toy.lines("run", "end").at(0).at("ending") == "failed");
  CHECK(nlohmann::json::parse(test::read_file(toy / "trace")).contains("traceEvents"));
  CHECK(!test::fs::exists(toy / "page"));

  toy.options.on_step = {};
  toy.fit(recorder);
  CHECK(recorder.metrics().steps.size() == 10);
  CHECK(test::lacking(test::read_file(toy / "page"), {"10 steps in", "</html>"}) == test::nothing);
}

TEST_CASE("A phase within another counts once, and each thread has its own") {
  using enum sb::Phase;
  const std::thread::id model = std::this_thread::get_id();
  std::thread thread([] {});
  const std::thread::id worker = thread.get_id();
  thread.join();
  recording::PhaseClock clock(model);
  clock.enter(model, wait, 0, 1);
  clock.enter(worker, forecast, 0, 2);
  clock.enter(worker, sample, 0, 4);
  CHECK(clock.leave(model, 5).start == 1);
  CHECK(clock.leave(worker, 9).phase == sample);
  sb::RankTotals totals;
  clock.read(10, totals);
  CHECK(std::vector{totals.model[wait], totals.model[other], totals.workers[forecast],
                    totals.workers[sample],
                    totals.workers.total()} == std::vector<double>{4, 6, 3, 5, 8});
}

TEST_CASE("The recorder's JSON keeps its keys in order, and has only what JSON allows") {
  const recording::Json json{{"z", 3.0}, {"a", {0.1, 2.0, std::nan("")}}, {"name", "a\"\xFF\n"}};
  CHECK(recording::json_line(json) ==
        "{\"z\":3,\"a\":[0.1,2,null],\"name\":\"a\\\"\xEF\xBF\xBD\\n\"}");
}

TEST_CASE("A long run's history keeps its means and its peak, and its steps allocate nothing") {
  recording::BinnedSeries<sb::StepRange> steps;
  const std::size_t before = test::allocations().value_or(0);
  for (std::size_t step = 1; step <= 5000; ++step)
    steps.add({step, 1, static_cast<double>(step), 0.5});
  CHECK(test::allocations().value_or(0) == before);

  const std::vector<sb::StepRange> ranges = steps.take();
  CHECK(ranges.size() == 157);  // Of 32 steps each, since 16 would make over 256.
  std::size_t done = 0;
  for (const sb::StepRange& range : ranges) {
    CHECK(std::abs(range.loss - (static_cast<double>(done + 1 + range.last_step) / 2)) < 1e-9);
    done += range.steps;
  }
  CHECK(done == 5000);

  recording::BinnedSeries<sb::Moment> moments;
  for (std::size_t i = 0; i < 1000; ++i)
    moments.add({.seconds = static_cast<double>(i), .pools = {i == 333 ? 9U : 1U}});
  std::size_t peak = 0;
  for (const sb::Moment& moment : moments.take()) peak = std::max(peak, moment.pools.at(0));
  CHECK(peak == 9);
}

TEST_CASE("The bottleneck is what the models spend most on, with the cure for this run") {
  using enum sb::Phase;
  std::array<sb::RankTotals, 2> ranks{};
  sb::FitOptions options;
  sb::FitResult result{.plan = {.workers = options.workers}};
  const auto check = [&](sb::Phase phase, std::string_view cause, std::string_view cure) {
    const sb::Bottleneck found = recording::find_bottleneck(ranks, options, result);
    CHECK(found.phase == phase);
    CHECK(test::lacking(found.cause + found.cure, {cause, cure}) == test::nothing);
  };
  ranks[0].model[forward] = ranks[1].model[backward] = 3;
  ranks[0].model[wait] = 1.5;
  ranks[0].workers[sample] = 50;
  check(forward, "80%", "--threads");
  ranks[1].model[wait] = 2.5;
  check(sample, "waits for batches 40%", "--workers");
  ranks[1].workers[fetch] = 60;
  result.plan.in_place = false;
  result.storage = {.cache_hits = 1, .cache_misses = 3};
  check(fetch, "75% of its rows miss", "--memory");
  ranks[1].model[exchange] = 10;
  check(exchange, "50%", "--average-every");
  options.parallel.stages = 2;
  check(exchange, "pipeline", "--micro-batches");
  ranks[0].model[evaluate] = 60;
  check(exchange, "50% of the training time", "Evaluation takes 75% of the whole run");
}
