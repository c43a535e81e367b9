// Links with times that share their negatives: periods, their weights, newcomers and mixed noise.

#include <map>
#include <sagebrush/infer/predictor.hpp>
#include <sagebrush/infer/top_k.hpp>
#include <sagebrush/model/network.hpp>
#include <sagebrush/task/link_task.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <set>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/timed.hpp"

namespace {

using PeriodContext = sb::Context<sb::Cpu>;
using PeriodModel = sb::Network<PeriodContext>;

/// 80 users, then 60 items, with no features. Rating t happens at time t. A new user comes at every
/// eighth, and most ratings are of the first 6 items. `future` decides those from 512 on.
struct RatingLog {
  static constexpr sb::NodeId users = 80;
  static constexpr sb::NodeId nodes = 140;
  static constexpr std::size_t trained = 512;

  explicit RatingLog(std::uint64_t future = 2) : graph(rate(future, links)) {}

  static sb::Graph rate(std::uint64_t future, std::vector<sb::Link>& links) {
    test::Random past(1);
    test::Random later(future);
    std::vector<test::Event> events;
    for (std::size_t t = 0; t < 640; ++t) {
      test::Random& random = t < trained ? past : later;
      const std::size_t user = t % 8 < 6 && t < trained ? t / 8 : random.below((t / 8) + 1);
      const std::size_t item = users + random.below(t % 4 == 0 ? 60 : 6);
      links.push_back({static_cast<sb::NodeId>(user), static_cast<sb::NodeId>(item)});
      events.push_back({links[t].from, links[t].to, static_cast<sb::Time>(t), 1});
      events.push_back({links[t].to, links[t].from, static_cast<sb::Time>(t), 1});
    }
    return test::graph_of_events(events, nodes)
        .with_types(
            {{{"user", users}, {"item", nodes - users}}, {{0, "rates", 1}, {1, "rev", 0, true}}});
  }

  /// With features for the users, no source is swapped.
  sb::Dataset dataset(bool has_features = false) const {
    std::vector<sb::TypeFeatures> features;
    if (has_features) features.push_back({"user", sb::MemoryStore(std::vector<float>(users), {1})});
    return sb::Dataset::from(graph, features);
  }

  /// 32 periods of 4 items, each of 4 links.
  sb::LinkTask task(bool has_features = false, sb::LinkLoss loss = sb::LinkLoss::automatic) const {
    return sb::LinkTask(dataset(has_features),
                        {.split = {.val = 0.1, .test = 0.1}, .loss = loss, .share_negatives = 4});
  }

  /// An item's odds as a negative, over those of a uniform draw.
  double odds(sb::NodeId item) const {
    std::set<sb::NodeId> raters;
    std::set<std::uint64_t> all;
    for (const sb::Link link : std::span(links).first(trained)) {
      all.insert(sb::detail::link_key(link.from, link.to));
      if (link.to == item) raters.insert(link.from);
    }
    return 0.5 + (30.0 * static_cast<double>(raters.size()) / static_cast<double>(all.size()));
  }

  std::vector<sb::Link> links;
  sb::Graph graph;
};

std::vector<sb::NodeId> period_seeds(const sb::LinkTask& task, std::size_t item,
                                     std::uint64_t key = 0) {
  std::vector<sb::NodeId> seeds(task.seeds_per_item(sb::Split::train));
  task.seeds(sb::Split::train, item, sb::RandomKey(key).derive(item), seeds);
  return seeds;
}

}  // namespace

TEST_CASE("Links that share negatives train at the start of their period", "[links][time]") {
  const RatingLog log;
  const sb::LinkTask task = log.task(true);
  REQUIRE(task.items(sb::Split::train) == 128);
  std::map<sb::Time, std::multiset<std::uint64_t>> found;
  std::map<sb::Time, std::multiset<std::uint64_t>> expected;
  for (std::size_t t = 0; t < RatingLog::trained; ++t) {
    const std::vector<sb::NodeId> seeds = period_seeds(task, t / 4);
    found[task.time(sb::Split::train, t / 4)].insert(
        sb::detail::link_key(seeds[3 * (t % 4)], seeds[(3 * (t % 4)) + 1]));
    expected[static_cast<sb::Time>(t - (t % 16))].insert(
        sb::detail::link_key(log.links[t].from, log.links[t].to));
  }
  CHECK((found == expected));
  CHECK(sb::LinkTask(log.dataset()).links_per_item() == 32);
}

