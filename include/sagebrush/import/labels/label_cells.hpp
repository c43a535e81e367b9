#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/import/labels/label_rules.hpp"
#include "sagebrush/import/nodes/categories.hpp"
#include "sagebrush/import/nodes/node_table.hpp"

namespace sagebrush::detail {

/// Reads the labels in a table's cells: numbers, names, vectors, or several names in one cell.
class LabelCells {
 public:
  LabelCells(Intake& intake, Table& table, const NodeColumns& columns)
      : intake_(intake),
        table_(table),
        columns_(columns),
        rules_{intake, table.path(), LabelRules::Origin::table, intake.task()},
        missing_(intake.sources.missing_labels) {}

  /// Call it once.
  ImportedLabels read() {
    for (const std::size_t column : columns_.values) table_.check_readable(column);
    if (columns_.values.size() == 1) {
      read_column();
    } else {
      read_targets(columns_.values.size());
    }
    if (labels_.targets.empty() && columns_.values.size() == 1) check_distinct();
    return std::move(labels_);
  }

  /// For a note, such as "'NA' in line 3". It may be empty.
  const std::string& first_missing() const { return first_missing_; }

 private:
  /// What all the cells of one column hold.
  struct Survey {
    bool has_numbers = false;
    bool are_whole = true;
    std::map<std::string, std::string, std::less<>> words;  ///< The first few, each with its place.
    std::optional<std::pair<std::string, std::string>> unknown;  ///< A word that may mean no label.
    bool are_vectors = true;
    bool may_be_sets = true;  ///< No vector has a fraction or a repeat.
    bool are_flags = true;
    std::size_t length = 0;
    std::string pair;  ///< The first number with a decimal comma.
    bool may_be_pairs = true;
    std::string none;  ///< Where the first `None` is.
  };

  std::string_view field(std::size_t i = 0) const { return table_[columns_.values[i]]; }

  void for_each_label(FunctionRef<void(NodeId)> visit) {
    for_each_node(intake_, table_, columns_.id, "labels", visit);
  }

  bool is_absent(std::string_view label) {
    const auto is_this = [&](const std::string& word) {
      return word == label || (parse_number(word) && parse_number(word) == parse_number(label));
    };
    if (!is_missing(label) || (keeps_none_ && label == "None")) {
      if (std::ranges::none_of(missing_, is_this)) return false;
      rules_.are_codes = true;
    }
    if (first_missing_.empty()) first_missing_ = text(in_quotes(label), " in ", table_.place());
    return true;
  }

  /// A list of one number is that number.
  std::optional<double> number_of(std::string_view cell) {
    return table_.number(is_bracketed(cell) ? trimmed(cell.substr(1, cell.size() - 2)) : cell);
  }

  static bool may_mean_no_label(std::string_view word) {
    return is_among(folded(word), {"unknown", "unk", "unlabeled", "unlabelled", "nolabel",
                                   "missing", "undefined", "none", "na"});
  }

  [[noreturn]] void refuse_doubtful_word(std::string_view word, const std::string& place) const {
    fail(table_.path(), ": ", in_quotes(word), " in ", place,
         " could be a class, or could mean no label; say ", "--labels-missing ", in_quotes(word),
         ", or keep it as a class with --labels-missing NA");
  }

  void survey_comma(Survey& found) const {
    const std::size_t comma = field().find(',');
    if (comma == std::string_view::npos) return;
    if (found.pair.empty()) found.pair = field();
    const std::string_view second = field().substr(comma + 1);
    found.may_be_pairs =
        found.may_be_pairs && is_digit(field()[0]) && second.size() <= 3 && parse_whole(second);
  }

  /// `1,2` is a number in a table of semicolons, as spreadsheets with decimal commas write them.
  void check_pairs(const Survey& found) const {
    if (found.pair.empty() || !found.may_be_pairs || !found.words.empty() ||
        rules_.task == Task::regression || rules_.task == Task::multiclass ||
        table_.format().decimal || table_.format().separator || table_.layout().delimiter == ';')
      return;
    fail(table_.path(), ": the label ", in_quotes(found.pair),
         " could be one number or two labels; say ",
         "which with --task regression or --labels-separator comma");
  }

  Survey survey() {
    Survey found;
    for (table_.rewind(); table_.next();) {
      if (field() == "None" && found.none.empty()) found.none = table_.place();
      if (is_absent(field())) continue;
      if (const std::optional<double> number = number_of(field())) {
        survey_comma(found);
        found.has_numbers = true;
        found.are_vectors = false;
        found.are_whole = found.are_whole && as_class(*number);
        continue;
      }
      if (found.words.size() < 3) found.words.try_emplace(std::string(field()), table_.place());
      if (!found.unknown && may_mean_no_label(field()))
        found.unknown.emplace(field(), table_.place());
      if (found.are_vectors) survey_vector(found);
    }
    return found;
  }

