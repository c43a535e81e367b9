#include <cstddef>
#include <nlohmann/json.hpp>
#include <sagebrush/import/formats/yaml.hpp>
#include <string>
#include <vector>

#include "support/check.hpp"
#include "support/inputs.hpp"

namespace {

using sb::detail::Document;
using Tree = nlohmann::json;

// NOLINTBEGIN(misc-no-recursion)
Tree tree_of(const Document& document) {
  const bool is_map = document.kind == Document::Kind::map;
  if (const auto count = document.count()) return *count;
  if (!is_map && document.kind != Document::Kind::list)
    return document.is_null() ? Tree() : Tree(document.text);
  Tree tree = is_map ? Tree::object() : Tree::array();
  for (const Document& item : document.items)
    (is_map ? tree[item.key] : tree.emplace_back()) = tree_of(item);
  return tree;
}

std::string awkward_string(test::Random& random) {
  const std::vector<std::string> pieces{"a",  "7",  " ",  ": ", " #", "- ", "'",
                                        "\"", "\\", "\n", "[",  "é",  "€"};
  std::string string;
  for (auto left = random.below(5); left > 0; --left) string += pieces[random.below(pieces.size())];
  return string;
}

Tree random_tree(test::Random& random, int depth) {
  switch (random.below(depth == 0 ? 3 : 9)) {
    case 0: return nullptr;
    case 1: return random.below(1000000);
    case 2: return awkward_string(random);
    default: break;
  }
  Tree tree = random.below(2) == 0 ? Tree::object() : Tree::array();
  for (auto left = random.below(4); left > 0; --left) {
    const Tree item = random_tree(random, depth - 1);
    (tree.is_object() ? tree[awkward_string(random)] : tree.emplace_back()) = item;
  }
  return tree;
}

/// What follows a key's colon or an item's dash.
std::string yaml_of(const Tree& tree, std::size_t indent, test::Random& random) {
  if (!tree.is_structured() || tree.empty() || random.below(5) == 0)
    return " " + tree.dump() + (random.below(2) == 0 ? " # it's: a note\r\n" : "\n");
  std::string yaml = "\n";
  for (const auto& item : tree.items()) {
    const std::size_t inner = indent + 2 + random.below(2);
    std::string value = yaml_of(item.value(), inner, random);
    // An item's first key may share the dash's line.
    if (tree.is_array() && value[0] == '\n' && random.below(2) == 0) value.erase(0, indent + 2);
    yaml.append(indent, ' ')
        .append(tree.is_array() ? "-" : Tree(item.key()).dump() + ":")
        .append(value);
  }
  return yaml;
}
// NOLINTEND(misc-no-recursion)

Tree from_yaml(const std::string& yaml) {
  return tree_of(sb::detail::YamlParser::read(sb::detail::Blob::in_memory("a.yaml", yaml)));
}

Tree from_json(const std::string& json) {
  return tree_of(sb::detail::read_json_object(sb::detail::Blob::in_memory("a.json", json)));
}

}  // namespace

TEST_CASE("Random trees come back from JSON and from YAML") {
  test::Random random(6);
  for (int round = 0; round < 200; ++round) {
    const Tree tree{{"root", random_tree(random, 4)}};
    const std::string yaml = yaml_of(tree, 0, random);
    INFO(yaml);
    CHECK(from_json(tree.dump((round % 3) - 1, ' ', round % 2 == 0)).dump() == tree.dump());
    CHECK(from_yaml(yaml).dump() == tree.dump());
  }
}

TEST_CASE("YAML is read as people and PyYAML write it") {
  CHECK(
      from_yaml("---\n# A note\ngraph:\n  edges:\n  - path: a b/c#1.csv\n    type: u:to:v\n\n"
                "  - {num: 3, name: 'it''s'}\n  none:\ntasks: []\n")
          .dump() ==
      R"({"graph":{"edges":[{"path":"a b/c#1.csv","type":"u:to:v"},{"name":"it's","num":3}],"none":null},"tasks":[]})");
}

TEST_CASE("Documents that could be misread are refused by line") {
  CHECK_FAILS(from_yaml("a: 1\n   b: 2\n"), "a.yaml", "line 2", "indentation");
  CHECK_FAILS(from_yaml("a:\n\tb: 2\n"), "line 2", "a tab");
  CHECK_FAILS(from_yaml("a: &x 1\n"), "line 1", "anchor");
  CHECK_FAILS(from_yaml("a: 1\nb\n"), "line 2", "colon");
  CHECK_FAILS(from_yaml("a: 1\na: 2\n"), "'a' is given twice");
  CHECK_FAILS(from_json("{\"a\": 1,\n\"a\": 2}"), "a.json", "line 2", "twice");
  CHECK_FAILS(from_json("{\"a\": [1, 2}"), "bracket");
  CHECK_FAILS(from_json("{\"a\": \"b}"), "quote");
  CHECK_FAILS(from_json("{} {}"), "more text");
  CHECK_FAILS(from_json("{\"a\":" + std::string(32, '[')), "32 deep");
  CHECK_FAILS(from_json(std::string(sb::MiB(1) + 1, ' ')), "1 MiB");
  std::string dashes;
  for (int i = 0; i < 33; ++i) dashes += "- ";
  CHECK_FAILS(from_yaml(dashes + "a"), "32 deep");
}
