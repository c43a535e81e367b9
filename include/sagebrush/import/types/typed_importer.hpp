#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <deque>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/import/detail/checksums.hpp"
#include "sagebrush/import/types/typed_edges.hpp"
#include "sagebrush/import/types/typed_sources.hpp"

namespace sagebrush::detail {

/// Fills the draft of a graph with types. As in a plain import, the nodes' files come first,
/// because they say who the nodes are.
class TypedImporter {
 public:
  TypedImporter(ImportJob& job, ImportSources sources)
      : job_(job), request_(job, std::move(sources)), spool_(job.scratch) {}

  /// `text` is the table of the only relation, if it has been opened already.
  void write(const std::filesystem::path& draft, std::optional<TableText> text = {}) {
    for (std::size_t i = 0; i < request_.types().size(); ++i) {
      charge_ids();
      types_.emplace_back(job_, request_.types()[i].name, request_.sources_of_type(i),
                          i == request_.labelled());
    }
    open_relations(std::move(text));
    read_relations();
    TypedEdges edges(job_, request_.all(), types_, files_, spool_);
    write_nodes(draft, edges.types());
    write_types(draft, edges.types());
    charge_ids();
    edges.write(draft, [&] {
      for (TypeNodes& type : types_) type.nodes() = Nodes("", 0);
      charge_ids();
      return_freed_memory();
    });
    warn_of_unreached(edges.types());
    finish(draft, edges.types());
  }

 private:
  /// Takes the ids of all types out of the budget, but for `own`, which counts them itself.
  void charge_ids(const TypeNodes* own = nullptr) {
    job_.reserve -= std::exchange(id_bytes_, 0);
    for (TypeNodes& type : types_) id_bytes_ += &type == own ? 0 : type.nodes().bytes();
    job_.reserve += id_bytes_;
  }

  void open_relations(std::optional<TableText> text) {
    const ImportSources& all = request_.all();
    charge_ids();
    for (const RelationSources& relation : all.relations) {
      files_.emplace_back(job_, relation.name, request_.sources_of_relation(relation),
                          all.edge_values,
                          std::array{&types_[request_.type_named(relation.from)],
                                     &types_[request_.type_named(relation.to)]},
                          std::exchange(text, std::nullopt));
    }
    for (const EdgeValuePart& part : edge_value_parts) {
      if (files_.size() > 1 && is_given(all.edge_values.*part.member)) share_column(part);
    }
    if (files_.size() == 1 || is_among(all.relation_column, {"", "none"})) return;
    std::size_t lacking = 0;
    for (RelationFile& file : files_) lacking += file.drop_relations_if_lacking() ? 1U : 0U;
    if (lacking == files_.size())
      fail(job_.out, ": no relation's table has the column ", in_quotes(all.relation_column),
           "; check --edges-relation");
  }

  /// A column that was named for all relations need only be in some of their tables.
  void share_column(const EdgeValuePart& part) {
    const ImportSources& all = request_.all();
    const std::string column = in_quotes((all.edge_values.*part.member).columns[0]);
    std::size_t lacking = 0;
    for (std::size_t i = 0; i < files_.size(); ++i) {
      if (is_given(all.relations[i].values.*part.member) || !files_[i].drop_if_lacking(part.member))
        continue;
      ++lacking;
      const std::string facts = text(all.relations[i].edges.path, ": it has no column ", column);
      part.member == &EdgeValues::times
          ? job_.warn(facts, ", so its edges count as always there (see ", part.flag,
                      " RELATION=COLUMN)")
          : job_.note(facts, " for ", part.flag);
    }
    if (lacking == files_.size())
      fail(job_.out, ": no relation's table has the column ", column, "; check ", part.flag);
  }

