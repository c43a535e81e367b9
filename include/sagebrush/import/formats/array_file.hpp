#pragma once

// Opens the arrays of any format that docs/formats.md lists. It needs zlib and nlohmann/json.

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "sagebrush/import/formats/matlab_variables.hpp"
#include "sagebrush/import/formats/npy_folder.hpp"
#include "sagebrush/import/formats/plugin.hpp"
#include "sagebrush/import/formats/stored_array.hpp"
#include "sagebrush/import/formats/unzip.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/io/formats/array.hpp"
#include "sagebrush/io/formats/metadata.hpp"
#include "sagebrush/io/formats/torch_file.hpp"
#include "sagebrush/io/npy.hpp"
#include "sagebrush/io/safetensors.hpp"

namespace sagebrush::detail {

/// The arrays in an .npy, .npz, safetensors, .pt, HDF5 or MATLAB file, told apart by their
/// contents. Or one array: a .bin file that a metadata.json describes, or a folder with an .npy
/// file for each row.
class ArrayFile {
 public:
  /// False for what may be text. True also for a file that will be refused as a damaged array.
  static bool recognises(const std::filesystem::path& path) {
    if (is_folder(path) || is_raw(path)) return true;
    const Blob file(path);
    return file.starts_with(npy_magic) || is_zip(file) || is_safetensors(file) ||
           file.starts_with("\x80") || plugin_for(file) != nullptr;
  }

  /// A compressed array that is read out of order is unpacked in `scratch`. Opening an array, or
  /// sorting a sparse matrix, takes at most `memory` bytes. That includes `Plugin::resident`.
  explicit ArrayFile(const std::filesystem::path& path,
                     std::filesystem::path scratch = default_scratch_folder,
                     std::size_t memory = too_large)
      : path_(path), scratch_(std::move(scratch)), memory_(memory) {
    if (is_folder(path)) {
      rows_ = std::make_shared<const std::vector<std::string>>(npy_names_in(path));
      arrays_.push_back({"", [path, rows = rows_] { return stacked_npy_files(path, rows); }});
    } else if (is_raw(path)) {
      arrays_.push_back({"", [array = raw_array(Blob(path))] { return array; }});
    } else if (const Blob file(path); const Plugin* plugin = plugin_for(file)) {
      list_with(*plugin, file);
    } else {
      list(file);
    }
  }

  explicit ArrayFile(const Blob& file) : path_(file.path()) { list(file); }

  const std::filesystem::path& path() const { return path_; }

  const std::filesystem::path& scratch() const { return scratch_; }

  /// What the budget leaves beside the file's library.
  std::size_t memory() const { return memory_; }

  /// MATLAB counts from 1, and its vectors have two axes.
  bool is_matlab() const { return is_matlab_; }

  /// "csr" or "csc", if an HDF5 or MATLAB file says so of the matrix that has this `indptr`.
  std::optional<std::string> sparse_format(std::string_view indptr) const {
    const auto found = sparse_formats_.find(indptr);
    return found == sparse_formats_.end() ? std::nullopt : std::optional(found->second);
  }

  /// A file that is one array has one empty name. Those in an .npz file lack their ".npy".
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(arrays_.size());
    for (const NamedArray& array : arrays_) all.push_back(array.name);
    return all;
  }

  bool has(std::string_view name) const { return find(name) != nullptr; }

  /// With no name, the file's only array. The result may outlive this object.
  Array open(std::string_view name = {}) const {
    if (name.empty() && arrays_.size() == 1) return arrays_[0].open();
    if (const NamedArray* array = find(name)) return array->open();
    if (arrays_.empty()) fail(path_, ": it holds no array; check that this is the right file");
    if (has("")) fail(path_, ": its one array has no name; leave out '", printable(name), "'");
    std::string all;
    for (const NamedArray& array : arrays_) all += text(all.empty() ? "" : ", ", array.name);
    fail(path_, name.empty() ? ": it holds several arrays" : ": it has no array called ",
         printable(name), "; name one of: ", printable(all));
  }

  /// For a folder, the name of each row's file, less ".npy". Otherwise empty.
  std::span<const std::string> row_names() const {
    return rows_ ? *rows_ : std::span<const std::string>();
  }

  /// An .npz file's member as it was saved, for one that holds no numbers.
  std::optional<Blob> npz_member(const std::string& name) const {
    if (!npz_ || !npz_->entries().contains(name + ".npy")) return std::nullopt;
    return unzipped(npz_->member(name + ".npy", name), scratch_);
  }

 private:
  static bool is_folder(const std::filesystem::path& path) {
    std::error_code ignored;
    return std::filesystem::is_directory(path, ignored);
  }

