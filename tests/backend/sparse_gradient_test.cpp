#include "backend/backends.hpp"

TEST_CASE("The weight gradient that skips zeros conforms", "[threads]") {
  struct Shape {
    std::size_t rows;
    std::vector<std::size_t> inputs;
    std::size_t out;
  };
  // The least that takes it; strips across terms; and past a chunk, a slab and each block.
  for (const Shape& shape :
       {Shape{256, {64}, 32}, {289, {37, 50, 30}, 35}, {258, {130, 131}, 33}, {257, {67}, 259}}) {
    INFO(shape.rows << " rows of " << shape.inputs.front() << " to " << shape.out);
    const bool gated = shape.rows % 2 == 1;
    const auto scenario = [&](auto& b, auto& m) {
      using T = std::remove_pointer_t<decltype(m.input({}).data)>;
      const sb::Layout out{shape.rows, shape.out};
      std::vector<sb::kernel::Term<T>> terms;
      terms.reserve(shape.inputs.size());
      for (const std::size_t in : shape.inputs) {
        terms.push_back({m.input(out.with_channels(in)), m.real_input({shape.out, in}).by_node(),
                         m.real_sink({shape.out, in}, true).view.by_node()});
      }
      const auto dy = m.input(out);
      const auto y = m.coarse_input(out);
      for (std::size_t i = 0; !gated && i < out.size(); ++i) {
        // The first column has no zeros, and the second nothing else.
        const std::size_t column = i % shape.out;
        if (column == 1 || (column != 0 && static_cast<float>(y.data[i]) <= 0)) dy.data[i] = T(0);
      }
      const sb::kernel::Gate<T> gate{gated ? y.data : nullptr, 1.5};
      b.linear_weight_gradient(terms, dy, gate, m.real_sink({1, shape.out}, true).view.flat());
      if constexpr (std::is_same_v<decltype(b), sb::Cpu&>) {
        sb::Budget budget(sb::MiB(1));
        sb::detail::cpu::Executor executor(budget, 1, executor_of(b).micro);
        CHECK(sb::detail::cpu::SparseWeightGradient<T>(executor, terms, dy.by_node(), gate, {})
                  .is_faster());
      }
    };
    test::check_conformance(scenario);
    if (shape.out == 35) test::check_half_conformance(scenario);
  }
}
