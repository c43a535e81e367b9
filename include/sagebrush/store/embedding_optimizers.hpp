#pragma once

// Optimizers for embedding tables. A step changes only the rows that have a gradient: the others
// keep their values and their state. The defaults are PyTorch's, but for the learning rates.

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <variant>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace sagebrush {

/// As torch.optim.SGD.
struct SparseSgd {
  float lr = 0.01F;
};

/// As torch.optim.SparseAdam: the bias is corrected by the table's steps, and not by the row's.
struct SparseAdam {
  float lr = 0.01F;
  float beta1 = 0.9F;
  float beta2 = 0.999F;
  float epsilon = 1e-8F;
};

/// As torch.optim.Adagrad (Duchi, Hazan and Singer, 2011).
struct SparseAdaGrad {
  float lr = 0.01F;
  float epsilon = 1e-10F;
};

/// As torch.optim.RMSprop would be with each row a parameter of its own.
struct SparseRmsProp {
  float lr = 0.01F;
  float alpha = 0.99F;
  float epsilon = 1e-8F;
};

using SparseOptimizer = std::variant<SparseSgd, SparseAdam, SparseAdaGrad, SparseRmsProp>;

namespace detail {

/// Any SparseOptimizer's settings. Saved tables hold these bytes.
struct SparseRule {
  enum class Kind : std::uint32_t { sgd, adam, adagrad, rmsprop };  // NOLINT(*-enum-size)

  static SparseRule of(const SparseSgd& o) { return {.kind = Kind::sgd, .lr = o.lr}; }
  static SparseRule of(const SparseAdam& o) {
    return {Kind::adam, o.lr, o.beta1, o.beta2, o.epsilon};
  }
  static SparseRule of(const SparseAdaGrad& o) { return {Kind::adagrad, o.lr, 0, 0, o.epsilon}; }
  static SparseRule of(const SparseRmsProp& o) {
    return {Kind::rmsprop, o.lr, 0, o.alpha, o.epsilon};
  }
  static SparseRule of(const SparseOptimizer& any) {
    return std::visit([](const auto& o) { return of(o); }, any);
  }

  /// The numbers that it keeps for each value.
  std::size_t states() const {
    if (kind == Kind::sgd) return 0;
    return kind == Kind::adam ? 2 : 1;
  }

  const char* square_decay_name() const { return kind == Kind::adam ? "beta2" : "alpha"; }

  friend const char* name_of(Kind which) {
    constexpr std::array names = {"SparseSgd", "SparseAdam", "SparseAdaGrad", "SparseRmsProp"};
    return names.at(static_cast<std::size_t>(which));
  }

  Kind kind = Kind::sgd;
  float lr = 0;
  float mean_decay = 0;
  float square_decay = 0;
  float epsilon = 1;
};

/// One step of a rule, to be taken on any number of rows.
class SparseStep {
 public:
  /// `number` counts from 1.
  SparseStep(const SparseRule& rule, std::size_t width, std::uint64_t number)
      : rule_(rule), width_(width) {
    if (rule.kind != SparseRule::Kind::adam) return;
    const auto bias = [&](double decay) {
      return 1 - std::pow(decay, static_cast<double>(number));
    };
    rule_.lr *= static_cast<float>(std::sqrt(bias(rule.square_decay)) / bias(rule.mean_decay));
  }

  /// `record` is a row's values, then their squared gradients, then their mean gradients, as far as
  /// the rule has them. There is one copy of this code, so that it rounds alike wherever the row
  /// lies.
  [[gnu::noinline]] void apply(float* record, const float* gradient) const {
    const SparseRule r = rule_;
    switch (r.kind) {
      case SparseRule::Kind::sgd:
        sweep<1>(record, gradient, [r](Quad g, auto& x) { x[0] -= r.lr * g; });
        break;
      case SparseRule::Kind::adam:
        sweep<3>(record, gradient, [r](Quad g, auto& x) {
          x[1] += (1 - r.square_decay) * ((g * g) - x[1]);
          x[2] += (1 - r.mean_decay) * (g - x[2]);
          x[0] -= r.lr * x[2] / (root(x[1]) + r.epsilon);
        });
        break;
      case SparseRule::Kind::adagrad:
        sweep<2>(record, gradient, [r](Quad g, auto& x) {
          x[1] += g * g;
          x[0] -= r.lr * g / (root(x[1]) + r.epsilon);
        });
        break;
      case SparseRule::Kind::rmsprop:
        sweep<2>(record, gradient, [r](Quad g, auto& x) {
          x[1] += (1 - r.square_decay) * ((g * g) - x[1]);
          x[0] -= r.lr * g / (root(x[1]) + r.epsilon);
        });
        break;
    }
  }

 private:
  // Compilers do not vectorise std::sqrt by themselves, because it sets errno.
  static constexpr std::size_t lanes = 4;
  using Quad [[gnu::vector_size(lanes * sizeof(float))]] = float;

  static Quad root(Quad v) {
#ifdef __SSE__
    return _mm_sqrt_ps(v);
#else
    for (std::size_t i = 0; i < lanes; ++i) v[i] = std::sqrt(v[i]);
    return v;
#endif
  }

  template <std::size_t Arrays, class Update>
  void sweep(float* record, const float* gradient, Update update) const {
    const auto take = [&, width = width_](std::size_t at, auto count) {
      const std::size_t bytes = count * sizeof(float);
      Quad g{};
      std::array<Quad, Arrays> x{};
      std::memcpy(&g, gradient + at, bytes);
      for (std::size_t k = 0; k < Arrays; ++k) std::memcpy(&x[k], record + (k * width) + at, bytes);
      update(g, x);
      for (std::size_t k = 0; k < Arrays; ++k) std::memcpy(record + (k * width) + at, &x[k], bytes);
    };
    const std::size_t whole = width_ / lanes * lanes;
    for (std::size_t at = 0; at < whole; at += lanes)
      take(at, std::integral_constant<std::size_t, lanes>());
    if (whole != width_) take(whole, width_ % lanes);
  }

  SparseRule rule_;
  std::size_t width_;
};

}  // namespace detail
}  // namespace sagebrush
