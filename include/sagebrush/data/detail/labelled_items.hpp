#pragma once

#include <cstddef>
#include <string>

#include "sagebrush/core/error.hpp"

namespace sagebrush::detail {

/// What a dataset's labels and splits are of: its nodes, or the graphs of a set.
struct LabelledItems {
  LabelledItems(std::size_t number, bool graphs = false) : count(number), are_graphs(graphs) {}

  const char* word() const { return are_graphs ? "graph" : "node"; }
  /// Such as "12 graphs".
  std::string counted() const { return text(count, are_graphs ? " graphs" : " rows of features"); }

  std::size_t count;
  bool are_graphs;
};

}  // namespace sagebrush::detail
