// JSON, GraphML, adjacency lists and matrices, and tables whose cells are more than a number.

#include <sagebrush/import/node_list.hpp>
#include <string>
#include <vector>

#include "support/importing.hpp"
#include "support/inputs.hpp"
#include "support/packing.hpp"
#include "support/paths.hpp"

namespace {

std::string graph_in(const char* name, const std::string& text,
                     sb::EdgeFormat format = sb::EdgeFormat::automatic) {
  const test::Desk desk;
  return desk.shown({.edges = desk.file(name, text), .edge_format = format},
                    &test::Imported::edges);
}

sb::ImportSources square_with(const test::Desk& desk, const char* name,
                              const std::string& features) {
  return {.edges = desk.file("square.csv", "src,dst\n0,1\n1,2\n2,3\n3,0\n"),
          .features = desk.file(name, features)};
}

}  // namespace

TEST_CASE("NetworkX's and pandas' files give the graph that was saved") {
  // make_text_fixtures.py: ann - bob - café with weights, and dee alone.
  const test::fs::path folder = test::fs::path(test::fixtures_folder) / "text";
  const test::Desk desk;
  const std::string both_ways = "ann>bob*2 bob>ann*2 bob>caf\xC3\xA9*0.5 caf\xC3\xA9>bob*0.5";
  for (const char* name : {"graph.graphml", "node_link.json"}) {
    INFO(name);
    sb::ImportSources sources =
        sb::find_sources(folder / name).value_or(sb::FoundSources()).sources;
    CHECK_FAILS(desk.import(sources), "--labels-columns club");
    sources.labels.columns = {"club"};
    const test::Imported got = desk.import(sources);
    CHECK(got.edges() == both_ways);
    CHECK(got.features() == "ann=31 bob=45.5 caf\xC3\xA9=28 dee=60");
    CHECK(got.labels() == "ann=red bob=blue caf\xC3\xA9=red dee=blue");
    CHECK_SAYS(desk.import({.edges = {folder / name}}).notes(), "attributes were left out");
  }
  for (const char* name : {"graph.graphml", "node_link.json", "matrix.csv"}) {
    INFO(name);
    const test::Imported got = desk.import({.edges = {folder / name}});
    CHECK(got.edges() == both_ways);
    CHECK(got.ids.back() == "dee");
  }
  for (const char* name : {"records.jsonl", "records.json"})
    CHECK(desk.import({.edges = {folder / name}, .undirected = true}).edges() == both_ways);
  for (const char* name : {"graph.adjlist", "lists.json"}) {
    const test::Imported got = desk.import({.edges = {folder / name}, .undirected = true});
    CHECK(got.edges() == "ann>bob bob>ann bob>caf\xC3\xA9 caf\xC3\xA9>bob");
    CHECK(got.ids.size() == 4);
  }
  const auto refuses = [&](const char* name, const char* format, const char* cure) {
    CHECK_FAILS(sb::import_dataset(folder / name, desk / "refused"), name, format, cure);
  };
  refuses("graph.gml", "GML", "networkx.read_gml");
  refuses("graph.gexf", "GEXF", "networkx.read_gexf");
  refuses("graph.net", "Pajek", "networkx.read_pajek");
  refuses("edges.xlsx", "Excel workbook", "pandas.read_excel");
  refuses("edges.pkl", "Python pickle", "pandas.read_pickle");
  refuses("columns.json", "whole columns", "orient='records'");
  CHECK_FAILS(desk.import({.edges = {folder / "pickled.npz"}}), "pickled", "scipy.sparse.save_npz");
}

