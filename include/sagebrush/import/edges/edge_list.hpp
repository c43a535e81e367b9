#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/thread_pool.hpp"
#include "sagebrush/import/detail/request.hpp"
#include "sagebrush/import/edges/edge_columns.hpp"
#include "sagebrush/import/edges/edge_sink.hpp"
#include "sagebrush/import/edges/end_overlap.hpp"
#include "sagebrush/import/edges/plain_run.hpp"

namespace sagebrush::detail {

/// Reads a table with a line for each edge.
class EdgeList {
 public:
  EdgeList(Intake& intake, TableText text)
      : intake_(intake),
        table_(intake.table(
            std::move(text), intake.sources.edges,
            {"--edges", 2, false,
             "if each line lists a node's neighbours, say --edges-format adjlist; otherwise "})),
        columns_(intake, table_) {
    if (table_.layout().rows.empty()) return;
    if (table_.graph_column == source_ || table_.graph_column == target_)
      table_.graph_column.reset();
    heed_direction();
    const ImportSources& sources = intake.sources;
    if (table_.conversion().has_node_data && !are_same_files(sources.features, sources.edges) &&
        !are_same_files(sources.labels, sources.edges))
      intake.job.note(table_.path(),
                      ": the nodes' attributes were left out; give it as --features too");
    if (sources.bipartite == true &&
        (table_.conversion().declares_nodes || table_.conversion().unnamed_nodes))
      fail(table_.path(),
           ": each of its nodes has an id of its own already; leave --bipartite out");
    has_words_ = table_.profile(source_).words + table_.profile(target_).words != 0;
  }

  /// Whether the file declares its nodes, or only names those that have an edge.
  bool is_graph() const { return table_.is_graph(); }

  /// Whether some of the first ids are not spelt as numbers are.
  bool starts_with_words() const {
    Splitter split;
    const TableLayout& layout = table_.layout();
    return std::any_of(layout.rows.begin(), layout.rows.end(), [&](const SampledRecord& row) {
      const Fields fields = split(row.text, layout.delimiter);
      return source_ < fields.size() && !parse_whole(fields[source_]);
    });
  }

  /// The types of the ends, if the table has types: two kinds of node, or a column of relations.
  /// `are_two` says that the ends are known to differ, and `may_guess` lets the header say so.
  std::optional<std::array<std::string, 2>> end_types(bool are_two, bool may_guess) const {
    if (table_.layout().rows.empty() || table_.is_graph()) return std::nullopt;
    std::array<std::string, 2> names = end_names();
    const bool are_named =
        !intake_.sources.node_types.empty() && name_two_kinds(names[0], names[1]);
    if (!are_two && (intake_.sources.bipartite == false ||
                     (!are_named && !(may_guess && name_known_kinds(names[0], names[1]))))) {
      if (!columns_.relation) return std::nullopt;
      return std::array<std::string, 2>{"node", "node"};
    }
    std::array kinds = {kind_of_end(names[0]), kind_of_end(names[1])};
    if (!kinds[0].empty() && !kinds[1].empty() && kinds[0] != kinds[1]) return kinds;
    for (std::string& name : names) std::ranges::replace(name, ':', '_');
    return names;
  }

  /// Whether a column says which graph each edge is in.
  bool names_graphs() const {
    return table_.graph_column && !table_.layout().rows.empty() && !table_.is_graph();
  }

  /// Visits both ends of every edge, with the id of its graph. Call it before read().
  void for_each_end(FunctionRef<void(const Name& graph, const Name& end)> visit) {
    if (!table_.graph_column) return;
    const std::size_t column = *table_.graph_column;
    for (table_.rewind(); table_.next();) {
      if (is_missing(table_[column])) table_.refuse("names no graph; give each edge one");
      for (const std::size_t side : {0U, 1U}) {
        const Name end = end_in(side);
        visit(table_.name(table_[column], "id"), end);
      }
    }
    table_.rewind();
  }

