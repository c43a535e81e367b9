#pragma once

#include <cstdint>
#include <sagebrush/data/dataset.hpp>
#include <sagebrush/train/fit_options.hpp>
#include <string>

#include "flags.hpp"

namespace cli {

/// The loss, the optimizer and the length of a run.
struct FitFlags {
  sagebrush::FitOptions fit;
  std::uint64_t seed = 0;
  std::string optimizer = "adam";
  sagebrush::SgdOptions rates;  ///< For every optimizer.
  sagebrush::Task task{};       ///< Only if --task was given.
  bool balanced = false;
  bool standardize = false;

  void describe(Flags& flags);
  void check(const Flags& flags, const sagebrush::Ranks& ranks) const;
  sagebrush::FitOptions options_for(const sagebrush::Dataset& dataset) const;
};

}  // namespace cli
