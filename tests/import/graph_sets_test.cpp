// Sets of graphs: from tables, arrays, TU folders and scans.

#include <cstddef>
#include <cstdint>
#include <map>
#include <sagebrush/core/random.hpp>
#include <sagebrush/data/partition_dataset.hpp>
#include <sagebrush/data/verify.hpp>
#include <sagebrush/import/points.hpp>
#include <sagebrush/io/npy.hpp>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "support/images.hpp"

namespace {
namespace graph_sets {

namespace fs = test::fs;
using sb::detail::text;
using Numbers = std::vector<std::int64_t>;

/// Such as "g=cat/train:a,b h=-/-:c", from the folder's files.
std::string graphs_in(const fs::path& folder) {
  const auto names = [&](const char* file) { return sb::detail::read_names(folder / file); };
  const auto name = [](const std::vector<std::string>& list, std::int64_t i) {
    return list.empty() ? text(i) : list.at(static_cast<std::size_t>(i));
  };
  const Numbers offsets = sb::load_npy<std::int64_t>(folder / "graph_offsets.npy");
  const Numbers labels = sb::load_npy<std::int64_t>(folder / "labels.npy");
  std::vector<std::string> splits(labels.size(), "-");
  for (const char* split : {"train", "val", "test"}) {
    const fs::path file = folder / text(split, "_idx.npy");
    for (const std::size_t graph :
         exists(file) ? sb::load_npy<sb::NodeId>(file) : std::vector<sb::NodeId>())
      splits.at(graph) = split;
  }
  std::vector<std::string> words;
  for (std::size_t g = 0; g + 1 < offsets.size(); ++g) {
    std::string word =
        text(name(names("graph_ids.txt"), static_cast<std::int64_t>(g)), "=",
             labels.at(g) < 0 ? "-" : name(names("class_names.txt"), labels[g]), "/", splits[g]);
    for (std::int64_t node = offsets[g]; node < offsets[g + 1]; ++node)
      word += (node == offsets[g] ? ":" : ",") + name(names("node_ids.txt"), node);
    words.push_back(word);
  }
  return test::sorted_words(words);
}

sb::ImportSources sources_in(const fs::path& folder) {
  return sb::find_sources(folder).value_or(sb::FoundSources{}).sources;
}

struct SetDesk : test::ImageDesk {
  /// The graphs, or else the error.
  std::string graphs(const sb::ImportSources& sources, sb::ImportOptions options = {}) const {
    options.overwrite = true;
    try {
      sb::import_files(sources, *this / "out", options);
      return graphs_in(*this / "out");
    } catch (const sb::Error& error) {
      return error.what();
    }
  }

