#pragma once

// Finds the nodes that a file names by the user's own ids. A program that calls it links
// sagebrush::import.
//
//     const NodeList list = read_node_list(dataset, {"customers.csv"});
//     const FloatArray logits = infer(model, dataset, list.nodes);

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/data/dataset.hpp"
#include "sagebrush/import/sources.hpp"

namespace sagebrush {

struct NodeList {
  std::vector<NodeId> nodes{};  ///< In the file's order, with its repeats.
  /// Sentences for the user, about lines whose meaning had to be guessed.
  std::vector<std::string> warnings{};
};

/// Reads ids as node_ids() gives them, from any text or array that import reads: one on each line,
/// all on one line, or a column of a table. A 0 or a 1 for each of the dataset's nodes is a mask.
///
/// Throws, and names them, if some ids are not the dataset's. It takes at most `memory` bytes; 0 is
/// the default budget. Nodes of different types may have the same id; `type` says which are meant,
/// and without it such an id is refused.
NodeList read_node_list(const Dataset& dataset, const SourceFile& file, std::size_t memory = 0,
                        std::optional<TypeId> type = {});

}  // namespace sagebrush
