// Sums and maxima over rows that lie anywhere, converting from their stored type on the way.

struct Sum {
  static constexpr float identity = 0;
  [[gnu::always_inline]] static Vec fold(Vec sum, Vec weight, Vec x) { return fma(weight, x, sum); }
};

struct Max {
  static constexpr float identity = -std::numeric_limits<float>::infinity();
  [[gnu::always_inline]] static Vec fold(Vec best, Vec weight, Vec x) {
    x *= weight;
    return ((x > best) | (x != x)) ? x : best;  // NOLINT(misc-redundant-expression): keeps NaN
  }
};

template <class Stored>
[[gnu::always_inline]] inline Vec load_centered(const Stored* from, Vec center) {
  return load(from) - center;
}

/// Doubles are centered before they are rounded, since the digits that a float lacks may be all
/// that they differ in.
[[gnu::always_inline]] inline Vec load_centered(const double* from, Vec center) {
  using Doubles [[gnu::vector_size(8 * lanes)]] = double;
  Doubles values;
  std::memcpy(&values, from, sizeof(values));
  return __builtin_convertvector(values - __builtin_convertvector(center, Doubles), Vec);
}

/// The whole reduction, V vectors at a time. Its length is a multiple of that.
template <class Op, class Stored, std::size_t V, bool Centered>
void reduce_vectors(const Reduction& reduction) {
  const Reduction r = reduction;
  for (std::size_t index = 0; index < r.length; index += V * lanes) {
    Vec total[V];  // NOLINT(*-avoid-c-arrays): std::array would drop Vec's attributes
    SAGEBRUSH_UNROLL
    for (std::size_t v = 0; v < V; ++v) total[v] = splat(Op::identity);
    for (std::size_t i = 0; i < r.rows.size(); ++i) {
      const Stored* const row = reinterpret_cast<const Stored*>(r.rows[i]) + r.first + index;
      const Vec weight = splat(r.weights[i]);
      SAGEBRUSH_UNROLL
      for (std::size_t v = 0; v < V; ++v) {
        if constexpr (Centered) {
          const Vec center = load(r.centers + index + (v * lanes));
          total[v] = Op::fold(total[v], weight, load_centered(row + (v * lanes), center));
        } else {
          total[v] = Op::fold(total[v], weight, load(row + (v * lanes)));
        }
      }
    }
    SAGEBRUSH_UNROLL
    for (std::size_t v = 0; v < V; ++v) {
      float* const to = r.out + index + (v * lanes);
      if (r.resume) total[v] = Op::fold(load(to), splat(1), total[v]);
      store(to, r.divisor == 1 ? total[v] : total[v] / r.divisor);
    }
  }
}

/// The loops for one operation and stored type. What is around them is compiled only once.
struct ReductionLoops {
  static constexpr std::size_t unroll = 4;

  void (*unrolled)(const Reduction&);
  void (*single)(const Reduction&);
  std::size_t element_size;
};

/// A reduction shorter than a vector, on padded copies of its rows.
[[gnu::noinline]] inline void reduce_short(const Reduction& r, const ReductionLoops& loops) {
  using Padded = std::array<double, lanes>;
  std::array<Padded, Reduction::most_rows> copies;  // NOLINT(*-member-init): filled below
  std::array<const std::byte*, Reduction::most_rows> rows{};
  for (std::size_t i = 0; i < r.rows.size(); ++i) {
    copies[i] = {};
    std::memcpy(&copies[i], r.rows[i] + (r.first * loops.element_size),
                r.length * loops.element_size);
    rows[i] = reinterpret_cast<const std::byte*>(&copies[i]);
  }
  std::array<float, lanes> out{};
  if (r.resume) std::copy_n(r.out, r.length, out.begin());
  std::array<float, lanes> centers{};
  if (r.centers != nullptr) std::copy_n(r.centers, r.length, centers.begin());
  loops.single({{rows.data(), r.rows.size()},
                r.weights,
                0,
                lanes,
                out.data(),
                r.resume,
                r.divisor,
                centers.data()});
  std::copy_n(out.begin(), r.length, r.out);
}

[[gnu::noinline]] inline void reduce_with(const Reduction& r, const ReductionLoops& loops) {
  if (r.length < lanes) {
    reduce_short(r, loops);
    return;
  }
  const auto run = [&r](auto loop, std::size_t begin, std::size_t end, float* out) {
    if (begin == end) return;
    loop({r.rows, r.weights, r.first + begin, end - begin, out, r.resume, r.divisor,
          r.centers != nullptr ? r.centers + begin : nullptr});
  };
  const std::size_t whole = r.length / lanes * lanes;
  const std::size_t unrolled = whole - (whole % (ReductionLoops::unroll * lanes));
  // A ragged end is one more vector, which overlaps the last whole one and agrees with it there.
  float* const last = r.out + r.length - lanes;
  std::array<float, lanes> ragged{};
  if (whole != r.length && r.resume) store(ragged.data(), load(last));
  run(loops.unrolled, 0, unrolled, r.out);
  run(loops.single, unrolled, whole, r.out + unrolled);
  if (whole == r.length) return;
  run(loops.single, r.length - lanes, r.length, ragged.data());
  store(last, load(ragged.data()));
}

template <class Op, class Stored>
void reduce(const Reduction& r) {
  // Elsewhere, unrolling would cost more compile time than it saves run time.
  constexpr bool common = std::is_same_v<Stored, float> || (std::is_same_v<Op, Sum> && lanes > 4);
  constexpr std::size_t unroll = common ? ReductionLoops::unroll : 1;
  static constexpr ReductionLoops plain = {&reduce_vectors<Op, Stored, unroll, false>,
                                           &reduce_vectors<Op, Stored, 1, false>, sizeof(Stored)};
  static constexpr ReductionLoops centered = {&reduce_vectors<Op, Stored, unroll, true>,
                                              &reduce_vectors<Op, Stored, 1, true>, sizeof(Stored)};
  reduce_with(r, r.centers != nullptr ? centered : plain);
}

inline void add_to_winners(const Winners& winners) {
  for_each_vector(0, winners.length, [w = winners](auto at) {
    const Vec share = w.shares == nullptr ? splat(1) : at.get(w.shares);
    const Vec gain = at.get(w.x) * w.weight == at.get(w.maximum) ? share * w.factor : Vec{};
    at.put(w.out, at.get(w.out) + gain);
  });
}
