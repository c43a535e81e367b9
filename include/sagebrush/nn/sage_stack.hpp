#pragma once

#include <cstddef>

#include "sagebrush/backend/arguments.hpp"

namespace sagebrush {

/// The options of the preset GraphSage. Each means what it does in StackOptions.
struct GraphSageOptions {
  std::size_t in = 0;  ///< The channels of a row: the length of its first axis.
  std::size_t hidden = 64;
  std::size_t classes = 0;
  std::size_t layers = 2;
  Reduce reduce = Reduce::mean;
  float dropout = 0;  ///< After each ReLU.
  /// Whether a linear classifier follows the pooling. Without, the last layer gives the classes.
  bool head = false;
  /// Runs the layers again in the backward pass, to keep less in memory. No result changes.
  bool checkpointing = false;
};

}  // namespace sagebrush
