// Files that can be read in two ways, or that look like something else. Each gives the right
// dataset, or a stop that names the flag which then gives it.

#include <cstdint>
#include <numeric>
#include <sagebrush/import/text/fields.hpp>
#include <sagebrush/import/text/table_writer.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/importing.hpp"
#include "support/inputs.hpp"
#include "support/packing.hpp"

namespace {

/// Nodes 0 to `count - 1` in a ring.
sb::SourceFile ring_file(const test::Desk& desk, std::size_t count) {
  std::string list = "source,target\n";
  for (std::size_t i = 0; i < count; ++i) list += sb::detail::text(i, ",", (i + 1) % count, "\n");
  return desk.file("ring.csv", list);
}

/// A ring whose nodes have these cells as their labels.
sb::ImportSources labelled_ring(const test::Desk& desk, const std::vector<std::string>& labels) {
  std::string table = "id,label\n";
  for (std::size_t i = 0; i < labels.size(); ++i)
    table += sb::detail::text(i, ",", labels[i], "\n");
  return {.edges = ring_file(desk, labels.size()), .labels = desk.file("labels.csv", table)};
}

}  // namespace

TEST_CASE("A table cut into parts at random gives the dataset of the whole") {
  test::Random random(GENERATE(1U, 2U, 3U, 4U, 5U, 6U));
  const bool repeats_header = random.below(2) == 0;
  const std::string prefix = random.below(2) == 0 ? "n" : "";
  const test::Desk desk;
  const auto cut = [&](const char* name, const std::string& header,
                       const std::vector<std::string>& rows) {
    test::fs::create_directory(desk / name);
    test::write_file(desk / name / "_SUCCESS", "");
    std::string part = header;
    std::size_t parts = 0;
    for (std::size_t i = 0; i <= rows.size(); ++i) {
      while (i == rows.size() || (i > 5 && random.below(12) == 0)) {
        test::write_file(desk / name / sb::detail::text("part-", parts++),
                         random.below(3) == 0 ? test::gzipped(part) : part);
        part = repeats_header ? header : "";
        if (i == rows.size()) break;
      }
      if (i < rows.size()) part += rows[i];
    }
    return std::pair{sb::SourceFile{desk / name},
                     desk.file(sb::detail::text(name, ".csv").c_str(),
                               std::accumulate(rows.begin(), rows.end(), header))};
  };
  std::vector<std::string> edges(300);
  std::vector<std::string> nodes(90);
  for (std::string& edge : edges)
    edge = sb::detail::text(prefix, random.below(90), ",", prefix, random.below(90), ",",
                            1 + random.below(5), "\n");
  for (std::size_t i = 0; i < nodes.size(); ++i)
    nodes[i] = sb::detail::text(prefix, 89 - i, ",", random.real(), ",c", random.below(3), "\n");
  const auto [edge_parts, edge_list] = cut("edges", "source,target,weight\n", edges);
  const auto [node_parts, node_list] = cut("nodes", "id,size,label\n", nodes);
  const auto view = [](const test::Imported& got) {
    return std::vector{got.edges(), got.features(), got.labels(), got.splits(), got.ids[7]};
  };
  const auto whole = view(desk.import({.edges = edge_list, .features = node_list}));
  CHECK(view(desk.import({.edges = edge_parts, .features = node_parts})) == whole);
}

