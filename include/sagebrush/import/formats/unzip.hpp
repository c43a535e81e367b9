#pragma once

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/import/formats/inflater.hpp"
#include "sagebrush/io/detail/blob.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/io/formats/zip.hpp"

namespace sagebrush::detail {

/// Serves any bytes of a zip member, which can only be inflated, and checked, from its start.
///
/// Two cursors follow the reads. If they must pass over the member several times for nothing, as
/// for a wide array in Fortran order, it is unpacked into a scratch file once.
class Unzipper {
 public:
  Unzipper(ZipMember member, std::filesystem::path scratch)
      : member_(std::move(member)), scratch_(std::move(scratch)) {}

  void read(std::size_t offset, std::span<std::byte> out) {
    if (!plain_ && skipped_ / 4 > member_.size) plain_ = unpacked();
    if (plain_) {
      plain_->read(offset, out);
      return;
    }
    Cursor& cursor = cursor_before(offset);
    skipped_ += offset - cursor.position;
    skip(cursor, offset);
    take(cursor, out);
  }

 private:
  struct Cursor {
    std::unique_ptr<Inflater> inflater;
    std::size_t position = 0;
    uLong crc = 0;
  };

  /// The nearest that need not go back, or else the one used longer ago, started afresh.
  Cursor& cursor_before(std::size_t offset) {
    auto& [last, other] = cursors_;
    if (last.position > offset || (other.position <= offset && other.position > last.position))
      std::swap(last, other);
    if (last.position > offset) last = {};
    return last;
  }

  void skip(Cursor& cursor, std::size_t offset, const File* copy = nullptr) const {
    std::vector<std::byte> buffer;
    while (cursor.position < offset) {
      buffer.resize(std::min(offset - cursor.position, KiB(64)));
      take(cursor, buffer);
      if (copy != nullptr) copy->write(cursor.position - buffer.size(), buffer);
    }
  }

  void take(Cursor& cursor, std::span<std::byte> out) const {
    if (member_.deflated) {
      if (!cursor.inflater)
        cursor.inflater = std::make_unique<Inflater>(member_.packed, Inflater::Format::deflate);
      if (cursor.inflater->read(out) != out.size()) damaged("it is shorter than it is listed");
    } else {
      member_.packed.read(cursor.position, out);
    }
    cursor.crc = crc32_z(cursor.crc, reinterpret_cast<const Bytef*>(out.data()), out.size());
    cursor.position += out.size();
    if (cursor.position == member_.size && cursor.crc != member_.crc)
      damaged("its checksum is wrong");
  }

  Blob unpacked() const {
    Cursor cursor;
    if (!member_.deflated) {
      skip(cursor, member_.size);
      return member_.packed;
    }
    if (member_.size <= MiB(1)) {
      std::string bytes(member_.size, '\0');
      take(cursor, std::as_writable_bytes(std::span(bytes)));
      return Blob::in_memory(member_.packed.path(), std::move(bytes));
    }
    File file = scratch_file(scratch_);
    skip(cursor, member_.size, &file);
    return Blob(std::move(file));
  }

  [[noreturn]] void damaged(const char* problem) const { fail_damaged_member(member_, problem); }

  ZipMember member_;
  std::filesystem::path scratch_;
  std::array<Cursor, 2> cursors_;
  std::size_t skipped_ = 0;
  std::optional<Blob> plain_;
};

/// A member's contents. The read that reaches their end throws if their checksum is wrong.
inline Blob unzipped(const ZipMember& member, const std::filesystem::path& scratch) {
  const auto unzipper = std::make_shared<Unzipper>(member, scratch);
  return {
      member.packed.path(), member.size,
      [unzipper](std::size_t offset, std::span<std::byte> out) { unzipper->read(offset, out); }};
}

}  // namespace sagebrush::detail
