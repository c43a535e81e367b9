#pragma once

// The charts of a run's report. Each is empty if the run has nothing to show in it.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <initializer_list>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/report/detail/bottleneck.hpp"
#include "sagebrush/report/detail/chart.hpp"
#include "sagebrush/train/run_metrics.hpp"

namespace sagebrush::detail::report {

inline constexpr double half_width = 560;
inline constexpr double full_width = 1136;
inline constexpr double chart_height = 310;

/// Leaves out the lines that have no point, and the whole chart if none has two.
[[gnu::cold]] inline std::string figure(LineChart& chart, double width = half_width) {
  std::erase_if(chart.lines, [](const Line& line) { return line.points.empty(); });
  if (std::none_of(chart.lines.begin(), chart.lines.end(),
                   [](const Line& line) { return line.points.size() > 1; })) {
    return "";
  }
  chart.width = width;
  chart.height = chart_height;
  return svg(chart);
}

/// A chart with `lines` empty lines.
[[gnu::cold, gnu::noinline]] inline LineChart line_chart(const char* title, std::string_view x,
                                                         const char* y,
                                                         std::initializer_list<const char*> lines) {
  LineChart chart;
  chart.title = title;
  chart.x.label = x;
  chart.x.whole = x != "seconds";
  chart.x.from_zero = x == "seconds";
  chart.y.label = y;
  for (const char* const name : lines) chart.lines.emplace_back().name = name;
  return chart;
}

/// A figure of each range of steps, faintly, under its mean over a twentieth of the run.
[[gnu::cold]] inline std::string step_chart(const RunMetrics& run, const char* title,
                                            const char* unit, double StepRange::* member,
                                            double factor, double width) {
  const std::size_t reach = run.steps.size() / 40;
  const bool is_merged = !run.steps.empty() && run.steps.front().steps > 1;
  const std::string name =
      is_merged ? text("means of ", run.steps.front().steps, " steps") : "each step";
  LineChart chart = line_chart(title, "step", unit, {name.c_str(), "trend"});
  chart.y.from_zero = true;
  chart.lines[0].faint = reach != 0;
  chart.lines[1].colour = 0;
  for (std::size_t i = 0; i < run.steps.size(); ++i) {
    const auto step = static_cast<double>(run.steps[i].last_step);
    chart.lines[0].points.push_back({step, factor * run.steps[i].*member});
    const std::size_t side = std::min({reach, i, run.steps.size() - 1 - i});
    double sum = 0;
    for (std::size_t j = i - side; j <= i + side; ++j) sum += factor * run.steps[j].*member;
    if (reach != 0)
      chart.lines[1].points.push_back({step, sum / static_cast<double>((2 * side) + 1)});
  }
  return figure(chart, width);
}

[[gnu::cold]] inline std::string learning_charts(const RunMetrics& run) {
  LineChart loss = line_chart("Loss by epoch", "epoch", "loss", {"training", "validation"});
  LineChart scores =
      line_chart("Validation", "epoch", "percent",
                 {run.task == Task::multilabel ? "micro F1" : "accuracy", "macro F1", "ROC AUC"});
  if (run.task == Task::links)
    scores = line_chart("Validation", "epoch", "percent", {"recall", "MRR", "ROC AUC"});
  loss.y.from_zero = true;
  for (const EpochReport& epoch : run.epochs) {
    const auto x = static_cast<double>(epoch.epoch + 1);
    loss.lines[0].points.push_back({x, epoch.loss});
    if (!epoch.val) continue;
    loss.lines[1].points.push_back({x, epoch.val->loss});
    if (run.task == Task::regression) continue;
    if (epoch.val->roc_auc) scores.lines[2].points.push_back({x, 100 * *epoch.val->roc_auc});
    if (const std::optional<Ranking>& ranking = epoch.val->ranking) {
      scores.lines[0].points.push_back({x, 100 * ranking->recall});
      scores.lines[1].points.push_back({x, 100 * ranking->mrr});
    }
    if (run.task == Task::links) continue;
    scores.lines[0].points.push_back(
        {x, 100 * (run.task == Task::multilabel ? epoch.val->micro_f1 : epoch.val->accuracy)});
    scores.lines[1].points.push_back({x, 100 * epoch.val->macro_f1});
  }
  for (LineChart* const chart : {&loss, &scores}) {
    for (Line& line : chart->lines) line.markers = run.epochs.size() <= 40;
  }
  const std::string losses = figure(loss);
  const std::string validation = figure(scores);
  const double width = losses.empty() == validation.empty() ? full_width : half_width;
  return losses + validation + step_chart(run, "Loss by step", "loss", &StepRange::loss, 1, width);
}

[[gnu::cold]] inline std::string phase_chart(const RunMetrics& run) {
  const PhaseSeconds model = mean_of(run.ranks, &RankTotals::model);
  const PhaseSeconds workers = mean_of(run.ranks, &RankTotals::workers);
  BarChart chart{.title = run.ranks.size() > 1 ? "Time per phase, in the mean over the ranks"
                                               : "Time per phase",
                 .label = "seconds",
                 .stacked = true,
                 .width = half_width,
                 .height = chart_height};
  chart.series.resize(2);
  chart.series[0].name = "the model's thread";
  if (workers.total() > 0) chart.series[1].name = "the loader's workers, beside it";
  const double factor = model.total() < 2 ? 1e3 : 1;
  if (factor != 1) chart.label = "milliseconds";
  for (std::size_t i = 0; i < phase_count; ++i) {
    const auto phase = static_cast<Phase>(i);
    if (model[phase] + workers[phase] == 0) continue;
    chart.rows.emplace_back(name_of(phase));
    chart.series[0].values.push_back(factor * model[phase]);
    chart.series[1].values.push_back(factor * workers[phase]);
  }
  return svg(chart);
}

/// What each rank's model did with its time.
[[gnu::cold]] inline std::string rank_chart(const RunMetrics& run, std::size_t ranks) {
  constexpr std::array groups = {"arithmetic", "loading", "evaluation", "exchange", "other"};
  constexpr std::array<std::size_t, phase_count> group_of = {1, 1, 1, 1, 1, 0, 0, 3, 0, 0, 2, 4, 4};
  BarChart chart{.title = "Time by rank", .label = "seconds", .stacked = true, .width = half_width};
  for (const char* const group : groups)
    chart.series.push_back({group, std::vector<double>(ranks)});
  chart.series.back().colour = 7;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    chart.rows.push_back(text("rank ", rank));
    for (std::size_t i = 0; i < phase_count; ++i)
      chart.series[group_of.at(i)].values[rank] += run.ranks[rank].model.values.at(i);
  }
  return svg(chart);
}

