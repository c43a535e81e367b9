#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "sagebrush/core/version.hpp"
#include "sagebrush/report/detail/json_writer.hpp"
#include "sagebrush/train/run_metrics.hpp"

namespace sagebrush::detail::report {

/// A run as JSON lines. docs/metrics.md has the format.
class MetricsFile {
 public:
  static constexpr int format_version = 1;

  MetricsFile(const std::filesystem::path& path, Task task, int ranks) : file_(path), task_(task) {
    JsonWriter json = line("start");
    json.add("format", "sagebrush-metrics").add("version", format_version);
    json.add("sagebrush", version).add("task", name_of(task)).add("ranks", ranks).close("}\n");
    file_.flush();
  }

  void add(const StepReport& step) {
    JsonWriter json = line("step");
    json.add("step", step.step).add("epoch", step.epoch + 1).add("loss", step.loss);
    json.add("seconds", step.seconds).add("nodes", step.nodes).add("edges", step.edges);
    json.close("}\n");
  }

  /// The totals are from its start and its end.
  void add(const EpochReport& epoch, const RankTotals& before, const RankTotals& after) {
    JsonWriter json = line("epoch");
    json.add("epoch", epoch.epoch + 1).add("mean_loss", epoch.loss).add("seconds", epoch.seconds);
    json.add("nodes_per_second", epoch.nodes / epoch.seconds);
    json.add("edges_per_second", epoch.edges / epoch.seconds);
    add_scores(json, "val", epoch.val);
    add_phases(json, "model", after.model, before.model);
    add_phases(json, "workers", after.workers, before.workers);
    json.close("}\n");
  }

  void add(const Snapshot& snapshot) {
    JsonWriter json = line("snapshot");
    add_totals(json, snapshot.totals);
    add_pools(json, "pools", snapshot.pools);
    add_pools(json, "device_pools", snapshot.device_pools);
    json.close("}\n");
    file_.flush();
  }

  /// Adds the last lines.
  void commit(const RunMetrics& run) {
    add(run.last);
    for (std::size_t rank = 0; rank < run.ranks.size(); ++rank) {
      JsonWriter json = line("rank").add("rank", rank);
      add_totals(json, run.ranks[rank]);
      json.close("}\n");
    }
    JsonWriter json =
        line("end").add("ending", run.result ? name_of(run.result->ending) : "failed");
    if (run.result) add_result(json, *run.result, run.bottleneck);
    json.close("}\n");
    file_.commit();
  }

 private:
  JsonWriter line(std::string_view type) { return JsonWriter(file_).open().add("type", type); }

  void add_scores(JsonWriter& json, std::string_view key,
                  const std::optional<Evaluation>& scores) const {
    if (!scores) return;
    json.open(key).add("loss", scores->loss);
    if (task_ != Task::regression && task_ != Task::links) {
      json.add("accuracy", scores->accuracy);
      json.add("micro_f1", scores->micro_f1).add("macro_f1", scores->macro_f1);
    }
    if (scores->roc_auc) json.add("roc_auc", *scores->roc_auc);
    json.close();
  }

  static void add_phases(JsonWriter& json, std::string_view key, const PhaseSeconds& seconds,
                         const PhaseSeconds& before = {}) {
    json.open(key);
    for (std::size_t i = 0; i < phase_count; ++i) {
      const auto phase = static_cast<Phase>(i);
      if (seconds[phase] > before[phase]) json.add(name_of(phase), seconds[phase] - before[phase]);
    }
    json.close();
  }

  static void add_memory(JsonWriter& json, std::string_view key, const MemoryUse& use) {
    json.open(key).add("used", use.used).add("peak", use.peak).add("limit", use.limit).close();
  }

  static void add_pools(JsonWriter& json, std::string_view key, const std::vector<Pool>& pools) {
    if (pools.empty()) return;
    json.open(key, "[");
    for (const Pool& pool : pools) {
      if (pool.peak == 0) continue;
      json.open().add("name", pool.name).add("used", pool.used).add("peak", pool.peak).close();
    }
    json.close("]");
  }

  static void add_totals(JsonWriter& json, const RankTotals& totals) {
    json.add("seconds", totals.seconds).add("steps", totals.steps);
    json.add("nodes", totals.nodes).add("edges", totals.edges);
    add_phases(json, "model", totals.model);
    add_phases(json, "workers", totals.workers);
    add_memory(json, "memory", totals.memory);
    const StorageCounters& storage = totals.storage;
    json.add("resident_bytes", totals.resident_bytes);
    json.add("cache_hits", storage.cache_hits).add("cache_misses", storage.cache_misses);
    json.add("reads", storage.reads).add("bytes_read", storage.bytes_read);
    json.add("bytes_sent", totals.bytes_sent);
    if (totals.device_memory.limit == 0) return;
    add_memory(json, "device_memory", totals.device_memory);
    json.add("device_cache_hits", storage.device_cache_hits);
    json.add("device_cache_misses", storage.device_cache_misses);
  }

  void add_result(JsonWriter& json, const FitResult& result, const Bottleneck& bottleneck) const {
    json.add("steps", result.steps).add("step_ms", result.step_ms).add("loss", result.loss);
    json.add("nodes_per_second", result.nodes_per_second);
    json.add("edges_per_second", result.edges_per_second);
    if (result.val || result.test) json.add("best_epoch", result.best_epoch + 1);
    add_scores(json, "val", result.val);
    add_scores(json, "test", result.test);
    json.open("bytes_sent", "[");
    for (const std::vector<std::uint64_t>& row : result.bytes_sent) {
      json.open("", "[");
      for (const std::uint64_t bytes : row) json.add("", bytes);
      json.close("]");
    }
    json.close("]").open("bottleneck").add("phase", name_of(bottleneck.phase));
    json.add("share", bottleneck.share).add("cause", bottleneck.cause).add("cure", bottleneck.cure);
    json.close();
  }

  BufferedFile file_;
  Task task_;
};

}  // namespace sagebrush::detail::report