  void read(EdgeVisitor visit, Progress progress) {
    check_graph_column();
    std::optional<EndOverlap> overlap;
    if (const auto names = end_names();
        !intake_.sources.bipartite && name_two_kinds(names[0], names[1])) {
      overlap.emplace();
      intake_.types_advice =
          text("if ", table_.describe(source_), " and ", table_.describe(target_),
               " are two types of node, say --bipartite yes");
    }
    const auto checked = [&](std::span<const NodeId> ends, std::span<const float> weights) {
      if (const auto code = overlap ? overlap->add(ends) : std::nullopt) refuse_overlap(*code);
      visit(ends, weights);
    };
    EdgeSink sink(intake_, table_.path(), table_.unit(), weight_.has_value(), checked);
    if (!sink.is_weighted()) weight_.reset();
    const bool may_be_plain = source_ == 0 && target_ == 1 && table_.width() <= 3 &&
                              !table_.graph_column && !columns_.direction &&
                              weight_.value_or(2) == 2 && !is_digit(table_.layout().delimiter);
    PlainRun ready(table_.layout().delimiter, table_.width() == 3);
    PlainRun next = ready;
    for (std::size_t part = table_.part(); table_.next();) {
      if (std::exchange(part, table_.part()) != table_.part()) {
        sink.enter(table_.part_path());
        next_report_ = 0;
      }
      read_row(sink);
      if (may_be_plain && (table_.width() == 2 || table_.layout().decimal != ','))
        read_plain_lines(ready, next, sink, progress);
      report(progress);
    }
    sink.finish();
    check_first_row();
    check_words();
    check_declared();
  }

 private:
  void report(Progress progress) {
    if (table_.lines().number() < next_report_) return;
    report_share(progress, table_.progress());
    next_report_ = table_.lines().number() + edges_per_report;
  }

  void check_graph_column() const {
    if (table_.layout().rows.empty()) return;
    intake_.check_graphs_are_known(table_,
                                   "give the table of nodes such a column (--features, --graphs)");
    if (!intake_.local_id || table_.graph_column) return;
    fail(table_.path(), ": it does not say which graph an edge is in, and ", intake_.nodes.origin(),
         " has the id ", *intake_.local_id,
         " more than once; add a column graph_id, or give each node an id of its own");
  }

  /// Ends that count within their graph would pass for nodes of the first graphs.
  void check_graph(const Name& end) {
    if (!table_.graph_column || !intake_.graphs || intake_.local_id) return;
    GraphSet& graphs = *intake_.graphs;
    const NodeId node = intake_.nodes.node(intake_.nodes.code(end));
    const Name graph = table_.name(table_[*table_.graph_column], "id");
    if (node == no_node || graphs.graph_of[node] == graphs.ids.node(graphs.ids.code(graph))) return;
    table_.refuse("has an edge of the graph ", graph.shown(), ", but node ", end.shown(),
                  " is in the graph ", graphs.ids.id(graphs.graph_of[node]).shown(),
                  "; if each graph numbers its own nodes, give the table of nodes a column of "
                  "those numbers (--features-id)");
  }

  void heed_direction() {
    if (table_.conversion().is_undirected || columns_.are_undirected)
      intake_.heed_undirected(table_.path());
    if (intake_.sources.directed || intake_.sources.undirected) columns_.direction.reset();
  }

  void check_direction(std::size_t column) const {
    if ((folded(table_[column]) == "undirected") == columns_.are_undirected) return;
    table_.refuse("has ", in_quotes(table_[column]), " in ", table_.describe(column),
                  ", unlike the first edge; ",
                  "take every edge both ways (--undirected), or as it is listed (--directed)");
  }

  /// The two ends' names, or else their roles.
  std::array<std::string, 2> end_names() const {
    const std::vector<std::string>& names = table_.layout().names;
    if (names.empty() || names[source_] == names[target_] || !can_be_name(names[source_]) ||
        !can_be_name(names[target_]))
      return {"source", "target"};
    return {names[source_], names[target_]};
  }

  /// Under `user_id,item_id`, user 1 and item 1 would become one node.
  [[noreturn]] void refuse_overlap(NodeId code) const {
    fail(table_.path(), ": ", table_.describe(source_), " and ", table_.describe(target_),
         " may name two kinds of thing, and both have the id ",
         intake_.nodes.id_of_code(code).shown(),
         "; keep them apart as two types with --bipartite yes (and give the nodes' files as "
         "TYPE=FILE), or say that they are the same nodes with "
         "--bipartite no");
  }

