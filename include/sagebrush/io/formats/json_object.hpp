#pragma once

// The top level of a small JSON file that describes a dataset.
//
// The umbrella header includes this one. So nlohmann/json builds no tree here, and a build that
// defines SAGEBRUSH_SEPARATE_FUNCTIONS includes that library only in sagebrush.cpp.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

/// One key of an object, and what our readers need of its value.
struct JsonMember {
  std::string key{};
  bool is_null = true;
  std::string text{};                  ///< Of a string.
  std::optional<std::size_t> count{};  ///< Of a whole number that is not negative.

  /// For each item of a list, its count.
  std::vector<std::optional<std::size_t>> counts{};
};

inline constexpr std::size_t deepest_metadata = 32;

/// All of a small file, less any byte-order mark.
[[gnu::cold]] inline std::string metadata_text(const Blob& file) {
  if (file.size() > MiB(1))
    fail(file.path(), ": the file is larger than 1 MiB; check that this is the right file");
  const std::size_t mark = file.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  return file.read_text(mark, file.size() - mark);
}

/// A null member if there is none with that key.
[[gnu::cold]] inline JsonMember json_member(const std::vector<JsonMember>& object,
                                            std::string_view key) {
  for (const JsonMember& member : object) {
    if (member.key == key) return member;
  }
  return {};
}

}  // namespace sagebrush::detail

#if defined(SAGEBRUSH_SEPARATE_FUNCTIONS) && !defined(SAGEBRUSH_EMIT_FUNCTIONS)

namespace sagebrush::detail {
std::optional<std::vector<JsonMember>> read_json_object(const Blob& file);
}  // namespace sagebrush::detail

#else

#include <cstdint>
#include <exception>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>

namespace sagebrush::detail {

/// Takes the events of nlohmann's SAX parser. Its functions throw rather than return false.
class JsonMemberCollector {
 public:
  JsonMemberCollector(const std::filesystem::path& path, std::vector<JsonMember>& members)
      : path_(path), members_(members) {}

  bool null() { return keys_.size() == 1 || value(); }
  bool boolean(bool) { return value(); }
  bool number_integer(std::int64_t) { return value(); }  // Only negative ones come here.
  bool number_unsigned(std::uint64_t number) { return value(number); }
  bool number_float(double, const std::string&) { return value(); }
  bool binary(nlohmann::json::binary_t&) { return value(); }
  [[gnu::cold, gnu::noinline]] bool string(std::string& words) {
    if (keys_.size() == 1) members_.back().text = words;
    return value();
  }

  bool start_object(std::size_t) { return enter(false); }
  bool start_array(std::size_t) { return enter(true); }
  bool end_array() { return end_object(); }
  [[gnu::cold, gnu::noinline]] bool end_object() {
    keys_.pop_back();
    return true;
  }

  [[gnu::cold, gnu::noinline]] bool key(std::string& name) {
    if (!keys_.back().insert(name).second)
      fail(path_, ": '", printable(name), "' is given twice; remove one");
    if (keys_.size() == 1) members_.push_back({name});
    return true;
  }

  /// nlohmann's message has a code in brackets, and then the line, the column and the cause.
  [[gnu::cold, gnu::noinline]] bool parse_error(std::size_t, const std::string&,
                                                const std::exception& error) {
    const std::string_view message = error.what();
    fail(path_, ": this is not valid JSON (", printable(message.substr(message.find(' ') + 1)),
         "); correct the file");
  }

 private:
  [[gnu::cold, gnu::noinline]] bool value(std::optional<std::size_t> count = std::nullopt) {
    if (keys_.size() == 1) {
      members_.back().is_null = false;
      members_.back().count = count;
    }
    if (keys_.size() == 2 && member_is_list_) members_.back().counts.push_back(count);
    return true;
  }

  [[gnu::cold, gnu::noinline]] bool enter(bool is_list) {
    if (keys_.size() == deepest_metadata)
      fail(path_, ": it is nested more than ", deepest_metadata, " deep; correct the file");
    if (keys_.size() == 1) member_is_list_ = is_list;
    value();
    keys_.emplace_back();
    return true;
  }

  const std::filesystem::path& path_;
  std::vector<JsonMember>& members_;
  std::vector<std::set<std::string>> keys_;  ///< Those seen so far in each open container.
  bool member_is_list_ = false;
};

/// The members in the file's order. Nothing if the file does not start as an object does.
SAGEBRUSH_OUT_OF_LINE std::optional<std::vector<JsonMember>> read_json_object(const Blob& file) {
  const std::string json = metadata_text(file);
  const std::size_t start = json.find_first_not_of(" \t\r\n");
  if (start == std::string::npos || json[start] != '{') return std::nullopt;
  // nlohmann would take it for the end of the text.
  if (const std::size_t zero = json.find('\0'); zero != std::string::npos)
    fail(file.path(), ": this is not valid JSON (byte ", zero, " is NUL); save it as UTF-8");
  std::vector<JsonMember> members;
  JsonMemberCollector collector(file.path(), members);
  nlohmann::json::sax_parse(json, &collector);
  return members;
}

}  // namespace sagebrush::detail

#endif
