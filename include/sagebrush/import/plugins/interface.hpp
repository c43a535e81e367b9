#pragma once

// What the importer and its plugins share. A plugin is a shared library around one large library.
// It is built with the importer, and loaded only when a file needs it.

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace sagebrush::detail {

/// The numbers of one array, as a plugin reads them.
struct StoredArray {
  using Sizes = std::vector<std::size_t>;

  std::string type;  ///< As NumPy spells it, such as "f4".
  Sizes shape;       ///< As the user sees it.
  bool column_major{};
  Sizes extents;     ///< The box that `read` takes parts of, in C order.
  Sizes chunk{};     ///< What is unpacked at once, if anything is.
  bool transient{};  ///< Whether `read` holds so much that it should be used once and dropped.
  std::function<void(const Sizes& start, const Sizes& count, std::byte* out)> read;
};

/// A sparse matrix `a` is the arrays `a.data`, `a.indices`, `a.indptr` and `a.shape`, or `a/data`
/// and so on. Whatever is wrong with an array is reported only if it is opened.
struct PluginArray {
  std::string name;
  std::function<StoredArray()> open;
  std::string sparse_format{};  ///< "csr" or "csc", for the `indptr` of a sparse matrix.
};

struct ArrayRequest {
  std::string path;
  bool is_matlab{};
  std::size_t memory{};  ///< What opening one array may take.
  /// For a MATLAB 5 file, gives the path of a copy that has one variable, not compressed.
  std::function<std::string(std::size_t variable)> unpack_variable{};
};

class TableWriter;

using ListArrays = void(const ArrayRequest&, std::vector<PluginArray>& arrays);
using ConvertTable = void(const std::string& path, std::size_t memory, TableWriter&,
                          std::vector<std::string>& unread);

/// The `shape` of a sparse matrix.
inline StoredArray stored_shape(std::size_t rows, std::size_t columns) {
  const auto read = [=](const auto& start, const auto& count, std::byte* out) {
    for (std::size_t i = 0; i < count[0] * 8; ++i)
      out[i] = static_cast<std::byte>((start[0] + (i / 8) == 0 ? rows : columns) >> (i % 8 * 8));
  };
  return {.type = "u8", .shape = {2}, .extents = {2}, .read = read};
}

}  // namespace sagebrush::detail

// The number changes with this interface, so that another release's plugin is refused.
extern "C" {
[[gnu::visibility("default")]] sagebrush::detail::ListArrays sagebrush_list_arrays_1;
[[gnu::visibility("default")]] sagebrush::detail::ConvertTable sagebrush_convert_table_1;
}
