// The fixtures are from make_producer_fixtures.py, which has the values that are expected here.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <sagebrush/data/import.hpp>
#include <sagebrush/import/formats/array_file.hpp>
#include <sagebrush/import/formats/usual_names.hpp>
#include <span>
#include <string>
#include <vector>

#include "support/check.hpp"
#include "support/importing.hpp"
#include "support/inputs.hpp"
#include "support/packing.hpp"
#include "support/paths.hpp"

namespace {

constexpr const char* produced_edges = "0>1 0>2 1>2 2>3 3>0";
constexpr const char* produced_weighted_edges = "0>1*0.25 0>2*0.5 1>2*3 2>3*5.75 3>0*7.5";

test::fs::path produced(const std::string& name) {
  return test::fs::path(test::fixtures_folder) / "producers" / name;
}

sb::FoundSources sources_found_in(const test::fs::path& path, const test::Desk& desk) {
  return sb::find_sources(path, desk.path()).value_or(sb::FoundSources());
}

/// Such as "0>1=1,-0.5 0>2=2,-0.5".
std::string produced_edge_rows(const test::Imported& imported) {
  const auto& rows = imported.dataset.edge_features();
  if (!rows) return "none";
  std::vector<std::string> words;
  sb::detail::for_each_edge(imported.dataset.graph(), [&](sb::NodeId from, sb::NodeId to) {
    std::string row;
    for (const float value :
         rows->gather<float>(std::vector{static_cast<sb::NodeId>(words.size())}))
      row += sb::detail::text(row.empty() ? "=" : ",", value);
    words.push_back(sb::detail::text(from, ">", to, row));
  });
  return test::sorted_words(words);
}

void check_is_produced_graph(const test::Imported& imported, const char* edges) {
  CHECK(imported.edges() == edges);
  CHECK(imported.features() == "0=0,0.5 1=1,1.5 2=2,2.5 3=3,3.5 4=4,4.5");
  CHECK(imported.labels() == "0=0 1=1 2=2 3=1 4=0");
  CHECK(imported.splits() == "0 1 4 | 2 | 3");
  CHECK(produced_edge_rows(imported) ==
        "0>1=1,-0.5 0>2=2,-0.5 1>2=12,-0.5 2>3=23,-0.5 3>0=30,-0.5");
}

/// An .npz file whose arrays have these names.
std::string npz_of_names(std::initializer_list<const char*> names) {
  test::Members members;
  for (const char* name : names)
    members.emplace_back(std::string(name) + ".npy", test::npy("|u1", "(1,)", "\1"));
  return test::zip(members);
}

/// The opcodes that push a NumPy array of `count` int64, as protocol 2 writes it.
std::string pickled_int64s(std::size_t count, const std::string& utf8) {
  return "cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\n\x85R(K\1J" +
         test::little_endian(count, 4) + "\x85" + "cnumpy\ndtype\nU\2i8\x85R(K\3U\1<tb\x89" +
         "c_codecs\nencode\nX" + test::little_endian(utf8.size(), 4) + utf8 + "U\6latin1\x86Rtb";
}

sb::detail::ArrayFile arrays_pickled_as(const std::string& opcodes) {
  return sb::detail::ArrayFile(sb::detail::Blob::in_memory("a.pt", test::torch_file(opcodes, "")));
}

}  // namespace

TEST_CASE("PyG's dict imports whole, from .pt and from .npz") {
  const test::Desk desk;
  for (const std::string extension : {".pt", ".npz"}) {
    INFO(extension);
    check_is_produced_graph(
        desk.import(sources_found_in(produced("pyg" + extension), desk).sources),
        produced_weighted_edges);
    const test::Imported bare =
        desk.import(sources_found_in(produced("pyg_bare" + extension), desk).sources);
    CHECK(bare.summary.nodes == 5);
    CHECK(bare.edges() == produced_edges);
    CHECK(produced_edge_rows(bare) == "0>1=0.25 0>2=0.5 1>2=3 2>3=5.75 3>0=7.5");
  }
}

TEST_CASE("TGraphX's saved Graph imports whole") {
  const test::Desk desk;
  const test::Imported imported =
      desk.import(sources_found_in(produced("graph.tgx"), desk).sources);
  check_is_produced_graph(imported, produced_weighted_edges);
  CHECK(imported.summary.row_shape == sb::Extents{1, 1, 2});
  CHECK_FAILS(sources_found_in(desk.file("kg", npz_of_names({"payload.triples"})).path, desk),
              "KnowledgeGraph");
}

TEST_CASE("What OGB's DatasetSaver writes imports whole") {
  const test::Desk desk;
  check_is_produced_graph(desk.import(sources_found_in(produced("ogb_saver"), desk).sources),
                          produced_edges);
}

TEST_CASE("The layout of ogbn-proteins is described with its edge features") {
  const test::Desk desk;
  sb::FoundSources found = sources_found_in(produced("ogb_proteins"), desk);
  CHECK(found.sources.edge_features.path.filename() == "edge-feat.csv.gz");
  CHECK_SAYS(test::sorted_words(found.notes), "'species'", "left out raw/node_species.csv.gz");
  found.sources.edge_features = {};
  const test::Imported imported = desk.import(found.sources);
  CHECK(imported.edges() == "0>1 0>2 0>3 1>0 1>2 2>0 2>1 2>3 3>0 3>2");
  CHECK(imported.labels() == "0=1,0,1 1=0,1,1 2=0,0,1 3=0,1,1 4=1,0,1");
  CHECK(imported.splits() == "0 1 4 | 2 | 3");
}

