// Graphs with types, times, and labels and splits of edges. The tests read the folder's own files.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <sagebrush/core/random.hpp>
#include <sagebrush/data/dataset_paths.hpp>
#include <sagebrush/data/verify.hpp>
#include <sagebrush/import/node_list.hpp>
#include <sagebrush/import/text/dates.hpp>
#include <sagebrush/io/npy.hpp>
#include <string>
#include <utility>
#include <vector>

#include "support/check.hpp"
#include "support/importing.hpp"
#include "support/paths.hpp"

namespace {
namespace typed_import {

namespace fs = test::fs;
using sb::detail::read_names;
using sb::detail::text;
using Numbers = std::vector<std::int64_t>;

template <class T>
std::vector<T> list_in(const fs::path& file) {
  return exists(file) ? sb::load_npy<T>(file) : std::vector<T>();
}

/// Each node as its type's initial and its id, such as "u1".
std::vector<std::string> nodes_in(const fs::path& folder, std::size_t count) {
  std::vector<std::string> nodes = read_names(folder / "node_ids.txt");
  while (nodes.size() < count) nodes.push_back(text(nodes.size()));
  std::size_t node = 0;
  for (const std::string& line : read_names(folder / "types.tsv")) {
    if (!line.starts_with("node\t")) continue;
    for (auto left = std::stoul(line.substr(line.rfind('\t'))); left > 0; --left)
      nodes.at(node++).insert(0, 1, line[5]);
  }
  return nodes;
}

/// Such as "u1>m2", with what the folder has of ~relation, *weight, @time, =label and /split.
std::string edges_in(const fs::path& folder) {
  const sb::Graph graph = sb::Graph::open(folder / "edges.graph");
  const std::vector<std::string> nodes = nodes_in(folder, graph.num_nodes());
  const auto rows = list_in<std::uint32_t>(folder / "edge_rows.npy");
  std::vector<std::string> words;
  sb::detail::for_each_edge(graph, [&](sb::NodeId from, sb::NodeId to) {
    words.push_back(nodes[from] + ">" + nodes[to]);
  });
  for (const char* column : {"~relations", "*weight", "@times", "=labels", "/splits"}) {
    const auto values = list_in<double>(folder / text("edge_", column + 1, ".npy"));
    if (values.empty()) continue;
    REQUIRE(values.size() == words.size());
    for (std::size_t i = 0; i < words.size(); ++i) {
      const double value = values.at(rows.at(i));
      words[i] += column[0];
      words[i] +=
          std::abs(value) > 1e5 && std::isfinite(value) ? text(std::llround(value)) : text(value);
    }
  }
  return test::sorted_words(words);
}

std::string relations_of(const sb::ImportSummary& summary) {
  std::string words;
  for (const auto& relation : summary.relations)
    words += text(relation.name, "=", relation.edges, " ");
  return words;
}

sb::SourceFile column(const char* name) { return {.columns = {name}}; }

struct TypedDesk : test::Desk {
  /// The edges, or else the error.
  std::string edges(const sb::ImportSources& sources, sb::ImportOptions options = {}) {
    options.overwrite = true;
    try {
      summary = sb::import_files(sources, out, options);
      return edges_in(out);
    } catch (const sb::Error& error) {
      return error.what();
    }
  }

  sb::SourceFile numbers(const char* name, const Numbers& values,
                         const sb::Extents& shape = {}) const {
    sb::save_npy(*this / name, values, shape);
    return {*this / name};
  }

  /// Of edges 0>1, 0>2 and so on.
  std::string times(const std::vector<std::string>& cells, sb::DateOrder order = {}) {
    std::string table = "source,target,when\n";
    for (std::size_t i = 0; i < cells.size(); ++i)
      table += text("0,", i + 1, ",\"", cells[i], "\"\n");
    return edges(
        {.edges = file("e.csv", table), .edge_values = {column("when")}, .date_order = order});
  }

  std::string notes() const { return test::sorted_words(summary.notes); }

