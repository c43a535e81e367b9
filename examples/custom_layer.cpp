// An operation, a layer and a model of one's own: trained, saved, run on a whole graph, and served.
// docs/tutorial-own-model.md walks through this file, and quotes it.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <optional>
#include <sagebrush/infer/predictor.hpp>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/saved_model.hpp>
#include <span>
#include <string>
#include <vector>

namespace sb = sagebrush;

namespace {

using Context = sb::Context<sb::Cpu>;
using Tensor = sb::Tensor<Context>;
using Parameters = sb::NamedParameters<Context>;

/// A new operation computes its values, and records how a gradient passes back through it. This one
/// loops over floats in host memory.
///
/// On a GPU, `data` is device memory, which only a kernel may touch. There, replace each loop by a
/// kernel of your own in a .cu file, launched on `tape.backend().engine().stream.get()` so that it
/// runs in order with the library's. Take all memory from `tape.allocate`, and never wait for the
/// stream. A block's arrays are on the host: `tape.backend().copy` brings them over without
/// waiting. An operation made only of the library's needs none of this, and neither does the layer
/// below.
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

/// A new layer has only a forward pass. This one sees both the mean and the maximum of a node's
/// neighbours.
class MeanMaxLayer {
 public:
  MeanMaxLayer(Context& ctx, std::size_t in, std::size_t out)
      : own_(ctx, {.in = in, .out = out}),
        mean_(ctx, {.in = in, .out = out, .bias = false}),
        max_(ctx, {.in = in, .out = out, .bias = false}) {}

  Tensor operator()(const Tensor& x, const sb::Block& block) const {
    return tanh(own_(destinations(x, block)) + mean_(aggregate(x, block, sb::Reduce::mean)) +
                max_(aggregate(x, block, sb::Reduce::max)));
  }

  Parameters named_parameters() const {
    Parameters all;
    append_parameters(all, "own.", own_.named_parameters());
    append_parameters(all, "mean.", mean_.named_parameters());
    append_parameters(all, "max.", max_.named_parameters());
    return all;
  }

 private:
  sb::Linear<Context> own_;
  sb::Linear<Context> mean_;
  sb::Linear<Context> max_;
};

class Model {
 public:
  Model(Context& ctx, const sb::Schema& data)
      : ctx_(&ctx),
        classes_(data.outputs),
        first_(ctx, data.shape.at(0), hidden),
        second_(ctx, {.in = hidden, .out = classes_}) {}

  // fit() and evaluate() need these two.
  Context& context() const { return *ctx_; }
  Tensor operator()(const Tensor& x, std::span<const sb::Block> blocks) const {
    return apply_layer(1, apply_layer(0, x, blocks[0]), blocks[1]);
  }

  // infer() also needs these three.
  static std::size_t depth() { return 2; }
  Tensor apply_layer(std::size_t layer, const Tensor& x, const sb::Block& block) const {
    return layer == 0 ? global_pool(first_(x, block)) : second_(x, block);
  }
  static std::optional<sb::Reduce> neighbor_reduce(std::size_t layer) {
    return layer == 0 ? std::nullopt : std::optional(sb::Reduce::mean);
  }

  // Saving and loading need this.
  Parameters named_parameters() const {
    Parameters all;
    append_parameters(all, "first.", first_.named_parameters());
    append_parameters(all, "second.", second_.named_parameters());
    return all;
  }

  // A Predictor needs this, with depth() and named_parameters().
  std::size_t outputs() const { return classes_; }

 private:
  static constexpr std::size_t hidden = 16;
  Context* ctx_;
  std::size_t classes_;
  MeanMaxLayer first_;
  sb::SageLayer<Context> second_;
};

void train(const sb::Dataset& dataset, const std::string& file) {
  Context ctx({.seed = 7});
  const Model model(ctx, dataset.schema());
  const auto result =
      sb::fit(model, dataset,
              {.fanouts = {10, 10}, .epochs = 4, .optimizer = sb::AdamOptions{.lr = 0.01F}});
  std::printf("test accuracy %.1f%%\n", 100 * result.test_accuracy.value_or(0));
  sb::save_model(file, model);
}

void predict(const sb::Dataset& dataset, const sb::SavedModel& saved, const std::string& out) {
  Context ctx;
  const Model model(ctx, saved.weights.schema.value_or(dataset.schema()));
  sb::load_weights(model, saved.weights);

  std::vector<sb::NodeId> nodes(dataset.num_nodes());
  std::iota(nodes.begin(), nodes.end(), sb::NodeId{0});
  sb::infer(model, dataset, nodes, out);
  std::printf("wrote %zu rows of %zu logits to %s\n", nodes.size(), model.outputs(), out.c_str());
}

void show(const char* what, const std::vector<float>& logits) {
  const auto best = std::max_element(logits.begin(), logits.end());
  std::printf("%s: class %td, with the logit %.4f\n", what, best - logits.begin(), *best);
}

void serve(const sb::Dataset& dataset, const sb::SavedModel& saved, sb::NodeId node) {
  const sb::Schema schema = saved.weights.schema.value_or(dataset.schema());
  const sb::Predictor predictor(
      saved, [schema](Context& ctx) { return Model(ctx, schema); }, dataset);
  show("the stored node", predictor.predict(node));

  const std::vector<float> row = dataset.source().gather<float>(std::span(&node, 1));
  std::vector<sb::NodeId> buffer;
  const auto neighbors = dataset.graph().neighbors(node, buffer);
  show("a new node like it", predictor.predict_new({.row = row, .neighbors = neighbors}));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "train") {
    train(sb::Dataset::open(words[1]), words[2]);
  } else if (words.size() == 4 && words[0] == "predict") {
    predict(sb::Dataset::open(words[1]), sb::SavedModel::open(words[2]), words[3]);
  } else if (words.size() == 4 && words[0] == "serve" && words[3].size() < 10 &&
             words[3].find_first_not_of("0123456789") == std::string::npos) {
    serve(sb::Dataset::open(words[1]), sb::SavedModel::open(words[2]),
          static_cast<sb::NodeId>(std::stoul(words[3])));
  } else {
    throw sb::Error(
        "usage: custom_layer train DATASET MODEL\n"
        "       custom_layer predict DATASET MODEL OUT.npy\n"
        "       custom_layer serve DATASET MODEL NODE_NUMBER");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
