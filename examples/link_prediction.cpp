// Hides some of a graph's links, and learns to tell them from pairs of nodes that have none.

#include <cstdio>
#include <numeric>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/train/fit_links.hpp>

namespace sb = sagebrush;

namespace {

/// Turns an image or a volume into a vector as it loads, by the mean of each channel.
sb::Transform channel_means(const sb::Layout& row) {
  if (row.positions() == 1) return {};
  const auto apply = [size = row.positions()](const sb::LoadedRow& in, std::span<float> out) {
    for (std::size_t c = 0; c < out.size(); ++c) {
      const float* const channel = in.values.data() + (c * size);
      out[c] = std::reduce(channel, channel + size) / static_cast<float>(size);
    }
  };
  return {apply, {row.channels}};
}

}  // namespace

int main(int argc, char** argv) try {
  const auto dataset = sb::Dataset::open(argc > 1 ? argv[1] : "build/demo-data");
  const sb::AnyFeatureStore& features = dataset.features();
  const sb::Layout row = sb::Layout::of(1, features.row_shape());

  // From here on, only the split is used, and it has forgotten where the held-out edges were.
  const sb::LinkSplit split(dataset.graph(), {.val = 0.05, .test = 0.10, .seed = 7});
  std::printf("%zu edges to train on; %zu links held out for validation and %zu for test\n",
              split.train().num_edges(), split.val().positives.size(),
              split.test().positives.size());

  // The model's outputs are embeddings, and a pair's score is their dot product.
  sb::Context<sb::Cpu> ctx({.seed = 7});
  const sb::GraphSage model(ctx, {.in = row.channels, .hidden = 64, .classes = 64});
  const auto show = [](const sb::LinkEpochReport& epoch) {
    std::printf("epoch %2zu   validation AUC %.3f   loss %.3f   %.2f s\n", epoch.epoch + 1,
                epoch.val_auc.value_or(0), epoch.loss, epoch.seconds);
    std::fflush(stdout);
  };
  const sb::FitLinksResult result = sb::fit_links(model, features, split,
                                                  {.pairs = {.batch_size = 512, .negatives = 3},
                                                   .epochs = 5,
                                                   .optimizer = {.lr = 5e-3F},
                                                   .transform = channel_means(row),
                                                   .on_epoch = show});
  std::printf("test AUC %.3f, after epoch %zu\n", result.test_auc.value_or(0),
              result.best_epoch + 1);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
