#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/backend/context.hpp"
#include "sagebrush/core/batch.hpp"
#include "sagebrush/core/detail/batch_sums.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/nn/detail/input_scaling.hpp"
#include "sagebrush/nn/detail/tape_memory.hpp"
#include "sagebrush/nn/tensor.hpp"

namespace sagebrush {

/// In `evaluate`, dropout does nothing and no gradient is recorded.
enum class Mode : std::uint8_t { train, evaluate };

/// Records one step's operations as they run, so that it can take their gradients.
///
/// Values live in the context's arena, which the tape's end rewinds: once the largest batch has
/// been seen, a step allocates nothing. A context has one tape at a time. The batches and blocks
/// that operations were given must live until backward() has returned.
template <class Ctx>
class Tape {
  template <class U>
  using Values = std::type_identity_t<std::span<const U>>;

 public:
  using Scalar = typename Ctx::Scalar;

  explicit Tape(Ctx& ctx, Mode mode = Mode::train)
      : ctx_(opened(ctx)),
        mode_(mode),
        key_(detail::stream(ctx.key(), detail::Stream::tapes).derive(ctx.generation_)),
        step_key_(key_),
        memory_(ctx.backend(), ctx.activations_, ctx.host_arrays_, ctx.records_) {}
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape() {
    ++ctx_.generation_;
    ctx_.tape_is_open_ = false;
  }

  /// A batch's features, not yet copied, with the model's input scaling. Dropout takes its random
  /// numbers from the batch, if it has a key.
  Tensor<Ctx> input(const Batch& batch) {
    if (batch.key != RandomKey()) {
      step_key_ = batch.key;
      device_key_ = batch.device_key;
      key_ = key_of_part(batch);
      is_keyed_ = true;
    }
    if (!first_batch_.watches()) first_batch_ = batch.lifetime;
    part_ = detail::BatchPart(batch);
    return input(detail::model_input(batch.features, ctx_.data_record(), memory_))
        .of_nodes(batch.nodes);
  }

  /// A block's edge features, not yet copied, with the model's scaling of them.
  Tensor<Ctx> edge_input(const StoredRows& rows) {
    return input(detail::with_scaling(rows, ctx_.data_record().edges, memory_));
  }

  /// Any stored rows, not yet copied, and with no scaling.
  Tensor<Ctx> input(const StoredRows& rows) {
    if (rows.on_device && &ctx_.device_budget() == &ctx_.budget()) {
      detail::fail("Tape::input: the rows are on a device, but this context computes on the host; ",
                   "give the loader the tape's context");
    }
    return push<Scalar>({.layout = checked(rows.layout), .stored = rows});
  }

  /// A copy of host values, which are channels-last. Floats serve in every precision.
  Tensor<Ctx> constant(const Layout& layout, Values<Scalar> values) {
    return leaf(layout, values, false);
  }
  template <detail::Half U = Scalar>
  Tensor<Ctx> constant(const Layout& layout, Values<Real<U>> values) {
    return leaf(layout, values, false);
  }

  /// The same, but it gets a gradient.
  Tensor<Ctx> variable(const Layout& layout, Values<Scalar> values) {
    return leaf(layout, values, true);
  }
  template <detail::Half U = Scalar>
  Tensor<Ctx> variable(const Layout& layout, Values<Real<U>> values) {
    return leaf(layout, values, true);
  }

  /// Adds the gradient of `loss`, which is one number, to the parameters'. Once per tape. If it
  /// throws part of the way, it clears every gradient, so that no step takes half of one.
  template <class U>
  void backward(const Tensor<Ctx, U>& loss) {
    if (loss.layout().size() != 1) {
      detail::fail("Tape::backward: the loss is ", detail::layout_text(loss.layout()),
                   ", not one number; pass a loss, or the tensor's own gradient too");
    }
    const Real<U> one = 1;
    backward_from(loss, std::span(&one, 1));
  }

  /// The same from any tensor, given the loss's gradient with respect to it.
  template <class U>
  void backward(const Tensor<Ctx, U>& output, Values<Real<U>> gradient) {
    backward_from(output, gradient);
  }
  template <detail::Half U>
  void backward(const Tensor<Ctx, U>& output, Values<U> gradient) {
    backward_from(output, gradient);
  }

