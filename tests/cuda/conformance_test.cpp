#include "cuda/conformance.hpp"
// For that backend.
#include "backend/conformance.inl"

static_assert(sb::Backend<sb::Cuda> && sb::Backend<sb::Cuda, sb::bf16> &&
              sb::Backend<sb::Cuda, sb::fp16>);
static_assert(!sb::Backend<sb::Cuda, double>);

TEST_CASE("The GPU reads rows in place at any alignment") {
  SKIP_WITHOUT_GPU();
  for (const sb::Layout& layout :
       {sb::Layout{5, 16}, {5, 12}, {5, 9, {1, 2, 8}}, {5, 2, {1, 1, 3}}}) {
    test::SmallGpu small;
    for (std::size_t code = 0; code < sb::detail::dtype_names.size(); ++code) {
      const auto dtype = static_cast<sb::DType>(code);
      INFO(sb::detail::layout_text(layout) << " of " << name_of(dtype));
      const StoredInput stored(dtype, layout);
      std::vector<std::byte*> addresses;
      for (const auto& row : stored.bytes) {
        const std::size_t skip = addresses.size() == 3 ? size_of(dtype) : 0;
        addresses.push_back(small.allocate(row.size() + skip) + skip);
        std::copy(row.begin(), row.end(), addresses.back());
      }
      sb::StoredRows in_place = stored.rows;
      in_place.addresses = addresses.data();
      in_place.on_device = true;

      const auto scenario = [&](auto& b, auto& m, const sb::StoredRows& rows) {
        const test::RandomBlock block(m.random, 5, 4, 11, true);
        b.gather(rows, m.output(layout));
        b.gather_aggregate(rows, block.edges(), sb::Reduce::mean, m.output(layout.with_rows(4)));
        return m.results();
      };
      sb::Reference oracle;
      test::Operands<double> exact;
      test::Operands<float> operands(false, &small);
      test::check_against(scenario(small.cuda, operands, in_place),
                          scenario(oracle, exact, stored.rows));
    }
  }
}

TEST_CASE("The GPU reads the last row of a tensor past 2 to the 32 elements") {
  SKIP_WITHOUT_GPU();
  constexpr sb::NodeId last = (1U << 29U) + 1;
  constexpr sb::Layout layout{last + 1, 8};
  test::SmallGpu small;
  SKIP_IF(gpu::free_device_memory() < sb::GiB(9), "the GPU is too small");
  sb::Budget budget(sb::GiB(9));
  const gpu::DeviceMemory memory(budget, "rows", layout.size() * sizeof(sb::bf16));
  const sb::TensorView<sb::bf16> x{memory.as<sb::bf16>().data(), layout};
  std::vector<sb::bf16> row;
  for (const float value : {1.F, 2.F, 3.F, 4.F, 5.F, 6.F, 7.F, 8.F}) row.emplace_back(value);
  small.cuda.copy(x.by_node()[last].data(), row.data(), 16);

  test::Operands<sb::bf16> m(true, &small);
  const std::vector<sb::EdgeId> offsets = {0, 1};
  const std::vector<sb::NodeId> sources = {last};
  small.cuda.aggregate(x, {offsets, sources}, sb::Reduce::sum, m.output({1, 8}));
  const std::byte* const address = memory.data() + (std::size_t{last} * 16);
  const sb::Layout image{1, 2, {1, 2, 2}};
  small.cuda.gather({&address, sb::DType::bfloat16, image, nullptr, true}, m.output(image));
  small.cuda.pair_scores(x, {sources, sources}, m.real_sink({1, 1}, false).view);
  CHECK(m.results() == test::Results{{1, 2, 3, 4, 5, 6, 7, 8}, {1, 5, 2, 6, 3, 7, 4, 8}, {204}});
}

TEST_CASE("The GPU passes NaN through ReLU and maxima, and keeps a large mean precise") {
  SKIP_WITHOUT_GPU();
  test::SmallGpu small;
  test::Operands<float> m(false, &small);
  const sb::TensorView<float> x = m.input({3, 1});
  x.data[1] = NAN;
  const std::vector<sb::EdgeId> offsets = {0, 3};
  const std::vector<sb::NodeId> sources = {0, 1, 2};
  const auto y = m.input({5, 1}).flat();
  const auto one = [&](std::size_t i) { return sb::TensorView<float>{&y[i], {1, 1}}; };
  small.cuda.relu({&x.data[1], {1, 1}}, one(0));
  small.cuda.aggregate(x, {offsets, sources}, sb::Reduce::max, one(1));
  small.cuda.pool({x.data, {1, 1, {1, 1, 3}}}, sb::Reduce::max, one(2));
  constexpr sb::Layout volume{1, 1, {48, 48, 64}};
  small.cuda.pool({m.array(volume.size(), 0.1F).data(), volume}, sb::Reduce::mean, one(3));
  m.wait();
  CHECK((std::isnan(y[0]) && std::isnan(y[1]) && std::isnan(y[2])));
  CHECK(std::abs(y[3] - 0.1F) < 1e-7F);
}

TEST_CASE("The GPU sums a tall, narrow weight gradient in many parts") {
  test::check_conformance([](auto& b, auto& m) {
    constexpr std::size_t rows = 17'003;
    using T = ScalarOf<decltype(m)>;
    const sb::kernel::Term<T> term{
        m.input({rows, 2}), {}, m.real_sink({1, 2}, true).view.by_node()};
    b.linear_weight_gradient({&term, 1}, m.input({rows, 1}), sb::kernel::Gate<T>(),
                             m.real_sink({1, 1}, true).view.flat());
  });
}

TEST_CASE("Products on the GPU round floats only if TF32 is asked for") {
  SKIP_WITHOUT_GPU();
  for (const bool tf32 : {false, true}) {
    const auto scenario = [](auto& b, auto& m) {
      const sb::kernel::Term<ScalarOf<decltype(m)>> term{m.input({64, 64}),
                                                         m.real_input({64, 64}).by_node()};
      b.linear({&term, 1}, {}, m.output({64, 64}));
      return m.results()[0];
    };
    sb::Reference oracle;
    test::Operands<double> exact;
    test::SmallGpu small(tf32);
    test::Operands<float> operands(false, &small);
    const double error =
        test::relative_error(scenario(small.cuda, operands), scenario(oracle, exact));
    CHECK(error < (tf32 ? 3e-3 : 3e-6));
    if (test::emulated()) CHECK((error > 3e-6) == tf32);
  }
}
