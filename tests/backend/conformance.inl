// The conformance suite. Whoever includes it first defines, for the backends that it tests,
// test::check_conformance(), test::check_half_conformance() and test::check_every_precision().

#include <sagebrush/core/detail/convert.hpp>

#include "backend/operands.hpp"

namespace {

using sb::Layout;
using sb::Reduce;

template <class Operands>
using ScalarOf = typename std::remove_reference_t<Operands>::Scalar;

/// One node's layout: under a vector, ragged, and past each of the drivers' tiles and spans.
const std::vector<Layout>& row_layouts() {
  static const std::vector<Layout> layouts = {{1, 1},
                                              {1, 7},
                                              {1, 100},
                                              {1, 4101},
                                              {1, 3, {1, 1, 5}},
                                              {1, 8, {1, 4, 4}},
                                              {1, 1, {3, 4, 5}},
                                              {1, 19, {1, 7, 37}}};
  return layouts;
}

/// Rows of random numbers in some dtype, each in an allocation of its own.
struct StoredInput {
  StoredInput(sb::DType dtype, const Layout& layout) {
    test::Random random(7);
    sb::detail::visit_dtype(dtype, [&]<class S>(S) {
      for (std::size_t v = 0; v < layout.rows; ++v) {
        auto& row = bytes.emplace_back(layout.row_size() * sizeof(S));
        for (S& value : std::span(reinterpret_cast<S*>(row.data()), layout.row_size())) {
          if constexpr (std::is_integral_v<S>) {
            value = static_cast<S>(random.below(1U << 16U));
            if constexpr (std::is_same_v<S, std::int16_t>) value /= 32;  // Sums must fit fp16.
          } else {
            value = S(random.real());
          }
        }
        addresses.push_back(row.data());
      }
    });
    rows = {addresses.data(), dtype, layout};
    if (dtype != sb::DType::int8) return;
    for (std::size_t c = 0; c < layout.channels; ++c) scales.push_back(1.5F + random.real());
    rows.scales = scales.data();
  }

  std::vector<std::vector<std::byte>> bytes;
  std::vector<const std::byte*> addresses;
  std::vector<float> scales;
  sb::StoredRows rows;
};

/// Rows whose channels lie far from zero and differ little, with the centers and scales that undo
/// that. Floats are Unix times within a day or so, and doubles differ by less than a float
/// resolves.
struct OffsetInput {
  OffsetInput(sb::DType dtype, const Layout& layout) {
    test::Random random(9);
    sb::detail::visit_dtype(dtype, [&]<class S>(S) {
      constexpr std::array<std::array<double, 2>, 8> by_dtype = {{{1.7e9, 86400},
                                                                  {1.7e9, 20},
                                                                  {30000, 900},
                                                                  {1e6, 1e5},
                                                                  {-70, 30},
                                                                  {180, 40},
                                                                  {26000, 300},
                                                                  {52000, 300}}};
      const auto [middle, spread] = by_dtype.at(static_cast<std::size_t>(dtype));
      for (std::size_t c = 0; c < layout.channels; ++c) {
        centers.push_back(static_cast<float>(middle * (1 + (random.real() / 8))));
        scales.push_back(static_cast<float>((1.5 + random.real()) / spread));
      }
      for (std::size_t v = 0; v < layout.rows; ++v) {
        auto* const row =
            reinterpret_cast<S*>(bytes.emplace_back(layout.row_size() * sizeof(S)).data());
        for (std::size_t i = 0; i < layout.row_size(); ++i) {
          const double value = centers[i / layout.positions()] + (spread * random.real());
          row[i] = S(static_cast<sb::detail::Arithmetic<S>>(value));
        }
        addresses.push_back(bytes.back().data());
      }
    });
    rows = {.addresses = addresses.data(),
            .dtype = dtype,
            .layout = layout,
            .scales = scales.data(),
            .centers = centers.data()};
  }

  std::vector<std::vector<std::byte>> bytes;
  std::vector<const std::byte*> addresses;
  std::vector<float> centers;
  std::vector<float> scales;
  sb::StoredRows rows;
};

struct ProductShape {
  std::size_t rows;
  std::vector<std::size_t> inputs;
  std::size_t out;
};

/// Every remainder of the register tile, and past each block, chunk and slab of the drivers.
std::vector<ProductShape> product_shapes() {
  std::vector<ProductShape> shapes = {
      {0, {3}, 4},   {1, {1}, 1},        {50, {100, 100}, 47}, {13, {300, 270}, 20},
      {9, {5}, 300}, {1100, {8, 8}, 32}, {130, {260}, 270},    {7, {1, 2, 3, 4, 5, 6}, 9}};
  test::Random random(3);
  for (std::size_t rows = 2; rows < 16; ++rows) {
    shapes.push_back({rows, {1 + random.below(14)}, 1 + random.below(80)});
  }
  return shapes;
}

}  // namespace