  void survey_vector(Survey& found) {
    found.are_vectors = parse_vector(field(), numbers_) && numbers_.size() > 1 &&
                        !is_grouped_number(field()) &&
                        (found.length == 0 || found.length == numbers_.size());
    found.length = numbers_.size();
    for (const double value : numbers_) {
      found.are_flags = found.are_flags && (value == 0 || value == 1);
      found.may_be_sets = found.may_be_sets && value == std::floor(value);
    }
    found.may_be_sets = found.may_be_sets && field().find('.') == std::string_view::npos;
    if (!found.may_be_sets) return;
    std::ranges::sort(numbers_);
    found.may_be_sets = std::ranges::adjacent_find(numbers_) == numbers_.end();
  }

  /// Among numbers, "unknown" means no label. Any other doubt is the user's to settle.
  void settle_missing_words(Survey& found) {
    // Python writes `None` for no label, but beside `Mild` and `Severe` it is a class.
    keeps_none_ = !found.none.empty() && !found.has_numbers && !found.words.empty() &&
                  !is_bracketed(found.words.begin()->first) &&
                  !parse_truth(found.words.begin()->first);
    if (!intake_.sources.missing_labels.empty() || found.words.empty()) return;
    if (keeps_none_) refuse_doubtful_word("None", found.none);
    const bool is_lone = found.has_numbers && found.words.size() == 1;
    if (is_lone && found.unknown) {
      missing_.push_back(found.unknown->first);
      found.words.clear();
      intake_.job.note(table_.path(), ": ", in_quotes(missing_.back()),
                       " was taken to mean no label");
      return;
    }
    const bool is_list = found.words.begin()->first.find_first_of(",;|[") != std::string::npos;
    if (!found.unknown && (!is_lone || rules_.task || is_list)) return;
    const auto [word, place] = found.unknown.value_or(*found.words.begin());
    refuse_doubtful_word(word, place);
  }

  void read_column() {
    const bool are_lists = intake_.sources.label_format == LabelFormat::lists;
    const std::optional<char> given = are_lists ? '|' : intake_.sources.labels.text.separator;
    if (given.value_or(0) != 0) {
      read_names(given.value_or(0));
      return;
    }
    Survey found = survey();
    settle_missing_words(found);
    check_pairs(found);
    const bool has_words = !found.words.empty();
    if (has_words && found.are_vectors && !given &&
        (!found.may_be_sets || found.are_flags || rules_.task == Task::regression)) {
      read_targets(found.length);
    } else if (has_words && rules_.task != Task::regression &&
               !(rules_.task == Task::multilabel && parse_truth(found.words.begin()->first))) {
      const bool may_split = !given && rules_.task != Task::multiclass;
      read_names(may_split ? find_separators(table_, columns_.values, "--labels")[0] : '\0');
    } else if (rules_.task == Task::multiclass) {
      read_names(0);
    } else if (!rules_.task && found.are_whole) {
      read_numbers();
    } else {
      read_targets(1);
    }
  }

  [[noreturn]] void refuse_second_label(NodeId node) const {
    const char* const unit = intake_.nodes.unit();
    table_.refuse(
        "gives ", unit, " ", intake_.nodes.id(node).shown(), " a second label; give each ", unit,
        " one row, with its labels in one cell as in red;blue, or name the column of ids ",
        "(--labels-id)");
  }

  void set_class(NodeId node, Label label, Label none) {
    if (labels_.classes[node] != none && labels_.classes[node] != label) refuse_second_label(node);
    labels_.classes[node] = label;
  }

  void read_numbers() {
    labels_.classes.assign(intake_.nodes.size(), unlabelled);
    for_each_label([&](NodeId node) {
      if (!is_absent(field()))
        set_class(node, as_class(number_of(field()).value_or(NAN)).value_or(unlabelled),
                  unlabelled);
    });
    check_distinct();
    rules_.settle_numbers(labels_);
  }

  double number_in(std::size_t i) {
    if (is_absent(field(i))) return NAN;
    std::optional<double> number = number_of(field(i));
    if (const std::optional<bool> truth = parse_truth(field(i))) number = *truth ? 1 : 0;
    if (number && std::isfinite(static_cast<float>(*number))) return *number;
    table_.refuse("has ", in_quotes(field(i)), " in ", table_.describe(columns_.values[i]),
                  ", which is no finite number; mend it, or ",
                  columns_.values.size() == 1
                      ? "say that it means no label (--labels-missing)"
                      : "name the one column of classes (--labels-columns)");
  }

  void make_targets(std::size_t width) {
    intake_.need(saturating_mul(intake_.nodes.size(), 4 * (width + 3)), table_.path(),
                 "the labels and splits");
    labels_.targets.assign(intake_.nodes.size() * width, NAN);
  }