TEST_CASE("Only a source with no features and no past is swapped, for another", "[links][time]") {
  const RatingLog log;
  const sb::LinkTask swapped = log.task();
  const sb::LinkTask kept = log.task(true);
  for (const std::size_t item : {0U, 41U, 127U}) {
    // Users come in the order of their ids, two in each period.
    const auto first_new = static_cast<sb::NodeId>(item / 4 * 2);
    std::set<sb::NodeId> stand_ins;
    for (std::uint64_t key = 0; key < 400; ++key) {
      std::vector<sb::NodeId> seeds = period_seeds(swapped, item, key);
      const std::vector<sb::NodeId> own = period_seeds(kept, item, key);
      for (std::size_t i = 0; i < seeds.size(); i += 3) {
        if (own[i] >= first_new) stand_ins.insert(std::exchange(seeds[i], own[i]));
      }
      REQUIRE(seeds == own);
    }
    REQUIRE(stand_ins.size() == RatingLog::users - first_new);
    CHECK(*stand_ins.begin() == first_new);
  }
}

TEST_CASE("Mixed noise draws half of the negatives by their links", "[links][time]") {
  const RatingLog log;
  const sb::LinkTask task = log.task(true);
  std::vector<double> counts(RatingLog::nodes);
  double expected = 0;
  double popular = 0;
  for (sb::NodeId item = RatingLog::users; item < RatingLog::users + 6; ++item)
    popular += log.odds(item);
  for (std::size_t i = 0; i < 2560; ++i) {
    const std::vector<sb::NodeId> seeds = period_seeds(task, i % 128, i);
    ++counts[seeds[2]];
    // A link's own target is drawn again.
    const double own = log.odds(seeds[1]);
    expected += (popular - (seeds[1] < RatingLog::users + 6 ? own : 0)) / (60 - own);
  }
  const double found =
      std::accumulate(&counts[RatingLog::users], &counts[RatingLog::users + 6], 0.0);
  CHECK(std::abs(found - expected) < 4 * std::sqrt(expected));
  CHECK(std::ranges::count(counts, 0.0) == RatingLog::users);
}

TEST_CASE("The loss weighs periods by their age, and corrects for mixed noise", "[links][time]") {
  const RatingLog log;
  const std::vector<std::size_t> items = {127, 30};
  const std::vector<float> rows = test::Random(3).reals(std::size_t{24} * 2);
  const auto dot = [&](std::size_t a, std::size_t b) {
    return (rows[2 * a] * rows[2 * b]) + (rows[(2 * a) + 1] * rows[(2 * b) + 1]);
  };
  const auto weight = [](std::size_t period) { return std::exp2(static_cast<double>(period) / 4); };
  double mean = 0;
  for (std::size_t period = 0; period < 32; ++period) mean += weight(period) / 32;
  for (const sb::LinkLoss kind : {sb::LinkLoss::bce, sb::LinkLoss::bpr, sb::LinkLoss::softmax}) {
    const sb::LinkTask task = log.task(false, kind);
    std::vector<sb::NodeId> seeds = period_seeds(task, items[0]);
    for (const sb::NodeId seed : period_seeds(task, items[1])) seeds.push_back(seed);
    double defined = 0;
    for (std::size_t source = 0; source < 24; source += 3) {
      const double own = dot(source, source + 1);
      std::array<double, 3> sums = {std::log1p(std::exp(-own)) / 2, 0, 1};
      for (const std::size_t k : {2U, 5U, 8U, 11U}) {
        const std::size_t row = (source / 12 * 12) + k;
        const double other = dot(source, row);
        sums[0] += std::log1p(std::exp(other)) / 8;
        sums[1] += std::log1p(std::exp(other - own)) / 4;
        sums[2] += std::exp(other - own) * log.odds(seeds[source + 1]) / log.odds(seeds[row]);
      }
      sums[2] = std::log(sums[2]);
      defined +=
          sums.at(static_cast<std::size_t>(kind) - 1) * weight(items[source / 12] / 4) / mean / 8;
    }
    PeriodContext ctx({.threads = 1});
    sb::Tape tape(ctx);
    const auto x = tape.variable({seeds.size(), 2}, rows);
    const auto loss = task.loss(x, {{.seeds = seeds, .step_seeds = seeds}, items});
    CHECK(std::abs((loss.item() / defined) - 1) < 1e-5);
  }
}

