#pragma once

// Reads a list of the user's own ids, and finds their nodes in a dataset.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/data/names.hpp"
#include "sagebrush/import/detail/id_table.hpp"
#include "sagebrush/import/formats/array_file.hpp"
#include "sagebrush/import/nodes/node_table.hpp"

namespace sagebrush::detail {

/// It keeps the listed ids, and goes through the dataset's once. So its memory depends on the list
/// alone.
class NodeListReader {
 public:
  NodeListReader(const Dataset& dataset, const SourceFile& file, std::size_t memory,
                 std::optional<TypeId> type = {})
      : dataset_(dataset),
        file_(file),
        memory_(memory),
        types_(dataset.graph().types()),
        type_(types_ != nullptr ? type : std::nullopt),
        has_own_ids_(IdList::of_items(dataset).is_stored()),
        ids_(file.path, memory / 2) {}

  /// Call it once. It adds what it had to assume to `notes`.
  std::vector<NodeId> read(std::vector<std::string>& notes) {
    if (is_array(file_.path)) {
      read_array(ArrayFile(file_.path).open(file_.array));
    } else {
      Table table = open_table();
      read_table(table);
      add_notes(table, notes);
    }
    std::vector<NodeId> nodes = is_mask() ? flagged_nodes() : named_nodes();
    if (nodes.empty()) fail(file_.path, ": it names no node; list one id on each line");
    return nodes;
  }

 private:
  static constexpr const char* flag = "--nodes";

  void add(const Name& id) {
    // The list may be copied as it grows, and the nodes come beside it.
    if ((listed_.size() + 1) * 3 * sizeof(NodeId) > memory_ / 2) {
      fail(file_.path, ": its first ", listed_.size(), " ids fill the budget of ",
           format_bytes(memory_), "; raise it (--memory), or list fewer at a time");
    }
    listed_.push_back(ids_.add(id));
  }

  void read_array(const Array& array) {
    const Extents& shape = array.shape();
    is_boolean_ = array.type().kind == NpyType::Kind::boolean;
    const bool is_list =
        shape.size() < 2 || (shape.size() == 2 && (shape[0] == 1 || shape[1] == 1));
    if (!is_list || (is_boolean_ && !fits_mask(array.size()))) {
      fail(file_.path, ": the shape is ", shape_text(shape),
           "; give a list of ids, or a mask with ", "an entry for each of the ",
           dataset_.labels().size(), " nodes");
    }
    if (saturating_mul(array.size(), sizeof(std::int64_t)) > memory_ / 2) {
      fail(file_.path, ": its ", array.size(), " ids pass the budget of ", format_bytes(memory_),
           "; raise it (--memory), or list fewer at a time");
    }
    for (const std::int64_t id : array.read_all<std::int64_t>()) add({id});
  }

  /// Above ids that are words, only such names tell a header from a row: `source,target`,
  /// `store_id,depot_id`, or the dataset's types.
  bool names_two_ends(std::span<const std::string> names) const {
    const auto names_end = [&](const std::string& name) {
      const auto is_it = [&](const NodeType& type) { return names_ids_of(name, type.name); };
      return meaning_of(name) == Meaning::source || meaning_of(name) == Meaning::target ||
             names_ids(name) ||
             (types_ != nullptr && std::ranges::any_of(types_->node_types(), is_it));
    };
    return names.size() > 1 && std::ranges::all_of(names.first(2), names_end);
  }

  /// Words above numbers look like a header, but are not one if they are the dataset's ids.
  Table open_table() const {
    const TableText text_file =
        TableReader{memory_ / 2, default_scratch_folder, {}}.open(file_, flag);
    TextFormat format = file_.text;
    Table table(text_file, format, {flag});
    const TableLayout& layout = table.layout();
    if (!table.format().header && table.width() > 1 && layout.names.empty()) {
      format.header = true;
      Table headed(text_file, format, {flag});
      if (names_two_ends(headed.layout().names)) return headed;
      return table;
    }
    if (!has_own_ids_ || table.format().header || table.width() != 1 || layout.names.empty())
      return table;
    const std::string& first = layout.titles.empty() ? layout.names[0] : layout.titles[0].text;
    IdList::of_items(dataset_).for_each([&](std::string_view id) {
      if (id == first) format.header = false;
    });
    return {text_file, format, {flag}};
  }

  void read_table(Table& table) {
    if (table.layout().rows.empty()) return;
    may_start_with_header_ = table.layout().first_row_is_doubtful;
    const std::vector<std::size_t> columns = id_columns(table);
    for (table.rewind(); table.next();) {
      for (const std::size_t column : columns) {
        const Name id = table.name(table[column], "id");
        // As in import, 007 is node 7 where the ids are only numbers.
        const auto padded = has_own_ids_ ? std::nullopt : parse_digits<std::int64_t>(id.words);
        add(padded ? Name{*padded} : id);
      }
    }
  }

