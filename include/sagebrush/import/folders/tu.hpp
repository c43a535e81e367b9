#pragma once

// A set of graphs from the TU Dortmund collection, as its zip file unpacks or as PyG keeps it.

#include <filesystem>
#include <optional>
#include <sagebrush/import/folders/bare_csv.hpp>
#include <sagebrush/import/folders/ogb.hpp>
#include <sagebrush/import/sources.hpp>
#include <set>
#include <string>
#include <string_view>
#include <utility>

namespace sagebrush::detail {

class TuFolder {
 public:
  /// Nothing unless the folder, or its `raw`, has a `DS_graph_indicator.txt`.
  static std::optional<FoundSources> describe(const std::filesystem::path& folder) {
    for (const std::filesystem::path& place : {folder, folder / "raw"}) {
      std::set<std::string> names;
      for (const std::string& file : names_in_folder(place)) {
        const std::size_t end = file.rfind("_graph_indicator.txt");
        if (end != std::string::npos && !file.starts_with('.')) names.insert(file.substr(0, end));
      }
      if (names.size() > 1) {
        fail(place, ": it has the TU datasets ", some_in_quotes(names),
             "; give each a folder of its own");
      }
      if (!names.empty()) return TuFolder(folder, place / *names.begin()).sources();
    }
    return std::nullopt;
  }

 private:
  TuFolder(std::filesystem::path folder, std::filesystem::path stem)
      : folder_(std::move(folder)), stem_(std::move(stem)) {}

  FoundSources sources() const {
    FoundSources found{.sources = {.edges = required("A", "--edges"),
                                   .features = features("node"),
                                   .labels = table("graph_labels"),
                                   .train = split("train"),
                                   .val = split("val"),
                                   .test = split("test"),
                                   .edge_features = features("edge"),
                                   .first_id = 1,
                                   .edge_format = EdgeFormat::list,
                                   .graphs = required("graph_indicator", "--graphs")}};
    found.notes.push_back("read as the TU dataset " + in_quotes(stem_.filename().native()));
    ImportSources& sources = found.sources;
    sources.edges.id_column.clear();
    const SourceFile targets = table("graph_attributes");
    if (targets.path.empty() && sources.labels.path.empty()) return found;
    sources.task = sources.labels.path.empty() ? Task::regression : Task::multiclass;
    if (sources.labels.path.empty()) {
      sources.labels = targets;
    } else if (!targets.path.empty()) {
      found.notes.push_back(text("left out ", printable(targets.path.filename().native()),
                                 "; to learn it, give it to --labels, with --task regression"));
    }
    return found;
  }

  /// Gzipped or not; or else no file.
  SourceFile table(std::string_view part) const {
    for (const char* extension : {".txt", ".txt.gz"}) {
      SourceFile file = bare_csv(stem_.native() + text("_", part, extension));
      file.id_column = "none";
      if (is_present(file.path)) return file;
    }
    return {};
  }

  SourceFile required(std::string_view part, const char* flag) const {
    SourceFile file = table(part);
    if (file.path.empty()) {
      file.unsettled = text(stem_, "_", part, ".txt: it is missing; unpack the dataset again, or ",
                            "name the file with ", flag);
    }
    return file;
  }

  /// What TU calls the labels of nodes and edges are categories.
  SourceFile features(const std::string& kind) const {
    const SourceFile categories = table(kind + "_labels");
    SourceFile file = table(kind + "_attributes");
    if (file.path.empty()) file = categories;
    file.categories = categories.path;
    if (!file.path.empty()) file.text.separator = '\0';
    return file;
  }

  /// TU has no splits. Arrays beside it count the graphs from 0, as PyG does.
  SourceFile split(const char* part) const {
    for (const std::filesystem::path& place : {folder_, stem_.parent_path()}) {
      const std::filesystem::path path = place / text(part, "_idx.npy");
      if (is_present(path)) return {.path = path, .id_column = "none"};
    }
    return {};
  }

  std::filesystem::path folder_;
  std::filesystem::path stem_;  ///< Each file's path starts with it.
};

}  // namespace sagebrush::detail
