#pragma once

// What `sagebrush info` says of the labels and the splits of a dataset's edges.

#include <sagebrush/data/edge_summary.hpp>

#include "output.hpp"

namespace cli {

class EdgeFacts {
 public:
  explicit EdgeFacts(const sagebrush::Dataset& dataset)
      : edges_(sagebrush::summarize_edges(dataset)) {}

  void add_to(Json& json) const {
    if (edges_.labelled) {
      json.update(Json{{"labelled_edges", *edges_.labelled},
                       {"edge_task", task()},
                       {"edge_class_names", edges_.class_names}});
    }
    if (!has_splits()) return;
    const auto [train, val, test] = edges_.splits;
    json.update(Json{{"train_edges", train}, {"val_edges", val}, {"test_edges", test}});
  }

  void print() const {
    if (edges_.labelled) {
      print_line("edge task  ", task(), ", with labels on ", *edges_.labelled, " edges");
      print_names("edge class ", edges_.class_names);
    }
    if (!has_splits()) return;
    const auto [train, val, test] = edges_.splits;
    print_line("edge split ", train, " train, ", val, " val, ", test, " test");
  }

 private:
  bool has_splits() const { return edges_.splits != decltype(edges_.splits){}; }
  const char* task() const { return edges_.class_names.empty() ? "regression" : "multiclass"; }

  sagebrush::EdgeSummary edges_;
};

}  // namespace cli
