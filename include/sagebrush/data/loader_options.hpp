#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/data/schedule.hpp"
#include "sagebrush/data/transform.hpp"
#include "sagebrush/sample/sample.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush {

struct LoaderOptions {
  std::size_t batch_size = 64;  ///< Seeds per batch. A SubgraphSampler ignores the first three.
  bool shuffle = true;
  bool drop_last = false;   ///< Whether to leave out a last batch that is not full.
  std::size_t workers = 1;  ///< Threads that each prepare one batch ahead. 0: the caller does it.
  Transform transform{};
  bool training = true;   ///< False for a single pass, as in evaluation. The transform is told.
  bool edge_ids = false;  ///< Whether the blocks carry them.
  std::optional<AnyFeatureStore> edge_features{};  ///< A row for each edge id, for the blocks.

  // With either of these, a batch may come in parts. Their losses and gradients add up to the
  // whole's, so step the optimizer only after a part that `ends_step`.
  std::size_t part_size = 0;                  ///< The most seeds in a part. 0: the whole batch.
  std::function<bool(const Sample&)> fits{};  ///< A part that this refuses is halved until it fits.

  /// If not 0, all that a SubgraphSampler chooses are seeds, which may repeat, and come in groups
  /// of this many that no part divides. `batch_size` and `part_size` then count groups.
  std::size_t group = 0;

  /// Every batch then comes, even if none of its seeds are this loader's.
  Share share{};
  /// In place of `part_size`: cuts this loader's seeds into even parts, numbered from 0, which come
  /// in this order. A number may come twice, as a pipeline's backward pass needs.
  std::vector<std::size_t> part_order{};

  /// For a TemporalSampler: a time for each seed, which the loader copies. Empty: the nodes' own.
  std::span<const Time> times{};
};

namespace detail {

inline constexpr std::size_t most_workers = 1024;

/// Checks the options, and returns those that decide how `seeds` are cut into batches and parts.
/// `times` is a copy of the options' that lasts.
inline Schedule::Options schedule_options(const LoaderOptions& options, const AnySampler& sampler,
                                          std::size_t seeds, std::span<const Time> times) {
  if (options.batch_size == 0) fail("Loader: a batch size of 0; give at least 1");
  if (options.workers > most_workers) {
    fail("Loader: ", options.workers, " workers; ask for at most ", most_workers);
  }
  if (options.group != 0 && !sampler.forms_batches())
    fail("Loader: groups of seeds come from a SubgraphSampler; give one, or no group");
  if (options.share.index >= options.share.count) {
    fail("Loader: there is no share ", options.share.index, " among ", options.share.count,
         "; shares count from 0");
  }
  if (options.group != 0 && options.share.owner)
    fail("Loader: a group of seeds has no one owner; give a share of equal runs");
  if (!times.empty()) {
    if (times.size() != seeds)
      fail("Loader: ", times.size(), " times for ", seeds, " seeds; give one for each");
    // A sampler of the user's own has no expansion, and may read the times.
    if (sampler.forms_batches() || (sampler.temporal() == nullptr && sampler.expansion(1)))
      fail("Loader: this sampler would ignore the seeds' times; use a TemporalSampler");
    if (options.share.owner)
      fail("Loader: seeds with times cannot go to their owners; give a share of equal runs");
  }
  return {options.batch_size, options.part_size, options.shuffle,    options.drop_last,
          options.group,      options.share,     options.part_order, times};
}

}  // namespace detail
}  // namespace sagebrush
