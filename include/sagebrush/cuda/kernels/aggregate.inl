#include <array>

#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/kernels/edge_fold.cuh"
#include "sagebrush/cuda/kernels/stored_rows.cuh"

namespace sagebrush::detail::gpu {
namespace {

/// The weighted rows of type S that the edges come from. Their centers take registers, so rows
/// that have none get a kernel of their own.
template <class S, unsigned N, bool Centered>
struct Messages {  // NOLINT(*-member-init): a RowTransposer has no default
  static constexpr unsigned pack_size = N;
  static constexpr unsigned depth = 4;  ///< Loads that a thread has in flight.

  __device__ bool is_max() const { return reduce == Reduce::max; }
  __device__ RowTransposer::Place place(std::size_t pack) const {
    return transposer.place<N>(pack);
  }

  __device__ void add(Floats<N>& total, const Adjacency& edges, EdgeId edge, EdgeId end,
                      std::size_t /*row*/, RowTransposer::Place at) const {
    const std::size_t column = transposer.stored_index(at);
    const Floats<N> centers = Centered ? transposer.centers_at<N>(at) : filled<N>(0);
    const auto message = [&](const Pack<S, N>& pack) {
      return Centered ? centered(pack, centers) : widen(pack);
    };
    while (edge < end) {
      // Past the end, the last edge repeats, so that no load waits on a branch.
      std::array<const S*, depth> from{};
      std::array<float, depth> weights{};
      std::uintptr_t bits = 0;
#pragma unroll
      for (unsigned k = 0; k < depth; ++k) {
        const EdgeId next = min(edge + k, end - 1);
        from[k] = rows.row<S>(edges.sources[next]) + column;
        weights[k] = weight_of_edge(edges, next);
        bits |= reinterpret_cast<std::uintptr_t>(from[k]);
      }
      if (!holds_packs<S, N>(bits)) {
        combine(total, message(load_singly<N>(from[0])), weights[0], is_max());
        ++edge;
        continue;
      }
      std::array<Pack<S, N>, depth> packs{};
#pragma unroll
      for (unsigned k = 0; k < depth; ++k) packs[k] = *reinterpret_cast<const Pack<S, N>*>(from[k]);
#pragma unroll
      for (unsigned k = 0; k < depth; ++k) {
        if (edge + k < end) combine(total, message(packs[k]), weights[k], is_max());
      }
      edge += depth;
    }
  }

  __device__ void finish(Floats<N> total, EdgeId degree, std::size_t row,
                         RowTransposer::Place at) const {
    if (degree == 0) {
      total = filled<N>(0);
    } else if (reduce == Reduce::mean) {
#pragma unroll
      for (unsigned i = 0; i < N; ++i) total[i] /= static_cast<float>(degree);
    }
    if (transposer.stride == transposer.channels) {
      transposer.write(out, row, at, total);
    } else {
      join(total, row, at);
    }
  }

  /// Writes this pack's parts of a JoinedSage's row. The last channel's also writes the padding.
  __device__ void join(Floats<N> total, std::size_t row, RowTransposer::Place at) const {
    const Pack<S, N> own = load_anywhere<N>(rows.row<S>(row) + transposer.stored_index(at));
    const std::size_t channels = transposer.channels;
#pragma unroll
    for (unsigned i = 0; i < N; ++i) total[i] *= factor;
    transposer.write(out, row, at, total, channels);
    transposer.write(out, row, at,
                     Centered ? centered(own, transposer.centers_at<N>(at)) : widen(own));
    const unsigned positions = transposer.runs_along_positions() ? N : 1;
    if (at.channel + (N / positions) != channels) return;
    const std::size_t first = (row * transposer.positions) + at.position;
#pragma unroll 1
    for (std::size_t p = first; p < first + positions; ++p) {
#pragma unroll 1
      for (std::size_t c = 2 * channels; c < transposer.stride; ++c)
        store(out, (p * transposer.stride) + c, c == 2 * channels ? 1.0F : 0.0F);
    }
  }

  RowAddresses rows;
  RowTransposer transposer;
  Reduce reduce{};
  Out out;
  float factor = 1;  ///< For the neighbours' part of a joined row.
};

/// A source's gradient: its share of each joined row that it was summed into, and of its own.
template <unsigned N>
struct JoinedGradients {
  static constexpr unsigned pack_size = N;

  __device__ static bool is_max() { return false; }
  __device__ RowTransposer::Place place(std::size_t pack) const { return shape.place<N>(pack); }

  __device__ Floats<N> read(std::size_t row, RowTransposer::Place at, std::size_t shift) const {
    return load<N>(djoined,
                   (row * shape.positions * shape.stride) + shape.transposed_index(at) + shift);
  }

  __device__ void add(Floats<N>& total, const Adjacency& edges, EdgeId edge, EdgeId end,
                      std::size_t /*row*/, RowTransposer::Place at) const {
    for (; edge < end; ++edge)
      combine(total, read(edges.sources[edge], at, shape.channels), edges.weights[edge], false);
  }

  __device__ void finish(const Floats<N>& sent, EdgeId /*degree*/, std::size_t row,
                         RowTransposer::Place at) const {
    Floats<N> total = row < destinations ? read(row, at, 0) : Floats<N>{};
    combine(total, sent, factor, false);
    const std::size_t index = (row * shape.width()) + shape.stored_index(at);
    if (gate.data != nullptr) apply_gate(total, load<N>(gate, index));
    store(dx, index, total);
  }

  In djoined;
  RowTransposer shape;
  std::size_t destinations = 0;
  float factor = 1;
  In gate;
  Out dx;
};

/// A maximum's gradient, in two folds. By destination, it divides `dy` by the number of messages
/// that equal the maximum. By source, it collects those shares.
template <unsigned N>
struct Winners {
  static constexpr unsigned pack_size = N;

