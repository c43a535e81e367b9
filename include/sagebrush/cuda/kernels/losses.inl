#include <algorithm>
#include <bit>
#include <cmath>

#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/kernels/packs.cuh"
#include "sagebrush/cuda/kernels/reduce.cuh"

namespace sagebrush::detail::gpu {
namespace {

/// Rows that each have a few lanes of a warp, enough for about four elements each.
struct RowGroups {
  RowGroups(std::size_t count, std::size_t row_width)
      : rows(count),
        width(row_width),
        lanes(static_cast<unsigned>(std::bit_floor(std::clamp<std::size_t>(width / 4, 1, 32)))),
        threads(round_up(rows * lanes, warp_size)) {}

  /// Calls `body(row, lane, exists)`. Spare lanes repeat the last row, so that warps stay whole.
  template <class Body>
  __device__ void for_each(const Body& body) const {
    for (std::size_t thread = grid_index(); thread < threads; thread += grid_size()) {
      const std::size_t row = thread / lanes;
      body(min(row, rows - 1), thread % lanes, row < rows);
    }
  }

  std::size_t rows;
  std::size_t width;
  unsigned lanes;
  std::size_t threads;
};

/// Writes each row's loss to `losses` or, if that is null, its gradient to `dx`.
__global__ void cross_entropy_kernel(In logits, RowGroups groups, kernel::Classes classes,
                                     float* losses, const float* dloss, Out dx) {
  groups.for_each([&](std::size_t row, std::size_t lane, bool exists) {
    const std::size_t start = row * groups.width;
    float largest = -INFINITY;
    for (std::size_t c = lane; c < groups.width; c += groups.lanes) {
      largest = fmaxf(largest, load(logits, start + c));
    }
    largest = warp_reduce(largest, groups.lanes, [](float a, float b) { return fmaxf(a, b); });
    float sum = 0;
    for (std::size_t c = lane; c < groups.width; c += groups.lanes) {
      sum += expf(load(logits, start + c) - largest);
    }
    const float log_sum = logf(warp_reduce(sum, groups.lanes));
    if (!exists) return;

    const auto log_softmax = [&](std::size_t c) {
      return (load(logits, start + c) - largest) - log_sum;
    };
    const bool labelled = classes.labels[row] >= 0;
    const auto label = static_cast<std::size_t>(classes.labels[row]);
    const float share = labelled ? classes.share<float>(row) : 0;
    if (losses != nullptr) {
      if (lane == 0) losses[row] = labelled ? -share * log_softmax(label) : 0;
      return;
    }
    for (std::size_t c = lane; c < groups.width; c += groups.lanes) {
      const float slope = labelled ? expf(log_softmax(c)) - static_cast<float>(c == label) : 0;
      store(dx, start + c, *dloss * share * slope);
    }
  });
}

void queue_cross_entropy(Engine& engine, In logits, std::size_t width,
                         const kernel::Classes& classes, float* losses, const float* dloss,
                         Out dx) {
  const RowGroups groups(classes.labels.size(), width);
  launch("cross_entropy", cross_entropy_kernel, grid_for(groups.threads), engine.stream, logits,
         groups,
         {engine.mirror(classes.labels), engine.mirror(classes.weights),
          engine.mirror(classes.class_weights), classes.divisor},
         losses, dloss, dx);
}

struct Penalties {
  Penalties(Engine& engine, const Targets& all, kernel::Penalty penalty)
      : targets(engine.mirror(all.values().flat())),
        weights(engine.mirror(all.weights())),
        width(all.width()),
        divisor(static_cast<float>(all.divisor())),
        squared(penalty == kernel::Penalty::squared) {}

  __device__ float share(std::size_t index) const {
    return (weights.empty() ? 1 : weights[index / width]) / divisor;
  }
  __device__ float cost(float x, float target) const {
    if (squared) return (x - target) * (x - target);
    return (fmaxf(x, 0) - (x * target)) + log1pf(expf(-fabsf(x)));
  }
  __device__ float slope(float x, float target) const {
    return squared ? 2 * (x - target) : (1 / (1 + expf(-x))) - target;
  }

