#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "sagebrush/core/detail/arithmetic.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/file.hpp"

namespace sagebrush::detail {

/// Bytes to parse: a file, a part of one, memory, or bytes made on demand. Copies share them.
class Blob {
 public:
  /// Fills `out` from `offset` on. It is asked only for bytes within the blob.
  using Reader = std::function<void(std::size_t offset, std::span<std::byte> out)>;

  /// `name` stands for the path in messages.
  [[gnu::noinline]] Blob(std::filesystem::path name, std::size_t size, Reader reader)
      : source_(std::make_shared<const Source>(Source{std::move(name), std::move(reader)})),
        size_(size) {}

  explicit Blob(const std::filesystem::path& path) : Blob(open_finished(path)) {}
  [[gnu::noinline]] explicit Blob(File file)
      : Blob(std::make_shared<const File>(std::move(file))) {}

  static Blob in_memory(std::filesystem::path name, std::string bytes) {
    const auto shared = std::make_shared<const std::string>(std::move(bytes));
    return {std::move(name), shared->size(), [shared](std::size_t at, std::span<std::byte> out) {
              std::copy_n(shared->data() + at, out.size(), reinterpret_cast<char*>(out.data()));
            }};
  }

  const std::filesystem::path& path() const { return source_->path; }
  std::size_t size() const { return size_; }

  [[gnu::noinline]] Blob slice(std::size_t offset, std::size_t length) const {
    check_range(offset, length);
    Blob part = *this;
    part.start_ += offset;
    part.size_ = length;
    return part;
  }

  /// The first `length` bytes, for a reader that wants no others. A zip member's checksum is
  /// checked when its end is read, so this reads the end now if it is left out.
  [[gnu::noinline]] Blob leading(std::size_t length) const {
    if (length < size_) read_text(size_ - 1, 1);
    return slice(0, length);
  }

  /// The same bytes, which messages call `path[name]`.
  [[gnu::noinline]] Blob labelled(std::string_view name) const {
    if (name.empty()) return *this;
    return {
        text(path(), "[", printable(name), "]"), size_,
        [same = *this](std::size_t offset, std::span<std::byte> out) { same.read(offset, out); }};
  }

  /// Fills all of `out`, or throws. Thread-safe for a file or memory.
  [[gnu::noinline]] void read(std::size_t offset, std::span<std::byte> out) const {
    check_range(offset, out.size());
    if (!out.empty()) source_->reader(start_ + offset, out);
  }

  [[gnu::noinline]] std::string read_text(std::size_t offset, std::size_t length) const {
    check_range(offset, length);
    std::string out(length, '\0');
    read(offset, std::as_writable_bytes(std::span(out)));
    return out;
  }

  [[gnu::noinline]] bool starts_with(std::string_view magic) const {
    return size_ >= magic.size() && read_text(0, magic.size()) == magic;
  }

 private:
  struct Source {
    std::filesystem::path path;
    Reader reader;
  };

  explicit Blob(const std::shared_ptr<const File>& file)
      : Blob(file->path(), file->size(),
             [file](std::size_t offset, std::span<std::byte> out) { file->read(offset, out); }) {}

  void check_range(std::size_t offset, std::size_t length) const {
    if (const std::size_t end = saturating_add(offset, length); end > size_)
      fail(path(), ": the file ends after ", size_, " bytes, but ", end,
           " are needed; copy it again");
  }

  std::shared_ptr<const Source> source_;
  std::size_t start_ = 0;
  std::size_t size_;
};

/// The number in up to 8 bytes, of which the first is the least.
inline std::size_t little_endian(std::string_view bytes) {
  std::size_t number = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i)
    number |= std::size_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  return number;
}

}  // namespace sagebrush::detail
