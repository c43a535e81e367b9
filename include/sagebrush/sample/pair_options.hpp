#pragma once

#include <cstddef>
#include <cstdint>

namespace sagebrush {

/// Which nodes are drawn as negatives.
enum class Noise : std::uint8_t {
  uniform,
  degree,  ///< In proportion to a node's number of links to the power 0.75, as in word2vec.
  /// Half uniformly, and half in proportion to a node's links. A LinkTask's softmax loss subtracts
  /// the log of those odds from each score, so that popular targets are not ranked too low.
  mixed,
  /// `mixed` for a LinkTask whose links have times and share a softmax loss. Otherwise `uniform`.
  automatic,
};

/// How a link's score is compared with those of its negatives.
enum class LinkLoss : std::uint8_t {
  automatic,  ///< `softmax` where negatives are shared, and otherwise `bce`.
  bce,        ///< Binary cross-entropy: half the mean over links, and half that over negatives.
  bpr,        ///< The mean of `-log sigmoid(link - negative)`.
  softmax,    ///< The cross-entropy of picking the link from among its negatives.
};

/// Positives for unsupervised training: a node, and the end of a random walk along its in-edges.
struct Walks {
  std::size_t length = 3;    ///< A walk takes from 1 to this many steps, each number equally often.
  std::size_t per_node = 5;  ///< In an epoch, from each node that has an edge from another.
};

}  // namespace sagebrush
