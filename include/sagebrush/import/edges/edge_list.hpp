#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/thread_pool.hpp"
#include "sagebrush/import/edges/edge_sink.hpp"
#include "sagebrush/import/edges/plain_run.hpp"

namespace sagebrush::detail {

/// Reads a table with a line for each edge.
class EdgeList {
 public:
  EdgeList(Intake& intake, Blob blob)
      : intake_(intake),
        file_(intake.sources.edges),
        table_(intake.table(std::move(blob), file_, {"--edges", 2})) {
    if (table_.layout().rows.empty()) return;
    file_.columns.empty() ? guess_columns() : take_columns();
    check_tuples();
    has_words_ = table_.profile(source_).words + table_.profile(target_).words != 0;
  }

  /// Whether some of the first ids are not spelt as numbers are.
  bool starts_with_words() const {
    Splitter split;
    const TableLayout& layout = table_.layout();
    return std::any_of(layout.rows.begin(), layout.rows.end(), [&](const SampledRecord& row) {
      const Fields fields = split(row.text, layout.delimiter);
      return source_ < fields.size() && !parse_whole(fields[source_]);
    });
  }

  void read(EdgeVisitor visit, Progress progress) {
    EdgeSink sink(intake_, table_.path(), "line", weight_.has_value(), visit);
    if (!sink.is_weighted()) weight_.reset();
    const bool may_be_plain = source_ == 0 && target_ == 1 && table_.width() <= 3 &&
                              weight_.value_or(2) == 2 && !is_digit(table_.layout().delimiter);
    PlainRun ready(table_.layout().delimiter, table_.width() == 3);
    PlainRun next = ready;
    while (table_.next()) {
      read_row(sink);
      if (may_be_plain && (table_.width() == 2 || table_.layout().decimal != ','))
        read_plain_lines(ready, next, sink, progress);
      report(progress);
    }
    sink.finish();
    check_first_row();
    check_words();
  }

 private:
  void report(Progress progress) {
    if (table_.lines().number() < next_report_) return;
    report_lines(progress, table_.lines());
    next_report_ = table_.lines().number() + edges_per_report;
  }

  /// Python prints a tuple with the marks that part columns.
  void check_tuples() const {
    const SampledRecord& row = table_.layout().rows[0];
    Splitter split;
    const std::string_view first = split(row.text, table_.layout().delimiter)[0];
    if (!file_.columns.empty() || !row.text.starts_with('(') || first.find(')') < first.size())
      return;
    fail(table_.path(), ": line ", row.line, ", ", in_quotes(row.text), ", has a bracket that ",
         "spans columns; write plain ids, or say what parts them (--edges-delimiter)");
  }

  void take_columns() {
    const std::vector<std::string>& given = file_.columns;
    if (given.size() < 2 || given.size() > 3) {
      fail(table_.path(), ": ", given.size(), " columns are named; give --edges-columns the ",
           "source, the destination and, if wanted, the weight");
    }
    source_ = table_.column(given[0], "--edges-columns");
    target_ = table_.column(given[1], "--edges-columns");
    if (given.size() == 3) weight_ = table_.column(given[2], "--edges-columns");
  }

  void guess_columns() {
    const std::vector<std::string>& names = table_.layout().names;
    if (names.empty()) {
      guess_unnamed_columns();
      return;
    }
    const auto source = table_.find(Meaning::source);
    const auto target = table_.find(Meaning::target);
    const Meaning first = meaning_of(names[0]);
    const bool has_index =
        table_.width() > 2 && (first == Meaning::index || first == Meaning::id) &&
        table_.profile(0).distinct == table_.profile(0).rows && table_.find(Meaning::weight) != 2;
    source_ = has_index ? 1 : 0;
    target_ = source_ + 1;
    if (source && target) {
      source_ = *source;
      target_ = *target;
    } else if (source == target_ || target == source_) {
      std::swap(source_, target_);
    } else if (!source && may_count_rows(source_)) {
      refuse_columns(table_.describe(source_) + " could be sources, or could only count the rows");
    }
    weight_ = table_.find(Meaning::weight);
    if (!weight_ && target_ + 2 == names.size() && source_ < target_ && folded(names.back()) == "w")
      weight_ = target_ + 1;
    if (weight_ == source_ || weight_ == target_) refuse_columns("its names do not show the ends");
    if (table_.width() == 2) return;
    intake_.job.note(table_.path(), ": edges go from ", table_.describe(source_), " to ",
                     table_.describe(target_),
                     weight_ ? ", with weights from " + table_.describe(*weight_) : "",
                     table_.width() > (weight_ ? 3 : 2) ? "; other columns were left out" : "");
  }

  /// Whether a column counts up, and the two after it could be the ends instead.
  bool may_count_rows(std::size_t column) const {
    if (column + 2 >= table_.width() || table_.find(Meaning::weight) == column + 2) return false;
    const ColumnProfile counter = table_.profile(column);
    return counter.rows >= 4 && counter.counts_up();
  }

