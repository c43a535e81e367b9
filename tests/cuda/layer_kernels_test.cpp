// The kernels of the concepts that refine Backend on the GPU, against the reference in double.

#include "cuda/conformance.hpp"
// For that backend.
#include "backend/batch_norm_conformance.inl"
#include "backend/edge_conformance.inl"
#include "backend/spatial_conformance.inl"

static_assert(sb::SpatialBackend<sb::Cuda> && sb::SpatialBackend<sb::Cuda, sb::bf16> &&
              sb::SpatialBackend<sb::Cuda, sb::fp16>);
static_assert(sb::EdgeBackend<sb::Cuda> && sb::EdgeBackend<sb::Cuda, sb::bf16> &&
              sb::EdgeBackend<sb::Cuda, sb::fp16>);

static_assert(sb::BatchNormBackend<sb::Cuda> && sb::BatchNormBackend<sb::Cuda, sb::bf16> &&
              sb::BatchNormBackend<sb::Cuda, sb::fp16>);

namespace {

void SpatialScenario::check() const {
  INFO(sb::detail::layout_text(in) << " to " << out << ", " << window.taps() << " taps");
  test::check_conformance(*this);
}

}  // namespace

TEST_CASE("Spatial kernels on the GPU conform in every precision, by channels and by packs") {
  const std::size_t channels = GENERATE(3U, 8U);
  const sb::Layout in{2, channels, {3, 5, 6}};
  for (const SpatialKind kind : {SpatialKind::convolution, SpatialKind::pooling,
                                 SpatialKind::transposition, SpatialKind::normalization}) {
    test::check_every_precision(SpatialScenario{kind, in, channels + 4, spatial_uneven, true});
  }
}

TEST_CASE("Layer normalisation on the GPU conforms when one slab takes every position") {
  SpatialScenario{SpatialKind::normalization, {33, 6200}}.check();  // Its sums fill the room.
}

TEST_CASE("Convolution on the GPU conforms with many slabs") {
  spatial_conv({1, 2, {1, 1, 16700}}, 2, {}, false).check();
}

TEST_CASE("Transposition on the GPU conforms for long thin matrices") {
  SpatialScenario{SpatialKind::transposition, {2, 1100, {1, 1, 1}}}.check();
  SpatialScenario{SpatialKind::transposition, {2, 2, {1, 1, 530}}}.check();
}

TEST_CASE("A maximum over windows on the GPU keeps NaN and minus infinity") {
  SKIP_WITHOUT_GPU();
  test::SmallGpu small;
  test::Operands<float> m(false, &small);
  const auto x = m.input({1, 1, {1, 1, 5}});
  const std::array<float, 5> values = {-INFINITY, NAN, 5, 1, 2};
  std::copy(values.begin(), values.end(), x.data);
  const auto y = m.input({1, 1, {1, 1, 3}});
  const auto winners = m.array<std::uint32_t>(3, 9);
  small.cuda.pool_windows(x, {{1, 1, 2}, {1, 1, 2}, {0, 0, 1}}, sb::Reduce::max, y, winners.data());
  m.wait();
  CHECK((y.data[0] == -INFINITY && std::isnan(y.data[1]) && y.data[2] == 2));
  CHECK(test::vector_of(winners) == std::vector<std::uint32_t>{1, 0, 1});
}

TEST_CASE("A window on the GPU refuses a row with too many positions") {
  SKIP_WITHOUT_GPU();
  test::SmallGpu small;
  const sb::TensorView<float> x{nullptr, {0, 1, {2048, 1024, 1024}}};
  CHECK_FAILS(small.cuda.pool_windows(x, {}, sb::Reduce::max, x, nullptr), "positions in a row");
}
