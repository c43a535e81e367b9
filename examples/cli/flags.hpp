#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace cli {

/// A fault in the command line itself.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Names = std::vector<std::string>;
using Text = const std::string&;

struct Flag {
  std::string name;  ///< With no dashes, it is positional.
  std::string type;  ///< Empty if it takes no value.
  std::string help;
  std::function<void(Text)> store;  ///< Throws std::invalid_argument.
  std::string group;
  bool required = false;
  std::string excludes{};
  std::string needs{};

  /// For a flag that may be repeated: stores each value after the first.
  std::function<void(Text)> store_more{};
};

/// Parses one command's arguments. The command first describes its flags, each of which stores its
/// value in a variable of the command, and then calls parse(). In the help of a count, a real or a
/// choice, `{}` stands for the value that the variable starts with.
class Flags {
 public:
  /// The help starts with `summary`.
  Flags(std::string command, std::string summary, Names words)
      : command_(std::move(command)), summary_(std::move(summary)), words_(std::move(words)) {}

  /// Sets the heading under which the help lists the flags that are described next.
  void group(std::string title) { group_ = std::move(title); }

  Flag& add(Text name, Text type, Text help, std::function<void(Text)> store);
  void positional(Text name, std::string& value, Text help);
  Flag& text(Text name, Text type, std::string& value, Text help);
  Flag& toggle(Text name, bool& value, Text help);
  Flag& count(Text name, std::size_t& value, std::size_t least, Text help,
              std::size_t most = SIZE_MAX);
  Flag& real(Text name, float& value, Text help, float limit = std::numeric_limits<float>::max());
  Flag& choice(Text name, std::string& value, const Names& choices, Text help);
  void memory(std::size_t& value);

  /// `choices` name the enumerators, in their order.
  template <class Enum>
  Flag& choice(Text name, Enum& value, const Names& choices, Text help) {
    return pick(name, choices, with_default(help, choices.at(static_cast<std::size_t>(value))),
                [&value](std::size_t i) { value = static_cast<Enum>(i); });
  }

  /// Makes it an error to give a flag two values, unless it has `store_more`. By default the last
  /// counts.
  void refuse_repeats() { refuses_repeats_ = true; }

  /// Repeats a flag that has `store_more` before each further file that follows its value, since a
  /// shell turns `--edges part-*.csv` into such words. Files are alike if `are_alike` says so, and
  /// `positionals` words stay what they are.
  void spread_patterns(std::size_t positionals, const std::function<bool(Text, Text)>& are_alike);

  /// Before parse(): whether the command line has this flag.
  bool mentions(Text name) const;

  /// Returns false if it has only printed the help. Throws UsageError.
  [[nodiscard]] bool parse();

  const std::map<std::string, std::string>& given() const { return given_; }
  bool has(Text name) const { return given_.contains(name); }

  /// Whether a flag under this heading was given.
  bool has_any_of(Text heading) const {
    return std::ranges::any_of(flags_,
                               [&](const Flag& f) { return f.group == heading && has(f.name); });
  }

  /// Whether such a flag was described.
  bool knows(Text name) const {
    return std::any_of(flags_.begin(), flags_.end(), [&](const Flag& f) { return f.name == name; });
  }

  /// Whether the help shows this flag's value as a FILE.
  bool takes_file(Text name) const {
    return std::any_of(flags_.begin(), flags_.end(), [&](const Flag& f) {
      return f.name == name && f.type.find("FILE") != std::string::npos;
    });
  }

  /// Acts as if this flag had been given, unless the user gave it or a flag that excludes it.
  void assume(Text name, Text value);

  /// The same for a default that follows from the data, and that the user should be told of.
  void choose(Text name, Text value) {
    if (has(name)) return;
    assume(name, value);
    if (has(name)) chosen_ += (chosen_.empty() ? "" : " ") + name + " " + value;
  }

  /// What choose() has added, as a command line would have it.
  Text chosen() const { return chosen_; }

  /// Stores the given values again, so that they override defaults that were found after parsing.
  void store_again() const;

 private:
  static std::string with_default(std::string help, Text value);
  Flag& pick(Text name, const Names& choices, Text help, std::function<void(std::size_t)> store);
  static void store(const Flag& flag, Text value);
  void check_names() const;
  std::string suggest_flag(Text typed) const;
  void take_repeats(const Flag& flag, const Names& values);
  const Flag* find(Text word) const;

  std::string command_;
  std::string summary_;
  Names words_;
  std::string group_ = "Options";
  std::deque<Flag> flags_;
  std::map<std::string, std::string> given_;
  std::map<std::string, Names> repeats_;  ///< All the values of each flag that has `store_more`.
  std::string chosen_;
  bool refuses_repeats_ = false;
};

}  // namespace cli
