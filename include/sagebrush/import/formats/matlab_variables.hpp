#pragma once

#include <zlib.h>

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sagebrush/import/formats/inflater.hpp"
#include "sagebrush/io/detail/blob.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"

namespace sagebrush::detail {

/// The variables of a MATLAB file of versions 5 to 7, as bytes. Each follows a tag of its type and
/// its size, and may be one zlib stream.
class MatlabVariables {
 public:
  /// Throws if the file is cut short, which matio does not notice.
  MatlabVariables(const Blob& file, std::filesystem::path scratch)
      : header_(file.read_text(0, 128)), scratch_(std::move(scratch)) {
    for (std::size_t at = header_.size(); at < file.size(); at += variables_.back().size())
      variables_.push_back(file.slice(at, 8 + number(file.read_text(at + 4, 4))));
  }

  /// The path of a file that has only this variable, not compressed. It lasts until the next call.
  std::string unpack(std::size_t index) {
    if (!copy_ || copied_ != index) {
      copy_.reset();
      copy_.emplace(unpacked(variables_.at(index)));
      copied_ = index;
    }
    return text("/proc/self/fd/", copy_->descriptor());
  }

 private:
  std::size_t number(std::string bytes) const {
    if (header_.ends_with("MI")) std::reverse(bytes.begin(), bytes.end());
    return little_endian(bytes);
  }

  File unpacked(const Blob& variable) const {
    constexpr std::size_t compressed = 15;
    std::optional<Inflater> inflater;
    // A zlib stream is a bare one between two bytes and a checksum.
    if (number(variable.read_text(0, 4)) == compressed)
      inflater.emplace(variable.slice(10, variable.size() - 10), Inflater::Format::deflate);
    uLong checksum = 1;
    File file = scratch_file(scratch_);
    file.write(0, std::as_bytes(std::span(header_)));
    std::vector<std::byte> buffer(KiB(256));
    for (std::size_t done = 0, count = 1; count != 0; done += count) {
      count = inflater ? inflater->read(buffer) : std::min(buffer.size(), variable.size() - done);
      if (!inflater) variable.read(done, std::span(buffer).first(count));
      file.write(header_.size() + done, std::span(buffer).first(count));
      checksum = adler32_z(checksum, reinterpret_cast<const Bytef*>(buffer.data()), count);
    }
    if (!inflater) return file;
    const std::string stated = variable.read_text(10 + inflater->consumed(), 4);
    if (little_endian(std::string(stated.rbegin(), stated.rend())) != checksum)
      fail(variable.path(), ": a variable is damaged (its checksum is wrong); copy the file again");
    return file;
  }

  std::string header_;
  std::filesystem::path scratch_;
  std::vector<Blob> variables_;
  std::optional<File> copy_;
  std::size_t copied_ = 0;
};

}  // namespace sagebrush::detail
