#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/task/detail/verdict.hpp"
#include "sagebrush/task/link_task.hpp"

namespace sagebrush {

struct EdgeTaskOptions {
  LinkSplitOptions split{};  ///< It divides the edges that have a label.
  /// By edge id, with NaN for none. Empty: those of the dataset's folder, with their classes.
  std::vector<float> labels{};
  /// If there are any, a label is the place of its class here. Otherwise it is a number to regress.
  std::vector<std::string> class_names{};
};

/// Classifies or regresses the labels of edges, such as fraud or ratings. A linear layer reads the
/// product of the embeddings of an edge's ends. Make the model with `spec_for(task)`.
///
/// An edge is never among the messages that predict it. Without times, neither is any other edge
/// between its ends.
class EdgeTask final {
 public:
  explicit EdgeTask(const Dataset& dataset, const EdgeTaskOptions& options = {})
      : names_(options.labels.empty() ? detail::edge_class_names(dataset) : options.class_names),
        links_(dataset, split_of(dataset, options), {.split = options.split, .share_negatives = 1}),
        counts_(names_.size()) {
    for (const Split split : {Split::train, Split::val, Split::test}) check_labels(split);
    const std::span<const float> all = labels(Split::train);
    if (all.empty())
      detail::fail(dataset.name(), ": no labelled edge is left to train on; label more");
    meaning_ = {std::max<std::size_t>(names_.size(), 1), detail::names_checksum(names_)};
    if (kind() == Task::multiclass) {
      for (const float label : all) ++counts_[static_cast<std::size_t>(label)];
      return;
    }
    const auto count = static_cast<double>(all.size());
    double variance = 0;
    for (const float label : all) meaning_.mean += label / count;
    for (const float label : all) variance += std::pow(label - meaning_.mean, 2) / count;
    if (variance > 1e-12 * meaning_.mean * meaning_.mean) meaning_.deviation = std::sqrt(variance);
  }

  /// The training graph and the features. Give this to samplers.
  const Dataset& dataset() const { return links_.dataset(); }
  const LinkSplit& split() const { return links_.split(); }
  const std::vector<std::string>& class_names() const { return names_; }
  Task kind() const { return names_.empty() ? Task::regression : Task::multiclass; }
  std::size_t classes() const { return meaning_.outputs; }
  static bool hides_links() { return true; }
  std::size_t resident_bytes() const { return links_.resident_bytes(); }

  std::size_t items(Split split) const { return labels(split).size(); }
  static std::size_t seeds_per_item(Split /*split*/) { return 2; }

  void seeds(Split split, std::size_t item, RandomKey /*key*/, std::span<NodeId> out) const {
    const Link link =
        split == Split::train ? links_.pairs_.link(item) : links_.held_out(split).positives[item];
    out[0] = link.from;
    out[1] = link.to;
  }

  Time time(Split split, std::size_t item) const { return links_.time(split, item); }

  /// `spec`, with the linear layer for these labels.
  ModelSpec with_head(ModelSpec spec) const {
    spec.head.edge_outputs = meaning_.outputs;
    spec.head.edge_classes = meaning_.classes_checksum;
    spec.head.edge_mean = meaning_.mean;
    spec.head.edge_deviation = meaning_.deviation;
    return spec;
  }

  /// The library calls these two with the model's head. Without one, they throw.
  template <class Ctx>
  Loss<Ctx> loss(const Tensor<Ctx>& outputs, const TaskBatch& batch,
                 const detail::PairHead<Ctx>& head = {}) const {
    if (!head.edges) refuse_model();
    check_meaning(head.meaning);
    const std::size_t count = batch.items().size();
    const auto end = [&](std::size_t side) {
      return detail::pick_rows(outputs, count, [side](std::size_t i) { return (2 * i) + side; });
    };
    const Tensor<Ctx> from = end(0);
    const Tensor<Ctx> y = (*head.edges)(detail::pair_product(from, end(1)));
    Tape<Ctx>& tape = outputs.tape();
    const std::span<float> values = tape.template allocate_on_host<float>(count);
    const std::span<Label> truth = tape.template allocate_on_host<Label>(count);
    for (std::size_t i = 0; i < count; ++i) {
      const float label = labels(Split::train)[batch.items()[i]];
      if (kind() == Task::regression) {
        values[i] = static_cast<float>((label - head.meaning.mean) / head.meaning.deviation);
      } else {
        truth[i] = static_cast<Label>(label);
        values[i] = weights_.empty() ? 1 : weights_[static_cast<std::size_t>(label)];
      }
    }
    return kind() == Task::regression ? mean_squared_error(y, Targets(values, 1))
                                      : cross_entropy(y, Labels(truth, values));
  }

  void score(Rows<const double> outputs, Split split, std::size_t item, MetricAccumulator& metrics,
             const detail::PairWeights& head = {}) const {
    check_meaning(head.meaning);
    add(head.edge_outputs(outputs[0], outputs[1]), labels(split)[item], metrics);
  }

 private:
  template <class Ctx, TrainingTask<Ctx> T>
  friend class detail::TaskAdapter;

  static constexpr bool reads_pair_head = true;