  /// As backward() goes, it tells `listener` that it will not touch the context's gradients from
  /// `offset` on again. The offsets fall, and do so early if parameters are used as they were made.
  void on_gradients(std::function<void(std::size_t offset)> listener) {
    listener_ = std::move(listener);
  }

  /// The most backend memory that its values and gradients have taken so far.
  std::size_t bytes() const { return memory_.peak(); }

  /// The numbers that bytes() is the largest of: one, unless checkpoints have freed memory. Each is
  /// linear in the rows and edges of the step.
  std::vector<std::size_t> peaks() const { return memory_.peaks(); }

  /// What allocate_on_host() has taken beside them: 0 if the backend's memory is the host's.
  std::size_t host_bytes() const { return memory_.host_used(); }

  // The rest is for writing operations. The built-in ones use nothing else.

  bool training() const { return mode_ == Mode::train; }
  Ctx& context() const { return ctx_; }
  typename Ctx::BackendType& backend() const { return ctx_.backend(); }

  /// A key that no other call returns, on this tape or on that of another part of its batch.
  RandomKey next_key() { return key_.derive(keys_drawn_++); }
  /// The same, but every part of the batch gets the same key from this call. Index it by node id.
  RandomKey next_step_key() { return step_key_.derive(keys_drawn_++); }
  std::uint64_t keys_drawn() const { return keys_drawn_; }

  /// For the library: a mask with next_step_key(), which a GPU derives itself if it has the batch.
  kernel::Dropout next_step_mask(float rate) {
    if (device_key_ == nullptr) return {rate, next_step_key()};
    return {.rate = rate, .parent = device_key_, .child = keys_drawn_++};
  }

  /// For the library: how its last input relates to the rest of that batch.
  detail::BatchPart& batch_part() { return part_; }

  /// For an input that is no batch: the tape draws its random numbers from `key`, unless a batch or
  /// an earlier call has given it one. They then do not depend on how many tapes came before.
  void offer_key(RandomKey key) {
    if (!std::exchange(is_keyed_, true)) key_ = step_key_ = key;
  }

  /// Uninitialised backend memory, which lasts until the tape, or the checkpoint around it, ends.
  template <class U = Scalar>
  [[gnu::noinline]] TensorView<U> allocate(const Layout& layout) {
    return {allocate<U>(checked(layout).size()).data(), layout};
  }
  template <class U>
  std::span<U> allocate(std::size_t count) {
    return detail::allocate<U>(memory_, count);
  }

  /// The same in host memory, whatever the backend: for the arrays of a new Block.
  template <class U>
  std::span<U> allocate_on_host(std::size_t count) {
    return memory_.template allocate_on_host<U>(count);
  }

  /// Says that these arrays from allocate_on_host() will not change again. A GPU then gets one copy
  /// of them, and not one for each kernel.
  Adjacency finish(const Adjacency& edges) {
    memory_.mirror(edges.offsets);
    memory_.mirror(edges.sources);
    memory_.mirror(edges.weights);
    return edges;
  }

  /// A small copy on the host, for a closure to capture, which lasts until the tape ends.
  template <class U>
    requires std::is_trivially_destructible_v<U>
  std::span<const U> keep(std::span<const U> items) {
    U* const copy = memory_.template host_room<U>(items.size());
    std::uninitialized_copy(items.begin(), items.end(), copy);
    return {copy, items.size()};
  }

  /// `edges`, which read `sources` rows, listed by source. Asked twice in a row, it works once.
  Adjacency reversed(const Adjacency& edges, std::size_t sources, Reduce reduce) {
    return memory_.reversed(edges, sources, reduce);
  }

  /// Makes `values` a tensor. If it `needs_gradient` and one reaches it, `backward(gradient)` is
  /// called once, and passes it on through gradient_of(). It may overwrite its argument.
  template <class V = const Scalar, class U = std::remove_const_t<V>,
            std::invocable<TensorView<U>> Backward>
  Tensor<Ctx, U> record(TensorView<V> values, bool needs_gradient, Backward backward) {
    static_assert(std::is_trivially_destructible_v<Backward>,
                  "A backward closure is never destroyed: capture tensors, views and numbers.");
    if (!needs_gradient || !training()) return record(values);
    return push_result<U>({.layout = values.layout,
                           .values = values.data,
                           .needs_gradient = true,
                           .closure = memory_.keep(backward),
                           .backward = [](const Node& node) {
                             (*static_cast<const Backward*>(node.closure))(
                                 TensorView<U>{static_cast<U*>(node.gradient), node.layout});
                           }});
  }

