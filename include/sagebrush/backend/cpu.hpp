#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string_view>
#include <type_traits>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/backend/cpu/aggregate.hpp"
#include "sagebrush/backend/cpu/batch_norm.hpp"
#include "sagebrush/backend/cpu/dispatch.hpp"
#include "sagebrush/backend/cpu/edge_kernels.hpp"
#include "sagebrush/backend/cpu/executor.hpp"
#include "sagebrush/backend/cpu/isa.hpp"
#include "sagebrush/backend/cpu/loss.hpp"
#include "sagebrush/backend/cpu/max_backward.hpp"
#include "sagebrush/backend/cpu/pairs.hpp"
#include "sagebrush/backend/cpu/pool.hpp"
#include "sagebrush/backend/cpu/pooled_sage.hpp"
#include "sagebrush/backend/cpu/precision.hpp"
#include "sagebrush/backend/cpu/product.hpp"
#include "sagebrush/backend/cpu/reverse.hpp"
#include "sagebrush/backend/cpu/sparse_weight_gradient.hpp"
#include "sagebrush/backend/cpu/sums.hpp"
#include "sagebrush/backend/cpu/weight_gradient.hpp"
#include "sagebrush/backend/detail/host_memory.hpp"

namespace sagebrush {

struct CpuOptions {
  Isa isa = Isa::best;
};

/// The tuned CPU backend, with activations in float, bf16 or fp16, and arithmetic in float. The
/// Backend concept says what each kernel computes.
class Cpu : public detail::HostMemory, public detail::cpu::EdgeKernels {
  // T is deduced from a kernel's output alone, so that its inputs may convert to const.
  template <class T>
  using In = std::type_identity_t<TensorView<const T>>;
  template <class T>
  using Terms = std::type_identity_t<std::span<const kernel::Term<T>>>;
  using ElementRun = detail::cpu::ElementRun;

 public:
  using Options = CpuOptions;

  Cpu(Budget& budget, std::size_t threads, const Options& options = {})
      : Cpu(budget, threads, detail::cpu::microkernels_for(options.isa)) {}

  std::string_view name() const { return executor_.micro.name; }
  std::size_t threads() const { return executor_.pool.size(); }

  std::size_t scratch_bytes(std::size_t rows, std::size_t columns) const {
    return scratch_bytes(rows, columns, threads());
  }
  static std::size_t scratch_bytes(std::size_t rows, std::size_t columns, std::size_t threads) {
    const std::size_t packed =
        detail::round_up(rows, 16) * detail::round_up(columns, 16) * sizeof(float);
    return Arena::footprint(KiB(16) +
                            std::max(packed, detail::cpu::WeightGradient<float>::scratch_bytes(
                                                 rows, columns, threads)));
  }
  void trim() { executor_.scratch.release(); }

  template <detail::cpu::Storage T = float>
  void gather(const StoredRows& rows, TensorView<T> out) {
    reduce_rows<T>(rows, nullptr, Reduce::sum, {out});
  }
  template <detail::cpu::Storage T = float>
  void gather_aggregate(const StoredRows& rows, const Adjacency& edges, Reduce reduce,
                        TensorView<T> out) {
    reduce_rows<T>(rows, &edges, reduce, {out});
  }
  template <detail::cpu::Storage T = float>
  void aggregate(In<T> x, const Adjacency& edges, Reduce reduce, TensorView<T> out) {
    reduce_rows<T>(x, &edges, reduce, {out});
  }
  void sum_with_own(TensorView<const float> x, const kernel::OwnAndNeighbors& terms,
                    Sink<float> out) {
    detail::cpu::sum_with_own(executor_, {x.by_node(), terms, out.view.data, out.accumulate});
  }
  static void reverse(const Adjacency& edges, Reduce reduce, const kernel::Reversed& out) {
    detail::cpu::reverse(edges, reduce, out);
  }
  template <detail::cpu::Storage T = float>
  void aggregate_backward(In<T> dy, const Adjacency& reversed, Sink<T> dx) {
    reduce_rows(dy, &reversed, Reduce::sum, dx);
  }
  template <detail::cpu::Storage T = float>
  void aggregate_max_backward(In<T> x, In<T> y, TensorView<T> dy, const Adjacency& edges,
                              const Adjacency& reversed, Sink<T> dx) {
    detail::cpu::aggregate_max_backward(executor_, x.by_node(), y.by_node(), dy.by_node(), edges,
                                        reversed, dx);
  }

