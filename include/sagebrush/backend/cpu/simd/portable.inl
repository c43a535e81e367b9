// The primitives that each instruction set supplies, here without intrinsics.

inline constexpr const Microkernels* narrower = nullptr;

[[gnu::always_inline]] inline Vec fma(Vec a, Vec b, Vec c) { return (a * b) + c; }

inline Vec sqrt(Vec v) {
  for (std::size_t i = 0; i < lanes; ++i) v[i] = __builtin_sqrtf(v[i]);
  return v;
}

/// `count` floats, then zeros.
[[gnu::noinline]] inline Vec load_first(const float* from, std::size_t count) {
  Vec v{};
  std::memcpy(&v, from, count * sizeof(float));
  return v;
}

[[gnu::noinline]] inline void store_first(float* to, std::size_t count, Vec v) {
  std::memcpy(to, &v, count * sizeof(float));
}

template <class Stored>
  requires(!std::is_same_v<Stored, float>)
inline Vec load(const Stored* from) {
  std::array<float, lanes> wide{};
  for (std::size_t i = 0; i < lanes; ++i) wide[i] = static_cast<float>(from[i]);
  return load(wide.data());
}
