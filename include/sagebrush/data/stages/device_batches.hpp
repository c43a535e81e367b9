#pragma once

// The two ways in which a batch reaches a device: it is copied there, or it is made there.

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "sagebrush/backend/arguments.hpp"
#include "sagebrush/data/stages/stage.hpp"
#include "sagebrush/sample/any_sampler.hpp"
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

/// What a model and its task need of the batches that stay on a device.
struct ResidentNeeds {
  /// For each layer: the reduction that its backward pass wants the block reversed for, if any.
  std::vector<std::optional<Reduce>> reversals{};
  /// Whether the model works on every input row, so that each node should have only one.
  bool copies_input = false;
  std::size_t links = 0;                 ///< The most that a batch hides from its messages.
  std::span<const std::byte> degrees{};  ///< GCN's. Kernels find a copy of them on the device.
  std::shared_ptr<const void> degrees_owner{};
  std::size_t seeds = 0;  ///< The most in one part.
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

  /// Copies the graph to the device, once. Until then, it can only tell sizes.
  virtual void load(Budget& host) const = 0;

  /// The device memory that one thread takes to draw samples for the host, of at most these seeds,
  /// rows and edges.
  virtual std::size_t bytes_to_draw(std::size_t seeds, std::size_t rows,
                                    std::size_t edges) const = 0;

  /// Gives that memory back, unless a thread is drawing.
  virtual void trim() const = 0;

  virtual Padded padded(const ResidentNeeds& needs) const = 0;
  /// The stage that makes such batches, for a loader whose own sampler lists only the seeds, and
  /// whose source is a table.
  virtual std::unique_ptr<LoaderStage> resident_stage(const StageContext& loader,
                                                      const ResidentNeeds& needs) const = 0;
};

/// The host's part of sampling for DeviceSampler::resident_stage().
struct SeedsAlone {
  static std::size_t layers() { return 0; }
  static void sample(const SampleRequest& request, Sample& out) { out.start(request.seeds); }
};

/// The same for a sampler that chooses its batches' seeds, such as the ends of links.
struct ChosenSeedsAlone : SeedsAlone {
  std::size_t batches() const { return chooser.batches(0, 1); }
  std::size_t resident_bytes() const { return chooser.resident_bytes(); }
  void choose(const SampleRequest& request, std::vector<NodeId>& out) const {
    chooser.choose(request, out);
  }

  AnySampler chooser;
};

inline AnySampler seeds_alone(const AnySampler& sampler) {
  if (sampler.forms_batches()) return ChosenSeedsAlone{{}, sampler};
  return SeedsAlone();
}

}  // namespace sagebrush::detail
