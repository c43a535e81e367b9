// kernel::PooledSage. A block takes a stretch of one node's positions, 64 at a time. It reads them
// into shared memory once, and the hidden image exists only in registers.

#include <algorithm>
#include <cstdint>

#include "sagebrush/cuda/detail/kernels.hpp"
#include "sagebrush/cuda/kernels/edge_fold.cuh"
#include "sagebrush/cuda/kernels/stored_rows.cuh"

namespace sagebrush::detail::gpu {
namespace {

// NOLINTBEGIN(*-avoid-c-arrays)

/// Each lane has one output, and each warp 8 positions.
constexpr unsigned pooled_warps = 8;
constexpr unsigned pooled_span = 8 * pooled_warps;
constexpr unsigned pooled_inputs = (2 * kernel::PooledSage::most_channels) + 1;

struct PooledTile {
  /// The node's own channels, its neighbours', and ones. All are zero past the row's end.
  Floats<8> inputs[pooled_inputs][pooled_warps];
  float weights[pooled_inputs][warp_size];
  float sums[pooled_warps][warp_size];
  unsigned gates[pooled_warps][warp_size];  ///< A bit for each position whose output is positive.
  float totals[kernel::PooledSage::most_outputs];
};

struct PooledNodes {
  kernel::PooledSage layer;
  RowAddresses rows;
  RowTransposer shape;
  std::size_t first_node = 0;
  std::size_t stretch = 0;  ///< The positions of a block.
  Out out{};                ///< These two have a row for each block.
  float* slopes = nullptr;

  constexpr unsigned inputs() const { return (2 * static_cast<unsigned>(shape.channels)) + 1; }
  constexpr unsigned outputs() const { return static_cast<unsigned>(layer.self.count); }
  constexpr unsigned slope_width() const { return (outputs() + 15) / 16 * 16; }
  __device__ std::size_t node() const { return first_node + blockIdx.x; }
  __device__ static std::size_t block() {
    return (std::size_t{blockIdx.x} * gridDim.y) + blockIdx.y;
  }

  template <class S, unsigned N>
  __device__ void reduce(RowTransposer::Place at, Floats<N>& own, Floats<N>& others) const {
    const Floats<N> centers = filled<N>(shape.centers != nullptr ? shape.centers[at.channel] : 0);
    const auto read = [&](std::size_t row) {
      return centered(load_anywhere<N>(rows.row<S>(row) + shape.stored_index(at)), centers);
    };
    const float scale = shape.scales != nullptr ? shape.scales[at.channel] : 1;
    const EdgeId first = layer.edges.offsets[node()];
    const EdgeId end = layer.edges.offsets[node() + 1];
    Floats<N> sum{};
#pragma unroll 4
    for (EdgeId edge = first; edge < end; ++edge)
      combine(sum, read(layer.edges.sources[edge]), weight_of_edge(layer.edges, edge), false);
    const EdgeId divisor = layer.reduce == Reduce::mean && end != first ? end - first : 1;
    combine(others, sum, scale * layer.neighbor_factor / static_cast<float>(divisor), false);
    combine(own, read(node()), scale, false);
  }

  template <unsigned N>
  __device__ void read(PooledTile& tile, std::size_t first, std::size_t end) const {
    constexpr unsigned packs = pooled_span / N;
    const auto channels = static_cast<unsigned>(shape.channels);
    for (unsigned item = threadIdx.x; item < channels * packs; item += blockDim.x) {
      const unsigned p = item % packs * N;
      const RowTransposer::Place at{item / packs, first + p};
      Floats<N> own{};
      Floats<N> others{};
      if (at.position < end) {
        visit_stored(layer.rows.dtype, [&](auto zero) { reduce<decltype(zero)>(at, own, others); });
      }
      store(&tile.inputs[at.channel][p / 8][p % 8], own);
      store(&tile.inputs[channels + at.channel][p / 8][p % 8], others);
      if (at.channel == 0)
        store(&tile.inputs[inputs() - 1][p / 8][p % 8], filled<N>(at.position < end ? 1 : 0));
    }
  }

  __device__ float weight(unsigned output, unsigned input) const {
    const std::size_t channels = shape.channels;
    if (output >= outputs()) return 0;
    if (input < channels) return layer.self.data[(output * channels) + input];
    if (input < 2 * channels) return layer.neighbors.data[(output * channels) + input - channels];
    return layer.bias.empty() ? 0 : layer.bias[output];
  }