  std::vector<std::size_t> id_columns(const Table& table) const {
    if (!file_.columns.empty()) return named_columns(table, file_, flag);
    const TableLayout& layout = table.layout();
    const bool is_one_line = layout.rows.size() == 1 && layout.names.empty();
    if (file_.id_column.empty() && (is_one_line || table.width() == 1))
      return other_columns(table, std::nullopt);
    const std::optional<std::size_t> id = find_id_column(table, file_, {}, true);
    if (id && (*id != 0 || !file_.id_column.empty() || !has_index_column(table))) return {*id};
    // The first column is the index that pandas writes, which holds row numbers or the ids.
    if (id && table.profile(0).words != 0) return {0};
    if (id && table.width() == 2 && (table.profile(0).counts_up() || layout.names[1] == "0"))
      return {1};
    fail(file_.path, ": it has ", table.width(), " columns; name the one with the ids (", flag,
         "-id)");
  }

  void add_notes(const Table& table, std::vector<std::string>& notes) const {
    const TableLayout& layout = table.layout();
    const auto note = [&](std::size_t line, std::string_view words, const auto&... rest) {
      notes.push_back(text(file_.path, ": line ", line, ", ", in_quotes(words), ", ", rest...));
    };
    for (const SampledRecord& title : layout.titles)
      note(title.line, title.text, "was skipped as a title");
    if (!layout.names.empty() && !table.is_converted() && !file_.text.header &&
        !table.find(Meaning::id)) {
      note(layout.header_line, layout.header, "was taken as the header; if it is a row, say ", flag,
           "-header no");
    }
    if (table.may_have_numbered_header() && layout.rows[1].text != "1") {
      note(layout.rows[0].line, layout.rows[0].text,
           "was taken as a row; if it is a header that pandas numbered, say ", flag, "-header yes");
    }
  }

  /// A mask covers the dataset, or the type that is meant.
  bool fits_mask(std::size_t size) const {
    return size == dataset_.labels().size() ||
           (type_ && size == types_->node_types()[*type_].count);
  }

  bool is_mask() const {
    const auto is_flag = [&](IdTable::Code code) {
      const Name id = ids_.name(code);
      return id.is_number() && (id.number == 0 || id.number == 1);
    };
    return is_boolean_ || (listed_.size() > 2 && fits_mask(listed_.size()) &&
                           std::all_of(listed_.begin(), listed_.end(), is_flag));
  }

  std::vector<NodeId> flagged_nodes() const {
    const NodeId first =
        type_ && listed_.size() != dataset_.labels().size() ? types_->first(*type_) : 0;
    std::vector<NodeId> nodes;
    for (NodeId node = 0; node < listed_.size(); ++node) {
      if (ids_.name(listed_[node]).number != 0) nodes.push_back(first + node);
    }
    return nodes;
  }

  std::vector<NodeId> named_nodes() {
    ids_.number(ids_.sorted());
    std::vector<NodeId> node_of(ids_.size(), no_node);
    NodeId node = 0;
    IdList::of_items(dataset_).for_each([&](std::string_view id) {
      if (node == (type_ ? types_->first(*type_) : 0)) first_id_ = id;
      // Ids that an earlier release stored may not be normalised.
      const std::optional<std::string> composed = is_ascii(id) ? std::nullopt : normalised(id);
      const IdTable::Code code = ids_.find(stored_name(composed ? *composed : id));
      if (code != no_node && (!type_ || types_->type_of(node) == *type_)) {
        const NodeId other = std::exchange(node_of[ids_.number_of(code)], node);
        if (other != no_node && types_ != nullptr) refuse_ambiguous(id, other, node);
      }
      ++node;
    });
    std::vector<NodeId> nodes;
    nodes.reserve(listed_.size());
    for (const IdTable::Code code : listed_) nodes.push_back(node_of[ids_.number_of(code)]);
    check_known(nodes);
    return nodes;
  }

  std::string type_name(TypeId type) const { return in_quotes(types_->node_types()[type].name); }

  [[noreturn]] void refuse_ambiguous(std::string_view id, NodeId earlier, NodeId later) const {
    fail(file_.path, ": the types ", type_name(types_->type_of(earlier)), " and ",
         type_name(types_->type_of(later)), " both have the id ", in_quotes(id),
         "; say which type is meant (", flag, "-type)");
  }

  void check_known(std::span<const NodeId> nodes) const {
    constexpr std::size_t shown = 10;
    std::size_t count = 0;
    std::string examples;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      if (nodes[i] == no_node && ++count <= shown)
        examples += text(count == 1 ? "" : ", ", ids_.name(listed_[i]).shown());
    }
    if (count == 0) return;
    const std::size_t end = type_ ? types_->first(*type_ + 1U) : dataset_.labels().size();
    fail(file_.path, ": ", dataset_.name(), " has no ", items_of(dataset_).word(),
         type_ ? " of the type " + type_name(*type_) : "", " for ", count, " of its ", nodes.size(),
         " ids: ", examples, count > shown ? ", ..." : "", "; ",
         has_own_ids_
             ? text("list the ids that it was imported with, such as ", in_quotes(first_id_))
             : text("list numbers from ", type_ ? first_id_ : "0", " to ", end - 1),
         may_start_with_header_ && nodes.front() == no_node
             ? text(", or say that the first line is a header (", flag, "-header yes)")
             : "");
  }

  const Dataset& dataset_;
  const SourceFile& file_;
  std::size_t memory_;
  const GraphTypes* types_;
  std::optional<TypeId> type_;
  bool has_own_ids_;
  IdTable ids_;
  std::vector<IdTable::Code> listed_;
  bool is_boolean_ = false;
  bool may_start_with_header_ = false;
  std::string first_id_;  // The dataset's, as an example in messages.
};

}  // namespace sagebrush::detail
