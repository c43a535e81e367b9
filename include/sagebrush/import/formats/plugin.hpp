#pragma once

// Tells the formats that need a plugin apart, and loads the plugins.

#include <dlfcn.h>

#include <cstddef>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/import/plugins/paths.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

inline bool is_parquet(const Blob& file) { return file.starts_with("PAR1"); }

inline bool is_matlab(const Blob& file) {
  return file.size() >= 19 && file.starts_with("MATLAB ") && file.read_text(10, 9) == " MAT-file";
}

/// Its signature may follow a block of the user's, as it does in MATLAB's version 7.3.
inline bool is_hdf5(const Blob& file) {
  for (std::size_t at = 0; at + 8 <= file.size(); at = at == 0 ? 512 : 2 * at) {
    if (file.read_text(at, 8) == "\x89HDF\r\n\x1A\n") return true;
  }
  return false;
}

/// The reader of one format.
struct Plugin {
  /// The one that `file` needs, if any.
  static const Plugin* of(const Blob& file);

  bool is_built() const {
    return std::string_view(plugin_paths().built).find(name) != std::string_view::npos;
  }

  /// What a budget leaves beside the library. Throws if that is too little, or it is not built.
  std::size_t room(const std::filesystem::path& file, std::size_t memory) const {
    if (!is_built()) {
      fail(file, ": this is ", format, ", and this Sagebrush was built without ", library,
           "; convert it in Python: ", conversion);
    }
    if (memory >= resident + MiB(8)) return memory - resident;
    fail(file, ": reading ", format, " needs ", format_bytes(resident + MiB(8) - memory),
         " more than the budget leaves; raise it (--memory)");
  }

  /// Looks beside an installed program, and then where the plugin was built. It stays loaded.
  template <class Function>
  Function* load(const std::filesystem::path& file, const char* function) const {
    const std::string leaf = text("sagebrush_", name, ".so");
    std::error_code error;
    const auto program = std::filesystem::read_symlink("/proc/self/exe", error);
    std::filesystem::path path = program.parent_path().parent_path() / "lib/sagebrush" / leaf;
    if (error || !is_present(path)) path = std::filesystem::path(plugin_paths().folder) / leaf;
    void* const handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (void* const found = handle == nullptr ? nullptr : ::dlsym(handle, function))
      return reinterpret_cast<Function*>(found);
    const char* const reason = ::dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is by thread.
    fail(file, ": this is ", format, ", and its reader does not load (", reason,
         "); build and install Sagebrush again, or convert it in Python: ", conversion);
  }

  std::string_view name;
  std::string_view format;
  std::string_view library;
  std::string_view conversion;
  std::size_t
      resident;  ///< What its libraries keep in memory, from loading until the program ends.
};

inline constexpr Plugin parquet_plugin{"parquet", "a Parquet file", "Arrow",
                                       "pandas.read_parquet(path).to_csv(new_path, index=False)",
                                       MiB(48)};
inline constexpr Plugin hdf5_plugin{"hdf5", "an HDF5 file", "libhdf5",
                                    "numpy.save(new_path, h5py.File(path)[name])", MiB(12)};
inline constexpr Plugin matlab_plugin{
    "matlab", "a MATLAB file", "matio",
    "numpy.save(new_path, scipy.io.loadmat(path)[name]), or scipy.sparse.save_npz if it is sparse",
    MiB(12)};
inline constexpr Plugin matlab_hdf5_plugin{"hdf5", "a MATLAB 7.3 file", "libhdf5",
                                           "numpy.save(new_path, h5py.File(path)[name][()].T)",
                                           MiB(12)};

inline const Plugin* Plugin::of(const Blob& file) {
  if (is_parquet(file)) return &parquet_plugin;
  if (!is_matlab(file)) return is_hdf5(file) ? &hdf5_plugin : nullptr;
  return file.starts_with("MATLAB 7.3") || is_hdf5(file) ? &matlab_hdf5_plugin : &matlab_plugin;
}

/// Runs a plugin's code. With libc++, the Error that it throws is not of the program's own type.
template <class Call>
auto in_plugin(const Call& call) {
  try {
    return call();
  } catch (const std::runtime_error& error) {
    throw Error(error.what());
  }
}

}  // namespace sagebrush::detail
