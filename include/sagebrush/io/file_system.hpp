#pragma once

#include <sys/vfs.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace sagebrush {
namespace detail {

/// `magic` is statfs(2)'s `f_type`.
inline std::optional<std::string> network_file_system_name(std::uint32_t magic) {
  switch (magic) {
    case 0x00006969: return "NFS";
    case 0x0000517B:
    case 0xFE534D42:
    case 0xFF534D42: return "SMB";
    case 0x0BD00BD0: return "Lustre";
    case 0x00C36400: return "Ceph";
    case 0x47504653: return "GPFS";
    case 0x19830326: return "BeeGFS";
    case 0x5346414F:
    case 0x6B414653: return "AFS";
    case 0x01021997: return "9p";
    case 0x65735546: return "FUSE";
    default: return std::nullopt;
  }
}

}  // namespace detail

/// The kind of network file system that holds `path`, such as "NFS". "FUSE" may be remote or not:
/// the kernel does not say. Nothing for a local disk, or a path that cannot be examined.
inline std::optional<std::string> network_file_system(const std::filesystem::path& path) {
  struct statfs status{};
  if (::statfs(path.c_str(), &status) != 0) return std::nullopt;
  return detail::network_file_system_name(static_cast<std::uint32_t>(status.f_type));
}

}  // namespace sagebrush
