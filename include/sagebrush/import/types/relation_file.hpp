#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/graph_types.hpp"
#include "sagebrush/core/random.hpp"
#include "sagebrush/import/edges/edge_columns.hpp"
#include "sagebrush/import/text/matrix_market.hpp"
#include "sagebrush/import/types/relation_spool.hpp"
#include "sagebrush/import/types/type_nodes.hpp"

namespace sagebrush::detail {

/// A file of edges from one type of node to another: a table, arrays of pairs or a sparse matrix.
/// They are of one relation, unless a column names each edge's.
class RelationFile {
 public:
  /// `shared` are the values that were named for all relations. `text` is the table, if it has been
  /// opened already.
  RelationFile(ImportJob& job, std::string name, ImportSources sources, const EdgeValues& shared,
               std::array<TypeNodes*, 2> ends, std::optional<TableText> text)
      : sources_(with_values(job, std::move(sources), shared)),
        intake_(job, sources_),
        path_(sources_.edges.path),
        name_(std::move(name)),
        ends_(ends) {
    intake_.has_types = true;
    const std::filesystem::path first = parts_of(sources_.edges)[0];
    if (is_array(first)) {
      open_matrix({first, sources_.edges.array});
      return;
    }
    intake_.edge_text = text ? std::move(*text) : intake_.tables().open(sources_.edges, "--edges");
    const TableText& table = *intake_.edge_text;
    if (table.conversion ? table.conversion->is_graph : is_whole_graph(table.parts[0])) {
      fail(path_, ": this is a whole graph, with one type of node; give a relation a table, an ",
           "array of pairs, or a matrix from scipy.sparse.save_npz");
    }
  }

  Intake& intake() { return intake_; }
  TypeNodes& end(std::size_t which) const { return *ends_.at(which); }
  bool is_table() const { return intake_.edge_text.has_value(); }

  /// Forgets a column that was named for all relations, if this file lacks it.
  bool drop_if_lacking(SourceFile EdgeValues::* member) {
    SourceFile& value = sources_.edge_values.*member;
    if (has_column(value.columns[0])) return false;
    value = {};
    return true;
  }

  /// The same for the column of relations.
  bool drop_relations_if_lacking() {
    if (has_column(sources_.relation_column)) return false;
    sources_.relation_column = "none";
    return true;
  }

  /// Calls `check_room` now and then, as the ids grow.
  void read(RelationSpool& spool, FunctionRef<void()> check_room) {
    check_edge_columns(intake_);
    first_ = spool.size();
    Reading reading{spool, check_room, strays_of(0), strays_of(1)};
    if (matrix_) {
      read_matrix(*matrix_, reading);
    } else if (intake_.edge_text) {
      read_table(*intake_.edge_text, reading);
    } else {
      for (const std::filesystem::path& part : parts_of(sources_.edges)) read_pairs(part, reading);
    }
    for (std::size_t which = 0; which < 2; ++which) {
      const Strays& strays = which == 0 ? reading.sources : reading.targets;
      FeatureTable* const features = end(which).table();
      strays.report(intake_.job, counts_.listed, "edges", [features](const auto& ids) {
        return features != nullptr ? features->column_with(ids) : std::string();
      });
    }
    if (counts_.dropped_loops != 0)
      intake_.job.note(path_, ": self-loops that were dropped: ", counts_.dropped_loops);
    if (names_.empty()) names_[name_] = 0;
  }

  /// After read(): each relation's name, with its number in the spool.
  const std::map<std::string, std::uint32_t, std::less<>>& names() const { return names_; }
  const EdgeCounts& counts() const { return counts_; }
  bool is_weighted() const { return is_weighted_; }

  /// Its edges in the spool.
  std::size_t first() const { return first_; }
  std::size_t size() const { return counts_.listed - counts_.unknown - counts_.dropped_loops; }

  /// Whether these are the edges of `other` turned round, and have nothing that those lack.
  bool is_reverse_of(const RelationFile& other) const {
    const auto adds = [&](const EdgeValuePart& part) {
      return is_given(sources_.edge_values.*part.member) &&
             !is_given(other.sources_.edge_values.*part.member);
    };
    return ends_[0] == other.ends_[1] && ends_[1] == other.ends_[0] && size() != 0 &&
           names_.size() == 1 && other.names_.size() == 1 && sums_[0] == other.sums_[1] &&
           (!is_weighted_ || other.is_weighted_) && std::ranges::none_of(edge_value_parts, adds);
  }

 private:
  struct Reading {  // NOLINT(*-member-init): an aggregate, always given every member
    RelationSpool& spool;
    FunctionRef<void()> check_room;
    Strays sources;
    Strays targets;
  };

  static ImportSources with_values(ImportJob& job, ImportSources sources,
                                   const EdgeValues& shared) {
    for (const EdgeValuePart& part : edge_value_parts) {
      SourceFile& own = sources.edge_values.*part.member;
      if (!is_given(own)) own = shared.*part.member;
    }
    return TypeNodes::checked(job, std::move(sources));
  }

