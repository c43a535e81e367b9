#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "support/importing.hpp"
#include "support/inputs.hpp"
#include "support/packing.hpp"

namespace {

constexpr const char* numbered_ring = "0,1\n1,2\n2,3\n3,0\n";
constexpr const char* named_ring = "a,b\nb,c\nc,d\nd,a\n";

std::string features_of(const std::string& table, const char* edges = numbered_ring) {
  const test::Desk desk;
  return desk.shown({.edges = desk.file("e", edges), .features = desk.file("x", table)},
                    &test::Imported::features);
}

std::string labels_of(const std::string& table, const char* edges = numbered_ring,
                      std::optional<sb::Task> task = {}) {
  const test::Desk desk;
  return desk.shown({.edges = desk.file("e", edges), .labels = desk.file("y", table), .task = task},
                    &test::Imported::labels);
}

}  // namespace

TEST_CASE("Every ordinary spelling of a feature table gives the same rows") {
  const std::string clean = "0.5,1\n-2,0\n1e3,0.25\n4,1\n";
  for (const std::string& table : std::vector<std::string>{
           clean,
           "x1,x2\n" + clean,
           "0,1\n" + clean,
           "Measurements\n\nheight,weight\n" + clean,
           "# made by savetxt\n" + clean,
           "0.5 1\r\n-2 0\r\n1000 .25\r\n4 1",
           "0,5;1\n-2;0\n1000;0,25\n4;1\n",
           "0,5\t1\n-2\t0\n1000\t0,25\n4\t1\n",
           "0.5,True\n-2,False\n1e3,0.25\n4,TRUE\n",
           "0,0.5,1\n1,-2,0\n2,1e3,0.25\n3,4,1\n",
           "3,4,1\n1,-2,0\n2,1e3,0.25\n0,0.5,1\n",
           "0.0 0.5 1\n1.0 -2 0\n2.0 1e3 0.25\n3.0 4 1\n",
           ",0,1\n0,0.5,1\n1,-2,0\n2,1e3,0.25\n3,4,1\n",
           "Node ID;a;b\n3;4;1\n0;0,5;1\n1;-2;0\n2;1000;0,25\n",
           "a,ID,b\n4,3,1\n0.5,0,1\n-2,1,0\n1e3,2,0.25\n",
           "id,0,1\n3,4,1\n0,0.5,1\n1,-2,0\n2,1e3,0.25\n",
           ",id,a,b\n0,3,4,1\n1,0,0.5,1\n2,1,-2,0\n3,2,1e3,0.25\n",
           "# id a b\n3 4 1\n0 0.5 1\n1 -2 0\n2 1e3 0.25\n",
           "\"a\",\"b\",\n\"0.5\",\"1\",\n\"-2\",\"0\",\n\"1e3\",\"0.25\",\n\"4\",\"1\",\n",
           "a,b,train_mask\n0.5,1,1\n-2,0,0\n1e3,0.25,0\n4,1,1\n",
           "a,Label,b\n0.5,7,1\n-2,7,0\n1e3,8,0.25\n4,8,1\n",
           "3\t4\t1\tcat\n0\t0.5\t1\tdog\n1\t-2\t0\tcat\n2\t1e3\t0.25\tcat\n"}) {
    INFO(table);
    CHECK(features_of(table) == "0=0.5,1 1=-2,0 2=1000,0.25 3=4,1");
  }
  for (const char* table : {"d,4\nb,2\na,1\nc,3\n", "gene,level\nd,4\nb,2\na,1\nc,3\n",
                            ",gene,level\n0,d,4\n1,b,2\n2,a,1\n3,c,3\n",
                            "\"level\"\n\"d\" 4\n\"b\" 2\n\"a\" 1\n\"c\" 3\n"}) {
    INFO(table);
    CHECK(features_of(table, named_ring) == "a=1 b=2 c=3 d=4");
  }
}

