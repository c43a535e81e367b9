// A folder only describes its files, so it gives what they give, and any of them can be replaced.

#include <cmath>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "support/importing.hpp"
#include "support/inputs.hpp"
#include "support/packing.hpp"

namespace {

sb::ImportSources sources_in(const test::fs::path& source) {
  return sb::find_sources(source).value_or(sb::FoundSources()).sources;
}

}  // namespace

TEST_CASE("A folder's edge features are filled, and what it does not use is named") {
  const test::TempDir folder;
  sb::save_npy(folder / "edge_index.npy", std::vector{1, 2, 1, 2, 1, 1}, {2, 3});
  sb::save_npy(folder / "features.npy", std::vector{1.0F, 2.0F, 3.0F}, {3, 1});
  sb::save_npy(folder / "labels.npy", std::vector{0, 1, 0});
  sb::save_npy(folder / "train_idx.npy", std::vector{0, 1});
  sb::save_npy(folder / "edge_features.npy", std::vector{5.0F, NAN, 7.0F}, {3, 1});
  sb::save_npy(folder / "years.npy", std::vector{1, 2, 3});
  const test::Desk desk;
  CHECK_FAILS(sb::import_dataset(folder.path(), desk / "out"), "edge_features.npy: row 1",
              "--fill");
  CHECK_SAYS(test::sorted_words(sb::import_dataset(folder.path(), desk / "out", {.fill = 0}).notes),
             "not used: 'years.npy'");
  CHECK(sb::load_npy<float>(desk / "out/edge_features.npy") == std::vector{5.0F, 0.0F, 7.0F});

  // The labels go by the nodes' numbers, so a table in another order must too.
  sb::ImportSources sources = sources_in(folder.path());
  sources.features = desk.file("x.csv", "id,a\n1,.5\n2,.25\n0,4\n");
  const test::Imported got = desk.import(sources, {.fill = 0});
  CHECK(got.features() == "0=4 1=0.5 2=0.25");
  CHECK(got.labels() == "0=0 1=1 2=0");
}

TEST_CASE("Any part of a prepared dataset can be replaced, by the user's own ids") {
  const test::Desk desk;
  sb::import_files({.edges = desk.file("e", "from,to,weight,km\n30,10,2,7\n20,30,3,8\n10,20,4,9\n"),
                    .features = desk.file("x", "id,a,label\n30,127,cat\n10,-127,dog\n20,0,cat\n"),
                    .train = desk.file("t", "10\n"),
                    .edge_features = {.columns = {"km"}}},
                   desk / "first", {.order = sb::NodeOrder::rcm, .dtype = sb::DType::int8});
  sb::ImportSources sources = sources_in(desk / "first");
  const auto check_rest = [&](const test::Imported& got) {
    CHECK(got.splits() == "10 |  | ");
    CHECK(got.ids == std::vector<std::string>{"30", "10", "20"});
    CHECK(got.dataset.schema().feature_names == std::vector<std::string>{"a"});
  };
  {
    const test::Imported same = desk.import(sources);
    check_rest(same);
    CHECK(same.edges() == "10>20*4 20>30*3 30>10*2");
    CHECK(same.edge_features() == "10>20=9 20>30=8 30>10=7");
    CHECK(same.features() == "10=-127 20=0 30=127");
    CHECK(same.labels() == "10=dog 20=cat 30=cat");
  }
  sources.labels = desk.file("y", "id,label\n20,x\n10,y\n");
  sources.features = desk.file("x", "id,a\n10,1\n20,2\n30,3\n");
  sources.reverse = true;
  const test::Imported amended = desk.import(sources);
  check_rest(amended);
  CHECK(amended.edge_features() == "10>30=7 20>10=9 30>20=8");
  CHECK(amended.features() == "10=1 20=2 30=3");
  CHECK(amended.labels() == "10=y 20=x");
  sources.features = desk.file("x", "id,a\n10,1\n30,3\n");
  CHECK_FAILS(desk.import(sources), "no row for node 20");
}

