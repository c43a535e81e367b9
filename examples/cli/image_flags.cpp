#include "image_flags.hpp"

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "import_flags.hpp"
#include "values.hpp"

namespace cli {
namespace {

sagebrush::ImageFile parse_image(Text given) {
  if (given.empty()) refuse(given, "a path");
  const sagebrush::SourceFile file = parse_file(given);
  return {file.path, file.array};
}

sagebrush::Extents parse_lengths(Text given) {
  sagebrush::Extents lengths =
      parse_list(given, "8,8,8", [](Text item) { return parse_integer<std::size_t>(item, 1); });
  if (lengths.size() != 2 && lengths.size() != 3)
    refuse(given, "a length for each axis, such as 16,16 or 8,8,8");
  return lengths;
}

}  // namespace

void ImageFlags::describe(Flags& flags) {
  flags.group("Images and volumes to cut into patches, in place of SOURCE");
  flags.add("--image", "FILE", "NIfTI, TIFF, PNG or an array",
            [this](Text given) { scan_.image = parse_image(given); });
  flags
      .add("--mask", "FILE", "A label for each voxel",
           [this](Text given) { scan_.mask = parse_image(given); })
      .needs = "--image";
  flags
      .add("--scans", "FILE", "Or a table of several: path[,mask|label][,patient][,split]",
           [this](Text given) { table_.path = given; })
      .excludes = "--image";
  flags.add("--patch", "LIST", "Its voxels along each axis, such as 8,8,8",
            [this](Text given) { patches_.patch = parse_lengths(given); });
  flags.add("--stride", "LIST", "From one patch to the next [the patch]",
            [this](Text given) { patches_.stride = parse_lengths(given); });
  flags.add("--background", "X|none", "The value of a voxel that shows nothing [0]",
            [this](Text given) {
              patches_.background =
                  given == "none" ? std::nullopt : std::optional(parse_signed_real(given));
            });
  flags.add("--min-foreground", "SHARE", "Patches with less are left out [0.5]",
            [this](Text given) {
              parse_real(given);
              patches_.min_foreground = std::stod(given);  // A float's 0.1 is above a tenth.
            });
  flags.add("--unlabelled", "N|none", "The mask's value that is no class [0]", [this](Text given) {
    constexpr std::int32_t least = std::numeric_limits<std::int32_t>::min();
    patches_.unlabelled =
        given == "none" ? std::nullopt : std::optional(parse_integer(given, least));
  });
  flags.toggle("--random-split", patches_.random_split,
               "Split one scan patch by patch, and not in spatial blocks");
  flags.group("");  // Hidden.
  flags.add("--scans-delimiter", "MARK", "",
            [this](Text given) { table_.text.delimiter = parse_mark(given); });
  flags.text("--scans-encoding", "NAME", table_.text.encoding, "");
}

bool ImageFlags::are_given(const Flags& flags) {
  const bool has_images = flags.has("--image") || flags.has("--scans");
  Flags others("", "", {});
  sagebrush::ImportSources sources;
  ImageFlags images;
  has_images ? describe_sources(others, sources) : images.describe(others);
  for (const auto& given : flags.given()) {
    Text name = given.first;
    if (!others.knows(name) || name == "--split" || name == "--channels" || name == "--encoding" ||
        (flags.has("--scans") && (name == "--task" || name == "--labels-missing")))
      continue;
    throw UsageError(name + (has_images ? " is not for images, whose graph and labels import makes"
                                        : " requires --image or --scans"));
  }
  if (has_images && !flags.has("--patch"))
    throw UsageError("give the patches a size, such as --patch 16,16 or --patch 8,8,8");
  return has_images;
}

sagebrush::ImportSummary ImageFlags::cut(const sagebrush::ImportSources& shared, Text out,
                                         const sagebrush::ImportOptions& options) const {
  sagebrush::ImageSources sources{.table = table_,
                                  .channels_last = shared.channels_last,
                                  .missing_labels = shared.missing_labels};
  if (table_.path.empty()) sources.scans = {scan_};
  if (table_.text.encoding.empty()) sources.table.text.encoding = shared.encoding;
  sagebrush::PatchOptions patches = patches_;
  patches.split = shared.split;
  return sagebrush::import_images(sources, patches, out, options);
}

}  // namespace cli
