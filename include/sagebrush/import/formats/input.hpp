#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/import/formats/inflater.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

/// Past its first `free_bytes`, a gzipped file may grow by `ratio`. Only the same few bytes,
/// repeated without end, grow by more.
struct ExpansionLimit {
  std::size_t free_bytes = GiB(1);
  std::size_t ratio = 1000;
};

/// Reads a file from its start to its end, decompressing it if its first bytes say it is gzipped.
/// For a second pass, make another from the same blob.
class InputStream {
 public:
  explicit InputStream(const std::filesystem::path& path) : InputStream(Blob(path)) {}

  explicit InputStream(Blob blob, ExpansionLimit limit = {})
      : blob_(std::move(blob)), limit_(limit) {
    if (blob_.starts_with("\x1F\x8B")) {
      inflater_ = std::make_unique<Inflater>(blob_, Inflater::Format::gzip);
    } else {
      refuse_other_packing();
    }
  }

  const std::filesystem::path& path() const { return blob_.path(); }
  bool gzipped() const { return inflater_ != nullptr; }

  /// The share of the file that has been read, from 0 to 1.
  double progress() const {
    const std::size_t used = gzipped() ? inflater_->consumed() : position_;
    return blob_.size() == 0 ? 1 : static_cast<double>(used) / static_cast<double>(blob_.size());
  }

  /// Returns the number of bytes written, which is less than `out.size()` only at the end. Damage
  /// throws, at the latest in the call that meets the end.
  std::size_t read(std::span<char> out) {
    const auto bytes = std::as_writable_bytes(out);
    if (!gzipped()) {
      const std::size_t count = std::min(out.size(), blob_.size() - position_);
      blob_.read(std::exchange(position_, position_ + count), bytes.first(count));
      return count;
    }
    const std::size_t count = inflater_->read(bytes);
    position_ += count;
    if (position_ > limit_.free_bytes && position_ / limit_.ratio > inflater_->consumed()) {
      fail(path(), ": it grows more than ", limit_.ratio, " times when decompressed, past ",
           format_bytes(limit_.free_bytes), "; if that is right, unpack it with gunzip first");
    }
    return count;
  }

 private:
  void refuse_other_packing() const {
    constexpr std::array<std::pair<std::string_view, std::string_view>, 4> tools = {
        {{"PK\3\4", "unzip"},
         {"\xFD\x37zXZ", "unxz"},
         {"\x28\xB5\x2F\xFD", "unzstd"},
         {"BZh91AY&SY", "bunzip2"}}};
    for (const auto& [magic, tool] : tools) {
      if (blob_.starts_with(magic))
        fail(path(), ": it is packed, and not by gzip; unpack it with ", tool, " first");
    }
  }

  Blob blob_;
  ExpansionLimit limit_;
  std::unique_ptr<Inflater> inflater_;
  std::size_t position_ = 0;
};

}  // namespace sagebrush::detail
