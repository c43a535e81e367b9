#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "support/importing.hpp"
#include "support/inputs.hpp"
#include "support/packing.hpp"
#include "support/paths.hpp"

namespace {

std::string edges_of(const std::string& text, const char* name = "edges.txt") {
  const test::Desk desk;
  return desk.shown({.edges = desk.file(name, text)}, &test::Imported::edges);
}

void check_edge_spellings(const std::string& expected, const std::vector<std::string>& texts) {
  for (const std::string& text : texts) {
    INFO(text);
    CHECK(edges_of(text) == expected);
  }
}

}  // namespace

TEST_CASE("Every ordinary spelling of an edge list gives the same graph") {
  const std::string clean = "1,2\n2,30\n30,1\n7,2\n";
  check_edge_spellings(
      "1>2 2>30 30>1 7>2",
      {clean,
       test::gzipped(clean),
       "\xEF\xBB\xBF" + clean,
       "1 2\n2 30\n30 1\n7 2",
       "1\t2\r\n2\t30\r\n30\t1\r\n7\t2\r\n",
       "1,2\r2,30\r30,1\r7,2\r",
       "1,2\r\r\n2,30\r\r\n30,1\r\r\n7,2\r\r\n",
       "   1    2 \n   2\t30\n  30    1\n   7 \t 2\n",
       "1\t2\n2 30\n30\t1\n7\t2\n",
       "1, 2\n2, 30\n30 , 1\n7,2\n",
       "1\t\t2\n2\t\t30\n30\t\t1\n7\t\t2\n",
       "(1, 2)\n(2, 30)\n[30, 1],\n[7, 2]\n",
       "2024 survey\nsrc dst\n1 2\n2 30\n30 1\n7 2\n",
       "1|2\n2|30\n30|1\n7|2\n",
       "1,2,\n2,30,\n30,1,\n7,2,\n,,\n",
       "\n\n1;2\n\n2;30\n   \n30;1\n7;2\n\n",
       "sep=;\nfrom;to\n1,0;2,0\n2,0;30,0\n30,0;1,0\n7,0;2,0\n",
       "1.0,2.0\n2.0,30.0\n30.0,1.00\n7.,+2\n",
       "1.000000000000000000e+00 2.000000000000000000e+00\n2 3.0e+01\n3e+01 1\n7 2\n",
       "\"1\",\"2\"\n\"2\",\"30\"\n'30','1'\n7,\"2\"\n",
       "SOURCE,TARGET\n" + clean,
       "u,v\n" + clean,
       "Source Node,Target Node\n" + clean,
       "dst,src\n2,1\n30,2\n1,30\n2,7\n",
       "My graph\n" + clean,
       "My graph, as of 2020, draft\n\nciting,cited\n" + clean,
       "My graph,\nciting,cited\n" + clean,
       "Year 2020\nsource target\n1 2\n2 30\n30 1\n7 2\n",
       "# Nodes: 4\n% more\n// and more\n1,2\n#9,9\n2,30 # why\n30,1\n7,2\n",
       "# target,source\n2,1\n30,2\n1,30\n2,7\n",
       "u,v\n1,2\n2,30\n\xEF\xBB\xBFu,v\n30,1\n7,2\n",
       ",source,target\n0,1,2\n1,2,30\n2,30,1\n3,7,2\n",
       ",0,1\n0,1,2\n1,2,30\n2,30,1\n3,7,2\n",
       "\"V1\" \"V2\"\n\"1\" 1 2\n\"2\" 2 30\n\"3\" 30 1\n\"4\" 7 2\n",
       "Source,Target,Type,Id\n1,2,Directed,0\n2,30,\"a,\nb\",1\n30,1,,2\n7,2,Directed,3\n",
       "1 2 {}\n2 30 {}\n30 1 {}\n7 2 {}\n",
       "1 2 1\n2 30 1\n30 1 1.0\n7 2 1\n"});
}