TEST_CASE("Parts that do not fit together are refused by their own names") {
  const test::Desk desk;
  const auto with = [&](const std::string& first, const std::string& second) {
    sb::SourceFile edges = desk.file("a.csv", first);
    edges.more = {desk.file("b.csv", second).path};
    return desk.shown({.edges = edges}, &test::Imported::edges);
  };
  CHECK(with("source,target\na,b\n", "SOURCE,Target\r\nb,c\r\n") == "a>b b>c");
  CHECK(with("", "source,target\nb,c\n") == "b>c");
  CHECK_SAYS(with("source,target\na,b\n", "target,source\nb,c\n"), "b.csv: line 1", "same header");
  CHECK_SAYS(with("u,v\n1,2\n", "x,y\n2,3\n"), "b.csv: line 1", "same header");
  CHECK_SAYS(with("1,2\n", "source,target\n2,3\n"), "b.csv: line 1", "no header");
  CHECK_SAYS(with("1,2\n", "2,3\n3,4,5\n"), "b.csv: line 2", "3 columns");
  CHECK_SAYS(with("1,2\n", R"({"source": 2, "target": 3})"), "b.csv", "one format");

  sb::save_npy(desk / "a.npy", std::vector{0, 1, 2, 1, 2, 3}, {2, 3});
  sb::save_npy(desk / "b.npy", std::vector{3, 0}, {2, 1});
  sb::SourceFile arrays{.path = desk / "a.npy", .more = {desk / "b.npy"}};
  CHECK(desk.import({.edges = arrays}).edges() == "0>1 1>2 2>3 3>0");
  CHECK_FAILS(desk.import({.edges = arrays, .features = arrays}), "b.npy", "numpy.concatenate");
}

TEST_CASE("Users and items with the same numbers do not merge") {
  const test::Desk desk;
  const std::string rows = "\n1,1\n1,3\n2,1\n";
  for (const char* header : {"userId,itemId", "user_id,movie_id", "customer,product", "uid,iid",
                             "u,i", "user,post", "AUTHOR_ID,PAPER_ID"}) {
    sb::ImportSources sources{.edges = desk.file("e", header + rows)};
    CHECK(sb::import_files(sources, desk / "out", {.overwrite = true}).nodes == 4);
    sources.labels = desk.file("y", "id,label\n1,a\n2,b\n");
    CHECK_FAILS(desk.import(sources), "id 1", "--bipartite yes");
  }
  for (const char* header :
       {"follower,followee", "txId1,txId2", "from_user,to_user", "u,v", "user,friend",
        "protein_a,protein_b", "citing_paper,cited_paper", "srcuser,dstuser"})
    CHECK(desk.import({.edges = desk.file("e", header + rows)}).edges() == "1>1 1>3 2>1");
  CHECK(desk.import({.edges = desk.file("e", "boss,clerk\n1,101\n2,101\n")}).edges() ==
        "1>101 2>101");

  const sb::ImportSources ratings{.edges = desk.file("e", "user,item" + rows), .bipartite = false};
  CHECK(desk.import(ratings).edges() == "1>1 1>3 2>1");
}

TEST_CASE("A first line of counts does not become an edge") {
  const test::Desk desk;
  const std::string list =
      "120 340\n340 120\n340 915\n915 340\n915 2207\n2207 915\n2207 4410\n4410 2207\n";
  for (const char* counts : {"5 8\n", "5 4\n", "9 8\n"}) {
    sb::ImportSources sources{.edges = desk.file("e", counts + list)};
    CHECK_FAILS(desk.import(sources), "numbers of nodes and edges", "--edges-header");
    sources.edges.text.header = true;
    CHECK(desk.import(sources).summary.nodes == 5);
  }
  CHECK(desk.import({.edges = desk.file("e", "1 8\n" + list)}).summary.edges == 9);
  CHECK_FAILS(desk.import({.edges = desk.file("e", "4 4 4\n1 2 .5\n2 3 .5\n3 4 2\n4 1 1\n")}),
              "numbers of nodes");
}

