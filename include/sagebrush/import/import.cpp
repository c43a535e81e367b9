// The bodies of the importer's public functions. CMake's target sagebrush::import compiles them.

#include "sagebrush/data/import.hpp"

#include "sagebrush/data/verify.hpp"
#include "sagebrush/import/detail/checksums.hpp"
#include "sagebrush/import/detail/importer.hpp"
#include "sagebrush/import/detail/node_list_reader.hpp"
#include "sagebrush/import/folders/describe.hpp"
#include "sagebrush/import/node_list.hpp"

namespace sagebrush {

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

NodeList read_node_list(const Dataset& dataset, const SourceFile& file, std::size_t memory) {
  NodeList list;
  detail::NodeListReader reader(dataset, file, memory != 0 ? memory : default_memory());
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
