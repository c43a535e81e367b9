#pragma once

#include <cstddef>

#include "sagebrush/data/transform.hpp"
#include "sagebrush/train/storage.hpp"

namespace sagebrush {

struct InferOptions {
  std::size_t layers = 0;  ///< How many to run. Fewer than all give embeddings. 0: all.
  /// The most nodes at a time, for a layer that gathers its neighbours. The budget may allow fewer.
  std::size_t batch_size = 1024;
  Transform transform{};
  StorageOptions storage{};
};

}  // namespace sagebrush
