#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/graph_types.hpp"
#include "sagebrush/import/detail/graph_stage.hpp"
#include "sagebrush/import/edges/edge_features.hpp"
#include "sagebrush/import/edges/edge_values.hpp"
#include "sagebrush/import/types/mirrored_values.hpp"
#include "sagebrush/import/types/relation_file.hpp"

namespace sagebrush::detail {

/// Makes one graph of the relations' files. Its edge list has each file's edges, and then their
/// reverses, file by file.
class TypedEdges {
 public:
  /// The files have been read, and `types` have their final nodes.
  TypedEdges(ImportJob& job, const ImportSources& all, std::deque<TypeNodes>& types,
             std::deque<RelationFile>& files, RelationSpool& spool)
      : job_(job), all_(all), spool_(spool), types_(list_types(types, files)) {}

  const GraphTypes& types() const { return types_; }

  /// Calls `drop_ids` as soon as the nodes' ids are no longer needed.
  void write(const std::filesystem::path& draft, FunctionRef<void()> drop_ids) {
    if (all_.merge_duplicates && types_.has_parallel_relations())
      fail(job_.out, ": --merge-duplicates would merge the edges of different relations; remove ",
           "the duplicates from the files");
    const bool has_rows = all_.merge_duplicates || types_.has_parallel_relations() ||
                          std::ranges::any_of(parts_, [](const Part& part) {
                            return has_edge_rows(part.file->intake().sources);
                          });
    const std::vector<bool> kept = write_graph(draft, has_rows, drop_ids);
    count_edges(draft, kept);
    if (!has_rows) return;
    const std::vector<EdgesOfFile> listed = as_listed(kept);
    Intake& first = *listed[0].intake;
    if (is_given(all_.edge_features))
      write_edge_features(first, open_edge_rows(first), listed[0].kept, draft);
    write_edge_values(listed, all_.edge_task ? all_.edge_task : edge_task_of(first), draft);
  }

 private:
  struct Part {
    RelationFile* file = nullptr;
    std::array<TypeId, 2> ends{};
    bool is_mirrored = false;
    std::string reverse_name{};       ///< If another file listed the reverses.
    std::vector<TypeId> relations{};  ///< By the file's numbers. A reverse is the next one.

    std::size_t rounds() const { return is_mirrored ? 2 : 1; }
  };

  GraphTypes list_types(std::deque<TypeNodes>& types, std::deque<RelationFile>& files) {
    std::vector<NodeType> node_types;
    std::size_t nodes = 0;
    for (TypeNodes& type : types) {
      node_types.push_back({type.name(), type.nodes().size()});
      nodes += type.nodes().size();
    }
    check_node_count(job_.out.native(), nodes);
    const auto place = [&](const TypeNodes& type) {
      return static_cast<TypeId>(std::ranges::find(node_types, type.name(), &NodeType::name) -
                                 node_types.begin());
    };
    for (RelationFile& file : files) {
      if (!take_as_reverse(file))
        parts_.push_back({&file, {place(file.end(0)), place(file.end(1))}, all_.undirected});
    }
    std::vector<Relation> relations;
    for (Part& part : parts_) list_relations(part, relations);
    return {std::move(node_types), std::move(relations)};
  }

  /// Left as a relation of its own, a reverse would show a model the links that are held out.
  bool take_as_reverse(RelationFile& file) {
    for (Part& part : parts_) {
      if (!part.reverse_name.empty()) continue;
      const bool is_reverse = file.is_reverse_of(*part.file);
      if (!is_reverse && !part.file->is_reverse_of(file)) continue;
      if (!has_same_values(is_reverse ? file : *part.file, is_reverse ? *part.file : file,
                           spool_)) {
        job_.warn("the relation ", in_quotes(file.names().begin()->first), " has the edges of ",
                  in_quotes(part.file->names().begin()->first),
                  " turned round, but other weights, ",
                  "times, labels or splits, so it stays a relation of its own");
        continue;
      }
      const RelationFile* reverse = &file;
      if (!is_reverse) {
        reverse = std::exchange(part.file, &file);
        std::swap(part.ends[0], part.ends[1]);
      }
      part.is_mirrored = true;
      part.reverse_name = reverse->names().begin()->first;
      job_.note("the relation ", in_quotes(part.reverse_name), " has the edges of ",
                in_quotes(part.file->names().begin()->first),
                " turned round, so it was taken as its reverse");
      return true;
    }
    return false;
  }

