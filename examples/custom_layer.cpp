// A model of one's own: a layer written with the public operations, and one new operation.

#include <cmath>
#include <cstdio>
#include <sagebrush/sagebrush.hpp>

namespace sb = sagebrush;

namespace {

using Context = sb::Context<sb::Cpu>;
using Tensor = sb::Tensor<Context>;

/// A new operation supplies its own gradient. This one loops over host memory.
Tensor tanh(const Tensor& x) {
  auto& tape = x.tape();
  const auto in = x.values();
  const auto out = tape.allocate(x.layout());
  for (std::size_t i = 0; i < out.layout.size(); ++i) out.data[i] = std::tanh(in.data[i]);

  return tape.record(out, x.needs_gradient(), [&tape, x, out](sb::TensorView<float> dy) {
    for (std::size_t i = 0; i < dy.layout.size(); ++i)
      dy.data[i] *= 1 - (out.data[i] * out.data[i]);
    tape.backend().add(dy, tape.gradient_of(x));
  });
}

/// A new layer has only a forward pass.
struct MeanLayer {
  sb::Linear<Context> own;
  sb::Linear<Context> neighbors;

  Tensor operator()(const Tensor& x, const sb::Block& block) const {
    return relu(own(destinations(x, block)) + neighbors(aggregate(x, block, sb::Reduce::mean)));
  }
};

class Model {
 public:
  Model(Context& ctx, std::size_t in, std::size_t hidden, std::size_t classes)
      : ctx_(&ctx),
        first_{{ctx, {.in = in, .out = hidden}}, {ctx, {.in = in, .out = hidden, .bias = false}}},
        second_(ctx, {.in = hidden, .out = classes}) {}

  Tensor operator()(const Tensor& x, std::span<const sb::Block> blocks) const {
    return second_(tanh(global_pool(first_(x, blocks[0]))), blocks[1]);
  }

  Context& context() const { return *ctx_; }

 private:
  Context* ctx_;
  MeanLayer first_;
  sb::SageLayer<Context> second_;
};

}  // namespace

int main(int argc, char** argv) try {
  const auto dataset = sb::Dataset::open(argc > 1 ? argv[1] : "build/demo-data");
  Context ctx;
  const std::size_t channels = sb::Layout::of(1, dataset.features().row_shape()).channels;
  const Model model(ctx, channels, 16, dataset.classes());
  const auto result =
      sb::fit(model, dataset, {.epochs = 4, .optimizer = sb::AdamOptions{.lr = 0.01F}});
  std::printf("test accuracy %.1f%%\n", 100 * result.test_accuracy.value_or(0));
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
