#pragma once

// GraphML, through pugixml, which holds the whole document in memory.

#include <algorithm>
#include <cstddef>
#include <functional>
#include <map>
#include <pugixml.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/import/text/table.hpp"
#include "sagebrush/import/text/table_writer.hpp"

namespace sagebrush::detail {

/// `start` is from start_of().
inline bool is_graphml(std::string_view start) {
  return start.starts_with('<') && start.find("<graphml") != std::string_view::npos;
}

/// Adds a GraphML file's edges to a table, or else its nodes, each with its attributes.
class GraphMl {
 public:
  GraphMl(const TextFile& file, std::size_t memory) : path_(file.blob.path()) {
    read_text(file, memory);
    const auto encoding = file.encoding.empty() ? pugi::encoding_auto : pugi::encoding_utf8;
    const pugi::xml_parse_result result = document_.load_buffer_inplace(
        text_.data(), text_.size(), pugi::parse_default | pugi::parse_embed_pcdata, encoding);
    if (!result) {
      fail(path_, ": the XML is damaged at byte ", result.offset, " (", result.description(),
           "); copy or save the file again");
    }
    root_ = document_.child("graphml");
    if (root_.child("graph").empty() || !root_.child("graph").next_sibling("graph").empty())
      fail(path_, ": it does not hold exactly one graph; save one graph to a file");
    for_each("hyperedge", [&](pugi::xml_node) {
      fail(path_, ": it has hyperedges; make a node of each, with an edge to every member");
    });
  }

  void convert_nodes(TableWriter& table, Conversion& conversion) {
    conversion.is_graph = true;
    const std::size_t id = table.column("id");
    read_keys("node", table);
    for_each("node", [&](pugi::xml_node node) {
      table.set(id, node.attribute("id").value());
      end_row(node, table);
    });
  }

  /// With `as_listed`, no edge is added.
  void convert_edges(TableWriter& table, Conversion& conversion, bool as_listed) {
    conversion.is_graph = conversion.declares_nodes = conversion.is_undirected = true;
    const std::size_t source = table.column("source");
    const std::size_t target = table.column("target");
    read_keys("edge", table);
    for_each("edge", [&](pugi::xml_node edge) {
      conversion.is_undirected = conversion.is_undirected && !is_directed(edge);
    });
    for_each("edge", [&](pugi::xml_node edge) {
      const std::string_view from = edge.attribute("source").value();
      const std::string_view to = edge.attribute("target").value();
      if (from.empty() || to.empty()) fail(path_, ": an edge lacks an end; give each edge both");
      // Among directed edges, an undirected one is listed both ways.
      const bool twice =
          !as_listed && !conversion.is_undirected && !is_directed(edge) && from != to;
      for (int turn = 0; turn < (twice ? 2 : 1); ++turn) {
        table.set(source, turn == 0 ? from : to);
        table.set(target, turn == 0 ? to : from);
        end_row(edge, table);
      }
    });
    for_each("node", [&](pugi::xml_node node) {
      conversion.has_node_data = conversion.has_node_data || !node.child("data").empty();
      table.set(source, node.attribute("id").value());
      table.end_row();
    });
  }

 private:
  struct Key {
    std::size_t column;
    std::string_view fallback;
  };

  /// pugixml takes up to 64 bytes for an element or a text, and 40 for an attribute.
  void read_text(const TextFile& file, std::size_t memory) {
    const auto check = [&](std::size_t need) {
      if (need <= memory) return;
      fail(path_, ": GraphML is read whole, and this needs more than the ", format_bytes(memory),
           " that the budget leaves; raise it (--memory), or convert the file in Python: ",
           "networkx.write_edgelist(networkx.read_graphml(path), new_path, data=False)");
    };
    check(saturating_mul(file.blob.size(), 2));
    text_.reserve(file.blob.size() + KiB(256));
    std::size_t tree = 0;
    Decoder decoder(file);
    for (std::size_t old = 0; decoder.append_to(text_); old = text_.size()) {
      for (std::size_t i = old; i < text_.size(); ++i) {
        const bool starts = text_[i] == '<' && (i + 1 == text_.size() || text_[i + 1] != '/');
        tree += (starts ? 64U : 0U) + (text_[i] == '=' ? 40U : 0U);
      }
      check(text_.size() + std::max(tree, text_.size()));
    }
  }

  /// Groups of nodes have graphs of their own within them.
  template <class Visit>
  void for_each(std::string_view name, Visit visit) const {
    root_.find_node([&](pugi::xml_node element) {
      if (element.name() == name && element.parent().name() == std::string_view("graph"))
        visit(element);
      return false;
    });
  }

  static bool is_directed(pugi::xml_node edge) {
    const std::string_view usual = edge.parent().attribute("edgedefault").value();
    return edge.attribute("directed").as_bool(usual != "undirected");
  }

  /// A key without a name describes a drawing.
  void read_keys(std::string_view kind, TableWriter& table) {
    for (const pugi::xml_node key : root_.children("key")) {
      const std::string_view owner = key.attribute("for").as_string("all");
      std::string name = key.attribute("attr.name").value();
      if (name.empty() || (owner != kind && owner != "all")) continue;
      if (is_among(name, {"id", "source", "target"})) name = text(kind, ".", name);
      const Key found{table.column(name), key.child("default").text().get()};
      keys_.emplace(key.attribute("id").value(), found);
      if (!found.fallback.empty()) defaults_.push_back(found);
    }
  }

  void end_row(pugi::xml_node element, TableWriter& table) const {
    for (const Key& key : defaults_) table.set(key.column, key.fallback);
    for (const pugi::xml_node data : element.children("data")) {
      const auto key = keys_.find(std::string_view(data.attribute("key").value()));
      if (key != keys_.end()) table.set(key->second.column, data.text().get());
    }
    table.end_row();
  }

  std::filesystem::path path_;
  std::string text_;
  pugi::xml_document document_;
  pugi::xml_node root_;
  std::map<std::string, Key, std::less<>> keys_;
  std::vector<Key> defaults_;
};

}  // namespace sagebrush::detail
