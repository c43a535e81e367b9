// The GPU's side of ./dev gpu-check. Each measurement is a line of JSON.
//
//   gpu_rates kernels MIB
//   gpu_rates step DATASET HIDDEN BATCH STEPS FANOUT...

#include <algorithm>
#include <cstddef>
#include <cstdio>
#include <exception>
#include <numeric>
#include <sagebrush/cuda/cuda.hpp>
#include <sagebrush/sagebrush.hpp>
#include <span>
#include <string>
#include <vector>

namespace {

namespace sb = sagebrush;
namespace gpu = sagebrush::detail::gpu;

/// Rates over a table of floats that is far larger than the GPU's caches. Each row is read once, in
/// random order, so every byte that is counted comes from memory.
class Kernels {
 public:
  explicit Kernels(std::size_t bytes) : bytes_(bytes) {
    fill_table();
    copy_rate_ =
        rate(2 * bytes_, [&] { cuda_.engine().stream.copy(out_.data(), table_.data(), bytes_); });
    std::printf("{\"kernel\": \"copy\", \"device\": \"%s\", \"gb_per_s\": %g}\n",
                cuda_.engine().device.name.c_str(), copy_rate_ / 1e9);
    std::fflush(stdout);
  }

  void measure(const sb::Extents& shape) {
    constexpr std::size_t degree = 10;
    const std::size_t row_bytes = sb::detail::element_count(shape) * sizeof(float);
    const std::size_t groups = bytes_ / row_bytes / degree;
    std::vector<sb::NodeId> order(groups * degree);
    std::iota(order.begin(), order.end(), 0);
    sb::detail::shuffle(std::span(order), sb::RandomKey(1));
    std::vector<const std::byte*> addresses(order.size());
    for (std::size_t i = 0; i < order.size(); ++i)
      addresses[i] = table_.data() + (order[i] * row_bytes);
    sb::detail::shuffle(std::span(order), sb::RandomKey(2));
    std::vector<sb::EdgeId> offsets(groups + 1);
    for (std::size_t i = 0; i <= groups; ++i) offsets[i] = i * degree;

    // As a loader does, so that no copy from the host is timed.
    const std::vector<std::span<const std::byte>> lists = {std::as_bytes(std::span(addresses)),
                                                           std::as_bytes(std::span(order)),
                                                           std::as_bytes(std::span(offsets))};
    gpu::DeviceArena copies(ctx_.device_budget(), "the lists");
    for (const std::span<const std::byte> list : lists) {
      std::byte* const copy = copies.allocate(list.size());
      cuda_.copy(copy, list.data(), list.size());
      cuda_.engine().mirrors.add(list, copy);
    }

    const sb::Layout all = sb::Layout::of(order.size(), shape);
    const sb::StoredRows rows{addresses.data(), sb::DType::float32, all, nullptr, true};
    const sb::TensorView<const float> x{table_.as<float>().data(), all};
    const sb::TensorView<float> y{out_.as<float>().data(), all.with_rows(groups)};
    const sb::Adjacency edges{offsets, order};
    const std::size_t reduced = (order.size() + groups) * row_bytes;
    report("gather", shape, rate(2 * order.size() * row_bytes, [&] {
             cuda_.gather(rows, sb::TensorView<float>{y.data, all});
           }));
    report("gather_aggregate", shape,
           rate(reduced, [&] { cuda_.gather_aggregate(rows, edges, sb::Reduce::mean, y); }));
    report("aggregate", shape,
           rate(reduced, [&] { cuda_.aggregate(x, edges, sb::Reduce::mean, y); }));
    for (const std::span<const std::byte> list : lists) cuda_.engine().mirrors.remove(list.data());
  }

 private:
  /// With random values: zeros draw less power, so a GPU runs faster on them than on real data.
  void fill_table() {
    constexpr sb::RandomKey key(3);
    const std::span<float> table = table_.as<float>();
    std::vector<float> piece;
    for (std::size_t first = 0; first < table.size(); first += piece.size()) {
      piece.resize(std::min(sb::MiB(4) / sizeof(float), table.size() - first));
      for (std::size_t i = 0; i < piece.size(); ++i) piece[i] = (2 * key.uniform(first + i)) - 1;
      cuda_.copy(table.data() + first, piece.data(), piece.size() * sizeof(float));
    }
  }

