// The product whose left operand is mostly zeros, as a gradient is once it has passed a ReLU.
//
// One row of the result stays in registers, and takes a row of the right operand for each nonzero.
// That is a load for each FMA, which an L1 cache keeps up with if the rows are aligned.

/// As many as the registers hold, or as keep the right operand in an L1 cache.
inline constexpr std::size_t sparse_vectors =
    std::min<std::size_t>(14, SparseProduct::most_width / lanes);

/// For each column of a packed panel, a bit for each row that is not zero.
inline void find_nonzeros(const float* panel, std::size_t rows, std::size_t width,
                          std::uint64_t* masks) {
  for (std::size_t column = 0; column < width; column += lanes) {
    Words low{};
    Words high{};
    const auto mark = [&](Words& bits, std::size_t first, std::size_t end) {
      for (std::size_t row = end; row-- > first;)
        bits = bits + bits - reinterpret_cast<Words>(load(panel + (row * width) + column) != 0);
    };
    mark(low, 0, std::min<std::size_t>(rows, 32));
    mark(high, 32, rows);
    for (std::size_t i = 0; i < lanes; ++i)
      masks[column + i] = low[i] | (std::uint64_t{high[i]} << 32U);
  }
}

/// One row of the result.
struct SparseRow {
  std::uint64_t mask;
  const float* factors;
  std::size_t factor_step;
  float* out;
  const float* prefetch;  ///< Moves on by `prefetch_step` floats for each nonzero.
  std::size_t prefetch_step;
};

template <std::size_t V>
void sum_nonzeros(const SparseProduct& p, const SparseRow& row) {
  auto [mask, factors, factor_step, out, prefetch, prefetch_step] = row;
  const float* const right = p.right;
  Vec sum[V];  // NOLINT(*-avoid-c-arrays): std::array would drop Vec's attributes
  SAGEBRUSH_UNROLL
  for (std::size_t v = 0; v < V; ++v) sum[v] = Vec{};
  for (; mask != 0; mask &= mask - 1) {
    const auto k = static_cast<std::size_t>(std::countr_zero(mask));
    __builtin_prefetch(prefetch);
    prefetch += prefetch_step;
    const Vec factor = splat(factors[k * factor_step]);
    const float* const from = right + (k * V * lanes);
    SAGEBRUSH_UNROLL
    for (std::size_t v = 0; v < V; ++v) sum[v] = fma(factor, load(from + (v * lanes)), sum[v]);
  }
  if (p.accumulate) {
    SAGEBRUSH_UNROLL
    for (std::size_t v = 0; v < V; ++v) sum[v] += load(out + (v * lanes));
  }
  SAGEBRUSH_UNROLL
  for (std::size_t v = 0; v < V; ++v) store(out + (v * lanes), sum[v]);
}

template <std::size_t V = sparse_vectors>
constexpr auto sparse_kernel(std::size_t vectors) -> decltype(&sum_nonzeros<1>) {
  if constexpr (V > sparse_vectors / 2) {
    if (vectors < V) return sparse_kernel<V - 1>(vectors);
  }
  return &sum_nonzeros<V>;
}

inline void multiply_sparse(const SparseProduct& p) {
  const auto kernel = sparse_kernel(p.width / lanes);
  auto upcoming = p.upcoming;
  std::size_t floats = 0;
  for (const auto& range : upcoming) floats += range.size();
  // The prefetches end in time if two in five factors are not zero.
  const std::size_t step = std::min<std::size_t>(16, ceil_div(5 * floats, 2 * p.rows * p.depth));
  std::size_t range = 0;

  std::array<std::uint64_t, panel_width> masks{};
  for (std::size_t first = 0; first < p.rows; first += panel_width) {
    const std::size_t count = std::min(panel_width, p.rows - first);
    const std::size_t width = round_up(count, lanes);
    const float* const panel = p.left + (first * p.depth);
    find_nonzeros(panel, p.depth, width, masks.data());
    for (std::size_t i = 0; i < count; ++i) {
      SparseRow row{masks[i], panel + i, width, p.out + ((first + i) * p.out_stride), p.right, 0};
      const std::size_t share = step * static_cast<std::size_t>(std::popcount(row.mask));
      while (range < upcoming.size() && upcoming[range].size() < share) ++range;
      if (range < upcoming.size()) {
        row.prefetch = upcoming[range].data();
        row.prefetch_step = step;
        upcoming[range] = upcoming[range].subspan(share);
      }
      kernel(p, row);
    }
  }
}