TEST_CASE("Edges that may count from 1 do not shift the features") {
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", "1 2\n2 3\n"),
                            .features = desk.file("x", ".1\n.2\n.3\n.4\n")};
  CHECK_FAILS(desk.import(sources), "no edge names node 0", "--first-id 1");
  sources.first_id = 1;
  CHECK(desk.import(sources).features() == "1=0.1 2=0.2 3=0.3 4=0.4");
  sources.first_id.reset();

  // Row numbers say no more than the rows' order does, but ids settle it.
  sources.features = desk.file("x", ",a\n0,.1\n1,.2\n2,.3\n3,.4\n");
  CHECK_FAILS(desk.import(sources), "no edge names node 0");
  sources.features = desk.file("x", "\"\",\"a\"\n\"1\",.1\n\"2\",.2\n\"3\",.3\n\"4\",.4\n");
  CHECK_FAILS(desk.import(sources), "no edge names node 4");
  sources.features = desk.file("x", "id,a\n0,.1\n1,.2\n2,.3\n3,.4\n");
  CHECK(desk.import(sources).edges() == "1>2 2>3");
  CHECK_FAILS(desk.import({.edges = sources.edges, .labels = desk.file("y", "a\nb\na\nb\n")}),
              "--first-id 1");
}

TEST_CASE("Codes of classes make as many classes as there are codes") {
  const test::Desk desk;
  std::vector<std::string> codes;
  std::vector<std::int64_t> numbers;
  for (std::size_t i = 0; i < 9; ++i) {
    numbers.push_back(std::vector{54000, 110, 2200}[i % 3]);
    codes.push_back(std::to_string(numbers.back()));
  }
  sb::ImportSources sources = labelled_ring(desk, codes);
  sb::save_npy(desk / "y.npy", numbers);
  for (const sb::SourceFile& labels : {sources.labels, sb::SourceFile{desk / "y.npy"}}) {
    sources.labels = labels;
    const test::Imported got = desk.import(sources);
    CHECK(got.summary.outputs == 3);
    CHECK(got.labels().starts_with("0=54000 1=110 2=2200 3=54000"));
  }
  sources = labelled_ring(desk, {"250000", "310000", "250000", "198000"});
  CHECK_FAILS(desk.import(sources), "--task regression", "--task multiclass");
  sources.task = sb::Task::regression;
  CHECK(desk.import(sources).labels() == "0=250000 1=310000 2=250000 3=198000");
}

TEST_CASE("A word for no label does not become a class") {
  const test::Desk desk;
  const test::Imported elliptic =
      desk.import(labelled_ring(desk, {"unknown", "1", "2", "unknown"}));
  CHECK(elliptic.labels() == "1=1 2=2");
  CHECK(elliptic.summary.outputs == 2);
  CHECK(desk.import(labelled_ring(desk, {"0.5", "Unknown", "1.5"})).labels() == "0=0.5 2=1.5");
  CHECK_FAILS(desk.import(labelled_ring(desk, {"1", "2", "-", "1"})), "line 4",
              "--labels-missing '-'");

  sb::ImportSources sources = labelled_ring(desk, {"cat", "unlabeled", "dog"});
  CHECK_FAILS(desk.import(sources), "line 3", "--labels-missing 'unlabeled'");
  sources.missing_labels = {"unlabeled"};
  CHECK(desk.import(sources).labels() == "0=cat 2=dog");
  sources.missing_labels = {"NA"};
  CHECK(desk.import(sources).labels() == "0=cat 1=unlabeled 2=dog");
}

