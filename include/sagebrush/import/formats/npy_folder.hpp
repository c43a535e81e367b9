#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "sagebrush/io/formats/array.hpp"
#include "sagebrush/io/npy.hpp"

namespace sagebrush::detail {

/// The names of a folder's .npy files, less the extension and any hidden ones. A number at the end
/// of a name counts by its value, so `node_9` comes before `node_10`.
inline std::vector<std::string> npy_names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    std::string name = entry.path().stem();
    if (entry.path().extension() == ".npy" && !name.starts_with('.'))
      names.push_back(std::move(name));
  }
  if (error) fail_io(folder, "list it", error.value());
  if (names.empty()) fail(folder, ": the folder has no .npy file; put one in it for each node");
  const auto key = [](std::string_view name) {
    const std::size_t digits = name.find_last_not_of("0123456789") + 1;
    const std::string_view number =
        name.substr(std::min(name.find_first_not_of('0', digits), name.size()));
    return std::tuple(name.substr(0, digits), number.size(), number, name);
  };
  std::sort(names.begin(), names.end(),
            [&](const std::string& a, const std::string& b) { return key(a) < key(b); });
  return names;
}

/// An array whose rows are the files `names`. Each is checked against the first when it is read.
inline Array stacked_npy_files(const std::filesystem::path& folder,
                               const std::shared_ptr<const std::vector<std::string>>& names) {
  const auto open = [=](std::size_t row) {
    return open_npy(Blob(folder / ((*names)[row] + ".npy")));
  };
  const Array first = open(0);
  const std::size_t row_bytes = first.bytes().size();
  const auto read = [=, row = std::size_t{0}, file = first](std::size_t offset,
                                                            std::span<std::byte> out) mutable {
    while (!out.empty()) {
      if (offset / row_bytes != row) file = open(offset / row_bytes);
      row = offset / row_bytes;
      if (file.shape() != first.shape() || file.type() != first.type()) {
        fail(file.path(), ": it has ", shape_text(file.shape()), " of ", file.type().name(),
             ", but ", first.path().filename(), " has ", shape_text(first.shape()), " of ",
             first.type().name(), "; give every node the same shape, type and byte order");
      }
      const std::size_t count = std::min(out.size(), row_bytes - (offset % row_bytes));
      file.bytes().read(offset % row_bytes, out.first(count));
      offset += count;
      out = out.subspan(count);
    }
  };
  Extents shape = first.shape();
  shape.insert(shape.begin(), names->size());
  return {Blob(folder, saturating_mul(names->size(), row_bytes), read), first.type(), shape};
}

}  // namespace sagebrush::detail
