// Each call with a comment must give one error, which has the comment's words. Nothing else may
// fail. check.cmake compiles this file and compares.

#include <sagebrush/backend/cpu.hpp>
#include <sagebrush/nn/graph_sage.hpp>
#include <sagebrush/train/evaluate.hpp>
#include <sagebrush/train/fit.hpp>
#include <sagebrush/train/inference.hpp>

namespace sb = sagebrush;
using Ctx = sb::Context<sb::Cpu>;
using Tensor = sb::Tensor<Ctx>;
using Blocks = std::span<const sb::Block>;

struct NoContext {};
struct MutableContext {
  Ctx& context();
};
struct ContextPointer {
  Ctx* context() const;
};
struct NoCall {
  Ctx& context() const;
};
struct MutableCall : NoCall {
  Tensor operator()(const Tensor&, Blocks);
};
struct WrongResult : NoCall {
  float operator()(const Tensor&, Blocks) const;
};
struct Whole : NoCall {
  Tensor operator()(const Tensor&, Blocks) const;
};
struct Deep : Whole {
  std::size_t depth() const;
};
struct Layered : Deep {
  Tensor apply_layer(std::size_t, const Tensor&, const sb::Block&) const;
};

void misuse(const sb::Dataset& data, const sb::NeighborSampler& sampler, const Whole* pointer) {
  const sb::NodeTask task(data);
  sb::fit(MutableCall(), data, {.epochs = 1});         // error: call operator of the model is not
  sb::fit(NoContext(), task);                          // error: has no public context()
  sb::fit(pointer, data, sampler, {});                 // error: a pointer to a model
  sb::evaluate(MutableContext(), data, data.val());    // error: context() of the model is not
  sb::evaluate(WrongResult(), task, sb::Split::test);  // error: must return a Tensor
  sb::fit(ContextPointer(), data);                     // error: by a reference
  sb::infer(NoCall(), data, data.val(), "out");        // error: cannot be called
  sb::infer(Whole(), data, data.val(), "out");         // error: depth() const
  sb::infer(Deep(), data, data.val(), "out");          // error: apply_layer(
  sb::infer(Layered(), data, data.val(), "out");       // error: neighbor_reduce(
}

/// GraphSage needs no kernel of EdgeBackend or SpatialBackend.
struct OnlyBackend : sb::Cpu {
  using sb::Cpu::Cpu;
  int attend, list_edges, add_bias, l2_normalize, copy_channels, convolve, transpose_rows;
};

void use(sb::Context<OnlyBackend>& ctx, const sb::Batch& batch) {
  sb::Tape tape(ctx);
  sb::GraphSage(ctx, {.in = 1, .classes = 1})(tape.input(batch), batch.blocks);
}