  static LinkSplit split_of(const Dataset& dataset, const EdgeTaskOptions& options) {
    ListedEdges listed = detail::listed_edges(dataset, options.labels.empty());
    if (!options.labels.empty()) listed.labels = options.labels;
    if (listed.labels.empty())
      detail::fail(dataset.name(), ": its edges have no labels; import it with --edges-label");
    return LinkSplit(dataset.graph(), options.split, listed);
  }

  std::span<const float> labels(Split split) const {
    return split == Split::train ? detail::LinkSplitAccess::labels(this->split())
                                 : links_.held_out(split).labels;
  }

  void check_labels(Split split) const {
    if (names_.size() == 1)
      detail::fail(dataset().name(), ": its edges have only the class '", names_[0],
                   "'; give two or more");
    const auto classes = static_cast<float>(names_.size());
    for (const float label : labels(split)) {
      if (names_.empty() ? std::isfinite(label)
                         : label >= 0 && label < classes && label == std::floor(label))
        continue;
      detail::fail(dataset().name(), ": an edge has the label ", label,
                   "; give a finite number, or the number of a class from 0 on");
    }
  }

  [[noreturn]] void refuse_model() const {
    detail::fail(dataset().name(), ": the model has no outputs for the labels or the classes of ",
                 "these edges; make it with spec_for(task), or train it with --edge-labels");
  }

  void check_meaning(const detail::EdgeMeaning& own) const {
    if (own.outputs != meaning_.outputs || own.classes_checksum != meaning_.classes_checksum)
      refuse_model();
  }

  void add(std::span<const double> outputs, float label, MetricAccumulator& metrics) const {
    if (kind() == Task::regression) {
      metrics.add(outputs.front(), label);
    } else {
      metrics.add(outputs, static_cast<Label>(label));
    }
  }

  double loss_unit() const { return meaning_.deviation * meaning_.deviation; }

  void check_model(Budget& budget, const detail::DataRecord& record, Split split) const {
    links_.check_model(budget, record, split);
  }

  /// Empty if the graph has no types.
  std::vector<std::string> labelled_relations() const {
    const GraphTypes* const types = dataset().graph().types();
    if (types == nullptr) return {};
    std::vector<bool> has_label(types->relations().size());
    for (std::size_t i = 0; i < items(Split::train); ++i)
      has_label[links_.pairs_.relation(i)] = true;
    for (const Split split : {Split::val, Split::test}) {
      for (const TypeId relation : links_.held_out(split).relations) has_label[relation] = true;
    }
    std::vector<std::string> names;
    for (std::size_t i = 0; i < has_label.size(); ++i) {
      if (has_label[i]) names.push_back(types->name_of(types->relations()[i]));
    }
    return names;
  }

  /// A class is rare if it has under a fifth of the commonest's edges.
  void start(detail::TaskSetup& setup) {
    links_.record_split(setup);
    setup.labelled_relations = labelled_relations();
    const double most = counts_.empty() ? 0 : *std::ranges::max_element(counts_);
    if (std::ranges::none_of(counts_, [&](double count) { return count != 0 && 5 * count < most; }))
      return;
    if (setup.options.select == Metric::automatic) setup.options.select = Metric::macro_f1;
    if (!setup.options.auto_balance) return;
    double total = 0;
    for (const double count : counts_) total += std::sqrt(count);
    const auto edges = static_cast<double>(items(Split::train));
    for (const double count : counts_)
      weights_.push_back(static_cast<float>(edges / total / std::sqrt(std::max(count, 1.0))));
  }

  Evaluation constant_guess(Split split) const {
    std::vector<double> outputs(classes(), meaning_.mean);
    for (std::size_t k = 0; k < counts_.size(); ++k) outputs[k] = std::log(counts_[k] + 1);
    Budget no_ranking(1);
    MetricAccumulator metrics(no_ranking, kind(), classes(), items(split));
    for (const float label : labels(split)) add(outputs, label, metrics);
    return std::move(metrics).result();
  }

  void add_verdict(FitResult& result) const {
    result.schema.class_names = names_;
    if (result.val) result.val_baseline = constant_guess(Split::val);
    if (result.test) result.test_baseline = constant_guess(Split::test);
    if (!result.test || !result.test_baseline || result.ending == Ending::interrupted) return;
    const Metric metric = kind() == Task::regression ? Metric::loss : Metric::macro_f1;
    if (detail::beats(metric, *result.test, *result.test_baseline)) return;
    result.warnings.push_back(detail::text("the model does little or no better than ",
                                           guess_words(kind()),
                                           "; train for more --epochs, or try another --lr"));
  }

  std::vector<std::string> names_;
  LinkTask links_;
  std::vector<double> counts_;  // Each class's training edges.
  std::vector<float> weights_;  // Each class's in the loss, if one is rare.
  detail::EdgeMeaning meaning_;
};

/// As spec_for(task.dataset()), with the linear layer for the task's labels.
inline ModelSpec spec_for(const EdgeTask& task, const StackOptions& options = {}) {
  return task.with_head(spec_for(task.dataset(), options));
}

}  // namespace sagebrush