  template <detail::cpu::Storage T = float>
  void linear(Terms<T> terms, const kernel::Epilogue<T>& epilogue, TensorView<T> out) {
    detail::cpu::TallProduct<T>(executor_, terms, detail::cpu::WeightOrder::transposed, epilogue,
                                {out})
        .run();
  }
  template <detail::cpu::Storage T = float>
  void linear_input_gradient(In<T> dy, Rows<const float> weight, Sink<T> dx) {
    const kernel::Term<T> term{.input = dy, .weight = weight};
    detail::cpu::TallProduct<T>(executor_, {&term, 1}, detail::cpu::WeightOrder::as_stored, {}, dx)
        .run();
  }
  template <detail::cpu::Storage T = float>
  void linear_weight_gradient(Terms<T> terms, In<T> dy, kernel::Gate<T> gate,
                              std::span<float> bias_gradient) {
    const Rows<const T> rows = dy.by_position();
    detail::cpu::SparseWeightGradient<T> sparse(executor_, terms, rows, gate, bias_gradient);
    if (sparse.is_faster()) {
      sparse.run();
    } else {
      detail::cpu::WeightGradient<T>(executor_, terms, rows, gate, bias_gradient).run();
    }
  }

  template <detail::cpu::Storage T = float>
  void add(In<T> x, Sink<T> out) {
    scale(x, {}, out);
  }
  template <class From, detail::cpu::Storage T>
  void scale(TensorView<From> x, kernel::Factor<float> factor, Sink<T> out) {
    elementwise(x.data, out, [&](const ElementRun& part, std::size_t) {
      executor_.micro.scale(part, factor.product());
    });
  }
  template <detail::cpu::Storage T = float>
  void relu(In<T> x, TensorView<T> out) {
    elementwise(x.data, Sink<T>{out},
                [&](const ElementRun& part, std::size_t) { executor_.micro.relu(part); });
  }
  template <detail::cpu::Storage T = float>
  void relu_backward(kernel::Gate<T> gate, In<T> dy, Sink<T> dx) {
    elementwise(dy.data, dx, [&](const ElementRun& part, std::size_t first) {
      detail::cpu::Room<T> room;
      const float* const output =
          widen(executor_.micro, gate.output + first, part.length, room.data());
      executor_.micro.gate(part, {output, gate.scale});
    });
  }
  template <detail::cpu::Storage T = float>
  void dropout(In<T> x, kernel::Dropout mask, Sink<T> out) {
    elementwise(x.data, out, [&](const ElementRun& part, std::size_t first) {
      executor_.micro.dropout(part, mask, first);
    });
  }

  template <detail::cpu::Storage T>
  void multiply_elements(In<T> a, In<T> b, Sink<T> out) {
    elementwise(a.data, out, [&](const ElementRun& part, std::size_t first) {
      detail::cpu::Room<T> room;
      executor_.micro.scale_each(part,
                                 widen(executor_.micro, b.data + first, part.length, room.data()));
    });
  }
  template <class T>
  void add_inner_product(In<std::remove_const_t<T>> a, TensorView<T> b, float* total) {
    *total += static_cast<float>(
        detail::cpu::inner_product<std::remove_const_t<T>>(executor_, a.flat(), b.data));
  }

  template <class T>
  void channel_sums(TensorView<T> x, std::span<double> sums) {
    detail::cpu::BatchNormPass<std::remove_const_t<T>>(executor_, x).sums(sums);
  }
  static void batch_norm_statistics(const kernel::ChannelSums& sums,
                                    const kernel::RunningStatistics<float>& running,
                                    const kernel::BatchNorm<float>& norm) {
    for (std::size_t c = 0; c < sums.channels(); ++c) running.settle(c, sums, norm);
  }
  template <detail::cpu::Storage T>
  void batch_norm(In<T> x, const kernel::BatchNorm<float>& norm, TensorView<T> out) {
    detail::cpu::BatchNormPass<T>(executor_, x, nullptr, {out}).forward(norm);
  }
  template <class T>
  void batch_norm_gradient_sums(In<std::remove_const_t<T>> x, const kernel::BatchNorm<float>& norm,
                                TensorView<T> dy, std::span<double> sums) {
    detail::cpu::BatchNormPass<std::remove_const_t<T>>(executor_, x, dy.data)
        .gradient_sums(norm, sums);
  }
  template <detail::cpu::Storage T>
  void batch_norm_backward(In<T> x, const kernel::BatchNorm<float>& norm, In<T> dy,
                           const kernel::ChannelSums& sums, std::size_t counted_rows, Sink<T> dx) {
    detail::cpu::BatchNormPass<T>(executor_, x, dy.data, dx)
        .backward(norm, sums, counted_rows * x.layout.positions());
  }

