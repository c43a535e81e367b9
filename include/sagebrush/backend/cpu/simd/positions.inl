// Window pooling and layer normalisation, whose vectors run along the channels of one position.

using Quad [[gnu::vector_size(16)]] = float;
using QuadWords [[gnu::vector_size(16)]] = std::uint32_t;

/// The same place in several arrays: a vector of each, four elements, or one.
template <class Floats, class Integers>
struct ArrayPlace {
  std::size_t index;

  [[gnu::always_inline]] Floats get(const float* array) const { return read<Floats>(array); }
  [[gnu::always_inline]] Integers get(const std::uint32_t* array) const {
    return read<Integers>(array);
  }
  [[gnu::always_inline]] void put(float* array, Floats value) const {
    std::memcpy(array + index, &value, sizeof(value));
  }
  [[gnu::always_inline]] void put(std::uint32_t* array, Integers value) const {
    std::memcpy(array + index, &value, sizeof(value));
  }

 private:
  template <class V, class T>
  [[gnu::always_inline]] V read(const T* array) const {
    V value;
    std::memcpy(&value, array + index, sizeof(value));
    return value;
  }
};

/// Calls `body(place in the source, place in the target)` over a run. Windows over a few channels
/// are common, so a ragged end takes narrower steps, which cost less than masks.
template <class Body>
[[gnu::always_inline]] inline void for_each_place(const TapRun& run, Body body) {
  using Whole = ArrayPlace<Vec, Words>;
  using Four = ArrayPlace<Quad, QuadWords>;
  using One = ArrayPlace<float, std::uint32_t>;
  const TapRun r = run;
  const std::size_t whole = r.channels / lanes * lanes;
  for (std::size_t p = 0; p < r.positions && whole != 0; ++p) {
    for (std::size_t c = 0; c < whole; c += lanes) {
      __builtin_prefetch(r.source + (p * r.source_step) + c + r.ahead);
      body(Whole{(p * r.source_step) + c}, Whole{(p * r.target_step) + c});
    }
  }
  for (std::size_t p = 0; p < r.positions && whole != r.channels; ++p) {
    const std::size_t from = p * r.source_step;
    const std::size_t to = p * r.target_step;
    std::size_t c = whole;
    for (; c + 4 <= r.channels; c += 4) body(Four{from + c}, Four{to + c});
    for (; c < r.channels; ++c) body(One{from + c}, One{to + c});
  }
}

inline void add_tap(const TapRun& run) {
  for_each_place(run, [x = run.source, sums = run.target](auto from, auto to) {
    to.put(sums, to.get(sums) + from.get(x));
  });
}

// NOLINTNEXTLINE(readability-non-const-parameter): the lambda writes to it
inline void compete_tap(const TapRun& run, std::uint32_t* winners) {
  for_each_place(run,
                 [x = run.source, best = run.target, tap = run.tap, winners](auto from, auto to) {
                   const auto value = from.get(x);
                   const auto before = to.get(best);
                   const auto taps = to.get(winners);
                   // NOLINTNEXTLINE(misc-redundant-expression): NaN wins
                   const auto wins = value > before || value != value || taps == TapRun::no_tap;
                   to.put(best, wins ? value : before);
                   to.put(winners, wins ? decltype(taps){} + tap : taps);
                 });
}

inline void add_won_tap(const TapRun& run, const std::uint32_t* winners) {
  for_each_place(
      run, [dy = run.source, sums = run.target, tap = run.tap, winners](auto from, auto to) {
        const auto gradient = from.get(dy);
        to.put(sums, to.get(sums) + (from.get(winners) == tap ? gradient : decltype(gradient){}));
      });
}

// NOLINTBEGIN(*-avoid-c-arrays): std::array would drop Vec's attributes

/// A number for each position of a NormRun. A run's statistics are found in passes of their own,
/// since one position's alone are a long chain of operations that each wait for the last.
using Statistics = std::array<float, NormRun::most_positions>;

[[gnu::always_inline]] inline Quad folded(Vec v) {
  Quad quads[lanes / 4];
  std::memcpy(&quads, &v, sizeof(v));
  SAGEBRUSH_UNROLL
  for (std::size_t i = 1; i < lanes / 4; ++i) quads[0] += quads[i];
  return quads[0];
}

/// The sums of neighbouring lanes.
[[gnu::always_inline]] inline Quad pairs(Quad a, Quad b) {
  return __builtin_shufflevector(a, b, 0, 2, 4, 6) + __builtin_shufflevector(a, b, 1, 3, 5, 7);
}

