// The transforms of Winograd's algorithm. Each pair of points shares its even and odd parts.

/// One vector from each of the six arrays of a Winograd::Transform.
struct WinogradArrays {
  static constexpr float a = Winograd::a;
  static constexpr float b = Winograd::b;
  // For the points 0, a and b: one over the product of the distances to the other finite ones.
  static constexpr float at_zero = 1 / (a * a * b * b);
  static constexpr float at_a = 1 / (2 * a * a * ((a * a) - (b * b)));
  static constexpr float at_b = 1 / (2 * b * b * ((b * b) - (a * a)));

  float* first;
  std::size_t stride;

  [[gnu::always_inline]] Vec operator[](std::size_t i) const { return load(first + (i * stride)); }
  [[gnu::always_inline]] void put(std::size_t i, Vec v) const { store(first + (i * stride), v); }

  /// A polynomial's values at a point and at its negative.
  [[gnu::always_inline]] void put_pair(std::size_t i, Vec even, float point, Vec odd) const {
    put(i, fma(splat(point), odd, even));
    put(i + 1, fma(splat(-point), odd, even));
  }

  void transform_inputs() const {
    const WinogradArrays& d = *this;
    const Vec even_a = fma(splat(-b * b), d[2], d[4]);
    const Vec odd_a = fma(splat(-b * b), d[1], d[3]);
    const Vec even_b = fma(splat(-a * a), d[2], d[4]);
    const Vec odd_b = fma(splat(-a * a), d[1], d[3]);
    const Vec zero = fma(splat(-a * a), fma(splat(-b * b), d[0], d[2]), even_a);
    const Vec infinity = fma(splat(-a * a), odd_a, fma(splat(-b * b), d[3], d[5]));
    put(0, zero);
    put_pair(1, even_a, a, odd_a);
    put_pair(3, even_b, b, odd_b);
    put(5, infinity);
  }

  void transform_weights() const {
    const Vec top = (*this)[0];
    const Vec middle = (*this)[1];
    const Vec bottom = (*this)[2];
    put(0, at_zero * top);
    put_pair(1, at_a * fma(splat(a * a), bottom, top), a * at_a, middle);
    put_pair(3, at_b * fma(splat(b * b), bottom, top), b * at_b, middle);
    put(5, bottom);
  }

  void transform_products() const {
    const WinogradArrays& m = *this;
    const Vec even_a = m[1] + m[2];
    const Vec odd_a = m[1] - m[2];
    const Vec even_b = m[3] + m[4];
    const Vec odd_b = m[3] - m[4];
    put(0, m[0] + even_a + even_b);
    put(1, fma(splat(a), odd_a, b * odd_b));
    put(2, fma(splat(a * a), even_a, b * b * even_b));
    put(3, fma(splat(a * a * a), odd_a, fma(splat(b * b * b), odd_b, m[5])));
  }

  void transform_output_gradients() const {
    const WinogradArrays& g = *this;
    const Vec even_a = fma(splat(a * a), g[2], g[0]);
    const Vec odd_a = fma(splat(a * a), g[3], g[1]);
    const Vec even_b = fma(splat(b * b), g[2], g[0]);
    const Vec odd_b = fma(splat(b * b), g[3], g[1]);
    put(5, g[3]);
    put_pair(1, even_a, a, odd_a);
    put_pair(3, even_b, b, odd_b);
  }

  void transform_weight_gradients() const {
    const WinogradArrays& g = *this;
    const Vec even_a = at_a * (g[1] + g[2]);
    const Vec even_b = at_b * (g[3] + g[4]);
    put(0, fma(splat(at_zero), g[0], even_a + even_b));
    put(1, fma(splat(a * at_a), g[1] - g[2], b * at_b * (g[3] - g[4])));
    put(2, fma(splat(a * a), even_a, fma(splat(b * b), even_b, g[5])));
  }
};

template <void (WinogradArrays::*Transform)() const>
// NOLINTNEXTLINE(readability-non-const-parameter): WinogradArrays writes through it
void transform_arrays(float* arrays, std::size_t stride, std::size_t length) {
  for (std::size_t i = 0; i < length; i += lanes) (WinogradArrays{arrays + i, stride}.*Transform)();
}
