#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/import/images/class_picture.hpp"
#include "sagebrush/import/images/image_formats.hpp"
#include "sagebrush/import/images/patch_finder.hpp"
#include "sagebrush/import/label_map.hpp"
#include "sagebrush/io/detail/draft_folder.hpp"
#include "sagebrush/io/file_system.hpp"

namespace sagebrush::detail {

/// The body of LabelMap.
class LabelMapWriter {
 public:
  LabelMapWriter(Budget& budget, const Dataset& dataset, const Schema& model,
                 const LabelMapOptions& options)
      : options_(options),
        folder_(dataset.folder()),
        scan_(choose_scan(dataset, options)),
        class_values_(values_of(model, options.file)),
        held_(budget, "the label map's arrays", bytes()),
        finder_(folder_, scan_),
        nodes_(scan_.info.nodes),
        values_(nodes_.size()),
        is_set_(nodes_.size()) {
    std::iota(nodes_.begin(), nodes_.end(), scan_.info.first_node);
    for (const std::int32_t value : class_values_) widen_for(value);
    widen_for(scan_.unlabelled);
    check_formats();
    const Extents& row = dataset.schema().shape;
    if (!options.picture.empty() &&
        (row.empty() || Extents(row.begin() + 1, row.end()) != scan_.patch))
      fail(options.picture,
           ": the dataset's features are no longer patches; leave out the picture");
  }

  std::span<const NodeId> nodes() const { return nodes_; }

  void set(std::size_t index, std::span<const float> logits) {
    if (index >= nodes_.size() || logits.size() != class_values_.size()) {
      fail(options_.file, ": it takes ", class_values_.size(), " logits for each of ",
           nodes_.size(), " nodes, but got ", logits.size(), " for index ", index,
           "; give the model's own schema");
    }
    const auto best = std::max_element(logits.begin(), logits.end()) - logits.begin();
    values_[index] = class_values_[static_cast<std::size_t>(best)];
    is_set_[index] = 1;
  }

  void save() const {
    if (const auto unset = std::count(is_set_.begin(), is_set_.end(), 0); unset != 0)
      fail(options_.file, ": ", unset, " nodes have no prediction; set each of nodes() first");
    const bool is_nifti = image_writer_for(options_.file) == &nifti_plugin;
    write(options_.file, {.path = options_.file,
                          .size = scan_.info.size,
                          .width = width_,
                          .is_gzip = options_.file.extension() == ".gz",
                          .geometry = scan_.geometry,
                          .line = [&](std::size_t index, void* out) {
                            fill_line(is_nifti, index, static_cast<std::byte*>(out));
                          }});
    if (options_.picture.empty()) return;
    const ClassPicture picture(folder_, scan_, finder_, values_);
    write(options_.picture, {.path = options_.picture,
                             .size = picture.size(),
                             .is_rgb = true,
                             .line = [&](std::size_t y, void* out) {
                               picture.line(y, static_cast<std::uint8_t*>(out));
                             }});
  }

 private:
  /// It also throws if an output would replace any of the dataset's scans or masks.
  static IndexedScan choose_scan(const Dataset& dataset, const LabelMapOptions& options) {
    const std::string ending = text("/", std::filesystem::path(options.scan).lexically_normal());
    const std::filesystem::path target = options.scan.empty() ? "" : resolved(options.scan);
    IndexedScan chosen;
    std::size_t scans = 0;
    std::size_t matches = 0;
    const auto visit = [&](const IndexedScan& scan) {
      check_spares(options, scan.info);
      const std::string& path = scan.info.image.native();
      const bool has_number = options.scan == std::to_string(++scans);
      const bool has_path = text("/", path).ends_with(ending) || scan.info.image == target;
      if (!options.scan.empty() && !has_number && !has_path) return;
      chosen = scan;
      ++matches;
    };
    if (dataset.is_prepared()) for_each_indexed_scan(dataset.folder(), visit);
    if (scans == 0) {
      fail(options.file,
           ": a label map needs a dataset that was cut from images (import --image), ", "and ",
           dataset.name(), " was not; write a .csv or .npy file");
    }
    if (matches != 1) {
      fail(dataset.name(), ": it has ", scans, " scans",
           options.scan.empty() ? ""
                                : text(", of which ", matches, " match ", in_quotes(options.scan)),
           "; name one with --scan, by the end of its path or by its number from 1");
    }
    return chosen;
  }