  /// Stores `numbers_` as a node's targets.
  void set_targets(NodeId node) {
    for (std::size_t i = 0; i < numbers_.size(); ++i) {
      if (std::isnan(numbers_[i])) continue;
      float& value = labels_.targets[(node * numbers_.size()) + i];
      if (!std::isnan(value) && value != static_cast<float>(numbers_[i])) refuse_second_label(node);
      value = static_cast<float>(numbers_[i]);
    }
  }

  /// From a column for each, or from one column of vectors.
  void read_targets(std::size_t width) {
    const bool are_vectors = width != columns_.values.size();
    make_targets(width);
    for_each_label([&](NodeId node) {
      numbers_.assign(width, NAN);
      if (are_vectors && !is_absent(field())) parse_vector(field(), numbers_);
      for (std::size_t i = 0; i < width && !are_vectors; ++i) numbers_[i] = number_in(i);
      set_targets(node);
    });
    if (!are_vectors) labels_.names = column_names(table_, columns_.values);
    rules_.settle_targets(labels_, width);
  }

  /// Cuts this row's cell into its labels. False if it says that there are none.
  bool split(char separator, std::vector<std::string_view>& items) {
    if (is_absent(field())) return false;
    split_cell(field(), separator, items);
    if (separator == 0) return true;
    const auto is_none = [&](std::string_view item) { return is_absent(item) || item == "-1"; };
    if (std::erase_if(items, is_none) != 0 && items.empty()) return false;
    const auto doubtful = std::ranges::find_if(items, may_mean_no_label);
    if (doubtful != items.end() && intake_.sources.missing_labels.empty())
      refuse_doubtful_word(*doubtful, table_.place());
    return true;
  }

  /// If some cell has several names, each name is a target that is 0 or 1.
  void read_names(char separator) {
    Categories names(intake_, table_);
    std::vector<std::string_view> items;
    bool has_several = rules_.task == Task::multilabel;
    for (table_.rewind(); table_.next();) {
      if (!is_known_node() || !split(separator, items)) continue;
      has_several = has_several || items.size() > 1;
      for (const std::string_view item : items) names.add(table_.name(item, "label"));
    }
    names.close(false);
    names.append_names("", labels_.names);
    note_lookalikes();
    labels_.classes.assign(intake_.nodes.size(), -1);
    labels_.task = Task::multiclass;
    has_several = has_several && names.size() != 0;
    if (has_several) make_targets(names.size());
    for_each_label([&](NodeId node) {
      if (!split(separator, items)) return;
      numbers_.assign(has_several ? names.size() : 0, 0);
      for (const std::string_view item : items) {
        const std::size_t place = names.place(table_.name(item, "label"));
        has_several ? void(numbers_[place] = 1) : set_class(node, static_cast<Label>(place), -1);
      }
      set_targets(node);
    });
    if (!has_several) return;
    rules_.task = rules_.task.value_or(Task::multilabel);
    rules_.settle_targets(labels_, names.size());
  }

  /// The labels of rows that are dropped make no classes.
  bool is_known_node() {
    return !columns_.id || intake_.nodes.code(node_id_in(intake_, table_, *columns_.id)) != no_node;
  }

  void note_lookalikes() const {
    if (labels_.names.size() > 1024) return;  // These are no names that someone typed.
    std::map<std::string, std::string_view> seen;
    for (const std::string& name : labels_.names) {
      const auto [earlier, is_new] = seen.emplace(folded(appearance_of(name)), name);
      if (is_new || kind_of(name) != FieldKind::text) continue;
      intake_.job.warn(table_.path(), ": ", in_quotes(earlier->second), " and ", in_quotes(name),
                       " look alike, but are two classes");
      return;
    }
  }

  /// Gephi's column Label has the nodes' names, from which nothing can be learnt.
  void check_distinct() const {
    const std::size_t labelled = labels_.labelled();
    if (rules_.task || !intake_.sources.labels.columns.empty() || labelled < 6) return;
    const std::size_t classes = count_used_classes(labels_.classes);
    if (10 * classes <= 9 * labelled) return;
    fail(table_.path(), ": ", table_.describe(columns_.values[0]), " gives ", labelled, " ",
         intake_.nodes.unit(), "s ", classes,
         " different labels, so it may hold their names; name the column of classes ",
         "(--labels-columns NAME), or say --labels-columns none",
         labels_.names.empty() ? ", or --task regression" : "");
  }

  Intake& intake_;
  Table& table_;
  const NodeColumns& columns_;
  LabelRules rules_;
  std::vector<std::string> missing_;
  ImportedLabels labels_;
  std::vector<double> numbers_;
  std::string first_missing_;
  bool keeps_none_ = false;
};

}  // namespace sagebrush::detail
