#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "sagebrush/data/stages/stage.hpp"
#include "sagebrush/store/accelerator.hpp"

namespace sagebrush::detail {

/// Copies each batch to a device while the model works on the one before. It must be the last
/// stage, since it sends the batch as the others have left it.
class DeviceCopy final : public LoaderStage {
 public:
  DeviceCopy(const StageContext& loader, Accelerator& accelerator) : uploaders_(loader.slots) {
    for (auto& uploader : uploaders_) uploader = accelerator.uploader();
  }

  void finish(BatchSlot& slot) override { of(slot).send(slot.batch, slot.own_blocks()); }
  void hand_over(const BatchSlot& slot) override { of(slot).hand_over(); }
  void retire(const BatchSlot& slot) noexcept override { of(slot).retire(); }
  void reclaim(const BatchSlot& slot) noexcept override { of(slot).reclaim(); }
  bool is_slow_to_reclaim() const override { return true; }

 private:
  BatchUploader& of(const BatchSlot& slot) const { return *uploaders_[slot.index]; }

  std::vector<std::unique_ptr<BatchUploader>> uploaders_;
};

}  // namespace sagebrush::detail
