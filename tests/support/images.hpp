#pragma once

// Cuts images into patches, and shows the dataset by voxel.

#include <cstddef>
#include <cstdint>
#include <sagebrush/import/images.hpp>
#include <sagebrush/import/images/image_formats.hpp>
#include <sagebrush/io/npy.hpp>
#include <string>
#include <vector>

#include "support/importing.hpp"
#include "support/paths.hpp"

namespace test {

inline bool has_image_readers() {
  return sb::detail::nifti_plugin.is_built() && sb::detail::tiff_plugin.is_built() &&
         sb::detail::png_plugin.is_built();
}

inline fs::path image_fixture(const char* name) {
  return fs::path(fixtures_folder) / "images" / name;
}

struct Patched {
  Patched(const sb::ImageSources& sources, const sb::PatchOptions& patches, const fs::path& out,
          const sb::ImportOptions& options)
      : summary(sb::import_images(sources, patches, out, options)),
        dataset(sb::Dataset::open(out)),
        corners(sb::load_npy<std::int64_t>(out / "patch_corners.npy")),
        notes(sorted_words(summary.notes)),
        splits(summary.nodes, -1) {
    int split = 0;
    for (const auto nodes : {dataset.train(), dataset.val(), dataset.test()}) {
      for (const sb::NodeId node : nodes) splits[node] = split;
      ++split;
    }
  }

  /// 0 for the third axis of a 2-D image.
  std::size_t corner(std::size_t node, std::size_t axis) const {
    const std::size_t axes = summary.row_shape.size() - 1;
    return axis < axes ? static_cast<std::size_t>(corners[(node * axes) + axis]) : 0;
  }

  std::vector<float> row(sb::NodeId node) const {
    return dataset.features().gather<float>(std::vector{node});
  }

  /// The node's value in the mask, or "none".
  std::string label(std::size_t node) const {
    const sb::Label number = dataset.labels()[node];
    return number < 0 ? "none" : dataset.schema().class_names.at(static_cast<std::size_t>(number));
  }

  sb::ImportSummary summary;
  sb::Dataset dataset;
  std::vector<std::int64_t> corners;
  std::string notes;
  std::vector<int> splits;  ///< By node: 0, 1, 2, or -1 for none.
};

/// A folder to write images in, and to cut them from.
class ImageDesk : public Desk {
 public:
  template <class T>
  sb::ImageFile array(const char* name, const std::vector<T>& values,
                      const sb::Extents& shape) const {
    sb::save_npy(*this / name, values, shape);
    return {*this / name};
  }

  Patched cut(const sb::ImageSources& sources, const sb::PatchOptions& patches,
              sb::ImportOptions options = {}) const {
    options.overwrite = true;
    return {sources, patches, *this / "out", options};
  }

  Patched cut(const sb::ImageFile& image, const sb::ImageFile& mask,
              const sb::PatchOptions& patches) const {
    return cut({.scans = {{image, mask}}}, patches);
  }

  /// The error, or else the notes.
  std::string said(const sb::ImageSources& sources, const sb::PatchOptions& patches) const {
    try {
      return cut(sources, patches).notes;
    } catch (const sb::Error& error) {
      return error.what();
    }
  }

  std::string said(const fs::path& image, const fs::path& mask, const sb::Extents& patch) const {
    return said({.scans = {{{image}, {mask}}}}, {.patch = patch});
  }
};

}  // namespace test
