// The kernels of BatchNormBackend against the reference in double, for the harness that comes
// before.

#include <sagebrush/backend/batch_norm_backend.hpp>

namespace {

/// Every kernel of one training step, in which all rows but the last count.
struct BatchNormScenario {
  sb::Layout layout;
  bool relu = false;

  template <class B, class Operands>
  void operator()(B& backend, Operands& operands) const {
    using R = typename Operands::Real;
    const sb::Layout row{1, layout.channels};
    const auto x = operands.coarse_input(layout);  // No output is within rounding of ReLU's kink.
    const auto dy = operands.input(layout);
    const auto sink = [&](bool adds) { return operands.real_sink(row, adds).view.data; };
    const sb::kernel::BatchNorm<R> norm{sink(false),
                                        sink(false),
                                        operands.real_input(row).data,
                                        operands.real_input(row).data,
                                        relu,
                                        sink(true),
                                        sink(true)};
    const sb::kernel::RunningStatistics<R> running{sink(true), sink(true), 0.01, 0.25};
    std::fill_n(running.variance, layout.channels, R{2});
    const std::size_t rows = layout.rows - std::min<std::size_t>(layout.rows, 1);
    const sb::kernel::ChannelSums sums{operands.array(2 * layout.channels, std::nan("")),
                                       static_cast<double>(rows * layout.positions())};
    backend.channel_sums(decltype(x){x.data, layout.with_rows(rows)}, sums.values);
    backend.batch_norm_statistics(sums, running, norm);
    backend.batch_norm(x, norm, operands.output(layout));
    backend.batch_norm_gradient_sums(x, norm, dy, sums.values);
    backend.batch_norm_backward(x, norm, dy, sums, rows, operands.sink(layout, relu));
  }
};

}  // namespace

TEST_CASE("Batch normalisation's kernels conform") {
  const sb::Layout layout = GENERATE(sb::Layout{0, 3}, sb::Layout{1, 4}, sb::Layout{9, 3},
                                     sb::Layout{3, 8, {2, 3, 7}}, sb::Layout{5, 75, {1, 3, 6}});
  INFO(sb::detail::layout_text(layout));
  test::check_every_precision(BatchNormScenario{layout, layout.channels > 4});
}

TEST_CASE(
    "Batch normalisation's variance is accurate far from zero, and skips what is not finite") {
  test::check_conformance([](auto& backend, auto& operands) {
    using R = typename std::decay_t<decltype(operands)>::Real;
    const auto x = operands.coarse_input({1500, 3});
    for (R& value : x.flat()) value = 30000 + (value / 8);
    x.data[2] = INFINITY;
    const sb::kernel::ChannelSums sums{operands.array(6, 0.0), 1500};
    const std::span<R> moments = operands.array(6, R{0});
    const sb::kernel::RunningStatistics<R> running{operands.real_sink({1, 3}, true).view.data,
                                                   operands.real_sink({1, 3}, true).view.data, 0,
                                                   1};
    running.variance[2] = R{1} / 16;
    backend.channel_sums(x, sums.values);
    backend.batch_norm_statistics(sums, running,
                                  sb::kernel::BatchNorm<R>{moments.data(), &moments[3]});
    operands.wait();
    CHECK(running.variance[2] == R{1} / 16);
    double sum = 0;
    double squares = 0;
    for (std::size_t i = 0; i < 1500; ++i) {
      const double value = x.data[3 * i] - 30000;
      sum += value;
      squares += value * value;
    }
    CHECK(std::abs((running.variance[0] * 1499 / (squares - (sum * sum / 1500))) - 1) < 1e-4);
    running.variance[2] = 100;  // Sets the scale of the comparison with the oracle.
  });
}

TEST_CASE("The products of elements conform") {
  const sb::Layout layout = GENERATE(sb::Layout{0, 3}, sb::Layout{3, 3}, sb::Layout{4, 551});
  test::check_every_precision([&](auto& backend, auto& operands) {
    const auto a = operands.input(layout);
    const auto b = operands.input(layout);
    backend.multiply_elements(a, b, operands.sink(layout, false));
    backend.multiply_elements(a, b, operands.sink(layout, true));
    const auto totals = operands.real_sink({1, 2}, true).view;
    backend.add_inner_product(a, b, totals.data);
    backend.add_inner_product(a, a, totals.data + 1);
  });
}
