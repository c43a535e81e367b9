#pragma once

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/import/formats/input.hpp"
#include "sagebrush/import/text/fields.hpp"

namespace sagebrush::detail {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// A text file, and how to read it.
struct TextFile {
  Blob blob;
  std::size_t longest_line = MiB(64);
  std::string encoding{};  ///< Empty for UTF-8.
  std::string flag{};      ///< That gave the file, such as "--edges".

  bool is_of_edges() const { return flag.starts_with("--edge"); }

  /// The cure for text that is not in its encoding, which may be `example`.
  std::string encoding_advice(std::string_view example) const {
    return text("say ", flag.empty() ? "-" : flag, "-encoding ", example,
                " (--encoding serves all files), or save it as UTF-8");
  }
};

/// Reads a text file, plain or gzipped, as UTF-8.
class Decoder {
 public:
  explicit Decoder(const TextFile& file)
      : file_(file),
        input_(file.blob),
        chunk_(2 * std::clamp<std::size_t>(file.blob.size() / 8, 16, KiB(64))) {
    if (file.encoding.empty()) return;
    void* const converter = ::iconv_open("UTF-8", file.encoding.c_str());
    if (reinterpret_cast<std::intptr_t>(converter) == -1) {
      fail(input_.path(), ": no encoding is called '", printable(file.encoding),
           "'; give --encoding a name from `iconv -l`, such as utf-16 or windows-1252");
    }
    converter_.reset(converter);
    if (file.blob.starts_with(byte_order_mark) && folded(file.encoding) != "utf8") {
      fail(input_.path(), ": it starts with the mark of UTF-8, so it is not ",
           printable(file.encoding), "; say ", file.flag, "-encoding utf-8");
    }
  }

  const TextFile& file() const { return file_; }
  const InputStream& input() const { return input_; }

  /// Appends some more of the text. False if there is none left.
  bool append_to(std::string& out) {
    std::string& bytes = converter_ ? unconverted_ : out;
    const std::size_t start = bytes.size();
    bytes.resize(start + chunk_);
    const std::size_t count = input_.read(std::span(bytes).subspan(start));
    bytes.resize(start + count);
    if (converter_) convert(out, count == 0);
    return count != 0;
  }

 private:
  /// A character that the chunk cuts in two waits for the next one.
  void convert(std::string& out, bool at_end) {
    char* from = unconverted_.data();
    std::size_t left = unconverted_.size();
    std::size_t room = 4 * left;
    out.resize(out.size() + room);
    char* to = out.data() + out.size() - room;
    if (::iconv(converter_.get(), &from, &left, &to, &room) == SIZE_MAX &&
        (errno == EILSEQ || at_end)) {
      fail(input_.path(), ": its text is not valid ", printable(file_.encoding), "; ",
           file_.encoding_advice("NAME"));
    }
    out.resize(out.size() - room);
    unconverted_.erase(0, unconverted_.size() - left);
  }

  TextFile file_;
  InputStream input_;
  std::size_t chunk_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_{nullptr, &::iconv_close};
  std::string unconverted_;
};

/// The first few KiB of a text, from its first character that is no space.
inline std::string start_of(const TextFile& file) {
  std::string start;
  for (Decoder decoder(file); start.size() < KiB(64) && decoder.append_to(start);) {
  }
  if (start.starts_with(byte_order_mark)) start.erase(0, byte_order_mark.size());
  return start.erase(0, start.find_first_not_of(" \t\r\n"));
}

}  // namespace sagebrush::detail
