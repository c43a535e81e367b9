// The register-blocked matrix product.
//
// In a GNN the left operand is tall and read once, and the right one is small and reused. So only
// the right is packed; the left is broadcast from where it lies, with any strides.

inline constexpr std::size_t tile_rows = 6;
inline constexpr std::size_t panel_width = tile_vectors * lanes;

/// Rows `[row, row + R)` of the product with one panel, V vectors wide, held in registers.
template <std::size_t R, std::size_t V>
void tile(const Product& p, std::size_t row, const float* panel, const float* bias, float* out,
          std::size_t out_stride) {
  Vec sum[R][V];  // NOLINT(*-avoid-c-arrays): std::array would drop Vec's attributes
  SAGEBRUSH_UNROLL
  for (std::size_t r = 0; r < R; ++r) {
    SAGEBRUSH_UNROLL
    for (std::size_t v = 0; v < V; ++v) sum[r][v] = Vec{};
    __builtin_prefetch(out + (r * out_stride), 1);
  }

  for (const Strip& strip : p.left) {
    const std::size_t row_step = strip.row_step;
    const std::size_t step = strip.step;
    const float* const left = strip.data + (row * row_step);
    const float* const end = panel + (strip.depth * V * lanes);
    for (std::size_t k = 0; panel != end; panel += V * lanes, k += step) {
      SAGEBRUSH_UNROLL
      for (std::size_t r = 0; r < R; ++r) {
        const Vec factor = splat(left[k + (r * row_step)]);
        SAGEBRUSH_UNROLL
        for (std::size_t v = 0; v < V; ++v) {
          sum[r][v] = fma(factor, load(panel + (v * lanes)), sum[r][v]);
        }
      }
    }
  }

  const bool accumulate = p.accumulate;
  const bool rectify = p.relu;
  SAGEBRUSH_UNROLL
  for (std::size_t r = 0; r < R; ++r) {
    SAGEBRUSH_UNROLL
    for (std::size_t v = 0; v < V; ++v) {
      float* const to = out + (r * out_stride) + (v * lanes);
      Vec result = sum[r][v];
      if (accumulate) result += load(to);
      if (bias != nullptr) result += load(bias + (v * lanes));
      store(to, rectify ? positive_part(result) : result);
    }
  }
}

using Tile = void (*)(const Product&, std::size_t, const float*, const float*, float*, std::size_t);

/// The tile of R rows and `vectors` vectors.
template <std::size_t R, std::size_t V = tile_vectors>
constexpr Tile tile_of(std::size_t vectors) {
  if constexpr (V > 1) {
    if (vectors < V) return tile_of<R, V - 1>(vectors);
  }
  return &tile<R, V>;
}

/// R rows of the product, across every panel.
template <std::size_t R>
void band(const Product& p, std::size_t row, std::size_t depth) {
  float* const out = p.out + (row * p.out_stride);
  for (std::size_t column = 0; column < p.columns; column += panel_width) {
    const std::size_t width = std::min(panel_width, p.columns - column);
    const float* const panel = p.right + (column * depth);
    const float* const bias = p.bias == nullptr ? nullptr : p.bias + column;
    const Tile compute = tile_of<R>(ceil_div(width, lanes));
    if (width % lanes == 0) {
      compute(p, row, panel, bias, out + column, p.out_stride);
      continue;
    }
    std::array<float, R * panel_width> padded{};
    for (std::size_t r = 0; p.accumulate && r < R; ++r) {
      std::copy_n(out + (r * p.out_stride) + column, width, &padded[r * panel_width]);
    }
    compute(p, row, panel, bias, padded.data(), panel_width);
    for (std::size_t r = 0; r < R; ++r) {
      std::copy_n(&padded[r * panel_width], width, out + (r * p.out_stride) + column);
    }
  }
}

inline void multiply(const Product& p) {
  std::size_t depth = 0;
  for (const Strip& strip : p.left) depth += strip.depth;
  std::size_t row = 0;
  // Eight rows go as 4 + 4, since two rows alone cannot hide the latency of an FMA.
  for (; p.rows - row >= tile_rows && p.rows - row != 8; row += tile_rows) {
    band<tile_rows>(p, row, depth);
  }
  for (; p.rows - row >= 4; row += 4) band<4>(p, row, depth);
  for (; row < p.rows; ++row) band<1>(p, row, depth);
}

inline void pack_gradient(const GradientPack& pack) {
  const GradientPack p = pack;
  const std::size_t padded = round_up(p.columns, lanes);
  for (std::size_t row = 0; row < p.rows; ++row) {
    const float* const gradient = p.gradient + (row * p.stride);
    const float* const output =
        p.gate.output == nullptr ? nullptr : p.gate.output + (row * p.stride);
    for_each_vector(0, p.columns, [=](auto at) {
      Vec g = at.get(gradient);
      if (output != nullptr) g = gated(g, at.get(output), p.gate.scale);
      const std::size_t panel = at.index / panel_width * panel_width;
      const std::size_t width = std::min(panel_width, padded - panel);
      store(p.packed + (panel * p.rows) + (row * width) + (at.index - panel), g);
      store(p.sums + at.index, load(static_cast<const float*>(p.sums + at.index)) + g);
    });
  }
}