  __device__ static bool is_max() { return false; }
  __device__ static std::size_t place(std::size_t pack) { return pack * N; }

  __device__ void add(Floats<N>& total, const Adjacency& edges, EdgeId edge, EdgeId end,
                      std::size_t row, std::size_t column) const {
    for (; edge < end; ++edge) {
      const std::size_t other = edges.sources[edge];
      const std::size_t destination = ((by_source ? other : row) * width) + column;
      const float weight = weight_of_edge(edges, edge);
      const Floats<N> values = load<N>(x, ((by_source ? row : other) * width) + column);
      const Floats<N> maxima = load<N>(y, destination);
      const Floats<N> shares = by_source ? load<N>(In(dy), destination) : filled<N>(1);
#pragma unroll
      for (unsigned i = 0; i < N; ++i) {
        // The maximum was rounded, so a message can equal it only if that is rounded too.
        if (rounded(__fmul_rn(weight, values[i]), y.dtype) != maxima[i]) continue;
        total[i] += by_source ? weight * shares[i] : 1;
      }
    }
  }

  __device__ void finish(Floats<N> total, EdgeId /*degree*/, std::size_t row,
                         std::size_t column) const {
    const std::size_t index = (row * width) + column;
    if (!by_source) {
      const Floats<N> gradient = load<N>(In(dy), index);
#pragma unroll
      for (unsigned i = 0; i < N; ++i) total[i] = gradient[i] / fmaxf(total[i], 1);
    }
    store(by_source ? dx : dy, index, total);
  }

  In x;
  In y;
  Out dy;
  Out dx;
  std::size_t width = 0;
  bool by_source = false;
};

void fold_messages(Engine& engine, RowAddresses rows, DType dtype, const RowTransposer& transposer,
                   const Adjacency& edges, Reduce reduce, Out out, float factor = 1) {
  const Adjacency mirrored = engine.mirror(edges);
  visit_packs(dtype, transposer, out, [&]<class S, unsigned N>(S, PackSize<N>) {
    if (transposer.centers != nullptr) {
      fold_edges(engine, "aggregate", Messages<S, N, true>{rows, transposer, reduce, out, factor},
                 mirrored, transposer.width());
    } else {
      fold_edges(engine, "aggregate", Messages<S, N, false>{rows, transposer, reduce, out, factor},
                 mirrored, transposer.width());
    }
  });
}

RowTransposer shape_of(const Join& join) {
  RowTransposer shape(join.layout, nullptr);
  shape.stride = join.stride;
  shape.is_channels_last = true;
  return shape;
}

}  // namespace

void aggregate(Engine& engine, const StoredRows& rows, const Adjacency& edges, Reduce reduce,
               Out out) {
  const Engine::Call call(engine, "gather_aggregate");
  const RowAddresses from = mirror_rows(engine, rows, rows.layout.rows);
  fold_messages(engine, from, rows.dtype, mirror_transposer(engine, rows), edges, reduce, out);
}

void aggregate(Engine& engine, In x, std::size_t width, const Adjacency& edges, Reduce reduce,
               Out out) {
  const Engine::Call call(engine, "aggregate");
  fold_messages(engine, rows_of(x, width), x.dtype, RowTransposer({1, width}, nullptr), edges,
                reduce, out);
}

void join_neighbors(Engine& engine, const Join& join, const Adjacency& edges, Reduce reduce,
                    Out joined) {
  const Engine::Call call(engine, "join_neighbors");
  if (join.rows.addresses == nullptr) {
    fold_messages(engine, rows_of(join.x, join.layout.row_size()), join.x.dtype, shape_of(join),
                  edges, reduce, joined, join.neighbor_factor);
    return;
  }
  RowTransposer transposer = mirror_transposer(engine, join.rows);
  transposer.stride = join.stride;
  fold_messages(engine, mirror_rows(engine, join.rows, join.layout.rows), join.rows.dtype,
                transposer, edges, reduce, joined, join.neighbor_factor);
}

void join_neighbors_backward(Engine& engine, const Join& join, In djoined, std::size_t destinations,
                             const Adjacency& reversed, bool gates, Out dx) {
  constexpr const char* name = "join_neighbors_backward";
  const Engine::Call call(engine, name);
  const auto fold = [&]<unsigned N>(PackSize<N>) {
    fold_edges(engine, name,
               JoinedGradients<N>{djoined, shape_of(join), destinations, join.neighbor_factor,
                                  gates ? join.x : In(), dx},
               engine.mirror(reversed), join.layout.row_size());
  };
  if (join.layout.channels % 8 == 0 && are_aligned(djoined.data, join.x.data, dx.data)) {
    fold(PackSize<8>());
  } else {
    fold(PackSize<1>());
  }
}

void aggregate_max_backward(Engine& engine, In x, In y, Out dy, std::size_t width,
                            const Adjacency& edges, const Adjacency& reversed, Out dx) {
  constexpr const char* name = "aggregate_max_backward";
  const Engine::Call call(engine, name);
  for (const bool by_source : {false, true}) {
    const Adjacency lists = engine.mirror(by_source ? reversed : edges);
    if (fit_quads(width, x.data, y.data, dy.data, dx.data)) {
      fold_edges(engine, name, Winners<4>{x, y, dy, dx, width, by_source}, lists, width);
    } else {
      fold_edges(engine, name, Winners<1>{x, y, dy, dx, width, by_source}, lists, width);
    }
  }
}

}  // namespace sagebrush::detail::gpu
