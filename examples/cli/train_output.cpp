#include "train_output.hpp"

#include <numeric>
#include <optional>
#include <sagebrush/core/bytes.hpp>
#include <utility>

#include "message.hpp"
#include "output.hpp"
#include "values.hpp"

namespace sb = sagebrush;

namespace cli {
namespace {

void print_scores(const char* split, sb::Task task, const Scored& scores) {
  if (scores && scores->ranking) print_line(split, "            ", ranking_text(*scores->ranking));
  if (scores && scores->popularity)
    print_line(split, " popularity ", ranking_text(*scores->popularity));
  if (!scores || task == sb::Task::regression || task == sb::Task::links) return;
  print_line(split, "  loss ", fixed(scores->loss, 4), "  micro F1 ", fixed(scores->micro_f1, 4),
             "  macro F1 ", fixed(scores->macro_f1, 4),
             scores->roc_auc ? "  ROC AUC " + fixed(*scores->roc_auc, 4) : "");
}

Json result_json(const sb::FitResult& fit, sb::Task task, const std::string& kernels) {
  Json json{{"version", 1},
            {"steps", fit.steps},
            {"step_ms", fit.step_ms},
            {"rows", fit.rows},
            {"loss", fit.loss}};
  if (task != sb::Task::multiclass) json["task"] = name_of(task);
  add_scores(json, "val_", task, fit.val);
  add_scores(json, "test_", task, fit.test);
  if (fit.val_baseline) add_scores(json, "baseline_val_", task, fit.val_baseline);
  if (fit.test_baseline) add_scores(json, "baseline_test_", task, fit.test_baseline);
  json.update(Json{{"select", name_of(fit.metric)},
                   {"best_epoch", fit.val || fit.test ? Json(fit.best_epoch + 1) : Json()},
                   {"ending", name_of(fit.ending)},
                   {"nodes_per_second", fit.nodes_per_second},
                   {"edges_per_second", fit.edges_per_second},
                   {"peak_rss_bytes", peak_rss_bytes()},
                   {"kernels", kernels},
                   {"memory_bytes", fit.plan.budget},
                   {"split_steps", fit.split_steps},
                   {"reader", name_of(fit.storage.reader)},
                   {"cache_rows", fit.plan.cache_rows},
                   {"sweep_parts", fit.plan.sweep_parts},
                   {"cache_hits", fit.storage.cache_hits},
                   {"cache_misses", fit.storage.cache_misses},
                   {"reads", fit.storage.reads},
                   {"bytes_read", fit.storage.bytes_read},
                   {"stalled_seconds", fit.storage.stalled_seconds}});
  if (fit.bytes_sent.size() > 1)
    json.update(Json{{"ranks", fit.bytes_sent.size()}, {"bytes_sent", fit.bytes_sent}});
  if (fit.plan.device.budget == 0) return json;
  json.update(Json{{"place", name_of(fit.plan.place)},
                   {"device_samples", fit.plan.device.samples},
                   {"device_keeps_blocks", fit.plan.device.keeps_blocks},
                   {"device_memory_bytes", fit.plan.device.budget},
                   {"peak_device_bytes", fit.peak_device_bytes},
                   {"device_use", fit.device_use ? Json(*fit.device_use) : Json()},
                   {"device_cache_rows", fit.plan.device.cache_rows},
                   {"device_cache_hits", fit.storage.device_cache_hits},
                   {"device_cache_misses", fit.storage.device_cache_misses}});
  return json;
}

}  // namespace

void add_scores(Json& json, const std::string& prefix, sb::Task task, const Scored& scores) {
  json[prefix + "accuracy"] = nullptr;
  if (task == sb::Task::links)
    json[prefix + "auc"] = scores && scores->roc_auc ? Json(*scores->roc_auc) : Json();
  if (!scores) return;
  json[prefix + "loss"] = scores->loss;
  for (const auto& [stem, ranking] :
       {std::pair{prefix, scores->ranking}, {"popularity_" + prefix, scores->popularity}}) {
    if (!ranking) continue;
    for (const auto& [name, value] : sb::named_figures(*ranking)) json[stem + name] = value;
  }
  if (scores->ranking) json[prefix + "ranked_sources"] = scores->ranking->sources;
  if (task == sb::Task::regression) return;
  if (task != sb::Task::links) {
    json[prefix + "accuracy"] = scores->accuracy;
    json[prefix + "micro_f1"] = scores->micro_f1;
    json[prefix + "macro_f1"] = scores->macro_f1;
  }
  if (scores->roc_auc) json[prefix + "roc_auc"] = *scores->roc_auc;
}

std::string ranking_text(const sb::Ranking& ranking) {
  std::string places = text("MRR ", fixed(ranking.mrr, 4), "  Hits@3 ", fixed(ranking.hits[1], 4),
                            "  Hits@10 ", fixed(ranking.hits[2], 4));
  if (ranking.k == 0) return places;
  return text(places, "  Recall@", ranking.k, " ", fixed(ranking.recall, 4), "  NDCG@", ranking.k,
              " ", fixed(ranking.ndcg, 4));
}

std::string figure_text(double value) {
  return value != 0 && value < 1e-3 ? text(value) : fixed(value, 4);
}

std::string merit_text(const std::string& split, sb::Task task, sb::Metric selected,
                       const Scored& scores) {
  const auto shown = [&](sb::Metric metric) -> std::string {
    const std::optional<double> value = scores ? sb::figure(metric, *scores) : std::nullopt;
    if (!value) return "";
    return text("  ", split, " ", sb::words_for(metric), " ", figure_text(*value));
  };
  const sb::Metric usual = sb::usual_metric(task);
  return (selected == usual ? "" : shown(selected)) + shown(usual);
}

void TrainOutput::print_plan(const sb::MemoryPlan& plan) const {
  if (json) return;
  if (task != sb::Task::multiclass) print_line("task ", name_of(task));
  if (!chosen_flags.empty()) print_line("chose ", chosen_flags);
  std::string features = sb::format_bytes(plan.features) + " for the features";
  if (plan.device.budget == 0) features += ", in place";
  if (!plan.in_place) {
    features = text(sb::format_bytes(plan.features), " for a cache of ", plan.cache_rows, " rows");
  }
  if (plan.sweep_parts != 0) {
    features = text(sb::format_bytes(plan.features), " for sweeps of about ", plan.sweep_parts,
                    " batches");
  }
  const char* items = links != nullptr ? "links" : "seeds";
  if (of_graphs) items = "graphs";
  print_line("memory ", sb::format_bytes(plan.budget), ": ",
             sharded ? "the features are in shards" : features,
             plan.part_size < plan.batch_size
                 ? text("; batches go ", plan.part_size * links_per_item, " ", items, " at a time")
                 : "");
  if (plan.device.budget == 0) return;
  print_line("GPU memory ", sb::format_bytes(plan.device.budget), ": ",
             sb::format_bytes(plan.device.features), " for the features, whose place is '",
             name_of(plan.place), "'; sampling on the ", plan.device.samples ? "GPU" : "host",
             plan.device.keeps_blocks ? ", where the batches stay" : "");
}

void TrainOutput::print_scaling(const std::vector<std::string>& scaled) const {
  if (!json && !scaled.empty()) print_line("scaling the ", joined(scaled, ", "));
}

void TrainOutput::print_epoch(const sb::EpochReport& report) const {
  if (json) {
    Json line{{"epoch", report.epoch + 1}, {"mean_loss", report.loss}, {"seconds", report.seconds}};
    add_scores(line, "val_", task, report.val);
    print_line(line);
    return;
  }
  print_line("epoch ", report.epoch + 1, "  loss ", figure_text(report.loss),
             merit_text("val", task, report.metric, report.val), "  ", fixed(report.seconds, 2),
             " s");
}

void TrainOutput::print_result(const sb::FitResult& fit, const std::string& kernels,
                               const std::optional<sb::CacheCounters>& remote) const {
  if (json) {
    Json line = result_json(fit, task, kernels);
    if (!chosen_flags.empty()) line["chosen_flags"] = chosen_flags;
    if (links != nullptr) line["unseen_test_nodes"] = links->unseen_test_nodes().first;
    if (fit.unseen_test_nodes) line["unseen_test_nodes"] = *fit.unseen_test_nodes;
    if (remote) line.update(Json{{"mirror_hits", remote->hits}, {"remote_rows", remote->misses}});
    print_line(line);
    return;
  }
  print_line(fit.steps, " steps at ", fixed(fit.step_ms, 2), " ms each on the ", kernels,
             " kernels; peak memory ", sb::format_bytes(peak_rss_bytes()));
  if (fit.plan.device.budget != 0) {
    print_line("peak GPU memory ", sb::format_bytes(fit.peak_device_bytes),
               fit.device_use ? "; GPU use " + fixed(100 * *fit.device_use, 0) + "%" : "");
  }
  if (const sb::StorageCounters& io = fit.storage; io.cache_hits + io.cache_misses != 0) {
    const auto hits = static_cast<double>(io.cache_hits);
    print_line(fixed(100 * hits / (hits + static_cast<double>(io.cache_misses)), 1),
               "% cache hits; ", sb::format_bytes(io.bytes_read), " read with ", name_of(io.reader),
               "; ", fixed(io.stalled_seconds, 1), " s stalled");
  }
  if (fit.bytes_sent.size() > 1) {
    std::size_t sent = 0;
    for (const auto& row : fit.bytes_sent) sent = std::accumulate(row.begin(), row.end(), sent);
    print_line(fit.bytes_sent.size(), " ranks sent each other ", sb::format_bytes(sent));
  }
  if (remote)
    print_line(remote->misses, " rows came from other ranks, and ", remote->hits, " from mirrors");
  if (fit.ending == sb::Ending::early) print_line("stopped early: validation no longer improves");
  if (!fit.val && !fit.test) return;
  if (fit.unseen_test_nodes)
    print_line(*fit.unseen_test_nodes, " test nodes were never seen in training");
  print_scores("val ", task, fit.val);
  print_scores("test", task, fit.test);
  const auto merits = [&](const Scored& val, const Scored& test) {
    return merit_text("val", task, fit.metric, val) + merit_text("test", task, fit.metric, test);
  };
  if (fit.val_baseline || fit.test_baseline)
    print_line(sb::guess_words(task), ":", merits(fit.val_baseline, fit.test_baseline));
  print_line("best epoch ", fit.best_epoch + 1, merits(fit.val, fit.test));
}

void TrainOutput::print_bottleneck(const sb::Bottleneck& bottleneck) const {
  if (!json) print_line(bottleneck.cause, " ", bottleneck.cure);
}

}  // namespace cli
