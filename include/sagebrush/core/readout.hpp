#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sagebrush {

/// How the rows of a graph's nodes become one row for the graph.
enum class Readout : std::uint8_t {
  none,  ///< The model's outputs are the nodes'.
  sum,
  mean,
  max,
  attention,  ///< A weighted mean, by the softmax of a score that is learned for each node.
};

namespace detail {

inline constexpr std::array<std::string_view, 5> readout_names = {"none", "sum", "mean", "max",
                                                                  "attention"};

}  // namespace detail

constexpr std::string_view name_of(Readout readout) {
  return detail::readout_names.at(static_cast<std::size_t>(readout));
}

}  // namespace sagebrush
