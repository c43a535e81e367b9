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
  bool must_project = false;  ///< Whether it can stream only with its weights applied first.
  // Of one row.
  Layout input{};
  Layout output{};
  /// SplitLayer::Projected's. They have no channels if the layer has no such rows.
  Layout message{};
  Layout own{};
  Layout edge{};  ///< Of an edge's features. It has no channels unless the layer streams them.
  std::size_t scratch_bytes = 0;  ///< What the CPU's kernels took for a few rows.
  std::size_t bytes_per_row = 0;  ///< The most memory that it works in for each destination.
};

enum class PassKind : std::uint8_t {
  gather,   ///< Loads each batch's neighbours by id, as training does. It suits every layer.
  map,      ///< Runs an encoder on each row.
  prepare,  ///< Copies each row for its layer, or multiplies it by the layer's weights.
  reduce,   ///< Combines each node's neighbours, and then runs the layer.
};

/// How a pass that streams gets at the rows that it reads.
enum class RowAccess : std::uint8_t {
  in_place,  ///< They are in memory, or in a map that fits the budget.
  loaded,    ///< They are copied from their file into memory first.
  scanned,   ///< They are read in order, a window at a time.
};

/// Rows that a pass keeps for the next.
struct KeptTable {
  Layout row{};  ///< It has no channels if there is no such table.
  RowsPlace place = RowsPlace::memory;
  std::size_t sorting_bytes = 0;  ///< See KeptRows::Setup.
};

struct Pass {
  PassKind kind = PassKind::gather;
  std::size_t stage = 0;
  std::size_t hops = 0;          ///< It runs for the nodes that are this near to the targets.
  bool reads_projected = false;  ///< Whether its stage's weights have been applied already.
  /// Whether it keeps its outputs times the next layer's weights, in place of the outputs.
  bool projects = false;
  bool in_file_order = false;  ///< Whether it takes the nodes in the order of their stored rows.
  RowAccess access = RowAccess::in_place;
  /// Whether the features are copied from their map, and not from the disk. See Features::copied.
  bool copies_from_map = false;
  KeptTable messages{};           ///< Its outputs, or what the next layer's edges carry.
  KeptTable own{};                ///< If it projects, what the nodes need of themselves.
  std::size_t chunk = 0;          ///< The rows that the model runs on at a time.
  std::size_t spare = 0;          ///< The memory for a block, if the rows are scanned.
  std::size_t scratch_bytes = 0;  ///< What it writes to files.
  // Estimates of its share of all the passes' time, and of the earlier ones' share.
  double work = 0;
  double work_before = 0;

  std::size_t next_stage() const { return kind == PassKind::prepare ? stage : stage + 1; }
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
    bool is_shuffled = false;  ///< Whether they are small rows that are not in the nodes' order.
    /// If a pass must copy the rows, since they are transformed or their source stages them: the
    /// size of all the copies. Otherwise 0.
    std::size_t copied = 0;
    std::size_t edge_bytes = 0;  ///< The size of the file of edge features.

