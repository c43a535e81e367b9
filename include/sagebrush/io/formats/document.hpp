#pragma once

// Small files that describe a dataset. YAML embeds JSON's syntax, so one parser serves both, and
// it compiles quickly enough for the umbrella header.

#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

struct Document {  // NOLINT(misc-no-recursion): a tree
  enum class Kind : std::uint8_t { null, word, quoted, list, map };

  static constexpr std::size_t longest = MiB(1);
  static constexpr std::size_t deepest = 32;

  /// A map's value; null if it has none.
  [[gnu::noinline]] const Document& operator[](std::string_view wanted) const {
    static const Document absent;
    for (const Document& item : items) {
      if (kind == Kind::map && item.key == wanted) return item;
    }
    return absent;
  }

  /// Nothing unless it is a whole number.
  [[gnu::noinline]] std::optional<std::size_t> count() const {
    std::size_t number = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (kind != Kind::word || error != std::errc() || *end != '\0') return std::nullopt;
    return number;
  }

  bool is_null() const { return kind == Kind::null; }

  Kind kind = Kind::null;
  std::string key{};  ///< In the map that holds it.
  std::string text{};
  std::vector<Document> items{};
};

/// All of a small file, less any byte-order mark.
[[gnu::cold]] inline std::string document_text(const Blob& file) {
  if (file.size() > Document::longest)
    fail(file.path(), ": the file is larger than 1 MiB; check that this is the right file");
  const std::size_t mark = file.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  return file.read_text(mark, file.size() - mark);
}

/// Reads JSON, or YAML's flow style, in which words need no quotes.
class FlowParser {
 public:
  /// `text` starts on line `line` of its file.
  FlowParser(const std::filesystem::path& path, std::string_view text, std::size_t line = 1)
      : path_(path), rest_(text), line_(line) {}

  /// The one value that the text is.
  [[gnu::cold]] Document parse(std::size_t depth = 0) {
    Document document = value(depth);
    skip_space();
    if (!rest_.empty()) refuse("more text follows the value");
    return document;
  }

  [[gnu::cold]] void check_keys(const Document& map) const {
    std::set<std::string_view> keys;
    for (const Document& item : map.items) {
      if (!keys.insert(item.key).second) refuse(text("'", printable(item.key), "' is given twice"));
    }
  }

  void check_depth(std::size_t depth) const {
    if (depth >= Document::deepest)
      refuse(text("it is nested more than ", Document::deepest, " deep"));
  }

  [[noreturn, gnu::noinline]] void refuse(std::string_view problem) const {
    fail(path_, ": by line ", line_, ", ", problem, "; correct the file");
  }

 private:
  using Kind = Document::Kind;

  // NOLINTNEXTLINE(misc-no-recursion): at most `deepest` deep
  [[gnu::cold]] Document value(std::size_t depth) {
    const bool is_map = take('{');
    if (!is_map && !take('[')) return scalar();
    check_depth(depth);
    const char close = is_map ? '}' : ']';
    Document all{is_map ? Kind::map : Kind::list};
    while (!take(close)) {
      std::string key = is_map ? scalar().text : "";
      if (is_map && !take(':')) refuse("a colon is missing");
      all.items.push_back(value(depth + 1));
      all.items.back().key = std::move(key);
      if (!take(',') && !rest_.starts_with(close)) refuse("a comma or a bracket is missing");
    }
    if (is_map) check_keys(all);
    return all;
  }

  [[gnu::cold]] Document scalar() {
    if (take('"')) return quoted('"');
    if (take('\'')) return quoted('\'');
    std::string_view word = rest_.substr(0, rest_.find_first_of(",:[]{}\r\n"));
    word = word.substr(0, word.find_last_not_of(" \t") + 1);
    if (word.empty()) refuse("a value is missing");
    rest_.remove_prefix(word.size());
    return word == "null" || word == "~" ? Document{} : Document{Kind::word, "", std::string(word)};
  }

  [[gnu::cold]] Document quoted(char quote) {
    Document string{Kind::quoted};
    for (char c = next(); c != quote || (quote == '\'' && rest_.starts_with('\'')); c = next()) {
      if (c == quote) {
        string.text += next();
      } else if (c == '\\' && quote == '"') {
        append_escaped(string.text);
      } else {
        string.text += c;
      }
    }
    return string;
  }

  [[gnu::cold]] void append_escaped(std::string& out) {
    const char c = next();
    const std::size_t control = std::string_view("bfnrt").find(c);
    if (c != 'u' && c != 'x') {
      out += control == std::string_view::npos ? c : "\b\f\n\r\t"[control];
      return;
    }
    const std::string_view digits = rest_.substr(0, c == 'u' ? 4 : 2);
    unsigned code = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, 16);
    if (error != std::errc() || end != digits.data() + digits.size())
      refuse("an escape is damaged");
    rest_.remove_prefix(digits.size());
    // As UTF-8.
    const unsigned more = (code >= 0x80 ? 1U : 0U) + (code >= 0x800 ? 1U : 0U);
    out += static_cast<char>(std::array{0U, 0xC0U, 0xE0U}[more] | (code >> (6 * more)));
    for (unsigned i = more; i-- > 0;) out += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
  }

  [[gnu::noinline]] char next() {
    if (rest_.empty()) refuse("a quote is not closed");
    const char c = rest_.front();
    rest_.remove_prefix(1);
    line_ += c == '\n' ? 1 : 0;
    return c;
  }

  void skip_space() {
    while (rest_.substr(0, 1).find_first_of(" \t\r\n") == 0) next();
  }

  [[gnu::noinline]] bool take(char token) {
    skip_space();
    return rest_.starts_with(token) && next() == token;
  }

  const std::filesystem::path& path_;
  std::string_view rest_;
  std::size_t line_;
};

/// Null unless the file holds an object.
[[gnu::cold]] inline Document read_json_object(const Blob& file) {
  const std::string json = document_text(file);
  if (json.find_first_not_of(" \t\r\n") != json.find('{')) return {};
  return FlowParser(file.path(), json).parse();
}

}  // namespace sagebrush::detail
