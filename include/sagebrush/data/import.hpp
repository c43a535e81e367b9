#pragma once

#include <filesystem>
#include <optional>

#include "sagebrush/data/import/describe.hpp"
#include "sagebrush/data/import/file_importer.hpp"
#include "sagebrush/data/import/folder_importer.hpp"
#include "sagebrush/data/import/options.hpp"
#include "sagebrush/data/import/sources.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush {

/// Prepares a dataset from loose files, within the budget and atomically. Nodes are numbered by the
/// features' rows, or else by their sorted ids; node_ids() gives the ids back.
inline ImportSummary import_files(const ImportSources& sources, const std::filesystem::path& out,
                                  const ImportOptions& options = {}) {
  detail::ImportJob job(out, options);
  detail::FileImporter(job, sources).run();
  return job.summary;
}

/// Finds the files that import_dataset() would read from `source`, so that the caller can change
/// how they are read.
///
///     FoundSources found = find_sources("ogbn_arxiv").value();
///     found.sources.undirected = true;
///     import_files(found.sources, "arxiv");
///
/// It returns nothing for a prepared folder, or for a folder that holds no dataset. Compressed
/// arrays may be unpacked in `scratch`.
inline std::optional<FoundSources> find_sources(
    const std::filesystem::path& source,
    const std::filesystem::path& scratch = detail::default_scratch_folder) {
  return detail::describe_source(source, scratch, true);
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
