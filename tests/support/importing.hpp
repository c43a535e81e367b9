#pragma once

// Imports text, and shows the dataset in the user's own terms.

#include <algorithm>
#include <sagebrush/data/import.hpp>
#include <sagebrush/data/names.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/check.hpp"
#include "support/files.hpp"

namespace test {

inline std::string sorted_words(std::vector<std::string> words) {
  std::sort(words.begin(), words.end());
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + word;
  return line;
}

class Imported {
 public:
  Imported(const sb::ImportSources& sources, const fs::path& out, const sb::ImportOptions& options)
      : summary(sb::import_files(sources, out, options)),
        dataset(sb::Dataset::open(out, {.task = sources.task})),
        ids(sb::node_ids(dataset)) {}

  /// Such as "a>b b>c*0.5".
  std::string edges() const {
    std::vector<std::string> words;
    const auto weights = dataset.graph().weights();
    sb::detail::for_each_edge(dataset.graph(), [&](sb::NodeId from, sb::NodeId to) {
      const std::string weight =
          weights.empty() ? "" : sb::detail::text("*", weights[words.size()]);
      words.push_back(ids[from] + ">" + ids[to] + weight);
    });
    return sorted_words(words);
  }

  /// Such as "a>b=1,0.5".
  std::string edge_features() const {
    std::vector<std::string> words;
    const auto& store = dataset.edge_features();
    if (!store) return "none";
    sb::detail::for_each_edge(dataset.graph(), [&](sb::NodeId from, sb::NodeId to) {
      const std::vector edge{static_cast<sb::NodeId>(words.size())};
      words.push_back(ids[from] + ">" + ids[to] + row_text(store->gather<float>(edge)));
    });
    return sorted_words(words);
  }

  /// Such as "a=1,0.5 b=2,3".
  std::string features() const {
    std::vector<std::string> words;
    words.reserve(ids.size());
    for (sb::NodeId node = 0; node < ids.size(); ++node)
      words.push_back(ids[node] + row_text(dataset.features().gather<float>(std::vector{node})));
    return sorted_words(words);
  }

  /// Such as "a=cat c=dog", for the nodes that have one.
  std::string labels() const {
    const std::vector<std::string> names = sb::class_names(dataset);
    std::vector<std::string> words;
    for (std::size_t node = 0; node < ids.size(); ++node) {
      const sb::Label label = dataset.labels()[node];
      if (label < 0) continue;
      if (dataset.task() != sb::Task::multiclass) {
        words.push_back(ids[node] + row_text(dataset.targets().flat().subspan(
                                        node * dataset.classes(), dataset.classes())));
      } else {
        words.push_back(
            ids[node] + "=" +
            (names.empty() ? std::to_string(label) : names.at(static_cast<std::size_t>(label))));
      }
    }
    return sorted_words(words);
  }

  /// Such as "a b | c | d".
  std::string splits() const {
    const auto named = [&](std::span<const sb::NodeId> nodes) {
      std::vector<std::string> words;
      words.reserve(nodes.size());
      for (const sb::NodeId node : nodes) words.push_back(ids[node]);
      return sorted_words(words);
    };
    return named(dataset.train()) + " | " + named(dataset.val()) + " | " + named(dataset.test());
  }

  std::string notes() const { return sorted_words(summary.notes); }

  sb::ImportSummary summary;
  sb::Dataset dataset;
  std::vector<std::string> ids;

 private:
  static std::string row_text(std::span<const float> row) {
    std::string text;
    for (const float value : row) text += sb::detail::text(text.empty() ? "=" : ",", value);
    return text;
  }
};

/// A folder to write files in, and to import them from.
class Desk : public TempDir {
 public:
  sb::SourceFile file(const char* name, std::string_view contents) const {
    return {write_file(*this / name, contents)};
  }

  Imported import(const sb::ImportSources& sources, sb::ImportOptions options = {}) const {
    options.overwrite = true;
    return {sources, *this / "out", options};
  }

  /// One view of the result, or else the error.
  std::string shown(const sb::ImportSources& sources, std::string (Imported::*view)() const) const {
    try {
      return (import(sources).*view)();
    } catch (const sb::Error& error) {
      return error.what();
    }
  }
};

/// Of ASCII text.
inline std::string utf16(std::string_view text, bool big_endian) {
  std::string bytes;
  for (const char c : text) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

}  // namespace test

/// Checks that `message` has each of the given parts.
#define CHECK_SAYS(message, ...) CHECK(test::lacking(message, {__VA_ARGS__}) == test::nothing)
