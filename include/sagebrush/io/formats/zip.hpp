#pragma once

// The directory of a zip archive (PKWARE's APPNOTE.TXT), which .npz and .pt files are.

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "sagebrush/core/bytes.hpp"
#include "sagebrush/core/error.hpp"
#include "sagebrush/io/detail/blob.hpp"

namespace sagebrush::detail {

inline bool is_zip(const Blob& file) {
  return file.starts_with("PK\3\4") || file.starts_with("PK\5\6");
}

/// A member as it lies in its archive.
struct ZipMember {
  Blob packed;
  bool deflated;
  std::size_t size;  ///< Once unpacked.
  std::size_t crc;
};

[[noreturn]] inline void fail_damaged_member(const ZipMember& member, const char* problem) {
  fail(member.packed.path(), ": this part of the zip archive is damaged: ", problem,
       "; copy or save the file again");
}

class ZipArchive {
 public:
  static constexpr std::size_t longest_directory = MiB(64);

  /// What the directory says of a member.
  struct Entry {
    std::size_t flags, method, crc, packed_size, size, offset;
  };

  [[gnu::cold]] explicit ZipArchive(Blob file) : file_(std::move(file)) {
    const std::string directory = read_directory();
    for (std::string_view rest = directory; !rest.empty();) add_entry(rest);
  }

  const std::filesystem::path& path() const { return file_.path(); }
  const std::map<std::string, Entry>& entries() const { return entries_; }

  /// Messages call it `path[label]`.
  [[gnu::cold]] ZipMember member(const std::string& name, std::string_view label) const {
    const auto found = entries_.find(name);
    if (found == entries_.end()) damaged(text("it lacks ", printable(name)));
    const Entry& entry = found->second;
    const bool deflated = entry.method == 8;
    if ((entry.flags & 1U) != 0 || (entry.method != 0 && !deflated)) {
      fail(path(), ": ", printable(name), " is encrypted, or packed by a method other than ",
           "deflate; unzip it, and save the arrays again");
    }
    // Deflate takes at least two bits for each 258 bytes.
    if (deflated ? entry.size / 1032 > entry.packed_size : entry.size != entry.packed_size) {
      damaged(text(printable(name), " cannot grow from ", entry.packed_size, " to ", entry.size,
                   " bytes"));
    }
    const std::string header = file_.read_text(entry.offset, 30);
    if (!header.starts_with("PK\3\4")) damaged(text(printable(name), " is not where it is listed"));
    const std::size_t start = entry.offset + 30 + field(header, 26, 2) + field(header, 28, 2);
    return {file_.slice(start, entry.packed_size).labelled(label), deflated, entry.size, entry.crc};
  }

 private:
  [[noreturn, gnu::noinline]] void damaged(std::string_view problem) const {
    fail(path(), ": the zip archive is damaged: ", problem, "; copy or save it again");
  }

  [[gnu::noinline]] std::string_view part(std::string_view record, std::size_t at,
                                          std::size_t length) const {
    if (at + length > record.size()) damaged("a record of its directory is cut short");
    return record.substr(at, length);
  }

  [[gnu::noinline]] std::size_t field(std::string_view record, std::size_t at,
                                      std::size_t width) const {
    return little_endian(part(record, at, width));
  }

  std::string read_directory() const {
    constexpr std::size_t locator = 20;
    constexpr std::size_t record = 22;
    const std::size_t length = std::min(file_.size(), locator + record + 0xFFFF);
    const std::string tail = file_.read_text(file_.size() - length, length);
    const std::size_t end =
        length < record ? std::string::npos : tail.rfind("PK\5\6", length - record);
    if (end == std::string::npos) damaged("its end is missing");
    std::size_t size = field(tail, end + 12, 4);
    std::size_t offset = field(tail, end + 16, 4);
    if (end >= locator && part(tail, end - locator, 4) == "PK\6\7") {
      const std::string wide = file_.read_text(field(tail, end - locator + 8, 8), 56);
      if (!wide.starts_with("PK\6\6")) damaged("its zip64 record is missing");
      size = field(wide, 40, 8);
      offset = field(wide, 48, 8);
    }
    if (size > longest_directory) {
      fail(path(), ": the zip directory claims ", format_bytes(size), ", and the limit is ",
           format_bytes(longest_directory), "; stack the arrays into one");
    }
    return file_.read_text(offset, size);
  }

  void add_entry(std::string_view& rest) {
    if (!rest.starts_with("PK\1\2")) damaged("its directory is not where it should be");
    Entry entry{field(rest, 8, 2),  field(rest, 10, 2), field(rest, 16, 4),
                field(rest, 20, 4), field(rest, 24, 4), field(rest, 42, 4)};
    const std::string_view name = part(rest, 46, field(rest, 28, 2));
    const std::string_view extras = part(rest, 46 + name.size(), field(rest, 30, 2));
    for (std::size_t at = 0; at + 4 <= extras.size(); at += 4 + field(extras, at + 2, 2)) {
      if (field(extras, at, 2) != 1) continue;
      // The zip64 extra has those numbers that were too large for their own fields.
      std::size_t next = at + 4;
      for (std::size_t* number : {&entry.size, &entry.packed_size, &entry.offset}) {
        if (*number == 0xFFFFFFFF) *number = field(extras, std::exchange(next, next + 8), 8);
      }
    }
    if (!entries_.emplace(name, entry).second) damaged(text("it has ", printable(name), " twice"));
    rest.remove_prefix(part(rest, 0, 46 + name.size() + extras.size() + field(rest, 32, 2)).size());
  }

  Blob file_;
  std::map<std::string, Entry> entries_;
};

}  // namespace sagebrush::detail