  void read_relations() {
    for (TypeNodes& type : types_) {
      type.start_edges(std::ranges::any_of(files_, [&](const RelationFile& file) {
        return file.is_table() && (&file.end(0) == &type || &file.end(1) == &type);
      }));
    }
    for (RelationFile& file : files_) {
      file.read(spool_, [&] {
        charge_ids();
        // A table of ids that grows holds its old slots too, for a moment.
        file.intake().need(id_bytes_ / 2, file.intake().sources.edges.path, "the nodes' ids");
      });
    }
    for (TypeNodes& type : types_) {
      charge_ids(&type);
      type.close();
    }
  }

  void write_nodes(const std::filesystem::path& draft, const GraphTypes& types) {
    const std::size_t nodes = types.num_nodes();
    const auto has_times = [](const NodeTypeSources& type) { return is_given(type.times); };
    std::optional<ListWriter<double>> times;
    if (std::ranges::any_of(request_.types(), has_times))
      times.emplace(draft / node_times_name, nodes);
    for (std::size_t i = 0; i < types_.size(); ++i) {
      charge_ids(&types_[i]);
      const std::vector<double> own = types_[i].write_labels(draft, {types.first(i), nodes});
      for (std::size_t node = 0; times && node < types_[i].nodes().size(); ++node)
        times->push(own.empty() ? always_there : own[node]);
      job_.summary.node_types.push_back(types_[i].write_features(draft, i));
    }
    if (times) times->finish();
    if (!request_.labelled()) {
      ListWriter<Label> labels(draft / "labels.npy", nodes);
      for (std::size_t node = 0; node < nodes; ++node) labels.push(-1);
      labels.finish();
      save_splits({}, draft);
    }
    write_names(draft / node_ids_name, nodes, [&](NodeId node) {
      const TypeId type = types.type_of(node);
      return types_[type].nodes().id(node - types.first(type));
    });
  }

  static void write_types(const std::filesystem::path& draft, const GraphTypes& types) {
    std::vector<std::string> lines{"sagebrush-types\t1"};
    for (const NodeType& type : types.node_types())
      lines.push_back(text("node\t") + type.name + text("\t", type.count));
    for (const Relation& relation : types.relations()) {
      std::string name = types.name_of(relation);
      std::ranges::replace(name, ':', '\t');
      lines.push_back("relation\t" + name + (relation.is_reverse ? "\treverse" : "\tforward"));
    }
    write_names(draft / types_name, lines);
  }

  void warn_of_unreached(const GraphTypes& types) {
    std::vector<std::string> unreached;
    for (TypeId type = 0; type < types.node_types().size(); ++type) {
      if (std::ranges::count(types.relations(), type, &Relation::to) == 0)
        unreached.push_back(types.node_types()[type].name);
    }
    if (unreached.empty() || request_.all().directed || request_.all().undirected) return;
    job_.warn("no edge leads to the nodes of ", some_in_quotes(unreached),
              ", so they get no messages; --undirected adds each relation's reverse");
  }

  void finish(const std::filesystem::path& draft, const GraphTypes& types) {
    ImportSummary& summary = job_.summary;
    std::set<std::string> seen;  // One file may serve several types or relations.
    std::erase_if(summary.notes,
                  [&](const std::string& note) { return !seen.insert(note).second; });
    const File graph(draft / graph_name);
    summary.nodes = types.num_nodes();
    summary.edges = read_graph_header(graph).edges;
    summary.graph_bytes = graph.size();
    for (const ImportedType& type : summary.node_types) summary.feature_bytes += type.feature_bytes;
    const bool is_scaled = std::ranges::any_of(summary.node_types, [&](const ImportedType& type) {
      const auto index = static_cast<std::size_t>(&type - summary.node_types.data());
      return is_present(draft / file_of_type(index, scales_name));
    });
    seal_dataset(draft,
                 {summary.nodes, summary.edges, NodeOrder::original, is_scaled, summary.task},
                 job_.stage("checksums"));
  }

  ImportJob& job_;
  TypedSources request_;
  RelationSpool spool_;
  std::deque<TypeNodes> types_;
  std::deque<RelationFile> files_;
  std::size_t id_bytes_ = 0;  ///< That charge_ids() has added to the job's reserve.
};

}  // namespace sagebrush::detail
