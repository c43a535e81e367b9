// The bodies of the importer's public functions. CMake's target sagebrush::import compiles them.

#include "sagebrush/data/import.hpp"

#include "sagebrush/data/verify.hpp"
#include "sagebrush/import/detail/checksums.hpp"
#include "sagebrush/import/detail/importer.hpp"
#include "sagebrush/import/detail/node_list_reader.hpp"
#include "sagebrush/import/folders/describe.hpp"
#include "sagebrush/import/images.hpp"
#include "sagebrush/import/images/image_importer.hpp"
#include "sagebrush/import/images/label_map_writer.hpp"
#include "sagebrush/import/label_map.hpp"
#include "sagebrush/import/node_list.hpp"
#include "sagebrush/import/points.hpp"

namespace sagebrush {
namespace {

Graph neighbor_graph(std::span<const double> points, const detail::NeighborQuery& query) {
  std::vector<NodeId> sources;
  std::vector<NodeId> destinations;
  detail::find_neighbors(points, query, [&](NodeId point, std::span<const NodeId> neighbors) {
    sources.insert(sources.end(), neighbors.begin(), neighbors.end());
    destinations.resize(sources.size(), point);
  });
  return Graph::from_edges(sources, destinations, {.num_nodes = points.size() / query.dimensions});
}

}  // namespace

ImportSummary import_files(const ImportSources& sources, const std::filesystem::path& out,
                           const ImportOptions& options) {
  detail::ImportJob job(out, options);
  detail::Importer(job, sources).run();
  return job.summary;
}

std::optional<FoundSources> find_sources(const std::filesystem::path& source,
                                         const std::filesystem::path& scratch) {
  return detail::describe_source(source, scratch);
}

ImportSummary import_dataset(const std::filesystem::path& source, const std::filesystem::path& out,
                             const ImportOptions& options) {
  detail::ImportJob job(out, options);
  const std::optional<FoundSources> found = detail::describe_source(source, job.scratch);
  if (!found) detail::refuse_unknown_folder(source);
  detail::check_folder_spares(job.out, source);
  job.summary.notes = found->notes;
  detail::Importer(job, found->sources).run();
  return job.summary;
}

ImportSummary import_images(const ImageSources& sources, const PatchOptions& patches,
                            const std::filesystem::path& out, const ImportOptions& options) {
  detail::ImportJob job(out, options);
  detail::ImageImporter(job, sources, patches).run();
  return job.summary;
}

std::vector<ScanInfo> list_scans(const std::filesystem::path& folder) {
  std::vector<ScanInfo> scans;
  detail::for_each_indexed_scan(
      folder, [&](const detail::IndexedScan& scan) { scans.push_back(scan.info); });
  return scans;
}

bool LabelMap::suits(const std::filesystem::path& file) {
  return detail::is_among(detail::kind_of_file(file),
                          {".nii", ".jpg", ".jpeg", ".bmp", ".dcm", ".img", ".mgz", ".mha", ".mhd",
                           ".nrrd", ".tif", ".tiff", ".png"});
}

LabelMap::LabelMap(Budget& budget, const Dataset& dataset, const Schema& model,
                   const LabelMapOptions& options)
    : writer_(std::make_unique<detail::LabelMapWriter>(budget, dataset, model, options)) {}
LabelMap::LabelMap(LabelMap&&) noexcept = default;
LabelMap& LabelMap::operator=(LabelMap&&) noexcept = default;
LabelMap::~LabelMap() = default;

std::span<const NodeId> LabelMap::nodes() const { return writer_->nodes(); }
void LabelMap::set(std::size_t index, std::span<const float> logits) {
  writer_->set(index, logits);
}
void LabelMap::save() const { writer_->save(); }

Graph knn_graph(std::span<const double> points, std::size_t dimensions, std::size_t k) {
  return neighbor_graph(points, {.origin = "knn_graph", .dimensions = dimensions, .k = k});
}

Graph radius_graph(std::span<const double> points, std::size_t dimensions, double radius) {
  return neighbor_graph(points,
                        {.origin = "radius_graph", .dimensions = dimensions, .radius = radius});
}

NodeList read_node_list(const Dataset& dataset, const SourceFile& file, std::size_t memory,
                        std::optional<TypeId> type) {
  NodeList list;
  detail::NodeListReader reader(dataset, file, memory != 0 ? memory : default_memory(), type);
  list.nodes = reader.read(list.warnings);
  return list;
}

std::size_t verify_dataset(const std::filesystem::path& folder,
                           const std::function<void(std::size_t, std::size_t)>& on_progress) {
  return detail::verify_checksums(folder, [&](std::size_t done, std::size_t total) {
    if (on_progress) on_progress(done, total);
  });
}

}  // namespace sagebrush
