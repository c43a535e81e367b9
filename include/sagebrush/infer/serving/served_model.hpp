#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/backend/cpu.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/infer/detail/timed_pass.hpp"
#include "sagebrush/infer/serving/own_model.hpp"
#include "sagebrush/io/streamed_array.hpp"
#include "sagebrush/model/detail/streamed_names.hpp"
#include "sagebrush/model/network.hpp"
#include "sagebrush/sample/fanouts.hpp"
#include "sagebrush/train/saved_model.hpp"

namespace sagebrush::detail::serving {

/// The one copy of a saved model's weights. Its network never runs; each worker's reads from it.
struct ServedModel {
  /// `make` is empty for a built-in model.
  ServedModel(const SavedModel& saved, MakeOwnModel make, std::size_t memory,
              std::vector<int> given_fanouts, std::uint64_t seed)
      : description{.path = saved.path, .info = saved.info, .is_imported = saved.is_imported},
        ctx({.seed = seed, .memory = memory, .threads = 1}),
        make_own(std::move(make)),
        fanouts(std::move(given_fanouts)) {
    if (make_own) {
      own = make_own(ctx);
      own.load(saved);
    } else if (network.emplace(saved.rebuild(ctx)).spec().head.readout != Readout::none) {
      fail(saved.path, ": its model scores whole graphs, and a Predictor scores nodes; ",
           "use Session::infer on a set of graphs");
    }
    const std::size_t depth = network ? network->depth() : own.depth;
    temporal = trained_sampling(saved.weights.schema, depth);
    description.weights.schema = saved.weights.schema;
    if (embedding() != nullptr)
      embedding_file = saved.weights.streamed.at(streamed_names::embedding);
    // Restoring the targets on the tape would allocate, so a worker does it as it copies them out.
    ctx.data_record().restores_targets = false;

    if (!fanouts.empty()) temporal.fanouts = fanouts;
    if (fanouts.empty()) fanouts.assign(depth, all_neighbors);
    if (fanouts.size() != depth) {
      fail(saved.path, ": its model has ", depth, " layers, but the predictor was given ",
           fanouts.size(), " fanouts; give one for each layer, or none for every neighbour");
    }
    check_fanouts("Predictor", fanouts);
  }

  std::size_t outputs() const { return network ? network->spec().outputs() : own.outputs; }
  bool needs_degrees() const { return network && network->graph_degrees() != nullptr; }
  EmbeddingInput* embedding() const { return network ? network->embedding_input() : nullptr; }

  /// 0 if the model has no embedding.
  std::size_t embedding_width() const { return embedding() != nullptr ? embedding()->width() : 0; }

  /// Shows `visit` the embedding's row for each of `ids`. Rows that are not in memory pass through
  /// `buffer`, which holds one. Thread-safe.
  void read_embedding(std::span<const NodeId> ids, std::span<float> buffer,
                      EmbeddingRows::Visit visit) const {
    if (embedding()->is_loaded_in_memory()) {
      embedding()->look_up(ids, visit);
      return;
    }
    for (std::size_t i = 0; i < ids.size(); ++i) {
      embedding_file.read(ids[i] * buffer.size_bytes(), std::as_writable_bytes(buffer));
      visit(i, buffer.data());
    }
  }

  SavedModel description;  ///< Without the weights. Datasets are checked against it.
  HostContext ctx;
  std::optional<Network<HostContext>> network{};  ///< A built-in model. Without one, the next two.
  MakeOwnModel make_own;
  OwnModel own{};
  StreamedArray embedding_file{};
  std::vector<int> fanouts;
  TemporalSamplerOptions temporal{};  ///< For a graph with times.
};

}  // namespace sagebrush::detail::serving
