#include <bit>
#include <sagebrush/core/bytes.hpp>
#include <sagebrush/core/detail/convert.hpp>
#include <sagebrush/core/eigen.hpp>

#include "support/inputs.hpp"

namespace {

/// Eigen's halves are the oracle: every bit pattern, and floats at and beside every tie.
template <class Ours, class Theirs>
std::size_t disagreements() {
  std::size_t count = 0;
  const auto same = [](float a, float b) {
    return std::bit_cast<std::uint32_t>(a) == std::bit_cast<std::uint32_t>(b) ||
           (std::isnan(a) && std::isnan(b));
  };
  for (std::uint32_t bits = 0; bits < 0x10000; ++bits) {
    const auto half = static_cast<std::uint16_t>(bits);
    if (!same(std::bit_cast<Ours>(half), Eigen::numext::bit_cast<Theirs>(half))) ++count;
    for (std::uint32_t low = 0; low < 0x10000; low += 0x1000) {
      for (const std::uint32_t nudge : {0U, 1U, 0xFFFU}) {
        const auto value = std::bit_cast<float>((bits << 16U) + low + nudge);
        if (!same(Ours(value), Theirs(value))) ++count;
      }
    }
  }
  return count;
}

template <class To, class From>
bool fits(From from) {
  To to{};
  return sb::detail::convert(from, to);
}

}  // namespace

TEST_CASE("fp16 and bf16 convert as Eigen's do") {
  CHECK(disagreements<sb::fp16, Eigen::half>() == 0);
  CHECK(disagreements<sb::bf16, Eigen::bfloat16>() == 0);
}

TEST_CASE("A double becomes a half with one rounding") {
  sb::fp16 half;
  // Just above the tie between 1 and the next half. As a float it would be the tie itself.
  REQUIRE(sb::detail::convert(1 + 0x1p-11 + 0x1p-40, half));
  CHECK(float{half} == 1 + 0x1p-10F);
}

TEST_CASE("Conversions refuse what they would corrupt") {
  CHECK(fits<std::uint8_t>(255.0F));
  CHECK(fits<std::int8_t>(-128.0));
  CHECK(fits<sb::fp16>(65519.0F));
  CHECK(fits<sb::fp16>(std::numeric_limits<float>::infinity()));
  CHECK(fits<std::int64_t>(-0x1p63));
  CHECK_FALSE(fits<std::uint8_t>(256.0F));
  CHECK_FALSE(fits<std::uint8_t>(std::int8_t{-1}));
  CHECK_FALSE(fits<std::int8_t>(0.5F));
  CHECK_FALSE(fits<std::int32_t>(std::nanf("")));
  CHECK_FALSE(fits<std::int32_t>(0x1p31F));
  CHECK_FALSE(fits<std::uint64_t>(0x1p64));
  CHECK_FALSE(fits<sb::fp16>(65520.0F));
  CHECK_FALSE(fits<float>(1e39));
}

TEST_CASE("Sizes are read and shown in binary units") {
  STATIC_REQUIRE(sb::GiB(1.5) == 1'610'612'736);
  CHECK(sb::format_bytes(1023) == "1023 bytes");
  CHECK(sb::format_bytes(sb::GiB(1.7)) == "1.7 GiB");
  CHECK(sb::format_bytes(~std::size_t{0}) == "16.0 EiB");
  CHECK_FAILS(sb::MiB(-1), "not a size");
}
