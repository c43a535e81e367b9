#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <utility>

#include "sagebrush/report/detail/format.hpp"
#include "sagebrush/train/run_metrics.hpp"

namespace sagebrush::detail::report {

inline std::string percent(double share) { return decimal(100 * share, 0) + "%"; }

/// Not a number if there were no reads.
inline double hit_rate(std::size_t hits, std::size_t misses) {
  return static_cast<double>(hits) / static_cast<double>(hits + misses);
}

inline PhaseSeconds mean_of(std::span<const RankTotals> ranks, PhaseSeconds RankTotals::* thread) {
  PhaseSeconds mean;
  for (const RankTotals& rank : ranks) {
    for (std::size_t i = 0; i < phase_count; ++i)
      mean.values.at(i) += (rank.*thread).values.at(i) / static_cast<double>(ranks.size());
  }
  return mean;
}

/// Of equals, the first.
inline Phase longest(const PhaseSeconds& seconds, std::initializer_list<Phase> among) {
  return std::max(among, [&](Phase a, Phase b) { return seconds[a] < seconds[b]; });
}

/// Phrases that complete "The bottleneck is", and "To relieve it,".
struct Advice {
  const char* what;
  const char* cure;
};

inline Advice advice_on_fetching(const FitOptions& options, const FitResult& result) {
  if (options.parallel.shards)
    return {"fetching other ranks' rows", "mirror more of them with --mirrors"};
  if (!result.plan.in_place)
    return {"reading features", "raise --memory, or copy them to a faster disk with --stage"};
  if (result.plan.place == FeaturePlace::cached)
    return {"moving features to the GPU", "raise --device-memory"};
  return {"looking up features", "add --workers, or lower --fanouts"};
}

inline Advice advice_on_computing(const FitResult& result) {
  const bool is_split = result.split_steps != 0 && result.plan.part_size < result.plan.batch_size;
  const bool has_device = result.plan.device.budget != 0;
  const char* const what = "the model's arithmetic";
  if (has_device) {
    return {what, is_split ? "raise --device-memory, so that batches go through whole"
                           : "use --precision bf16, or lower --fanouts or --hidden"};
  }
  return {what, is_split ? "raise --memory, so that batches go through whole"
                         : "give it more cores (--threads), or lower --fanouts or --hidden"};
}

inline Advice advice_on(Phase phase, const FitOptions& options, const FitResult& result) {
  const bool is_two = options.workers == automatic_workers || result.plan.device.keeps_blocks;
  const char* const more_workers =
      result.plan.workers < (is_two ? std::min<std::size_t>(options.workers, 2) : options.workers)
          ? "raise --memory, which had no room for all of the workers"
          : "add --workers if there are idle cores, or lower --fanouts";
  switch (phase) {
    case Phase::sample: return {"sampling", more_workers};
    case Phase::assemble: return {"transforming and assembling batches", more_workers};
    case Phase::fetch: return advice_on_fetching(options, result);
    case Phase::forecast:
      return {"the cache's look-ahead", "raise --memory, or do without it: --cache degree"};
    case Phase::forward: return advice_on_computing(result);
    case Phase::exchange:
      if (options.parallel.stages > 1)
        return {"waiting for the pipeline's other stages",
                "raise --micro-batches, or lower --stages"};
      return {"the exchange between ranks", "raise --batch-size or --average-every"};
    case Phase::checkpoint: return {"saving", "raise --save-every, or --save to a faster disk"};
    default:
      return {"the work between steps, such as callbacks and opening the loader",
              "raise --batch-size, or reopen the loader less often with --steps"};
  }
}

/// Sorts the time of the models' threads into loading, arithmetic and the rest, and takes the most.
/// Evaluation stands apart, since in a short trial it would hide what a long run depends on.
[[gnu::cold]] inline Bottleneck find_bottleneck(std::span<const RankTotals> ranks,
                                                const FitOptions& options,
                                                const FitResult& result) {
  using enum Phase;
  const PhaseSeconds model = mean_of(ranks, &RankTotals::model);
  PhaseSeconds loader = mean_of(ranks, &RankTotals::workers);
  PhaseSeconds grouped = model;
  for (const Phase phase : {sample, forecast, fetch, assemble}) {
    loader[phase] += model[phase];  // With no workers, or for a batch that did not fit.
    grouped[wait] += model[phase];
  }
  grouped[forward] += model[backward] + model[optimize] + model[device];
  // A loader also waits, for a busy device to finish with the last batch in its slot.
  if (result.device_use.value_or(0) > 0.8) grouped[forward] += std::exchange(grouped[wait], 0);

  const double training = model.total() - model[evaluate];
  Phase most = longest(grouped, {wait, exchange, checkpoint, other});
  // The loader runs beside the model. If it often falls behind, faster arithmetic would only wait.
  if (most != wait || grouped[wait] < training / 4) most = longest(grouped, {forward, most});
  Bottleneck found{most == wait ? longest(loader, {sample, forecast, fetch, assemble}) : most,
                   training > 0 ? grouped[most] / training : 0};
  const Advice advice = advice_on(found.phase, options, result);
  append(found.cause, {"The bottleneck is ", advice.what,
                       most == wait ? ": the model waits for batches " : ", which takes ",
                       percent(found.share), " of the training time"});
  if (const StorageCounters& storage = result.storage;
      found.phase == fetch && storage.cache_misses != 0) {
    append(found.cause, {", and ", percent(1 - hit_rate(storage.cache_hits, storage.cache_misses)),
                         " of its rows miss the cache"});
  }
  found.cause += '.';
  append(found.cure, {"To relieve it, ", advice.cure, "."});
  if (model[evaluate] > training / 2) {
    append(found.cure,
           {" Evaluation takes ", percent(model[evaluate] / model.total()), " of the whole run: ",
            options.steps == 0 ? "with --steps in place of --epochs, it runs only once."
                               : "--no-eval skips it."});
  }
  return found;
}

}  // namespace sagebrush::detail::report
