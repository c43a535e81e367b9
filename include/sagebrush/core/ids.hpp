#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "sagebrush/core/error.hpp"

namespace sagebrush {

/// A node of the graph, and its row in the feature store.
using NodeId = std::uint32_t;

/// An edge's position in a CSR array.
using EdgeId = std::uint64_t;

/// A class number. Negative means unlabelled: such a node counts in no loss and no accuracy.
using Label = std::int32_t;

/// When an edge or a node appeared, in any unit. Dates are seconds since 1970.
using Time = double;

namespace detail {

/// What -1 becomes as a NodeId. It is never a valid node.
inline constexpr NodeId no_node = std::numeric_limits<NodeId>::max();

/// An id as the user wrote it, for messages.
[[gnu::noinline]] inline std::string id_text(NodeId id) { return id == no_node ? "-1" : text(id); }

}  // namespace detail
}  // namespace sagebrush
