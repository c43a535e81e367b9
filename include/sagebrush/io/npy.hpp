#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "sagebrush/core/convert.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/machine.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/io/atomic_file.hpp"
#include "sagebrush/io/file.hpp"
#include "sagebrush/io/npy_header.hpp"

namespace sagebrush {
namespace detail {

/// Reads an .npy file of any number type and byte order as the type that the caller wants.
class NpyReader {
 public:
  explicit NpyReader(const std::filesystem::path& path)
      : file_(open_finished(path)), header_(read_npy_header(file_)) {}

  const std::filesystem::path& path() const { return file_.path(); }
  const NpyHeader& header() const { return header_; }

  /// Elements `[first, first + out.size())`, in the file's own order.
  template <NpyNumber T>
  void read(std::size_t first, std::span<T> out) const {
    constexpr std::size_t chunk = 1U << 15U;
    const std::size_t size = header_.type.size;
    std::vector<std::byte> buffer(std::min(chunk, out.size()) * size);
    for (std::size_t done = 0; done < out.size(); done += chunk) {
      const std::size_t count = std::min(chunk, out.size() - done);
      const auto bytes = std::span(buffer).first(count * size);
      file_.read(header_.data_offset + ((first + done) * size), bytes);
      for (std::size_t i = 0; header_.type.big_endian && i < count; ++i) {
        std::reverse(&bytes[i * size], &bytes[i * size] + size);
      }
      header_.type.visit([&]<class Stored>(Stored) {
        const auto* values = reinterpret_cast<const Stored*>(bytes.data());
        if (const std::size_t bad = convert(values, &out[done], count); bad != count) {
          misfit(first + done + bad, text(Arithmetic<Stored>(values[bad])), NpyType::of<T>());
        }
      });
    }
  }

  /// Every element, in C order.
  template <NpyNumber T>
  std::vector<T> read_all() const {
    if (header_.count() > usable_memory() / sizeof(T)) {
      fail(path(), ": ", header_.count(),
           " elements do not fit in memory; open it as a FeatureStore");
    }
    std::vector<T> values(header_.count());
    read(0, std::span(values));
    if (header_.fortran_order) return in_c_order(values);
    return values;
  }

 private:
  [[noreturn]] void misfit(std::size_t index, const std::string& value, NpyType wanted) const {
    fail(path(), ": element ", index, " is ", value, ", which ", wanted.name(),
         " cannot hold; correct it, or check that this is the right file");
  }

  template <class T>
  std::vector<T> in_c_order(const std::vector<T>& values) const {
    std::vector<T> out(values.size());
    for (std::size_t i = 0; i < values.size(); ++i) {
      std::size_t place = 0;
      std::size_t rest = i;
      for (const std::size_t extent : header_.shape) {
        place = (place * extent) + (rest % extent);
        rest /= extent;
      }
      out[place] = values[i];
    }
    return out;
  }

  File file_;
  NpyHeader header_;
};

}  // namespace detail

/// Reads a whole .npy file into memory, flattened in C order, converting to T. The file may have
/// any number type, byte order and memory order. Throws if a value would not survive: an integer
/// must be exact, and a finite number must stay finite.
template <detail::NpyNumber T>
std::vector<T> load_npy(const std::filesystem::path& path) {
  const detail::NpyReader reader(path);
  std::vector<T> values = reader.read_all<T>();
  if constexpr (std::is_same_v<T, std::uint32_t>) {  // NodeId
    const detail::NpyType type = reader.header().type;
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
    detail::fail(path, ": ", items.size(), " values do not fill the shape ",
                 detail::shape_text(shape), "; correct the shape");
  }
  const std::string header =
      detail::format_npy_header(detail::NpyType::of<std::ranges::range_value_t<Values>>(), shape);
  detail::AtomicFile file(path);
  file.write(header.size(), std::as_bytes(items));
  file.commit(std::as_bytes(std::span(header)));
}

}  // namespace sagebrush
