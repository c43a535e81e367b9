#pragma once

// Decides how layer-wise inference goes over the graph, and where it keeps each layer's rows.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/infer/detail/kept_rows.hpp"
#include "sagebrush/infer/detail/reach.hpp"

namespace sagebrush::detail {

/// What the plan needs to know of a layer, or of an encoder.
struct StageFacts {
  bool reads_edges = true;
  /// Whether it can run on its own rows and the reduction of their neighbours', computed apart.
  bool can_stream = false;
  std::size_t projected_channels = 0;  ///< Not 0 if its weights may come before the reduction.
  Layout input{};                      ///< Of one row.
  Layout output{};
  std::size_t bytes_per_row = 0;  ///< The most memory that it works in for each destination.
};

enum class PassKind : std::uint8_t {
  gather,   ///< Loads each batch's neighbours by id, as training does. It suits every layer.
  map,      ///< Runs an encoder on each row.
  project,  ///< Multiplies each row by the next layer's weights.
  reduce,   ///< Reduces each node's neighbours, and then runs the layer.
};

/// How a pass that streams gets at the rows that it reads.
enum class RowAccess : std::uint8_t {
  in_place,  ///< They are in memory, or in a map that fits the budget.
  loaded,    ///< They are copied from their file into memory first.
  scanned,   ///< They are read in order, a window at a time.
};

struct Pass {
  PassKind kind = PassKind::gather;
  std::size_t stage = 0;
  std::size_t hops = 0;          ///< It runs for the nodes that are this near to the targets.
  bool reads_projected = false;  ///< Whether its stage's weights have been applied already.
  /// Whether it keeps its outputs times the next layer's two weights, in place of the outputs.
  bool projects = false;
  RowAccess access = RowAccess::in_place;
  RowsPlace messages = RowsPlace::memory;  ///< For its outputs, or those for the neighbours.
  RowsPlace own = RowsPlace::memory;       ///< If it projects, for those of the nodes themselves.
  std::size_t chunk = 0;                   ///< The rows that the model runs on at a time.
  std::size_t spare = 0;                   ///< The memory for a block, if the rows are scanned.
  std::size_t scratch_bytes = 0;           ///< What it writes to files.
};

/// The disk space of a sparse file in which the rows of the nodes within `hops` are written.
inline std::size_t sparse_file_bytes(const Reach& reach, std::size_t hops, std::size_t row_bytes) {
  constexpr std::size_t block = KiB(4);
  std::size_t blocks = 0;
  std::size_t next = 0;  // The first block that no row has touched.
  reach.for_each(hops, [&](NodeId node) {
    const std::size_t end = ceil_div((node + std::size_t{1}) * row_bytes, block);
    blocks += end - std::max(next, node * row_bytes / block);
    next = end;
  });
  return blocks * block;
}

/// The passes for a chain of stages. Only `room` and the sizes decide them, and not the threads.
class PassPlan {
 public:
  struct Features {
    std::size_t mapped = 0;  ///< The size of their file. 0: they are in memory.
    bool may_map = true;
  };

  struct Request {
    std::span<const StageFacts> stages;
    const Graph& graph;
    const Reach& reach;
    Features features;
    std::size_t element_bytes;  ///< Of the model's activations.
    std::size_t room;
  };

  explicit PassPlan(const Request& request) { make(request); }

  std::span<const Pass> passes() const { return passes_; }

  /// The memory for a streaming pass's chunks, windows and buffers.
  std::size_t working_bytes() const { return working_; }

  /// The most that is in scratch files at once: one pass's input and its output.
  std::size_t scratch_bytes() const {
    std::size_t most = 0;
    std::size_t input = 0;
    for (const Pass& pass : passes_)
      most = std::max(most, std::exchange(input, pass.scratch_bytes) + pass.scratch_bytes);
    return most;
  }

 private:
  SAGEBRUSH_OUT_OF_LINE void make(const Request& request) {
    std::size_t widest = 0;
    for (const StageFacts& stage : request.stages)
      widest = std::max(widest, stage.can_stream ? stage.bytes_per_row : 0);
    working_ = std::min(request.room / 8, std::max(MiB(32), 16 * widest));
    // Five sets of nodes can be alive: two for the input, two for the output, and a block's.
    const std::size_t fixed = working_ + (5 * NodeSet::bytes_for(request.reach.bound()));
    tables_ = request.room - std::min(request.room, fixed);

    for (std::size_t i = 0; i < request.stages.size(); ++i) add_passes(request, i);
    Input input{.bytes = request.features.mapped, .is_features = true};
    for (std::size_t i = 0; i < passes_.size(); ++i) input = place(request, i, input);
  }