TEST_CASE("Each edge keeps its features, whatever is dropped, added or merged") {
  const unsigned choice = GENERATE(range(0U, 16U));
  test::Random random(choice);
  const test::Desk desk;
  sb::ImportSources sources{.nodes = 9,
                            .reverse = (choice & 1U) != 0,
                            .undirected = (choice & 2U) != 0,
                            .merge_duplicates = true,
                            .drop_self_loops = (choice & 4U) != 0,
                            .drop_unknown = true};
  std::string list = "from,to\n";
  std::string table;
  std::vector<std::pair<std::size_t, std::size_t>> listed(60);
  for (std::size_t row = 0; auto& [from, to] : listed) {
    from = random.below(10);
    to = random.below(10);
    list += sb::detail::text(from, ",", to, "\n");
    table += sb::detail::text(row++, ".5\n");
    if (sources.reverse) std::swap(from, to);
  }
  sources.edges = desk.file("e", list);
  sources.edge_features = desk.file("f", (choice & 8U) != 0 ? test::gzipped(table) : table);

  // An edge that is listed comes before a reverse that is added.
  std::map<std::string, std::size_t> rows;
  for (int turn = 0; turn < (sources.undirected ? 2 : 1); ++turn) {
    for (std::size_t row = 0; row < listed.size(); ++row) {
      const auto [from, to] = listed[row];
      if (from == 9 || to == 9 || (from == to && sources.drop_self_loops)) continue;
      rows.emplace(turn == 0 ? sb::detail::text(from, ">", to) : sb::detail::text(to, ">", from),
                   row);
    }
  }
  std::vector<std::string> expected;
  expected.reserve(rows.size());
  for (const auto& [edge, row] : rows) expected.push_back(sb::detail::text(edge, "=", row, ".5"));
  CHECK(desk.import(sources).edge_features() == test::sorted_words(expected));
}

TEST_CASE("An array of edges gives the same graph whether or not it fits in memory") {
  const bool undirected = GENERATE(false, true);
  test::Random random(5);
  const test::Desk desk;
  std::vector<std::int32_t> ends(300'000);
  for (std::int32_t& end : ends) end = static_cast<std::int32_t>(random.below(700));
  sb::save_npy(desk / "e.npy", ends, {2, ends.size() / 2});
  const sb::ImportSources sources{
      .edges = {desk / "e.npy"}, .nodes = 700, .undirected = undirected, .drop_self_loops = true};
  const sb::ImportSummary roomy = sb::import_files(sources, desk / "roomy");
  const sb::ImportSummary tight =
      sb::import_files(sources, desk / "tight", {.memory = sb::MiB(10)});
  sb::import_dataset(desk / "tight", desk / "again");
  CHECK(test::sorted_words(tight.notes) == test::sorted_words(roomy.notes));
  for (const char* name : {"tight", "again"})
    CHECK((test::read_file(desk / name / "edges.graph") ==
           test::read_file(desk / "roomy/edges.graph")));
}

TEST_CASE("A file of arrays gives the splits, and names the arrays that are not used") {
  const test::Desk desk;
  const auto mask = [](const std::string& bytes) { return test::npy("|b1", "(3,)", bytes); };
  using namespace std::string_literals;
  const sb::SourceFile masks =
      desk.file("split.npz", test::zip({{"train_mask.npy", mask("\1\0\0"s)},
                                        {"val_mask.npy", mask("\0\0\1"s)},
                                        {"seen.npy", mask("\1\1\1"s)}}));
  const test::Imported got = desk.import({.edges = desk.file("e", "0 2\n2 1\n"), .splits = masks});
  CHECK(got.splits() == "0 | 2 | ");
  CHECK_SAYS(got.notes(), "split.npz: these arrays were not used: 'seen';");
}