  void read_row(EdgeSink& sink) {
    if (table_.is_graph() && table_[1].empty()) {
      ++declared_;
      sink.add_node(table_.line(), end_in(source_ == 0 ? 0 : 1));
      return;
    }
    const Name from = end_in(0);
    const Name to = end_in(1);
    check_graph(from);
    if (columns_.direction) check_direction(*columns_.direction);
    if (is_first_) {
      is_first_ = false;
      first_words_ = {std::string(from.words), std::string(to.words)};
    } else {
      largest_ = std::max({largest_, from.number, to.number});
      for (const std::string_view words : {from.words, to.words})
        first_recurs_ =
            first_recurs_ || words == first_words_.first || words == first_words_.second;
      for (const Name& end : {from, to}) {
        if (end.is_number()) look_for_first_ends(std::span(&end.number, 1));
      }
    }
    sink.add(table_.line(), from, to, weight_ ? weight_in(table_[*weight_]) : 1);
  }

  /// `end` is 0 for the source, and 1 for the destination.
  Name end_in(std::size_t end) {
    const std::size_t column = end == 0 ? source_ : target_;
    if (intake_.local_id) return node_id_in(intake_, table_, column, prefixed_.at(end));
    const std::string_view field = table_[column];
    const Name id = table_.name(field, "id");
    if (table_.conversion().unnamed_nodes) return intake_.nodes.id(static_cast<NodeId>(id.number));
    if (id.is_number() || !intake_.nodes.is_open()) return id;
    if (is_missing(field) && !has_words_)
      table_.refuse("has ", in_quotes(field), " for an id; remove the line, or fill it in");
    if (first_word_.empty()) first_word_ = text(id.shown(), " in ", table_.place());
    if (std::exchange(last_word_line_, table_.line()) != table_.line()) ++word_lines_;
    return id;
  }

  double weight_in(std::string_view field) {
    if (const std::size_t key = field.find("'weight':"); key != std::string_view::npos) {
      field.remove_prefix(key + 9);
      field = trimmed(field.substr(0, field.find_first_of(",})")));
      if (field.starts_with("np.")) field.remove_prefix(field.find('(') + 1);  // np.float64(2.5)
    } else if (field.starts_with('{') || (field.empty() && table_.is_graph())) {
      return 1;  // As NetworkX takes an edge without one.
    }
    const std::optional<double> weight = table_.number(field);
    if (weight) return *weight;
    table_.refuse("has ", in_quotes(field),
                  " for a weight; give a number, or leave them all out (--drop-weights)");
  }

  /// Where there are many, one thread parses a run while another looks up the ids of the last. Runs
  /// grow until their edges fill a huge page, whose fault then no longer keeps the parser waiting.
  void read_plain_lines(PlainRun& ready, PlainRun& next, EdgeSink& sink, Progress progress) {
    const auto deliver = [&] {
      for (const PlainPairs& batch : ready.batches()) {
        sink.add(batch.first_line(), batch.ids(), batch.values());
        largest_ = std::max(largest_, batch.largest());
        look_for_first_ends(batch.ids());
      }
    };
    const std::size_t longest = std::clamp<std::size_t>(intake_.room() / MiB(32), 1, 32);
    std::size_t length = 1;
    for (bool more = ready.take(table_.lines(), length); more; std::swap(ready, next)) {
      if (!pool_) pool_.emplace(std::min<std::size_t>(usable_cores(), 2));
      length = std::min(2 * length, longest);
      pool_->run_fallible(2, [&](std::size_t task, std::size_t) {
        task == 0 ? deliver() : void(more = next.take(table_.lines(), length));
      });
      report(progress);
    }
    deliver();
  }

  void look_for_first_ends(std::span<const std::int64_t> ids) {
    if (!is_numbered_ || zero_recurs_) return;
    zero_recurs_ = std::find(ids.begin(), ids.end(), 0) != ids.end();
    one_recurs_ = one_recurs_ || std::find(ids.begin(), ids.end(), 1) != ids.end();
  }

  /// `0,1` is both the commonest first edge and the header that pandas writes.
  void check_numbered_row() const {
    const std::vector<SampledRecord>& rows = table_.layout().rows;
    const bool invents_node =
        intake_.nodes.is_open() && !zero_recurs_ && (!one_recurs_ || table_.layout().has_more_rows);
    const bool has_odd_weight = weight_ && table_.profile(*weight_).wholes.size() == 1;
    if (rows.size() > 3 && (invents_node || has_odd_weight || rows[1].text == rows[0].text))
      table_.refuse_doubtful_first_row();
    intake_.note_numbered_row(table_);
  }

