#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "sagebrush/import/sources.hpp"

namespace sagebrush::detail {

/// The relation of a name such as `user___rates___movie`, whose `mark` is `___`.
inline std::optional<RelationSources> joined_relation(std::string_view name, std::string_view mark,
                                                      SourceFile edges) {
  const std::size_t first = name.find(mark);
  const std::size_t last = name.rfind(mark);
  if (first == std::string_view::npos || last < first + mark.size()) return std::nullopt;
  const std::size_t middle = first + mark.size();
  return RelationSources{std::string(name.substr(0, first)),
                         std::string(name.substr(middle, last - middle)),
                         std::string(name.substr(last + mark.size())), std::move(edges)};
}

}  // namespace sagebrush::detail
