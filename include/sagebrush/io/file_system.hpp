#pragma once

#include <sys/vfs.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "sagebrush/core/error.hpp"

namespace sagebrush {
namespace detail {

/// Ends the name of a file or a folder that is still being written.
inline constexpr std::string_view partial_suffix = ".partial";

/// The absolute name that a rename to `path` would replace. It follows every link but the last.
inline std::filesystem::path directory_entry_of(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::absolute(path, error);
  const std::filesystem::path folder = weakly_canonical(whole.parent_path(), error);
  return error ? whole : folder / whole.filename();
}

/// Whether two paths have one name, which need not exist, or lead to one file.
inline bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code ignored;
  return equivalent(a, b, ignored) ||
         (a.filename() == b.filename() && directory_entry_of(a) == directory_entry_of(b));
}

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

/// Whether writing the file `output` would replace or create `input`. It sees through links and
/// other spellings of a path, and counts the `.partial` file that is written first.
inline bool would_replace(const std::filesystem::path& output, const std::filesystem::path& input) {
  return detail::is_same_file(output, input) ||
         detail::is_same_file(detail::text(output, detail::partial_suffix), input);
}

/// The kind of network file system that holds `path`, such as "NFS". "FUSE" may be remote or not:
/// the kernel does not say. Nothing for a local disk, or a path that cannot be examined.
inline std::optional<std::string> network_file_system(const std::filesystem::path& path) {
  struct statfs status{};
  if (::statfs(path.c_str(), &status) != 0) return std::nullopt;
  return detail::network_file_system_name(static_cast<std::uint32_t>(status.f_type));
}

}  // namespace sagebrush
