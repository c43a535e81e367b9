#pragma once

#include <zlib.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

/// Decompresses a blob from its start to its end.
class Inflater {
 public:
  enum class Format : std::uint8_t {
    gzip,     ///< One member or several, each checked against its checksum.
    deflate,  ///< One bare stream, as in a zip archive.
  };

  Inflater(Blob packed, Format format)
      : packed_(std::move(packed)), format_(format), buffer_(std::min(packed_.size(), KiB(64))) {
    if (inflateInit2(&stream_, format == Format::gzip ? 16 + MAX_WBITS : -MAX_WBITS) != Z_OK)
      throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  /// Compressed bytes used so far.
  std::size_t consumed() const { return fetched_ - stream_.avail_in; }

  /// Returns the number of bytes written, which is less than `out.size()` only at the end.
  std::size_t read(std::span<std::byte> out) {
    std::size_t done = 0;
    while (done < out.size() && !ended_) {
      fetch();
      const std::size_t room = std::min(out.size() - done, GiB(1));
      stream_.next_out = reinterpret_cast<Bytef*>(&out[done]);
      stream_.avail_out = static_cast<uInt>(room);
      const int status = inflate(&stream_, Z_NO_FLUSH);
      done += room - stream_.avail_out;
      if (status == Z_STREAM_END) {
        ended_ = format_ == Format::deflate || !start_next_member();
      } else if (status != Z_OK) {
        refuse(status);
      }
    }
    return done;
  }

 private:
  /// False if no input is left.
  bool fetch() {
    if (stream_.avail_in != 0) return true;
    const std::size_t count = std::min(buffer_.size(), packed_.size() - fetched_);
    packed_.read(fetched_, std::span(buffer_).first(count));
    fetched_ += count;
    stream_.next_in = reinterpret_cast<Bytef*>(buffer_.data());
    stream_.avail_in = static_cast<uInt>(count);
    return count != 0;
  }

  /// Zeros may follow a member, as they do on tape.
  bool start_next_member() {
    while (fetch()) {
      if (*stream_.next_in != 0) return inflateReset(&stream_) == Z_OK;
      ++stream_.next_in;
      --stream_.avail_in;
    }
    return false;
  }

  [[noreturn]] void refuse(int status) const {
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status == Z_BUF_ERROR)
      fail(packed_.path(), ": the compressed data is cut short; copy or download it again");
    const std::string_view reason = stream_.msg == nullptr ? "no reason given" : stream_.msg;
    fail(packed_.path(), ": the compressed data is damaged (",
         reason == "incorrect data check" ? "its checksum is wrong" : reason, ") before its byte ",
         consumed(), "; copy or download it again");
  }

  Blob packed_;
  Format format_;
  std::vector<std::byte> buffer_;
  z_stream stream_{};
  std::size_t fetched_ = 0;
  bool ended_ = false;
};

}  // namespace sagebrush::detail
