// NIfTI, TIFF, PNG and MATLAB images. make_image_fixtures.py shows what each one holds.

#include <cmath>
#include <cstddef>
#include <string>
#include <vector>

#include "support/images.hpp"

namespace {
namespace image_formats {

using sb::DType;
using test::image_fixture;

struct Case {
  const char* name;
  sb::Extents shape;  ///< [channels, size...]
  DType dtype;
  std::size_t modulo = 251;
};

/// Whether one patch that is the whole image counts its elements.
bool counts(const test::Patched& whole, const Case& c) {
  std::vector<float> expected(sb::detail::element_count(c.shape));
  for (std::size_t i = 0; i < expected.size(); ++i) expected[i] = static_cast<float>(i % c.modulo);
  return whole.summary.row_shape == c.shape && whole.summary.dtype == c.dtype &&
         whole.row(0) == expected;
}

TEST_CASE("Images come out as their own libraries show them, in their own types") {
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk desk;
  for (const Case& c : {Case{"volume.nii.gz", {1, 4, 5, 6}, DType::int16},
                        {"series_big_endian_2.nii.gz", {2, 4, 5, 6}, DType::float32},
                        {"scaled.nii", {1, 4, 5, 6}, DType::float32},
                        {"rgb.nii.gz", {3, 4, 5, 6}, DType::uint8},
                        {"flat.nii.gz", {1, 4, 5}, DType::float64},
                        {"tiled.tif", {5, 18, 20}, DType::uint16},
                        {"planes.tif", {5, 18, 20}, DType::uint16},
                        {"stack.tif", {1, 4, 5, 6}, DType::float32},
                        {"stack.tif", {4, 5, 6}, DType::float32},
                        {"rgb_stack.tif", {3, 4, 5, 6}, DType::uint8},
                        {"bits.tif", {1, 5, 11}, DType::uint8, 2},
                        {"pyramid.tif", {1, 4, 6}, DType::uint8},
                        {"lzw.tif", {3, 4, 6}, DType::uint8},
                        {"rgb.png", {3, 4, 6}, DType::uint8},
                        {"deep.png", {1, 4, 6}, DType::uint16},
                        {"interlaced.png", {1, 9, 11}, DType::uint8}}) {
    CAPTURE(c.name);
    const sb::Extents size(c.shape.begin() + 1, c.shape.end());
    CHECK(counts(desk.cut({image_fixture(c.name)}, {}, {.patch = size, .background = {}}), c));
  }

  // A scan takes its palette's colours, and a mask the indices.
  const sb::ImageFile indexed{image_fixture("palette.png")};
  const test::Patched pixels = desk.cut(indexed, indexed, {.patch = {1, 1}});
  CHECK(pixels.row(1) == std::vector<float>{30, 40, 250});
  CHECK(pixels.label(1) == "2");
}

TEST_CASE("A MATLAB scene's mask shows which axis has the bands") {
  SKIP_IF(!sb::detail::matlab_plugin.is_built(), "the MATLAB reader is not built");
  const test::ImageDesk desk;
  const test::fs::path scene = image_fixture("scene.mat");
  CHECK(counts(desk.cut({scene, "cube"}, {scene, "truth"}, {.patch = {5, 6}}),
               {"", {7, 5, 6}, DType::uint16}));
  CHECK_SAYS(desk.said({.scans = {{{scene, "cube"}}}}, {.patch = {2, 2}}), "--channels last");
}

TEST_CASE("A mask or a patch that does not fit is refused, and the old dataset stays") {
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk desk;
  const test::fs::path scan = image_fixture("volume.nii.gz");
  REQUIRE(desk.cut({scan}, {image_fixture("mask.nii.gz")}, {.patch = {2, 2, 2}}).summary.nodes ==
          12);
  const auto said = [&](const char* image, const char* mask, const sb::Extents& patch) {
    return desk.said(image_fixture(image), *mask == '\0' ? "" : image_fixture(mask), patch);
  };
  CHECK_SAYS(said("volume.nii.gz", "mask_shifted.nii.gz", {2, 2, 2}),
             "mask_shifted.nii.gz: ", "elsewhere than", "0.75", "resample");
  CHECK_SAYS(said("geo.tif", "geo_shifted.tif", {2, 2}), "ModelTiepoint", "30 from");
  CHECK_SAYS(said("tiled.tif", "deep.png", {2, 2}), "deep.png: ", "[4, 6]", "[18, 20]", "resample");
  CHECK_SAYS(said("deep.png", "rgb.png", {2, 2}), "rgb.png: the mask has 3 channels");
  CHECK_SAYS(said("volume.nii.gz", "", {2, 6, 2}), "volume.nii.gz: ", "larger than", "[4, 5, 6]");
  CHECK_SAYS(said("volume.nii.gz", "", {2, 2}), "the patch has 2 axes");
  CHECK_SAYS(said("complex.nii.gz", "", {2, 2, 2}), "COMPLEX64");
  CHECK_SAYS(said("hyperstack.tif", "", {2, 2, 2}), "not all slices");
  CHECK_SAYS(
      desk.said(scan, desk.array("half.npy", std::vector(120, 0.5F), {4, 5, 6}).path, {2, 2, 2}),
      "half.npy: the mask holds 0.5");
  CHECK_FAILS(sb::import_dataset(scan, desk / "other"), "--image");
  CHECK(sb::Dataset::open(desk / "out").num_nodes() == 12);
  CHECK(test::count_entries(desk.path()) == 2);
}

TEST_CASE("An image that is cut short or damaged is refused by name") {
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk desk;
  for (const std::string name :
       {"volume.nii.gz", "scaled.nii", "stack.tif", "tiled.tif", "planes.tif", "interlaced.png"}) {
    const std::string bytes = test::read_file(image_fixture(name.c_str()));
    const sb::Extents patch(name.find(".nii") != std::string::npos ? 3 : 2, 2);
    for (const std::size_t kept : {std::size_t{9}, bytes.size() / 2, bytes.size() - 3}) {
      CAPTURE(name, kept);
      CHECK_SAYS(desk.said(desk.file("short", bytes.substr(0, kept)).path, {}, patch),
                 "short: the ", "ends early", "copy it again");
    }
  }
  std::string bytes = test::read_file(image_fixture("volume.nii.gz"));
  bytes[bytes.size() - 6] = static_cast<char>(~bytes[bytes.size() - 6]);  // In gzip's checksum.
  CHECK_SAYS(desk.said(desk.file("short", bytes).path, {}, {2, 2, 2}), "damaged");
  CHECK(test::count_entries(desk.path()) == 1);
}

TEST_CASE("A GeoTIFF's value for no data is neither a feature nor a class") {
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk desk;
  const test::Patched cut =
      desk.cut({image_fixture("gaps.tif")}, {image_fixture("gaps_mask.tif")}, {.patch = {1, 2}});
  REQUIRE(cut.summary.nodes == 3);
  CHECK(cut.row(0) == std::vector<float>{0, 5});
  CHECK(cut.label(0) + " " + cut.label(1) + " " + cut.label(2) == "1 none 2");
  CHECK_SAYS(cut.notes, "gaps_mask.tif: it marks 255 as no data");
}

TEST_CASE(
    "An opaque alpha channel does not hide the background, and import says if it finds none") {
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk desk;
  for (const char* name : {"opaque.png", "opaque.tif"})
    CHECK_SAYS(desk.said(image_fixture(name), {}, {1, 1}), "1 of 4 patches were left out");
  CHECK_SAYS(desk.said(image_fixture("opaque.png"), {}, {2, 2}), "no patch was left out", "-1024");
}

TEST_CASE("A mask of floats keeps its labels if it was scaled, or has NaN around them") {
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk desk;
  const test::Patched cut = desk.cut({image_fixture("volume.nii.gz")},
                                     {image_fixture("mask_scaled.nii.gz")}, {.patch = {2, 2, 2}});
  CHECK(cut.dataset.schema().class_names == std::vector<std::string>{"2", "7", "300"});
  const test::Patched holed =
      desk.cut(desk.array("x.npy", std::vector(3, 1.0F), {1, 3}),
               desk.array("y.npy", std::vector<float>{NAN, 1, 2}, {1, 3}), {.patch = {1, 1}});
  CHECK(holed.label(0) + " " + holed.label(1) == "none 1");
}

TEST_CASE("A TIFF file's pages may be the rows of a cube, and none is lost") {
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk desk;
  const sb::ImageFile cube{image_fixture("rows.tif")};
  const Case expected{"", {7, 5, 6}, DType::uint8};
  const sb::ImageFile mask = desk.array("y.npy", std::vector(30, 1), {5, 6});
  CHECK(counts(desk.cut(cube, mask, {.patch = {5, 6}}), expected));
  CHECK(counts(desk.cut({.scans = {{cube}}, .channels_last = true}, {.patch = {5, 6}}), expected));
  CHECK_SAYS(desk.said(cube.path, {}, {2, 2}), "5 pages were taken as channels", "--channels last");
  CHECK_SAYS(desk.said(image_fixture("one_page.tif"), {}, {2, 2}), "one_page.tif: ", "a stack",
             "tifffile.imread");
}

TEST_CASE("Import warns of axes that may not run alike") {
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk desk;
  const sb::ImageFile scan{image_fixture("volume.nii.gz")};
  const auto warnings = [&](const char* other) {
    return desk.cut({.scans = {{scan}, {{image_fixture(other)}}}}, {.patch = {2, 2, 2}})
        .summary.warnings;
  };
  CHECK(warnings("mask_shifted.nii.gz").empty());
  CHECK_SAYS(warnings("flipped.nii.gz").at(0), "flipped.nii.gz: its orientation", "volume.nii.gz");
  CHECK_SAYS(desk.said(image_fixture("opaque.png"), image_fixture("square.nii.gz"), {1, 1}),
             "square.nii.gz: ", "may be transposed");
  CHECK_SAYS(
      desk.said(scan.path, desk.array("y.npy", std::vector(120, 1), {6, 5, 4}).path, {2, 2, 2}),
      "mask.T");
}

}  // namespace image_formats
}  // namespace
