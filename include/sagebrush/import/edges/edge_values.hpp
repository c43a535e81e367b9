#pragma once

// Writes the edges' times, labels and splits, with a row for each edge that the graph has.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/import/detail/list_writer.hpp"
#include "sagebrush/import/edges/edge_labels.hpp"
#include "sagebrush/import/edges/edge_splits.hpp"

namespace sagebrush::detail {

/// `read(edges, values)` fills in the values of one file's listed edges, which start as `absent`.
template <class T, class Read>
void write_edge_list(std::span<const EdgesOfFile> files, const std::filesystem::path& path,
                     T absent, Read read) {
  std::size_t rows = 0;
  for (const EdgesOfFile& edges : files)
    rows += static_cast<std::size_t>(std::count(edges.kept.begin(), edges.kept.end(), true));
  ListWriter<T> out(path, rows);
  for (const EdgesOfFile& edges : files) {
    edges.intake->need(edges.count * sizeof(T), edges.intake->sources.edges.path,
                       "the edges and their data");
    std::vector<T> values(edges.count, absent);
    read(edges, std::span(values));
    for (std::size_t i = 0; i < edges.kept.size(); ++i) {
      if (edges.kept[i]) out.push(values[i % edges.count]);
    }
  }
  out.finish();
}

inline void read_edge_times(const EdgesOfFile& edges, std::span<double> times) {
  const ImportSources& sources = edges.intake->sources;
  if (!is_given(sources.edge_values.times)) return;
  EdgeCells cells(edges, sources.edge_values.times, "--edges-time");
  if (cells.array) read_time_array(*cells.array, "edge", times);
  if (!cells.table) return;
  Table& table = *cells.table;
  TimeColumn column(table, cells.column, sources.date_order);
  column.read([&](FunctionRef<void(std::size_t)> store) { cells.for_each_row(table, store); },
              times);
  edges.intake->job.note(column.description());
}

/// `task` says what the labels are.
inline void write_edge_values(std::span<const EdgesOfFile> files, std::optional<Task> task,
                              const std::filesystem::path& draft) {
  const auto any = [&](auto has) {
    return std::ranges::any_of(
        files, [&](const EdgesOfFile& edges) { return has(edges.intake->sources.edge_values); });
  };
  if (any([](const EdgeValues& values) { return is_given(values.times); }))
    write_edge_list(files, draft / edge_times_name, always_there, read_edge_times);
  if (any([](const EdgeValues& values) { return is_given(values.labels); })) {
    EdgeLabels labels(files, task);
    write_edge_list(files, draft / edge_labels_name, std::numeric_limits<float>::quiet_NaN(),
                    [&](const EdgesOfFile& edges, auto values) { labels.read(edges, values); });
    write_names(draft / edge_classes_file, labels.class_names());
  }
  if (any(EdgeSplits::are_given)) {
    write_edge_list(
        files, draft / edge_splits_name, std::uint8_t{0},
        [](const EdgesOfFile& edges, auto values) { EdgeSplits(edges, values).read(); });
  }
}

/// Where no node has a label, the task that was given is that of the edges.
inline std::optional<Task> edge_task_of(const Intake& intake) {
  if (intake.sources.edge_task || intake.job.summary.labelled != 0) return intake.sources.edge_task;
  return intake.task();
}

}  // namespace sagebrush::detail
