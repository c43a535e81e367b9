#pragma once

// The outputs for nodes of a graph with times. A node's hidden rows depend on the seed's time, so
// no layer can be computed once for all: each seed is sampled, as in training.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/infer/detail/batch_pass.hpp"
#include "sagebrush/sample/temporal_sampler.hpp"

namespace sagebrush::detail {

/// How to sample for `layers` layers of a model: as it was trained, or else with every neighbour.
/// A model's first layers have the last fanouts.
inline TemporalSamplerOptions trained_sampling(const std::optional<Schema>& schema,
                                               std::size_t layers) {
  TemporalSamplerOptions how{.fanouts = {}};
  if (schema && schema->temporal) how = *schema->temporal;
  const auto keep_last = [layers](std::vector<int>& fanouts) {
    if (fanouts.size() < layers) fanouts.assign(layers, all_neighbors);
    fanouts.erase(fanouts.begin(), fanouts.end() - static_cast<std::ptrdiff_t>(layers));
  };
  keep_last(how.fanouts);
  for (auto& entry : how.relation_fanouts) keep_last(entry.second);
  return how;
}

/// The same with what the options say in its place. `layers` 0 means all.
template <Model M>
TemporalSamplerOptions timed_sampling(const M& model, const EvaluateOptions& options,
                                      std::size_t layers = 0) {
  const std::optional<Schema>& schema = model.context().data_record().schema;
  if (layers == 0) {
    if constexpr (LayerwiseModel<M>) {
      layers = model.depth();
    } else {
      layers = schema && schema->temporal ? schema->temporal->fanouts.size() : 2;
    }
  }
  TemporalSamplerOptions how = trained_sampling(schema, layers);
  if (!options.fanouts.empty()) how.fanouts = options.fanouts;
  // The other relations keep their own, since one that had none has untrained weights.
  for (const auto& entry : options.relation_fanouts)
    how.relation_fanouts[entry.first] = entry.second;
  how.strategy = options.temporal.value_or(how.strategy);
  return how;
}

/// When a model's outputs are wanted, unless the caller says. Nothing: at each node's own time.
inline std::optional<Time> usual_time(const std::optional<Schema>& schema) {
  return schema && schema->task == Task::links ? std::optional(after_everything) : std::nullopt;
}

/// Throws if the dataset cannot be scored at `time`.
inline void check_time(const Dataset& dataset, std::optional<Time> time) {
  if (dataset.graph().has_times() && dataset.num_graphs() != 0) {
    fail(dataset.name(), ": it is a set of graphs with times, but a graph is scored whole; ",
         "leave the times out");
  }
  if (!dataset.graph().has_times() && time.value_or(after_everything) != after_everything)
    fail(dataset.name(), ": its graph has no times, so it cannot be scored at one; leave it out");
}

/// Gives the time of the seed at a place in a list, or nothing for the node's own.
using SeedTimes = std::function<std::optional<Time>(std::size_t)>;

/// A TemporalSampler for one pass over a list of seeds in order. All batches have one key, so that
/// no output depends on the batch size or the ranks.
struct TimedPassSampler {
  Graph graph;
  TemporalSampler sampler;
  SeedTimes time_of;
  std::size_t batch_size;

  std::size_t layers() const { return sampler.layers(); }
  std::vector<std::size_t> most_rows_per_seed() const { return sampler.most_rows_per_seed(); }
  Expansion expansion(std::size_t batch_seeds) const { return sampler.expansion(batch_seeds); }

  void sample(SampleRequest request, Sample& out) const {
    const std::size_t first = (request.index * batch_size) + first_in_batch(request);
    std::vector<Time>& times = out.scratch().times;
    times.resize(request.seeds.size());
    for (std::size_t i = 0; i < times.size(); ++i)
      times[i] = time_of(first + i).value_or(graph.time_of(request.seeds[i]));
    request.times = times;
    request.key = RandomKey();
    sampler.sample(request, out);
  }
};

/// Gives `sink` the output for each of `nodes`, in order. `layers` 0 means all.
template <Model M, class T = typename ContextOf<M>::Scalar>
void compute_timed_outputs(const M& model, const Dataset& dataset, std::span<const NodeId> nodes,
                           SeedTimes time_of, const EvaluateOptions& options, std::size_t layers,
                           std::type_identity_t<RowSink<T>> sink) {
  const std::size_t batch_size = options.batch_size != 0 ? options.batch_size : 512;
  if (options.time) time_of = [time = options.time](std::size_t) { return time; };
  const TimedPassSampler sampler{
      dataset.graph(), TemporalSampler(dataset.graph(), timed_sampling(model, options, layers)),
      std::move(time_of), batch_size};
  BatchPass<M> pass(model, dataset, sampler, nodes, options, batch_size, layers);
  pass.request().bounds_seeds = true;
  pass.run(Planner(model.context().budget(), pass.request()).plan(), sink);
}

}  // namespace sagebrush::detail
