#pragma once

// One training run. Each backend has a source file of its own, so that they compile side by side.

#include <sagebrush/nn/graph_sage.hpp>
#include <sagebrush/train/fit.hpp>
#include <string>

namespace cli {

struct Run {
  const sagebrush::Dataset& dataset;
  std::size_t program_bytes =
      0;  ///< Code, stacks and libraries: in the budget, but not the library's.
  sagebrush::ContextOptions context;
  sagebrush::GraphSageOptions model;
  sagebrush::FitOptions fit;
};

struct Outcome {
  sagebrush::FitResult fit;
  std::string kernels;
};

template <class Backend>
Outcome run_on(const Run& run, const typename Backend::Options& options = {}) {
  sagebrush::Context<Backend> ctx(run.context, options);
  const sagebrush::Reservation program(ctx.budget(), "the program's own pages", run.program_bytes);
  const sagebrush::GraphSage model(ctx, run.model);
  return {sagebrush::fit(model, run.dataset, run.fit), std::string(ctx.backend().name())};
}

Outcome run_on_cpu(const Run& run, const std::string& kernels);
Outcome run_on_reference(const Run& run);

}  // namespace cli
