#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <sagebrush/import/images/scan_set.hpp>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/data/detail/prepared_folder.hpp"
#include "sagebrush/import/detail/intake.hpp"
#include "sagebrush/import/detail/request.hpp"
#include "sagebrush/import/detail/row_stage.hpp"
#include "sagebrush/import/images.hpp"
#include "sagebrush/import/images/grid_graph.hpp"
#include "sagebrush/import/images/image_opener.hpp"
#include "sagebrush/import/images/patch_cutter.hpp"
#include "sagebrush/import/images/patch_rows.hpp"
#include "sagebrush/import/images/patch_splits.hpp"
#include "sagebrush/import/images/scan_geometry.hpp"
#include "sagebrush/import/images/scan_index.hpp"
#include "sagebrush/import/images/scan_table.hpp"

namespace sagebrush::detail {

/// Cuts one scan after another into scratch files, and then writes the dataset from those. Its
/// last stage is that of every import.
class ImageImporter {
 public:
  ImageImporter(ImportJob& job, const ImageSources& sources, const PatchOptions& options)
      : job_(job),
        options_(options),
        stride_(options.stride.empty() ? options.patch : options.stride),
        files_(listed(job, sources, set_)),
        name_(sources.table.path.empty() ? files_[0].image.path : sources.table.path),
        opener_(job, options.patch.size(), sources.channels_last),
        labels_(options.unlabelled) {}

  void run() {
    check_options(job_, options_);
    if (set_) check_order_of_set(job_);
    if (!set_ && job_.options.task.value_or(Task::multiclass) != Task::multiclass)
      fail(job_.out, ": a mask gives each patch one class; leave out the task");
    check_files();
    RowStage::check_request(job_, nullptr);
    const PreparedFolderKind kind(job_.out, 0);
    DraftFolder folder(job_.out, kind.get(), job_.options.overwrite);
    const std::filesystem::path& draft = folder.draft();
    check_scratch(job_.scratch, 0, "cutting patches");
    Outputs outputs{PatchRows(job_.scratch), GrowingFile(scratch_file(job_.scratch)),
                    GrowingFile(File(draft / scans_name, O_WRONLY | O_CREAT | O_EXCL))};
    for (const ScanFiles& files : files_) cut(files, outputs);
    outputs.index.finish();
    report(outputs.rows);

    Extents shape{nodes_, channels_};
    shape.insert(shape.end(), options_.patch.begin(), options_.patch.end());
    FeatureConverter features(outputs.rows.finish(name_, shape), job_.options.dtype,
                              job_.options.fill);
    RowStage rows(job_, features, nullptr);
    rows.check(draft);
    const File& list = outputs.list.flushed();
    write_corners(list, draft);
    if (set_) {
      set_->write(job_, files_, scans_, options_.split, draft);
    } else {
      write_labels(list, draft);
      PatchSplits(job_, options_, files_, scans_, list, labels_).write(draft);
    }
    write_grid_graph(job_, list, scans_, draft / graph_name);
    rows.finish(draft);
    job_.summary.edge_counts.listed = job_.summary.edges;
    folder.commit();
  }

 private:
  struct Outputs {
    PatchRows rows;
    GrowingFile list;  ///< A KeptPatch for each node.
    GrowingFile index;
  };

  static void check_options(const ImportJob& job, const PatchOptions& options) {
    const auto has_zero = [](const Extents& e) { return std::count(e.begin(), e.end(), 0U) != 0; };
    if (options.patch.size() < 2 || options.patch.size() > 3 || has_zero(options.patch))
      fail(job.out,
           ": a patch has two or three positive lengths; say --patch 16,16 or --patch 8,8,8");
    if ((!options.stride.empty() && options.stride.size() != options.patch.size()) ||
        has_zero(options.stride))
      fail(job.out, ": give --stride a positive length for each of the patch's ",
           options.patch.size(), " axes");
    if (const bool valid = options.min_foreground >= 0 && options.min_foreground <= 1; !valid)
      fail(job.out, ": --min-foreground is ", options.min_foreground, "; give a share from 0 to 1");
    check_split_shares(job, options.split);
  }

