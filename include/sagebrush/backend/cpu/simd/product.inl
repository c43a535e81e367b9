// The register-blocked matrix product.
//
// In a GNN the left operand is tall and read once, and the right one is small and reused. So only
// the right is packed; the left is broadcast from where it lies, with any strides.

inline constexpr std::size_t tile_rows = 6;
inline constexpr std::size_t panel_width = tile_vectors * lanes;

/// One register tile's part of a product.
struct Tile {
  std::size_t row;
  const float* panel;
  const float* bias;
  float* out;
  std::size_t out_stride;
  const float* prefetch;  ///< Moves on by `prefetch_step` floats for each step in depth.
  std::size_t prefetch_step;
};

/// R rows of the product with one panel, V vectors wide, held in registers.
template <std::size_t R, std::size_t V>
void compute_tile(const Product& p, const Tile& tile) {
  auto [row, panel, bias, out, out_stride, prefetch, prefetch_step] = tile;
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
      __builtin_prefetch(prefetch);
      prefetch += prefetch_step;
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

  // Branches in here would multiply the unrolled code, and the time it takes to compile.
  if (p.accumulate) {
    SAGEBRUSH_UNROLL
    for (std::size_t r = 0; r < R; ++r) {
      SAGEBRUSH_UNROLL
      for (std::size_t v = 0; v < V; ++v) sum[r][v] += load(out + (r * out_stride) + (v * lanes));
    }
  }
  const Vec floor = splat(p.relu ? 0 : -std::numeric_limits<float>::infinity());
  SAGEBRUSH_UNROLL
  for (std::size_t r = 0; r < R; ++r) {
    SAGEBRUSH_UNROLL
    for (std::size_t v = 0; v < V; ++v) {
      store(out + (r * out_stride) + (v * lanes),
            at_least(floor, sum[r][v] + load(bias + (v * lanes))));
    }
  }
}

/// The kernel for R rows and `vectors` vectors.
template <std::size_t R, std::size_t V = tile_vectors>
constexpr auto tile_kernel(std::size_t vectors) -> void (*)(const Product&, const Tile&) {
  if constexpr (V > 1) {
    if (vectors < V) return tile_kernel<R, V - 1>(vectors);
  }
  return &compute_tile<R, V>;
}

/// Goes through a product's tiles, and shares its prefetches out among them.
class TileWalk {
 public:
  explicit TileWalk(const Product& p) : p_(p), upcoming_(p.upcoming) {
    for (const Strip& strip : p.left) depth_ += strip.depth;
    std::size_t floats = 0;
    for (const auto& range : upcoming_) floats += range.size();
    const std::size_t tiles = ceil_div(p.rows, tile_rows) * ceil_div(p.columns, panel_width);
    prefetch_step_ = std::min(floats_per_line, 1 + (2 * floats / (tiles * depth_)));
  }

  /// `rows` rows of the product, across every panel.
  void band(std::size_t row, std::size_t rows) {
    float* const out = p_.out + (row * p_.out_stride);
    for (std::size_t column = 0; column < p_.columns; column += panel_width) {
      const std::size_t width = std::min(panel_width, p_.columns - column);
      const std::size_t vectors = ceil_div(width, lanes);
      auto kernel = rows == 4 ? tile_kernel<4>(vectors) : tile_kernel<1>(vectors);
      if (rows == tile_rows) kernel = tile_kernel<tile_rows>(vectors);
      Tile tile{.row = row,
                .panel = p_.right + (column * depth_),
                .bias = p_.bias == nullptr ? no_bias.data() : p_.bias + column,
                .out = out + column,
                .out_stride = p_.out_stride,
                .prefetch = p_.right,
                .prefetch_step = 0};
      take_prefetches(tile);
      if (width % lanes == 0) {
        kernel(p_, tile);
      } else {
        run_padded(kernel, tile, rows, width);
      }
    }
  }

 private:
  static constexpr std::size_t floats_per_line = 16;
  static constexpr std::array<float, panel_width> no_bias{};

  void take_prefetches(Tile& tile) {
    while (range_ < upcoming_.size() && upcoming_[range_].size() < depth_) ++range_;
    if (range_ == upcoming_.size()) return;
    std::span<const float>& range = upcoming_[range_];
    tile.prefetch = range.data();
    tile.prefetch_step = std::min(prefetch_step_, range.size() / depth_);
    range = range.subspan(tile.prefetch_step * depth_);
  }

  /// A tile whose last vector is ragged works on a copy.
  [[gnu::noinline]] void run_padded(void (*kernel)(const Product&, const Tile&), Tile tile,
                                    std::size_t rows, std::size_t width) const {
    std::array<float, tile_rows * panel_width> padded;  // NOLINT(*-member-init): filled below
    float* const out = std::exchange(tile.out, padded.data());
    tile.out_stride = panel_width;
    for (std::size_t r = 0; p_.accumulate && r < rows; ++r) {
      for_each_vector(0, width,
                      [to = &padded[r * panel_width], from = out + (r * p_.out_stride)](auto at) {
                        store(to + at.index, at.get(from));
                      });
    }
    kernel(p_, tile);
    for (std::size_t r = 0; r < rows; ++r) {
      for_each_vector(0, width,
                      [from = &padded[r * panel_width], to = out + (r * p_.out_stride)](auto at) {
                        at.put(to, load(from + at.index));
                      });
    }
  }

  const Product& p_;
  decltype(Product::upcoming) upcoming_;
  std::size_t range_ = 0;
  std::size_t depth_ = 0;
  std::size_t prefetch_step_ = 0;
};

inline void multiply(const Product& p) {
  TileWalk walk(p);
  for (std::size_t row = 0; row < p.rows;) {
    // Eight rows go as 4 + 4, since two rows alone cannot hide the latency of an FMA.
    const std::size_t left = p.rows - row;
    std::size_t rows = left >= 4 ? 4 : 1;
    if (left >= tile_rows && left != 8) rows = tile_rows;
    walk.band(row, rows);
    row += rows;
  }
}

/// Rows that share the work of finding their place in a panel.
inline constexpr std::size_t pack_band = 6;

inline void pack_gradient(const GradientPack<float>& pack) {
  const GradientPack<float> p = pack;
  const std::size_t padded = round_up(p.columns, lanes);
  for (std::size_t first = 0; first < p.rows; first += pack_band) {
    const std::size_t end = std::min(first + pack_band, p.rows);
    for_each_vector(0, p.columns, [=](auto at) {
      const std::size_t panel = at.index / panel_width * panel_width;
      const std::size_t width = std::min(panel_width, padded - panel);
      float* const packed = p.packed + (panel * p.rows) + (at.index - panel);
      Vec sum{};
      for (std::size_t row = first; row < end; ++row) {
        Vec g = at.get(p.gradient + (row * p.stride));
        if (p.gate.output != nullptr) {
          g = gated(g, at.get(p.gate.output + (row * p.stride)), p.gate.scale);
        }
        store(packed + (row * width), g);
        sum += g;
      }
      store(p.sums + at.index, load(p.sums + at.index) + sum);
    });
  }
}
