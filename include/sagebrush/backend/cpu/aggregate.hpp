#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/element_scaling.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/precision.hpp"
#include "sagebrush/backend/cpu/transpose.hpp"
#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/detail/prefetch.hpp"

namespace sagebrush::detail::cpu {

/// The rows that an aggregation reads: stored rows or a tensor's.
class SourceRows {
 public:
  explicit SourceRows(const StoredRows& stored)
      : addresses_(stored.addresses),
        centers_(stored.centers),
        scales_(stored.scales),
        dtype_(stored.dtype),
        channels_first_(true) {}
  template <class T>
  explicit SourceRows(TensorView<const T> x)
      : base_(reinterpret_cast<const std::byte*>(x.data)),
        stride_(x.layout.row_size() * sizeof(T)),
        dtype_(dtype_of<T>) {}

  DType dtype() const { return dtype_; }
  const float* centers() const { return centers_; }
  const float* scales() const { return scales_; }
  bool channels_first() const { return channels_first_; }

  const std::byte* operator[](std::size_t row) const {
    return addresses_ != nullptr ? addresses_[row] : base_ + (row * stride_);
  }

  void prefetch_address(std::size_t row) const {
    if (addresses_ != nullptr) prefetch(static_cast<const void*>(addresses_ + row));
  }

 private:
  const std::byte* const* addresses_ = nullptr;
  const float* centers_ = nullptr;
  const float* scales_ = nullptr;
  const std::byte* base_ = nullptr;
  std::size_t stride_ = 0;
  DType dtype_;
  bool channels_first_ = false;
};

/// Reduces part of each destination's source rows to floats, in the sources' order of elements.
class RowReducer {
 public:
  static constexpr std::size_t tile_size = 4096;  ///< The longest part: floats that stay in L1.
  using Scaling = ElementScaling<tile_size>;

  /// Elements `[first, first + length)` of a row, and where their result goes.
  struct Part {
    std::size_t first = 0;
    std::size_t length = 0;
    float* to = nullptr;
    bool resume = false;  ///< Whether to add to what is there.
  };

  /// With no `edges`, destination v has only source v. Parts are about `width` long.
  RowReducer(const Microkernels& micro, SourceRows rows, const Adjacency* edges, Reduce reduce,
             std::size_t width)
      : micro_(micro.for_width(width)),
        rows_(rows),
        edges_(edges),
        reducer_((reduce == Reduce::max ? micro_.max : micro_.sum)
                     .at(static_cast<std::size_t>(rows.dtype()))),
        mean_(reduce == Reduce::mean) {}

  EdgeId first_edge(std::size_t v) const { return edges_ != nullptr ? edges_->offsets[v] : v; }
  std::size_t source(EdgeId e) const { return edges_ != nullptr ? edges_->sources[e] : e; }

  void reduce(std::size_t v, const Part& part, Scaling& scaling) const {
    constexpr std::size_t group_size = Reduction::most_rows;
    const auto [centers, scales] = scaling.of(part.first, part.length);
    const EdgeId begin = first_edge(v);
    const EdgeId end = first_edge(v + 1);
    if (begin == end && !part.resume) std::fill_n(part.to, part.length, 0.0F);
    const bool weighted = edges_ != nullptr && !edges_->weights.empty();
    std::array<const std::byte*, group_size> group;  // NOLINT(*-member-init): filled below
    for (EdgeId e = begin; e < end; e += group_size) {
      const std::size_t count = std::min<std::size_t>(group_size, end - e);
      for (std::size_t i = 0; i < count; ++i) group[i] = rows_[source(e + i)];
      reducer_({.rows = std::span(group.data(), count),
                .weights = weighted ? &edges_->weights[e] : Reduction::ones.data(),
                .first = part.first,
                .length = part.length,
                .out = part.to,
                .resume = part.resume || e != begin,
                .divisor = mean_ && e + count == end ? static_cast<float>(end - begin) : 1,
                .centers = centers});
    }
    // A positive factor commutes with every reduction, so only the result needs it.
    if (scales != nullptr) micro_.scale_each({part.to, part.to, part.length}, scales);
  }

 private:
  const Microkernels& micro_;
  SourceRows rows_;
  const Adjacency* edges_;
  void (*reducer_)(const Reduction&);
  bool mean_;
};

/// Gather, conversion, aggregation and the turn to channels-last, in one pass over the sources.
template <class T>
class Aggregation {
 public:
  /// With no `edges`, output row v is source row v. Only a sum may accumulate.
  Aggregation(const Microkernels& micro, SourceRows rows, const Adjacency* edges, Reduce reduce,
              Sink<T> out)
      : micro_(micro.for_width(out.view.layout.row_size())),
        rows_(rows),
        reducer_(micro, rows, edges, reduce, out.view.layout.row_size()),
        out_(out.view.by_node()),
        out_positions_(out.view.layout.positions()),
        accumulate_(out.accumulate),
        channels_(rows.channels_first() && out.view.layout.positions() > 1
                      ? out.view.layout.channels
                      : 1),
        positions_(out_.width / channels_),
        span_(std::min(positions_, std::max(tile_size / channels_, shortest_span))) {}