  sb::SourceFile numbers(const char* name, const Numbers& values,
                         const sb::Extents& shape = {}) const {
    return {array(name, values, shape.empty() ? sb::Extents{values.size()} : shape).path};
  }
};

/// The seed picks the rows' order, and whether the ids are words, are local, and have weights.
void check_shuffled_set(const SetDesk& desk, std::uint64_t seed) {
  const sb::RandomKey key(seed);
  std::vector<std::size_t> rows(24);
  for (std::size_t i = 0; i < rows.size(); ++i) rows[i] = i;
  sb::detail::shuffle(std::span(rows), key);
  const bool is_local = seed % 2 == 1;
  const auto graph = [&](std::size_t i) { return text(seed % 3 == 0 ? "g" : "1", i % 5); };
  const auto cell = [&](std::size_t i) { return text(is_local ? i / 5 : 100 + i); };
  const auto id = [&](std::size_t i) { return is_local ? graph(i) + ":" + cell(i) : cell(i); };
  std::string nodes = "graph_id,id,size,label,split\n";
  std::string edges = "graph_id,source,target,weight\n";
  std::vector<std::string> features;
  std::vector<std::string> links;
  std::map<std::size_t, std::string> members;
  for (const std::size_t i : rows) {
    const std::string label = i % 5 < 2 ? "cat" : "dog";
    const std::string split = i % 5 == 3 ? "test" : "train";
    nodes += text(graph(i), ",", cell(i), ",", i, ".5,", label, ",", split, "\n");
    features.push_back(text(id(i), "=", i, ".5"));
    std::string& listed = members[i % 5];
    listed += (listed.empty() ? text(graph(i), "=", label, "/", split, ":") : ",") + id(i);
    if (i < 5) continue;
    edges += text(graph(i), ",", cell(i), ",", cell(i - 5), ",", i, "\n");
    links.push_back(text(id(i), ">", id(i - 5), seed < 3 ? text("*", i) : ""));
  }
  const test::Imported set = desk.import({.edges = desk.file("e.csv", edges),
                                          .features = desk.file("n.csv", nodes),
                                          .drop_weights = seed >= 3});
  const std::string expected =
      text(members[0], " ", members[1], " ", members[2], " ", members[3], " ", members[4]);
  CHECK(graphs_in(desk / "out") == expected);
  CHECK(set.features() == test::sorted_words(features));
  CHECK(set.edges() == test::sorted_words(links));
  CHECK((set.summary.graphs == 5 && set.summary.smallest_graph == 4 &&
         set.summary.largest_graph == 5));
  sb::import_dataset(desk / "out", desk / "again", {.overwrite = true});
  CHECK(graphs_in(desk / "again") == expected);
  CHECK(sb::verify_dataset(desk / "again") == sb::verify_dataset(desk / "out"));
}

TEST_CASE("Rows of graphs in any order keep their ids, features, edges and labels") {
  const SetDesk desk;
  for (std::uint64_t seed = 0; seed < 6; ++seed) {
    CAPTURE(seed);
    check_shuffled_set(desk, seed);
  }
}

TEST_CASE("A set's labels and splits come from tables or arrays, and its graphs from either") {
  const SetDesk desk;
  sb::ImportSources sources{.edges = desk.numbers("e.npy", {0, 2, 2, 2, 0, 2}, {2, 3}),
                            .features = desk.numbers("x.npy", {5, 6, 7, 8}, {4, 1}),
                            .labels = desk.numbers("y.npy", {1, 0, 1}),
                            .train = desk.numbers("train.npy", {30, 10}),
                            .graphs = desk.numbers("batch.npy", {20, 10, 20, 30})};
  CHECK(desk.graphs(sources) == "10=1/train:1 20=0/-:0,2 30=1/train:3");
  CHECK(desk.import(sources).edges() == "0>2 2>0 2>2");
  CHECK(desk.import(sources).features() == "0=5 1=6 2=7 3=8");
  CHECK_SAYS(desk.graphs(sources, {.order = sb::NodeOrder::bfs}), "set of graphs", "--order");
  CHECK_SAYS(test::error_of([&] { sb::partition_dataset(desk / "out", {.parts = 2}); }),
             "set of graphs");
  sources.train = desk.numbers("train.npy", {0, 2});
  CHECK_SAYS(desk.graphs(sources), "names the graph 0", "--train-id none");
  sources.train = {};
  sources.labels = desk.file("y.csv", "split,graph_id,class\ntest,30,a\ntrain,20,b\n");
  CHECK(desk.graphs(sources) == "10=-/-:1 20=b/train:0,2 30=a/test:3");
  sources.labels = desk.file("y.csv", "id,label\n30,a\n20,b\n");
  CHECK_SAYS(desk.graphs(sources), "neither the 3 graphs nor the 4 nodes", "graph_id");
  sources.labels = {};
  CHECK(desk.graphs(sources) == "10=-/-:1 20=-/-:0,2 30=-/-:3");
  sources.graphs = desk.file("g.csv", "graph_id,atom\nb,3\na,2\na,0\nb,1\n");
  CHECK(desk.graphs(sources) == "a=-/-:0,2 b=-/-:1,3");
  sources.graphs = {};
  sources.graph_offsets = desk.numbers("ptr.npy", {0, 3, 4});
  CHECK(desk.graphs(sources) == "0=-/-:0,1,2 1=-/-:3");
  sources.graph_offsets = desk.numbers("ptr.npy", {0, 2, 4});
  CHECK_SAYS(desk.graphs(sources), "column 0 joins node 0 of the graph 0 to node 2 of the graph 1");
  sources.graph_offsets = desk.numbers("ptr.npy", {0, 3, 3, 4});
  CHECK_SAYS(desk.graphs(sources), "graph 1 has no node");
  sources.graph_offsets = desk.numbers("ptr.npy", {0, 3});
  CHECK_SAYS(desk.graphs(sources), "end at 3", "4 nodes");
}

TEST_CASE("Tables that would mix graphs up are refused") {
  const SetDesk desk;
  const auto said = [&](const char* nodes, const char* edges) {
    return desk.graphs({.edges = desk.file("e.csv", edges), .features = desk.file("n.csv", nodes)});
  };
  CHECK_SAYS(said("id,graph,x\na,1,.5\nb,1,.5\nc,2,.5\n", "source,target\na,b\nb,c\n"),
             "e.csv: line 3 joins node 'b' of the graph 1 to node 'c'");
  CHECK_SAYS(said("id,graph,x\n0,1,.5\n1,1,.5\n0,2,.5\n", "source,target\n0,1\n"),
             "the id 0 more than once", "graph_id");
  CHECK_SAYS(said("graph,x\n1,.5\n1,.5\n2,.5\n2,.5\n", "graph,u,v\n1,0,1\n2,0,1\n"),
             "line 3 has an edge of the graph 2", "--features-id");
  CHECK(said("graph,atom,x\n1,p,.5\n2,q,.5\n1,r,.5\n", "source,target\np,r\n") ==
        "1=-/-:p,r 2=-/-:q");
  CHECK_SAYS(said("id,x\n0,.5\n1,.5\n", "graph,u,v\n1,0,1\n2,0,1\n"), "names graphs",
             "--graphs none");
  CHECK_SAYS(said("id,graph,x\na,1,.5\nb,,.5\n", "source,target\na,a\n"), "line 3 names no graph");
  CHECK_SAYS(
      said("id,graph,x,label,split\na,1,.5,p,train\nb,1,.5,p,test\n", "source,target\na,b\n"),
      "graph 1", "two splits");
}

TEST_CASE("Labels that vary within graphs stay the nodes', and no graph is divided") {
  const SetDesk desk;
  std::string nodes = "id,graph_id,x,label\n";
  for (int i = 0; i < 30; ++i) nodes += text(i, ",", i % 10, ",0.5,", i / 10, "\n");
  sb::ImportSources sources{.edges = desk.file("e.csv", "source,target\n0,10\n"),
                            .features = desk.file("n.csv", nodes)};
  const test::Imported made = desk.import(sources);
  CHECK((made.summary.graphs == 0 && made.summary.row_shape == sb::Extents{1}));
  CHECK((made.dataset.train().size() == 18 && made.dataset.val().size() == 6));
  for (const auto split : {made.dataset.train(), made.dataset.val(), made.dataset.test()}) {
    std::set<sb::NodeId> graphs;
    for (const sb::NodeId node : split) graphs.insert(node % 10);
    CHECK(split.size() == 3 * graphs.size());
  }
  sources.splits = desk.file("s.csv", "graph_id,split\n1,train\n2,test\n");
  CHECK(desk.import(sources).splits() == "1 11 21 |  | 12 2 22");
}

TEST_CASE("A dataset of nodes from several graphs is not split again across its graphs") {
  const SetDesk desk;
  std::string nodes = "id,graph_id,x,label\n";
  for (int i = 0; i < 30; ++i) nodes += text(i, ",", i % 10, ",0.5,", i / 10, "\n");
  const sb::SourceFile table = desk.file("n.csv", nodes);
  desk.import({.edges = desk.file("e.csv", "source,target\n0,10\n"), .features = table});
  sb::import_dataset(desk / "out", desk / "copy");
  sb::ImportSources sources = sources_in(desk / "copy");
  sources.train = sources.val = sources.test = {};
  CHECK_SAYS(desk.graphs(sources), "several graphs", "--graphs");
  sources.graphs = table;
  CHECK_SAYS(desk.import(sources).notes(), "whole graphs were dealt");
  sources.graphs = {.columns = {"none"}};
  CHECK_SAYS(desk.import(sources).notes(), "each class was split");
}

TEST_CASE("Without features, the table of edges says which graph each node is in") {
  const SetDesk desk;
  sb::ImportSources sources{
      .edges = desk.file("e.csv", "graph_id,source,target\nq,2,1\np,1,2\nq,2,3\n"),
      .labels = desk.file("y.csv", "graph_id,label,split\np,a,train\nq,b,test\nr,a,val\n")};
  CHECK_SAYS(desk.import(sources).notes(), "1 of 3 labels name a graph", "without edges");
  for (const sb::SourceFile& graphs :
       {sb::SourceFile(), sb::SourceFile{.columns = {"graph_id"}}, sources.edges}) {
    sources.graphs = graphs;
    CHECK(desk.graphs(sources) == "p=a/train:p:1,p:2 q=b/test:q:1,q:2,q:3");
    CHECK(desk.import(sources).edges() == "p:1>p:2 q:2>q:1 q:2>q:3");
  }
  sources.graphs = {.columns = {"Molecule"}};
  sources.edges = desk.file("e.csv", "Molecule,source,target\nq,4,0\np,1,3\nq,2,0\n");
  CHECK(desk.graphs(sources) == "p=a/train:1,3 q=b/test:0,2,4");
  CHECK(desk.import(sources).edges() == "1>3 2>0 4>0");
  sources.features = desk.file("n.csv", "id,x\n0,.5\n1,.5\n2,.5\n3,.5\n4,.5\n");
  sources.graphs = sources.edges;
  CHECK_SAYS(desk.graphs(sources), "its rows are edges");
  sources.graphs = {};
  sources.features = desk.file("n.csv", "graph_id,id\np,1\np,3\n");
  CHECK_SAYS(desk.graphs(sources), "give it as --graphs");
  sources.features = desk.file("n.csv", "Molecule,id,x\np,1,.5\np,3,.5\n");
  CHECK_SAYS(desk.graphs(sources), "--graphs-columns Molecule");
}

TEST_CASE("Negative whole targets are not dropped as missing classes") {
  const SetDesk desk;
  sb::ImportSources sources{.edges = desk.file("e.csv", "graph,u,v\n1,0,1\n2,0,1\n3,0,1\n"),
                            .labels = desk.file("y.csv", "graph,e\n1,-1265000.0\n2,-7\n3,2\n")};
  CHECK_SAYS(desk.graphs(sources), "2 of its 3 labels are negative", "--task regression");
  sources.task = sb::Task::regression;
  CHECK_SAYS(desk.import(sources).notes(), "the graphs were split at random");
  CHECK(sb::load_npy<float>(desk / "out/labels.npy") == std::vector<float>{-1265000, -7, 2});
  const auto nodes = [&](const Numbers& labels) {
    return sb::ImportSources{.edges = desk.file("e.csv", "source,target\n0,4\n"),
                             .labels = desk.numbers("y.npy", labels)};
  };
  CHECK_SAYS(desk.graphs(nodes({-5, -5, -5, -5, -5})), "--task regression");
  CHECK(desk.import(nodes({-1, -1, -1, 0, 1})).summary.labelled == 2);
  CHECK(desk.import(nodes({-100, -100, -100, 0, 1})).summary.labelled == 2);
}

TEST_CASE("Edge features keep their names, and the notes tell which were taken") {
  const SetDesk desk;
  using Names = std::vector<std::string>;
  sb::ImportSources sources{.edges = desk.file("e.csv", "source,target,order,length\na,b,1,2.5\n")};
  CHECK_SAYS(desk.import(sources).notes(), "'order' and 'length' (see --edge-features-columns)");
  sources.edge_features = sources.edges;
  const std::string notes = desk.import(sources).notes();
  CHECK_SAYS(notes, "the edges' features are 'order' and 'length'");
  CHECK(notes.find("left out") == std::string::npos);
  sources.edge_features = {.columns = {"length", "order"}};
  CHECK(desk.import(sources).dataset.schema().edge_feature_names == Names{"length", "order"});
  sb::import_dataset(desk / "out", desk / "again");
  CHECK(sb::Dataset::open(desk / "again").schema().edge_feature_names == Names{"length", "order"});
}

TEST_CASE("Points are joined within their own graph only") {
  SKIP_IF(test::error_of([] { sb::knn_graph({}, 2, 1); }).find("nanoflann") != std::string::npos,
          "the importer was built without nanoflann");
  const SetDesk desk;
  const sb::SourceFile points =
      desk.file("p.csv", "id,slide,x,y\na,s,0,0\nb,t,0,1\nc,s,9,9\nd,t,9,8\ne,u,0,0\n");
  const test::Imported set =
      desk.import({.points = points, .knn = 1, .graphs = {.columns = {"slide"}}});
  CHECK(set.edges() == "a>c b>d c>a d>b");
  CHECK(set.features() == "a=0,0 b=0,1 c=9,9 d=9,8 e=0,0");
}

TEST_CASE("A TU folder is read with all its parts, or with few") {
  const SetDesk desk;
  fs::create_directories(desk / "tu/raw");
  desk.file("tu/raw/DS_A.txt", "1, 2\r\n2, 1\r\n3, 4\r\n");
  desk.file("tu/raw/DS_graph_indicator.txt", "1\n1\n2\n2\n2\n3\n");
  const auto read = [&] { return sources_in(desk / "tu"); };
  CHECK(desk.import(read()).features() == "1=1 2=1 3=1 4=1 5=1 6=1");
  desk.file("tu/raw/DS_graph_attributes.txt", "3\n1\n2\n");
  CHECK(desk.import(read()).summary.task == sb::Task::regression);
  CHECK(sb::load_npy<float>(desk / "out/labels.npy") == std::vector<float>{3, 1, 2});
  desk.file("tu/raw/DS_graph_labels.txt", "-1\n2\n-1\n");
  desk.file("tu/raw/DS_node_labels.txt", "7\n3\n3\n7\n3\n3\n");
  desk.numbers("tu/train_idx.npy", {0, 1});
  desk.numbers("tu/test_idx.npy", {2});
  CHECK(desk.graphs(read()) == "1=-1/train:1,2 2=2/train:3,4,5 3=-1/test:6");
  CHECK(desk.import(read()).features() == "1=0,1 2=1,0 3=1,0 4=0,1 5=1,0 6=1,0");
  desk.file("tu/raw/DS_node_attributes.txt", " 0.5\n1\n2\n3\n4\n5\n");
  desk.file("tu/raw/DS_edge_labels.txt", "0\n0\n1\n");
  desk.file("tu/raw/DS_edge_attributes.txt", "1, 2\n3, 4\n5, 6\n");
  const test::Imported all = desk.import(read());
  CHECK(all.features() == "1=0.5,0,1 2=1,1,0 3=2,1,0 4=3,0,1 5=4,1,0 6=5,1,0");
  CHECK(all.edge_features() == "1>2=1,2,1,0 2>1=3,4,1,0 3>4=5,6,0,1");
  CHECK(test::sorted_words(sb::detail::read_names(desk / "out/feature_names.txt")) ==
        "attribute1 category1=3 category1=7");
  desk.file("tu/raw/DS_A.txt", "1, 2\n2, 1\n2, 3\n");
  CHECK_SAYS(desk.graphs(read()), "DS_A.txt: line 3 joins");
  desk.file("tu/raw/DS_node_attributes.txt", "0.5\n1\n");
  CHECK_SAYS(desk.graphs(read()), "DS_node_attributes.txt: it has fewer rows");
}

TEST_CASE("In OGB's sets, each graph's edges count from its own first node") {
  const SetDesk desk;
  fs::create_directories(desk / "ogb/raw");
  fs::create_directories(desk / "ogb/split/scaffold");
  desk.file("ogb/raw/num-node-list.csv", "2\n1\n3\n");
  desk.file("ogb/raw/num-edge-list.csv", "1\n0\n2\n");
  desk.file("ogb/raw/edge.csv", "0,1\n0,1\n2,1\n");
  desk.file("ogb/raw/graph-label.csv", "1\n0\n1\n");
  desk.file("ogb/split/scaffold/train.csv", "2\n1\n");
  desk.file("ogb/split/scaffold/test.csv", "0\n");
  const sb::ImportSources sources = sources_in(desk / "ogb");
  CHECK(desk.graphs(sources) == "0=1/test:0,1 1=0/train:2 2=1/train:3,4,5");
  CHECK(desk.import(sources).edges() == "0>1 1>0 3>4 4>3 4>5 5>4");
  desk.file("ogb/raw/edge.csv", "0,2\n0,1\n2,1\n");
  CHECK_SAYS(desk.graphs(sources), "line 1 names node 2 of the graph 0");
  desk.file("ogb/raw/edge.csv", "0,1\n0,1\n");
  CHECK_SAYS(desk.graphs(sources), "num-edge-list.csv", "do not add up");
}

TEST_CASE("Scans with a label each make a set, split by patient and balanced by class") {
  const SetDesk desk;
  std::string table = "path,patient,label\n";
  for (int i = 0; i < 20; ++i) {
    desk.array(text(i, ".npy").c_str(), std::vector<float>{1, 0, 2, 3}, {2, 2});
    table += text(i, ".npy,p", i / 2, i < 10 ? ",sick\n" : ",well\n");
  }
  const auto cut = [&](const std::string& lines, sb::ImportOptions options = {}) {
    options.overwrite = true;
    sb::import_images({.table = desk.file("t.csv", lines)}, {.patch = {1, 1}}, desk / "out",
                      options);
  };
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    cut(table, {.seed = seed});
    for (const char* name : {"out/val_idx.npy", "out/test_idx.npy"}) {
      const Numbers scans = sb::load_npy<std::int64_t>(desk / name);
      REQUIRE(scans.size() == 4);
      CHECK((scans[0] / 2 == scans[1] / 2 && scans[1] < 10 && scans[2] >= 10 &&
             scans[2] / 2 == scans[3] / 2));
    }
  }
  cut("path,label,split\n1.npy,b,train\n2.npy,a,test\n");
  CHECK(graphs_in(desk / "out") == "1.npy=b/train:0,1,2 2.npy=a/test:3,4,5");
  sb::import_dataset(desk / "out", desk / "again");
  CHECK(graphs_in(desk / "again") == graphs_in(desk / "out"));
  cut("path,label\n1.npy,\n2.npy,\n");
  CHECK(graphs_in(desk / "out") == "1.npy=-/-:0,1,2 2.npy=-/-:3,4,5");
  cut("path,label\n1.npy,61\n2.npy,48\n", {.task = sb::Task::regression});
  CHECK(sb::load_npy<float>(desk / "out/labels.npy") == std::vector<float>{61, 48});
  desk.array("blank.npy", std::vector<float>(4), {2, 2});
  CHECK_SAYS(test::error_of([&] { cut("path,label\n1.npy,a\nblank.npy,b\n"); }),
             "blank.npy: every patch is background");
  CHECK_SAYS(test::error_of([&] { cut("path,mask,label\n1.npy,2.npy,a\n"); }),
             "keep one of the two");
}

}  // namespace graph_sets
}  // namespace
