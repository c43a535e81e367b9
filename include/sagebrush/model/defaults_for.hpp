#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <optional>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/model/spec.hpp"
#include "sagebrush/task/link_task.hpp"
#include "sagebrush/train/fit_options.hpp"

namespace sagebrush {

/// A model and a way to train it.
struct Defaults {
  StackOptions model{};  ///< For spec_for().
  FitOptions fit{};
};

namespace detail {

/// Each convolution halves every side and doubles the channels, until no side is longer than 2.
/// Signals, and rows of up to 8 positions, get none.
inline Extents usual_encoder(const Dataset& dataset) {
  constexpr std::size_t widest = 64;
  const Extents& shape = dataset.schema().shape;
  const auto& edges = dataset.edge_features();
  // Edge features with positions need the rows' own grid in the first layer.
  if (shape.size() < 3 || (edges && edges->row_shape().size() > 1)) return {};
  Extents sides(shape.begin() + 1, shape.end());
  std::size_t channels = std::bit_ceil(std::clamp<std::size_t>(2 * shape.front(), 8, widest));
  Extents list;
  for (; Layout::of(0, shape).positions() > 8 && std::ranges::max(sides) > 2;
       channels = std::min(2 * channels, widest)) {
    list.push_back(channels);
    for (std::size_t& side : sides) side = (side + 1) / 2;
  }
  return list;
}

inline constexpr std::size_t usual_gin_layers = 3;

/// A small set needs small batches and many epochs, and can afford them.
inline FitOptions usual_fit_of_graphs(const Dataset& dataset) {
  const auto offsets = dataset.graph_offsets();
  std::size_t nodes = 1;
  for (const NodeId graph : dataset.train()) nodes += offsets[graph + 1] - offsets[graph];
  const std::size_t epochs =
      std::min<std::size_t>(5'000'000, 500'000'000 / dataset.source().row_size()) / nodes;
  return {
      .batch_size = std::bit_floor(std::clamp<std::size_t>(dataset.train().size() / 12, 1, 128)),
      .epochs = std::clamp<std::size_t>((epochs + 5) / 10 * 10, 10, 300),
      .optimizer = AdamOptions{.lr = 0.003F}};
}

inline constexpr std::size_t least_link_batch = 512;

/// In a small graph with types, each batch reaches most nodes whatever its size, so large batches
/// cost little more.
inline std::size_t usual_link_batch(const LinkTask& task) {
  const Graph& graph = task.dataset().graph();
  if (graph.types() == nullptr || (graph.has_times() && task.links_per_item() == 1))
    return least_link_batch;
  const std::size_t links = task.items(Split::train) * task.links_per_item();
  return std::bit_floor(std::clamp<std::size_t>(links / 32, least_link_batch, 4096));
}

/// For links with times between nodes of one type that have no features. Trained embeddings would
/// learn the past by heart, while fixed ones tell who a node's latest partners are.
inline std::optional<Defaults> with_fixed_embeddings(const Dataset& dataset) {
  const Graph& graph = dataset.graph();
  if (!graph.has_times() || graph.types() != nullptr || dataset.has_features()) return std::nullopt;
  return Defaults{.model = {.hidden = 128, .layers = 1, .embedding = 128},
                  .fit = {.fanouts = {10}, .embedding = {.optimizer = SparseAdam{.lr = 0}}}};
}

}  // namespace detail

/// The options that `sagebrush train` takes for a dataset's labels when it is given no flags.
///
///     const auto [model, fit] = defaults_for(dataset);
///     Session session(spec_for(dataset, model));
///     session.fit(dataset, fit);
///
/// For nodes whose rows are vectors or signals, these are just `StackOptions{}` and `FitOptions{}`.
/// Images and volumes get an encoder, without which a model cannot see where things lie in a row.
/// A set of graphs gets a batch size and epochs that suit its size, and GIN if its rows are
/// vectors and its edges have no features.
inline Defaults defaults_for(const Dataset& dataset) {
  const bool is_set = dataset.num_graphs() != 0;
  Defaults defaults{.model = {.encoder = detail::usual_encoder(dataset)},
                    .fit = is_set ? detail::usual_fit_of_graphs(dataset) : FitOptions()};
  if (!defaults.model.encoder.empty()) {
    defaults.model.hidden = 128;
    defaults.model.dropout = 0.3F;
    defaults.fit.optimizer = AdamOptions{.lr = 0.005F};
  } else if (is_set && dataset.schema().shape.size() == 1 && !dataset.edge_features()) {
    defaults.model.arch = Arch::gin;
    defaults.model.layers = detail::usual_gin_layers;
  }
  return defaults;
}

/// The same with another kind of layer. A set of graphs then gets three layers only if it is GIN.
inline Defaults defaults_for(const Dataset& dataset, Arch arch) {
  Defaults defaults = defaults_for(dataset);
  defaults.model.arch = arch;
  defaults.model.layers = arch == Arch::gin && dataset.num_graphs() != 0 ? detail::usual_gin_layers
                                                                         : StackOptions().layers;
  return defaults;
}

/// The same for `sagebrush train --task links`. Batches have 512 to 4,096 links, and a graph that
/// has times, but no types or features, gets one layer over embeddings that stay fixed.
inline Defaults defaults_for(const LinkTask& task) {
  Defaults defaults =
      detail::with_fixed_embeddings(task.dataset()).value_or(defaults_for(task.dataset()));
  defaults.fit.batch_size = detail::usual_link_batch(task);
  return defaults;
}

}  // namespace sagebrush
