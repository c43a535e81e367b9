#pragma once

#include <filesystem>

#include "sagebrush/data/import/describe.hpp"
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

/// Prepares `source` as a folder that Dataset opens at once. It may be a dataset folder, plain or
/// prepared, another library's folder, or one file. It stays within the budget however many edges
/// and features there are, and `out` appears atomically. Node ids do not change with the order of
/// the rows.
inline ImportSummary import_dataset(const std::filesystem::path& source,
                                    const std::filesystem::path& out,
                                    const ImportOptions& options = {}) {
  detail::ImportJob job(out, options);
  if (const auto known = detail::describe_source(source, job.scratch, false)) {
    job.summary.notes = known->notes;
    detail::FileImporter(job, known->sources).run();
  } else {
    detail::FolderImporter(job, source).run();
  }
  return job.summary;
}

}  // namespace sagebrush
