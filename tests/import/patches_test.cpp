// Patches, their labels, their edges and their splits, against brute force.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <sagebrush/core/random.hpp>
#include <string>
#include <vector>

#include "support/images.hpp"

namespace {
namespace patches {

using Triple = std::array<std::size_t, 3>;

Triple triple_at(std::size_t index, const Triple& size) {
  return {index / size[2] / size[1], index / size[2] % size[1], index % size[2]};
}

std::size_t product(const Triple& size) { return size[0] * size[1] * size[2]; }

/// A random image with its mask, and how to cut it. A 2-D one has a third axis of length 1.
struct Scene {
  explicit Scene(std::uint64_t seed)
      : key(seed), axes(2 + (seed % 2)), channels(1 + key.below(0, 3)), is_last(seed % 4 < 2) {
    for (std::size_t axis = 0; axis < axes; ++axis) {
      size[axis] = 6 + key.below(1 + axis, 4);
      patch[axis] = 1 + key.below(4 + axis, 4);
      stride[axis] = 1 + key.below(7 + axis, 4);
    }
  }

  std::int16_t value(std::size_t voxel, std::size_t channel) const {
    const std::uint64_t drawn = key.derive(channel + 1).below(voxel, 4000);
    return static_cast<std::int16_t>(drawn < 2400 ? 0 : drawn);
  }
  std::int32_t region(std::size_t voxel) const {
    return (static_cast<std::int32_t>(key.derive(0).below(voxel, 4)) * 5) - 5;
  }

  sb::Extents extents(const Triple& lengths) const {
    return {lengths.data(), lengths.data() + axes};
  }

  test::Patched cut(const test::ImageDesk& desk, bool compress) const {
    const std::size_t voxels = product(size);
    std::vector<std::int16_t> image(voxels * channels);
    std::vector<std::int32_t> mask(voxels);
    for (std::size_t i = 0; i < image.size(); ++i) {
      image[i] = is_last ? value(i / channels, i % channels) : value(i % voxels, i / voxels);
      mask[i % voxels] = region(i % voxels);
    }
    sb::Extents shape = extents(size);
    shape.insert(is_last ? shape.end() : shape.begin(), channels);
    const sb::ScanFiles scan{desk.array("x.npy", image, shape),
                             desk.array("y.npy", mask, extents(size))};
    return desk.cut({.scans = {scan}, .channels_last = is_last},
                    {.patch = extents(patch),
                     .stride = extents(stride),
                     .min_foreground = 0.25,
                     .unlabelled = {}},
                    {.compress_graph = compress});
  }

  /// The voxels of a box, by their places in the image.
  std::vector<std::size_t> box(const Triple& corner, const Triple& lengths) const {
    std::vector<std::size_t> voxels(product(lengths));
    for (std::size_t i = 0; i < voxels.size(); ++i) {
      const Triple at = triple_at(i, lengths);
      for (std::size_t axis = 0; axis < 3; ++axis)
        voxels[i] = (voxels[i] * size[axis]) + corner[axis] + at[axis];
    }
    return voxels;
  }

  /// Nothing if no patch starts here, or if it is background.
  std::string label(Triple corner) const {
    Triple core{};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      if (corner[axis] % stride[axis] != 0 || corner[axis] + patch[axis] > size[axis]) return "";
      core[axis] = std::min(patch[axis], stride[axis]);
      corner[axis] += (patch[axis] - core[axis]) / 2;
    }
    std::map<std::int32_t, int> votes;
    std::size_t foreground = 0;
    for (const std::size_t voxel : box(corner, core)) {
      ++votes[region(voxel)];
      bool shows = false;
      for (std::size_t c = 0; c < channels; ++c) shows = shows || value(voxel, c) != 0;
      foreground += shows ? 1 : 0;
    }
    const auto fewer = [](const auto& a, const auto& b) { return a.second < b.second; };
    const std::int32_t commonest = std::max_element(votes.begin(), votes.end(), fewer)->first;
    return 4 * foreground < product(core) ? "" : std::to_string(commonest);
  }

  std::vector<float> row(const Triple& corner) const {
    std::vector<float> values;
    for (std::size_t channel = 0; channel < channels; ++channel) {
      for (const std::size_t voxel : box(corner, patch)) values.push_back(value(voxel, channel));
    }
    return values;
  }

