// Lists by row come from a stable sort, so they keep the order of their entries.

#include <thrust/sort.h>

#include <cstdint>

#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/kernels/edge_fold.cuh"
#include "sagebrush/cuda/kernels/thrust.cuh"

namespace sagebrush::detail::gpu {
namespace {

/// For each entry: the row whose list it joins, and a source and a weight in one word.
struct Entries {
  Entries(DeviceArena& scratch, std::size_t size)
      : rows(on_device_budget([&] { return allocate<NodeId>(scratch, size).data(); })),
        words(on_device_budget([&] { return allocate<std::uint64_t>(scratch, size).data(); })),
        count(size) {}

  __device__ void set(std::size_t index, NodeId row, NodeId source, float weight) const {
    rows[index] = row;
    words[index] = (std::uint64_t{__float_as_uint(weight)} << 32U) | source;
  }

  NodeId* rows;
  std::uint64_t* words;
  std::size_t count;
};

__global__ void enter_edges_kernel(Adjacency edges, Reduce reduce, bool numbers, Entries entries) {
  for (std::size_t edge = grid_index(); edge < entries.count; edge += grid_size()) {
    if (edge >= edges.offsets.back()) {  // Unused room, which sorts past every row's list.
      entries.set(edge, no_node, 0, 0);
      continue;
    }
    const std::size_t row = row_of_edge(edges, edge);
    const EdgeId divisor = reduce == Reduce::mean ? edges.offsets[row + 1] - edges.offsets[row] : 1;
    entries.set(edge, edges.sources[edge], static_cast<NodeId>(numbers ? edge : row),
                weight_of_edge(edges, edge) / static_cast<float>(divisor));
  }
}

__global__ void enter_pairs_kernel(kernel::Pairs pairs, const float* weights, Entries entries) {
  for (std::size_t pair = grid_index(); pair < pairs.left.size(); pair += grid_size()) {
    entries.set(2 * pair, pairs.left[pair], pairs.right[pair], weights[pair]);
    entries.set((2 * pair) + 1, pairs.right[pair], pairs.left[pair], weights[pair]);
  }
}

__global__ void write_lists_kernel(Entries sorted, kernel::Reversed out) {
  for (std::size_t i = grid_index(); i < sorted.count; i += grid_size()) {
    out.sources[i] = static_cast<NodeId>(sorted.words[i]);
    if (out.weights.empty()) continue;
    out.weights[i] = __uint_as_float(static_cast<unsigned>(sorted.words[i] >> 32U));
  }
  for (std::size_t row = grid_index(); row < out.offsets.size(); row += grid_size())
    out.offsets[row] = count_below(sorted.rows, sorted.count, row);
}

void write_lists(const Stream& stream, DeviceArena& scratch, const Entries& entries,
                 const kernel::Reversed& out) {
  if (entries.count > 1) {
    on_device_budget([&] {
      with_thrust("sorting edges", stream, scratch, [&](auto policy) {
        thrust::stable_sort_by_key(policy, entries.rows, entries.rows + entries.count,
                                   entries.words);
      });
    });
  }
  launch("listing edges", write_lists_kernel, grid_for(std::max(entries.count, out.offsets.size())),
         stream, entries, out);
}

}  // namespace

void reverse(const Stream& stream, DeviceArena& scratch, const Adjacency& edges, Reduce reduce,
             const kernel::Reversed& out) {
  const Entries entries(scratch, edges.sources.size());
  launch("reverse", enter_edges_kernel, grid_for(entries.count), stream, edges, reduce,
         out.weights.empty(), entries);
  write_lists(stream, scratch, entries, out);
}

void list_partners(Engine& engine, const kernel::Pairs& pairs, const float* weights,
                   const kernel::Reversed& out) {
  const Engine::Call call(engine, "list_partners");
  const Entries entries(engine.scratch, 2 * pairs.left.size());
  launch("list_partners", enter_pairs_kernel, grid_for(pairs.left.size()), engine.stream,
         {engine.mirror(pairs.left), engine.mirror(pairs.right)}, weights, entries);
  write_lists(engine.stream, engine.scratch, entries, out);
}

}  // namespace sagebrush::detail::gpu