TEST_CASE("A feature table's faults and doubts are reported with their line and their flag") {
  CHECK_SAYS(features_of("17,1\n5,0\n9,1\n30,1\n"), "column 1", "--features-id 1", "-id none");
  CHECK_SAYS(features_of("0,1,2\n1,1,0\n0,0,1\n1,0,0\n"), "line 1", "--features-header");
  CHECK_SAYS(features_of("1.5,2\n1.5,nan\n1,2\n1,2\n"), "line 2", "column 2", "--fill");
  CHECK_SAYS(features_of("1.5,2\n1,2\n-inf,2\n1,2\n"), "line 3", "column 1", "--fill");
  CHECK_SAYS(features_of("1.5,2\n1,2\n1,2\n1,\n"), "line 4", "nothing", "--fill");
  CHECK_SAYS(features_of("1.5,2\n1,1e39\n1,2\n1,2\n"), "line 2", "float32");
  CHECK_SAYS(features_of("a,b\n1.5,2\n1,2x\n1,2\n1,2\n"), "line 3", "'2x'", "column 2 ('b')");
  CHECK_SAYS(features_of("1.5;2\n1,5;2\n1;2\n1;2\n"), "line 2", "--features-decimal");
  CHECK_SAYS(features_of("1.5,2\n1,2,3\n1,2\n1,2\n"), "line 2", "3 columns");
  CHECK_SAYS(features_of("id,a\n0,1\n1,1\n0.0,2\n"), "line 4", "repeats the id 0");
  CHECK_SAYS(features_of("a,b\n"), "x");
  CHECK_SAYS(features_of("1.5\n2\n3\n4\n", named_ring), "line 1", "'a'", "--features-id");

  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", "0 1\n"),
                            .features = desk.file("x", "0.5,\n9,inf\n")};
  const test::Imported filled = desk.import(sources, {.fill = -1});
  CHECK(filled.features() == "0=0.5,-1 1=9,-1");
  CHECK_SAYS(filled.notes(), "2 values", "line 1");
  sb::save_npy(desk / "x.npy", std::vector{sb::fp16(1.0F), sb::fp16(NAN)});
  sources.features.path = desk / "x.npy";
  CHECK_FAILS(desk.import(sources), "x.npy", "row 1 holds nan", "--fill");
  for (const auto dtype : {sb::DType::float16, sb::DType::float32, sb::DType::int8}) {
    const test::Imported mended = desk.import(sources, {.dtype = dtype, .fill = -1});
    CHECK(mended.features() == "0=1 1=-1");
    CHECK_SAYS(mended.notes(), ": 1 values", "row 1");
  }
}

TEST_CASE("One table may hold ids, features, labels and splits") {
  const test::Desk desk;
  sb::ImportSources sources{
      .edges = desk.file("e", named_ring),
      .features = desk.file("x",
                            "p,name,kind,q,Split,first\n1,d,x,5,test,0\n2,c,,6,Valid,0\n"
                            "3,b,y,7,train,1\n4,a,x,8,,1\n"),
      .labels = {.columns = {"kind"}}};
  const test::Imported all = desk.import(sources, {.order = sb::NodeOrder::rcm});
  CHECK(all.features() == "a=4,8,1 b=3,7,1 c=2,6,0 d=1,5,0");
  CHECK(all.labels() == "a=x b=y d=x");
  CHECK(all.splits() == "b | c | d");
  sb::import_dataset(desk / "out", desk / "again");
  const auto again = sb::Dataset::open(desk / "again");
  CHECK(sb::node_ids(again) == std::vector<std::string>{"d", "c", "b", "a"});
  CHECK(sb::class_names(again) == std::vector<std::string>{"x", "y"});

  sources.train.columns = {"first"};
  CHECK(desk.import(sources).features() == "a=4,8 b=3,7 c=2,6 d=1,5");
  CHECK(desk.import(sources).splits() == "a b |  | ");
  sources.features.columns = {"4-4", "p"};
  CHECK(desk.import(sources).features() == "a=8,4 b=7,3 c=6,2 d=5,1");
  sources.features = {};
  CHECK_FAILS(desk.import(sources), "--labels-columns", "no table");
}

TEST_CASE(
    "Row numbers that start elsewhere than the edges' ids are refused until they are shifted") {
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", numbered_ring),
                            .features = desk.file("x", "1,.5,a\n2,.6,b\n3,.7,a\n4,.8,c\n")};
  CHECK_FAILS(desk.import(sources), "line 1 names node 0", "--first-id 0");
  sources.first_id = 0;
  CHECK(desk.import(sources).features() == "0=0.5 1=0.6 2=0.7 3=0.8");
  CHECK(desk.import(sources).labels() == "0=a 1=b 2=a 3=c");
}

