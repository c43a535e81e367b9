#pragma once

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "sagebrush/core/detail/convert.hpp"
#include "sagebrush/core/rows.hpp"
#include "sagebrush/core/shape.hpp"
#include "sagebrush/store/any_feature_store.hpp"
#include "sagebrush/store/detail/row_writer.hpp"

namespace sagebrush {

template <Element T, class S>
class FeatureWriter;

/// A mapped file with one row of features per node, checked against T and the Shape S.
///
/// It is a read-only handle: copies share the map, and every call is thread-safe. Views stay valid
/// while any copy lives.
template <Element T, class S = AnyShape>
class FeatureStore : public AnyFeatureStore {
 public:
  /// Throws unless the store has this dtype and shape.
  explicit FeatureStore(AnyFeatureStore store) : AnyFeatureStore(std::move(store)) {
    if (dtype() != dtype_of<T>) {
      detail::fail(path(), ": the rows are ", name_of(dtype()), ", but the program asks for ",
                   name_of(dtype_of<T>),
                   "; change the FeatureStore's type, or use AnyFeatureStore");
    }
    check_shape(path(), row_shape());
  }

  /// Opens an .npy file. Reads no rows.
  static FeatureStore open(const std::filesystem::path& path) {
    return FeatureStore(AnyFeatureStore::open(path));
  }

  /// Opens a file with no header. `shape` is `{rows, ...}`, and must account for every byte.
  static FeatureStore open_raw(const std::filesystem::path& path, const Extents& shape) {
    return FeatureStore(AnyFeatureStore::open_raw(path, dtype_of<T>, shape));
  }

  /// Starts a new .npy file. Nothing at `path` changes until the writer commits.
  [[nodiscard]] static FeatureWriter<T, S> create(const std::filesystem::path& path,
                                                  std::size_t rows, Extents row_shape) {
    check_shape(path, row_shape);
    row_shape.insert(row_shape.begin(), rows);
    return FeatureWriter<T, S>(path, row_shape);
  }

  [[nodiscard]] static FeatureWriter<T, S> create(const std::filesystem::path& path,
                                                  std::size_t rows)
    requires(S::size != dyn)
  {
    return create(path, rows, Extents(S::extents.begin(), S::extents.end()));
  }

  /// One row, without a copy. Throws if there is no such row.
  RowView<T, S> row(std::size_t id) const {
    return {reinterpret_cast<const T*>(exposed_data() + (position(id) * row_bytes())), row_shape()};
  }

  /// Every row, in the file's order, without a copy.
  Rows<const T> rows() const {
    return {reinterpret_cast<const T*>(exposed_data()), size(), row_size()};
  }

 private:
  static void check_shape(const std::filesystem::path& path, std::span<const std::size_t> shape) {
    if (S::matches(shape)) return;
    detail::fail(path, ": the rows have the shape ", shape_text(shape),
                 ", but the program asks for ", shape_text(S::extents),
                 "; change the FeatureStore's Shape, or use AnyShape");
  }
};

/// Fills a new store. Destroyed without a commit, it leaves nothing behind.
template <Element T, class S = AnyShape>
class FeatureWriter {
 public:
  /// Writes whole rows from row `first` on, converting to T. Chunks may come in any order, and
  /// from several threads if they do not overlap. Throws if a value would not survive in T.
  template <ElementRange Values>
  void write(std::size_t first, const Values& values) {
    const std::span<const std::ranges::range_value_t<Values>> items(values);
    writer().check_fit(first, items.size());
    if constexpr (std::is_same_v<std::ranges::range_value_t<Values>, T>) {
      writer().write(first, std::as_bytes(items));
    } else {
      write_converted(first, items);
    }
  }

  /// Puts the file in place, atomically and durably, and opens it. Throws if a row is unwritten,
  /// which leaves the writer usable. Stores that had the old file open keep reading the old rows.
  FeatureStore<T, S> commit() {
    writer().check_complete();
    // After a failed flush the draft's contents are unknown, so there is no second try.
    const std::unique_ptr<detail::RowWriter> finished = std::move(writer_);
    finished->commit();
    return FeatureStore<T, S>::open(finished->path());
  }

 private:
  friend class FeatureStore<T, S>;

  FeatureWriter(const std::filesystem::path& path, const Extents& shape)
      : writer_(std::make_unique<detail::RowWriter>(path, dtype_of<T>, shape)) {}

  detail::RowWriter& writer() const {
    if (!writer_)
      detail::fail("FeatureWriter: it has committed or been moved from; create another");
    return *writer_;
  }

  template <class U>
  void write_converted(std::size_t first, std::span<const U> values) {
    const std::size_t width = writer().format().row_size();
    const std::size_t chunk = detail::round_up(std::size_t{1} << 18U, width);
    std::vector<T> buffer(std::min(chunk, values.size()));
    for (std::size_t done = 0; done < values.size(); done += chunk) {
      const std::size_t count = std::min(chunk, values.size() - done);
      if (const auto bad = detail::convert(&values[done], buffer.data(), count); bad != count) {
        detail::fail(writer().path(), ": row ", first + ((done + bad) / width), " holds ",
                     detail::Arithmetic<U>(values[done + bad]), ", which ", name_of(dtype_of<T>),
                     " cannot; scale or round the values, or store a wider type");
      }
      writer().write(first + (done / width), std::as_bytes(std::span(buffer).first(count)));
    }
  }

  std::unique_ptr<detail::RowWriter> writer_;
};

}  // namespace sagebrush
