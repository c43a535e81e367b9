#pragma once

// The plugins for images, and how their files are told apart.

#include <filesystem>
#include <string>
#include <string_view>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/import/formats/foreign.hpp"
#include "sagebrush/import/formats/plugin.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

inline constexpr Plugin nifti_plugin{"nifti", "a NIfTI file", "libnifti2",
                                     "numpy.save(new_path, nibabel.load(path).dataobj)", MiB(1)};
inline constexpr Plugin tiff_plugin{"tiff", "a TIFF file", "libtiff",
                                    "numpy.save(new_path, tifffile.imread(path))", MiB(3)};
inline constexpr Plugin png_plugin{"png", "a PNG file", "libpng",
                                   "numpy.save(new_path, PIL.Image.open(path))", MiB(1)};

/// By the file's contents. Null if it is none of these images. Only NIfTI files are gzipped.
inline const Plugin* image_reader_for(const Blob& file) {
  using namespace std::string_view_literals;
  if (file.starts_with("\x89PNG")) return &png_plugin;
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (file.starts_with(magic)) return &tiff_plugin;
  }
  // NIfTI starts with its header's size: 348 or 540, in either byte order.
  for (const std::string_view magic :
       {"\x1F\x8B"sv, "\x5C\x01\0\0"sv, "\0\0\x01\x5C"sv, "\x1C\x02\0\0"sv, "\0\0\x02\x1C"sv}) {
    if (file.starts_with(magic)) return &nifti_plugin;
  }
  return nullptr;
}

/// By the file's name. Null if that is not an image's.
inline const Plugin* image_writer_for(const std::filesystem::path& path) {
  const std::string kind = kind_of_file(path);
  if (kind == ".nii") return &nifti_plugin;
  if (path.extension() == ".gz") return nullptr;
  if (kind == ".png") return &png_plugin;
  return kind == ".tif" || kind == ".tiff" ? &tiff_plugin : nullptr;
}

}  // namespace sagebrush::detail