  void run(Executor& executor) const {
    if (out_.size() == 0) return;
    const std::size_t spans = ceil_div(positions_, span_);
    const std::size_t cost = span_ * channels_ * (1 + (first_edge(out_.count) / out_.count));
    const std::size_t step = ceil_div(4 * Executor::grain_for(out_.count * cost / 4), cost);
    executor.for_tasks(ceil_div(out_.count, step) * spans, [&](std::size_t task, std::size_t) {
      const std::size_t first = task / spans * step;
      run_task(first, std::min(first + step, out_.count), task % spans * span_);
    });
  }

 private:
  static constexpr std::size_t tile_size = RowReducer::tile_size;
  static constexpr std::size_t shortest_span = 256;  // Shorter reads waste the prefetchers.
  static constexpr std::size_t group_size = Reduction::most_rows;
  static constexpr std::size_t lookahead = 16;  // Edges between a prefetch and its use.
  using Scaling = RowReducer::Scaling;

  EdgeId first_edge(std::size_t v) const { return reducer_.first_edge(v); }
  std::size_t source(EdgeId e) const { return reducer_.source(e); }

  /// Output rows `[first, end)`, over one span of positions.
  void run_task(std::size_t first, std::size_t end, std::size_t position) const {
    const std::size_t length = std::min(span_, positions_ - position);
    const std::size_t element = size_of(rows_.dtype());
    Scaling scaling({rows_.centers(), rows_.scales()}, out_positions_);

    const EdgeId last = first_edge(end);
    EdgeId ahead = first_edge(first);
    for (std::size_t v = first; v < end; ++v) {
      // Rows lie at random, so only we can tell the processor which come next.
      ahead = std::max(ahead, first_edge(v));
      const EdgeId until = std::min(first_edge(v + 1), first_edge(v) + group_size) + lookahead;
      for (; ahead < std::min(until, last); ++ahead) {
        if (ahead + lookahead < last) rows_.prefetch_address(source(ahead + lookahead));
        prefetch_row(rows_[source(ahead)] + (position * element), length * element);
      }
      if (channels_ != 1) {
        reduce_and_turn(v, position, length, scaling);
      } else if constexpr (is_float<T>) {
        reducer_.reduce(v, {position, length, out_[v].data() + position, accumulate_}, scaling);
      } else {
        Room<T, tile_size> room;
        reducer_.reduce(v, {position, length, room.data()}, scaling);
        narrow(micro_, room.data(), length, out_[v].data() + position, accumulate_);
      }
    }
  }

  /// Reduces in the stored order, `[channels, positions]`, and transposes only the result.
  void reduce_and_turn(std::size_t v, std::size_t position, std::size_t length,
                       Scaling& scaling) const {
    alignas(64) std::array<float, tile_size> tile;  // NOLINT(*-member-init): filled below
    const std::size_t step = tile_size / length;
    for (std::size_t channel = 0; channel < channels_; channel += step) {
      const std::size_t count = std::min(step, channels_ - channel);
      if (length == positions_) {
        reducer_.reduce(v, {channel * positions_, count * length, tile.data()}, scaling);
      } else {
        for (std::size_t c = 0; c < count; ++c) {
          reducer_.reduce(v, {((channel + c) * positions_) + position, length, &tile[c * length]},
                          scaling);
        }
      }
      T* const to = &out_[v][(position * channels_) + channel];
      if constexpr (is_float<T>) {
        transpose(tile.data(), length, count, length, to, channels_);
      } else {
        Uninitialised<T, tile_size> rounded;
        narrow(micro_, tile.data(), count * length, rounded.data());
        transpose<T>(rounded.data(), length, count, length, to, channels_);
      }
    }
  }

  const Microkernels& micro_;
  SourceRows rows_;
  RowReducer reducer_;
  Rows<T> out_;
  std::size_t out_positions_;
  bool accumulate_;
  // A source row as `[channels_, positions_]`. One that needs no turning is a single channel.
  std::size_t channels_;
  std::size_t positions_;
  std::size_t span_;  // Positions per task, so that a few wide rows still keep all threads busy.
};

/// Runs kernel::OwnAndNeighbors.
inline void sum_with_own(Executor& executor, const NeighborSums& sums) {
  const Adjacency& edges = sums.terms.edges;
  const std::size_t rows = edges.rows();
  if (rows == 0) return;
  const Microkernels& micro = executor.micro.for_width(sums.x.width);
  const bool is_cached = sums.x.size() * sizeof(float) <= MiB(4);
  const std::size_t cost = sums.x.width * (1 + (edges.offsets[rows] / rows));
  executor.for_ranges(rows, ceil_div(cost, 4), [&](std::size_t first, std::size_t end) {
    if (is_cached) {
      micro.sum_with_own(sums, first, end);
      return;
    }
    constexpr std::size_t lookahead = 16;
    for (std::size_t v = first; v < end; ++v) {
      const EdgeId last = std::min<EdgeId>(edges.offsets[v + 1] + lookahead, edges.offsets[end]);
      for (EdgeId e = edges.offsets[v] + lookahead; e < last; ++e) {
        const std::span<const std::byte> row = std::as_bytes(sums.x[edges.sources[e]]);
        prefetch_row(row.data(), row.size());
      }
      micro.sum_with_own(sums, v, v + 1);
    }
  });
}

}  // namespace sagebrush::detail::cpu