TEST_CASE("Weights and words in an edge list survive its spellings") {
  check_edge_spellings(
      "1>2*0.5 2>3*-2 3>1*1250",
      {"1 2 0.5\n2 3 -2\n3 1 1.25e3\n", "1;2;0,5\n2;3;-2\n3;1;1250,0\n",
       "1 2 0,5\n2 3 -2,0\n3 1 1250,0\n", "1\t2\t0,5\n2\t3\t-2\n3\t1\t1250\n",
       "1,2,\"0,5\"\n2,3,-2\n3,1,1250\n", "Weight,From,To\n.5,1,2\n-2,2,3\n1250,3,1\n",
       "u,v,w\n1,2,.5\n2,3,-2\n3,1,1250\n", "u,v,weight\n1,2,.5\n2,3,-2\n3,1,1250\n",
       "1 2 {'weight': 0.5}\n2 3 {'weight': -2, 'a': 1}\n3 1 {'weight': 1250}\n"});
  check_edge_spellings("New York>Oslo Oslo>San Jose San Jose>New York",
                       {"New York,Oslo\nOslo,San Jose\nSan Jose,New York\n",
                        "from\tto\nNew York\tOslo\nOslo\tSan Jose\nSan Jose\tNew York\n",
                        "\"New York\" Oslo\nOslo \"San Jose\"\n\"San Jose\" \"New York\"\n"});
  CHECK(
      edges_of("007,7\n\"a,\"\"b\"\"\",007\n12e3,-5\n9223372036854775807,18446744073709551615\n") ==
      "007>7 12e3>-5 9223372036854775807>18446744073709551615 a,\"b\">007");
}

