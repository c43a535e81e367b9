#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/machine.hpp"
#include "sagebrush/train/class_balance.hpp"
#include "sagebrush/train/data_match.hpp"
#include "sagebrush/train/fingerprint.hpp"
#include "sagebrush/train/fit_options.hpp"
#include "sagebrush/train/model_record.hpp"

namespace sagebrush::detail {

/// What fit() decides from the data, before it plans: it checks the data against the model, chooses
/// a new model's scaling, and fills in the options that were left automatic.
class FitSetup {
 public:
  /// `parameters` is the size of the model that `record` is to describe.
  FitSetup(Budget& budget, DataRecord& record, std::size_t parameters, const Dataset& given,
           FitOptions options)
      : options_(std::move(options)) {
    if (const std::string overlap = split_overlap(given);
        !overlap.empty() && !options_.allow_overlap) {
      fail(overlap,
           "; make them disjoint, or allow it with --allow-overlap (allow_overlap in C++)");
    }
    check_class_numbers(given.folder() / "labels.npy", given.labels());
    DataRecord next = record_to_start_from(record, parameters);
    const Dataset& dataset = dataset_.emplace(budget, next, given).get();
    if (const ChannelScaling* scaling = scaling_in(options_.transform)) {
      // The model takes it over, so that its kernels apply it and its file has it.
      next.inputs = in_model_order(*scaling, next, dataset);
      options_.transform = {};
    }
    options_.transform = match_features(next, dataset, std::move(options_.transform));
    if (options_.resume || options_.on_checkpoint) fingerprint_ = fingerprint_of(given);
    if (options_.resume) check_same_data(options_.resume->fingerprint, fingerprint_, given);
    choose_metric(dataset);
    if (&dataset != &given) reorder_class_weights(given.schema(), dataset.schema());

    if (options_.auto_scale) choose_scaling(next, dataset);
    next.parameters = parameters;
    complete_schema(next, dataset);
    record = std::move(next);
  }

  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the constructor makes it
  const Dataset& dataset() const { return dataset_->get(); }
  const FitOptions& options() const { return options_; }
  const Fingerprint& fingerprint() const { return fingerprint_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// Once it is restored. The plan has no room for it.
  void drop_resumed_state() { options_.resume.reset(); }

 private:
  DataRecord record_to_start_from(const DataRecord& record, std::size_t parameters) const {
    if (options_.resume) {
      DataRecord saved = options_.resume->record;
      saved.is_settled = true;
      saved.parameters = parameters;
      return saved;
    }
    DataRecord kept = record.is_settled ? record : DataRecord();
    if (kept.parameters != parameters) forget_outputs(kept);
    return kept;
  }

  void choose_scaling(DataRecord& record, const Dataset& dataset) {
    const AnyFeatureStore& features = dataset.features();
    warnings_.push_back(choose_input_scaling(
        record, features, evenly_spaced(dataset.train(), rows_to_sample(features)), dataset.graph(),
        dataset.edge_features(), options_.transform, dataset.schema().feature_names));
    if (record.parameters == 0 && dataset.task() == Task::regression) {
      const std::vector<ChannelStatistics> columns = target_statistics(dataset);
      record.targets = scaling_for_targets(columns);
      warnings_.push_back(outlier_warning(columns, "the target", dataset.schema().class_names));
    }
    std::erase(warnings_, "");
    return_freed_memory();
  }

  void choose_metric(const Dataset& dataset) {
    const Task task = dataset.task();
    if (options_.select == Metric::automatic) {
      options_.select =
          ClassBalance(dataset).has_rare_class() ? Metric::macro_f1 : usual_metric(task);
    }
    const bool can_rank = task == Task::multilabel || dataset.classes() == 2;
    if ((task == Task::regression && options_.select != Metric::loss) ||
        (options_.select == Metric::roc_auc && !can_rank)) {
      fail(dataset.folder(), ": the best epoch is to go by ", name_of(options_.select), ", which ",
           task == Task::regression ? "a regression has none of; select the loss"
                                    : "needs two classes or several labels; select macro_f1");
    }
  }

  /// They were given in the order of the dataset's classes.
  void reorder_class_weights(const Schema& from, const Schema& to) {
    std::vector<float>& weights = options_.class_weights;
    if (weights.size() != from.class_names.size()) return;
    const NamePlaces classes(from.class_names, to.class_names);
    std::vector<float> reordered(to.outputs, 1);
    for (std::size_t i = 0; i < weights.size(); ++i) reordered[classes.places[i]] = weights[i];
    weights = std::move(reordered);
  }

  void complete_schema(DataRecord& record, const Dataset& dataset) const {
    const Schema& found = dataset.schema();
    if (!record.schema) record.schema = found;
    Schema& schema = *record.schema;
    const auto shape = transformed_shape(options_.transform, found.shape);
    schema.shape.assign(shape.begin(), shape.end());
    if (schema.feature_names.empty()) schema.feature_names = found.feature_names;
    schema.edge_weights = !dataset.graph().weights().empty();
    if (schema.outputs != 0) return;
    schema.task = found.task;
    schema.outputs = found.outputs;
    schema.class_names = found.class_names;
  }

  FitOptions options_;
  std::optional<MatchedDataset> dataset_;
  Fingerprint fingerprint_;
  std::vector<std::string> warnings_;
};

}  // namespace sagebrush::detail
