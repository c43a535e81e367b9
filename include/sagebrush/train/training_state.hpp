#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sagebrush/io/weights.hpp"
#include "sagebrush/nn/optimizer_state.hpp"
#include "sagebrush/train/evaluation.hpp"

namespace sagebrush {

/// All that fit() needs to go on from between two steps, bit for bit. Random numbers follow from
/// the seed and the position, so they have no state.
struct TrainingState {
  std::size_t steps = 0;    ///< Done so far.
  std::size_t epoch = 0;    ///< The one that the next batch is in.
  std::size_t batch = 0;    ///< The next. It is `batches` if only the epoch's evaluation is left.
  std::size_t batches = 0;  ///< In an epoch.
  double loss = 0;          ///< The last step's.
  double epoch_loss = 0;    ///< The sum over this epoch's steps so far.

  // The best evaluation so far.
  std::size_t best_epoch = 0;
  std::optional<Evaluation> val{};
  std::optional<Evaluation> test{};
  std::vector<float> best_parameters{};  ///< Empty if there has been none.

  std::vector<float> parameters{};  ///< As Context::parameters().
  OptimizerState optimizer{};
  /// What may exceed memory: an embedding's arrays, and the history of ControlVariates.
  StreamedArrays streamed{};

  /// Checksums of the dataset's parts. If there are any, resuming on other data is refused.
  std::map<std::string, std::uint64_t> fingerprint{};
  Weights preprocessing{};  ///< The model's schema and the tensors of its scaling.
};

}  // namespace sagebrush
