#pragma once

// The kernels of Backend, as the .cu units define them. Each is an Engine::Call, and mirrors the
// arrays that may be the host's.

#include <array>
#include <cstddef>

#include "sagebrush/backend/edge_arguments.hpp"
#include "sagebrush/core/stored_rows.hpp"
#include "sagebrush/core/targets.hpp"
#include "sagebrush/cuda/detail/arrays.hpp"
#include "sagebrush/cuda/detail/engine.hpp"

namespace sagebrush::detail::gpu {

// gather.inl

void gather(Engine& engine, const StoredRows& rows, std::size_t count, Out out);
void transpose_rows(Engine& engine, const Layout& layout, In x, Out out);

// aggregate.inl

void aggregate(Engine& engine, const StoredRows& rows, const Adjacency& edges, Reduce reduce,
               Out out);
void aggregate(Engine& engine, In x, std::size_t width, const Adjacency& edges, Reduce reduce,
               Out out);
void aggregate_max_backward(Engine& engine, In x, In y, Out dy, std::size_t width,
                            const Adjacency& edges, const Adjacency& reversed, Out dx);

/// The rows of a JoinedSage, from `rows` if they have addresses, and otherwise from `x`.
struct Join {
  StoredRows rows;
  In x;
  Layout layout;  ///< Of the sources.
  float neighbor_factor = 1;
  std::size_t stride = 0;  ///< The channels of a joined row.
};
void join_neighbors(Engine& engine, const Join& join, const Adjacency& edges, Reduce reduce,
                    Out joined);
/// The gradient of `join.x`. If it `gates`, that is 0 wherever `join.x` is not positive.
void join_neighbors_backward(Engine& engine, const Join& join, In djoined, std::size_t destinations,
                             const Adjacency& reversed, bool gates, Out dx);

// pooled_sage.inl

void pooled_sage(Engine& engine, kernel::PooledSage layer, Out out);
void pooled_sage_gradient(Engine& engine, const kernel::PooledSage& layer, In dy,
                          const kernel::PooledSage::Gradients& out);

// reverse.cu

/// On any stream, whose `scratch` it uses. `edges` are on the device. If `out` has no weights, it
/// gets the edges' own numbers in place of their destinations.
void reverse(const Stream& stream, DeviceArena& scratch, const Adjacency& edges, Reduce reduce,
             const kernel::Reversed& out);
void list_partners(Engine& engine, const kernel::Pairs& pairs, const float* weights,
                   const kernel::Reversed& out);

// elementwise.inl

/// What happens to each element, in this order. Arrays are on the device.
struct Elementwise {
  kernel::Factor<float> factor{};
  bool relu = false;
  In gate{};                 ///< If any, elements become zero where it is not positive.
  kernel::Rectifier leak{};  ///< With a slope, those two give this rectifier and its derivative.
  kernel::Dropout dropout{};
};
void elementwise(Engine& engine, In x, std::size_t size, const Elementwise& steps, Out out);

/// Some neighbouring columns of a matrix. With no data, it reads as ones.
struct Submatrix {
  In start{};
  std::size_t rows = 0;
  std::size_t width = 0;
  std::size_t stride = 0;  ///< The elements from one row to the next.
};

/// Fills all of `to`: from `from` where that reaches, and elsewhere with zeros.
struct SubmatrixCopy {
  Submatrix from{};
  Submatrix to{};
  bool accumulate = false;
  In gate{};  ///< Laid out as `from`. If any, elements become zero where it is not positive.
  const float* bias = nullptr;  ///< If any, it is added to each row.
};

/// Collects copies that do not depend on each other, and makes them in one launch.
class SubmatrixCopies {
 public:
  using List = std::array<SubmatrixCopy, 8>;

  SubmatrixCopies(Engine& engine, const char* name) : engine_(&engine), name_(name) {}

  void add(const SubmatrixCopy& copy) {
    if (count_ == list_.size()) flush();
    list_[count_++] = copy;
  }
  void flush();

 private:
  Engine* engine_;
  const char* name_;
  List list_{};
  unsigned count_ = 0;
};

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
void queue_loss(Engine& engine, const float* loss, bool advances, float* queue);

// optimizers.inl

void prepare_step(Engine& engine, const kernel::StepPlan<float>& plan);
void sgd(Engine& engine, kernel::SgdStep<float> step);
void adam(Engine& engine, kernel::AdamStep<float> step);

}  // namespace sagebrush::detail::gpu