  sb::RandomKey key;
  std::size_t axes;
  std::size_t channels;
  bool is_last;
  Triple size{1, 1, 1};
  Triple patch{1, 1, 1};
  Triple stride{1, 1, 1};
};

std::size_t gap(const test::Patched& cut, std::size_t a, std::size_t b, std::size_t axis) {
  return std::max(cut.corner(a, axis), cut.corner(b, axis)) -
         std::min(cut.corner(a, axis), cut.corner(b, axis));
}

/// Whether the edges join just those nodes that are one stride apart along one axis.
bool joins_neighbours(const test::Patched& cut, const Triple& stride) {
  const std::size_t nodes = cut.summary.nodes;
  std::vector<std::size_t> expected;
  for (std::size_t pair = 0; pair < nodes * nodes; ++pair) {
    std::size_t steps = 0;
    for (std::size_t axis = 0; axis < 3; ++axis)
      steps += gap(cut, pair / nodes, pair % nodes, axis) / stride[axis];
    if (steps == 1) expected.push_back(pair);
  }
  std::vector<std::size_t> edges;
  sb::detail::for_each_edge(cut.dataset.graph(), [&](sb::NodeId from, sb::NodeId to) {
    edges.push_back((to * nodes) + from);
  });
  return edges == expected;
}

bool shares_voxels_between_splits(const test::Patched& cut, const Triple& patch) {
  for (std::size_t a = 0; a < cut.summary.nodes; ++a) {
    for (std::size_t b = 0; b < a; ++b) {
      if (cut.splits[a] < 0 || cut.splits[b] < 0 || cut.splits[a] == cut.splits[b]) continue;
      if (gap(cut, a, b, 0) < patch[0] && gap(cut, a, b, 1) < patch[1] &&
          gap(cut, a, b, 2) < patch[2])
        return true;
    }
  }
  return false;
}

TEST_CASE("Patches, labels and edges are those that brute force finds") {
  const test::ImageDesk desk;
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    const Scene scene(seed);
    const test::Patched cut = scene.cut(desk, seed % 3 == 0);
    sb::NodeId node = 0;
    bool is_right = cut.summary.dtype == sb::DType::int16;
    for (std::size_t voxel = 0; is_right && voxel < product(scene.size); ++voxel) {
      const Triple corner = triple_at(voxel, scene.size);
      const std::string label = scene.label(corner);
      if (label.empty()) continue;
      is_right = node < cut.summary.nodes && cut.label(node) == label &&
                 cut.row(node) == scene.row(corner) &&
                 corner == Triple{cut.corner(node, 0), cut.corner(node, 1), cut.corner(node, 2)};
      ++node;
    }
    CHECK((is_right && node == cut.summary.nodes));
    CHECK(joins_neighbours(cut, scene.stride));
    CHECK_FALSE(shares_voxels_between_splits(cut, scene.patch));
  }
}

TEST_CASE("An image that is read in several boxes is cut like a small one") {
  const test::ImageDesk desk;
  constexpr std::size_t width = 70'000;  // Two rows of float64 are more than a box.
  std::vector<double> image(4 * width);
  for (std::size_t i = 0; i < image.size(); ++i) image[i] = static_cast<double>(i + 1);
  const test::Patched cut =
      desk.cut(desk.array("x.npy", image, {4, width}), {}, {.patch = {2, 3}, .stride = {2, 25}});
  REQUIRE(cut.summary.nodes == 2 * width / 25);
  std::size_t wrong = 0;
  for (sb::NodeId node = 0; node < cut.summary.nodes; ++node) {
    const std::size_t first = (node * std::size_t{25}) + (node < width / 25 ? 0 : width) + 1;
    const std::vector<float> row = cut.row(node);
    wrong += row[0] == static_cast<float>(first) && row[5] == static_cast<float>(first + width + 2)
                 ? 0U
                 : 1U;
  }
  CHECK(wrong == 0);
  // The list of patches is read in pieces too.
  CHECK(cut.summary.edges == 2 * ((3 * width / 25) - 2));
}

