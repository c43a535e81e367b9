#include <initializer_list>
#include <sagebrush/data/import.hpp>
#include <sagebrush/import/folders/graphbolt_index.hpp>
#include <string>

#include "support/check.hpp"
#include "support/importing.hpp"

namespace {

std::string expanded_yaml(const std::string& yaml) {
  return sb::detail::YamlExpander::read(sb::detail::Blob::in_memory("a.yaml", yaml)).dump();
}

/// A GraphBolt folder's description. Each of `arrays` is a domain and a name, such as "node x".
sb::FoundSources graphbolt_with(std::initializer_list<std::string> arrays) {
  std::string yaml = "graph: {nodes: [{num: 4}], edges: [{path: e.npy}]}\nfeature_data:\n";
  for (const std::string& array : arrays) {
    const std::string name = array.substr(5);
    yaml += sb::detail::text("- {domain: ", array.substr(0, 4), ", name: ", name, ", path: ", name,
                             ".npy}\n");
  }
  const test::TempDir folder;
  test::write_file(folder / "metadata.yaml", yaml);
  return sb::find_sources(folder.path(), folder.path()).value_or(sb::FoundSources());
}

}  // namespace

TEST_CASE("YAML's anchors, merge keys and folded text are written out") {
  CHECK(expanded_yaml("\xEF\xBB\xBF  a: >-\r\n    one\r\n    two\r\n  b: ~\r\n") ==
        R"({"a":"one two","b":null})");
  CHECK(expanded_yaml("- &p {x: 1, y: 1}\n- &q {y: 2, z: 2}\n- {x: 3, <<: [*p, *q]}\n- <<: *q\n") ==
        R"([{"x":"1","y":"1"},{"y":"2","z":"2"},{"x":"3","y":"1","z":"2"},{"y":"2","z":"2"}])");
}

TEST_CASE("YAML that could be misread, or could grow without end, is refused") {
  CHECK_FAILS(expanded_yaml("a: 1\n   b: 2\n"), "a.yaml", "line 2", "not valid YAML");
  CHECK_FAILS(expanded_yaml("a: 1\na: 2\n"), "line 2", "'a' is given twice");
  CHECK_FAILS(expanded_yaml("a: *b\n"), "line 1", "anchor");
  CHECK_FAILS(expanded_yaml("[a]: 1\n"), "a key is a list");
  CHECK_FAILS(expanded_yaml("<<: 1\n"), "not a map");
  CHECK_FAILS(expanded_yaml("a: &a [*a]\n"), "32 deep");
  CHECK_FAILS(expanded_yaml("&a {<<: *a}\n"), "32 deep");
  CHECK_FAILS(expanded_yaml(std::string(33, '[') + std::string(33, ']')), "32 deep");
  CHECK_FAILS(expanded_yaml(std::string(5000, '[') + std::string(5000, ']')), "32 deep");
  CHECK_FAILS(expanded_yaml(std::string(sb::KiB(128) + 1, ' ')), "larger than 128");

  std::string doubling = "- &a0 []\n";
  for (int i = 0; i < 28; ++i)
    doubling += sb::detail::text("- &a", i + 1, " [*a", i, ", *a", i, "]\n");
  CHECK_FAILS(expanded_yaml(doubling), "aliases", "100000 values");
  std::string repeated = "- &a " + std::string(50'000, 'x');
  for (int i = 0; i < 30; ++i) repeated += "\n- *a";
  CHECK_FAILS(expanded_yaml(repeated), "aliases", "of text");
}

TEST_CASE("GraphBolt's arrays are taken only for what their names say") {
  const sb::FoundSources timed =
      graphbolt_with({"edge timestamp", "node defeated", "node Paper_Features", "node label"});
  CHECK(timed.sources.features.path.filename() == "Paper_Features.npy");
  CHECK(timed.sources.labels.path.filename() == "label.npy");
  for (const sb::SourceFile& file : {timed.sources.edge_features, timed.sources.edge_weights})
    CHECK((file.path.empty() && file.unsettled.empty()));
  CHECK_SAYS(test::sorted_words(timed.notes), "edge array 'timestamp'", "node array 'defeated'");

  const sb::ImportSources two =
      graphbolt_with({"node feat_0", "node feat_1", "edge feat", "edge feat2"}).sources;
  CHECK_SAYS(two.features.unsettled, "metadata.yaml", "'feat_0' and 'feat_1'", "--features ");
  CHECK_SAYS(two.edge_features.unsettled, "'feat' and 'feat2'", "--edge-features ");
  CHECK_SAYS(graphbolt_with({"node year", "node bert"}).sources.features.unsettled,
             "'year' and 'bert'", "--features ");
  CHECK(graphbolt_with({}).sources.features.unsettled.empty());
}

TEST_CASE("Only a metadata.yaml with a graph makes a folder GraphBolt's") {
  const test::TempDir folder;
  const auto found_with = [&](const char* yaml) {
    test::write_file(folder / "metadata.yaml", yaml);
    return sb::find_sources(folder.path(), folder.path());
  };
  for (const char* other : {"", "words", "about:\n  graph: {a: 1}\n", "graph: cora\n", "a: [\n"})
    CHECK(!found_with(other));
  CHECK_FAILS(found_with("graph:\n  nodes: [\n"), "metadata.yaml", "not valid YAML");
  CHECK_FAILS(found_with("graph:\n  nodes: {num: 4}\n"), "'nodes' is not a list");
  CHECK_FAILS(found_with("graph:\n  nodes: [{num: -4}]\n"), "no number of nodes");
  CHECK_FAILS(found_with("graph_topology: {path: a}\n"), "preprocessed");
  const auto typed = found_with(R"({"graph": {"nodes": [{"num": 4}], "edges": [{}, {}]}})");
  CHECK_SAYS(typed.value_or(sb::FoundSources()).sources.edges.unsettled, "lists 2", "--edges");
}
