#pragma once

#include <cstdint>
#include <optional>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/train/fit_options.hpp>
#include <string>
#include <variant>

#include "flags.hpp"

namespace cli {

inline float learning_rate(const sagebrush::FitOptions& options) {
  return std::visit([](const auto& optimizer) { return optimizer.lr; }, options.optimizer);
}

/// The loss, the optimizer and the length of a run.
struct FitFlags {
  sagebrush::FitOptions fit;
  std::uint64_t seed = 0;
  std::string optimizer = "adam";
  sagebrush::SgdOptions rates{.lr = learning_rate(fit)};  ///< For every optimizer.
  sagebrush::Task task{};                                 ///< It counts only if --task was given.
  std::optional<float> embedding_lr;
  bool balanced = false;
  bool standardize = false;

  void describe(Flags& flags);
  bool is_links() const { return task == sagebrush::Task::links; }

  /// Checks the parsed flags, and fills in the defaults that depend on the task.
  void settle(const Flags& flags, const sagebrush::Ranks& ranks);
  /// `last_link` is the time of the last training link, if the task is of links.
  sagebrush::FitOptions options_for(const sagebrush::Dataset& dataset,
                                    sagebrush::Time last_link) const;
};

}  // namespace cli
