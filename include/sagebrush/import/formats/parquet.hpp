#pragma once

#include <cstddef>
#include <filesystem>

#include "sagebrush/import/text/table_writer.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

inline bool is_parquet(const Blob& file) { return file.starts_with("PAR1"); }

/// Adds a Parquet file's rows to `table`, and takes at most `memory` bytes meanwhile.
inline void convert_parquet(const std::filesystem::path& path, std::size_t, TableWriter&) {
  fail(path, ": this is a Parquet file, and this Sagebrush was built without Arrow; convert it in ",
       "Python: pandas.read_parquet(path).to_csv(new_path, index=False)");
}

}  // namespace sagebrush::detail
