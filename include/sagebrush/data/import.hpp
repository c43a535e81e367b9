#pragma once

// Turns other people's files into a prepared dataset. A program that calls it links
// sagebrush::import. docs/importing.md is the guide.

#include <filesystem>
#include <optional>

#include "sagebrush/import/options.hpp"
#include "sagebrush/import/sources.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush {

/// Prepares a dataset from loose files, within the budget and atomically. Nodes are numbered by the
/// features' rows, or else by their sorted ids; node_ids() gives the ids back.
ImportSummary import_files(const ImportSources& sources, const std::filesystem::path& out,
                           const ImportOptions& options = {});

/// Finds the files that import_dataset() would read from `source`, so that the caller can change
/// how they are read.
///
///     FoundSources found = find_sources("ogbn_arxiv").value();
///     found.sources.undirected = true;
///     import_files(found.sources, "arxiv");
///
/// It returns nothing for a folder that holds no dataset. Compressed arrays may be unpacked in
/// `scratch`.
std::optional<FoundSources> find_sources(
    const std::filesystem::path& source,
    const std::filesystem::path& scratch = detail::default_scratch_folder);

/// Prepares `source` as a folder that Dataset opens at once. It may be a dataset folder, plain or
/// prepared, another library's folder, or one file. It stays within the budget however many edges
/// and features there are, and `out` appears atomically. Node ids do not change with the order of
/// the rows.
ImportSummary import_dataset(const std::filesystem::path& source, const std::filesystem::path& out,
                             const ImportOptions& options = {});

}  // namespace sagebrush
