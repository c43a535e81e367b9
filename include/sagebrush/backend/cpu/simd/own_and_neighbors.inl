// GIN's sum. The loop over rows is in here, since a molecule's rows have two or three edges each.

/// V vectors of row v, from `column` on. The last may be ragged, and is then read by `last`.
template <std::size_t V, class Cursor>
[[gnu::always_inline]] inline void sum_row_part(const NeighborSums& s, std::size_t v,
                                                std::size_t column, Cursor last) {
  const Adjacency& edges = s.terms.edges;
  const auto get = [column, last](const float* row, std::size_t i) {
    return i + 1 == V ? last.get(row) : load(row + column + (i * lanes));
  };
  Vec total[V] = {};  // NOLINT(*-avoid-c-arrays): std::array would drop Vec's attributes
  const EdgeId end = edges.offsets[v + 1];
  // In groups, as a Reduction sums.
  for (EdgeId e = edges.offsets[v]; e < end;) {
    Vec group[V] = {};  // NOLINT(*-avoid-c-arrays)
    for (const EdgeId stop = std::min<EdgeId>(end, e + Reduction::most_rows); e < stop; ++e) {
      const float* const row = s.x[edges.sources[e]].data();
      const Vec weight = splat(edges.weights.empty() ? 1 : edges.weights[e]);
      SAGEBRUSH_UNROLL
      for (std::size_t i = 0; i < V; ++i) group[i] = fma(weight, get(row, i), group[i]);
    }
    SAGEBRUSH_UNROLL
    for (std::size_t i = 0; i < V; ++i) total[i] += group[i];
  }
  const Vec own = splat(*s.terms.own);
  float* const to = s.out + (v * s.x.width);
  SAGEBRUSH_UNROLL
  for (std::size_t i = 0; i < V; ++i) {
    Vec result = total[i] * s.terms.neighbors;
    if (v < s.x.count) result = fma(own, get(s.x[v].data(), i), result);
    if (s.accumulate) result += get(to, i);
    if (i + 1 == V) {
      last.put(to, result);
    } else {
      store(to + column + (i * lanes), result);
    }
  }
}

inline void sum_with_own(const NeighborSums& given, std::size_t first, std::size_t end) {
  constexpr std::size_t unroll = 4;
  const NeighborSums s = given;
  const std::size_t width = s.x.width;
  for (std::size_t v = first; v < end; ++v) {
    std::size_t c = 0;
    for (; c + (unroll * lanes) <= width; c += unroll * lanes)
      sum_row_part<unroll>(s, v, c, WholeVector{c + ((unroll - 1) * lanes)});
    for (; c + (2 * lanes) <= width; c += 2 * lanes)
      sum_row_part<2>(s, v, c, WholeVector{c + lanes});
    for (; c < width; c += lanes)
      sum_row_part<1>(s, v, c, PartialVector{c, std::min(lanes, width - c)});
  }
}