TEST_CASE("Conformance: gather and aggregate from stored rows of every dtype") {
  for (const Layout& row : row_layouts()) {
    for (std::size_t code = 0; code < sb::detail::dtype_names.size(); ++code) {
      INFO(sb::detail::layout_text(row) << " of " << name_of(static_cast<sb::DType>(code)));
      const StoredInput stored(static_cast<sb::DType>(code), row.with_rows(6));
      const auto scenario = [&](auto& b, auto& m) {
        const test::RandomBlock block(m.random, 6, 3, row.size() > 1000 ? 3 : 20, code % 2 == 1);
        b.gather(stored.rows, m.output(row.with_rows(2)));
        for (const Reduce reduce : {Reduce::mean, Reduce::sum, Reduce::max}) {
          b.gather_aggregate(stored.rows, block.edges(), reduce, m.output(row.with_rows(3)));
        }
      };
      test::check_conformance(scenario);
      // Rounding comes after the conversion, so two dtypes will do: one of them has scales.
      if (code == 0 || stored.rows.scales != nullptr) test::check_half_conformance(scenario);
    }
  }
}

TEST_CASE("Conformance: stored rows are centered before they are summed or rounded") {
  for (const Layout& row : row_layouts()) {
    for (std::size_t code = 0; code < sb::detail::dtype_names.size(); ++code) {
      const auto dtype = static_cast<sb::DType>(code);
      // The drivers' tiles do not depend on the dtype.
      if (row.size() > 1000 && dtype != sb::DType::float32) continue;
      INFO(sb::detail::layout_text(row) << " of " << name_of(dtype));
      const OffsetInput stored(dtype, row.with_rows(4));
      // No edges, a few, and a hub.
      const std::size_t hub = row.size() > 10 ? 18 : 300;
      const std::vector<sb::EdgeId> offsets = {0, 0, 3, 3 + hub};
      test::Random random(5);
      const std::vector<sb::NodeId> sources = random.ids(offsets.back(), 4);
      const std::vector<float> weights = random.reals(code % 2 == 0 ? sources.size() : 0);
      const auto scenario = [&](auto& b, auto& m) {
        b.gather(stored.rows, m.output(row.with_rows(2)));
        for (const Reduce reduce : {Reduce::mean, Reduce::sum, Reduce::max}) {
          b.gather_aggregate(stored.rows, {offsets, sources, weights}, reduce,
                             m.output(row.with_rows(3)));
        }
      };
      test::check_conformance(scenario);
      if (dtype == sb::DType::float32 || dtype == sb::DType::int16 || dtype == sb::DType::uint16)
        test::check_half_conformance(scenario);
    }
  }
}

TEST_CASE("Conformance: aggregation and its gradient", "[threads]") {
  const Reduce reduce = GENERATE(Reduce::mean, Reduce::sum, Reduce::max);
  const bool variant = GENERATE(false, true);
  for (const Layout& row : row_layouts()) {
    INFO(sb::detail::layout_text(row));
    test::check_every_precision(
        [&](auto& b, auto& m) {
          const std::size_t count = row.size() == 100 ? 400 : 5;
          const test::RandomBlock block(m.random, count + 3, count, 18, variant);
          const auto x = m.coarse_input(row.with_rows(count + 3));
          const auto y = m.output(row.with_rows(count));
          b.aggregate(x, block.edges(), reduce, y);
          const auto reversed = m.lists(block.num_sources, block.sources.size());
          b.reverse(block.edges(), reduce, reversed);
          const auto dy = m.input(y.layout);
          const auto dx = m.sink(x.layout, variant);
          if (reduce == Reduce::max) {
            b.aggregate_max_backward(x, y, dy, block.edges(), reversed, dx);
          } else {
            b.aggregate_backward(dy, reversed, dx);
          }
        },
        reduce == Reduce::max ? 1 : 0);  // Tied rows' shares are kept where dy was.
  }
}

