#pragma once

// Pickle's protocol 2 has no type for bytes. Python writes each byte as the character of the same
// number, in UTF-8, and adds a call of `_codecs.encode(text, "latin1")` that turns them back.

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

/// Serves any of the bytes that such a text stands for. It holds one decoded piece, and where each
/// piece starts.
class Latin1Reader {
 public:
  /// Reads all of `utf8` once, to check and to count its characters.
  [[gnu::cold]] static Blob decoded(const Blob& utf8) {
    Latin1Reader reader(utf8);
    for (std::size_t from = 0; from < utf8.size();) {
      from = reader.decode(from);
      reader.sources_.push_back(from);
      reader.starts_.push_back(reader.starts_.back() + reader.piece_.size());
    }
    const std::size_t size = reader.starts_.back();
    reader.piece_start_ = size - reader.piece_.size();
    return {utf8.path(), size, std::move(reader)};
  }

  [[gnu::cold]] void operator()(std::size_t offset, std::span<std::byte> out) {
    for (std::byte& byte : out) {
      if (offset < piece_start_ || offset - piece_start_ >= piece_.size()) {
        const auto next = std::upper_bound(starts_.begin(), starts_.end(), offset);
        const auto piece = static_cast<std::size_t>(next - starts_.begin()) - 1;
        decode(sources_[piece]);
        piece_start_ = starts_[piece];
        if (piece_.size() != *next - piece_start_) damaged();
      }
      byte = static_cast<std::byte>(piece_[offset++ - piece_start_]);
    }
  }

 private:
  explicit Latin1Reader(Blob utf8) : utf8_(std::move(utf8)) {}

  /// Decodes the piece that starts at byte `from` of the text. Returns where the next one starts.
  [[gnu::cold]] std::size_t decode(std::size_t from) {
    std::string bytes = utf8_.read_text(from, std::min(KiB(16), utf8_.size() - from));
    const auto is_lead = [](char c) { return c == '\xC2' || c == '\xC3'; };
    if (is_lead(bytes.back())) {
      if (from + bytes.size() == utf8_.size()) damaged();
      bytes += utf8_.read_text(from + bytes.size(), 1);
    }
    piece_.clear();
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      unsigned code = static_cast<unsigned char>(bytes[i]);
      if (code >= 0x80) {
        if (!is_lead(bytes[i])) damaged();
        const unsigned rest = static_cast<unsigned char>(bytes[++i]);
        if ((rest & 0xC0U) != 0x80) damaged();
        code = (code << 6U) | (rest & 0x3FU);
      }
      piece_ += static_cast<char>(code);
    }
    return from + bytes.size();
  }

  [[noreturn, gnu::noinline]] void damaged() const {
    fail(utf8_.path(), ": the array's bytes are damaged; copy or save the file again");
  }

  Blob utf8_;
  std::vector<std::size_t> sources_{0};  ///< Where each piece starts in the text.
  std::vector<std::size_t> starts_{0};   ///< And among the bytes. The last is their number.
  std::string piece_;
  std::size_t piece_start_ = 0;
};

}  // namespace sagebrush::detail
