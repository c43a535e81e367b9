#pragma once

#include <optional>
#include <sagebrush/train/control_variates.hpp>
#include <sagebrush/train/fit.hpp>
#include <sagebrush/train/inference.hpp>
#include <sagebrush/train/model_weights.hpp>

#include "../engine.hpp"

namespace cli {

/// The Engine of one backend and precision.
template <class Backend, class T>
class EngineOn : public Engine {
 public:
  explicit EngineOn(const EngineOptions& options, const typename Backend::Options& backend = {})
      : ctx_(options.context, backend),
        program_(ctx_.budget(), "the program's own pages",
                 options.program_bytes + options.variable_bytes,
                 sb::Nominal{options.program_bytes}),
        model_(ctx_, options.model) {}

  std::string kernels() override { return std::string(ctx_.backend().name()); }
  sb::Budget& budget() override { return ctx_.budget(); }
  const sb::detail::DataRecord& record() override { return ctx_.data_record(); }
  std::size_t fit_bytes() override {
    constexpr std::size_t copies = 7;  // Two moments, four to save, and one in transit.
    const bool on_host = &ctx_.device_budget() == &ctx_.budget();
    const std::size_t scratch = ctx_.scratch_bytes() - sb::detail::thread_scratch_bytes(ctx_);
    return (on_host ? scratch : 0) + (copies * ctx_.parameters().size_bytes());
  }

  void load(const sb::Weights& weights, const std::string& source) override {
    sb::load_weights(model_, weights, source);
  }
  sb::Weights weights(std::span<const float> parameters) override {
    return sb::weights_of(model_, parameters);
  }

  std::vector<int> keep_history(const sb::Dataset& dataset, const std::vector<int>& fanouts,
                                const sb::InferOptions& options) override {
    return model_.history.emplace(model_, dataset, options).fanouts(fanouts);
  }

  sb::FitResult fit(const sb::Dataset& dataset, const sb::AnySampler& sampler,
                    const sb::FitOptions& options) override {
    return sb::fit(model_, dataset, sampler, options);
  }
  void infer(const sb::Dataset& dataset, std::span<const sb::NodeId> nodes,
             const std::filesystem::path& out, const sb::InferOptions& options) override {
    sb::infer(model_, dataset, nodes, out, options);
  }
  void infer_rows(const sb::Dataset& dataset, std::span<const sb::NodeId> nodes,
                  const sb::InferOptions& options, sb::detail::OutputSink sink) override {
    sb::detail::infer_rows(model_, dataset, nodes, options, sink);
  }

 protected:
  sb::Context<Backend, T>& context() { return ctx_; }

 private:
  using Ctx = sb::Context<Backend, T>;
  using Plain = sb::TensorGraphSage<Ctx>;

  /// One type with control variates or without, so that fit() compiles once.
  struct Model : Plain {
    using Plain::Plain;

    sb::Tensor<Ctx> operator()(const sb::Tensor<Ctx>& x, std::span<const sb::Block> blocks) const {
      return history ? (*history)(x, blocks) : Plain::operator()(x, blocks);
    }
    bool keeps_history() const { return history.has_value(); }
    sb::detail::History* kept_history() const {
      return history ? history->kept_history() : nullptr;
    }
    void start_history(const sb::TrainingState* resume, const sb::Transform& transform) const {
      if (history) history->start_history(resume, transform);
    }

    std::optional<sb::ControlVariates<Plain>> history;
  };

  Ctx ctx_;
  sb::Reservation program_;
  Model model_;
};

}  // namespace cli