TEST_CASE("A folder's files are the features of the nodes that they are named after") {
  const test::Desk desk;
  test::fs::create_directory(desk / "rows");
  sb::save_npy(desk / "rows/n10.npy", std::vector{1.0F, 2.0F});
  sb::save_npy(desk / "rows/n9.npy", std::vector{3.0F, 4.0F});
  const auto with = [&](const char* edges) {
    return desk.import({.edges = desk.file("e", edges), .features = {desk / "rows"}}).features();
  };
  CHECK(with("n9,n10\n") == "n10=1,2 n9=3,4");
  CHECK(with("9,10\n") == "10=1,2 9=3,4");
  CHECK_FAILS(with("0,1\n"), "--features-id");
}

TEST_CASE("Every ordinary spelling of a label file gives the same labels") {
  for (const char* table :
       {"2\n0\nNA\n2\n", "2\n0\n-1\n2", "2\n0\n\n2\n", "Label\n2.0\n0.0\n\"\"\n2.0\n",
        "y\r\n2\r\n0\r\nnan\r\n2\r\n", "0 2\n1 0\n3 2\n", "3,2\n2,\n1,0\n0,2\n",
        "0 2\n1 0\n2\n3 2\n", "id,target\n3,2\n1,0\n0,2\n", "CLASS;NODE\n2,0;3\n0,0;1\n2,0;0\n",
        ",0\n0,2\n1,0\n2,\n3,2\n", "paper\ttopic\n0\t2\n1\t0\n3\t2\n3\t2\n",
        "Topics\n# by year\nnode,year,label\n0,1999,2\n1,2000,0\n2,2001,#N/A\n3,1999,2\n",
        "2\n0\n#N/A\n2\n"}) {
    INFO(table);
    CHECK(labels_of(table) == "0=2 1=0 3=2");
  }
  for (const char* table :
       {"Case Based\nTheory\n?\nCase Based\n", "class\nCase Based\nTheory\nNA\nCase Based\n",
        "0,Case Based\n1,Theory\n3,Case Based\n", "0 \"Case Based\"\n1 Theory\n3 \"Case Based\"\n",
        "paper;topic\n0;Case Based\n1;Theory\n2;\n3;Case Based\n"}) {
    INFO(table);
    CHECK(labels_of(table) == "0=Case Based 1=Theory 3=Case Based");
  }
  CHECK(labels_of("a,x\nb,y\ne,x\n", named_ring) == "a=x b=y e=x");
  CHECK(labels_of("True\nFalse\nTrue\nTrue\n") == "0=True 1=False 2=True 3=True");
  CHECK(labels_of("1\n-1\n1\n-1\n") == "0=1 1=-1 2=1 3=-1");
  CHECK(labels_of("0.5\n1.5\nNA\n-2.5\n") == "0=0.5 1=1.5 3=-2.5");
  CHECK(labels_of("0,1\n1,1\n0,0\n1,0\n") == "0=0,1 1=1,1 2=0,0 3=1,0");
  CHECK(labels_of("id,p,q\n2,1,\n0,0,1\n") == "0=0,1 2=1,nan");

  CHECK(labels_of("type A\ntype B\ntype A\ntype A\n") == "0=type A 1=type B 2=type A 3=type A");
  CHECK(labels_of("0,1\n1,0\n0,0\n1,0\n", numbered_ring, sb::Task::multiclass) == "0=1 1=0 3=0");
  CHECK_SAYS(labels_of("0,1\n1,1\n0,0\n1,0\n", numbered_ring, sb::Task::multiclass),
             "node 1 is not one-hot");
  CHECK_SAYS(labels_of("Label file\n0 1\n1 0\n2 1\n3 1\n"), "ids or labels", "--labels-id");
  CHECK_SAYS(labels_of("5,0\n5,1\n6,2\n5,3\n"), "--task regression", "--labels-id");

  CHECK_SAYS(labels_of("0 1 0 1\n"), "one line");
  CHECK_SAYS(labels_of("0\n0\n1\n0\n1\n"), "line 1", "--labels-header");
  CHECK(labels_of("0\n1\n0\n1\n") == "0=0 1=1 2=0 3=1");

  const std::string prices = "250000\n-1\nNA\n250000\n";
  CHECK_SAYS(labels_of(prices), "--task multiclass", "--task regression");
  CHECK(labels_of(prices, numbered_ring, sb::Task::regression) == "0=250000 1=-1 3=250000");
  CHECK(labels_of(prices, numbered_ring, sb::Task::multiclass) == "0=250000 1=-1 3=250000");
  CHECK_SAYS(labels_of("topic\nx\ny\nx\ny\n"), "line 1", "--labels-header");
  CHECK_SAYS(labels_of("who,topic\na,x\nb,x\n", named_ring), "line 1", "--labels-header");
  CHECK_SAYS(labels_of("0,1\n1,5\n2,1\n1,6\n"), "line 4", "second label");
  CHECK_SAYS(labels_of("id,p,q\n0,x,y\n"), "--labels-columns");
  CHECK_SAYS(labels_of("1\n0\n1\n"), "names node 3", "0 to 2");
  CHECK_SAYS(labels_of("1\n0\n\n1\n", named_ring), "the nodes' order", "column of ids");
  CHECK_SAYS(labels_of("7,x\n8,x\n"), "none of its ids");

  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", numbered_ring),
                            .labels = desk.file("y", "0\n1\n0\n1\n0\n"),
                            .nodes = 4};
  CHECK_FAILS(desk.import(sources), "5 rows", "4 nodes", "--labels-header");
  sb::save_npy(desk / "y.npy", std::vector<double>{1, NAN, 0, 3}, {4, 1});
  sources.labels.path = desk / "y.npy";
  CHECK(desk.import(sources).labels() == "0=1 2=0 3=3");
}

