// The kernels of BatchNormBackend, on every backend, against the reference in double.

#include <numeric>

#include "backends.hpp"
// For those backends.
#include "backend/batch_norm_conformance.inl"

static_assert(sb::BatchNormBackend<sb::Cpu> && sb::BatchNormBackend<sb::Cpu, sb::bf16> &&
              sb::BatchNormBackend<sb::Cpu, sb::fp16>);
static_assert(sb::BatchNormBackend<sb::Reference> && sb::BatchNormBackend<sb::Reference, double>);

TEST_CASE("Batch normalisation's sums have the same bits on any number of threads") {
  test::Operands<float> operands;
  const auto x = operands.input({4200, 64});  // Three slabs.
  std::vector<double> expected(129);
  sb::Reference::channel_sums(x, std::span(expected).first(128));
  expected.back() = std::accumulate(&expected[64], &expected[128], 0.0);
  std::vector<std::vector<double>> results;
  sb::Budget budget(sb::MiB(8));
  for (const std::size_t threads : {1U, 3U}) {
    sb::Cpu cpu(budget, threads);
    std::vector<double>& sums = results.emplace_back(128);
    cpu.channel_sums(x, sums);
    float squares = 0;
    cpu.add_inner_product(x, x, &squares);
    CHECK(test::relative_error(sums, std::span(expected).first(128)) < 1e-6);
    CHECK(std::abs((squares / expected.back()) - 1) < 1e-6);
    sums.push_back(squares);
  }
  CHECK(results[0] == results[1]);
}

TEST_CASE("The sum of a node and its neighbours conforms, also on the reversed edges") {
  test::Random random(4);
  const test::RandomBlock block(random, 9, 6, 20, GENERATE(false, true));
  const std::size_t width = GENERATE(3U, 8U, 123U);
  test::check_conformance([&](auto& backend, auto& operands) {
    using R = typename std::decay_t<decltype(operands)>::Real;
    const float own = 1.25F;
    const sb::kernel::Reversed reversed = operands.lists(9, block.sources.size());
    backend.reverse(block.edges(), sb::Reduce::sum, reversed);
    for (const bool is_back : {false, true}) {
      const sb::Adjacency edges = is_back ? sb::Adjacency(reversed) : block.edges();
      const auto x = operands.input({is_back ? 6U : 9U, width});
      const auto out = operands.sink({edges.rows(), width}, is_back);
      if constexpr (requires { backend.sum_with_own(x, {}, out); }) {
        backend.sum_with_own(x, {edges, &own, 0.5F}, out);
      } else {
        std::vector<R> sums(out.view.layout.size());
        const sb::TensorView<R> view{sums.data(), out.view.layout};
        backend.aggregate(x, edges, sb::Reduce::sum, view);
        backend.scale(view, {0.5}, out);
        backend.scale(sb::TensorView<R>{x.data, {6, width}}, {own},
                      sb::Sink<R>{{out.view.data, {6, width}}, true});
      }
    }
  });
}
