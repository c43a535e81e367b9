#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace sagebrush {

/// Counter-based random numbers: a key is an endless array of them, read at any index.
///
/// Nothing is consumed and nothing is shared, so a draw depends only on its path, such as
/// seed / epoch / batch / hop / node, and never on which thread asks or when. The mixing function
/// is SplitMix64's (Steele, Lea and Flood, 2014).
class RandomKey {
 public:
  constexpr RandomKey() : RandomKey(0) {}
  constexpr explicit RandomKey(std::uint64_t seed) : state_(mix(seed + golden)) {}

  /// The key of sub-stream `name`: independent of this key's own numbers and of its siblings.
  constexpr RandomKey derive(std::uint64_t name) const { return RandomKey(bits(name) ^ state_); }

  constexpr std::uint64_t bits(std::uint64_t index) const { return mix(state_ + (index * golden)); }

  /// Uniform in `[0, bound)`, with a bias below bound / 2^64.
  constexpr std::uint64_t below(std::uint64_t index, std::uint64_t bound) const {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(bits(index)) * bound) >> 64U);
  }

  /// Uniform in `[0, 1)`.
  constexpr float uniform(std::uint64_t index) const {
    return static_cast<float>(bits(index) >> 40U) * 0x1p-24F;
  }

  constexpr bool operator==(const RandomKey&) const = default;

 private:
  static constexpr std::uint64_t golden = 0x9E3779B97F4A7C15U;

  static constexpr std::uint64_t mix(std::uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9U;
    x = (x ^ (x >> 27U)) * 0x94D049BB133111EBU;
    return x ^ (x >> 31U);
  }

  std::uint64_t state_;
};

namespace detail {

/// The library's sub-streams of a key, listed once so that no two uses collide.
enum class Stream : std::uint8_t {
  parameters,
  epochs,
  tapes,
  shuffle,
  batches,
  sampler,
  model,
  transform,
  embeddings,
  lookups
};

constexpr RandomKey stream(RandomKey key, Stream name) {
  return key.derive(static_cast<std::uint64_t>(name));
}

/// Fisher-Yates. std::shuffle's order differs between standard libraries.
template <class T>
void shuffle(std::span<T> items, RandomKey key) {
  for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[key.below(i, i)]);
}

}  // namespace detail
}  // namespace sagebrush
