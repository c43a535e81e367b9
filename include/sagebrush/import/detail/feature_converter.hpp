#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/convert.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/layout.hpp"
#include "sagebrush/graph/build.hpp"
#include "sagebrush/io/npy.hpp"
#include "sagebrush/store/any_feature_store.hpp"

namespace sagebrush::detail {

/// Reads a feature file of any number type with pread, as the type that it is to be stored in.
/// Its memory does not grow with the rows' size.
class FeatureConverter {
 public:
  /// Without a `dtype`, it is the file's own, or float32 if rows cannot have that. Without `fill`,
  /// a NaN or an infinity is an error.
  FeatureConverter(Array array, std::optional<DType> dtype, std::optional<float> fill)
      : reader_(std::move(array)),
        format_(RowFormat::of(reader_.path(), dtype.value_or(own_dtype().value_or(DType::float32)),
                              shape())),
        layout_(Layout::of(format_.rows, format_.row_shape)),
        must_be_exact_(!dtype),
        fill_(fill) {}

  const std::filesystem::path& path() const { return reader_.path(); }
  const Extents& shape() const { return reader_.shape(); }
  const RowFormat& format() const { return format_; }  ///< Of the converted rows.
  std::size_t channels() const { return layout_.channels; }

  /// How the file's rows stand for the nodes' features.
  void set_encoding(RowEncoding encoding) { source_ = std::move(encoding); }
  std::span<const NodeId> source_positions() const { return source_.positions; }

  /// Those of the converted rows, or none.
  std::span<const float> scales() const { return copies() ? source_.scales : scales_; }

  bool needs_scales() const { return format_.dtype == DType::int8 && !copies(); }

  /// Reads every value, and maps each channel's largest magnitude to 127.
  void find_scales(Progress progress) {
    scales_.assign(channels(), 0);
    for (std::size_t first = 0; first < layout_.size(); first += chunk) {
      const std::size_t count = std::min(chunk, layout_.size() - first);
      for_each_value(first, count, [&](std::size_t i, std::size_t channel, double value) {
        if (!std::isfinite(static_cast<float>(value))) {
          misfit(first + i, value, "replace it, or store a float type");
        }
        scales_[channel] = std::max(scales_[channel], static_cast<float>(std::abs(value)));
      });
      progress(first + count, layout_.size());
    }
    filled_ = 0;  // They will be met again.
    // The kernels flush subnormal floats to zero.
    constexpr float least = std::numeric_limits<float>::min();
    for (float& scale : scales_) scale = scale == 0 ? 1 : std::max(scale / 127, least);
  }

  /// Fills `out` with converted elements, from the file's element `first` on.
  void read(std::size_t first, std::span<std::byte> out) {
    visit_dtype(format_.dtype, [&]<class T>(T) {
      const std::span values(reinterpret_cast<T*>(out.data()), out.size() / sizeof(T));
      if (copies()) {
        reader_.read(first, values);
        if constexpr (!std::is_integral_v<T>) {
          if (!all_finite<T>(values)) mend(first, values);
        }
        return;
      }
      for (std::size_t done = 0; done < values.size(); done += chunk) {
        narrow(first + done, values.subspan(done, std::min(chunk, values.size() - done)));
      }
    });
  }

  /// What was filled in, if anything.
  std::string filling_note() const {
    if (filled_ == 0) return {};
    return text(reader_.path(), ": ", filled_,
                " values that were not finite were filled in, the first in row ",
                row_of(first_filled_));
  }

 private:
  static constexpr std::size_t chunk = 1U << 13U;

  std::optional<DType> own_dtype() const { return reader_.type().dtype(); }
  bool copies() const { return own_dtype() == format_.dtype; }

  /// By their exponents' bits, in blocks that the compiler vectorises.
  template <class T>
  static bool all_finite(std::span<const T> values) {
    using Bits =
        std::conditional_t<sizeof(T) == 2, std::uint16_t,
                           std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;
    const auto exponent = std::bit_cast<Bits>(T(std::numeric_limits<float>::infinity()));
    const auto is_odd = [&](std::size_t i) {
      return (std::bit_cast<Bits>(values[i]) & exponent) == exponent ? 1U : 0U;
    };
    unsigned odd = 0;
    std::size_t i = 0;
    for (; i + 32 <= values.size(); i += 32) {
      for (std::size_t j = 0; j < 32; ++j) odd |= is_odd(i + j);
    }
    for (; i < values.size(); ++i) odd |= is_odd(i);
    return odd == 0;
  }

  template <class T>
  void mend(std::size_t first, std::span<T> values) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const auto value = static_cast<double>(Arithmetic<T>(values[i]));
      if (std::isfinite(value)) continue;
      if (!fill_) {
        fail(reader_.path(), ": row ", row_of(first + i), " holds ", value,
             "; mend it, or give such features a value (--fill 0)");
      }
      if (!convert(*fill_, values[i])) misfit(first + i, *fill_, "give a smaller --fill");
      if (filled_++ == 0) first_filled_ = first + i;
    }
  }

  /// Calls `visit(i, channel, value)` for up to a chunk of elements, with the source's scales on.
  template <class Visit>
  void for_each_value(std::size_t first, std::size_t count, Visit visit) {
    const auto values = std::span(buffer_).first(count);
    reader_.read(first, values);
    if (!all_finite<double>(values)) mend(first, values);
    const std::size_t positions = layout_.positions();
    std::size_t position = first % positions;
    std::size_t channel = first / positions % channels();
    for (std::size_t i = 0; i < count; ++i) {
      visit(i, channel, source_.scales.empty() ? buffer_[i] : buffer_[i] * source_.scales[channel]);
      if (++position != positions) continue;
      position = 0;
      if (++channel == channels()) channel = 0;
    }
  }

  template <class T>
  void narrow(std::size_t first, std::span<T> out) {
    for_each_value(first, out.size(), [&](std::size_t i, std::size_t channel, double value) {
      const double stored = scales_.empty() ? value : std::rint(value / scales_[channel]);
      if (!convert(stored, out[i])) {
        misfit(first + i, value, "scale the values, or store a type with more range");
      }
      if (must_be_exact_ && static_cast<double>(Arithmetic<T>(out[i])) != stored) {
        misfit(first + i, value, "ask for that type to round it, or store float64");
      }
    });
  }

  std::size_t row_of(std::size_t element) const {
    const std::size_t row = element / layout_.row_size();
    const auto& places = source_.positions;
    if (places.empty()) return row;
    return static_cast<std::size_t>(std::find(places.begin(), places.end(), row) - places.begin());
  }

  [[noreturn]] void misfit(std::size_t element, double value, std::string_view cure) const {
    fail(reader_.path(), ": row ", row_of(element), " holds ", value, ", which ",
         name_of(format_.dtype), " cannot; ", cure);
  }

  Array reader_;
  RowFormat format_;
  Layout layout_;
  bool must_be_exact_;
  std::optional<float> fill_;
  std::size_t filled_ = 0;
  std::size_t first_filled_ = 0;  ///< An element.
  RowEncoding source_;
  std::vector<float> scales_;
  std::vector<double> buffer_ = std::vector<double>(chunk);
};

}  // namespace sagebrush::detail
