// Grids: their limits, their order, and dynamic shared memory. nvcc checks the static kind's size.

#include <array>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "cuda/emulator/address_sanitizer.hpp"
#include "cuda/emulator/block.hpp"
#include "cuda/emulator/kernel.hpp"
#include "cuda/emulator/limits.hpp"
#include "cuda/emulator/memory.hpp"
#include "cuda/emulator/race_checker.hpp"
#include "cuda/emulator/runtime.hpp"
#include "cuda/emulator/streams.hpp"

namespace emulator {
namespace {

// A static, as `__shared__` variables are, so that the race checker takes it for one.
alignas(16) std::array<std::byte, limits::shared_bytes_on_request + 4096> shared_memory;
/// By device, and then by kernel.
std::array<std::map<const void*, std::size_t>, most_devices> shared_bytes_requested;

thread_local std::optional<std::vector<Launch>> recorded;

std::size_t volume(dim3 shape) { return std::size_t{shape.x} * shape.y * shape.z; }

bool is_valid(dim3 blocks, dim3 threads) {
  using namespace limits;
  const bool blocks_fit =
      blocks.x <= blocks_in_x && blocks.y <= blocks_in_y_or_z && blocks.z <= blocks_in_y_or_z;
  const bool threads_fit = threads.x <= threads_per_block && threads.y <= threads_per_block &&
                           threads.z <= threads_in_z && volume(threads) <= threads_per_block;
  return blocks_fit && threads_fit && volume(blocks) != 0 && volume(threads) != 0;
}

std::size_t shared_limit(const void* kernel) {
  const auto& requested = shared_bytes_requested[thread_device];
  const auto found = requested.find(kernel);
  return found != requested.end() ? found->second : limits::shared_bytes;
}

void run_grid(const Configuration& grid, void (*call)(const void*),
              std::span<const std::byte> closure) {
  position.blocks = grid.blocks;
  position.threads = grid.threads;
  race::set_parameters(closure);
  asan::forbid(shared_memory.data(), shared_memory.size());
  asan::allow(shared_memory.data(), grid.shared_bytes);
  const std::size_t count = volume(grid.blocks);
  for (std::size_t nth = 0; nth < count; ++nth) {
    const std::size_t id = in_turn(nth, count);
    position.block = {static_cast<unsigned>(id % grid.blocks.x),
                      static_cast<unsigned>(id / grid.blocks.x % grid.blocks.y),
                      static_cast<unsigned>(id / grid.blocks.x / grid.blocks.y)};
    std::memset(shared_memory.data(), std::to_integer<int>(poison), grid.shared_bytes);
    run_block(call, closure.data());
  }
}

}  // namespace

void launch_bytes(const char* name, const void* kernel, const Configuration& configuration,
                  void (*call)(const void*), std::span<const std::byte> closure) {
  runtime_call([&] {
    if (!is_valid(configuration.blocks, configuration.threads)) {
      return cudaErrorInvalidConfiguration;
    }
    if (configuration.shared_bytes > shared_limit(kernel)) return cudaErrorInvalidValue;
    if (device_of(configuration.stream) != thread_device) return cudaErrorInvalidResourceHandle;
    ++thread_counts.launches;
    enqueue(configuration.stream, name,
            [configuration, call, copy = std::vector(closure.begin(), closure.end())] {
              run_grid(configuration, call, copy);
            });
    return cudaSuccess;
  });
}

std::vector<Launch> record_launches(const std::function<void()>& body) {
  recorded.emplace();
  body();
  return std::exchange(recorded, std::nullopt).value_or(std::vector<Launch>());
}

void record_launch(const char* name, const Configuration& configuration) {
  if (!recorded) return;
  const dim3 blocks = configuration.blocks;
  const dim3 threads = configuration.threads;
  recorded->push_back(
      {name,
       {blocks.x, blocks.y, blocks.z, threads.x, threads.y, threads.z, configuration.shared_bytes},
       {},
       thread_counts});
}

void record_bytes(std::span<const std::byte> bytes) {
  if (!recorded) return;
  std::vector<std::byte>& arguments = recorded->back().arguments;
  arguments.insert(arguments.end(), bytes.begin(), bytes.end());
}

void count_more_launches(std::size_t launches) { thread_counts.launches += launches; }

void* dynamic_shared() { return shared_memory.data(); }

}  // namespace emulator

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  using namespace emulator;
  return runtime_call([&] {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) {
      fault("function attribute ", static_cast<int>(attribute), " is not modelled");
    }
    const auto bytes = static_cast<std::size_t>(value);
    if (bytes > limits::shared_bytes_on_request) return cudaErrorInvalidValue;
    shared_bytes_requested[thread_device][kernel] = bytes;
    return cudaSuccess;
  });
}
