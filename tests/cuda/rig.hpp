#pragma once

#include <cstddef>
#include <sagebrush/cuda/detail/arena.hpp>
#include <sagebrush/cuda/detail/device.hpp>
#include <sagebrush/cuda/detail/stream.hpp>
#include <span>
#include <type_traits>
#include <vector>

namespace gpu = sagebrush::detail::gpu;

namespace test {

/// A stream and device memory for one test.
struct Rig {
  template <class T>
  std::span<T> allocate(std::size_t count) {
    return sagebrush::detail::allocate<T>(arena, count);
  }

  template <class T>
  std::span<T> upload(const std::vector<T>& values) {
    const std::span<T> copy = allocate<T>(values.size());
    stream.copy(copy.data(), values.data(), copy.size_bytes());
    return copy;
  }

  /// Blocks.
  template <class T>
  auto download(std::span<T> values) const {
    std::vector<std::remove_const_t<T>> copy(values.size());
    stream.copy(copy.data(), values.data(), values.size_bytes());
    stream.synchronize();
    return copy;
  }

  gpu::Device device = gpu::open_device();
  sagebrush::Budget budget{sagebrush::GiB(1)};
  gpu::Stream stream{};
  gpu::DeviceArena arena{budget, "a test's arrays"};
};

}  // namespace test