  template <detail::cpu::Storage T = float>
  void pool(In<T> x, Reduce reduce, TensorView<T> out) {
    detail::cpu::pool(executor_, x, reduce, out.by_node());
  }
  template <detail::cpu::Storage T = float>
  void pool_backward(In<T> x, In<T> y, In<T> dy, Reduce reduce, Sink<T> dx) {
    detail::cpu::pool_backward(executor_, x, y.by_node(), dy.by_node(), reduce, dx);
  }

  template <detail::cpu::Storage T = float>
  void pooled_sage(const kernel::PooledSage& layer, TensorView<T> out) {
    detail::cpu::PooledSage<T>(executor_, layer, out.by_node()).run();
  }
  template <detail::cpu::Storage T = float>
  void pooled_sage_gradient(const kernel::PooledSage& layer, In<T> dy,
                            const kernel::PooledSage::Gradients& out) {
    detail::cpu::pooled_sage_gradient(executor_, layer, dy.by_node(), out);
  }

  template <class T>
  void cross_entropy(TensorView<T> logits, const kernel::Classes& classes, TensorView<float> loss) {
    *loss.data =
        detail::cpu::cross_entropy<std::remove_const_t<T>>(executor_, logits.by_node(), classes);
  }
  template <detail::cpu::Storage T = float>
  void cross_entropy_backward(In<T> logits, const kernel::Classes& classes, In<float> dloss,
                              Sink<T> dx) {
    detail::cpu::cross_entropy_backward(executor_, logits.by_node(), classes, *dloss.data, dx);
  }

  template <class T>
  void target_loss(TensorView<T> x, const Targets& targets, kernel::Penalty penalty,
                   TensorView<float> loss) {
    *loss.data =
        detail::cpu::target_loss<std::remove_const_t<T>>(executor_, x.by_node(), targets, penalty);
  }
  template <detail::cpu::Storage T = float>
  void target_loss_backward(In<T> x, const Targets& targets, kernel::Penalty penalty,
                            In<float> dloss, Sink<T> dx) {
    detail::cpu::target_loss_backward(executor_, x.by_node(), targets, penalty, *dloss.data, dx);
  }

  template <class T>
  void pair_scores(TensorView<T> x, const kernel::Pairs& pairs, TensorView<float> scores) {
    detail::cpu::pair_scores<std::remove_const_t<T>>(executor_, x.by_node(), pairs, scores.data);
  }
  static void list_partners(const kernel::Pairs& pairs, In<float> weights,
                            const kernel::Reversed& out) {
    detail::cpu::list_partners(pairs, weights.data, out);
  }

  void prepare_step(const kernel::StepPlan<float>& plan) {
    plan.decide(plan.needs_norm() ? detail::cpu::sum_of_squares(executor_, plan.gradients) : 0);
  }
  void sgd(const kernel::SgdStep<float>& step) {
    if (skipped(step)) return;
    executor_.for_ranges(step.values.size(), 2, [&](std::size_t first, std::size_t end) {
      executor_.micro.sgd(step, first, end - first);
    });
  }
  void adam(const kernel::AdamStep<float>& step) {
    if (skipped(step)) return;
    executor_.for_ranges(step.values.size(), 4, [&](std::size_t first, std::size_t end) {
      executor_.micro.adam(step, first, end - first);
    });
  }

 protected:
  Cpu(Budget& budget, std::size_t threads, const detail::cpu::Microkernels& microkernels)
      : EdgeKernels(budget, threads, microkernels) {}

 private:
  template <class Step>
  static bool skipped(const Step& step) {
    if (step.control->skip) zero(step.gradients.data(), step.gradients.size_bytes());
    return step.control->skip;
  }

  template <class T, class Source>
  void reduce_rows(const Source& rows, const Adjacency* edges, Reduce reduce, Sink<T> out) {
    detail::cpu::Aggregation<T>(executor_.micro, detail::cpu::SourceRows(rows), edges, reduce, out)
        .run(executor_);
  }

  template <class From, class T>
  void elementwise(const From* x, Sink<T> out,
                   detail::FunctionRef<void(const ElementRun&, std::size_t)> body) {
    executor_.for_ranges(out.view.layout.size(), 1, [&](std::size_t first, std::size_t end) {
      in_floats(executor_.micro, x + first, out.view.data + first, end - first, out.accumulate,
                [&](const ElementRun& part, std::size_t at) { body(part, first + at); });
    });
  }
};

}  // namespace sagebrush