TEST_CASE("Several labels in a cell are a multi-label task") {
  const test::Desk desk;
  for (const std::vector<std::string>& cells : std::vector<std::vector<std::string>>{
           {"red", "red;blue", "blue; green", ""},
           {"red", "blue|red", "green|blue", "NA"},
           {"red", "\"red, blue\"", "\"blue,green\"", ""},
           {"['red']", "\"['red', 'blue']\"", R"("[""green"",""blue""]")", ""},
           {"['red']", "['red' 'blue']", "['green' 'blue']", ""},
           {"2", "2 0", "0 1", ""},
           {"[2]", "\"[0, 2]\"", "\"[0, 1]\"", ""},
           {"\"[0,0,1]\"", "\"[1,0,1]\"", "\"[1,1,0]\"", ""}}) {
    INFO(cells[1]);
    const test::Imported got = desk.import(labelled_ring(desk, cells));
    CHECK(got.dataset.task() == sb::Task::multilabel);
    CHECK(got.labels() == "0=0,0,1 1=1,0,1 2=1,1,0");
  }
  CHECK(
      desk.import(labelled_ring(desk, {"\"Food, Drink\"", "Sport", "New York"})).summary.outputs ==
      3);

  CHECK_FAILS(desk.import(labelled_ring(desk, {"\"1,2\"", "3", "\"2,3\""})),
              "one number or two labels");
  CHECK_FAILS(desk.import(labelled_ring(desk, {"\"Health, Law\"", "Law"})), "one name or several");
  CHECK_FAILS(desk.import(labelled_ring(desk, {"a;b", "b;unknown"})), "--labels-missing 'unknown'");
  CHECK(desk.import(labelled_ring(desk, {"1;2", "-1", "2;NA"})).labels() == "0=1,1 2=0,1");
  CHECK(desk.import(labelled_ring(desk, {"[0.5]", "[0.75]"})).labels() == "0=0.5 1=0.75");
  CHECK_FAILS(desk.import(labelled_ring(desk, {"[3.0 5.0]", "[2.0 7.0]"})), "--task regression");

  sb::ImportSources taxa = labelled_ring(desk, {"Bacteria;Bacilli", "Bacteria;Clostridia"});
  CHECK_FAILS(desk.import(taxa), "one name or several", "--labels-separator none");
  taxa.labels.text.separator = '\0';
  CHECK(desk.import(taxa).labels() == "0=Bacteria;Bacilli 1=Bacteria;Clostridia");
  taxa.labels.text.separator = ';';
  CHECK(desk.import(taxa).dataset.schema().class_names ==
        std::vector<std::string>{"Bacilli", "Bacteria", "Clostridia"});

  sb::ImportSources ragged{.edges = ring_file(desk, 4),
                           .labels = desk.file("y", "0 2 1\n1 0\n2 1\n3 0 2\n")};
  CHECK_FAILS(desk.import(ragged), "--labels-format lists");
  ragged.label_format = sb::LabelFormat::lists;
  CHECK(desk.import(ragged).labels() == "0=0,1,1 1=1,0,0 2=0,1,0 3=1,0,1");
}

TEST_CASE("Gephi's Label is a name, and its Type a direction") {
  const test::Desk desk;
  std::string nodes = "Id,Label,timeset,age,modularity_class\n";
  for (int i = 0; i < 6; ++i)
    nodes += sb::detail::text("n", i, ",Name ", i, ",,", i, ".5,", i % 2, "\n");
  sb::ImportSources sources{
      .edges = desk.file("e", "Source,Target,Type,Weight\nn0,n1,Undirected,2\n"),
      .features = desk.file("x", nodes)};
  CHECK_FAILS(desk.import(sources), "('Label')", "6 different labels", "--labels-columns");
  sources.labels.columns = {"modularity_class"};
  const test::Imported got = desk.import(sources);
  CHECK(got.edges() == "n0>n1*2 n1>n0*2");
  CHECK(got.labels() == "n0=0 n1=1 n2=0 n3=1 n4=0 n5=1");
  CHECK(got.dataset.schema().feature_names == std::vector<std::string>{"age"});

  sources.labels.columns = {"none"};
  sources.edges = desk.file("e", "Source,Target,Type\nn0,n1,Directed\nn1,n2,Undirected\n");
  CHECK_FAILS(desk.import(sources), "line 3", "--undirected", "--directed");
  sources.directed = true;
  CHECK(desk.import(sources).edges() == "n0>n1 n1>n2");
  CHECK(desk.import(sources).labels().empty());
}

