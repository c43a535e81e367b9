#pragma once

// What batch_norm.inl defines. Every array is device memory.

#include <cstddef>
#include <span>

#include "sagebrush/backend/batch_norm_backend.hpp"
#include "sagebrush/cuda/detail/arrays.hpp"
#include "sagebrush/cuda/detail/engine.hpp"

namespace sagebrush::detail::gpu::layers {

/// With no `dy`, they are channel_sums()'s. With one, they are batch_norm_gradient_sums()'s.
void batch_norm_sums(Engine& engine, const Layout& layout, In x,
                     const kernel::BatchNorm<float>& norm, In dy, std::span<double> sums);
void batch_norm_statistics(Engine& engine, const kernel::ChannelSums& sums,
                           const kernel::RunningStatistics<float>& running,
                           const kernel::BatchNorm<float>& norm);
void batch_norm(Engine& engine, const Layout& layout, In x, const kernel::BatchNorm<float>& norm,
                Out out);
void batch_norm_backward(Engine& engine, const Layout& layout, In x,
                         const kernel::BatchNorm<float>& norm, In dy,
                         const kernel::ChannelSums& sums, std::size_t counted_rows, Out dx);

void multiply_elements(Engine& engine, std::size_t size, In a, In b, Out out);
void add_inner_product(Engine& engine, std::size_t size, In a, In b, float* total);

}  // namespace sagebrush::detail::gpu::layers
