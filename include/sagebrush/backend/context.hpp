#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "sagebrush/backend/backend.hpp"
#include "sagebrush/backend/detail/buffer.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/detail/arena.hpp"
#include "sagebrush/core/detail/data_record.hpp"
#include "sagebrush/core/detail/parameter_groups.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/core/half.hpp"
#include "sagebrush/core/machine.hpp"
#include "sagebrush/core/random.hpp"

namespace sagebrush {

template <class Ctx>
class Tape;
template <class Ctx, class U = typename Ctx::Scalar>
class Tensor;
template <class Ctx>
class Parameter;

namespace detail {
template <class Ctx>
class Checkpoint;

/// Chooses the constructor of a Context that reads another's parameters.
struct SharingWith {};
}  // namespace detail

/// Gradients in fp16 would underflow, so Tape::backward scales them up, and optimizers down again.
/// A step whose gradients overflow is skipped, and halves the scale.
struct LossScaling {
  bool enabled = true;
  float initial = 65536;
  std::size_t growth_interval = 2000;  ///< The scale doubles after so many finite steps in a row.
};

struct ContextOptions {
  std::uint64_t seed = 0;      ///< Decides initial weights, shuffling, sampling and dropout.
  std::size_t memory = 0;      ///< The budget in bytes. 0: default_memory().
  std::size_t threads = 0;     ///< Compute threads; they never change a result. 0: one per core.
  LossScaling loss_scaling{};  ///< Only for fp16.
};

/// One training run's backend, seed, memory budget and parameters. T is the type of activations
/// and their gradients: float, bf16 or fp16. Parameters and sums are in Real<T>.
///
/// It must outlive all that is made from it, and serves one thread at a time. Optimizers update
/// every parameter of their context, so models that train apart need a context each.
template <class B, class T = float>
  requires Backend<B, T>
class Context {
 public:
  using BackendType = B;
  using Scalar = T;
  static constexpr bool scales_loss = std::is_same_v<T, fp16>;

  explicit Context(const ContextOptions& options = {}, const typename B::Options& backend = {})
      : key_(options.seed),
        own_budget_(options.memory != 0 ? options.memory : default_memory()),
        budget_(own_budget_),
        threads_(thread_count(options.threads)),
        backend_(budget_, threads_, backend) {
    if constexpr (std::is_same_v<T, bf16> && requires { backend_.check_bf16(); })
      backend_.check_bf16();
    if constexpr (scales_loss) start_scaling(options.loss_scaling);
  }

  /// For the library: a context of one thread that shares the budget of `owner`. Making the owner's
  /// model again in it gives a model that reads the owner's parameters, and has its scaling. Its
  /// tapes may only evaluate. The owner must outlive it, and must not train or make parameters.
  Context(detail::SharingWith /*tag*/, Context& owner)
      : key_(owner.key_),
        own_budget_(0),
        budget_(owner.budget_),
        backend_(budget_, 1, typename B::Options()),
        data_record_(owner.data_record_) {
    parameters_.share(owner.parameters_);
    gradients_.share(owner.gradients_);
  }

  B& backend() { return backend_; }
  Budget& budget() { return budget_; }
  RandomKey key() const { return key_; }
  /// For the library: the compute threads that it was given.
  std::size_t threads() const { return threads_; }

  /// What parameters, optimizer state, activations and scratch are charged to. For a backend that
  /// computes on the host, it is budget() itself.
  Budget& device_budget() { return detail::device_budget_of(backend_, budget_); }

  /// Every parameter's values, end to end, in the backend's memory. Making a parameter moves them.
  std::span<Real<T>> parameters() const { return parameters_.span(); }

  /// Their gradients, in the same order. Backward passes add to them and optimizers clear them.
  /// They are loss_scale() times too large.
  std::span<Real<T>> gradients() const { return gradients_.span(); }

  /// 1 without loss scaling. Blocks.
  float loss_scale() {
    float scale = 1;
    if (loss_scaler() != nullptr) backend_.copy(&scale, &loss_scaler()->scale, sizeof(scale));
    return scale;
  }

  /// For writing optimizers: in the backend's memory, or null without loss scaling.
  kernel::LossScaler* loss_scaler() const { return scaler_.span().data(); }

  /// The most that the backend's kernels may take from device_budget(), for these parameters.
  std::size_t scratch_bytes() const { return scratch_bytes_; }

  /// For the library: allows for one product of several parameters that lie side by side, and
  /// together have this shape.
  void expect_product(std::size_t rows, std::size_t columns) {
    const std::size_t half = (columns + 1) / 2;  // A backend allows for two terms.
    scratch_bytes_ = std::max(scratch_bytes_, backend_.scratch_bytes(rows, half));
    parameter_groups_.products.push_back({.rows = rows, .columns = half});
  }

  /// For the library: the schema and the preprocessing of the model that has these parameters.
  detail::DataRecord& data_record() { return data_record_; }
  detail::ParameterGroups& parameter_groups() { return parameter_groups_; }

  void clear_gradients() { backend_.zero(gradients().data(), gradients().size_bytes()); }

  /// Gives back the memory that the largest tape so far has left in reserve.
  void trim() {
    if (tape_is_open_) detail::fail("Context::trim: a tape is alive; let it go out of scope first");
    activations_.release();
    host_arrays_.release();
    records_.release();
    backend_.trim();
  }

 private:
  friend class Tape<Context>;
  template <class, class>
  friend class Tensor;
  friend class Parameter<Context>;

  static std::size_t thread_count(std::size_t wanted) {
    constexpr std::size_t most = 1024;
    if (wanted > most) detail::fail("Context: ", wanted, " threads; ask for at most ", most);
    return wanted != 0 ? wanted : usable_cores();
  }

  void start_scaling(const LossScaling& options) {
    using kernel::LossScaler;
    if (!options.enabled) return;
    const bool in_range =
        options.initial >= LossScaler::least && options.initial <= LossScaler::most;
    if (!in_range || options.growth_interval == 0) {
      detail::fail("Context: a loss scale of ", options.initial, " that grows every ",
                   options.growth_interval, " steps; give a scale from ", LossScaler::least, " to ",
                   LossScaler::most, ", and at least one step");
    }
    const LossScaler scaler{.scale = options.initial, .growth_interval = options.growth_interval};
    scaler_.grow(1);
    backend_.copy(loss_scaler(), &scaler, sizeof(scaler));
  }

  RandomKey key_;
  Budget own_budget_;
  Budget& budget_;  // Its own, unless it shares another context's.
  std::size_t threads_ = 1;
  B backend_;

  detail::Buffer<B, Real<T>> parameters_{backend_, budget_, "the parameters"};
  detail::Buffer<B, Real<T>> gradients_{backend_, budget_, "the parameters' gradients"};
  detail::Buffer<B, kernel::LossScaler> scaler_{backend_, budget_, "the loss scaler's counters"};

  std::size_t scratch_bytes_ = KiB(64);
  detail::DataRecord data_record_;
  detail::ParameterGroups parameter_groups_;

  typename B::Arena activations_{device_budget(), "a step's activations", device_budget().limit()};
  detail::Arena host_arrays_{budget_, "a step's arrays on the host"};
  detail::Arena records_{budget_, "the tape's records", MiB(64)};
  std::size_t parameters_used_ = 0;  // By the open tape: all lie before this offset.
  std::uint64_t generation_ = 0;     // The number of tapes that have ended.
  bool tape_is_open_ = false;
};

}  // namespace sagebrush