TEST_CASE("JSON in any usual layout gives the same edges") {
  const std::string lines = R"({"source":1,"target":2})" + std::string("\r\n\r\n") +
                            R"({"target":"30","source":2.0,"x":{"y":[1,{"z":2}]}})";
  for (const std::string json :
       {lines.c_str(), "\xEF\xBB\xBF [{\"from\": 1, \"to\": 2},\n {\"from\": 2, \"to\": 30}]",
        "[[1, 2], [2, 30]]", "[\"1\",\"2\"]\n[\"2\",\"30\"]\n",
        R"({"1": [2], "2": [30], "30": []})",
        R"({"links": [{"source": 1, "target": 2}, [2, 30]], "nodes": [1, {"id": 2}, 30]})"}) {
    INFO(json);
    CHECK(graph_in("e", json) == "1>2 2>30");
    CHECK(graph_in("e.json.gz", test::gzipped(json)) == "1>2 2>30");
  }
  CHECK(graph_in("e", R"({"source": "a,\"b\"", "target": "#c"})") == "a,\"b\">#c");
  CHECK_SAYS(graph_in("e", "{\"source\":1,\"target\":2}\n{\"source\":1,\"target\":NaN}"), "line 2",
             "not valid JSON");
  CHECK_SAYS(graph_in("e", "{\"source\":1,\"target\":2}\n{\"source\":1}"), "row 2 has an empty id");
  CHECK(graph_in("e", R"({"links": [{"source": "a", "target": "b", "from": 2010, "to": 2015}]})") ==
        "a>b");
  CHECK_SAYS(graph_in("e", R"({"nodes": [1, 2], "adjacency": [[{"id": 2}], []]})"),
             "no list called links");
  CHECK_SAYS(graph_in("e", R"({"nodes": ["a", "b"], "links": [[0, 1]]})"), "places in the list");
  CHECK_SAYS(graph_in("e", R"({"edges": [[0, 1, 2, 3], [1, 2, 3, 0]]})"), "whole columns");
  CHECK_SAYS(graph_in("e", R"({"u": [0, 1, 2], "v": [1, 2, 0]})"), "whole columns");
  CHECK_SAYS(graph_in("e", R"({"0": {"1": {"weight": 2}}})"), "to_dict_of_lists");
  CHECK_SAYS(graph_in("e", "[[1, 2], [2, 30"), "not valid JSON");
  CHECK_SAYS(graph_in("e", "{\"source\":\"caf\xE9\",\"target\":2}"), "--edges-encoding");
  CHECK_SAYS(graph_in("e.json", std::string(100, '[')), "nested more than 32");

  const test::Desk desk;
  const sb::SourceFile huge =
      desk.file("e.json", "[[\"" + std::string(sb::MiB(1), 'x') + "\", 2]]");
  CHECK_FAILS(desk.import({.edges = huge}, {.memory = sb::MiB(10)}), "records is larger than 256",
              "--memory");
}

TEST_CASE("JSON maps give classes, splits and features") {
  const test::Desk desk;
  sb::ImportSources sources =
      square_with(desk, "x.json", R"({"0": [2, 5], "2": [5], "1": [1], "3": []})");
  sources.labels = desk.file("y.json", R"({"0": 1, "1": 0, "3": null, "2": 1})");
  for (const char* splits : {R"({"tr": [0, 1], "va": [2], "te": [3]})",
                             R"({"3": "test", "0": "train", "1": "train", "2": "val"})"}) {
    sources.splits = desk.file("role.json", splits);
    const test::Imported got = desk.import(sources);
    CHECK(got.features() == "0=0,0,1,0,0,1 1=0,1,0,0,0,0 2=0,0,0,0,0,1 3=0,0,0,0,0,0");
    CHECK(got.labels() == "0=1 1=0 2=1");
    CHECK(got.splits() == "0 1 | 2 | 3");
    CHECK(sb::read_node_list(got.dataset, desk.file("ids.json", "[3, 1]")).nodes ==
          std::vector{3U, 2U});
  }
  sources = square_with(desk, "x.json", R"({"0": [0, 1], "1": [1, 2], "2": [0, 2], "3": [2, 1]})");
  CHECK_FAILS(desk.import(sources), "--features-format table or indices");
  sources.feature_format = sb::FeatureFormat::table;
  CHECK(desk.import(sources).features() == "0=0,1 1=1,2 2=0,2 3=2,1");
  sources.feature_format = sb::FeatureFormat::indices;
  CHECK(desk.import(sources).features() == "0=1,1,0 1=0,1,1 2=1,0,1 3=0,1,1");
}