  /// Makes `values` a tensor with no gradient.
  template <class V = const Scalar, class U = std::remove_const_t<V>>
  Tensor<Ctx, U> record(TensorView<V> values) {
    return push_result<U>({.layout = values.layout, .values = values.data});
  }

  /// Where a backward closure must put its part of the gradient of `x`.
  template <class U>
  [[gnu::noinline]] Sink<U> gradient_of(const Tensor<Ctx, U>& x) {
    check_owns(x, "Tape::gradient_of");
    Node& node = x.node();
    const bool accumulate = node.gradient != nullptr;
    if (!accumulate) node.gradient = allocate<U>(node.layout).data;
    if (node.is_gated != nullptr) *node.is_gated = false;
    return {{static_cast<U*>(node.gradient), node.layout}, accumulate};
  }

  /// For the library: record() for the output of a ReLU. `backward(gradient, is_gated)` learns
  /// whether the next layer has applied the ReLU's derivative, through gated_gradient_of().
  template <class Backward>
  Tensor<Ctx> record_rectified(TensorView<Scalar> values, Backward backward) {
    bool* const is_gated = memory_.keep(false);
    const Tensor<Ctx> y =
        record(values, true, [=](TensorView<Scalar> dy) { backward(dy, *is_gated); });
    y.node().is_gated = is_gated;
    return y;
  }

  /// For the library: gradient_of(), and whether the caller must write 0 where `x` is not positive.
  std::pair<Sink<Scalar>, bool> gated_gradient_of(const Tensor<Ctx>& x) {
    const Sink<Scalar> dx = gradient_of(x);
    bool* const is_gated = x.node().is_gated;
    if (is_gated == nullptr) return {dx, false};
    *is_gated = !dx.accumulate;
    return {dx, *is_gated};
  }

  /// Throws if `x` is another context's. `operation` names the caller in the message.
  template <class U>
  void check_owns(const Tensor<Ctx, U>& x, const char* operation) const {
    if (&x.tape() != this) detail::fail(operation, ": a tensor is from another context; use one");
  }

 private:
  template <class, class>
  friend class Tensor;
  friend class detail::Checkpoint<Ctx>;
  using Node = detail::TapeNode;

  struct Read {
    const detail::RowOwners* owners = &detail::unknown_owners;
    std::size_t rows = 0;
  };

  static Ctx& opened(Ctx& ctx) {
    if (ctx.tape_is_open_) {
      detail::fail("Tape: this context's last tape is alive; let it go out of scope first");
    }
    ctx.tape_is_open_ = true;
    ctx.parameters_used_ = 0;
    return ctx;
  }

  /// The parts of a batch share its key, and differ in their seeds.
  static RandomKey key_of_part(const Batch& batch) {
    if (batch.seeds.size() >= batch.step_seeds.size()) return batch.key;
    std::uint64_t hash = 0;
    for (const NodeId seed : batch.seeds) hash = (31 * hash) + batch.key.bits(seed);
    return batch.key.derive(~hash);
  }

  static Layout checked(const Layout& layout) {
    if (layout.row_size() == 0) {
      detail::fail("Tape: a tensor of ", detail::layout_text(layout),
                   "; give it at least one channel and one position");
    }
    return layout;
  }

  template <class U>
  [[gnu::noinline]] Tensor<Ctx, U> push(Node node) {
    node.element_size = sizeof(U);
    node.parameters_used = ctx_.parameters_used_;
    node.previous = last_;
    last_ = memory_.keep(node);
    last_read_ = {};
    return {ctx_, *this, *last_};
  }

  void note_read(const detail::RowOwners& owners, std::size_t rows) {
    if (owners.are_edges() || !owners.nodes.empty()) last_read_ = {&owners, rows};
  }