TEST_CASE("Conformance: aggregation into and out of hubs") {
  const Reduce reduce = GENERATE(Reduce::mean, Reduce::max);
  const Layout row{1, GENERATE(3U, 8U)};
  test::check_every_precision(
      [&](auto& b, auto& m) {
        test::RandomBlock block(m.random, 6, 4, 700, true);
        // A second hub, whose ends are multiples of a power of two.
        for (const std::size_t end : {768U, 1024U}) {
          while (block.sources.size() < end) {
            block.sources.push_back(static_cast<sb::NodeId>(m.random.below(6)));
            block.weights.push_back(m.random.below(2) == 0 ? 0.5F : -1);
          }
          block.offsets.push_back(end);
        }
        const auto x = m.input(row.with_rows(6));
        const auto y = m.output(x.layout);
        b.aggregate(x, block.edges(), reduce, y);
        const auto reversed = m.lists(6, block.sources.size());
        b.reverse(block.edges(), reduce, reversed);
        const auto dy = m.input(y.layout);
        if (reduce == Reduce::max) {
          b.aggregate_max_backward(x, y, dy, block.edges(), reversed, m.sink(x.layout, false));
        } else {
          b.aggregate_backward(dy, reversed, m.sink(x.layout, false));
        }
      },
      reduce == Reduce::max ? 1 : 0);
}

TEST_CASE("Conformance: the product and its gradients", "[threads]") {
  const bool variant = GENERATE(false, true);
  for (const ProductShape& shape : product_shapes()) {
    INFO(shape.rows << " rows of " << shape.inputs.front() << " to " << shape.out);
    const std::vector<sb::NodeId> nodes = test::Random(4).ids(shape.rows, 1U << 30U);
    const auto scenario = [&](auto& b, auto& m) {
      using T = ScalarOf<decltype(m)>;
      const Layout out{shape.rows, shape.out};
      std::vector<sb::kernel::Term<T>> terms;
      terms.reserve(shape.inputs.size());
      for (const std::size_t in : shape.inputs) {
        terms.push_back({m.input(out.with_channels(in)), m.real_input({shape.out, in}).by_node(),
                         m.real_sink({shape.out, in}, true).view.by_node()});
      }
      const auto dy = m.input(out);
      sb::kernel::Epilogue<T> epilogue;
      sb::kernel::Gate<T> gate;
      std::span<sb::Real<T>> bias_gradient;
      if (variant) {
        epilogue = {
            m.real_input({1, shape.out}).flat(), true, {0.25F, sb::RandomKey(1), nodes, shape.out}};
        gate = {m.coarse_input(out).data, 1.5};
        bias_gradient = m.real_sink({1, shape.out}, true).view.flat();
      }
      b.linear(terms, epilogue, m.output(out));
      b.linear_input_gradient(dy, terms[0].weight, m.sink(terms[0].input.layout, variant));
      b.linear_weight_gradient(terms, dy, gate, bias_gradient);
    };
    test::check_conformance(scenario);
    // The smaller shapes pass the same edges of the code for halves.
    if (shape.rows * shape.inputs.front() * shape.out < 1'000'000)
      test::check_half_conformance(scenario);
  }
}

