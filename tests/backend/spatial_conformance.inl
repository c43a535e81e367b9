// The kernels of SpatialBackend against the reference in double. The including file defines
// check().

#include <sagebrush/backend/spatial.hpp>

#include "backend/operands.hpp"

namespace {

/// Calls kernels on any backend with operands of any type.
struct SpatialScenario {
  enum class Kernels : std::uint8_t { convolution, pooling, transposition, normalization };

  Kernels kernels;
  sb::Layout in;
  std::size_t out = 0;
  sb::kernel::Window window{};
  bool fused = false;  ///< Whether to use every option: accumulation, bias, gate and so on.

  /// Against the oracle, on the including file's backends.
  void check() const;

  template <class T, class B>
  test::Results run(B& backend, bool short_inputs = false) const {
    test::Operands<T> operands(short_inputs);
    (*this)(backend, operands);
    return operands.results();
  }

  template <class B, class T>
  void operator()(B& backend, test::Operands<T>& operands) const {
    if (kernels == Kernels::convolution) convolve(backend, operands);
    if (kernels == Kernels::pooling) pool(backend, operands);
    if (kernels == Kernels::normalization) normalize(backend, operands);
    if (kernels == Kernels::transposition) {
      const auto x = operands.input(in);
      backend.transpose_rows(x, operands.sink(in, fused));
    }
  }

  template <class B, class T>
  void convolve(B& backend, test::Operands<T>& operands) const {
    const sb::Layout layout{in.rows, out, window.output(in.grid)};
    const std::size_t columns = in.channels * window.taps();
    const sb::kernel::Term<T> term{operands.input(in),
                                   operands.real_input({out, columns}).by_node(),
                                   operands.real_sink({out, columns}, true).view.by_node()};
    const auto dy = operands.input(layout);
    sb::kernel::Epilogue<T> epilogue;
    sb::kernel::Gate<T> gate;
    std::span<sb::Real<T>> bias_gradient;
    const std::vector<sb::NodeId> nodes = test::Random(4).ids(in.rows, 1U << 30U);
    if (fused) {
      epilogue = {operands.real_input({1, out}).flat(),
                  true,
                  {0.25F, sb::RandomKey(3), nodes, layout.row_size()}};
      gate = {operands.input(layout).data, 2};
      bias_gradient = operands.real_sink({1, out}, true).view.flat();
    }
    backend.convolve(term, window, epilogue, operands.output(layout));
    backend.convolve_input_gradient(dy, term.weight, window, operands.sink(in, fused));
    backend.convolve_weight_gradient(term, window, dy, gate, bias_gradient);
  }

  template <class B, class T>
  void pool(B& backend, test::Operands<T>& operands) const {
    const sb::Layout layout{in.rows, in.channels, window.output(in.grid)};
    const auto x = operands.coarse_input(in);
    const auto dy = operands.input(layout);
    const auto winners = operands.template array<std::uint32_t>(layout.size(), 0);
    for (const sb::Reduce reduce : {sb::Reduce::max, sb::Reduce::mean}) {
      std::uint32_t* const taps = reduce == sb::Reduce::max ? winners.data() : nullptr;
      backend.pool_windows(x, window, reduce, operands.output(layout), taps);
      backend.pool_windows_backward(dy, window, reduce, taps, operands.sink(in, fused));
    }
  }

  template <class B, class T>
  void normalize(B& backend, test::Operands<T>& operands) const {
    const auto x = operands.input(in);
    const auto dy = operands.input(in);
    const std::size_t n = in.channels;
    const sb::kernel::Norm<T> norm{
        operands.real_input({1, n}).flat(), operands.real_input({1, n}).flat(), 0.125F,
        operands.real_sink({1, n}, true).view.flat(), operands.real_sink({1, n}, true).view.flat()};
    backend.layer_norm(x, norm, operands.output(in));
    backend.layer_norm_backward(x, norm, dy, operands.sink(in, fused));
    backend.layer_norm_backward(x, norm, dy, sb::Sink<T>{});
  }
};

using SpatialKind = SpatialScenario::Kernels;
constexpr sb::kernel::Window spatial_3x3{{1, 3, 3}, {}, {0, 1, 1}};
constexpr sb::kernel::Window spatial_uneven{{2, 3, 4}, {1, 2, 3}, {1, 0, 2}};

SpatialScenario spatial_conv(const sb::Layout& in, std::size_t out,
                             const sb::kernel::Window& window, bool fused = true) {
  return {SpatialKind::convolution, in, out, window, fused};
}

/// Its patches are mostly padding, so it makes several tasks from little arithmetic.
SpatialScenario spatial_many_slabs() {
  return spatial_conv({50, 32, {1, 1, 3}}, 2, {{1, 1, 2}, {1, 1, 100}, {0, 0, 200}});
}

}  // namespace

