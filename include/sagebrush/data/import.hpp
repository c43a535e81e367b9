#pragma once

#include <filesystem>

#include "sagebrush/data/import/file_importer.hpp"
#include "sagebrush/data/import/folder_importer.hpp"
#include "sagebrush/data/import/options.hpp"
#include "sagebrush/data/import/sources.hpp"

namespace sagebrush {

/// Prepares a dataset from loose files, within the budget and atomically. Nodes are numbered by the
/// features' rows, or else by their sorted ids; node_ids() gives the ids back.
inline ImportSummary import_files(const ImportSources& sources, const std::filesystem::path& out,
                                  const ImportOptions& options = {}) {
  detail::ImportJob job(out, options);
  detail::FileImporter(job, sources).run();
  return job.summary;
}

/// Prepares the dataset folder `source`, plain or prepared, as a folder that Dataset opens at once.
/// It stays within the budget however many edges and features there are, and `out` appears
/// atomically. Node ids do not change, whatever the order of the rows.
inline ImportSummary import_dataset(const std::filesystem::path& source,
                                    const std::filesystem::path& out,
                                    const ImportOptions& options = {}) {
  detail::ImportJob job(out, options);
  detail::FolderImporter(job, source).run();
  return job.summary;
}

}  // namespace sagebrush