  __device__ bool keeps(std::uint64_t bits, std::size_t position, unsigned output) const {
    const kernel::Dropout& mask = layer.dropout;
    if (mask.rate == 0 || output >= outputs() || position >= shape.positions) return true;
    const std::size_t place = (position * outputs()) + output;
    if (mask.ids.empty()) return mask.keeps((node() * shape.positions * outputs()) + place);
    return kernel::Dropout::hash(static_cast<std::uint32_t>(place), bits) >= mask.threshold();
  }

  /// The thread's output at its warp's positions, which start at `first`. `bits` are the node's.
  __device__ void rectify(PooledTile& tile, std::uint64_t bits, std::size_t first,
                          unsigned output) const {
    const unsigned lane = threadIdx.x % warp_size;
    const unsigned warp = threadIdx.x / warp_size;
    Floats<8> hidden{};
    for (unsigned k = 0; k < inputs(); ++k)
      combine(hidden, tile.inputs[k][warp], tile.weights[k][lane], false);
    float sum = 0;
    unsigned gates = 0;
#pragma unroll
    for (unsigned i = 0; i < 8; ++i) {
      if (hidden[i] <= 0 || !keeps(bits, first + i, output)) continue;
      sum += hidden[i];
      gates |= 1U << i;
    }
    tile.sums[warp][lane] = sum;
    tile.gates[warp][lane] = gates;
  }

