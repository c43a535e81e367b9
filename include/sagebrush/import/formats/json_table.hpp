#pragma once

// The layouts in which people keep tables and graphs as JSON.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "sagebrush/import/formats/json_stream.hpp"
#include "sagebrush/import/text/table.hpp"
#include "sagebrush/import/text/table_writer.hpp"

namespace sagebrush::detail {

/// `start` is from start_of(). Lines such as `[1, 2]` are a table of text, unless the name says
/// JSON.
inline bool is_json(std::string_view start, std::string_view extension) {
  if (start.find_first_of("{[") != 0) return false;
  if (is_among(extension, {".json", ".jsonl", ".ndjson"})) return true;
  const std::size_t second = start.find_first_not_of(" \t\r\n", 1);
  if (second == std::string_view::npos) return false;
  return start[second] == '"' || start[second] == '{' ||
         (start[second] == '[' && start.find(',') != std::string_view::npos);
}

inline bool is_node_link_key(std::string_view key) {
  return is_among(key, {"directed", "multigraph", "graph", "nodes", "links", "edges"});
}

/// Whether it is a whole graph with its nodes, as NetworkX's node_link_data gives it.
inline bool is_node_link(std::string_view start) {
  const std::size_t key = start.find('"') + 1;
  return start.starts_with('{') && is_node_link_key(start.substr(key, start.find('"', key) - key));
}

/// Adds a JSON file's rows to a table.
class JsonTable {
 public:
  JsonTable(const TextFile& file, TableWriter& table, Conversion& conversion)
      : file_(file), table_(table), conversion_(conversion), for_edges_(file.is_of_edges()) {}

  void convert(std::string_view start, std::string_view extension) {
    // In JSON Lines, a second value starts where the first line ends.
    const std::size_t end = start.find_first_of("\r\n");
    const std::size_t next = start.find_first_not_of("\r\n", end);
    const bool has_second = next < start.size() && start[next] == start[0] &&
                            trimmed(start.substr(0, end)).ends_with(start[0] == '{' ? '}' : ']');
    if (has_second || is_among(extension, {".jsonl", ".ndjson"})) layout_ = Layout::lines;
    JsonStream::read(
        file_, [&](JsonPath path, bool is_object) { return choose(path, is_object); },
        [&](JsonPath path, std::span<const JsonCell> cells) { take(path, cells); });
    if (layout_ == Layout::record) table_.end_row();
    if (layout_ == Layout::graph && for_edges_ && !has_edge_list_) {
      fail(file_.blob.path(),
           ": it has no list called links or edges; save the graph in Python with ",
           "json.dump(networkx.node_link_data(graph), file)");
    }
    if (layout_ == Layout::map && table_.names().size() > std::max<std::size_t>(2 * lists_, 8))
      refuse_layout();
    // Such as {"u": [0, 1, 2], "v": [1, 2, 0]}.
    if (for_edges_ && (lists_ == 2 || lists_ == 3) && length_ > 2 &&
        total_length_ == lists_ * length_)
      refuse_layout();
  }

 private:
  enum class Layout : std::uint8_t {
    unknown,  ///< An object, whose first key will tell.
    lines,    ///< {"source": 1, "target": 2} on each line
    array,    ///< [{"source": 1, "target": 2}, ...] or [[1, 2], ...]
    record,   ///< JSON Lines of one line.
    graph,    ///< NetworkX's node_link_data.
    map,      ///< {"ann": 3, ...}
    lists,    ///< {"ann": ["bob"], ...} as edges, or {"train": ["ann"], ...} as splits.
  };

  void settle(const std::string& key, bool is_scalar) {
    if (layout_ != Layout::unknown) return;
    const Meaning meaning = meaning_of(key);
    const bool is_column = for_edges_ ? meaning != Meaning::unknown
                                      : meaning == Meaning::id || meaning == Meaning::label ||
                                            meaning == Meaning::split;
    if (is_node_link_key(key)) {
      layout_ = Layout::graph;
    } else if (is_scalar && (is_column || for_edges_)) {
      layout_ = Layout::record;
    } else if (is_column || key == "columns" || key == "schema") {
      refuse_layout();
    } else {
      layout_ = for_edges_ || (file_.flag == "--splits" && !is_scalar && split_named(key))
                    ? Layout::lists
                    : Layout::map;
    }
    conversion_.declares_nodes = layout_ == Layout::graph;
    conversion_.is_map = layout_ == Layout::map;
    conversion_.is_graph = layout_ == Layout::graph || (layout_ == Layout::lists && for_edges_);
    if (!conversion_.is_graph) return;
    table_.column(for_edges_ ? "source" : "id");
    if (for_edges_) table_.column("target");
  }

  [[noreturn]] void refuse_layout() const {
    fail(file_.blob.path(),
         ": this JSON holds whole columns, not a record for each row; save the table ",
         "again with frame.to_csv(path), or frame.reset_index().to_json(path, orient='records', "
         "lines=True)");
  }