TEST_CASE("An accent is one id however it is spelt or encoded") {
  const test::Desk desk;
  const std::string right = "caf\xC3\xA9>\xE2\x82\xAC \xE2\x82\xAC>caf\xC3\xA9";
  const auto edges = [&](const std::string& bytes, const char* encoding) {
    return desk.shown({.edges = desk.file("e", bytes), .encoding = encoding},
                      &test::Imported::edges);
  };
  CHECK(edges("from,to\ncaf\xC3\xA9,\xE2\x82\xAC\n\xE2\x82\xAC,cafe\xCC\x81\n", "") == right);

  const std::string windows = "from,to\r\ncaf\xE9,\x80\r\n\x80,caf\xE9\r\n";
  CHECK_SAYS(edges(windows, ""), "line 2", "--edges-encoding windows-1252");
  CHECK(edges(windows, "windows-1252") == right);
  for (const bool big : {false, true}) {
    std::string wide = (big ? "\xFE\xFF" : "\xFF\xFE") + test::utf16(windows, big);
    for (std::size_t at = 0; (at = wide.find('\x80', at)) != std::string::npos;)
      wide.replace(at - (big ? 1 : 0), 2, big ? "\x20\xAC" : "\xAC\x20");
    CHECK_SAYS(edges(wide, ""), "--edges-encoding utf-16");
    CHECK(edges(wide, "utf-16") == right);
    CHECK(edges(test::gzipped(wide), "UTF-16") == right);
    CHECK_SAYS(edges(wide + "x", "utf-16"), "not valid utf-16");
  }
  CHECK_SAYS(edges("\xEF\xBB\xBF" + right, "windows-1252"), "--edges-encoding utf-8");
  CHECK_SAYS(edges(windows, "klingon"), "no encoding is called 'klingon'");

  const test::Imported got =
      desk.import({.edges = desk.file("e", "from,to\nalder,ALDER\nalder,elm\n"),
                   .labels = desk.file("y", "id,label\nalder,ros\xC3\xA9\nelm,rose\xCC\x81\n")});
  CHECK(got.summary.outputs == 1);
  CHECK_SAYS(test::sorted_words(got.summary.warnings), "'ALDER' and 'alder' look alike");
}

TEST_CASE("A message shows the user's text, and advises what helps") {
  const test::Desk desk;
  sb::ImportSources sources{
      .edges = ring_file(desk, 3),
      .labels = desk.file("y", "id,name,kind\n0,\xE6\xA3\xAE\x1B[2J,x\n1,b,y\n")};
  CHECK_FAILS(desk.import(sources), "'\xE6\xA3\xAE?[2J'", "--labels-columns");

  sources = {.edges = ring_file(desk, 3),
             .features = desk.file("x", "id,days,new_id\n902,5,2\n771,7,0\n650,1,1\n")};
  for (const bool drops : {false, true}) {
    sources.drop_unknown = drops;
    const std::string error = desk.shown(sources, &test::Imported::edges);
    CHECK_SAYS(error, "3 of 3 edges", "--features-id new_id");
    CHECK(error.find("--drop-unknown") == std::string::npos);
  }

  test::fs::create_directory(desk / "tu");
  test::write_file(desk / "tu/G_A.txt", "1, 2\n");
  CHECK_FAILS(sb::import_dataset(desk / "tu", desk / "out"), "tu: this folder has no layout",
              "--edges");
}

TEST_CASE("Labels do not leak into the features through another name of their file") {
  const test::Desk desk;
  sb::ImportSources sources{
      .edges = ring_file(desk, 2),
      .features = desk.file("n", "id,age,churn,split\n0,.5,1,val\n1,2,0,test\n")};
  sources.labels = {.path = desk / "." / "n", .columns = {"churn"}};
  CHECK(desk.import(sources).features() == "0=0.5 1=2");
  CHECK(desk.import(sources).splits() == " | 0 | 1");
  sources.splits.columns = {"none"};
  CHECK(desk.import(sources).splits() == "0 1 |  | ");
}