  __device__ void add_slopes(const PooledTile& tile, unsigned output, float factor,
                             bool adds) const {
    for (unsigned k = threadIdx.x / warp_size; k < inputs(); k += pooled_warps) {
      float slope = 0;
      for (unsigned warp = 0; warp < pooled_warps; ++warp) {
        const Floats<8> values = tile.inputs[k][warp];
        const unsigned gates = tile.gates[warp][threadIdx.x % warp_size];
#pragma unroll
        for (unsigned i = 0; i < 8; ++i) slope += (gates >> i & 1U) != 0 ? values[i] : 0;
      }
      float& held = slopes[(((block() * inputs()) + k) * slope_width()) + output];
      held = (adds ? held : 0) + (factor * slope);
    }
  }
};

template <unsigned N>
__global__ void pooled_sage_kernel(const __grid_constant__ PooledNodes nodes) {
  __shared__ PooledTile tile;
  const unsigned lane = threadIdx.x % warp_size;
  const unsigned warp = threadIdx.x / warp_size;
  const float factor = nodes.layer.dropout.scale() / static_cast<float>(nodes.shape.positions);
  const std::size_t start = blockIdx.y * nodes.stretch;
  const std::size_t end = min(start + nodes.stretch, nodes.shape.positions);
  const std::uint64_t bits = nodes.layer.dropout.run_bits(nodes.node());
  tile.totals[threadIdx.x] = 0;
  for (std::size_t first = start; first < end; first += pooled_span) {
    nodes.read<N>(tile, first, end);
    for (unsigned band = 0; band < nodes.outputs(); band += warp_size) {
      const bool is_loaded = first != start && nodes.outputs() <= warp_size;
      for (unsigned k = warp; !is_loaded && k < nodes.inputs(); k += pooled_warps)
        tile.weights[k][lane] = nodes.weight(band + lane, k);
      __syncthreads();
      nodes.rectify(tile, bits, first + (std::size_t{8} * warp), band + lane);
      __syncthreads();
      for (unsigned w = 0; warp == 0 && w < pooled_warps; ++w)
        tile.totals[band + lane] += tile.sums[w][lane];
      if (nodes.slopes != nullptr && band + lane < nodes.slope_width())
        nodes.add_slopes(tile, band + lane, factor, first != start);
      __syncthreads();
    }
  }
  if (threadIdx.x >= nodes.outputs()) return;
  store(nodes.out, (PooledNodes::block() * nodes.outputs()) + threadIdx.x,
        factor * tile.totals[threadIdx.x]);
}

/// A block sums `dy * slope` over the nodes, for one input and 32 outputs.
__global__ void pooled_gradient_kernel(Rows<const float> slopes, In dy, std::size_t nodes,
                                       kernel::PooledSage::Gradients out) {
  __shared__ float sums[2 * pooled_warps][warp_size];
  const std::size_t input = blockIdx.x;
  const std::size_t output = (blockIdx.y * warp_size) + threadIdx.x;
  const std::size_t outputs = out.self.count;
  const std::size_t channels = out.self.width;
  float sum = 0;
#pragma unroll 8
  for (std::size_t v = threadIdx.y; output < outputs && v < nodes; v += blockDim.y) {
    sum += load(dy, (v * outputs) + output) *
           slopes.data[(((v * slopes.count) + input) * slopes.width) + output];
  }
  sums[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || output >= outputs) return;
  for (unsigned y = 1; y < blockDim.y; ++y) sum += sums[y][threadIdx.x];
  if (input < channels) {
    out.self.data[(output * channels) + input] += sum;
  } else if (input < 2 * channels) {
    out.neighbors.data[(output * channels) + input - channels] += sum;
  } else if (!out.bias.empty()) {
    out.bias[output] += sum;
  }
}

// NOLINTEND(*-avoid-c-arrays)

}  // namespace

void pooled_sage(Engine& engine, kernel::PooledSage layer, Out out) {
  const Engine::Call call(engine, "pooled_sage");
  layer.edges = engine.mirror(layer.edges);
  layer.dropout = engine.mirror(layer.dropout);
  PooledNodes nodes{layer, mirror_rows(engine, layer.rows, layer.rows.layout.rows),
                    mirror_transposer(engine, layer.rows)};
  // A large row is cut into up to 32 stretches, whose results are added afterwards.
  const std::size_t positions = nodes.shape.positions;
  const std::size_t outputs = layer.self.count;
  const std::size_t size = layer.slopes.empty() ? 0 : layer.slopes_per_node();
  const std::size_t room =
      engine.work_bytes() / sizeof(float) / (layer.slopes_per_node() + outputs);
  const std::size_t wanted = std::clamp<std::size_t>(std::min(positions / 1024, room), 1, 32);
  nodes.stretch = round_up(ceil_div(positions, wanted), pooled_span);
  const std::size_t cuts = ceil_div(positions, nodes.stretch);
  const std::size_t slab =
      std::min(layer.edges.rows(), cuts == 1 ? std::size_t{1} << 30U : room / cuts);
  float* const sums = engine.temporary<float>(cuts == 1 ? 0 : slab * cuts * outputs).data();
  float* const slopes = engine.temporary<float>(cuts == 1 ? 0 : slab * cuts * size).data();

  for (; nodes.first_node < layer.edges.rows(); nodes.first_node += slab) {
    const std::size_t count = std::min(slab, layer.edges.rows() - nodes.first_node);
    const Out y(
        static_cast<std::byte*>(out.data) + (nodes.first_node * outputs * size_of(out.dtype)),
        out.dtype);
    float* const own = size != 0 ? layer.slopes_of(nodes.first_node).data : nullptr;
    nodes.out = cuts == 1 ? y : sums;
    nodes.slopes = cuts == 1 ? own : slopes;
    launch("pooled_sage", positions % 4 == 0 ? pooled_sage_kernel<4> : pooled_sage_kernel<1>,
           {{static_cast<unsigned>(count), static_cast<unsigned>(cuts)}, pooled_warps * warp_size},
           engine.stream, nodes);
    if (cuts == 1) continue;
    Columns(engine, count, cuts, outputs).sum(sums, 1, y);
    if (size != 0) Columns(engine, count, cuts, size).sum(slopes, 1, own);
  }
}

void pooled_sage_gradient(Engine& engine, const kernel::PooledSage& layer, In dy,
                          const kernel::PooledSage::Gradients& out) {
  const Engine::Call call(engine, "pooled_sage_gradient");
  const Rows<float> slopes = layer.slopes_of(0);
  const dim3 blocks(static_cast<unsigned>(slopes.count),
                    static_cast<unsigned>(ceil_div(out.self.count, warp_size)));
  launch("pooled_sage_gradient", pooled_gradient_kernel, {blocks, {warp_size, 2 * pooled_warps}},
         engine.stream, slopes, dy, layer.edges.rows(), out);
}

}  // namespace sagebrush::detail::gpu
