#pragma once

// Moves values between a program's element type and a dtype that is known only at run time.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <ranges>
#include <span>
#include <vector>

#include "sagebrush/core/convert.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/function_ref.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/rows.hpp"

namespace sagebrush {

/// Feature values that lie one after the other, such as a vector or a span of floats.
template <class R>
concept ElementRange = std::ranges::contiguous_range<R> && Element<std::ranges::range_value_t<R>>;

namespace detail {

/// Takes bytes, and their offset from the first.
using ByteSink = FunctionRef<void(std::size_t, std::span<const std::byte>)>;

/// Gives `sink` the values as `dtype`, a bounded piece at a time. For messages, they are rows of
/// `row_size` elements from row `first` on.
template <Element U>
void encode_values(const std::filesystem::path& path, std::size_t first, std::size_t row_size,
                   std::span<const U> values, DType dtype, ByteSink sink) {
  if (dtype == dtype_of<U>) {
    sink(0, std::as_bytes(values));
    return;
  }
  visit_dtype(dtype, [&]<class T>(T) {
    std::vector<T> buffer(std::min(std::size_t{1} << 18U, values.size()));
    for (std::size_t done = 0; done < values.size(); done += buffer.size()) {
      const std::size_t count = std::min(buffer.size(), values.size() - done);
      if (const auto bad = convert(&values[done], buffer.data(), count); bad != count) {
        fail(path, ": row ", first + ((done + bad) / row_size), " holds ",
             Arithmetic<U>(values[done + bad]), ", which ", name_of(dtype),
             " cannot; scale or round the values, or store a wider type");
      }
      sink(done * sizeof(T), std::as_bytes(std::span(buffer).first(count)));
    }
  });
}

/// Fills `out` from values of `dtype`, which belong to row `id`.
template <Element U>
void decode_values(const std::filesystem::path& path, std::size_t id, const std::byte* stored,
                   DType dtype, std::span<U> out) {
  visit_dtype(dtype, [&]<class T>(T) {
    const auto* values = reinterpret_cast<const T*>(stored);
    if (const auto bad = convert(values, out.data(), out.size()); bad != out.size()) {
      fail(path, ": row ", id, " holds ", Arithmetic<T>(values[bad]), ", which ",
           name_of(dtype_of<U>), " cannot; gather into a wider type");
    }
  });
}

template <class U>
void check_gather_room(const std::filesystem::path& path, std::size_t rows, std::size_t row_size,
                       Rows<U> out) {
  if (out.count == rows && out.width == row_size) return;
  fail(path, ": gather of ", rows, " rows of ", row_size, " elements into room for ", out.count,
       " of ", out.width, "; make them equal");
}

inline void check_view_dtype(const std::filesystem::path& path, DType stored, DType asked) {
  if (stored == asked) return;
  fail(path, ": the rows are ", name_of(stored), ", but the program asks for ", name_of(asked),
       "; ask for the stored type, or gather, which converts");
}

inline void check_row_exists(const std::filesystem::path& path, std::size_t id, std::size_t rows) {
  if (id < rows) return;
  fail(path, ": there is no row ", id == no_node ? -1 : static_cast<std::ptrdiff_t>(id),
       " among its ", rows, "; ids count from 0, and every node needs a row");
}

}  // namespace detail
}  // namespace sagebrush