TEST_CASE("What cannot be heeded is refused or warned of") {
  const test::Desk desk;
  const sb::SourceFile ring = ring_file(desk, 3);
  const auto warnings = [&](const sb::ImportSources& sources) {
    return test::sorted_words(desk.import(sources).summary.warnings);
  };
  CHECK_SAYS(warnings({.edges = ring, .first_id = 1}), "--first-id was not used");
  CHECK_SAYS(warnings({.edges = ring, .channels_last = true}), "--channels was not used");
  CHECK_SAYS(warnings({.edges = ring, .missing_labels = {"x"}}), "--labels-missing was not used");
  sb::SourceFile other = desk.file("e", R"({"source": 1, "target": 2})");
  other.text.skip = 1;
  CHECK_SAYS(warnings({.edges = other}), "layout flags of --edges were not used");
  other = desk.file("m", "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n");
  other.columns = {"2", "1"};
  CHECK_FAILS(desk.import({.edges = other}), "--reverse");

  test::fs::create_directories(desk / "edges/day=1");
  test::fs::create_directories(desk / "nodes/split=train");
  test::write_file(desk / "edges/day=1/part", "5,6\n");
  test::write_file(desk / "nodes/split=train/part", "id,a\n0,.5\n");
  CHECK_SAYS(warnings({.edges = {desk / "edges"}}), "'day' is only in the names of its folders");
  CHECK_FAILS(desk.import({.edges = ring, .features = {desk / "nodes"}}), "'split'",
              "without partitioning");

  sb::SourceFile labels = desk.file("a.jsonl", R"({"id": 0, "label": "x"})");
  labels.more = {desk.file("b.jsonl", R"({"id": 1, "class": "y"})").path};
  CHECK_FAILS(desk.import({.edges = ring, .labels = labels}), "b.jsonl", "same columns");
  CHECK_FAILS(desk.import({.edges = ring, .splits = desk.file("s", R"({"train": [1, 1, 0]})")}),
              "is a mask");
  CHECK(desk.import({.edges = ring, .splits = desk.file("s", "id,split\n0,train\n0,train\n")})
            .splits() == "0 |  | ");
}

TEST_CASE("Rows without ids do not follow a shuffled table by chance") {
  const test::Desk desk;
  sb::save_npy(desk / "y.npy", std::vector{0, 1, 2});
  sb::ImportSources sources{.edges = ring_file(desk, 3),
                            .features = desk.file("x", "id,a\n2,.5\n0,1\n1,2\n"),
                            .labels = {desk / "y.npy"}};
  CHECK_FAILS(desk.import(sources), "y.npy", "--nodes 3", "--labels-id none");
  sources.labels.id_column = "none";
  CHECK(desk.import(sources).labels() == "0=1 1=2 2=0");
  sources.labels.id_column.clear();
  sources.nodes = 3;
  CHECK(desk.import(sources).labels() == "0=0 1=1 2=2");

  sb::save_npy(desk / "e.npy", std::vector{0, 1, 2, 1, 2, 0}, {2, 3});
  const sb::SourceFile bundle =
      desk.file("g.npz", test::zip({{"edge_index.npy", test::read_file(desk / "e.npy")},
                                    {"y.npy", test::read_file(desk / "y.npy")}}));
  CHECK(desk.import({.edges = bundle, .features = sources.features, .labels = bundle}).labels() ==
        "0=0 1=1 2=2");

  // In the order in which a shell gives them.
  sb::SourceFile parts = desk.file("x-1", "a\n.5\n");
  parts.more = {desk.file("x-10", "a\n2.5\n").path, desk.file("x-2", "a\n1.5\n").path};
  CHECK(desk.import({.edges = sources.edges, .features = parts}).features() == "0=0.5 1=1.5 2=2.5");
}

