// Writes a small graph with an image on every node, and learns its communities.
//
// One image says little about its node's class. Its neighbours mostly share that class, though,
// so a model that looks along the edges does far better than one that does not.

#include <array>
#include <cmath>
#include <cstdio>
#include <numbers>
#include <sagebrush/sagebrush.hpp>

namespace sb = sagebrush;

namespace {

constexpr sb::NodeId nodes = 4000;
constexpr sb::NodeId classes = 5;
constexpr std::size_t channels = 8;
constexpr std::size_t side = 16;
using Images = sb::FeatureStore<float, sb::Shape<channels, side, side>>;

float normal(sb::RandomKey key, std::uint64_t i) {
  return std::sqrt(-2 * std::log(1 - key.uniform(2 * i))) *
         std::cos(2 * std::numbers::pi_v<float> * key.uniform((2 * i) + 1));
}

/// Each class is a little brighter in one channel, under much more noise.
void write_images(const std::filesystem::path& path, sb::RandomKey key) {
  auto writer = Images::create(path, nodes);
  std::array<float, channels * side * side> image{};
  for (sb::NodeId node = 0; node < nodes; ++node) {
    const sb::RandomKey own = key.derive(node);
    for (std::size_t i = 0; i < image.size(); ++i) {
      const std::size_t channel = i / (side * side);
      const float signal = channel == node % classes ? 0.35F : 0;
      image[i] = signal + (0.3F * normal(own, channel)) + own.uniform(100 + i) - 0.5F;
    }
    writer.write(node, image);
  }
  writer.commit();
}

/// Four edges in five stay inside a class.
void write_edges(const std::filesystem::path& path, sb::RandomKey key) {
  std::vector<std::int64_t> sources;
  std::vector<std::int64_t> destinations;
  for (std::uint64_t i = 0; i < std::uint64_t{6} * nodes; ++i) {
    const auto u = static_cast<std::int64_t>(i % nodes);
    auto v = static_cast<std::int64_t>(key.below(2 * i, nodes));
    if (key.uniform((2 * i) + 1) < 0.8F) v += (u % classes) - (v % classes);
    sources.insert(sources.end(), {u, v});
    destinations.insert(destinations.end(), {v, u});
  }
  sources.insert(sources.end(), destinations.begin(), destinations.end());
  sb::save_npy(path, sources, {2, destinations.size()});
}

void write_dataset(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  write_images(folder / "features.npy", sb::RandomKey(1));
  write_edges(folder / "edge_index.npy", sb::RandomKey(2));
  std::vector<std::int64_t> ids(nodes);
  std::vector<std::int64_t> labels(nodes);
  for (sb::NodeId node = 0; node < nodes; ++node) {
    ids[node] = node;
    labels[node] = node % classes;
  }
  sb::save_npy(folder / "labels.npy", labels);
  sb::save_npy(folder / "train_idx.npy", std::span(ids).first(1280));
  sb::save_npy(folder / "val_idx.npy", std::span(ids).subspan(1280, 500));
  sb::save_npy(folder / "test_idx.npy", std::span(ids).last(1000));
}

}  // namespace

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argc > 1 ? argv[1] : "build/demo-data";
  if (!std::filesystem::exists(folder / "test_idx.npy")) write_dataset(folder);
  const auto dataset = sb::Dataset::open(folder);
  std::printf("%s: %zu nodes with an 8x16x16 image each, %zu edges, %zu classes\n", folder.c_str(),
              dataset.features().size(), dataset.graph().num_edges(), dataset.classes());

  sb::Context<sb::Cpu> ctx({.seed = 7});
  const sb::GraphSage model(ctx, {.in = channels, .hidden = 32, .classes = classes, .head = true});
  std::printf("untrained  validation accuracy %5.1f%%\n",
              100 * sb::evaluate(model, dataset, dataset.val()).accuracy);

  const auto show = [](const sb::EpochReport& epoch) {
    std::printf("epoch %2zu   validation accuracy %5.1f%%   loss %.3f   %.2f s\n", epoch.epoch + 1,
                100 * epoch.val_accuracy.value_or(0), epoch.loss, epoch.seconds);
    std::fflush(stdout);
  };
  const sb::FitResult result = sb::fit(
      model, dataset, {.epochs = 8, .optimizer = sb::AdamOptions{.lr = 2e-3F}, .on_epoch = show});
  std::printf("test accuracy %.1f%%, at %.1f ms a step on the %s kernels\n",
              100 * result.test_accuracy.value_or(0), result.step_ms,
              std::string(ctx.backend().name()).c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
