#pragma once

#include "sagebrush/core/ids.hpp"

namespace sagebrush {

/// A node that a source might link to, with the dot product of their embeddings.
struct ScoredTarget {
  NodeId node = 0;
  float score = 0;

  bool operator==(const ScoredTarget&) const = default;
};

}  // namespace sagebrush
