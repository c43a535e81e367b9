// Parquet, MATLAB and HDF5 files. make_binary_fixtures.py shows what each one holds.

#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <sagebrush/import/formats/parquet.hpp>
#include <sagebrush/import/formats/sparse_matrix.hpp>
#include <string>
#include <vector>

#include "support/importing.hpp"
#include "support/packing.hpp"
#include "support/paths.hpp"

namespace {
namespace binary {

using sb::Extents;
using sb::detail::Array;
using sb::detail::ArrayFile;
using sb::detail::hdf5_plugin;
using sb::detail::matlab_plugin;
using sb::detail::parquet_plugin;
using sb::detail::SparseMatrix;
using Values = std::vector<double>;

test::fs::path fixture(const std::string& name) {
  return test::fs::path(test::fixtures_folder) / "binary" / name;
}

ArrayFile arrays(const std::string& name, std::size_t memory = sb::MiB(64)) {
  return ArrayFile(fixture(name), test::fs::temp_directory_path(), memory);
}

/// A copy of a fixture, in which the byte at `offset` is changed.
test::fs::path spoilt(const test::TempDir& dir, const char* name, std::size_t offset) {
  std::string bytes = test::read_file(fixture(name));
  bytes.at(offset) = static_cast<char>(~bytes[offset]);
  return test::write_file(dir / name, bytes);
}

test::fs::path cut_short(const test::TempDir& dir, const char* name) {
  const std::string bytes = test::read_file(fixture(name));
  return test::write_file(dir / name, std::string_view(bytes).substr(0, bytes.size() - 20));
}

/// Whether each element is its place modulo 251. It reads pieces from the last to the first.
bool counts(const Array& array, const Extents& shape) {
  bool right = array.shape() == shape;
  for (std::size_t end = array.size(); end > 0;) {
    Values piece(std::min<std::size_t>(end, 50'001));
    end -= piece.size();
    array.read(end, std::span(piece));
    for (std::size_t i = 0; i < piece.size(); ++i)
      right = right && piece[i] == static_cast<double>((end + i) % 251);
  }
  return right;
}

Values written_out(const ArrayFile& file, std::string_view name) {
  return SparseMatrix(file, name).dense().read_all<double>();
}

Values word_counts() { return {0, 1.5, 0, 0, 0, 0, 0, 0, 2, 0, 0, -3}; }

std::vector<std::string> number_types() {
  return {"int8",   "int16",  "int32",  "int64",   "uint8",
          "uint16", "uint32", "uint64", "float32", "float64"};
}

/// What `action` prints on standard error.
std::string printed_by(sb::detail::FunctionRef<void()> action) {
  const sb::detail::File file = sb::detail::scratch_file(test::fs::temp_directory_path());
  const int saved = ::dup(STDERR_FILENO);
  ::dup2(file.descriptor(), STDERR_FILENO);
  test::error_of(action);
  ::dup2(saved, STDERR_FILENO);
  ::close(saved);
  return file.read_text(0, file.size());
}

struct Converted {
  explicit Converted(const test::fs::path& path, std::size_t memory = sb::MiB(64)) {
    sb::detail::TableWriter table(path, test::fs::temp_directory_path());
    unread = sb::detail::convert_parquet(path, memory, table);
    for (const std::string& name : table.names()) text += name + ",";
    text.back() = '\n';
    const sb::detail::Blob rows = table.finish();
    text += rows.read_text(0, rows.size());
  }

  /// Each column's cells, joined by `|`.
  std::map<std::string, std::string> columns() const {
    std::vector<std::vector<std::string>> rows{{""}};
    bool quoted = false;
    for (const char c : text) {
      if (c == '"') {
        quoted = !quoted;
      } else if (c == '\n') {
        rows.back().resize(rows[0].size());
        rows.push_back({""});
      } else if (c == ',' && !quoted) {
        rows.back().emplace_back();
      } else {
        rows.back().back() += c;
      }
    }
    std::map<std::string, std::string> cells;
    for (std::size_t i = 0; i < rows[0].size(); ++i)
      cells[rows[0][i]] = rows[1][i] + "|" + rows[2][i];
    return cells;
  }

  std::string text;
  std::vector<std::string> unread;
};

TEST_CASE("Parquet files from pandas and Polars become tables") {
  SKIP_IF(!parquet_plugin.is_built(), "built without Arrow");
  for (const std::string codec : {"snappy", "gzip", "zstd"})
    CHECK(Converted(fixture("edges-" + codec + ".parquet")).text ==
          "source,target\n0,1\n1,2\n2,0\n");
  CHECK(Converted(fixture("unnamed-index.parquet")).text ==
        ",age,kind\n\"ann\",0.5,\"cat\"\n\"bob\"\n");
  CHECK(Converted(fixture("named-index.parquet")).text == "id,age,kind\n7,0.5,\"cat\"\n3\n");
  CHECK(Converted(fixture("range-index.parquet")).text == "id,age,kind\n1,0.5,\"cat\"\n2\n");
  CHECK(Converted(fixture("polars.parquet")).columns() ==
        std::map<std::string, std::string>{{"id", "ann|bob"},
                                           {"kind", "cat|dog"},
                                           {"vector", "[0.5,2]|[3,4]"},
                                           {"tags", "['a','b']|[]"}});
  std::string expected = "n\n";
  for (int i = 0; i < 100'000; ++i) expected += std::to_string(i % 251) + "\n";
  CHECK((Converted(fixture("long.parquet")).text == expected));
  // The strings of its one row group are larger than the budget leaves.
  CHECK(Converted(fixture("repeated.parquet"), sb::MiB(60)).text.size() == 6 + (8000 * 4003));
}

TEST_CASE("Parquet files import as edges, features and labels") {
  SKIP_IF(!parquet_plugin.is_built(), "built without Arrow");
  const test::Desk desk;
  const sb::SourceFile parts{.path = fixture("edges-snappy.parquet"),
                             .more = {fixture("edges-zstd.parquet")}};
  CHECK(desk.import({.edges = parts}).edges() == "0>1 0>1 1>2 1>2 2>0 2>0");
  CHECK_FAILS(desk.import({.edges = parts}, {.memory = sb::MiB(32)}), "Parquet", "--memory");

  const sb::SourceFile pair = desk.file("e", "from,to\nann,bob\n");
  const test::Imported got = desk.import({.edges = pair,
                                          .features = {fixture("polars.parquet")},
                                          .labels = {.columns = {"tags"}},
                                          .categorical = {"kind"}});
  CHECK(got.features() == "ann=1,0,0.5,2 bob=0,1,3,4");
  CHECK(got.labels() == "ann=1,1 bob=0,0");
  CHECK(desk.import({.edges = pair,
                     .features = {fixture("unnamed-index.parquet")},
                     .labels = {.columns = {"kind"}}},
                    {.fill = 9})
            .features() == "ann=0.5 bob=9");
  CHECK_FAILS(desk.import({.edges = desk.file("e", ""),
                           .features = {.path = fixture("types.parquet"),
                                        .columns = {"bytes"},
                                        .id_column = "none"}},
                          {.fill = 0}),
              "('bytes') holds bytes");
}

TEST_CASE("Each Parquet type is spelt exactly, or is named as not read") {
  SKIP_IF(!parquet_plugin.is_built(), "built without Arrow");
  const Converted table(fixture("types.parquet"));
  CHECK(table.unread == std::vector<std::string>{"bytes", "map", "a.raw", "only.raw", "records"});
  std::map<std::string, std::string> expected{
      {"int8", "-128|127"},
      {"int16", "-32768|32767"},
      {"int32", "-2147483648|2147483647"},
      {"int64", "-9223372036854775808|9223372036854775807"},
      {"uint8", "0|255"},
      {"uint16", "0|65535"},
      {"uint32", "0|4294967295"},
      {"uint64", "0|18446744073709551615"},
      {"half", "0.5|-2"},
      {"float", "0.1|"},
      {"double", "0.1|1e+300"},
      {"bool", "true|false"},
      {"string", "caf\xC3\xA9|"},
      {"decimal", "-0.05|1200"},
      {"wide", "1" + std::string(40, '0') + "|0"},
      {"time", "1700000000.000000001|-0.5"},
      {"date", "172800|"},
      {"span", "1.5|0"},
      {"nothing", "|"},
      {"list", "[0.5,nan]|"},
      {"grid", "[[1],[2,3]]|[]"},
      {"words", "['a',it's]|[]"},  // columns() drops its double quotes.
      {"a.b", "1|"},
      {"a.c.d", "deep|"},
      {"spark", "[1,2.5]|[0,7,0,8]"}};
  for (const std::string& name : table.unread) expected[name] = "|";
  const auto columns = table.columns();
  CHECK(columns.size() == expected.size());
  for (const auto& column : expected) CHECK(columns.at(column.first) == column.second);
}

TEST_CASE("A Parquet file that is damaged, or too large for the budget, is refused") {
  SKIP_IF(!parquet_plugin.is_built(), "built without Arrow");
  const test::TempDir dir;
  CHECK_FAILS(Converted(cut_short(dir, "long.parquet")), "long.parquet", "cut short", "again");
  CHECK_FAILS(Converted(spoilt(dir, "long.parquet", 200)), "long.parquet", "damaged", "CRC");
  CHECK_FAILS(Converted(fixture("twice.parquet")), "several columns are called 'id'");
  CHECK_FAILS(Converted(fixture("long.parquet"), sb::MiB(20)), "reading a Parquet file",
              "--memory");
  CHECK_FAILS(Converted(fixture("large-page.parquet")), "a page of each column", "--memory");
  CHECK_FAILS(Converted(fixture("large-page.parquet"), sb::MiB(256)), "one of its cells");
}

void check_matlab_arrays(const std::string& name) {
  INFO(name);
  REQUIRE(ArrayFile::recognises(fixture(name)));
  const ArrayFile file = arrays(name);
  CHECK(file.is_matlab());
  for (const std::string& type : number_types()) {
    CHECK(file.open(type).type().name() == type);
    CHECK(counts(file.open(type), {2, 3}));
  }
  CHECK(counts(file.open("cube"), {2, 3, 4}));
  CHECK(counts(file.open("s.field"), {3, 2}));
  CHECK(counts(file.open("s.inner.deep"), {1, 2}));
  CHECK(file.open("mask").type().name() == "bool");
  CHECK(file.open("mask").shape() == Extents{3, 1});
  CHECK(file.open("mask").read_all<double>() == Values{1, 0, 1});
  CHECK(file.open("empty").size() == 0);
  CHECK(written_out(file, "Attributes") == word_counts());
  CHECK(written_out(file, "flags") == Values{0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1});
  CHECK(written_out(file, "zeros") == Values(12));
  CHECK_FAILS(file.open("title"), name + "[title]", "MATLAB char");
  CHECK_FAILS(file.open("names"), "[names]", "MATLAB cell");
  CHECK_FAILS(file.open("complex"), "[complex]: it ", " complex ");
}

TEST_CASE("MATLAB's arrays have its shapes, in C order") {
  SKIP_IF(!matlab_plugin.is_built(), "built without matio");
  for (const char* name : {"v5.mat", "v7.mat"}) {
    check_matlab_arrays(name);
    CHECK(written_out(arrays(name), "Problem.A") == word_counts());
  }
  CHECK(counts(arrays("large.mat").open("wide"), {700, 502}));
}

TEST_CASE("MATLAB 7.3 files read as the earlier versions do") {
  SKIP_IF(!hdf5_plugin.is_built(), "built without libhdf5");
  check_matlab_arrays("v73.mat");
}

TEST_CASE("MATLAB's sparse matrices import as edges, features and labels") {
  SKIP_IF(!matlab_plugin.is_built(), "built without matio");
  const test::Desk desk;
  const auto part = [](const char* name) { return sb::SourceFile{fixture("blog.mat"), name}; };
  const auto imported =
      desk.import({.edges = part("network"), .features = part("X"), .labels = part("group")});
  CHECK(imported.edges() == "0>1*1 1>2*2.5 2>0*1 2>1*1");
  CHECK(imported.features() == "0=0,1.5,0,0 1=0,0,0,0 2=2,0,0,-3");
  CHECK(imported.labels() == "0=1,0 1=1,1 2=0,1");
  CHECK(desk.import({.edges = part("network"), .features = part("group")}).features() ==
        "0=1,0 1=1,1 2=0,1");
  CHECK(sb::import_dataset(fixture("blog.mat"), desk / "whole").row_shape == sb::Extents{4});
}

TEST_CASE("MATLAB's lists of nodes may count from 1") {
  SKIP_IF(!matlab_plugin.is_built(), "built without matio");
  const test::Desk desk;
  sb::ImportSources sources =
      sb::find_sources(fixture("from-one.mat")).value_or(sb::FoundSources()).sources;
  CHECK_FAILS(desk.import(sources), "no split has node 0", "--first-id 1");
  sources.first_id = 1;
  const test::Imported got = desk.import(sources);
  CHECK(got.edges() == "1>2*1 2>3*2.5 3>1*1 3>2*1");
  CHECK(got.labels() == "1=1 2=2 3=1");
  CHECK(got.splits() == "1 2 |  | ");
}

TEST_CASE("A MATLAB file that is damaged, or too large for the budget, is refused") {
  SKIP_IF(!matlab_plugin.is_built(), "built without matio");
  const test::TempDir dir;
  for (const char* name : {"v5.mat", "v7.mat"})
    CHECK_FAILS(ArrayFile(cut_short(dir, name)), name, "the file ends", "copy it again");
  const std::size_t last = test::fs::file_size(fixture("blog.mat")) - 1;
  CHECK_FAILS(ArrayFile(spoilt(dir, "blog.mat", last)).open("X"), "blog.mat", "damaged");
  // The first variable's number of rows starts at byte 160.
  CHECK_FAILS(ArrayFile(spoilt(dir, "v5.mat", 162)).open("int8"), "v5.mat[int8]", "damaged");
  const auto no_variable = [&] { ArrayFile(spoilt(dir, "v5.mat", 128)); };
  CHECK_FAILS(no_variable(), "v5.mat", "damaged");
  CHECK(printed_by(no_variable).empty());
  CHECK_FAILS(SparseMatrix(arrays("large.mat", sb::MiB(20)), "ones"), "[ones]", "--memory",
              "-v7.3");
  CHECK(SparseMatrix(arrays("large.mat"), "ones").size() == 600'000);
}

TEST_CASE("HDF5 datasets are arrays, by their paths") {
  SKIP_IF(!hdf5_plugin.is_built(), "built without libhdf5");
  const ArrayFile file = arrays("arrays.h5");
  CHECK_FALSE(file.is_matlab());
  std::vector<std::string> types = number_types();
  types.emplace_back("float16");
  for (const std::string& type : types) {
    CHECK(file.open(type).type().name() == type);
    CHECK(counts(file.open(type), {2, 3}));
  }
  CHECK(counts(file.open("big_endian"), {2, 3}));
  CHECK(file.open("mask").type().name() == "bool");
  CHECK(file.open("mask").read_all<double>() == Values{1, 0, 1});
  CHECK(file.open("scalar").read_all<double>() == Values{7});
  CHECK(file.open("alias").read_all<double>() == Values{0, 1, 2, 1, 2, 0});
  CHECK(test::Desk().import({.edges = {file.path(), "graph/edge_index"}}).edges() == "0>1 1>2 2>0");
  CHECK_FAILS(file.open("strings"), "arrays.h5[strings]", "holds strings");
  CHECK_FAILS(file.open("records"), "[records]", "compound");

  const ArrayFile cells = arrays("cells.h5ad");
  CHECK(written_out(cells, "X") == word_counts());
  CHECK(written_out(cells, "obsp/connectivities") == Values{0, 1, 0, 0, 0, 2.5, 1, 1, 0});
}

TEST_CASE("Chunked HDF5 datasets are read in place, or unpacked if their rows are out of order") {
  SKIP_IF(!hdf5_plugin.is_built(), "built without libhdf5");
  REQUIRE(ArrayFile::recognises(fixture("chunked.h5")));
  const ArrayFile without_scratch(fixture("chunked.h5"), fixture("no such folder"));
  CHECK(counts(without_scratch.open("rows"), {1500, 251}));
  CHECK(counts(without_scratch.open("pairs"), {2, 300'000}));
  CHECK_FAILS(without_scratch.open("columns"), "[columns]", "--scratch");
  CHECK(counts(arrays("chunked.h5").open("columns"), {3, 251, 1004}));
  CHECK_FAILS(arrays("chunked.h5").open("large_chunk"), "chunks of 16", "--memory");
}

TEST_CASE("Tiles of any shape copy an array, and each element is read once") {
  const Extents shape{5, 7, 6};
  std::size_t elements_read = 0;
  const auto read = [&](const Extents& start, const Extents& count, std::byte* out) {
    for (std::size_t i = 0; i < sb::detail::element_count(count); ++i, ++elements_read) {
      const std::size_t row =
          ((start[0] + (i / count[2] / count[1])) * 7) + start[1] + (i / count[2] % count[1]);
      out[i] = static_cast<std::byte>((row * 6) + start[2] + (i % count[2]));
    }
  };
  for (const Extents& chunk : {Extents{}, {2, 3, 4}, {1, 1, 4}, {5, 2, 6}, {9, 9, 1}}) {
    for (const std::size_t bytes : {1U, 30U, 50U, 100U, 1000U}) {
      elements_read = 0;
      sb::detail::File file = sb::detail::scratch_file(test::fs::temp_directory_path());
      sb::detail::TileReader(
          {.type = "u1", .shape = shape, .extents = shape, .chunk = chunk, .read = read}, 1, bytes)
          .copy_to(file);
      CHECK(elements_read == 210);
      const sb::detail::Blob copy(std::move(file));
      CHECK(counts({copy, sb::detail::NpyType::of<std::uint8_t>(), shape}, shape));
    }
  }
}

TEST_CASE("HDF5 files lead to no other file, and damage is refused without printing") {
  SKIP_IF(!hdf5_plugin.is_built(), "built without libhdf5");
  const ArrayFile file = arrays("arrays.h5");
  for (const char* name : {"linked", "indirect", "external", "virtual"})
    CHECK_FAILS(file.open(name), name, "other file", "not followed");
  CHECK_FALSE(file.has("outside/rows"));
  CHECK_FAILS(file.open("lzf"), "'lzf'", "compression='gzip'");

  const test::TempDir dir;
  const auto open_cut = [&] { ArrayFile(cut_short(dir, "arrays.h5")); };
  CHECK_FAILS(open_cut(), "arrays.h5", "cut short", "again");
  CHECK(printed_by(open_cut).empty());
  // The two bytes that start a zlib stream.
  const std::size_t chunk = test::read_file(fixture("chunked.h5")).find("x^");
  const auto read_spoilt = [&] {
    ArrayFile(spoilt(dir, "chunked.h5", chunk + 50)).open("rows").read_all<double>();
  };
  CHECK_FAILS(read_spoilt(), "chunked.h5[rows]", "damaged");
  CHECK(printed_by(read_spoilt).empty());
}

TEST_CASE("A format whose reader is not built is refused by its name, with a conversion") {
  sb::detail::Plugin absent = parquet_plugin;
  absent.name = "absent";
  CHECK_FAILS(absent.room("x.parquet", sb::GiB(1)), "x.parquet: this is a Parquet file",
              "without Arrow", "pandas.read_parquet");
  CHECK_FAILS(absent.load<void()>("x.parquet", "f"), "sagebrush_absent.so", "pandas.read_parquet");
  CHECK_FALSE(ArrayFile::recognises(fixture("long.parquet")));
}

TEST_CASE("A COO matrix that passes the budget is sorted by row in a scratch file") {
  constexpr std::int32_t entries = 70'000;
  std::vector<std::int32_t> rows;
  std::vector<std::int32_t> columns;
  std::vector<std::int32_t> values;
  for (std::int64_t i = 0; i < entries; ++i) {
    const auto place = static_cast<std::int32_t>(i * 7919 % entries);
    rows.push_back(place / 7);
    columns.push_back(place % 7);
    values.push_back(place % 251);
  }
  const auto list = [](const std::vector<std::int32_t>& numbers) {
    return test::npy("<i4", sb::detail::text("(", numbers.size(), ",)"), test::bytes_of(numbers));
  };
  const test::TempDir dir;
  const auto path =
      test::write_file(dir / "coo.npz", test::zip({{"row.npy", list(rows)},
                                                   {"col.npy", list(columns)},
                                                   {"data.npy", list(values)},
                                                   {"shape.npy", list({10'000, 7})}}));
  CHECK(counts(SparseMatrix(ArrayFile(path, dir.path(), sb::MiB(7.1))).dense(), {10'000, 7}));
  CHECK_FAILS(SparseMatrix(ArrayFile(path, dir.path(), sb::MiB(7))).dense(), "--memory", "tocsr()");
}

}  // namespace binary
}  // namespace
