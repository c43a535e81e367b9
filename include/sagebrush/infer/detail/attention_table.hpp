#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/infer/detail/prediction_table.hpp"
#include "sagebrush/io/npy.hpp"

namespace sagebrush::detail {

/// Writes a CSV line for each node of `graphs`, which ascend: the ids of its graph and of itself, a
/// patch's first voxel, and its weight.
inline void write_attention_table(Budget& budget, const Dataset& dataset,
                                  std::span<const NodeId> graphs, std::span<const float> weights,
                                  const std::filesystem::path& path) {
  Reservation held(budget, "the ids of the table's rows");
  std::vector<std::string> graph_fields;
  for_each_id_of(budget, dataset, graphs, [&](std::string_view id) {
    held.resize(held.bytes() + id.size() + (2 * sizeof(std::string)));
    graph_fields.push_back(csv_field(id));
  });
  std::vector<std::uint32_t> corners;
  if (const auto file = dataset.folder() / patch_corners_name;
      dataset.is_prepared() && is_present(file)) {
    held.resize(held.bytes() + std::filesystem::file_size(file));
    corners = load_npy<std::uint32_t>(file);
  }
  const std::size_t axes = corners.size() / dataset.num_nodes();

  AtomicFile file(path);
  std::string lines = "graph,node";
  for (std::size_t axis = 0; axis < axes; ++axis) lines += text(",corner_", axis);
  lines += ",weight\n";
  std::size_t written = 0;
  const auto flush = [&] {
    file.write(written, std::as_bytes(std::span(lines)));
    written += lines.size();
    lines.clear();
  };
  const std::span<const NodeId> offsets = dataset.graph_offsets();
  std::size_t next_node = 0;
  std::size_t place = 0;
  std::size_t row = 0;
  IdList::of_nodes(dataset).for_each([&](std::string_view id) {
    const std::size_t node = next_node++;
    if (place < graphs.size() && node == offsets[graphs[place] + 1]) ++place;
    if (place == graphs.size() || node < offsets[graphs[place]]) return;
    lines += graph_fields[place] + ',' + csv_field(id);
    for (std::size_t axis = 0; axis < axes; ++axis)
      lines += ',' + std::to_string(corners[(node * axes) + axis]);
    lines += number_field(weights[row++]) + '\n';
    if (lines.size() >= KiB(64)) flush();
  });
  flush();
  file.commit({});
}

}  // namespace sagebrush::detail
