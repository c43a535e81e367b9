#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/ids.hpp"

namespace sagebrush {

/// A seed with this time sees the whole graph.
inline constexpr Time after_everything = std::numeric_limits<Time>::infinity();

/// Which edges a node keeps, of those that are earlier than the seed.
enum class Temporal : std::uint8_t {
  last,     ///< The newest.
  uniform,  ///< Any, with equal odds and without replacement.
};

struct TemporalSamplerOptions {
  /// The most in-edges that a node keeps of each relation, for each layer; the first is next to the
  /// seeds.
  std::vector<int> fanouts{10, 10};
  Temporal strategy = Temporal::last;
  /// The relations that are not to take `fanouts`: `{{"user:rates:movie", {25, 5}}}`.
  std::map<std::string, std::vector<int>> relation_fanouts{};

  bool operator==(const TemporalSamplerOptions&) const = default;
};

namespace detail {

inline constexpr std::array<std::string_view, 2> temporal_names = {"last", "uniform"};

}  // namespace detail

constexpr std::string_view name_of(Temporal strategy) {
  return detail::temporal_names.at(static_cast<std::size_t>(strategy));
}

}  // namespace sagebrush
