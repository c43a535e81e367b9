#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/data/dataset.hpp"
#include "sagebrush/io/streamed_array.hpp"

namespace sagebrush::detail {

/// What tells whether a dataset's nodes are those that an embedding was trained for.
///
/// The ids that import kept settle it, if both datasets have them. Otherwise a sample of the edges
/// must do. Edges may come and go, as in a link split, so only a graph that has hardly any of them
/// counts as another.
class NodeIdentity {
 public:
  explicit NodeIdentity(const Dataset& dataset)
      : NodeIdentity(dataset.num_nodes(), dataset.graph()) {
    if (dataset.folder().empty()) return;
    const Manifest manifest = read_manifest(dataset.folder()).value_or(Manifest());
    for (const ListedFile& file : manifest.files) {
      if (file.name == node_ids_name) words_[ids] = static_cast<std::uint32_t>(file.crc) | 1U;
    }
  }

  NodeIdentity(std::size_t nodes, const Graph& graph) : nodes_(nodes) {
    const std::size_t linked = graph.num_nodes();
    const std::size_t parts = std::min(most_edges, linked);
    for (std::size_t part = 0; part < parts; ++part) {
      const std::size_t first = linked * part / parts;
      const std::size_t end = std::min(linked * (part + 1) / parts, first + most_tries);
      for (auto node = static_cast<NodeId>(first); node < end; ++node) {
        const EdgeRange edges = graph.in_edges(node);
        const NodeId source =
            edges.count == 0 ? node : graph.source(edges.first + (edges.count / 2));
        if (source == node) continue;
        words_.insert(words_.end(), {source, node});
        break;
      }
    }
  }

  /// From what array() gave, for an embedding of `nodes` rows in a graph of at most `most_nodes`.
  NodeIdentity(std::size_t nodes, const StreamedArray& saved, std::size_t most_nodes)
      : nodes_(nodes) {
    const std::size_t count = saved.bytes() / sizeof(std::uint32_t);
    words_.resize(std::min(count, 1 + (2 * most_edges)));
    saved.read(0, std::as_writable_bytes(std::span(words_)));
    const auto is_node = [&](std::uint32_t word) { return word < most_nodes; };
    if (count != words_.size() || count % 2 != 1 ||
        !std::all_of(words_.begin() + 1, words_.end(), is_node)) {
      fail(saved.source, ": its record of the embedding's nodes is malformed; save it again");
    }
  }

  /// For rows that came with no record of their nodes.
  explicit NodeIdentity(std::size_t nodes) : nodes_(nodes) {}

  /// For an embedding of only some of the node types.
  NodeIdentity with_rows(std::size_t rows) && {
    nodes_ = rows;
    return std::move(*this);
  }

  StreamedArray array() const {
    return {"the embedding's nodes",
            DType::uint8,
            {words_.size() * sizeof(std::uint32_t)},
            [words = words_](std::size_t offset, std::span<std::byte> out) {
              std::copy_n(std::as_bytes(std::span(words)).data() + offset, out.size(), out.data());
            }};
  }

  /// Why the nodes of `graph`, whose identity is `found`, are not these. Empty if they may be.
  std::string difference(const NodeIdentity& found, const Graph& graph) const {
    if (found.nodes_ != nodes_)
      return text("it has ", found.nodes_, " nodes, but the model's embedding has ", nodes_,
                  " rows");
    if (words_[ids] != 0 && found.words_[ids] != 0) {
      return words_[ids] == found.words_[ids]
                 ? ""
                 : "its node ids, or their order, are not those of the model's embedding";
    }
    const std::size_t sampled = words_.size() / 2;
    std::size_t present = 0;
    for (std::size_t i = 1; i < words_.size(); i += 2) {
      if (std::max(words_[i], words_[i + 1]) >= graph.num_nodes()) continue;
      present += graph.edges_between(words_[i], words_[i + 1]).count != 0 ? 1U : 0U;
    }
    if (sampled < 16 || present >= sampled / 8) return "";
    return text("it has only ", present, " of ", sampled, " edges sampled from the graph that the ",
                "model's embedding was trained on, so its nodes are others or in another order");
  }

 private:
  static constexpr std::size_t most_edges = 64;
  static constexpr std::size_t most_tries = 256;  // Nodes to look at for each of those edges.
  static constexpr std::size_t ids = 0;

  std::size_t nodes_;
  /// As a file holds them: the CRC of the node ids with its lowest bit set, or 0 if there are none,
  /// and then the source and the destination of each sampled edge.
  std::vector<std::uint32_t> words_ = {0};
};

}  // namespace sagebrush::detail
