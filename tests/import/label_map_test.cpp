// The maps are read back with the readers that image_formats_test.cpp holds to other programs'
// files.

#include <cstddef>
#include <cstdint>
#include <sagebrush/import/label_map.hpp>
#include <string>
#include <vector>

#include "support/images.hpp"

namespace {
namespace label_maps {

using test::image_fixture;

/// Writes the map of a model that is always right.
void write_true_labels(const sb::Dataset& dataset, const sb::LabelMapOptions& options) {
  sb::Budget budget(sb::MiB(16));
  sb::LabelMap map(budget, dataset, dataset.schema(), options);
  for (std::size_t i = 0; i < map.nodes().size(); ++i) {
    std::vector<float> logits(dataset.classes());
    logits.at(static_cast<std::size_t>(dataset.labels()[map.nodes()[i]])) = 1;
    map.set(i, logits);
  }
  map.save();
}

std::vector<float> voxels_of(const test::fs::path& file, const sb::Extents& size) {
  return test::ImageDesk().cut({file}, {}, {.patch = size, .background = {}}).row(0);
}

/// The geometry that import finds in a file.
std::string geometry_of(const test::fs::path& file, const sb::Extents& patch) {
  const test::ImageDesk desk;
  desk.cut({file}, {}, {.patch = patch});
  const std::string line = test::read_file(desk / "out/scans.jsonl");
  return line.substr(0, line.find("\"image\""));
}

TEST_CASE("A label map has the scan's geometry and the mask's own values") {
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk desk;
  const test::fs::path scan = image_fixture("volume.nii.gz");
  const test::Patched cut = desk.cut({scan}, {image_fixture("mask.nii.gz")}, {.patch = {2, 2, 2}});
  std::vector<float> expected = voxels_of(image_fixture("mask.nii.gz"), {4, 5, 6});
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (i / 6 % 5 == 4) expected[i] = 0;  // No patch reaches it.
  }
  for (const char* name : {"map.nii.gz", "map.nii", "map.tif"}) {
    write_true_labels(cut.dataset, {.file = desk / name});
    CHECK(voxels_of(desk / name, {4, 5, 6}) == expected);
  }
  CHECK(test::read_file(desk / "map.nii.gz").starts_with("\x1F\x8B"));
  CHECK(geometry_of(desk / "map.nii.gz", {2, 2, 2}) == geometry_of(scan, {2, 2, 2}));
  CHECK_SAYS(geometry_of(scan, {2, 2, 2}),
             "[0.0,-2.0,0.0,10.0,1.5,0.0,0.0,-20.0,0.0,0.0,3.0,30.0]");
  CHECK_FAILS(write_true_labels(cut.dataset, {.file = desk / "map.png"}), "2-D", "--picture");

  const sb::ImageFile scene{image_fixture("geo.tif")};
  write_true_labels(desk.cut(scene, scene, {.patch = {1, 1}}).dataset, {.file = desk / "geo.tif"});
  CHECK(geometry_of(desk / "geo.tif", {1, 1}) == geometry_of(scene.path, {1, 1}));
  CHECK_SAYS(geometry_of(scene.path, {1, 1}), "4500000.0", "32616.0", "GeoAsciiParams");
}

TEST_CASE("A voxel takes the class of the nearest patch, in the scan that was named") {
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk desk;
  const std::vector<std::int32_t> line = {9, 1, 1, 600, 600, 0, 0, 3, 3, 9, 9};
  const sb::ImageFile other = desk.array("other.npy", std::vector<std::int32_t>(4, 5), {1, 4});
  const sb::ImageFile file = desk.array("line.npy", line, {1, 11});
  const test::Patched cut =
      desk.cut({.scans = {{other, other}, {file, file}}}, {.patch = {1, 4}, .stride = {1, 2}},
               {.order = sb::NodeOrder::rcm});
  const test::fs::path map = desk / "map.png";
  write_true_labels(cut.dataset, {.file = map, .picture = desk / "view.png", .scan = "line.npy"});
  CHECK(voxels_of(map, {1, 11}) == std::vector<float>{1, 1, 1, 600, 600, 0, 0, 3, 3, 3, 0});

  // The picture is 768 pixels wide. It is black where no patch is, and follows the scan's
  // brightness.
  const std::vector<float> view = voxels_of(desk / "view.png", {70, 768});
  const auto light = [&](std::size_t voxel) {
    const std::size_t x = (voxel * 768 / 11) + 30;
    return view[x] + view[(view.size() / 3) + x] + view[(view.size() / 3 * 2) + x];
  };
  CHECK((light(5) == 0 && light(10) == 0 && light(1) > 0 && light(3) > 2 * light(1)));

  write_true_labels(cut.dataset, {.file = map, .scan = "1"});
  CHECK(voxels_of(map, {1, 4}) == std::vector<float>(4, 5));
  test::fs::create_symlink(file.path, desk / "link.npy");
  write_true_labels(cut.dataset, {.file = map, .scan = desk / "link.npy"});
  CHECK(voxels_of(map, {1, 11}).at(3) == 600);
  CHECK_FAILS(write_true_labels(cut.dataset, {.file = map}), "2 scans", "--scan");
  CHECK_FAILS(write_true_labels(cut.dataset, {.file = map, .scan = "ine.npy"}), "0 match");
}

TEST_CASE("A label map replaces no scan, and is not written with classes missing") {
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk desk;
  const test::fs::path scan = desk / "scan.png";
  test::fs::copy_file(image_fixture("deep.png"), scan);
  const sb::Dataset dataset = desk.cut({scan}, {scan}, {.patch = {1, 1}}).dataset;
  CHECK_FAILS(write_true_labels(dataset, {.file = scan}), "was cut from this file");
  CHECK(sb::LabelMap::suits("map.nrrd"));  // Or predict would write an array under that name.
  CHECK_FAILS(write_true_labels(dataset, {.file = desk / "map.nrrd"}), "this format", ".nii.gz");
  sb::Budget budget(sb::MiB(16));
  const sb::LabelMapOptions options{.file = desk / "map.png"};
  CHECK_FAILS(sb::LabelMap(budget, dataset, dataset.schema(), options).save(), "23 nodes");
  const sb::Schema named{.outputs = 2, .class_names = {"1", "liver"}};
  CHECK_FAILS(sb::LabelMap(budget, dataset, named, options), "'liver' is no whole number");
  test::patch_file(desk / "out/scans.jsonl", 14, "1");
  CHECK_FAILS(sb::list_scans(desk / "out"), "checksum");
  const sb::Dataset plain = desk.import({.edges = desk.file("e.txt", "0 1\n1 2\n")}).dataset;
  CHECK_FAILS(sb::LabelMap(budget, plain, dataset.schema(), options), "--image");
  CHECK_FALSE(test::fs::exists(options.file));
}

}  // namespace label_maps
}  // namespace
