#pragma once

#include <concepts>
#include <cstddef>
#include <span>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/sample/sample.hpp"

namespace sagebrush {

/// What a sampler is asked for. The same request must always give the same sample.
struct SampleRequest {
  std::span<const NodeId> seeds{};
  RandomKey key{};  ///< The batch's own.
  /// All of the batch's seeds, if a memory budget has cut it and `seeds` are a part. A part must
  /// get the edges that it has in the whole.
  std::span<const NodeId> batch{};
  RandomKey epoch_key{};  ///< Shared by an epoch's batches, so that they can depend on each other.
  std::size_t index = 0;  ///< The batch's place in its epoch.
  bool edge_ids = false;  ///< Whether the blocks must carry them.
  GraphPiece piece{};     ///< For the library: the nodes to take, of the one graph in `seeds`.
  /// For a TemporalSampler: a time for each of `seeds`, or one for all. Empty: the nodes' own.
  std::span<const Time> times{};
  /// Whether the model takes all of a node's edges alike, even if the graph has types.
  bool ignores_types = false;
};

namespace detail {

/// The place of a request's first seed in its batch, of which the seeds must be a part.
inline std::size_t first_in_batch(const SampleRequest& request) {
  return static_cast<std::size_t>(request.seeds.data() - request.batch.data());
}

}  // namespace detail

/// Turns seeds into one block per layer. A Loader calls it from several threads at once, each with
/// its own Sample, so it keeps no state between calls and draws only from the request's keys.
///
/// A memory plan measures its samples by drawing some. It also allows for these optional members:
///
/// - `resident_bytes()`: the memory that it holds beside the graph;
/// - `working_bytes(rows, edges)`: what one call takes outside its Sample, to draw one that size;
/// - `most_rows_per_seed()`: a bound on one seed's rows at each layer, from the inputs up.
template <class S>
concept Sampler = std::copy_constructible<S> &&
                  requires(const S& sampler, const SampleRequest& request, Sample& out) {
                    { sampler.layers() } -> std::convertible_to<std::size_t>;
                    sampler.sample(request, out);
                  };

/// A sampler that forms the batches itself: each is a subgraph, and its seeds are those of the
/// loader's that lie in it. No other node's label is ever read.
template <class S>
concept SubgraphSampler = Sampler<S> && requires(const S& sampler, const SampleRequest& request,
                                                 std::vector<NodeId>& out) {
  { sampler.batches() } -> std::convertible_to<std::size_t>;  // In an epoch.
  // Replaces `out` with the subgraph's nodes, each once. The request has no seeds yet.
  sampler.choose(request, out);
};

}  // namespace sagebrush