  std::span<const float> targets;
  std::span<const float> weights;
  std::size_t width;
  float divisor;
  bool squared;
};

__global__ void target_loss_kernel(In x, Penalties penalties, std::span<float> sums) {
  if (grid_index() >= sums.size()) return;
  float sum = 0;
  for (std::size_t i = grid_index(); i < penalties.targets.size(); i += sums.size()) {
    const float target = penalties.targets[i];
    if (!isnan(target)) sum += penalties.share(i) * penalties.cost(load(x, i), target);
  }
  sums[grid_index()] = sum;
}

__global__ void target_slope_kernel(In x, Penalties penalties, const float* dloss, Out dx) {
  for (std::size_t i = grid_index(); i < penalties.targets.size(); i += grid_size()) {
    const float target = penalties.targets[i];
    store(dx, i,
          isnan(target) ? 0 : *dloss * penalties.share(i) * penalties.slope(load(x, i), target));
  }
}

template <unsigned N>
__global__ void pair_scores_kernel(In x, RowGroups groups, kernel::Pairs pairs, float* scores) {
  groups.for_each([&](std::size_t pair, std::size_t lane, bool exists) {
    float sum = 0;
    for (std::size_t c = lane * N; c < groups.width; c += std::size_t{groups.lanes} * N) {
      const Floats<N> left = load<N>(x, (pairs.left[pair] * groups.width) + c);
      const Floats<N> right = load<N>(x, (pairs.right[pair] * groups.width) + c);
#pragma unroll
      for (unsigned i = 0; i < N; ++i) sum += left[i] * right[i];
    }
    sum = warp_reduce(sum, groups.lanes);
    if (exists && lane == 0) scores[pair] = sum;
  });
}

/// One block.
__global__ void add_up_kernel(std::span<const float> terms, Out total) {
  float sum = 0;
  for (std::size_t i = threadIdx.x; i < terms.size(); i += blockDim.x) sum += terms[i];
  sum = block_reduce(sum);
  if (threadIdx.x == 0) store(total, 0, sum);
}

void add_up(Engine& engine, std::span<const float> terms, Out total) {
  if (terms.size() > 8192) {
    Columns(engine, 1, terms.size(), 1).sum(terms.data(), 1, total);
  } else {
    launch("adding losses", add_up_kernel, {1, 256}, engine.stream, terms, total);
  }
}

__global__ void queue_loss_kernel(const float* loss, bool advances, float* queue) {
  if (advances) queue[0] += 1;
  if (loss != nullptr) queue[static_cast<std::size_t>(queue[0])] += *loss;
}

}  // namespace

void cross_entropy(Engine& engine, In logits, std::size_t width, const kernel::Classes& classes,
                   Out loss) {
  const Engine::Call call(engine, "cross_entropy");
  const std::span<float> losses = engine.temporary<float>(classes.labels.size());
  queue_cross_entropy(engine, logits, width, classes, losses.data(), nullptr, {});
  add_up(engine, losses, loss);
}

void cross_entropy_backward(Engine& engine, In logits, std::size_t width,
                            const kernel::Classes& classes, const float* dloss, Out dx) {
  const Engine::Call call(engine, "cross_entropy_backward");
  queue_cross_entropy(engine, logits, width, classes, nullptr, dloss, dx);
}

void target_loss(Engine& engine, In x, const Targets& targets, kernel::Penalty penalty, Out loss) {
  const Engine::Call call(engine, "target_loss");
  const std::span<float> sums = engine.temporary<float>(
      std::min(ceil_div(targets.values().size(), 4), engine.work_bytes() / sizeof(float)));
  launch("target_loss", target_loss_kernel, grid_for(sums.size()), engine.stream, x,
         {engine, targets, penalty}, sums);
  add_up(engine, sums, loss);
}

void target_loss_backward(Engine& engine, In x, const Targets& targets, kernel::Penalty penalty,
                          const float* dloss, Out dx) {
  const Engine::Call call(engine, "target_loss_backward");
  launch("target_loss_backward", target_slope_kernel, grid_for(targets.values().size()),
         engine.stream, x, {engine, targets, penalty}, dloss, dx);
}

void pair_scores(Engine& engine, In x, std::size_t width, const kernel::Pairs& pairs,
                 float* scores) {
  const Engine::Call call(engine, "pair_scores");
  const RowGroups groups(pairs.left.size(), width);
  launch("pair_scores", fit_quads(width, x.data) ? pair_scores_kernel<4> : pair_scores_kernel<1>,
         grid_for(groups.threads), engine.stream, x, groups,
         {engine.mirror(pairs.left), engine.mirror(pairs.right)}, scores);
}

void queue_loss(Engine& engine, const float* loss, bool advances, float* queue) {
  const Engine::Call call(engine, "queue_loss");
  launch("queue_loss", queue_loss_kernel, {1, 1}, engine.stream, loss, advances, queue);
}

}  // namespace sagebrush::detail::gpu