TEST_CASE("Convolution kernels conform for every small kernel and stride and padding") {
  const std::size_t size = GENERATE(1U, 2U, 3U, 4U);
  const std::size_t stride = GENERATE(1U, 2U, 3U, 7U);
  for (std::size_t padding = 0; padding <= size + 1; ++padding) {
    INFO("stride " << stride << ", padding " << padding);
    const sb::kernel::Window window{{1, 1, size}, {1, 1, stride}, {0, 0, padding}};
    spatial_conv({2, 3, {1, 1, 5}}, 4, window, padding % 2 == 0).check();
  }
}

TEST_CASE("Convolution kernels conform with every dimension different") {
  const bool fused = GENERATE(false, true);
  spatial_conv({2, 3, {4, 7, 8}}, 5, spatial_uneven, fused).check();
  spatial_conv({3, 1, {5, 4, 7}}, 2, {{3, 2, 1}, {2, 3, 1}, {1, 2, 0}}, fused).check();
  spatial_conv({0, 3, {4, 7, 8}}, 5, spatial_uneven, fused).check();
}

TEST_CASE("Convolution kernels conform past each register tile and depth block") {
  const std::size_t channels = GENERATE(8U, 23U, 48U, 131U);
  spatial_conv({1, 2, {1, 1, 13}}, channels, {{1, 1, 2}}).check();
  spatial_conv({2, channels, {1, 1, 5}}, 3, {{1, 1, 2}}).check();
}

TEST_CASE("Convolution kernels conform where boxes are cut short") {
  const SpatialScenario scenario =
      GENERATE(spatial_conv({1, 1, {1, 1, 1031}}, 2, {{1, 1, 3}, {1, 1, 2}, {0, 0, 1}}),
               spatial_conv({1, 2, {1, 35, 19}}, 1, spatial_3x3),
               spatial_conv({1, 1, {17, 9, 15}}, 1, {{2, 2, 2}, {2, 1, 1}, {1, 0, 0}}),
               spatial_conv({67, 2, {1, 2, 3}}, 3, spatial_3x3));
  scenario.check();
}

TEST_CASE("Convolution kernels conform where tasks share a slab and with a vast stride") {
  spatial_conv({1, 73, {1, 3, 2}}, 2, spatial_3x3).check();
  constexpr std::size_t vast = 1U << 30U;
  spatial_conv({2, 2, {2, 3, 2}}, 3, {{1, 2, 2}, {vast, vast, vast}, {vast, vast, vast}}).check();
}

TEST_CASE("Spatial kernels add up the gradients of several slabs") {
  spatial_many_slabs().check();
  SpatialScenario{SpatialKind::normalization, {6, 64, {1, 9, 10}}}.check();
}

TEST_CASE("Window pooling kernels conform") {
  const bool fused = GENERATE(false, true);
  SpatialScenario{SpatialKind::pooling, {2, 3, {4, 7, 8}}, 0, spatial_uneven, fused}.check();
  SpatialScenario{SpatialKind::pooling, {1, 261, {1, 3, 2}}, 0, spatial_3x3, fused}.check();
  SpatialScenario{SpatialKind::pooling, {3, 2, {1, 1, 12}}, 0, {{1, 1, 2}, {1, 1, 4}}, fused}
      .check();
  // Windows that tile the grid.
  SpatialScenario{SpatialKind::pooling, {3, 8, {4, 6, 8}}, 0, {{2, 3, 2}, {2, 3, 2}}, fused}
      .check();
  SpatialScenario{SpatialKind::pooling, {0, 3, {4, 7, 8}}, 0, spatial_uneven, fused}.check();
}

TEST_CASE("Window pooling kernels conform where a line takes several pieces") {
  const bool fused = GENERATE(false, true);
  const sb::kernel::Window window = GENERATE(sb::kernel::Window{{1, 1, 2}, {1, 1, 2}},
                                             sb::kernel::Window{{1, 2, 5}, {1, 1, 2}, {0, 1, 2}},
                                             sb::kernel::Window{{1, 1, 3}, {1, 1, 7}, {0, 0, 1}},
                                             sb::kernel::Window{{1, 1, 40}, {1, 1, 33}, {0, 0, 9}});
  SpatialScenario{SpatialKind::pooling, {1, 53, {1, 2, 83}}, 0, window, fused}.check();
}

TEST_CASE("Window pooling kernels conform where a position takes several pieces") {
  SpatialScenario{SpatialKind::pooling, {1, 1061, {1, 2, 3}}, 0, spatial_3x3, true}.check();
}

TEST_CASE("Transposition and normalisation kernels conform") {
  const SpatialKind kind = GENERATE(SpatialKind::transposition, SpatialKind::normalization);
  for (const sb::Layout& layout : std::vector<sb::Layout>{
           {0, 3}, {2, 1, {1, 1, 3}}, {2, 3, {4, 5, 7}}, {2, 37, {1, 5, 7}}, {3, 300, {1, 1, 2}}}) {
    SpatialScenario{.kernels = kind, .in = layout, .fused = layout.channels % 2 == 1}.check();
  }
}
