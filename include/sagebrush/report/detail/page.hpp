#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/version.hpp"
#include "sagebrush/report/detail/class_tables.hpp"
#include "sagebrush/report/detail/run_charts.hpp"

namespace sagebrush::detail::report {

/// A finished run's report: one page with no script, which loads nothing.
class Page {
 public:
  using Notes = std::map<std::string, std::string>;

  [[gnu::cold]] Page(const RunMetrics& run, const FitResult& result, std::string_view title,
                     const Notes& notes)
      : run_(run), result_(result) {
    add_header(escaped(title));
    add_figures();
    add_section("Learning", {learning_charts(run)});
    add_classes();
    add_section("Time", {phase_chart(run), step_chart(run, "Time per step", "milliseconds",
                                                      &StepRange::seconds, 1e3, half_width)});
    if (run.ranks.size() > 1)
      add_section("Ranks", {traffic_table(), rank_chart(run, ranks_shown())});
    add_section(run.ranks.size() > 1 ? "Memory of rank 0" : "Memory",
                {memory_chart(run, false), memory_chart(run, true), storage_charts(run),
                 pool_table(false), pool_table(true), plan_table()});
    add_section("Settings", {note_list(notes)});
    append(html_, {"<footer>Sagebrush ", version, "</footer>\n</body></html>\n"});
  }

  const std::string& html() const { return html_; }

