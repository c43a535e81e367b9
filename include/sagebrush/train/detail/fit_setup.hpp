#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/machine.hpp"
#include "sagebrush/model/detail/scaling_tensors.hpp"
#include "sagebrush/task/detail/any_task.hpp"
#include "sagebrush/task/detail/timed_task.hpp"
#include "sagebrush/train/detail/data_match.hpp"
#include "sagebrush/train/detail/fingerprint.hpp"
#include "sagebrush/train/detail/model_record.hpp"
#include "sagebrush/train/fit_options.hpp"

namespace sagebrush::detail {

/// What fit() decides from the data, before it plans: it checks the data against the model, chooses
/// a new model's scaling, and fills in the options that were left automatic.
class FitSetup {
 public:
  /// `parameters` is the size of the model that `record` is to describe.
  FitSetup(Budget& budget, DataRecord& record, std::size_t parameters, AnyTask& task,
           FitOptions options)
      : options_(std::move(options)) {
    const Dataset& given = task.dataset();
    DataRecord next = record_to_start_from(record, parameters);
    if (!task.nodes(Split::train)) forget_outputs(next);
    TaskSetup setup{budget, next, options_, warnings_};
    task.start(setup);
    const Dataset& dataset = task.dataset();
    if (dataset.has_types() && options_.transform.apply) refuse_typed_transform(dataset.name());
    if (const ChannelScaling* scaling = scaling_in(options_.transform)) {
      // The model takes it over, so that its kernels apply it and its file has it.
      next.inputs = in_model_order(*scaling, next, dataset);
      options_.transform = {};
    }
    options_.transform = match_features(next, dataset, std::move(options_.transform));
    if (options_.resume || options_.on_checkpoint || options_.ranks.size() > 1) {
      fingerprint_ = fingerprint_of(given);
      add_items(fingerprint_, task);
    }
    if (options_.resume) check_same_data(options_.resume->fingerprint, fingerprint_, given);
    choose_metric(task);
    if (options_.auto_scale) choose_scaling(next, task);
    std::erase(warnings_, "");
    next.parameters = parameters;
    complete_schema(next, task, setup);
    record = std::move(next);
  }

  const FitOptions& options() const { return options_; }
  const Fingerprint& fingerprint() const { return fingerprint_; }
  const std::vector<std::string>& warnings() const { return warnings_; }

  /// Once it is restored. The plan has no room for it.
  void drop_resumed_state() { options_.resume.reset(); }

 private:
  DataRecord record_to_start_from(const DataRecord& record, std::size_t parameters) const {
    if (options_.resume) {
      DataRecord saved = record_in(options_.resume->preprocessing, "fit: the run to resume");
      saved.parameters = parameters;
      return saved;
    }
    DataRecord kept = record.is_settled ? record : DataRecord();
    if (kept.parameters != parameters) forget_outputs(kept);
    return kept;
  }

  /// A sample of the training nodes, or of the training graphs' nodes. Other tasks have no such
  /// list, and take all nodes but those that come after their training items.
  static std::vector<std::size_t> rows_for_scaling(const AnyTask& task) {
    const Dataset& dataset = task.dataset();
    const std::size_t rows = rows_to_sample(dataset.source());
    const auto items = task.nodes(Split::train);
    if (!items && dataset.graph().has_times())
      return TrainingPast(task).some_nodes(0, dataset.num_nodes(), rows);
    if (!items) return evenly_spaced(dataset.num_nodes(), rows);
    const std::span<const NodeId> offsets = dataset.graph_offsets();
    if (offsets.empty()) return evenly_spaced(*items, rows);
    std::vector<std::size_t> picks = evenly_spaced(nodes_in(offsets, *items), rows);
    std::size_t before = 0;
    auto graph = items->begin();
    for (std::size_t& pick : picks) {
      while (pick - before >= nodes_in(offsets, *graph)) before += nodes_in(offsets, *graph++);
      pick = offsets[*graph] + pick - before;
    }
    return picks;
  }

