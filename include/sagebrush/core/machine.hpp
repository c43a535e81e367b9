#pragma once

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "sagebrush/core/arithmetic.hpp"

namespace sagebrush::detail {

/// The two numbers at the start of a cgroup file. Nothing if it is absent or says "max".
inline std::optional<std::array<std::size_t, 2>> read_limit(const char* path) {
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) return std::nullopt;
  std::array<char, 64> line{};
  const bool read = std::fgets(line.data(), static_cast<int>(line.size()), file) != nullptr;
  std::fclose(file);
  char* rest = nullptr;
  const std::size_t first = std::strtoull(line.data(), &rest, 10);
  if (!read || first == 0) return std::nullopt;
  return std::array<std::size_t, 2>{first, std::strtoull(rest, nullptr, 10)};
}

/// The cores this process may use: its affinity mask, capped by a container's quota.
inline std::size_t usable_cores() {
  cpu_set_t mask;
  const long count = ::sched_getaffinity(0, sizeof(mask), &mask) == 0
                         ? CPU_COUNT(&mask)
                         : ::sysconf(_SC_NPROCESSORS_ONLN);
  auto cores = static_cast<std::size_t>(std::max(count, 1L));
  if (const auto limit = read_limit("/sys/fs/cgroup/cpu.max"); limit && (*limit)[1] != 0) {
    cores = std::min(cores, ceil_div((*limit)[0], (*limit)[1]));
  }
  return cores;
}

/// The machine's memory in bytes, capped by a container's limit.
inline std::size_t usable_memory() {
  auto bytes = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  for (const char* path :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (const auto limit = read_limit(path)) bytes = std::min(bytes, (*limit)[0]);
  }
  return bytes;
}

/// A figure in bytes from a /proc file of "Key: 123 kB" lines. Nothing if it is absent.
inline std::optional<std::size_t> read_proc_bytes(const char* path, std::string_view key) {
  std::FILE* file = std::fopen(path, "re");
  if (file == nullptr) return std::nullopt;
  std::optional<std::size_t> bytes;
  std::array<char, 256> line{};
  while (!bytes && std::fgets(line.data(), static_cast<int>(line.size()), file) != nullptr) {
    if (std::string_view(line.data()).starts_with(key))
      bytes = 1024 * std::strtoull(&line.at(key.size()), nullptr, 10);
  }
  std::fclose(file);
  return bytes;
}

/// The bytes of addresses that this process may have (ulimit -v).
inline std::size_t address_limit() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur : too_large;
}

}  // namespace sagebrush::detail

namespace sagebrush {

/// The budget of a run that names none: four fifths of the memory that the machine has available,
/// or of the container's limit.
inline std::size_t default_memory() {
  const std::size_t usable = detail::usable_memory();
  return std::min(usable,
                  detail::read_proc_bytes("/proc/meminfo", "MemAvailable:").value_or(usable)) /
         5 * 4;
}

}  // namespace sagebrush
