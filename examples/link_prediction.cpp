// Hides some of a graph's links, and learns to tell them from pairs of nodes that have none.

#include <cstdio>
#include <numeric>
#include <optional>
#include <sagebrush/sagebrush.hpp>
#include <sagebrush/task/link_task.hpp>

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

double auc_of(const std::optional<sb::Evaluation>& scores) {
  return scores ? scores->roc_auc.value_or(0) : 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto dataset = sb::Dataset::open(argc > 1 ? argv[1] : "build/demo-data");
  const sb::Layout row = sb::Layout::of(1, dataset.source().row_shape());

  // From here on, only the task is used, and it has forgotten where the held-out edges were.
  const sb::LinkTask task(dataset,
                          {.split = {.val = 0.05, .test = 0.10, .seed = 7}, .negatives = 3});
  const sb::LinkSplit& split = task.split();
  std::printf("%zu edges to train on; %zu links held out for validation and %zu for test\n",
              split.train().num_edges(), split.val().positives.size(),
              split.test().positives.size());

  // The model's outputs are embeddings, and a pair's score is their dot product.
  sb::Context<sb::Cpu> ctx({.seed = 7});
  const sb::GraphSage model(ctx, {.in = row.channels, .hidden = 64, .classes = 64});
  const auto show = [](const sb::EpochReport& epoch) {
    std::printf("epoch %2zu   validation AUC %.3f   loss %.3f   %.2f s\n", epoch.epoch + 1,
                auc_of(epoch.val), epoch.loss, epoch.seconds);
    std::fflush(stdout);
  };
  const sb::FitResult result = sb::fit(model, task,
                                       {.batch_size = 512,
                                        .epochs = 5,
                                        .optimizer = sb::AdamOptions{.lr = 5e-3F},
                                        .transform = channel_means(row),
                                        .on_epoch = show});
  std::printf("test AUC %.3f, after epoch %zu\n", auc_of(result.test), result.best_epoch + 1);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
