// Batch normalisation of one tile. The vectors run along the channels.

/// Calls `body(cursor, first row, end row)` for each vector of channels in each strip of rows. A
/// strip is tall enough to repay loading the channels' numbers, and its rows are read together.
template <class Body>
[[gnu::always_inline]] inline void for_each_strip(const NormTile& tile, Body body) {
  constexpr std::size_t height = 8;
  const std::size_t rows = tile.rows;
  const std::size_t columns = tile.columns;
  for (std::size_t first = 0; first < rows; first += height) {
    const std::size_t end = std::min(first + height, rows);
    std::size_t column = 0;
    for (; column + lanes <= columns; column += lanes) body(WholeVector{column}, first, end);
    if (column < columns) body(PartialVector{column, columns - column}, first, end);
  }
}

/// One vector of channels. The backward pass finds ReLU's gate by the forward pass's arithmetic.
struct NormVectors {
  Vec mean;
  Vec scale;
  Vec bias;

  [[gnu::always_inline]] Vec output(Vec centered) const { return fma(centered, scale, bias); }
  [[gnu::always_inline]] Vec passed(bool has_relu, Vec centered, Vec dy) const {
    if (!has_relu) return dy;
    return output(centered) > 0 ? dy : Vec{};
  }
};

inline void norm_sums(const NormTile& tile, float* sums, float* squares) {
  for_each_strip(tile, [t = tile, sums, squares](auto at, std::size_t row, std::size_t end) {
    const Vec mean = at.get(t.mean);
    Vec sum{};
    Vec square{};
    for (; row < end; ++row) {
      const Vec centered = at.get(t.x + (row * t.stride)) - mean;
      sum += centered;
      square = fma(centered, centered, square);
    }
    at.put(sums, at.get(sums) + sum);
    at.put(squares, at.get(squares) + square);
  });
}

inline void norm_forward(const NormTile& tile) {
  const float lowest = tile.relu ? 0 : -std::numeric_limits<float>::infinity();
  for_each_strip(tile, [t = tile, lowest](auto at, std::size_t row, std::size_t end) {
    const NormVectors v{at.get(t.mean), at.get(t.scale), at.get(t.bias)};
    for (; row < end; ++row) {
      const Vec y = v.output(at.get(t.x + (row * t.stride)) - v.mean);
      at.put(t.out + (row * t.stride), at_least(splat(lowest), y));
    }
  });
}

inline void norm_gradient_sums(const NormTile& tile, float* sums, float* products) {
  for_each_strip(tile, [t = tile, sums, products](auto at, std::size_t row, std::size_t end) {
    const NormVectors v{at.get(t.mean), at.get(t.scale), at.get(t.bias)};
    Vec sum{};
    Vec product{};
    for (; row < end; ++row) {
      const Vec centered = at.get(t.x + (row * t.stride)) - v.mean;
      const Vec g = v.passed(t.relu, centered, at.get(t.dy + (row * t.stride)));
      sum += g;
      product = fma(g, centered, product);
    }
    at.put(sums, at.get(sums) + sum);
    at.put(products, at.get(products) + product);
  });
}

inline void norm_backward(const NormTile& tile, const float* offsets, const float* slopes) {
  for_each_strip(tile, [t = tile, offsets, slopes](auto at, std::size_t row, std::size_t end) {
    const NormVectors v{at.get(t.mean), at.get(t.scale), at.get(t.bias)};
    const Vec offset = at.get(offsets);
    const Vec slope = at.get(slopes);
    for (; row < end; ++row) {
      const Vec centered = at.get(t.x + (row * t.stride)) - v.mean;
      const Vec g = v.passed(t.relu, centered, at.get(t.dy + (row * t.stride)));
      const Vec dx = (g - fma(centered, slope, offset)) * v.scale;
      float* const to = t.out + (row * t.stride);
      at.put(to, t.accumulate ? at.get(to) + dx : dx);
    }
  });
}
