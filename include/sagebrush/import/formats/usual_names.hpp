#pragma once

// The names that other libraries give the arrays of a dataset.

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/import/formats/array_file.hpp"
#include "sagebrush/import/formats/sparse_matrix.hpp"
#include "sagebrush/import/text/unicode.hpp"

namespace sagebrush::detail {

inline bool has_array_or_matrix(const ArrayFile& file, std::string_view name) {
  return file.has(name) || SparseMatrix::is_in(file, name);
}

/// `part` is a flag without its dashes: "edges", "features", "labels", "points", "edge-weights",
/// "edge-features", "graphs", "graph-offsets", "train", "val" or "test".
inline std::vector<std::string> usual_names(std::string_view part) {
  if (part == "edges")
    return {"edge_index", "edges", "adj", "adj_matrix", "adjacency", "network", "Network", "A"};
  if (part == "features") {
    return {"x",         "X",           "features",   "feature",      "feat",
            "feats",     "fea",         "node_feat",  "node_feats",   "attr",
            "node_attr", "attr_matrix", "Attributes", "node_features"};
  }
  if (part == "labels") {
    return {"y", "Y", "labels", "label", "Label", "node_labels", "node_label", "group", "gnd"};
  }
  if (part == "points") return {"pos", "points", "coords", "coordinates", "obsm/spatial"};
  if (part == "graphs") return {"batch", "graph_id", "graph_ids", "graph_indicator"};
  if (part == "graph-offsets") return {"ptr", "graph_offsets"};
  if (part == "edge-weights") return {"edge_weight", "edge_weights"};
  if (part == "edge-features") return {"edge_attr", "edge_features", "edge_feat", "edge_feats"};
  std::vector<std::string> splits{std::string(part)};
  if (part == "val") splits.insert(splits.end(), {"valid", "validation"});
  std::vector<std::string> names;
  for (const std::string& split : splits) {
    for (const char* ending : {"", "_idx", "_index", "_indices", "_ids", "_mask", "_masks"})
      names.push_back(split + ending);
    names.push_back("idx_" + split);
  }
  return names;
}

/// The file's arrays and sparse matrices that have a usual name for `part`.
inline std::vector<std::string> usual_arrays(const ArrayFile& file, std::string_view part) {
  // TGraphX's Graph.save puts them in a dict of their own.
  const std::string prefix = file.has("payload.node_features") ? "payload." : "";
  std::vector<std::string> found;
  for (const std::string& usual : usual_names(part)) {
    if (has_array_or_matrix(file, prefix + usual)) found.push_back(prefix + usual);
  }
  // The members `adj_matrix.data` and so on are one matrix, which SparseMatrix also calls `adj`.
  const std::vector<std::string> all = found;
  std::erase_if(found, [&](const std::string& name) {
    return std::count(all.begin(), all.end(), name + "_matrix") != 0 && !file.has(name) &&
           !file.has(name + "_data") && !file.has(name + ".data");
  });
  return found;
}

/// The message for a file that has several arrays that could be one part.
inline std::string several_candidates(const ArrayFile& file, std::string_view part,
                                      const std::vector<std::string>& names) {
  return text(file.path(), ": the arrays ", some_in_quotes(names), " could each be meant for --",
              part, "; name one, as in --", part, " ", file.path(), ":", names[0]);
}

/// The one array that has a usual name for `part`. Throws if several do.
inline std::optional<std::string> usual_array(const ArrayFile& file, std::string_view part) {
  const std::vector<std::string> names = usual_arrays(file, part);
  if (names.size() > 1) fail(several_candidates(file, part, names));
  if (names.empty()) return std::nullopt;
  return names[0];
}

}  // namespace sagebrush::detail
