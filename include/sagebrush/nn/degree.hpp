#pragma once

namespace sagebrush {

/// What GCN must know of a node, which a sample of its edges does not show.
struct Degree {
  float edges = 0;   ///< The number of its in-edges, self-loops included.
  float loop = 1;    ///< The weight of its self-loop; 1 if it has none.
  float weight = 1;  ///< `loop`, plus the weights of its in-edges from other nodes.
};

}  // namespace sagebrush
