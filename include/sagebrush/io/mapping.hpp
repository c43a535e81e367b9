#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "sagebrush/core/arithmetic.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/file.hpp"

namespace sagebrush::detail {

/// A whole file, mapped read-only.
class Mapping {
 public:
  explicit Mapping(File file) : file_(std::move(file)), size_(file_.size()) {
    if (size_ == 0) return;
    void* const start = ::mmap(nullptr, size_, PROT_READ, MAP_SHARED, file_.descriptor(), 0);
    if (start == MAP_FAILED) fail_io(file_.path(), "map it");
    data_ = static_cast<std::byte*>(start);
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (data_ != nullptr) ::munmap(data_, size_);
  }

  const File& file() const { return file_; }
  const std::byte* data() const { return data_; }
  std::size_t size() const { return size_; }

  /// Takes madvise(2)'s advice, for the pages that a range touches. Failure is ignored.
  void advise(int advice, std::size_t offset = 0, std::size_t length = too_large) const {
    if (offset >= size_) return;
    const std::size_t lead = offset % static_cast<std::size_t>(::getpagesize());
    ::madvise(data_ + offset - lead, lead + std::min(length, size_ - offset), advice);
  }

  /// Touching a map past its file's end is a SIGBUS, so readers ask before each batch of reads.
  void check_not_truncated() const {
    if (const std::size_t now = file_.size(); now < size_) {
      fail(file_.path(), ": the file shrank from ", size_, " to ", now,
           " bytes while it was open; restore it, and replace open files by renaming over them");
    }
  }

 private:
  File file_;
  std::size_t size_;
  std::byte* data_ = nullptr;
};

}  // namespace sagebrush::detail