TEST_CASE("A split may be ids or a mask, as text or an array") {
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", "5,6\n6,7\n7,8\n")};
  const auto train = [&](const std::string& contents) {
    sources.train = desk.file("train", contents);
    return desk.shown(sources, &test::Imported::splits);
  };
  for (const std::string& contents : std::vector<std::string>{
           "5\n7\n8\n", "5,7,8", "8 7 5\n", "[5, 7, 8]\n", "idx\n5.0\n7.0\n8.0\n7\n",
           ",0\n0,5\n1,7\n2,8\n", "1\n0\n1\n1\n", "1 0 1 1", "mask\nTrue\nFalse\nTrue\nTrue\n",
           "id,train\n8,1\n7,1\n6,0\n5,1\n", "id,label\n8,1\n7,0\n5,1\n",
           test::npy("<i4", "(3,)", test::bytes_of<int>({5, 7, 8})),
           test::npy("|b1", "(4,)", std::string("\1\0\1\1", 4)),
           test::npy("|b1", "(4, 2)", std::string("\1\0\0\1\1\0\1\0", 8))}) {
    INFO(contents);
    CHECK(train(contents) == "5 7 8 |  | ");
  }
  CHECK_SAYS(train("1\n0\n1\n"), "3 rows", "4 nodes");
  CHECK_SAYS(train("2\n3\n"), "2 of 2 entries", "2 in line 1");
  train("5\n6\n");
  sources.test = desk.file("test", "6\n");
  CHECK_SAYS(desk.import(sources).notes(), "overlap");
  sources = {.edges = sources.edges, .splits = desk.file("s", "8,train\n7,val\n5,TEST\n6,train\n")};
  CHECK(desk.import(sources).splits() == "6 8 | 7 | 5");
  sources.splits = desk.file("s", "train\ntrain\ntset\nval\n");
  CHECK_FAILS(desk.import(sources), "line 3", "'tset'");
}

