#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "sagebrush/io/detail/file.hpp"
#include "sagebrush/io/formats/npy_header.hpp"

namespace sagebrush::detail {

/// Streams `count` values into a new .npy file.
template <class T>
class ListWriter {
 public:
  ListWriter(const std::filesystem::path& path, std::size_t count)
      : file_(path, O_WRONLY | O_CREAT | O_EXCL) {
    const std::string header = format_npy_header(NpyType::of<T>(), Extents{count});
    file_.write(0, std::as_bytes(std::span(header)));
    at_ = header.size();
  }

  void push(T value) {
    held_.push_back(value);
    if (held_.size() == 1U << 14U) flush();
  }

  void finish() {
    flush();
    file_.sync();
  }

 private:
  void flush() {
    file_.write(at_, std::as_bytes(std::span(held_)));
    at_ += held_.size() * sizeof(T);
    held_.clear();
  }

  File file_;
  std::size_t at_ = 0;
  std::vector<T> held_;
};

}  // namespace sagebrush::detail
