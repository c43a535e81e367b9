#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <filesystem>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "sagebrush/store/any_feature_store.hpp"
#include "sagebrush/store/detail/row_writer.hpp"
#include "sagebrush/store/row_values.hpp"

namespace sagebrush {

/// A FeatureWriter whose dtype is known only at run time. Destroyed without a commit, it leaves
/// nothing behind.
class AnyFeatureWriter {
 public:
  /// Starts a new .npy file of shape `{rows, ...}`. Nothing at `path` changes until commit().
  AnyFeatureWriter(const std::filesystem::path& path, DType dtype, const Extents& shape)
      : writer_(std::make_unique<detail::RowWriter>(path, dtype, shape)) {}

  /// Throws unless the file has `rows` rows from row `first` on.
  void check_room(std::size_t first, std::size_t rows) const {
    writer().check_fit(first, detail::saturating_mul(rows, writer().format().row_size()));
  }

  /// Writes whole rows from row `first` on, as FeatureWriter::write() does. `values` are of type
  /// `dtype`, and must be aligned for it.
  void write(std::size_t first, std::span<const std::byte> values, DType dtype) {
    detail::RowWriter& file = writer();
    const std::size_t width = file.format().row_size();
    const std::size_t count = values.size() / size_of(dtype);
    file.check_fit(first, count);
    const DType stored = file.format().dtype;
    if (dtype == stored) {
      file.write(first, values);
      return;
    }
    const std::size_t chunk = detail::round_up(std::size_t{1} << 18U, width);
    std::vector<std::byte> buffer(std::min(chunk, count) * size_of(stored));
    for (std::size_t done = 0; done < count; done += chunk) {
      const std::size_t some = std::min(chunk, count - done);
      const std::size_t start = first + (done / width);
      detail::visit_dtype(dtype, [&]<class U>(U) {
        detail::encode_values(file.path(), start, width,
                              std::span(reinterpret_cast<const U*>(values.data()) + done, some),
                              stored, [&](std::size_t offset, std::span<const std::byte> bytes) {
                                std::memcpy(&buffer[offset], bytes.data(), bytes.size());
                              });
      });
      file.write(start, std::span(buffer).first(some * size_of(stored)));
    }
  }

  /// As FeatureWriter::commit().
  AnyFeatureStore commit() {
    writer().check_complete();
    // After a failed flush the draft's contents are unknown, so there is no second try.
    const std::unique_ptr<detail::RowWriter> finished = std::move(writer_);
    finished->commit();
    return AnyFeatureStore::open(finished->path());
  }

 private:
  detail::RowWriter& writer() const {
    if (!writer_)
      detail::fail("FeatureWriter: it has committed or been moved from; create another");
    return *writer_;
  }

  std::unique_ptr<detail::RowWriter> writer_;
};

}  // namespace sagebrush
