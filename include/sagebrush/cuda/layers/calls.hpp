#pragma once

// What layers.cu defines. Every array is device memory, but for an Adjacency's.

#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/backend/edge_arguments.hpp"
#include "sagebrush/backend/spatial.hpp"
#include "sagebrush/cuda/detail/arrays.hpp"
#include "sagebrush/cuda/detail/engine.hpp"
#include "sagebrush/nn/detail/edge_rules.hpp"

namespace sagebrush::detail::gpu::layers {

/// Describes a convolution or a pooling: a window over rows of layout `in`, with `out` channels.
struct WindowShape {
  Layout in{};
  std::size_t out = 0;
  kernel::Window window{};
};

void convolve(Engine& engine, const WindowShape& shape, In x, const float* weight,
              const kernel::Epilogue<float>& epilogue, Out out);
void convolve_input_gradient(Engine& engine, const WindowShape& shape, In dy, const float* weight,
                             Out dx);
/// A null `gate` passes all of dy.
void convolve_weight_gradient(Engine& engine, const WindowShape& shape, In x, In dy, In gate,
                              float gate_scale, std::span<float> weight, std::span<float> bias);

void pool_windows(Engine& engine, const WindowShape& shape, In x, Reduce reduce, Out out,
                  std::uint32_t* winners);
void pool_windows_backward(Engine& engine, const WindowShape& shape, In dy, Reduce reduce,
                           const std::uint32_t* winners, Out dx);

void layer_norm(Engine& engine, const Layout& layout, In x, const kernel::Norm<float>& norm,
                Out out);
void layer_norm_backward(Engine& engine, const Layout& layout, In x,
                         const kernel::Norm<float>& norm, In dy, Out dx);

/// With a `dy`, it gives x's gradient.
void l2_normalize(Engine& engine, const Layout& layout, In x, In dy, float epsilon, Out out);

void for_each_destination(Engine& engine, SelfLoops rule);  ///< Both take edges on the device.
void for_each_destination(Engine& engine, const EdgeHashes& rule);
void list_by_destination(Engine& engine, const Adjacency& edges, const kernel::EdgeRoom& out);
void copy_to_edges(Engine& engine, const Adjacency& edges, kernel::End end, std::size_t width, In x,
                   Out out);
void edge_softmax(Engine& engine, const Adjacency& edges, std::size_t width, In x, Out out);
void edge_softmax_backward(Engine& engine, const Adjacency& edges, std::size_t width, In y, In dy,
                           Out dx);

/// Rows whose channels are `count` equal runs.
struct Heads {
  Layout layout{};
  std::size_t count = 1;
};

void attend(Engine& engine, const Adjacency& edges, const Heads& heads, In x, In factors,
            std::span<const NodeId> factor_rows, Out out);
void edge_dot(Engine& engine, const Adjacency& edges, const Heads& heads, In sources,
              In destinations, Out out);

}  // namespace sagebrush::detail::gpu::layers