  bool has_column(const std::string& column) const {
    if (!is_table()) return false;
    const Table table = intake_.edge_table_again();
    const auto is_it = [&](const std::string& name) { return folded(name) == folded(column); };
    return std::ranges::any_of(table.layout().names, is_it) ||
           parse_digits<std::size_t>(column).value_or(too_large) <= table.width();
  }

  bool is_whole_graph(const TextFile& file) const {
    return MatrixMarket::recognises(file) || sources_.edge_format == EdgeFormat::metis ||
           is_among(kind_of_file(file.blob.path()), {".graph", ".metis", ".mgraph"});
  }

  Strays strays_of(std::size_t which) const {
    const bool is_text = intake_.edge_text && !intake_.edge_text->conversion;
    return {path_, is_text ? "line" : "row", end(which).nodes(), sources_.drop_unknown};
  }

  /// A matrix says how many nodes each end has.
  void open_matrix(const SourceFile& first) {
    const ArrayFile& file = intake_.arrays.file(first);
    const std::string name = intake_.arrays.choose(first, "edges");
    if (file.has(name) || !SparseMatrix::is_in(file, name)) return;
    if (parts_of(sources_.edges).size() > 1)
      fail(path_,
           ": this is a whole matrix, so it can have no further parts; give the relation one");
    const SparseMatrix& matrix = matrix_.emplace(file, name);
    end(0).intake().count_nodes(path_, matrix.rows());
    end(1).intake().count_nodes(path_, matrix.columns());
  }

  void add(Reading& reading, std::size_t place, const std::array<Name, 2>& ids,
           RelationSpool::Edge edge) {
    if (++counts_.listed % 1024 == 0) reading.check_room();
    const bool is_unknown = edge.from == no_node || edge.to == no_node;
    if (is_unknown || (sources_.drop_self_loops && ends_[0] == ends_[1] && edge.from == edge.to)) {
      if (edge.from == no_node) reading.sources.add(place, ids[0]);
      if (edge.to == no_node) reading.targets.add(place, ids[1]);
      ++(is_unknown ? counts_.unknown : counts_.dropped_loops);
      intake_.dropped_edges.resize(counts_.listed - 1);
      intake_.dropped_edges.push_back(true);
      return;
    }
    if (!std::isfinite(edge.weight))
      fail(path_, ": edge ", counts_.listed - 1, " has the weight ", edge.weight,
           "; give finite weights, or leave them all out (--drop-weights)");
    is_weighted_ = is_weighted_ || edge.weight != 1;
    end(0).note_end(edge.from);
    end(1).note_end(edge.to);
    sums_[0] += RandomKey().bits((std::uint64_t{edge.from} << 32U) | edge.to);
    sums_[1] += RandomKey().bits((std::uint64_t{edge.to} << 32U) | edge.from);
    reading.spool.add(edge);
  }

  /// A matrix of ratings would scale the messages by the very targets, so its values are left out.
  void read_matrix(const SparseMatrix& matrix, Reading& reading) {
    const std::array has_ids = {end(0).nodes().is_range_from(0), end(1).nodes().is_range_from(0)};
    const auto code = [&](std::size_t which, std::size_t row) {
      Nodes& nodes = end(which).nodes();
      return has_ids.at(which) ? nodes.code({static_cast<std::int64_t>(row)})
                               : nodes.code_of_row(row);
    };
    bool has_values = false;
    matrix.scan([&](auto rows, auto columns, auto values) {
      for (std::size_t i = 0; i < rows.size(); ++i) {
        has_values = has_values || values[i] != 1;
        add(reading, rows[i], {}, {code(0, rows[i]), code(1, columns[i])});
      }
    });
    if (has_values)
      intake_.job.note(path_, ": its values were left out; for weights or labels, give a table");
  }

  void read_pairs(const std::filesystem::path& part, Reading& reading) {
    if (!is_array(part))
      fail(part, ": its format is not that of ", path_, "; give --edges parts of one format");
    const Array array = intake_.arrays.open({part, sources_.edges.array}, "edges");
    const Extents& shape = array.shape();
    if (shape.size() != 2 || (shape[0] != 2 && shape[1] != 2))
      fail(array.path(), ": the shape is ", shape_text(shape),
           "; a relation's edges are [2, edges] or [edges, 2]");
    if (array.size() == 4)
      intake_.job.note(array.path(), ": its two rows were taken as sources and destinations");
    reading.sources.enter(part);
    reading.targets.enter(part);
    const auto progress = intake_.job.stage("edges");
    const bool by_rows = shape[0] != 2;
    const std::size_t edges = array.size() / 2;
    const std::size_t step = by_rows ? 2 : 1;
    std::vector<std::int64_t> ids;
    for (std::size_t first = 0, count = 0; first < edges; first += count) {
      count = std::min<std::size_t>(1U << 14U, edges - first);
      ids.resize(2 * count);
      array.read(step * first, std::span(ids).first(count));
      array.read(by_rows ? (2 * first) + count : edges + first, std::span(ids).last(count));
      const std::size_t apart = by_rows ? 1 : count;
      for (std::size_t i = 0; i < count; ++i) {
        const std::int64_t from = ids[step * i];
        const std::int64_t to = ids[(step * i) + apart];
        add(reading, first + i, {Name{from}, Name{to}},
            {end(0).intake().code_in_array(from), end(1).intake().code_in_array(to)});
      }
      progress(first + count, edges);
    }
  }

