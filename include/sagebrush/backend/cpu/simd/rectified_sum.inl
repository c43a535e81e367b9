// A shallow product whose ReLU is summed over its rows as it leaves the registers.
//
// NOLINTBEGIN(*-avoid-c-arrays): std::array would drop Vec's attributes

[[gnu::always_inline]] inline void add_to(float* to, Vec v) { store(to, load(to) + v); }

/// `tile[r] += left[r * row_step] * right`, for R rows of V vectors.
template <std::size_t R, std::size_t V>
[[gnu::always_inline]] inline void add_outer_product(const float* left, std::size_t row_step,
                                                     const float* right, Vec* tile) {
  SAGEBRUSH_UNROLL
  for (std::size_t i = 0; i < R * V; ++i)
    tile[i] = fma(splat(left[i / V * row_step]), load(right + (i % V * lanes)), tile[i]);
}

/// R positions of V vectors of outputs. `totals` has their sums, and then their derivatives'.
template <std::size_t R, std::size_t V>
[[gnu::always_inline]] inline void rectify_positions(const RectifiedSum& s, std::size_t first,
                                                     Vec* totals) {
  Vec tile[R * V];
  SAGEBRUSH_UNROLL
  for (std::size_t i = 0; i < R * V; ++i) tile[i] = load(s.bias + (i % V * lanes));
  for (std::size_t k = 0; k < s.depth; ++k) {
    add_outer_product<R, V>(s.inputs + (k * s.input_stride) + first, 1, s.weights + (k * s.width),
                            tile);
  }
  // The totals take one addition for each tile, so that the next tile need not wait for them.
  Vec sums[2 * V] = {};
  SAGEBRUSH_UNROLL
  for (std::size_t i = 0; i < R * V; ++i) {
    const Vec factor = load(s.factors + ((first + (i / V)) * s.factor_stride) + (i % V * lanes));
    const Vec derivative = tile[i] > 0 ? factor : Vec{};
    sums[i % V] = fma(at_least(Vec{}, tile[i]), factor, sums[i % V]);
    sums[V + (i % V)] += derivative;
    store(s.room + (((first * V) + i) * lanes), derivative);
  }
  SAGEBRUSH_UNROLL
  for (std::size_t i = 0; i < 2 * V; ++i) totals[i] += sums[i];
}

/// The slopes of R inputs. Positions take turns among several tiles, to keep eight sums in flight.
template <std::size_t R, std::size_t V>
[[gnu::always_inline]] inline void add_slopes(const RectifiedSum& s, std::size_t first) {
  constexpr std::size_t turns = 8 / (R * V);
  Vec tiles[8] = {};
  const float* const inputs = s.inputs + (first * s.input_stride);
  std::size_t p = 0;
  for (; p + turns <= s.positions; p += turns) {
    SAGEBRUSH_UNROLL
    for (std::size_t t = 0; t < turns; ++t) {
      add_outer_product<R, V>(inputs + p + t, s.input_stride, s.room + ((p + t) * V * lanes),
                              tiles + (t * R * V));
    }
  }
  for (; turns > 1 && p < s.positions; ++p)
    add_outer_product<R, V>(inputs + p, s.input_stride, s.room + (p * V * lanes), tiles);
  SAGEBRUSH_UNROLL
  for (std::size_t i = R * V; i < 8; ++i) tiles[i % (R * V)] += tiles[i];
  SAGEBRUSH_UNROLL
  for (std::size_t i = 0; i < R * V; ++i)
    add_to(s.slopes + ((first + (i / V)) * s.slope_stride) + (i % V * lanes), tiles[i]);
}

/// V vectors of outputs, from `column` on.
template <std::size_t V>
void sum_rectified_columns(const RectifiedSum& sum, std::size_t column) {
  RectifiedSum s = sum;
  s.weights += column;
  s.bias += column;
  s.factors += column;
  Vec totals[2 * V] = {};
  std::size_t position = 0;
  for (; position + 4 <= s.positions; position += 4) rectify_positions<4, V>(s, position, totals);
  for (; position < s.positions; ++position) rectify_positions<1, V>(s, position, totals);
  SAGEBRUSH_UNROLL
  for (std::size_t v = 0; v < V; ++v) add_to(s.sums + column + (v * lanes), totals[v]);
  if (s.slopes == nullptr) return;

  s.slopes += column;
  SAGEBRUSH_UNROLL
  for (std::size_t v = 0; v < V; ++v)
    add_to(s.slopes + (s.depth * s.slope_stride) + (v * lanes), totals[V + v]);
  std::size_t input = 0;
  for (; input + 4 <= s.depth; input += 4) add_slopes<4, V>(s, input);
  if (input < s.depth) add_slopes<2, V>(s, input);
}

// NOLINTEND(*-avoid-c-arrays)

inline void sum_rectified(const RectifiedSum& sum) {
  std::size_t column = 0;
  for (; column + (2 * lanes) <= sum.width; column += 2 * lanes)
    sum_rectified_columns<2>(sum, column);
  if (column < sum.width) sum_rectified_columns<1>(sum, column);
}
