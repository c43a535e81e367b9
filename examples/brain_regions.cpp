// Names the regions of a real brain, from patches of an MRI scan and how they adjoin.
//
//   brain_regions [--quick] [OUT_FOLDER [SCAN_FOLDER]]
//
// The test patches lie in blocks of the scan that training has no label for. It is one brain all
// the same, so the accuracy shows that the model learns; it is no benchmark.
//
// The scan is Colin27 (Holmes et al., 1998), and the atlas AAL (Tzourio-Mazoyer et al., 2002).

#include <cstddef>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <sagebrush/import/images.hpp>
#include <sagebrush/import/label_map.hpp>
#include <sagebrush/model/session.hpp>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace sb = sagebrush;
namespace fs = std::filesystem;

namespace {

sb::Dataset cut_into_patches(const fs::path& scans, const fs::path& out) {
  const sb::ScanFiles scan{.image = {scans / "ch2bet.nii.gz"}, .mask = {scans / "aal.nii.gz"}};
  if (!exists(scan.image.path)) {
    throw std::runtime_error(
        scan.image.path.string() +
        ": install Debian's mricron-data, or name a folder that has this scan");
  }
  const sb::ImportSummary summary =
      sb::import_images({.scans = {scan}}, {.patch = {8, 8, 8}}, out, {.overwrite = true});
  std::printf("%zu patches in %zu regions\n", summary.nodes, summary.outputs);
  for (const std::string& note : summary.notes) std::printf("%s\n", note.c_str());
  return sb::Dataset::open(out);
}

void train(sb::Session& session, const sb::Dataset& dataset, std::size_t epochs) {
  const auto show = [](const sb::EpochReport& epoch) {
    if (epoch.epoch % 5 == 4) std::printf("epoch %2zu   loss %.3f\n", epoch.epoch + 1, epoch.loss);
    std::fflush(stdout);
  };
  const sb::FitResult result = session.fit(
      dataset, {.epochs = epochs, .optimizer = sb::AdamOptions{.lr = 3e-3F}, .on_epoch = show});
  std::printf("test accuracy %.1f%%\n", 100 * result.test_accuracy.value_or(0));
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  const bool quick = std::erase(words, "--quick") != 0;
  if (words.size() > 2 || (!words.empty() && words[0].starts_with('-')))
    throw std::runtime_error("usage: brain_regions [--quick] [OUT_FOLDER [SCAN_FOLDER]]");
  const fs::path folder = !words.empty() ? words[0] : "build/brain-data";
  const fs::path scans = words.size() > 1 ? words[1] : "/usr/share/mricron/templates";
  fs::create_directories(folder);

  const sb::Dataset dataset = cut_into_patches(scans, folder / "patches");
  sb::Session session(sb::spec_for(dataset, {.hidden = 128, .encoder = {8, 16}}), {.seed = 7});
  train(session, dataset, quick ? 10 : 60);

  sb::LabelMap map(session.budget(), dataset, dataset.schema(),
                   {.file = folder / "regions.nii.gz", .picture = folder / "regions.png"});
  session.infer(dataset, map.nodes(),
                [&](std::size_t index, std::span<const float> row) { map.set(index, row); });
  map.save();
  std::printf("wrote regions.nii.gz and regions.png in %s\n", folder.c_str());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