  static void check_spares(const LabelMapOptions& options, const ScanInfo& scan) {
    for (const std::filesystem::path* output : {&options.file, &options.picture}) {
      for (const std::filesystem::path* input : {&scan.image, &scan.mask}) {
        if (output->empty() || input->empty() || !would_replace(*output, *input)) continue;
        fail(*output, ": the dataset was cut from this file; choose another name");
      }
    }
  }

  /// Import names each class by its value in the masks.
  static std::vector<std::int32_t> values_of(const Schema& model,
                                             const std::filesystem::path& file) {
    if (model.task != Task::multiclass || model.outputs == 0)
      fail(file, ": a label map needs a model that predicts one class; write a .csv or .npy file");
    std::vector<std::int32_t> values;
    for (std::size_t i = 0; i < model.outputs; ++i) {
      const std::string name = class_name(model, i);
      const std::optional<std::int32_t> value = parse_digits<std::int32_t>(name);
      if (!value) {
        fail(file, ": the model's class ", in_quotes(name), " is no whole number, so a label map ",
             "cannot hold it; write a .csv file, or train with the names that import gave");
      }
      values.push_back(*value);
    }
    return values;
  }

  /// The arrays, the libraries, and their buffers for a line and a strip.
  std::size_t bytes() const {
    const std::size_t longest = *std::max_element(scan_.info.size.begin(), scan_.info.size.end());
    const Plugin* const plugin = image_writer_for(options_.file);
    return PatchFinder::bytes(scan_) + (9 * scan_.info.nodes) + (16 * longest) + MiB(1) +
           (plugin != nullptr ? plugin->resident : 0) +
           (options_.picture.empty() ? 0 : ClassPicture::bytes(scan_) + png_plugin.resident);
  }

  void widen_for(std::int32_t value) {
    if (value > UINT8_MAX) width_ = std::max<std::size_t>(width_, 2);
    if (value < 0 || value > UINT16_MAX) width_ = 4;
  }

  void check_formats() const {
    const std::filesystem::path& file = options_.file;
    writer_of(file);
    if (image_writer_for(file) == &png_plugin && (scan_.info.size.size() != 2 || width_ == 4)) {
      fail(file, ": a PNG file holds a 2-D map of values from 0 to 65535; write .nii.gz or .tif, ",
           "and for a picture to look at, add --picture");
    }
    if (options_.picture.empty()) return;
    if (image_writer_for(options_.picture) != &png_plugin || would_replace(options_.picture, file))
      fail(options_.picture,
           ": the picture is a PNG file of its own; give it another name in .png");
    writer_of(options_.picture);
  }

  static WriteImage* writer_of(const std::filesystem::path& file) {
    const Plugin* const plugin = image_writer_for(file);
    if (plugin == nullptr)
      fail(file,
           ": Sagebrush cannot write images in this format; end the name in .nii.gz, .nii, .tif or "
           ".png");
    if (!plugin->is_built()) {
      fail(file, ": this Sagebrush was built without ", plugin->library, ", so it cannot write ",
           plugin->format, "; install that library and build it again, or write a .csv file");
    }
    check_replaceable(file);
    return plugin->load<WriteImage>(file, "sagebrush_write_image_1");
  }

  static void write(const std::filesystem::path& path, ImageOutput image) {
    WriteImage* const write_image = writer_of(path);
    image.draft = text(path, partial_suffix);
    AtomicFile file(path, image.draft);
    in_plugin([&] { write_image(image); });
    file.commit({});
  }

  void fill_line(bool along_first_axis, std::size_t index, std::byte* out) const {
    const PatchGrid& grid = finder_.grid();
    const std::size_t along = along_first_axis ? 0 : grid.axes - 1;
    Voxel voxel{};
    for (std::size_t i = 0; i < 3; ++i) {
      const std::size_t axis = along_first_axis ? i : 2 - i;
      if (axis == along) continue;
      voxel[axis] = index % grid.size[axis];
      index /= grid.size[axis];
    }
    for (; voxel[along] < grid.size[along]; ++voxel[along], out += width_) {
      const NodeId patch = finder_.patch_over(voxel);
      const std::int32_t value = patch == no_node ? scan_.unlabelled : values_[patch];
      std::memcpy(out, &value, width_);  // The host is little-endian.
    }
  }

  LabelMapOptions options_;
  std::filesystem::path folder_;
  IndexedScan scan_;
  std::vector<std::int32_t> class_values_;
  Reservation held_;
  PatchFinder finder_;
  std::vector<NodeId> nodes_;
  std::vector<std::int32_t> values_;  ///< By patch.
  std::vector<std::uint8_t> is_set_;
  std::size_t width_ = 1;  ///< Of the narrowest type that holds every value.
};

}  // namespace sagebrush::detail
