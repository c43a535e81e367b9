#pragma once

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/import/detail/array_sources.hpp"
#include "sagebrush/import/detail/job.hpp"
#include "sagebrush/import/images.hpp"
#include "sagebrush/import/images/image_formats.hpp"
#include "sagebrush/import/images/patch_list.hpp"
#include "sagebrush/import/images/raster.hpp"

namespace sagebrush::detail {

/// Unpacks images of any format into scratch files, from start to end. Patches can then be cut in
/// any order and in little memory, whether the file was gzipped, tiled, interlaced or transposed.
class ImageOpener {
 public:
  /// `axes` are those of a patch.
  ImageOpener(ImportJob& job, std::size_t axes, std::optional<bool> channels_last)
      : job_(job), axes_(axes), channels_last_(channels_last) {}

  /// Throws if the file is missing or cannot be read by this build. It charges the budget for the
  /// file's library, so call it for every file before any is opened.
  void expect(const ImageFile& file) {
    const Blob blob(file.path);
    check_folder_spares(job_.out, file.path);
    const bool is_array = ArrayFile::recognises(file.path);
    const Plugin* const plugin = is_array ? Plugin::of(blob) : image_reader_for(blob);
    if (!is_array && plugin == nullptr) {
      fail(file.path, ": this is not a NIfTI, TIFF or PNG image, nor an array; convert it to one ",
           "(DICOM with dcm2niix), or if it is a table of scans, give it to --scans");
    }
    if (!is_array && !file.array.empty())
      fail(file.path, ": this is one image, so leave out ", in_quotes(file.array));
    if (plugin == nullptr || !loaded_.insert(plugin->name).second) return;
    plugin->room(file.path, room());
    job_.reserve += plugin->resident;
  }

  /// `mask_size` may be empty. It shows which axis of an array has the channels.
  Raster open_image(const ImageFile& file, const Extents& mask_size) {
    Raster image = open(file, false, mask_size);
    if (image.layout.size.size() != axes_) {
      fail(image.bytes.path(), ": the image has the size ", shape_text(image.layout.size),
           ", but the patch has ", axes_, " axes; give --patch a length for each axis");
    }
    return image;
  }

  Raster open_mask(const ImageFile& file) {
    Raster mask = open(file, true, {});
    if (mask.layout.channels != 1) {
      fail(mask.bytes.path(), ": the mask has ", mask.layout.channels, " channels; save it with ",
           "one whole number for each voxel, or as a PNG file with a palette");
    }
    return mask;
  }

  /// What the budget leaves beside the program and its libraries.
  std::size_t room() const { return job_.memory - std::min(job_.memory, job_.reserve); }

 private:
  static constexpr std::size_t piece = 1U << 15U;  ///< Elements that are copied at a time.

  Raster open(const ImageFile& file, bool is_mask, const Extents& mask_size) {
    if (ArrayFile::recognises(file.path)) {
      const Array array = ArraySources(job_).open_file(file.path).open(file.array);
      return unpack(array, is_mask ? layout_of_mask(array) : layout_of_image(array, mask_size));
    }
    Raster raster = unpack(file.path, is_mask);
    if (raster.layout.has_pages && !is_mask) settle_pages(raster, mask_size);
    const ImageLayout& layout = raster.layout;
    if (!layout.note.empty()) note_once(file.path, layout.note);
    if (layout.no_data) {
      note_once(file.path, text("it marks ", *layout.no_data, " as no data, so such voxels ",
                                is_mask ? "have no label" : "are background"));
    }
    if (layout.slope == 1 && layout.intercept == 0) return raster;
    if (!is_mask) note_once(file.path, "its header scales its values, so they became float32");
    return scaled(raster, is_mask);
  }

  /// tifffile saves an array of [height, width, bands] with a page for each row.
  void settle_pages(Raster& image, const Extents& mask_size) {
    ImageLayout& layout = image.layout;
    const Extents leading{layout.channels, layout.size[0]};
    if (channels_last_.value_or(leading == mask_size && layout.size != mask_size)) {
      layout = dense_layout(leading, layout.size[1], true);
    } else if (!channels_last_) {
      note_once(image.bytes.path(), text("its ", layout.channels, " pages were taken as channels; ",
                                         "if they are its rows, say --channels last"));
    }
  }

  void note_once(const std::filesystem::path& path, const std::string& words) {
    if (noted_.size() < 8 && noted_.insert(words).second) job_.note(path, ": ", words);
  }

  File scratch_for(const std::filesystem::path& name, const ImageLayout& layout,
                   std::size_t width) const {
    const std::size_t bytes =
        saturating_mul(element_count(layout.size), saturating_mul(layout.channels, width));
    if (bytes == 0 || bytes > GiB(1 << 20) ||
        *std::max_element(layout.size.begin(), layout.size.end()) > INT32_MAX) {
      fail(name, ": its size, ", shape_text(layout.size), " with ", layout.channels,
           " channels, is empty or beyond any image's; check that this is the right file");
    }
    check_scratch(job_.scratch, bytes, text("unpacking ", name));
    File file = scratch_file(job_.scratch);
    if (::ftruncate(file.descriptor(), static_cast<off_t>(bytes)) != 0)
      fail_io(job_.scratch, "make a scratch file in it");
    return file;
  }

