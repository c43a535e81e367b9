#pragma once

#include <span>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/task/detail/scorers.hpp"
#include "sagebrush/task/task.hpp"
#include "sagebrush/train/detail/data_match.hpp"
#include "sagebrush/train/detail/model_record.hpp"
#include "sagebrush/train/evaluate_options.hpp"
#include "sagebrush/train/model.hpp"

namespace sagebrush {
namespace detail {

/// evaluate() on items that are not labelled nodes. The splits share one pass over the graph.
template <Model M>
std::vector<Evaluation> evaluate_items(const M& model, const AnyTask& task,
                                       std::span<const Split> splits, EvaluateOptions options) {
  auto& ctx = model.context();
  for (const Split split : splits) {
    if (task.kind() == Task::links && split == Split::train) {
      fail("evaluate: the training links are edges of the graph that the model reads, so they ",
           "cannot be scored fairly; evaluate Split::val or Split::test");
    }
    check_time_hides(task, split, options.time);
    task.check_model(ctx.budget(), ctx.data_record(), split);
  }
  const Reservation held(ctx.budget(), "the graph, the labels and any features in memory",
                         task.resident_bytes());
  options.transform =
      match_features(ctx.data_record(), task.dataset(), std::move(options.transform));
  attach(model, task.dataset());
  return score(model, task, splits, options);
}

}  // namespace detail

/// Scores the model on `nodes`, with dropout off, within the context's budget. With every neighbour
/// the result is that of a pass over the whole graph. It matches the dataset's columns and classes
/// to the model's by name, and throws if it cannot.
///
/// On a graph with times, it samples as the model was trained, for each node at its own time.
template <Model M>
Evaluation evaluate(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                    EvaluateOptions options = {}) {
  auto& ctx = model.context();
  const Reservation held(ctx.budget(), "the graph, the labels and any features in memory",
                         dataset.resident_bytes());
  if (const detail::DataRecord& record = ctx.data_record();
      record.schema && record.schema->task == Task::links &&
      record.parameters == detail::parameter_count(model)) {
    detail::fail(dataset.name(), ": the model was trained to give embeddings, and not this ",
                 "dataset's labels; evaluate it on its own task, or fit it to the labels first");
  }
  const detail::MatchedDataset matched(ctx.budget(), ctx.data_record(), dataset);
  options.transform =
      detail::match_features(ctx.data_record(), dataset, std::move(options.transform));
  if (nodes.empty()) return {};
  detail::attach(model, dataset);
  detail::NodeScorer scorer(detail::scored_model(model, options), matched.get(), {nodes},
                            options.ranks);
  return detail::score(model, matched.get(), scorer, options).front();
}

/// The same on one split of a task's items, such as a LinkTask's held-out links.
template <Model M, TrainingTask<detail::ContextOf<M>> T>
Evaluation evaluate(const M& model, const T& given, Split split, EvaluateOptions options = {}) {
  const detail::TaskAdapter<detail::ContextOf<M>, T> task(given);
  if (const auto nodes = task.nodes(split))
    return evaluate(model, task.dataset(), *nodes, std::move(options));
  return detail::evaluate_items(model, task, {&split, 1}, std::move(options)).front();
}

/// Says why a model is not a Model.
template <class M>
  requires(!Model<M>)
Evaluation evaluate(const M&, const auto& /*task*/, const auto& /*split*/,
                    const EvaluateOptions& = {}) {
  detail::refuse_model<M>();
}

}  // namespace sagebrush
