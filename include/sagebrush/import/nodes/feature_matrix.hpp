#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <utility>

#include "sagebrush/import/detail/intake.hpp"
#include "sagebrush/import/text/matrix_market.hpp"

namespace sagebrush::detail {

/// The float32 rows that a scratch file holds, under the name of the file that they came from.
inline Array spooled_rows(const std::filesystem::path& origin, File file, Extents shape) {
  const Blob numbers(std::move(file));
  const auto read = [numbers](std::size_t at, std::span<std::byte> to) { numbers.read(at, to); };
  return {Blob(origin, numbers.size(), read), NpyType::of<float>(), std::move(shape)};
}

/// Writes a MatrixMarket file's entries out in a scratch file, since they may come in any order.
/// Entries in one place add up, as they do in SciPy.
inline Array read_feature_matrix(Intake& intake, const TextFile& source) {
  const std::filesystem::path& path = source.blob.path();
  MatrixMarket matrix(source);
  const Extents shape{matrix.rows(), matrix.columns()};
  const std::size_t count = element_count(shape);
  if (count == 0 || count > GiB(1024)) {
    fail(path, ": the matrix is ", shape_text(shape), "; give features from 1 to 2^40 values");
  }
  intake.count_nodes(path, matrix.rows());
  intake.need(matrix.columns() * sizeof(float), path, "its rows");

  File file = scratch_file(intake.job.scratch);
  float sum = 0;
  const auto bytes = std::as_writable_bytes(std::span(&sum, 1));
  file.write((count - 1) * sizeof(float), bytes);
  const auto progress = intake.job.stage("table");
  std::size_t done = 0;
  matrix.scan([&](std::size_t row, std::size_t column, double value) {
    const std::size_t at = ((row * shape[1]) + column) * sizeof(float);
    file.read(at, bytes);
    sum += static_cast<float>(value);
    file.write(at, bytes);
    if (++done % edges_per_report == 0) report_lines(progress, matrix.lines());
  });
  return spooled_rows(path, std::move(file), shape);
}

}  // namespace sagebrush::detail