 private:
  static constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang='en'><head><meta charset='utf-8'>
<meta name='viewport' content='width=device-width,initial-scale=1'>
<meta http-equiv='Content-Security-Policy' content="default-src 'none';style-src 'unsafe-inline'">
<style>
:root{color-scheme:light dark;--page:#f3f5f7;--card:#fff;--ink:#24292f;--soft:#656d76;
--rule:#e6e9ed;--accent:#3d7d5f}
@media(prefers-color-scheme:dark){:root{--page:#0e1217;--card:#181d24;--ink:#e2e7ec;--soft:#939daa;
--rule:#2b323c;--accent:#6fc29a}}
body{max-width:1136px;margin:0 auto;padding:32px 20px;background:var(--page);color:var(--ink);
font:14px/1.5 system-ui,sans-serif}
h1{margin:0;font-size:26px;overflow-wrap:anywhere}
h2{margin:32px 0 10px;font-size:18px}
h3{margin:0 0 6px;font-size:14px}
p{margin:0}
header p,footer,th,dt,small{color:var(--soft);font-weight:400}
footer{margin-top:32px}
code{color:var(--accent);font:600 .95em ui-monospace,monospace;white-space:nowrap}
.card,.tiles div{padding:10px 14px;border-radius:8px;background:var(--card);overflow-x:auto}
.verdict{margin:18px 0 16px;padding:14px 18px;border-left:4px solid var(--accent);font-size:16px}
.tiles{display:flex;flex-wrap:wrap;gap:16px}
.tiles div{flex:1 0 125px}
.tiles b{display:block;font-size:22px;white-space:nowrap}
.grid{display:grid;grid-template-columns:repeat(2,minmax(0,1fr));gap:16px}
.grid>svg{width:100%;height:100%;border-radius:8px;background:var(--card)}
.grid>[width='1136'],.grid>dl{grid-column:1/-1}
@media(max-width:800px){.grid{grid-template-columns:minmax(0,1fr)}}
table{width:100%;border-collapse:collapse;font-size:13px;font-variant-numeric:tabular-nums}
td,th{padding:3px 8px;text-align:right;white-space:nowrap}
td{border-top:1px solid var(--rule)}
tr>:first-child{padding-left:0;text-align:left}
dl{display:flex;flex-wrap:wrap;gap:8px 32px;margin:0}
dd{margin:0;overflow-wrap:anywhere}
</style>
)";

  static std::string count_text(std::size_t count, const char* noun) {
    return text(count, " ", noun, count == 1 ? "" : "s");
  }

  static std::string rate_text(double rate) {
    if (rate < 1e3) return rounded(rate);
    return rate < 1e6 ? rounded(rate / 1e3) + "k" : rounded(rate / 1e6) + "M";
  }

  static std::string time_text(double seconds) {
    if (seconds < 1) return rounded(1e3 * seconds) + " ms";
    if (seconds < 120) return rounded(seconds) + " s";
    return seconds < 7200 ? rounded(seconds / 60) + " min" : rounded(seconds / 3600) + " h";
  }

  /// One of our own sentences, with its flags set as code.
  static std::string with_code(std::string_view words) {
    std::string out;
    for (std::size_t at = 0; (at = words.find("--")) != std::string_view::npos;) {
      const std::size_t end = std::min(words.find_first_of(" ,.)", at), words.size());
      append(out, {escaped(words.substr(0, at)), "<code>", words.substr(at, end - at), "</code>"});
      words.remove_prefix(end);
    }
    return out + escaped(words);
  }

  [[gnu::cold]] void add_header(std::string_view title) {
    append(html_, {head, "<title>", title, "</title></head><body>\n<header><h1>", title, "</h1><p>",
                   count_text(run_.last.totals.steps, "step"), " in ",
                   time_text(run_.last.totals.seconds)});
    if (run_.ranks.size() > 1) append(html_, {" on ", count_text(run_.ranks.size(), "rank")});
    if (result_.ending == Ending::early) html_ += ", stopped when validation no longer improved";
    if (result_.ending == Ending::interrupted) html_ += ", and then interrupted";
    append(html_, {"</p></header>\n<p class='card verdict'><b>", escaped(run_.bottleneck.cause),
                   "</b><br>", with_code(run_.bottleneck.cure), "</p>\n"});
    for (const std::string& warning : result_.warnings)
      append(html_, {"<p class='card verdict'><b>Warning:</b> ", escaped(warning), ".</p>\n"});
  }

  void add_tile(std::string_view label, std::string_view value, std::string_view detail) {
    append(html_, {"<div>", label, "<b>", value, "</b><small>", detail, "</small></div>\n"});
  }

  [[gnu::cold]] void add_score(std::string_view split, const std::optional<Evaluation>& scores,
                               const std::optional<Evaluation>& guess) {
    if (!scores) return;
    const Metric metric = result_.metric;
    const auto shown = [&](const Evaluation& of) {
      const double value = figure(metric, of).value_or(0.5);  // A guess's ROC AUC.
      return metric == Metric::loss ? rounded(value) : decimal(100 * value, 1) + "%";
    };
    if (!figure(metric, *scores)) return;
    std::string beside = guess ? "; a constant guess has " + shown(*guess) : "";
    if (is_of_ranking(metric) && scores->popularity)
      beside = "; popularity has " + shown({.ranking = scores->popularity});
    add_tile(text(split, " ", words_for(metric)), shown(*scores),
             text("at epoch ", result_.best_epoch + 1, beside));
    if (is_of_ranking(metric) && scores->roc_auc)
      add_tile(text(split, " ROC AUC"), decimal(100 * *scores->roc_auc, 1) + "%", "at that epoch");
  }

  [[gnu::cold]] void add_classes() {
    const std::optional<Evaluation>& scores = result_.test ? result_.test : result_.val;
    if (!scores || scores->classes.empty()) return;
    const char* const split = result_.test ? "the test nodes" : "the validation nodes";
    const std::size_t all = classes_to_show(*scores, SIZE_MAX).size();
    const auto titled = [&](const char* what, std::size_t most, auto rows) {
      return table(
          text(what, split, all > most ? text(", for the ", most, " commonest classes") : ""),
          rows(*scores, result_.schema, classes_to_show(*scores, most)));
    };
    add_section(
        "Classes",
        {titled("Each class among ", 128, class_rows),
         scores->confusion.empty() ? "" : titled("Confusion matrix of ", 32, confusion_rows)});
  }

  [[gnu::cold]] void add_figures() {
    const RankTotals& totals = run_.last.totals;
    html_ += "<section class='tiles'>\n";
    add_score("Validation", result_.val, result_.val_baseline);
    add_score("Test", result_.test, result_.test_baseline);
    add_tile("Step", time_text(result_.step_ms / 1e3), "last loss " + rounded(result_.loss));
    add_tile("Nodes per second", rate_text(result_.nodes_per_second),
             rate_text(result_.edges_per_second) + " edges");
    add_tile("Peak memory", format_bytes(totals.memory.peak),
             "of " + format_bytes(totals.memory.limit));
    if (const StorageCounters& io = totals.storage; io.cache_hits + io.cache_misses != 0) {
      add_tile("Cache hits", percent(hit_rate(io.cache_hits, io.cache_misses)),
               format_bytes(io.bytes_read) + " read");
    }
    if (totals.device_memory.limit != 0) {
      add_tile("Peak GPU memory", format_bytes(totals.device_memory.peak),
               result_.device_use ? "busy " + percent(*result_.device_use) + " of the time" : "");
    }
    html_ += "</section>\n";
  }

  void add_section(std::string_view title, std::initializer_list<std::string_view> parts) {
    std::string body;
    append(body, parts);
    if (!body.empty())
      append(html_, {"<h2>", title, "</h2>\n<section class='grid'>\n", body, "</section>\n"});
  }

  static std::string table(std::string_view title, std::string_view rows) {
    return text("<div class='card'><h3>", title, "</h3><table>\n", rows, "</table></div>\n");
  }

  static void add_row(std::string& rows, std::initializer_list<std::string_view> cells) {
    rows += "<tr>";
    for (const std::string_view cell : cells) append(rows, {"<td>", escaped(cell), "</td>"});
    rows += "</tr>\n";
  }

  [[gnu::cold]] std::string pool_table(bool on_device) const {
    const std::vector<Pool>& pools = on_device ? run_.last.device_pools : run_.last.pools;
    if (pools.empty()) return "";
    std::vector<double> peaks(pools.size());
    for (std::size_t i = 0; i < pools.size(); ++i) peaks[i] = static_cast<double>(pools[i].peak);
    std::string rows = "<tr><th></th><th>mean</th><th>peak</th></tr>\n";
    for (const std::size_t i : heaviest(peaks, 7)) {
      const auto mean = static_cast<std::size_t>(std::llround(use_of(run_, on_device, i).mean));
      add_row(rows, {short_name(pools[i]), format_bytes(mean), format_bytes(pools[i].peak)});
    }
    return table(on_device ? "The GPU's largest pools" : "The largest pools", rows);
  }

  [[gnu::cold]] std::string plan_table() const {
    const MemoryPlan& plan = result_.plan;
    std::string rows;
    add_row(rows, {"budget", format_bytes(plan.budget)});
    add_row(rows, {"graph, weights and other fixed needs", format_bytes(plan.fixed)});
    add_row(rows, {"activations", format_bytes(plan.activations)});
    add_row(rows, {text("batches, for ", count_text(plan.workers, "worker")),
                   format_bytes(plan.batches)});
    std::string features = "features";
    if (plan.cache_rows != 0) features = text("a cache of ", count_text(plan.cache_rows, "row"));
    if (plan.sweep_parts != 0) features = text("sweeps of about ", plan.sweep_parts, " batches");
    add_row(rows, {features, format_bytes(plan.features)});
    add_row(rows, {"seeds at a time",
                   text(std::min(plan.part_size, plan.batch_size), " of ", plan.batch_size)});
    if (!plan.in_place) add_row(rows, {"reader", name_of(result_.storage.reader)});
    if (plan.device.budget != 0) add_row(rows, {"the features' place", name_of(plan.place)});
    return table("The plan for training", rows);
  }

  std::size_t ranks_shown() const { return std::min<std::size_t>(run_.ranks.size(), 32); }

  /// Each cell is shaded by its share of the largest.
  [[gnu::cold]] std::string traffic_table() const {
    const std::vector<std::vector<std::uint64_t>>& sent = result_.bytes_sent;
    const std::size_t columns = std::min<std::size_t>(sent.at(0).size(), 32);
    std::uint64_t most = 1;
    std::uint64_t total = 0;
    for (const std::vector<std::uint64_t>& row : sent) {
      most = std::max(most, *std::max_element(row.begin(), row.end()));
      total = std::accumulate(row.begin(), row.end(), total);
    }
    std::string rows = "<tr><th></th>";
    for (std::size_t to = 0; to < columns; ++to) rows += text("<th>to ", to, "</th>");
    for (std::size_t from = 0; from < ranks_shown(); ++from) {
      rows += text("</tr>\n<tr><td>from ", from, "</td>");
      for (std::size_t to = 0; to < columns; ++to) {
        const std::uint64_t bytes = sent[from][to];
        rows += text("<td style='background:rgb(47 116 192/", 40 * bytes / most, "%)'>",
                     bytes == 0 ? "" : format_bytes(bytes), "</td>");
      }
    }
    return table(text("Traffic between ranks: ", format_bytes(total), " in all"), rows + "</tr>\n");
  }

  static std::string note_list(const Notes& notes) {
    std::string list;
    for (const auto& [name, value] : notes)
      append(list, {"<div><dt>", escaped(name), "</dt><dd>", escaped(value), "</dd></div>\n"});
    return list.empty() ? "" : text("<dl class='card'>\n", list, "</dl>\n");
  }

  const RunMetrics& run_;
  const FitResult& result_;
  std::string html_;
};

}  // namespace sagebrush::detail::report
