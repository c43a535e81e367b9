#pragma once

// The two ways in which a batch reaches a device: it is copied there, or it is made there.

#include <cstddef>
#include <memory>
#include <vector>

#include "sagebrush/backend/arguments.hpp"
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

/// What a memory plan and a loader need of a sampler that works on a device.
class DeviceSampler {
 public:
  /// A batch that stays on the device, at the largest size that its seeds could reach.
  struct Padded {
    std::vector<std::size_t> rows;   ///< At each layer, from the input on.
    std::vector<std::size_t> edges;  ///< In each block.
    std::size_t slot_bytes = 0;      ///< The device memory for drawing and holding it.
  };

  DeviceSampler() = default;
  DeviceSampler(const DeviceSampler&) = delete;
  DeviceSampler& operator=(const DeviceSampler&) = delete;
  virtual ~DeviceSampler() = default;

  /// The device memory that one thread takes to draw samples for the host, of at most these seeds,
  /// rows and edges.
  virtual std::size_t bytes_to_draw(std::size_t seeds, std::size_t rows,
                                    std::size_t edges) const = 0;

  /// Gives that memory back, unless a thread is drawing.
  virtual void trim() const = 0;

  virtual Padded padded(std::size_t seeds) const = 0;
  /// The stage that makes such batches, for a loader whose own sampler lists only the seeds, and
  /// whose source is a table. `reductions` are the layers'.
  virtual std::unique_ptr<LoaderStage> resident_stage(const StageContext& loader, std::size_t seeds,
                                                      std::vector<Reduce> reductions) const = 0;
};

/// The host's part of sampling for DeviceSampler::resident_stage().
struct SeedsAlone {
  static std::size_t layers() { return 0; }
  static void sample(const SampleRequest& request, Sample& out) { out.start(request.seeds); }
};

}  // namespace sagebrush::detail
