#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sagebrush {

/// What a model predicts.
enum class Task : std::uint8_t {
  multiclass,  ///< One class of several, trained with cross-entropy.
  multilabel,  ///< Any of several, each trained with binary cross-entropy.
  regression,  ///< One number or several, trained with the squared error.
  links,       ///< An embedding for each node. Linked nodes have a large dot product.
};

constexpr std::string_view name_of(Task task) {
  constexpr std::array<std::string_view, 4> names = {"multiclass", "multilabel", "regression",
                                                     "links"};
  return names.at(static_cast<std::size_t>(task));
}

/// The items that a task trains on, picks the best epoch by, and reports on.
enum class Split : std::uint8_t { train, val, test };

}  // namespace sagebrush
