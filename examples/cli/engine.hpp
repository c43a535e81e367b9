#pragma once

// The seam between the commands and Context<Backend, T>. To add a backend or a precision, give it a
// source file in engines/ and a line in the table of engine_flags.cpp.

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <sagebrush/io/weights.hpp>
#include <sagebrush/nn/tensor_graph_sage.hpp>
#include <sagebrush/sample/any_sampler.hpp>
#include <sagebrush/train/fit_options.hpp>
#include <sagebrush/train/inference.hpp>
#include <span>
#include <string>
#include <vector>

namespace sb = sagebrush;

namespace cli {

struct GpuOptions {
  std::size_t device = 0;
  std::size_t memory = 0;
  bool tf32 = false;
  std::size_t place = 0;  ///< Among its machine's ranks, which take the GPUs in turn from `device`.
};

struct EngineOptions {
  sb::ContextOptions context;
  sb::TensorGraphSageOptions model;
  std::string kernels;
  std::size_t program_bytes = 0;  ///< Code, stacks and the like: in the budget, not the library's.
  GpuOptions gpu;
  std::size_t variable_bytes = 0;  ///< More of the same, which must not change how batches split.
};

/// A TensorGraphSage in its context.
class Engine {
 public:
  Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  virtual ~Engine() = default;

  virtual std::string kernels() = 0;
  virtual sb::Budget& budget() = 0;
  virtual const sb::detail::DataRecord& record() = 0;
  /// The most that fit() takes from budget() for the weights and one thread's kernels.
  virtual std::size_t fit_bytes() = 0;

  /// As load_weights() and weights_of().
  virtual void load(const sb::Weights& weights, const std::string& source) = 0;
  virtual sb::Weights weights(std::span<const float> parameters) = 0;

  /// Makes fit() use control variates. Returns the fanouts that are left to sample.
  virtual std::vector<int> keep_history(const sb::Dataset& dataset, const std::vector<int>& fanouts,
                                        const sb::InferOptions& options) = 0;

  /// A uniform neighbour sampler that runs on the engine's GPU. Nothing if it has none.
  virtual std::optional<sb::AnySampler> gpu_sampler(const sb::Graph& /*graph*/,
                                                    const std::vector<int>& /*fanouts*/,
                                                    bool /*replace*/) {
    return std::nullopt;
  }

  virtual sb::FitResult fit(const sb::Dataset& dataset, const sb::AnySampler& sampler,
                            const sb::FitOptions& options) = 0;
  virtual void infer(const sb::Dataset& dataset, std::span<const sb::NodeId> nodes,
                     const std::filesystem::path& out, const sb::InferOptions& options) = 0;
  virtual void infer_rows(const sb::Dataset& dataset, std::span<const sb::NodeId> nodes,
                          const sb::InferOptions& options, sb::detail::OutputSink sink) = 0;
};

using MakeEngine = std::unique_ptr<Engine>(const EngineOptions& options);

}  // namespace cli
