#pragma once

#include <cstddef>
#include <optional>
#include <sagebrush/model/spec.hpp>
#include <sagebrush/task/link_task.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <string>
#include <vector>

#include "flags.hpp"

namespace cli {

/// Parses a share of the links in double, so that it holds out the same ones as in the library.
double parse_share(Text share);

/// The note in which a saved run keeps the seed of its split.
inline constexpr const char* split_seed_note = "split_seed";

/// The split of the links that a saved run had, if it had one.
std::optional<sagebrush::LinkSplitOptions> split_of(const sagebrush::SavedModel& file);

/// Reads a table that starts with a source's and a target's id, of the types that `relation` joins.
/// With no name, that is the graph's only one. It takes at most `memory` bytes.
std::vector<sagebrush::Link> read_pairs(Text file, const sagebrush::Dataset& dataset, Text relation,
                                        std::size_t memory);

/// The files of `--val-negatives` and `--test-negatives`.
struct NegativeFiles {
  std::string val;
  std::string test;

  void describe(Flags& flags);

  /// Divides the dataset's links, and gives the held-out ones these negatives.
  sagebrush::LinkSplit split(const sagebrush::Dataset& dataset,
                             const sagebrush::LinkSplitOptions& options) const;
};

/// Adds `--k` and `--ranked-sources`.
void describe_ranking(Flags& flags, sagebrush::LinkTaskOptions& task);

/// A line that says how the links were divided.
std::string split_summary(const sagebrush::LinkSplit& split);

/// Shares that the user asks for take the place of the dataset's own splits.
void choose_link_split(Flags& flags, const sagebrush::Dataset& dataset);

/// Chooses the flags that a new run on this task lacks.
void choose_link_training(Flags& flags, const sagebrush::LinkTask& task);

/// The same for a new model. Call it before the model is described.
void choose_link_model(Flags& flags, const sagebrush::LinkTask& task);

/// The flags of `train --task links`.
struct LinkFlags {
  sagebrush::LinkTaskOptions task;
  sagebrush::Walks walks;  ///< It counts only with --walks.
  NegativeFiles negatives;
  std::string train_negatives;
  bool edge_labels = false;
  std::string score = "auto";

  /// --outputs writes to `model.classes`.
  void describe(Flags& flags, sagebrush::StackOptions& model);

  /// Refuses the flags that are not for the chosen task, and completes `task`.
  void settle(const Flags& flags, bool is_links);

  /// Reads the files of negatives, within a share of the run's `memory`.
  sagebrush::LinkTask make_task(const sagebrush::Dataset& dataset, std::size_t memory) const;
};

}  // namespace cli
