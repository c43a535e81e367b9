#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <span>
#include <vector>

#include "sagebrush/import/images/patch_list.hpp"
#include "sagebrush/io/detail/scratch_file.hpp"
#include "sagebrush/io/formats/array.hpp"

namespace sagebrush::detail {

/// Keeps the patches' rows in a scratch file, each in its own scan's type.
class PatchRows {
 public:
  explicit PatchRows(const std::filesystem::path& scratch) : file_(scratch_file(scratch)) {}

  void add(NpyType type, std::span<const std::byte> row) {
    if (runs_.empty() || runs_.back().type != type)
      runs_.push_back({type, elements_, file_.size()});
    file_.add_bytes(row);
    elements_ += row.size() / type.size;
  }

  bool has_several_types() const { return runs_.size() > 1; }

  /// All the rows, as float32 if they have several types. There must be one.
  Array finish(const std::filesystem::path& name, const Extents& shape) {
    const Blob stored = named_blob(name, file_.flushed().reopened());
    if (!has_several_types()) return {stored, runs_.at(0).type, shape};
    std::vector<Array> arrays;
    std::vector<std::size_t> ends;
    for (std::size_t i = 0; i < runs_.size(); ++i) {
      const Run& run = runs_[i];
      ends.push_back(i + 1 < runs_.size() ? runs_[i + 1].first : elements_);
      arrays.emplace_back(stored.slice(run.offset, stored.size() - run.offset), run.type,
                          Extents{ends.back() - run.first});
    }
    const auto read = [arrays, ends](std::size_t at, std::span<std::byte> bytes) {
      std::span out(reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float));
      for (std::size_t first = at / sizeof(float); !out.empty();) {
        const auto end = std::upper_bound(ends.begin(), ends.end(), first);
        const Array& array = arrays[static_cast<std::size_t>(end - ends.begin())];
        const std::size_t count = std::min(out.size(), *end - first);
        array.read(first - (*end - array.size()), out.first(count));
        first += count;
        out = out.subspan(count);
      }
    };
    return {Blob(name, elements_ * sizeof(float), read), NpyType::of<float>(), shape};
  }

 private:
  /// Consecutive rows of one type.
  struct Run {
    NpyType type;
    std::size_t first = 0;  ///< An element.
    std::size_t offset = 0;
  };

  GrowingFile file_;
  std::vector<Run> runs_;
  std::size_t elements_ = 0;
};

}  // namespace sagebrush::detail
