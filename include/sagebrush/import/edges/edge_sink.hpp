#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/import/detail/intake.hpp"
#include "sagebrush/import/detail/request.hpp"

namespace sagebrush::detail {

/// Hears edges: two ends for each and, unless `weights` is empty, a weight.
using EdgeVisitor = FunctionRef<void(std::span<const NodeId> ends, std::span<const float> weights)>;

/// What a file tells of its edges before they are read, if they have no weights or features.
struct BareEdges {
  std::size_t count = 0;
  bool are_sorted = false;  ///< By destination, and then by source.
};

/// Takes edges as a file lists them, and passes on those that stay, by their nodes' codes.
class EdgeSink {
 public:
  static constexpr std::size_t batch = 1U << 12U;

  /// A place is the number of a `unit` of the file, which is "line" or "row".
  EdgeSink(Intake& intake, const std::filesystem::path& path, const char* unit, bool weighted,
           EdgeVisitor visit)
      : intake_(intake),
        path_(path),
        unit_(unit),
        strays_(path, unit, intake.nodes, intake.sources.drop_unknown, intake.types_advice),
        visit_(visit) {
    const SourceFile& apart = intake.sources.edge_weights;
    if (!apart.path.empty() && !intake.sources.drop_weights)
      given_weights_.emplace(open_weights(apart));
    weighted_ = (weighted || given_weights_) && !intake.sources.drop_weights;
  }

  bool is_weighted() const { return weighted_; }

  /// The next places are in this part of the file.
  void enter(const std::filesystem::path& part) {
    path_ = part;
    strays_.enter(part);
  }

  /// For a node that the file declares, which may have no edge.
  void add_node(std::size_t place, const Name& id) {
    if (intake_.nodes.code(id) == no_node) strays_.check(place, id);
  }

  void add(std::size_t place, const Name& from, const Name& to, double weight) {
    const Nodes::Code source = intake_.nodes.code(from);
    const Nodes::Code destination = intake_.nodes.code(to);
    if (source == no_node || destination == no_node) {
      drop(place, source == no_node ? from : to);
    } else {
      add_codes(place, source, destination, weight);
    }
  }

  /// Edges in consecutive places. `weights` may be empty.
  void add(std::size_t first_place, std::span<const std::int64_t> ends,
           std::span<const double> weights) {
    const bool are_kept_as_listed = !weighted_ && !intake_.sources.drop_self_loops &&
                                    !intake_.sources.reverse && !intake_.graphs;
    for (std::size_t done = 0; done < ends.size();) {
      const auto ids = ends.subspan(done, std::min(ends.size() - done, ends_.size() - held_));
      const auto codes = std::span(ends_).subspan(held_, ids.size());
      if (intake_.nodes.code_all(ids, codes) && are_kept_as_listed) {
        counts_.listed += ids.size() / 2;
        held_ += ids.size();
        if (held_ == ends_.size()) flush();
      } else {
        sift(first_place + (done / 2), ids, codes,
             weights.empty() ? weights : weights.subspan(done / 2));
      }
      done += ids.size();
    }
  }

  void add_codes(std::size_t place, Nodes::Code from, Nodes::Code to, double weight) {
    if (intake_.graphs && !intake_.graphs->edge_offsets.empty()) {
      from = code_in_graph(*intake_.graphs, place, from);
      to = code_in_graph(*intake_.graphs, place, to);
    }
    if (intake_.graphs) check_one_graph(*intake_.graphs, place, from, to);
    const std::size_t listed = counts_.listed++;
    if (from == to && intake_.sources.drop_self_loops) {
      ++counts_.dropped_loops;
      mark_dropped(listed);
      return;
    }
    const std::size_t turn = intake_.sources.reverse ? 1 : 0;
    ends_[held_ + turn] = from;
    ends_[held_ + 1 - turn] = to;
    if (weighted_) add_weight(place, given_weights_ ? given_weight(listed) : weight);
    held_ += 2;
    if (held_ == ends_.size()) flush();
  }

  void drop(std::size_t place, const Name& unknown) {
    mark_dropped(counts_.listed++);
    strays_.add(place, unknown);
  }

  void finish() {
    flush();
    if (given_weights_ && given_weights_->size() != counts_.listed) refuse_weight_count();
    if (const auto& graphs = intake_.graphs;
        graphs && !graphs->edge_offsets.empty() && graphs->edge_offsets.back() != counts_.listed)
      refuse_edge_counts();
    strays_.report(intake_.job, counts_.listed, "edges", intake_.id_advice);
    counts_.unknown = strays_.count();
    intake_.job.summary.edge_counts = counts_;
  }

