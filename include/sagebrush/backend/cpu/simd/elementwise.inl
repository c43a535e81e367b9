// Elementwise microkernels. Lambdas capture by value: a store through a float pointer could
// otherwise change what they refer to, and force a reload.

/// Writes or adds `body(cursor)` to the run's output.
template <class Body>
[[gnu::always_inline]] inline void transform(const ElementRun& s, Body body) {
  for_each_vector(0, s.length, [s, body](auto at) {
    const Vec result = body(at);
    at.put(s.out, s.accumulate ? at.get(s.out) + result : result);
  });
}

inline void scale(const ElementRun& s, float factor) {
  transform(s, [x = s.x, factor](auto at) { return at.get(x) * factor; });
}

inline void scale_each(const ElementRun& s, const float* factors) {
  transform(s, [x = s.x, factors](auto at) { return at.get(x) * at.get(factors); });
}

inline float inner_product(const float* a, const float* b, std::size_t length) {
  Vec sums{};
  std::size_t i = 0;
  for (; i + lanes <= length; i += lanes) sums = fma(load(a + i), load(b + i), sums);
  if (i < length) sums = fma(load_first(a + i, length - i), load_first(b + i, length - i), sums);
  float total = 0;
  for (std::size_t lane = 0; lane < lanes; ++lane) total += sums[lane];
  return total;
}

inline void relu(const ElementRun& s) {
  transform(s, [x = s.x](auto at) { return at_least(Vec{}, at.get(x)); });
}

[[gnu::always_inline]] inline Vec gated(Vec gradient, Vec output, float factor) {
  return output > 0 ? gradient * factor : Vec{};
}

inline void gate(const ElementRun& s, kernel::Gate<float> g) {
  transform(s, [x = s.x, g](auto at) { return gated(at.get(x), at.get(g.output), g.scale); });
}

/// kernel::Dropout::hash for `lanes` consecutive places.
[[gnu::always_inline]] inline Words dropout_hash(std::size_t place, std::uint64_t run_bits) {
  static constexpr std::array<std::uint32_t, 16> steps = {0, 1, 2,  3,  4,  5,  6,  7,
                                                          8, 9, 10, 11, 12, 13, 14, 15};
  Words x;
  std::memcpy(&x, steps.data(), sizeof(x));
  x += static_cast<std::uint32_t>(place + run_bits);
  x = (x ^ (x >> 16U)) * kernel::Dropout::first_multiplier;
  x ^= static_cast<std::uint32_t>(run_bits >> 32U);
  x = (x ^ (x >> 15U)) * kernel::Dropout::second_multiplier;
  return x ^ (x >> 16U);
}

inline void dropout(const ElementRun& elements, const kernel::Dropout& given,
                    std::size_t first_index) {
  const ElementRun s = elements;
  const kernel::Dropout mask = given;
  const std::uint32_t threshold = mask.threshold();
  const float factor = mask.scale();
  std::size_t run = first_index / mask.run_size;
  std::size_t place = first_index % mask.run_size;
  for (std::size_t done = 0; done < s.length; ++run, place = 0) {
    const std::uint64_t bits = mask.run_bits(run);
    const ElementRun part{s.x + done, s.out + done,
                          std::min(s.length - done, mask.run_size - place), s.accumulate};
    transform(part, [x = part.x, place, bits, threshold, factor](auto at) {
      return at.get(x) *
             (dropout_hash(place + at.index, bits) >= threshold ? splat(factor) : Vec{});
    });
    done += part.length;
  }
}
