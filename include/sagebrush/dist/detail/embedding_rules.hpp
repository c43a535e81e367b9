#pragma once

// What an Embedding and a model's embedding input have in common.

#include <cmath>
#include <cstddef>
#include <span>

#include "sagebrush/core/error.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/dist/detail/shared_settings.hpp"
#include "sagebrush/nn/detail/optimizer_base.hpp"
#include "sagebrush/store/embedding_optimizers.hpp"

namespace sagebrush::detail {

/// A row's initial values, which depend on its id and on nothing about where it lies.
struct EmbeddingStart {
  RandomKey key{};
  bool random = false;

  /// Leaves `values` as they are unless the start is random.
  void fill(NodeId id, std::span<float> values) const {
    if (!random) return;
    const RandomKey row = key.derive(id);
    const float bound = 1 / std::sqrt(static_cast<float>(values.size()));
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = ((2 * row.uniform(i)) - 1) * bound;
  }
};

/// `who` starts the messages of both checks.
inline void check_embedding_size(const char* who, std::size_t rows, std::size_t width) {
  constexpr std::size_t widest = std::size_t{1} << 24U;
  if (rows == 0 || rows > no_node) fail(who, ": ", rows, " rows; give from 1 to ", no_node);
  if (width == 0 || width > widest) fail(who, ": a width of ", width, "; give from 1 to ", widest);
}

inline void check_sparse_rule(const char* who, const SparseRule& rule) {
  check_setting(who, "the learning rate", rule.lr);
  check_setting(who, "beta1", rule.mean_decay, 1);
  check_setting(who, rule.square_decay_name(), rule.square_decay, 1);
  if (!std::isnormal(rule.epsilon) || rule.epsilon < 0)
    fail(who, ": epsilon is ", rule.epsilon, "; give a small positive number");
}

/// `prefix` starts each setting's name.
inline void add_sparse_rule(SharedSettings& settings, const char* prefix, const SparseRule& rule) {
  settings.add(text(prefix, "optimizer"), rule.kind);
  settings.add(text(prefix, "learning rate"), rule.lr);
  settings.add(text(prefix, "beta1"), rule.mean_decay);
  settings.add(text(prefix, rule.square_decay_name()), rule.square_decay);
  settings.add(text(prefix, "epsilon"), rule.epsilon);
}

}  // namespace sagebrush::detail
