#pragma once

#include <optional>

#include "sagebrush/store/accelerator.hpp"

namespace sagebrush::detail {

/// The mean, over time, of how busy a device is.
class DeviceUse {
 public:
  /// Takes a reading and drops it, because the first is slow, and should not fall within a step.
  explicit DeviceUse(Accelerator* accelerator = nullptr) : accelerator_(accelerator) {
    if (accelerator_ != nullptr) accelerator_->busy();
  }

  /// Takes a reading, which stands for the last `seconds`.
  void add(double seconds) {
    const std::optional<double> busy =
        accelerator_ != nullptr ? accelerator_->busy() : std::nullopt;
    if (!busy) return;
    busy_seconds_ += *busy * seconds;
    seconds_ += seconds;
  }

  std::optional<double> mean() const {
    return seconds_ > 0 ? std::optional(busy_seconds_ / seconds_) : std::nullopt;
  }

 private:
  Accelerator* accelerator_;
  double busy_seconds_ = 0;
  double seconds_ = 0;
};

}  // namespace sagebrush::detail
