#include <string>

#include "cli/run_program.hpp"
#include "support/images.hpp"

TEST_CASE("Two commands lead from a scan to a model, and a third to its label map") {
  SKIP_IF(*test::program_path == '\0', "the program is not built");
  SKIP_IF(!test::has_image_readers(), "the readers of images are not built");
  const test::ImageDesk work;
  // The mask is its own scan, so that the model can learn it exactly.
  test::fs::copy_file(test::image_fixture("mask.nii.gz"), work / "scan.nii.gz");
  const std::string import = "import --image scan.nii.gz --mask scan.nii.gz --patch 2,1,2 ";
  CHECK(run_program(work, import + "--split 1,0,0 data --json").last_json()["nodes"] == 30);
  CHECK(run_program(work, "info data --json").last_json()["scans"] == 1);
  REQUIRE(run_program(work, "train data --epochs 100 --no-eval --save model").status == 0);
  const std::string predict = "predict data --model model --out ";
  CHECK_SAYS(run_program(work, predict + "map.nii.gz --picture map.png").out, "30 patches");
  const auto voxels = [&](const char* name) {
    return work.cut({work / name}, {}, {.patch = {4, 5, 6}}).row(0);
  };
  CHECK(voxels("map.nii.gz") == voxels("scan.nii.gz"));
  CHECK(test::read_file(work / "map.png").starts_with("\x89PNG"));
  if (test::can_launch()) {
    CHECK(test::run_on_ranks(work, 2, predict + "ranks.nii").status == 0);
    CHECK(voxels("ranks.nii") == voxels("scan.nii.gz"));
  }

  const auto fails = [&](const std::string& arguments, int status, const char* cure) {
    const test::Ran ran = run_program(work, arguments);
    CHECK(ran.status == status);
    CHECK_SAYS(ran.err, cure);
  };
  fails(predict + "scan.nii.gz", 1, "was cut from this file");
  fails(predict + "x.csv --picture x.png", 2, "requires a label map");
  fails(predict + "x.nii --embeddings", 2, "every patch's class");
  fails("import --image scan.nii.gz other", 2, "--patch 8,8,8");
  fails(import + "--undirected other", 2, "not for images");
  fails("import data other --patch 2,2", 2, "requires --image");
  fails("import --points scan.nii.gz --radius 0 other", 2, "positive distance");
}
