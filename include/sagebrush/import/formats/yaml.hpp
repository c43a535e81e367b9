#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/io/formats/document.hpp"

namespace sagebrush::detail {

/// Reads the YAML that describes datasets: maps, lists, comments, and values that fit on a line.
/// It refuses anchors, tags and folded text.
class YamlParser {
 public:
  static Document read(const Blob& file) {
    const std::string yaml = document_text(file);
    YamlParser parser(file.path(), yaml);
    if (parser.lines_.empty()) return {};
    Document document = parser.block(0);
    if (parser.at_ != parser.lines_.size()) parser.flow("").refuse("the indentation is uneven");
    return document;
  }

 private:
  using Kind = Document::Kind;
  static constexpr std::size_t npos = std::string_view::npos;

  struct Line {
    std::size_t number;
    std::size_t indent;
    std::string_view text;
  };

  YamlParser(const std::filesystem::path& path, std::string_view rest) : path_(path) {
    for (std::size_t number = 1; !rest.empty(); ++number) {
      std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      line = line.substr(0, find_unquoted(line, '#'));
      line = line.substr(0, line.find_last_not_of(" \t\r") + 1);
      if (line.empty() || (line == "---" && lines_.empty())) continue;
      const std::size_t indent = line.find_first_not_of(' ');
      lines_.push_back({number, indent, line.substr(indent)});
    }
  }

  /// A '#' that starts a word, or a ':' that ends one.
  static std::size_t find_unquoted(std::string_view line, char mark) {
    const auto is_gap = [&](std::size_t at) {
      return at >= line.size() || line[at] == ' ' || line[at] == '\t';
    };
    char quote = 0;
    for (std::size_t i = 0; i < line.size(); ++i) {
      const char c = line[i];
      if (quote != 0) {
        const bool escapes = quote == '"' ? c == '\\' : line.substr(i, 2) == "''";
        i += escapes ? 1 : 0;
        if (c == quote && !escapes) quote = 0;
      } else if ((c == '"' || c == '\'') &&
                 (is_gap(i - 1) || std::string_view("[{,:").find(line[i - 1]) != npos)) {
        quote = c;
      } else if (c == mark && is_gap(mark == '#' ? i - 1 : i + 1)) {
        return i;
      }
    }
    return npos;
  }

  static bool is_item(std::string_view line) { return line == "-" || line.starts_with("- "); }

  static std::size_t key_end(std::string_view line) {
    return line.find_first_of("[{") == 0 || is_item(line) ? npos : find_unquoted(line, ':');
  }

  FlowParser flow(std::string_view text) const {
    return {path_, text, lines_[std::min(at_, lines_.size() - 1)].number};
  }

  Document on_one_line(std::string_view value, std::size_t depth) const {
    if (value.find_first_of("&*!|>\t") == 0)
      flow("").refuse("there is an anchor, a tag, folded text or a tab, which are not read");
    if (value.find_first_of("[{\"'") == 0) return flow(value).parse(depth);
    return value == "null" || value == "~" ? Document{}
                                           : Document{Kind::word, "", std::string(value)};
  }

  /// Takes `length` characters and the spaces after them off the line. False if that ends it.
  bool advance(std::size_t length) {
    Line& line = lines_[at_];
    const std::size_t start = line.text.find_first_not_of(" \t", length);
    if (start == npos) {
      ++at_;
      return false;
    }
    line = {line.number, line.indent + start, line.text.substr(start)};
    return true;
  }

  bool at_indent(std::size_t least) const {
    return at_ < lines_.size() && lines_[at_].indent >= least;
  }

  // NOLINTBEGIN(misc-no-recursion): at most `deepest` deep
  Document block(std::size_t depth) {
    const Line first = lines_[at_];
    const bool is_list = is_item(first.text);
    if (!is_list && key_end(first.text) == npos) return rest_of_line(depth);
    flow("").check_depth(depth);
    Document all{is_list ? Kind::list : Kind::map};
    while (at_indent(first.indent) && lines_[at_].indent == first.indent) {
      if (!is_list) {
        all.items.push_back(entry(first.indent, depth + 1));
      } else if (is_item(lines_[at_].text)) {
        all.items.push_back(advance(1) || at_indent(first.indent + 1) ? block(depth + 1)
                                                                      : Document{});
      } else {
        break;
      }
    }
    if (!is_list) flow("").check_keys(all);
    return all;
  }

  Document entry(std::size_t indent, std::size_t depth) {
    const std::string_view line = lines_[at_].text;
    const std::size_t end = key_end(line);
    if (end == npos) flow("").refuse("a key and a colon are missing");
    const std::string_view key = line.substr(0, end);
    const std::string name = on_one_line(key.substr(0, key.find_last_not_of(' ') + 1), depth).text;
    Document value;
    if (advance(end + 1)) {
      value = rest_of_line(depth);
    } else if (at_indent(indent + 1) || (at_indent(indent) && is_item(lines_[at_].text))) {
      value = block(depth);
    }
    value.key = name;
    return value;
  }
  // NOLINTEND(misc-no-recursion)

  Document rest_of_line(std::size_t depth) {
    Document value = on_one_line(lines_[at_].text, depth);
    ++at_;
    return value;
  }

  const std::filesystem::path& path_;
  std::vector<Line> lines_;
  std::size_t at_ = 0;
};

}  // namespace sagebrush::detail