TEST_CASE("Later ratings change no weight, and a model keeps each relation's fanouts",
          "[links][time]") {
  const sb::TemporalSamplerOptions how{
      {2, 2}, sb::Temporal::last, {{"item:rev:user", {5, 1}}, {"user:rates:item", {3, 2}}}};
  const sb::TemporalSamplerOptions plain{.fanouts = {2, 2},
                                         .relation_fanouts = {{"item:rev:user", {2, 2}}}};
  const auto run = [&](std::uint64_t future, std::size_t parts) {
    const sb::LinkTask task = RatingLog(future).task();
    const sb::Dataset& dataset = task.dataset();
    PeriodContext ctx({.threads = 1});
    const PeriodModel model(ctx, sb::spec_for(task, {.hidden = 4, .embedding = 4}));
    sb::FitOptions options{.batch_size = 128, .epochs = 1, .optimizer = sb::SgdOptions{.lr = 0.1F}};
    options.parallel.micro_batches = parts;
    const sb::NeighborSampler sampler(
        dataset.graph(), {.fanouts = how.fanouts, .relation_fanouts = how.relation_fanouts});
    const sb::FitResult result = sb::fit(model, task, sampler, options);
    CHECK(result.metric == sb::Metric::recall);

    const test::TempDir folder;
    sb::save_model(folder / "model", model);
    const auto saved = sb::SavedModel::open(folder / "model");
    CHECK(saved.weights.schema.value_or(sb::Schema()).temporal == how);
    PeriodContext other({.threads = 1});
    const PeriodModel loaded = saved.rebuild(other);
    const double loss = result.test.value_or(sb::Evaluation()).loss;
    CHECK(std::abs(sb::evaluate(loaded, task, sb::Split::test).loss - loss) < 1e-7);
    CHECK(std::abs(sb::evaluate(loaded, task, sb::Split::test,
                                {.relation_fanouts = plain.relation_fanouts})
                       .loss -
                   loss) > 1e-6);
    const std::vector<sb::NodeId> nodes = {3, 60, 70, 82};
    const std::vector<float> last = sb::infer(loaded, dataset, nodes).values;
    CHECK(sb::infer(loaded, dataset, nodes, {.sampling = how}).values == last);
    CHECK(sb::infer(loaded, dataset, nodes, {.sampling = sb::TemporalSamplerOptions()}).values ==
          last);
    CHECK(sb::infer(loaded, dataset, nodes, {.sampling = plain}).values != last);
    CHECK(test::relative_error(sb::Predictor(saved, dataset).predict(nodes), last) < 1e-5);

    std::vector<float> past = sb::infer(loaded, dataset, nodes, {.time = 512}).values;
    past.insert(past.end(), ctx.parameters().begin(), ctx.parameters().end());
    return past;
  };
  const std::vector<float> past = run(2, 1);
  CHECK(run(3, 1) == past);
  CHECK(test::relative_error(run(2, 3), past) < 1e-4);
}

TEST_CASE("A model of ratings with times offers newcomers the popular items", "[links][time]") {
  const sb::LinkTask task(RatingLog().dataset(), {.split = {.val = 0, .test = 0.2}});
  PeriodContext ctx({.threads = 1});
  const PeriodModel model(ctx, sb::spec_for(task, {.hidden = 8, .layers = 1}));
  const sb::FitResult result =
      sb::fit(model, task, {.fanouts = {3}, .batch_size = 64, .epochs = 8});
  // The users have no features, so the items do not read them.
  CHECK(result.schema.temporal ==
        sb::TemporalSamplerOptions{{3}, sb::Temporal::last, {{"user:rates:item", {0}}}});
  std::vector<sb::NodeId> newcomers(16);
  std::iota(newcomers.begin(), newcomers.end(), sb::NodeId{64});
  std::size_t popular = 0;
  sb::top_k(model, task.dataset(), newcomers,
            [&](sb::NodeId, std::span<const sb::ScoredTarget> best) {
              for (const sb::ScoredTarget& target : best)
                popular += target.node < RatingLog::users + 6 ? 1U : 0U;
            },
            {.k = 6, .infer = {.time = 512}});
  CHECK(popular > 90);  // Of 96.
}
