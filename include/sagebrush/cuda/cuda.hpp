#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/cuda/detail/batch_norm_kernels.hpp"
#include "sagebrush/cuda/detail/gpu.hpp"
#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/detail/nccl_reducer.hpp"
#include "sagebrush/cuda/detail/products.hpp"
#include "sagebrush/cuda/neighbor_sampler.hpp"

namespace sagebrush {

/// The backend for NVIDIA GPUs, with activations in float, bf16 or fp16, and sums in float. The
/// Backend concept says what each kernel computes. Link to `sagebrush::cuda`.
///
/// With halves, products take the weights rounded to halves too, as tensor cores need.
class Cuda : public detail::gpu::BatchNormKernels {
  // T is deduced from a kernel's output alone, so that its inputs may convert to const.
  template <class T>
  using In = std::type_identity_t<TensorView<const T>>;
  template <class T>
  using Terms = std::type_identity_t<std::span<const kernel::Term<T>>>;
  using Call = detail::gpu::Engine::Call;

 public:
  using Options = CudaOptions;

  /// How many steps fit() queues before it reads their losses.
  static constexpr std::size_t queued_steps = 64;

  Cuda(Budget& budget, std::size_t /*threads*/, const Options& options = {})
      : BatchNormKernels(budget, options), gpu_(budget, engine_) {}

  detail::Accelerator& accelerator() { return gpu_; }
  std::unique_ptr<detail::Reducer> reducer(const Ranks& ranks) {
    return detail::gpu::make_reducer(engine_, ranks);
  }

  static std::string_view name() { return "cuda"; }

  /// Without what grows with a batch: 24 bytes for each edge of a block that is reversed, and the
  /// copies of arrays and rows that no loader has brought to the device.
  std::size_t scratch_bytes(std::size_t rows, std::size_t columns) const {
    return Arena::footprint((4 * engine_.work_bytes()) +
                            (4 * (rows + 16) * (columns + 8) * sizeof(float)));
  }
  void trim() {
    engine_.make_current();
    engine_.scratch.release();
    detail::gpu::DeferredFrees::flush();
  }

  template <detail::gpu::Activation T = float>
  void gather(const StoredRows& rows, TensorView<T> out) {
    detail::gpu::gather(engine_, rows, out.layout.rows, out);
  }
  template <detail::gpu::Activation T = float>
  void gather_aggregate(const StoredRows& rows, const Adjacency& edges, Reduce reduce,
                        TensorView<T> out) {
    detail::gpu::aggregate(engine_, rows, edges, reduce, out);
  }
  template <detail::gpu::Activation T = float>
  void aggregate(In<T> x, const Adjacency& edges, Reduce reduce, TensorView<T> out) {
    detail::gpu::aggregate(engine_, x, out.layout.row_size(), edges, reduce, out);
  }
  void reverse(const Adjacency& edges, Reduce reduce, const kernel::Reversed& out) {
    const Call call(engine_, "reverse");
    detail::gpu::reverse(engine_.stream, engine_.scratch, engine_.mirror(edges), reduce, out);
  }
  template <detail::gpu::Activation T = float>
  void aggregate_backward(In<T> dy, const Adjacency& reversed, Sink<T> dx) {
    detail::gpu::aggregate(engine_, dy, dx.view.layout.row_size(), reversed, Reduce::sum, dx);
  }
  template <detail::gpu::Activation T = float>
  void aggregate_max_backward(In<T> x, In<T> y, TensorView<T> dy, const Adjacency& edges,
                              const Adjacency& reversed, Sink<T> dx) {
    detail::gpu::aggregate_max_backward(engine_, x, y, dy, x.layout.row_size(), edges, reversed,
                                        dx);
  }

  template <detail::gpu::Activation T = float>
  void linear(Terms<T> terms, const kernel::Epilogue<T>& epilogue, TensorView<T> out) {
    const Call call(engine_, "linear");
    detail::gpu::Product<T>(engine_, terms, out.layout.channels, !epilogue.bias.empty())
        .forward(epilogue, out.by_position());
  }
  template <detail::gpu::Activation T = float>
  void linear_input_gradient(In<T> dy, Rows<const float> weight, Sink<T> dx) {
    const Call call(engine_, "linear_input_gradient");
    const kernel::Term<T> term{dx.view, weight};
    detail::gpu::Product<T> product(engine_, {&term, 1}, weight.count, false);
    product.input_gradient(dy.by_position(), 1, dx.view.by_position(), dx.accumulate);
    product.flush();
  }
  template <detail::gpu::Activation T = float>
  void linear_weight_gradient(Terms<T> terms, In<T> dy, kernel::Gate<T> gate,
                              std::span<float> bias_gradient) {
    const Call call(engine_, "linear_weight_gradient");
    detail::gpu::Product<T> product(engine_, terms, dy.layout.channels, !bias_gradient.empty());
    if (gate.output == nullptr) gate.scale = 1;
    product.add_gradients(dy.by_position(), gate, bias_gradient);
    product.flush();
  }

