#pragma once

// A node-property or graph-property dataset of the Open Graph Benchmark, as its zip file unpacks,
// or as its DatasetSaver writes it.

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "sagebrush/data/detail/dataset_files.hpp"
#include "sagebrush/import/folders/bare_csv.hpp"
#include "sagebrush/import/formats/array_file.hpp"
#include "sagebrush/import/formats/input.hpp"
#include "sagebrush/import/formats/usual_names.hpp"
#include "sagebrush/import/sources.hpp"

namespace sagebrush::detail {

/// The table `<stem>.csv.gz`, gzipped or not; or else no file.
inline SourceFile ogb_table(const std::filesystem::path& stem) {
  for (const char* extension : {".csv.gz", ".csv"}) {
    if (is_present(text(stem, extension))) return bare_csv(text(stem, extension));
  }
  return {};
}

inline bool has_ogb_types(const std::filesystem::path& folder) {
  return !ogb_table(folder / "raw/num-node-dict").path.empty() ||
         is_present(folder / "raw/num_nodes_dict.npz");
}

inline bool is_ogb_folder(const std::filesystem::path& folder) {
  return !ogb_table(folder / "raw/num-node-list").path.empty() ||
         is_present(folder / "raw/data.npz");
}

inline ImportSources ogb_text_sources(const std::filesystem::path& raw) {
  InputStream counts(ogb_table(raw / "num-node-list").path);
  std::string line(64, '\0');
  line.resize(counts.read(line));
  line.erase(line.find_last_not_of("\r\n") + 1);
  std::size_t nodes = 0;
  const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), nodes);
  if (error != std::errc())
    fail(counts.path(), ": it has no number of nodes; unpack the dataset again");

  ImportSources sources{.edges = ogb_table(raw / "edge"),
                        .features = ogb_table(raw / "node-feat"),
                        .labels = ogb_table(raw / "node-label"),
                        .edge_features = ogb_table(raw / "edge-feat"),
                        .nodes = nodes};
  if (sources.edges.path.empty()) {
    sources.edges.unsettled = text(raw / "edge.csv.gz", ": it is missing; unpack the dataset ",
                                   "again, or name the edges with --edges");
  }
  if (*end != '\0') {
    sources.nodes.reset();
    sources.first_id = 0;
    if (sources.labels.path.empty()) sources.labels = ogb_table(raw / "graph-label");
    sources.graph_nodes = ogb_table(raw / "num-node-list");
    sources.graph_edges = ogb_table(raw / "num-edge-list");
    if (sources.graph_edges.path.empty())
      sources.graph_edges.unsettled =
          text(raw / "num-edge-list.csv.gz", ": it is missing; unpack the dataset again");
    // Only ogbg-code2, which has the depths of a syntax tree, is directed.
    sources.undirected = ogb_table(raw / "node_depth").path.empty();
  }
  sources.features.id_column = sources.labels.id_column = "none";
  return sources;
}

inline ImportSources ogb_binary_sources(const std::filesystem::path& raw) {
  const ArrayFile data(raw / "data.npz");
  const Array counts = data.open("num_nodes_list");
  ImportSources sources{.edges = {data.path(), "edge_index"}};
  if (counts.size() == 1) {
    sources.nodes = counts.read_all<std::uint64_t>()[0];
  } else {
    sources.graph_nodes = {data.path(), "num_nodes_list"};
    sources.graph_edges = {data.path(), "num_edges_list"};
    if (is_present(raw / "graph-label.npz"))
      sources.labels = {raw / "graph-label.npz", "graph_label"};
  }
  if (data.has("node_feat")) sources.features = {data.path(), "node_feat"};
  if (data.has("edge_feat")) sources.edge_features = {data.path(), "edge_feat"};
  if (is_present(raw / "node-label.npz")) sources.labels = {raw / "node-label.npz", "node_label"};
  return sources;
}

/// The names in a folder, in order. None if it is absent.
inline std::vector<std::string> names_in_folder(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent))
    names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

/// `part` is "train", "valid" or "test". As in OGB, split_dict.pt comes before the tables.
inline SourceFile ogb_split(const std::filesystem::path& folder, const char* part) {
  if (is_present(folder / "split_dict.pt")) return {folder / "split_dict.pt", part};
  return ogb_table(folder / part);
}

/// Takes the splits from the one folder of `kinds`, or leaves them unsettled.
inline void choose_ogb_splits(const std::filesystem::path& split,
                              const std::vector<std::string>& kinds, ImportSources& sources) {
  if (kinds.size() == 1) {
    sources.train = ogb_split(split / kinds[0], "train");
    sources.val = ogb_split(split / kinds[0], "valid");
    sources.test = ogb_split(split / kinds[0], "test");
  } else if (kinds.empty()) {
    sources.train.unsettled =
        text(split, ": no folder here has a train.csv.gz or a split_dict.pt, as an ogbn dataset ",
             "does; name the splits with --train, --val and --test");
  } else {
    const SourceFile first = ogb_split(split / kinds[0], "train");
    sources.train.unsettled =
        text(split, ": it has the splits ", some_in_quotes(kinds), "; name the files of one with ",
             "--train, --val and --test, as in --train ", first.path,
             first.array.empty() ? "" : ":", first.array);
  }
}

inline FoundSources describe_ogb_folder(const std::filesystem::path& folder) {
  const std::filesystem::path raw = folder / "raw";
  const bool is_binary = is_present(raw / "data.npz");
  FoundSources found{is_binary ? ogb_binary_sources(raw) : ogb_text_sources(raw)};
  ImportSources& sources = found.sources;

  std::vector<std::string> kinds = names_in_folder(folder / "split");
  std::erase_if(kinds, [&](const std::string& kind) {
    return ogb_split(folder / "split" / kind, "train").path.empty();
  });
  choose_ogb_splits(folder / "split", kinds, sources);

  // ogbn-products and ogbn-proteins list each edge one way. Only their splits' names tell them. OGB
  // adds no reverses to a binary dataset.
  for (const std::string& kind : kinds)
    sources.undirected |= !is_binary && (kind == "sales_ranking" || kind == "species");
  found.notes.push_back(text("read as an OGB dataset",
                             kinds.size() == 1 ? ", with the split " + some_in_quotes(kinds) : "",
                             sources.undirected ? "; as in OGB, the edges go both ways" : ""));
  for (const std::string& name : names_in_folder(raw)) {
    const std::filesystem::path path = raw / name;
    if (!name.starts_with("num-") && path != sources.edges.path && path != sources.features.path &&
        path != sources.labels.path && path != sources.edge_features.path)
      found.notes.push_back(text("left out raw/", printable(name)));
  }
  return found;
}

}  // namespace sagebrush::detail
