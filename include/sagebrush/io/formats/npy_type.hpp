#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "sagebrush/core/detail/convert.hpp"
#include "sagebrush/core/dtype.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush::detail {

static_assert(std::endian::native == std::endian::little, "Sagebrush needs a little-endian host");

/// A number type that .npy files can hold.
template <class T>
concept NpyNumber =
    Element<T> || is_one_of<T, std::int32_t, std::uint32_t, std::int64_t, std::uint64_t>;

/// An .npy file's element type.
struct NpyType {
  enum class Kind : char { boolean = 'b', integer = 'i', natural = 'u', real = 'f', bfloat = 'B' };

  /// NumPy has no bfloat16. A record with one field of that name says so, and NumPy still opens it.
  static constexpr std::string_view bfloat_descriptor = "[('bfloat16', '<u2')]";

  Kind kind = Kind::real;
  std::size_t size = 4;
  bool big_endian = false;

  template <NpyNumber T>
  static constexpr NpyType of() {
    if constexpr (std::is_integral_v<T>) {
      return {std::is_signed_v<T> ? Kind::integer : Kind::natural, sizeof(T)};
    }
    return {std::is_same_v<T, bf16> ? Kind::bfloat : Kind::real, sizeof(T)};
  }

  /// Reads a descriptor such as `<f4`. Nothing if it is not one of our number types.
  [[gnu::noinline]] static std::optional<NpyType> parse(std::string_view descriptor) {
    const bool big_endian = descriptor.starts_with('>');
    if (descriptor.find_first_of("<>|=") == 0) descriptor.remove_prefix(1);
    for (const std::string_view known :
         {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"}) {
      if (descriptor != known) continue;
      const auto size = static_cast<std::size_t>(known[1] - '0');
      return NpyType{Kind{known[0]}, size, big_endian && size > 1};
    }
    return std::nullopt;
  }

  /// As it stands in a header, quotes included.
  std::string descriptor() const {
    if (kind == Kind::bfloat) return std::string(bfloat_descriptor);
    return text(size == 1 ? "'|" : "'<", std::string(1, static_cast<char>(kind)), size, "'");
  }

  [[gnu::noinline]] std::string name() const {
    switch (kind) {
      case Kind::boolean: return "bool";
      case Kind::integer: return text("int", 8 * size);
      case Kind::natural: return text("uint", 8 * size);
      case Kind::bfloat: return "bfloat16";
      case Kind::real: break;
    }
    return text("float", 8 * size);
  }

  /// Nothing if feature rows cannot have this type. Booleans are bytes.
  std::optional<DType> dtype() const {
    return kind == Kind::boolean ? DType::uint8 : dtype_named(name());
  }

  /// Calls `visitor` with a zero of this type.
  template <class Visitor>
  void visit(Visitor visitor) const {
    const NpyType plain{kind == Kind::boolean ? Kind::natural : kind, size};
    const auto offer = [&]<class... T>(T... zero) {
      ((plain == of<T>() ? visitor(zero) : void()), ...);
    };
    offer(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{}, std::uint8_t{},
          std::uint16_t{}, std::uint32_t{}, std::uint64_t{}, fp16{}, bf16{}, float{}, double{});
  }

  constexpr bool operator==(const NpyType&) const = default;
};

}  // namespace sagebrush::detail