TEST_CASE("Conformance: elementwise kernels", "[threads]") {
  const Layout layout{GENERATE(0U, 1U, 11U, 23'001U), 3};
  const bool accumulate = GENERATE(false, true);
  const std::vector<sb::NodeId> nodes = test::Random(4).ids(layout.rows, 1U << 30U);
  test::check_every_precision([&](auto& b, auto& m) {
    using T = ScalarOf<decltype(m)>;
    const auto x = m.input(layout);
    b.add(x, m.sink(layout, accumulate));
    b.scale(x, {0.7F, m.array(1, sb::Real<T>{3}).data()}, m.sink(layout, accumulate));
    b.scale(x, {0.7F}, m.real_sink(layout, accumulate));
    b.scale(m.real_input(layout), {0.7F}, m.sink(layout, accumulate));
    b.relu(x, m.output(layout));
    b.dropout(x, {0.3F, sb::RandomKey(2)}, m.sink(layout, accumulate));
    b.dropout(x, {0.3F, sb::RandomKey(2), nodes, layout.row_size()}, m.sink(layout, accumulate));
    const sb::kernel::Gate<T> gate{m.coarse_input(layout).data, 2};
    b.relu_backward(gate, x, m.sink(layout, accumulate));
    const auto in_place = m.sink(layout, true).view;
    b.relu_backward(gate, in_place, sb::Sink<T>{in_place});
  });
}

TEST_CASE("Conformance: pooling and its gradient") {
  const Reduce reduce = GENERATE(Reduce::mean, Reduce::sum, Reduce::max);
  const bool accumulate = GENERATE(false, true);
  for (const Layout& row : row_layouts()) {
    INFO(sb::detail::layout_text(row));
    test::check_every_precision([&](auto& b, auto& m) {
      const auto x = m.coarse_input(row.with_rows(3));
      const auto y = m.output({3, row.channels});
      b.pool(x, reduce, y);
      const auto dy = m.input(y.layout);
      b.pool_backward(x, y, dy, reduce, m.sink(x.layout, accumulate));
    });
  }
}

TEST_CASE("Conformance: cross-entropy and its gradient", "[threads]") {
  const Layout layout = GENERATE(Layout{2, 2}, Layout{5, 3}, Layout{300, 47});
  const bool variant = GENERATE(false, true);
  test::check_every_precision([&](auto& b, auto& m) {
    std::vector<sb::Label> values(layout.rows);
    for (sb::Label& label : values) label = static_cast<sb::Label>(m.random.below(layout.channels));
    values[0] = -1;
    std::vector<float> weights = m.random.reals(variant ? layout.rows : 0);
    for (float& weight : weights) weight += 1;
    const std::vector<float> class_weights = m.random.reals(variant ? layout.channels : 0);
    const sb::kernel::Classes labels{values, weights, class_weights, 2.5};
    const auto logits = m.input(layout);
    logits.by_node()[1][0] = ScalarOf<decltype(m)>(512);  // Overflows a naive softmax.
    values[1] = 1;
    b.cross_entropy(logits, labels, m.real_sink({1, 1}, false).view);
    const auto upstream = m.real_input({1, 1});
    b.cross_entropy_backward(logits, labels, upstream, m.sink(layout, variant));
  });
}

TEST_CASE("Conformance: losses on targets and their gradients", "[threads]") {
  const Layout layout = GENERATE(Layout{3, 1}, Layout{300, 19});
  const auto penalty = GENERATE(sb::kernel::Penalty::squared, sb::kernel::Penalty::logistic);
  const bool variant = layout.rows == 3;
  test::check_every_precision([&](auto& b, auto& m) {
    std::vector<float> values = m.random.reals(layout.size());
    for (float& value : values) value = std::abs(value);
    values[0] = std::nanf("");
    const std::vector<float> weights = m.random.reals(variant ? layout.rows : 0);
    const auto targets = sb::Targets(values, layout.channels, weights).as_part_of(7);
    const auto x = m.input(layout);
    x.data[1] = ScalarOf<decltype(m)>(variant ? 128 : -128);  // Overflows a naive sigmoid.
    b.target_loss(x, targets, penalty, m.real_sink({1, 1}, false).view);
    const auto upstream = m.real_input({1, 1});
    b.target_loss_backward(x, targets, penalty, upstream, m.sink(layout, variant));
  });
}

TEST_CASE("Conformance: scores of pairs and their gradient", "[threads]") {
  const Layout layout = GENERATE(Layout{5, 3}, Layout{4, 7, {1, 5, 31}});
  test::check_every_precision([&](auto& b, auto& m) {
    constexpr std::size_t count = 20;
    const auto left = m.random.ids(count, layout.rows - 1);
    const auto right = m.random.ids(count, layout.rows - 1);
    const auto x = m.input(layout);
    b.pair_scores(x, {left, right}, m.real_sink({count, 1}, false).view);
    const auto partners = m.lists(layout.rows, 2 * count);
    b.list_partners({left, right}, m.real_input({count, 1}), partners);
    b.aggregate_backward(x, partners, m.sink(layout, false));
  });
}

TEST_CASE("Conformance: optimizers", "[threads]") {
  const Layout layout{1, GENERATE(3U, 20'011U)};
  test::check_conformance([&](auto& b, auto& m) {
    using T = ScalarOf<decltype(m)>;
    const auto state = [&] { return m.sink(layout, true).view.flat(); };
    auto& scaler = m.array(1, sb::kernel::LossScaler{.scale = 4, .growth_interval = 1})[0];
    auto& control = m.array(1, sb::kernel::StepControl<T>{.steps = 2})[0];
    b.prepare_step(sb::kernel::StepPlan<T>{state(), 0.125, 0.875, 0.75, &scaler, &control});
    m.wait();
    *m.output({1, 1}).data = control.norm;
    b.sgd(sb::kernel::SgdStep<T>{state(), state(), {}, 0.125, 0, 0.25, &control});
    b.sgd(sb::kernel::SgdStep<T>{state(), state(), state(), 0.125, 0.75, 0, &control});
    for (const bool skip : {false, true}) {
      m.wait();
      control.skip = skip;
      const std::span<T> square = state();
      for (T& value : square) value = std::abs(value);
      b.adam(sb::kernel::AdamStep<T>{state(), state(), state(), square, 0.125, 0.875, 0.75, 0.0625,
                                     0.25, 0.5, &control});
    }
    b.sgd(sb::kernel::SgdStep<T>{state(), state(), state(), 0.125, 0.75, 0, &control});
  });
}
