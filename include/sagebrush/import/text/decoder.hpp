#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/import/formats/input.hpp"

namespace sagebrush::detail {

inline void append_utf8(std::uint32_t point, std::string& out) {
  if (point < 0x80) {
    out.push_back(static_cast<char>(point));
    return;
  }
  unsigned more = 1U + (point >= 0x800 ? 1U : 0U) + (point >= 0x10000 ? 1U : 0U);
  out.push_back(static_cast<char>((0xFF80U >> more) | (point >> (6 * more))));
  while (more-- > 0) out.push_back(static_cast<char>(0x80U | ((point >> (6 * more)) & 0x3FU)));
}

/// Reads a text file, plain or gzipped, without its byte-order mark. UTF-16 becomes UTF-8, and any
/// other bytes stay as they are.
class Decoder {
 public:
  explicit Decoder(const Blob& blob)
      : input_(blob), chunk_(2 * std::clamp<std::size_t>(blob.size() / 8, 16, KiB(64))) {}

  const InputStream& input() const { return input_; }

  /// Appends some more of the text. False if there is none left.
  bool append_to(std::string& out) {
    const std::size_t start = out.size();
    out.resize(start + chunk_);
    const std::size_t count = input_.read(std::span(out).subspan(start));
    out.resize(start + count);
    if (encoding_ == Encoding::unknown) out.erase(start, detect(out.substr(start, 4)));
    if (encoding_ != Encoding::bytes) {
      units_.assign(out, start);
      out.resize(start);
      transcode(out, count < chunk_);
    }
    return count != 0;
  }

 private:
  enum class Encoding : std::uint8_t { unknown, bytes, little, big };

  /// Returns the length of the mark.
  std::size_t detect(std::string_view head) {
    using namespace std::string_view_literals;
    if (head == "\xFF\xFE\0\0"sv || head == "\0\0\xFE\xFF"sv) {
      fail(input_.path(), ": the text is in UTF-32; save it as UTF-8");
    }
    const bool odd_zeros = head.size() == 4 && head[0] != 0 && head[1] == 0 && head[3] == 0;
    const bool even_zeros = head.size() == 4 && head[0] == 0 && head[1] != 0 && head[2] == 0;
    const bool little = head.starts_with("\xFF\xFE");
    const bool big = head.starts_with("\xFE\xFF");
    encoding_ = Encoding::bytes;
    if (even_zeros || big) encoding_ = Encoding::big;
    if ((odd_zeros && !big) || little) encoding_ = Encoding::little;
    if (little || big) return 2;
    return head.starts_with("\xEF\xBB\xBF") ? 3 : 0;
  }

  void transcode(std::string& out, bool at_end) {
    const std::size_t low_byte = encoding_ == Encoding::big ? 1 : 0;
    for (std::size_t i = 0; i + 1 < units_.size(); i += 2) {
      const std::uint32_t unit = static_cast<unsigned char>(units_[i + low_byte]) +
                                 (256U * static_cast<unsigned char>(units_[i + 1 - low_byte]));
      const bool trails = unit >= 0xDC00 && unit < 0xE000;
      if (trails != (lead_ != 0)) damaged();
      if (unit >= 0xD800 && unit < 0xDC00) {
        lead_ = unit;
        continue;
      }
      append_utf8(trails ? 0x10000 + ((lead_ - 0xD800) << 10U) + (unit - 0xDC00) : unit, out);
      lead_ = 0;
    }
    if (at_end && (lead_ != 0 || units_.size() % 2 != 0)) damaged();
  }

  [[noreturn]] void damaged() const {
    fail(input_.path(), ": it starts as UTF-16 text, but is not valid as that; ",
         "check that this is the right file, or save it as UTF-8");
  }

  InputStream input_;
  std::size_t chunk_;
  Encoding encoding_ = Encoding::unknown;
  std::string units_;
  std::uint32_t lead_ = 0;  ///< The first half of a surrogate pair.
};

}  // namespace sagebrush::detail