  void add_passes(const Request& request, std::size_t index) {
    const StageFacts& stage = request.stages[index];
    Pass pass{.stage = index, .hops = request.stages.size() - 1 - index};
    const bool streams = stage.can_stream && tables_ >= 4 * working_ &&
                         working_ >= std::max(KiB(512), 8 * stage.bytes_per_row);
    if (streams) {
      pass.kind = stage.reads_edges ? PassKind::reduce : PassKind::map;
      // A chunk should stay in the processor's cache, and still be worth waking the threads for.
      pass.chunk =
          std::min(working_ / 4, std::max(MiB(6), 16 * stage.bytes_per_row)) / stage.bytes_per_row;
      pass.reads_projected = is_worth_projecting(request, pass);
    }
    if (pass.reads_projected) {
      if (passes_.empty() || passes_.back().kind == PassKind::gather) {
        passes_.push_back({.kind = PassKind::project,
                           .stage = index,
                           .hops = pass.hops + 1,
                           .chunk = pass.chunk});
      }
      passes_.back().projects = true;
      passes_.back().chunk = std::min(passes_.back().chunk, pass.chunk);
    }
    passes_.push_back(pass);
  }

  /// Applying a layer's weights first costs a product for every source, and makes each edge move a
  /// narrower row.
  bool is_worth_projecting(const Request& request, const Pass& pass) const {
    const StageFacts& stage = request.stages[pass.stage];
    if (stage.projected_channels == 0) return false;
    const std::size_t sources = request.reach.count(pass.hops + 1);
    const std::size_t destinations = request.reach.count(pass.hops);
    // Wide rows that do not fit would be read once for each block of destinations.
    const std::size_t row = stage.input.row_size();
    const std::size_t stored =
        pass.stage == 0 ? request.features.mapped : sources * row * request.element_bytes;
    if (stored > tables_ && destinations * row * sizeof(float) > tables_ / 2) return true;

    const std::size_t edges = request.reach.edges_into(request.graph, pass.hops);
    constexpr double move = 32;  // Multiply-adds that take as long as moving one number.
    const auto in = static_cast<double>(stage.input.channels);
    const auto out = static_cast<double>(stage.projected_channels);
    const auto cost = [&](std::size_t products, double moved) {
      return (2 * in * out * static_cast<double>(products)) + (move * moved);
    };
    return cost(sources, out * static_cast<double>(edges + (2 * sources))) <
           cost(destinations, in * static_cast<double>(edges));
  }

  /// What a pass reads.
  struct Input {
    std::size_t held = 0;   ///< The memory that its tables take.
    std::size_t bytes = 0;  ///< The size of the neighbours' rows, if they are in a file.
    bool is_features = false;
  };

  /// Memory goes first to the rows that are read at random, and then to the pass's outputs.
  Input place(const Request& request, std::size_t index, const Input& input) {
    Pass& pass = passes_[index];
    pass.spare = tables_ - input.held;
    const bool may_map = input.is_features && request.features.may_map;
    const auto hold_input = [&](RowAccess access) {
      pass.access = input.bytes <= pass.spare ? access : RowAccess::scanned;
      if (pass.access != RowAccess::scanned) pass.spare -= input.bytes;
    };
    const bool is_random = pass.kind == PassKind::reduce;
    if (input.bytes != 0 && is_random)
      hold_input(may_map ? RowAccess::in_place : RowAccess::loaded);
    const Input next = index + 1 < passes_.size() ? place_outputs(request, index) : Input();
    if (input.bytes != 0 && !is_random)
      hold_input(may_map ? RowAccess::in_place : RowAccess::scanned);
    return next;
  }

  Input place_outputs(const Request& request, std::size_t index) {
    Pass& pass = passes_[index];
    const bool next_gathers = passes_[index + 1].kind == PassKind::gather;
    // A pass that gathers plans the rest of the budget for itself, and a scan wants large blocks.
    std::size_t most = pass.access == RowAccess::scanned ? pass.spare / 4 : pass.spare;
    if (next_gathers || pass.kind == PassKind::gather) most = std::min(most, tables_ / 16);
    const std::size_t row_bytes = kept_row(request, index).row_size() * request.element_bytes;
    Input next;
    const auto keep = [&](std::size_t hops) {
      const std::size_t bytes = request.reach.count(hops) * row_bytes;
      if (next.held + bytes <= most) {
        next.held += bytes;
        return RowsPlace::memory;
      }
      pass.scratch_bytes +=
          next_gathers ? sparse_file_bytes(request.reach, hops, row_bytes) : bytes;
      return next_gathers ? RowsPlace::sparse_file : RowsPlace::packed_file;
    };
    pass.messages = keep(pass.hops);
    next.bytes = pass.scratch_bytes;
    if (pass.projects) pass.own = keep(pass.hops - 1);
    pass.spare -= next.held;
    return next;
  }

  Layout kept_row(const Request& request, std::size_t index) const {
    const StageFacts& next = request.stages[passes_[index + 1].stage];
    return passes_[index].projects ? next.input.with_channels(next.projected_channels) : next.input;
  }

  std::vector<Pass> passes_;
  std::size_t working_ = 0;
  std::size_t tables_ = 0;
};

}  // namespace sagebrush::detail
