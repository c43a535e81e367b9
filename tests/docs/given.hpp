#pragma once

// What the manual's fragments may use without declaring it. Nothing here is ever defined.

#include <cstddef>
#include <filesystem>
#include <sagebrush/dist/mpi.hpp>
#include <sagebrush/dist/ownership.hpp>
#include <sagebrush/graph/link_split.hpp>
#include <sagebrush/sagebrush.hpp>
#include <span>
#include <vector>

#ifdef WITH_CUDA
#include <sagebrush/cuda/cuda.hpp>
#endif

namespace given {

namespace sb = sagebrush;
using Context = sb::Context<sb::Cpu>;

extern const sb::Dataset dataset;
extern const sb::Graph graph, larger_graph;
extern const sb::AnyFeatureStore store, features;
extern const sb::LinkSplit split;
extern const sb::Partition partition;
extern const sb::Standardization scaling;
extern const std::filesystem::path path;
extern const std::vector<sb::Label> labels;
extern const std::vector<sb::NodeId> train, seeds, nodes, ids, sources, destinations;
extern const std::vector<float> values;

extern Context ctx;
extern const sb::GraphSage<Context> model;
extern const sb::NeighborSampler sampler;
extern const sb::Batch batch;
extern sb::Adam<Context> adam;
extern sb::Loader loader;
extern sb::Tape<Context> tape;
extern sb::Tensor<Context> x;
extern sb::FitOptions options;

extern const sb::Mpi mpi;
extern const sb::Ranks ranks;
extern const sb::Ownership ownership;

#ifdef WITH_CUDA
namespace on_gpu {
extern sb::Context<sb::Cuda> ctx;
}
#endif

}  // namespace given