TEST_CASE("One scan is split in blocks that share no voxels and leave every class to train on") {
  const test::ImageDesk desk;
  // Stripes of three classes, and six tiny ones.
  std::vector<std::uint8_t> mask(std::size_t{64} * 64);
  for (std::size_t i = 0; i < mask.size(); ++i) {
    const bool is_spot = i / 64 % 22 / 2 == 3 && i % 64 % 34 / 2 == 4;
    mask[i] = static_cast<std::uint8_t>(is_spot ? 10 + (i / 64 / 22 * 2) + (i % 64 / 34)
                                                : 1 + (i % 64 / 22));
  }
  const sb::ImageFile file = desk.array("y.npy", mask, {64, 64});
  sb::PatchOptions options{.patch = {4, 4}, .stride = {2, 2}};
  for (std::uint64_t seed = 0; seed < 3; ++seed) {
    const test::Patched cut =
        desk.cut({.scans = {{file, file}}}, {.patch = {2, 2}}, {.seed = seed});
    CHECK((cut.summary.outputs == 9 && cut.summary.warnings.empty()));
    CHECK(std::abs(static_cast<double>(cut.dataset.test().size()) - (0.2 * 1024)) <= 16);
    std::size_t crossing = 0;
    sb::detail::for_each_edge(cut.dataset.graph(), [&](sb::NodeId from, sb::NodeId to) {
      crossing += cut.splits[from] != cut.splits[to] ? 1U : 0U;
    });
    CHECK(crossing < cut.summary.edges / 4);  // A random split's edges cross 56% of the time.
  }
  const test::Patched overlapping = desk.cut(file, file, options);
  CHECK((!overlapping.dataset.val().empty() && !overlapping.dataset.test().empty()));
  CHECK_FALSE(shares_voxels_between_splits(overlapping, {4, 4, 1}));

  options.random_split = true;
  const test::Patched random = desk.cut(file, file, options);
  CHECK(shares_voxels_between_splits(random, {4, 4, 1}));
  CHECK_SAYS(test::sorted_words(random.summary.warnings), "share voxels");
}

TEST_CASE("A mask's 0 is no label, unless there would be only one class") {
  const test::ImageDesk desk;
  const sb::ImageFile image = desk.array("x.npy", std::vector<float>{1, 2, 3, NAN}, {2, 2});
  const auto labels = [&](const std::vector<std::int32_t>& mask) {
    const test::Patched cut = desk.cut(image, desk.array("y.npy", mask, {2, 2}), {.patch = {1, 1}});
    return cut.label(0) + " " + cut.label(1) + " " + cut.label(2) + " " + cut.notes;
  };
  CHECK_SAYS(labels({0, 9, 4, 4}), "none 9 4", "1 of 4 patches", "--unlabelled none", "no block");
  CHECK_SAYS(labels({0, 9, 9, 4}), "0 9 9", "a class too");
  const sb::ImageFile spot = desk.array("spot.npy", std::vector<float>{0, 0, 0, 1}, {2, 2});
  CHECK_SAYS(desk.cut(spot, spot, {.patch = {1, 1}, .unlabelled = {}}).notes, "as background (");
  CHECK_SAYS(desk.said(spot.path, desk / "y.npy", {1, 1}), "2 with a label", "most labelled");
  CHECK_SAYS(desk.said(desk.array("z.npy", std::vector<float>(4), {2, 2}).path, {}, {1, 1}),
             "every patch is background", "--background none");
}

/// Writes six scans of 2 to 7 pairs of patches. Each patch holds its scan's number from 1.
void write_scans(const test::ImageDesk& desk) {
  for (std::size_t scan = 1; scan <= 6; ++scan) {
    const sb::Extents size{scan + 1, 2};
    std::vector<std::int32_t> mask(2 * (scan + 1), 1);
    mask[0] = 2;
    desk.array(sb::detail::text("y", scan, ".npy").c_str(), mask, size);
    const std::string name = sb::detail::text("x", scan, ".npy");
    if (scan == 2) {
      desk.array(name.c_str(), std::vector(mask.size(), std::int16_t{2}), size);
    } else {
      desk.array(name.c_str(), std::vector(mask.size(), static_cast<float>(scan)), size);
    }
  }
}

