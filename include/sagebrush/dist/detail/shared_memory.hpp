#pragma once

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/core/error.hpp"
#include "sagebrush/dist/detail/together.hpp"
#include "sagebrush/io/detail/checksum.hpp"
#include "sagebrush/io/detail/file.hpp"

namespace sagebrush::detail {

/// Equal for processes that run under one kernel, and see each other's process ids.
inline std::uint64_t machine_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat processes{};
  ::stat("/proc/self/ns/pid", &processes);
  const std::string words = text(boot, " ", processes.st_ino);
  return fnv1a(std::as_bytes(std::span(words)));
}

/// A region of zeros from each rank of one machine, mapped by them all. The regions have no name,
/// so they go with their last user however the job ends, and the size of /dev/shm does not matter.
class SharedMemory {
 public:
  /// Collective. `bytes` is the size of this rank's region.
  SharedMemory(const Ranks& ranks, std::size_t bytes) {
    if (!agree(ranks, machine_identity())) {
      fail("the ranks cannot share memory, as they are not on one machine or in one container; ",
           "choose the distributed layout");
    }
    std::optional<File> own;
    Offer offer;
    together(ranks, [&] { offer = {::getpid(), own.emplace(create(bytes)).descriptor(), bytes}; });
    const std::vector<Offer> offers = all_gather(ranks, offer);
    together(ranks, [&] {
      for (const Offer& other : offers) regions_.push_back(map(other));
    });
  }

  std::byte* region(int rank) const { return regions_[static_cast<std::size_t>(rank)].get(); }

 private:
  struct Offer {
    pid_t process = 0;
    int descriptor = -1;
    std::size_t bytes = 0;
  };

  struct Unmap {
    std::size_t bytes;
    void operator()(std::byte* start) const { ::munmap(start, bytes); }
  };
  using Region = std::unique_ptr<std::byte, Unmap>;

  static File create(std::size_t bytes) {
    const int descriptor = ::memfd_create("sagebrush", MFD_CLOEXEC);
    if (descriptor < 0) fail_io("shared memory", "create it");
    const std::unique_ptr<const int, void (*)(const int*)> closer(
        &descriptor, [](const int* open) { ::close(*open); });
    if (::ftruncate(descriptor, static_cast<off_t>(bytes)) != 0)
      fail_io("shared memory", "size it");
    return File(text("/proc/self/fd/", descriptor), O_RDWR);
  }

  static Region map(const Offer& offer) {
    if (offer.bytes == 0) return {nullptr, Unmap{0}};
    const File file(text("/proc/", offer.process, "/fd/", offer.descriptor), O_RDWR);
    void* const start =
        ::mmap(nullptr, offer.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(), 0);
    if (start == MAP_FAILED) fail_io("shared memory", "map it");
    ::madvise(start, offer.bytes, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(start), Unmap{offer.bytes}};
  }

  std::vector<Region> regions_;
};

}  // namespace sagebrush::detail