  JsonUse choose(JsonPath path, bool is_object) {
    if (path.empty() && layout_ != Layout::lines) {
      if (has_started_) {
        fail(file_.blob.path(), ": it holds several JSON values; put each on one line, and end ",
             "the file's name with .jsonl");
      }
      has_started_ = true;
      if (!is_object) layout_ = Layout::array;
      return JsonUse::enter;
    }
    if (path.size() == 1) settle(path[0], false);
    if (layout_ == Layout::lists) start_list(path, is_object);
    if (layout_ == Layout::graph && path.size() == 1)
      has_edge_list_ = has_edge_list_ || path[0] == "links" || path[0] == "edges";
    if (layout_ == Layout::lists || (layout_ == Layout::graph && path.size() == 1))
      return JsonUse::enter;
    if (layout_ == Layout::record || (layout_ == Layout::map && !is_object)) return JsonUse::cell;
    if (!is_object && layout_ != Layout::graph) conversion_.is_named = false;
    return JsonUse::row;
  }

  void start_list(JsonPath path, bool is_object) {
    if (is_object || path.size() > 1) {
      fail(file_.blob.path(), ": ", in_quotes(path[0]),
           " has more than a list of ids; convert it in Python: ",
           "networkx.to_dict_of_lists(graph) or, for a table, frame.to_json(path, "
           "orient='records', lines=True)");
    }
    if (for_edges_) add_node(path[0]);
    ++lists_;
    length_ = flags_ = 0;
  }

  void add_to_list(const std::string& key, const std::string& id) {
    ++length_;
    ++total_length_;
    if (!for_edges_ && (id == "0" || id == "1" || parse_truth(id)) && ++flags_ > 2)
      fail(file_.blob.path(), ": ", in_quotes(key),
           " is a mask; list the ids of its nodes instead");
    table_.set(table_.column(for_edges_ ? "source" : "id"), for_edges_ ? key : id);
    table_.set(table_.column(for_edges_ ? "target" : "split"), for_edges_ ? id : key);
    table_.end_row();
  }

  void take(JsonPath path, std::span<const JsonCell> cells) {
    if (path.size() == 1) settle(path[0], true);
    if (layout_ == Layout::graph) {
      take_from_graph(path, cells);
    } else if (layout_ == Layout::record && path.size() == 1) {
      table_.set(table_.column(path[0]), cells[0].words);
    } else if (layout_ == Layout::lists && path.size() == 2) {
      add_to_list(path[0], cells[0].words);
    } else if (layout_ == Layout::map && path.size() == 1) {
      // By default pandas writes {"column": {"0": ...}}.
      if (!cells.empty() && parse_whole(cells[0].name)) refuse_layout();
      ++lists_;
      table_.set(table_.column("id"), path[0]);
      add_row(cells, file_.flag == "--features" ? "feature" : "value");
    } else if (layout_ == Layout::lines || (layout_ == Layout::array && path.size() == 1)) {
      if (cells.size() == 1 && cells[0].name.empty()) conversion_.is_named = false;
      add_row(cells, "0");
    } else {
      refuse_layout();
    }
  }

  void take_from_graph(JsonPath path, std::span<const JsonCell> cells) {
    if (path.empty()) refuse_layout();
    if (path.size() == 1) {
      if (path[0] == "directed") conversion_.is_undirected = cells[0].words == "false";
      return;
    }
    const bool is_node = path[0] == "nodes";
    if (is_node && for_edges_) {
      const auto is_id = [](const JsonCell& cell) {
        return cell.name == "id" || cell.name.empty();
      };
      const auto id = std::find_if(cells.begin(), cells.end(), is_id);
      if (id != cells.end()) add_node(id->words);
      conversion_.has_node_data = conversion_.has_node_data || cells.size() > 1;
    } else if (is_node) {
      add_row(cells, "id");
    } else if (for_edges_ && (path[0] == "links" || path[0] == "edges")) {
      add_edge(cells);
    }
  }

  /// A row with no destination would pass for a node.
  void add_edge(std::span<const JsonCell> cells) {
    if (cells.size() > 3 && cells[0].name == "0") refuse_layout();
    // Beside a `source`, a `from` is an attribute.
    const bool has_plain_names = std::ranges::count(cells, "source", &JsonCell::name) != 0;
    bool has_target = false;
    for (const JsonCell& cell : cells) {
      const Meaning meaning = has_plain_names ? Meaning::unknown : meaning_of(cell.name);
      std::string_view name = cell.name;
      if (meaning == Meaning::source || name == "0") name = "source";
      if (meaning == Meaning::target || name == "1") name = "target";
      has_target = has_target || (name == "target" && !cell.words.empty());
      table_.set(table_.column(name == "2" ? "weight" : name), cell.words);
    }
    if (!has_target)
      fail(file_.blob.path(), ": an edge has no target; give each edge both its ends");
    table_.end_row();
  }

  void add_node(std::string_view id) {
    table_.set(0, id);
    table_.end_row();
  }

  /// `unnamed` is the column of a cell that has no name.
  void add_row(std::span<const JsonCell> cells, std::string_view unnamed) {
    for (const JsonCell& cell : cells)
      table_.set(table_.column(cell.name.empty() ? unnamed : cell.name), cell.words);
    table_.end_row();
  }

  const TextFile& file_;
  TableWriter& table_;
  Conversion& conversion_;
  bool for_edges_;
  bool has_started_ = false;
  bool has_edge_list_ = false;
  std::size_t lists_ = 0;   ///< Or the keys of a map.
  std::size_t length_ = 0;  ///< Of the last list.
  std::size_t total_length_ = 0;
  std::size_t flags_ = 0;  ///< The zeros and ones in the last list.
  Layout layout_ = Layout::unknown;
};

}  // namespace sagebrush::detail
