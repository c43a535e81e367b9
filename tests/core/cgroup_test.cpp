#include <sys/resource.h>

#include <map>
#include <sagebrush/core/bytes.hpp>
#include <sagebrush/core/machine.hpp>

#include "support/check.hpp"
#include "support/child_process.hpp"
#include "support/files.hpp"

namespace {

using CgroupFiles = std::map<std::string, std::string>;
using MemoryAndCores = std::pair<std::size_t, std::size_t>;
constexpr std::size_t unlimited = sb::detail::too_large;

/// The limits on a machine with these two files in /proc/self, and `files` in /sys/fs/cgroup.
MemoryAndCores limits_with(const std::string& groups, const std::string& mounts,
                           CgroupFiles files) {
  const test::TempDir root;
  files["/proc/self/cgroup"] = groups;
  files["/proc/self/mountinfo"] = "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n" + mounts;
  for (const auto& [name, contents] : files) {
    const test::fs::path path =
        root.path().native() + (name.starts_with('/') ? name : "/sys/fs/cgroup/" + name);
    test::fs::create_directories(path.parent_path());
    test::write_file(path, contents + "\n");
  }
  const auto limits = sb::detail::CgroupReader(root.path()).limits();
  return {limits.memory, limits.cores};
}

constexpr const char* unified_mount =
    "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw";

}  // namespace

TEST_CASE("The lowest limits of a version 2 cgroup and its ancestors count") {
  const std::string group = "0::/slurm/job:7/step";
  CgroupFiles files = {{"slurm/job:7/step/memory.max", "max"},
                       {"slurm/job:7/step/cpu.max", "max 100000"},
                       {"slurm/job:8/memory.max", "1"},
                       {"slurm/job:7/step/child/memory.max", "1"}};
  CHECK(limits_with(group, unified_mount, files) == MemoryAndCores(unlimited, unlimited));
  files.insert({{"slurm/job:7/memory.max", "8589934592"},
                {"slurm/memory.max", "9589934592"},
                {"slurm/job:7/cpu.max", "400000 100000"},
                {"slurm/cpu.max", "125000 50000"}});
  CHECK(limits_with(group, unified_mount, files) == MemoryAndCores(sb::GiB(8), 3));
  files["slurm/job:7/step/memory.high"] = "5000";
  files["slurm/job:7/step/cpu.max"] = "1000 100000";
  CHECK(limits_with(group, unified_mount, files) == MemoryAndCores(5000, 1));
}

TEST_CASE("Each controller of version 1 has its own group, also beside version 2") {
  const std::string groups = "5:cpuset:/c\n4:memory:/job/step\n3:cpu,cpuacct:/b/task\n0::/d";
  const std::string mounts =
      "31 22 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
      "32 22 0:28 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
      "33 22 0:29 / /my\\040groups rw shared:7 master:2 - cgroup none rw,memory\n"
      "34 22 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw";
  CgroupFiles files = {{"/my groups/job/step/memory.limit_in_bytes", "9223372036854771712"},
                       {"/my groups/job/memory.limit_in_bytes", "7000"},
                       {"/my groups/b/memory.limit_in_bytes", "1"},
                       {"cpu,cpuacct/b/task/cpu.cfs_quota_us", "-1"},
                       {"cpu,cpuacct/b/task/cpu.cfs_period_us", "100000"},
                       {"cpu,cpuacct/b/cpu.cfs_quota_us", "200000"},
                       {"cpu,cpuacct/b/cpu.cfs_period_us", "100000"},
                       {"cpu,cpuacct/c/cpu.cfs_quota_us", "100000"},
                       {"cpu,cpuacct/c/cpu.cfs_period_us", "100000"}};
  CHECK(limits_with(groups, mounts, files) == MemoryAndCores(7000, 2));
  files["unified/d/memory.max"] = "6000";
  CHECK(limits_with(groups, mounts, files) == MemoryAndCores(6000, 2));
}

TEST_CASE("A container's limits are found where its group's path is not visible") {
  const CgroupFiles top = {{"memory.max", "4000"}, {"cpu.max", "200000 100000"}};
  for (const char* group : {"0::/", "0::/docker/abc", "0::/../other", "", "nonsense"}) {
    CHECK(limits_with(group, unified_mount, top) == MemoryAndCores(4000, 2));
    CHECK(limits_with(group, "", top) == MemoryAndCores(4000, 2));
  }

  // The mount starts at the container's group, so its "docker" is another group than the host's.
  const std::string mount =
      "33 22 0:29 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory";
  CgroupFiles files = {{"memory/memory.limit_in_bytes", "4000"},
                       {"memory/docker/memory.limit_in_bytes", "1"},
                       {"memory/unit/memory.limit_in_bytes", "3000"}};
  CHECK(limits_with("4:memory:/docker/abc", mount, files).first == 4000);
  CHECK(limits_with("4:memory:/docker/abc/unit", mount, files).first == 3000);
  files["memory/memory.stat"] = "rss 5\nhierarchical_memory_limit 2000\nhierarchical_memsw_limit 9";
  CHECK(limits_with("4:memory:/docker/abc", mount, files).first == 2000);
}

TEST_CASE("The default budget keeps to half of ulimit -v") {
  SKIP_IF_SANITIZED("a sanitizer reserves terabytes");
  test::ChildProcess child([] {
    // It must be above what the process has, or reading /proc could not allocate.
    const std::size_t bytes =
        sb::detail::read_proc_bytes("/proc/self/status", "VmSize:").value_or(0) + sb::MiB(64);
    const rlimit limit{bytes, bytes};
    return ::setrlimit(RLIMIT_AS, &limit) == 0 && sb::default_memory() <= bytes / 2 &&
           sb::default_memory() > 0 && sb::usable_memory() <= bytes;
  });
  CHECK(child.succeeds());
}
