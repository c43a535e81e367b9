// Tables of features, of labels and of splits.

#include <cmath>
#include <sagebrush/import/labels/label_table.hpp>
#include <sagebrush/import/labels/splits.hpp>
#include <sagebrush/import/nodes/feature_table.hpp>
#include <sagebrush/import/nodes/sparse_features.hpp>
#include <span>
#include <utility>
#include <vector>

#include "fuzz/importing.hpp"

namespace {

using sb::detail::Blob;
using sb::detail::Intake;
using sb::detail::LabelTable;
using sb::detail::Table;

void check_labels(const Intake& intake, const sb::detail::ImportedLabels& labels) {
  fuzz::require(labels.classes.size() == intake.nodes.size());
  for (const sb::Label label : labels.classes)
    fuzz::require(label >= -1 && (labels.names.empty() || label < std::ssize(labels.names)));
}

void check_split(const Intake& intake, const std::vector<sb::NodeId>& split) {
  for (const sb::NodeId node : split) fuzz::require(node < intake.nodes.size());
}

void read_as_features(fuzz::Import& import, const Blob& blob) {
  Intake& intake = import.intake;
  if (blob.size() % 2 == 0) intake.nodes = sb::detail::Nodes("edges", sb::MiB(1));
  Table rows = intake.table(import.open(blob, "--features"), {}, {"--features", 1, true});
  if (sb::detail::FeatureTriples::recognises(rows, import.sources)) {
    sb::detail::FeatureTriples triples(intake, std::move(rows));
    if (intake.nodes.is_open()) {
      triples.add_nodes();
      intake.nodes.close("edges");
    }
    fuzz::require(triples.read().shape()[0] == intake.nodes.size());
    return;
  }
  sb::detail::FeatureTable table(intake, std::move(rows));
  std::size_t values = 0;
  table.read([&](std::size_t, std::span<const float> row) {
    for (const float value : row) fuzz::require(std::isfinite(value));
    values += row.size();
  });
  fuzz::require(values == intake.nodes.size() * table.width());
  fuzz::require(table.names().empty() || table.names().size() == table.width());
  if (!table.labels().values.empty())
    check_labels(intake, LabelTable(intake, table.table(), table.labels()).read());
}

void read_as_labels(fuzz::Import& import, const Blob& blob) {
  Intake& intake = import.intake;
  Table table = intake.table(import.open(blob, "--labels"), {}, {"--labels", 1, true});
  LabelTable labels(intake, table, LabelTable::columns_of(table, {}));
  if (intake.nodes.is_open()) {
    labels.add_nodes();
    intake.nodes.close("edges");
  }
  check_labels(intake, labels.read());
}

void read_as_split(fuzz::Import& import, const Blob& blob) {
  Intake& intake = import.intake;
  if (intake.nodes.is_open()) intake.count_nodes("features", 3);
  check_split(intake, sb::detail::SplitFile(intake, intake.sources.train, "train")
                          .read(intake.table(import.open(blob, "--train"), {}, {"--train"})));
}

void read_as_split_names(fuzz::Import& import, const Blob& blob) {
  Intake& intake = import.intake;
  if (intake.nodes.is_open()) intake.count_nodes("features", 3);
  Table table = intake.table(import.open(blob, "--splits"), {}, {"--splits"});
  for (const auto& split : read_split_names(intake, table, split_columns_of(table, {})))
    check_split(intake, split);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const auto read : {read_as_features, read_as_labels, read_as_split, read_as_split_names}) {
    fuzz::Import import(size);
    if (size % 11 == 0) import.sources.categorical = {"2"};
    if (size % 13 == 0) import.sources.feature_format = sb::FeatureFormat::indices;
    if (size % 13 == 1) import.sources.label_format = sb::LabelFormat::lists;
    fuzz::accepts([&] { read(import, fuzz::blob_of(data, size)); });
    import.check_notes();
  }
  return 0;
}
