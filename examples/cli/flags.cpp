// The only file that includes CLI11, which is slow to compile.

#include "flags.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <iostream>
#include <sstream>

#include "spelling.hpp"
#include "values.hpp"

namespace cli {
namespace {

/// The words that a flag of the type `mean|sum|max` takes. Capitals stand for the user's own.
Names words_of_type(Text type) {
  Names words;
  std::istringstream parts(type);
  for (std::string word; std::getline(parts, word, '|');) {
    if (!word.empty() && std::islower(static_cast<unsigned char>(word[0])) != 0)
      words.push_back(word);
  }
  return words;
}

}  // namespace

std::string Flags::with_default(std::string help, Text value) {
  const std::size_t at = help.find("{}");
  if (at != std::string::npos) help.replace(at, 2, value);
  return help;
}

Flag& Flags::add(Text name, Text type, Text help, std::function<void(Text)> store) {
  return flags_.emplace_back(Flag{name, type, help, std::move(store), group_});
}

void Flags::positional(Text name, std::string& value, Text help) {
  text(name, "PATH", value, help).required = true;
}

Flag& Flags::text(Text name, Text type, std::string& value, Text help) {
  return add(name, type, help, [&value](Text given) {
    if (given.empty()) refuse(given, "a path");
    value = given;
  });
}

Flag& Flags::toggle(Text name, bool& value, Text help) {
  return add(name, "", help, [&value](Text) { value = true; });
}

Flag& Flags::count(Text name, std::size_t& value, std::size_t least, Text help, std::size_t most) {
  const std::string shown = with_default(help, std::to_string(value));
  return add(name, "N", shown, [&value, least, most](Text given) {
    value = parse_integer(given, least);
    if (value > most) refuse(given, "at most " + std::to_string(most));
  });
}

Flag& Flags::real(Text name, float& value, Text help, float limit) {
  std::ostringstream start;
  start << value;
  return add(name, "X", with_default(help, start.str()),
             [&value, limit](Text given) { value = parse_real(given, limit); });
}

Flag& Flags::choice(Text name, std::string& value, const Names& choices, Text help) {
  return pick(name, choices, with_default(help, value),
              [&value, choices](std::size_t i) { value = choices[i]; });
}

void Flags::memory(std::size_t& value) {
  add("--memory", "SIZE", "The budget, such as 1.7GiB [four fifths of what is available]",
      [&value](Text given) { value = parse_size(given); });
}

Flag& Flags::pick(Text name, const Names& choices, Text help,
                  std::function<void(std::size_t)> store) {
  const std::string list = joined(choices, "|");
  return add(name, list, help, [choices, list, store = std::move(store)](Text given) {
    const auto found = std::find(choices.begin(), choices.end(), given);
    if (found == choices.end()) refuse(given, "one of " + list);
    store(static_cast<std::size_t>(found - choices.begin()));
  });
}

void Flags::store(const Flag& flag, Text value) {
  try {
    flag.store(value);
  } catch (const std::invalid_argument& error) {
    throw UsageError(flag.name + ": " + error.what() + suggestion(value, words_of_type(flag.type)));
  }
}

std::string Flags::suggest_flag(Text typed) const {
  // What PyTorch and PyG call some of them.
  const std::map<std::string, std::string> synonyms = {
      {"learningrate", "--lr"}, {"numneighbors", "--fanouts"}, {"aggr", "--aggregator"}};
  const auto synonym = synonyms.find(plain_spelling(typed));
  if (synonym != synonyms.end() && knows(synonym->second))
    return suggestion(synonym->second, {synonym->second});
  Names names = {"--help"};
  for (const Flag& flag : flags_) {
    if (flag.name.starts_with('-')) names.push_back(flag.name);
  }
  return suggestion(typed, names);
}

/// CLI11 would first complain of the required flag that a mistyped one was meant to be.
void Flags::check_names() const {
  if (mentions("--help") || mentions("-h")) return;
  for (std::size_t i = 0; i < words_.size() && words_[i] != "--"; ++i) {
    const std::string name = words_[i].substr(0, words_[i].find('='));
    if (name.size() < 2 || name[0] != '-' || std::isdigit(static_cast<unsigned char>(name[1])) != 0)
      continue;
    const Flag* const flag = find(name);
    if (flag == nullptr) throw UsageError(command_ + " has no flag " + name + suggest_flag(name));
    if (!flag->type.empty() && name == words_[i]) ++i;  // Its value may start with a dash.
  }
}

bool Flags::parse() {
  check_names();
  CLI::App app("", "sagebrush " + command_);
  for (const Flag& flag : flags_) {
    const auto take = [this, &flag](Text value) {
      store(flag, value);
      given_[flag.name] = value;
    };
    CLI::Option* const option =
        flag.type.empty() ? app.add_flag_callback(
                                flag.name, [take] { take(""); }, flag.help)
                          : app.add_option_function<std::string>(flag.name, take, flag.help)
                                ->type_name(flag.type);
    option->group(flag.group)->required(flag.required);
    if (flag.name.starts_with('-')) option->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  }
  for (const Flag& flag : flags_) {
    if (!flag.excludes.empty()) app.get_option(flag.name)->excludes(flag.excludes);
    if (!flag.needs.empty()) app.get_option(flag.name)->needs(flag.needs);
  }
  try {
    app.parse(Names(words_.rbegin(), words_.rend()));
  } catch (const CLI::Success& request) {
    std::cout << summary_ << '\n';  // CLI11 would reflow the examples.
    app.exit(request);
    return false;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }
  for (const Flag& flag : flags_) take_repeats(flag, app.get_option(flag.name)->results());
  if (!repeats_.empty()) store_again();
  return true;
}

void Flags::take_repeats(const Flag& flag, const Names& values) {
  if (values.size() < 2) return;
  const auto other =
      std::find_if(values.begin(), values.end(), [&](Text value) { return value != values[0]; });
  if (flag.store_more) {
    repeats_[flag.name] = values;
    given_[flag.name] = values[0];
  } else if (refuses_repeats_ && other != values.end()) {
    throw UsageError(flag.name + " is given twice, as '" + values[0] + "' and '" + *other +
                     "'; give it once");
  }
}

const Flag* Flags::find(Text word) const {
  const auto is_named = [&](const Flag& flag) {
    return flag.name == word.substr(0, word.find('='));
  };
  const auto flag = std::find_if(flags_.begin(), flags_.end(), is_named);
  return word.starts_with("--") && flag != flags_.end() ? &*flag : nullptr;
}

bool Flags::mentions(Text name) const {
  return std::any_of(words_.begin(), words_.end(),
                     [&](Text word) { return word.substr(0, word.find('=')) == name; });
}

void Flags::spread_patterns(std::size_t positionals,
                            const std::function<bool(Text, Text)>& are_alike) {
  std::vector<const Flag*> owners(words_.size());  // Of the words that may be further files.
  std::size_t free_words = 0;
  const Flag* flag = nullptr;
  std::string value;
  for (std::size_t i = 0; i < words_.size(); ++i) {
    if (words_[i].starts_with("--")) {
      flag = find(words_[i]);
      const std::size_t equals = words_[i].find('=');
      const bool takes_next = flag != nullptr && !flag->type.empty() && equals == std::string::npos;
      value = takes_next && i + 1 < words_.size() ? words_[++i] : words_[i].substr(equals + 1);
      continue;
    }
    ++free_words;
    if (flag != nullptr && (!flag->store_more || !are_alike(value, words_[i]))) flag = nullptr;
    owners[i] = flag;
  }
  Names spread;
  for (std::size_t i = 0; i < words_.size(); ++i) {
    if (owners[i] != nullptr && free_words > positionals) {
      spread.push_back(owners[i]->name);
      --free_words;
    }
    spread.push_back(words_[i]);
  }
  words_ = std::move(spread);
}

void Flags::assume(Text name, Text value) {
  const auto is_named = [&](const Flag& flag) { return flag.name == name; };
  const auto is_against = [&](const Flag& flag) { return flag.excludes == name && has(flag.name); };
  const auto flag = std::find_if(flags_.begin(), flags_.end(), is_named);
  if (flag == flags_.end()) throw UsageError("this version has no " + name);
  if (has(name) || has(flag->excludes) || std::any_of(flags_.begin(), flags_.end(), is_against))
    return;
  store(*flag, value);
  given_[name] = value;
}

void Flags::store_again() const {
  for (const Flag& flag : flags_) {
    if (has(flag.name)) store(flag, given_.at(flag.name));
    const auto values = repeats_.find(flag.name);
    if (values == repeats_.end()) continue;
    Flag more = flag;
    more.store = flag.store_more;
    for (std::size_t i = 1; i < values->second.size(); ++i) store(more, values->second[i]);
  }
}

}  // namespace cli
