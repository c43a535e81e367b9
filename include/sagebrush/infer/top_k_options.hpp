#pragma once

#include <cstddef>
#include <string>

#include "sagebrush/train/infer_options.hpp"

namespace sagebrush {

struct TopKOptions {
  std::size_t k = 10;
  /// As "rates" or "user:rates:movie". Empty: the only one that starts from the sources' type.
  std::string relation{};
  /// Whether to rank the targets that a source is already linked to, and the source itself.
  bool keep_known = false;
  InferOptions infer{};  ///< For the embeddings. With a `time`, later links are not known.
};

}  // namespace sagebrush