TEST_CASE("GraphML heeds defaults, directions and its limit") {
  const std::string graph = R"(<?xml version="1.0" encoding="ISO-8859-1"?><graphml>
    <key id="w" for="edge" attr.name="weight"><default>3</default></key>
    <graph edgedefault="directed"><node id="a&amp;b"><graph><node id="c"/></graph></node>
    <edge source="a&amp;b" target="c"><data key="w">2</data></edge>
    <node id="d"/><edge source="c" target="d" directed="false"/></graph></graphml>)";
  CHECK(graph_in("g", graph) == "a&b>c*2 c>d*3 d>c*3");
  CHECK_SAYS(graph_in("g", graph.substr(0, 200)), "XML is damaged");
  CHECK_SAYS(graph_in("g", "<graphml><graph/><graph/></graphml>"), "exactly one graph");
  const test::Desk desk;
  const sb::SourceFile large = desk.file("g", test::gzipped(graph + std::string(sb::MiB(3), ' ')));
  CHECK_FAILS(desk.import({.edges = large}, {.memory = sb::MiB(10)}), "read whole", "--memory");
}

TEST_CASE("Adjacency lists and matrices give their edges") {
  CHECK(graph_in("g.adjlist", "1 2 3\n2 3 1\n") == "1>2 1>3 2>1 2>3");
  for (const char* list :
       {"a b c\nb\n", "a: b, c\nb:\n", "a,b,c\nb,,\n", "# list\na\tb\tc\r\nb\r\n"})
    CHECK(graph_in("g", list, sb::EdgeFormat::adjlist) == "a>b a>c");
  CHECK_SAYS(graph_in("g", "1 2 3\n2 3\n3 1\n"), "--edges-format adjlist");
  CHECK_SAYS(graph_in("g.adjlist", "0,\"1,2\"\n"), "where one name belongs");
  CHECK_SAYS(graph_in("g.adjlist", "node neighbours\n0 1 2\n"), "--edges-header");

  for (const char* matrix :
       {",a,b,c\na,0,1,0\nb,0,0,0.5\nc,0,0,0\n", "node;a;b;c\nc;;;\nb;;;0,5\na;;1;\n",
        "\"a\" \"b\" \"c\"\n\"a\" 0 1 0\n\"b\" 0 0 0.5\n\"c\" 0 0 0\n"})
    CHECK(graph_in("m", matrix) == "a>b*1 b>c*0.5");
  CHECK(graph_in("m", ",0,1,2,3\n0,0,1,0,0\n1,0,0,0,0\n2,0,0,0,1\n3,0,0,0,0\n") == "0>1 2>3");
  CHECK(graph_in("m", "0 1 0\n0 0 1\n0 0 0\n", sb::EdgeFormat::matrix) == "0>1 1>2");
  CHECK(graph_in("m", "a,b\n0,1\n0,0\n", sb::EdgeFormat::matrix) == "a>b");
  CHECK_SAYS(graph_in("m", "0 1 0\n0 0 1\n", sb::EdgeFormat::matrix), "2 rows and 3 columns");

  const test::Desk desk;
  sb::ImportSources unnamed{.edges = desk.file("m", "0 1 0\n0 0 1\n0 0 0\n"),
                            .first_id = 1,
                            .edge_format = sb::EdgeFormat::matrix};
  CHECK(desk.import(unnamed).edges() == "1>2 2>3");
  unnamed.features = desk.file("x", "id,size\nc,1\nb,2\na,3\n");
  CHECK(desk.import(unnamed).edges() == "b>a c>b");
  sb::SourceFile rectangle = desk.file("m", ",w,x,y,z\na,0,1,0,1\nb,1,0,1,0\n");
  rectangle.text.header = true;
  CHECK_FAILS(desk.import({.edges = rectangle}), "looks like a matrix");
}

