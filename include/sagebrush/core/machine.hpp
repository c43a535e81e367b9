#pragma once

#include <malloc.h>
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

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/detail/cgroup.hpp"
#include "sagebrush/core/detail/out_of_line.hpp"

namespace sagebrush {

/// The cores this process may use: its affinity mask, capped by its cgroups' quotas.
SAGEBRUSH_OUT_OF_LINE std::size_t usable_cores() {
  cpu_set_t mask;
  const long count = ::sched_getaffinity(0, sizeof(mask), &mask) == 0
                         ? CPU_COUNT(&mask)
                         : ::sysconf(_SC_NPROCESSORS_ONLN);
  return std::min(static_cast<std::size_t>(std::max(count, 1L)), detail::cgroup_limits().cores);
}

namespace detail {

/// Returns freed heap pages to the OS, so that they do not count against later stages.
inline void return_freed_memory() {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

/// The bytes of addresses that this process may have (ulimit -v).
inline std::size_t address_limit() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur : too_large;
}

/// The memory that fits under `ulimit -v`, where code, thread stacks and malloc's reserves take
/// addresses too.
inline std::size_t addressable_memory() {
  const std::size_t limit = address_limit();
  if (limit == too_large) return limit;
  const std::size_t stacks = std::min(usable_cores() * MiB(8), limit / 2);
  return (limit - stacks) / 8 * 5;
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

}  // namespace detail

/// The machine's memory in bytes, capped by the limits of this process and its cgroups.
SAGEBRUSH_OUT_OF_LINE std::size_t usable_memory() {
  const auto bytes = static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  return std::min({bytes, detail::cgroup_limits().memory, detail::addressable_memory()});
}

/// The budget of a run that names none: four fifths of the memory that the machine has available,
/// or of the limit of its container or job. Under `ulimit -v`, it is under half of that limit.
SAGEBRUSH_OUT_OF_LINE std::size_t default_memory() {
  const std::size_t usable = usable_memory();
  const std::size_t available =
      detail::read_proc_bytes("/proc/meminfo", "MemAvailable:").value_or(usable);
  return std::min(usable, available) / 5 * 4;
}

}  // namespace sagebrush