  static std::vector<ScanFiles> listed(ImportJob& job, const ImageSources& sources,
                                       std::optional<ScanSet>& set) {
    if (sources.scans.empty() == sources.table.path.empty())
      fail(job.out, ": give either an image (--image), or a table of scans (--scans)");
    if (!sources.scans.empty()) return sources.scans;
    if (is_parquet(Blob(sources.table.path))) {
      parquet_plugin.room(sources.table.path, job.memory - std::min(job.memory, job.reserve));
      job.reserve += parquet_plugin.resident;
    }
    ScanTable table(job, sources.table);
    std::vector<ScanFiles> files = table.read();
    set = table.read_set(sources.missing_labels);
    return files;
  }

  /// A mistake in the last scan's path should not cost the time of all the others.
  void check_files() {
    job_.reserve += files_.size() * bytes_per_scan;
    for (const ScanFiles& files : files_) {
      opener_.expect(files.image);
      if (!files.mask.path.empty()) opener_.expect(files.mask);
    }
    check_scan_splits(files_);
    if (options_.random_split && (set_ || files_.size() > 1 || !files_[0].split.empty())) {
      fail(name_, ": --random-split would divide each scan between the splits; leave it out, or ",
           "import one scan");
    }
  }

  void cut(const ScanFiles& files, Outputs& outputs) {
    job_.stage("patches")(scans_.size(), files_.size());
    std::optional<Raster> opened;
    if (!files.mask.path.empty()) opened = opener_.open_mask(files.mask);
    const Raster* const mask = opened ? &*opened : nullptr;
    const Raster image = opener_.open_image(files.image, opened ? opened->layout.size : Extents());
    check_geometry(image, mask);
    CutScan scan{grid_of(image), nodes_};
    const auto take = [&](const KeptPatch& patch, std::span<const std::byte> row) {
      if (row.empty()) {
        ++background_;
        // Even where 0 is a class, a mask has it over the background too.
        labelled_background_ += patch.value != 0 && labels_.is_label(patch.value) ? 1U : 0U;
        return;
      }
      labels_.count(patch, files.mask.path);
      outputs.list.add(patch);
      outputs.rows.add(image.type, row);
      ++scan.nodes;
    };
    PatchCutter(image, mask, scan.grid, options_, labels_)
        .cut(take, [&](std::size_t done, std::size_t all) {
          constexpr std::size_t steps = 1000;
          if (!job_.options.on_progress) return;
          job_.options.on_progress(
              {"patches", (scans_.size() * steps) + (done * steps / all), files_.size() * steps});
        });
    if (scan.nodes == 0) refuse_or_warn_of_background(image);
    nodes_ += scan.nodes;
    check_node_count(name_.native(), nodes_);
    scans_.push_back(scan);
    const ScanInfo info{resolved(files.image.path),
                        mask != nullptr ? resolved(files.mask.path) : "",
                        files.patient,
                        image.layout.size,
                        static_cast<NodeId>(scan.first_node),
                        scan.nodes};
    add_to_index(outputs.index, {info, options_.patch, stride_, options_.unlabelled.value_or(0),
                                 image.layout.geometry});
  }

  /// Each warning is given once. `mask` may be null.
  void check_geometry(const Raster& image, const Raster* mask) {
    if (mask != nullptr) check_mask_fits(*mask, image);
    if (mask != nullptr && may_be_transposed(mask->layout, image.layout) &&
        !std::exchange(has_warned_of_mask_, true)) {
      job_.warn(mask->bytes.path(), ": NIfTI counts x first, and TIFF and PNG count it last, so ",
                "the mask may be transposed; save it in the image's format to be sure");
    }
    if (scans_.empty()) first_geometry_ = image.layout.geometry;
    if (!have_other_axes(first_geometry_, image.layout.geometry)) return;
    first_geometry_.clear();
    job_.warn(image.bytes.path(), ": its orientation or voxel size is not that of ",
              files_[0].image.path, ", so their patches are not alike; resample the scans to ",
              "one orientation and voxel size");
  }

  /// Throws unless the image can be cut like the others, within the budget.
  PatchGrid grid_of(const Raster& image) {
    const std::filesystem::path& path = image.bytes.path();
    const Extents& size = image.layout.size;
    for (std::size_t axis = 0; axis < size.size(); ++axis) {
      if (options_.patch[axis] <= size[axis]) continue;
      fail(path, ": the patch ", shape_text(options_.patch), " is larger than the image, ",
           shape_text(size), "; give --patch lengths of at most the image's");
    }
    if (scans_.empty()) channels_ = image.layout.channels;
    if (image.layout.channels != channels_) {
      fail(path, ": it has ", image.layout.channels, " channels, but ", files_[0].image.path,
           " has ", channels_, "; give every scan the same channels");
    }
    const PatchGrid grid(size, options_.patch, stride_, image.first_axis_is_fastest());
    if (const std::size_t need = PatchCutter::bytes(image, grid); need > opener_.room()) {
      fail(path, ": cutting patches of ", shape_text(options_.patch), " needs a budget of ",
           format_bytes(round_up(need + job_.reserve, MiB(1))), ", and it is ",
           format_bytes(job_.memory), "; raise it (--memory), or cut smaller patches");
    }
    return grid;
  }