  void guess_unnamed_columns() {
    if (table_.width() == 2) return;
    if (table_.width() > 3)
      refuse_columns(text("it has ", table_.width(), " columns and no header"));
    const ColumnProfile third = table_.profile(2);
    const ColumnProfile first = table_.profile(0);
    const bool has_tag = first.rows > 1 && first.distinct == 1 && first.words != 0 &&
                         table_.profile(1).is_whole() && third.is_whole();  // As in DIMACS.
    const std::vector<SampledRecord>& rows = table_.layout().rows;
    if (trimmed(rows[0].text).ends_with('}')) {
      for (const SampledRecord& row : rows) {
        if (row.text.find("'weight':") != std::string::npos) weight_ = 2;
      }
    } else if (third.words != 0 || has_tag ||
               (first.words == 0 && table_.profile(1).words == third.rows)) {
      refuse_columns("it has three columns, with words, so any two could be the ends");
    } else if (third.rows >= 4 && third.is_whole() && first.counts_up() && third.distinct > 1) {
      refuse_columns("its first column could be sources, or could only count the rows");
    } else if (third.is_whole() &&
               *std::min_element(third.wholes.begin(), third.wholes.end()) >= 100'000'000) {
      refuse_columns("its third column could be weights or times");
    } else {
      weight_ = 2;
    }
    if (weight_ && !intake_.sources.drop_weights)
      intake_.job.note(table_.path(), ": column 3 was taken as the edges' weights");
  }

  [[noreturn]] void refuse_columns(std::string_view problem) const {
    fail(table_.path(), ": ", problem, "; name the source, the destination and any weight, as in ",
         "--edges-columns 1,2,3", table_.width() > 3 ? ", or say --edges-format metis" : "");
  }

  void read_row(EdgeSink& sink) {
    const Name from = end_in(source_);
    const Name to = end_in(target_);
    if (is_first_) {
      is_first_ = false;
      first_words_ = {std::string(from.words), std::string(to.words)};
      if (from.is_number() && to.is_number()) first_numbers_.emplace(from.number, to.number);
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

  Name end_in(std::size_t column) {
    const std::string_view field = table_[column];
    const Name id = table_.name(field, "id");
    if (id.is_number() || !intake_.nodes.is_open()) return id;
    if (is_missing(field) && !has_words_)
      table_.refuse("has ", in_quotes(field), " for an id; remove the line, or fill it in");
    if (first_word_.empty()) first_word_ = text(id.shown(), " in line ", table_.line());
    if (std::exchange(last_word_line_, table_.line()) != table_.line()) ++word_lines_;
    return id;
  }

  double weight_in(std::string_view field) {
    if (const std::size_t key = field.find("'weight':"); key != std::string_view::npos) {
      field.remove_prefix(key + 9);
      field = trimmed(field.substr(0, field.find_first_of(",})")));
      if (field.starts_with("np.")) field.remove_prefix(field.find('(') + 1);  // np.float64(2.5)
    } else if (field.starts_with('{')) {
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

  /// Only the whole file can show that its first row was no edge.
  void check_first_row() const {
    const TableLayout& layout = table_.layout();
    const std::size_t others = intake_.job.summary.edge_counts.listed - 1;
    const bool is_open = intake_.nodes.is_open();
    if (layout.rows.empty()) return;
    if (is_numbered_) check_numbered_row();
    if (layout.first_row_is_doubtful && is_open && !first_recurs_)
      table_.refuse_doubtful_first_row();
    // Some lists start with their numbers of nodes and edges.
    if (first_numbers_ && layout.names.empty() && !file_.text.header && others >= 4 &&
        std::cmp_equal(first_numbers_->second, others) && first_numbers_->first >= largest_) {
      table_.refuse_doubtful_first_row();
    }
  }

  /// A word or two among numbers is more likely a footer or a slip than a node.
  void check_words() const {
    if (word_lines_ == 0 || intake_.sources.mixed_ids) return;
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
  const SourceFile& file_;
  Table table_;
  std::size_t source_ = 0;
  std::size_t target_ = 1;
  std::optional<std::size_t> weight_;
  std::optional<ThreadPool> pool_;
  std::size_t next_report_ = 0;

  bool has_words_ = false;  ///< Among the first ids.
  bool is_numbered_ = table_.may_have_numbered_header();
  bool zero_recurs_ = false;
  bool one_recurs_ = false;
  bool is_first_ = true;
  bool first_recurs_ = false;
  std::pair<std::string, std::string> first_words_;
  std::optional<std::pair<std::int64_t, std::int64_t>> first_numbers_;
  std::int64_t largest_ = 0;  ///< Of the ids after the first row.
  std::string first_word_;
  std::size_t word_lines_ = 0;
  std::size_t last_word_line_ = 0;
};

}  // namespace sagebrush::detail