TEST_CASE("An ambiguous or broken edge list is refused with its cause and its flag") {
  CHECK_SAYS(edges_of("user,friend\nann,bob\nbob,cy\n"), "line 1", "--edges-header");
  CHECK_SAYS(edges_of("a,b\n1,a\n2,b\n"), "line 1", "--edges-header");
  CHECK_SAYS(edges_of("4 5\n1 2\n2 3\n3 4\n4 1\n1 3\n"), "line 1", "--edges-header");
  CHECK_SAYS(edges_of("ann knows bob\nbob knows ann\n"), "--edges-columns");
  CHECK_SAYS(edges_of("1 2 1600000000\n2 3 1600000050\n"), "times", "--edges-columns");
  CHECK_SAYS(edges_of("0,5,7\n1,7,9\n2,9,5\n3,5,9\n"), "count the rows", "--edges-columns");
  CHECK_SAYS(edges_of("1 -> 2\n2 -> 3\n"), "--edges-columns");
  CHECK_SAYS(edges_of("1 2\n2 3\n3 1\nTotal: 3\n"), "'Total:' in line 4", "--mixed-ids");
  CHECK_SAYS(edges_of("1 2 3 4\n"), "4 columns", "--edges-columns");
  CHECK_SAYS(edges_of("1\t2\t1,250\n2\t3\t2,500\n"), "line 1", "--edges-decimal");
  CHECK_SAYS(edges_of("ann,bob\n#cats,ann\n"), "line 2", "--edges-comments");
  CHECK_SAYS(edges_of("#a,#b\n#b,#c\n"), "--edges-comments");
  CHECK_SAYS(edges_of("1:2\n2:3\n"), "one column", "--edges-delimiter");
  CHECK_SAYS(edges_of("1,2\n2,3\n4\n5,6\n"), "line 3", "1 column");
  CHECK_SAYS(edges_of("1,2\n2,3\n4,\n5,6\n"), "line 3", "empty id");
  CHECK_SAYS(edges_of("1,2\n2,NaN\n5,6\n"), "line 2", "'NaN' for an id");
  CHECK_SAYS(edges_of("1,2,0.5\n2,3,inf\n"), "line 2", "weight", "--drop-weights");
  CHECK_SAYS(edges_of("1,2,0.5\n2,3,1e60\n"), "line 2", "weight");
  CHECK_SAYS(edges_of("1,2\n\"3,4\n5,6\n"), "line 2", "quote");
  CHECK_SAYS(edges_of("source,target\n"), "no edges");
  CHECK_SAYS(edges_of(""), "no edges");
  CHECK_SAYS(edges_of(std::string("1,2\n3,4\n\0\0", 10)), "NUL characters");
  CHECK_SAYS(edges_of("1,2\n1," + std::string(5000, 'x')), "line 2", "4096 bytes");
  CHECK_SAYS(edges_of(test::gzipped("1,2\n2,3\n").substr(0, 20)), "edges.txt");

  const test::Desk desk;
  const auto with = [&](const char* text, const sb::TextFormat& format,
                        std::vector<std::string> columns) {
    sb::SourceFile file = desk.file("edges", text);
    file.text = format;
    file.columns = std::move(columns);
    return desk.shown({.edges = file}, &test::Imported::edges);
  };
  CHECK(with("user,friend\nann,bob\n", {.header = true}, {}) == "ann>bob");
  CHECK(with("user,friend\nann,bob\n", {.header = false}, {}) == "ann>bob user>friend");
  CHECK(with("2 1\n1 2\n", {.header = true}, {}) == "1>2");
  CHECK(with("9\n8 8 8\n1 2\n", {.skip = 2}, {}) == "1>2");
  CHECK(with("1:2\n", {.delimiter = ':'}, {}) == "1>2");
  CHECK(with("1\t2\t1,250\n", {.decimal = ','}, {}) == "1>2*1.25");
  CHECK(with("#a,#b\n#b,#a\n", {.comments = false}, {}) == "#a>#b #b>#a");
  CHECK(with("a x b\nb x a\n", {}, {"1", "3"}) == "a>b b>a");
  CHECK(with("p,q,W\n1,2,3\n", {}, {"q", "p", "w"}) == "2>1*3");
  CHECK_SAYS(with("p,q\n1,2\n", {}, {"p", "r"}), "no column 'r'", "--edges-columns");
  CHECK_FAILS(
      desk.import({.edges = desk.file("long", std::string(300'000, '1'))}, {.memory = sb::MiB(10)}),
      "line 1 is longer than 256.0 KiB");
  CHECK(!test::fs::exists(desk / "out.partial"));
}

TEST_CASE("Import says what it did to the edges") {
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", "a,b,2\nb,a,3\nb,b,4\nb,z,5\nb,c,6\nb,c,6\n"),
                            .features = desk.file("x", "a,1\nb,2\nc,3\n")};
  CHECK(desk.import(sources).edges() == "a>b*2 b>a*3 b>b*4 b>c*6 b>c*6");
  CHECK_SAYS(desk.import(sources).notes(), "1 of 6 edges", "'z' in line 4", "--drop-self-loops): 1",
             "--merge-duplicates): 1");
  sources.reverse = sources.merge_duplicates = true;
  CHECK(desk.import(sources).edges() == "a>b*3 b>a*2 b>b*4 c>b*6");
  sources.undirected = sources.drop_self_loops = true;
  const test::Imported both = desk.import(sources, {.compress_graph = true});
  CHECK(both.edges() == "a>b*3 b>a*2 b>c*6 c>b*6");
  const auto [listed, unknown, loops, mirrored, merged] = both.summary.edge_counts;
  CHECK(std::vector{listed, unknown, loops, mirrored, merged} ==
        std::vector<std::size_t>{6, 1, 1, 4, 4});
  CHECK_SAYS(both.notes(), "weight differed");
  sources.drop_weights = true;
  CHECK(desk.import(sources, {.compress_graph = true}).edges() == "a>b b>a b>c c>b");

  sources = {.edges = desk.file("e", "1 2\n2 3\n"), .features = desk.file("x", ".5\n1.5\n2.5\n")};
  CHECK_FAILS(desk.import(sources), "line 2 names node 3", "--first-id 1", "--drop-unknown");
  sources.drop_unknown = true;
  sources.first_id = 0;
  CHECK(desk.import(sources).edges() == "1>2");
  sources.first_id = 1;
  CHECK(desk.import(sources).features() == "1=0.5 2=1.5 3=2.5");
  CHECK_FAILS(desk.import({.edges = sources.edges, .features = desk.file("x", "a,1\nb,2\n")}),
              "2 of 2 edges", "--features-id");
  CHECK(desk.import({.edges = sources.edges, .nodes = 9}).summary.nodes == 9);
  CHECK_SAYS(desk.import({.edges = desk.file("e", "1,2\n2,3\n3,l\n")}).notes(), "'l' in line 3");
  const test::Imported mixed = desk.import(
      {.edges = desk.file(
           "e", "9,-4\n5000000000,long prefix b\nlong prefix,-70\nlong prefix a,\xC3\xA9\n"),
       .mixed_ids = true});
  CHECK(mixed.ids == std::vector<std::string>{"-70", "-4", "9", "5000000000", "long prefix",
                                              "long prefix a", "long prefix b", "\xC3\xA9"});
}

TEST_CASE("Edges come from arrays in either orientation, with their own weights and features") {
  const test::Desk desk;
  sb::save_npy(desk / "wide.npy", std::vector{2, 0, 1, 0, 1, 2}, {2, 3});
  sb::save_npy(desk / "tall.npy", std::vector{2.0, 0.0, 0.0, 1.0, 1.0, 2.0}, {3, 2});
  sb::save_npy(desk / "square.npy", std::vector{0, 1, 0, 0, 0, 1, 1, 0, 0}, {3, 3});
  for (const char* name : {"wide.npy", "tall.npy", "square.npy"})
    CHECK(desk.import({.edges = {desk / name}}).edges() == "0>1 1>2 2>0");
  sb::save_npy(desk / "w.npy", std::vector{5.0F, 6.0F, 7.0F});
  sb::ImportSources sources{.edges = {desk / "wide.npy"},
                            .features = desk.file("x", "c,1\nb,2\na,3\n"),
                            .edge_weights = {desk / "w.npy"},
                            .edge_features = {desk / "w.npy"}};
  const test::Imported imported = desk.import(sources);
  CHECK(imported.edges() == "a>c*5 b>a*7 c>b*6");
  const auto& rows = imported.dataset.edge_features();
  CHECK((rows && rows->gather<float>(std::vector{0U, 1U, 2U}) == std::vector{5.0F, 6.0F, 7.0F}));
  sources.undirected = true;
  sources.edge_weights.path = desk / "wide.npy";
  CHECK_FAILS(desk.import(sources), "one weight for each edge");
  CHECK_FAILS(desk.import({.edges = {desk / "w.npy"}}), "[3]", "[2, edges]");
}

TEST_CASE("MatrixMarket and METIS files are read by their rules") {
  const auto matrix = [](const char* kind, const char* rest) {
    return edges_of(std::string("%%MatrixMarket matrix ") + kind + "\n% note\n" + rest);
  };
  CHECK(matrix("coordinate real skew-symmetric", "2 2 1\n2 1 3\n") == "1>2*-3 2>1*3");
  CHECK(matrix("array integer general", "2 2\n0\n5\n6\n0\n") == "1>2*6 2>1*5");
  CHECK(matrix("ARRAY Real Symmetric", "2 2\n0\n5\n6\n") == "1>2*5 2>1*5 2>2*6");
  CHECK_SAYS(matrix("coordinate complex general", "1 1 0\n"), "complex");
  CHECK_SAYS(matrix("coordinate pattern general", "2 3 0\n"), "2 rows and 3 columns");
  CHECK_SAYS(matrix("coordinate pattern general", "2 2 1\n0 1\n"), "line 4", "outside 1 to 2");
  CHECK_SAYS(matrix("coordinate pattern general", "2 2 2\n1 1\n"), "ends after 1");
  CHECK_SAYS(matrix("coordinate pattern general", "2 2 1\n1 1\n2 2\n"), "line 5");
  CHECK_SAYS(matrix("coordinate pattern general", "2 2 1\n1 1 5\n"), "line 4");
  CHECK_SAYS(matrix("coordinate pattern general", "9999999999 9999999999 0\n"), "at most");
  CHECK(edges_of("3 1 111 2\n1 5 5 3 7\n1 5 5\n1 5 5 1 7\n", "a.graph") == "1>3*7 3>1*7");
  CHECK_SAYS(edges_of("9000 1\n2\n1\n", "a.graph"), "2 of 9000 nodes");
  CHECK_SAYS(edges_of("3 1\n2\n3\n\n", "a.graph"), "only one of its ends");
  CHECK_SAYS(edges_of("1 2\n2 3\n", "a.graph"), "line 2", "--edges-format list");
}

TEST_CASE("Random graphs survive being written in each format") {
  test::Random random(GENERATE(1U, 2U, 3U, 4U, 5U, 6U, 7U, 8U));
  const std::size_t nodes = 2 + random.below(300);
  std::vector<std::map<std::size_t, std::size_t>> weights(nodes);
  for (std::size_t i = 0; i < 4 * nodes; ++i) {
    const std::size_t a = random.below(nodes);
    const std::size_t b = random.below(nodes);
    if (a != b) weights[a][b] = weights[b][a] = 2 + random.below(99);
  }
  std::vector<std::string> ids;  // Of every length, and some of them words.
  const bool has_words = random.below(2) == 0;
  for (std::size_t i = 0; i < nodes; ++i) {
    const std::size_t large = (random.below(std::size_t{1} << random.below(53)) * 1000) + i;
    ids.push_back((has_words && i % 3 == 2 ? "n" : "") + std::to_string(large));
  }
  const std::string gap = std::array{",", "\t", " ", ";", ", "}.at(random.below(5));
  const std::string end = std::array{"\n", "\r\n", "\r"}.at(random.below(3));
  const bool weighted = random.below(2) == 0;
  std::string list = "src" + gap + "dst" + (weighted ? gap + "weight" : "") + end;
  std::string entries;
  std::string lines;
  std::vector<std::string> by_id;
  std::vector<std::string> by_row;
  for (std::size_t a = 0; a < nodes; ++a) {
    for (const auto& [b, weight] : weights[a]) {
      using sb::detail::text;
      const auto value = [&, number = weight](const std::string& mark) {
        return weighted ? text(mark, number) : "";
      };
      const char* quote = random.below(20) == 0 ? "\"" : "";
      list += text(ids[a], gap, quote, ids[b], quote, value(gap), end,
                   random.below(30) == 0 ? end : "");
      if (b < a) entries += text(a + 1, " ", b + 1, value(" "), end);
      lines += text(" ", b + 1, value(" "));
      by_id.push_back(text(ids[a], ">", ids[b], value("*")));
      by_row.push_back(text(a + 1, ">", b + 1, value("*")));
    }
    lines += end;
  }
  const std::string count = std::to_string(by_row.size() / 2);
  CHECK(edges_of(list) == test::sorted_words(by_id));
  CHECK(edges_of(test::gzipped(list)) == test::sorted_words(by_id));
  CHECK(edges_of(sb::detail::text("%%MatrixMarket matrix coordinate ",
                                  weighted ? "integer" : "pattern", " symmetric", end, nodes, " ",
                                  nodes, " ", count, end, entries)) == test::sorted_words(by_row));
  CHECK(edges_of(sb::detail::text(nodes, " ", count, weighted ? " 1" : "", end, lines),
                 "g.metis") == test::sorted_words(by_row));
}

TEST_CASE("A long edge list gives the same graph in any budget that holds its ids", "[threads]") {
  test::Random random(1);
  std::string list;
  std::set<std::pair<sb::NodeId, sb::NodeId>> pairs;
  for (std::size_t i = 0; i < 60'000; ++i) {
    const auto a = static_cast<sb::NodeId>(random.below(700));
    const auto b = static_cast<sb::NodeId>(random.below(700));
    list += sb::detail::text(3 * a, ",", 3 * b, "\n");
    pairs.insert({{a, b}, {b, a}});
  }
  const test::Desk desk;
  const sb::ImportSources sources{.edges = desk.file("e", list), .undirected = true};
  const test::Imported imported = desk.import(sources, {.memory = sb::MiB(GENERATE(9.85, 99.0))});
  std::vector<std::pair<sb::NodeId, sb::NodeId>> found;
  sb::detail::for_each_edge(imported.dataset.graph(),
                            [&](auto from, auto to) { found.emplace_back(to, from); });
  CHECK((found == test::vector_of(pairs)));

  CHECK_FAILS(desk.import({.edges = desk.file("e", list + "1,2100\n" + list), .nodes = 2100}),
              "line 60001 names node 2100");
  CHECK_FAILS(desk.import({.edges = desk.file("e", list + '\0')}), "NUL characters");

  list.clear();
  for (std::size_t i = 0; i < 20'000; ++i) list += sb::detail::text("a", i, ",a", i + 1, "\n");
  CHECK_FAILS(desk.import({.edges = desk.file("e", list)}, {.memory = sb::MiB(9.85)}), "--memory");
}

TEST_CASE("Edges that are dropped from a long list shift no other edge's ends or weight") {
  const bool is_plain = GENERATE(false, true);  // Then only unknown nodes are in the way.
  std::string table = "id,x\n";
  for (std::size_t i = 0; i < 200; ++i) table += sb::detail::text(3 * (i * 77 % 200), ",1.5\n");
  test::Random random(2);
  std::string list = "source,target,weight\n";
  std::vector<std::string> kept;
  for (std::size_t i = 0; i < 10'000; ++i) {
    const std::size_t a = i % 7000 == 99 ? 1 : 3 * random.below(200);
    const std::size_t b = 3 * random.below(200);
    list += sb::detail::text(a, ",", b, ",", i, "\n");
    if (a == 1 || (a == b && !is_plain)) continue;
    kept.push_back(is_plain ? sb::detail::text(a, ">", b) : sb::detail::text(b, ">", a, "*", i));
  }
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", list), .features = desk.file("x", table)};
  sources.drop_weights = is_plain;
  sources.reverse = sources.drop_self_loops = !is_plain;
  const test::Imported imported = desk.import(sources);
  CHECK((imported.edges() == test::sorted_words(kept)));
  CHECK_SAYS(imported.notes(), "2 of 10000 edges", "(1 in line 101, 1 in line 7101)");
}

TEST_CASE("Published graphs import with their published counts") {
  const test::fs::path files = test::fs::path(test::data_folder) / "files";
  SKIP_IF(!test::fs::exists(files / "linqs"), "SAGEBRUSH_TEST_DATA has no files/");
  const test::Desk desk;
  using Counts = std::vector<std::size_t>;
  const std::map<std::string, Counts> graphs = {{"edge-lists/wiki-Vote.txt", {7115, 103'689}},
                                                {"edge-lists/foodweb-baydry.konect", {128, 2137}},
                                                {"matrix-market/GD01_b.mtx", {18, 37}},
                                                {"matrix-market/LFAT5.mtx", {14, 46}},
                                                {"matrix-market/chesapeake.mtx", {39, 340}},
                                                {"metis/4elt.graph", {7434, 86'062}},
                                                {"metis/karate.graph", {34, 156}},
                                                {"metis/lesmis.graph", {77, 508}},
                                                {"metis/polblogs.graph", {1490, 33'430}},
                                                {"metis/tiny_03.graph", {7, 22}},
                                                {"npz/cora.npz", {2708, 5429}},
                                                {"npz/texas.npz", {183, 279}}};
  for (const auto& [name, counts] : graphs) {
    INFO(name);
    const auto summary = sb::import_dataset(files / name, desk / "out", {.overwrite = true});
    CHECK(Counts{summary.nodes, summary.edges} == counts);
  }
  CHECK(sb::Dataset::open(desk / "out").train().size() == 87);
  sb::import_dataset(files / "npz/cora.npz", desk / "named");
  CHECK(sb::class_names(sb::Dataset::open(desk / "named")).at(0) == "Case_Based");

  const auto counts_of = [&](const sb::ImportSources& sources) {
    const test::Imported got = desk.import(sources);
    const sb::EdgeCounts& edges = got.summary.edge_counts;
    return Counts{got.summary.nodes, got.summary.edges, got.dataset.classes(), edges.unknown,
                  edges.dropped_loops};
  };
  CHECK(counts_of({.edges = {files / "edge-lists/email-Eu-core.txt"},
                   .labels = {files / "edge-lists/email-Eu-core-department-labels.txt"}}) ==
        Counts{1005, 25'571, 42, 0, 0});
  CHECK(counts_of({.edges = {files / "edge-lists/lastfm-edges.csv"},
                   .labels = {files / "edge-lists/lastfm-target.csv"},
                   .undirected = true}) == Counts{7624, 55'612, 18, 0, 0});
  CHECK(counts_of({.edges = {files / "linqs/cora.cites"},
                   .features = {files / "linqs/cora.content.gz"}}) == Counts{2708, 5429, 7, 0, 0});
  CHECK(counts_of({.edges = {files / "linqs/citeseer.cites"},
                   .features = {files / "linqs/citeseer.content.gz"},
                   .drop_self_loops = true}) == Counts{3312, 4732 - 17 - 124, 6, 17, 124});
}

TEST_CASE("The header that pandas numbers is refused where the edges betray it, or else named") {
  std::string from_one = "0,1\n";
  for (int i = 1; i < 300; ++i) from_one += sb::detail::text(i, ",", i + 1, "\n");
  for (const std::string& list : std::vector<std::string>{
           "0,1\n10,20\n20,30\n30,10\n", "0,1\nann,bob\nbob,cy\ncy,ann\n", "0,1\n0,1\n1,2\n2,0\n",
           "0,1,2\n2,0,0.5\n1,2,1.5\n1,0,2.5\n", from_one}) {
    INFO(list);
    CHECK_SAYS(edges_of(list), "line 1", "--edges-header");
  }
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", from_one + "300,0\n")};
  CHECK(desk.import(sources).summary.edges == 301);
  CHECK_SAYS(desk.import(sources).notes(), "'0,1', was taken as a row", "--edges-header yes");
  sources.edges.text.header = true;
  CHECK(desk.import(sources).summary.edges == 300);
  sources.edges.text.header = false;
  CHECK(desk.import(sources).notes().find("pandas") == std::string::npos);
}

TEST_CASE("Ids that a spreadsheet rounded are refused") {
  CHECK_SAYS(edges_of("5,6\n1.23457E+11,5\n"), "line 2", "'1.23457E+11'", "last digits");
  CHECK_SAYS(edges_of("5;6\n5;1,23457e+06\n"), "line 2", "last digits");
  CHECK(edges_of("1e+05,1.2e+07\n1.23457e+05,1.2000e+07\n") == "100000>12000000 123457>12000000");
}

TEST_CASE("Ids with points between their thousands are refused") {
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", "1;1.000\n2;1.001\n")};
  CHECK_FAILS(desk.import(sources), "line 1", "'1.000'", "thousands", "--edges-decimal point");
  sources.edges.text.decimal = '.';
  CHECK(desk.import(sources).edges() == "1>1 2>1.001");
  CHECK(edges_of("1.000,2.000\n0704.0001,2.000\n") == "0704.0001>2 1>2");
}

TEST_CASE("A third column that no row fills is refused") {
  CHECK_SAYS(edges_of("id,a,b,c,d,e,,\nf,,\ng"), "line 3 has 1 column");
}

TEST_CASE("KONECT's first line is heeded") {
  const test::Desk desk;
  sb::ImportSources sources{.edges = desk.file("e", "% bip unweighted\n1 1\n1 2\n")};
  sources.nodes = 3;
  CHECK_FAILS(desk.import(sources), "bipartite", "--bipartite yes");
  sources.nodes.reset();
  sources.edges.text.skip = 1;
  CHECK(desk.import(sources).edges() == "1>1 1>2");
  sources.edges = desk.file("e", "% sym unweighted\n1 2\n");
  CHECK(desk.import(sources).edges() == "1>2 2>1");
  sources.directed = true;
  CHECK(desk.import(sources).edges() == "1>2");
}

TEST_CASE("A row of units does not replace the header") {
  CHECK_SAYS(edges_of("target,source,weight\n,,kg\n1,2,0.5\n2,3,1.5\n"), "line 2");
}

TEST_CASE("Counters, tags and parts of tuples are not taken for an edge's ends") {
  CHECK_SAYS(edges_of("X,V1,V2\n1,5,6\n2,6,7\n3,7,5\n4,5,7\n"), "'X'", "--edges-columns");
  CHECK_SAYS(edges_of("p edge 3 2\ne 1 2\ne 2 3\n"), "--edges-columns");
  CHECK_SAYS(edges_of("(0, 0) (0, 1) {}\n(0, 0) (1, 0) {}\n(0, 1) (1, 0) {}\n"), "bracket");
  CHECK_SAYS(edges_of("('a', 'b')\n('b', 'c')\n('c', 'a')\n"), "bracket");
  CHECK(edges_of("cited,source\n1,2\n2,3\n") == "2>1 3>2");
}

TEST_CASE("NetworkX's weights are kept where some edges have none") {
  CHECK(edges_of("1 2 {}\n2 3 {'weight': 4}\n3 1 {'weight': np.float64(2.5)}\n") ==
        "1>2*1 2>3*4 3>1*2.5");
}
