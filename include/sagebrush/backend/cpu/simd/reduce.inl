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

template <class Op>
[[gnu::always_inline]] inline Vec finish(const Reduction& r, Vec total, auto at) {
  if (r.resume) total = Op::fold(at.get(r.out), splat(1), total);
  return r.divisor == 1 ? total : total / r.divisor;
}

template <class Op, class Stored>
[[gnu::always_inline]] inline Vec reduce_vector(const Reduction& r, auto at) {
  Vec total = splat(Op::identity);
  for (std::size_t i = 0; i < r.rows.size(); ++i) {
    const Vec x = at.get(reinterpret_cast<const Stored*>(r.rows[i]) + r.first);
    total = Op::fold(total, splat(r.weights == nullptr ? 1 : r.weights[i]), x);
  }
  return finish<Op>(r, total, at);
}

template <class Op, class Stored>
void reduce(const Reduction& reduction) {
  const Reduction r = reduction;
  if (r.length < lanes) {
    const PartialVector at{0, r.length};
    at.put(r.out, reduce_vector<Op, Stored>(r, at));
    return;
  }
  // The last vector may overlap the one before. It is computed first, while `out` is untouched.
  const WholeVector last{r.length - lanes};
  const Vec last_total = reduce_vector<Op, Stored>(r, last);

  constexpr std::size_t unroll = 4;
  std::size_t index = 0;
  for (; index + (unroll * lanes) <= r.length; index += unroll * lanes) {
    Vec total[unroll];  // NOLINT(*-avoid-c-arrays): std::array would drop Vec's attributes
    SAGEBRUSH_UNROLL
    for (Vec& v : total) v = splat(Op::identity);
    for (std::size_t i = 0; i < r.rows.size(); ++i) {
      const Stored* const row = reinterpret_cast<const Stored*>(r.rows[i]) + r.first + index;
      const Vec weight = splat(r.weights == nullptr ? 1 : r.weights[i]);
      SAGEBRUSH_UNROLL
      for (std::size_t v = 0; v < unroll; ++v) {
        total[v] = Op::fold(total[v], weight, load(row + (v * lanes)));
      }
    }
    SAGEBRUSH_UNROLL
    for (std::size_t v = 0; v < unroll; ++v) {
      const WholeVector at{index + (v * lanes)};
      at.put(r.out, finish<Op>(r, total[v], at));
    }
  }
  for (; index < last.index; index += lanes) {
    const WholeVector at{index};
    at.put(r.out, reduce_vector<Op, Stored>(r, at));
  }
  last.put(r.out, last_total);
}

inline void add_to_winners(const Winners& winners) {
  for_each_vector(0, winners.length, [w = winners](auto at) {
    const Vec share = w.shares == nullptr ? splat(1) : at.get(w.shares);
    const Vec gain = at.get(w.x) * w.weight == at.get(w.maximum) ? share * w.factor : Vec{};
    at.put(w.out, at.get(w.out) + gain);
  });
}
