// Reads HDF5 files, which MATLAB's version 7.3 files are too, with libhdf5.

#include <dlfcn.h>
#include <hdf5.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/import/plugins/interface.hpp"

namespace sagebrush::detail {
namespace {

using Sizes = StoredArray::Sizes;

/// Keeps libhdf5 from printing errors, and then gives the program its own setting back.
class Quiet {
 public:
  Quiet() {
    H5Eget_auto2(H5E_DEFAULT, &print_, &data_);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  }
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;
  ~Quiet() { H5Eset_auto2(H5E_DEFAULT, print_, data_); }

 private:
  H5E_auto2_t print_ = nullptr;
  void* data_ = nullptr;
};

/// Owns an identifier of any kind, or holds a negative one. Copies share it.
class Id {
 public:
  Id(hid_t id) : id_(new hid_t(id), &release) {}
  operator hid_t() const { return *id_; }

 private:
  static void release(const hid_t* id) {
    const Quiet quiet;
    if (*id >= 0) H5Idec_ref(*id);
    delete id;
  }

  std::shared_ptr<const hid_t> id_;
};

/// Returns a call's result, or throws the library's reason for a negative one.
template <class Result>
Result checked(const std::string& label, Result result) {
  if (result >= 0) return result;
  std::string reason;
  const auto keep_first = [](unsigned depth, const H5E_error2_t* error, void* out) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(out) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &reason);
  if (reason.find("lock") != std::string::npos && reason.find("block") == std::string::npos)
    fail(label, ": another program has locked the file; close it there, or import a copy");
  fail(label, ": the HDF5 data is damaged, cut short or too new for this libhdf5 (",
       printable(reason), "); copy the file again, or save it without libver='latest'");
}

/// Empty if there is no such attribute, or it is not one string.
std::string text_attribute(hid_t object, const char* name) {
  const Id attribute = H5Aopen(object, name, H5P_DEFAULT);
  const Id type = H5Aget_type(attribute);
  if (H5Tget_class(type) != H5T_STRING ||
      H5Sget_simple_extent_npoints(Id(H5Aget_space(attribute))) != 1)
    return {};
  std::string value;
  if (H5Tis_variable_str(type) > 0) {
    char* letters = nullptr;
    if (H5Aread(attribute, type, static_cast<void*>(&letters)) >= 0 && letters != nullptr)
      value = letters;
    H5free_memory(letters);
  } else if (H5Tget_size(type) <= 256) {
    value.resize(H5Tget_size(type));
    H5Aread(attribute, type, value.data());
  }
  return value.substr(0, value.find('\0'));
}

/// Empty unless the attribute is `count` numbers.
Sizes sizes_attribute(hid_t object, const char* name, hssize_t count) {
  const Id attribute = H5Aopen(object, name, H5P_DEFAULT);
  Sizes sizes(static_cast<std::size_t>(count));
  if (H5Sget_simple_extent_npoints(Id(H5Aget_space(attribute))) != count ||
      H5Aread(attribute, H5T_NATIVE_ULONG, sizes.data()) < 0)
    return {};
  return sizes;
}

/// The type to read `stored` as, and NumPy's name for it.
std::pair<Id, std::string> number_type(const std::string& label, const Id& stored) {
  const std::size_t size = H5Tget_size(stored);
  const H5T_class_t kind = H5Tget_class(stored);
  if (kind == H5T_FLOAT && size == 2 && H5Tget_ebias(stored) == 15) {
    const Id half = H5Tcopy(stored);
    H5Tset_order(half, H5T_ORDER_LE);
    return {half, "f2"};
  }
  if (kind == H5T_FLOAT && size <= 4) return {H5Tcopy(H5T_NATIVE_FLOAT), "f4"};
  if (kind == H5T_FLOAT) return {H5Tcopy(H5T_NATIVE_DOUBLE), "f8"};
  if ((kind == H5T_INTEGER || kind == H5T_ENUM || kind == H5T_BITFIELD) && size <= 8) {
    const Id native = checked(label, H5Tget_native_type(stored, H5T_DIR_ASCEND));
    // h5py saves bool as an enumeration, and PyTables as a bit field.
    if (size == 1 && (kind == H5T_BITFIELD || H5Tget_member_index(stored, "TRUE") == 1))
      return {native, "b1"};
    return {native, text(H5Tget_sign(native) == H5T_SGN_2 ? "i" : "u", H5Tget_size(native))};
  }
  const char* what = "references, lists or other values";
  if (kind == H5T_STRING) what = "strings";
  if (kind == H5T_COMPOUND) what = "compound values, such as records or complex numbers";
  fail(label, ": it holds ", what, "; name an array of numbers, or save this one as a table");
}

/// Refuses what lies in other files, or needs a filter that is not installed.
void check_storage(const std::string& label, const Id& layout) {
  if (H5Pget_layout(layout) == H5D_VIRTUAL || H5Pget_external_count(layout) > 0) {
    fail(label, ": its data lies in other files, which are not followed; copy it into this one ",
         "with h5py: new[name] = old[name][()]");
  }
  for (int i = 0; i < H5Pget_nfilters(layout); ++i) {
    std::array<char, 64> name{};
    const H5Z_filter_t filter = H5Pget_filter2(layout, static_cast<unsigned>(i), nullptr, nullptr,
                                               nullptr, name.size() - 1, name.data(), nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    fail(label, ": it is compressed with '", printable(name.data()), "' (filter ", filter,
         "), which this libhdf5 lacks; save it with compression='gzip'");
  }
}

class Hdf5File : public std::enable_shared_from_this<Hdf5File> {
 public:
  explicit Hdf5File(ArrayRequest request) : request_(std::move(request)) {
    const Id access = H5Pcreate(H5P_FILE_ACCESS);
    // Whole chunks are read, once each, so a cache of them would only take memory.
    H5Pset_cache(access, 0, 1, 0, 1);
    H5AC_cache_config_t index{};
    index.version = H5AC__CURR_CACHE_CONFIG_VERSION;
    H5Pget_mdc_config(access, &index);
    index.initial_size = index.min_size = index.max_size = 1U << 18U;
    H5Pset_mdc_config(access, &index);
    const auto refuse = [](const char*, const char*, const char*, const char*, unsigned*, hid_t,
                           void*) -> herr_t { return -1; };
    checked(request_.path, H5Pset_elink_cb(links_, refuse, nullptr));
    file_ = checked(request_.path, H5Fopen(request_.path.c_str(), H5F_ACC_RDONLY, access));
  }

  void list(std::vector<PluginArray>& arrays) const {
    std::string sparse = "/";  // The last MATLAB sparse matrix, whose members are already listed.
    for (const std::string& path : paths()) {
      if (path.starts_with(sparse)) continue;
      const Id object = H5Oopen(file_, path.c_str(), links_);
      if (H5Iget_type(object) != H5I_GROUP) {
        arrays.push_back({name_of(path), opener(path), format_of(path)});
      } else if (const Sizes rows = sizes_attribute(object, "MATLAB_sparse", 1); !rows.empty()) {
        list_matlab_sparse(path, rows[0], arrays);
        sparse = path + "/";
      } else if (!format_of(path + "/indptr").empty()) {
        for (const char* attribute : {"shape", "h5sparse_shape"}) {
          const Sizes shape = sizes_attribute(object, attribute, 2);
          if (shape.empty()) continue;
          arrays.push_back({path + "/shape", [=] { return stored_shape(shape[0], shape[1]); }});
        }
      }
    }
  }

 private:
  /// A group comes just before its members.
  std::vector<std::string> paths() const {
    const std::size_t most = std::min<std::size_t>(request_.memory / 2048, 1U << 16U);
    struct Found {
      bool is_matlab;
      std::size_t most;
      std::vector<std::string> paths;
    } found{request_.is_matlab, most, {}};
    const auto add = [](hid_t, const char* path, const H5L_info_t*, void* data) -> herr_t {
      Found& all = *static_cast<Found*>(data);
      // MATLAB keeps the contents of cells and objects under #refs# and #subsystem#.
      if (!all.is_matlab || *path != '#') all.paths.emplace_back(path);
      return all.paths.size() > all.most ? 1 : 0;
    };
    if (checked(request_.path, H5Lvisit(file_, H5_INDEX_NAME, H5_ITER_INC, add, &found)) > 0) {
      fail(request_.path, ": it has more than ", most,
           " arrays and groups, the limit in this budget; stack them, or save those that are "
           "wanted in another file");
    }
    return found.paths;
  }

  std::string name_of(std::string path) const {
    if (request_.is_matlab) std::replace(path.begin(), path.end(), '/', '.');
    return path;
  }

  /// AnnData names a sparse matrix's format in an attribute of its group.
  std::string format_of(const std::string& path) const {
    if (!path.ends_with("/indptr")) return {};
    const Id group = H5Oopen(file_, path.substr(0, path.rfind('/')).c_str(), links_);
    for (const char* attribute : {"encoding-type", "h5sparse_format", "format"}) {
      const std::string format = text_attribute(group, attribute);
      if (format.starts_with("csr") || format.starts_with("csc")) return format.substr(0, 3);
    }
    return {};
  }

  void list_matlab_sparse(const std::string& path, std::size_t rows,
                          std::vector<PluginArray>& arrays) const {
    const std::string name = name_of(path);
    const auto starts = opener(path + "/jc");
    arrays.push_back({name + ".indptr", starts, "csc"});
    arrays.push_back(
        {name + ".shape", [=] { return stored_shape(rows, starts().extents.at(0) - 1); }});
    // A matrix of zeros lacks these.
    for (const auto& [part, member] : {std::pair(".indices", "/ir"), {".data", "/data"}}) {
      arrays.push_back({name + part, opener(path + member)});
      if (H5Lexists(file_, (path + member).c_str(), links_) <= 0) arrays.back().open = no_numbers;
    }
  }

  static StoredArray no_numbers() {
    return {.type = "f8", .shape = {0}, .extents = {0}, .read = {}};
  }

  std::function<StoredArray()> opener(const std::string& path) const {
    return [file = shared_from_this(), path] { return file->open(path); };
  }

  StoredArray open(const std::string& path) const {
    const Quiet quiet;
    const std::string label = text(request_.path, "[", printable(name_of(path)), "]");
    H5L_info_t link{};
    checked(label, H5Lget_info(file_, path.c_str(), &link, links_));
    const hid_t opened = H5Oopen(file_, path.c_str(), links_);
    if (opened < 0 && link.type != H5L_TYPE_HARD) {
      fail(label, ": it is a link to another file, or to nothing, and is not followed; name the ",
           "file that has the array");
    }
    const Id dataset = checked(label, opened);
    if (H5Iget_type(dataset) != H5I_DATASET) fail(label, ": it is no array; name another");
    const Id layout = checked(label, H5Dget_create_plist(dataset));
    check_storage(label, layout);
    const std::string matlab_class = text_attribute(dataset, "MATLAB_class");
    if (request_.is_matlab && !holds_numbers(matlab_class)) {
      fail(label, ": it is a MATLAB ", printable(matlab_class),
           "; name an array of numbers, or save this one with writetable");
    }
    const Id space = checked(label, H5Dget_space(dataset));
    if (H5Sget_simple_extent_type(space) == H5S_NULL || H5Aexists(dataset, "MATLAB_empty") > 0)
      return no_numbers();

    const auto type = number_type(label, checked(label, H5Dget_type(dataset)));
    std::array<hsize_t, H5S_MAX_RANK> sizes{};
    const int rank = checked(label, H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
    StoredArray array;
    array.type = matlab_class == "logical" && type.second == "u1" ? "b1" : type.second;
    array.shape = array.extents = Sizes(sizes.begin(), sizes.begin() + rank);
    array.column_major = request_.is_matlab;
    if (array.column_major) std::reverse(array.shape.begin(), array.shape.end());
    if (H5Pget_layout(layout) == H5D_CHUNKED && H5Pget_chunk(layout, rank, sizes.data()) == rank)
      array.chunk.assign(sizes.begin(), sizes.begin() + rank);
    array.read = [=](const Sizes& start, const Sizes& count, std::byte* out) {
      const Quiet reading;
      const std::vector<hsize_t> first(start.begin(), start.end());
      const std::vector<hsize_t> lengths(count.begin(), count.end());
      const Id box = H5Screate_simple(rank, lengths.data(), nullptr);
      if (rank != 0) {
        checked(label, H5Sselect_hyperslab(space, H5S_SELECT_SET, first.data(), nullptr,
                                           lengths.data(), nullptr));
      }
      checked(label, H5Dread(dataset, type.first, box, space, H5P_DEFAULT, out));
    };
    return array;
  }

  /// The parts of a sparse matrix have no class.
  static bool holds_numbers(std::string_view matlab_class) {
    constexpr std::array<std::string_view, 12> classes = {"",      "double", "single", "logical",
                                                          "int8",  "int16",  "int32",  "int64",
                                                          "uint8", "uint16", "uint32", "uint64"};
    return std::find(classes.begin(), classes.end(), matlab_class) != classes.end();
  }

  ArrayRequest request_;
  Id links_ = H5Pcreate(H5P_DATASET_ACCESS);
  Id file_ = H5I_INVALID_HID;
};

}  // namespace
}  // namespace sagebrush::detail

void sagebrush_list_arrays_1(const sagebrush::detail::ArrayRequest& request,
                             std::vector<sagebrush::detail::PluginArray>& arrays) {
  // After a damaged file, libhdf5 prints as it closes at exit. A program that uses it needs that.
  if (::dlsym(::dlopen(nullptr, RTLD_LAZY), "H5open") == nullptr) H5dont_atexit();
  const sagebrush::detail::Quiet quiet;
  std::make_shared<sagebrush::detail::Hdf5File>(request)->list(arrays);
}