/// Without its article.
inline std::string_view short_name(const Pool& pool) {
  return std::string_view(pool.name).substr(pool.name.starts_with("the ") ? 4 : 0);
}

/// The numbers of the `count` largest weights, the largest first. Zeros are left out.
inline std::vector<std::size_t> heaviest(std::vector<double> weights, std::size_t count) {
  std::vector<std::size_t> order;
  while (order.size() < count) {
    const auto most = std::max_element(weights.begin(), weights.end());
    if (most == weights.end() || std::exchange(*most, 0) == 0) break;
    order.push_back(static_cast<std::size_t>(most - weights.begin()));
  }
  return order;
}

/// A pool's bytes over a run's time.
struct PoolUse {
  double mean = 0;
  double deviation = 0;
};

inline PoolUse use_of(const RunMetrics& run, bool on_device, std::size_t pool) {
  double mean = 0;
  double square = 0;
  double since = 0;
  for (const Moment& moment : run.moments) {
    const std::vector<std::size_t>& used = on_device ? moment.device_pools : moment.pools;
    const double bytes = pool < used.size() ? static_cast<double>(used[pool]) : 0;
    const double share = (moment.seconds - since) / std::max(run.moments.back().seconds, 1e-9);
    mean += share * bytes;
    square += share * bytes * bytes;
    since = moment.seconds;
  }
  return {mean, std::sqrt(std::max(square - (mean * mean), 0.0))};
}

