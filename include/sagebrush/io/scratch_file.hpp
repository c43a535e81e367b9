#pragma once

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <string>

#include "sagebrush/io/file.hpp"

namespace sagebrush::detail {

/// Where large temporary files go by default. /tmp is often held in memory.
inline constexpr const char* default_scratch_folder = "/var/tmp";

/// An empty file in `folder` that has no name, so that it goes with its last user however the
/// process ends.
inline File scratch_file(const std::filesystem::path& folder) {
  std::string name = folder / "sagebrush-XXXXXX";
  const int descriptor = ::mkstemp(name.data());
  if (descriptor < 0) fail_io(folder, "create a scratch file in it");
  ::close(descriptor);
  File file(name, O_RDWR);
  ::unlink(name.c_str());
  return file;
}

}  // namespace sagebrush::detail
