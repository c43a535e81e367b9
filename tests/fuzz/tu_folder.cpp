// The input is the files of a TU folder, with a | between each two.

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sagebrush/import/edges/edge_file.hpp>
#include <sagebrush/import/folders/tu.hpp>
#include <sagebrush/import/graphs/graph_file.hpp>
#include <sagebrush/import/labels/supervision_stage.hpp>
#include <sagebrush/import/nodes/feature_file.hpp>
#include <sstream>
#include <string>

#include "fuzz/importing.hpp"

namespace {

void read_tu_folder(const std::filesystem::path& folder) {
  const auto found = sb::detail::TuFolder::describe(folder);
  if (!found) return;
  const sb::ImportOptions options{.memory = sb::MiB(16)};
  sb::detail::ImportJob job(folder / "out", options);
  sb::detail::Intake intake(job, found->sources);
  sb::detail::EdgeFile edges(intake);
  const sb::detail::FeatureFile features(intake, false);
  intake.graphs = sb::detail::GraphFile::read(intake, features.table());
  if (!intake.graphs) std::abort();
  const auto& graph_of = intake.graphs->graph_of;
  sb::detail::SupervisionStage(intake, features.table()).write(folder);
  edges.read([&](auto ends, auto) {
    for (std::size_t i = 0; i < ends.size(); i += 2)
      fuzz::require(graph_of.at(ends[i]) == graph_of.at(ends[i + 1]));
  });
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::filesystem::path folder = "/dev/shm/sagebrush-fuzz-tu-" + std::to_string(getpid());
  std::filesystem::create_directory(folder);
  std::istringstream input(std::string(data, data + size));
  for (const char* name :
       {"A", "graph_indicator", "graph_labels", "node_labels", "node_attributes"}) {
    if (std::string part; std::getline(input, part, '|'))
      std::ofstream(folder / sb::detail::text("DS_", name, ".txt")) << part;
  }
  fuzz::accepts([&] { read_tu_folder(folder); });
  std::filesystem::remove_all(folder);
  return 0;
}
