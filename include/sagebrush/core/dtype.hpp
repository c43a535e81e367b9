#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "sagebrush/core/half.hpp"

namespace sagebrush {

/// The element types that feature rows may be stored in. Files hold the codes, so a new type
/// goes last.
enum class DType : std::uint8_t { float32, float64, float16, bfloat16, int8, uint8, int16, uint16 };

namespace detail {

inline constexpr std::array<std::string_view, 8> dtype_names = {
    "float32", "float64", "float16", "bfloat16", "int8", "uint8", "int16", "uint16"};

constexpr std::optional<DType> dtype_named(std::string_view name) {
  for (std::size_t code = 0; code < dtype_names.size(); ++code) {
    if (dtype_names[code] == name) return static_cast<DType>(code);
  }
  return std::nullopt;
}

template <class T, class... Types>
inline constexpr bool is_one_of = (std::is_same_v<T, Types> || ...);

}  // namespace detail

/// A C++ type that has a DType.
template <class T>
concept Element = detail::is_one_of<T, float, double, fp16, bf16, std::int8_t, std::uint8_t,
                                    std::int16_t, std::uint16_t>;

namespace detail {

/// Calls `visitor` with a zero of the type that `dtype` stands for.
template <class Visitor>
constexpr decltype(auto) visit_dtype(DType dtype, Visitor visitor) {
  switch (dtype) {
    case DType::float64: return visitor(double{});
    case DType::float16: return visitor(fp16{});
    case DType::bfloat16: return visitor(bf16{});
    case DType::int8: return visitor(std::int8_t{});
    case DType::uint8: return visitor(std::uint8_t{});
    case DType::int16: return visitor(std::int16_t{});
    case DType::uint16: return visitor(std::uint16_t{});
    case DType::float32: break;
  }
  return visitor(float{});
}

}  // namespace detail

template <Element T>
inline constexpr DType dtype_of = [] {
  std::uint8_t code = 0;
  while (!detail::visit_dtype(DType{code}, []<class U>(U) { return std::is_same_v<T, U>; })) ++code;
  return DType{code};
}();

/// Bytes per element.
constexpr std::size_t size_of(DType dtype) {
  return detail::visit_dtype(dtype, [](auto zero) { return sizeof(zero); });
}

/// NumPy's and PyTorch's name for the type, such as "float32".
constexpr std::string_view name_of(DType dtype) {
  return detail::dtype_names.at(static_cast<std::size_t>(dtype));
}

}  // namespace sagebrush
