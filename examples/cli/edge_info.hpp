#pragma once

// What `sagebrush info` says of the labels and the splits of a dataset's edges.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <sagebrush/data/detail/listed_edges.hpp>
#include <span>
#include <string>
#include <vector>

#include "message.hpp"
#include "output.hpp"

namespace cli {

/// Counts are of directed edges, so an added reverse counts too.
class EdgeFacts {
 public:
  explicit EdgeFacts(const sagebrush::Dataset& dataset)
      : class_names_(sagebrush::detail::edge_class_names(dataset)) {
    for_each_value<float>(dataset, "edge_labels", [&](float label) {
      labelled_ = labelled_.value_or(0) + (std::isnan(label) ? 0U : 1U);
    });
    for_each_value<std::uint8_t>(dataset, "edge_splits", [&](std::uint8_t split) {
      if (split >= splits_.size())
        fail(dataset.name(), ": an edge has the split ", int{split}, "; give 0, 1 or 2");
      ++splits_.at(split);
    });
  }

  void add_to(Json& json) const {
    if (labelled_) {
      json.update(Json{{"labelled_edges", *labelled_},
                       {"edge_task", task()},
                       {"edge_class_names", class_names_}});
    }
    if (!has_splits()) return;
    json.update(
        Json{{"train_edges", splits_[0]}, {"val_edges", splits_[1]}, {"test_edges", splits_[2]}});
  }

  void print() const {
    if (labelled_) {
      print_line("edge task  ", task(), ", with labels on ", *labelled_, " edges");
      print_names("edge class ", class_names_);
    }
    if (!has_splits()) return;
    print_line("edge split ", splits_[0], " train, ", splits_[1], " val, ", splits_[2], " test");
  }

 private:
  /// Reads one of the folder's arrays in pieces, if it is there.
  template <class T, class Visit>
  static void for_each_value(const sagebrush::Dataset& dataset, const char* name, Visit visit) {
    const std::filesystem::path path = sagebrush::detail::array_path(dataset.folder(), name);
    if (!exists(path)) return;
    const auto array = sagebrush::detail::open_npy_or_tensor(path);
    const std::size_t edges = dataset.graph().num_edges();
    if (array.size() != edges)
      fail(path, ": it has ", array.size(), " values for ", edges, " edges; give each edge one");
    std::vector<T> values;
    for (std::size_t first = 0; first < edges; first += values.size()) {
      values.resize(std::min<std::size_t>(edges - first, 1U << 16U));
      array.read(first, std::span(values));
      std::ranges::for_each(values, visit);
    }
  }

  bool has_splits() const { return splits_ != decltype(splits_){}; }
  const char* task() const { return class_names_.empty() ? "regression" : "multiclass"; }

  std::vector<std::string> class_names_;
  std::optional<std::size_t> labelled_;
  std::array<std::size_t, 3> splits_{};
};

}  // namespace cli