  template <detail::gpu::Activation T>
  void joined_sage(const kernel::JoinedSage<T>& layer, TensorView<T> out) {
    detail::gpu::join_neighbors(engine_, join_of(layer), layer.edges, layer.reduce, layer.joined);
    const Call call(engine_, "joined_sage");
    product_of(layer).forward(layer.epilogue, out.by_position(), layer.may_drop_nan);
  }
  /// Adds to the weights' gradients, and fills `djoined` unless it is empty. `dy` has passed the
  /// ReLU's gate.
  template <detail::gpu::Activation T>
  void joined_sage_backward(const kernel::JoinedSage<T>& layer, In<T> dy, TensorView<T> djoined) {
    const Call call(engine_, "joined_sage_backward");
    const float scale = layer.epilogue.dropout.scale();
    detail::gpu::Product<T> product = product_of(layer);
    product.add_gradients(dy.by_position(), {nullptr, scale}, layer.bias_gradient);
    if (djoined.data != nullptr)
      product.input_gradient(dy.by_position(), scale, djoined.by_position(), false);
    product.flush();
  }
  /// Sums `djoined` into the sources' gradient. If it `gates`, it also applies the derivative of
  /// the ReLU that made the sources.
  template <detail::gpu::Activation T>
  void joined_sage_scatter(const kernel::JoinedSage<T>& layer, In<T> djoined,
                           const Adjacency& reversed, bool gates, Sink<T> dx) {
    detail::gpu::join_neighbors_backward(engine_, join_of(layer), djoined, djoined.layout.rows,
                                         reversed, gates, dx);
  }

  template <detail::gpu::Activation T = float>
  void pooled_sage(const kernel::PooledSage& layer, TensorView<T> out) {
    detail::gpu::pooled_sage(engine_, layer, out);
  }
  template <detail::gpu::Activation T = float>
  void pooled_sage_gradient(const kernel::PooledSage& layer, In<T> dy,
                            const kernel::PooledSage::Gradients& out) {
    detail::gpu::pooled_sage_gradient(engine_, layer, dy, out);
  }

  template <detail::gpu::Activation T = float>
  void add(In<T> x, Sink<T> out) {
    each(x, {}, out);
  }
  template <class From, detail::gpu::Activation T>
  void scale(TensorView<From> x, kernel::Factor<float> factor, Sink<T> out) {
    each(x, {.factor = factor}, out);
  }
  template <detail::gpu::Activation T = float>
  void relu(In<T> x, TensorView<T> out) {
    each(x, {.relu = true}, Sink<T>{out});
  }
  template <detail::gpu::Activation T = float>
  void relu_backward(kernel::Gate<T> gate, In<T> dy, Sink<T> dx) {
    each(dy, {.factor = {gate.scale}, .gate = gate.output}, dx);
  }
  template <detail::gpu::Activation T = float>
  void dropout(In<T> x, kernel::Dropout mask, Sink<T> out) {
    const Call call(engine_, "dropout");
    each(x, {.dropout = engine_.mirror(mask)}, out);
  }

  template <detail::gpu::Activation T = float>
  void pool(In<T> x, Reduce reduce, TensorView<T> out) {
    detail::gpu::pool(engine_, x, x.layout, reduce, out);
  }
  template <detail::gpu::Activation T = float>
  void pool_backward(In<T> x, In<T> y, In<T> dy, Reduce reduce, Sink<T> dx) {
    detail::gpu::pool_backward(engine_, x, y, dy, x.layout, reduce, dx);
  }

  template <class T>
  void cross_entropy(TensorView<T> logits, const kernel::Classes& classes, TensorView<float> loss) {
    detail::gpu::cross_entropy(engine_, logits, logits.layout.row_size(), classes, loss.data);
  }
  template <detail::gpu::Activation T = float>
  void cross_entropy_backward(In<T> logits, const kernel::Classes& classes, In<float> dloss,
                              Sink<T> dx) {
    detail::gpu::cross_entropy_backward(engine_, logits, logits.layout.row_size(), classes,
                                        dloss.data, dx);
  }

  template <class T>
  void target_loss(TensorView<T> x, const Targets& targets, kernel::Penalty penalty,
                   TensorView<float> loss) {
    detail::gpu::target_loss(engine_, x, targets, penalty, loss.data);
  }
  template <detail::gpu::Activation T = float>
  void target_loss_backward(In<T> x, const Targets& targets, kernel::Penalty penalty,
                            In<float> dloss, Sink<T> dx) {
    detail::gpu::target_loss_backward(engine_, x, targets, penalty, dloss.data, dx);
  }

  template <class T>
  void pair_scores(TensorView<T> x, const kernel::Pairs& pairs, TensorView<float> scores) {
    detail::gpu::pair_scores(engine_, x, x.layout.row_size(), pairs, scores.data);
  }
  void list_partners(const kernel::Pairs& pairs, In<float> weights, const kernel::Reversed& out) {
    detail::gpu::list_partners(engine_, pairs, weights.data, out);
  }

  /// `queue[0]` is the index of the element to add `loss` to, if that is not null.
  void queue_loss(const float* loss, bool advances, std::span<float> queue) {
    detail::gpu::queue_loss(engine_, loss, advances, queue.data());
  }
  void prepare_step(const kernel::StepPlan<float>& plan) {
    detail::gpu::prepare_step(engine_, plan);
  }
  void sgd(const kernel::SgdStep<float>& step) { detail::gpu::sgd(engine_, step); }
  void adam(const kernel::AdamStep<float>& step) { detail::gpu::adam(engine_, step); }

 private:
  template <class T>
  static detail::gpu::Join join_of(const kernel::JoinedSage<T>& layer) {
    const TensorView<const T> x = layer.terms[0].input;
    return {layer.rows, x, x.layout, layer.neighbor_factor, layer.joined.layout.channels};
  }
  template <class T>
  detail::gpu::Product<T> product_of(const kernel::JoinedSage<T>& layer) {
    return {engine_, layer.terms, layer.terms[0].weight.count, true, layer.joined.by_position()};
  }

  template <class T>
  void each(detail::gpu::In x, const detail::gpu::Elementwise& steps, Sink<T> out) {
    detail::gpu::elementwise(engine_, x, out.view.layout.size(), steps, out);
  }

  detail::gpu::Gpu gpu_;
};

}  // namespace sagebrush
