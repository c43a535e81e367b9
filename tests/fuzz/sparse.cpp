// The input is the format, shape, indptr or rows, indices and data, as lines of small numbers.

#include <sagebrush/import/formats/sparse_matrix.hpp>
#include <sstream>

#include "fuzz/arrays.hpp"
#include "support/files.hpp"
#include "support/packing.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::istringstream lines(std::string(data, data + size));
  std::string format;
  std::getline(lines, format);
  test::Members members{{"format.npy", format}};
  const bool is_coo = format == "coo";
  for (const std::string part :
       {"shape", is_coo ? "row" : "indptr", is_coo ? "col" : "indices", "data"}) {
    std::string line;
    std::getline(lines, line);
    members.emplace_back(part + ".npy",
                         test::npy("|i1", sb::detail::text("(", line.size(), ",)"), line));
  }
  fuzz::accepts([&] {
    const sb::detail::SparseMatrix matrix(
        sb::detail::ArrayFile(sb::detail::Blob::in_memory("input", test::zip(members))));
    fuzz::accepts([&] { matrix.scan([](auto, auto, auto) {}); });
    fuzz::read_ends(matrix.dense());
  });
  return 0;
}
