#pragma once

// The part of Session that depends on the backend and the precision, behind virtual functions.

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/model/session.hpp"
#include "sagebrush/nn/detail/pair_head.hpp"
#include "sagebrush/train/inference.hpp"
#include "sagebrush/train/saved_model.hpp"

namespace sagebrush::detail {

/// A Network in its Context. Session documents the functions.
class AnyNetwork {
 public:
  AnyNetwork() = default;
  AnyNetwork(const AnyNetwork&) = delete;
  AnyNetwork& operator=(const AnyNetwork&) = delete;
  virtual ~AnyNetwork() = default;

  virtual const ModelSpec& spec() = 0;
  virtual DataRecord& record() = 0;
  virtual std::string kernels() = 0;
  virtual Budget& budget() = 0;
  virtual std::size_t threads() = 0;
  virtual PairWeights pair_weights() = 0;
  virtual std::size_t training_bytes() = 0;

  virtual void load(const SavedModel& saved) = 0;
  /// Saves a checkpoint, or just the model if `state` is null.
  virtual void save(const std::filesystem::path& file, const TrainingState* state,
                    ModelInfo info) = 0;

  virtual void use_control_variates(const Dataset& dataset, const InferOptions& options) = 0;
  virtual std::vector<int> fanouts(std::vector<int> wanted) = 0;
  virtual AnySampler gpu_sampler(const Graph& /*graph*/, const std::vector<int>& /*fanouts*/,
                                 bool /*replace*/) {
    fail("Session::gpu_sampler: this session runs on the ", kernels(),
         " kernels; make it with BackendKind::gpu, or use a NeighborSampler");
  }

  virtual FitResult fit(const Dataset& task, const AnySampler& sampler,
                        const FitOptions& options) = 0;
  virtual FitResult fit(const LinkTask& task, const AnySampler& sampler,
                        const FitOptions& options) = 0;
  virtual FitResult fit(const EdgeTask& task, const AnySampler& sampler,
                        const FitOptions& options) = 0;
  virtual Evaluation evaluate(const EdgeTask& task, Split split,
                              const EvaluateOptions& options) = 0;
  virtual Evaluation evaluate(const Dataset& task, Split split, const EvaluateOptions& options) = 0;
  virtual Evaluation evaluate(const LinkTask& task, Split split,
                              const EvaluateOptions& options) = 0;
  virtual Evaluation evaluate(const Dataset& dataset, std::span<const NodeId> nodes,
                              const EvaluateOptions& options) = 0;
  virtual void infer(const Dataset& dataset, std::span<const NodeId> nodes,
                     const std::filesystem::path& out, const InferOptions& options) = 0;
  virtual void infer_rows(const Dataset& dataset, std::span<const NodeId> nodes,
                          const InferOptions& options, OutputSink sink) = 0;
  virtual std::vector<float> attention_weights(const Dataset& dataset,
                                               std::span<const NodeId> graphs,
                                               const InferOptions& options) = 0;
};

// Each backend's unit defines one of these. Session::supports() has accepted the options.
std::unique_ptr<AnyNetwork> make_host_network(const ModelSpec& spec, const SessionOptions& options);
std::unique_ptr<AnyNetwork> make_gpu_network(const ModelSpec& spec, const SessionOptions& options);

}  // namespace sagebrush::detail
