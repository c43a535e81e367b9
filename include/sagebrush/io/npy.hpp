#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/formats/array.hpp"
#include "sagebrush/io/formats/npy_header.hpp"

namespace sagebrush {
namespace detail {

[[gnu::noinline]] inline Array npy_array(const Blob& file, const NpyHeader& header) {
  Extents strides;
  for (std::size_t axis = 0, step = 1; header.fortran_order && axis < header.shape.size(); ++axis)
    strides.push_back(std::exchange(step, saturating_mul(step, header.shape[axis])));
  return {file.slice(header.data_offset, file.size() - header.data_offset), header.type,
          header.shape, std::move(strides)};
}

inline Array open_npy(const Blob& file) { return npy_array(file, read_npy_header(file)); }

SAGEBRUSH_OUT_OF_LINE Array open_npy_file(const std::filesystem::path& path) {
  return open_npy(Blob(path));
}

/// The array in an .npy file, with the header that describes it.
class NpyReader : public Array {
 public:
  explicit NpyReader(const std::filesystem::path& path) : NpyReader(Blob(path)) {}
  explicit NpyReader(const Blob& file) : NpyReader(file, read_npy_header(file)) {}

  const NpyHeader& header() const { return header_; }

 private:
  NpyReader(const Blob& file, const NpyHeader& header)
      : Array(npy_array(file, header)), header_(header) {}

  NpyHeader header_;
};

}  // namespace detail

/// Reads a whole .npy file into memory, flattened in C order, converting to T. The file may have
/// any number type, byte order and memory order. Throws if a value would not survive: an integer
/// must be exact, and a finite number must stay finite.
template <detail::NpyNumber T>
std::vector<T> load_npy(const std::filesystem::path& path) {
  const detail::Array array = detail::open_npy_file(path);
  std::vector<T> values = array.read_all<T>();
  if constexpr (std::is_same_v<T, std::uint32_t>) {  // NodeId
    const detail::NpyType type = array.type();
    const bool zeros_and_ones =
        type.size == 1 && values.size() > 2 && *std::max_element(values.begin(), values.end()) <= 1;
    if (type.kind == detail::NpyType::Kind::boolean || zeros_and_ones) {
      detail::fail(
          path,
          ": this is a boolean mask, not a list of node ids; save numpy.flatnonzero(mask) instead");
    }
  }
  return values;
}

/// Writes `values` as an .npy file of the given shape (by default, one axis), atomically.
template <std::ranges::contiguous_range Values>
  requires detail::NpyNumber<std::ranges::range_value_t<Values>>
void save_npy(const std::filesystem::path& path, const Values& values, Extents shape = {}) {
  const std::span items(values);
  if (shape.empty()) shape = {items.size()};
  if (detail::element_count(shape) != items.size()) {
    detail::fail(path, ": ", items.size(), " values do not fill the shape ", shape_text(shape),
                 "; correct the shape");
  }
  const std::string header =
      detail::format_npy_header(detail::NpyType::of<std::ranges::range_value_t<Values>>(), shape);
  detail::AtomicFile file(path);
  file.write(header.size(), std::as_bytes(items));
  file.commit(std::as_bytes(std::span(header)));
}

}  // namespace sagebrush