TEST_CASE("The edges of ogbn-proteins keep their features both ways") {
  const test::Desk desk;
  const test::Imported imported =
      desk.import(sources_found_in(produced("ogb_proteins"), desk).sources);
  CHECK(produced_edge_rows(imported) ==
        "0>1=1,-0.5 0>2=2,-0.5 0>3=30,-0.5 1>0=1,-0.5 1>2=12,-0.5 "
        "2>0=2,-0.5 2>1=12,-0.5 2>3=23,-0.5 3>0=30,-0.5 3>2=23,-0.5");
}

TEST_CASE("GraphBolt's dataset imports from YAML that is indented, folded and anchored") {
  const test::Desk desk;
  CHECK_SAYS(test::read_file(produced("graphbolt/metadata.yaml")), "\n    graph:", ": *id001",
             "a node\n      that");
  const sb::FoundSources found = sources_found_in(produced("graphbolt"), desk);
  check_is_produced_graph(desk.import(found.sources), produced_weighted_edges);
  CHECK_SAYS(test::sorted_words(found.notes), "'timestamp'", "'year'", "task 'links'");
}

TEST_CASE("Two arrays with usual names for one part are not chosen between") {
  const test::Desk desk;
  const auto described = [&](std::initializer_list<const char*> names) {
    return sources_found_in(desk.file("g.npz", npz_of_names(names)).path, desk).sources;
  };
  const sb::ImportSources matlab = described({"Network", "Attributes", "Label", "val_idx"});
  CHECK(std::vector{matlab.edges.array, matlab.features.array, matlab.labels.array,
                    matlab.val.array} ==
        std::vector<std::string>{"Network", "Attributes", "Label", "val_idx"});
  CHECK(described({"x"}).features.path.empty());

  // A sparse matrix that answers to two names is one candidate.
  const sb::SourceFile sparse =
      described({"adj_matrix.data", "adj_matrix.indptr", "adj_matrix.shape"}).edges;
  CHECK((sparse.array == "adj_matrix" && sparse.unsettled.empty()));

  const sb::ImportSources two = described({"edges", "A", "x", "feat", "val_mask", "valid_mask"});
  CHECK_SAYS(two.edges.unsettled, "g.npz", "'edges' and 'A'", "--edges ", "g.npz:edges");
  CHECK_SAYS(two.features.unsettled, "'x' and 'feat'", "--features ");
  CHECK_SAYS(two.val.unsettled, "'val_mask' and 'valid_mask'", "--val ");
  CHECK_FAILS(sb::detail::usual_array(sb::detail::ArrayFile(desk / "g.npz"), "features"),
              "'x' and 'feat'");
}

TEST_CASE("NumPy's arrays are read from a pt file, in each protocol") {
  using Values = std::vector<double>;
  Values bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  for (const char* name : {"numpy_protocol2.pt", "numpy_protocol4.pt", "numpy_protocol5.pt"}) {
    INFO(name);
    const sb::detail::ArrayFile file(produced(name));
    const auto values = [&](const char* key) { return file.open(key).read_all<double>(); };
    CHECK(values("bytes") == bytes);
    CHECK(values("negative") == Values{0, -1, -2, -3, -4, -5});
    CHECK(values("fortran") == Values{0, 1, 2, 3, 4, 5});
    CHECK(values("big_endian") == Values{0, 1, 2, 3, 4, 5});
    CHECK(values("mask") == Values{0, 1, 1});
    CHECK(values("scalar") == Values{2.5});
    CHECK(file.open("fortran").shape() == sb::Extents{2, 3});
    CHECK(file.open("empty").shape() == sb::Extents{0, 2});
    CHECK_FAILS(values("words"), name, "NumPy array of the type U1");
    CHECK_FAILS(values("objects"), "type O8", "x['objects'].astype(float)");
  }
}

TEST_CASE("A NumPy array larger than the limit of a pickle is read in any order") {
  std::vector<std::int64_t> ids(sb::MiB(2));
  std::iota(ids.begin(), ids.end(), 0);
  std::string utf8;
  for (const char c : test::bytes_of(ids)) {
    const unsigned byte = static_cast<unsigned char>(c);
    if (byte >= 0x80) utf8 += static_cast<char>(0xC0U | (byte >> 6U));
    utf8 += static_cast<char>(byte >= 0x80 ? byte & 0xBFU : byte);
  }
  REQUIRE(utf8.size() > sb::detail::Pickle::longest);
  const sb::detail::ArrayFile file = arrays_pickled_as(
      "}(U\3big" + pickled_int64s(ids.size(), utf8) + "U\11num_nodesK\7U\5epochK\3u");
  CHECK(file.names() == std::vector<std::string>{"big", "num_nodes"});
  CHECK(file.open("num_nodes").read_all<int>() == std::vector{7});
  const sb::detail::Array array = file.open("big");
  for (const std::size_t first : {ids.size() - 1, ids.size() / 3, std::size_t{0}}) {
    std::int64_t id = -1;
    array.read(first, std::span(&id, 1));
    CHECK(id == ids[first]);
  }
  CHECK((array.read_all<std::int64_t>() == ids));
}

TEST_CASE("A pickled NumPy array whose bytes do not fit it is refused") {
  const auto open = [](const std::string& utf8) {
    return arrays_pickled_as(pickled_int64s(1, utf8)).open().read_all<std::int64_t>();
  };
  const std::string zeros(7, '\0');
  CHECK(open("\xC3\xBF" + zeros) == std::vector<std::int64_t>{255});
  for (const std::string& bad : {zeros, zeros + "ab", zeros + "\xC3", "\xC3" + zeros + "a",
                                 "\xC4\x80" + zeros, "\x80" + zeros})
    CHECK_FAILS(open(bad), "a.pt", "damaged");
}
