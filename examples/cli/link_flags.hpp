#pragma once

#include <optional>
#include <sagebrush/model/spec.hpp>
#include <sagebrush/task/link_task.hpp>
#include <sagebrush/train/saved_model.hpp>

#include "flags.hpp"

namespace cli {

/// Parses a share of the links in double, so that it holds out the same ones as in the library.
double parse_share(Text share);

/// The note in which a saved run keeps the seed of its split.
inline constexpr const char* split_seed_note = "split_seed";

/// The split of the links that a saved run had, if it had one.
std::optional<sagebrush::LinkSplitOptions> split_of(const sagebrush::SavedModel& file);

/// The flags of `train --task links`.
struct LinkFlags {
  sagebrush::LinkTaskOptions task;
  sagebrush::Walks walks;  ///< It counts only with --walks.

  /// --outputs writes to `model.classes`.
  void describe(Flags& flags, sagebrush::StackOptions& model);

  /// Refuses the flags that are not for the chosen task, and completes `task`.
  void settle(const Flags& flags, bool is_links);
};

}  // namespace cli