  void refuse_or_warn_of_background(const Raster& image) {
    constexpr const char* facts =
        ": every patch is background; lower --min-foreground, or say --background none";
    if (set_) fail(image.bytes.path(), facts, ", or leave this scan out of the table");
    if (nodes_ == 0 && scans_.size() + 1 == files_.size()) fail(image.bytes.path(), facts);
    if (job_.summary.warnings.size() < 8) job_.warn(image.bytes.path(), facts);
  }

  void report(const PatchRows& rows) {
    if (background_ != 0) {
      job_.note(background_, " of ", background_ + nodes_, " patches were left out as background",
                labelled_background_ == 0 ? "" : text(", ", labelled_background_, " with a label"),
                " (see --background and --min-foreground)");
    } else if (options_.background) {
      job_.note("no patch was left out as background, which is ", *options_.background,
                "; to name another value, such as -1024 for CT or 255 for white, say --background");
    }
    const auto has_remainder = [](const CutScan& scan) {
      const PatchGrid& grid = scan.grid;
      const auto is_cut = [&](std::size_t axis) {
        return grid.place_over(axis, grid.size[axis] - 1) == PatchGrid::uncovered;
      };
      return is_cut(0) || is_cut(1) || is_cut(2);
    };
    if (std::any_of(scans_.begin(), scans_.end(), has_remainder))
      job_.note("the last voxels of an axis were left out where they do not fill a patch");
    if (rows.has_several_types())
      job_.note("the scans have different types, so their values became float32");
    if (set_) return;
    labels_.settle(job_);
    const auto has_mask = [](const ScanFiles& files) { return !files.mask.path.empty(); };
    if (std::none_of(files_.begin(), files_.end(), has_mask)) {
      job_.note(
          "no mask was given, so no patch has a label",
          files_.size() == 1
              ? ""
              : "; to predict one label for each scan, give the table an empty column 'label'");
    } else if (job_.summary.labelled == 0) {
      job_.warn("no patch has a label; cut smaller patches, or check the mask");
    } else if (labelled_background_ > job_.summary.labelled) {
      job_.warn("most labelled patches were left out as background; lower --min-foreground, or ",
                "say --background none");
    }
  }

  void write_corners(const File& list, const std::filesystem::path& draft) const {
    const std::size_t axes = options_.patch.size();
    GrowingFile corners(draft / patch_corners_name, NpyType::of<std::uint32_t>(), {nodes_, axes});
    for (const CutScan& scan : scans_) {
      for (PatchCursor at(list, scan); !at.is_done(); at.next()) {
        const Voxel corner = scan.grid.corner_of(at.patch().cell);
        for (std::size_t axis = 0; axis < axes; ++axis)
          corners.add(static_cast<std::uint32_t>(corner[axis]));
      }
    }
    corners.finish();
  }

  void write_labels(const File& list, const std::filesystem::path& draft) const {
    GrowingFile labels(draft / "labels.npy", NpyType::of<Label>(), {nodes_});
    for (const CutScan& scan : scans_) {
      for (PatchCursor at(list, scan); !at.is_done(); at.next()) labels.add(labels_.of(at.patch()));
    }
    labels.finish();
    std::vector<std::string> names;
    for (const std::int32_t value : labels_.values()) names.push_back(std::to_string(value));
    write_names(draft / class_names_name, names);
  }

  ImportJob& job_;
  const PatchOptions& options_;
  Extents stride_;
  std::optional<ScanSet> set_;
  std::vector<ScanFiles> files_;
  std::filesystem::path name_;  ///< Stands for all the scans in messages.
  ImageOpener opener_;
  PatchLabels labels_;
  std::vector<CutScan> scans_;
  ImageGeometry first_geometry_;
  bool has_warned_of_mask_ = false;
  std::size_t nodes_ = 0;
  std::size_t channels_ = 0;
  std::size_t background_ = 0;  ///< Patches.
  std::size_t labelled_background_ = 0;
};

}  // namespace sagebrush::detail
