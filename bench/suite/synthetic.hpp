#pragma once

// Seeded datasets in the manner of bench/peers/generate.py: heavy-tailed degrees, planted
// communities under shuffled ids, and features that are noise plus a weak sign of the class.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <numeric>
#include <sagebrush/core/ids.hpp>
#include <sagebrush/core/random.hpp>
#include <sagebrush/io/npy.hpp>
#include <sagebrush/store/feature_store.hpp>
#include <span>
#include <vector>

namespace bench {

namespace sb = sagebrush;

struct Synthetic {
  std::size_t nodes = 0;
  std::size_t mean_degree = 20;  ///< Before duplicate edges are merged.
  sb::Extents row_shape{};
  std::size_t classes = 5;
  double skew = 2.0 / 3;  ///< The node of rank r has a share of the edges in proportion to r^-skew.
  std::size_t community = 1000;  ///< Nodes in each, which have one class.
  float inside = 0.8F;           ///< The share of edges that stay in their community.
  float signal = 0.1F;           ///< The deviation of the classes' centres. The noise's is 1.
  double train = 0.1;            ///< The share of nodes that train.
  double val = 0;                ///< And that validate.
};

namespace detail {

inline std::vector<sb::NodeId> shuffled_ids(std::size_t count, sb::RandomKey key) {
  std::vector<sb::NodeId> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  sb::detail::shuffle(std::span(ids), key);
  return ids;
}

/// Uniform, with a mean of 0 and a deviation of 1.
inline float noise(sb::RandomKey key, std::uint64_t index) {
  return (key.uniform(index) - 0.5F) * std::sqrt(12.F);
}

/// Sources, then destinations, each edge in one direction. `ids` has each community in a run.
inline std::vector<sb::NodeId> draw_edges(const Synthetic& data, std::span<const sb::NodeId> ids,
                                          sb::RandomKey key) {
  constexpr double largest_hub = 2000;
  const std::vector<sb::NodeId> ranks = shuffled_ids(data.nodes, key.derive(0));
  std::vector<double> below(data.nodes + 1);  // The mass of all earlier nodes.
  for (std::size_t i = 0; i < data.nodes; ++i) {
    const double mass = std::pow(static_cast<double>(data.nodes) / (ranks[i] + 1), data.skew);
    below[i + 1] = below[i] + std::min(mass, largest_hub);
  }
  const std::size_t count = data.nodes * data.mean_degree / 2;
  std::vector<sb::NodeId> edges(2 * count);
  std::size_t source = 0;
  for (std::size_t i = 0; i < count; ++i) {
    while (below[source + 1] < below.back() * static_cast<double>(i) / static_cast<double>(count))
      ++source;
    const bool stays = key.uniform(2 * i) < data.inside;
    const std::size_t first = stays ? source / data.community * data.community : 0;
    const std::size_t end = stays ? std::min(first + data.community, data.nodes) : data.nodes;
    const double at = std::lerp(below[first], below[end], key.uniform((2 * i) + 1));
    const double* const after = std::upper_bound(&below[first], &below[end], at);
    edges[i] = ids[source];
    edges[count + i] = ids[static_cast<std::size_t>(after - below.data()) - 1];
  }
  return edges;
}

inline void write_features(const std::filesystem::path& path, const Synthetic& data,
                           std::span<const sb::NodeId> labels, sb::RandomKey key) {
  auto writer = sb::FeatureStore<float>::create(path, data.nodes, data.row_shape);
  const std::size_t channels = data.row_shape.front();
  const std::size_t positions = sb::detail::element_count(data.row_shape) / channels;
  const sb::RandomKey centres = key.derive(0);
  std::vector<float> rows;
  std::size_t written = 0;
  std::uint64_t draws = 0;
  for (std::size_t node = 0; node < data.nodes; ++node) {
    for (std::size_t channel = 0; channel < channels; ++channel) {
      const float centre = data.signal * noise(centres, (labels[node] * channels) + channel);
      for (std::size_t i = 0; i < positions; ++i) rows.push_back(centre + noise(key, ++draws));
    }
    if (rows.size() < (1U << 20U) && node + 1 < data.nodes) continue;
    writer.write(written, rows);
    written = node + 1;
    rows.clear();
  }
  writer.commit();
}

}  // namespace detail

/// Writes a dataset folder, whose edges are to be imported with `--undirected`.
inline void write_dataset(const std::filesystem::path& folder, const Synthetic& data) {
  std::filesystem::create_directories(folder);
  const auto ids = detail::shuffled_ids(data.nodes, sb::RandomKey(1));
  const auto edges = detail::draw_edges(data, ids, sb::RandomKey(2));
  sb::save_npy(folder / "edge_index.npy", edges, {2, edges.size() / 2});

  std::vector<sb::NodeId> labels(data.nodes);
  for (std::size_t i = 0; i < data.nodes; ++i)
    labels[ids[i]] = static_cast<sb::NodeId>(i / data.community % data.classes);
  sb::save_npy(folder / "labels.npy", labels);
  detail::write_features(folder / "features.npy", data, labels, sb::RandomKey(3));

  const auto order = detail::shuffled_ids(data.nodes, sb::RandomKey(4));
  const auto count = [&](double share) {
    return static_cast<std::size_t>(std::lround(share * static_cast<double>(data.nodes)));
  };
  sb::save_npy(folder / "train_idx.npy", std::span(order).first(count(data.train)));
  if (data.val > 0) sb::save_npy(folder / "val_idx.npy", std::span(order).last(count(data.val)));
}

}  // namespace bench