TEST_CASE("Splits that import makes are seeded, and keep each class's shares") {
  const test::Desk desk;
  std::string labels;
  for (std::size_t node = 0; node < 120; ++node)
    labels += node < 20 ? "NA\n" : sb::detail::text(node % 10 == 0 ? 1 : 0, "\n");
  const sb::ImportSources sources{.edges = desk.file("e", numbered_ring),
                                  .labels = desk.file("y", labels),
                                  .split = {0.5, 0.3, 0.2}};
  const test::Imported first = desk.import(sources, {.seed = 1});
  std::vector<std::size_t> counts;
  for (const auto split : {first.dataset.train(), first.dataset.val(), first.dataset.test()}) {
    counts.push_back(split.size());
    counts.push_back(0);
    for (const sb::NodeId node : split)
      counts.back() += first.dataset.labels()[node] == 1 ? 1U : 0U;
  }
  CHECK(counts == std::vector<std::size_t>{50, 5, 30, 3, 20, 2});
  CHECK(desk.import(sources, {.seed = 1}).splits() == first.splits());
  CHECK(desk.import(sources, {.seed = 2}).splits() != first.splits());
  CHECK_FAILS(desk.import({.edges = sources.edges, .split = {0.9, 0.2, 0}}), "at most 1");
}

TEST_CASE("Random tables survive being written in a random dialect") {
  test::Random random(GENERATE(1U, 2U, 3U, 4U, 5U, 6U, 7U, 8U, 9U, 10U, 11U, 12U));
  const char gap = std::array{',', ';', '\t', '|', ' '}.at(random.below(5));
  const bool decimal_comma = random.below(2) == 0;
  const auto field = [&](const std::string& text) {
    std::string quoted = "\"";
    for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
    const bool must = text.find_first_of(std::string{gap, '"'}) != std::string::npos;
    return must || random.below(9) == 0 ? quoted + '"' : text;
  };
  const std::size_t nodes = 1 + random.below(400);
  const std::size_t width = 1 + random.below(9);
  const std::array<std::string, 4> classes = {"a b", "say \"x\"", "c,d;e", "\xC3\xA9"};
  std::string table = field("id");
  for (std::size_t i = 0; i < width; ++i) table += gap + field("f" + std::to_string(i));
  table += gap + field("class") + "\n";
  std::vector<float> values;
  std::vector<std::string> ids;
  std::vector<std::string> labels;
  for (std::size_t node = 0; node < nodes; ++node) {
    ids.push_back(std::to_string(nodes - node) + classes.at(random.below(4)));
    table += field(ids.back());
    for (std::size_t i = 0; i < width; ++i) {
      values.push_back(std::ldexp(random.real(), static_cast<int>(random.below(80)) - 40));
      std::array<char, 32> digits{};
      std::snprintf(digits.data(), digits.size(), "%.9g", static_cast<double>(values.back()));
      if (decimal_comma) std::replace(digits.begin(), digits.end(), '.', ',');
      table += gap + field(digits.data());
    }
    const std::string& label = classes.at(random.below(4));
    labels.push_back(ids.back() + "=" + label);
    table += gap + field(label) + "\r\n";
  }
  const test::Desk desk;
  const test::Imported got = desk.import({.edges = desk.file("e", ""),
                                          .features = desk.file("x", table),
                                          .task = sb::Task::multiclass});
  CHECK(got.ids == ids);
  CHECK(sb::load_npy<float>(desk / "out/features.npy") == values);
  CHECK(got.labels() == test::sorted_words(labels));
}

TEST_CASE("Row numbers do not move labels to other nodes") {
  const test::Desk desk;
  const char* const from_r = "\"\",\"x\"\n\"1\",a\n\"2\",b\n\"3\",a\n\"4\",b\n";
  const char* const from_pandas = ",label\n0,a\n1,b\n2,a\n3,b\n";
  const char* const from_one = "1,2\n2,3\n3,4\n4,1\n";
  CHECK_SAYS(labels_of(from_r), "--labels-id none --first-id 0");
  CHECK_SAYS(labels_of(from_pandas, from_one), "--labels-id none --first-id 1");
  CHECK_SAYS(labels_of("0,1\n1,5\n2,6\n3,5\n4,6\n", from_one), "--labels-header");
  CHECK(labels_of(from_r, from_one) == "1=a 2=b 3=a 4=b");

  sb::ImportSources sources{.edges = desk.file("e", numbered_ring),
                            .features = desk.file("x", "id,f\n3,.5\n2,.5\n1,.5\n0,.5\n"),
                            .labels = desk.file("y", from_pandas)};
  CHECK_FAILS(desk.import(sources), "--labels-id 1 or --labels-id none");
  sources.labels.id_column = "none";
  CHECK(desk.import(sources).labels() == "0=b 1=a 2=b 3=a");
  sources.labels.id_column = "1";
  CHECK(desk.import(sources).labels() == "0=a 1=b 2=a 3=b");
}

