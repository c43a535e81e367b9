#pragma once

// Moves values between a program's element type and a dtype that is known only at run time.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <ranges>
#include <span>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/convert.hpp"
#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"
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

/// Fills `out` from values of row `id`, each times its channel's scale if there are any. `source`
/// is a path or a name, for messages.
template <class Name, Element T, Element U>
void decode_values(const Name& source, std::size_t id, const T* values,
                   std::span<const float> scales, std::span<U> out) {
  const std::size_t bad = scales.empty() ? convert(values, out.data(), out.size())
                                         : convert_scaled(values, scales, out);
  if (bad == out.size()) return;
  fail(source, ": row ", id, " holds ", Arithmetic<T>(values[bad]), ", which ",
       name_of(dtype_of<U>), " cannot; gather into a wider type");
}

/// The same from values of `dtype`.
template <class Name, Element U>
void decode_values(const Name& source, std::size_t id, const std::byte* stored, DType dtype,
                   std::span<U> out, std::span<const float> scales = {}) {
  visit_dtype(dtype, [&]<class T>(T) {
    decode_values(source, id, reinterpret_cast<const T*>(stored), scales, out);
  });
}

template <class Name, class U>
void check_gather_room(const Name& source, std::size_t rows, std::size_t row_size, Rows<U> out) {
  if (out.count == rows && out.width == row_size) return;
  fail(source, ": gather of ", rows, " rows of ", row_size, " elements into room for ", out.count,
       " of ", out.width, "; make them equal");
}

/// Gathers a store's or a table's rows into a new vector.
template <Element U, class Source>
std::vector<U> gather_to_vector(const Source& source, std::span<const NodeId> ids) {
  std::vector<U> values(saturating_mul(ids.size(), source.row_size()));
  source.gather(ids, Rows<U>{values.data(), ids.size(), source.row_size()});
  return values;
}

/// Throws unless a table can take `bytes` of values of type `given` as so many of its rows.
template <class Table>
void check_scatter(const char* name, const Table& table, std::size_t rows, std::size_t bytes,
                   DType given) {
  if (!table.scales().empty()) {
    fail(name, ": its values are quantised, and cannot be changed; save it, and load the float32 ",
         "file");
  }
  if (bytes != rows * table.row_size() * size_of(given)) {
    fail(name, ": scatter of ", bytes / size_of(given), " values to ", rows, " rows of ",
         table.row_size(), "; give a row for each id");
  }
}

inline void check_view_dtype(const std::filesystem::path& path, DType stored, DType asked) {
  if (stored == asked) return;
  fail(path, ": the rows are ", name_of(stored), ", but the program asks for ", name_of(asked),
       "; ask for the stored type, or gather, which converts");
}

[[noreturn, gnu::noinline]] inline void no_such_row(const std::filesystem::path& path,
                                                    std::size_t id, std::size_t rows) {
  fail(path, ": there is no row ", id == no_node ? -1 : static_cast<std::ptrdiff_t>(id),
       " among its ", rows, "; ids count from 0, and every node needs a row");
}

inline void check_row_exists(const std::filesystem::path& path, std::size_t id, std::size_t rows) {
  if (id >= rows) no_such_row(path, id, rows);
}

}  // namespace detail
}  // namespace sagebrush