  void choose_scaling(DataRecord& record, const AnyTask& task) {
    const Dataset& dataset = task.dataset();
    NodePicker pick;
    if (dataset.graph().has_times()) {
      pick = [past = TrainingPast(task)](std::size_t first, std::size_t end, std::size_t most) {
        return past.some_nodes(first, end, most);
      };
    }
    warnings_.insert(
        warnings_.begin(),
        choose_input_scaling(record, dataset.source(), rows_for_scaling(task), dataset.graph(),
                             dataset.edge_features(), options_.transform,
                             dataset.schema().feature_names, pick));
    if (dataset.graph().has_times() && !record.is_settled) scale_edges_by_the_past(record, task);
    return_freed_memory();
  }

  static void scale_edges_by_the_past(DataRecord& record, const AnyTask& task) {
    const std::span<const float> all = task.dataset().graph().weights();
    if (!all.empty()) {
      std::vector<float> weights;
      for (const std::size_t edge : TrainingPast(task).some_edges(4096))
        weights.push_back(all[edge]);
      record.edge_weights = scaling_for_edge_weights(weights);
    }
    if (const std::optional<AnyFeatureStore>& rows = task.dataset().edge_features()) {
      const auto edges = TrainingPast(task).some_edges(rows_to_sample(*rows));
      record.edges =
          scaling_for_inputs(channel_statistics(*rows, edges), rows->row_shape().size() <= 1);
    }
  }

  void choose_metric(const AnyTask& task) {
    Metric& select = options_.select;
    if (select == Metric::automatic) select = usual_metric(task.kind());
    if (task.kind() == Task::regression && select != Metric::loss) {
      fail(task.dataset().name(), ": the best epoch is to go by ", name_of(select),
           ", which a regression has none of; select the loss");
    }
    if (task.kind() == Task::links && select != Metric::loss && select < Metric::roc_auc) {
      fail(task.dataset().name(), ": the best epoch is to go by ", name_of(select),
           ", but links are ranked, not classified; select recall, ndcg, mrr, roc_auc or the loss");
    }
    if (task.kind() != Task::links && is_of_ranking(select)) {
      fail(task.dataset().name(), ": the best epoch is to go by ", name_of(select),
           ", which only links have; select another figure");
    }
    if (!options_.class_weights.empty() && !task.nodes(Split::train))
      fail("fit: class weights are for the classes of nodes; leave them out");
  }

  void complete_schema(DataRecord& record, const AnyTask& task, const TaskSetup& setup) const {
    const Dataset& dataset = task.dataset();
    const Schema& found = dataset.schema();
    if (!record.schema) record.schema = found;
    Schema& schema = *record.schema;
    const auto shape = transformed_shape(options_.transform, found.shape);
    schema.shape.assign(shape.begin(), shape.end());
    if (schema.feature_names.empty()) schema.feature_names = found.feature_names;
    if (schema.edge_feature_names.empty()) schema.edge_feature_names = found.edge_feature_names;
    schema.edge_weights = !dataset.graph().weights().empty();
    if (!task.nodes(Split::train)) {  // The dataset's labels, if it has any, are not the outputs.
      // An item of several nodes is scored from their embeddings.
      schema.task = task.seeds_per_item(Split::train) > 1 ? Task::links : task.kind();
      if (!setup.link_split.empty()) schema.link_split = setup.link_split;
      schema.labelled_relations = setup.labelled_relations;
      schema.outputs = 0;
      schema.class_names = {};
      schema.labelled_types = {};
      return;
    }
    if (schema.outputs != 0) return;
    schema.task = found.task;
    schema.link_split = {};
    schema.labelled_relations = {};
    schema.outputs = found.outputs;
    schema.class_names = found.class_names;
    schema.labelled_types = found.labelled_types;
  }

  FitOptions options_;
  Fingerprint fingerprint_;
  std::vector<std::string> warnings_;
};

}  // namespace sagebrush::detail
