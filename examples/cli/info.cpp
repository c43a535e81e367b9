#include <filesystem>
#include <optional>
#include <sagebrush/core/bytes.hpp>
#include <sagebrush/core/machine.hpp>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/data/verify.hpp>
#include <sagebrush/data/warnings.hpp>
#include <sagebrush/import/images.hpp>
#include <string>
#include <system_error>

#include "commands.hpp"
#include "edge_info.hpp"
#include "message.hpp"
#include "model_info.hpp"
#include "output.hpp"
#include "parts.hpp"
#include "progress.hpp"
#include "type_info.hpp"

namespace sb = sagebrush;

namespace {

std::size_t verify_with_bar(const std::string& folder) {
  cli::ProgressBar bar;
  return sb::verify_dataset(
      folder, [&](std::size_t done, std::size_t total) { bar.update("checksums", done, total); });
}

cli::Json shape_or_null(const std::optional<sb::AnyFeatureStore>& rows) {
  if (!rows) return nullptr;
  return sb::Extents(rows->row_shape().begin(), rows->row_shape().end());
}

void print_rows(const sb::Dataset& dataset) {
  if (dataset.has_types()) {
    cli::print_types(dataset);
    return;
  }
  const sb::AnySource& features = dataset.source();
  cli::print_line("row shape  ", sb::shape_text(features.row_shape()));
  cli::print_line("dtype      ", name_of(features.dtype()),
                  features.scales().empty() ? "" : ", scaled per channel");
}

void print_labels(const sb::Dataset& dataset) {
  if (dataset.classes() == 0) {
    cli::print_line("labels     none on the nodes");
    return;
  }
  cli::print_line("task       ", name_of(dataset.task()));
  cli::print_line(dataset.task() == sb::Task::regression ? "targets    " : "classes    ",
                  dataset.classes());
  cli::print_names("named      ", dataset.schema().class_names);
  cli::print_line("splits     ", dataset.train().size(), " train, ", dataset.val().size(), " val, ",
                  dataset.test().size(), " test");
}

void refuse_dataset_flags(const cli::Flags& flags) {
  if (flags.has("--task"))
    throw cli::UsageError("--task: it is for a dataset; a model has its own");
  if (flags.has("--verify"))
    throw cli::UsageError("--verify: it is for a dataset; a saved model is always checked");
}

}  // namespace

void cli::info(Flags& flags) {
  std::string folder;
  bool as_json = false;
  bool verify = false;
  sb::Task task{};
  flags.positional("PATH", folder, "A dataset folder, or a model's file");
  flags.choice("--task", task, {"multiclass", "multilabel", "regression"},
               "[as imported, or as the labels suggest]");
  flags.toggle("--verify", verify, "Check a prepared dataset's files against their checksums");
  flags.toggle("--json", as_json, "Print JSON");
  if (!flags.parse()) return;
  if (std::error_code ignored; std::filesystem::is_regular_file(folder, ignored)) {
    refuse_dataset_flags(flags);
    print_model_info(folder, as_json);
    return;
  }

  const std::size_t verified = verify ? verify_with_bar(folder) : 0;
  const auto dataset =
      sb::Dataset::open(folder, {.memory = sb::usable_memory(),
                                 .task = flags.has("--task") ? std::optional(task) : std::nullopt});
  if (const auto warning = sb::split_overlap_warning(dataset)) warn(*warning);
  const sb::Schema& schema = dataset.schema();
  const auto& edges = dataset.edge_features();
  const bool weighted = !dataset.graph().weights().empty();
  const sb::AnySource& features = dataset.source();
  const std::size_t bytes = feature_bytes(dataset);
  const auto parts = dataset.partition();
  const std::size_t scans = sb::list_scans(folder).size();
  const auto quality = parts ? quality_of(*parts, dataset.graph()) : sb::PartitionQuality();
  const std::string items = dataset.num_graphs() != 0 ? "graphs" : "nodes";
  const EdgeFacts edge_facts(dataset);
  if (as_json) {
    Json json{{"nodes", features.size()},
              {"edges", dataset.graph().num_edges()},
              {"row_shape", sb::Extents(features.row_shape().begin(), features.row_shape().end())},
              {"dtype", name_of(features.dtype())},
              {"classes", dataset.classes()},
              {"feature_bytes", bytes},
              {"train_" + items, dataset.train().size()},
              {"val_" + items, dataset.val().size()},
              {"test_" + items, dataset.test().size()},
              {"prepared", dataset.is_prepared()},
              {"order", name_of(dataset.order())},
              {"scaled", !features.scales().empty()},
              {"task", name_of(dataset.task())},
              {"edge_weights", weighted},
              {"edge_shape", shape_or_null(edges)},
              {"feature_names", schema.feature_names},
              {"class_names", schema.class_names}};
    add_types(json, dataset);
    edge_facts.add_to(json);
    if (parts) add_parts(json, parts->num_parts(), quality);
    if (dataset.num_graphs() != 0) json["graphs"] = dataset.num_graphs();
    if (scans != 0) json["scans"] = scans;
    if (verify) json["verified_files"] = verified;
    print_json(json);
    return;
  }
  if (dataset.num_graphs() != 0) print_line("graphs     ", dataset.num_graphs());
  print_line("nodes      ", features.size());
  print_line("edges      ", dataset.graph().num_edges(),
             weighted ? " (directed, weighted)" : " (directed)");
  if (edges)
    print_line("edge rows  ", shape_text(edges->row_shape()), " ", name_of(edges->dtype()));
  if (!dataset.graph().edge_times().empty()) print_line("times      on the edges");
  if (!dataset.graph().node_times().empty()) print_line("times      on the nodes");
  if (scans != 0) print_line("scans      ", scans);
  print_rows(dataset);
  print_line("features   ", sb::format_bytes(bytes));
  print_names("columns    ", schema.feature_names);
  print_labels(dataset);
  edge_facts.print();
  if (dataset.is_prepared()) print_line("prepared   in ", name_of(dataset.order()), " order");
  if (parts) print_parts(parts->num_parts(), quality);
  if (verify) print_line("verified   ", verified, " files match their checksums");
}
