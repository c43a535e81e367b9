#include <cstdio>
#include <sagebrush/sagebrush.hpp>

namespace sb = sagebrush;

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc > 1 ? argv[1] : "build/demo-data";
  const auto graph = sb::Graph::open(folder / "edge_index.npy");
  const auto store = sb::FeatureStore<float, sb::Shape<8, 16, 16>>::open(folder / "features.npy");
  const auto labels = sb::load_npy<sb::Label>(folder / "labels.npy");
  const auto train = sb::load_npy<sb::NodeId>(folder / "train_idx.npy");
  const std::size_t classes = sb::Labels(labels).classes();

  sb::Context<sb::Cpu> ctx({.seed = 7, .memory = sb::GiB(2)});
  const sb::GraphSage model(ctx, {.in = 8, .hidden = 32, .classes = classes, .layers = 2});
  sb::Adam adam(ctx, {.lr = 3e-3F});
  sb::Loader loader(ctx, sb::NeighborSampler(graph, {.fanouts = {10, 10}}), store, labels, train,
                    {.batch_size = 64});

  for (int epoch = 0; epoch < 10; ++epoch) {
    float total = 0;
    for (const auto& batch : loader.epoch(epoch)) {
      sb::Tape tape(ctx);
      const auto loss = cross_entropy(model(tape.input(batch), batch.blocks), batch.labels);
      tape.backward(loss);
      adam.step();
      total += loss.item();
    }
    std::printf("epoch %d: loss %.4f\n", epoch, total / static_cast<float>(loader.size()));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