 private:
  Array open_weights(const SourceFile& file) const {
    if (is_array(file.path)) return intake_.arrays.open(file, "edge-weights");
    fail(file.path, ": --edge-weights takes an array; make the weights a column of the edge list, ",
         "or save them with numpy.save");
  }

  [[noreturn]] void refuse_edge_counts() const {
    fail(intake_.sources.graph_edges.path, ": its counts do not add up to the edges of ", path_,
         "; unpack the dataset again");
  }

  /// For an end of the next edge, which counts from its graph's first node.
  [[gnu::noinline]] Nodes::Code code_in_graph(const GraphSet& graphs, std::size_t place,
                                              Nodes::Code end) {
    while (graphs.edge_offsets[graph_ + 1] <= counts_.listed) {
      if (++graph_ == graphs.size()) refuse_edge_counts();
    }
    const std::size_t row = graphs.node_offsets[graph_] + intake_.nodes.node(end);
    if (row < graphs.node_offsets[graph_ + 1]) return intake_.nodes.code_of_row(row);
    fail(path_, ": ", unit_, " ", place, " names node ", intake_.nodes.node(end), " of the graph ",
         graph_, ", which has fewer; unpack the dataset again");
  }

  [[gnu::noinline]] void check_one_graph(const GraphSet& graphs, std::size_t place,
                                         Nodes::Code from, Nodes::Code to) const {
    const Nodes& nodes = intake_.nodes;
    const auto graph = [&](Nodes::Code end) { return graphs.graph_of[nodes.node(end)]; };
    if (graph(from) == graph(to)) return;
    const auto shown = [&](Nodes::Code end) {
      return text("node ", nodes.id_of_code(end).shown(), " of the graph ",
                  graphs.ids.id(graph(end)).shown());
    };
    fail(path_, ": ", unit_, " ", place, " joins ", shown(from), " to ", shown(to),
         "; remove the edge or check ", graphs.ids.origin(),
         ", or take all as one graph (--graphs none)");
  }

  [[gnu::noinline]] void mark_dropped(std::size_t edge) {
    if (!has_edge_rows(intake_.sources)) return;
    intake_.dropped_edges.resize(edge);
    intake_.dropped_edges.push_back(true);
  }

  /// Takes edges one by one. Their codes may lie just after the ends that are held.
  [[gnu::flatten]] void sift(std::size_t first_place, std::span<const std::int64_t> ids,
                             std::span<const Nodes::Code> codes, std::span<const double> weights) {
    for (std::size_t i = 0; i < ids.size(); i += 2) {
      const std::size_t place = first_place + (i / 2);
      if (codes[i] == no_node || codes[i + 1] == no_node) {
        drop(place, {ids[codes[i] == no_node ? i : i + 1]});
      } else {
        add_codes(place, codes[i], codes[i + 1], weights.empty() ? 1 : weights[i / 2]);
      }
    }
  }

  [[gnu::noinline]] void add_weight(std::size_t place, double weight) {
    weights_.push_back(static_cast<float>(weight));
    if (std::isfinite(weights_.back())) return;
    fail(path_, ": ", unit_, " ", place, " has the weight ", weight,
         "; give finite weights, or leave them all out (--drop-weights)");
  }

  [[gnu::noinline]] double given_weight(std::size_t edge) {
    if (!given_weights_ || edge >= given_weights_->size()) refuse_weight_count();
    if (edge >= window_start_ + window_.size()) {
      window_start_ = edge;
      window_.resize(std::min(batch, given_weights_->size() - edge));
      given_weights_->read(edge, std::span(window_));
    }
    return window_[edge - window_start_];
  }

  [[noreturn]] void refuse_weight_count() const {
    fail(intake_.sources.edge_weights.path, ": it does not have one weight for each edge of ",
         path_, "; check that this is the right file");
  }

  [[gnu::noinline]] void flush() {
    visit_(std::span(ends_).first(std::exchange(held_, 0)), weights_);
    weights_.clear();
  }

  Intake& intake_;
  std::filesystem::path path_;
  const char* unit_;
  Strays strays_;
  EdgeVisitor visit_;
  bool weighted_ = false;
  EdgeCounts counts_;
  std::vector<NodeId> ends_ = std::vector<NodeId>(2 * batch);
  std::size_t held_ = 0;
  std::vector<float> weights_;
  std::optional<Array> given_weights_;
  std::vector<float> window_;
  std::size_t window_start_ = 0;
  std::size_t graph_ = 0;  ///< Of the next edge, where edges count within their graphs.
};

}  // namespace sagebrush::detail
