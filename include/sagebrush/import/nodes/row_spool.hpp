#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/io/formats/array.hpp"

namespace sagebrush::detail {

/// Gathers float32 rows in a scratch file, whole or value by value, in any order.
class RowSpool {
 public:
  RowSpool(const std::filesystem::path& scratch, std::size_t width)
      : file_(scratch_file(scratch)), width_(width) {}

  /// Rows that follow each other are written together.
  void put(std::size_t row, std::span<const float> values) {
    if (row * width_ != run_start_ + run_.size() || run_.size() >= longest_run) {
      write_run();
      run_start_ = row * width_;
    }
    run_.insert(run_.end(), values.begin(), values.end());
  }

  /// Makes `rows` rows of zeros, to add() to.
  void clear(std::size_t rows) {
    const float zero = 0;
    file_.write(((rows * width_) - 1) * sizeof(float), std::as_bytes(std::span(&zero, 1)));
  }

  /// Values in one place add up, as they do in SciPy.
  void add(std::size_t row, std::size_t column, float value) {
    entries_.emplace_back((row * width_) + column, value);
    if (entries_.size() == longest_run) write_entries();
  }

  /// The result takes the name of the file that the rows came from.
  Array finish(const std::filesystem::path& origin, std::size_t rows) {
    write_run();
    write_entries();
    const Blob numbers(std::move(file_));
    const auto read = [numbers](std::size_t at, std::span<std::byte> to) { numbers.read(at, to); };
    return {Blob(origin, numbers.size(), read), NpyType::of<float>(), {rows, width_}};
  }

 private:
  static constexpr std::size_t longest_run = 1U << 15U;

  void write_run() {
    file_.write(run_start_ * sizeof(float), std::as_bytes(std::span(run_)));
    run_.clear();
  }

  /// Entries within a page of each other share a read and a write.
  void write_entries() {
    std::ranges::stable_sort(entries_, {}, &std::pair<std::size_t, float>::first);
    for (std::size_t first = 0, end = 1; first < entries_.size(); first = end++) {
      run_start_ = entries_[first].first;
      while (end < entries_.size() && entries_[end].first <= entries_[end - 1].first + 1024 &&
             entries_[end].first < run_start_ + longest_run)
        ++end;
      run_.resize(entries_[end - 1].first + 1 - run_start_);
      file_.read(run_start_ * sizeof(float), std::as_writable_bytes(std::span(run_)));
      for (std::size_t i = first; i < end; ++i)
        run_[entries_[i].first - run_start_] += entries_[i].second;
      write_run();
    }
    entries_.clear();
  }

  File file_;
  std::size_t width_;
  std::vector<float> run_;
  std::size_t run_start_ = 0;
  std::vector<std::pair<std::size_t, float>> entries_;
};

}  // namespace sagebrush::detail