  /// An operation's result has the rows of the last tensor that it read, or its first nodes.
  template <class U>
  [[gnu::noinline]] Tensor<Ctx, U> push_result(const Node& node) {
    const auto [owners, rows] = last_read_;
    Tensor<Ctx, U> result = push<U>(node);
    if (owners->are_edges() ? node.layout.rows == rows : node.layout.rows <= rows) {
      result.owners_ = owners;
    }
    return result;
  }

  template <class V>
  Tensor<Ctx> leaf(const Layout& layout, std::span<const V> values, bool needs_gradient) {
    return push<Scalar>({.layout = layout,
                         .values = upload<Scalar>(layout, values).data,
                         .needs_gradient = needs_gradient});
  }

  /// Host values as Us, times `*scale` if there is one.
  template <class U, class V>
  TensorView<U> upload(const Layout& layout, std::span<const V> values,
                       [[maybe_unused]] const Real<U>* scale = nullptr) {
    if (values.size() != layout.size()) {
      detail::fail("Tape: ", values.size(), " values for ", detail::layout_text(layout), "; give ",
                   layout.size());
    }
    const TensorView<V> given = allocate<V>(layout);
    backend().copy(given.data, values.data(), values.size_bytes());
    if constexpr (!std::is_same_v<U, V>) {
      const TensorView<U> rounded = allocate<U>(layout);
      backend().scale(given, {.variable = scale}, Sink<U>{rounded});
      return rounded;
    } else {
      if constexpr (Ctx::scales_loss) {
        if (scale != nullptr) backend().scale(given, {.variable = scale}, Sink<U>{given});
      }
      return given;
    }
  }

  template <class U, class V, std::size_t Extent>
  void backward_from(const Tensor<Ctx, U>& output, std::span<const V, Extent> gradient) {
    check_owns(output, "Tape::backward");
    if (!training()) detail::fail("Tape::backward: the tape is evaluating; use Mode::train");
    if (spent_) detail::fail("Tape::backward: it has already run; start a new tape for each step");
    if (first_batch_.ended()) {
      detail::fail("Tape::backward: the loader has moved past this tape's batch; ",
                   "give each batch its own tape, and the gradients will add up");
    }
    if (!output.needs_gradient()) {
      detail::fail("Tape::backward: the loss depends on no parameter or variable; apply a layer");
    }
    if constexpr (Ctx::scales_loss) {
      if (const kernel::LossScaler* scaler = ctx_.loss_scaler()) {
        // A copy, since an optimizer may change the scale while this tape's gradients live.
        loss_scale_ = allocate<float>(1).data();
        backend().copy(loss_scale_, &scaler->scale, sizeof(float));
      }
    }
    output.node().gradient = upload<U, V>(output.layout(), gradient, loss_scale_).data;
    spent_ = true;
    try {
      if (listener_) {
        propagate_and_tell(&output.node());
      } else {
        propagate(&output.node(), nullptr);
      }
    } catch (...) {
      ctx_.clear_gradients();
      throw;
    }
  }

  /// Runs the backward closures from `node` down to `end`, which it leaves out.
  static void propagate(const Node* node, const Node* end) {
    for (; node != end; node = node->previous) {
      if (node->backward != nullptr && node->gradient != nullptr) node->backward(*node);
    }
  }

  void propagate_and_tell(const Node* node) {
    for (; node != nullptr; node = node->previous) {
      listener_(node->parameters_used);
      ctx_.parameters_used_ = 0;
      propagate(node, node->previous);
      if (ctx_.parameters_used_ <= node->parameters_used) continue;
      detail::fail("Tape::backward: an operation used a parameter that it had not when it was ",
                   "recorded, so its gradient may have been sent; call values() before record()");
    }
  }

  Ctx& ctx_;
  Mode mode_;
  RandomKey key_;
  RandomKey step_key_;
  const RandomKey* device_key_ = nullptr;  // A GPU's copy of that.
  detail::TapeMemory<typename Ctx::BackendType> memory_;
  std::uint64_t keys_drawn_ = 0;
  bool is_keyed_ = false;
  detail::Lifetime first_batch_;
  detail::BatchPart part_;
  Node* last_ = nullptr;
  Read last_read_;                      // Since the last tensor was made.
  Real<Scalar>* loss_scale_ = nullptr;  // In the backend's memory.
  std::function<void(std::size_t)> listener_;
  bool spent_ = false;
};

}  // namespace sagebrush