    /// The size of the rows that the first pass reads, unless they lie in memory.
    std::size_t bytes() const { return copied != 0 ? copied : mapped; }
    bool may_stay_in_place() const { return may_map && copied == 0; }
  };

  /// How the passes get at the edge features, and the memory that is set aside for that.
  struct EdgeReading {
    RowAccess access = RowAccess::in_place;
    std::size_t bytes = 0;
  };

  struct Room {
    std::size_t host = 0;
    std::size_t device = too_large;  ///< Stays so if there is no device.
  };

  struct Request {
    std::span<const StageFacts> stages;
    const Graph& graph;
    const Reach& reach;
    Features features;
    std::size_t element_bytes;  ///< Of the model's activations.
    Room room;
    bool is_shared;  ///< Among ranks. Then the last pass keeps its outputs too.
  };

  explicit PassPlan(const Request& request) { make(request); }

  /// The hops that a request's Reach must have. The first layer's sources matter only if their rows
  /// may be copied or projected.
  static std::size_t hops_needed(std::span<const StageFacts> stages, const Features& features) {
    const StageFacts& first = stages.front();
    const bool lists_sources =
        first.can_stream && first.reads_edges &&
        (may_project(first) || !features.may_stay_in_place() || features.is_shuffled);
    return stages.size() - (lists_sources ? 0 : 1);
  }

  std::span<const Pass> passes() const { return passes_; }

  /// The memory for a streaming pass's chunks, windows and buffers.
  std::size_t working_bytes() const { return working_; }

  const EdgeReading& edge_reading() const { return edges_; }

  /// The most that is in scratch files at once: one pass's input and its output.
  std::size_t scratch_bytes() const {
    std::size_t most = 0;
    std::size_t input = 0;
    for (const Pass& pass : passes_)
      most = std::max(most, std::exchange(input, pass.scratch_bytes) + pass.scratch_bytes);
    return most;
  }

  /// Plans whose passes keep the same rows have the same signature.
  std::uint64_t signature() const {
    std::uint64_t sum = working_;
    for (const Pass& pass : passes_)
      sum = (31 * sum) + (2 * static_cast<std::uint64_t>(pass.kind)) + (pass.projects ? 1 : 0);
    return sum;
  }

 private:
  static constexpr double move = 32;  // Multiply-adds that take as long as moving one number.

  static bool may_project(const StageFacts& stage) {
    return stage.must_project ||
           (stage.message.channels != 0 && stage.message.channels < stage.input.channels);
  }

  SAGEBRUSH_OUT_OF_LINE void make(const Request& request) {
    std::size_t widest = 0;
    for (const StageFacts& stage : request.stages)
      widest = std::max(widest, stage.can_stream ? stage.bytes_per_row : 0);
    const std::size_t room = request.room.host;
    working_ = std::min(room / 8, std::max(MiB(64), 16 * widest));
    // Five sets of nodes can be alive: two for the input, two for the output, and a block's.
    const std::size_t fixed = working_ + (5 * NodeSet::bytes_for(request.reach.bound())) +
                              (request.features.copied != 0 ? working_ / 4 : 0);
    tables_ = room - std::min(room, fixed);
    set_aside_for_edges(request);

    for (std::size_t i = 0; i < request.stages.size(); ++i) add_passes(request, i);
    Input input{.bytes = request.features.bytes(), .is_features = true};
    for (std::size_t i = 0; i < passes_.size(); ++i) input = place(request, i, input);
    estimate_work(request);
  }

  /// Edge features get up to a third of the tables' memory, if a layer then streams them. A scan of
  /// them needs a set of edges.
  void set_aside_for_edges(const Request& request) {
    const std::size_t in_place = request.features.edge_bytes + (working_ / 2);
    if (in_place <= tables_ / 3) {
      edges_ = {RowAccess::in_place, in_place};
    } else if (working_ + NodeSet::bytes_for(request.graph.num_edges()) <= tables_ / 3) {
      edges_ = {RowAccess::scanned, tables_ / 3};
    }
    tables_ -= edges_.bytes;
    for (std::size_t i = 0; i < request.stages.size(); ++i) {
      if (request.stages[i].edge.channels != 0 && streams(request, i)) return;
    }
    tables_ += std::exchange(edges_, {}).bytes;
  }

  /// A device gathers rows that fit its own memory much faster than the host can combine them.
  bool streams(const Request& request, std::size_t index) const {
    const StageFacts& stage = request.stages[index];
    const std::size_t device = request.room.device;
    const std::size_t input =
        request.reach.bound() * stage.input.row_size() * request.element_bytes;
    return stage.can_stream && tables_ + edges_.bytes >= 4 * working_ &&
           (stage.edge.channels == 0 || edges_.bytes != 0) &&
           working_ >= std::max(KiB(512), 8 * stage.bytes_per_row) &&
           (device == too_large ||
            (input > device / 2 && device >= std::max(MiB(8), 64 * stage.bytes_per_row)));
  }

  void add_passes(const Request& request, std::size_t index) {
    const StageFacts& stage = request.stages[index];
    Pass pass{.stage = index, .hops = request.stages.size() - 1 - index};
    if (streams(request, index)) {
      pass.kind = stage.reads_edges ? PassKind::reduce : PassKind::map;
      // A chunk should stay in the processor's cache, and still be worth waking the threads for.
      const std::size_t wanted = std::max(MiB(16), 16 * stage.bytes_per_row);
      pass.chunk = std::min({working_ / 4, request.room.device / 8, wanted}) / stage.bytes_per_row;
      pass.reads_projected = is_worth_projecting(request, pass);
    }
    const bool is_first_layer = index == 0 && pass.kind == PassKind::reduce;
    const bool needs_own_pass = passes_.empty() || passes_.back().kind == PassKind::gather;
    if ((pass.reads_projected && needs_own_pass) || (is_first_layer && needs_sorting(request))) {
      passes_.push_back(
          {.kind = PassKind::prepare, .stage = index, .hops = pass.hops + 1, .chunk = pass.chunk});
    }
    if (pass.reads_projected) {
      passes_.back().projects = true;
      passes_.back().chunk = std::min(passes_.back().chunk, pass.chunk);
    }
    passes_.push_back(pass);
  }

  /// Whether a scan in the nodes' order would read most of the features one row at a time. Ranks
  /// each take a range of the nodes, so they cannot follow the file.
  bool needs_sorting(const Request& request) const {
    const std::size_t hops = request.stages.size() - (request.stages.front().reads_edges ? 0 : 1);
    const std::size_t room = request.features.copied != 0 ? tables_ / 2 : tables_;
    return request.features.is_shuffled && request.features.mapped > room && !request.is_shared &&
           request.reach.count(hops) > request.reach.bound() / 8 &&
           request.reach.bound() * sizeof(NodeId) < tables_ / 4;
  }

  /// Applying a layer's weights first costs a product for every source, and makes each edge move a
  /// narrower row.
  bool is_worth_projecting(const Request& request, const Pass& pass) const {
    const StageFacts& stage = request.stages[pass.stage];
    if (stage.must_project || !may_project(stage)) return stage.must_project;
    if (pass.stage == 0 && needs_sorting(request)) return true;
    const std::size_t sources = request.reach.count(pass.hops + 1);
    const std::size_t destinations = request.reach.count(pass.hops);
    // Wide rows that do not fit would be read once for each block of destinations.
    const std::size_t row = stage.input.row_size();
    const std::size_t stored =
        pass.stage == 0 ? request.features.bytes() : sources * row * request.element_bytes;
    if (stored > tables_ && destinations * row * sizeof(float) > tables_ / 2) return true;

    const std::size_t edges = NodeRun(request.reach, pass.hops).edges_into(request.graph);
    const auto in = static_cast<double>(stage.input.channels);
    const auto out = static_cast<double>(stage.message.channels);
    const double weights = in * static_cast<double>(stage.message.channels + stage.own.channels);
    const auto cost = [&](std::size_t products, double moved) {
      return (weights * static_cast<double>(products)) + (move * moved);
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
    const Features& features = request.features;
    const bool may_map = input.is_features && features.may_stay_in_place();
    pass.copies_from_map = input.is_features && pass.kind != PassKind::gather &&
                           features.copied != 0 && features.may_map &&
                           features.mapped <= tables_ / 2;
    if (pass.copies_from_map) pass.spare -= features.mapped;
    const auto hold_input = [&](RowAccess access) {
      pass.access = input.bytes <= pass.spare ? access : RowAccess::scanned;
      if (pass.access != RowAccess::scanned) pass.spare -= input.bytes;
    };
    const bool is_random = pass.kind == PassKind::reduce;
    if (input.bytes != 0 && is_random)
      hold_input(may_map ? RowAccess::in_place : RowAccess::loaded);
    const bool is_last = index + 1 == passes_.size();
    if (index == 0 && !is_random && !is_last && pass.kind != PassKind::gather &&
        needs_sorting(request)) {
      pass.in_file_order = true;
      pass.spare -= request.reach.bound() * sizeof(NodeId);
    }
    const Input next = !is_last || request.is_shared ? place_outputs(request, index) : Input();
    if (input.bytes != 0 && !is_random)
      hold_input(may_map ? RowAccess::in_place : RowAccess::scanned);
    return next;
  }

  Input place_outputs(const Request& request, std::size_t index) {
    Pass& pass = passes_[index];
    const bool is_last = index + 1 == passes_.size();
    const bool next_gathers = !is_last && passes_[index + 1].kind == PassKind::gather;
    // A pass that gathers plans the rest of the budget for itself, and a scan wants large blocks.
    std::size_t most = pass.access == RowAccess::scanned ? pass.spare / 4 : pass.spare;
    if (pass.in_file_order) most /= 2;
    if (next_gathers || pass.kind == PassKind::gather) most = std::min(most, tables_ / 16);
    const std::size_t sorting = pass.in_file_order && !next_gathers ? pass.spare / 4 : 0;
    Input next;
    const auto keep = [&](const Layout& row, std::size_t hops) -> KeptTable {
      const RowSorter::Size size{request.reach.count(hops), row.row_size() * request.element_bytes,
                                 sorting};
      const std::size_t bytes = size.count * size.row_bytes;
      if (next.held + bytes <= most) {
        next.held += bytes;
        return {row};
      }
      if (next_gathers) {
        pass.scratch_bytes += sparse_file_bytes(request.reach, hops, size.row_bytes);
        return {row, RowsPlace::sparse_file};
      }
      const bool sorts = sorting != 0 && size.is_feasible();
      pass.scratch_bytes += bytes + (sorts ? size.scratch_bytes() : 0);
      return {row, RowsPlace::packed_file, sorts ? sorting : 0};
    };
    const StageFacts& stage = request.stages[is_last ? pass.stage : pass.next_stage()];
    const Layout& unprojected = is_last ? stage.output : stage.input;
    pass.messages = keep(pass.projects ? stage.message : unprojected, pass.hops);
    if (pass.messages.place != RowsPlace::memory) {
      next.bytes =
          request.reach.count(pass.hops) * pass.messages.row.row_size() * request.element_bytes;
      // The own rows are read once, and the messages once for each block that memory holds.
      most = std::min(most, tables_ / 4);
    }
    if (pass.projects && stage.own.channels != 0) pass.own = keep(stage.own, pass.hops - 1);
    pass.spare -= next.held;
    return next;
  }

  void estimate_work(const Request& request) {
    constexpr double from_disk = 16;  // Moves in memory that take as long as one from the disk.
    const double degree =
        static_cast<double>(request.graph.num_edges()) / static_cast<double>(request.reach.bound());
    const auto products = [](const Layout& in, std::size_t out) {
      return static_cast<double>(2 * in.row_size() * out);
    };
    double total = 0;
    for (Pass& pass : passes_) {
      const StageFacts& stage = request.stages[pass.stage];
      const Layout& read = pass.reads_projected ? stage.message : stage.input;
      const bool reads_edges = stage.reads_edges && pass.kind != PassKind::prepare;
      double rows = reads_edges ? 1 + degree : 1;
      if (pass.access == RowAccess::scanned) rows += from_disk * (reads_edges ? 3 : 1);
      double each = move * rows * static_cast<double>(read.row_size());
      if (pass.kind != PassKind::prepare && !pass.reads_projected)
        each += products(stage.input, stage.output.channels);
      if (pass.projects)
        each += products(request.stages[pass.next_stage()].input, pass.messages.row.channels);
      pass.work_before = total;
      total += pass.work = each * static_cast<double>(request.reach.count(pass.hops));
    }
    for (Pass& pass : passes_) {
      pass.work /= total;
      pass.work_before /= total;
    }
  }

  std::vector<Pass> passes_;
  std::size_t working_ = 0;
  std::size_t tables_ = 0;
  EdgeReading edges_;
};

}  // namespace sagebrush::detail