TEST_CASE("The header that pandas numbers does not put node 0 in every split") {
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", numbered_ring),
                            .labels = desk.file("y", "1\n0\n1\n0\n"),
                            .train = desk.file("train", "0\n3\n1\n"),
                            .val = desk.file("val", "0\n2\n")};
  CHECK_FAILS(desk.import(sources), "--val-header");
  sources.val.text.header = true;
  CHECK_SAYS(desk.import(sources).notes(), "--train-header yes");
  sources.train.text.header = true;
  CHECK(desk.import(sources).splits() == "1 3 | 2 | ");
}

TEST_CASE("An empty first column is a margin") {
  CHECK(labels_of(",\n,label\n,a\n,b\n,a\n,b\n") == "0=a 1=b 2=a 3=b");
}

TEST_CASE("Features are read from MatrixMarket") {
  const std::string banner = "%%MatrixMarket matrix ";
  const std::string rows = "0=1.5,0 1=0,0 2=0,-2 3=3,0";
  CHECK(features_of(banner + "coordinate real general\n4 2 4\n4 1 3\n1 1 1\n3 2 -2\n1 1 .5\n") ==
        rows);
  CHECK(features_of(banner + "array real general\n4 2\n1.5\n0\n0\n3\n0\n0\n-2\n0\n") == rows);
  CHECK_SAYS(features_of(banner + "coordinate real general\n4 2 1\n3 1 nan\n"), "row 2", "--fill");
  CHECK_SAYS(features_of(banner + "coordinate real general\n4 0 0\n"), "2^40");
}

TEST_CASE("An npz file's class names are kept") {
  using namespace std::string_literals;
  const test::Desk desk;
  const auto with_names = [&](const char* type, const char* shape, const std::string& bytes) {
    const std::string archive = test::zip({{"labels.npy", test::npy("|u1", "(4,)", "\1\0\0\1"s)},
                                           {"class_names.npy", test::npy(type, shape, bytes)}});
    return desk.import({.edges = desk.file("e", numbered_ring), .labels = desk.file("y", archive)});
  };
  CHECK(with_names("|S2", "(2,)", "a\0bc"s).labels() == "0=bc 1=a 2=a 3=bc");
  CHECK(with_names("<U1", "(2,)", "a\0\0\0\xE9\0\0\0"s).labels() == "0=\u00E9 1=a 2=a 3=\u00E9");
  CHECK(with_names(">U1", "(2,)", "\0\0\0x\0\0\0y"s).labels() == "0=y 1=x 2=x 3=y");
  CHECK_SAYS(with_names("|S1", "(1,)", "a").notes(), "class names were left out");
  CHECK_SAYS(with_names("|S1", "(2,)", "a\n").notes(), "class names were left out");
  CHECK_SAYS(with_names("|O", "(2,)", "pickle").notes(), "class names were left out", "astype");
}

TEST_CASE("A row of totals is no node, and classes that look alike are named") {
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", numbered_ring),
                            .features = desk.file("x", "id,f\n0,1\n1,2\n2,3\n3,4\nTotal,10\n"),
                            .labels = desk.file("y", "id,label\n0,cat\n1,Cat.\n2,dog\n")};
  CHECK_FAILS(desk.import(sources), "'Total' in line 6", "--mixed-ids");
  sources.mixed_ids = true;
  CHECK_SAYS(desk.import(sources).notes(), "'Cat.' and 'cat' look alike");
}

TEST_CASE("Old row numbers and a last column y are not features") {
  const std::string rows = "0=0.5,2 1=0.1,3 2=0.4,7 3=0.3,9";
  CHECK(features_of("Unnamed: 0.1,Unnamed: 0,id,a,b\n0,0,0,.5,2\n1,1,1,.1,3\n2,2,2,.4,7\n"
                    "3,3,3,.3,9\n") == rows);
  CHECK(features_of("a,b,y\n.5,2,1\n.1,3,0\n.4,7,1\n.3,9,0\n") == rows);
  CHECK(features_of("id,x,y\n0,.5,2\n1,.1,3\n2,.4,7\n3,.3,9\n") == rows);
}
