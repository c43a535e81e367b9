// The kernels over a block's edges.

#include "sagebrush/cuda/layers/attention.cuh"

#include "sagebrush/cuda/layers/calls.hpp"

namespace sagebrush::detail::gpu::layers {
namespace {

/// It mirrors whatever parts `edges` has, so callers leave out those that their kernel never reads.
Lists lists_of(Engine& engine, const Adjacency& edges, std::size_t count,
               std::size_t items_per_group) {
  return {engine.mirror(edges), edges.rows(), count, {lanes_for(items_per_group)}};
}

/// For a group to share a list.
Lists shared_lists(Engine& engine, const Adjacency& edges, std::span<const float> weights) {
  const std::size_t count = edges.sources.size();
  return lists_of(engine, {edges.offsets, {}, weights}, count, ceil_div(count, 2 * edges.rows()));
}

/// Kernels skip the unused edges of a block on the device, but later ones read every row of `out`.
void clear_unused(Engine& engine, const Adjacency& edges, std::size_t width, Out out) {
  if (edges.on_device && !out.accumulate)
    engine.stream.zero(out.data, edges.sources.size() * width * size_of(out.dtype));
}

HeadRuns runs_of(const Heads& heads) {
  return {heads.layout.row_size(), heads.count, heads.layout.channels / heads.count};
}

}  // namespace

void list_by_destination(Engine& engine, const Adjacency& edges, const kernel::EdgeRoom& out) {
  engine.stream.copy(out.offsets.data(), engine.mirror(edges.offsets).data(),
                     out.offsets.size_bytes());
  launch("number_edges", number_edges_kernel, grid_for(out.sources.size()), engine.stream,
         out.sources.size(), out.sources.data());
}

void for_each_destination(Engine& engine, SelfLoops rule) {
  const Engine::Call call(engine, "self_loops");
  rule.degrees = engine.mirror(rule.degrees);
  launch("self_loops", rule_kernel<SelfLoops>, grid_for(rule.edges.rows()), engine.stream, rule);
}

void for_each_destination(Engine& engine, const EdgeHashes& rule) {
  const Engine::Call call(engine, "hash_edges");
  engine.stream.zero(rule.out.data(), rule.out.size_bytes());
  launch("hash_edges", rule_kernel<EdgeHashes>, grid_for(rule.edges.rows()), engine.stream, rule);
}

void copy_to_edges(Engine& engine, const Adjacency& edges, kernel::End end, std::size_t width, In x,
                   Out out) {
  const Engine::Call call(engine, "copy_to_edges");
  const unsigned pack = pack_for(width, x, out);
  const bool at_source = end == kernel::End::source;
  const Lists lists =
      lists_of(engine, {edges.offsets, at_source ? edges.sources : std::span<const NodeId>()},
               edges.sources.size(), width / pack);
  launch("copy_to_edges", pack == 4 ? copy_to_edges_kernel<4> : copy_to_edges_kernel<1>,
         grid_for_groups(lists.edges, lists.group.lanes), engine.stream, lists, at_source, width, x,
         out);
}

void edge_softmax(Engine& engine, const Adjacency& edges, std::size_t width, In x, Out out) {
  const Engine::Call call(engine, "edge_softmax");
  if (edges.sources.empty()) return;
  clear_unused(engine, edges, width, out);
  const Lists lists = shared_lists(engine, edges, edges.weights);
  launch("edge_softmax", edge_softmax_kernel,
         grid_for_groups(lists.count * width, lists.group.lanes), engine.stream, lists, width, x,
         out);
}

void edge_softmax_backward(Engine& engine, const Adjacency& edges, std::size_t width, In y, In dy,
                           Out dx) {
  const Engine::Call call(engine, "edge_softmax_backward");
  if (edges.sources.empty()) return;
  clear_unused(engine, edges, width, dx);
  const Lists lists = shared_lists(engine, edges, {});
  launch("edge_softmax_backward", edge_softmax_backward_kernel,
         grid_for_groups(lists.count * width, lists.group.lanes), engine.stream, lists, width, y,
         dy, dx);
}

void attend(Engine& engine, const Adjacency& edges, const Heads& heads, In x, In factors,
            std::span<const NodeId> factor_rows, Out out) {
  const Engine::Call call(engine, "attend");
  const HeadRuns runs = runs_of(heads);
  const unsigned pack = pack_for(runs.width, x, out);
  const Lists lists = lists_of(engine, edges, edges.sources.size(), runs.size / pack);
  const std::size_t stretches = ceil_div(runs.size / pack, lists.group.lanes);
  const auto function = visit_activation(x.dtype, [pack](auto zero) {
    return pack == 4 ? attend_kernel<decltype(zero), 4> : attend_kernel<decltype(zero), 1>;
  });
  launch("attend", function, grid_for_groups(lists.count * stretches, lists.group.lanes),
         engine.stream, lists, runs, x.data, factors.data, engine.mirror(factor_rows).data(), out);
}

void edge_dot(Engine& engine, const Adjacency& edges, const Heads& heads, In sources,
              In destinations, Out out) {
  const Engine::Call call(engine, "edge_dot");
  clear_unused(engine, edges, heads.count, out);
  const HeadRuns runs = runs_of(heads);
  const unsigned pack = pack_for(runs.width, sources, destinations);
  const Lists lists = lists_of(engine, edges, edges.sources.size(), runs.size / runs.count / pack);
  launch("edge_dot", pack == 4 ? edge_dot_kernel<4> : edge_dot_kernel<1>,
         grid_for_groups(lists.edges, lists.group.lanes), engine.stream, lists, runs, sources,
         destinations, out);
}

}  // namespace sagebrush::detail::gpu::layers