TEST_CASE("A split that pandas saved with its index gives the right nodes") {
  const test::Desk desk;
  const auto train = [&](const std::string& text) {
    return desk.shown({.edges = ring_file(desk, 10), .train = desk.file("t", text)},
                      &test::Imported::splits);
  };
  for (const char* text : {",label\n5,3\n8,2\n7,3\n", ",target\n5,1\n8,0\n7,1\n",
                           ",0\n0,5\n1,8\n2,7\n", ",paper\n0,5\n1,8\n2,7\n"})
    CHECK(train(text) == "5 7 8 |  | ");
  CHECK_SAYS(train(",topic\n5,3\n8,2\n7,3\n"), "--train-columns 1 or topic");
  CHECK_SAYS(train(R"({"0":5,"1":9,"2":7})"), "--train-columns id or value");
}

TEST_CASE("A table's columns are not taken for what they are not") {
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", "from,to\nann,bob\n")};
  sources.features = desk.file("x", "id,size,y,set\nann,.5,1,train\nbob,2,0,test\n");
  const test::Imported got = desk.import(sources);
  CHECK(std::vector{got.features(), got.labels(), got.splits()} ==
        std::vector<std::string>{"ann=0.5 bob=2", "ann=1 bob=0", "ann |  | bob"});
  sources.features = desk.file("x", "id;pay\nann;1.250\nbob;900\n");
  CHECK_FAILS(desk.import(sources), "'1.250'", "--features-decimal point");
  sources.features = desk.file("x", R"({"size":{"1":0.2,"0":0.1}})");
  CHECK_FAILS(desk.import(sources), "whole columns");
  sources.features = desk.file("x", "customer,region\nann,north\nbob,south\n");
  sources.categorical = {"region"};
  CHECK(desk.import(sources).features() == "ann=1,0 bob=0,1");
  CHECK_FAILS(desk.import({.edges = desk.file("e", "source,target\n0,\"[1, 2]\"\n1,[2]\n")}),
              "holds lists");
  CHECK_FAILS(desk.import({.edges = desk.file("e", "0 1 2 3\n1 2 3 0\n")}), "transposed");

  sources = labelled_ring(desk, {"None", "Mild", "Severe"});
  CHECK_FAILS(desk.import(sources), "--labels-missing 'None'");
  sources.missing_labels = {"NA"};
  CHECK(desk.import(sources).labels() == "0=None 1=Mild 2=Severe");
  sources.missing_labels = {"None"};
  CHECK(desk.import(sources).labels() == "1=Mild 2=Severe");
}

TEST_CASE("An id that a float has rounded keeps looking rounded") {
  std::string spelling;
  sb::detail::append_number(1234567890123456789.0, spelling);
  CHECK(sb::detail::looks_rounded(spelling));
  spelling.clear();
  sb::detail::append_number(123457e6, spelling);
  CHECK(spelling == "123457000000");
}

TEST_CASE("Images with their channels last are stopped, and then turned round") {
  const test::Desk desk;
  std::vector<float> pixels(std::size_t{2} * 5 * 6 * 3);
  std::iota(pixels.begin(), pixels.end(), 0.0F);
  sb::save_npy(desk / "x.npy", pixels, {2, 5, 6, 3});
  sb::ImportSources sources{.edges = ring_file(desk, 2), .features = {desk / "x.npy"}};
  CHECK_FAILS(desk.import(sources), "[2, 5, 6, 3]", "--channels first or last");
  sources.channels_last = false;
  CHECK(desk.import(sources).summary.row_shape == sb::Extents{5, 6, 3});
  CHECK(sb::import_dataset(desk / "out", desk / "again").row_shape == sb::Extents{5, 6, 3});
  sources.channels_last = true;
  CHECK(desk.import(sources).summary.row_shape == sb::Extents{3, 5, 6});
  std::vector<float> expected(pixels.size());
  for (std::size_t i = 0; i < pixels.size(); ++i)
    expected[(i / 90 * 90) + (i % 3 * 30) + (i % 90 / 3)] = pixels[i];
  CHECK(sb::load_npy<float>(desk / "out/features.npy") == expected);
}
