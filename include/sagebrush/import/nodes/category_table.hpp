#pragma once

#include <cstddef>
#include <optional>
#include <sagebrush/import/detail/intake.hpp>
#include <sagebrush/import/text/table_writer.hpp>
#include <string>
#include <utility>

namespace sagebrush::detail {

/// Opens a table of features. With SourceFile::categories, its columns are `attribute1` and so on,
/// and then `category1` and so on.
inline TableText open_with_categories(const Intake& intake, const SourceFile& file,
                                      const std::string& flag) {
  if (file.categories.empty()) return intake.tables().open(file, flag);
  const auto open = [&](const std::filesystem::path& path) {
    return Table(intake.tables().open(SourceFile{.path = path, .text = file.text}, flag), file.text,
                 {flag});
  };
  Table categories = open(file.categories);
  std::optional<Table> numbers;
  if (file.path != file.categories) numbers.emplace(open(file.path));
  const std::size_t first = numbers ? numbers->width() : 0;
  TableWriter writer(file.path, intake.job.scratch);
  Conversion conversion{.was_delimited = true};
  for (std::size_t i = 0; i < first; ++i) writer.column(text("attribute", i + 1));
  for (std::size_t i = 0; i < categories.width(); ++i)
    conversion.categorical.push_back(writer.column(text("category", i + 1)));
  for (bool more = true; more;) {
    more = categories.next();
    if (numbers && numbers->next() != more) {
      fail(file.path, ": it has ", more ? "fewer" : "more", " rows than ", file.categories,
           "; check that both are whole");
    }
    for (std::size_t i = 0; more && i < writer.names().size(); ++i)
      writer.set(i, numbers && i < first ? (*numbers)[i] : categories[i - first]);
    if (more) writer.end_row();
  }
  conversion.names = writer.names();
  return {{intake.tables().text_file(writer.finish(), {.text = {.encoding = "utf-8"}}, flag)},
          std::move(conversion)};
}

}  // namespace sagebrush::detail
