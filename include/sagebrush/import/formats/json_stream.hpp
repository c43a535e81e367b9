#pragma once

// Goes through JSON or JSON Lines of any size with nlohmann's parser, and holds one item at a time.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <istream>
#include <nlohmann/json.hpp>
#include <span>
#include <streambuf>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/import/text/decoder.hpp"
#include "sagebrush/import/text/unicode.hpp"

namespace sagebrush::detail {

/// A value of an item. A list is one cell, such as `[0.5,2]`, and null is empty.
struct JsonCell {
  std::string name;  ///< Its key, `a.b` in a nested object, or its place in an array that is a row.
  std::string words;
};

/// The keys that lead to a value. An array's elements have empty ones.
using JsonPath = std::span<const std::string>;

/// What to make of an array or an object.
enum class JsonUse : std::uint8_t {
  enter,  ///< Each of its values comes by itself.
  row,    ///< It is an item, with a cell for each of its values.
  cell,   ///< It is an item of one cell, as a scalar is.
};

class JsonStream : std::streambuf {
 public:
  using Choose = FunctionRef<JsonUse(JsonPath, bool is_object)>;
  using Visit = FunctionRef<void(JsonPath, std::span<const JsonCell>)>;

  static void read(const TextFile& file, Choose choose, Visit visit) {
    JsonStream json(file, choose, visit);
    std::istream stream(static_cast<std::streambuf*>(&json));
    while (json.has_value()) nlohmann::json::sax_parse(stream, &json, {}, false);
  }

  // What the parser calls.
  bool null() { return scalar(lists_ != 0 ? "null" : ""); }
  bool boolean(bool value) { return scalar(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) { return scalar(std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) { return scalar(std::to_string(value)); }
  bool number_float(double, const std::string& spelling) { return scalar(spelling); }
  bool binary(const nlohmann::json::binary_t&) { return null(); }
  bool string(const std::string& words) {
    const char quote = words.find('\'') == std::string::npos ? '\'' : '"';
    return lists_ != 0 ? scalar(quote + words + quote) : scalar(words);
  }
  bool key(const std::string& name) {
    path_.back() = name;
    return true;
  }
  bool start_object(std::size_t) { return open(true); }
  bool start_array(std::size_t) { return open(false); }
  bool end_object() { return close('}'); }
  bool end_array() { return close(']'); }

  [[noreturn]] bool parse_error(std::size_t, const std::string& token,
                                const std::exception& error) {
    const bool is_encoding = std::string_view(error.what()).find("UTF-8") != std::string_view::npos;
    const std::string_view end =
        std::string_view(token).substr(std::max<std::size_t>(token.size(), 40) - 40);
    refuse("is not valid JSON, by ", in_quotes(end), "; ",
           is_encoding ? decoder_.file().encoding_advice("windows-1252")
                       : "mend it (NaN is written null), or copy the file again");
  }

 private:
  static constexpr std::size_t deepest = 32;
  static constexpr std::size_t no_item = SIZE_MAX;

  JsonStream(const TextFile& file, Choose choose, Visit visit)
      : decoder_(file), choose_(choose), visit_(visit) {}

  int_type underflow() override {
    line_ += static_cast<std::size_t>(std::count(chunk_.begin(), chunk_.end(), '\n'));
    // Cells take several times their text.
    if (since_item_ + (cells_.size() * 32) > decoder_.file().longest_line) refuse_size();
    chunk_.clear();
    while (chunk_.empty() && decoder_.append_to(chunk_)) {
    }
    since_item_ += chunk_.size();
    setg(chunk_.data(), chunk_.data(), chunk_.data() + chunk_.size());
    return chunk_.empty() ? traits_type::eof() : traits_type::to_int_type(chunk_[0]);
  }

  bool has_value() {
    while (sgetc() == ' ' || sgetc() == '\n' || sgetc() == '\r' || sgetc() == '\t') sbumpc();
    return sgetc() != traits_type::eof();
  }

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    const auto more = static_cast<std::size_t>(std::count(eback(), gptr(), '\n'));
    fail(decoder_.input().path(), ": line ", line_ + more, " ", parts...);
  }

  [[noreturn]] void refuse_size() const {
    fail(decoder_.input().path(), ": one of its JSON records is larger than ",
         format_bytes(decoder_.file().longest_line),
         "; save a record for each row, or raise a small budget (--memory)");
  }

  /// Starts the next value of the item, and returns the text of its cell.
  std::string& next_value() {
    if (lists_ != 0) {
      std::string& list = cells_.back().words;
      if (list.back() != '[' && list.back() != '{') list += ',';
      return list;
    }
    std::string name;
    for (std::size_t i = item_; i < path_.size(); ++i) (name += i == item_ ? "" : ".") += path_[i];
    if (is_positional_) name = std::to_string(cells_.size());
    since_item_ += name.size();
    if (since_item_ > 2 * decoder_.file().longest_line) refuse_size();
    return cells_.emplace_back(JsonCell{std::move(name), ""}).words;
  }

  bool scalar(std::string_view words) {
    if (item_ == no_item) item_ = path_.size();
    next_value() += words;
    return end_value();
  }

  bool open(bool is_object) {
    if (path_.size() == deepest) refuse("is nested more than ", deepest, " deep; flatten it");
    bool is_list = item_ != no_item && (!is_object || lists_ != 0 || is_positional_);
    if (const JsonUse use = item_ == no_item ? choose_(path_, is_object) : JsonUse::enter;
        use != JsonUse::enter) {
      item_ = path_.size();
      is_list = use == JsonUse::cell;
      is_positional_ = !is_list && !is_object;
    }
    if (is_list) next_value() += is_object ? '{' : '[';
    lists_ += is_list ? 1U : 0U;
    path_.emplace_back();
    return true;
  }

  bool close(char bracket) {
    path_.pop_back();
    if (lists_ != 0) {
      cells_.back().words += bracket;
      --lists_;
    }
    return end_value();
  }

  bool end_value() {
    if (item_ != path_.size()) return true;
    visit_(path_, cells_);
    cells_.clear();
    item_ = no_item;
    is_positional_ = false;
    since_item_ = 0;
    return true;
  }

  Decoder decoder_;
  Choose choose_;
  Visit visit_;
  std::string chunk_;
  std::size_t line_ = 1;        ///< Of the chunk's start.
  std::size_t since_item_ = 0;  ///< Bytes.
  std::vector<std::string> path_;
  std::size_t item_ = no_item;  ///< The depth of the item that is being read.
  std::size_t lists_ = 0;       ///< How many brackets are open in the last cell.
  bool is_positional_ = false;
  std::vector<JsonCell> cells_;
};

}  // namespace sagebrush::detail
