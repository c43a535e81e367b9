// Reads one Parquet table or one array as import does, for bench/binary_formats.py.
//
//     binary_formats FILE MEMORY_MIB [ARRAY]

#include <algorithm>
#include <cstdio>
#include <exception>
#include <sagebrush/import/formats/parquet.hpp>
#include <sagebrush/import/formats/sparse_matrix.hpp>
#include <string>
#include <vector>

namespace sb = sagebrush;

int main(int count, char** arguments) try {
  if (count < 3) sb::detail::fail("usage: binary_formats FILE MEMORY_MIB [ARRAY]");
  const std::filesystem::path path = std::filesystem::absolute(arguments[1]);
  const std::size_t memory = sb::MiB(std::stod(arguments[2]) - 8);  // The program's own share.
  double sum = 0;
  if (count == 3) {
    sb::detail::TableWriter table(path, path.parent_path());
    sb::detail::convert_parquet(path, memory, table);
    sum = static_cast<double>(table.finish().size());
  } else {
    const sb::detail::ArrayFile file(path, path.parent_path(), memory);
    const char* const name = arguments[3];
    const auto array =
        file.has(name) ? file.open(name) : sb::detail::SparseMatrix(file, name).dense();
    std::vector<double> piece(1U << 15U);
    for (std::size_t first = 0; first < array.size(); first += piece.size()) {
      piece.resize(std::min(piece.size(), array.size() - first));
      array.read(first, std::span(piece));
      for (const double value : piece) sum += value;
    }
  }
  std::printf("%zu %.17g\n", sb::detail::read_proc_bytes("/proc/self/status", "VmHWM:").value_or(0),
              sum);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