  /// In bytes a second: the median of several runs, after one that is not timed.
  double rate(std::size_t bytes, sb::detail::FunctionRef<void()> work) {
    gpu::Event start(gpu::Event::Timing::on);
    gpu::Event end(gpu::Event::Timing::on);
    std::vector<double> seconds(9);
    work();
    for (double& run : seconds) {
      cuda_.engine().stream.record(start);
      work();
      cuda_.engine().stream.record(end);
      run = end.seconds_since(start);
    }
    std::sort(seconds.begin(), seconds.end());
    return static_cast<double>(bytes) / seconds[seconds.size() / 2];
  }

  void report(const char* kernel, const sb::Extents& shape, double bytes_per_second) const {
    std::printf("{\"kernel\": \"%s\", \"row\": \"%s\", \"gb_per_s\": %g, \"of_copy\": %g}\n",
                kernel, sb::shape_text(shape).c_str(), bytes_per_second / 1e9,
                bytes_per_second / copy_rate_);
    std::fflush(stdout);
  }

  std::size_t bytes_;
  sb::Context<sb::Cuda> ctx_;
  sb::Cuda& cuda_ = ctx_.backend();
  gpu::DeviceMemory table_{ctx_.device_budget(), "the rows", bytes_};
  gpu::DeviceMemory out_{ctx_.device_budget(), "the results", bytes_};
  double copy_rate_ = 0;
};

/// The model of bench/peers/, with sampling and loading.
template <class T>
void time_steps(const char* precision, bool tf32, const sb::Dataset& dataset, std::size_t hidden,
                sb::FitOptions options) {
  for (const bool on_gpu : {false, true}) {
    sb::Context<sb::Cuda, T> ctx({}, {.tf32 = tf32});
    const std::span<const std::size_t> row = dataset.features().row_shape();
    const sb::GraphSage model(ctx, {.in = row[0],
                                    .hidden = hidden,
                                    .classes = dataset.classes(),
                                    .layers = options.fanouts.size(),
                                    .head = row.size() > 1});
    options.sample_on_host = !on_gpu;
    const sb::FitResult result = sb::fit(model, dataset, options);
    std::printf(
        "{\"precision\": \"%s\", \"sampler\": \"%s\", \"step_ms\": %g, \"rows\": %g, "
        "\"busy\": %s, \"peak_device_bytes\": %zu}\n",
        precision, result.plan.device.samples ? "gpu" : "cpu", result.step_ms, result.rows[0],
        result.device_use ? std::to_string(*result.device_use).c_str() : "null",
        result.peak_device_bytes);
    std::fflush(stdout);
  }
}

int run(const std::vector<std::string>& words) {
  if (words.size() == 2 && words[0] == "kernels") {
    const std::size_t bytes = sb::MiB(std::stod(words[1])) / sizeof(float) * sizeof(float);
    Kernels kernels(bytes);
    for (const sb::Extents& shape : {sb::Extents{100}, {512}, {8, 16, 16}, {4, 32, 32, 32}}) {
      if (10 * sb::detail::element_count(shape) * sizeof(float) <= bytes) kernels.measure(shape);
    }
    return 0;
  }
  if (words.size() < 6 || words[0] != "step") {
    std::fputs("usage: gpu_rates kernels MIB | step DATASET HIDDEN BATCH STEPS FANOUT...\n",
               stderr);
    return 2;
  }
  const sb::Dataset dataset = sb::Dataset::open(words[1]);
  const std::size_t hidden = std::stoul(words[2]);
  const std::size_t steps = std::stoul(words[4]);
  sb::FitOptions options{.fanouts = {},
                         .batch_size = std::stoul(words[3]),
                         .steps = steps,
                         .warmup = steps / 4,
                         .evaluate = false};
  for (std::size_t i = 5; i < words.size(); ++i) options.fanouts.push_back(std::stoi(words[i]));
  time_steps<float>("fp32", false, dataset, hidden, options);
  time_steps<float>("tf32", true, dataset, hidden, options);
  if (gpu::open_device().architecture >= 80)
    time_steps<sb::bf16>("bf16", false, dataset, hidden, options);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_rates: %s\n", error.what());
    return 1;
  }
}