/// Finds N means over the channels of each position. `add(position, cursor, sums)` adds a vector's
/// terms to N sums. Four positions share the additions across lanes.
template <std::size_t N, class Add>
[[gnu::always_inline]] inline void find_means(const NormRun& r, Statistics* means, Add add) {
  const auto channels = static_cast<float>(r.channels);
  for (std::size_t first = 0; first < r.positions; first += 4) {
    Quad totals[N][4];
    SAGEBRUSH_UNROLL
    for (std::size_t i = 0; i < 4; ++i) {
      const std::size_t p = std::min(first + i, r.positions - 1);
      Vec sums[N] = {};
      for_each_vector(0, r.channels, [&](auto at) { add(p, at, sums); });
      SAGEBRUSH_UNROLL
      for (std::size_t n = 0; n < N; ++n) totals[n][i] = folded(sums[n]);
    }
    SAGEBRUSH_UNROLL
    for (std::size_t n = 0; n < N; ++n) {
      const Quad* const four = totals[n];
      const Quad mean = pairs(pairs(four[0], four[1]), pairs(four[2], four[3])) / channels;
      std::memcpy(&means[n][first], &mean, sizeof(mean));
    }
  }
}

[[gnu::always_inline]] inline void find_centres(const NormRun& r, Statistics& centres) {
  find_means<1>(r, &centres, [&r](std::size_t p, auto at, Vec* sums) {
    __builtin_prefetch(r.out + (p * r.channels) + at.index, 1);
    sums[0] += at.get(r.x + (p * r.channels));
  });
}

/// Replaces each variance with the factor that makes it 1.
[[gnu::always_inline]] inline void find_scales(const NormRun& r, Statistics& variances) {
  for_each_vector(0, r.positions, [epsilon = r.epsilon, all = variances.data()](auto at) {
    at.put(all, 1 / sqrt(at.get(all) + epsilon));
  });
}

inline void normalize(const NormRun& run, const float* bias) {
  const NormRun r = run;
  Statistics centres;  // NOLINT(*-member-init): filled below
  Statistics scales;   // NOLINT(*-member-init): filled below
  find_centres(r, centres);
  find_means<1>(r, &scales, [&](std::size_t p, auto at, Vec* sums) {
    const Vec centred = at.inside(at.get(r.x + (p * r.channels)) - centres[p]);
    sums[0] = fma(centred, centred, sums[0]);
  });
  find_scales(r, scales);
  for (std::size_t p = 0; p < r.positions; ++p) {
    const float* const x = r.x + (p * r.channels);
    float* const y = r.out + (p * r.channels);
    for_each_vector(0, r.channels, [=, centre = centres[p], scale = scales[p]](auto at) {
      __builtin_prefetch(x + at.index + r.ahead);
      at.put(y, fma((at.get(x) - centre) * scale, at.get(r.gain), at.get(bias)));
    });
  }
}

/// With `g = dy * gain` and the normalised input z, `dx = (g - mean(g) - z * mean(g * z)) * scale`.
// NOLINTNEXTLINE(readability-non-const-parameter): the lambda writes to it
inline void normalize_backward(const NormRun& run, const float* dy, float* sums) {
  const NormRun r = run;
  Statistics centres;  // NOLINT(*-member-init): filled below
  Statistics means[3];
  find_centres(r, centres);
  find_means<3>(r, means, [&](std::size_t p, auto at, Vec* totals) {
    const Vec centred = at.inside(at.get(r.x + (p * r.channels)) - centres[p]);
    const Vec g = at.get(dy + (p * r.channels)) * at.get(r.gain);
    __builtin_prefetch(r.x + (p * r.channels) + at.index + r.ahead);
    totals[0] = fma(centred, centred, totals[0]);
    totals[1] += g;
    totals[2] = fma(g, centred, totals[2]);
  });
  find_scales(r, means[0]);
  for (std::size_t p = 0; p < r.positions; ++p) {
    const std::size_t start = p * r.channels;
    const float centre = centres[p];
    const float scale = means[0][p];
    const float level = means[1][p];
    const float slope = means[2][p] * scale;
    for_each_vector(0, r.channels, [=](auto at) {
      __builtin_prefetch(dy + start + at.index + r.ahead);
      const Vec z = (at.get(r.x + start) - centre) * scale;
      const Vec given = at.get(dy + start);
      const Vec dx = ((given * at.get(r.gain)) - level - (z * slope)) * scale;
      at.put(sums, fma(given, z, at.get(sums)));
      at.put(sums + r.channels, at.get(sums + r.channels) + given);
      at.put(r.out + start, r.accumulate ? at.get(r.out + start) + dx : dx);
    });
  }
}

// NOLINTEND(*-avoid-c-arrays)
