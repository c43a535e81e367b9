#pragma once
#include "sagebrush/import/formats/sparse_matrix.hpp"
namespace sagebrush::detail {
using ArrayNames = std::initializer_list<std::string_view>;

/// The first of the names that the file has, as an array or a sparse matrix.
inline std::optional<std::string> first_present(const ArrayFile& file, ArrayNames names) {
  for (const std::string_view name : names) {
    if (file.has(name) || SparseMatrix::is_in(file, name)) return std::string(name);
  }
  return std::nullopt;
}

/// The arrays that other libraries keep each part of a dataset in.
inline std::optional<std::string> usual_array(const ArrayFile& file, std::string_view part) {
  if (part == "edges") return first_present(file, {"edge_index", "edges", "adj"});
  if (part == "features") {
    return first_present(file, {"x", "features", "node_features", "node_feat", "feat", "attr"});
  }
  if (part == "labels") return first_present(file, {"y", "labels", "node_labels", "node_label"});
  return first_present(
      file, {text(part, "_idx"), text(part, "_mask"), text(part, "_masks"), text("idx_", part),
             part, part == "val" ? "valid" : part, part == "val" ? "valid_idx" : part});
}

}
