#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/file.hpp"

namespace sagebrush::detail {

/// Where large temporary files go by default. /tmp is often held in memory.
inline constexpr const char* default_scratch_folder = "/var/tmp";

/// An empty file in `folder` that has no name, so that it goes with its last user however the
/// process ends.
inline File scratch_file(const std::filesystem::path& folder) {
  try {
    return File(folder, O_RDWR | O_TMPFILE);
  } catch (const Error&) {
    // Network file systems have no unnamed files. Any other fault comes again here.
    std::string name = folder / "sagebrush-XXXXXX";
    const int descriptor = ::mkstemp(name.data());
    if (descriptor < 0) fail_io(folder, "create a scratch file in it");
    ::close(descriptor);
    File file(name, O_RDWR);
    ::unlink(name.c_str());
    return file;
  }
}

/// The bytes that can be written in `folder` now. It is huge if the system cannot tell.
inline std::uintmax_t free_space(const std::filesystem::path& folder) {
  std::error_code error;
  const std::filesystem::space_info disk = std::filesystem::space(folder, error);
  // Some file systems report no size at all.
  return error || disk.capacity == 0 ? UINTMAX_MAX : disk.available;
}

/// Throws unless scratch files of `bytes` in all can be written in `folder` now. `purpose` says
/// what needs them, such as "evaluation".
inline void check_scratch(const std::filesystem::path& folder, std::size_t bytes,
                          std::string_view purpose) {
  try {
    scratch_file(folder);
  } catch (const Error& error) {
    const std::string_view message = error.what();
    fail(message.substr(0, message.rfind("; ")), ", which ", purpose,
         " needs; name another folder (--scratch)");
  }
  const std::uintmax_t available = free_space(folder);
  if (available >= bytes) return;
  fail(folder, ": ", purpose, " needs ", format_bytes(bytes),
       " of scratch space, and the disk has ", format_bytes(available),
       " free; make room, or name another folder (--scratch)");
}

}  // namespace sagebrush::detail
