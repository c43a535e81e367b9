#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <span>
#include <vector>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/cuda/detail/memory.hpp"
#include "sagebrush/cuda/detail/upload_ring.hpp"

namespace sagebrush::detail::gpu {

/// The last few input scalings, kept on the GPU. They are the same in every step, and a copy made
/// within a step could wait behind the loader's copy of the next batch.
class ScalingCopies {
 public:
  /// The address of a copy of `centers`, which a copy of `scales` follows.
  const float* find(Budget& budget, UploadRing& upload_ring, std::span<const float> centers,
                    std::span<const float> scales) {
    for (const Copy& copy : copies_) {
      if (copy.holds(centers, scales)) return copy.device.as<float>().data();
    }
    if (copies_.size() == most) copies_.pop_front();
    const Copy& copy = copies_.emplace_back(budget, centers, scales);
    upload_ring.upload(copy.device.data(), copy.host.data(), copy.device.size());
    return copy.device.as<float>().data();
  }

 private:
  static constexpr std::size_t most = 4;

  struct Copy {
    Copy(Budget& budget, std::span<const float> centers, std::span<const float> scales)
        : host(centers.begin(), centers.end()),
          device(budget, "the input scaling", centers.size_bytes() + scales.size_bytes()) {
      host.insert(host.end(), scales.begin(), scales.end());
    }

    bool holds(std::span<const float> centers, std::span<const float> scales) const {
      return host.size() == centers.size() + scales.size() &&
             std::equal(centers.begin(), centers.end(), host.data()) &&
             std::equal(scales.begin(), scales.end(), host.data() + centers.size());
    }

    std::vector<float> host;
    DeviceMemory device;
  };

  std::list<Copy> copies_;
};

}  // namespace sagebrush::detail::gpu
