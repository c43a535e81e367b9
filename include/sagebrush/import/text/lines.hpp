#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/import/text/decoder.hpp"

namespace sagebrush::detail {

/// The lines of a text file, whether they end in LF, CRLF or CR.
class Lines {
 public:
  /// How many bytes may be read past the end of buffered().
  static constexpr std::size_t padding = 16;

  explicit Lines(const TextFile& file) : decoder_(file), longest_(file.longest_line) {}

  const std::filesystem::path& path() const { return decoder_.input().path(); }
  double progress() const { return decoder_.input().progress(); }

  /// Of the last line, from 1.
  std::size_t number() const { return number_; }

  /// False at the end. The line lasts until the next call.
  bool next(std::string_view& line) {
    line = buffered();
    if (line.empty()) return false;
    line = line.substr(0, line.find('\n'));
    advance(line.size() + 1, 1);
    while (line.ends_with('\r')) line.remove_suffix(1);
    // Files that were joined with cat have marks in their middle too.
    if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
    return true;
  }

  /// The next lines, each with its LF, for a parser that takes many at a time. Empty at the end.
  std::string_view buffered() {
    if (begin_ == whole_) refill();
    return std::string_view(buffer_).substr(begin_, whole_ - begin_);
  }

  void advance(std::size_t bytes, std::size_t lines) {
    begin_ += bytes;
    number_ += lines;
  }

  /// Throws an error about the last line.
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(path(), ": line ", number_, " ", parts...);
  }

 private:
  void refill() {
    buffer_.resize(end_);
    buffer_.erase(0, whole_);
    begin_ = whole_ = 0;
    while (whole_ == 0) {
      const std::size_t old = buffer_.size();
      if (old > longest_) {
        fail(path(), ": line ", number_ + 1, " is longer than ", format_bytes(longest_),
             "; check that this is the right file, or raise a small budget (--memory)");
      }
      if (!decoder_.append_to(buffer_)) {
        if (!buffer_.empty()) buffer_ += '\n';
        whole_ = buffer_.size();
        break;
      }
      take_in(old);
    }
    end_ = buffer_.size();
    buffer_.append(padding, '\0');
  }

  /// Checks the text from `old` on, and finds its last whole line.
  void take_in(std::size_t old) {
    constexpr std::size_t none = std::string::npos;
    if (buffer_.find('\0', old) != none) {
      fail(path(), ": it has NUL characters, so it is not UTF-8 text, nor a binary format that ",
           "import knows; if Excel or PowerShell saved it as Unicode, ",
           decoder_.file().encoding_advice("utf-16"));
    }
    if (ending_ == 0) {
      // A CR at the very end may yet be followed by its LF.
      const std::size_t first = buffer_.find_first_of("\r\n", old - std::min<std::size_t>(old, 1));
      const std::size_t after = buffer_.find_first_not_of('\r', first);
      if (after == none) return;
      ending_ = buffer_[after] == '\n' ? '\n' : '\r';
      old = 0;
    }
    const auto fresh = buffer_.begin() + static_cast<std::ptrdiff_t>(old);
    if (ending_ == '\r') std::replace(fresh, buffer_.end(), '\r', '\n');
    const std::size_t last = std::string_view(buffer_).substr(old).rfind('\n');
    if (last != none) whole_ = old + last + 1;
  }

  Decoder decoder_;
  std::size_t longest_;
  std::string buffer_;  ///< Whole lines, the start of another, and the padding.
  std::size_t begin_ = 0;
  std::size_t whole_ = 0;
  std::size_t end_ = 0;
  std::size_t number_ = 0;
  char ending_ = 0;
};

}  // namespace sagebrush::detail