TEST_CASE("A table's scans lie one after another, and no split divides a patient") {
  const test::ImageDesk desk;
  write_scans(desk);
  const sb::SourceFile table =
      desk.file("scans.csv",
                "path,mask,patient,age\nx1.npy,y1.npy,a,1\nx2.npy,y2.npy,b,1\nx3.npy,y3.npy,c,1\n"
                "x4.npy,y4.npy,A,1\nx5.npy,y5.npy,B,1\nx6.npy,y6.npy,C,1\n");
  const test::Patched cut =
      desk.cut({.table = table}, {.patch = {1, 1}}, {.order = sb::NodeOrder::rcm});
  CHECK_SAYS(cut.notes, "whole patients", "'age'", "different types");
  // Importing the folder again keeps its scans.
  sb::import_dataset(desk / "out", desk / "again");
  const std::vector<sb::ScanInfo> scans = sb::list_scans(desk / "again");
  REQUIRE(scans.size() == 6);
  std::vector<std::size_t> scan_of;
  for (std::size_t i = 0; i < scans.size(); ++i) {
    CHECK((scans[i].first_node == scan_of.size() && scans[i].nodes == 2 * (i + 2)));
    scan_of.resize(scan_of.size() + scans[i].nodes, i);
  }
  std::size_t wrong = 0;
  for (sb::NodeId node = 0; node < cut.summary.nodes; ++node) {
    const bool is_right = cut.row(node)[0] == static_cast<float>(scan_of[node] + 1) &&
                          cut.splits[node] == cut.splits[scans[scan_of[node] % 3].first_node];
    wrong += is_right ? 0U : 1U;
  }
  sb::detail::for_each_edge(cut.dataset.graph(), [&](sb::NodeId from, sb::NodeId to) {
    wrong += scan_of[from] == scan_of[to] ? 0U : 1U;
  });
  CHECK(wrong == 0);
  CHECK(cut.summary.edges == 138);  // A ladder of n rungs has 2 (3n - 2).
  CHECK(
      (!cut.dataset.train().empty() && !cut.dataset.val().empty() && !cut.dataset.test().empty()));
}

TEST_CASE("A table's own splits are kept, and a table that could leak or mislead is refused") {
  const test::ImageDesk desk;
  write_scans(desk);
  const auto said = [&](const char* lines, bool random = false) {
    return desk.said({.table = desk.file("t.csv", lines)},
                     {.patch = {1, 1}, .random_split = random});
  };
  CHECK_SAYS(said("path,mask,split\nx1.npy,y1.npy,test\nx2.npy,y2.npy,train\nx3.npy,y3.npy,\nx4."
                  "npy,,val\n"),
             "6 patches to train, 0 to validate and 4 to test");
  CHECK_SAYS(said("path\nx1.npy\nx3.npy\n"), "no mask was given");
  CHECK_SAYS(said("path,label\nx1.npy,y1.npy\n"), "'label'", "a file for its label", "'mask'");
  CHECK_SAYS(said("path,patient,split\nx1.npy,a,train\nx2.npy,a,test\n"), "patient 'a'");
  CHECK_SAYS(said("path,patient\nx1.npy,a\nx2.npy,\n"), "line 3 has no patient");
  CHECK_SAYS(said("path,split\nx1.npy,trian\n"), "'trian'");
  CHECK_SAYS(said("path\nx1.npy\n./x1.npy\n"), "listed twice");
  CHECK_SAYS(said("path\nx1.npy\nx9.npy\n"), "x9.npy: cannot open it");
  CHECK_SAYS(said("path\nx1.npy\nx2.npy\n", true), "--random-split would divide");
  CHECK_SAYS(said("x1.npy,y1.npy\nx2.npy,y2.npy\n"), "no column 'path'");
  desk.array("x6.npy", std::vector(12, 1.0F), {3, 2, 2});
  CHECK_SAYS(
      desk.said({.scans = {{{desk / "x1.npy"}}, {{desk / "x6.npy"}}}, .channels_last = false},
                {.patch = {1, 1}}),
      "x6.npy: it has 3 channels");
}

TEST_CASE("A patient is not divided by another name for the column, or by a second import") {
  const test::ImageDesk desk;
  write_scans(desk);
  const auto said = [&](const std::string& column) {
    const std::string lines = "path,mask," + column + "\n.\\x1.npy,y1.npy,a\nx2.npy,y2.npy,a\n";
    return desk.said({.table = desk.file("t.csv", lines)}, {.patch = {1, 1}});
  };
  CHECK_SAYS(said("donor"), "'donor'", "no column is called 'patient'", "whole scans");
  CHECK_SAYS(said("participant_id"), "whole patients");
  CHECK_SAYS(said("Case ID"), "whole patients");

  sb::ImportSources again =
      sb::find_sources(desk / "out", desk.path()).value_or(sb::FoundSources()).sources;
  again.train = again.val = again.test = {};
  CHECK_FAILS(sb::import_files(again, desk / "again"), "cut from images", "import the scans again");
}

TEST_CASE("Import names the values of a mask that are too rare to be any patch's label") {
  const test::ImageDesk desk;
  const sb::ImageFile mask = desk.array("y.npy", std::vector{1, 1, 7, 2, 2, 2}, {2, 3});
  CHECK_SAYS(desk.cut(mask, mask, {.patch = {1, 3}}).summary.warnings.at(0), "no classes: '7';",
             "--stride");
}

}  // namespace patches
}  // namespace
