#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/convert.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/machine.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/io/detail/blob.hpp"
#include "sagebrush/io/formats/npy_type.hpp"
#include "sagebrush/io/formats/strided.hpp"

namespace sagebrush::detail {

/// An array of numbers in a file. However they lie there, they are read in C order, in pieces, as
/// the type that the caller wants. It holds at most 4 MiB, and serves one thread.
///
/// Any piece may be read at any time. One or two runs of pieces that go forwards are the quickest.
class Array {
 public:
  /// `bytes` has the elements in C order, or else `strides` elements apart along each axis.
  [[gnu::noinline]] Array(const Blob& bytes, NpyType type, Extents shape, Extents strides = {})
      : bytes_(bytes), type_(type), shape_(std::move(shape)) {
    if (shape_.size() > most_axes) {
      fail(path(), ": the array has ", shape_.size(), " axes, and the limit is ", most_axes,
           "; merge some");
    }
    bytes_ = strides.empty() ? bytes.leading(saturating_mul(size(), type.size))
                             : in_c_order(bytes, type.size, shape_, std::move(strides));
  }

  /// For messages: the file and, in brackets, the array's name in it.
  const std::filesystem::path& path() const { return bytes_.path(); }
  NpyType type() const { return type_; }
  const Extents& shape() const { return shape_; }
  std::size_t size() const { return element_count(shape_); }

  /// The elements in C order, with the file's own type and byte order.
  const Blob& bytes() const { return bytes_; }

  /// Elements `[first, first + out.size())`. Throws if a value would not survive: an integer must
  /// be exact, and a finite number must stay finite.
  template <NpyNumber T>
  void read(std::size_t first, std::span<T> out) const {
    Converter converter = nullptr;
    type_.visit([&]<class Stored>(Stored) { converter = &convert_bytes<Stored, T>; });
    read_converted(first, std::as_writable_bytes(out), NpyType::of<T>(), converter);
  }

  template <NpyNumber T>
  std::vector<T> read_all() const {
    if (size() > usable_memory() / sizeof(T))
      fail(path(), ": ", size(), " elements do not fit in memory; open it as a FeatureStore");
    std::vector<T> values(size());
    read(0, std::span(values));
    return values;
  }

  /// Fills `out` from element `first` on, with the file's own type in the host's byte order.
  void read_stored(std::size_t first, std::span<std::byte> out) const {
    bytes_.read(saturating_mul(first, type_.size), out);
    for (std::size_t at = 0; type_.big_endian && at < out.size(); at += type_.size)
      std::reverse(&out[at], &out[at] + type_.size);
  }

 private:
  /// Returns the index of the first element that does not fit, or `count`. It is all that is
  /// compiled for each pair of types.
  using Converter = std::size_t (*)(const std::byte* from, std::byte* to, std::size_t count);

  template <class From, class To>
  static std::size_t convert_bytes(const std::byte* from, std::byte* to, std::size_t count) {
    return convert(reinterpret_cast<const From*>(from), reinterpret_cast<To*>(to), count);
  }

  SAGEBRUSH_OUT_OF_LINE void read_converted(std::size_t first, std::span<std::byte> out,
                                            NpyType wanted, Converter converter) const {
    constexpr std::size_t chunk = 1U << 15U;
    const std::size_t total = out.size() / wanted.size;
    std::vector<std::byte> buffer(std::min(chunk, total) * type_.size);
    for (std::size_t done = 0; done < total; done += chunk) {
      const std::size_t count = std::min(chunk, total - done);
      read_stored(first + done, std::span(buffer).first(count * type_.size));
      const std::size_t bad = converter(buffer.data(), &out[done * wanted.size], count);
      if (bad != count) misfit(first + done + bad, &buffer[bad * type_.size], wanted);
    }
  }

  [[noreturn, gnu::noinline]] void misfit(std::size_t index, const std::byte* element,
                                          NpyType wanted) const {
    std::string value;
    type_.visit([&]<class Stored>(Stored) {
      value = text(Arithmetic<Stored>(*reinterpret_cast<const Stored*>(element)));
    });
    fail(path(), ": element ", index, " is ", value,
         shape_.size() > 1 ? text(", in row ", index / (size() / shape_[0])) : "", ", which ",
         wanted.name(), " cannot hold; correct it, or check that this is the right file");
  }

  Blob bytes_;
  NpyType type_;
  Extents shape_;
};

/// One of a file's arrays. Whatever is wrong with it is reported only if it is opened.
struct NamedArray {
  std::string name;
  std::function<Array()> open;
};

}  // namespace sagebrush::detail
