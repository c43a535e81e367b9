#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <numeric>
#include <sagebrush/import/formats/array_file.hpp>
#include <sagebrush/import/formats/sparse_matrix.hpp>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "support/check.hpp"
#include "support/files.hpp"
#include "support/inputs.hpp"
#include "support/packing.hpp"
#include "support/paths.hpp"

namespace {

using sb::detail::Array;
using sb::detail::ArrayFile;
using sb::detail::SparseMatrix;
using Numbers = std::vector<double>;

ArrayFile arrays_in(std::string bytes) {
  return ArrayFile(sb::detail::Blob::in_memory("file", std::move(bytes)));
}

ArrayFile array_fixture(const std::string& name) {
  return ArrayFile(test::fs::path(test::fixtures_folder) / "arrays" / name);
}

std::string python_tuple(const sb::Extents& shape) {
  std::string tuple = "(";
  for (const std::size_t extent : shape) tuple += std::to_string(extent) + ",";
  return tuple + ")";
}

/// The numbers in a Python list or tuple.
Numbers python_numbers(const std::string& list) {
  Numbers numbers;
  std::istringstream items(list.substr(1, list.size() - 2));
  for (std::string item; std::getline(items, item, ',');) numbers.push_back(std::stod(item));
  return numbers;
}

std::string counting_storage(std::size_t count) {
  std::vector<std::int32_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return test::bytes_of(values);
}

/// What a view of counting_storage() holds.
Numbers view_of_counting(std::size_t offset, const sb::Extents& shape, const sb::Extents& strides) {
  Numbers values{static_cast<double>(offset)};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Numbers wider;
    for (const double start : values) {
      for (std::size_t i = 0; i < shape[axis]; ++i)
        wider.push_back(start + static_cast<double>(i * strides[axis]));
    }
    values = std::move(wider);
  }
  return values;
}

/// Reads pieces of random sizes, in a random order.
Numbers read_shuffled(const Array& array, test::Random& random) {
  Numbers values(array.size());
  std::vector<std::pair<std::size_t, std::size_t>> pieces;
  for (std::size_t first = 0; first < values.size(); first += pieces.back().second)
    pieces.emplace_back(first, 1 + (random.below(values.size() - first)));
  for (std::size_t i = pieces.size(); i > 1; --i) std::swap(pieces[i - 1], pieces[random.below(i)]);
  for (const auto& [first, count] : pieces) array.read(first, std::span(&values[first], count));
  return values;
}

Numbers summed_entries(const SparseMatrix& matrix) {
  Numbers dense(matrix.rows() * matrix.columns());
  matrix.scan([&](auto rows, auto columns, auto values) {
    for (std::size_t i = 0; i < rows.size(); ++i)
      dense.at((rows[i] * matrix.columns()) + columns[i]) += values[i];
  });
  return dense;
}

std::string npy_list(const std::vector<std::int32_t>& values) {
  return test::npy("<i4", python_tuple({values.size()}), test::bytes_of(values));
}

std::string csr_npz(const std::vector<std::int32_t>& shape, const std::vector<std::int32_t>& indptr,
                    const std::vector<std::int32_t>& indices,
                    const std::vector<std::int32_t>& data) {
  return test::zip({{"shape.npy", npy_list(shape)},
                    {"indptr.npy", npy_list(indptr)},
                    {"indices.npy", npy_list(indices)},
                    {"data.npy", npy_list(data)}},
                   true);
}

}  // namespace

