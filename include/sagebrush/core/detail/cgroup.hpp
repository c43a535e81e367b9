#pragma once

// The limits that a container, a Slurm job or a systemd unit puts on this process.

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/error.hpp"

namespace sagebrush::detail {

/// The text of a file in /proc or /sys, which reports no size. Empty if it cannot be read.
[[gnu::cold]] inline std::string read_system_file(const std::string& path) {
  std::string contents;
  std::FILE* const file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return contents;
  std::array<char, 4096> piece{};
  while (const std::size_t got = std::fread(piece.data(), 1, piece.size(), file))
    contents.append(piece.data(), got);
  std::fclose(file);
  return contents;
}

/// The lowest limits of a process's control groups and their ancestors. `too_large` means none.
struct CgroupLimits {
  std::size_t memory = too_large;
  std::size_t cores = too_large;  ///< The CPU quota, rounded up.
};

/// Reads cgroup version 2, version 1, or a mixture of them.
class CgroupReader {
 public:
  /// `root` goes before every path, so that a test can lay out /proc and /sys elsewhere.
  [[gnu::cold]] explicit CgroupReader(const std::string& root = "")
      : root_(root),
        groups_(read_system_file(root + "/proc/self/cgroup")),
        mounts_(read_system_file(root + "/proc/self/mountinfo")) {}

  [[gnu::cold]] CgroupLimits limits() const {
    CgroupLimits lowest;
    const auto cap_memory = [&](std::string_view bytes) {
      lowest.memory = std::min(lowest.memory, limit_in(bytes));
    };
    const auto cap_cores = [&](std::string_view quota, std::string_view period) {
      if (limit_in(quota) != too_large && limit_in(period) != too_large)
        lowest.cores = std::min(lowest.cores, ceil_div(limit_in(quota), limit_in(period)));
    };
    for (const std::string& folder : folders("")) {
      cap_memory(read_system_file(folder + "/memory.max"));
      cap_memory(read_system_file(folder + "/memory.high"));
      const std::string both = read_system_file(folder + "/cpu.max");
      cap_cores(both, after(both, " "));
    }
    for (const std::string& folder : folders("memory")) {
      cap_memory(read_system_file(folder + "/memory.limit_in_bytes"));
      // This one includes the ancestors that a container hides.
      cap_memory(after(read_system_file(folder + "/memory.stat"), "hierarchical_memory_limit "));
    }
    for (const std::string& folder : folders("cpu")) {
      cap_cores(read_system_file(folder + "/cpu.cfs_quota_us"),
                read_system_file(folder + "/cpu.cfs_period_us"));
    }
    return lowest;
  }

 private:
  using Words = std::vector<std::string_view>;

  [[gnu::noinline]] static Words split(std::string_view words, char separator) {
    Words parts;
    for (std::size_t at = 0; at <= words.size(); at += parts.back().size() + 1)
      parts.push_back(words.substr(at, words.find(separator, at) - at));
    return parts;
  }

  /// Empty if `mark` is absent.
  [[gnu::noinline]] static std::string_view after(std::string_view words, std::string_view mark) {
    const std::size_t at = words.find(mark);
    return at == std::string_view::npos ? "" : words.substr(at + mark.size());
  }

  static bool has(const Words& words, std::string_view word) {
    return std::find(words.begin(), words.end(), word) != words.end();
  }

  /// The number that `words` start with. "max", "-1" and nothing are no limit.
  [[gnu::noinline]] static std::size_t limit_in(std::string_view words) {
    std::size_t number = 0;
    std::from_chars(words.data(), words.data() + words.size(), number);
    return number == 0 ? too_large : number;
  }

  /// mountinfo writes a space or a backslash in a path as three octal digits.
  static std::string unescaped(std::string_view path) {
    std::string plain;
    for (std::size_t i = 0; i < path.size(); ++i) {
      plain += path[i];
      if (path[i] != '\\' || i + 3 >= path.size()) continue;
      std::from_chars(path.data() + i + 1, path.data() + i + 4, plain.back(), 8);
      i += 3;
    }
    return plain;
  }

  /// This process's group, from a line such as "4:cpu,cpuacct:/a/b". The top group is "".
  std::string_view group(std::string_view controller) const {
    for (const std::string_view line : split(groups_, '\n')) {
      const std::string_view rest = after(line, ":");
      if (rest.empty() || !has(split(rest.substr(0, rest.find(':')), ','), controller)) continue;
      const std::string_view path = after(rest, ":");
      // A group outside this cgroup namespace starts with "/..", and has no folder here.
      return path == "/" || has(split(path, '/'), "..") ? "" : path;
    }
    return "";
  }

  /// The folders of this process's group and its ancestors, for a controller of version 1, or for
  /// version 2 if `controller` is empty. Some may not exist, as in a container.
  std::vector<std::string> folders(std::string_view controller) const {
    std::vector<std::string> found;
    const auto add = [&](const std::string& mount, std::string_view path) {
      for (; path.starts_with('/'); path = path.substr(0, path.rfind('/')))
        found.push_back(text(root_, mount, path));
      found.push_back(root_ + mount);
    };
    const std::string_view own = group(controller);
    for (const std::string_view line : split(mounts_, '\n')) {
      // "36 27 0:32 /top /mount/point rw shared:1 - cgroup cgroup rw,memory"
      const Words place = split(line, ' ');
      const Words kind = split(after(line, " - "), ' ');
      if (place.size() < 5 || kind.size() < 3) continue;
      const bool matches = controller.empty()
                               ? kind[0] == "cgroup2"
                               : kind[0] == "cgroup" && has(split(kind[2], ','), controller);
      // A container's mount shows only the groups from its own down.
      const std::string top = place[3] == "/" ? "" : unescaped(place[3]);
      if (matches && text(own, "/").starts_with(top + "/"))
        add(unescaped(place[4]), own.substr(top.size()));
    }
    const std::string usual = text("/sys/fs/cgroup", controller.empty() ? "" : "/", controller);
    if (std::find(found.begin(), found.end(), root_ + usual) == found.end()) add(usual, own);
    return found;
  }

  std::string root_;
  std::string groups_;
  std::string mounts_;
};

/// This process's limits, as they were at the first call.
inline const CgroupLimits& cgroup_limits() {
  static const CgroupLimits limits = CgroupReader().limits();
  return limits;
}

}  // namespace sagebrush::detail
