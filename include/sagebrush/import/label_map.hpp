#pragma once

// Writes predicted classes back in the geometry of the scan that a dataset was cut from. A program
// that uses it links sagebrush::import.
//
//     LabelMap map(session.budget(), dataset, *session.schema(), {.file = "map.nii.gz"});
//     session.infer(dataset, map.nodes(), [&](std::size_t i, auto row) { map.set(i, row); });
//     map.save();

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "sagebrush/core/budget.hpp"
#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/schema.hpp"
#include "sagebrush/data/dataset.hpp"

namespace sagebrush {
namespace detail {
class LabelMapWriter;
}  // namespace detail

struct LabelMapOptions {
  /// Its name ends in .nii, .nii.gz, .tif or .tiff, or for a 2-D image in .png.
  std::filesystem::path file{};

  /// If wanted, a PNG file to look at: the classes in colour over the image, or over three slices.
  std::filesystem::path picture{};

  /// Which of several scans: the end of its path, or its number from 1.
  std::string scan{};
};

/// Gives each voxel the class of the nearest patch that covers it, as the value that the class had
/// in the masks. The other voxels get the value that means no label, or else 0.
class LabelMap {
 public:
  /// Whether the file's name is that of an image, even in a format that the constructor refuses.
  static bool suits(const std::filesystem::path& file);

  /// `model` is the schema that the model was trained on. Whatever would keep save() from working
  /// is thrown here, before any prediction is made. The budget must outlive this object.
  LabelMap(Budget& budget, const Dataset& dataset, const Schema& model,
           const LabelMapOptions& options);
  LabelMap(LabelMap&&) noexcept;
  LabelMap& operator=(LabelMap&&) noexcept;
  ~LabelMap();

  /// The scan's nodes.
  std::span<const NodeId> nodes() const;

  /// Takes the model's outputs for `nodes()[index]`.
  void set(std::size_t index, std::span<const float> logits);

  /// Writes the files, each atomically. Throws unless every node has been set.
  void save() const;

 private:
  std::unique_ptr<detail::LabelMapWriter> writer_;
};

}  // namespace sagebrush