  /// What one column of ids shows, by which a header or a footer may have been taken for an edge.
  struct EndColumn {
    std::size_t index = 0;
    bool starts_with_words = false;
    Nodes::Code first = no_node;
    bool first_recurs = false;
    std::size_t words = 0;
    std::string first_word{};
  };

  Nodes::Code code_in(Table& table, EndColumn& column, Nodes& nodes, Name& id) const {
    const std::string_view field = table[column.index];
    id = table.name(field, "id");
    if (!id.is_number() && nodes.is_open()) {
      if (is_missing(field) && !column.starts_with_words)
        table.refuse("has ", in_quotes(field), " for an id; remove the line, or fill it in");
      if (column.words++ == 0) column.first_word = text(id.shown(), " in ", table.place());
    }
    const Nodes::Code code = nodes.code(id);
    if (counts_.listed == 0) column.first = code;
    column.first_recurs = column.first_recurs || (counts_.listed != 0 && code == column.first);
    return code;
  }

  void read_table(const TableText& source, Reading& reading) {
    Table table = intake_.table(source, sources_.edges, {"--edges", 2});
    const EdgeColumns columns(intake_, table);
    if (table.layout().rows.empty()) return;
    EndColumn from{columns.source, table.profile(columns.source).words != 0};
    EndColumn to{columns.target, table.profile(columns.target).words != 0};
    const auto progress = intake_.job.stage("edges");
    for (std::array<Name, 2> ids; table.next();) {
      RelationSpool::Edge edge{code_in(table, from, end(0).nodes(), ids[0]),
                               code_in(table, to, end(1).nodes(), ids[1])};
      if (columns.weight && !sources_.drop_weights) edge.weight = weight_in(table, *columns.weight);
      if (columns.relation) edge.name = name_in(table, *columns.relation);
      if (edge.from == no_node) reading.sources.enter(table.part_path());
      if (edge.to == no_node) reading.targets.enter(table.part_path());
      add(reading, table.line(), ids, edge);
      if (counts_.listed % edges_per_report == 0) report_share(progress, table.progress());
    }
    check_first_row(table, from, to);
    check_words(table, from);
    check_words(table, to);
  }

  static float weight_in(Table& table, std::size_t column) {
    if (const std::optional<double> weight = table.number(table[column]))
      return static_cast<float>(*weight);
    table.refuse("has ", in_quotes(table[column]),
                 " for a weight; give a number, or leave them all out (--drop-weights)");
  }

  std::uint32_t name_in(Table& table, std::size_t column) {
    const std::string name = table.name(table[column], "relation").spelling();
    const auto place = names_.try_emplace(name, static_cast<std::uint32_t>(names_.size())).first;
    if (names_.size() > GraphTypes::most_relations)
      table.refuse("has more than the ", GraphTypes::most_relations, " relations that a graph may ",
                   "have; check the column, or take all as one (--edges-relation none)");
    return place->second;
  }

  void check_first_row(const Table& table, const EndColumn& from, const EndColumn& to) const {
    const bool invents_source = end(0).nodes().is_open() && !from.first_recurs;
    const bool invents_target = end(1).nodes().is_open() && !to.first_recurs;
    if (table.is_converted()) return;
    if (table.layout().first_row_is_doubtful && invents_source && invents_target)
      table.refuse_doubtful_first_row();
    if (!table.may_have_numbered_header()) return;
    const std::vector<SampledRecord>& rows = table.layout().rows;
    if (rows.size() > 3 && (invents_source || rows[1].text == rows[0].text))
      table.refuse_doubtful_first_row();
    intake_.note_numbered_row(table);
  }

  void check_words(const Table& table, const EndColumn& column) const {
    if (column.words == 0 || sources_.mixed_ids || counts_.listed < 4 ||
        column.words > std::max<std::size_t>(counts_.listed / 1000, 1))
      return;
    fail(path_, ": the ids in ", table.describe(column.index), " are whole numbers but for ",
         column.first_word, "; mend it, or say that it is meant (--mixed-ids)");
  }

  ImportSources sources_;
  Intake intake_;
  std::filesystem::path path_;
  std::string name_;
  std::array<TypeNodes*, 2> ends_;
  std::optional<SparseMatrix> matrix_;
  std::map<std::string, std::uint32_t, std::less<>> names_;
  EdgeCounts counts_;
  std::size_t first_ = 0;
  bool is_weighted_ = false;
  std::array<std::uint64_t, 2> sums_{};  ///< Of hashes of the edges, and of their reverses.
};

}  // namespace sagebrush::detail