  static void list_relations(Part& part, std::vector<Relation>& relations) {
    const std::filesystem::path& path = part.file->intake().sources.edges.path;
    const auto add = [&](Relation relation) {
      const auto is_same = [&](const Relation& other) {
        return other.from == relation.from && other.to == relation.to &&
               other.name == relation.name;
      };
      if (std::ranges::any_of(relations, is_same))
        fail(path, ": two relations between its types would be called ", in_quotes(relation.name),
             "; rename one, or give the files as parts of one table");
      if (relations.size() == GraphTypes::most_relations)
        fail(path, ": with the reverses, there are more than ", GraphTypes::most_relations,
             " relations; merge the rare ones");
      relations.push_back(std::move(relation));
    };
    part.relations.resize(part.file->names().size());
    for (const auto& entry : part.file->names()) {
      std::string name = entry.first;
      std::ranges::replace_if(name, [](char c) { return c == ':' || c == '\t'; }, '_');
      part.relations[entry.second] = static_cast<TypeId>(relations.size());
      add({part.ends[0], name, part.ends[1]});
      if (part.is_mirrored)
        add({part.ends[1], part.reverse_name.empty() ? "rev_" + name : part.reverse_name,
             part.ends[0], true});
    }
  }

  using Batch = std::span<const RelationSpool::Edge>;

  /// Visits the edge list. `turn` is 1 among the reverses.
  void replay(FunctionRef<void(const Part&, std::size_t turn, Batch)> visit) {
    for (const Part& part : parts_) {
      for (std::size_t turn = 0; turn < part.rounds(); ++turn) {
        spool_.replay(part.file->first(), part.file->size(),
                      [&](Batch edges) { visit(part, turn, edges); });
      }
    }
  }

  /// With `has_rows`, returns which rows of the edge list stay.
  std::vector<bool> write_graph(const std::filesystem::path& draft, bool has_rows,
                                FunctionRef<void()> drop_ids) {
    const ImportSources sources{
        .edges = {parts_.size() == 1 ? parts_[0].file->intake().sources.edges.path : job_.out},
        .merge_duplicates = all_.merge_duplicates};
    Intake whole(job_, sources);
    whole.nodes.count("", types_.num_nodes(), 0);
    whole.has_types = true;
    GraphStage graph(whole);
    const bool is_weighted =
        std::ranges::any_of(parts_, [](const Part& part) { return part.file->is_weighted(); });
    EdgeCounts& counts = job_.summary.edge_counts = {};
    std::vector<NodeId> ends;
    std::vector<float> weights;
    replay([&](const Part& part, std::size_t turn, Batch edges) {
      ends.resize(2 * edges.size());
      weights.resize(is_weighted ? edges.size() : 0);
      const Nodes& from = part.file->end(0).nodes();
      const Nodes& to = part.file->end(1).nodes();
      for (std::size_t i = 0; i < edges.size(); ++i) {
        ends[(2 * i) + turn] = types_.first(part.ends[0]) + from.node(edges[i].from);
        ends[(2 * i) + 1 - turn] = types_.first(part.ends[1]) + to.node(edges[i].to);
        if (is_weighted) weights[i] = edges[i].weight;
      }
      graph.add(ends, weights);
      counts.listed += edges.size();
    });
    drop_ids();
    graph.write(draft, has_rows);
    std::vector<bool> kept = has_rows ? graph.kept_rows() : std::vector<bool>();
    counts = {.merged = counts.merged};
    for (const Part& part : parts_) {
      counts.listed += part.file->counts().listed;
      counts.unknown += part.file->counts().unknown;
      counts.dropped_loops += part.file->counts().dropped_loops;
      counts.mirrored += part.is_mirrored ? part.file->size() : 0;
    }
    return kept;
  }

  /// Also writes each edge's relation, where its ends do not show that.
  void count_edges(const std::filesystem::path& draft, const std::vector<bool>& kept) {
    std::vector<ImportedRelation>& relations = job_.summary.relations;
    for (const Relation& relation : types_.relations())
      relations.push_back({types_.name_of(relation)});
    std::optional<ListWriter<TypeId>> out;
    if (types_.has_parallel_relations()) out.emplace(draft / edge_relations_name, kept.size());
    std::size_t row = 0;
    replay([&](const Part& part, std::size_t turn, Batch edges) {
      for (const RelationSpool::Edge& edge : edges) {
        const auto relation = static_cast<TypeId>(part.relations[edge.name] + turn);
        if (kept.empty() || kept[row++]) ++relations[relation].edges;
        if (out) out->push(relation);
      }
    });
    if (out) out->finish();
  }

  std::vector<EdgesOfFile> as_listed(const std::vector<bool>& kept) const {
    std::vector<EdgesOfFile> listed;
    std::size_t row = 0;
    for (const Part& part : parts_) {
      const std::size_t count = part.file->counts().listed;
      const std::vector<bool>& dropped = part.file->intake().dropped_edges;
      std::vector<bool> stay(part.rounds() * count);
      for (std::size_t i = 0; i < stay.size(); ++i) {
        if (i % count >= dropped.size() || !dropped[i % count]) stay[i] = kept[row++];
      }
      listed.push_back({&part.file->intake(), count, std::move(stay)});
    }
    return listed;
  }

  ImportJob& job_;
  const ImportSources& all_;
  RelationSpool& spool_;
  std::vector<Part> parts_;
  GraphTypes types_;
};

}  // namespace sagebrush::detail
