// A shallow product whose ReLU is summed over its rows as it leaves the registers.

/// Goes through a RectifiedSum's outputs V vectors at a time.
template <std::size_t V>
class RectifiedColumns {
 public:
  RectifiedColumns(const RectifiedSum& sum, std::size_t column) : s_(sum), column_(column) {}

  void run() {
    std::size_t position = 0;
    for (; position + 4 <= s_.positions; position += 4) add_positions<4>(position);
    for (; position < s_.positions; ++position) add_positions<1>(position);
    add_to(s_.sums, sums_);
    if (s_.slopes == nullptr) return;
    add_to(s_.slopes + (s_.depth * s_.slope_stride), counts_);
    std::size_t input = 0;
    for (; input + 4 <= s_.depth; input += 4) add_slopes<4>(input);
    if (input < s_.depth) add_slopes<2>(input);
  }

 private:
  using Row = Vec[V];  // NOLINT(*-avoid-c-arrays): std::array would drop Vec's attributes

  /// `tile[r] += left[r * row_step + k * step] * (row k of right)`, for each k below `depth`.
  template <std::size_t R>
  [[gnu::always_inline]] static void multiply(const Strip& left, const float* right,
                                              std::size_t right_stride, Row* tile) {
    const float* factors = left.data;
    for (std::size_t k = 0; k < left.depth; ++k, factors += left.step, right += right_stride) {
      SAGEBRUSH_UNROLL
      for (std::size_t r = 0; r < R; ++r) {
        const Vec factor = splat(factors[r * left.row_step]);
        SAGEBRUSH_UNROLL
        for (std::size_t v = 0; v < V; ++v)
          tile[r][v] = fma(factor, load(right + (v * lanes)), tile[r][v]);
      }
    }
  }

  [[gnu::always_inline]] void add_to(float* row, const Row& values) const {
    SAGEBRUSH_UNROLL
    for (std::size_t v = 0; v < V; ++v) {
      float* const to = row + column_ + (v * lanes);
      store(to, load(to) + values[v]);
    }
  }

  template <std::size_t R>
  [[gnu::always_inline]] void add_positions(std::size_t first) {
    Row tile[R];  // NOLINT(*-avoid-c-arrays)
    SAGEBRUSH_UNROLL
    for (std::size_t i = 0; i < R * V; ++i)
      tile[i / V][i % V] = load(s_.bias + column_ + (i % V * lanes));
    multiply<R>({s_.inputs + first, 1, s_.input_stride, s_.depth}, s_.weights + column_, s_.width,
                tile);
    SAGEBRUSH_UNROLL
    for (std::size_t i = 0; i < R * V; ++i) {
      const std::size_t position = first + (i / V);
      const std::size_t v = i % V;
      const Vec value = tile[i / V][v];
      const Vec factor = load(s_.factors + (position * s_.factor_stride) + column_ + (v * lanes));
      const Vec derivative = value > 0 ? factor : Vec{};
      sums_[v] = fma(at_least(Vec{}, value), factor, sums_[v]);
      counts_[v] += derivative;
      store(s_.room + (((position * V) + v) * lanes), derivative);
    }
  }

  template <std::size_t R>
  [[gnu::always_inline]] void add_slopes(std::size_t first) const {
    Row tile[R] = {};  // NOLINT(*-avoid-c-arrays)
    multiply<R>({s_.inputs + (first * s_.input_stride), s_.input_stride, 1, s_.positions}, s_.room,
                V * lanes, tile);
    SAGEBRUSH_UNROLL
    for (std::size_t r = 0; r < R; ++r)
      add_to(s_.slopes + ((first + r) * s_.slope_stride), tile[r]);
  }

  RectifiedSum s_;
  std::size_t column_;
  Row sums_ = {};
  Row counts_ = {};
};

inline void sum_rectified(const RectifiedSum& sum) {
  std::size_t column = 0;
  for (; column + (2 * lanes) <= sum.width; column += 2 * lanes)
    RectifiedColumns<2>(sum, column).run();
  if (column < sum.width) RectifiedColumns<1>(sum, column).run();
}
