// The convolutions' microkernels and their table. They build on table.inl.

#include "sagebrush/backend/cpu/simd/positions.inl"
#include "sagebrush/backend/cpu/simd/winograd.inl"

/// Rows `[row, row + R)` of a product with one panel, V vectors wide, held in registers. Rows past
/// the end are not stored.
template <std::size_t R, std::size_t V>
void gathered_tile(const GatheredProduct& p, std::size_t row, std::size_t ahead) {
  p.upcoming->prefetch(ahead);
  // NOLINTBEGIN(*-avoid-c-arrays): std::array would drop Vec's attributes
  Vec sum[R][V];
  const float* left[R];
  // NOLINTEND(*-avoid-c-arrays)
  const std::uint32_t* const places = p.rows.data() + row;
  SAGEBRUSH_UNROLL
  for (std::size_t r = 0; r < R; ++r) {
    left[r] = p.data + places[r];
    // Keeps it in a register of its own, so that an address is that and the step, with no addition.
    asm("" : "+r"(left[r]));
    SAGEBRUSH_UNROLL
    for (std::size_t v = 0; v < V; ++v) sum[r][v] = Vec{};
  }

  const float* panel = p.right;
  for (const std::size_t step : p.steps) {
    SAGEBRUSH_UNROLL
    for (std::size_t r = 0; r < R; ++r) {
      const Vec factor = splat(left[r][step]);
      SAGEBRUSH_UNROLL
      for (std::size_t v = 0; v < V; ++v) {
        sum[r][v] = fma(factor, load(panel + (v * lanes)), sum[r][v]);
      }
    }
    panel += V * lanes;
  }

  const std::size_t stride = p.columns;
  const std::size_t rows = p.rows.size() - row;
  const bool accumulate = p.accumulate;
  float* out = p.out + (row * stride);
  SAGEBRUSH_UNROLL
  for (std::size_t r = 0; r < R; ++r) {
    if (r == rows) break;
    SAGEBRUSH_UNROLL
    for (std::size_t v = 0; v < V; ++v) {
      store(out + (v * lanes), accumulate ? load(out + (v * lanes)) + sum[r][v] : sum[r][v]);
    }
    out += stride;
  }
}

/// Every row of a product with one panel, which is `vectors` wide.
template <std::size_t V = tile_vectors>
void gathered_panel(const GatheredProduct& p, std::size_t vectors, std::size_t ahead) {
  if constexpr (V == 1) {
    // Fewer than eight sums cannot hide the latency of an FMA.
    for (std::size_t row = 0; row < p.rows.size(); row += 8) gathered_tile<8, 1>(p, row, ahead);
  } else if (vectors < V) {
    gathered_panel<V - 1>(p, vectors, ahead);
  } else {
    std::size_t row = 0;
    for (; row + 4 < p.rows.size() && row + 8 != p.rows.size(); row += tile_rows) {
      gathered_tile<tile_rows, V>(p, row, ahead);
    }
    for (; row < p.rows.size(); row += 4) gathered_tile<4, V>(p, row, ahead);
  }
}

inline void multiply_gathered(const GatheredProduct& p) {
  constexpr std::size_t most_steps = 256;  // So that a panel stays in the L1 cache.
  const std::size_t depth = ceil_div(p.steps.size(), ceil_div(p.steps.size(), most_steps));
  GatheredProduct part = p;
  for (std::size_t step = 0; step < p.steps.size(); step += depth) {
    part.steps = p.steps.subspan(step, std::min(depth, p.steps.size() - step));
    for (std::size_t column = 0; column < p.columns; column += panel_width) {
      const std::size_t width = std::min(panel_width, p.columns - column);
      part.right = p.right + (column * p.panel_rows) + ((p.first_step + step) * width);
      part.out = p.out + column;
      const std::size_t rows = width == lanes ? 8 : tile_rows;
      gathered_panel(part, width / lanes, p.upcoming->share(rows * width * depth));
    }
    part.accumulate = true;
  }
}

inline void store_line(const LineStore& line) {
  const LineStore s = line;
  const std::size_t stride = round_up(s.channels, lanes);
  const float floor = s.relu ? 0 : -std::numeric_limits<float>::infinity();
  std::size_t c = 0;
  for (; c + lanes <= s.channels; c += lanes) {
    const Vec bias = load(s.bias + c);
    for (std::size_t i = 0; i < s.count; ++i) {
      float* const to = s.to + (i * s.to_stride) + c;
      const Vec y = at_least(splat(floor), load(s.from + (i * stride) + c) + bias);
      store(to, s.accumulate ? load(to) + y : y);
    }
  }
  for (; c < s.channels; ++c) {
    for (std::size_t i = 0; i < s.count; ++i) {
      float& to = s.to[(i * s.to_stride) + c];
      const float y = std::max(s.from[(i * stride) + c] + s.bias[c], floor);
      to = s.accumulate ? to + y : y;
    }
  }
}

inline void pack_line(const LinePack& line) {
  const LinePack p = line;
  const std::size_t padded = round_up(p.channels, lanes);
  for_each_vector(0, p.channels, [=](auto at) {
    const std::size_t panel = at.index / panel_width * panel_width;
    const std::size_t width = std::min(panel_width, padded - panel);
    float* const to = p.packed + (panel * p.panel_rows) + (p.first_row * width) + at.index - panel;
    Vec sum{};
    for (std::size_t i = 0; i < p.count; ++i) {
      Vec g = at.get(p.gradient + (i * p.channels));
      if (p.gate.output != nullptr) {
        g = gated(g, at.get(p.gate.output + (i * p.channels)), p.gate.scale);
      }
      store(to + (i * width), g);
      sum += g;
    }
    for (std::size_t i = p.count; i < p.rows; ++i) store(to + (i * width), Vec{});
    store(p.sums + at.index, load(p.sums + at.index) + sum);
  });
}

inline constexpr ConvolutionMicrokernels convolution_microkernels = {
    .lanes = lanes,
    .panel_width = panel_width,
    .multiply = &multiply_gathered,
    .store_line = &store_line,
    .pack_line = &pack_line,
    .transform_inputs = &transform_arrays<&WinogradArrays::transform_inputs>,
    .transform_weights = &transform_arrays<&WinogradArrays::transform_weights>,
    .transform_products = &transform_arrays<&WinogradArrays::transform_products>,
    .transform_output_gradients = &transform_arrays<&WinogradArrays::transform_output_gradients>,
    .transform_weight_gradients = &transform_arrays<&WinogradArrays::transform_weight_gradients>,
    .add_tap = &add_tap,
    .compete_tap = &compete_tap,
    .add_won_tap = &add_won_tap,
    .normalize = &normalize,
    .normalize_backward = &normalize_backward,
};