/// The pools that hold the most on average. The steadiest are first, so that they can lie flat at
/// the bottom of a stack.
inline std::vector<std::size_t> pools_to_stack(const RunMetrics& run, bool on_device,
                                               std::size_t count) {
  std::vector<double> means((on_device ? run.last.device_pools : run.last.pools).size());
  for (std::size_t i = 0; i < means.size(); ++i) means[i] = use_of(run, on_device, i).mean;
  std::vector<double> steadiness(means.size());
  for (const std::size_t i : heaviest(means, count))
    steadiness[i] = 1 / (1e3 + use_of(run, on_device, i).deviation);
  return heaviest(steadiness, count);
}

[[gnu::cold]] inline std::string memory_chart(const RunMetrics& run, bool on_device) {
  constexpr std::array colours = {5, 4, 6, 2, 1, 0};
  const std::vector<Pool>& pools = on_device ? run.last.device_pools : run.last.pools;
  const MemoryUse& use = on_device ? run.last.totals.device_memory : run.last.totals.memory;
  if (use.limit == 0) return "";
  const std::vector<std::size_t> shown = pools_to_stack(run, on_device, colours.size());
  const bool is_large = use.peak >= GiB(2);
  const auto unit = static_cast<double>(is_large ? GiB(1) : MiB(1));

  LineChart chart = line_chart(on_device ? "The GPU's memory over time" : "Memory over time",
                               "seconds", is_large ? "GiB" : "MiB", {"other pools"});
  chart.y.from_zero = true;
  chart.lines[0].colour = 7;
  for (std::size_t i = shown.size(); i-- != 0;)
    chart.lines.push_back({.name = std::string(short_name(pools[shown[i]])),
                           .colour = colours.at(colours.size() - shown.size() + i)});
  for (Line& line : chart.lines) line.filled = true;
  Line resident{.name = "resident", .colour = ink};
  Line budget{.name = "budget", .dashed = true, .colour = 3};
  for (const Moment& moment : run.moments) {
    const auto put = [&](Line& line, std::size_t bytes) {
      line.points.push_back({moment.seconds, static_cast<double>(bytes) / unit});
    };
    std::vector<std::size_t> used = on_device ? moment.device_pools : moment.pools;
    used.resize(pools.size());
    put(chart.lines[0], std::accumulate(used.begin(), used.end(), std::size_t{0}));
    std::size_t below = 0;
    for (std::size_t i = 0; i < shown.size(); ++i)
      put(chart.lines[shown.size() - i], below += used[shown[i]]);
    if (!on_device) put(resident, moment.resident_bytes);
    if (use.limit / 2 <= use.peak) put(budget, use.limit);  // A distant one would flatten the rest.
  }
  chart.lines.push_back(std::move(resident));
  chart.lines.push_back(std::move(budget));
  return figure(chart, full_width);
}

/// The cache's hits and the reader's rate, over stretches of about a fortieth of the run.
[[gnu::cold]] inline std::string storage_charts(const RunMetrics& run) {
  const StorageCounters& storage = run.last.totals.storage;
  if (storage.cache_hits + storage.cache_misses == 0) return "";
  LineChart hits = line_chart("Cache hits in training", "seconds", "percent of rows", {""});
  LineChart rate = line_chart("Features read in training", "seconds", "MiB per second", {""});
  hits.y.ticks = {0, 25, 50, 75, 100};
  rate.y.from_zero = true;
  const std::vector<Moment>& moments = run.moments;
  const auto has_read = [&](std::size_t i) {
    return moments[i].cache_hits + moments[i].cache_misses !=
           moments[i - 1].cache_hits + moments[i - 1].cache_misses;
  };
  std::size_t end = moments.size();
  while (end > 1 && !has_read(end - 1)) --end;  // The last evaluation.
  for (std::size_t first = 0, i = 1; i < end; ++i) {
    const Moment& from = moments[first];
    const Moment& to = moments[i];
    if (to.seconds - from.seconds < moments[end - 1].seconds / 40) continue;
    first = i;
    const double share =
        hit_rate(to.cache_hits - from.cache_hits, to.cache_misses - from.cache_misses);
    hits.lines[0].points.push_back({to.seconds, 100 * share});
    const auto bytes = static_cast<double>(to.bytes_read - from.bytes_read);
    rate.lines[0].points.push_back({to.seconds, bytes / 0x1p20 / (to.seconds - from.seconds)});
  }
  return figure(hits) + figure(rate);
}

}  // namespace sagebrush::detail::report