TEST_CASE("A cell may hold a vector, however it is printed") {
  const test::Desk desk;
  for (const std::string cell :
       {"\"0.5,1,2\"", "\"[0.5, 1, 2]\"", "[0.5 1.  2. ]", "\"[0.5\n 1 2]\"", "0.5 1 2", "0.5;1;2",
        "\"0,5 1 2\"", "\"(0.5, 1, 2)\"",
        "\"[np.float64(0.5), np.float64(1.0), np.float64(2.0)]\""}) {
    INFO(cell);
    std::string table = "node_id,label,size,feat\n";
    for (int i = 0; i < 4; ++i) table += sb::detail::text(i, ",", i % 2, ",", i, ",", cell, "\n");
    const test::Imported got = desk.import(square_with(desk, "x.csv", table));
    CHECK(got.features() == "0=0,0.5,1,2 1=1,0.5,1,2 2=2,0.5,1,2 3=3,0.5,1,2");
    CHECK(got.labels() == "0=0 1=1 2=0 3=1");
    CHECK(got.dataset.schema().feature_names.back() == "feat[2]");
  }
  const auto features = [&](const std::string& table) {
    return desk.shown(square_with(desk, "x", table), &test::Imported::features);
  };
  CHECK(features("id\tfeature\n0\t0,1,0\n1\t1,0,0\n2\t0,0,1\n3\t1,1,0\n") ==
        "0=0,1,0 1=1,0,0 2=0,0,1 3=1,1,0");
  CHECK_SAYS(features("id\tf\n0\t0,1,0\n1\t1,0,0,1\n"), "line 3 has 4 numbers",
             "--features-format indices");
  CHECK_SAYS(features("id\tf\n0\t1,234,567\n1\t2,345,678\n"), "'1,234,567'", "no number");
  CHECK_SAYS(features("id,f\n0,[0.1 0.2 ... 0.9]\n1,[0.1 0.2 ... 0.8]\n"),
             "NumPy has shortened it");
  CHECK_SAYS(features("id,f\n0,[1 2]\n1,[1 nan]\n"), "line 3", "--fill");
}

TEST_CASE("A column of words becomes one-hot features when it is named") {
  const test::Desk desk;
  sb::ImportSources sources = square_with(
      desk, "x",
      "id,size,tags,region\n0,1.5,a|b,north\n1,2.5,b,south\n2,0.5,,north\n3,3.5,b|a,NA\n");
  sources.labels = desk.file("y", "id,label\n0,x\n1,y\n");
  CHECK_FAILS(desk.import(sources), "line 2", "--features-categorical tags,region");
  sources.categorical = {"tags", "region"};
  const test::Imported got = desk.import(sources);
  CHECK(got.features() == "0=1.5,1,1,1,0 1=2.5,0,1,0,1 2=0.5,0,0,1,0 3=3.5,1,1,0,0");
  CHECK(got.dataset.schema().feature_names ==
        std::vector<std::string>{"size", "tags=a", "tags=b", "region=north", "region=south"});
}

TEST_CASE("Triples in any order give the matrix that they list") {
  test::Random random(GENERATE(1U, 2U, 3U));
  const std::size_t width = 1 + random.below(30'000);
  std::vector<float> matrix(4 * width);
  std::string table = sb::detail::text("node_id,feature_id,value\n0,", width - 1, ",0\n");
  for (std::size_t left = random.below(50'000); left > 0; --left) {
    const std::size_t at = random.below(3 * width);  // The last node has none.
    const std::size_t value = random.below(9);
    matrix[at] += static_cast<float>(value);
    table += sb::detail::text(at / width, ",", at % width, ",", value, "\n");
  }
  const test::Desk desk;
  CHECK(desk.import(square_with(desk, "x", table)).summary.edges == 4);
  CHECK(sb::load_npy<float>(desk / "out/features.npy") == matrix);

  sb::ImportSources bare = square_with(desk, "x", "0 1 .5\n0 2 1\n1 0 1\n3 1 2\n");
  CHECK_FAILS(desk.import(bare), "--features-format table or triples");
  bare.feature_format = sb::FeatureFormat::triples;
  CHECK(desk.import(bare).features() == "0=0,0.5,1 1=1,0,0 2=0,0,0 3=0,2,0");
}
