#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "sagebrush/import/formats/plugin.hpp"
#include "sagebrush/import/plugins/interface.hpp"
#include "sagebrush/import/text/table_writer.hpp"

namespace sagebrush::detail {

/// Adds a Parquet file's rows to `table`, and takes at most `memory` bytes meanwhile, of which
/// `parquet_plugin.resident` are not given back.
///
/// Returns the names of the columns whose type is not read, such as bytes or maps. They keep their
/// places in `table`, and have no values.
inline std::vector<std::string> convert_parquet(const std::filesystem::path& path,
                                                std::size_t memory, TableWriter& table) {
  const std::size_t room = parquet_plugin.room(path, memory);
  auto* const convert = parquet_plugin.load<ConvertTable>(path, "sagebrush_convert_table_1");
  std::vector<std::string> unread;
  in_plugin([&] { convert(path, room, table, unread); });
  return unread;
}

}  // namespace sagebrush::detail
