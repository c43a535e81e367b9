#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/version.hpp"
#include "sagebrush/report/detail/buffered_file.hpp"
#include "sagebrush/report/detail/json_line.hpp"
#include "sagebrush/train/run_metrics.hpp"

namespace sagebrush::detail::report {

/// A run as JSON lines. docs/metrics.md has the format.
class MetricsFile {
 public:
  static constexpr int format_version = 1;

  MetricsFile(const std::filesystem::path& path, Task task, int ranks) : file_(path), task_(task) {
    write({{"type", "start"},
           {"format", "sagebrush-metrics"},
           {"version", format_version},
           {"sagebrush", version},
           {"task", name_of(task)},
           {"ranks", ranks}});
    file_.flush();
  }

  void add(const StepReport& step) {
    Json json = line("step");
    json["step"] = step.step;
    json["epoch"] = step.epoch + 1;
    json["loss"] = step.loss;
    json["seconds"] = step.seconds;
    json["nodes"] = step.nodes;
    json["edges"] = step.edges;
    write(std::move(json));
  }

  /// The totals are from its start and its end.
  void add(const EpochReport& epoch, const RankTotals& before, const RankTotals& after) {
    Json json = line("epoch");
    json["epoch"] = epoch.epoch + 1;
    json["mean_loss"] = epoch.loss;
    json["seconds"] = epoch.seconds;
    json["nodes_per_second"] = epoch.nodes / epoch.seconds;
    json["edges_per_second"] = epoch.edges / epoch.seconds;
    if (epoch.val) json["val"] = scores(*epoch.val);
    json["model"] = phases(after.model, before.model);
    json["workers"] = phases(after.workers, before.workers);
    write(std::move(json));
  }

  void add(const Snapshot& snapshot) {
    Json json = line("snapshot");
    add_totals(json, snapshot.totals);
    if (!snapshot.pools.empty()) json["pools"] = pools(snapshot.pools);
    if (!snapshot.device_pools.empty()) json["device_pools"] = pools(snapshot.device_pools);
    write(std::move(json));
    file_.flush();
  }

  /// Adds the last lines.
  void commit(const RunMetrics& run) {
    add(run.last);
    for (std::size_t rank = 0; rank < run.ranks.size(); ++rank) {
      Json json = line("rank");
      json["rank"] = rank;
      add_totals(json, run.ranks[rank]);
      write(std::move(json));
    }
    Json json = line("end");
    json["ending"] = run.result ? name_of(run.result->ending) : "failed";
    if (run.result) add_result(json, *run.result, run.bottleneck);
    write(std::move(json));
    file_.commit();
  }

 private:
  static Json line(std::string_view type) { return {{"type", type}}; }

  void write(Json json) { file_.write(json_line(std::move(json)) + "\n"); }

  Json scores(const Evaluation& evaluation) const {
    Json json;
    json["loss"] = evaluation.loss;
    if (task_ != Task::regression && task_ != Task::links) {
      json["accuracy"] = evaluation.accuracy;
      json["micro_f1"] = evaluation.micro_f1;
      json["macro_f1"] = evaluation.macro_f1;
    }
    if (evaluation.roc_auc) json["roc_auc"] = *evaluation.roc_auc;
    if (const std::optional<Ranking>& ranking = evaluation.ranking) {
      for (const auto& [name, value] : named_figures(*ranking)) json[name] = value;
    }
    return json;
  }

  static Json phases(const PhaseSeconds& seconds, const PhaseSeconds& before = {}) {
    Json json = Json::object();
    for (std::size_t i = 0; i < phase_count; ++i) {
      const auto phase = static_cast<Phase>(i);
      if (seconds[phase] > before[phase])
        json[std::string(name_of(phase))] = seconds[phase] - before[phase];
    }
    return json;
  }

  static Json memory(const MemoryUse& use) {
    return {{"used", use.used}, {"peak", use.peak}, {"limit", use.limit}};
  }

  static Json pools(const std::vector<Pool>& all) {
    Json json = Json::array();
    for (const Pool& pool : all) {
      if (pool.peak != 0)
        json.push_back({{"name", pool.name}, {"used", pool.used}, {"peak", pool.peak}});
    }
    return json;
  }

  static void add_totals(Json& json, const RankTotals& totals) {
    const StorageCounters& storage = totals.storage;
    json["seconds"] = totals.seconds;
    json["steps"] = totals.steps;
    json["nodes"] = totals.nodes;
    json["edges"] = totals.edges;
    json["model"] = phases(totals.model);
    json["workers"] = phases(totals.workers);
    json["memory"] = memory(totals.memory);
    json["resident_bytes"] = totals.resident_bytes;
    json["cache_hits"] = storage.cache_hits;
    json["cache_misses"] = storage.cache_misses;
    json["reads"] = storage.reads;
    json["bytes_read"] = storage.bytes_read;
    json["bytes_sent"] = totals.bytes_sent;
    if (totals.device_memory.limit == 0) return;
    json["device_memory"] = memory(totals.device_memory);
    json["device_cache_hits"] = storage.device_cache_hits;
    json["device_cache_misses"] = storage.device_cache_misses;
  }

  void add_result(Json& json, const FitResult& result, const Bottleneck& bottleneck) const {
    json["steps"] = result.steps;
    json["step_ms"] = result.step_ms;
    json["loss"] = result.loss;
    json["nodes_per_second"] = result.nodes_per_second;
    json["edges_per_second"] = result.edges_per_second;
    if (result.val || result.test) json["best_epoch"] = result.best_epoch + 1;
    if (result.val) json["val"] = scores(*result.val);
    if (result.test) json["test"] = scores(*result.test);
    json["bytes_sent"] = result.bytes_sent;
    json["bottleneck"] = {{"phase", name_of(bottleneck.phase)},
                          {"share", bottleneck.share},
                          {"cause", bottleneck.cause},
                          {"cure", bottleneck.cure}};
  }

  BufferedFile file_;
  Task task_;
};

}  // namespace sagebrush::detail::report