  fs::path out = *this / "out";
  sb::ImportSummary summary;
};

TEST_CASE("A header of two kinds gives two types, with reverses and without weights") {
  TypedDesk desk;
  const std::string rows =
      ",rating,timestamp\n1,1,4.5,964982703\n1,3,2,964982704\n2,1,5,964982705\n";
  sb::ImportSources sources{.edges = desk.file("e.csv", "userId,movieId" + rows)};
  CHECK(desk.edges(sources) == "m1>u1 m1>u2 m3>u1 u1>m1 u1>m3 u2>m1");
  CHECK(read_names(desk.out / "types.tsv") ==
        std::vector<std::string>{"sagebrush-types\t1", "node\tuser\t2", "node\tmovie\t2",
                                 "relation\tuser\tto\tmovie\tforward",
                                 "relation\tmovie\trev_to\tuser\treverse"});
  CHECK_SAYS(desk.notes(), "reverses were added", "--edges-time timestamp", "--edges-label rating");
  sources.directed = true;
  CHECK(desk.edges(sources) == "u1>m1 u1>m3 u2>m1");
  sources.edges = desk.file("e.csv", "buyer_id,seller_id" + rows);
  CHECK_SAYS(desk.edges(sources), "id 1", "--bipartite yes");
  sources.bipartite = true;
  CHECK(desk.edges(sources) == "b1>s1 b1>s3 b2>s1");
  sources.bipartite = false;
  CHECK(desk.edges(sources) == "1>1 1>3 2>1");
  CHECK_SAYS(desk.edges({.edges = desk.file(
                             "e.csv", "Customer ID,Action,Product ID\n1,views,7\n2,buys,8\n")}),
             "--edges-columns 1,3", "--edges-relation 2");
  CHECK(desk.edges({.edges = desk.file("e", "% bip unweighted\n1 1\n1 2\n")}) ==
        "s1>t1 s1>t2 t1>s1 t2>s1");
}

TEST_CASE("Each type has its own ids, features and labels, and replacing knows its files") {
  TypedDesk desk;
  sb::save_npy(desk / "x.npy", std::vector<std::uint8_t>{1, 2, 3, 4, 5, 6, 7, 8}, {2, 1, 2, 2});
  sb::ImportSources sources{
      .relations = {{"user", "rates", "movie",
                     desk.file("e.csv", "a,b\n0,up\n1,big\n1,up\n0,gone\n")}},
      .node_types = {{.name = "movie",
                      .features = desk.file("m.csv", "id,length\nup,1.5\nodd,2.5\nbig,3.5\n"),
                      .labels = desk.file("y.csv", "id,label\nbig,good\nup,bad\n"),
                      .train = desk.file("t.csv", "id\nbig\n")},
                     {.name = "user", .features = {desk / "x.npy"}}}};
  CHECK(desk.edges(sources) == "u0>mup u1>mbig u1>mup");
  CHECK_SAYS(desk.notes(), "'gone' in line 5", "'user', so they get no messages");
  CHECK(list_in<float>(desk.out / "type1_features.npy") == std::vector{1.5F, 2.5F, 3.5F});
  CHECK(desk.summary.node_types[0].row_shape == sb::Extents{1, 2, 2});
  CHECK(desk.summary.node_types[0].dtype == sb::DType::uint8);
  CHECK(list_in<std::int64_t>(desk.out / "labels.npy") == Numbers{-1, -1, 0, -1, 1});
  CHECK(list_in<std::int64_t>(desk.out / "train_idx.npy") == Numbers{4});
  CHECK(sb::verify_dataset(desk.out) == 9);
  CHECK(std::ranges::count(sb::dataset_paths(desk.out), desk.out / "type1_features.npy") == 1);
  CHECK_FAILS(sb::import_dataset(desk.out, desk / "again"), "has types of node");
  CHECK_SAYS(desk.edges(sources, {.order = sb::NodeOrder::bfs}), "types", "--order");

  sources.features = {desk / "x.npy"};
  CHECK_SAYS(desk.edges(sources), "--features movie=FILE");
  sources.features = {};
  sources.node_types[1].labels = desk.numbers("y.npy", {0, 1});
  CHECK_SAYS(desk.edges(sources), "both 'user' and 'movie' have labels");
  sources.node_types[1] = {.name = "users", .features = {desk / "x.npy"}};
  CHECK_SAYS(desk.edges(sources), "no relation has the type 'users'");
  sources.node_types.pop_back();
  CHECK_SAYS(desk.edges(sources, {.dtype = sb::DType::int8}), "u0>mup");
  CHECK(list_in<float>(desk.out / "type1_scales.npy") == std::vector{3.5F / 127});
  CHECK(desk.edges({.edges = desk.file("e", "1 2\n")}) == "1>2");
  CHECK((!exists(desk.out / "type1_scales.npy") && !exists(desk / "out.partial")));
}

/// Two tables of random events, with unknown items, self-loops and repeats.
void check_random_events(TypedDesk& desk, std::uint64_t seed) {
  const sb::RandomKey key(seed);
  std::string buys = "when,buyer,kind,thing,stars,split\n";
  std::string knows = "source,target,weight\n";
  std::vector<std::string> expected;
  const auto expect = [&](const std::string& from, const std::string& to, std::size_t relation,
                          const std::string& rest) {
    expected.push_back(text(from, ">", to, "~", relation, rest));
    expected.push_back(text(to, ">", from, "~", relation + 1, rest));
  };
  for (std::size_t i = 0; i < 60; ++i) {
    const std::size_t user = key.below(3 * i, 7);
    const std::size_t other = key.below((3 * i) + 1, 6);
    const std::size_t time = key.below((3 * i) + 2, 20);
    buys +=
        text(time, ",", user, i % 2 == 0 ? ",saw," : ",bought,", other, ",", i, ".5,", i % 3, "\n");
    if (other < 5)
      expect(text("u", user), text("i", other), i % 2 == 0 ? 2 : 0,
             text("*1@", time, "=", i, ".5/", i % 3));
    knows += text(user, ",", other, ",", i, "\n");
    if (user != other) expect(text("u", user), text("u", other), 4, text("*", i, "@-inf=nan/0"));
  }
  sb::ImportSources sources{
      .undirected = true,
      .drop_self_loops = true,
      .edge_values = {column("when"), column("stars"), column("split")},
      .relations = {{"user", "x", "item", desk.file("b.csv", buys)}},
      .node_types = {{"item", desk.file("i.csv", "id,x\n4,.5\n2,.5\n0,.5\n1,.5\n3,.5\n")}},
      .relation_column = "kind"};
  sources.relations.push_back({"user", "knows", "user", desk.file("k.csv", knows)});
  CHECK(desk.edges(sources) == test::sorted_words(expected));
}

TEST_CASE("Every edge and its reverse keep their relation, weight, time, label and split") {
  TypedDesk desk;
  for (std::uint64_t seed = 0; seed < 4; ++seed) {
    CAPTURE(seed);
    check_random_events(desk, seed);
  }
}

TEST_CASE("Triples give a relation for each name, and a listed reverse is known as one") {
  TypedDesk desk;
  const sb::SourceFile triples =
      desk.file("e.csv", "head,relation,tail\na,likes,b\na,is:a,b\nb,likes,c\n");
  CHECK(desk.edges({.edges = triples}) == "na>nb~0 na>nb~1 nb>nc~1");
  CHECK(relations_of(desk.summary) == "node:is_a:node=1 node:likes:node=2 ");
  CHECK_SAYS(desk.edges({.edges = triples, .merge_duplicates = true}), "different relations");
  CHECK(desk.edges({.edges = triples, .relation_column = "none"}) == "a>b a>b b>c");
  CHECK(desk.edges({.edges = desk.file("e", "a\tr\tb\nb\ts\ta\na\ts\tb\n"),
                    .relation_column = "2"}) == "na>nb~0 na>nb~1 nb>na~1");
  CHECK(desk.edges(
            {.relations = {{"user", "saw", "ad", desk.numbers("a.npy", {0, 0, 1, 5, 6, 5}, {2, 3})},
                           {"ad", "seen", "user",
                            desk.numbers("b.npy", {5, 1, 6, 0, 5, 0}, {3, 2})}}}) ==
        "a5>u0 a5>u1 a6>u0 u0>a5 u0>a6 u1>a5");
  CHECK(read_names(desk.out / "types.tsv").back() == "relation\tad\tseen\tuser\treverse");
}

TEST_CASE("A relation that mirrors another keeps its own values, unless they are the same") {
  TypedDesk desk;
  const auto edges = [&](const char* answers, const sb::EdgeValues& values) {
    const auto relation = [&](const char* name, const std::string& rows) {
      sb::SourceFile file = desk.file(name, "source,target,value\n" + rows);
      file.columns = {"source", "target"};
      if (values.times.columns.empty() && values.labels.columns.empty())
        file.columns.emplace_back("value");
      return file;
    };
    return desk.edges(
        {.relations = {{"user", "asks", "bot", relation("a.csv", "0,5,2\n1,6,3\n"), values},
                       {"bot", "answers", "user", relation("b.csv", answers), values}}});
  };
  const sb::EdgeValues times{.times = column("value")};
  CHECK(edges("6,1,8\n5,0,7\n", times) == "b5>u0@7 b6>u1@8 u0>b5@2 u1>b6@3");
  for (const sb::EdgeValues& values : {times, {.labels = column("value")}, {}}) {
    const std::string apart = edges("6,1,2\n5,0,3\n", values);
    INFO(apart);
    CHECK(read_names(desk.out / "types.tsv").back() == "relation\tbot\tanswers\tuser\tforward");
    edges("6,1,3\n5,0,2\n", values);
    CHECK(read_names(desk.out / "types.tsv").back() == "relation\tbot\tanswers\tuser\treverse");
  }
}

TEST_CASE("A list of nodes goes by the type that is meant, and is refused if it could be two") {
  TypedDesk desk;
  desk.edges(
      {.relations = {{"user", "saw", "ad", desk.numbers("a.npy", {0, 1, 2, 1, 2, 7}, {2, 3})}}});
  const auto dataset = sb::Dataset::open(desk.out, {.labelled = false});
  const auto nodes = [&](const char* ids, std::optional<sb::TypeId> type) {
    return sb::read_node_list(dataset, desk.file("list", ids), 0, type).nodes;
  };
  CHECK(nodes("2\n1\n", 0) == std::vector<sb::NodeId>{2, 1});
  CHECK(nodes("2\n1\n", 1) == std::vector<sb::NodeId>{4, 3});
  CHECK(nodes("0\n0\n1\n", 1) == std::vector<sb::NodeId>{5});
  CHECK(nodes("7\n0\n", {}) == std::vector<sb::NodeId>{5, 0});
  CHECK_FAILS(nodes("7\n2\n", {}), "user", "ad", "--nodes-type");
  CHECK_FAILS(nodes("7\n", 0), "no node of the type", "user");
}

TEST_CASE("Dates in their usual spellings are the same moment") {
  // `date -u -d '2020-01-15 13:30' +%s`
  for (const char* date :
       {"2020-01-15T13:30:00Z", "2020-01-15 13:30", "2020/01/15 13:30:00", "2020-01-15T15:00+01:30",
        "2020-01-15 08:30:00.000-0500", "20200115T133000Z", "15.01.2020 13:30", "1/15/2020 1:30 PM",
        "15-Jan-20 13:30", "January 15th, 2020 at 1:30pm", "Wed, 15 Jan 2020 13:30:00 GMT",
        "Wed Jan 15 13:30:00 +0000 2020", "2020-01-15 13:30:00 UTC"}) {
    CAPTURE(date);
    const sb::detail::DateReadings readings = sb::detail::DateParser::parse(date);
    CHECK(readings[0].value_or(readings[1].value_or(0)) == 1579095000);
  }
  CHECK(sb::detail::DateParser::parse("1969-12-31T23:59:59.25")[0] == -0.75);
  CHECK(sb::detail::DateParser::parse("1970-01-02 12:00 AM")[0] == 86400);
  for (const char* other :
       {"2021-02-29", "2020-13-01", "2020-01-15 25:00", "2020-01-15 13:30 EST", "13:30", "May",
        "1.2.3", "192.168.0.1", "20200115", "2020-01-15T", "-"}) {
    CAPTURE(other);
    CHECK(!sb::detail::is_date(other));
  }
}

TEST_CASE("Only the column, or a flag, says whether the day comes first") {
  TypedDesk desk;
  CHECK(desk.times({"02/01/1970", "13/01/1970"}) == "0>1@86400 0>2@1036800");
  CHECK(desk.times({"02/01/1970", "01/13/1970"}) == "0>1@2678400 0>2@1036800");
  CHECK(desk.times({"01/01/1970", "-inf"}) == "0>1@0 0>2@-inf");
  CHECK_SAYS(desk.times({"02/01/1970", "03/01/1970"}), "'02/01/1970' in line 2", "--dates");
  CHECK(desk.times({"02/01/70"}, sb::DateOrder::day_first) == "0>1@86400");
  CHECK_SAYS(desk.times({"13/01/1970", "01/13/1970"}), "line 3", "order of the other rows");
  CHECK_SAYS(desk.times({"2020", "2020-03-01"}), "mixes numbers and dates");
  CHECK_SAYS(desk.times({"5", ""}), "line 3 has nothing for a time");
  CHECK_SAYS(desk.times({"1.08204E+09"}), "lost its last digits");
}

TEST_CASE("Events are not merged, are no weights or features, and survive another import") {
  TypedDesk desk;
  sb::ImportSources sources{.edges = desk.file("e", "1 2 30\n2 1 10\n1 2 20\n"),
                            .undirected = true,
                            .edge_values = {column("3")}};
  CHECK(desk.edges(sources) == "1>2@10 1>2@20 1>2@30 2>1@10 2>1@20 2>1@30");
  sources = {.edges = desk.file("e.csv",
                                "source,target,value,created_at,size\n1,2,fraud,2020-01-01,7\n2,3,,"
                                "2020-01-02,8\n1,3,fine,2020-01-01,9\n"),
             .edge_values = {.labels = column("value"), .test = desk.numbers("t.npy", {2})}};
  sources.edge_features = sources.edges;
  const std::string expected = "1>2=1/0 1>3=0/2 2>3=nan/0";
  CHECK(desk.edges(sources) == expected);
  CHECK(list_in<float>(desk.out / "edge_features.npy") == std::vector<float>{7, 8, 9});
  CHECK_SAYS(desk.notes(), "--edges-time created_at");
  sb::import_dataset(desk.out, desk / "again", {.order = sb::NodeOrder::bfs});
  CHECK(edges_in(desk / "again") == expected);
  CHECK(read_names(desk / "again/edge_class_names.txt") ==
        std::vector<std::string>{"fine", "fraud"});

  sources.edge_values.train = desk.numbers("a.npy", {0});
  CHECK_SAYS(desk.edges(sources), "no split has its edge 1");
  sources.edge_values.train = desk.numbers("a.npy", {0, 1, 2});
  CHECK_SAYS(desk.edges(sources), "edge 2 is in the train split too");
  sources.edge_values = {.times = desk.numbers("t.npy", {1, 2})};
  sources.edge_features = {};
  sources.drop_weights = true;
  sources.edges.columns = {"1", "2"};
  CHECK_SAYS(desk.edges(sources), "t.npy", "there are 3 edges");
}

TEST_CASE("Labelled nodes with times are split by time, and equal times stay together") {
  const TypedDesk desk;
  std::string nodes = "id,x,date,label\n";
  for (const int i : {9, 3, 5, 0, 7, 1, 8, 2, 6, 4})
    nodes += text("n", i, ",0.5,1970-01-0", i == 6 ? 6 : std::max(i, 1), i == 5 ? " 23:59," : ",",
                  i % 2, "\n");
  sb::ImportSources sources{.edges = desk.file("e.csv", "source,target\nn0,n1\n"),
                            .features = desk.file("n.csv", nodes)};
  CHECK_SAYS(desk.import(sources).notes(), "('date') was left out", "--nodes-time", "at random");
  sources.node_times = column("date");
  const test::Imported timed = desk.import(sources);
  CHECK(timed.splits() == "n0 n1 n2 n3 n4 n5 | n6 n7 | n8 n9");
  CHECK(timed.summary.row_shape == sb::Extents{1});
  sb::import_dataset(desk.out, desk / "again");
  CHECK(list_in<double>(desk / "again/node_times.npy").at(0) == 8 * 86400);
  sources.node_times = desk.numbers("t.npy", {1, 1, 1, 1, 1, 1, 1, 2, 3, 3});
  CHECK(desk.import(sources).splits() == "n0 n1 n3 n5 n7 n8 n9 | n2 | n4 n6");
}

// The values are those of make_producer_fixtures.py.
TEST_CASE("The typed datasets of OGB, GraphBolt and PyG import alike") {
  TypedDesk desk;
  for (const char* name : {"ogb_mag", "ogb_typed_saver", "graphbolt_typed", "pyg_typed.pt"}) {
    CAPTURE(name);
    sb::FoundSources found =
        sb::find_sources(fs::path(test::fixtures_folder) / "producers" / name, desk.path())
            .value_or(sb::FoundSources());
    found.sources.undirected = true;
    CHECK(desk.edges(found.sources) ==
          "a0>p0~0 a1>p0~0 a1>p3~0 p0>a0~1 p0>a1~1 p0>p1~2 p0>p2~2 p0>p3~3 p1>p0~3 p1>p2~2 p2>p0~3 "
          "p2>p1~3 p2>p3~2 p3>a1~1 p3>p0~2 p3>p2~3");
    CHECK(relations_of(desk.summary) ==
          "author:writes:paper=3 paper:rev_writes:author=3 "
          "paper:cites:paper=5 paper:rev_cites:paper=5 ");
    CHECK(list_in<std::int64_t>(desk.out / "labels.npy") == Numbers{-1, -1, -1, 0, 1, 2, 1, 0});
    CHECK(list_in<std::int64_t>(desk.out / "train_idx.npy") == Numbers{3, 4, 7});
    CHECK(list_in<float>(desk.out / "type1_features.npy").at(9) == 4.5F);
  }
}

}  // namespace typed_import
}  // namespace