  static bool is_raw(const std::filesystem::path& path) {
    if (path.extension() != ".bin") return false;
    const Blob file(path);
    return !is_zip(file) && !file.starts_with(npy_magic);
  }

  static Array raw_array(const Blob& file) {
    const auto [origin, dtype, shape] = read_metadata_of(file.path(), file.size());
    if (const std::size_t bytes = saturating_mul(element_count(shape), size_of(dtype));
        bytes != file.size()) {
      fail(file.path(), ": the shape in ", origin, ", ", shape_text(shape), " of ", name_of(dtype),
           ", takes ", bytes, " bytes, and the file has ", file.size(),
           "; correct the shape or the dtype, or copy the file again");
    }
    return {file, visit_dtype(dtype, []<class T>(T) { return NpyType::of<T>(); }), shape};
  }

  /// A header's length, which is far below 2^32, and the header's first byte.
  static bool is_safetensors(const Blob& file) {
    return file.size() > 8 && file.read_text(4, 5) == std::string_view("\0\0\0\0{", 5);
  }

  /// An archive may hold an HDF5 file's signature just where one is looked for.
  static const Plugin* plugin_for(const Blob& file) {
    if (is_parquet(file) || is_zip(file) || file.starts_with(npy_magic) || is_safetensors(file))
      return nullptr;
    return Plugin::of(file);
  }

  const NamedArray* find(std::string_view name) const {
    const auto is_named = [&](const NamedArray& array) { return array.name == name; };
    const auto found = std::find_if(arrays_.begin(), arrays_.end(), is_named);
    if (found == arrays_.end()) return nullptr;
    if (std::any_of(found + 1, arrays_.end(), is_named))
      fail(path_, ": several arrays are called '", printable(name), "'; rename them");
    return &*found;
  }

  void list(const Blob& file) {
    if (is_safetensors(file)) {
      arrays_ = SafetensorsReader(file).arrays();
    } else if (is_zip(file)) {
      ZipArchive archive(file);
      TorchFile::folder_in(archive) ? list_torch(std::move(archive)) : list_npz(std::move(archive));
    } else {
      refuse_bare_pickle(file);
      arrays_.push_back({"", [array = open_npy(file)] { return array; }});
    }
  }

  void list_with(const Plugin& plugin, const Blob& file) {
    is_matlab_ = detail::is_matlab(file);
    memory_ = plugin.room(path_, memory_);
    ArrayRequest request{path_, is_matlab_, memory_ - MiB(2)};
    if (&plugin == &matlab_plugin) {
      request.unpack_variable = [all = std::make_shared<MatlabVariables>(file, scratch_)](
                                    std::size_t index) { return all->unpack(index); };
    }
    std::vector<PluginArray> found;
    in_plugin([&] { plugin.load<ListArrays>(path_, "sagebrush_list_arrays_1")(request, found); });
    for (PluginArray& array : found) {
      if (!array.sparse_format.empty()) sparse_formats_[array.name] = array.sparse_format;
      arrays_.push_back(
          {array.name, [label = text(path_, "[", printable(array.name), "]"),
                        open = std::move(array.open), scratch = scratch_, memory = memory_] {
             Array opened = open_stored(label, in_plugin(open), scratch, memory);
             return_freed_memory();
             return opened;
           }});
    }
  }

  void list_npz(ZipArchive archive) {
    npz_ = std::make_shared<const ZipArchive>(std::move(archive));
    for (const auto& entry : npz_->entries()) {
      if (!entry.first.ends_with(".npy")) continue;
      const std::string name = entry.first.substr(0, entry.first.size() - 4);
      arrays_.push_back({name, [npz = npz_, name, scratch = scratch_] {
                           return open_npy(unzipped(npz->member(name + ".npy", name), scratch));
                         }});
    }
    if (arrays_.empty() && !npz_->entries().empty())
      fail(path_, ": this zip archive is neither an .npz nor a .pt file; unpack it with unzip");
  }

  void list_torch(ZipArchive archive) {
    const auto torch = std::make_shared<const TorchFile>(
        std::move(archive), [scratch = scratch_](const ZipMember& member) {
          return lacks_checksum(member) ? member.packed : unzipped(member, scratch);
        });
    for (std::size_t i = 0; i < torch->size(); ++i)
      arrays_.push_back({torch->name(i), [torch, i] { return torch->open(i); }});
  }

  std::filesystem::path path_;
  std::filesystem::path scratch_ = default_scratch_folder;
  std::size_t memory_ = too_large;
  bool is_matlab_ = false;
  std::vector<NamedArray> arrays_;
  std::map<std::string, std::string, std::less<>> sparse_formats_;
  std::shared_ptr<const ZipArchive> npz_;
  std::shared_ptr<const std::vector<std::string>> rows_;
};

}  // namespace sagebrush::detail
