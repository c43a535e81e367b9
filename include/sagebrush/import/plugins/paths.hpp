#pragma once

namespace sagebrush::detail {

struct PluginPaths {
  const char* built;   ///< Their names, such as "hdf5,matlab".
  const char* folder;  ///< Where the build put them.
};

PluginPaths plugin_paths();

}  // namespace sagebrush::detail
