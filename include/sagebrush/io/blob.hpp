#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "sagebrush/core/arithmetic.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/atomic_file.hpp"
#include "sagebrush/io/file.hpp"

namespace sagebrush::detail {

/// Bytes to parse: a file, a part of one, or memory. Copies are cheap, and share the bytes.
class Blob {
 public:
  explicit Blob(const std::filesystem::path& path)
      : path_(path),
        file_(std::make_shared<const File>(open_finished(path))),
        size_(file_->size()) {}

  /// `name` stands for the path in messages.
  static Blob in_memory(std::filesystem::path name, std::string bytes) {
    Blob blob;
    blob.path_ = std::move(name);
    blob.size_ = bytes.size();
    blob.memory_ = std::make_shared<const std::string>(std::move(bytes));
    return blob;
  }

  const std::filesystem::path& path() const { return path_; }
  std::size_t size() const { return size_; }

  Blob slice(std::size_t offset, std::size_t length) const {
    check_range(offset, length);
    Blob part = *this;
    part.start_ += offset;
    part.size_ = length;
    return part;
  }

  /// Fills all of `out`, or throws. Thread-safe.
  void read(std::size_t offset, std::span<std::byte> out) const {
    check_range(offset, out.size());
    if (file_) {
      file_->read(start_ + offset, out);
    } else {
      std::copy_n(memory_->data() + start_ + offset, out.size(),
                  reinterpret_cast<char*>(out.data()));
    }
  }

  std::string read_text(std::size_t offset, std::size_t length) const {
    check_range(offset, length);
    std::string out(length, '\0');
    read(offset, std::as_writable_bytes(std::span(out)));
    return out;
  }

  bool starts_with(std::string_view magic) const {
    return size_ >= magic.size() && read_text(0, magic.size()) == magic;
  }

 private:
  Blob() = default;

  void check_range(std::size_t offset, std::size_t length) const {
    if (const std::size_t end = saturating_add(offset, length); end > size_)
      fail(path_, ": the file ends after ", size_, " bytes, but ", end,
           " are needed; copy it again");
  }

  std::filesystem::path path_;
  std::shared_ptr<const File> file_;
  std::shared_ptr<const std::string> memory_;
  std::size_t start_ = 0;
  std::size_t size_ = 0;
};

}  // namespace sagebrush::detail
