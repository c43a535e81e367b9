#pragma once

// The kernels of Backend, as the .cu units define them. Each is an Engine::Call, and mirrors the
// arrays that may be the host's.

#include <cstddef>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/stored_rows.hpp"
#include "sagebrush/core/targets.hpp"
#include "sagebrush/cuda/detail/arrays.hpp"
#include "sagebrush/cuda/detail/engine.hpp"

namespace sagebrush::detail::gpu {

// gather.inl

void gather(Engine& engine, const StoredRows& rows, std::size_t count, Out out);
void scatter(Engine& engine, In x, const Layout& layout, std::byte* const* addresses, DType dtype,
             const float* scales);

// aggregate.inl

void aggregate(Engine& engine, const StoredRows& rows, const Adjacency& edges, Reduce reduce,
               Out out);
void aggregate(Engine& engine, In x, std::size_t width, const Adjacency& edges, Reduce reduce,
               Out out);
void aggregate_max_backward(Engine& engine, In x, In y, Out dy, std::size_t width,
                            const Adjacency& edges, const Adjacency& reversed, Out dx);

// reverse.cu

void reverse(Engine& engine, const Adjacency& edges, Reduce reduce, const kernel::Reversed& out);
/// Each source's edges, by their numbers, with no weights.
void list_by_source(Engine& engine, std::span<const NodeId> sources, const kernel::Reversed& out);
void list_partners(Engine& engine, const kernel::Pairs& pairs, const float* weights,
                   const kernel::Reversed& out);

// elementwise.inl

/// What happens to each element, in this order. Arrays are on the device.
struct Elementwise {
  kernel::Factor<float> factor{};
  std::span<const float> bias{};  ///< Repeats along the elements.
  bool relu = false;
  In gate{};  ///< If any, elements become zero where it is not positive.
  kernel::Dropout dropout{};
  std::size_t first = 0;  ///< The first element's index in the mask.
};
void elementwise(Engine& engine, In x, std::size_t size, const Elementwise& steps, Out out);

// columns.inl

/// Reduces each of several matrices, which lie end to end, over its rows, in a tree.
class Columns {
 public:
  Columns(Engine& engine, std::size_t matrices, std::size_t rows, std::size_t width)
      : engine_(&engine), matrices_(matrices), rows_(rows), width_(width) {}

  /// The floats that the tree needs, within Engine::work_bytes(). Fewer rows never need more.
  std::size_t room() const;

  /// `out = factor * sum`. Without `room`, it takes a temporary.
  void sum(In x, float factor, Out out, float* room = nullptr) const {
    run(x, false, {}, factor, out, room);
  }
  void max(In x, Out out) const { run(x, true, {}, 1, out, nullptr); }
  /// How many of each column's elements equal its one in `values`.
  void count(In x, In values, Out out) const { run(x, false, values, 1, out, nullptr); }

 private:
  std::size_t groups_for(std::size_t rows) const;
  void run(In x, bool is_max, In counted, float factor, Out out, float* levels) const;

  Engine* engine_;
  std::size_t matrices_;
  std::size_t rows_;
  std::size_t width_;
};

void pool(Engine& engine, In x, const Layout& layout, Reduce reduce, Out out);
void pool_backward(Engine& engine, In x, In y, In dy, const Layout& layout, Reduce reduce, Out dx);

// losses.inl

void cross_entropy(Engine& engine, In logits, std::size_t width, const kernel::Classes& classes,
                   Out loss);
void cross_entropy_backward(Engine& engine, In logits, std::size_t width,
                            const kernel::Classes& classes, const float* dloss, Out dx);
void target_loss(Engine& engine, In x, const Targets& targets, kernel::Penalty penalty, Out loss);
void target_loss_backward(Engine& engine, In x, const Targets& targets, kernel::Penalty penalty,
                          const float* dloss, Out dx);
void pair_scores(Engine& engine, In x, std::size_t width, const kernel::Pairs& pairs,
                 float* scores);

// optimizers.inl

void prepare_step(Engine& engine, const kernel::StepPlan<float>& plan);
void sgd(Engine& engine, const kernel::SgdStep<float>& step);
void adam(Engine& engine, const kernel::AdamStep<float>& step);

}  // namespace sagebrush::detail::gpu