TEST_CASE("Arrays come back from npy and npz in any order of bytes, axes and reads") {
  test::Random random(2);
  for (unsigned round = 0; round < 64; ++round) {
    const auto bit = [&](unsigned place) { return ((round >> place) & 1U) != 0; };
    sb::Extents shape(random.below(5));
    sb::Extents strides(shape.size());
    std::size_t count = 1;
    for (std::size_t i = 0; i < shape.size(); ++i) {
      const std::size_t axis = bit(0) ? i : shape.size() - 1 - i;
      shape[axis] = random.below(40) == 0 ? 0 : 1 + random.below(5);
      strides[axis] = std::exchange(count, count * shape[axis]);
    }
    std::string data = counting_storage(count);
    for (std::size_t at = 0; bit(1) && at < data.size(); at += 4)
      std::reverse(&data[at], &data[at + 4]);
    const std::string npy = test::npy(bit(1) ? ">i4" : "<u4", python_tuple(shape), data, bit(0));
    const std::string npz = test::zip({{"other.npy", "junk"}, {"x.npy", npy}}, bit(2), bit(3));
    const Array array = bit(4) ? arrays_in(npz).open("x") : arrays_in(npy).open();
    CHECK(array.shape() == shape);
    CHECK(read_shuffled(array, random) == view_of_counting(0, shape, strides));
  }
}

