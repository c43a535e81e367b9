#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sagebrush/core/detail/function_ref.hpp"
#include "sagebrush/io/detail/atomic_file.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush::detail::report {

/// Text on its way to a file, through a small buffer. A write that fails must not end a run, so it
/// is thrown only by check() or commit().
class BufferedFile {
 public:
  static constexpr std::size_t buffer_bytes = std::size_t{16} << 10U;
  struct Scratch {
    std::filesystem::path folder;
  };

  /// One that appears at commit().
  explicit BufferedFile(const std::filesystem::path& path) {
    check_replaceable(path);
    named_.emplace(path);
    buffer_.reserve(buffer_bytes);
  }

  /// One with no name, to be read back.
  explicit BufferedFile(const Scratch& scratch) : unnamed_(scratch_file(scratch.folder)) {
    buffer_.reserve(buffer_bytes);
  }

  [[gnu::noinline]] void write(std::string_view text) noexcept {
    while (!text.empty()) {
      if (buffer_.size() == buffer_bytes) flush();
      const std::string_view piece = text.substr(0, buffer_bytes - buffer_.size());
      buffer_ += piece;
      text.remove_prefix(piece.size());
    }
  }

  [[gnu::noinline]] void flush() noexcept {
    try {
      const auto bytes = std::as_bytes(std::span(buffer_));
      if (!failure_ && named_) named_->write(size_, bytes);
      if (!failure_ && unnamed_) unnamed_->write(size_, bytes);
      size_ += bytes.size();
    } catch (...) {
      failure_ = std::current_exception();
    }
    buffer_.clear();
  }

  /// Flushes, and throws the first failure so far.
  void check() {
    flush();
    if (failure_) std::rethrow_exception(failure_);
  }

  void commit() {
    check();
    if (named_) named_->commit({});
  }

  /// Gives `take` all that was flushed to an unnamed file, a buffer at a time.
  void read_back(FunctionRef<void(std::string_view)> take) const {
    for (std::size_t offset = 0; unnamed_ && offset < size_; offset += buffer_bytes)
      take(unnamed_->read_text(offset, std::min(buffer_bytes, size_ - offset)));
  }

 private:
  std::optional<AtomicFile> named_;
  std::optional<File> unnamed_;
  std::string buffer_;
  std::size_t size_ = 0;
  std::exception_ptr failure_;
};

}  // namespace sagebrush::detail::report
