#pragma once

// The names of a model's streamed arrays, which are part of the file format.

#include <array>
#include <string_view>

namespace sagebrush::detail::streamed_names {

// These two are the model's weights. In a checkpoint the rows are the best epoch's, if it has one.
inline constexpr const char* embedding = "sagebrush.embedding.weight";
inline constexpr const char* embedding_nodes = "sagebrush.embedding.nodes";

/// Starts the names that only a run that resumes needs.
inline constexpr std::string_view training = "sagebrush.training.";

/// The last step's rows, unless `embedding` has them.
inline constexpr const char* embedding_last = "sagebrush.training.embedding.last";
inline constexpr std::array<const char*, 2> embedding_moments = {
    "sagebrush.training.embedding.square", "sagebrush.training.embedding.mean"};

/// That of control variates. It holds its own checksums.
inline constexpr const char* history = "sagebrush.training.history";

}  // namespace sagebrush::detail::streamed_names
