#pragma once

// Cuts images and volumes into graphs of patches. A program that calls it links sagebrush::import.
// docs/images.md is the guide.
//
//     import_images({.scans = {{.image = {"t1.nii.gz"}, .mask = {"atlas.nii.gz"}}}},
//                   {.patch = {8, 8, 8}}, "brain");

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sagebrush/core/ids.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/import/options.hpp"
#include "sagebrush/import/sources.hpp"

namespace sagebrush {

/// A NIfTI, TIFF or PNG file, or an array in any format that import reads.
struct ImageFile {
  std::filesystem::path path{};
  std::string array{};  ///< Which of the file's arrays, if it has several.
};

struct ScanFiles {
  ImageFile image{};
  ImageFile mask{};       ///< A whole number for each voxel. Without one, no patch has a label.
  std::string patient{};  ///< Scans with the same one go to the same split.
  std::string split{};    ///< "train", "val", "test" or "none". If no scan has one, import chooses.
};

/// The scans, or else a table that lists them.
struct ImageSources {
  std::vector<ScanFiles> scans{};

  /// It has a column `path`, and may have `mask`, `patient` and `split`. Relative paths start from
  /// the table's folder. A column `label` in place of `mask`, even an empty one, makes a set with a
  /// graph for each scan.
  SourceFile table{};

  /// For an array with one more axis than a patch: whether its channels come last or first. By
  /// default the mask's shape decides, or else an axis of at most 4.
  std::optional<bool> channels_last{};
  std::vector<std::string> missing_labels{};  ///< What else means "no label" in the table.
};

/// Axes are in the order in which nibabel, tifffile, Pillow and NumPy show them. A patch's core is
/// the box of the stride's size at its centre. It is the whole patch unless patches overlap.
struct PatchOptions {
  Extents patch{};   ///< Two or three lengths, in voxels.
  Extents stride{};  ///< By default, the patch's own size.

  /// A voxel is background if each channel but alpha has this value, NaN or its file's value for no
  /// data. With none, every patch is kept.
  std::optional<float> background = 0.0F;

  /// A patch is kept if at least this share of its core, and one voxel, is not background.
  double min_foreground = 0.5;

  /// A patch's label is the commonest value of the mask in its core, and this value means that it
  /// has none. It is a class all the same if the masks give only one other.
  std::optional<std::int32_t> unlabelled = 0;

  std::array<double, 3> split{0.6, 0.2, 0.2};  ///< The shares of splits that import makes.
  bool random_split = false;  ///< Split a single scan patch by patch, and not in spatial blocks.
};

/// Prepares a dataset with a node for each patch, within the budget and atomically. Patches that
/// are neighbours along an axis are joined both ways. No edge joins two scans.
ImportSummary import_images(const ImageSources& sources, const PatchOptions& patches,
                            const std::filesystem::path& out, const ImportOptions& options = {});

/// One scan of a dataset that import_images() prepared. Its nodes are consecutive.
struct ScanInfo {
  std::filesystem::path image{};  ///< Where it was when it was imported.
  std::filesystem::path mask{};
  std::string patient{};
  Extents size{};  ///< In voxels.
  NodeId first_node = 0;
  std::size_t nodes = 0;
};

/// Empty if the dataset in `folder` was not cut from images.
std::vector<ScanInfo> list_scans(const std::filesystem::path& folder);

}  // namespace sagebrush
