// Tables of features, of labels and of splits.

#include <cmath>
#include <sagebrush/import/nodes/feature_table.hpp>
#include <sagebrush/import/nodes/label_file.hpp>
#include <sagebrush/import/nodes/splits.hpp>
#include <span>
#include <vector>

#include "fuzz/importing.hpp"

namespace {

using sb::detail::Blob;
using sb::detail::Intake;
using sb::detail::LabelFile;
using sb::detail::Table;

void check_labels(const Intake& intake, const sb::detail::ImportedLabels& labels) {
  fuzz::require(labels.classes.size() == intake.nodes.size());
  for (const sb::Label label : labels.classes)
    fuzz::require(label >= -1 && (labels.names.empty() || label < std::ssize(labels.names)));
}

void check_split(const Intake& intake, const std::vector<sb::NodeId>& split) {
  for (const sb::NodeId node : split) fuzz::require(node < intake.nodes.size());
}

void read_as_features(Intake& intake, const Blob& blob) {
  intake.nodes = sb::detail::Nodes("edges", sb::MiB(1));
  sb::detail::FeatureTable table(intake, blob);
  std::size_t values = 0;
  table.read([&](std::span<const float> row) {
    for (const float value : row) fuzz::require(std::isfinite(value));
    values += row.size();
  });
  fuzz::require(values == intake.nodes.size() * table.width());
  if (!table.labels().values.empty())
    check_labels(intake, LabelFile(intake, table.table(), table.labels()).read());
}

void read_as_labels(Intake& intake, const Blob& blob) {
  Table table = intake.table(blob, {}, {"--labels", 1, true});
  LabelFile labels(intake, table, LabelFile::columns_of(table, {}));
  if (intake.nodes.is_open()) {
    labels.add_nodes();
    intake.nodes.close("edges");
  }
  check_labels(intake, labels.read());
}

void read_as_split(Intake& intake, const Blob& blob) {
  if (intake.nodes.is_open()) intake.count_nodes("features", 3);
  check_split(intake, sb::detail::SplitFile(intake, intake.sources.train, "train").read(blob));
}

void read_as_split_names(Intake& intake, const Blob& blob) {
  if (intake.nodes.is_open()) intake.count_nodes("features", 3);
  Table table = intake.table(blob, {}, {"--splits"});
  for (const auto& split : read_split_names(intake, table, split_columns_of(table, {})))
    check_split(intake, split);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  for (const auto read : {read_as_features, read_as_labels, read_as_split, read_as_split_names}) {
    fuzz::Import import(size);
    fuzz::accepts([&] { read(import.intake, fuzz::blob_of(data, size)); });
    import.check_notes();
  }
  return 0;
}