  Raster unpack(const std::filesystem::path& path, bool is_mask) const {
    ImageLayout layout;
    NpyType type;
    std::vector<File> file;  // One, from when the size is known.
    ImageRequest request{path, room(), axes_, is_mask};
    request.start = [&](const ImageLayout& found) {
      layout = found;
      type = NpyType::parse(found.type).value_or(type);
      file.push_back(scratch_for(path, layout, type.size));
    };
    request.write = [&](std::size_t at, const void* bytes, std::size_t count) {
      file.at(0).write(at, {static_cast<const std::byte*>(bytes), count});
    };
    request.read_back = [&](std::size_t at, void* bytes, std::size_t count) {
      file.at(0).read(at, {static_cast<std::byte*>(bytes), count});
    };
    const Plugin* const plugin = image_reader_for(Blob(path));
    if (plugin == nullptr) fail(path, ": it changed while it was read; import it again");
    in_plugin([&] { plugin->load<ReadImage>(path, "sagebrush_read_image_1")(request); });
    return_freed_memory();
    return {named_blob(path, std::move(file.at(0))), type, layout};
  }

  Raster unpack(const Array& array, const ImageLayout& layout) const {
    const NpyType type{array.type().kind, array.type().size};
    File file = scratch_for(array.path(), layout, type.size);
    std::vector<std::byte> bytes;
    for (std::size_t first = 0; first < array.size(); first += piece) {
      bytes.resize(std::min(piece, array.size() - first) * type.size);
      array.read_stored(first, bytes);
      file.write(first * type.size, bytes);
    }
    return {named_blob(array.path(), std::move(file)), type, layout};
  }

  /// nibabel saves a mask of floats as scaled integers, which miss each label by up to half a step.
  Raster scaled(const Raster& raster, bool is_mask) const {
    const double step = std::abs(raster.layout.slope);
    const double slack =
        is_mask && raster.type.kind != NpyType::Kind::real && step < 0.9 ? 0.51 * step : 0;
    const Array stored(raster.bytes, raster.type, {raster.bytes.size() / raster.type.size});
    File file = scratch_for(stored.path(), raster.layout, sizeof(float));
    std::vector<double> values;
    std::vector<float> results;
    for (std::size_t first = 0; first < stored.size(); first += piece) {
      values.resize(std::min(piece, stored.size() - first));
      stored.read(first, std::span(values));
      results.clear();
      for (const double unscaled : values) {
        const double value = (unscaled * raster.layout.slope) + raster.layout.intercept;
        const bool is_label = slack != 0 && std::abs(value - std::round(value)) <= slack;
        results.push_back(static_cast<float>(is_label ? std::round(value) : value));
      }
      file.write(first * sizeof(float), std::as_bytes(std::span(results)));
    }
    return {named_blob(stored.path(), std::move(file)), NpyType::of<float>(), raster.layout};
  }

  static ImageLayout dense_layout(const Extents& size, std::size_t channels, bool channels_last) {
    ImageLayout layout{"", size, size, channels};
    std::size_t stride = channels_last ? channels : 1;
    for (std::size_t axis = size.size(); axis-- > 0; stride *= size[axis])
      layout.strides[axis] = stride;
    layout.channel_stride = channels_last ? 1 : stride;
    return layout;
  }

  void check_axes(const Array& array, std::size_t most) const {
    if (array.shape().size() >= axes_ && array.shape().size() <= most) return;
    fail(array.path(), ": the array has the shape ", shape_text(array.shape()),
         ", but the patch has ", axes_,
         " axes; give --patch a length for each axis but the channels'");
  }

  ImageLayout layout_of_mask(const Array& array) const {
    Extents size = array.shape();
    if (size.size() == axes_ + 1 && size.back() == 1) size.pop_back();
    if (size.size() == axes_ + 1 && size.front() == 1) size.erase(size.begin());
    check_axes(array, size.size() == axes_ ? axes_ + 1 : axes_);
    return dense_layout(size, 1, false);
  }

  ImageLayout layout_of_image(const Array& array, const Extents& mask_size) const {
    check_axes(array, axes_ + 1);
    const Extents& shape = array.shape();
    if (shape.size() == axes_) return dense_layout(shape, 1, false);
    const Extents leading(shape.begin(), shape.end() - 1);
    const Extents trailing(shape.begin() + 1, shape.end());
    bool is_last = channels_last_.value_or(leading == mask_size);
    if (!channels_last_ && (leading == mask_size) == (trailing == mask_size)) {
      is_last = shape.back() <= 4;
      if (is_last == (shape.front() <= 4)) {
        fail(array.path(), ": the array has the shape ", shape_text(shape),
             ", so its channels may ",
             "be first or last; say which with --channels first or --channels last");
      }
    }
    return is_last ? dense_layout(leading, shape.back(), true)
                   : dense_layout(trailing, shape.front(), false);
  }

  ImportJob& job_;
  std::size_t axes_;
  std::optional<bool> channels_last_;
  std::set<std::string_view> loaded_;
  std::set<std::string> noted_;
};

}  // namespace sagebrush::detail
