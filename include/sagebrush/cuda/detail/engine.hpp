#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/core/block.hpp"
#include "sagebrush/core/budget.hpp"
#include "sagebrush/cuda/detail/arena.hpp"
#include "sagebrush/cuda/detail/blas.hpp"
#include "sagebrush/cuda/detail/device.hpp"
#include "sagebrush/cuda/detail/mirrors.hpp"
#include "sagebrush/cuda/detail/nvtx.hpp"
#include "sagebrush/cuda/detail/scaling_copies.hpp"
#include "sagebrush/cuda/detail/stack.hpp"
#include "sagebrush/cuda/detail/stream.hpp"
#include "sagebrush/cuda/detail/upload_ring.hpp"
#include "sagebrush/cuda/engine.hpp"

namespace sagebrush::detail::gpu {

/// The part of an optimizer's step that a schedule changes.
struct StepRates {
  float lr = 0;
  float shrink = 1;
};

/// What the CUDA backend's kernels run on: one GPU, and one stream of it.
struct Engine {
  /// The scope of one of the backend's kernels, on whose first line it is made. It names the kernel
  /// to profilers. Temporaries and mirrors last until the outermost call ends.
  class Call {
   public:
    Call(Engine& engine, const char* name) : engine_(engine), range_(name) {
      if (engine.calls_ == 0) {
        engine.make_current();
        engine.scratch.reset();
      }
      ++engine.calls_;
    }
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() { --engine_.calls_; }

   private:
    Engine& engine_;
    NvtxRange range_;
  };

  Engine(Budget& host, const CudaOptions& options)
      : device(open_device(options.device)),
        tf32(options.tf32),
        budget(options.memory != 0 ? options.memory : free_device_memory() / 10 * 9),
        blas(on_device_budget([this] { return Blas(budget, stream); })),
        upload_ring(host, stream) {}

  /// Makes the GPU the calling thread's.
  void make_current() const { check(cudaSetDevice(device.index), "choosing the GPU"); }

  /// The size to which kernels cut a temporary that they can take in pieces. It bears on the order
  /// of their sums, and is the same for every budget from 1 GiB.
  std::size_t work_bytes() const { return std::clamp(budget.limit() / 64, KiB(16), MiB(16)); }

  /// Uninitialised device memory.
  template <class T>
  std::span<T> temporary(std::size_t count) {
    return on_device_budget([&] { return allocate<T>(scratch, count); });
  }

  /// `array` where kernels can read it: the copy that `mirrors` has, or itself if it is on the
  /// device, or else a temporary copy. The caller may change a host array as soon as this returns.
  template <class T, std::size_t Extent>
  std::span<const T> mirror(std::span<T, Extent> array) {
    const void* const start = mirror_bytes(std::as_bytes(array).data(), array.size_bytes());
    return {static_cast<const T*>(start), array.size()};
  }
  Adjacency mirror(const Adjacency& edges) {
    if (edges.on_device) return edges;
    return {mirror(edges.offsets), mirror(edges.sources), mirror(edges.weights)};
  }
  kernel::Dropout mirror(kernel::Dropout mask) {
    mask.ids = mirror(mask.ids);
    return mask;
  }

  /// `rates` at one fixed address on the device. They are copied only when they have changed.
  const StepRates* keep(StepRates rates) {
    if (rates.lr != rates_.lr || rates.shrink != rates_.shrink)
      upload_ring.upload(kept_rates_.data(), &rates, sizeof(rates));
    rates_ = rates;
    return kept_rates_.as<StepRates>().data();
  }

  Device device;
  bool tf32;
  Budget budget;
  Stream stream;
  Blas blas;
  DeviceArena scratch{budget, "the kernels' scratch buffers"};
  UploadRing upload_ring;
  Mirrors mirrors;
  ScalingCopies scalings;

 private:
  [[gnu::noinline]] const void* mirror_bytes(const void* array, std::size_t bytes) {
    if (bytes == 0) return nullptr;
    if (const void* const copy = mirrors.find(array, bytes)) return copy;
    if (is_on_device(array)) return array;
    std::byte* const copy = temporary<std::byte>(bytes).data();
    upload_ring.upload(copy, array, bytes);
    return copy;
  }

  std::size_t calls_ = 0;
  StepRates rates_{NAN};
  DeviceMemory kept_rates_{budget, "the learning rate", sizeof(StepRates)};
};

/// The base of the CUDA backend's families of kernels, each of which derives from the one before.
class EngineOwner {
 public:
  using Arena = DeviceStack;

  EngineOwner(Budget& host, const CudaOptions& options) : engine_(host, options) {}

  /// For what works beside the backend, such as a loader.
  Engine& engine() { return engine_; }

  /// A Context calls it before it computes in bf16.
  void check_bf16() const {
    if (engine_.device.architecture >= 80) return;
    fail("bf16 needs a GPU of sm_80 or later, but GPU ", engine_.device.index, " (",
         engine_.device.name, ") is sm_", engine_.device.architecture, "; use fp16 instead");
  }

  /// Also makes the GPU the calling thread's, so that an arena made from it lies there.
  Budget& device_budget() {
    engine_.make_current();
    return engine_.budget;
  }

  /// A copy from the host does not wait, and its source may change at once. One to the host blocks.
  void copy(void* to, const void* from, std::size_t bytes) {
    if (bytes == 0) return;
    engine_.make_current();
    if (!is_on_device(to)) {
      engine_.stream.copy(to, from, bytes);
      engine_.stream.synchronize();
      DeferredFrees::flush();
    } else if (is_on_device(from)) {
      engine_.stream.copy(to, from, bytes);
    } else {
      engine_.upload_ring.upload(to, from, bytes);
    }
  }

  /// A copy's two sides may not overlap, so this takes pieces no longer than their distance, or
  /// passes through scratch memory where those would be short.
  void move(void* to, const void* from, std::size_t bytes) {
    if (bytes == 0 || to == from) return;
    const Engine::Call call(engine_, "move");
    auto* const target = static_cast<std::byte*>(to);
    const auto* const source = static_cast<const std::byte*>(from);
    const std::size_t distance =
        reinterpret_cast<std::uintptr_t>(from) - reinterpret_cast<std::uintptr_t>(to);
    const std::size_t piece = std::min(bytes, std::max(distance, engine_.work_bytes()));
    std::byte* const detour =
        piece > distance ? engine_.temporary<std::byte>(piece).data() : nullptr;
    for (std::size_t done = 0; done < bytes; done += piece) {
      const std::size_t length = std::min(piece, bytes - done);
      if (detour != nullptr) engine_.stream.copy(detour, source + done, length);
      engine_.stream.copy(target + done, detour != nullptr ? detour : source + done, length);
    }
  }

  void zero(void* to, std::size_t bytes) {
    engine_.make_current();
    engine_.stream.zero(to, bytes);
  }

 protected:
  Engine engine_;  // NOLINT(*-non-private-member-variables-in-classes)
};

}  // namespace sagebrush::detail::gpu
