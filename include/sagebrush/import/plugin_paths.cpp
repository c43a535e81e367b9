// What CMake knows of the plugins. It is a unit of its own so that no other depends on a path.

#include "sagebrush/import/plugins/paths.hpp"

namespace sagebrush::detail {

#ifdef SAGEBRUSH_PLUGINS
PluginPaths plugin_paths() { return {SAGEBRUSH_PLUGINS, SAGEBRUSH_PLUGIN_FOLDER}; }
#else
PluginPaths plugin_paths() { return {"", ""}; }
#endif

}  // namespace sagebrush::detail
