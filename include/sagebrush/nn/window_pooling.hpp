#pragma once

#include <cstddef>
#include <cstdint>

#include "sagebrush/backend/spatial.hpp"
#include "sagebrush/nn/tape.hpp"
#include "sagebrush/nn/window.hpp"

namespace sagebrush {

struct PoolingOptions {
  PerAxis size = 2;
  PerAxis stride = 0;   ///< 0: the size.
  PerAxis padding = 0;  ///< At most half the size.
  /// Spatial axes: 1, 2 or 3. 0: as many as the lists above have. If none is a list, those of the
  /// input, less any leading ones of length 1.
  std::size_t axes = 0;
};

namespace detail {

[[gnu::noinline]] inline CheckedWindow pooling_window(const char* operation,
                                                      const PoolingOptions& options,
                                                      const Grid& input) {
  const CheckedWindow window(operation, options.size,
                             options.stride == 0 ? options.size : options.stride, options.padding,
                             options.axes, fewest_axes(input));
  for (std::size_t axis = 0; axis < window.axes(); ++axis) {
    if (2 * options.padding[axis] <= options.size[axis]) continue;
    fail(operation, ": padding of ", options.padding[axis], " for a window of ", options.size[axis],
         "; give at most half the window");
  }
  return window;
}

template <class Ctx>
Tensor<Ctx> pool_windows(const char* operation, const Tensor<Ctx>& x, const PoolingOptions& options,
                         Reduce reduce) {
  static_assert(SpatialBackend<typename Ctx::BackendType, typename Ctx::Scalar>);
  Tape<Ctx>& tape = x.tape();
  const CheckedWindow window = pooling_window(operation, options, x.layout().grid);
  const auto y = tape.allocate(window.output(x.layout()));
  std::uint32_t* winners = nullptr;
  if (reduce == Reduce::max && x.needs_gradient() && tape.training()) {
    winners = tape.template allocate<std::uint32_t>(y.layout.size()).data();
  }
  tape.backend().pool_windows(x.values(), window.get(), reduce, y, winners);
  return tape.record(y, x.needs_gradient(), [&tape, x, window, reduce, winners](auto dy) {
    tape.backend().pool_windows_backward(dy, window.get(), reduce, winners, tape.gradient_of(x));
  });
}

}  // namespace detail

/// Each window's maximum. As in PyTorch, the first position that ties gets all of its gradient.
template <class Ctx>
Tensor<Ctx> max_pool(const Tensor<Ctx>& x, const PoolingOptions& options = {}) {
  return detail::pool_windows("max_pool", x, options, Reduce::max);
}

/// Each window's mean. As in PyTorch, padding counts as zeros.
template <class Ctx>
Tensor<Ctx> average_pool(const Tensor<Ctx>& x, const PoolingOptions& options = {}) {
  return detail::pool_windows("average_pool", x, options, Reduce::mean);
}

}  // namespace sagebrush