  /// Some lists start with their numbers of nodes and edges. The edges may be counted one way and
  /// listed both ways, and a matrix gives the nodes twice.
  bool may_start_with_counts() const {
    const TableLayout& layout = table_.layout();
    const auto others = static_cast<std::int64_t>(intake_.job.summary.edge_counts.listed) - 1;
    if (!layout.names.empty() || table_.format().header || others < 4) return false;
    Splitter split;
    const Fields first = split(layout.rows[0].text, layout.delimiter);
    const std::int64_t nodes = parse_whole(first[0]).value_or(-1);
    const bool is_matrix = first.size() == 3 && first[0] == first[1];
    const std::int64_t edges = parse_whole(first[is_matrix ? 2 : 1]).value_or(-1);
    if (edges == others && nodes >= largest_) return true;
    if (edges != others && (others % 2 != 0 || edges != others / 2)) return false;
    // Where the ids have gaps, the count is far below the largest.
    std::size_t mentions = 0;
    table_.for_each_sampled([&](Fields row) {
      mentions += static_cast<std::size_t>(std::ranges::count(row, text(edges)));
    });
    return nodes > 0 &&
           std::cmp_less_equal(intake_.nodes.size(), static_cast<std::uint64_t>(nodes) + 2) &&
           (mentions == 1 || layout.has_more_rows);
  }

  /// Only the whole file can show that its first row was no edge.
  void check_first_row() const {
    const TableLayout& layout = table_.layout();
    const bool is_open = intake_.nodes.is_open();
    if (layout.rows.empty() || table_.is_converted()) return;
    if (is_numbered_) check_numbered_row();
    if (layout.first_row_is_doubtful && is_open && !first_recurs_)
      table_.refuse_doubtful_first_row();
    if (may_start_with_counts())
      table_.refuse_doubtful_first_row("a header with the numbers of nodes and edges,");
  }

  /// D3's links give their ends' places in the list of nodes, which look like further ids.
  void check_declared() const {
    const Nodes& nodes = intake_.nodes;
    if (!table_.conversion().declares_nodes || declared_ == 0 || !nodes.is_open() ||
        nodes.size() <= declared_)
      return;
    fail(table_.path(), ": it lists ", declared_, " nodes, and its edges name ",
         nodes.size() - declared_,
         " others; list them too or, if the edges give places in the list of nodes, replace those "
         "by the ids");
  }

  /// A word or two among numbers is more likely a footer or a slip than a node.
  void check_words() const {
    if (word_lines_ == 0 || intake_.sources.mixed_ids || table_.is_graph()) return;
    const std::size_t lines = intake_.job.summary.edge_counts.listed;
    if (lines >= 4 && word_lines_ <= std::max<std::size_t>(lines / 1000, 1)) {
      fail(table_.path(), ": ", word_lines_, " of ", lines,
           " edges have an id that is no whole number, such as ", first_word_,
           "; mend them, or say that they are meant (--mixed-ids)");
    }
    if (const std::size_t words = intake_.nodes.word_count();
        words < intake_.nodes.size() || !has_words_) {
      intake_.job.note(table_.path(), ": ", words, " of ", intake_.nodes.size(),
                       " ids are not whole numbers, such as ", first_word_,
                       "; each became a node of its own");
    }
  }

  Intake& intake_;
  Table table_;
  EdgeColumns columns_;
  std::size_t source_ = columns_.source;
  std::size_t target_ = columns_.target;
  std::optional<std::size_t> weight_ = columns_.weight;
  std::array<std::string, 2> prefixed_;
  std::optional<ThreadPool> pool_;
  std::size_t next_report_ = 0;

  bool has_words_ = false;  ///< Among the first ids.
  bool is_numbered_ = table_.may_have_numbered_header();
  bool zero_recurs_ = false;
  bool one_recurs_ = false;
  bool is_first_ = true;
  bool first_recurs_ = false;
  std::pair<std::string, std::string> first_words_;
  std::int64_t largest_ = 0;  ///< Of the ids after the first row.
  std::string first_word_;
  std::size_t declared_ = 0;  ///< Rows that are a node, and no edge.
  std::size_t word_lines_ = 0;
  std::size_t last_word_line_ = 0;
};

}  // namespace sagebrush::detail
