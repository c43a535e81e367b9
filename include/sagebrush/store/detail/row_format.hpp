#pragma once

// Works out where the rows of a feature file are, and refuses a file that could be misread.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/formats/npy_header.hpp"

namespace sagebrush::detail {

struct RowFormat {
  DType dtype = DType::float32;
  std::size_t rows = 0;
  Extents row_shape{};
  std::size_t data_offset = 0;

  /// `shape` has the rows as its first axis.
  static RowFormat of(const std::filesystem::path& path, DType dtype, const Extents& shape,
                      std::size_t data_offset = 0) {
    if (shape.empty()) fail(path, ": this is one number, not rows; give it a shape [nodes, ...]");
    RowFormat format{dtype, shape[0], Extents(shape.begin() + 1, shape.end()), data_offset};
    if (format.row_bytes() == 0 || format.row_bytes() == too_large || format.bytes() == too_large) {
      fail(path, ": rows cannot have the shape ", shape_text(format.row_shape),
           "; give each axis a length of at least 1 that a file can hold");
    }
    return format;
  }

  std::size_t row_size() const { return element_count(row_shape); }
  std::size_t row_bytes() const { return saturating_mul(row_size(), size_of(dtype)); }
  std::size_t bytes() const { return saturating_mul(rows, row_bytes()); }
};

inline RowFormat npy_row_format(const File& file) {
  if (!file.starts_with(npy_magic) && file.path().extension() != ".npy" &&
      !file.starts_with("PK")) {
    fail(file.path(),
         ": this is not an .npy file; if it holds raw rows, use open_raw or open_with_metadata");
  }
  const NpyHeader header = read_npy_header(file);
  const std::optional<DType> dtype = header.type.dtype();
  const auto refuse = [&](std::string_view problem) {
    fail(file.path(), ": ", problem, ", so its rows cannot be read in place; convert it with: ",
         R"(python3 -c 'import numpy as n, sys; n.save(sys.argv[2], n.load(sys.argv[1]).astype(")",
         name_of(dtype.value_or(DType::float32)), R"(", order="C"))' ")", file.path(),
         R"(" converted.npy)");
  };
  if (!dtype) refuse(text("the array holds ", header.type.name()));
  if (header.fortran_order) refuse("the array is in Fortran order");
  if (header.type.big_endian) refuse("the array is big-endian");
  if (header.data_offset % header.type.size != 0) refuse("the data is not aligned");
  return RowFormat::of(file.path(), dtype.value_or(DType::float32), header.shape,
                       header.data_offset);
}

/// `origin` completes "the shape ...", as in "given" or "in metadata.json".
inline RowFormat raw_row_format(const File& file, DType dtype, const Extents& shape,
                                std::string_view origin) {
  RowFormat format = RowFormat::of(file.path(), dtype, shape);
  const std::string sizes =
      text("the shape ", origin, ", ", shape_text(shape), " of ", name_of(dtype), ", takes ",
           format.bytes(), " bytes, and the file has ", file.size());
  if (file.starts_with(npy_magic)) {
    fail(file.path(), ": this is an .npy file, not raw data (", sizes, "); use open, not open_raw");
  }
  if (format.bytes() != file.size()) {
    fail(file.path(), ": ", sizes, "; correct the shape or the dtype, or copy the file again");
  }
  return format;
}

}  // namespace sagebrush::detail
