#pragma once

// The parameters that turn two nodes' embeddings into the outputs of their pair.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/core/graph_types.hpp"
#include "sagebrush/nn/linear.hpp"

namespace sagebrush::detail {

/// What the outputs for an edge mean.
struct EdgeMeaning {
  std::size_t outputs = 0;  ///< One for each class, or 1 for a number. 0: it has none.
  std::uint64_t classes_checksum = 0;
  double mean = 0;  ///< A number is `mean + deviation * output`.
  double deviation = 1;
};

/// A PairHead's values on the host. A model without one has them empty.
struct PairWeights {
  std::vector<float> relations{};
  EdgeMeaning meaning{};
  std::vector<float> weight{};
  std::vector<float> bias{};

  /// Multiplies a source's embedding by its relation's vector, if there are such vectors.
  template <class T>
  void apply_relation(TypeId relation, std::span<T> source) const {
    if (relations.empty()) return;
    if ((relation + 1U) * source.size() > relations.size()) {
      fail("links: the model has no vector for relation ", relation,
           "; give it the graph that it was made for");
    }
    for (std::size_t i = 0; i < source.size(); ++i)
      source[i] *= relations[(relation * source.size()) + i];
  }

  /// The logits of an edge's classes, or its number in the labels' own units.
  template <class T>
  std::vector<double> edge_outputs(std::span<const T> from, std::span<const T> to) const {
    std::vector<double> outputs(bias.begin(), bias.end());
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      for (std::size_t i = 0; i < from.size(); ++i)
        outputs[k] += static_cast<double>(from[i]) * to[i] * weight[(k * from.size()) + i];
      outputs[k] = meaning.mean + (meaning.deviation * outputs[k]);
    }
    return outputs;
  }
};

template <class Ctx>
struct PairHead {
  std::optional<Parameter<Ctx>> relations{};  ///< DistMult's vectors.
  std::optional<Linear<Ctx>> edges{};         ///< It reads the product of an edge's two embeddings.
  EdgeMeaning meaning{};

  PairWeights on_host() const {
    const auto copy = [](const std::optional<Parameter<Ctx>>& parameter) {
      if (!parameter) return std::vector<float>();
      std::vector<Real<typename Ctx::Scalar>> values(parameter->values().size());
      parameter->context().backend().copy(values.data(), parameter->values().data,
                                          std::span(values).size_bytes());
      return std::vector<float>(values.begin(), values.end());
    };
    if (!edges) return {copy(relations)};
    return {copy(relations), meaning, copy(edges->weight()), copy(edges->bias())};
  }
};

template <class M>
PairWeights pair_weights_of([[maybe_unused]] const M& model) {
  if constexpr (requires { model.pair_head(); }) return model.pair_head().on_host();
  return {};
}

}  // namespace sagebrush::detail
