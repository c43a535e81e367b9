// The spatial kernels of every backend and instruction set, against the reference in double.

#include "backend/spatial_conformance.inl"
#include "wide_convolutions.hpp"

static_assert(sb::SpatialBackend<sb::Cpu> && sb::SpatialBackend<sb::Cpu, sb::bf16>);
static_assert(!sb::SpatialBackend<sb::Cpu, double>);
static_assert(sb::SpatialBackend<sb::Reference> && sb::SpatialBackend<sb::Reference, double>);

namespace {

/// On each instruction set.
void SpatialScenario::check() const {
  INFO(sb::detail::layout_text(in) << " to " << out << ", " << window.taps() << " taps");
  sb::Reference reference;
  const test::Results expected = run<double>(reference);
  sb::Budget budget(sb::GiB(1));
  for (const sb::Isa isa : {sb::Isa::baseline, sb::Isa::avx2, sb::Isa::avx512}) {
    if (!sb::is_available(isa)) continue;
    sb::Cpu cpu(budget, 1, {.isa = isa});
    INFO(cpu.name());
    test::check_against(run<float>(cpu), expected);
  }
  test::WideConvolutions wide(budget, 1);
  test::check_against(run<float, sb::Cpu>(wide), expected);
}

/// Halves must give what floats do, rounded once.
template <class Half>
void check_spatial_half(const SpatialScenario& s) {
  sb::Budget budget(sb::GiB(1));
  sb::Cpu cpu(budget, 1);
  const test::Results floats = s.run<float>(cpu, true);
  const test::Results halves = s.run<Half>(cpu, true);
  for (std::size_t i = 0; i < floats.size(); ++i) {
    std::vector<double> rounded = floats[i];
    for (double& value : rounded) value = Half(static_cast<float>(value));
    const bool of_parameters = (s.kernels == SpatialKind::normalization && i < 2) ||
                               (s.kernels == SpatialKind::convolution && i + 2 < floats.size());
    CHECK((halves[i] == (of_parameters ? floats[i] : rounded)));
  }
}

/// The same bits at each thread count, in the memory that the planner sets aside.
void check_spatial_threads(const SpatialScenario& s,
                           std::initializer_list<std::size_t> counts = {1, 2, 4}) {
  test::Results first;
  for (const std::size_t threads : counts) {
    sb::Budget budget(sb::GiB(1));
    sb::Cpu cpu(budget, threads);
    const test::Results results = s.run<float>(cpu);
    if (threads == 1) first = results;
    CHECK((results == first));
    CHECK(budget.used() <=
          cpu.scratch_bytes(std::max<std::size_t>(s.out, 1), s.in.channels * s.window.taps()));
  }
}

}  // namespace

TEST_CASE("Convolution kernels conform with Winograd's algorithm") {
  const SpatialScenario scenario =
      GENERATE(spatial_conv({2, 9, {1, 5, 3}}, 10, spatial_3x3),
               spatial_conv({1, 8, {1, 6, 4}}, 17, {{1, 3, 3}, {}, {0, 0, 0}}, false),
               spatial_conv({1, 3, {2, 4, 3}}, 4, {{3, 3, 3}, {}, {1, 3, 1}}),
               spatial_conv({2, 11, {3, 3, 1}}, 13, {{2, 3, 1}, {}, {0, 1, 0}}),
               spatial_conv({1, 8, {1, 34, 33}}, 1, spatial_3x3));
  scenario.check();
}

TEST_CASE("Spatial kernels on halves round the float result once") {
  const bool fused = GENERATE(false, true);
  for (const SpatialScenario& scenario :
       {spatial_conv({2, 3, {4, 7, 8}}, 5, spatial_uneven, fused),
        spatial_conv({2, 9, {1, 5, 3}}, 10, spatial_3x3, fused),
        SpatialScenario{SpatialKind::pooling, {2, 3, {4, 7, 8}}, 0, spatial_uneven, fused},
        SpatialScenario{SpatialKind::transposition, {2, 37, {1, 5, 7}}, 0, {}, fused},
        SpatialScenario{SpatialKind::normalization, {2, 37, {1, 5, 7}}, 0, {}, fused}}) {
    check_spatial_half<sb::bf16>(scenario);
    check_spatial_half<sb::fp16>(scenario);
  }
}

TEST_CASE("Spatial kernels give the same bits at 1 and 2 and 4 threads", "[threads]") {
  const SpatialScenario scenario =
      GENERATE(spatial_conv({1, 16, {9, 10, 11}}, 2, {{1, 2, 2}, {5, 5, 5}, {20, 20, 20}}),
               spatial_many_slabs(),
               SpatialScenario{SpatialKind::pooling, {2, 16, {5, 9, 12}}, 0, spatial_uneven},
               SpatialScenario{SpatialKind::transposition, {9, 33, {1, 5, 7}}},
               SpatialScenario{SpatialKind::normalization, {11, 64, {1, 10, 10}}});
  check_spatial_threads(scenario);
}

TEST_CASE("Convolution kernels with many threads stay within the planner's scratch memory") {
  const SpatialScenario scenario = spatial_conv({1, 64, {1, 20, 20}}, 2, {{1, 1, 1}, {1, 2, 2}});
  check_spatial_threads(scenario, {1, 64});
}

TEST_CASE("A maximum over windows keeps NaN and minus infinity") {
  constexpr float low = -std::numeric_limits<float>::infinity();
  const std::vector<float> x = {low, std::nanf(""), 5, 1, 2};
  test::for_each_backend([&](auto& backend) {
    std::vector<float> y(3);
    std::vector<std::uint32_t> winners(3);
    backend.pool_windows({x.data(), {1, 1, {1, 1, 5}}}, {{1, 1, 2}, {1, 1, 2}, {0, 0, 1}},
                         sb::Reduce::max, sb::TensorView<float>{y.data(), {1, 1, {1, 1, 3}}},
                         winners.data());
    CHECK((y[0] == low && std::isnan(y[1]) && y[2] == 2));
    CHECK(winners == std::vector<std::uint32_t>{1, 0, 1});
  });
}
