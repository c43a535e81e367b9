#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/infer/attention_weights.hpp"
#include "sagebrush/model/network.hpp"
#include "sagebrush/model/session/any_network.hpp"
#include "sagebrush/task/edge_task.hpp"
#include "sagebrush/task/link_task.hpp"
#include "sagebrush/task/node_task.hpp"
#include "sagebrush/train/control_variates.hpp"
#include "sagebrush/train/evaluate.hpp"
#include "sagebrush/train/fit.hpp"

namespace sagebrush::detail {

/// A Network that may train through control variates. One type serves with and without them, so
/// that fit() compiles once.
template <class Ctx>
struct SessionModel : Network<Ctx> {
  using Network<Ctx>::Network;

  Tensor<Ctx> operator()(const Tensor<Ctx>& x, std::span<const Block> blocks) const {
    return history ? (*history)(x, blocks) : Network<Ctx>::operator()(x, blocks);
  }
  bool keeps_history() const { return history.has_value(); }
  ExternalStates external_states() const {
    return history ? history->external_states() : Network<Ctx>::external_states();
  }

  std::optional<ControlVariates<Network<Ctx>>> history;
};

template <class Ctx>
inline constexpr bool is_built_in_model<SessionModel<Ctx>> = true;

/// The AnyNetwork of one backend and one precision.
template <class B, class T>
class NetworkOn : public AnyNetwork {
 public:
  NetworkOn(const ModelSpec& spec, const SessionOptions& options,
            const typename B::Options& backend = {})
      : ctx_({.seed = options.seed, .memory = options.memory, .threads = options.threads}, backend),
        reserved_(ctx_.budget(), "the program's own pages",
                  options.reserved + options.reserved_varying, Nominal{options.reserved}),
        model_(ctx_, spec) {}

  const ModelSpec& spec() override { return model_.spec(); }
  DataRecord& record() override { return ctx_.data_record(); }
  std::string kernels() override { return std::string(ctx_.backend().name()); }
  Budget& budget() override { return ctx_.budget(); }
  std::size_t threads() override { return ctx_.threads(); }
  PairWeights pair_weights() override { return pair_weights_of(model_); }
  std::size_t training_bytes() override {
    constexpr std::size_t copies = 7;  // Two moments, four to save, and one in transit.
    const bool on_host = &ctx_.device_budget() == &ctx_.budget();
    const std::size_t scratch = ctx_.scratch_bytes() - thread_scratch_bytes(ctx_);
    return (on_host ? scratch : 0) + (copies * ctx_.parameters().size_bytes());
  }

  void load(const SavedModel& saved) override {
    load_weights(model_, saved.weights, saved.path.native());
  }
  void save(const std::filesystem::path& file, const TrainingState* state,
            ModelInfo info) override {
    if (state == nullptr) {
      save_model(file, model_, std::move(info));
    } else {
      save_checkpoint(file, model_, *state, std::move(info));
    }
  }

  void use_control_variates(const Dataset& dataset, const InferOptions& options) override {
    model_.history.emplace(model_, dataset, options, HistoryFill::in_fit);
  }
  std::vector<int> fanouts(std::vector<int> wanted) override {
    return model_.history ? model_.history->fanouts(std::move(wanted)) : wanted;
  }

  FitResult fit(const Dataset& task, const AnySampler& sampler,
                const FitOptions& options) override {
    return sagebrush::fit(model_, NodeTask(task), sampler, options);
  }
  FitResult fit(const LinkTask& task, const AnySampler& sampler,
                const FitOptions& options) override {
    return sagebrush::fit(model_, task, sampler, options);
  }
  FitResult fit(const EdgeTask& task, const AnySampler& sampler,
                const FitOptions& options) override {
    return sagebrush::fit(model_, task, sampler, options);
  }
  Evaluation evaluate(const EdgeTask& task, Split split, const EvaluateOptions& options) override {
    return sagebrush::evaluate(model_, task, split, options);
  }
  Evaluation evaluate(const Dataset& task, Split split, const EvaluateOptions& options) override {
    return sagebrush::evaluate(model_, NodeTask(task), split, options);
  }
  Evaluation evaluate(const LinkTask& task, Split split, const EvaluateOptions& options) override {
    return sagebrush::evaluate(model_, task, split, options);
  }
  Evaluation evaluate(const Dataset& dataset, std::span<const NodeId> nodes,
                      const EvaluateOptions& options) override {
    return sagebrush::evaluate(model_, dataset, nodes, options);
  }
  void infer(const Dataset& dataset, std::span<const NodeId> nodes,
             const std::filesystem::path& out, const InferOptions& options) override {
    infer_to_file(model_, dataset, nodes, out, options);
  }
  void infer_rows(const Dataset& dataset, std::span<const NodeId> nodes,
                  const InferOptions& options, OutputSink sink) override {
    detail::infer_rows(model_, dataset, nodes, options, sink);
  }

  std::vector<float> attention_weights(const Dataset& dataset, std::span<const NodeId> graphs,
                                       const InferOptions& options) override {
    return sagebrush::attention_weights(model_, dataset, graphs, options);
  }

 protected:
  Context<B, T>& context() { return ctx_; }

 private:
  Context<B, T> ctx_;
  Reservation reserved_;
  SessionModel<Context<B, T>> model_;
};

}  // namespace sagebrush::detail