TEST_CASE("Tensors come back from pt files with any offset and strides") {
  test::Random random(3);
  const std::string storage = counting_storage(40'000);
  for (int round = 0; round < 100; ++round) {
    sb::Extents shape(random.below(4));
    sb::Extents strides;
    for (std::size_t& extent : shape) {
      extent = 1 + random.below(5);
      strides.push_back(random.below(random.below(2) == 0 ? 4 : 3000));
    }
    const std::size_t offset = random.below(100);
    const Array array =
        arrays_in(
            test::torch_file(test::pickled_tensor("IntStorage", offset, shape, strides), storage))
            .open();
    CHECK(array.shape() == shape);
    CHECK(read_shuffled(array, random) == view_of_counting(offset, shape, strides));
  }
}

TEST_CASE("Transposed arrays larger than a block are read from a deflated member") {
  constexpr std::size_t count = 600'000;
  const std::string data =
      test::zip({{"x.npy", test::npy("<i4", "(2, 300000)", counting_storage(count), true)}}, true);
  const Array pairs = arrays_in(data).open();
  const Numbers expected = view_of_counting(0, {2, count / 2}, {1, 2});
  // Each pass wastes some inflating, so the last one comes from a scratch file.
  for (int pass = 0; pass < 3; ++pass) CHECK((pairs.read_all<double>() == expected));

  const sb::Extents shape{3000, 10, 20};
  const Array rows =
      arrays_in(test::npy("<i4", python_tuple(shape), counting_storage(count), true)).open();
  CHECK((rows.read_all<double>() == view_of_counting(0, shape, {1, 3000, 30'000})));
}

TEST_CASE("Every type that PyTorch and safetensors write is read") {
  for (const char* name : {"types.pt", "types.safetensors"}) {
    const ArrayFile file = array_fixture(name);
    CHECK(file.names().size() == 13);
    for (const std::string& type : file.names()) {
      const Array array = file.open(type);
      CHECK(array.type().name() == type);
      CHECK(array.shape() == sb::Extents{1, 3});
      CHECK(array.read_all<double>() == Numbers{0, 1, 1});
    }
    CHECK_FAILS(file.open(), name, "several arrays", "float32");
    CHECK_FAILS(file.open("x"), name, "no array called x");
  }
}

TEST_CASE("PyTorch's views are read, and its other objects are refused with the cure") {
  for (const char* name : {"views.pt", "views_protocol5.pt"}) {
    const ArrayFile file = array_fixture(name);
    const auto values = [&](const char* key) { return file.open(key).read_all<double>(); };
    CHECK(values("transposed") == Numbers{0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11});
    CHECK(values("sliced") == Numbers{4, 6, 8, 10});
    CHECK(values("expanded") == Numbers{1, 2, 1, 2});
    CHECK(values("scalar") == Numbers{11});
    CHECK(values("parameter") == Numbers{8, 9, 10, 11});
    CHECK(values("nested.pair.1.0") == Numbers{4});
    CHECK(values("numpy") == Numbers{0, 1, 2});
    CHECK_FAILS(values("sparse"), "x['sparse'].to_dense()");
    CHECK_FAILS(values("complex"), "ComplexFloatStorage");
    CHECK_FAILS(values("negated"), "resolve_neg()");
  }
  CHECK_FAILS(array_fixture("legacy.pt"), "legacy.pt", "legacy format", "torch.save(x, new_path)");
  CHECK_FAILS(array_fixture("pyg_data.pt"), "torch_geometric.data.data.Data", "x.to_dict()");
}

TEST_CASE("A pt file cannot reach past its storage, or pass a limit") {
  const auto open = [](const std::string& opcodes) {
    return arrays_in(test::torch_file(opcodes, counting_storage(6))).open();
  };
  const auto view = [&](std::size_t offset, const sb::Extents& shape, const sb::Extents& strides) {
    return open(test::pickled_tensor("IntStorage", offset, shape, strides));
  };
  CHECK_FAILS(view(1, {2, 3}, {3, 1}), "ends after 20 bytes");
  CHECK_FAILS(view(0, {3, 2}, {1ULL << 62U, 1}), "ends after");
  CHECK_FAILS(view(7, {}, {}), "damaged");
  CHECK_FAILS(view(0, {1ULL << 40U}, {0}), "16 GiB");
  CHECK_FAILS(view(0, sb::Extents(33, 1), sb::Extents(33, 1)), "33 axes");
  CHECK_FAILS(open("cbuiltins\nprint\n)R"), "builtins.print", "not a plain tensor");
  CHECK_FAILS(open("N" + std::string(17, '\x85')), "16 nested");
  CHECK_FAILS(open("]q\1h\1a"), "no tensor");  // A list that holds itself.
  CHECK_FAILS(open("Nr\xFF\xFF\xFF\x7F"), "limit");
  CHECK_FAILS(open("h\1"), "reference to nothing");
}

TEST_CASE("A damaged archive is read right or refused") {
  for (const bool deflate : {false, true}) {
    const std::string good = test::zip({{"x.npy", npy_list({5, 6, 7})}}, deflate, deflate);
    for (std::size_t at = 0; at < good.size(); ++at) {
      CHECK_FAILS(arrays_in(good.substr(0, at)).open().read_all<double>(), "file");
      std::string bad = good;
      bad[at] ^= 2;
      Numbers values{5, 6, 7};
      test::error_of([&] { values = arrays_in(bad).open().read_all<double>(); });
      CHECK(values == Numbers{5, 6, 7});
    }
  }
  CHECK_FAILS(arrays_in(test::zip({{"x.npy", ""}, {"x.npy", ""}})), "x.npy twice");
  CHECK_FAILS(arrays_in(test::zip({{"edges.csv", "1,2"}})), "unzip");
  std::string swollen = test::zip({{"x.npy", npy_list({1})}}, true);
  swollen[swollen.find("PK\1\2") + 27] = 1;
  CHECK_FAILS(arrays_in(swollen).open(), "cannot grow");
}

TEST_CASE("SciPy's sparse matrices give their entries") {
  const Numbers expected{0, 1.5, 0, 0, 0, 0, 0, 0, 2, 0, 0, -3};
  for (const char* name : {"csr.npz", "csc.npz", "coo.npz"}) {
    CHECK(summed_entries(SparseMatrix(array_fixture(name))) == expected);
    CHECK(SparseMatrix(array_fixture(name)).dense().read_all<double>() == expected);
  }
  CHECK_FAILS(SparseMatrix(array_fixture("dia.npz")), "dia.npz", "'dia'", "tocsr()");
  CHECK_FALSE(SparseMatrix::is_in(array_fixture("types.pt")));

  const auto entries = [](const std::string& npz) {
    return summed_entries(SparseMatrix(arrays_in(npz)));
  };
  CHECK_FAILS(entries(csr_npz({2, 2}, {0, 1, 2}, {0, 2}, {1, 1})), "(1, 2) is outside");
  CHECK_FAILS(entries(csr_npz({3, 2}, {0, 1, 0, 2}, {0, 1}, {1, 1})), "does not ascend");
  CHECK_FAILS(entries(csr_npz({2, 2}, {0, 2}, {0, 1}, {1, 1})), "does not fit");
}

TEST_CASE("A random sparse matrix comes back, as entries and written out") {
  test::Random random(4);
  constexpr std::int32_t rows = 9000;
  constexpr std::int32_t columns = 5;
  Numbers expected(std::size_t{rows} * columns);
  std::vector<std::int32_t> indptr{0};
  std::vector<std::int32_t> indices;
  std::vector<std::int32_t> data;
  for (std::size_t row = 0; row < rows; ++row) {
    for (auto left = random.below(4); left > 0; --left) {
      const std::size_t column = random.below(columns);
      indices.push_back(static_cast<std::int32_t>(column));
      data.push_back(static_cast<std::int32_t>(random.below(100'000'000)));
      expected[(row * columns) + column] += data.back();
    }
    indptr.push_back(static_cast<std::int32_t>(data.size()));
  }
  const SparseMatrix matrix(arrays_in(csr_npz({rows, columns}, indptr, indices, data)));
  CHECK((summed_entries(matrix) == expected));
  CHECK((read_shuffled(matrix.dense(), random) == expected));
}

TEST_CASE("A folder of npy files is one array, in the order of their numbers") {
  const test::TempDir dir;
  CHECK_FAILS(ArrayFile(dir.path()), "no .npy file");
  test::write_file(dir / "n10.npy", npy_list({5, 6}));
  test::write_file(dir / "n9.npy", npy_list({3, 4}));
  test::write_file(dir / "n008.npy", npy_list({1, 2}));
  test::write_file(dir / "._n9.npy", "left by macOS");
  const ArrayFile folder(dir.path());
  CHECK(test::vector_of(folder.row_names()) == std::vector<std::string>{"n008", "n9", "n10"});
  CHECK(folder.open().shape() == sb::Extents{3, 2});
  test::Random random(5);
  CHECK(read_shuffled(folder.open(), random) == Numbers{1, 2, 3, 4, 5, 6});
  test::write_file(dir / "n9.npy", npy_list({3}));
  CHECK_FAILS(folder.open().read_all<double>(), "n9.npy", "[1]", "n008.npy has [2]");
}

TEST_CASE("Published npy and npz files read as they do in NumPy") {
  SKIP_IF(*test::data_folder == '\0', "SAGEBRUSH_TEST_DATA is not set");
  const auto folder = test::fs::path(test::data_folder) / "files";
  std::ifstream table(folder / "numpy/EXPECTED.tsv");
  std::string line;
  std::getline(table, line);
  std::size_t compared = 0;
  while (std::getline(table, line)) {
    INFO(line);
    std::istringstream fields(line);
    std::vector<std::string> field(6);  // File, member, dtype, shape, order, values.
    for (std::string& one : field) std::getline(fields, one, '\t');
    const auto open = [&] {
      return ArrayFile(folder / "numpy" / field[0]).open(test::fs::path(field[1]).stem().native());
    };
    if (field[2].find_first_of("iuf") != 1) {
      const char* reason = field[2][0] == '[' ? "records" : "not an integer or a float";
      CHECK_FAILS(open(), field[0], field[2] == "|O" ? "pickled" : reason);
      continue;
    }
    const Array array = open();
    CHECK(Numbers(array.shape().begin(), array.shape().end()) == python_numbers(field[3]));
    const Numbers values = array.read_all<double>();
    const Numbers listed = python_numbers(field[5]);
    REQUIRE(listed.size() == std::min<std::size_t>(values.size(), 24));
    CHECK(std::equal(listed.begin(), listed.end(), values.begin(), [](double a, double b) {
      return a == b || (std::isnan(a) && std::isnan(b));
    }));
    ++compared;
  }
  CHECK(compared > 130);

  const ArrayFile cora(folder / "npz/cora.npz");
  CHECK(SparseMatrix(cora, "adj").size() == 5429);
  const auto words = SparseMatrix(cora, "attr").dense().read_all<double>();
  CHECK(std::count(words.begin(), words.end(), 1) == 49'216);
}
