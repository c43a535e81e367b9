// Vectors of `lanes` floats. The including namespace defines `lanes`.

using Vec [[gnu::vector_size(4 * lanes)]] = float;
using Words [[gnu::vector_size(4 * lanes)]] = std::uint32_t;

[[gnu::always_inline]] inline Vec splat(float value) { return value - Vec{}; }

[[gnu::always_inline]] inline Vec load(const float* from) {
  Vec v;
  std::memcpy(&v, from, sizeof(v));
  return v;
}

[[gnu::always_inline]] inline void store(float* to, Vec v) { std::memcpy(to, &v, sizeof(v)); }

/// Keeps NaN, as PyTorch does, so that bad input shows in the loss.
[[gnu::always_inline]] inline Vec at_least(Vec floor, Vec v) { return floor > v ? floor : v; }
