#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/data/detail/typed_rows.hpp"
#include "sagebrush/store/any_source.hpp"

namespace sagebrush::detail {

/// A source's row as T. Reading it leaves nothing resident.
template <class T = float>
std::vector<T> row_of(const AnySource& source, std::size_t id) {
  auto node = static_cast<NodeId>(id);
  if (const TypedRows* typed = source.typed()) {
    const TypeId type = typed->types().type_of(node);
    node -= typed->types().first(type);
    return typed->sources()[type].gather<T>({&node, 1});
  }
  return source.gather<T>({&node, 1});
}

/// How many of a store's rows can be read in a moment, even from a cold disk.
inline std::size_t rows_to_sample(const AnySource& store) {
  return std::clamp<std::size_t>(MiB(16) / std::max<std::size_t>(store.row_bytes(), 1), 16, 2048);
}

/// Up to `most` of the numbers below `count`, evenly spaced.
inline std::vector<std::size_t> evenly_spaced(std::size_t count, std::size_t most) {
  std::vector<std::size_t> picks(std::min(count, most));
  for (std::size_t i = 0; i < picks.size(); ++i) picks[i] = i * count / picks.size();
  return picks;
}

/// The same, of a list.
inline std::vector<std::size_t> evenly_spaced(std::span<const NodeId> nodes, std::size_t most) {
  std::vector<std::size_t> picks = evenly_spaced(nodes.size(), most);
  for (std::size_t& pick : picks) pick = nodes[pick];
  return picks;
}

}  // namespace sagebrush::detail
